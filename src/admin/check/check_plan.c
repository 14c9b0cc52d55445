/* Which logins a configuration calls for. */
#include <stdlib.h>

#include "check_trial.h"
#include "config/demand.h"
#include "util/buffer.h"

/* For the `*` entry, whose databases are not known. */
#define SOME_DATABASE "postgres"

struct plan {
    struct trials *trials;
    struct buffer items;
    const struct config_database *entry;
    unsigned users;
};

static struct site *site_at(struct trials *trials, const char *host, int port)
{
    char *label = xasprintf(strchr(host, ':') ? "[%s]:%d" : "%s:%d", host, port);
    struct site *site;
    HASH_FIND_STR(trials->sites, label, site);
    if (site != NULL) {
        free(label);
        return site;
    }
    site = xcalloc(1, sizeof *site);
    *site = (struct site){.label = label, .host = host, .port = port, .identity = ""};
    HASH_ADD_KEYPTR(hh, trials->sites, label, strlen(label), site);
    return site;
}

static void add_at(struct plan *plan, struct trial trial, const char *host, int port)
{
    trial.entry = plan->entry;
    trial.site = site_at(plan->trials, host ? host : "", port);
    buffer_append(&plan->items, &trial, sizeof trial);
}

static void add_on_each_host(struct plan *plan, struct trial trial, const struct config_database *target)
{
    if (trial.dbname == NULL)
        trial.dbname = target->dbname ? target->dbname : SOME_DATABASE;
    for (size_t i = 0; i < target->hosts.count; i++)
        add_at(plan, trial, target->hosts.names[i], target->port);
    for (size_t i = 0; i < target->members.count; i++)
        add_at(plan, trial, target->members.items[i].name, target->members.items[i].port);
    if (target->hosts.count + target->members.count == 0)
        add_at(plan, trial, plan->trials->config->settings.unix_socket_dir, target->port);
}

static const char *secret_for(const struct config *config, const struct config_database *entry,
                              const char *user)
{
    bool is_forced = entry->user != NULL && strcmp(entry->user, user) == 0;
    return is_forced && entry->password != NULL ? entry->password : config_secret(config, user);
}

static void add_pool_user(void *context, const char *user)
{
    struct plan *plan = context;
    if (++plan->users > MAX_TRIED_USERS) {
        plan->trials->omits_users = true;
        return;
    }
    struct trial trial = {.purpose = AS_ANYBODY, .user = "pgcarpool"};
    if (user != NULL)
        trial = (struct trial){.purpose = plan->entry->user ? AS_FORCED_USER : AS_LISTED_USER,
                               .user = user,
                               .secret = secret_for(plan->trials->config, plan->entry, user)};
    add_on_each_host(plan, trial, plan->entry);
}

static void add_auth_query(struct plan *plan)
{
    const struct config *config = plan->trials->config;
    struct auth_source source = config_auth_source(config, plan->entry);
    if (source.user == NULL)
        return;
    const struct config_database *target =
        source.dbname ? config_database(config, source.dbname) : plan->entry;
    target = target ? target : config->fallback;
    if (target == NULL)
        return;
    add_on_each_host(plan,
                     (struct trial){.purpose = AS_AUTH_USER,
                                    .dbname = target->dbname ? target->dbname : source.dbname,
                                    .user = source.user,
                                    .secret = secret_for(config, target, source.user),
                                    .auth_query = source.query ? source.query : ""},
                     target);
}

static void add_entry(struct plan *plan, const struct config_database *entry)
{
    plan->entry = entry;
    plan->users = 0;
    config_each_pool_user(plan->trials->config, entry, add_pool_user, plan);
    add_auth_query(plan);
    struct monitoring monitoring = config_monitoring(plan->trials->config, entry);
    if (entry->members.count > 0 || monitoring.budget.amount > 0)
        add_on_each_host(plan,
                         (struct trial){.purpose = AS_MONITOR,
                                        .dbname = monitoring.dbname,
                                        .user = monitoring.user,
                                        .secret = monitoring.password},
                         entry);
}

struct trials trials_plan(const struct config *config)
{
    struct trials trials = {.config = config};
    struct plan plan = {.trials = &trials};
    for (const struct config_database *entry = NULL; (entry = config_next_database(config, entry)) != NULL;)
        add_entry(&plan, entry);
    if (config->fallback != NULL)
        add_entry(&plan, config->fallback);
    trials.items = BUFFER_ITEMS(&plan.items, struct trial);
    trials.count = BUFFER_COUNT(&plan.items, struct trial);
    for (size_t i = trials.count; i-- > 0;)
        trials.items[i].site->first = &trials.items[i];
    return trials;
}

void trials_free(struct trials *trials)
{
    for (struct site *site; (site = trials->sites) != NULL; free(site)) {
        HASH_REMOVE(trials->sites, site);
        free(site->label);
    }
    free(trials->items);
}
