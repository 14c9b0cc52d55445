/* SHOW for the configuration, databases, users and pools. The console has a row in each, as in PgBouncer. */
#include <stdlib.h>

#include "proxy/client.h"
#include "proxy/explain.h"
#include "proxy/server.h"
#include "show.h"

enum {
    CONSOLE_POOL_SIZE = 2
};

/* Something to list, in order of name. The console's `item` is NULL. */
struct listed {
    const char *name;
    const char *second_name;
    const void *item;
};

struct listing {
    struct listed *rows;
    size_t count;
};

static struct listing listing_with_console(size_t capacity)
{
    struct listing listing = {xmalloc((capacity + 1) * sizeof *listing.rows), 1};
    listing.rows[0] = (struct listed){CONSOLE_NAME, CONSOLE_NAME, NULL};
    return listing;
}

static int by_name(const void *left, const void *right)
{
    const struct listed *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order != 0 ? order : strcmp(a->second_name, b->second_name);
}

/* Frees the listing. */
static void write_rows(struct listing listing, struct table *table,
                       void (*write)(struct table *, const struct listed *))
{
    qsort(listing.rows, listing.count, sizeof *listing.rows, by_name);
    for (size_t i = 0; i < listing.count; i++) {
        if (i == 0 || by_name(&listing.rows[i - 1], &listing.rows[i]) != 0)
            write(table, &listing.rows[i]);
    }
    free(listing.rows);
}

static struct listing list_databases(bool only_used)
{
    struct listing listing = listing_with_console(HASH_COUNT(registry.databases));
    for (const struct database *database = registry.databases; database != NULL;
         database = database->hh.next) {
        bool used = !list_empty(&database->pools) || database->past.of[STAT_ASSIGNMENTS] > 0;
        if (database->entry != NULL && (used || !only_used))
            listing.rows[listing.count++] = (struct listed){database->name, "", database};
    }
    return listing;
}

static int console_clients(void)
{
    return (int)client_rosters[worker_count].count;
}

void show_version(struct buffer *out)
{
    struct table table = table_begin(out, "version");
    cell_text(&table, VERSION_TEXT);
}

void show_state(struct buffer *out)
{
    bool paused = registry.paused_at != 0;
    const char *cells[] = {"active", paused ? "no" : "yes", "paused", paused ? "yes" : "no", "suspended",
                           "no"};
    struct table table = table_begin(out, "key value");
    for (size_t i = 0; i < COUNT_OF(cells); i++)
        cell_text(&table, cells[i]);
}

void show_config(struct buffer *out)
{
    struct table table = table_begin(out, "key value default changeable");
    struct config_row row;
    for (size_t i = 0; config_row(registry.config, i, &row); i++) {
        cell_text(&table, row.name);
        cell_text(&table, row.value);
        cell_text(&table, row.default_value);
        cell_text(&table, row.changeable ? "yes" : "no");
    }
}

static void write_database(struct table *table, const struct listed *listed)
{
    struct config_database console_entry = {
        .port = configured()->listen_port,
        .user = CONSOLE_NAME,
        .pool_size = CONSOLE_POOL_SIZE,
        .pool_mode = POOL_STATEMENT,
        .has = {.pool_size = true, .pool_mode = true},
    };
    const struct database console = {
        .name = CONSOLE_NAME, .entry = &console_entry, .clients = console_clients()};
    const struct database *database = listed->item ? listed->item : &console;
    const struct config_database *entry = database->entry;
    struct pool_limits limits = config_pool_limits(registry.config, entry, NULL);
    cell_text(table, database->name);
    cell_text(table, entry->host);
    cell_number(table, entry->port);
    cell_text(table, database_target(database));
    cell_text(table, entry->user);
    cell_number(table, limits.pool_size);
    cell_number(table, limits.min_pool_size);
    cell_number(table, limits.reserve_pool_size);
    cell_number(table, (long long)(limits.server_lifetime / SECONDS(1)));
    cell_text(table, entry->has.pool_mode ? pool_mode_name(entry->pool_mode) : NULL);
    cell_text(table, NULL);
    cell_number(table, limits.max_db_connections);
    cell_number(table, database->servers);
    cell_number(table, config_client_limits(registry.config, entry, NULL).max_db_client_connections);
    cell_number(table, database->clients);
    cell_number(table, database->paused_at != 0);
    cell_number(table, 0);
}

void show_databases(struct buffer *out)
{
    struct table table =
        table_begin(out, "name host port:i database force_user pool_size:i min_pool_size:i "
                         "reserve_pool_size:i server_lifetime:i pool_mode load_balance_hosts "
                         "max_connections:i current_connections:i max_client_connections:i "
                         "current_client_connections:i paused:i disabled:i");
    write_rows(list_databases(false), &table, write_database);
}

static void cell_size(struct table *table, bool given, int size)
{
    if (given)
        cell_format(table, "%9d", size);
    else
        cell_text(table, "");
}

static void write_user(struct table *table, const struct listed *listed)
{
    static const struct config_user no_entry;
    const struct config_user *entry = config_user(registry.config, listed->name);
    const struct user *user;
    HASH_FIND_STR(registry.users, listed->name, user);
    entry = entry ? entry : &no_entry;
    cell_text(table, listed->name);
    cell_size(table, entry->has.pool_size, entry->pool_size);
    cell_size(table, entry->has.reserve_pool_size, entry->reserve_pool_size);
    cell_text(table, entry->has.pool_mode ? pool_mode_name(entry->pool_mode) : NULL);
    cell_number(table, config_pool_limits(registry.config, NULL, listed->name).max_user_connections);
    cell_number(table, user ? user->servers : 0);
    cell_number(table, config_client_limits(registry.config, NULL, listed->name).max_user_client_connections);
    cell_number(table, user ? user->clients : 0);
}

