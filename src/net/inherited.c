#include "inherited.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/alloc.h"

void inherited_add(struct inherited *inherited, int fd)
{
    inherited->fds = xrealloc(inherited->fds, (inherited->count + 1) * sizeof *inherited->fds);
    inherited->fds[inherited->count++] = fd;
}

/* A process has one Unix socket, and its successor has the same. */
static bool is_at(int fd, const struct address *wanted)
{
    struct address own = address_local(fd, 0);
    return own.family == wanted->family &&
           (own.family == AF_UNIX ||
            (own.port == wanted->port && memcmp(own.ip, wanted->ip, sizeof own.ip) == 0));
}

int inherited_take(struct inherited *inherited, const struct address *wanted)
{
    for (size_t i = 0; i < inherited->count; i++) {
        int fd = inherited->fds[i];
        if (wanted == NULL || is_at(fd, wanted)) {
            memmove(inherited->fds + i, inherited->fds + i + 1, (--inherited->count - i) * sizeof fd);
            return fd;
        }
    }
    return -1;
}

bool inherited_has_tcp(const struct inherited *inherited)
{
    for (size_t i = 0; i < inherited->count; i++) {
        if (address_local(inherited->fds[i], 0).family != AF_UNIX)
            return true;
    }
    return false;
}

void inherited_close(struct inherited *inherited)
{
    for (size_t i = 0; i < inherited->count; i++)
        close(inherited->fds[i]);
    free(inherited->fds);
    *inherited = (struct inherited){0};
}
