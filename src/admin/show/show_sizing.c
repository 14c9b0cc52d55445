/* SHOW SIZING and SHOW ADVICE. */
#include <limits.h>
#include <stdlib.h>

#include "config/demand.h"
#include "config/rules.h"
#include "pool/sampling.h"
#include "proxy/slots.h"
#include "show.h"

static void cell_size(struct table *table, int size)
{
    cell_number(table, size == INT_MAX ? 0 : size);
}

static const char *why_fixed(const struct pool *pool)
{
    if (pool->limits.pool_sizing == SIZING_FIXED)
        return NULL;
    return pool->limits.pool_mode == POOL_SESSION ? "session mode cannot be sized by throughput"
                                                  : sizer_reason_text(SIZED_AS_CONFIGURED);
}

static void show_sizing(struct table *table)
{
    struct listing pools = list_pools();
    for (const struct listed *row = pools.rows; row < pools.rows + pools.count; row++) {
        const struct pool *pool = row->item;
        if (pool == NULL)
            continue;
        const struct sizer *sizer = pool_sizer(pool);
        cell_text(table, row->name);
        cell_text(table, row->second_name);
        cell_text(table, pool_is_adaptive(pool) ? "adaptive" : "fixed");
        cell_number(table, pool->limits.min_pool_size);
        cell_number(table, pool->limits.pool_size);
        cell_size(table, sizer ? sizer->size : pool->limits.pool_size);
        cell_number(table, pool_size_in_force(pool));
        cell_number(table, sizer ? sizer->changes : 0);
        cell_text(table, sizer ? sizer_reason_text(sizer->reason) : why_fixed(pool));
    }
    free(pools.rows);
}

/* Advice */

struct advice_row {
    const struct listed *pool; /* one of these two */
    char *server;
    size_t number;
    struct advice advice;
};

static void add_row(struct buffer *rows, const struct listed *pool, char *server, struct advice advice)
{
    buffer_append(rows, &(struct advice_row){pool, server, buffer_size(rows), advice},
                  sizeof(struct advice_row));
}

static const char *size_setting(const struct pool *pool)
{
    const struct config_rule *rule =
        pool->partition ? rules_find_pool(registry.config, pool->partition) : NULL;
    const struct config_user *user = config_user(registry.config, pool->key.user->name);
    if (rule != NULL && rule->pool_size > 0)
        return "the rule's pool_size";
    if (user != NULL && user->has.pool_size)
        return "the user's pool_size";
    return pool->key.database->entry->has.pool_size ? "the database's pool_size" : "default_pool_size";
}

static bool has_budget(const struct pool *pool)
{
    return pool->host != NULL && pool->host->allowance != INT_MAX;
}

/* Of several, the one with the least room left. */
static const char *shared_limit(const struct pool *pool)
{
    pthread_mutex_lock(&registry.lock);
    const struct {
        const char *name;
        bool is_set;
        int room;
    } limits[] = {
        {"max_db_connections", pool->limits.max_db_connections > 0,
         pool->limits.max_db_connections - pool->key.database->servers},
        {"max_user_connections", pool->limits.max_user_connections > 0,
         pool->limits.max_user_connections - pool->key.user->servers},
        {"connection_budget", has_budget(pool),
         has_budget(pool) ? pool->host->allowance - pool->host->connections : 0},
    };
    pthread_mutex_unlock(&registry.lock);
    const char *name = NULL;
    int least = INT_MAX;
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        if (limits[i].is_set && limits[i].room < least) {
            least = limits[i].room;
            name = limits[i].name;
        }
    }
    return name;
}

static struct advice advice_for(struct pool *pool)
{
    static const struct load_record no_record;
    struct error *failure = pool_failure(pool);
    struct advice advice = advise_on_pool(&(struct advised_pool){
        .record = pool->watch ? &pool->watch->record : &no_record,
        .sizer = pool_sizer(pool),
        .size = pool->limits.pool_size,
        .size_setting = size_setting(pool),
        .shared_limit = shared_limit(pool),
        .failure = failure ? failure->message : NULL,
        .is_in_session_mode = pool->limits.pool_mode == POOL_SESSION,
    });
    free(failure);
    return advice;
}

/* The pools that lead to one server, under any of its names. */
struct destination {
    UT_hash_handle hh;
    uint64_t identity;
    char *label;
    struct server_slots slots;
    struct demand demand;
    const struct pool *last_pool;
    int pools;
    struct buffer budgets; /* each struct host once */
    bool is_unbudgeted;    /* in part */
};

