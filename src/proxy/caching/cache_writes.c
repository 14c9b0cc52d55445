/* What transactions do to the cache. One gathers the slots of what its statements may write, holds them from
 * the first message that could commit, and stamps them when it is over. So from before the server commits,
 * until after the client has been told, nothing that depends on them is given out. */
#include <stdlib.h>
#include <sys/param.h>

#include "caching.h"

enum {
    FOOTPRINTS = 4096,
    MAX_TABLE_SLOTS = MAX_SET_SLOTS - REALM_SLOTS - 1,
};

struct writes {
    struct slot_set slots;
    bool began_unseen; /* before writes were tracked, so it may have changed roles too */
};

_Thread_local bool writes_are_tracked;

/* Footprints */

/* Their pages stay untouched until they are needed. */
static struct known_footprint {
    struct hash128 key;
    uint32_t catalog_serial;
    struct sql_footprint footprint;
} * footprints[MAX_WORKERS];

const struct sql_footprint *footprint_of(const struct client *client, struct bytes text,
                                         const struct history *history)
{
    if (footprints[worker_index] == NULL)
        footprints[worker_index] = xcalloc(FOOTPRINTS, sizeof(struct known_footprint));
    struct known_footprint *known = &footprints[worker_index][history->key.low % FOOTPRINTS];
    if (known->key.low != history->key.low || known->key.high != history->key.high ||
        known->catalog_serial != history->catalog_serial || (history->effects & SQL_TEXT_MATTERS)) {
        struct sql_catalog *catalog = trust_catalog(&client_database(client)->trust, &known->catalog_serial);
        sql_trace(text, client->dialect, catalog, &known->footprint);
        sql_catalog_unref(catalog);
        known->key = history->key;
    }
    return known->catalog_serial == history->catalog_serial ? &known->footprint : NULL;
}

/* Gathering */

static struct slot_set *slots_of(struct client *client)
{
    struct caching *caching = &client->exchange->caching;
    if (caching->writes == NULL)
        caching->writes = xcalloc(1, sizeof *caching->writes);
    return &caching->writes->slots;
}

static void add_realm(struct client *client, enum realm_slot which)
{
    uint32_t realm = client_database(client)->target_hash;
    slot_set_add(slots_of(client), slot_of_realm(realm, which));
    if (client->server == NULL || !client->server->seat.is_standby)
        slot_set_add(slots_of(client), slot_of_realm(realm, REALM_ANY_TABLE));
}

static void add_traits(struct client *client, unsigned traits)
{
    if (traits & SQL_REDEFINES) {
        add_realm(client, REALM_WHOLE);
        add_realm(client, REALM_DEFINITIONS);
    }
    if (traits & SQL_REDEFINES_SERVER)
        slot_set_add(slots_of(client), SLOT_EVERYTHING);
}

static void add_tables(struct client *client, const struct sql_tables *tables)
{
    if (tables->count == 0)
        return;
    struct slot_set *slots = slots_of(client);
    bool fits = !tables->has_more && slots->count + tables->count <= MAX_TABLE_SLOTS;
    add_realm(client, fits ? REALM_ANY_TABLE : REALM_WHOLE);
    for (uint32_t i = 0; fits && i < tables->count; i++)
        slot_set_add(slots, slot_of_table(client_database(client)->target_hash, tables->ids[i]));
}

uint64_t writes_redefined_at(const struct database *database)
{
    uint64_t own = slot_stamped_at(slot_of_realm(database->target_hash, REALM_DEFINITIONS));
    uint64_t everything = slot_stamped_at(SLOT_EVERYTHING), alone_since = registry.alone_since;
    return MAX(own, MAX(everything, alone_since));
}

/* DDL may also have come after a statement was judged, and before it got its locks. */
static void add_all_if_misjudged(struct client *client)
{
    uint64_t judged_as_of = client->exchange->caching.judged_as_of;
    if (judged_as_of != 0 && judged_as_of <= writes_redefined_at(client_database(client)))
        add_realm(client, REALM_WHOLE);
}

/* Inside a block, only a statement that controls the transaction can commit. */
static void hold_if_it_may_commit(struct client *client)
{
    const struct caching *caching = &client->exchange->caching;
    add_all_if_misjudged(client);
    if (caching->writes != NULL && (caching->may_end_block || !caching->is_in_block))
        slot_set_hold(&caching->writes->slots);
}

