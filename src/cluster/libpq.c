#include "cluster/libpq.h"

#include <stdlib.h>
#include <string.h>

/* Keeps libpq from using the files in the home directory, which the pools know nothing of, and from asking
 * the name service where that is, which can block. */
#define NO_FILE "/nonexistent/file"
/* A role's own defaults must not disturb the monitor. */
#define SESSION_OPTIONS                                                                      \
    "-c search_path=pg_catalog -c synchronous_commit=off -c jit=off -c statement_timeout=0 " \
    "-c default_transaction_isolation=read\\ committed"

enum {
    SQLSTATE_LENGTH = 5
};

void libpq_clear_environment(void)
{
    PQconninfoOption *options = PQconninfoParse("", NULL);
    for (const PQconninfoOption *option = options; option != NULL && option->keyword != NULL; option++) {
        if (option->envvar != NULL)
            unsetenv(option->envvar);
    }
    PQconninfoFree(options);
}

static void ignore_notice(void *context, const char *message)
{
    (void)context, (void)message;
}

/* The loan does the verifying. */
static const char *libpq_sslmode(const struct tls_loan *tls)
{
    return tls->context == NULL ? "disable" : tls->mode >= SSLMODE_REQUIRE ? "require" : "prefer";
}

PGconn *libpq_start(const struct libpq_target *target)
{
    char port[16];
    snprintf(port, sizeof port, "%d", target->port);
    const char *options[][2] = {
        {"host", target->host},
        {"hostaddr", target->address},
        {"port", port},
        {"user", target->user},
        {"password", target->password},
        {"dbname", target->dbname},
        {"application_name", target->application_name},
        {"options", target->keeps_role_defaults ? NULL : SESSION_OPTIONS},
        {"channel_binding", channel_binding_name(target->channel_binding)},
        {"target_session_attrs", "any"},
        {"gssencmode", "disable"},
        {"sslmode", libpq_sslmode(target->tls)},
        {"passfile", NO_FILE},
        {"sslcert", NO_FILE},
        {"sslkey", NO_FILE},
        {"sslrootcert", NO_FILE},
        {"sslcrl", NO_FILE},
    };
    const char *keywords[COUNT_OF(options) + 1] = {0}, *values[COUNT_OF(options) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        keywords[i] = options[i][0];
        values[i] = options[i][1];
    }
    PGconn *connection = PQconnectStartParams(keywords, values, 0);
    PQsetErrorVerbosity(connection, PQERRORS_VERBOSE);
    PQsetNoticeProcessor(connection, ignore_notice, NULL);
    return connection;
}

PostgresPollingStatusType libpq_poll(PGconn *connection, const struct tls_loan *tls, const char *host,
                                     const char **message)
{
    bool has_tried_tls = PQsslInUse(connection);
    tls_lend_begin(tls, host);
    PostgresPollingStatusType status = PQconnectPoll(connection);
    has_tried_tls |= tls_lend_end();
    *message = PQerrorMessage(connection);
    if (status == PGRES_POLLING_FAILED)
        return status;
    /* Under "prefer", libpq answers a failed handshake or login with another attempt in the clear. */
    if (!PQsslInUse(connection))
        return has_tried_tls ? PGRES_POLLING_FAILED : status;
    const void *ssl = PQsslStruct(connection, "OpenSSL");
    if (ssl != NULL && tls_loan_governs(tls, ssl))
        return status;
    *message = "libpq does not use the same OpenSSL as pgcarpool";
    return PGRES_POLLING_FAILED;
}

/* libpq tells the SQLSTATE of a failed login only in the text of a verbose message: "FATAL:  53300: ...". */
static const char *find_sqlstate(const char *message)
{
    for (const char *at = message; (at = strstr(at, ":  ")) != NULL;) {
        at += strlen(":  ");
        if (strspn(at, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ") == SQLSTATE_LENGTH &&
            at[SQLSTATE_LENGTH] == ':')
            return at;
    }
    return NULL;
}

const char *libpq_explain(const char *message, char *reason, size_t size)
{
    const char *sqlstate = find_sqlstate(message), *after_address = strstr(message, " failed: ");
    const char *text = sqlstate        ? sqlstate + SQLSTATE_LENGTH + strlen(":")
                       : after_address ? after_address + strlen(" failed:")
                                       : message;
    text += strspn(text, " ");
    if (*text == '\0')
        text = "the connection is unusable";
    snprintf(reason, size, "%.*s", (int)strcspn(text, "\n"), text);
    return sqlstate;
}
