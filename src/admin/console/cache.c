/* SHOW CACHE and FLUSH. */
#include <stdlib.h>
#include <strings.h>

#include "cache/store.h"
#include "config/rules.h"
#include "show/show.h"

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

/* Returns whether there is such a database. */
static bool find_slot_of(const char *name, uint16_t *slot)
{
    struct listing databases = list_databases();
    size_t row = listing_find(databases, name, "");
    const struct database *database = row < databases.count ? databases.rows[row].item : NULL;
    free(databases.rows);
    if (database != NULL)
        *slot = slot_of_realm(database->target_hash, REALM_WHOLE);
    return database != NULL;
}

/* As a write would, so that fetches under way, and replicas that are behind, cannot bring the results back.
 */
static enum outcome run_flush(struct session *session)
{
    const char *kind = session->request.argument, *name = session->request.value;
    uint16_t slot = SLOT_EVERYTHING;
    if (strcasecmp(kind, "TAG") == 0 && cache_tag_is_valid(bytes_of(name)))
        slot = slot_of_tag(bytes_of(name));
    else if (strcasecmp(kind, "CACHE") != 0)
        return session_refuse_syntax(session);
    else if (name[0] != '\0' && !find_slot_of(name, &slot))
        return session_error(session, "no such database: %s", name);
    log_write(LEVEL_LOG, "FLUSH %s '%s' command issued", kind, name);
    slot_stamp(slot, clock_read());
    cache_purge(worker_now());
    return COMMAND_DONE;
}

const struct topic cache_topics[] = {
    {"CACHE",
     "database entries:q bytes:q hit_percent:i hits:q stale_hits:q shared_hits:q misses:q uncacheable:q "
     "evictions:q",
     show_cache},
    {0},
};

const struct command cache_commands[] = {
    {"FLUSH", "FLUSH CACHE [<db>]|TAG <tag>", TAKES_KIND_AND_NAME, run_flush},
    {0},
};
