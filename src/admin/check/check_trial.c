/* One login through libpq, and the questions asked over it. */
#include "check_trial.h"

#include <poll.h>
#include <stdlib.h>

#include "cluster/libpq.h"
#include "util/clock.h"

/* If server_connect_timeout sets no limit. */
#define LONGEST_ATTEMPT SECONDS(15)

/* Superusers are exempt from all limits but max_connections. */
static const char facts_query[] =
    "SELECT pg_catalog.date_part('epoch', pg_catalog.pg_postmaster_start_time()) || ' ' ||"
    " pg_catalog.current_setting('port'), pg_catalog.pg_is_in_recovery(),"
    " pg_catalog.current_setting('max_connections'),"
    " (SELECT pg_catalog.sum(setting::int) FROM pg_catalog.pg_settings"
    "  WHERE name IN ('superuser_reserved_connections', 'reserved_connections')),"
    " CASE WHEN rolsuper THEN -1 ELSE rolconnlimit END, CASE WHEN rolsuper THEN -1 ELSE datconnlimit END"
    " FROM pg_catalog.pg_roles, pg_catalog.pg_database"
    " WHERE rolname = session_user AND datname = pg_catalog.current_database()";

struct attempt {
    struct trial *trial;
    PGconn *connection;
    uint64_t deadline;
};

static void conclude(struct trial *trial, enum trial_outcome outcome, const char *reason)
{
    trial->outcome = outcome;
    snprintf(trial->reason, sizeof trial->reason, "%s", reason);
}

static bool await(const struct attempt *attempt, short events)
{
    struct pollfd socket = {.fd = PQsocket(attempt->connection), .events = events};
    uint64_t left = clock_since(attempt->deadline, clock_read()) / MILLISECONDS(1);
    return poll(&socket, 1, left < INT32_MAX ? (int)left : INT32_MAX) > 0;
}

static void explain_failure(const struct attempt *attempt, const char *message)
{
    struct trial *trial = attempt->trial;
    const char *sqlstate = libpq_explain(message, trial->reason, sizeof trial->reason);
    snprintf(trial->sqlstate, sizeof trial->sqlstate, "%s", sqlstate ? sqlstate : "");
    /* libpq gives its own errors no code. */
    if (sqlstate != NULL || strstr(trial->reason, "authentication") || strstr(trial->reason, "binding"))
        trial->outcome = TRIAL_REFUSED;
    else if (PQconnectionNeedsPassword(attempt->connection))
        trial->outcome = TRIAL_NEEDS_PASSWORD;
    else if (strstr(trial->reason, "SSL") || strstr(trial->reason, "certificate"))
        trial->outcome = TRIAL_TLS_FAILED;
    else
        trial->outcome = TRIAL_UNREACHABLE;
}

static bool log_in(const struct attempt *attempt, const struct tls_loan *tls)
{
    const char *message = PQerrorMessage(attempt->connection);
    PostgresPollingStatusType status =
        PQstatus(attempt->connection) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
    while (status == PGRES_POLLING_READING || status == PGRES_POLLING_WRITING) {
        if (!await(attempt, status == PGRES_POLLING_READING ? POLLIN : POLLOUT)) {
            conclude(attempt->trial, TRIAL_SILENT, "no answer within server_connect_timeout");
            return false;
        }
        status = libpq_poll(attempt->connection, tls, attempt->trial->site->host, &message);
    }
    if (status != PGRES_POLLING_OK)
        explain_failure(attempt, message);
    return status == PGRES_POLLING_OK;
}

/* NULL if no answer came. `argument` may be NULL. */
static PGresult *ask(const struct attempt *attempt, const char *sql, const char *argument)
{
    PGconn *connection = attempt->connection;
    PGresult *answer = NULL;
    bool is_alive = PQsendQueryParams(connection, sql, argument != NULL, NULL, &argument, NULL, NULL, 0);
    while (is_alive) {
        if (PQisBusy(connection)) {
            is_alive = await(attempt, POLLIN) && PQconsumeInput(connection);
            continue;
        }
        PGresult *next = PQgetResult(connection);
        if (next == NULL)
            break;
        PQclear(answer);
        answer = next;
        /* These would come for ever. */
        is_alive = PQresultStatus(next) != PGRES_COPY_IN && PQresultStatus(next) != PGRES_COPY_OUT;
    }
    return answer;
}

static int number_at(const PGresult *row, int column)
{
    return (int)strtol(PQgetvalue(row, 0, column), NULL, 10);
}

static void learn_facts(const struct attempt *attempt)
{
    PGresult *row = ask(attempt, facts_query, NULL);
    struct server_facts *facts = &attempt->trial->facts;
    if (PQntuples(row) == 1) {
        *facts = (struct server_facts){
            .is_standby = PQgetvalue(row, 0, 1)[0] == 't',
            .max_connections = number_at(row, 2),
            .reserved = number_at(row, 3),
            .role_limit = number_at(row, 4),
            .database_limit = number_at(row, 5),
        };
        snprintf(facts->identity, sizeof facts->identity, "%s", PQgetvalue(row, 0, 0));
    }
    PQclear(row);
}

static void try_auth_query(const struct attempt *attempt)
{
    struct trial *trial = attempt->trial;
    PGresult *answer = ask(attempt, trial->auth_query, trial->user);
    const char *sqlstate = PQresultErrorField(answer, PG_DIAG_SQLSTATE);
    if (answer == NULL) {
        conclude(trial, TRIAL_AUTH_QUERY_FAILED, "no answer within server_connect_timeout");
    } else if (sqlstate != NULL) {
        snprintf(trial->sqlstate, sizeof trial->sqlstate, "%s", sqlstate);
        /* An error that is not about syntax, names or privileges may quote a secret that the query read. */
        bool is_harmless = strncmp(sqlstate, "42", 2) == 0 || strncmp(sqlstate, "3F", 2) == 0 ||
                           strncmp(sqlstate, "08", 2) == 0;
        conclude(trial, TRIAL_AUTH_QUERY_FAILED,
                 is_harmless ? PQresultErrorField(answer, PG_DIAG_MESSAGE_PRIMARY)
                             : "it ends in an error, whose text is in the server's log");
    } else if (PQresultStatus(answer) != PGRES_TUPLES_OK || PQnfields(answer) != 2) {
        conclude(trial, TRIAL_AUTH_QUERY_FAILED, "it does not give two columns");
    }
    PQclear(answer);
}

void trial_attempt(struct trial *trial, const struct config_settings *settings, const struct tls_loan *tls)
{
    const struct site *site = trial->site;
    struct libpq_target target = {
        .host = site->host,
        .address = site->address[0] ? site->address : NULL,
        .port = site->port,
        .user = trial->user,
        .password = secret_kind(trial->secret) == SECRET_PLAIN ? trial->secret : NULL,
        .dbname = trial->dbname,
        .application_name = "pgcarpool --check",
        .tls = tls,
        .keeps_role_defaults = trial->purpose != AS_MONITOR,
        .channel_binding = settings->server_channel_binding,
    };
    uint64_t timeout = settings->server_connect_timeout ? settings->server_connect_timeout : LONGEST_ATTEMPT;
    struct attempt attempt = {trial, libpq_start(&target), clock_read() + timeout};
    if (log_in(&attempt, tls)) {
        trial->outcome = TRIAL_PASSED;
        learn_facts(&attempt);
        if (trial->auth_query != NULL)
            try_auth_query(&attempt);
    }
    PQfinish(attempt.connection);
}
