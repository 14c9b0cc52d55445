#include "pool/pool.h"

#include <assert.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "budget.h"
#include "internal.h"
#include "pool/sampling.h"
#include "util/random.h"

static void (*attendant)(struct lane *lane);
static struct list waiting_lanes[MAX_WORKERS];

void pools_set_attendant(void (*attend)(struct lane *lane))
{
    attendant = attend;
    for (size_t i = 0; i < COUNT_OF(waiting_lanes); i++)
        list_init(&waiting_lanes[i]);
}

struct list *lanes_with_waiters(void)
{
    return &waiting_lanes[worker_index];
}

static void on_attend(struct task *task)
{
    attendant(CONTAINER_OF(task, struct lane, attend));
}

static void on_called(struct task *task)
{
    lane_attend_soon(CONTAINER_OF(task, struct lane, called));
}

struct pool *pool_new(struct database *database, struct user *user)
{
    struct pool *pool =
        xcalloc_aligned(_Alignof(struct pool), sizeof *pool + worker_count * sizeof(struct lane));
    pool->key = (struct pool_key){database, user};
    pool->home = pool;
    greetings_init(&pool->greetings);
    pthread_mutex_init(&pool->lock, NULL);
    list_init(&pool->starved_link);
    list_init(&pool->idle_pins);
    for (unsigned i = 0; i < worker_count; i++) {
        struct lane *lane = &pool->lanes[i];
        lane->pool = pool;
        lane->worker = i;
        task_init(&lane->called, on_called);
        task_init(&lane->attend, on_attend);
        list_init(&lane->waiters);
        list_init(&lane->idle);
        list_init(&lane->waiting_link);
    }
    return pool;
}

void pool_free(struct pool *pool)
{
    for (unsigned i = 0; i < worker_count; i++) {
        list_remove(&pool->lanes[i].waiting_link);
        list_remove(&pool->lanes[i].attend.link);
    }
    list_remove(&pool->starved_link);
    greetings_set_plain(&pool->greetings, NULL);
    pool_watch_free(pool->watch);
    free(pool->failure.error);
    free(pool->key.branch);
    free(pool->partition);
    free(pool->replica);
    free_secret(pool->secret.text);
    free(pool);
}

void pool_call_lanes(struct pool *pool)
{
    for (unsigned i = 0; i < worker_count; i++)
        worker_post(i, &pool->lanes[i].called);
}

int pool_size_in_use(const struct pool *pool)
{
    int count = 0;
    for (int state = 0; state < SEAT_OUTSIDE; state++)
        count += pool->seats[state];
    return count;
}

int pool_size_limit(const struct pool *pool)
{
    int size = pool->limits.pool_size > 0 ? pool->limits.pool_size : INT_MAX;
    return registry.is_leasing ? MIN(size, pool->lease.target) : size;
}

bool pool_is_full(const struct pool *pool)
{
    int in_use = pool_size_in_use(pool);
    return in_use >= pool_size_limit(pool) || (registry.is_leasing && in_use >= pool->lease.tokens);
}

uint64_t pool_oldest_wait(const struct pool *pool)
{
    uint64_t oldest = 0;
    for (unsigned i = 0; i < worker_count; i++) {
        const struct waiter *first = list_first(&pool->lanes[i].waiters, struct waiter, link);
        if (first != NULL && (oldest == 0 || first->since < oldest))
            oldest = first->since;
    }
    return oldest;
}

bool pool_has_waiters(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    bool waiting = pool->waiting > 0;
    pthread_mutex_unlock(&pool->lock);
    return waiting;
}

void pool_enqueue(struct lane *lane, struct waiter *waiter)
{
    struct pool *pool = lane->pool;
    pthread_mutex_lock(&pool->lock);
    /* A request that comes back from a server keeps its early place, near the front. */
    struct list *later = &lane->waiters;
    if (!list_empty(later) && CONTAINER_OF(later->previous, struct waiter, link)->since > waiter->since) {
        do
            later = later->next;
        while (CONTAINER_OF(later, struct waiter, link)->since <= waiter->since);
    }
    list_append(later, &waiter->link);
    lane->waiting++;
    pool->waiting++;
    pthread_mutex_unlock(&pool->lock);

    if (list_empty(&lane->waiting_link))
        list_append(lanes_with_waiters(), &lane->waiting_link);
    lane_attend_soon(lane);
}

void dequeue_locked(struct lane *lane, struct waiter *waiter)
{
    list_remove(&waiter->link);
    lane->waiting--;
    lane->pool->waiting--;
}

void pool_dequeue(struct lane *lane, struct waiter *waiter)
{
    pthread_mutex_lock(&lane->pool->lock);
    dequeue_locked(lane, waiter);
    pthread_mutex_unlock(&lane->pool->lock);
}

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
