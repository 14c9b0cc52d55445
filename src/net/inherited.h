/* Listening sockets of the process that this one replaces, until the configuration has picked its own. */
#pragma once

#include <stddef.h>

#include "net/address.h"

struct inherited {
    int *fds;
    size_t count;
};

void inherited_add(struct inherited *inherited, int fd);
/* The first at that address, or at any if it is NULL. -1 if there is none. */
int inherited_take(struct inherited *inherited, const struct address *wanted);
bool inherited_has_tcp(const struct inherited *inherited);
/* Closes those that were not taken. */
void inherited_close(struct inherited *inherited);
