#include "dispatch.h"

#include <stdlib.h>

#include "handover/transfer.h"
#include "link.h"
#include "login/login.h"
#include "overload.h"
#include "routing/route.h"
#include "sharing/boarding.h"
#include "upkeep/upkeep.h"

static struct server *server_in(const struct pool_step *step)
{
    return CONTAINER_OF(step->seat, struct server, seat);
}

/* A replication client's role may have no right to an ordinary connection, so it gets its own at once. */
static void open_server(struct lane *lane, bool from_reserve)
{
    struct waiter *first = list_first(&lane->waiters, struct waiter, link);
    struct client *client = first ? waiting_client(first) : NULL;
    if (client != NULL && from_reserve)
        client_log(client, LEVEL_WARNING, "taking connection from reserve_pool");
    if (client == NULL || client->replication == REPLICATION_NONE || login_is_looking_up(client)) {
        server_open(lane, SEAT_LOGIN, NULL);
        return;
    }
    pool_dequeue(lane, first);
    link_assign(server_open(lane, SEAT_LOGIN, client->startup), client);
}

static void fail_waiter(struct client *client, const struct error *error)
{
    client->state = CLIENT_IDLE;
    if (client->lane->pool->replica != NULL)
        route_to_primary(client);
    else if (login_is_looking_up(client))
        auth_query_found_no_server(client, error);
    else
        client_fail(client, error);
}

void dispatch_step(struct lane *lane, const struct pool_step *step)
{
    switch (step->kind) {
    case STEP_NONE:
        break;
    case STEP_ASSIGN:
        boarding_assign(server_in(step), waiting_client(step->waiter), step->crowded);
        break;
    case STEP_CHECK:
        upkeep_check(server_in(step));
        break;
    case STEP_MOVE:
        server_move(server_in(step));
        break;
    case STEP_CLOSE:
        if (step->reason != handed_over || !departure_claims_server(server_in(step)))
            server_close(server_in(step), step->reason);
        break;
    case STEP_OPEN:
        open_server(lane, step->from_reserve);
        break;
    case STEP_FAIL:
        fail_waiter(waiting_client(step->waiter), step->error);
        free(step->error);
        break;
    }
}

void dispatch_lane(struct lane *lane)
{
    boarding_prepare_express(lane);
    for (struct pool_step step; (step = pool_next_step(lane, worker_now())).kind != STEP_NONE;)
        dispatch_step(lane, &step);
    boarding_fill_express(lane);
    overload_trim_queue(lane);
}