static void list_user(void *context, const char *name)
{
    struct listed listed = {name, CONSOLE_NAME, NULL};
    buffer_append(context, &listed, sizeof listed);
}

void show_users(struct buffer *out)
{
    struct buffer names = {0};
    config_each_user_name(registry.config, list_user, &names);
    for (const struct user *user = registry.users; user != NULL; user = user->hh.next)
        list_user(&names, user->name);
    struct listing listing = listing_with_console(buffer_size(&names) / sizeof(struct listed));
    memcpy(listing.rows + 1, buffer_bytes(&names).data, buffer_size(&names));
    listing.count += buffer_size(&names) / sizeof(struct listed);
    buffer_free(&names);

    struct table table = table_begin(out, "name pool_size reserve_pool_size pool_mode max_user_connections:i "
                                          "current_connections:i max_user_client_connections:i "
                                          "current_client_connections:i");
    write_rows(listing, &table, write_user);
}

static void write_pool(struct table *table, const struct listed *listed)
{
    const struct pool console = {.clients = console_clients(), .limits.pool_mode = POOL_STATEMENT};
    const struct pool *pool = listed->item ? listed->item : &console;
    const int *seats = pool->seats;
    uint64_t oldest_wait = pool->waiting > 0 ? pool_oldest_wait(pool) : worker_now();
    cell_text(table, listed->name);
    cell_text(table, listed->second_name);
    cell_number(table, pool->clients - pool->waiting);
    cell_number(table, pool->waiting);
    cell_number(table, pool->cancels);
    cell_number(table, 0);
    cell_number(table, seats[SEAT_ACTIVE] + seats[SEAT_PINNED]);
    cell_number(table, pool->cancels);
    cell_number(table, seats[SEAT_CANCELED]);
    cell_number(table, seats[SEAT_IDLE] + seats[SEAT_MOVING]);
    cell_number(table, 0);
    cell_number(table, seats[SEAT_TESTED]);
    cell_number(table, seats[SEAT_LOGIN]);
    cells_duration(table, clock_since(worker_now(), oldest_wait));
    cell_text(table, pool_mode_name(pool->limits.pool_mode));
    cell_text(table, NULL);
}

static struct listing list_pools(void)
{
    struct listing listing = listing_with_console(HASH_COUNT(registry.pools));
    for (const struct pool *pool = registry.pools; pool != NULL; pool = pool->hh.next) {
        if (pool->key.database->entry != NULL)
            listing.rows[listing.count++] =
                (struct listed){pool->key.database->name, pool->key.user->name, pool};
    }
    return listing;
}

void show_pools(struct buffer *out)
{
    struct table table =
        table_begin(out, "database user cl_active:i cl_waiting:i cl_active_cancel_req:i "
                         "cl_waiting_cancel_req:i sv_active:i sv_active_cancel:i sv_being_canceled:i "
                         "sv_idle:i sv_used:i sv_tested:i sv_login:i maxwait:i maxwait_us:i pool_mode "
                         "load_balance_hosts");
    write_rows(list_pools(), &table, write_pool);
}

#define X(constant, outcome, reason) {outcome, reason},
static const struct {
    const char *outcome;
    const char *reason;
} sharing_events[] = {EACH_SHARING_EVENT(X)};
#undef X

static void write_sharing(struct table *table, const struct listed *listed)
{
    const struct pool *pool = listed->item;
    for (int event = 0; pool != NULL && event < SHARING_EVENTS; event++) {
        uint64_t count = 0;
        for (unsigned i = 0; i < worker_count; i++)
            count += pool->lanes[i].sharing.events[event];
        cell_text(table, listed->name);
        cell_text(table, listed->second_name);
        cell_text(table, sharing_events[event].outcome);
        cell_text(table, sharing_events[event].reason);
        cell_number(table, (long long)count);
    }
}

void show_sharing(struct buffer *out)
{
    struct table table = table_begin(out, "database user outcome reason requests:n");
    write_rows(list_pools(), &table, write_sharing);
}

void show_explanation(struct buffer *out, struct database *database, const char *sql)
{
    struct explanation explanation = explain_statement(database, sql);
    struct buffer effects = {0};
    sql_describe_effects(&effects, explanation.effects);
    bool shared = explanation.event == SHARED_BEHIND;
    struct table table = table_begin(out, "shared reason verdict effects");
    cell_text(&table, shared ? "yes" : "no");
    cell_text(&table, shared ? "a short read, whenever clients would otherwise wait"
                             : sharing_events[explanation.event].reason);
    cell_text(&table, sql_verdict_name(explanation.effects));
    cell_text(&table, buffer_string(&effects));
    buffer_free(&effects);
}

static void write_stats(struct table *table, const struct listed *listed)
{
    const struct database *database = listed->item;
    struct stats totals = database ? database_stats(database) : (struct stats){0};
    struct stats averages = database ? stats_average(&database->marks[0], &totals, worker_now()) : totals;
    cell_text(table, listed->name);
    for (int i = 0; i < STAT_COUNT; i++)
        cell_number(table, (long long)totals.of[i]);
    for (int i = 0; i < STAT_COUNT; i++)
        cell_number(table, (long long)averages.of[i]);
}

void show_stats(struct buffer *out)
{
#define TOTAL(constant, total, average, divisor) " total_" total ":n"
#define AVERAGE(constant, total, average, divisor) " avg_" average ":n"
    struct table table = table_begin(out, "database" EACH_STAT(TOTAL) EACH_STAT(AVERAGE));
    write_rows(list_databases(true), &table, write_stats);
}
