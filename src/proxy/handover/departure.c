/* The old process: its connections leave. */
#include <stdlib.h>

#include "listening/subscriptions.h"
#include "login/login.h"
#include "net/tls.h"
#include "passport.h"
#include "pool/lease.h"
#include "query/link.h"
#include "routing/route.h"
#include "transfer.h"
#include "wire/writer.h"

#define ROUND_INTERVAL MILLISECONDS(2)
/* With nothing on its way, only clients that cannot move are left, or that move by themselves when they can.
 */
#define QUIET_ROUND_INTERVAL MILLISECONDS(100)
/* A listener waits this long for the new process to listen for it, and none is offered for a while after
 * that. */
#define LISTENER_PATIENCE SECONDS(2)
#define LISTENER_PAUSE SECONDS(10)

enum {
    /* A client stands still on its way, so the others are better served here until it is their turn. */
    MAX_UNDER_WAY = 64,
    CLIENTS_PER_ROUND = 2048,
    WORKER_BITS = 8,
};

struct departure {
    struct list link;
    uint64_t token;
    uint64_t started_at;
    struct client_ref client; /* the id is 0 for a server alone */
    uint32_t server_number;
    uint64_t server_id; /* 0 for a client alone */
    enum client_state state_before;
    struct buffer output; /* the client's, kept from being sent */
    enum {
        STAGE_PREPARING, /* a listener waits for its hub */
        STAGE_OFFERED,
        STAGE_ACCEPTED,
    } stage;
};

static void (*send_letter)(struct letter *letter); /* halted; NULL unless a takeover is under way */
static _Atomic enum eviction eviction;
static _Atomic int unsettled; /* departures, and letters on their way to the control thread */

static _Thread_local struct {
    struct list under_way;
    unsigned count;
    struct alarm round;
    uint32_t next_client;
    uint64_t listeners_paused_until;
} own;

static void on_outgoing(struct task *task)
{
    if (send_letter != NULL)
        send_letter(letter_of(task));
    else
        letter_free(letter_of(task));
    unsettled--;
}

static void post(struct letter *letter)
{
    unsettled++;
    letter_post(letter, worker_count, on_outgoing);
}

static struct server *server_of(const struct departure *departure)
{
    return departure->server_id != 0 ? server_find(departure->server_number, departure->server_id) : NULL;
}

static void forget(struct departure *departure)
{
    list_remove(&departure->link);
    own.count--;
    unsettled--;
    buffer_free(&departure->output);
    free(departure);
}

/* Everything goes on here as if nothing had happened. */
static void call_off(struct departure *departure)
{
    struct client *client = client_find(departure->client);
    struct server *server = server_of(departure);
    if (departure->stage != STAGE_PREPARING)
        post(letter_new(LETTER_WITHDRAW, departure->token));
    if (server != NULL && departure->client.id == 0)
        server_close(server, "the new process did not take it");
    else if (server != NULL)
        stream_pause(&server->stream, false);
    if (client != NULL) {
        client->state = departure->state_before;
        buffer_append_bytes(client_output(client), buffer_bytes(&departure->output));
        subscriptions_end_move(client);
    }
    forget(departure);
    if (client == NULL)
        return;
    if (server != NULL && client->state == CLIENT_IDLE)
        link_keep_or_release(server);
    client_proceed(client);
}

static bool is_intact(const struct departure *departure)
{
    return (departure->client.id == 0 || client_find(departure->client) != NULL) &&
           (departure->server_id == 0 || server_of(departure) != NULL);
}

static enum cargo cargo_of(const struct client *client, const struct server *server)
{
    if (client != NULL && client->lane == NULL)
        return client->login->admin ? CARGO_ADMIN_CONSOLE : CARGO_STATS_CONSOLE;
    return client == NULL ? CARGO_SERVER : server ? CARGO_CLIENT_AND_SERVER : CARGO_CLIENT;
}

/* Returns false if it is out of descriptors. */
static bool offer(struct departure *departure, struct client *client, struct server *server)
{
    struct letter *letter = letter_new(LETTER_OFFER, departure->token);
    if ((client != NULL && !letter_enclose(letter, client->stream.fd)) ||
        (server != NULL && !letter_enclose(letter, server->stream.fd))) {
        letter_free(letter);
        return false;
    }
    struct buffer *out = &letter->body;
    put_byte(out, cargo_of(client, server));
    if (server != NULL)
        transfer_put_pool(out, server_pool(server));
    else if (client != NULL && client->lane != NULL)
        transfer_put_pool(out, client_home(client));
    if (client != NULL) {
        passport_put_client(out, client, buffer_bytes(&departure->output));
        put_u64(out, subscriptions_fence(client));
    }
    if (server != NULL)
        passport_put_server(out, server);
    else if (client != NULL && client->lane == NULL)
        console->save(client->login->console, out);
    departure->stage = STAGE_OFFERED;
    post(letter);
    return true;
}