void writes_note_statement(struct client *client, struct bytes text, const struct sql_shape *shape,
                           const struct history *history, uint32_t expected)
{
    struct caching *caching = &client->exchange->caching;
    struct trust *trust = &client_database(client)->trust;
    /* Read before the serial, so that a newer catalog never vouches for an older verdict. */
    uint64_t verified_at = trust->verified_at;
    bool is_current = verified_at != 0 && trust->serial == history->catalog_serial;
    if (expected & SQL_NEEDS_CATALOG) {
        uint64_t as_of = is_current ? verified_at : 1;
        caching->judged_as_of = caching->judged_as_of != 0 ? MIN(caching->judged_as_of, as_of) : as_of;
    }
    if (expected & (SQL_WRITES | SQL_CHANGES_CATALOG | SQL_DYNAMIC | SQL_OPAQUE)) {
        const struct sql_footprint *footprint = footprint_of(client, text, history);
        add_traits(client, footprint ? footprint->traits : SQL_REDEFINES | SQL_REDEFINES_SERVER);
        if (footprint != NULL)
            add_tables(client, &footprint->written);
        /* After a quiet spell, DDL that went past the pooler may not have been noticed yet. */
        if ((expected & SQL_NEEDS_CATALOG) && !trust_covers(trust, verified_at, 0, worker_now()))
            add_realm(client, REALM_DOUBT);
    }
    caching->is_in_block = client->exchange->begin == BEGIN_DEFERRED || client->server->replies.status != 'I';
    caching->may_end_block |= (expected & SQL_CONTROLS_TRANSACTION) && shape->form == SQL_FORM_OTHER;
    hold_if_it_may_commit(client);
}

void writes_note_unknown(struct client *client)
{
    add_traits(client, SQL_REDEFINES);
    client->exchange->caching.may_end_block = true;
    hold_if_it_may_commit(client);
}

void writes_note_tag(struct client *client, const char *tag)
{
    if (client->mode == POOL_SESSION)
        add_traits(client, sql_tag_traits(tag));
    hold_if_it_may_commit(client);
}

/* Ending */

void writes_end(struct client *client, bool may_go_on)
{
    struct caching *caching = &client->exchange->caching;
    add_all_if_misjudged(client);
    struct writes *writes = caching->writes;
    caching->writes = NULL;
    caching->judged_as_of = 0;
    caching->may_end_block = false;
    if (writes == NULL)
        return;
    if (writes->began_unseen)
        slot_stamp(SLOT_EVERYTHING, clock_read());
    if (may_go_on && writes->slots.held > 0)
        orphans_add(client->server, &writes->slots);
    else
        slot_set_release(&writes->slots, clock_read());
    free(writes);
}

/* Changes that no statement shows */

void writes_note_new_catalog(const struct database *database, uint64_t asked_at)
{
    slot_stamp(slot_of_realm(database->target_hash, REALM_DEFINITIONS), asked_at - 1);
    slot_stamp(slot_of_realm(database->target_hash, REALM_WHOLE), clock_read());
}

void writes_note_upheaval(const struct database *database)
{
    writes_note_new_catalog(database, clock_read());
}

/* Starting */

static struct task starts[MAX_WORKERS];
static atomic_bool is_starting;
static atomic_uint tracking_workers;

static void suspect(struct client *client)
{
    struct exchange *exchange = client->exchange;
    if (client->mode != POOL_SESSION && sql_is_read(exchange->effects))
        return;
    add_traits(client, SQL_REDEFINES);
    exchange->caching.writes->began_unseen = true;
    exchange->caching.is_in_block = client->mode != POOL_SESSION && replies_settled(&client->server->replies);
    hold_if_it_may_commit(client);
}

static void start_tracking(struct task *task)
{
    (void)task;
    writes_are_tracked = true;
    const struct server *server;
    for (uint32_t cursor = 0; (server = roster_next(&server_rosters[worker_index], &cursor)) != NULL;) {
        if (server->client != NULL && server->client->state == CLIENT_ACTIVE && server->client->login == NULL)
            suspect(server->client);
    }
    slot_stamp(SLOT_EVERYTHING, clock_read());
    tracking_workers++;
}

bool writes_track_everywhere(void)
{
    if (tracking_workers == worker_count)
        return true;
    if (!atomic_exchange(&is_starting, true)) {
        for (unsigned i = 0; i < worker_count; i++) {
            task_init(&starts[i], start_tracking);
            worker_post(i, &starts[i]);
        }
    }
    return false;
}
