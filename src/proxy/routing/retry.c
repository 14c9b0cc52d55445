#include "retry.h"

#include <stdlib.h>

#include "query/judge.h"
#include "query/link.h"
#include "query/request.h"
#include "route.h"

enum {
    MAX_ATTEMPTS = 3,
    MAX_TENTATIVE_REQUEST = 256 * 1024,
    MAX_HELD_REPLY = 32 * 1024,
};

/* A transaction can start again on the primary, unseen but for now(), while each statement has had a snapshot
 * of its own and has left nothing behind. */
static void note_if_rooted(struct server *server)
{
    struct client *client = server->client;
    struct exchange *exchange = client->exchange;
    const struct request *request = &exchange->request;
    const char *level = settings_get(client->settings, "default_transaction_isolation");
    unsigned isolation = exchange->begin_modes & SQL_ISOLATION_MODES;
    bool keeps_snapshot = isolation != 0  ? isolation == SQL_MODE_REPEATABLE_READ
                          : level != NULL ? strncmp(level, "read ", strlen("read ")) != 0
                                          : !server->reads_committed;
    bool is_only_begin = exchange->query_started_at == 0 ||
                         (request->begins && request->statements == 1 && request->size != 0);
    exchange->retry.has_snapshot |= keeps_snapshot && (request->after_begin & TAKES_SNAPSHOT) &&
                                    !(request->after_begin & SQL_CONTROLS_TRANSACTION);
    exchange->retry.is_rooted |=
        !is_only_begin &&
        (keeps_snapshot || request->size == 0 || request->has_portal || !sql_is_read(request->after_begin));
}

void retry_prepare(struct server *server)
{
    struct client *client = server->client;
    struct exchange *exchange = client->exchange;
    const struct request *request = &exchange->request;
    /* A reload may have taken the cluster away from under a replica's transaction. */
    if (cluster_of(client_database(client)) == NULL && !server_is_replica(server))
        return;
    bool is_lone_read =
        exchange->begin == BEGIN_NONE && sql_is_read(request->expected | request->after_begin);
    exchange->retry.is_tentative = request->size != 0 && request->size <= MAX_TENTATIVE_REQUEST &&
                                   server->pins == 0 && !server->in_session &&
                                   exchange->attempts < MAX_ATTEMPTS && !exchange->retry.is_rooted &&
                                   (server_is_replica(server) || is_lone_read);
    exchange->retry.is_inside = exchange->begin == BEGIN_DEFERRED || server->replies.status != 'I';
    if (request->begins)
        exchange->begin_modes = request->begin_modes;
    if (server_is_replica(server))
        note_if_rooted(server);
    exchange->retry.is_examined = exchange->query_started_at != 0;
}

static void settle(struct server *server)
{
    server->client->exchange->retry.is_tentative = false;
    exchange_release_input(server->client);
}

void retry_start_over(struct client *client)
{
    struct exchange *exchange = client->exchange;
    exchange_rewind(exchange);
    exchange->begin = exchange->retry.is_inside ? BEGIN_DEFERRED : BEGIN_NONE;
    /* Its time on a server must not count against query_wait_timeout. */
    exchange->waiter.since = worker_now();
    /* The transaction may yet go to another replica, or end on none. */
    if (exchange->retry.is_inside)
        route_note_read(client);
    client->state = CLIENT_IDLE;
}

bool retry_is_replicas_refusal(const struct server *server, struct client *client, const struct error *error)
{
    if (!server_is_replica(server))
        return false;
    bool is_beyond_it = error_is(error, SQLSTATE_READ_ONLY_TRANSACTION) ||
                        error_is(error, SQLSTATE_NOT_IN_PREREQUISITE_STATE) ||
                        (error_is(error, SQLSTATE_FEATURE_NOT_SUPPORTED) &&
                         (error->routine == NULL || strcmp(error->routine, "RevalidateCachedQuery") != 0));
    struct history *history = request_history(&client->exchange->request);
    if (is_beyond_it && history != NULL)
        history->refused_by_replica = true;
    /* Class 40 is a conflict with recovery. Class 42 may be about what it has yet to replay. */
    bool may_be_behind = client->exchange->route.fresh_as_of == 0 && strncmp(error->code, "42", 2) == 0 &&
                         !error_is(error, SQLSTATE_SYNTAX_ERROR);
    return is_beyond_it || may_be_behind || strncmp(error->code, "40", 2) == 0;
}

