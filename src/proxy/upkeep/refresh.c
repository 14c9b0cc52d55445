#include "refresh.h"

#include <stdlib.h>

#include "caching/caching.h"
#include "errand.h"
#include "routing/route.h"
#include "statements/prepared.h"
#include "util/reserve.h"

enum {
    MAX_CATALOG_COLUMNS = 32
};

struct refresh {
    struct pool *pool;
    void (*then)(struct server *server);
    uint64_t started_at;
    char *probe;
    bool keeps_probe;
    struct sql_catalog_builder *builder;
    struct settings_builder names;
    uint32_t xmin;
    struct sql_catalog *catalog;
};

/* The connection still has some client's settings. */
static const char begin_query[] = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
                                  "SET LOCAL statement_timeout = '10s';"
                                  "SET LOCAL search_path = pg_catalog, pg_temp;"
                                  "SET LOCAL standard_conforming_strings = on;"
                                  "SET LOCAL quote_all_identifiers = off;"
                                  "SET LOCAL client_encoding = 'SQL_ASCII';"
                                  "SET LOCAL jit = off";

static struct trust *trust_of(const struct refresh *refresh)
{
    return &refresh->pool->key.database->trust;
}

static void refresh_end(struct refresh *refresh, bool succeeded)
{
    if (succeeded)
        trust_refreshed(trust_of(refresh), refresh->started_at);
    else
        trust_refresh_failed(trust_of(refresh));
    if (writes_are_tracked)
        route_wake_all();
    if (refresh->builder != NULL)
        sql_catalog_unref(sql_catalog_finish(refresh->builder));
    settings_builder_free(&refresh->names);
    refresh->pool->holds--;
    free(refresh->probe);
    free(refresh);
}

static void take_probe(struct server *server, struct bytes row)
{
    struct refresh *refresh = server->errand_context;
    free(refresh->probe);
    refresh->probe = row_first_text(row);
}

static void take_xmin(struct server *server, struct bytes row)
{
    char *text = row_first_text(row);
    ((struct refresh *)server->errand_context)->xmin = (uint32_t)strtoull(text, NULL, 10);
    free(text);
}

static void take_name(struct server *server, struct bytes row)
{
    char *name = row_first_text(row);
    settings_add(&((struct refresh *)server->errand_context)->names, name, "");
    free(name);
}

static void take_definition(struct server *server, struct bytes row)
{
    struct bytes columns[MAX_CATALOG_COLUMNS];
    size_t count = read_row(row, columns, COUNT_OF(columns));
    sql_catalog_add_row(((struct refresh *)server->errand_context)->builder, columns, count);
}

/* Planning is most of what a probe costs, and a quiet database may get more probes than queries. So a backend
 * that probes again keeps the statement, unless a client may have tampered with it. */
static bool may_keep_probe(const struct server *server)
{
    const struct backend *backend = &server->backend;
    return backend->has_probed && server->client == NULL && !backend->dirty && !backend->unreset &&
           !backend->has_stray_statements;
}

static void begin_with_probe(struct server *server, const struct errand *errand, struct refresh *refresh)
{
    static const struct row_taker probe = {take_probe};
    errand_begin(server, errand, refresh);
    errand_query(server, begin_query, NULL);
    refresh->keeps_probe = refresh->builder == NULL && may_keep_probe(server);
    struct server_script script =
        server_script(server, FOR_ERRAND, refresh->keeps_probe ? NAMING_KEPT : NAMING_UNNAMED);
    script.subject = &probe;
    server_script_run(&script, sql_catalog_probe_query);
    server_send_sync(server, FOR_ERRAND);
    server->backend.has_probed = true;
}

static void on_dropped(struct server *server)
{
    refresh_end(server->errand_context, false);
}

static bool has_failed(struct server *server)
{
    const struct refresh *refresh = server->errand_context;
    if (server->errand_error != NULL)
        server_log(server, LEVEL_WARNING, "could not read the catalog, so no statement is trusted: %s",
                   server->errand_error->message);
    return server->errand_error != NULL || refresh->probe == NULL;
}

static void judge_definitions(void *context)
{
    struct refresh *refresh = context;
    refresh->catalog = sql_catalog_finish(refresh->builder);
    refresh->builder = NULL;
}

static void on_judged(void *context)
{
    struct refresh *refresh = context;
    if (refresh->catalog != NULL) {
        writes_note_new_catalog(refresh->pool->key.database, refresh->started_at);
        trust_replace(trust_of(refresh), refresh->probe, refresh->catalog,
                      (struct name_hints){settings_build(&refresh->names), refresh->xmin});
    }
    refresh_end(refresh, refresh->catalog != NULL);
}

static void on_read(struct server *server)
{
    struct refresh *refresh = server->errand_context;
    void (*then)(struct server *) = refresh->then;
    if (has_failed(server))
        refresh_end(refresh, false);
    else
        worker_offload(judge_definitions, on_judged, refresh);
    then(server);
}

static void read_catalog(struct server *server, struct refresh *refresh)
{
    static const struct errand reading = {on_read, on_dropped};
    static const struct row_taker xmin = {take_xmin}, names = {take_name}, definitions = {take_definition};
    struct buffer sql = {0};
    name_hints_write_query(&sql, 0);
    refresh->builder = sql_catalog_begin();
    begin_with_probe(server, &reading, refresh);
    errand_query(server, "SELECT txid_snapshot_xmin(txid_current_snapshot())", &xmin);
    errand_query(server, buffer_string(&sql), &names);
    errand_query(server, sql_catalog_query, &definitions);
    errand_query(server, "COMMIT", NULL);
    buffer_free(&sql);
}

static void on_probed(struct server *server)
{
    struct refresh *refresh = server->errand_context;
    void (*then)(struct server *) = refresh->then;
    bool failed = has_failed(server);
    if (failed && refresh->keeps_probe)
        prepared_distrust_copies(server);
    bool is_outdated = !failed && !trust_probe_agrees(trust_of(refresh), refresh->probe);
    if (is_outdated && !memory_is_short()) {
        read_catalog(server, refresh);
        return;
    }
    refresh_end(refresh, !failed && !is_outdated);
    then(server);
}

bool refresh_if_due(struct server *server, void (*then)(struct server *server))
{
    static const struct errand probing = {on_probed, on_dropped};
    struct pool *pool = server_pool(server);
    struct trust *trust = &pool->key.database->trust;
    if (!trust_refresh_due(trust, worker_now()) || pool->replica != NULL || seat_is_obsolete(&server->seat) ||
        database_closed_since(pool->key.database) != 0 || !trust_begin_refresh(trust, worker_now()))
        return false;

    struct refresh *refresh = xmalloc(sizeof *refresh);
    *refresh = (struct refresh){.pool = pool, .then = then, .started_at = clock_read()};
    pool->holds++;
    seat_enter(&server->seat, SEAT_TESTED);
    begin_with_probe(server, &probing, refresh);
    if (writes_are_tracked)
        orphans_ask(server);
    errand_query(server, "COMMIT", NULL);
    return true;
}
