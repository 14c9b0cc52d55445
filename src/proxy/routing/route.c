#include "route.h"

#include <stdlib.h>
#include <sys/param.h>

#include "caching/caching.h"
#include "query/idle.h"
#include "query/link.h"
#include "query/request.h"
#include "rejections.h"
#include "retry.h"
#include "route_internal.h"

/* Longer than any monitor takes to find that a host is down. */
#define VERDICT_PATIENCE SECONDS(30)
/* For a statement of a transaction that cannot leave its replica. */
#define CATCH_UP_PATIENCE SECONDS(5)

enum {
    /* A client changes replica, at the price of a short wait, only for one with this much less to do. */
    LOAD_SLACK = 4,
};

static void queue_in(struct client *client, struct pool *pool)
{
    struct route *route = &client->exchange->route;
    route_end(client);
    client->lane = pool_lane(pool);
    if (pool->host != NULL) {
        route->loaded = pool;
        pool_change_load(pool, 1);
    }
    link_wait_again(client);
}

void route_end(struct client *client)
{
    struct route *route = &client->exchange->route;
    if (route->loaded != NULL)
        pool_change_load(route->loaded, -1);
    route->loaded = NULL;
    route->deadline = 0;
    list_remove(&route->link);
}

void route_to_primary(struct client *client)
{
    queue_in(client, pool_branch(client_home(client), client->lane->pool->partition, NULL));
}

struct candidate {
    struct pool *pool;
    double load;
};

static void consider(struct candidate *best, struct pool *pool)
{
    double load =
        (atomic_load_explicit(&pool->host->load, memory_order_relaxed) + 1.0) / MAX(pool->host->weight, 1);
    if (best->pool == NULL || load < best->load)
        *best = (struct candidate){pool, load};
}

static bool is_in_service(const struct host *host, const struct routing *routing, uint64_t now)
{
    uint64_t fresh_as_of = host->fresh_as_of;
    return host->role == HOST_REPLICA && !host->is_drained && fresh_as_of != 0 &&
           !clock_expired(now, fresh_as_of, routing->max_replica_lag);
}

/* A replica goes back in time only by restarting. */
static bool was_served_by(const struct client *client, const struct pool *pool, size_t index)
{
    return client->served_by == index &&
           client->served_at > MAX(pool->cut_at, pool->key.database->reclustered_at);
}

/* The best replica that fits, and the best that would after a short wait. */
static void survey(struct client *client, struct candidate *ready, struct candidate *soon)
{
    const struct route *route = &client->exchange->route;
    const struct database *database = client_database(client);
    const struct cluster *cluster = cluster_of(database);
    static _Thread_local unsigned turn;
    uint64_t now = worker_now(), needed_by_all = MAX(route->fresh_as_of, database->trust.replaced_at);
    turn++;
    for (size_t i = 0; cluster != NULL && i < cluster->host_count; i++) {
        size_t index = (i + turn) % cluster->host_count;
        const struct host *host = &cluster->hosts[index];
        if ((route->named_host != NO_HOST ? index != route->named_host : host->weight == 0) ||
            !is_in_service(host, &database->routing, now))
            continue;
        struct pool *pool = pool_branch(client_home(client), client->lane->pool->partition, host);
        uint64_t needed = MAX(needed_by_all, was_served_by(client, pool, index) ? 0 : client->served_at);
        if (now < pool->shunned_until)
            continue;
        if (host->fresh_as_of >= needed)
            consider(ready, pool);
        else if (host->catch_up_time <= route->patience)
            consider(soon, pool);
    }
}

/* What it would spend in the primary's queue, it may as well spend waiting for a replica. */
static uint64_t patience_with_replicas(const struct client *client)
{
    struct lane *lane = pool_lane(pool_branch(client_home(client), client->lane->pool->partition, NULL));
    const struct waiter *first = list_first(&lane->waiters, struct waiter, link);
    return client_database(client)->routing.replica_wait +
           (first ? clock_since(worker_now(), first->since) : 0);
}

static void begin_waiting(struct client *client, uint64_t patience)
{
    client->exchange->route.patience = patience;
    client->exchange->route.deadline = worker_now() + patience;
}

static void choose_host(struct client *client)
{
    struct route *route = &client->exchange->route;
    struct candidate ready = {0}, soon = {0};
    survey(client, &ready, &soon);
    bool is_worth_waiting =
        soon.pool != NULL && (ready.pool == NULL || ready.load > 2 * soon.load + LOAD_SLACK);
    if (is_worth_waiting && worker_now() < route->deadline) {
        route_wait_in_room(client);
        cluster_hurry(client_database(client)->cluster);
    } else if (ready.pool != NULL) {
        queue_in(client, ready.pool);
    } else {
        route_to_primary(client);
    }
}

