#include "choices.h"

#include <assert.h>

static_assert(sizeof(enum pool_mode) == sizeof(int), "enum fields are read and written as int");

static const char *const pool_modes[] = {
    [POOL_SESSION] = "session",
    [POOL_TRANSACTION] = "transaction",
    [POOL_STATEMENT] = "statement",
};

static const char *const auth_types[] = {
    [AUTH_ANY] = "any",
    [AUTH_TRUST] = "trust",
    [AUTH_PLAIN] = "plain",
    [AUTH_MD5] = "md5",
    [AUTH_SCRAM] = "scram-sha-256",
    [AUTH_CERT] = "cert",
    [AUTH_HBA] = "hba",
    [AUTH_LDAP] = "ldap",
    [AUTH_PAM] = "pam",
    [AUTH_PASSTHROUGH] = "passthrough",
    [AUTH_PEER] = "peer",
    [AUTH_REJECT] = "reject",
    [AUTH_OWN_UID] = "own-uid",
};

static const char *const sslmodes[] = {
    [SSLMODE_DISABLE] = "disable", [SSLMODE_ALLOW] = "allow",         [SSLMODE_PREFER] = "prefer",
    [SSLMODE_REQUIRE] = "require", [SSLMODE_VERIFY_CA] = "verify-ca", [SSLMODE_VERIFY_FULL] = "verify-full",
};

static const char *const bindings[] = {
    [BINDING_DISABLE] = "disable",
    [BINDING_PREFER] = "prefer",
    [BINDING_REQUIRE] = "require",
};

static const char *const sizings[] = {
    [SIZING_FIXED] = "fixed",
    [SIZING_ADAPTIVE] = "adaptive",
};

static const char *const balances[] = {
    [BALANCE_ROUND_ROBIN] = "round-robin",
    [BALANCE_DISABLE] = "disable",
};

static const char *const routings[] = {
    [READS_ON_PRIMARY] = "primary",
    [READS_ON_REPLICAS] = "replicas",
};

static const char *const consistencies[] = {
    [CONSISTENCY_GLOBAL] = "global",
    [CONSISTENCY_CLIENT] = "client",
    [CONSISTENCY_EVENTUAL] = "eventual",
};

static const char *const log_formats[] = {
    [LOG_AS_TEXT] = "text",
    [LOG_AS_JSON] = "json",
};

const struct choices *choices_of(const struct key *key)
{
    static const struct choices by_type[] = {
        [TYPE_POOL_MODE] = {pool_modes, COUNT_OF(pool_modes)},
        [TYPE_AUTH_TYPE] = {auth_types, AUTH_PEER},
        [TYPE_SSLMODE] = {sslmodes, COUNT_OF(sslmodes)},
        [TYPE_BINDING] = {bindings, COUNT_OF(bindings)},
        [TYPE_ROUTING] = {routings, COUNT_OF(routings)},
        [TYPE_CONSISTENCY] = {consistencies, COUNT_OF(consistencies)},
        [TYPE_LOG_FORMAT] = {log_formats, COUNT_OF(log_formats)},
        [TYPE_SIZING] = {sizings, COUNT_OF(sizings)},
        [TYPE_BALANCE] = {balances, COUNT_OF(balances)},
    };
    return by_type[key->type].names != NULL ? &by_type[key->type] : NULL;
}

const char *pool_mode_name(enum pool_mode mode)
{
    return pool_modes[mode];
}

const char *auth_type_name(enum auth_type type)
{
    return auth_types[type];
}

const char *load_balance_name(enum load_balance balance)
{
    return balances[balance];
}

const char *channel_binding_name(enum channel_binding binding)
{
    return bindings[binding];
}
