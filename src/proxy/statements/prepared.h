/* A client's prepared statements follow it from server to server. Its own Parse always reaches a server,
 * which reports the resolved parameter types and the shape of the rows. Where the statement is missing
 * later it is parsed again with those types, and used only if the shape is still the same. */
#pragma once

#include "query/forward.h"

enum progress prepared_forward_parse(struct client *client, const struct message *message);
enum progress prepared_forward_bind(struct client *client, const struct message *message);
enum progress prepared_forward_describe(struct client *client, const struct message *message);
enum progress prepared_forward_close(struct client *client, const struct message *message);
/* For a Query, or a Close of the unnamed statement. */
enum progress prepared_forward_unnamed_end(struct client *client, const struct message *message);

bool renamed_reply(struct server *server, const struct owed *entry, const struct message *message);
void session_parse_ended(struct server *server, const struct owed *entry, enum outcome outcome);
void close_ended(struct server *server, const struct owed *entry, enum outcome outcome);
void unnamed_ended(struct server *server, const struct owed *entry, enum outcome outcome);

extern const struct error too_many_statements;

/* parse.c: statements on their way onto a server. */

/* Sends the client's Parse of `prepared`, or if that is NULL of the unnamed statement, without its bytes. */
struct parse *parse_begin(struct client *client, struct prepared *prepared,
                          const struct statement *statement);
/* Follows that Parse with the pooler's Describe. */
void parse_describe(struct server *server, struct parse *parse);
/* These are for the next message, which must wait for their replies. */
void replay_as_copy(struct client *client, const struct prepared *prepared);
void replay_as_unnamed(struct client *client, const struct statement *statement);
/* With NULL, it only takes the name. */
void replay_as_alias(struct client *client, const char *name, const struct prepared *prepared);
/* An empty statement with the same parameters, which even an aborted transaction parses.
 * `name` gets its name; NULL makes it the unnamed one. The next message need not wait. */
void replay_stand_in(struct server *server, const struct statement *statement, char name[SHARED_NAME_SIZE]);
/* After the transaction: has the server describe what SQL's PREPARE made. */
void learn_undescribed(struct server *server);

/* The copy that means what the client's statement means, if the server has one. */
const struct copy *prepared_copy(struct server *server, const struct client *client,
                                 const struct prepared *prepared);
/* Records the settings under which the client is making the statement. */
void prepared_note_meaning(const struct client *client, struct prepared *prepared);
bool replay_reply(struct server *server, const struct owed *entry, const struct message *message);
void parse_ended(struct server *server, const struct owed *entry, enum outcome outcome);
bool description_reply(struct server *server, const struct owed *entry, const struct message *message);
void description_ended(struct server *server, const struct owed *entry, enum outcome outcome);

/* eviction.c */

/* Evicts as needed for one more copy, and returns its number. */
uint32_t prepared_make_room(struct server *server);
void prepared_close_doomed(struct server *server);
/* Something other than the pooler may have changed the shared statements. */
void prepared_distrust_copies(struct server *server);
void prepared_all_deallocated(struct server *server, bool by_client);
void eviction_ended(struct server *server, const struct owed *entry, enum outcome outcome);
