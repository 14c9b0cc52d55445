#include "hub.h"

#include <stdlib.h>

#include "mailing.h"
#include "session/readback.h"
#include "upkeep/errand.h"

struct member {
    UT_hash_handle hh;
    struct client_ref listener;
    const struct settings *channels;
};

struct listening {
    UT_hash_handle hh;
    struct member *member;
};

struct channel {
    UT_hash_handle hh;
    struct listening *members;
    char *name;
};

struct hub {
    struct list link;
    struct pool *pool;
    char *encoding;
    struct server *server;
    struct member *members;
    struct channel *channels; /* that the server listens to, or is about to */
    struct list queued;       /* requests, not yet sent */
    struct list sent;
    bool has_unused_channels;
};

struct subscription_request {
    struct task task; /* its link also holds it in the hub's lists */
    struct pool *pool;
    char *encoding;
    struct client_ref listener;
    const struct settings *channels;
    bool confirm;
    char *then;
    uint64_t made_at;
};

static struct list hubs = {&hubs, &hubs};

void hub_notified(struct hub *hub, const struct message *notification)
{
    struct reader reader = reader_over(message_body(notification));
    reader_u32(&reader);
    const char *name = reader_cstring(&reader);
    struct channel *channel;
    HASH_FIND_STR(hub->channels, name, channel);
    struct mailing mailing = {0};
    for (struct listening *each = channel ? channel->members : NULL; each != NULL; each = each->hh.next)
        mailing_add(&mailing, each->member->listener);
    mailing_send(&mailing, notification->bytes, NULL);
}

/* Membership */

static void put_command(struct buffer *sql, const char *command, const struct channel *channel)
{
    buffer_printf(sql, "%s ", command);
    sql_put_identifier(sql, channel->name);
    buffer_printf(sql, ";");
}

/* With `sql`, a channel that is missing is added, and its LISTEN written. */
static struct channel *channel_named(struct hub *hub, const char *hex, struct buffer *sql)
{
    char *name = readback_decode(hex);
    struct channel *channel;
    HASH_FIND_STR(hub->channels, name, channel);
    if (channel != NULL || sql == NULL) {
        free(name);
        return channel;
    }
    channel = xcalloc(1, sizeof *channel);
    channel->name = name;
    HASH_ADD_KEYPTR(hh, hub->channels, name, strlen(name), channel);
    put_command(sql, "LISTEN", channel);
    return channel;
}

static void set_listening(struct hub *hub, struct channel *channel, struct member *member, bool listens)
{
    struct listening *listening;
    HASH_FIND_PTR(channel->members, &member, listening);
    if (listens && listening == NULL) {
        listening = xcalloc(1, sizeof *listening);
        listening->member = member;
        HASH_ADD_PTR(channel->members, member, listening);
    } else if (!listens && listening != NULL) {
        HASH_REMOVE(channel->members, listening);
        free(listening);
        hub->has_unused_channels |= channel->members == NULL;
    }
}

static void set_channels(struct hub *hub, struct client_ref listener, const struct settings *channels)
{
    struct member *member;
    HASH_FIND(hh, hub->members, &listener.id, sizeof listener.id, member);
    if (member == NULL) {
        member = xcalloc(1, sizeof *member);
        member->listener = listener;
        HASH_ADD(hh, hub->members, listener.id, sizeof listener.id, member);
    }
    struct settings_diff diff = settings_diff(member->channels, channels);
    for (struct setting change; settings_next_change(&diff, &change);)
        set_listening(hub, channel_named(hub, change.name, NULL), member, change.value != NULL);
    settings_replace(&member->channels, settings_ref(channels));
    if (channels == NULL) {
        HASH_REMOVE(hub->members, member);
        free(member);
    }
}

