#include "roles.h"

#include "routing/route.h"
#include "server_login.h"

static void report(struct server *server, const char *in_hot_standby)
{
    struct backend *backend = &server->backend;
    settings_replace(&backend->reported, settings_with(backend->reported, IN_HOT_STANDBY, in_hot_standby));
}

/* A cluster's client can write whichever host served it last, so it is never told of a standby. */
bool roles_admit(struct server *server)
{
    const char *in_hot_standby = settings_get(server->backend.reported, IN_HOT_STANDBY);
    if (in_hot_standby == NULL || strcmp(in_hot_standby, "on") != 0)
        return true;
    if (cluster_of(server_pool(server)->key.database) == NULL)
        server->seat.is_standby = true;
    else if (server_is_replica(server))
        report(server, "off");
    else
        server_login_fail_because(server, "server login failed", "the host is no longer the primary");
    return server->state != SERVER_CLOSED;
}

void roles_learn_greeting(struct server *server)
{
    struct pool *pool = server_pool(server);
    greetings_set_plain(&pool->greetings, server->backend.first_reported);
    pool->has_stale_greetings = false;
}

void roles_note(struct server *server, const char *in_hot_standby)
{
    struct backend *backend = &server->backend;
    if (!server->seat.is_standby)
        return;
    report(server, in_hot_standby);
    settings_replace(&backend->first_reported,
                     settings_with(backend->first_reported, IN_HOT_STANDBY, in_hot_standby));
    server->seat.is_standby = strcmp(in_hot_standby, "on") == 0;
    if (backend->options == NULL && !seat_is_obsolete(&server->seat))
        roles_learn_greeting(server);
}

void roles_doubt(struct pool *pool)
{
    struct cluster *cluster = cluster_of(pool->key.database);
    if (cluster == NULL)
        pool->has_stale_greetings = true;
    else if (pool->host != NULL)
        cluster_verify(cluster, pool->host);
}

void roles_cut(struct server *server)
{
    server_fail(
        server,
        &(struct error){
            .code = SQLSTATE_CONNECTION_FAILURE,
            .message = server_is_replica(server)
                           ? "terminating connection because its replica is down"
                           : "terminating connection because the primary is down or has changed",
            .detail =
                "An open transaction is lost. A commit that was under way may or may not have taken effect.",
        });
}