static void release(struct departure *departure, struct client *client, struct server *server)
{
    struct letter *letter = letter_new(LETTER_RELEASE, departure->token);
    if (server != NULL) {
        lease_hand_over(server_pool(server));
        if (client != NULL)
            link_detach(server);
        server->in_mid_request = true;
        server_close(server, handed_over);
    }
    if (client != NULL) {
        buffer_append_bytes(&letter->body, subscriptions_before_fence(client));
        client_close(client, handed_over);
    }
    post(letter);
    forget(departure);
}

static void advance(struct departure *departure)
{
    struct client *client = client_find(departure->client);
    struct server *server = server_of(departure);
    enum fence_progress progress = client ? subscriptions_progress(client) : FENCE_PASSED;
    if (!is_intact(departure) || (departure->stage == STAGE_PREPARING && progress != FENCE_AWAITED &&
                                  !offer(departure, client, server)))
        call_off(departure);
    else if (departure->stage == STAGE_ACCEPTED && progress == FENCE_PASSED)
        release(departure, client, server);
}

void departure_advance(struct client *client)
{
    list_each(link, &own.under_way) {
        struct departure *departure = CONTAINER_OF(link, struct departure, link);
        if (departure->client.id == client->id) {
            advance(departure);
            return;
        }
    }
}

static struct departure *departure_new(struct server *server)
{
    static _Atomic uint64_t last;
    struct departure *departure = xcalloc(1, sizeof *departure);
    departure->token = ++last << WORKER_BITS | worker_index;
    departure->started_at = worker_now();
    list_append(&own.under_way, &departure->link);
    own.count++;
    unsettled++;
    if (server != NULL) {
        departure->server_number = server->number;
        departure->server_id = server->id;
        alarm_clear(&server->hold);
        stream_pause(&server->stream, true);
    }
    return departure;
}

static bool stream_can_move(const struct stream *stream)
{
    return !stream_is_encrypted(stream) && !stream->blocked && !stream->input_ended && !stream->output_failed;
}

static bool server_never_moves(const struct server *server)
{
    return stream_is_encrypted(&server->stream) || server->cancel_unknown;
}

static bool server_can_move(const struct server *server)
{
    return stream_can_move(&server->stream) && buffer_size(&server->stream.out) == 0 &&
           server->state == SERVER_READY && server->replies.count == 0 && server->errand == NULL &&
           server->cancels == 0 && !server_never_moves(server);
}

static bool is_at_rest(const struct client *client)
{
    if (client->state == CLIENT_CONSOLE)
        return console->is_at_rest(client->login->console);
    return (client->state == CLIENT_IDLE || client->state == CLIENT_TUNNEL) && client->exchange == NULL &&
           client->login == NULL;
}

static bool client_can_move(const struct client *client)
{
    return is_at_rest(client) && !client->stays && !client->leaving && !client->cancel_pending &&
           stream_can_move(&client->stream) && (client->server == NULL || server_can_move(client->server)) &&
           (client->subscriptions == NULL || worker_now() >= own.listeners_paused_until);
}

/* One that could move after its transaction is never cut short. The console's go when the process does. */
static bool is_due_for_eviction(const struct client *client)
{
    if (eviction == EVICT_NONE || client->lane == NULL || client->state == CLIENT_CLOSED)
        return false;
    bool never_moves = client->stays || stream_is_encrypted(&client->stream);
    bool keeps_such_a_server = client->server != NULL && server_never_moves(client->server) &&
                               (client->mode == POOL_SESSION || client->server->pins != 0);
    if (never_moves || keeps_such_a_server)
        return eviction == EVICT_ALL || is_at_rest(client);
    return eviction == EVICT_ALL && is_at_rest(client) && client->subscriptions != NULL &&
           !client_can_move(client);
}

