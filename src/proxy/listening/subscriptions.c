#include "subscriptions.h"

#include <inttypes.h>
#include <stdlib.h>

#include "handover/transfer.h"
#include "hub.h"
#include "query/link.h"
#include "routing/route.h"
#include "util/random.h"
#include "wire/writer.h"

enum {
    MAX_UNREAD_SIZE = 8 * 1024 * 1024,
    ALSO_FROM_HUB = 'a',
};

struct subscriptions {
    const struct settings *channels; /* named in hexadecimal */
    char *encoding;
    struct buffer pending; /* from the hub */
    struct buffer direct;  /* from its own server, in a transaction that may have added channels */
    uint32_t backend_pid;  /* of the server on which they last changed */

    unsigned stale_confirmations; /* still to come, for moves that were called off */
    uint64_t fence;               /* the rest while it moves */
    enum fence_progress progress;
    bool is_arriving;
    size_t before_fence; /* of `pending` */
};

#define FENCE_CHANNEL "pgcarpool handover"

static struct buffer in_hexadecimal(struct bytes name)
{
    struct buffer hex = {0};
    for (size_t i = 0; i < name.size; i++)
        buffer_printf(&hex, "%02x", (unsigned char)name.data[i]);
    return hex;
}

static bool has_channel(const struct subscriptions *subscriptions, struct bytes name)
{
    struct buffer hex = in_hexadecimal(name);
    bool found = subscriptions != NULL && settings_get(subscriptions->channels, buffer_string(&hex)) != NULL;
    buffer_free(&hex);
    return found;
}

void subscriptions_lend(struct client *client, struct script *script)
{
    struct exchange *exchange = client->exchange;
    uint32_t may_look = SQL_UNLISTENS | SQL_BEGINS | SQL_HAS_COMMANDS;
    uint32_t effects = exchange->request.effects;
    bool hears_new_channel = (effects & SQL_LISTENS) && (effects & SQL_NOTIFIES);
    if (exchange->request.size != 0 && exchange->begin == BEGIN_NONE && !(effects & may_look) &&
        !hears_new_channel)
        return;
    exchange->channels.are_lent = true;
    for (struct setting each = {0}; settings_next(client->subscriptions->channels, &each);) {
        struct buffer sql = {0};
        char *name = readback_decode(each.name);
        buffer_printf(&sql, "LISTEN ");
        sql_put_identifier(&sql, name);
        script->run(script, buffer_string(&sql), false);
        buffer_free(&sql);
        free(name);
    }
}

/* Disconnects a client that has no room for another notification. */
static bool keeps_up(struct client *client)
{
    const struct subscriptions *subscriptions = client->subscriptions;
    size_t held = buffer_size(&subscriptions->pending) + buffer_size(&subscriptions->direct);
    if (held + buffer_size(&client->stream.out) <= MAX_UNREAD_SIZE)
        return true;
    client_fail_with(client, SQLSTATE_LIMIT_EXCEEDED,
                     "terminating connection because it has too many unread notifications");
    return false;
}

/* One that comes after the transaction's end was committed before the client learns that it is listening. */
bool subscriptions_want_from_server(const struct server *server, const struct message *notification)
{
    struct client *client = server->client;
    struct subscriptions *subscriptions = client->subscriptions;
    if (server->in_session || (server->pins & PIN_UNKNOWN))
        return true;
    if (client->state != CLIENT_ACTIVE || server->prelude_left > 0 ||
        !(client->exchange->effects & SQL_LISTENS))
        return false;
    if (subscriptions == NULL)
        return true;
    if (!keeps_up(client))
        return false;
    struct reader reader = reader_over(message_body(notification));
    reader_u32(&reader);
    put_message(&subscriptions->direct,
                has_channel(subscriptions, reader_text(&reader)) ? ALSO_FROM_HUB : 'A',
                message_body(notification));
    return false;
}

static void tell_hub(const struct client *client, const struct settings *channels, bool confirm)
{
    hub_subscribe(client_home(client), client->subscriptions->encoding, client_ref(client), channels, confirm,
                  NULL);
}

void subscriptions_adopt(struct client *client, const char *encoding, const struct settings *channels)
{
    client->subscriptions = xcalloc(1, sizeof *client->subscriptions);
    client->subscriptions->encoding = xstrdup(encoding);
    client->subscriptions->channels = settings_ref(channels);
}

