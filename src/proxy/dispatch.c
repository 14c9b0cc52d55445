#include "dispatch.h"

#include <stdlib.h>

#include "boarding.h"
#include "upkeep.h"

void dispatch_step(struct lane *lane, const struct pool_step *step)
{
    struct server *server = step->seat ? CONTAINER_OF(step->seat, struct server, seat) : NULL;
    struct client *client = step->waiter ? CONTAINER_OF(step->waiter, struct exchange, waiter)->client : NULL;
    switch (step->kind) {
    case STEP_NONE:
        break;
    case STEP_ASSIGN:
        boarding_assign(server, client, step->crowded);
        break;
    case STEP_CHECK:
        upkeep_check(server);
        break;
    case STEP_MOVE:
        server_move(server);
        break;
    case STEP_CLOSE:
        server_close(server, step->reason);
        break;
    case STEP_OPEN:
        server_open(lane, SEAT_LOGIN, NULL);
        break;
    case STEP_FAIL:
        client->state = CLIENT_IDLE;
        client_fail(client, step->error);
        free(step->error);
        break;
    }
}

void dispatch_lane(struct lane *lane)
{
    for (struct pool_step step; (step = pool_next_step(lane, worker_now())).kind != STEP_NONE;)
        dispatch_step(lane, &step);
    boarding_fill(lane);
}
