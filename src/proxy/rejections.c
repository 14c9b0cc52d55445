/* Holding a client's statements against the rules. */
#include <stdlib.h>

#include "config/rules.h"
#include "route.h"

const struct config_rule *rule_for(const struct client *client, struct bytes text)
{
    if (!config_has_rules(registry.config))
        return NULL;
    const char *application_name = settings_get(client->reported, APPLICATION_NAME);
    return rules_match(registry.config, &(struct rule_subject){
                                            .user = client->user->name,
                                            .database = client_database(client)->name,
                                            .application_name = application_name ? application_name : "",
                                            .text = text,
                                            .hint = sql_hint(text, client->dialect),
                                        });
}

const struct error *rule_rejection(struct client *client, const struct config_rule *rule)
{
    rule_count_hit(rule);
    free(client->exchange->rejection);
    return client->exchange->rejection =
               error_copy(&(struct error){.code = SQLSTATE_INSUFFICIENT_PRIVILEGE, .message = rule->reject});
}

const struct error *rules_screen(struct client *client, const struct message *message)
{
    struct bytes text = message_statement(client, message);
    const struct config_rule *rule = text.size > 0 ? rule_for(client, text) : NULL;
    return rule != NULL && rule->reject != NULL ? rule_rejection(client, rule) : NULL;
}
