#include "pool/sharing.h"

#include <stddef.h>
#include <sys/param.h>

#include "util/clock.h"

#define LEAST_STALL MILLISECONDS(10)
#define MOST_STALL MILLISECONDS(50)
#define MOST_ROUND_TRIP MILLISECONDS(20)
/* So riders can be taken back at 500 a second, in bursts of 500, and at one more for every 20 rides. */
#define COST_OF_TAKING_BACK MILLISECONDS(2)
#define MOST_DEBT SECONDS(1)
#define EARNING_PER_RIDE (COST_OF_TAKING_BACK / 20)

/* The last rider waits about this long, besides the round trip. */
#define WORK_PER_RIDE MILLISECONDS(1)
/* Turns are quick at one a millisecond, over a tenth of a second. */
#define QUICK_TURN MILLISECONDS(1)
#define QUICK_TURNS_SPAN MILLISECONDS(100)
#define WAIT_FOR_EXPRESS MILLISECONDS(20)
#define EXPRESS_PATIENCE MILLISECONDS(500)

enum {
    CREDIT_TO_RIDE = 2,
    CREDIT_TO_FORGIVE = 256,
    FIRST_PENALTY = 8,
    MOST_STRIKES = 8,
    STALL_FACTOR = 8,
    AVERAGE_OVER = 64,
    WORK_AVERAGED_OVER = 1024,
    FIRST_DEPTH = 16,
    LEAST_DEPTH = 4,
    LEAST_RIDES = 4,
};

/* A statement that is slow once in some hundred runs, or more often, collects strikes and stays out. */
void standing_reward(struct standing *standing)
{
    if (++standing->credit < CREDIT_TO_FORGIVE)
        return;
    standing->credit = CREDIT_TO_RIDE;
    standing->strikes /= 2;
}

void standing_revoke(struct standing *standing)
{
    /* Others that were sent before it lost its standing meet the same trouble. */
    bool is_news = standing->credit > -(FIRST_PENALTY << standing->strikes) / 2 || standing->strikes == 0;
    if (is_news && standing->strikes < MOST_STRIKES)
        standing->strikes++;
    standing->credit = (int16_t)(-(FIRST_PENALTY << standing->strikes));
}

void standing_forgive(struct standing *standing)
{
    *standing = (struct standing){.credit = MAX(standing->credit, 0)};
}

bool standing_is_good(const struct standing *standing)
{
    return standing->credit >= CREDIT_TO_RIDE;
}

void sharing_note_distance(struct sharing *sharing, uint64_t wait)
{
    if (wait <= MOST_ROUND_TRIP && (sharing->shortest_wait == 0 || wait < sharing->shortest_wait))
        sharing->shortest_wait = wait + 1;
}

void sharing_note_wait(struct sharing *sharing, uint64_t wait)
{
    sharing->usual_wait = (sharing->usual_wait * (AVERAGE_OVER - 1) + wait) / AVERAGE_OVER;
}

/* When everything is slow, sending riders elsewhere would only add to the load. */
uint64_t sharing_stall_limit(const struct sharing *sharing)
{
    uint64_t limit = STALL_FACTOR * sharing->usual_wait;
    limit = limit < LEAST_STALL ? LEAST_STALL : limit > MOST_STALL ? MOST_STALL : limit;
    return limit + 2 * sharing->shortest_wait;
}

uint64_t sharing_short_limit(const struct sharing *sharing)
{
    return sharing_stall_limit(sharing) / 2 + sharing->shortest_wait;
}

static uint64_t time_for(const struct sharing *sharing, unsigned requests)
{
    return sharing->work_time * requests / sharing->work_requests;
}

/* A server that loses its core in the middle of a ride must not make requests look costly. */
void sharing_note_batch(struct sharing *sharing, uint64_t took, unsigned requests)
{
    if (sharing->work_requests > 0)
        took = MIN(took, 2 * time_for(sharing, requests) + WORK_PER_RIDE);
    sharing->work_time += took;
    sharing->work_requests += requests;
    if (sharing->work_requests > WORK_AVERAGED_OVER) {
        sharing->work_time /= 2;
        sharing->work_requests /= 2;
    }
}

/* Deep rides save the most, but leave a server's other cores idle, which matters the more a request costs. */
unsigned sharing_depth(const struct sharing *sharing, unsigned waiting, bool others_are_idle)
{
    uint64_t depth = sharing->work_requests == 0 ? FIRST_DEPTH
                                                 : (WORK_PER_RIDE + sharing->shortest_wait) *
                                                       sharing->work_requests / (sharing->work_time + 1);
    uint64_t share = (waiting + sharing->followers) / LEAST_RIDES;
    if (others_are_idle && share < depth)
        depth = share;
    return depth < LEAST_DEPTH ? LEAST_DEPTH : depth > MAX_RIDERS ? MAX_RIDERS : (unsigned)depth;
}

bool sharing_afford(struct sharing *sharing, unsigned riders, uint64_t now)
{
    uint64_t debt = clock_since(sharing->spent_until, now) + riders * COST_OF_TAKING_BACK;
    if (debt <= MOST_DEBT)
        sharing->spent_until = now + debt;
    return debt <= MOST_DEBT;
}

void sharing_note_ride(struct sharing *sharing)
{
    sharing->spent_until = clock_since(sharing->spent_until, EARNING_PER_RIDE);
}

void sharing_note_turn(struct sharing *sharing, uint64_t now)
{
    uint64_t ahead = clock_since(sharing->turns_until, now) + QUICK_TURN;
    sharing->turns_until = now + (ahead < 2 * QUICK_TURNS_SPAN ? ahead : 2 * QUICK_TURNS_SPAN);
    sharing->turn_at = now;
}

static bool turns_are_quick(const struct sharing *sharing, uint64_t now)
{
    return clock_since(sharing->turns_until, now) >= QUICK_TURNS_SPAN;
}

bool sharing_wants_express(const struct sharing *sharing, uint64_t waited, uint64_t now)
{
    return sharing->express == NULL && waited >= WAIT_FOR_EXPRESS && !turns_are_quick(sharing, now);
}

/* Transactions that wait for each other may need the whole pool to get anywhere. */
bool sharing_keeps_express(const struct sharing *sharing, uint64_t unused_for, uint64_t now)
{
    return unused_for < EXPRESS_PATIENCE && clock_since(now, sharing->turn_at) < EXPRESS_PATIENCE &&
           !turns_are_quick(sharing, now);
}
