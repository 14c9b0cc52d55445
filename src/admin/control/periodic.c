#include "periodic.h"

#include <inttypes.h>
#include <stdlib.h>

#include "net/worker.h"
#include "pool/registry.h"
#include "proxy/proxy.h"
#include "sampler.h"
#include "service.h"

#define INTERVAL MILLISECONDS(250)

static struct alarm alarm_clock;
static uint64_t period_started_at;

static void report_stats(const struct stats *average)
{
    const uint64_t *of = average->of;
    char *line =
        xasprintf("stats: %" PRIu64 " xacts/s, %" PRIu64 " queries/s, %" PRIu64 " client parses/s, %" PRIu64
                  " server parses/s, %" PRIu64 " binds/s, in %" PRIu64 " B/s, out %" PRIu64
                  " B/s, xact %" PRIu64 " us, query %" PRIu64 " us, wait %" PRIu64 " us",
                  of[STAT_TRANSACTIONS], of[STAT_QUERIES], of[STAT_CLIENT_PARSES], of[STAT_SERVER_PARSES],
                  of[STAT_BINDS], of[STAT_RECEIVED], of[STAT_SENT], of[STAT_TRANSACTION_TIME],
                  of[STAT_QUERY_TIME], of[STAT_WAIT_TIME]);
    if (configured()->log_stats)
        log_write(LEVEL_LOG, "%s", line);
    service_notify("STATUS=%s", line);
    free(line);
}

static void end_period(uint64_t now)
{
    struct stats_mark start = {.time = period_started_at};
    struct stats totals = {0};
    workers_halt(NULL);
    for (struct database *database = registry.databases; database != NULL; database = database->hh.next) {
        database->marks[0] = database->marks[1];
        database->marks[1] = (struct stats_mark){database_stats(database), now};
        stats_add(&start.totals, &database->marks[0].totals);
        stats_add(&totals, &database->marks[1].totals);
    }
    workers_resume();
    period_started_at = now;
    struct stats average = stats_average(&start, &totals, now);
    report_stats(&average);
}

static void on_alarm(struct alarm *alarm)
{
    uint64_t now = worker_now();
    proxy_review_memory();
    if (clock_expired(now, period_started_at, configured()->stats_period))
        end_period(now);
    if (registry_inspect(now)) {
        workers_halt(NULL);
        registry_collect(now);
        workers_resume();
    }
    alarm_set(alarm, now + INTERVAL);
}

void periodic_start(void)
{
    period_started_at = worker_now();
    sampler_start();
    alarm_init(&alarm_clock, on_alarm);
    alarm_set(&alarm_clock, period_started_at + INTERVAL);
}
