#include "pool/sharing.h"

#include "util/clock.h"

#define LEAST_STALL MILLISECONDS(10)
#define MOST_STALL MILLISECONDS(50)
/* So riders can be taken back at 500 a second, in bursts of 500, and at one more for every 20 rides. */
#define COST_OF_TAKING_BACK MILLISECONDS(2)
#define MOST_DEBT SECONDS(1)
#define EARNING_PER_RIDE (COST_OF_TAKING_BACK / 20)

enum {
    CREDIT_TO_RIDE = 2,
    CREDIT_TO_FORGIVE = 256,
    FIRST_PENALTY = 8,
    MOST_STRIKES = 8,
    STALL_FACTOR = 8,
    AVERAGE_OVER = 64,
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

bool standing_is_good(const struct standing *standing)
{
    return standing->credit >= CREDIT_TO_RIDE;
}

void sharing_note_wait(struct sharing *sharing, uint64_t wait)
{
    if (sharing->shortest_wait == 0 || wait < sharing->shortest_wait)
        sharing->shortest_wait = wait + 1;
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
