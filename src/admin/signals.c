#include "signals.h"

#include <signal.h>
#include <stdlib.h>

#include "admin/control.h"
#include "net/worker.h"

static void shut_down(const char *signal_name, enum shutdown_mode mode, const char *waiting_for)
{
    if (registry.shutdown != SHUTDOWN_NONE) {
        log_write(LEVEL_LOG, "got %s while shutting down, fast exit", signal_name);
        control_exit(EXIT_SUCCESS);
    }
    control_shut_down(mode);
    log_write(LEVEL_LOG, "got %s, shutting down, waiting for %s", signal_name, waiting_for);
}

static void set_paused(bool paused, const char *line)
{
    workers_halt(NULL);
    control_set_paused(NULL, paused);
    workers_resume();
    log_write(LEVEL_LOG, "%s", line);
}

static void on_signal(uv_signal_t *handle, int number)
{
    (void)handle;
    if (number == SIGHUP) {
        log_write(LEVEL_LOG, "got SIGHUP, re-reading config");
        free(control_reload());
    } else if (number == SIGTERM) {
        shut_down("SIGTERM", SHUTDOWN_WAIT_FOR_CLIENTS, "all clients disconnect");
    } else if (number == SIGINT) {
        shut_down("SIGINT", SHUTDOWN_WAIT_FOR_SERVERS, "all servers connections to be released");
    } else if (number == SIGQUIT) {
        log_write(LEVEL_LOG, "got SIGQUIT, fast exit");
        control_exit(EXIT_SUCCESS);
    } else if (number == SIGUSR1 && registry.paused_at == 0) {
        set_paused(true, "got SIGUSR1, pausing all activity");
    } else if (number == SIGUSR1) {
        log_write(LEVEL_LOG, "got SIGUSR1, but already paused/suspended");
    } else if (registry.shutdown != SHUTDOWN_NONE) {
        log_write(LEVEL_LOG, "got SIGUSR2 while shutting down, ignoring");
    } else if (registry.paused_at != 0) {
        set_paused(false, "got SIGUSR2, continuing from PAUSE");
    } else {
        log_write(LEVEL_LOG, "got SIGUSR2, but not paused/suspended");
    }
}

void signals_start(void)
{
    static const int numbers[] = {SIGHUP, SIGTERM, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2};
    static uv_signal_t handles[COUNT_OF(numbers)];
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        uv_signal_init(worker_loop(), &handles[i]);
        uv_signal_start(&handles[i], on_signal, numbers[i]);
    }
}
