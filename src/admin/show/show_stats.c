/* SHOW for the counters of traffic and of sharing. */
#include <assert.h>
#include <stdlib.h>

#include "proxy/explain.h"
#include "show.h"
#include "survey/console_stats.h"

struct traffic {
    struct stats totals;
    struct stats_mark since; /* where the averages start */
    bool has_pool;
};

static void add_lane_stats(void *sums, size_t row, const struct lane *lane)
{
    stats_add(&((struct stats *)sums)[row], &lane->stats);
}

/* For each of the databases, and one more. The caller frees it. */
static struct traffic *measure(struct listing databases)
{
    struct traffic *traffic = xcalloc(databases.count + 1, sizeof *traffic);
    for (size_t i = 0; i < databases.count; i++) {
        const struct database *database = databases.rows[i].item;
        traffic[i] = database ? (struct traffic){database->past, database->marks[0]}
                              : (struct traffic){console_stats(), console_stats_mark()};
    }
    struct listing pools = list_pools();
    struct stats *sums = xcalloc(pools.count, sizeof *sums);
    survey_lanes(pools, add_lane_stats, sums);
    for (size_t i = 0; i < pools.count; i++) {
        const struct pool *listed = pools.rows[i].item;
        struct traffic *own =
            &traffic[listing_find(databases, listed ? listed->key.database->name : CONSOLE_NAME, "")];
        stats_add(&own->totals, &sums[i]);
        own->has_pool = true;
    }
    free(sums);
    free(pools.rows);
    return traffic;
}

static void cells_stats(struct table *table, struct stats stats)
{
    for (int i = 0; i < STAT_COUNT; i++)
        cell_number(table, (long long)stats.of[i]);
}

static void write_databases(struct table *table, bool totals, bool averages)
{
    struct listing databases = list_databases();
    struct traffic *traffic = measure(databases);
    for (size_t i = 0; i < databases.count; i++) {
        /* Unused pools are freed, but a counter that vanished would look like a restart. */
        if (!traffic[i].has_pool && traffic[i].totals.of[STAT_ASSIGNMENTS] == 0)
            continue;
        cell_text(table, databases.rows[i].name);
        if (totals)
            cells_stats(table, traffic[i].totals);
        if (averages)
            cells_stats(table, stats_average(&traffic[i].since, &traffic[i].totals, worker_now()));
    }
    free(traffic);
    free(databases.rows);
}

static void show_stats(struct table *table)
{
    write_databases(table, true, true);
}

static void show_stats_totals(struct table *table)
{
    write_databases(table, true, false);
}

static void show_stats_averages(struct table *table)
{
    write_databases(table, false, true);
}

static void write_totals(struct table *table, const char *prefix, struct stats stats)
{
    static const char *const names[] = {
        "server_assignment_count",
        "xact_count",
        "query_count",
        "client_bytes",
        "server_bytes",
        "xact_time",
        "query_time",
        "wait_time",
        "ps_client_parse_count",
        "ps_server_parse_count",
        "ps_bind_count",
    };
    static_assert(COUNT_OF(names) == STAT_COUNT, "each counter has a name");
    for (int i = 0; i < STAT_COUNT; i++) {
        cell_format(table, "%s_%s", prefix, names[i]);
        cell_number(table, (long long)stats.of[i]);
    }
}

static void show_totals(struct table *table)
{
    struct listing databases = list_databases();
    struct traffic *traffic = measure(databases), sum = {0};
    for (size_t i = 0; i < databases.count; i++) {
        stats_add(&sum.totals, &traffic[i].totals);
        stats_add(&sum.since.totals, &traffic[i].since.totals);
        if (i == 0 || traffic[i].since.time < sum.since.time)
            sum.since.time = traffic[i].since.time;
    }
    write_totals(table, "total", sum.totals);
    write_totals(table, "avg", stats_average(&sum.since, &sum.totals, worker_now()));
    free(traffic);
    free(databases.rows);
}

#define X(constant, outcome, reason) {outcome, reason},
static const struct {
    const char *outcome;
    const char *reason;
} sharing_events[] = {EACH_SHARING_EVENT(X)};
#undef X

static void add_lane_events(void *counts, size_t row, const struct lane *lane)
{
    for (size_t event = 0; event < SHARING_EVENTS; event++)
        ((uint64_t *)counts)[row * SHARING_EVENTS + event] += lane->sharing.events[event];
}

static void show_sharing(struct table *table)
{
    struct listing pools = list_pools();
    uint64_t *counts = xcalloc(pools.count * SHARING_EVENTS, sizeof *counts);
    survey_lanes(pools, add_lane_events, counts);
    for (size_t i = 0; i < pools.count; i++) {
        for (size_t event = 0; pools.rows[i].item != NULL && event < SHARING_EVENTS; event++) {
            cell_text(table, pools.rows[i].name);
            cell_text(table, pools.rows[i].second_name);
            cell_text(table, sharing_events[event].outcome);
            cell_text(table, sharing_events[event].reason);
            cell_number(table, (long long)counts[i * SHARING_EVENTS + event]);
        }
    }
    free(counts);
    free(pools.rows);
}

void show_explanation(struct table *table, struct database *database, const char *sql)
{
    struct explanation explanation = explain_statement(database, sql);
    struct buffer effects = {0};
    sql_describe_effects(&effects, explanation.effects);
    bool shared = explanation.event == SHARED_BEHIND;
    cell_text(table, shared ? "yes" : "no");
    cell_text(table, shared ? "a short read, whenever clients would otherwise wait"
                            : sharing_events[explanation.event].reason);
    cell_text(table, sql_verdict_name(explanation.effects));
    cell_text(table, buffer_string(&effects));
    buffer_free(&effects);
}

#define TOTAL(constant, total, average, divisor) " total_" total ":n"
#define AVERAGE(constant, total, average, divisor) " avg_" average ":n"
#define TRAFFIC_COLUMNS                                                                            \
    "database server_assignment_count:n xact_count:n query_count:n bytes_received:n bytes_sent:n " \
    "xact_time:n "                                                                                 \
    "query_time:n wait_time:n"

const struct topic stats_topics[] = {
    {"STATS", "database" EACH_STAT(TOTAL) EACH_STAT(AVERAGE), show_stats},
    {"STATS_TOTALS", TRAFFIC_COLUMNS " client_parse_count:n server_parse_count:n bind_count:n",
     show_stats_totals},
    {"STATS_AVERAGES", TRAFFIC_COLUMNS " avg_client_parse_count:n avg_server_parse_count:n avg_bind_count:n",
     show_stats_averages},
    {"TOTALS", "name value:n", show_totals},
    {"SHARING", "database user outcome reason requests:n", show_sharing},
    {0},
};
