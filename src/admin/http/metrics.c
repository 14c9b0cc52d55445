/* One table of metrics, and its two forms. */
#include "metrics.h"

#include <inttypes.h>

#include "figures.h"
#include "json.h"

#define PREFIX "pgcarpool_"

#define X(constant, label, ...) label,
static const char *const timeout_names[] = {EACH_TIMEOUT(X) NULL}, *const cause_names[] = {EACH_CAUSE(X)
                                                                                               NULL};
#undef X
#define X(constant, label) label,
static const char *const use_names[] = {EACH_SERVER_USE(X) NULL};
#undef X

static const char *role_names[HOST_REFUSED + 2];

__attribute__((constructor)) static void name_roles(void)
{
    for (enum host_role role = 0; role <= HOST_REFUSED; role++)
        role_names[role] = host_role_name(role);
}

/* The name gives the type and the unit: only a counter ends in _total, and a figure for _seconds or _ratio is
 * in millionths. */
struct metric {
    const char *name;
    uint64_t scopes;
    size_t offset; /* in struct figures */
    const char *help;
    const char *label; /* if the figure is an array, with one number for each of the values */
    const char *const *values;
    bool is_histogram;
};

#define AT(field) offsetof(struct figures, field)
#define COUNTER_ROW(constant, name, help) {name, OF_POOL, AT(tally.counts[constant]), help},
#define TIMING_ROW(constant, name, help) \
    {name, OF_POOL, AT(tally.timings[constant]), help, .is_histogram = true},

/* clang-format off */
static const struct metric metrics[] = {
    {"ready", OF_PROCESS, AT(is_ready), "Whether /readyz succeeds."},
    {"start_time_seconds", OF_PROCESS, AT(started_at), "When the process started, in Unix time."},
    {"cpu_seconds_total", OF_PROCESS, AT(cpu_time), "Processor time that the process has used."},
    {"client_connections", OF_PROCESS, AT(connected), "Clients that count against max_client_conn."},
    {"max_client_connections", OF_PROCESS, AT(max_connected), "The setting max_client_conn."},
    {"pools", OF_PROCESS, AT(pools), "Pools that exist."},
    {"cache_entries", OF_PROCESS, AT(cache.entries), "Results in the cache."},
    {"cache_bytes", OF_PROCESS, AT(cache.bytes), "Memory that counts against cache_size."},
    {"cache_evictions_total", OF_PROCESS, AT(cache.evictions), "Results that had to make room for others."},

    {"clients", OF_POOL, AT(clients), "Clients of the pool, idle or not."},
    {"waiting_clients", OF_POOL, AT(waiting), "Clients that wait for a server connection."},
    {"longest_wait_seconds", OF_POOL, AT(longest_wait), "How long the first client in the queue has waited."},
    {"servers", OF_POOL, AT(servers), "Server connections.", "state", use_names},
    {"pool_size", OF_POOL, AT(size), "Most server connections, without the reserve; 0 is no limit."},
    {"pool_size_in_force", OF_POOL, AT(size_in_force), "The same, or less under pool_sizing = adaptive."},
    {"saturation_ratio", OF_POOL, AT(saturation), "Active and pinned server connections, over the pool's size."},
    {"leaking_clients", OF_POOL, AT(leaking), "Clients that SHOW LEAKS lists."},
    {"queries_total", OF_POOL, AT(totals.stats.of[STAT_QUERIES]), "Queries that were answered."},
    {"transactions_total", OF_POOL, AT(totals.stats.of[STAT_TRANSACTIONS]), "Transactions that have ended."},
    {"received_bytes_total", OF_POOL, AT(totals.stats.of[STAT_RECEIVED]), "Bytes passed from clients to servers."},
    {"sent_bytes_total", OF_POOL, AT(totals.stats.of[STAT_SENT]), "Bytes passed from servers to clients."},
    {"rides_total", OF_POOL, AT(totals.rides), "Requests that shared a server connection."},
    {"rides_taken_back_total", OF_POOL, AT(totals.taken_back), "Shared requests that were sent again elsewhere."},
    EACH_COUNTER(COUNTER_ROW)
    {"timeouts_total", OF_PROCESS | OF_POOL, AT(tally.timeouts), "Timeouts that struck.", "setting", timeout_names},
    {"errors_total", OF_PROCESS | OF_POOL, AT(tally.errors), "Errors that the pooler gave clients.", "cause", cause_names},
    EACH_TIMING(TIMING_ROW)

    {"host_up", OF_HOST, AT(is_up), "Whether the host answers the monitor."},
    {"host_role", OF_HOST, AT(roles), "1 for the role that the monitor sees.", "role", role_names},
    {"host_drained", OF_HOST, AT(is_drained), "Whether DRAIN has taken the host out of use."},
    {"host_lag_seconds", OF_HOST, AT(lag), "How far a replica is behind the primary, in time."},
    {"host_lag_bytes", OF_HOST, AT(lag_bytes), "How far a replica is behind the primary, in WAL."},
    {"host_connections", OF_HOST, AT(host_connections), "Server connections to the host."},
};
/* clang-format on */

