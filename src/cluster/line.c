#include "line.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cluster/cluster.h"
#include "net/worker.h"

struct line {
    PGconn *connection;
    const struct line_events *events;
    void *owner;
    char *host;
    struct tls_loan tls;
    uv_poll_t *poll;
    /* A copy, as libpq may close its own in any call, and another thread may then get that number. */
    int polled_fd;
    struct task late_failure;
    PGresult *result;
    bool is_open;
    bool is_asking;
};

static void on_ready(uv_poll_t *poll, int status, int events);

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static void stop_polling(struct line *line)
{
    if (line->poll == NULL)
        return;
    uv_close((uv_handle_t *)line->poll, free_handle);
    close(line->polled_fd);
    line->poll = NULL;
}

static void poll_for(struct line *line, int events)
{
    if (line->poll == NULL) {
        line->poll = xmalloc(sizeof *line->poll);
        line->polled_fd = fcntl(PQsocket(line->connection), F_DUPFD_CLOEXEC, 0);
        if (line->polled_fd < 0 || uv_poll_init(worker_loop(), line->poll, line->polled_fd) != 0) {
            if (line->polled_fd >= 0)
                close(line->polled_fd);
            free(line->poll);
            line->poll = NULL;
            worker_defer(&line->late_failure);
            return;
        }
        line->poll->data = line;
    }
    uv_poll_start(line->poll, events, on_ready);
}

static enum failure classify(const struct line *line, const char *message, const char *sqlstate)
{
    if (sqlstate != NULL && strncmp(sqlstate, "57P03", strlen("57P03")) == 0)
        return FAILURE_CLOSED;
    if (sqlstate != NULL)
        return strncmp(sqlstate, "57P", strlen("57P")) == 0 ? FAILURE_BROKEN : FAILURE_REJECTED;
    /* With a host that cannot prove who it is, nothing but the monitor's next login is at stake. */
    bool has_answered = PQconnectionNeedsPassword(line->connection) ||
                        strstr(message, "certificate") != NULL || strstr(message, "channel binding") != NULL;
    return has_answered && !line->is_open ? FAILURE_REJECTED : FAILURE_BROKEN;
}

static void fail(struct line *line, const char *message)
{
    char reason[HOST_ERROR_SIZE];
    const char *sqlstate = libpq_explain(message, reason, sizeof reason);
    stop_polling(line);
    line->events->failed(line->owner, line, classify(line, message, sqlstate), reason);
}

static void on_late_failure(struct task *task)
{
    struct line *line = CONTAINER_OF(task, struct line, late_failure);
    fail(line, PQerrorMessage(line->connection));
}

static void continue_opening(struct line *line)
{
    /* libpq may replace its socket at any step. */
    stop_polling(line);
    const char *message;
    PostgresPollingStatusType status = libpq_poll(line->connection, &line->tls, line->host, &message);
    if (status == PGRES_POLLING_FAILED) {
        fail(line, message);
    } else if (status != PGRES_POLLING_OK) {
        poll_for(line, status == PGRES_POLLING_READING ? UV_READABLE : UV_WRITABLE);
    } else {
        line->is_open = true;
        PQsetnonblocking(line->connection, 1);
        poll_for(line, UV_READABLE);
        line->events->opened(line->owner, line);
    }
}

/* Returns whether that was all. */
static bool collect_results(struct line *line)
{
    while (!PQisBusy(line->connection)) {
        PGresult *result = PQgetResult(line->connection);
        if (result == NULL)
            return true;
        PQclear(line->result);
        line->result = result;
    }
    return false;
}

static void receive(struct line *line)
{
    if (!PQconsumeInput(line->connection)) {
        fail(line, PQerrorMessage(line->connection));
        return;
    }
    bool is_complete = collect_results(line);
    if (line->result != NULL && PQresultStatus(line->result) == PGRES_FATAL_ERROR) {
        fail(line, PQresultErrorMessage(line->result));
    } else if (is_complete && line->is_asking) {
        PGresult *result = line->result;
        line->result = NULL;
        line->is_asking = false;
        line->events->answered(line->owner, line, result);
        PQclear(result);
    }
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct line *line = poll->data;
    if (!line->is_open) {
        continue_opening(line);
        return;
    }
    /* libuv stops polling on an error, which libpq may get to only after the input before it. */
    if (status != 0)
        poll_for(line, UV_READABLE);
    receive(line);
}

struct line *line_open(const struct libpq_target *target, const struct line_events *events, void *owner)
{
    struct line *line = xmalloc(sizeof *line);
    *line = (struct line){.connection = libpq_start(target),
                          .events = events,
                          .owner = owner,
                          .host = xstrdup(target->host),
                          .tls = tls_loan_copy(target->tls)};
    task_init(&line->late_failure, on_late_failure);
    if (PQstatus(line->connection) == CONNECTION_BAD)
        worker_defer(&line->late_failure);
    else
        poll_for(line, UV_WRITABLE);
    return line;
}

/* One small request at a time always fits the socket's buffer. */
static void note_sent(struct line *line, bool is_sent)
{
    line->is_asking = true;
    if (is_sent)
        return;
    stop_polling(line);
    worker_defer(&line->late_failure);
}

void line_send(struct line *line, const char *sql)
{
    note_sent(line, PQsendQuery(line->connection, sql));
}

void line_run_prepared(struct line *line, const char *name)
{
    note_sent(line, PQsendQueryPrepared(line->connection, name, 0, NULL, NULL, NULL, 0));
}

bool line_has_input(const struct line *line)
{
    return line != NULL && poll(&(struct pollfd){PQsocket(line->connection), POLLIN}, 1, 0) > 0;
}

void line_close(struct line *line)
{
    if (line == NULL)
        return;
    stop_polling(line);
    list_remove(&line->late_failure.link);
    PQclear(line->result);
    PQfinish(line->connection);
    tls_loan_return(&line->tls);
    free(line->host);
    free(line);
}
