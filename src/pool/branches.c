/* Which host each pool leads to, and a pool's branches: those for a replica, and the separate ones of rules.
 */
#include <stdlib.h>

#include "config/rules.h"
#include "internal.h"

static bool has_label(const struct host *host, const char *label)
{
    char *own = xasprintf("%s:%d", host->name, host->port);
    bool same = strcmp(own, label) == 0;
    free(own);
    return same;
}

static struct host *wanted_host(const struct pool *pool)
{
    struct cluster *cluster = pool->key.database->cluster;
    if (cluster == NULL)
        return NULL;
    if (!cluster->follows_roles)
        return pool->replica == NULL ? &cluster->hosts[0] : NULL;
    if (pool->replica == NULL)
        return cluster->primary;
    for (struct host *host = cluster->hosts; host < cluster->hosts + cluster->host_count; host++) {
        if (has_label(host, pool->replica))
            return host;
    }
    return NULL;
}

/* What it counts against goes with it. */
static void point_at(struct pool *pool, struct host *host)
{
    struct host *sides[] = {pool->host, host};
    for (int i = 0, sign = -1; i < 2; i++, sign = 1) {
        if (sides[i] != NULL) {
            sides[i]->connections += sign * pool->budgeted;
            sides[i]->load += sign * pool->load;
        }
    }
    pool->host = host;
}

/* Whether its connections may finish what they are doing. */
static bool may_wind_down(const struct pool *pool, const struct host *before)
{
    if (pool->replica != NULL)
        return before->role == HOST_REPLICA || before->role == HOST_PRIMARY;
    return before->role == HOST_PRIMARY;
}

static void follow_cluster(struct pool *pool, bool is_new_cluster)
{
    const struct cluster *cluster = pool->key.database->cluster;
    struct host *before = pool->host, *host = wanted_host(pool);
    bool had_way = !pool->has_no_host, follows_roles = cluster != NULL && cluster->follows_roles;
    pool->has_no_host = follows_roles ? host == NULL || host->is_drained ||
                                            (pool->replica != NULL && host->role != HOST_REPLICA)
                                      : pool->replica != NULL;
    point_at(pool, host);
    if (follows_roles && !is_new_cluster && before != NULL && !may_wind_down(pool, before))
        pool->cut_at = clock_read();
    if (had_way && (pool->has_no_host || (host != before && !is_new_cluster)))
        pool->generation++;
    if (host != before || had_way == pool->has_no_host)
        pool_forget_failure(pool);
}

void pool_configure(struct pool *pool)
{
    pool->limits = config_pool_limits(registry.config, pool->key.database->entry, pool->key.user->name);
    pool->wait_timeout = configured()->query_wait_timeout;
    const struct config_rule *rule =
        pool->partition ? rules_find_pool(registry.config, pool->partition) : NULL;
    if (rule != NULL) {
        pool->limits.pool_size = rule->pool_size ? rule->pool_size : pool->limits.pool_size;
        pool->limits.query_timeout = rule->query_timeout ? rule->query_timeout : pool->limits.query_timeout;
        pool->limits.reserve_pool_size = 0;
        pool->wait_timeout = rule->query_wait_timeout ? rule->query_wait_timeout : pool->wait_timeout;
    }
    if (pool->home != pool)
        pool->limits.min_pool_size = 0;
    follow_cluster(pool, true);
}

void registry_follow_cluster(struct cluster *cluster)
{
    for (struct pool *pool = registry.pools; pool != NULL; pool = pool->hh.next) {
        if (pool->key.database->cluster != cluster)
            continue;
        follow_cluster(pool, false);
        pool_retry_now(pool);
        pool_call_lanes(pool);
    }
}

static bool same_text(const char *a, const char *b)
{
    return a != NULL && b != NULL ? strcmp(a, b) == 0 : a == b;
}

static struct pool *branch_new(struct pool *home, const char *partition, const char *replica)
{
    struct pool *pool = pool_new(home->key.database, home->key.user);
    pool->home = home;
    pool->partition = xstrdup(partition);
    pool->replica = xstrdup(replica);
    pool->key.branch = xasprintf("%s%s%s%s%s", home->key.database->name, partition ? "/" : "",
                                 partition ? partition : "", replica ? "@" : "", replica ? replica : "");
    registry_enter_pool(pool);
    home->holds++;
    pool->next_branch = home->next_branch;
    home->next_branch = pool;
    return pool;
}

struct pool *pool_branch_named(struct pool *home, const char *partition, const char *replica)
{
    pthread_mutex_lock(&registry.lock);
    struct pool *pool = home;
    while (pool != NULL && !(same_text(pool->partition, partition) && same_text(pool->replica, replica)))
        pool = pool->next_branch;
    if (pool == NULL)
        pool = branch_new(home, partition, replica);
    pthread_mutex_unlock(&registry.lock);
    return pool;
}

struct pool *pool_branch(struct pool *home, const char *partition, const struct host *replica)
{
    if (partition == NULL && replica == NULL)
        return home;
    for (struct pool *pool = home->next_branch; pool != NULL; pool = pool->next_branch) {
        if ((pool->replica ? pool->host == replica && replica != NULL : replica == NULL) &&
            same_text(pool->partition, partition))
            return pool;
    }
    char *label = replica ? xasprintf("%s:%d", replica->name, replica->port) : NULL;
    struct pool *pool = pool_branch_named(home, partition, label);
    free(label);
    return pool;
}

void pool_leave_home(struct pool *pool)
{
    if (pool->home == pool)
        return;
    struct pool *earlier = pool->home;
    while (earlier->next_branch != pool)
        earlier = earlier->next_branch;
    earlier->next_branch = pool->next_branch;
    pool->home->holds--;
}

void pool_change_load(struct pool *pool, int change)
{
    atomic_fetch_add_explicit(&pool->load, change, memory_order_relaxed);
    if (pool->host != NULL)
        atomic_fetch_add_explicit(&pool->host->load, change, memory_order_relaxed);
}