static void note_budget(struct destination *destination, const struct pool *pool)
{
    const struct host **hosts = BUFFER_ITEMS(&destination->budgets, const struct host *);
    destination->is_unbudgeted |= !has_budget(pool);
    for (size_t i = 0; i < BUFFER_COUNT(&destination->budgets, void *); i++) {
        if (hosts[i] == pool->host)
            return;
    }
    if (has_budget(pool))
        buffer_append(&destination->budgets, &pool->host, sizeof(void *));
}

static void lead_to(struct destination **destinations, const struct pool *pool, const char *host, int port)
{
    char *label = server_label(host, port);
    struct server_slots slots = slots_of_server(label);
    uint64_t identity = slots.max_connections > 0 ? slots.identity : hash_bytes(label, strlen(label));
    struct destination *destination;
    HASH_FIND(hh, *destinations, &identity, sizeof identity, destination);
    if (destination == NULL) {
        destination = xmalloc(sizeof *destination);
        *destination = (struct destination){.identity = identity, .label = xstrdup(label), .slots = slots};
        HASH_ADD(hh, *destinations, identity, sizeof identity, destination);
    }
    free(label);
    if (destination->last_pool == pool)
        return;
    destination->last_pool = pool;
    destination->pools++;
    demand_add(&destination->demand, pool->key.database->name, pool->key.user->name, &pool->limits);
    note_budget(destination, pool);
}

/* All of a pool's connections can end up on any one host of its list. */
static void add_destinations(struct destination **destinations, const struct pool *pool)
{
    const struct database *database = pool->key.database;
    const struct config_database *entry = database->entry;
    if (database->cluster != NULL && database->cluster->follows_roles) {
        if (pool->host != NULL)
            lead_to(destinations, pool, pool->host->name, pool->host->port);
        return;
    }
    if (pool->has_no_host)
        return;
    if (entry->hosts.count == 0)
        lead_to(destinations, pool, NULL, entry->port);
    for (size_t i = 0; i < entry->hosts.count; i++)
        lead_to(destinations, pool, entry->hosts.names[i], entry->port);
}

static long long most_connections(const struct destination *destination)
{
    const struct host **hosts = BUFFER_ITEMS(&destination->budgets, const struct host *);
    long long most = demand_most(&destination->demand), budget = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&destination->budgets, void *); i++)
        budget += hosts[i]->allowance;
    if (!destination->is_unbudgeted && budget < most)
        return budget;
    return most < DEMAND_UNLIMITED ? most : -1;
}

static void add_server_rows(struct buffer *rows, struct destination *destinations)
{
    struct destination *each, *next;
    HASH_ITER(hh, destinations, each, next) {
        struct advised_server server = {each->pools, most_connections(each), each->slots.max_connections,
                                        each->slots.reserved};
        add_row(rows, NULL, each->label, advise_on_server(&server));
        HASH_REMOVE(destinations, each);
        demand_free(&each->demand);
        buffer_free(&each->budgets);
        free(each);
    }
}

static int by_urgency(const void *left, const void *right)
{
    const struct advice_row *a = left, *b = right;
    if (a->advice.finding != b->advice.finding)
        return a->advice.finding < b->advice.finding ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

static void write_advice(struct table *table, struct advice_row *row)
{
    cell_text(table, row->pool ? row->pool->name : NULL);
    cell_text(table, row->pool ? row->pool->second_name : NULL);
    cell_text(table, row->server);
    cell_text(table, finding_name(row->advice.finding));
    cell_text(table, row->advice.setting);
    cell_text(table, buffer_string(&row->advice.text));
    buffer_free(&row->advice.text);
    free(row->server);
}

static void show_advice(struct table *table)
{
    struct listing pools = list_pools();
    struct destination *destinations = NULL;
    struct buffer rows = {0};
    for (const struct listed *row = pools.rows; row < pools.rows + pools.count; row++) {
        if (row->item != NULL) {
            add_row(&rows, row, NULL, advice_for(row->item));
            add_destinations(&destinations, row->item);
        }
    }
    add_server_rows(&rows, destinations);
    buffer_sort(&rows, sizeof(struct advice_row), by_urgency);
    for (size_t i = 0; i < BUFFER_COUNT(&rows, struct advice_row); i++)
        write_advice(table, BUFFER_ITEMS(&rows, struct advice_row) + i);
    buffer_free(&rows);
    free(pools.rows);
}

const struct topic sizing_topics[] = {
    {"ADVICE", "database user server finding setting advice", show_advice},
    {"SIZING", "database user pool_sizing min_pool_size:i pool_size:i size:i in_force:i changes:q reason",
     show_sizing},
    {0},
};
