#include "connection.h"
#include "dispatch.h"
#include "net/listener.h"
#include "sweep.h"

const struct console_hooks *console;

void proxy_prepare(const struct console_hooks *hooks)
{
    console = hooks;
    pools_set_attendant(dispatch_lane);
}

void proxy_start(void)
{
    workers_halt(sweep_start);
    workers_resume();
    listeners_start(client_accept);
}

void proxy_stop(void)
{
    struct client *client;
    for (uint32_t cursor = 0; (client = roster_next(&client_rosters[worker_index], &cursor)) != NULL;) {
        if (client_can_be_told(client))
            put_error(client_output(client), "FATAL",
                      &(struct error){.code = SQLSTATE_ADMIN_SHUTDOWN, .message = "server shutting down"});
        client_close(client, NULL);
    }
    struct server *server;
    for (uint32_t cursor = 0; worker_index < worker_count &&
                              (server = roster_next(&server_rosters[worker_index], &cursor)) != NULL;)
        server_close(server, "pooler is shutting down");
}
