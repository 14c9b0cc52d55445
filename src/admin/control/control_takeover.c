#include "control_takeover.h"

#include <stdlib.h>

#include "admin/control.h"
#include "http/web.h"
#include "net/listener.h"
#include "net/worker.h"
#include "pidfile.h"
#include "service.h"
#include "suspend.h"

static bool is_in_charge = true;
static bool shutdown_was_relayed;

bool control_is_in_charge(void)
{
    return is_in_charge;
}

static void set_in_charge(bool in_charge)
{
    is_in_charge = in_charge;
    listeners_set_accepting(in_charge);
    web_set_accepting(in_charge);
    service_mute(!in_charge);
}

bool control_point_at(int pid, enum log_level level)
{
    if (!pidfile_replace(configured()->pidfile, pid, level))
        return false;
    service_notify("MAINPID=%d", pid);
    return true;
}

static void point_at(int pid)
{
    control_point_at(pid, LEVEL_ERROR);
}

static const char *obstacle(void)
{
    return suspend_is_on() ? "it is suspended" : NULL;
}

static void obey(enum takeover_order order, const char *name)
{
    if (order == ORDER_RELOAD) {
        log_write(LEVEL_LOG, "takeover: re-reading config, as the new process does");
        free(control_reload());
        return;
    }
    workers_halt(NULL);
    struct database *only = name ? registry_database(name) : NULL;
    if (name == NULL || only != NULL)
        (order == ORDER_KILL ? control_kill : control_reconnect)(only);
    workers_resume();
}

static void shut_down(enum shutdown_mode mode)
{
    shutdown_was_relayed |= registry.shutdown == SHUTDOWN_NONE;
    control_shut_down(mode);
}

bool control_take_relayed_shutdown(void)
{
    bool was_relayed = shutdown_was_relayed;
    shutdown_was_relayed = false;
    return was_relayed;
}

const struct takeover_hooks process_hooks = {set_in_charge, point_at,     obstacle,   obey,
                                             shut_down,     control_exit, web_is_busy};
