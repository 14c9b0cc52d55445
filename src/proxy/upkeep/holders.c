#include "proxy/holders.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "pool/meter.h"
#include "query/exchange.h"
#include "query/relay.h"
#include "query/request.h"

#define REPORT_INTERVAL SECONDS(1)

enum {
    REPORTED_HOLDERS = 3,
    LOGGED_STATEMENT_SIZE = 300,
};

/* Of a client that owes its server the next move, or 0. */
static uint64_t idle_since(const struct server *server)
{
    const struct client *client = server->client;
    if (client->state == CLIENT_IDLE)
        return MAX(client->active_at, server->assigned_at);
    if (client->state != CLIENT_ACTIVE || server->state != SERVER_READY ||
        (server->replies.count > 0 && !server->unflushed && !replies_await_copy_data(&server->replies)))
        return 0;
    return MAX(client->request_at, MAX(server->seat.heard_at, client->exchange->linked_at));
}

bool server_is_leaking(const struct server *server, uint64_t now)
{
    const struct client *client = server->client;
    uint64_t threshold = configured()->leak_detection_threshold;
    if (client == NULL || client->login != NULL)
        return false;
    if (server->pins != 0 && clock_expired(now, server->pinned_at, threshold))
        return true;
    uint64_t since = client->state == CLIENT_ACTIVE ? idle_since(server) : 0;
    return since != 0 && clock_expired(now, since, threshold);
}

static const char *state_of(const struct server *server)
{
    const struct client *client = server->client;
    if (client->state == CLIENT_TUNNEL)
        return "replication";
    if (idle_since(server) == 0)
        return "active";
    if (client->state == CLIENT_IDLE)
        return server->pins != 0 ? "pinned" : "idle";
    return server->replies.status == 'E' ? "idle in transaction (aborted)" : "idle in transaction";
}

static const struct client *first_rider(const struct server *server)
{
    for (uint32_t i = 0; server->ride.open && i < server->replies.count; i++) {
        const struct owed *entry = replies_at(&server->replies, i);
        if (entry->purpose == FOR_RIDER && entry->subject != NULL)
            return entry->subject;
    }
    return NULL;
}

static void describe_hold(const struct server *server, uint64_t now, struct holder *holder)
{
    /* A BEGIN that the pooler has answered reaches the server as the pooler's own. */
    const char *otherwise = server->replies.status == 'T' ? "BEGIN" : "";
    uint64_t since = idle_since(server);
    holder->state = state_of(server);
    holder->held_for = clock_since(now, server->assigned_at ? server->assigned_at : server->seat.opened_at);
    holder->idle_for = since ? clock_since(now, since) : 0;
    snprintf(holder->statement, sizeof holder->statement, "%s",
             server->usage.last ? server->usage.last->text : otherwise);
}

bool server_holder(const struct server *server, uint64_t now, struct holder *holder)
{
    const struct client *client = server->client ? server->client : first_rider(server);
    if (client == NULL || client->login != NULL || client->state == CLIENT_MOVING)
        return false;
    *holder = (struct holder){
        .client_id = client->id, .address = client->remote, .backend_pid = server->pid, .pins = server->pins};
    const char *application = settings_get(client->reported, APPLICATION_NAME);
    snprintf(holder->pool, sizeof holder->pool, "%s", pool_name(server_pool(server)));
    snprintf(holder->user, sizeof holder->user, "%s", client_user_name(client));
    snprintf(holder->application_name, sizeof holder->application_name, "%s", application ? application : "");
    if (client == server->client) {
        describe_hold(server, now, holder);
    } else {
        holder->state = "riding";
        holder->held_for = clock_since(now, client->exchange->linked_at);
        sql_redact(request_text(client), client->dialect, holder->statement);
    }
    return true;
}

/* The log */

