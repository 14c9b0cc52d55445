#include <stdlib.h>
#include <unistd.h>

#include "transfer.h"

struct letter *letter_new(char type, uint64_t token)
{
    struct letter *letter = xmalloc(sizeof *letter);
    *letter = (struct letter){.type = type, .token = token};
    task_init(&letter->task, NULL);
    return letter;
}

void letter_free(struct letter *letter)
{
    for (unsigned i = 0; i < letter->fd_count; i++) {
        if (letter->fds[i] >= 0)
            close(letter->fds[i]);
    }
    /* A passport can hold a password. */
    if (letter->body.data != NULL)
        explicit_bzero(letter->body.data, letter->body.end);
    buffer_free(&letter->body);
    free(letter);
}

void letter_post(struct letter *letter, unsigned worker, void (*run)(struct task *task))
{
    task_init(&letter->task, run);
    worker_post(worker, &letter->task);
}
