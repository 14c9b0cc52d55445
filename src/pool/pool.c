#include "pool/pool.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "internal.h"
#include "pool/sampling.h"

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
        lane->vacated = &lane->waiters;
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

static uint64_t since_of(const struct list *link)
{
    return CONTAINER_OF(link, struct waiter, link)->since;
}

static bool belongs_before(const struct lane *lane, const struct list *link, uint64_t since)
{
    return (link == &lane->waiters || since <= since_of(link)) &&
           (link->previous == &lane->waiters || since_of(link->previous) <= since);
}

/* The link before which it belongs. A request that follows a queued BEGIN takes the place that this has just
 * left, and one that comes back from a server keeps its early place, near the front. */
static struct list *place_for(struct lane *lane, uint64_t since)
{
    struct list *waiters = &lane->waiters, *front = waiters->next, *back = waiters->previous;
    if (!belongs_before(lane, waiters, since) && belongs_before(lane, lane->vacated, since))
        return lane->vacated;
    for (; back != waiters && since_of(back) > since; back = back->previous, front = front->next) {
        if (since_of(front) > since)
            return front;
    }
    return back->next;
}

void pool_enqueue(struct lane *lane, struct waiter *waiter)
{
    struct pool *pool = lane->pool;
    pthread_mutex_lock(&pool->lock);
    list_append(place_for(lane, waiter->since), &waiter->link);
    lane->waiting++;
    pool->waiting++;
    pthread_mutex_unlock(&pool->lock);

    if (list_empty(&lane->waiting_link))
        list_append(lanes_with_waiters(), &lane->waiting_link);
    lane_attend_soon(lane);
}

void dequeue_locked(struct lane *lane, struct waiter *waiter)
{
    lane->vacated = waiter->link.next;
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
