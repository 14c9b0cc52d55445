/* A server connection's place in its pool. */
#include <assert.h>
#include <limits.h>

#include "budget.h"
#include "internal.h"
#include "util/random.h"

static unsigned generation_of(const struct pool *pool)
{
    return pool->key.database->generation + pool->generation;
}

void seat_init(struct seat *seat, struct lane *lane, enum seat_state state, uint64_t now)
{
    *seat = (struct seat){
        .lane = lane,
        .state = state,
        .generation = generation_of(lane->pool),
        .opened_at = now,
        .used_at = now,
        .heard_at = now,
        .jitter = (uint16_t)random_u32(),
        .checked = true,
    };
    list_init(&seat->link);
}

bool pool_claim_outside(struct pool *pool, uint64_t now)
{
    /* Those limits are the new process's to keep. */
    if (pool->has_no_host || (registry.is_leasing && budget_room(pool) != INT_MAX) ||
        !budget_claim(pool, CLAIM_OUTSIDE, now))
        return false;
    pthread_mutex_lock(&pool->lock);
    pool->seats[SEAT_OUTSIDE]++;
    pthread_mutex_unlock(&pool->lock);
    return true;
}

static void leave_state(struct seat *seat)
{
    seat->lane->pool->seats[seat->state]--;
    seat->lane->moving_in -= seat->state == SEAT_MOVING;
    list_remove(&seat->link);
}

void seat_enter_locked(struct seat *seat, enum seat_state state)
{
    struct lane *lane = seat->lane;
    assert(seat->state != SEAT_OUTSIDE && state != SEAT_OUTSIDE);
    assert(state != SEAT_IDLE || !seat->pinned);
    leave_state(seat);
    if (seat->state == SEAT_ACTIVE) {
        seat->used_at = worker_now();
        seat->served |= !seat->serves_login || lane->pool->limits.server_lifetime != 0;
        seat->serves_login = false;
        seat->checked = false;
    }
    seat->state = state;
    lane->pool->seats[state]++;
    if (state == SEAT_IDLE && seat->is_awaited && !configured()->server_round_robin)
        list_prepend(&lane->idle, &seat->link);
    else if (state == SEAT_IDLE)
        list_append(&lane->idle, &seat->link);
    else if (state == SEAT_PINNED)
        list_append(&lane->pool->idle_pins, &seat->link);
}

void seat_enter(struct seat *seat, enum seat_state state)
{
    if (state == seat->state)
        return;
    pthread_mutex_lock(&seat->lane->pool->lock);
    seat_enter_locked(seat, state);
    pthread_mutex_unlock(&seat->lane->pool->lock);
    if (state == SEAT_IDLE)
        lane_attend_soon(seat->lane);
}

void seat_set_pin(struct seat *seat, bool pinned, bool evictable)
{
    struct pool *pool = seat->lane->pool;
    pthread_mutex_lock(&pool->lock);
    bool makes_room = pinned && !seat->pinned && pool->waiting > 0 && pool_adapted_size(pool) > 0;
    pool->pinned += pinned - seat->pinned;
    seat->pinned = pinned;
    seat->pin_is_evictable = evictable;
    pthread_mutex_unlock(&pool->lock);
    if (makes_room)
        pool_call_lanes(pool);
}

void seat_vacate(struct seat *seat)
{
    struct pool *pool = seat->lane->pool;
    pthread_mutex_lock(&pool->lock);
    leave_state(seat);
    pool->pinned -= seat->pinned;
    bool awaited = pool->waiting > 0 || pool->spares_wanted > 0;
    pthread_mutex_unlock(&pool->lock);
    budget_change(pool, -1);
    if (awaited)
        pool_call_lanes(pool);
}

bool seat_come_inside(struct seat *seat)
{
    struct pool *pool = seat->lane->pool;
    pthread_mutex_lock(&pool->lock);
    bool has_room = !pool_is_full(pool);
    if (has_room) {
        leave_state(seat);
        pool->seats[seat->state = SEAT_LOGIN]++;
    }
    pthread_mutex_unlock(&pool->lock);
    return has_room;
}

void seat_make_obsolete(struct seat *seat)
{
    seat->generation = generation_of(seat->lane->pool) - 1;
}

bool seat_is_obsolete(const struct seat *seat)
{
    return seat->generation != generation_of(seat->lane->pool);
}

bool seat_grace_is_over(const struct seat *seat, uint64_t now)
{
    const struct database *database = seat->lane->pool->key.database;
    uint64_t since = database_closed_since(database);
    if (since == 0 && seat_is_obsolete(seat) && database->close_awaited_at >= database->reconnected_at)
        since = database->close_awaited_at;
    return since != 0 && clock_since(now, since) >= configured()->pin_grace_period;
}
