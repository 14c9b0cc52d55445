/* What makes a server fit for its next client: the scrub, the client's settings and its deferred BEGIN.
 *
 * It travels in the same write as the client's request, as extended-protocol statements in a transaction
 * of their own and with no Sync. So if any of it fails the server skips the request, and the client's
 * rollback cannot undo it. The request is retained until the prelude is confirmed, for a second attempt. */
#pragma once

#include "relay.h"

/* Only another connection can serve the server's client. `options` gets what to open it with. */
bool prelude_is_impossible(const struct server *server, const struct settings **options);
void prelude_send(struct server *server);
/* For the clients whose settings are like this one's, with every transaction read-only. */
bool prelude_is_possible_for_riders(const struct server *server, const struct client *first);
void prelude_send_for_riders(struct server *server, const struct client *first);
/* For a server without a client. */
void prelude_send_scrub(struct server *server);
/* A new reference to what the server is to hold for the client. */
const struct settings *prelude_wanted_settings(const struct server *server, const struct client *client);

bool prelude_reply(struct server *server, const struct owed *entry, const struct message *message);
void prelude_ended(struct server *server, const struct owed *entry, enum outcome outcome);
void prelude_failed(struct server *server, const struct error *error, bool in_setting);
