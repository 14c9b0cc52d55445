#include "figures.h"

#include <stdlib.h>
#include <sys/resource.h>

#include "proxy/holders.h"
#include "readiness.h"
#include "survey/survey.h"
#include "util/utf8.h"

enum {
    METERS_PER_SLICE = 64
};

static uint64_t started_at;

__attribute__((constructor)) static void note_start(void)
{
    started_at = SECONDS(time(NULL));
}

/* The first subjects are those of the meters, in order. */
struct gathering {
    struct buffer subjects;
    struct buffer meters;
    size_t meter_count;
    struct listing pools;
    size_t next_meter; /* of a visit to a thread */
    unsigned thread;
};

static struct figures *subject_at(const struct gathering *gathering, size_t number)
{
    return BUFFER_ITEMS(&gathering->subjects, struct figures) + number;
}

static struct figures *add_subject(struct gathering *gathering, enum scope scope, const char *first,
                                   const char *second)
{
    struct figures *figures = (struct figures *)(void *)buffer_extend(&gathering->subjects, sizeof *figures);
    *figures = (struct figures){scope, {utf8_repaired(bytes_of(first)), utf8_repaired(bytes_of(second))}};
    return figures;
}

/* NULL if the pool has no meter of its own among those that were listed. */
static struct figures *figures_of(const struct gathering *gathering, const struct pool *pool)
{
    const struct meter *meter = pool ? pool->meter : process_meter;
    return meter != process_meter && meter->number < gathering->meter_count
               ? subject_at(gathering, meter->number)
               : NULL;
}

/* Counters */

static void list_meters(struct gathering *gathering)
{
    pthread_mutex_lock(&registry.lock);
    for (const struct meter *meter = process_meter; meter != NULL;
         meter = meter->hh.next, gathering->meter_count++)
        buffer_append(&gathering->meters, &meter, sizeof(struct meter *));
    pthread_mutex_unlock(&registry.lock);
}

static const struct meter *meter_at(const struct gathering *gathering, size_t number)
{
    return BUFFER_ITEMS(&gathering->meters, const struct meter *)[number];
}

static void add_some_tallies(void *context)
{
    struct gathering *gathering = context;
    for (int i = 0; i < METERS_PER_SLICE && gathering->next_meter < gathering->meter_count; i++) {
        size_t number = gathering->next_meter++;
        tally_add(&subject_at(gathering, number)->tally,
                  &meter_at(gathering, number)->threads[gathering->thread].tally);
    }
}

static void add_lane(void *gathering, size_t row, const struct lane *lane)
{
    (void)row;
    struct figures *figures = figures_of(gathering, lane->pool);
    if (figures != NULL)
        lane_totals_add(&figures->totals, lane);
}

static void gather_counters(struct gathering *gathering)
{
    for (size_t i = 0; i < gathering->meter_count; i++) {
        const struct meter *meter = meter_at(gathering, i);
        add_subject(gathering, i == 0 ? OF_PROCESS : OF_POOL, meter->database, meter->user)->totals =
            meter->past;
    }
    for (gathering->thread = 0; gathering->thread <= worker_count; gathering->thread++) {
        for (gathering->next_meter = 0; gathering->next_meter < gathering->meter_count;)
            worker_visit(gathering->thread, add_some_tallies, gathering);
    }
    survey_lanes(gathering->pools, add_lane, gathering);
}

/* Gauges */

static enum server_use use_of(enum seat_state state)
{
    switch (state) {
    case SEAT_ACTIVE:
    case SEAT_CANCELED:
        return USE_ACTIVE;
    case SEAT_PINNED:
        return USE_PINNED;
    case SEAT_IDLE:
    case SEAT_MOVING:
        return USE_IDLE;
    default:
        return USE_OTHER;
    }
}

static void raise_to(uint64_t *figure, uint64_t value)
{
    *figure = value > *figure ? value : *figure;
}

