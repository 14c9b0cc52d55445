/* A read whose reply is to go into the cache. It runs like any other, and may ride or go to a replica. */
#include <sys/param.h>
#include <sys/socket.h>

#include "cache/store.h"
#include "caching.h"
#include "query/request.h"
#include "routing/route.h"

enum {
    MAX_IN_BACKGROUND = 16 /* on one worker */
};

static _Thread_local unsigned in_background;

static void settle(struct client *client, enum result_state state)
{
    struct caching *caching = &client->exchange->caching;
    struct cache_settlement settlement = {
        .state = state,
        .reply = buffer_bytes(&caching->reply),
        .as_of = state == RESULT_UNFIT ? worker_now() : caching->as_of,
        .now = clock_read() + 1,
        .limit = configured()->cache_size,
    };
    if (cache_settle(caching->fetch, &settlement))
        route_wake_all();
    caching->fetch = NULL;
    buffer_free(&caching->reply);
    if (caching->is_in_background) {
        in_background--;
        client->leaving = true;
    }
}

/* Its backend may have settings or temporary tables that no key shows. Or it is a standby that nobody
 * watches, so that there is no telling whether it has replayed a write. */
static bool is_unfit(const struct server *server)
{
    uint16_t any_write = slot_of_realm(server_pool(server)->key.database->target_hash, REALM_ANY_TABLE);
    return server->backend.unreset || (server->backend.baseline_pins & PIN_TEMP_OBJECT) ||
           (server->seat.is_standby && !server_is_replica(server) && slots_changed_at(&any_write, 1) != 0);
}

void fetch_begin(struct client *client, struct server *server)
{
    struct caching *caching = &client->exchange->caching;
    const struct host *host = server_pool(server)->host;
    buffer_free(&caching->reply);
    caching->is_unfit = is_unfit(server);
    caching->as_of = seat_is_obsolete(&server->seat) ? 0 : worker_now();
    if (server_is_replica(server)) {
        uint64_t fresh_as_of = host ? host->fresh_as_of : 0;
        caching->as_of = MIN(caching->as_of, fresh_as_of);
    }
    /* The reply is for others too, so it must owe nothing to what this client has left on the backend. */
    server->backend.owner = server->id;
    if (request_binds_unnamed(&client->exchange->request))
        statement_replace(&server->backend.unnamed, NULL);
}

void fetch_capture(struct client *client, struct bytes replies)
{
    struct caching *caching = &client->exchange->caching;
    if (caching->is_unfit || buffer_size(&caching->reply) + replies.size > configured()->cache_max_entry_size)
        settle(client, RESULT_UNFIT);
    else
        buffer_append_bytes(&caching->reply, replies);
}

/* What the pooler itself says is not among the replies, so one without a completion has failed too. */
static enum result_state state_of(struct bytes reply)
{
    enum result_state state = RESULT_ABANDONED;
    bool has_notice = false;
    for (struct message message; message_peek(reply, &message);
         reply = bytes_after(reply, message.bytes.size)) {
        if (message.type == 'C' || message.type == 's' || message.type == 'I')
            state = RESULT_FILLED;
        else if (message.type == 'N')
            has_notice = true;
        else if (message.type == 'E')
            return RESULT_FAILED;
        else if (message.type != 'D' && strchr("123tTn", message.type) == NULL)
            return RESULT_ABANDONED;
    }
    return state == RESULT_FILLED && has_notice ? RESULT_UNFIT : state;
}

void fetch_end(struct client *client, bool is_answered)
{
    const struct exchange *exchange = client->exchange;
    bool is_abandoned = !is_answered || exchange->cancel_sent;
    settle(client, is_abandoned       ? RESULT_ABANDONED
                   : exchange->undone ? RESULT_FAILED
                                      : state_of(buffer_bytes(&exchange->caching.reply)));
}

/* Refreshing */

bool fetch_fits_in_background(void)
{
    return in_background < MAX_IN_BACKGROUND;
}

static void copy_session(struct client *client, const struct client *model)
{
    const struct prepared *prepared = model->exchange->request.prepared;
    client->startup = settings_ref(model->startup);
    client->settings = settings_ref(model->settings);
    client_adopt_reported(client, settings_ref(model->reported));
    client->unnamed = statement_ref(model->unnamed);
    client->mode = model->mode;
    client->identity_first = model->identity_first;
    client->has_backend_options = model->has_backend_options;
    client->remote = model->remote;
    client->local = model->local;
    client->served_at = 0;
    if (prepared != NULL) {
        struct prepared *copy =
            prepared_add(&client->prepared, prepared->name, statement_ref(prepared->statement));
        copy->parsed_under = settings_ref(prepared->parsed_under);
        copy->meaning_known = prepared->meaning_known;
    }
}

/* Its socket has no address and no peer, so it never has input and every send fails. It leaves
 * when its fetch is settled. */
void fetch_in_background(const struct client *model, struct cache_result *fetch)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0) {
        if (cache_settle(fetch,
                         &(struct cache_settlement){RESULT_ABANDONED, .limit = configured()->cache_size}))
            route_wake_all();
        return;
    }
    struct client *client = client_adopt(fd);
    copy_session(client, model);
    client->user = model->user;
    client->is_stand_in = true;
    registry_count_stand_in(client_home(model), client->user, 1);
    client->lane = pool_lane(client_home(model));
    client->stays = true;
    client->state = CLIENT_IDLE;
    buffer_append_bytes(&client->stream.in,
                        bytes_first(stream_input(&model->stream), model->exchange->request.size));
    struct exchange *exchange = exchange_begin(client);
    exchange->caching = (struct caching){.fetch = fetch, .is_in_background = true};
    exchange->route.is_counted = true;
    in_background++;
    client_proceed(client);
}
