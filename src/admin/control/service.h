/* Talking to the service manager. Without one, or without libsystemd, these do nothing. */
#pragma once

#include <stdbool.h>

#include "util/alloc.h"

enum {
    FIRST_PASSED_SOCKET = 3
};

/* How many descriptors were passed. Call it before a fork, as they are addressed to one pid. */
int service_count_sockets(void);
/* Whether one waits for notifications. */
bool service_is_managed(void);
/* A process that has been taken over no longer speaks for the service. */
void service_mute(bool mute);
void service_notify(const char *format, ...) PRINTF_LIKE(1);