static void put_holder(struct buffer *out, const struct holder *holder)
{
    buffer_printf(out, "backend %u held for %.1fs, %s", holder->backend_pid, (double)holder->held_for / 1e6,
                  holder->state);
    if (holder->idle_for > 0 && holder->pins == 0)
        buffer_printf(out, " for %.1fs", (double)holder->idle_for / 1e6);
    if (holder->pins != 0) {
        buffer_printf(out, " (");
        pins_describe(out, holder->pins);
        buffer_printf(out, ")");
    }
    int size = (int)strnlen(holder->statement, LOGGED_STATEMENT_SIZE);
    while ((holder->statement[size] & 0xc0) == 0x80)
        size--;
    buffer_printf(out, ", application \"%s\", last statement: %.*s%s", holder->application_name, size,
                  holder->statement, holder->statement[size] ? " ..." : "");
}

void holders_sweep(struct server *server, uint64_t now)
{
    if (!server_is_leaking(server, now))
        return;
    uint64_t began_at = server->pins != 0 ? server->pinned_at : server->client->exchange->started_at;
    struct holder holder;
    if (server->logged_leak == began_at || !server_holder(server, now, &holder))
        return;
    server->logged_leak = began_at;
    meter_count(server->seat.lane, COUNT_LEAKS);
    struct buffer text = {0};
    put_holder(&text, &holder);
    client_log(server->client, LEVEL_WARNING, "possible connection leak: %s", buffer_string(&text));
    buffer_free(&text);
}

struct report {
    struct task task;
    struct pool *pool;
    const char *problem;
    unsigned worker;
    size_t count;
    struct holder longest[REPORTED_HOLDERS + 1]; /* the last is for the next candidate */
};

static bool competes_with(const struct pool *other, const struct pool *pool)
{
    return other == pool ||
           (pool->limits.max_db_connections > 0 && other->key.database == pool->key.database) ||
           (pool->limits.max_user_connections > 0 && other->key.user == pool->key.user);
}

int holders_compare(const void *left, const void *right)
{
    const struct holder *a = left, *b = right;
    return (a->held_for < b->held_for) - (a->held_for > b->held_for);
}

static void find_longest(void *context)
{
    struct report *report = context;
    const struct server *server;
    for (uint32_t cursor = 0; (server = roster_next(&server_rosters[report->worker], &cursor)) != NULL;) {
        if (!competes_with(server_pool(server), report->pool) ||
            !server_holder(server, worker_now(), &report->longest[report->count]))
            continue;
        qsort(report->longest, report->count + 1, sizeof *report->longest, holders_compare);
        report->count += report->count < REPORTED_HOLDERS;
    }
}

static void on_report_due(struct task *task)
{
    struct report *report = CONTAINER_OF(task, struct report, task);
    for (; report->worker < worker_count; report->worker++)
        worker_visit(report->worker, find_longest, report);
    struct buffer text = {0};
    buffer_printf(&text, report->count > 0 ? "longest holders:" : "no client holds a server connection");
    for (size_t i = 0; i < report->count; i++) {
        char address[ADDRESS_TEXT_SIZE];
        buffer_printf(&text, " [%s@%s ", report->longest[i].user,
                      address_text(&report->longest[i].address, address));
        put_holder(&text, &report->longest[i]);
        buffer_printf(&text, "]");
    }
    log_write(LEVEL_WARNING, "%s in pool %s/%s; %s", report->problem, pool_name(report->pool),
              report->pool->key.user->name, buffer_string(&text));
    buffer_free(&text);
    report->pool->holds--;
    free(report);
}

void holders_report(struct pool *pool, const char *problem)
{
    uint64_t now = worker_now(), last = pool->holders_reported_at;
    if (!configured()->log_pooler_errors || (last != 0 && clock_since(now, last) < REPORT_INTERVAL) ||
        !atomic_compare_exchange_strong(&pool->holders_reported_at, &last, now))
        return;
    struct report *report = xcalloc(1, sizeof *report);
    report->pool = pool;
    report->problem = problem;
    pool->holds++;
    task_init(&report->task, on_report_due);
    worker_post(worker_count, &report->task);
}
