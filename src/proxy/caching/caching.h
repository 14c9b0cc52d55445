/* The result cache's part in a transaction: answering reads, keeping their replies, and invalidating on
 * writes. Nothing is tracked until a rule or a hint first asks for the cache. */
#pragma once

#include "cache/slots.h"
#include "config/rules.h"
#include "query/exchange.h"
#include "query/judge.h"
#include "sql/footprint.h"

/* cache_reads.c */

enum cache_course {
    GOES_TO_SERVER,
    AWAITS_FETCH, /* in CLIENT_ROUTING, until caching_resume */
    IS_ANSWERED,
};

static inline bool caching_may_be_asked(const struct exchange *exchange, const struct config_rule *rule)
{
    return exchange->request.has_comment || (rule != NULL && rule->cache_ttl > 0) ||
           exchange->caching.awaited != NULL;
}

/* For an examined request that has no server, and that no rule rejects. */
enum cache_course caching_consider(struct client *client, const struct config_rule *rule, struct bytes text);
/* For a client that awaits a fetch, whenever that may be over. */
void caching_resume(struct client *client);
/* The exchange ends. */
void caching_end(struct client *client);
/* For one worker, a few times a second. */
void caching_sweep(uint64_t now);

/* cache_key.c */

/* Appends all that can change the reply. application_name cannot, as a statement that asks for it is no read.
 * Returns false if the request cannot be cached. */
bool caching_put_key(struct buffer *key, const struct client *client, const struct cache_account *account);

/* cache_fetch.c: for a client whose request is a fetch */

/* Before the request, and its prelude if it does not ride, go to the server. That may happen again. */
void fetch_begin(struct client *client, struct server *server);
void fetch_capture(struct client *client, struct bytes replies);
/* At its ReadyForQuery, or with `is_answered` false when it will get none. */
void fetch_end(struct client *client, bool is_answered);
/* Has a client of the pooler's own, with this one's session, send this one's request. */
void fetch_in_background(const struct client *model, struct cache_result *fetch);
bool fetch_fits_in_background(void);

static inline bool client_is_fetching(const struct client *client)
{
    return client->exchange != NULL && client->exchange->caching.fetch != NULL;
}

/* A server's replies, on their way to its client. */
static inline void client_show(struct client *client, struct bytes replies)
{
    stream_write(&client->stream, replies);
    if (client_is_fetching(client))
        fetch_capture(client, replies);
}

/* A fetch is of bounded size, and those who wait for it must not wait for its client to read. */
static inline bool client_holds_up_server(const struct client *client)
{
    return stream_congested(&client->stream) && !client_is_fetching(client);
}

/* cache_writes.c */

extern _Thread_local bool writes_are_tracked;

/* Returns whether every worker tracks writes, and if not has them start. */
bool writes_track_everywhere(void);
/* A catalog that was not verified after this time proves nothing. */
uint64_t writes_redefined_at(const struct database *database);
/* For a statement that has just been judged. NULL if the catalog has changed since. It lasts until the next
 * call. */
const struct sql_footprint *footprint_of(const struct client *client, struct bytes text,
                                         const struct history *history);

/* These are for a client that has a server, and only while writes_are_tracked. */

/* Before it is sent. */
void writes_note_statement(struct client *client, struct bytes text, const struct sql_shape *shape,
                           const struct history *history, uint32_t expected);
/* Likewise for something that cannot be read. */
void writes_note_unknown(struct client *client);
/* Before the client can see a CommandComplete. */
void writes_note_tag(struct client *client, const char *tag);
/* The transaction is over. If it `may_go_on` on a server that is lost or abandoned, it could still commit. */
void writes_end(struct client *client, bool may_go_on);

/* The catalog that was asked for at that time is another than before. */
void writes_note_new_catalog(const struct database *database, uint64_t asked_at);
/* From any thread: the database may be on another server now, or have lost its latest commits. */
void writes_note_upheaval(const struct database *database);

/* A transaction begins on the server. */
static inline void caching_start(struct server *server)
{
    struct client *client = server->client;
    if (client_is_fetching(client))
        fetch_begin(client, server);
    else if (client->mode == POOL_SESSION && client->login == NULL && client->replication == REPLICATION_NONE)
        writes_note_unknown(client);
}

/* cache_orphans.c */

/* Takes over the slots of a write that was under way on this server. */
void orphans_add(const struct server *server, const struct slot_set *slots);
/* Adds a question about their backends, if there are any, to the errand that probes the catalog. */
void orphans_ask(struct server *server);
void orphans_sweep(uint64_t now);
