#include "prelude.h"

#include "exchange.h"
#include "idle.h"
#include "judge.h"
#include "link.h"
#include "listening/subscriptions.h"
#include "routing/route.h"
#include "statements/prepared.h"
#include "statements/sequences.h"
#include "upkeep/upkeep.h"

/* A busy connection keeps the prelude's statements prepared, which halves their cost. */
enum {
    BUSY_PRELUDE_COUNT = 64
};

const struct settings *prelude_wanted_settings(const struct server *server, const struct client *client)
{
    if (!client->has_backend_options)
        return settings_merge(server->backend.baseline, client->settings);
    const struct settings *settable = settings_without_backend_options(client->settings);
    const struct settings *wanted = settings_merge(server->backend.baseline, settable);
    settings_unref(settable);
    return wanted;
}

static bool needs_scrub(const struct server *server)
{
    return server->backend.dirty && server->backend.owner != server->client->id;
}

/* It cannot be set once the backend has used a temporary table. */
static bool changes_temp_buffers(const struct server *server, const struct client *client)
{
    static const char name[] = "temp_buffers";
    if (client->settings != server->backend.held) {
        const char *wanted = settings_get(client->settings, name),
                   *held = settings_get(server->backend.held, name);
        if (wanted != NULL && (held == NULL || strcmp(wanted, held) != 0))
            return true;
    }
    struct bytes input = stream_input(&client->stream);
    return (client->exchange->request.expected & SETS_FOR_SESSION) &&
           memmem(input.data, input.size, name, strlen(name));
}

bool prelude_is_impossible(const struct server *server, const struct settings **options)
{
    const struct backend *backend = &server->backend;
    const struct client *client = server->client;
    *options = client->has_backend_options ? settings_backend_options(client->startup) : NULL;
    if (server->pins != 0)
        return false;
    return *options != backend->options || (backend->used_temp && changes_temp_buffers(server, client)) ||
           (needs_scrub(server) && backend_cannot_be_scrubbed(backend));
}

bool prelude_is_possible_for_riders(const struct server *server, const struct client *first)
{
    const struct backend *backend = &server->backend;
    return backend->options == NULL && !(backend->used_temp && changes_temp_buffers(server, first)) &&
           !backend->has_stray_statements && !(backend->dirty && backend_cannot_be_scrubbed(backend));
}

static void close_aliases(struct server *server)
{
    struct copies *copies = &server->backend.copies;
    for (const struct alias *alias = copies->aliases; alias != NULL; alias = alias->hh.next)
        server_send_close(server, alias->name, FOR_PRELUDE, NULL);
    aliases_forget(copies);
}

static void scrub(struct server_script *script)
{
    struct backend *backend = &script->server->backend;
    if (backend->has_stray_statements) {
        /* Any prepared statement may have been replaced, the scrub's own too. */
        script->naming = NAMING_UNNAMED;
        server_script_run(script, "DEALLOCATE ALL");
        copies_forget(&backend->copies);
    }
    meter_count(script->server->seat.lane, COUNT_SCRUBS);
    script_scrub(&script->script);
    settings_replace(&backend->held, NULL);
    backend->dirty = backend->unreset = backend->has_stray_statements = false;
    backend->sequence_owner = 0;
}

static struct server_script begin_script(struct server *server, const struct client *client)
{
    bool busy = client != NULL && client->mode != POOL_SESSION && client->login == NULL &&
                server->backend.preludes > BUSY_PRELUDE_COUNT;
    struct server_script script = server_script(server, FOR_PRELUDE, busy ? NAMING_KEPT : NAMING_UNNAMED);
    script.opening = "BEGIN ISOLATION LEVEL READ COMMITTED";
    return script;
}

static void commit_script(struct server_script *script)
{
    if (script->opening == NULL)
        server_script_run(script, "COMMIT");
    script->opening = NULL;
}

/* No rollback undoes this, so ahead of a plain write it needs no transaction of its own. */
static void discard_sequences(struct server_script *script)
{
    const struct exchange *exchange = script->server->client->exchange;
    uint32_t effects = exchange->request.effects &
                       ~(uint32_t)(SQL_NEEDS_CATALOG | SQL_PRIMARY_ONLY | SQL_READS_SEQUENCE | SQL_NOTIFIES);
    const char *opening = script->opening;
    bool bare = effects == (SQL_WRITES | SQL_ADVANCES_SEQUENCE) && exchange->begin == BEGIN_NONE &&
                (exchange->request.types[0] == 'P' || exchange->request.types[0] == 'B' ||
                 !server_chains_executes(script->server));
    if (bare)
        script->opening = NULL;
    server_script_run(script, "DISCARD SEQUENCES");
    if (bare)
        script->opening = opening;
    script->server->backend.sequence_owner = 0;
}

static void log_changes(const struct server *server, const struct settings *wanted)
{
    struct buffer sql = {0};
    struct settings_diff diff = settings_diff(server->backend.held, wanted);
    for (struct setting change; settings_next_change(&diff, &change);) {
        /* Others, such as an extension's, may hold a secret. */
        const char *name = settings_spelling(server->backend.reported, change.name);
        if (name != NULL && change.value != NULL)
            buffer_printf(&sql, "SET %s='%s';", name, change.value);
    }
    if (buffer_size(&sql) > 0)
        server_log(server, LEVEL_DEBUG, "varcache_apply: %s", buffer_string(&sql));
    buffer_free(&sql);
}

