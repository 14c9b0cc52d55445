#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "transfer.h"

struct letter *letter_new(char type, uint64_t token)
{
    struct letter *letter = xmalloc(sizeof *letter);
    /* A passport can hold a password. */
    *letter = (struct letter){.type = type, .token = token, .body.has_secret = true};
    task_init(&letter->task, NULL);
    return letter;
}

void letter_free(struct letter *letter)
{
    for (unsigned i = 0; i < letter->fd_count; i++) {
        if (letter->fds[i] >= 0)
            close(letter->fds[i]);
    }
    buffer_free(&letter->body);
    free(letter);
}

bool letter_enclose(struct letter *letter, int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy >= 0)
        letter->fds[letter->fd_count++] = copy;
    return copy >= 0;
}

bool letter_has_fds(const struct letter *letter, unsigned count)
{
    return letter->fd_count == count && (count == 0 || letter->fds[count - 1] >= 0);
}

int letter_take_fd(struct letter *letter, unsigned index)
{
    int fd = letter->fds[index];
    letter->fds[index] = -1;
    return fd;
}

void letter_post(struct letter *letter, unsigned worker, void (*run)(struct task *task))
{
    task_init(&letter->task, run);
    worker_post(worker, &letter->task);
}