static void adopt_channels(struct client *client, struct readback *readback)
{
    if (client->subscriptions != NULL && !client->exchange->channels.are_lent)
        settings_add_all(&readback->channels, client->subscriptions->channels);
    const struct settings *channels = settings_build(&readback->channels);
    if (channels == (client->subscriptions ? client->subscriptions->channels : NULL)) {
        settings_unref(channels);
        return;
    }
    if (client->subscriptions == NULL) {
        const char *encoding = settings_get(client->reported, "client_encoding");
        subscriptions_adopt(client, encoding ? encoding : "SQL_ASCII", NULL);
    }
    settings_replace(&client->subscriptions->channels, channels);
    client->subscriptions->backend_pid = client->server->pid;
    client->exchange->channels.await_hub = true;
}

void subscriptions_settle(struct client *client)
{
    struct exchange *exchange = client->exchange;
    if (exchange->readback.channels_asked && !(client->server->pins & PIN_UNKNOWN))
        adopt_channels(client, &exchange->readback);
    if (client->subscriptions == NULL)
        return;
    if (exchange->channels.ready_withheld && (exchange->expected & SQL_NOTIFIES))
        exchange->channels.await_hub = true;
    if (exchange->channels.await_hub)
        tell_hub(client, client->subscriptions->channels, true);
}

static void subscriptions_free(struct client *client)
{
    settings_unref(client->subscriptions->channels);
    buffer_free(&client->subscriptions->pending);
    buffer_free(&client->subscriptions->direct);
    free(client->subscriptions->encoding);
    free(client->subscriptions);
    client->subscriptions = NULL;
}

/* A transaction that both leaves a channel and notifies it does not hear itself. */
static void drop_own_farewells(struct subscriptions *subscriptions)
{
    struct buffer kept = {0};
    struct bytes pending = buffer_bytes(&subscriptions->pending);
    for (struct message each; message_peek(pending, &each); pending = bytes_after(pending, each.size)) {
        struct reader reader = reader_over(message_body(&each));
        if (reader_u32(&reader) != subscriptions->backend_pid ||
            has_channel(subscriptions, reader_text(&reader)))
            buffer_append_bytes(&kept, each.bytes);
    }
    buffer_free(&subscriptions->pending);
    subscriptions->pending = kept;
}

static void listen_for_fence(struct client *client, bool confirm, const char *then)
{
    struct buffer hex = in_hexadecimal(bytes_of(FENCE_CHANNEL));
    const struct settings *channels = settings_with(client->subscriptions->channels, buffer_string(&hex), "");
    hub_subscribe(client_home(client), client->subscriptions->encoding, client_ref(client), channels, confirm,
                  then);
    settings_unref(channels);
    buffer_free(&hex);
}

static void advance_move(struct client *client, enum fence_progress progress)
{
    struct subscriptions *subscriptions = client->subscriptions;
    subscriptions->progress = progress;
    if (!subscriptions->is_arriving) {
        departure_advance(client);
    } else if (progress == FENCE_PASSED) {
        arrival_advance(client);
    } else {
        char *sql = xasprintf("NOTIFY \"" FENCE_CHANNEL "\", '%" PRIu64 "';", subscriptions->fence);
        listen_for_fence(client, false, sql);
        free(sql);
    }
}

/* Returns whether the notification was a fence, anyone's. */
static bool take_fence(struct client *client, struct bytes notification)
{
    struct subscriptions *subscriptions = client->subscriptions;
    struct reader reader = reader_over(bytes_after(notification, HEADER_SIZE));
    reader_u32(&reader);
    if (strcmp(reader_cstring(&reader), FENCE_CHANNEL) != 0)
        return false;
    if (client->state != CLIENT_MOVING || subscriptions->progress == FENCE_PASSED ||
        strtoull(reader_cstring(&reader), NULL, 10) != subscriptions->fence)
        return true;
    if (subscriptions->is_arriving)
        buffer_free(&subscriptions->pending);
    subscriptions->before_fence = buffer_size(&subscriptions->pending);
    advance_move(client, FENCE_PASSED);
    return true;
}