static void change_settings(struct server_script *script, const struct settings *wanted, bool identity_first)
{
    struct backend *backend = &script->server->backend;
    if (log_enabled(LEVEL_DEBUG))
        log_changes(script->server, wanted);
    script->purpose = FOR_PRELUDE_SETTING;
    script_change_settings(&script->script, backend->held, wanted, identity_first);
    script->purpose = FOR_PRELUDE;
    settings_replace(&backend->held, wanted);
    backend->read_only = false;
}

static void count_prelude(struct server *server)
{
    server->prelude_left = 0;
    for (uint32_t i = 0; i < server->replies.count; i++) {
        enum purpose purpose = replies_at(&server->replies, i)->purpose;
        server->prelude_left += purpose == FOR_PRELUDE || purpose == FOR_PRELUDE_SETTING;
    }
    server->backend.preludes += server->prelude_left > 0;
}

void prelude_send(struct server *server)
{
    struct client *client = server->client;
    struct backend *backend = &server->backend;
    if (backend->owner != client->id || backend->alias_version != prepared_version(client->prepared))
        close_aliases(server);

    struct server_script script = begin_script(server, client);
    if (needs_scrub(server))
        scrub(&script);
    else if (client->mode == POOL_SESSION && backend->owner != 0)
        script_reseed(&script.script);
    const struct settings *wanted = prelude_wanted_settings(server, client);
    /* The catalog that called it a read may have been out of date. */
    if (client->exchange->retry.may_have_run)
        settings_replace(&wanted, settings_with(wanted, READ_ONLY_DEFAULT, "on"));
    change_settings(&script, wanted, client->identity_first);
    if (client->subscriptions != NULL)
        subscriptions_lend(client, &script.script);
    if (sequences_are_foreign(server, client))
        discard_sequences(&script);
    commit_script(&script);

    if (client->exchange->begin == BEGIN_DEFERRED) {
        server_script_run(&script, sql_begin_text(client->exchange->begin_modes));
        server_send_close_portal(server, "", FOR_PRELUDE);
    }
    /* Nothing guards a session's use of the unnamed statement. */
    if (client->mode == POOL_SESSION && backend->owner != 0)
        server_send_close(server, "", FOR_PRELUDE, NULL);
    backend->owner = client->id;
    count_prelude(server);
    if (client->exchange->begin == BEGIN_ABORTED)
        server_send_abort(server);
}

/* The catalog that proved them reads may be a second old, so the server enforces it too. */
void prelude_send_for_riders(struct server *server, const struct client *first)
{
    struct backend *backend = &server->backend;
    backend->owner = server->id;
    statement_replace(&backend->unnamed, NULL);
    if (backend->read_only && !backend->dirty && settings_alike(backend->riders_settings, first->settings))
        return;
    struct server_script script = begin_script(server, first);
    close_aliases(server);
    if (backend->dirty)
        scrub(&script);
    const struct settings *wanted = prelude_wanted_settings(server, first);
    change_settings(&script, settings_with(wanted, READ_ONLY_DEFAULT, "on"), first->identity_first);
    settings_unref(wanted);
    commit_script(&script);
    count_prelude(server);
    backend->read_only = true;
    settings_replace(&backend->riders_settings, settings_ref(first->settings));
}

void prelude_send_scrub(struct server *server)
{
    struct server_script script = begin_script(server, NULL);
    close_aliases(server);
    scrub(&script);
    change_settings(&script, settings_ref(server->backend.baseline), false);
    commit_script(&script);
    count_prelude(server);
}

void prelude_ended(struct server *server, const struct owed *entry, enum outcome outcome)
{
    (void)entry;
    if (--server->prelude_left == 0 && outcome == CONFIRMED && server->client != NULL)
        exchange_release_input(server->client);
}

/* The transaction has undone the prelude, and nothing else was sent, so the connection can be kept. */
static void refuse_login(struct server *server, const struct error *error)
{
    struct client *client = server->client;
    link_detach(server);
    client_fail(client, error);
    server->backend.dirty = true;
    server_send_sync(server, FOR_NOBODY);
    upkeep_roll_back(server);
}

/* A skipped Query gets no ReadyForQuery, so the connection is of no further use. */
void prelude_failed(struct server *server, const struct error *error, bool in_setting)
{
    struct client *client = server->client;
    bool canceled = error_is(error, SQLSTATE_QUERY_CANCELED);
    if (client != NULL && client->login != NULL && in_setting && !canceled) {
        refuse_login(server, error);
        return;
    }
    server_log(server, LEVEL_WARNING, "could not prepare the connection: %s", error->message);
    if (client == NULL || server->pins != 0) {
        server_fail(server, error);
        return;
    }

    struct exchange *exchange = client->exchange;
    relay_drop_all(server);
    link_detach(server);
    server_close(server, "could not be prepared for its client");
    exchange_rewind(exchange);
    client->state = CLIENT_IDLE;
    client->identity_first ^= in_setting && error_is(error, SQLSTATE_INSUFFICIENT_PRIVILEGE);
    /* Where hosts come and go, one loss may follow another. */
    bool is_loss = error_ends_session(error) && cluster_of(client_database(client)) != NULL;
    bool may_retry = exchange->attempts++ == 0 || (is_loss && exchange->attempts < UINT8_MAX);
    if (canceled && client->login == NULL && (exchange->cancel_sent || !may_retry))
        idle_fail_request(client, error);
    else if (may_retry)
        route_to_primary(client);
    else
        client_fail(client, error);
    client_proceed(client);
}

bool prelude_reply(struct server *server, const struct owed *entry, const struct message *message)
{
    if (message->type == 'E') {
        struct error error = error_parse(message_body(message));
        prelude_failed(server, &error, entry->purpose == FOR_PRELUDE_SETTING);
    }
    return true;
}
