/* Which pool a request goes to: the client's own, a rule's separate one, or either's branch for a replica. */
#pragma once

#include "query/exchange.h"

/* What a replica cannot do, or not as the primary would. */
#define NEEDS_PRIMARY                                                                                    \
    (SQL_PRIMARY_ONLY | SQL_WRITES | SQL_ADVANCES_SEQUENCE | SQL_READS_SEQUENCE | SQL_NOTIFIES |         \
     SQL_ADVISORY_LOCKS | SQL_TEMP_OBJECTS | SQL_HELD_CURSORS | SQL_LISTENS | SQL_DYNAMIC | SQL_OPAQUE | \
     SQL_CHANGES_CATALOG)

static inline struct pool *client_home(const struct client *client)
{
    return client->lane->pool->home;
}

static inline bool server_is_replica(const struct server *server)
{
    return server_pool(server)->replica != NULL;
}

/* In a transaction, with a statement that is still unsent. */
static inline bool client_awaits_replica(const struct client *client)
{
    return client->state == CLIENT_ACTIVE && server_is_replica(client->server) &&
           client->exchange->route.deadline != 0;
}

/* NULL unless the database follows the roles of its hosts. */
static inline struct cluster *cluster_of(const struct database *database)
{
    return database->cluster != NULL && database->cluster->follows_roles ? database->cluster : NULL;
}

/* Queues the examined request, or has it wait a moment for a replica first. Returns false if a rule has
 * failed it, or the cache has answered it. */
bool route_request(struct client *client);
/* Queues a request again, for the primary, in its earlier place. */
void route_to_primary(struct client *client);
/* Whether a transaction that begins so may go to a replica, and its BEGIN should wait for its first
 * statement. */
bool route_wants_begin(const struct client *client, unsigned modes);
/* The client leaves CLIENT_ROUTING other than by being routed. */
void route_stop_waiting(struct client *client);
/* Its exchange ends. */
void route_end(struct client *client);
enum freshness {
    FRESH,
    CATCHING_UP, /* the client will be made to proceed */
    STALE,
};

/* For a further statement of a transaction on a replica. One that `may_move` does not wait long, and one that
 * has been canceled not at all. */
enum freshness route_await_freshness(struct client *client, bool may_move);
/* It waits until the monitor has asked its host again, and then retry_judge decides. */
void route_await_verdict(struct client *client);
/* It waits for a fetch of the cache's, and then caching_resume decides. */
void route_wait_until(struct client *client, uint64_t deadline);
/* Enforces the timeouts of those that wait, with no server, for a replica or a verdict. */
void route_sweep(uint64_t now);
/* From any thread: replicas have caught up, or a verdict or a fetch is in. */
void route_wake_all(void);

/* The server has acknowledged something. Call before the client can see that. */
void route_note_commit(const struct server *server);
/* The database has changed, or may have, by now. */
void route_note_write(const struct database *database);
/* The client has been given what may be as new as that, by no server. */
void route_note_seen(struct client *client, uint64_t as_of);
/* The client may have seen all that there is by now, so only a replica that has as much may serve it. */
void route_note_read(struct client *client);
/* The client's transaction is over. */
void route_note_end(struct client *client);
