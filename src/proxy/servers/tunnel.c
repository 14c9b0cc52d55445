#include "tunnel.h"

#include "login/login.h"
#include "query/forward.h"
#include "routing/rejections.h"
#include "wire/reader.h"

void tunnel_start(struct server *server)
{
    struct client *client = server->client;
    if (server->state == SERVER_LOGIN)
        return;
    if (server->replication == REPLICATION_NONE) {
        server_replace(server, client->startup, "evicted");
        return;
    }
    seat_enter(&server->seat, SEAT_ACTIVE);
    login_greet(client,
                (struct greeting){settings_ref(client->startup), settings_ref(server->backend.reported)});
    client->state = CLIENT_TUNNEL;
}

struct passage {
    size_t size;
    bool terminates;
    bool is_broken;
    const struct config_rule *rejected_by;
};

/* Passes on all but an unfinished header. `*rest` is what is still due of the last message. The
 * Queries of `screened`, unless that is NULL, are held against the rules; a walsender takes no other
 * statement. */
static struct passage pass(struct stream *from, struct stream *to, uint32_t *rest,
                           const struct client *screened)
{
    struct bytes input = stream_input(from);
    struct passage passage = {bytes_first(input, *rest).size};
    *rest -= (uint32_t)passage.size;
    struct message message;
    while (message_peek(bytes_after(input, passage.size), &message)) {
        passage.is_broken = !message_valid(&message, (size_t)configured()->max_packet_size);
        if (passage.is_broken)
            break;
        if (screened != NULL && message.type == 'Q' &&
            (!client_message_ready(screened, &message) ||
             (passage.rejected_by = rule_against_message(screened, &message)) != NULL))
            break;
        passage.terminates |= message.type == 'X';
        passage.size += message.bytes.size;
        *rest = (uint32_t)(message.size - message.bytes.size);
    }
    stream_write(to, bytes_first(input, passage.size));
    stream_consume(from, passage.size);
    return passage;
}

bool tunnel_from_client(struct client *client)
{
    if (stream_congested(&client->server->stream))
        return false;
    struct passage passage = pass(&client->stream, &client->server->stream, &client->discarding,
                                  config_has_rejections(registry.config) ? client : NULL);
    client->lane->stats.of[STAT_RECEIVED] += passage.size;
    if (passage.is_broken)
        client_fail_with(client, SQLSTATE_PROTOCOL_VIOLATION, "bad packet header: invalid message length");
    if (passage.rejected_by != NULL) {
        rule_count_hit(passage.rejected_by);
        client_fail_with(client, SQLSTATE_INSUFFICIENT_PRIVILEGE, passage.rejected_by->reject);
    }
    if (passage.terminates)
        client->leaving = client->said_goodbye = true;
    return true;
}

void tunnel_from_server(struct server *server)
{
    struct client *client = server->client;
    struct passage passage = pass(&server->stream, &client->stream, &server->streaming, NULL);
    client->lane->stats.of[STAT_SENT] += passage.size;
    server->streaming_hidden = false;
    server->seat.heard_at = worker_now();
    if (passage.is_broken)
        server_close(server, "bad packet header from server: invalid length, or past max_packet_size");
    else
        stream_pause(&server->stream, stream_congested(&client->stream));
}