static const char *const *label_names(enum scope scope)
{
    static const char *const names[][2] = {
        [OF_POOL] = {"database", "user"}, [OF_HOST] = {"database", "host"}};
    return names[scope];
}

static const void *figure_of(const struct metric *metric, const struct figures *subject)
{
    return (const char *)subject + metric->offset;
}

static bool is_in_millionths(const struct metric *metric)
{
    return strstr(metric->name, "_seconds") != NULL || strstr(metric->name, "_ratio") != NULL;
}

/* Text */

static void put_label(struct buffer *labels, const char *name, const char *value)
{
    buffer_printf(labels, "%s%s=\"", buffer_size(labels) > 0 ? "," : "", name);
    for (const char *c = value; *c != '\0'; c++) {
        if (strchr("\\\"\n", *c) != NULL)
            buffer_append(labels, "\\", 1);
        buffer_append(labels, *c == '\n' ? "n" : c, 1);
    }
    buffer_append(labels, "\"", 1);
}

struct sample {
    const char *suffix;
    const char *label; /* besides the subject's, or NULL */
    const char *label_value;
    uint64_t value;
    bool is_in_millionths;
};

static void put_sample(struct buffer *out, const struct metric *metric, const char *labels,
                       struct sample sample)
{
    if (sample.value == UNKNOWN_FIGURE)
        return;
    buffer_printf(out, PREFIX "%s%s", metric->name, sample.suffix);
    if (sample.label != NULL)
        buffer_printf(out, "{%s%s%s=\"%s\"}", labels, labels[0] ? "," : "", sample.label, sample.label_value);
    else if (labels[0] != '\0')
        buffer_printf(out, "{%s}", labels);
    if (sample.is_in_millionths)
        buffer_printf(out, " %" PRIu64 ".%06" PRIu64 "\n", sample.value / SECONDS(1),
                      sample.value % SECONDS(1));
    else
        buffer_printf(out, " %" PRIu64 "\n", sample.value);
}

static void put_histogram(struct buffer *out, const struct metric *metric, const char *labels,
                          const struct histogram *histogram)
{
    uint64_t count = 0;
    for (int i = 0; i <= BUCKET_BOUNDS; i++) {
        char bound[16] = "+Inf";
        if (i < BUCKET_BOUNDS)
            snprintf(bound, sizeof bound, "%g", (double)bucket_bounds[i] / SECONDS(1));
        count += histogram->buckets[i];
        put_sample(out, metric, labels, (struct sample){"_bucket", "le", bound, count});
    }
    put_sample(out, metric, labels, (struct sample){"_sum", .value = histogram->sum, true});
    put_sample(out, metric, labels, (struct sample){"_count", .value = count});
}

