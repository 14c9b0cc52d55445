/* The logins that a check tries, and what comes of them. */
#pragma once

#include "auth/secret.h"
#include "net/address.h"
#include "net/tls_loan.h"

enum {
    REASON_SIZE = 256,
    MAX_TRIED_USERS = 20, /* of auth_file, for each entry */
};

enum trial_outcome {
    TRIAL_SKIPPED, /* another has found that its site cannot be reached */
    TRIAL_NO_ADDRESS,
    TRIAL_UNREACHABLE,
    TRIAL_SILENT,
    TRIAL_TLS_FAILED,
    TRIAL_NEEDS_PASSWORD, /* this and the rest have reached a server */
    TRIAL_REFUSED,
    TRIAL_AUTH_QUERY_FAILED,
    TRIAL_PASSED,
};

/* A host and a port. */
struct site {
    UT_hash_handle hh;
    char *label;
    const char *host;
    int port;
    char address[ADDRESS_TEXT_SIZE]; /* empty for a Unix socket */
    struct trial *first;
    const char *identity; /* as in struct server_facts */
};

/* What a server says of itself and of the login. Only for one that has passed, and then not always. */
struct server_facts {
    char identity[48]; /* the same under any name of the host; empty if nothing is known */
    bool is_standby;
    int max_connections;
    int reserved;
    int role_limit; /* these two are -1 for none */
    int database_limit;
};

struct trial {
    enum purpose_of_trial {
        AS_FORCED_USER,
        AS_LISTED_USER,
        AS_ANYBODY, /* no user is known beforehand */
        AS_AUTH_USER,
        AS_MONITOR,
    } purpose;
    const struct config_database *entry;
    struct site *site;
    const char *dbname;
    const char *user;
    const char *secret;
    const char *auth_query;

    enum trial_outcome outcome;
    char sqlstate[6];
    char reason[REASON_SIZE];
    struct server_facts facts;
};

/* Those of one entry are next to each other. */
struct trials {
    const struct config *config;
    struct trial *items;
    size_t count;
    struct site *sites;
    bool omits_users;
};

struct trials trials_plan(const struct config *config);
void trials_free(struct trials *trials);
void trials_run(struct trials *trials);
/* For any thread. Blocks for at most server_connect_timeout. */
void trial_attempt(struct trial *trial, const struct config_settings *settings, const struct tls_loan *tls);
