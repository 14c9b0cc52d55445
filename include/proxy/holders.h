/* Who holds a server connection, and whether that is a leak. For the server's worker. */
#pragma once

#include "proxy/server.h"
#include "sql/redact.h"

/* A copy, which any thread may read. */
struct holder {
    uint64_t client_id;
    char pool[192];
    char user[CONFIG_MAX_USER_NAME + 1];
    char application_name[SQL_NAME_SIZE];
    struct address address;
    uint32_t backend_pid;
    const char *state;
    unsigned pins;
    uint64_t held_for;
    uint64_t idle_for;
    char statement[SQL_REDACTED_SIZE]; /* its last; empty if that is not known */
};

/* Returns false if no client has the server. Of a ride, this is the rider that the server works for. */
bool server_holder(const struct server *server, uint64_t now, struct holder *holder);
/* For qsort: the longest first. */
int holders_compare(const void *left, const void *right);
/* Its client has idled in a transaction, or has been pinned, for leak_detection_threshold. */
bool server_is_leaking(const struct server *server, uint64_t now);

/* The rest is the proxy's. */

/* Logs a leak, once for each transaction or pin. */
void holders_sweep(struct server *server, uint64_t now);
/* Has the control thread log the problem with the pool's longest holders, at most once a second. */
void holders_report(struct pool *pool, const char *problem);