static void drop_unused_channels(struct hub *hub, struct buffer *sql)
{
    struct channel *channel, *next;
    HASH_ITER(hh, hub->channels, channel, next) {
        if (channel->members == NULL) {
            put_command(sql, "UNLISTEN", channel);
            HASH_REMOVE(hub->channels, channel);
            free(channel->name);
            free(channel);
        }
    }
    hub->has_unused_channels = false;
}

/* The hub's life */

static void request_free(struct subscription_request *request)
{
    list_remove(&request->task.link);
    request->pool->holds--;
    settings_unref(request->channels);
    free(request->encoding);
    free(request->then);
    free(request);
}

/* Every listener is disconnected, so that nobody misses a notification without knowing. */
static void dissolve(struct hub *hub, const struct error *error)
{
    struct mailing mailing = {0};
    list_splice(&hub->sent, &hub->queued);
    list_each_safe(link, &hub->sent) {
        struct subscription_request *request = CONTAINER_OF(link, struct subscription_request, task.link);
        mailing_add(&mailing, request->listener);
        request_free(request);
    }
    while (hub->members != NULL) {
        mailing_add(&mailing, hub->members->listener);
        set_channels(hub, hub->members->listener, NULL);
    }
    mailing_send(&mailing, bytes_of(""), error);

    struct buffer unsent = {0};
    drop_unused_channels(hub, &unsent);
    buffer_free(&unsent);
    if (hub->server != NULL) {
        hub->server->hub = NULL;
        server_close(hub->server, error->message);
    }
    list_remove(&hub->link);
    hub->pool->holds--;
    free(hub->encoding);
    free(hub);
}

void hub_lost(struct hub *hub, const struct error *error)
{
    hub->server = NULL;
    dissolve(hub,
             &(struct error){.code = error->code,
                             .message = "terminating connection because its notifications could be missed",
                             .detail = error->message});
}

static void advance(struct hub *hub);

static void on_round_done(struct server *server)
{
    struct hub *hub = server->hub;
    if (server->errand_error != NULL) {
        server_fail(server, server->errand_error);
        return;
    }
    struct mailing mailing = {0};
    list_each_safe(link, &hub->sent) {
        struct subscription_request *request = CONTAINER_OF(link, struct subscription_request, task.link);
        set_channels(hub, request->listener, request->channels);
        if (request->confirm)
            mailing_add(&mailing, request->listener);
        request_free(request);
    }
    mailing_send(&mailing, bytes_of(""), NULL);
    advance(hub);
}

/* The server sends what is pending before each ReadyForQuery, so even an empty round is a fence. */
static void send_round(struct hub *hub)
{
    static const struct errand round = {.done = on_round_done};
    struct buffer sql = {0};
    if (hub->has_unused_channels)
        drop_unused_channels(hub, &sql);
    list_splice(&hub->sent, &hub->queued);
    list_each(link, &hub->sent) {
        const struct subscription_request *request =
            CONTAINER_OF(link, struct subscription_request, task.link);
        for (struct setting each = {0}; settings_next(request->channels, &each);)
            channel_named(hub, each.name, &sql);
        buffer_printf(&sql, "%s", request->then ? request->then : "");
    }
    errand_begin(hub->server, &round, NULL);
    errand_query(hub->server, buffer_string(&sql), NULL);
    buffer_free(&sql);
}

static void connect_hub(struct hub *hub)
{
    if (database_closed_since(hub->pool->key.database) != 0 || !pool_claim_outside(hub->pool, worker_now()))
        return;
    struct settings_builder builder = {0};
    settings_add(&builder, "client_encoding", hub->encoding);
    settings_add(&builder, APPLICATION_NAME, "pgcarpool listener");
    const struct settings *options = settings_build(&builder);
    hub->server = server_open(pool_lane(hub->pool), SEAT_OUTSIDE, options);
    hub->server->hub = hub;
    settings_unref(options);
}

