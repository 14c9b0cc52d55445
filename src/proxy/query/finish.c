/* The end of a transaction: the client's session takes over what it changed, and the server goes back to
 * the pool unless something on it cannot move. */
#include <stdlib.h>

#include "caching/caching.h"
#include "effects.h"
#include "judge.h"
#include "link.h"
#include "listening/subscriptions.h"
#include "routing/route.h"
#include "sharing/boarding.h"
#include "statements/prepared.h"
#include "statements/sequences.h"
#include "upkeep/errand.h"
#include "upkeep/refresh.h"

#define EVICTABLE_PINS (PIN_TEMP_OBJECT | PIN_HELD_CURSOR)
#define ALL_PINS (PIN_ADVISORY_LOCK | PIN_TEMP_OBJECT | PIN_HELD_CURSOR | PIN_PREPARED)

enum {
    MAX_CHANNELS_SIZE = 2 * 1024 * 1024 /* in hexadecimal */
};

void backend_note_effects(struct backend *backend, uint32_t effects)
{
    if (effects &
        (SQL_SETS_ANY | SQL_ADVISORY_LOCKS | SQL_TEMP_OBJECTS | SQL_HELD_CURSORS | SQL_DYNAMIC | SQL_OPAQUE))
        backend->dirty = true;
    if (effects & SQL_TEMP_OBJECTS)
        backend->used_temp = true;
}

bool link_expects_state(const struct client *client)
{
    const struct exchange *exchange = client->exchange;
    return exchange->channels.are_lent || exchange->channels.ready_withheld ||
           (exchange->expected & (SETS_FOR_SESSION | SQL_ADVISORY_LOCKS | SQL_TEMP_OBJECTS |
                                  SQL_HELD_CURSORS | SQL_LISTENS | SQL_DYNAMIC | SQL_HAS_COMMANDS));
}

static void on_hold_over(struct alarm *alarm)
{
    struct server *server = CONTAINER_OF(alarm, struct server, hold);
    if (server->client->state == CLIENT_IDLE && server->pins == 0)
        link_release(server);
}

void link_keep_or_release(struct server *server)
{
    if (server->in_session)
        return;
    if (server->pins != 0) {
        seat_enter(&server->seat, SEAT_PINNED);
    } else if (server->hold_until > worker_now() && !server_is_replica(server) &&
               database_closed_since(server_pool(server)->key.database) == 0) {
        seat_enter(&server->seat, SEAT_ACTIVE);
        alarm_clear(&server->hold);
        alarm_init(&server->hold, on_hold_over);
        alarm_set(&server->hold, server->hold_until);
    } else {
        link_release(server);
    }
}

void link_resume(struct client *client)
{
    client_become_idle(client);
    if (client->server != NULL && client->server->pins == 0)
        link_keep_or_release(client->server);
    client_proceed(client);
}

static void conclude(struct server *server)
{
    struct client *client = server->client;
    server->backend.alias_version = prepared_version(client->prepared);
    sequences_conclude(server);
    subscriptions_settle(client);
    link_keep_or_release(server);
    if (client->exchange->channels.await_hub)
        client->state = CLIENT_FINISHING;
    else
        client_become_idle(client);
}

/* Settings */

static void adopt_settings(struct server *server, struct readback *readback)
{
    struct client *client = server->client;
    struct backend *backend = &server->backend;
    settings_replace(&backend->held,
                     readback_settings(readback, backend->held, server_pool(server)->key.user->name));

    /* What connect_query set is the connection's, and a startup value that is gone was reset. */
    struct settings_builder own = {0};
    settings_add_all(&own, client->startup);
    for (struct setting each = {0}; settings_next(backend->held, &each);) {
        const char *base = settings_get(backend->baseline, each.name);
        if (base == NULL || strcmp(base, each.value) != 0 || settings_get(client->startup, each.name) != NULL)
            settings_add(&own, each.name, each.value);
    }
    if (client->exchange->retry.may_have_run)
        settings_add(&own, READ_ONLY_DEFAULT, settings_get(client->settings, READ_ONLY_DEFAULT));
    settings_replace(&client->settings, settings_build(&own));
}

/* Pins */

static bool has_unknown_statement(struct server *server, struct readback *readback)
{
    const struct settings *names = settings_build(&readback->from_sql);
    bool unknown = false;
    for (struct setting each = {0}; !unknown && settings_next(names, &each);) {
        char *name = readback_decode(each.name);
        unknown = alias_find(&server->backend.copies, name) == NULL &&
                  settings_get(server->backend.baseline_statements, each.name) == NULL;
        free(name);
    }
    settings_unref(names);
    return unknown;
}

static unsigned check_statements(struct server *server, struct readback *readback)
{
    struct backend *backend = &server->backend;
    size_t expected = copies_count(&backend->copies) + copies_doomed_count(&backend->copies);
    if (readback->shared_statements != expected && !backend->has_stray_statements) {
        /* A function has run DEALLOCATE ALL, or picked among the pooler's statements. */
        if (readback->shared_statements == 0)
            prepared_clear(&server->client->prepared);
        prepared_distrust_copies(server);
    }
    if (!has_unknown_statement(server, readback))
        return 0;
    backend->has_stray_statements = true;
    return PIN_PREPARED;
}

void link_note_pins(struct server *server)
{
    server->backend.dirty = true;
    seat_set_pin(&server->seat, server->pins != 0, (server->pins & ~(unsigned)EVICTABLE_PINS) == 0);
}

static void set_pins(struct server *server, unsigned pins)
{
    if (pins == server->pins)
        return;
    if (server->pins == 0) {
        server->pinned_at = worker_now();
        server->pin_logged = false;
    }
    if (log_enabled(LEVEL_DEBUG))
        client_log(server->client, LEVEL_DEBUG, "%s backend %u", pins ? "pins" : "no longer pins",
                   server->pid);
    server->pins = pins;
    link_note_pins(server);
}

