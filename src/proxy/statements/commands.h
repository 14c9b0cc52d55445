/* SQL statements that the pooler has to take part in. PREPARE, EXECUTE and DEALLOCATE need the client's
 * statements on the server under their own names. RESET and DISCARD ALL go back to the backend's defaults,
 * so the client's startup values are set again behind them. */
#pragma once

#include "query/forward.h"

/* False if nothing in the client's statements can concern the pooler. */
bool commands_may_matter(const struct client *client);
/* Whether the server has the names that the statement uses. If not, the message has been made to wait. */
bool commands_allow(struct client *client, struct bytes text, const struct sql_shape *shape);

enum progress commands_forward_query(struct client *client, const struct message *message, struct bytes text);
/* Returns false if the Bind has been refused. */
bool commands_bind(struct client *client, const char *portal, struct bytes text);
void commands_unbind(struct exchange *exchange, const char *portal);
void commands_unbind_all(struct exchange *exchange);
enum progress commands_forward_execute(struct client *client, const struct message *message);
/* The name, which the caller frees, if the text is just one DEALLOCATE. */
char *commands_lone_deallocate(const struct client *client, struct bytes text);

/* The rows that are coming belong to a statement that the pooler put into the client's Query. */
bool commands_hide_rows(const struct server *server);
bool commands_reply(struct server *server, const struct owed *entry, const struct message *message);
void commands_ended(struct server *server, const struct owed *entry, enum outcome outcome);