void subscriptions_confirmed(struct client *client)
{
    if (client->subscriptions->stale_confirmations > 0) {
        client->subscriptions->stale_confirmations--;
        return;
    }
    if (client->state == CLIENT_MOVING) {
        advance_move(client, FENCE_HEARD_FOR);
        return;
    }
    drop_own_farewells(client->subscriptions);
    subscriptions_deliver(client);
    if (client->subscriptions->channels == NULL)
        subscriptions_free(client);
    client->exchange->channels.await_hub = false;
    link_resume(client);
}

/* The direct notifications up to and including the twin of one from the hub; 0 if it has none next. */
static size_t direct_up_to(struct bytes direct, const struct message *from_hub)
{
    struct message each;
    for (size_t size = 0; message_peek(bytes_after(direct, size), &each);) {
        size += each.size;
        if (each.type == ALSO_FROM_HUB)
            return bytes_equal(message_body(&each), message_body(from_hub)) ? size : 0;
    }
    return 0;
}

static void deliver_direct(struct client *client, struct bytes direct)
{
    for (struct message each; message_peek(direct, &each); direct = bytes_after(direct, each.size)) {
        if (each.type != ALSO_FROM_HUB)
            stream_write(&client->stream, each.bytes);
    }
}

/* Those for new channels came only from the server, and their twins show where they belong in the order. */
void subscriptions_deliver(struct client *client)
{
    struct subscriptions *subscriptions = client->subscriptions;
    struct bytes pending = buffer_bytes(&subscriptions->pending),
                 direct = buffer_bytes(&subscriptions->direct);
    for (struct message each; message_peek(pending, &each); pending = bytes_after(pending, each.size)) {
        size_t earlier = direct_up_to(direct, &each);
        deliver_direct(client, bytes_first(direct, earlier));
        direct = bytes_after(direct, earlier);
        stream_write(&client->stream, each.bytes);
    }
    deliver_direct(client, direct);
    buffer_free(&subscriptions->pending);
    buffer_free(&subscriptions->direct);
}

void subscriptions_notify(struct client *client, struct bytes notification)
{
    struct buffer *pending = &client->subscriptions->pending;
    if (take_fence(client, notification) || !keeps_up(client))
        return;
    buffer_append_bytes(pending, notification);
    if (client->exchange == NULL && !client->skipping && client_can_be_told(client))
        subscriptions_deliver(client);
}

void subscriptions_drop(struct client *client)
{
    if (client->subscriptions == NULL)
        return;
    if (client->lane != NULL)
        tell_hub(client, NULL, false);
    subscriptions_free(client);
}

const char *subscriptions_encoding(const struct client *client)
{
    return client->subscriptions ? client->subscriptions->encoding : NULL;
}

const struct settings *subscriptions_channels(const struct client *client)
{
    return client->subscriptions ? client->subscriptions->channels : NULL;
}

static void begin_move(struct client *client, uint64_t fence, bool is_arriving)
{
    if (client->subscriptions == NULL)
        return;
    client->subscriptions->fence = fence;
    client->subscriptions->progress = FENCE_AWAITED;
    client->subscriptions->is_arriving = is_arriving;
    listen_for_fence(client, true, NULL);
}

void subscriptions_begin_departure(struct client *client)
{
    uint64_t fence;
    random_bytes(&fence, sizeof fence);
    begin_move(client, fence, false);
}

void subscriptions_begin_arrival(struct client *client, uint64_t fence)
{
    begin_move(client, fence, true);
}

uint64_t subscriptions_fence(const struct client *client)
{
    return client->subscriptions ? client->subscriptions->fence : 0;
}

enum fence_progress subscriptions_progress(const struct client *client)
{
    return client->subscriptions ? client->subscriptions->progress : FENCE_PASSED;
}

struct bytes subscriptions_before_fence(const struct client *client)
{
    const struct subscriptions *subscriptions = client->subscriptions;
    return subscriptions ? bytes_first(buffer_bytes(&subscriptions->pending), subscriptions->before_fence)
                         : bytes_of("");
}

void subscriptions_end_move(struct client *client)
{
    if (client->subscriptions == NULL)
        return;
    client->subscriptions->stale_confirmations += client->subscriptions->progress == FENCE_AWAITED;
    tell_hub(client, client->subscriptions->channels, false);
    subscriptions_deliver(client);
}
