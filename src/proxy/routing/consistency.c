/* Freshness is a time, which the monitor derives from WAL positions: a replica that is fresh as of a moment
 * has replayed all that was committed by then. So it is enough to note when writes are acknowledged and reads
 * answered. */
#include <sys/param.h>

#include "route_internal.h"

enum {
    WRITE_SLOTS = 1024
};

/* By the database's name on the server, so that entries for one database know of each other's writes. */
static _Atomic uint64_t written_at[WRITE_SLOTS];

void route_note_write(const struct database *database)
{
    _Atomic uint64_t *slot = &written_at[database->target_hash % WRITE_SLOTS];
    uint64_t now = clock_read() + 1, known = atomic_load_explicit(slot, memory_order_relaxed);
    while (known < now && !atomic_compare_exchange_weak(slot, &known, now))
        ;
}

/* On a replica too, as it may just have been promoted. But there a read that is merely unproven does not
 * count: without a primary every read is, and no replica could ever catch up with it. */
static bool may_have_written(const struct server *server)
{
    const struct client *client = server->client;
    return client->mode == POOL_SESSION ||
           (client->exchange->expected & NEEDS_PRIMARY & ~(uint32_t)SQL_PRIMARY_ONLY) ||
           ((client->exchange->effects & SQL_WRITES) && !server_is_replica(server));
}

void route_note_commit(const struct server *server)
{
    if (registry.has_clusters && may_have_written(server))
        route_note_write(server_pool(server)->key.database);
}

void route_note_read(struct client *client)
{
    client->served_at = clock_read() + 1;
    client->served_by = NO_HOST;
}

void route_note_end(struct client *client)
{
    const struct pool *pool = client->lane->pool;
    const struct database *database = pool->key.database;
    const struct cluster *cluster = cluster_of(database);
    const struct exchange *exchange = client->exchange;
    if (cluster == NULL)
        return;
    bool only_wrote = pool->replica == NULL && (exchange->expected & SQL_WRITES) && !exchange->has_read;
    if (only_wrote && database->routing.read_consistency == CONSISTENCY_EVENTUAL) {
        client->has_unseen_write = true;
        return;
    }
    route_note_read(client);
    if (pool->replica == NULL)
        client->has_unseen_write = false;
    else if (pool->host != NULL)
        client->served_by = (uint8_t)(pool->host - cluster->hosts);
}

void route_note_seen(struct client *client, uint64_t as_of)
{
    const struct cluster *cluster = cluster_of(client_database(client));
    if (cluster == NULL)
        return;
    if (client->served_by < cluster->host_count && cluster->hosts[client->served_by].fresh_as_of < as_of)
        client->served_by = NO_HOST;
    client->served_at = MAX(client->served_at, as_of);
}

/* What any replica has to have replayed, whatever the client has seen. Another process's writes leave no
 * trace. */
static uint64_t writes_to_see(const struct database *database, enum read_consistency consistency)
{
    if (consistency != CONSISTENCY_GLOBAL)
        return 0;
    if (registry.is_leasing || registry.has_predecessor)
        return clock_read() + 1;
    return MAX(registry.alone_since, written_at[database->target_hash % WRITE_SLOTS]);
}

void route_set_needed_freshness(struct client *client)
{
    struct route *route = &client->exchange->route;
    route->fresh_as_of = writes_to_see(client_database(client), route->consistency);
    route->covers = client->request_at;
    /* A rule may ask for more than the database does. */
    if (client->has_unseen_write && route->consistency != CONSISTENCY_EVENTUAL) {
        client->has_unseen_write = false;
        route_note_read(client);
    }
}