void route_await_verdict(struct client *client)
{
    begin_waiting(client, VERDICT_PATIENCE);
    route_wait_in_room(client);
}

void route_wait_until(struct client *client, uint64_t deadline)
{
    client->exchange->route.deadline = deadline;
    route_wait_in_room(client);
}

void route_stop_waiting(struct client *client)
{
    struct exchange *exchange = client->exchange;
    list_remove(&exchange->route.link);
    free(exchange->retry.loss);
    exchange->retry.loss = NULL;
}

enum freshness route_await_freshness(struct client *client, bool may_move)
{
    struct route *route = &client->exchange->route;
    const struct pool *pool = client->lane->pool;
    const struct database *database = pool->key.database;
    if (route->deadline == 0) {
        route_set_needed_freshness(client);
        uint64_t patience = may_move ? patience_with_replicas(client) : CATCH_UP_PATIENCE;
        begin_waiting(client, pool->wait_timeout ? MIN(patience, pool->wait_timeout) : patience);
    }
    const struct host *host = pool->host;
    bool is_fresh = host != NULL && (host->fresh_as_of >= route->fresh_as_of || host->role == HOST_PRIMARY);
    if (is_fresh || host == NULL || client->exchange->cancel_sent || worker_now() >= route->deadline ||
        (may_move && host->catch_up_time > route->patience)) {
        route->deadline = 0;
        list_remove(&route->link);
        return is_fresh ? FRESH : STALE;
    }
    route_wait_in_room(client);
    cluster_hurry(database->cluster);
    return CATCHING_UP;
}

void route_reconsider(struct client *client)
{
    if (client->state == CLIENT_ACTIVE) {
        client_proceed(client);
        return;
    }
    client->state = CLIENT_IDLE;
    if (client->exchange->caching.awaited != NULL)
        caching_resume(client);
    else if (client->exchange->retry.loss == NULL)
        choose_host(client);
    else if (!retry_judge(client, worker_now() >= client->exchange->route.deadline))
        route_wait_in_room(client);
}

static uint8_t index_of_host(const struct cluster *cluster, const struct config_rule *rule)
{
    for (size_t i = 0; i < cluster->host_count; i++) {
        if (strcmp(cluster->hosts[i].name, rule->host) == 0 &&
            (rule->port == 0 || rule->port == cluster->hosts[i].port))
            return (uint8_t)i;
    }
    return (uint8_t)cluster->host_count;
}

bool route_request(struct client *client)
{
    struct exchange *exchange = client->exchange;
    const struct database *database = client_database(client);
    if (exchange->caching.waits == 0)
        link_take_place(client);
    if (database->cluster == NULL && !config_has_rules(registry.config) && !exchange->request.has_comment) {
        client->lane = pool_lane(client_home(client));
        link_wait_again(client);
        return true;
    }
    struct bytes text = request_text(client);
    bool goes_by_text = client->mode != POOL_SESSION && text.size > 0;
    const struct config_rule *rule = rule_for(client, goes_by_text ? text : bytes_of(""));
    /* Any other is refused on its way to the server. */
    if (rule != NULL && rule->reject != NULL && goes_by_text && exchange->request.statements > 0 &&
        exchange->query_started_at != 0 && !(exchange->request.expected & SQL_BEGINS)) {
        idle_fail_request(client, rule_rejection(client, rule));
        return false;
    }
    if (rule != NULL && rule->reject == NULL && !exchange->route.is_counted) {
        exchange->route.is_counted = true;
        rule_count_hit(rule);
    }
    client->lane = pool_lane(pool_branch(client_home(client), rule ? rule->pool : NULL, NULL));
    enum cache_course course =
        caching_may_be_asked(exchange, rule) ? caching_consider(client, rule, text) : GOES_TO_SERVER;
    if (course != GOES_TO_SERVER)
        return course == AWAITS_FETCH;
    if (!route_goes_to_replicas(client, rule, text)) {
        route_to_primary(client);
        return true;
    }
    bool has_own_level = rule != NULL && rule->has.read_consistency;
    exchange->route.consistency = has_own_level ? rule->read_consistency : database->routing.read_consistency;
    route_set_needed_freshness(client);
    exchange->route.named_host =
        rule != NULL && rule->target == TARGET_HOST ? index_of_host(database->cluster, rule) : NO_HOST;
    begin_waiting(client, patience_with_replicas(client));
    choose_host(client);
    return true;
}
