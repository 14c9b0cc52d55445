/* Freshness is a time, which the monitor derives from WAL positions: a replica that is fresh as of a moment
 * has replayed all that was committed by then. So it is enough to note when writes are acknowledged and reads
 * answered. */
#include "route.h"

#include <stdlib.h>
#include <sys/param.h>

#include "caching/caching.h"
#include "query/idle.h"
#include "query/judge.h"
#include "query/link.h"
#include "query/overload.h"
#include "query/request.h"
#include "rejections.h"
#include "retry.h"

/* Longer than any monitor takes to find that a host is down. */
#define VERDICT_PATIENCE SECONDS(30)
/* For a statement of a transaction that cannot leave its replica. */
#define CATCH_UP_PATIENCE SECONDS(5)

enum {
    WRITE_SLOTS = 1024,
    NO_HOST = UINT8_MAX, /* as an index: the primary, or any replica */
    /* A client changes replica, at the price of a short wait, only for one with this much less to do. */
    LOAD_SLACK = 4,
};

/* By the database's name on the server, so that entries for one database know of each other's writes. */
static _Atomic uint64_t written_at[WRITE_SLOTS];

static struct waiting_room {
    struct list routes;
    struct task wake;
    struct alarm alarm;
    atomic_bool is_occupied;
} rooms[MAX_WORKERS];

/* Writes and reads */

void route_note_write(const struct database *database)
{
    _Atomic uint64_t *slot = &written_at[database->target_hash % WRITE_SLOTS];
    uint64_t now = clock_read() + 1, known = atomic_load_explicit(slot, memory_order_relaxed);
    while (known < now && !atomic_compare_exchange_weak(slot, &known, now))
        ;
}

static bool may_have_written(const struct client *client)
{
    return client->mode == POOL_SESSION ||
           (client->exchange->expected & NEEDS_PRIMARY & ~(uint32_t)SQL_PRIMARY_ONLY) ||
           (client->exchange->effects & SQL_WRITES);
}

