/* A turn's writes in one system call. Each write wakes a process, which would otherwise take the core from
 * this thread before it could make the next one. */
#pragma once

#include <sys/types.h>

#include "util/bytes.h"

enum {
    MAX_SENDS = 256
};

struct sending {
    int fd;
    struct bytes bytes;
    ssize_t result; /* bytes sent, or a negated errno value */
};

/* Never blocks. */
void send_many(struct sending *sendings, size_t count);