/* Returns false if the error is the client's. */
static bool take_error(struct server *server, const struct message *message)
{
    struct client *client = server->client;
    struct error error = error_parse(message_body(message));
    if (error_ends_session(&error))
        return relay_is_fatal(server, message);
    if (!retry_is_replicas_refusal(server, client, &error))
        return false;
    relay_drop_all(server);
    link_detach(server);
    server_close(server, "its request goes to the primary");
    retry_start_over(client);
    client->exchange->attempts++;
    route_to_primary(client);
    return true;
}

/* A backend that goes down with its server says so in a mere warning. */
static bool is_prompt_notice(const struct message *message)
{
    return message->type == 'N' && strncmp(error_parse(message_body(message)).code, "57P", 3) != 0;
}

bool retry_lets_pass(struct server *server, struct bytes input)
{
    /* Until all of it is sent, the rest may be waiting for these very replies. */
    bool is_all_sent = server->client->exchange->held_back;
    struct message message;
    for (size_t size = 0; message_peek(bytes_after(input, size), &message);) {
        size += message.size;
        if (size > MAX_HELD_REPLY || message.size < HEADER_SIZE)
            break;
        if (!message_complete(&message) || (message.type == 'E' && take_error(server, &message)))
            return false;
        if (!is_all_sent && !relay_shows_next(server) && message.type != 'E')
            return true;
        if (!is_all_sent || message.type == 'Z' || message.type == 'E' || is_prompt_notice(&message))
            break;
        if (bytes_after(input, size).size < HEADER_SIZE)
            return false;
    }
    if (input.size < HEADER_SIZE)
        return false;
    settle(server);
    return true;
}

bool retry_is_possible(const struct server *server)
{
    const struct client *client = server->client;
    struct exchange *exchange = client->exchange;
    if (client->state != CLIENT_ACTIVE || !server_is_replica(server) || exchange->retry.is_rooted)
        return exchange != NULL && exchange->retry.is_tentative;
    if (server->login != NULL) {
        exchange->retry.is_inside = exchange->begin == BEGIN_DEFERRED;
        return true;
    }
    /* Any other request of unknown size would have rooted it. */
    bool has_only_begun = exchange->request.size == 0;
    bool idles = has_only_begun || (server->replies.status == 'T' && replies_settled(&server->replies));
    if (idles) {
        exchange->retry.is_inside = true;
        exchange->request = (struct request){0};
    }
    return idles || exchange->retry.is_tentative;
}

bool retry_after_loss(struct client *client, const struct error *error)
{
    struct exchange *exchange = client->exchange;
    struct pool *pool = client->lane->pool;
    if (cluster_of(pool->key.database) == NULL || exchange->attempts >= MAX_ATTEMPTS || exchange->cancel_sent)
        return false;
    retry_start_over(client);
    exchange->attempts++;
    /* A rule can send a write to a replica, which may just have been promoted. */
    bool is_read_only =
        exchange->retry.is_inside || exchange->request.begins || sql_is_read(exchange->request.expected);
    exchange->retry.may_have_run |= pool->replica == NULL || !is_read_only;
    exchange->retry.lost_at = clock_read();
    if (pool->host != NULL)
        cluster_verify(pool->key.database->cluster, pool->host);
    /* Neither a conflict with recovery nor a connection that ends without a word is an administrator's doing.
     */
    if (pool->replica != NULL && (strncmp(error->code, "40", 2) == 0 || error->body.size == 0)) {
        route_to_primary(client);
        return true;
    }
    exchange->retry.loss = error_copy(error);
    route_await_verdict(client);
    return true;
}

/* pg_terminate_backend must still end a query, and looks just like a shutdown until the host is asked. */
bool retry_judge(struct client *client, bool is_overdue)
{
    struct exchange *exchange = client->exchange;
    const struct pool *pool = client->lane->pool;
    /* After a reload with other hosts, nobody is asking any longer. */
    bool is_hosts_fault = pool->host == NULL || pool->cut_at >= exchange->started_at ||
                          pool->key.database->reclustered_at >= exchange->retry.lost_at;
    if (!is_hosts_fault && !is_overdue && pool->host->verified_at < exchange->retry.lost_at)
        return false;
    struct error *loss = exchange->retry.loss;
    exchange->retry.loss = NULL;
    if (is_hosts_fault)
        route_to_primary(client);
    else
        client_fail(client, loss);
    free(loss);
    return true;
}