/* On a replica too, as it may just have been promoted. */
void route_note_commit(const struct server *server)
{
    if (registry.has_clusters && may_have_written(server->client))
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

static void set_needed_freshness(struct client *client)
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

/* Choosing */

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

static void wait_in_room(struct client *client)
{
    struct waiting_room *room = &rooms[worker_index];
    uint64_t until = client->exchange->route.deadline;
    if (client->server == NULL)
        client->state = CLIENT_ROUTING;
    list_remove(&client->exchange->route.link);
    list_append(&room->routes, &client->exchange->route.link);
    if (!alarm_is_set(&room->alarm) || until < room->alarm.at)
        alarm_set(&room->alarm, until);
    /* What it waits for may have come just before this could be seen. */
    if (!atomic_exchange(&room->is_occupied, true))
        worker_post(worker_index, &room->wake);
}

static void choose_host(struct client *client)
{
    struct route *route = &client->exchange->route;
    struct candidate ready = {0}, soon = {0};
    survey(client, &ready, &soon);
    bool is_worth_waiting =
        soon.pool != NULL && (ready.pool == NULL || ready.load > 2 * soon.load + LOAD_SLACK);
    if (is_worth_waiting && worker_now() < route->deadline) {
        wait_in_room(client);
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
    wait_in_room(client);
}

void route_wait_until(struct client *client, uint64_t deadline)
{
    client->exchange->route.deadline = deadline;
    wait_in_room(client);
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
        set_needed_freshness(client);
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
    wait_in_room(client);
    cluster_hurry(database->cluster);
    return CATCHING_UP;
}

static void reconsider(struct client *client)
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
        wait_in_room(client);
}

static void reconsider_all(void)
{
    struct waiting_room *room = &rooms[worker_index];
    struct list due;
    list_init(&due);
    list_splice(&due, &room->routes);
    alarm_clear(&room->alarm);
    for (struct exchange *exchange; (exchange = list_first(&due, struct exchange, route.link)) != NULL;) {
        list_remove(&exchange->route.link);
        reconsider(exchange->client);
    }
    room->is_occupied = !list_empty(&room->routes);
}

static void on_wake(struct task *task)
{
    (void)task;
    reconsider_all();
}

static void on_alarm(struct alarm *alarm)
{
    (void)alarm;
    reconsider_all();
}

__attribute__((constructor)) static void prepare_rooms(void)
{
    for (struct waiting_room *room = rooms; room < rooms + MAX_WORKERS; room++) {
        list_init(&room->routes);
        task_init(&room->wake, on_wake);
        alarm_init(&room->alarm, on_alarm);
    }
}

void route_sweep(uint64_t now)
{
    list_each_safe(link, &rooms[worker_index].routes) {
        struct client *client = CONTAINER_OF(link, struct exchange, route.link)->client;
        if (client->state == CLIENT_ROUTING && client->exchange->caching.awaited == NULL)
            overload_time_out(client, now);
    }
}

void route_wake_all(void)
{
    for (unsigned i = 0; i < worker_count; i++) {
        if (rooms[i].is_occupied)
            worker_post(i, &rooms[i].wake);
    }
}

/* What may go to a replica */

static bool is_set_to(const struct client *client, const char *name, const char *value)
{
    const char *own = settings_get(client->settings, name);
    return own != NULL && strcasecmp(own, value) == 0;
}

static bool is_serializable(const struct client *client, unsigned modes)
{
    return !(modes & SQL_ISOLATION_MODES) &&
           is_set_to(client, "default_transaction_isolation", "serializable");
}

static bool is_read_only(const struct client *client, unsigned modes)
{
    const char *by_default = settings_get(client->reported, READ_ONLY_DEFAULT);
    return (modes & SQL_MODE_READ_ONLY) || (by_default != NULL && strcmp(by_default, "on") == 0);
}

bool route_wants_begin(const struct client *client, unsigned modes)
{
    return cluster_of(client_database(client)) != NULL && is_read_only(client, modes);
}

/* Without the primary the catalog cannot be checked, and cannot change either. */
static bool is_proven(const struct client *client)
{
    const struct request *request = &client->exchange->request;
    const struct database *database = client_database(client);
    return request->effects == request->expected ||
           (database->cluster->primary == NULL && database->trust.serial != 0);
}

/* `by_rule` widens this to whatever a replica would either do right or refuse. */
static bool suits_replica(const struct client *client, bool by_rule)
{
    const struct exchange *exchange = client->exchange;
    const struct request *request = &exchange->request;
    const struct history *history = request_history(request);
    bool is_deferred = exchange->begin == BEGIN_DEFERRED, begins = is_deferred || request->begins;
    unsigned modes = is_deferred ? exchange->begin_modes : request->begin_modes;
    uint32_t refusable = by_rule && request->size != 0 ? SQL_WRITES | SQL_ADVANCES_SEQUENCE | SQL_OPAQUE : 0;
    if (client->mode == POOL_SESSION || exchange->begin == BEGIN_ABORTED || is_serializable(client, modes) ||
        (request->after_begin & ((NEEDS_PRIMARY & ~refusable) | SQL_BEGINS)) ||
        (history != NULL && history->refused_by_replica))
        return false;
    if (begins)
        return is_read_only(client, modes) && client->subscriptions == NULL;
    return request->size != 0 && (by_rule || (sql_is_read(request->expected) && is_proven(client)));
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

static bool goes_to_replicas(const struct client *client, const struct config_rule *rule, struct bytes text)
{
    enum rule_target target = rule ? rule->target : TARGET_DEFAULT;
    const struct database *database = client_database(client);
    if (cluster_of(database) == NULL || target == TARGET_PRIMARY ||
        (target == TARGET_DEFAULT && database->routing.read_routing != READS_ON_REPLICAS))
        return false;
    return suits_replica(client, target != TARGET_DEFAULT) &&
           !sql_hint_has(sql_hint(text, client->dialect), "primary");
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
    if (!goes_to_replicas(client, rule, text)) {
        route_to_primary(client);
        return true;
    }
    bool has_own_level = rule != NULL && rule->has.read_consistency;
    exchange->route.consistency = has_own_level ? rule->read_consistency : database->routing.read_consistency;
    set_needed_freshness(client);
    exchange->route.named_host =
        rule != NULL && rule->target == TARGET_HOST ? index_of_host(database->cluster, rule) : NO_HOST;
    begin_waiting(client, patience_with_replicas(client));
    choose_host(client);
    return true;
}
