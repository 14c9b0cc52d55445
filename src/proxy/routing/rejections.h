/* Holding a client's statements against the rules. */
#pragma once

#include "config/rules.h"
#include "query/exchange.h"
#include "query/relay.h"

/* The rule for one of the client's statements, or NULL. */
const struct config_rule *rule_for(const struct client *client, struct bytes text);
/* Likewise, if that rule rejects it. */
const struct config_rule *rule_against(const struct client *client, struct bytes text);
const struct config_rule *rule_against_message(const struct client *client, const struct message *message);
/* Counts the hit. The error lasts until the next one, or the end of the exchange. */
const struct error *rule_rejection(struct client *client, const struct config_rule *rule);
/* The error for a message whose statement a rule rejects, or NULL. */
const struct error *rules_screen(struct client *client, const struct message *message);

/* Only the server knows what a session has prepared. After a reload it is asked, before the next transaction,
 * and the statements that are now rejected are closed. */
bool rules_review_is_due(const struct server *server);
enum progress rules_review_session(struct server *server);
bool review_reply(struct server *server, const struct owed *entry, const struct message *message);
