/* SHOW CACHE. */
#include <stdlib.h>

#include "cache/account.h"
#include "show.h"

static void write_row(struct table *table, const struct database *database)
{
    struct cache_figures figures = cache_account_figures(database->cache_account);
    uint64_t answered =
        figures.outcomes[CACHE_HIT] + figures.outcomes[CACHE_STALE_HIT] + figures.outcomes[CACHE_SHARED_HIT];
    uint64_t asked = answered + figures.outcomes[CACHE_MISS];
    cell_text(table, database->name);
    cell_number(table, (long long)figures.entries);
    cell_number(table, (long long)figures.bytes);
    cell_number(table, asked > 0 ? (long long)(100 * answered / asked) : 0);
    for (int i = 0; i < CACHE_OUTCOMES; i++)
        cell_number(table, (long long)figures.outcomes[i]);
    cell_number(table, (long long)figures.evictions);
}

static void show_cache(struct table *table)
{
    struct listing databases = list_databases();
    for (size_t i = 0; i < databases.count; i++) {
        const struct database *database = databases.rows[i].item;
        if (database != NULL && database->cache_account != NULL)
            write_row(table, database);
    }
    free(databases.rows);
}

const struct topic cache_topics[] = {
    {"CACHE",
     "database entries:q bytes:q hit_percent:i hits:q stale_hits:q shared_hits:q misses:q uncacheable:q "
     "evictions:q",
     show_cache},
    {0},
};
