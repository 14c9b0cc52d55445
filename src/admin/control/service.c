#include "service.h"

static bool is_muted;

void service_mute(bool mute)
{
    is_muted = mute;
}

#ifdef HAVE_SYSTEMD

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

_Static_assert(FIRST_PASSED_SOCKET == SD_LISTEN_FDS_START, "the protocol fixes the first descriptor");

int service_count_sockets(void)
{
    int count = sd_listen_fds(1);
    return count > 0 ? count : 0;
}

bool service_is_managed(void)
{
    return getenv("NOTIFY_SOCKET") != NULL;
}

void service_notify(const char *format, ...)
{
    char state[512];
    va_list args;
    va_start(args, format);
    vsnprintf(state, sizeof state, format, args);
    va_end(args);
    if (!is_muted)
        sd_notify(0, state);
}

#else

int service_count_sockets(void)
{
    return 0;
}

bool service_is_managed(void)
{
    return false;
}

void service_notify(const char *format, ...)
{
    (void)format;
}

#endif
