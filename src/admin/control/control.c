/* Pausing, reconnecting and stopping. */
#include "admin/control.h"

#include <stdlib.h>

#include "auth/verifier.h"
#include "control_takeover.h"
#include "http/web.h"
#include "net/listener.h"
#include "pidfile.h"
#include "proxy/proxy.h"
#include "suspend.h"

#define SHUTDOWN_POLL_INTERVAL MILLISECONDS(20)

static struct alarm shutdown_poll;

static void call_pools(const struct database *database)
{
    for (struct pool *pool = registry.pools; pool != NULL; pool = pool->hh.next) {
        if (database == NULL || pool->key.database == database)
            pool_call_lanes(pool);
    }
}

void control_set_paused(struct database *database, bool paused)
{
    *(database ? &database->paused_at : &registry.paused_at) = paused ? worker_now() : 0;
    call_pools(database);
}

void control_pause(struct database *database)
{
    workers_halt(proxy_send_begins);
    control_set_paused(database, true);
    workers_resume();
}

void control_resume_all(void)
{
    workers_halt(NULL);
    control_set_paused(NULL, false);
    workers_resume();
}

bool control_is_stopped(void)
{
    return registry.paused_at != 0 || suspend_is_on();
}

void control_reconnect(struct database *only)
{
    for (struct database *database = registry.databases; database != NULL; database = database->hh.next) {
        if (only == NULL || database == only)
            database_reconnect(database);
    }
    takeover_pass_on(ORDER_RECONNECT, only);
}

static const struct database *doomed; /* NULL for all */

static void kill_doomed(void)
{
    proxy_kill(doomed);
}

void control_kill(struct database *only)
{
    doomed = only;
    workers_halt(kill_doomed);
    workers_resume();
    takeover_pass_on(ORDER_KILL, only);
}

/* In a takeover two processes have the same ones. */
static bool sockets_are_its_own(void)
{
    return control_is_in_charge() && !takeover_has_successor();
}

void control_exit(int status)
{
    workers_halt(proxy_stop);
    proxy_stop();
    takeover_stop_predecessor();
    if (sockets_are_its_own())
        listeners_remove_socket_file();
    log_flush();
    pidfile_remove();
    /* A check cannot be interrupted, and the libraries' destructors would free what it is using. */
    if (verifier_is_busy())
        _Exit(status);
    exit(status);
}

/* A client that has just been accepted counts only once its worker has got to it. */
static bool has_no_clients(void)
{
    if (client_count > 0)
        return false;
    workers_halt(NULL);
    workers_resume();
    return client_count == 0;
}

static void on_shutdown_poll(struct alarm *alarm)
{
    bool for_clients = registry.shutdown == SHUTDOWN_WAIT_FOR_CLIENTS;
    if ((for_clients ? has_no_clients() : registry_count_servers(NULL) == 0) && takeover_is_settled()) {
        log_write(LEVEL_LOG, "%s connections dropped, exiting", for_clients ? "client" : "server");
        control_exit(EXIT_SUCCESS);
    }
    alarm_set(alarm, worker_now() + SHUTDOWN_POLL_INTERVAL);
}

static void prepare_shutdown(void)
{
    proxy_send_begins();
    if (worker_index == 0)
        listeners_close_tcp();
}

void control_shut_down(enum shutdown_mode mode)
{
    workers_halt(prepare_shutdown);
    if (registry.shutdown == SHUTDOWN_NONE)
        alarm_init(&shutdown_poll, on_shutdown_poll);
    registry.shutdown = mode;
    registry.shutdown_at = worker_now();
    call_pools(NULL);
    workers_resume();
    if (sockets_are_its_own())
        web_note_shutdown();
    alarm_set(&shutdown_poll, worker_now() + SHUTDOWN_POLL_INTERVAL);
}
