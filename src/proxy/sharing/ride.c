#include "ride.h"

#include <sys/ioctl.h>

#include "caching/caching.h"
#include "cancel/cancel.h"
#include "query/judge.h"
#include "query/link.h"
#include "query/prelude.h"
#include "query/request.h"
#include "query/usage.h"
#include "routing/retry.h"
#include "routing/route.h"
#include "upkeep/upkeep.h"
#include "wire/writer.h"

#define WATCH_INTERVAL MILLISECONDS(2)

static struct sharing *sharing_of(const struct server *server)
{
    return &server->seat.lane->sharing;
}

static struct owed *first_entry(const struct server *server)
{
    return replies_at(&server->replies, 0);
}

/* The rider that the server is working for; NULL if it has left or was taken back. */
static struct client *head_of(const struct server *server)
{
    return server->replies.count > 0 && first_entry(server)->purpose == FOR_RIDER
               ? first_entry(server)->subject
               : NULL;
}

/* Getting off */

void ride_leave(struct client *client)
{
    struct server *server = client->exchange->ride;
    for (uint32_t i = 0; i < server->replies.count; i++) {
        struct owed *entry = replies_at(&server->replies, i);
        if (entry->subject == client)
            entry->subject = NULL;
    }
    if (server->ride.streaming_to == client) {
        server->ride.streaming_to = NULL;
        server->streaming_hidden = true;
        stream_pause(&server->stream, false);
    }
    client->exchange->ride = NULL;
    if (client->state == CLIENT_RIDING)
        client->state = CLIENT_IDLE;
}

static void take_back(struct client *client, enum sharing_event why)
{
    struct exchange *exchange = client->exchange;
    ride_leave(client);
    client->lane->sharing.events[why]++;
    if (why == TAKEN_BACK_STALL || why == TAKEN_BACK_LARGE) {
        exchange->stalls++;
        link_wait_again(client);
    } else {
        exchange->attempts++;
        route_to_primary(client);
    }
}

static unsigned count_riders_from(const struct server *server, uint32_t first)
{
    unsigned count = 0;
    for (uint32_t i = first; i < server->replies.count; i++)
        count +=
            replies_at(&server->replies, i)->purpose == FOR_RIDER && replies_at(&server->replies, i)->subject;
    return count;
}

static void take_back_from(struct server *server, uint32_t first, enum sharing_event why)
{
    server->ride.closed = true;
    for (uint32_t i = first; i < server->replies.count; i++) {
        const struct owed *entry = replies_at(&server->replies, i);
        if (entry->purpose == FOR_RIDER && entry->subject != NULL)
            take_back(entry->subject, why);
    }
}

static void end_ride(struct server *server)
{
    sharing_of(server)->followers -= server->ride.depth > 0 ? server->ride.depth - 1 : 0;
    server->ride.open = false;
    alarm_clear(&server->ride.watch);
    stream_pause(&server->stream, false);
    if (sharing_of(server)->express == server) {
        server_pool(server)->express_rides--;
        sharing_of(server)->express = NULL;
    }
}

/* The first rider may be what an administrator wanted to end, so it is left to the caller. */
struct client *ride_break_up(struct server *server)
{
    struct client *head = head_of(server);
    take_back_from(server, head != NULL, TAKEN_BACK_LOST);
    if (head != NULL)
        ride_leave(head);
    end_ride(server);
    return head;
}

void ride_each_rider(struct server *server, void (*visit)(struct client *client))
{
    for (uint32_t i = 0; i < server->replies.count; i++) {
        const struct owed *entry = replies_at(&server->replies, i);
        if (entry->purpose == FOR_RIDER && entry->subject != NULL)
            visit(entry->subject);
    }
}

/* Stalls */

static void revoke_standing(const struct client *client)
{
    struct history *history = client ? request_history(&client->exchange->request) : NULL;
    if (history != NULL)
        standing_revoke(&history->standing);
}

static void give_up(struct server *server, const char *reason)
{
    cancel_query(server);
    server_close(server, reason);
}

/* Alarms ring before the sockets are read, and it may be this thread that was held up. */
static bool has_unread_input(const struct server *server)
{
    int size = 0;
    return !server->stream.paused && ioctl(server->stream.fd, FIONREAD, &size) == 0 && size > 0;
}

static void handle_stall(struct server *server)
{
    struct ride *ride = &server->ride;
    /* Behind an unconfirmed prelude, the first rider is running all the same: its replies come with it. */
    uint32_t first = 0;
    while (replies_at(&server->replies, first)->purpose != FOR_RIDER)
        first++;
    struct client *head = replies_at(&server->replies, first)->subject;
    if (!ride->stalled)
        revoke_standing(head);
    ride->stalled = ride->closed = true;
    if (!sharing_afford(sharing_of(server), count_riders_from(server, first + 1), worker_now()))
        return;
    take_back_from(server, first + 1, TAKEN_BACK_STALL);
    if (head == NULL)
        give_up(server, "stalled on a request that nobody waits for");
}