static void put_subject(struct buffer *out, const struct metric *metric, const struct figures *subject)
{
    struct buffer labels = {0};
    for (size_t i = 0; subject->scope != OF_PROCESS && i < COUNT_OF(subject->labels); i++)
        put_label(&labels, label_names(subject->scope)[i], subject->labels[i]);
    const char *text = buffer_string(&labels);
    const uint64_t *numbers = figure_of(metric, subject);
    if (metric->is_histogram)
        put_histogram(out, metric, text, figure_of(metric, subject));
    else if (metric->label == NULL)
        put_sample(out, metric, text, (struct sample){"", .value = *numbers, is_in_millionths(metric)});
    for (size_t i = 0; metric->label != NULL && metric->values[i] != NULL; i++)
        put_sample(out, metric, text, (struct sample){"", metric->label, metric->values[i], numbers[i]});
    buffer_free(&labels);
}

static void put_heading(struct buffer *out, const char *name, const char *help, const char *type)
{
    buffer_printf(out, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name, type);
}

void metrics_write_text(struct buffer *out)
{
    struct census census = census_take();
    put_heading(out, "build_info", "The version, as a label.", "gauge");
    buffer_printf(out, PREFIX "build_info{version=\"" PGCARPOOL_VERSION "\"} 1\n");
    for (const struct metric *metric = metrics; metric < metrics + COUNT_OF(metrics); metric++) {
        put_heading(out, metric->name, metric->help,
                    metric->is_histogram                     ? "histogram"
                    : strstr(metric->name, "_total") != NULL ? "counter"
                                                             : "gauge");
        for (size_t i = 0; i < census.count; i++) {
            if (metric->scopes & census.subjects[i].scope)
                put_subject(out, metric, &census.subjects[i]);
        }
    }
    census_free(census);
}

/* JSON */

static json_t *seconds_json(uint64_t microseconds)
{
    return json_real((double)microseconds / SECONDS(1));
}

static json_t *histogram_json(const struct histogram *histogram)
{
    json_t *buckets = json_array();
    json_int_t count = 0;
    for (int i = 0; i <= BUCKET_BOUNDS; i++) {
        count += (json_int_t)histogram->buckets[i];
        json_array_append_new(buckets, json_integer(count));
    }
    return json_pack("{s:I, s:o, s:o}", "count", count, "sum", seconds_json(histogram->sum), "buckets",
                     buckets);
}

static json_t *figure_json(const struct metric *metric, const struct figures *subject)
{
    const uint64_t *numbers = figure_of(metric, subject);
    if (metric->is_histogram)
        return histogram_json(figure_of(metric, subject));
    if (metric->label == NULL) {
        return *numbers == UNKNOWN_FIGURE ? json_null()
               : is_in_millionths(metric) ? seconds_json(*numbers)
                                          : json_integer((json_int_t)*numbers);
    }
    json_t *object = json_object();
    for (size_t i = 0; metric->values[i] != NULL; i++)
        json_object_set_new(object, metric->values[i], json_integer((json_int_t)numbers[i]));
    return object;
}

static json_t *subject_json(const struct figures *subject)
{
    json_t *object = json_object();
    for (size_t i = 0; subject->scope != OF_PROCESS && i < COUNT_OF(subject->labels); i++)
        json_object_set_new(object, label_names(subject->scope)[i], json_string(subject->labels[i]));
    for (const struct metric *metric = metrics; metric < metrics + COUNT_OF(metrics); metric++) {
        if (metric->scopes & subject->scope)
            json_object_set_new(object, metric->name, figure_json(metric, subject));
    }
    return object;
}

void metrics_write_json(struct buffer *out)
{
    struct census census = census_take();
    json_t *bounds = json_array(), *pools = json_array(), *hosts = json_array();
    for (int i = 0; i < BUCKET_BOUNDS; i++)
        json_array_append_new(bounds, seconds_json((uint64_t)bucket_bounds[i]));
    for (size_t i = 1; i < census.count; i++)
        json_array_append_new(census.subjects[i].scope == OF_POOL ? pools : hosts,
                              subject_json(&census.subjects[i]));
    json_write(out, json_pack("{s:s, s:s, s:o, s:o, s:o, s:o, s:o}", "version", PGCARPOOL_VERSION, "state",
                              census.obstacle ? census.obstacle : "ready", "time",
                              seconds_json(clock_read_wall()), "bucket_bounds", bounds, "process",
                              subject_json(&census.subjects[0]), "pools", pools, "hosts", hosts));
    census_free(census);
}
