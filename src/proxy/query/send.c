/* The pooler's own messages to a server. */
#include <stdlib.h>

#include "relay.h"
#include "statements/prepared.h"
#include "wire/writer.h"

void server_send_sync(struct server *server, enum purpose purpose)
{
    put_empty_message(server_output(server), 'S');
    server_sent(server, 'S', purpose, NULL);
}

void server_send_close(struct server *server, const char *name, enum purpose purpose, const void *subject)
{
    put_target_message(server_output(server), 'C', 'S', name);
    server_sent(server, 'C', purpose, subject);
}

void server_send_close_portal(struct server *server, const char *name, enum purpose purpose)
{
    put_target_message(server_output(server), 'C', 'P', name);
    server_sent(server, 'C', purpose, NULL);
}

void server_send_query(struct server *server, const char *sql, enum purpose purpose, const void *subject)
{
    put_text_message(server_output(server), 'Q', sql);
    server_sent(server, 'Q', purpose, subject);
    statement_replace(&server->backend.unnamed, NULL);
}

void server_send_abort(struct server *server)
{
    server_send_query(server, "BEGIN; EXECUTE \"pgcarpool aborted this transaction\"", FOR_NOBODY, NULL);
}

void server_ask_for_replies(struct server *server)
{
    bool between_messages = server->client == NULL || server->client->exchange->streaming == 0;
    if (server->unflushed && between_messages) {
        put_empty_message(server_output(server), 'H');
        server->unflushed = false;
    }
}

bool server_chains_executes(const struct server *server)
{
    const char *version = settings_get(server->backend.reported, "server_version");
    return version == NULL || strtol(version, NULL, 10) >= 18;
}

static void parse(const struct server_script *script, const char *name, const char *sql)
{
    put_parse_text(server_output(script->server), name, sql);
    server_sent(script->server, 'P', script->purpose, NULL);
}

static void execute(const struct server_script *script, const char *portal, const char *name)
{
    struct buffer *out = server_output(script->server);
    put_bind(out, portal, name);
    server_sent(script->server, 'B', script->purpose, NULL);
    put_execute(out, portal);
    server_sent(script->server, 'E', script->purpose, script->subject);
}

/* Never at the expense of a client's statement. The copy is recorded unconfirmed, so after a failure the
 * connection is closed or its copies are distrusted. */
static bool run_kept(const struct server_script *script, const char *sql)
{
    struct copies *copies = &script->server->backend.copies;
    struct copy *copy = copies_find(copies, NULL, (uintptr_t)sql);
    if (copy == NULL && copies_count(copies) < (size_t)configured()->max_prepared_statements) {
        copy = copies_add(copies, NULL, (uintptr_t)sql, prepared_make_room(script->server));
        parse(script, copy->name, sql);
    }
    if (copy != NULL)
        execute(script, "", copy->name);
    return copy != NULL;
}

static void run_scratch(const struct server_script *script, const char *sql)
{
    static const char name[] = "pgcarpool scratch";
    /* An error may have left it behind, and the portal goes with its transaction. */
    server_send_close(script->server, name, script->purpose, NULL);
    parse(script, name, sql);
    execute(script, name, name);
    server_send_close_portal(script->server, name, script->purpose);
    server_send_close(script->server, name, script->purpose, NULL);
}

static void run(struct script *base, const char *sql, bool constant)
{
    struct server_script *script = CONTAINER_OF(base, struct server_script, script);
    const char *opening = script->opening;
    script->opening = NULL;
    if (opening != NULL)
        server_script_run(script, opening);

    if (script->naming == NAMING_SCRATCH) {
        run_scratch(script, sql);
    } else if (script->naming != NAMING_KEPT || !constant || !run_kept(script, sql)) {
        parse(script, "", sql);
        execute(script, "", "");
        statement_replace(&script->server->backend.unnamed, NULL);
    }
}

struct server_script server_script(struct server *server, enum purpose purpose, enum script_naming naming)
{
    return (struct server_script){.script.run = run, .server = server, .purpose = purpose, .naming = naming};
}

void server_script_run(struct server_script *script, const char *constant_sql)
{
    run(&script->script, constant_sql, true);
}
