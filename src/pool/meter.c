#include "pool/meter.h"

#include <stdlib.h>

#include "util/utf8.h"

/* Both labels of the meter for pools past the limit. */
#define THE_REST "*"

struct meter *process_meter;

/* Pools that `*` creates have a limit of their own, so that they cannot crowd out those of listed entries. */
static int listed_count, automatic_count;

/* NULL if it would be new, and that is not allowed. */
static struct meter *meter_named(const char *database, const char *user, int *count)
{
    char *labels[] = {utf8_repaired(bytes_of(database)), utf8_repaired(bytes_of(user))};
    char *key = xasprintf("%s%c%s", labels[0], '\0', labels[1]);
    size_t user_at = strlen(labels[0]) + 1, size = user_at + strlen(labels[1]);
    free(labels[0]);
    free(labels[1]);

    struct meter *meter;
    HASH_FIND(hh, process_meter, key, size, meter);
    if (meter != NULL || (count != NULL && *count >= configured()->metrics_max_pools)) {
        free(key);
        return meter;
    }
    if (count != NULL)
        ++*count;
    meter =
        xcalloc_aligned(_Alignof(struct meter), sizeof *meter + (worker_count + 1) * sizeof *meter->threads);
    meter->number = HASH_COUNT(process_meter);
    meter->database = key;
    meter->user = key + user_at;
    HASH_ADD_KEYPTR(hh, process_meter, key, size, meter);
    return meter;
}

void meters_start(void)
{
    meter_named("", "", NULL);
}

void meter_attach(struct pool *pool)
{
    if (pool->meter != process_meter || process_meter == NULL)
        return;
    struct meter *own =
        meter_named(pool_name(pool), pool->key.user->name,
                    database_is_automatic(pool->key.database) ? &automatic_count : &listed_count);
    pool->meter = own ? own : meter_named(THE_REST, THE_REST, NULL);
}

void meter_detach(const struct pool *pool)
{
    struct meter *meter = pool->meter;
    for (unsigned i = 0; meter != NULL && i < worker_count; i++)
        lane_totals_add(&meter->past, &pool->lanes[i]);
}

void lane_totals_add(struct lane_totals *sum, const struct lane *lane)
{
    const uint64_t *events = lane->sharing.events;
    stats_add(&sum->stats, &lane->stats);
    sum->rides += events[SHARED_FIRST] + events[SHARED_BEHIND];
    for (enum sharing_event event = TAKEN_BACK_STALL; event < SHARING_EVENTS; event++)
        sum->taken_back += events[event];
}

void tally_add(struct tally *sum, const struct tally *more)
{
    for (size_t at = 0; at < sizeof *sum; at += sizeof(uint64_t))
        *(uint64_t *)(void *)((char *)sum + at) += *(const uint64_t *)(const void *)((const char *)more + at);
}

enum cause cause_of(const char *sqlstate)
{
#define X(constant, label, ...) {__VA_ARGS__},
    static const char *const prefixes[CAUSES][4] = {EACH_CAUSE(X)};
#undef X
    for (enum cause cause = 0;; cause++) {
        for (const char *const *prefix = prefixes[cause]; *prefix != NULL; prefix++) {
            if (strncmp(sqlstate, *prefix, strlen(*prefix)) == 0)
                return cause;
        }
    }
}

static struct tally *own_tally(const struct lane *lane)
{
    struct meter *meter = lane ? lane->pool->meter : process_meter;
    return meter ? &meter->threads[worker_index].tally : NULL;
}

void meter_count(const struct lane *lane, enum counter counter)
{
    struct tally *tally = own_tally(lane);
    if (tally != NULL)
        tally->counts[counter]++;
}

void meter_timeout(const struct lane *lane, enum timeout timeout)
{
    struct tally *tally = own_tally(lane);
    if (tally != NULL)
        tally->timeouts[timeout]++;
}

void meter_error(const struct lane *lane, const struct error *error)
{
    struct tally *tally = own_tally(lane);
    if (tally != NULL)
        tally->errors[cause_of(error->code)]++;
}
