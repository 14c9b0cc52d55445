/* RESET and DISCARD ALL go back to the backend's defaults, so the client's startup values are set again
 * behind them. */
#include <stdio.h>
#include <stdlib.h>

#include "commands_internal.h"
#include "query/judge.h"
#include "wire/writer.h"

/* A startup role is put back, so for its client "none" is always a choice. */
static void ask_after_reset(struct client *client, const char *name)
{
    bool restored = settings_get(client->startup, name) != NULL;
    readback_ask_for(&client->exchange->readback, name, restored ? ASKED_AFTER_SET : ASKED_AFTER_RESET);
}

void reset_note(struct client *client, const struct sql_command *command)
{
    struct exchange *exchange = client->exchange;
    exchange->statements.has_reset = true;
    /* With nothing set beyond the startup values, which are put back, nothing changes. */
    if (command->local || (client->settings == client->startup && !(exchange->effects & SETS_FOR_SESSION)))
        return;
    if (command->name != NULL && (strcmp(command->name, ROLE) == 0 || setting_is_custom(command->name))) {
        ask_after_reset(client, command->name);
        exchange->effects |= SQL_SETS_NAMED;
        return;
    }
    if (command->kind != SQL_RESET_ALL && (command->name == NULL || setting_is_identity(command->name)))
        ask_after_reset(client, ROLE);
    exchange->effects |= SQL_SETS_ANY;
}

size_t reset_defaults_size(const struct client *client)
{
    return settings_size(client->startup) + settings_size(client->server->backend.baseline);
}

static void restore(struct client *client, const struct sql_command *command, struct script *script)
{
    client->exchange->unanswered_text += reset_defaults_size(client);
    const struct settings *startup = settings_without_backend_options(client->startup);
    const struct settings *defaults = settings_merge(client->server->backend.baseline, startup);
    script_restore_defaults(script, defaults, command->name, command->local);
    if (command->kind == SQL_DISCARD_ALL)
        script_restore_defaults(script, defaults, SESSION_AUTHORIZATION, false);
    settings_unref(defaults);
    settings_unref(startup);
}

void reset_restore_behind(struct client *client, const struct sql_command *command)
{
    struct server_script script = server_script(client->server, FOR_HELP, NAMING_SCRATCH);
    /* DISCARD ALL has committed by itself, and an error later in the batch must not undo only our part. */
    if (command->kind == SQL_DISCARD_ALL)
        script.opening = "BEGIN";
    restore(client, command, &script.script);
    if (command->kind == SQL_DISCARD_ALL && script.opening == NULL)
        server_script_run(&script, "COMMIT");
}

struct inserter {
    struct script script;
    struct buffer *out;
    struct insertion *insertion;
};

static void insert(struct script *script, const char *sql, bool constant)
{
    (void)constant;
    struct inserter *inserter = CONTAINER_OF(script, struct inserter, script);
    buffer_printf(inserter->out, ";%s", sql);
    inserter->insertion->statements++;
    inserter->insertion->size += 1 + (uint32_t)strlen(sql);
}

void reset_put_query(struct client *client, struct commands *commands, struct buffer *out)
{
    commands->insertions = xcalloc(commands->verdict.command_count, sizeof *commands->insertions);
    struct inserter inserter = {{insert}, out, commands->insertions};
    size_t mark = message_begin(out, 'Q'), copied = 0;
    each_command(command, &commands->verdict) {
        if (resets(command) && !stands_alone(command)) {
            buffer_append(out, commands->text + copied, command->end - copied);
            copied = command->end;
            restore(client, command, &inserter.script);
        }
        inserter.insertion++;
    }
    put_cstring(out, commands->text + copied);
    message_end(out, mark);
}

/* An error's position counts characters in the text that the server got. */
bool reset_correct_position(struct server *server, const struct commands *commands, struct bytes body)
{
    const char *field = error_field(body, 'P');
    if (field == NULL || commands->insertions == NULL)
        return false;
    const char *encoding = settings_get(server->client->reported, "client_encoding");
    bool utf8 = encoding != NULL && strcmp(encoding, "UTF8") == 0;
    unsigned long position = strtoul(field, NULL, 10), characters = 0;
    for (uint32_t i = 0, offset = 0; i < commands->verdict.command_count; i++) {
        for (; offset < commands->verdict.commands[i].end; offset++)
            characters += !utf8 || (commands->text[offset] & 0xc0) != 0x80;
        if (position > characters + commands->insertions[i].size)
            position -= commands->insertions[i].size;
    }
    char corrected[24];
    snprintf(corrected, sizeof corrected, "%lu", position);
    put_error_with_field(client_output(server->client), body, 'P', corrected);
    return true;
}
