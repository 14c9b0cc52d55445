/* Opening a libpq connection as the pools open theirs: under the server_tls_ settings, and with nothing from
 * the home directory. For any thread. */
#pragma once

#include <libpq-fe.h>

#include "net/tls_loan.h"

struct libpq_target {
    const char *host;
    const char *address; /* numeric; NULL for a Unix socket. Without it, libpq blocks to look up a name. */
    int port;
    const char *user;
    const char *password; /* may be NULL */
    const char *dbname;
    const char *application_name;
    const struct tls_loan *tls;
    enum channel_binding channel_binding;
    bool keeps_role_defaults; /* as a pool's connection does; the monitor has settings of its own */
};

/* The pools take nothing from libpq's environment variables. Call this before there are threads. */
void libpq_clear_environment(void);
/* In place of PQconnectStartParams. Error messages are verbose, and notices are dropped. */
PGconn *libpq_start(const struct libpq_target *target);
/* In place of PQconnectPoll, with the target's `tls` and `host`. On failure it sets `message`. */
PostgresPollingStatusType libpq_poll(PGconn *connection, const struct tls_loan *tls, const char *host,
                                     const char **message);
/* Copies the gist of a verbose error message, on one line. Returns its SQLSTATE, unterminated, or NULL. */
const char *libpq_explain(const char *message, char *reason, size_t size);
