#include "rejections.h"

#include <stdio.h>
#include <stdlib.h>

#include "query/forward.h"

static const char *application_of(const struct client *client, char scratch[SQL_NAME_SIZE])
{
    const char *name = settings_get(client->reported, APPLICATION_NAME);
    if (name == NULL || !configured()->application_name_add_host)
        return name != NULL ? name : "";
    const char *at_login = settings_get(client->startup, APPLICATION_NAME), *host = NULL;
    if (at_login == NULL || strncmp(name, at_login, SQL_NAME_SIZE - 1) != 0)
        return name;
    for (const char *dash = at_login; (dash = strstr(dash, " - ")) != NULL; dash++)
        host = dash;
    if (host == NULL)
        return name;
    snprintf(scratch, SQL_NAME_SIZE, "%.*s", (int)(host - at_login), at_login);
    return scratch;
}

static const struct config_rule *match(const struct client *client, struct bytes text, bool is_partial)
{
    char scratch[SQL_NAME_SIZE];
    struct rule_subject subject = {
        .user = client->user->name,
        .database = client_database(client)->name,
        .application_name = application_of(client, scratch),
        .text = text,
        .hint = sql_hint(text, client->dialect),
        .dialect = client->dialect,
        .is_partial = is_partial,
    };
    const struct config_rule *rule = rules_match(registry.config, &subject);
    /* Or the client could never give its server back. */
    bool is_exempt =
        rule != NULL && rule->reject != NULL && !is_partial && sql_is_rollback(text, client->dialect);
    return is_exempt ? NULL : rule;
}

const struct config_rule *rule_for(const struct client *client, struct bytes text)
{
    return config_has_rules(registry.config) ? match(client, text, false) : NULL;
}

static const struct config_rule *if_rejecting(const struct config_rule *rule)
{
    return rule != NULL && rule->reject != NULL ? rule : NULL;
}

const struct config_rule *rule_against(const struct client *client, struct bytes text)
{
    return config_has_rejections(registry.config) ? if_rejecting(match(client, text, false)) : NULL;
}

static const struct error *reject(struct client *client, const struct config_rule *rule, const char *detail)
{
    rule_count_hit(rule);
    free(client->exchange->rejection);
    struct error error = {.code = SQLSTATE_INSUFFICIENT_PRIVILEGE, .message = rule->reject, .detail = detail};
    return client->exchange->rejection = error_copy(&error);
}

const struct error *rule_rejection(struct client *client, const struct config_rule *rule)
{
    return reject(client, rule, NULL);
}

static bool is_cut_short(const struct message *message)
{
    return (message->type == 'Q' || message->type == 'P') && !message_complete(message);
}

const struct config_rule *rule_against_message(const struct client *client, const struct message *message)
{
    struct bytes text = message_statement(client, message);
    if (text.size == 0 && !is_cut_short(message) && message->type != 'F')
        return NULL;
    return if_rejecting(match(client, text, is_cut_short(message)));
}

const struct error *rules_screen(struct client *client, const struct message *message)
{
    const struct config_rule *rule = rule_against_message(client, message);
    if (rule == NULL)
        return NULL;
    bool is_in_doubt = is_cut_short(message) && (rule->pattern != NULL || rule->hint != NULL);
    return reject(client, rule, is_in_doubt ? "A statement of more than 16 MB is too long to check." : NULL);
}

/* Sessions */

bool rules_review_is_due(const struct server *server)
{
    return server->in_session && server->reviewed_under != registry.configurations &&
           server->replies.status == 'I' && server->client->exchange->batch.state == BATCH_EMPTY;
}

enum progress rules_review_session(struct server *server)
{
    if (server->replies.count == 0) {
        server->reviewed_under = registry.configurations;
        struct server_script script = server_script(server, FOR_REVIEW, NAMING_SCRATCH);
        server_script_run(&script, "SELECT name, statement FROM pg_catalog.pg_prepared_statements");
        server_send_sync(server, FOR_NOBODY);
    }
    return forward_after_replies(server->client);
}

bool review_reply(struct server *server, const struct owed *entry, const struct message *message)
{
    (void)entry;
    struct bytes columns[2];
    if (message->type == 'D' && read_row(message_body(message), columns, 2) == 2 &&
        rule_against(server->client, columns[1]) != NULL) {
        char *name = xmemdup(columns[0].data, columns[0].size);
        server_send_close(server, name, FOR_NOBODY, NULL);
        free(name);
    }
    return true;
}
