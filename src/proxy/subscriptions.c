#include "subscriptions.h"

#include <stdlib.h>

#include "hub.h"
#include "link.h"

enum {
    MAX_UNREAD_SIZE = 8 * 1024 * 1024
};

struct subscriptions {
    const struct settings *channels; /* named in hexadecimal */
    char *encoding;
    struct buffer pending;
    uint32_t backend_pid; /* of the server on which they last changed */
};

static bool has_channel(const struct subscriptions *subscriptions, struct bytes name)
{
    struct buffer hex = {0};
    for (size_t i = 0; i < name.size; i++)
        buffer_printf(&hex, "%02x", (unsigned char)name.data[i]);
    bool found = subscriptions != NULL && settings_get(subscriptions->channels, buffer_string(&hex)) != NULL;
    buffer_free(&hex);
    return found;
}

void subscriptions_lend(struct client *client, struct script *script)
{
    struct exchange *exchange = client->exchange;
    uint32_t may_look = SQL_UNLISTENS | SQL_BEGINS | SQL_HAS_COMMANDS;
    if (exchange->request.size != 0 && exchange->begin == BEGIN_NONE &&
        !(exchange->request.effects & may_look))
        return;
    exchange->channels_lent = true;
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

/* One for a channel that the hub has would come twice. One that comes after the transaction's end was
 * committed before the client learns that it is listening. */
bool subscriptions_want_from_server(const struct server *server, struct bytes notification)
{
    const struct client *client = server->client;
    if (server->in_session || (server->pins & PIN_UNKNOWN))
        return true;
    struct reader reader = reader_over(notification);
    reader_u32(&reader);
    return client->state == CLIENT_ACTIVE && server->prelude_left == 0 &&
           (client->exchange->effects & SQL_LISTENS) &&
           !has_channel(client->subscriptions, reader_text(&reader));
}

static void tell_hub(const struct client *client, const struct settings *channels, bool confirm)
{
    struct listener_address address = {client->id, client->number, worker_index};
    hub_subscribe(client->lane->pool, client->subscriptions->encoding, address, channels, confirm);
}

static void adopt_channels(struct client *client, struct readback *readback)
{
    if (client->subscriptions != NULL && !client->exchange->channels_lent)
        settings_add_all(&readback->channels, client->subscriptions->channels);
    const struct settings *channels = settings_build(&readback->channels);
    if (channels == (client->subscriptions ? client->subscriptions->channels : NULL)) {
        settings_unref(channels);
        return;
    }
    if (client->subscriptions == NULL) {
        const char *encoding = settings_get(client->reported, "client_encoding");
        client->subscriptions = xcalloc(1, sizeof *client->subscriptions);
        client->subscriptions->encoding = xstrdup(encoding ? encoding : "SQL_ASCII");
    }
    settings_replace(&client->subscriptions->channels, channels);
    client->subscriptions->backend_pid = client->server->pid;
    client->exchange->awaits_subscriptions = true;
}

void subscriptions_settle(struct client *client)
{
    struct exchange *exchange = client->exchange;
    if (exchange->readback.channels_asked && !(client->server->pins & PIN_UNKNOWN))
        adopt_channels(client, &exchange->readback);
    if (client->subscriptions != NULL && exchange->ready_withheld && (exchange->expected & SQL_NOTIFIES))
        exchange->awaits_subscriptions = true;
    if (exchange->awaits_subscriptions)
        tell_hub(client, client->subscriptions->channels, true);
}

static void subscriptions_free(struct client *client)
{
    settings_unref(client->subscriptions->channels);
    buffer_free(&client->subscriptions->pending);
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

void subscriptions_confirmed(struct client *client)
{
    drop_own_farewells(client->subscriptions);
    subscriptions_deliver(client);
    if (client->subscriptions->channels == NULL)
        subscriptions_free(client);
    client->exchange->awaits_subscriptions = false;
    link_resume(client);
}

void subscriptions_deliver(struct client *client)
{
    stream_write(&client->stream, buffer_bytes(&client->subscriptions->pending));
    buffer_free(&client->subscriptions->pending);
}

void subscriptions_notify(struct client *client, struct bytes notification)
{
    struct buffer *pending = &client->subscriptions->pending;
    if (buffer_size(pending) + buffer_size(&client->stream.out) > MAX_UNREAD_SIZE) {
        client_fail_with(client, SQLSTATE_LIMIT_EXCEEDED,
                         "terminating connection because it has too many unread notifications");
        return;
    }
    buffer_append_bytes(pending, notification);
    if (client->exchange == NULL && !client->skipping && client_can_be_told(client))
        subscriptions_deliver(client);
}

void subscriptions_drop(struct client *client)
{
    if (client->subscriptions == NULL)
        return;
    tell_hub(client, NULL, false);
    subscriptions_free(client);
}
