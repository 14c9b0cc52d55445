#include "dispatch.h"

#include <stdlib.h>

#include "boarding.h"
#include "upkeep.h"

static struct server *server_in(const struct pool_step *step)
{
    return CONTAINER_OF(step->seat, struct server, seat);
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
        server_close(server_in(step), step->reason);
        break;
    case STEP_OPEN:
        server_open(lane, SEAT_LOGIN, NULL);
        break;
    case STEP_FAIL:
        waiting_client(step->waiter)->state = CLIENT_IDLE;
        client_fail(waiting_client(step->waiter), step->error);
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
}
