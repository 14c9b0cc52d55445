#include "check_limits.h"

#include <sys/resource.h>

#include "admin/control.h"
#include "config/demand.h"

enum scope {
    OF_SERVER,
    OF_ROLE,
    OF_DATABASE,
};

static bool is_of_pool(const struct trial *trial)
{
    return trial->purpose < AS_AUTH_USER;
}

static const char *identity_of(const struct trial *trial)
{
    return trial->facts.identity[0] ? trial->facts.identity : trial->site->identity;
}

static bool on_same_server(const struct trial *a, const struct trial *b, enum scope scope)
{
    return strcmp(identity_of(a), identity_of(b)) == 0 &&
           (scope != OF_DATABASE || strcmp(a->dbname, b->dbname) == 0);
}

/* -1 for none. */
static int limit_of(const struct trial *trial, enum scope scope)
{
    const struct server_facts *facts = &trial->facts;
    if (facts->identity[0] == '\0')
        return -1;
    return scope == OF_SERVER ? facts->max_connections - facts->reserved
           : scope == OF_ROLE ? facts->role_limit
                              : facts->database_limit;
}

static bool is_first_under_limit(const struct trials *trials, const struct trial *trial, enum scope scope)
{
    for (const struct trial *earlier = trials->items; earlier < trial; earlier++) {
        if (limit_of(earlier, scope) >= 0 && on_same_server(earlier, trial, scope) &&
            (scope != OF_ROLE || strcmp(earlier->user, trial->user) == 0))
            return false;
    }
    return true;
}

static long long most_under_limit(const struct trials *trials, const struct trial *witness, enum scope scope)
{
    const struct config *config = trials->config;
    const struct config_database *added = NULL;
    struct demand demand = {0};
    for (const struct trial *trial = trials->items; trial < trials->items + trials->count; trial++) {
        if (trial->entry == added || !is_of_pool(trial) || !on_same_server(trial, witness, scope) ||
            (scope == OF_ROLE && strcmp(trial->user, witness->user) != 0))
            continue;
        added = trial->entry;
        struct pool_limits limits = config_pool_limits(config, added, trial->user);
        if (scope == OF_ROLE)
            demand_add(&demand, added->name, trial->user, &limits);
        else
            demand_add_entry(&demand, config, added);
    }
    long long most = demand_most(&demand);
    demand_free(&demand);
    struct connection_budget budget = config_monitoring(config, witness->entry).budget;
    long long allowed =
        budget.is_percent ? witness->facts.max_connections * budget.amount / 100 : budget.amount;
    return budget.amount > 0 && allowed < most ? allowed : most;
}

static void check_limit(struct findings *findings, const struct trials *trials, const struct trial *trial,
                        enum scope scope)
{
    int limit = limit_of(trial, scope);
    if (limit < 0 || !is_first_under_limit(trials, trial, scope))
        return;
    long long most = most_under_limit(trials, trial, scope);
    char amount[24];
    snprintf(amount, sizeof amount, most == DEMAND_UNLIMITED ? "any number of" : "%lld", most);
    const char *site = trial->site->label;
    if (scope == OF_SERVER)
        finding(
            findings, most > limit ? FINDING_WARNING : FINDING_OK,
            most > limit ? "Lower pool_size, set max_db_connections or connection_budget, or raise the "
                           "server's max_connections."
                         : NULL,
            "%s: full pools would take %s connections, and the server allows %d (max_connections %d, less "
            "%d reserved)",
            site, amount, limit, trial->facts.max_connections, trial->facts.reserved);
    else if (most > limit && scope == OF_ROLE)
        finding(findings, FINDING_WARNING, "Set max_user_connections, or raise the role's CONNECTION LIMIT.",
                "%s: full pools would take %s connections, and role %s may have %d", site, amount,
                trial->user, limit);
    else if (most > limit)
        finding(findings, FINDING_WARNING,
                "Set max_db_connections, or raise the database's CONNECTION LIMIT.",
                "%s: full pools would take %s connections, and database %s may have %d", site, amount,
                trial->dbname, limit);
}

void check_limits(struct findings *findings, const struct trials *trials)
{
    for (size_t i = 0; i < trials->count; i++) {
        if (trials->items[i].facts.identity[0] != '\0')
            trials->items[i].site->identity = trials->items[i].facts.identity;
    }
    for (size_t i = 0; i < trials->count; i++) {
        for (enum scope scope = OF_SERVER; scope <= OF_DATABASE; scope++)
            check_limit(findings, trials, &trials->items[i], scope);
    }
    struct rlimit descriptors;
    long long expected = control_expected_descriptors(trials->config);
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0 && descriptors.rlim_max < (rlim_t)expected)
        finding(
            findings, FINDING_WARNING,
            "Raise the limit (LimitNOFILE in a systemd unit, ulimit -n in a shell), or lower "
            "max_client_conn.",
            "max_client_conn clients and full pools would take %lld file descriptors, and this process may "
            "have %llu",
            expected, (unsigned long long)descriptors.rlim_max);
}
