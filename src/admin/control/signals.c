#include "signals.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

#include "admin/control.h"
#include "control_takeover.h"
#include "net/worker.h"
#include "service.h"
#include "suspend.h"

static void reload(void)
{
    log_write(LEVEL_LOG, "got SIGHUP, re-reading config");
    service_notify("RELOADING=1\nMONOTONIC_USEC=%" PRIu64, uv_hrtime() / 1000);
    free(control_reload());
    service_notify("READY=1");
}

static void shut_down(const char *signal_name, enum shutdown_mode mode, const char *waiting_for)
{
    if (registry.shutdown != SHUTDOWN_NONE && !control_take_relayed_shutdown()) {
        log_write(LEVEL_LOG, "got %s while shutting down, fast exit", signal_name);
        control_exit(EXIT_SUCCESS);
    }
    service_notify("STOPPING=1");
    if (!suspend_is_on() && mode > registry.shutdown)
        control_shut_down(mode);
    log_write(LEVEL_LOG, "got %s, shutting down, waiting for %s", signal_name, waiting_for);
    if (suspend_is_on()) {
        log_write(LEVEL_FATAL, "suspend was in progress, going down immediately");
        control_exit(EXIT_FAILURE);
    }
}

static const char *pause_all(void)
{
    if (!control_is_in_charge())
        return "got SIGUSR1, but another process has taken over";
    if (control_is_stopped() || registry.shutdown == SHUTDOWN_WAIT_FOR_SERVERS)
        return "got SIGUSR1, but already paused/suspended";
    control_pause(NULL);
    return "got SIGUSR1, pausing all activity";
}

static const char *resume_all(void)
{
    if (!control_is_in_charge())
        return "got SIGUSR2, but another process has taken over";
    if (registry.shutdown != SHUTDOWN_NONE)
        return "got SIGUSR2 while shutting down, ignoring";
    if (suspend_is_on()) {
        suspend_end();
        return "got SIGUSR2, continuing from SUSPEND";
    }
    if (registry.paused_at == 0)
        return "got SIGUSR2, but not paused/suspended";
    control_resume_all();
    return "got SIGUSR2, continuing from PAUSE";
}

static void on_signal(uv_signal_t *handle, int number)
{
    (void)handle;
    switch (number) {
    case SIGHUP:
        reload();
        break;
    case SIGTERM:
        shut_down("SIGTERM", SHUTDOWN_WAIT_FOR_CLIENTS, "all clients disconnect");
        break;
    case SIGINT:
        shut_down("SIGINT", SHUTDOWN_WAIT_FOR_SERVERS, "all servers connections to be released");
        break;
    case SIGUSR1:
        log_write(LEVEL_LOG, "%s", pause_all());
        break;
    case SIGUSR2:
        log_write(LEVEL_LOG, "%s", resume_all());
        break;
    default:
        log_write(LEVEL_LOG, "got SIGQUIT, fast exit");
        control_exit(EXIT_SUCCESS);
    }
}

void signals_start(void)
{
    static const int numbers[] = {SIGHUP, SIGTERM, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2};
    static uv_signal_t handles[COUNT_OF(numbers)];
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        uv_signal_init(worker_loop(), &handles[i]);
        uv_signal_start(&handles[i], on_signal, numbers[i]);
    }
}
