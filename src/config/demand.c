#include "config/demand.h"

#include <stdlib.h>
#include <sys/param.h>

/* Pools that share a limit. */
struct demand_group {
    UT_hash_handle hh;
    long long wanted;
    long long limit;
};

static long long or_unlimited(int limit)
{
    return limit > 0 ? limit : DEMAND_UNLIMITED;
}

static void add_to_group(struct demand_group **groups, const char *name, long long wanted, long long limit)
{
    struct demand_group *group;
    HASH_FIND_STR(*groups, name, group);
    if (group == NULL) {
        group = xcalloc(1, sizeof *group);
        group->limit = limit;
        HASH_ADD_KEYPTR(hh, *groups, name, strlen(name), group);
    }
    group->wanted = MIN(group->wanted + wanted, group->limit);
}

void demand_add(struct demand *demand, const char *database, const char *user,
                const struct pool_limits *limits)
{
    long long per_database = or_unlimited(limits->max_db_connections);
    long long per_user = or_unlimited(user ? limits->max_user_connections : 0);
    long long wanted = MIN(or_unlimited(limits->pool_size) + limits->reserve_pool_size, per_database);
    wanted = MIN(wanted, or_unlimited(limits->max_user_connections));
    add_to_group(&demand->databases, database, wanted, per_database);
    add_to_group(&demand->users, user ? user : "", wanted, per_user);
}

static long long sum_of(const struct demand_group *groups)
{
    long long sum = 0;
    for (const struct demand_group *group = groups; group != NULL; group = group->hh.next)
        sum = MIN(sum + group->wanted, DEMAND_UNLIMITED);
    return sum;
}

long long demand_most(const struct demand *demand)
{
    long long by_database = sum_of(demand->databases), by_user = sum_of(demand->users);
    return MIN(by_database, by_user);
}

void demand_free(struct demand *demand)
{
    HASH_FREE_ALL(demand->databases, free);
    HASH_FREE_ALL(demand->users, free);
}

/* The pools that a configuration foresees */

struct user_walk {
    const struct config *config;
    void (*visit)(void *context, const char *user);
    void *context;
    bool found_any;
};

static void visit_pool_user(void *context, const char *name)
{
    struct user_walk *walk = context;
    const struct config_user *user = config_user(walk->config, name);
    bool is_repeat = user != NULL && user->name != name;
    if (is_repeat || config_lists_console_user(walk->config, name))
        return;
    walk->found_any = true;
    walk->visit(walk->context, name);
}

void config_each_pool_user(const struct config *config, const struct config_database *entry,
                           void (*visit)(void *context, const char *user), void *context)
{
    struct user_walk walk = {config, visit, context};
    if (entry->user == NULL)
        config_each_user_name(config, visit_pool_user, &walk);
    if (!walk.found_any)
        visit(context, entry->user);
}

struct addition {
    struct demand *demand;
    const struct config *config;
    const struct config_database *entry;
};

static void add_pool(void *context, const char *user)
{
    const struct addition *to = context;
    struct pool_limits limits = config_pool_limits(to->config, to->entry, user);
    demand_add(to->demand, to->entry->name, user, &limits);
}

void demand_add_entry(struct demand *demand, const struct config *config, const struct config_database *entry)
{
    config_each_pool_user(config, entry, add_pool, &(struct addition){demand, config, entry});
}