bool departure_claims_client(struct client *client)
{
    if (send_letter == NULL)
        return false;
    if (is_due_for_eviction(client)) {
        client_fail(
            client,
            &(struct error){
                .code = SQLSTATE_ADMIN_SHUTDOWN,
                .message = "takeover_timeout",
                .detail = "The pooler has been replaced, and this connection could not be handed over."});
        return true;
    }
    if (own.count >= MAX_UNDER_WAY || !client_can_move(client))
        return false;
    struct departure *departure = departure_new(client->server);
    departure->client = client_ref(client);
    departure->state_before = client->state;
    departure->output = client->stream.out;
    client->stream.out = (struct buffer){0};
    client->state = CLIENT_MOVING;
    stream_pause(&client->stream, true);
    subscriptions_begin_departure(client);
    /* If this fails, the next round tries again, and calls it off. */
    if (subscriptions_progress(client) != FENCE_AWAITED)
        offer(departure, client, client->server);
    return true;
}

bool departure_claims_server(struct server *server)
{
    if (send_letter == NULL || !server_can_move(server) || seat_is_obsolete(&server->seat))
        return false;
    offer(departure_new(server), NULL, server);
    return true;
}

static void look_after(struct departure *departure)
{
    struct client *client = client_find(departure->client);
    if (client != NULL && client->subscriptions != NULL &&
        clock_since(worker_now(), departure->started_at) >= LISTENER_PATIENCE) {
        own.listeners_paused_until = worker_now() + LISTENER_PAUSE;
        call_off(departure);
    } else {
        advance(departure);
    }
}

static void offer_silent_clients(void)
{
    for (int i = 0; i < CLIENTS_PER_ROUND && own.count < MAX_UNDER_WAY; i++) {
        struct client *client = roster_next(&client_rosters[worker_index], &own.next_client);
        if (client == NULL) {
            own.next_client = 0;
            return;
        }
        departure_claims_client(client);
    }
}

static void on_round(struct alarm *alarm)
{
    struct list due;
    list_init(&due);
    list_splice(&due, &own.under_way);
    for (struct departure *each; (each = list_first(&due, struct departure, link)) != NULL;) {
        list_remove(&each->link);
        list_append(&own.under_way, &each->link);
        look_after(each);
    }
    offer_silent_clients();
    bool is_busy = own.count > 0 || own.next_client != 0;
    alarm_set(alarm, worker_now() + (is_busy ? ROUND_INTERVAL : QUIET_ROUND_INTERVAL));
}

static void take_answer(struct departure *departure, char type)
{
    struct client *client = client_find(departure->client);
    if (type == LETTER_ACCEPT) {
        departure->stage = STAGE_ACCEPTED;
        advance(departure);
        return;
    }
    if (client != NULL)
        client->stays = true;
    call_off(departure);
}

static void on_answer(struct task *task)
{
    struct letter *letter = letter_of(task);
    list_each(link, &own.under_way) {
        struct departure *departure = CONTAINER_OF(link, struct departure, link);
        if (departure->token == letter->token) {
            take_answer(departure, letter->type);
            break;
        }
    }
    letter_free(letter);
    if (own.next_client != 0)
        offer_silent_clients();
}

void departures_take(struct letter *letter)
{
    unsigned worker = letter->token & ((1U << WORKER_BITS) - 1);
    if (worker <= worker_count && send_letter != NULL)
        letter_post(letter, worker, on_answer);
    else
        letter_free(letter);
}

bool departures_are_settled(void)
{
    return unsettled == 0;
}

void departures_evict(enum eviction which)
{
    eviction = which;
}

static void begin_here(void)
{
    list_init(&own.under_way);
    own.next_client = 0;
    alarm_init(&own.round, on_round);
    alarm_set(&own.round, worker_now());
    struct client *client;
    for (uint32_t cursor = 0; (client = roster_next(&client_rosters[worker_index], &cursor)) != NULL;)
        client->stays = false;
}

void departures_begin(void (*send_to_successor)(struct letter *letter))
{
    workers_halt(begin_here);
    begin_here();
    send_letter = send_to_successor;
    eviction = EVICT_NONE;
    workers_resume();
}

static void end_here(void)
{
    alarm_clear(&own.round);
    for (struct departure *each; (each = list_first(&own.under_way, struct departure, link)) != NULL;)
        call_off(each);
}

void departures_end(void)
{
    workers_halt(NULL);
    send_letter = NULL;
    workers_halt(end_here);
    workers_resume();
    workers_resume();
    end_here();
}