static void advance(struct hub *hub)
{
    const struct server *server = hub->server;
    if (hub->members == NULL && list_empty(&hub->queued) && list_empty(&hub->sent))
        dissolve(hub, &(struct error){.code = SQLSTATE_SUCCESS, .message = "no client listens any more"});
    else if (server == NULL)
        connect_hub(hub);
    else if (server->login == NULL && server->errand == NULL &&
             (!list_empty(&hub->queued) || hub->has_unused_channels))
        send_round(hub);
}

void hub_move(struct hub *hub, struct server *replacement)
{
    hub->server->hub = NULL;
    hub->server = replacement;
    replacement->hub = hub;
}

void hub_connected(struct hub *hub)
{
    /* It is idle by nature. Servers before 14 have no such setting, and their error does no harm. */
    server_send_query(hub->server, "SET idle_session_timeout = 0", FOR_NOBODY, NULL);
    advance(hub);
}

static struct hub *hub_for(struct pool *pool, const char *encoding)
{
    list_each(link, &hubs) {
        struct hub *hub = CONTAINER_OF(link, struct hub, link);
        if (hub->pool == pool && strcmp(hub->encoding, encoding) == 0)
            return hub;
    }
    struct hub *hub = xmalloc(sizeof *hub);
    *hub = (struct hub){.pool = pool, .encoding = xstrdup(encoding)};
    list_init(&hub->queued);
    list_init(&hub->sent);
    list_append(&hubs, &hub->link);
    pool->holds++;
    return hub;
}

static void on_request(struct task *task)
{
    struct subscription_request *request = CONTAINER_OF(task, struct subscription_request, task);
    struct hub *hub = hub_for(request->pool, request->encoding);
    /* Only leaving needs no round. A listener's channels are missing if its hub has just been dissolved. */
    bool needs_round = request->confirm || request->then != NULL || request->channels != NULL;
    if (needs_round || !list_empty(&hub->queued) || !list_empty(&hub->sent)) {
        list_append(&hub->queued, &request->task.link);
    } else {
        set_channels(hub, request->listener, request->channels);
        request_free(request);
    }
    advance(hub);
}

void hub_subscribe(struct pool *pool, const char *encoding, struct client_ref listener,
                   const struct settings *channels, bool confirm, const char *then)
{
    struct subscription_request *request = xmalloc(sizeof *request);
    *request = (struct subscription_request){
        .pool = pool,
        .encoding = xstrdup(encoding),
        .listener = listener,
        .channels = settings_ref(channels),
        .confirm = confirm,
        .then = xstrdup(then),
        .made_at = worker_now(),
    };
    pool->holds++;
    task_init(&request->task, on_request);
    worker_post(0, &request->task);
}

static void sweep_hub(struct hub *hub, uint64_t now)
{
    const struct subscription_request *first =
        list_first(&hub->queued, struct subscription_request, task.link);
    struct server *server = hub->server;
    if (server == NULL && first != NULL && clock_expired(now, first->made_at, hub->pool->wait_timeout)) {
        meter_timeout(pool_lane(hub->pool), TIMEOUT_QUERY_WAIT);
        dissolve(hub, &(struct error){
                          .code = SQLSTATE_TOO_MANY_CONNECTIONS,
                          .message = "query_wait_timeout",
                          .detail = "LISTEN needs a server connection of its own, and none could be had."});
    } else if (server != NULL && (seat_grace_is_over(&server->seat, now) ||
                                  hub->pool->key.database->retargeted_at > server->seat.opened_at)) {
        dissolve(hub, &(struct error){.code = SQLSTATE_ADMIN_SHUTDOWN,
                                      .message = "terminating connection due to administrator command",
                                      .detail = "The session was listening for notifications."});
    } else if (server != NULL && server->login == NULL && server->errand == NULL &&
               clock_expired(now, server->seat.heard_at, configured()->server_check_delay))
        send_round(hub);
    else
        advance(hub);
}

void hubs_sweep(uint64_t now)
{
    list_each_safe(link, &hubs)
        sweep_hub(CONTAINER_OF(link, struct hub, link), now);
}