static void on_watch(struct alarm *alarm)
{
    struct server *server = CONTAINER_OF(alarm, struct server, ride.watch);
    uint64_t now = worker_now(), due = server->ride.progress_at + sharing_stall_limit(sharing_of(server));
    alarm_set(alarm, due > now ? due : now + WATCH_INTERVAL);
    if (server->replies.count == 0)
        ride_after_input(server);
    else if (now >= due && !has_unread_input(server))
        handle_stall(server);
}

/* Getting on */

void ride_open(struct server *server, const struct client *first)
{
    struct ride *ride = &server->ride;
    *ride = (struct ride){.open = true, .scrubbing = server->backend.dirty, .progress_at = worker_now()};
    alarm_init(&ride->watch, on_watch);
    alarm_set(&ride->watch, ride->progress_at + sharing_stall_limit(sharing_of(server)));
    prelude_send_for_riders(server, first);
}

void ride_make_express(struct server *server)
{
    if (pool_can_spare_express(server_pool(server))) {
        server_pool(server)->express_rides++;
        sharing_of(server)->express = server;
    }
}

static void put_request(struct buffer *out, struct bytes request, const struct copy *copy)
{
    struct message message;
    for (; copy != NULL && message_peek(request, &message); request = bytes_after(request, message.size)) {
        if (message.type != 'B') {
            buffer_append_bytes(out, message.bytes);
            continue;
        }
        struct reader reader = reader_over(message_body(&message));
        size_t mark = message_begin(out, 'B');
        put_cstring(out, reader_cstring(&reader));
        reader_text(&reader);
        put_cstring(out, copy->name);
        buffer_append_bytes(out, reader.left);
        message_end(out, mark);
    }
    buffer_append_bytes(out, request);
}

void ride_board(struct server *server, struct client *client, const struct copy *copy)
{
    struct exchange *exchange = client->exchange;
    struct stats *stats = &client->lane->stats;
    if (client_is_fetching(client))
        fetch_begin(client, server);
    put_request(server_output(server), bytes_first(stream_input(&client->stream), exchange->request.size),
                copy);
    if (server->ride.depth == 0) {
        server->ride.started_at = server->ride.progress_at = worker_now();
        server->ride.carried = 0;
    }
    server->ride.carried++;
    server_sent(server, WHOLE_REQUEST, FOR_RIDER, client);
    sharing_of(server)->followers += server->ride.depth++ > 0;
    exchange->ride = server;
    exchange->linked_at = worker_now();
    client->state = CLIENT_RIDING;
    lane_time(client->lane, TIMING_WAIT, clock_since(worker_now(), exchange->waiter.since));
    stats->of[STAT_BINDS] += copy != NULL;
}

/* Replies */

static void finish_rider(struct server *server, struct client *client)
{
    struct exchange *exchange = client->exchange;
    struct history *history = request_history(&exchange->request);
    if (history != NULL && !server->ride.stalled && server->ride.streaming_to == NULL)
        standing_reward(&history->standing);
    sharing_note_ride(sharing_of(server));
    server->ride.streaming_to = NULL;
    usage_count_request(client);
    request_update_unnamed(client, server->ride.parsed);
    client->lane->stats.of[STAT_RECEIVED] += exchange->request.size;
    stream_consume(&client->stream, exchange->request.size);
    client_ready(client, 'I');
    client_become_idle(client);
    client_proceed(client);
}

static void finish_reply(struct server *server)
{
    struct ride *ride = &server->ride;
    struct owed entry;
    replies_received(&server->replies, 'Z', &entry);
    sharing_of(server)->followers -= --ride->depth > 0;
    if (ride->depth + 1 == ride->carried) {
        sharing_note_distance(sharing_of(server), worker_now() - ride->started_at);
        ride->first_reply_at = worker_now();
    }
    if (ride->progress_at != worker_now() && !ride->stalled)
        sharing_note_wait(sharing_of(server), worker_now() - ride->progress_at);
    ride->progress_at = worker_now();
    if (ride->depth == 0 && ride->carried > 1 && !ride->closed)
        sharing_note_batch(sharing_of(server), worker_now() - ride->first_reply_at, ride->carried - 1);
    if (entry.subject != NULL)
        finish_rider(server, entry.subject);
    ride->passing = ride->parsed = ride->stalled = false;
    ride->dropped = 0;
}

