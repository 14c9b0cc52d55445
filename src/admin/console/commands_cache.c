/* FLUSH. */
#include <stdlib.h>
#include <strings.h>

#include "cache/store.h"
#include "config/rules.h"
#include "console.h"
#include "survey/listing.h"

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

const struct command cache_commands[] = {
    {"FLUSH", "FLUSH CACHE [<db>]|TAG <tag>", TAKES_KIND_AND_NAME, run_flush},
    {0},
};