static unsigned pins_to_ask(const struct server *server, uint32_t effects)
{
    uint32_t may_end_pins =
        SQL_RELEASES | SQL_CHANGES_CATALOG | SQL_TEMP_OBJECTS | SQL_HAS_COMMANDS | SQL_OPAQUE;
    return (effects & SQL_ADVISORY_LOCKS ? PIN_ADVISORY_LOCK : 0) |
           (effects & SQL_TEMP_OBJECTS ? PIN_TEMP_OBJECT : 0) |
           (effects & SQL_HELD_CURSORS ? PIN_HELD_CURSOR : 0) | (effects & SQL_DYNAMIC ? PIN_PREPARED : 0) |
           (effects & may_end_pins ? server->pins & ALL_PINS : 0);
}

/* Reading back */

static void after_refresh(struct server *server)
{
    struct client *client = server->client;
    conclude(server);
    client_proceed(client);
}

static void adopt(struct server *server, struct readback *readback)
{
    unsigned found = readback->pins & ~server->backend.baseline_pins;
    if (readback->pins_asked & PIN_PREPARED)
        found |= check_statements(server, readback);
    set_pins(server, (server->pins & ~(readback->pins_asked | PIN_UNKNOWN)) | found);
    if (readback->all_settings || readback->asked_for != NULL)
        adopt_settings(server, readback);
}

static const char *exceeded_limit(const struct client *client)
{
    const struct exchange *exchange = client->exchange;
    size_t unseen_channels = exchange->channels.are_lent ? 0 : settings_size(subscriptions_channels(client));
    if (exchange->readback.is_overfull)
        return "session state is too large to follow the client";
    if (settings_size(client->settings) > MAX_SETTINGS_SIZE)
        return "session settings take more than 1 MB";
    if (buffer_size(&exchange->readback.channels.entries) + unseen_channels > MAX_CHANNELS_SIZE)
        return "the names of the session's channels take more than 1 MB";
    return NULL;
}

static void on_read_back(struct server *server)
{
    static const struct error stranded = {
        .code = SQLSTATE_FEATURE_NOT_SUPPORTED,
        .message = "terminating connection because it has left state on a replica that cannot move",
        .hint = "Put /* pgcarpool: primary */ in the first statement of that transaction.",
    };
    struct client *client = server->client;
    if (server->errand_error == NULL) {
        adopt(server, &client->exchange->readback);
    } else if (!client->exchange->readback.is_overfull) {
        /* The query has run to its end, so the channels that it gave are no longer on the server. */
        if (error_is(server->errand_error, SQLSTATE_PROTOCOL_VIOLATION)) {
            client_fail(client, server->errand_error);
            return;
        }
        client_log(client, LEVEL_WARNING, "pinned, as its state could not be read: %s",
                   server->errand_error->message);
        set_pins(server, server->pins | PIN_UNKNOWN);
    }
    const char *excess = exceeded_limit(client);
    if (excess != NULL) {
        client_fail_with(client, SQLSTATE_LIMIT_EXCEEDED, excess);
        return;
    }
    if (server->pins != 0 && server_is_replica(server)) {
        client_fail(client, &stranded);
        return;
    }
    /* A pinned connection may be the only one, and then nobody else would refresh the catalog. */
    if (server->pins == 0 || !refresh_if_due(server, after_refresh))
        after_refresh(server);
}

static bool plan_read_back(struct server *server)
{
    struct client *client = server->client;
    struct exchange *exchange = client->exchange;
    struct readback *readback = &exchange->readback;
    if (server->pins & PIN_UNKNOWN)
        note_unknown(client);
    uint32_t effects = exchange->effects;
    /* A SET that was undone leaves the default, which must not be taken for the client's choice. */
    readback->all_settings = (effects & SQL_SETS_ANY) || ((effects & SQL_SETS_NAMED) && exchange->undone);
    readback->pins_asked = pins_to_ask(server, effects);
    readback->channels_asked = (effects & SQL_LISTENS) || exchange->channels.are_lent;
    return readback_wanted(readback);
}

/* Its CloseComplete shows that no ReadyForQuery is still to come for a doubtful Sync. */
static void settle_doubt(struct server *server)
{
    server_send_close(server, "pgcarpool fence", FOR_NOBODY, NULL);
    server_send_sync(server, FOR_NOBODY);
}

void link_finish(struct server *server)
{
    static const struct errand reading_back = {.done = on_read_back};
    struct client *client = server->client;
    struct exchange *exchange = client->exchange;
    if (writes_are_tracked)
        writes_end(client, false);
    /* A cancel that is on its way must find nothing else to hit. */
    if (server->cancels > 0) {
        seat_enter(&server->seat, SEAT_CANCELED);
        return;
    }
    seat_enter(&server->seat, SEAT_ACTIVE);
    if (server->replies.doubtful_syncs > 0) {
        settle_doubt(server);
        return;
    }
    if (client->mode == POOL_SESSION) {
        client_become_idle(client);
        link_close_if_obsolete(server);
        return;
    }
    backend_note_effects(&server->backend, exchange->effects);
    boarding_learn(client);

    bool reads_back = plan_read_back(server);
    if (!reads_back && !exchange->statements.has_undescribed) {
        conclude(server);
        return;
    }
    client->state = CLIENT_FINISHING;
    seat_enter(&server->seat, SEAT_TESTED);
    errand_begin(server, &reading_back, &exchange->readback);
    learn_undescribed(server);
    if (reads_back)
        errand_read_back(server);
    else
        server_send_sync(server, FOR_NOBODY);
}