/* Returns false if the reply must not reach the client as it is. */
static bool error_is_the_clients(struct server *server, struct client *client, const struct error *error)
{
    if (error_is(error, SQLSTATE_READ_ONLY_TRANSACTION)) {
        /* The catalog called it a read, so it is out of date. */
        trust_void(&server_pool(server)->key.database->trust);
        revoke_standing(client);
        take_back(client, TAKEN_BACK_WRITE);
    } else if (retry_is_replicas_refusal(server, client, error)) {
        take_back(client, TAKEN_BACK_REPLICA);
    } else if (strstr(error->message, shared_name_prefix()) != NULL) {
        take_back(client, TAKEN_BACK_ERROR);
    }
    return client->state == CLIENT_RIDING;
}

/* Whether the first reply can start on its way: it is whole, or too large to wait for. */
static bool may_pass(struct server *server, struct bytes input)
{
    struct client *client = head_of(server);
    struct message message;
    size_t size = 0;
    while (client != NULL && message_peek(bytes_after(input, size), &message)) {
        size += message.size;
        if (size > MAX_RIDER_REPLY || message.size < HEADER_SIZE) {
            revoke_standing(client);
            take_back_from(server, 1, TAKEN_BACK_LARGE);
            server->ride.streaming_to = client;
            return true;
        }
        if (!message_complete(&message))
            return false;
        if (message.type == 'Z')
            return true;
        if (message.type == 'E') {
            struct error error = error_parse(message_body(&message));
            /* What came before it is not passed on, so that the request could still go elsewhere. */
            if (error_ends_session(&error))
                return !relay_is_fatal(server, &message);
            if (!error_is_the_clients(server, client, &error))
                return true;
        }
    }
    return client == NULL;
}

static bool is_plain_reply(char type)
{
    return type != 'Z' && type != 'S' && type != 'A' && type != 'E' && type != 'G';
}

static size_t pass_plain_replies(struct server *server, struct bytes input)
{
    size_t size = 0, max_size = (size_t)configured()->max_packet_size;
    struct message message;
    while (message_peek(bytes_after(input, size), &message) && is_plain_reply(message.type) &&
           message_valid(&message, max_size)) {
        size += message.bytes.size;
        server->streaming = (uint32_t)(message.size - message.bytes.size);
        server->ride.parsed |= message.type == '1';
    }
    struct client *client = head_of(server);
    server->streaming_hidden = client == NULL;
    if (client != NULL) {
        client_show(client, bytes_first(input, size));
        client->lane->stats.of[STAT_SENT] += size;
    } else if ((server->ride.dropped += size + server->streaming) > MAX_RIDER_REPLY) {
        take_back_from(server, 1, TAKEN_BACK_LARGE);
        give_up(server, "a large reply that nobody waits for");
    }
    return size;
}

size_t ride_take_reply(struct server *server, struct bytes input)
{
    struct ride *ride = &server->ride;
    if (!ride->passing && !(ride->passing = may_pass(server, input)))
        return 0;
    size_t size = pass_plain_replies(server, input);
    struct message message;
    if (size > 0 || !message_peek(input, &message))
        return size;
    if (!relay_message_valid(server, &message) || !message_complete(&message) ||
        relay_is_fatal(server, &message))
        return 0;

    struct client *client = head_of(server);
    if (message.type == 'E' && client != NULL)
        meter_count(client->lane, COUNT_SERVER_ERRORS);
    if (message.type == 'Z' && message_body(&message).size == 1 && message_body(&message).data[0] == 'I')
        finish_reply(server);
    else if (message.type == 'S')
        relay_note_parameter(server, message_body(&message));
    else if (message.type == 'E' && client != NULL)
        client_show(client, message.bytes);
    else if (message.type != 'E' && message.type != 'A')
        server_close(server, "unexpected packet from server");
    return message.size;
}

bool ride_stays_open(struct server *server)
{
    uint64_t now = worker_now();
    return sharing_of(server)->express == server && !server->ride.closed &&
           sharing_keeps_express(sharing_of(server), clock_since(now, server->ride.progress_at), now) &&

           !seat_is_wanted_back(&server->seat, now);
}

void ride_after_input(struct server *server)
{
    struct client *reader = server->ride.streaming_to;
    stream_pause(&server->stream, reader != NULL && client_holds_up_server(reader));
    if (server->replies.count > 0 || ride_stays_open(server)) {
        if (sharing_of(server)->express == server && server->seat.lane->waiting > 0)
            lane_attend_soon(server->seat.lane);
    } else if (server->cancels > 0) {
        server->ride.closed = true;
        alarm_clear(&server->ride.watch);
    } else {
        end_ride(server);
        upkeep_return(server);
    }
}
