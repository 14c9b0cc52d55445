#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "hba_rules.h"

/* A dual-stack socket, as systemd passes by default, shows an IPv4 client as ::ffff:a.b.c.d. It then has an
 * address in both families. */
struct origin {
    enum transport transport;
    bool has_ipv4;
    bool has_ipv6;
    union ip ipv4;
    union ip ipv6;
};

static struct origin origin_of(const struct hba_login *login)
{
    static const uint8_t mapped_prefix[12] = {[10] = 0xFF, 0xFF};
    if (login->family == AF_UNIX)
        return (struct origin){OVER_UNIX_SOCKET};

    struct origin origin = {login->encrypted ? OVER_TLS : OVER_PLAIN_TCP};
    origin.has_ipv6 = login->family == AF_INET6;
    origin.has_ipv4 = !origin.has_ipv6 || memcmp(login->ip, mapped_prefix, sizeof mapped_prefix) == 0;
    if (origin.has_ipv6)
        memcpy(origin.ipv6.bytes, login->ip, sizeof(struct in6_addr));
    if (origin.has_ipv4)
        memcpy(origin.ipv4.bytes, login->ip + (origin.has_ipv6 ? sizeof mapped_prefix : 0),
               sizeof(struct in_addr));
    return origin;
}

static bool in_network(const struct hba_rule *rule, const union ip *ip)
{
    return (ip->words[0] & rule->mask.words[0]) == rule->network.words[0] &&
           (ip->words[1] & rule->mask.words[1]) == rule->network.words[1];
}

static bool covers(const struct hba_rule *rule, const struct origin *origin)
{
    if ((rule->transports & origin->transport) == 0)
        return false;
    if (rule->family == AF_INET)
        return origin->has_ipv4 && in_network(rule, &origin->ipv4);
    return rule->family == AF_UNSPEC || (origin->has_ipv6 && in_network(rule, &origin->ipv6));
}

const struct hba_method *hba_match(const struct config *config, const struct hba_login *login)
{
    const struct hba_rules *rules = config->hba;
    if (rules == NULL)
        return NULL;
    const char *database = login->physical_replication ? NULL : login->database;
    bool same_as_user = database != NULL && strcmp(database, login->user) == 0;
    bool *databases = column_match(&rules->databases, database, same_as_user);
    bool *users = column_match(&rules->users, login->user, false);
    struct origin origin = origin_of(login);

    const struct hba_method *method = NULL;
    for (size_t i = 0; i < rules->count && method == NULL; i++) {
        const struct hba_rule *rule = &rules->rules[i];
        if (databases[rule->databases] && users[rule->users] && covers(rule, &origin))
            method = &rule->method;
    }
    free(databases);
    free(users);
    return method;
}

bool hba_has_method(const struct config *config, enum auth_type type)
{
    for (size_t i = 0; config->hba != NULL && i < config->hba->count; i++) {
        if (config->hba->rules[i].method.type == type)
            return true;
    }
    return false;
}