static void add_pool(struct figures *figures, struct pool *pool)
{
    uint64_t held = 0, size = (uint64_t)pool->limits.pool_size;
    pthread_mutex_lock(&pool->lock);
    for (enum seat_state state = 0; state < SEAT_CLOSING; state++) {
        figures->servers[use_of(state)] += (uint64_t)pool->seats[state];
        held += use_of(state) <= USE_PINNED ? (uint64_t)pool->seats[state] : 0;
    }
    figures->waiting += (uint64_t)pool->waiting;
    if (pool->waiting > 0)
        raise_to(&figures->longest_wait, clock_since(worker_now(), pool_oldest_wait(pool)));
    pthread_mutex_unlock(&pool->lock);
    figures->clients += (uint64_t)pool->clients;
    figures->size += size;
    figures->size_in_force += (uint64_t)pool_size_in_force(pool);
    raise_to(&figures->saturation, size > 0 ? held * WHOLE_RATIO / size : 0);
}

static void add_if_leaking(void *gathering, const struct server *server)
{
    struct figures *figures = figures_of(gathering, server_pool(server));
    if (figures != NULL)
        figures->leaking += server_is_leaking(server, worker_now());
}

static uint64_t microseconds(struct timeval time)
{
    return SECONDS(time.tv_sec) + (uint64_t)time.tv_usec;
}

static void gather_gauges(struct gathering *gathering)
{
    struct figures *process = subject_at(gathering, 0);
    assert(process != NULL);
    for (size_t i = 0; i < gathering->pools.count; i++) {
        struct pool *pool = gathering->pools.rows[i].item;
        struct figures *figures = figures_of(gathering, pool);
        if (figures != NULL) {
            add_pool(figures, pool);
            process->pools++;
        }
    }
    survey_servers(add_if_leaking, gathering);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    process->cpu_time = microseconds(usage.ru_utime) + microseconds(usage.ru_stime);
    process->started_at = started_at;
    process->connected = (uint64_t)registry.clients;
    process->max_connected = (uint64_t)configured()->max_client_conn;
    process->cache = cache_total_figures();
}

static void add_host(struct gathering *gathering, const struct database *database, const struct host *host)
{
    char *address = xasprintf("%s:%d", host->name, host->port);
    struct figures *figures = add_subject(gathering, OF_HOST, database->entry->name, address);
    struct host_report report = cluster_report(database->cluster, host);
    figures->is_up = host->role == HOST_UNKNOWN ? UNKNOWN_FIGURE : host->role != HOST_DOWN;
    figures->roles[host->role] = 1;
    figures->is_drained = host->is_drained;
    figures->lag = report.has_lag ? report.lag_time : UNKNOWN_FIGURE;
    figures->lag_bytes = report.has_lag ? report.lag_bytes : UNKNOWN_FIGURE;
    figures->host_connections = (uint64_t)host->connections;
    free(address);
}

/* The databases that `*` has made have the same hosts, which are given once. */
static void gather_hosts(struct gathering *gathering)
{
    struct listing databases = list_databases();
    bool has_fallback = false;
    for (size_t i = 0; i < databases.count; i++) {
        const struct database *database = databases.rows[i].item;
        if (database == NULL || database->cluster == NULL ||
            (has_fallback && database_is_automatic(database)))
            continue;
        has_fallback |= database_is_automatic(database);
        for (size_t host = 0; host < database->cluster->host_count; host++)
            add_host(gathering, database, &database->cluster->hosts[host]);
    }
    free(databases.rows);
}

/* Unlike list_pools, with those of removed databases, whose counters would otherwise dip until they are
 * freed. */
static struct listing all_pools(void)
{
    pthread_mutex_lock(&registry.lock);
    struct listing pools = {xcalloc(HASH_COUNT(registry.pools) + 1, sizeof *pools.rows), 1};
    for (struct pool *pool = registry.pools; pool != NULL; pool = pool->hh.next)
        pools.rows[pools.count++].item = pool;
    pthread_mutex_unlock(&registry.lock);
    return pools;
}

struct census census_take(void)
{
    struct gathering gathering = {.pools = all_pools()};
    list_meters(&gathering);
    gather_counters(&gathering);
    gather_gauges(&gathering);
    gather_hosts(&gathering);
    free(gathering.pools.rows);
    buffer_free(&gathering.meters);
    struct census census = {subject_at(&gathering, 0), BUFFER_COUNT(&gathering.subjects, struct figures),
                            readiness_obstacle()};
    census.subjects[0].is_ready = census.obstacle == NULL;
    return census;
}

void census_free(struct census census)
{
    for (size_t i = 0; i < census.count; i++) {
        free(census.subjects[i].labels[0]);
        free(census.subjects[i].labels[1]);
    }
    free(census.subjects);
}
