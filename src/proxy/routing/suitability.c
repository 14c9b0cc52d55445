/* What may go to a replica. */
#include <strings.h>

#include "query/judge.h"
#include "query/request.h"
#include "route_internal.h"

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

bool route_goes_to_replicas(const struct client *client, const struct config_rule *rule, struct bytes text)
{
    enum rule_target target = rule ? rule->target : TARGET_DEFAULT;
    const struct database *database = client_database(client);
    if (cluster_of(database) == NULL || target == TARGET_PRIMARY ||
        (target == TARGET_DEFAULT && database->routing.read_routing != READS_ON_REPLICAS))
        return false;
    return suits_replica(client, target != TARGET_DEFAULT) &&
           !sql_hint_has(sql_hint(text, client->dialect), "primary");
}
