/* The new process: the old one's connections arrive. A client exists here from the offer on, so that it can
 * be cancelled and listened for, but stands still. A server is only a passport until it is released. */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cancel/cancel.h"
#include "listening/subscriptions.h"
#include "login/login.h"
#include "passport.h"
#include "pool/lease.h"
#include "query/link.h"
#include "servers/roles.h"
#include "transfer.h"
#include "upkeep/errand.h"
#include "upkeep/upkeep.h"

struct arrival {
    struct list link;
    struct letter *offer;
    enum cargo cargo;
    struct pool *pool; /* held; NULL for the console */
    struct client_ref client;
    struct bytes output;
    struct reader rest; /* of the offer: a server's passport, or what the console has saved */
    enum {
        STAGE_OFFERED,
        STAGE_ACCEPTED,
        STAGE_RELEASED,
    } stage;
    struct buffer earlier_notifications;
};

/* Halted; NULL unless there is an old process. */
static void (*send_letter)(struct letter *letter);
static void (*pass_cancel)(int fd);

static _Thread_local struct list arrivals;

static void on_outgoing(struct task *task)
{
    if (send_letter != NULL)
        send_letter(letter_of(task));
    else
        letter_free(letter_of(task));
}

static void answer(const struct arrival *arrival, char type)
{
    letter_post(letter_new(type, arrival->offer->token), worker_count, on_outgoing);
}

static void forget(struct arrival *arrival)
{
    list_remove(&arrival->link);
    if (arrival->pool != NULL)
        arrival->pool->holds--;
    letter_free(arrival->offer);
    buffer_free(&arrival->earlier_notifications);
    free(arrival);
}

static void drop(struct arrival *arrival)
{
    struct client *client = client_find(arrival->client);
    if (client != NULL)
        client_close(client, "the old process keeps it");
    forget(arrival);
}

static bool has_server(const struct arrival *arrival)
{
    return arrival->cargo == CARGO_SERVER || arrival->cargo == CARGO_CLIENT_AND_SERVER;
}

static void resume_client(struct server *server)
{
    struct client *client = server->client;
    client_become_idle(client);
    link_keep_or_release(server);
    client_proceed(client);
}

static bool is_whole(const struct arrival *arrival, const struct server *server)
{
    const struct client *client = server->client;
    return reader_finished(&arrival->rest) &&
           server->replication == (client != NULL ? client->replication : REPLICATION_NONE) &&
           (client != NULL || (arrival->cargo == CARGO_SERVER && server->pins == 0));
}

static void start_server(struct arrival *arrival, struct client *client)
{
    static const struct errand for_client = {.done = resume_client}, for_pool = {.done = upkeep_return};
    struct server *server =
        server_adopt(pool_lane(arrival->pool), letter_take_fd(arrival->offer, arrival->offer->fd_count - 1));
    server->client = client;
    if (client != NULL)
        client->server = server;
    passport_read_server(&arrival->rest, server);
    seat_enter(&server->seat, SEAT_ACTIVE);
    if (server->pins != 0)
        link_note_pins(server);
    if (!is_whole(arrival, server)) {
        server_close(server, "its hand-over is incomplete");
        /* Nothing tells what the client would lose by going on with another. */
        if (client != NULL)
            client_fail_with(client, SQLSTATE_CONNECTION_FAILURE,
                             "its server connection could not be handed over");
    } else if (client != NULL && client->replication != REPLICATION_NONE) {
        client->state = CLIENT_TUNNEL;
    } else {
        if (client != NULL) {
            exchange_begin(client);
            client->state = CLIENT_FINISHING;
        }
        if (server->backend.options == NULL && !seat_is_obsolete(&server->seat))
            roles_learn_greeting(server);
        errand_begin(server, client ? &for_client : &for_pool, NULL);
        server_send_sync(server, FOR_ERRAND);
    }
}

static void start(struct arrival *arrival, struct client *client)
{
    if (client != NULL) {
        client->state = CLIENT_IDLE;
        buffer_append_bytes(client_output(client), arrival->output);
        buffer_append_bytes(client_output(client), buffer_bytes(&arrival->earlier_notifications));
        subscriptions_end_move(client);
    }
    if (has_server(arrival)) {
        start_server(arrival, client);
    } else if (client != NULL && arrival->pool == NULL) {
        login_open_console(client);
        console->restore(client->login->console, arrival->rest.left);
    }
    forget(arrival);
    if (client != NULL)
        login_resume(client);
}

static void advance(struct arrival *arrival)
{
    struct client *client = client_find(arrival->client);
    if (client != NULL && subscriptions_progress(client) != FENCE_PASSED)
        return;
    if (arrival->stage == STAGE_RELEASED) {
        start(arrival, client);
    } else if (arrival->stage == STAGE_OFFERED) {
        arrival->stage = STAGE_ACCEPTED;
        answer(arrival, LETTER_ACCEPT);
    }
}

void arrival_advance(struct client *client)
{
    list_each(link, &arrivals) {
        struct arrival *arrival = CONTAINER_OF(link, struct arrival, link);
        if (arrival->client.id == client->id) {
            advance(arrival);
            return;
        }
    }
}

static bool admit_client(struct arrival *arrival, struct reader *in)
{
    struct client *client = client_adopt(letter_take_fd(arrival->offer, 0));
    struct bytes input;
    const char *login_name = passport_read_client(in, client, &input, &arrival->output);
    uint64_t fence = reader_u64(in);
    arrival->client = client_ref(client);
    buffer_append_bytes(&client->stream.in, input);
    if (in->failed || (!has_server(arrival) && client->replication != REPLICATION_NONE))
        return false;
    if (arrival->pool == NULL) {
        login_adopt_console(client, login_name, arrival->cargo == CARGO_ADMIN_CONSOLE);
        return client->subscriptions == NULL;
    }
    client->user = registry_readmit(arrival->pool, login_name);
    client->lane = pool_lane(arrival->pool);
    client->counted = true;
    registry.clients++;
    subscriptions_begin_arrival(client, fence);
    return true;
}

static bool is_for_console(enum cargo cargo)
{
    return cargo == CARGO_STATS_CONSOLE || cargo == CARGO_ADMIN_CONSOLE;
}

static void take_offer(struct letter *letter)
{
    struct arrival *arrival = xcalloc(1, sizeof *arrival);
    struct reader in = reader_over(buffer_bytes(&letter->body));
    list_append(&arrivals, &arrival->link);
    arrival->offer = letter;
    arrival->cargo = (uint8_t)reader_byte(&in);
    if (arrival->cargo <= CARGO_SERVER)
        arrival->pool = transfer_find_pool(&in);
    bool is_usable = !in.failed && (arrival->pool != NULL || is_for_console(arrival->cargo)) &&
                     letter_has_fds(letter, 1U + (arrival->cargo == CARGO_CLIENT_AND_SERVER)) &&
                     (arrival->cargo == CARGO_SERVER || admit_client(arrival, &in));
    arrival->rest = in;
    if (is_usable) {
        advance(arrival);
    } else {
        answer(arrival, LETTER_DECLINE);
        drop(arrival);
    }
}

static void take_decision(struct arrival *arrival, const struct letter *letter)
{
    if (letter->type != LETTER_RELEASE || arrival->stage == STAGE_OFFERED) {
        drop(arrival);
        return;
    }
    arrival->stage = STAGE_RELEASED;
    buffer_append_bytes(&arrival->earlier_notifications, buffer_bytes(&letter->body));
    if (has_server(arrival))
        cession_take_back(arrival->pool);
    advance(arrival);
}

/* The console's clients belong to the control thread, whose letters come by way of a worker. */
static void on_letter(struct task *task)
{
    struct letter *letter = letter_of(task);
    struct reader kind = reader_over(buffer_bytes(&letter->body));
    if (letter->type == LETTER_OFFER &&
        (worker_index == worker_count || !is_for_console((uint8_t)reader_byte(&kind)))) {
        take_offer(letter);
        return;
    }
    list_each(link, &arrivals) {
        struct arrival *arrival = CONTAINER_OF(link, struct arrival, link);
        if (arrival->offer->token == letter->token) {
            take_decision(arrival, letter);
            letter_free(letter);
            return;
        }
    }
    if (worker_index < worker_count)
        letter_post(letter, worker_count, on_letter);
    else
        letter_free(letter);
}

void arrivals_take(struct letter *letter)
{
    letter_post(letter, (unsigned)(hash_bytes(&letter->token, sizeof letter->token) % worker_count),
                on_letter);
}

static void begin_here(void)
{
    list_init(&arrivals);
}

void arrivals_begin(void (*send)(struct letter *letter), void (*cancel)(int fd))
{
    workers_halt(begin_here);
    begin_here();
    send_letter = send;
    pass_cancel = cancel;
    workers_resume();
}

/* The old process may have gone on with what it has not released. */
static void drop_unreleased(struct task *task)
{
    list_each_safe(link, &arrivals)
        drop(CONTAINER_OF(link, struct arrival, link));
    letter_free(letter_of(task));
}

void arrivals_end(void)
{
    /* The halt queues behind the releases that are on their way to the workers. */
    workers_halt(NULL);
    send_letter = NULL;
    pass_cancel = NULL;
    for (unsigned worker = 0; worker <= worker_count; worker++)
        letter_post(letter_new(LETTER_WITHDRAW, 0), worker, drop_unreleased);
    workers_resume();
}

/* Cancel requests */

static void on_cancel_socket(struct task *task)
{
    struct letter *letter = letter_of(task);
    if (pass_cancel != NULL)
        pass_cancel(letter_take_fd(letter, 0));
    letter_free(letter);
}

static void on_cancel_done(void *context, enum delivery_result result)
{
    struct client_ref *requester = context;
    cancel_answer(*requester, cancel_outcome(result));
    free(requester);
}

bool arrival_forward_cancel(struct client_ref requester, struct bytes key)
{
    static const struct courier_events events = {.done = on_cancel_done};
    int ends[2];
    if (pass_cancel == NULL || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    courier_send_on(ends[0], NULL, key, &events, xmemdup(&requester, sizeof requester));
    struct letter *letter = letter_new(0, 0);
    letter->fds[letter->fd_count++] = ends[1];
    letter_post(letter, worker_count, on_cancel_socket);
    return true;
}

static void on_cancel_arrived(struct task *task)
{
    static const struct address local = {.family = AF_UNIX, .uid = (uint32_t)-1};
    client_accept(letter_take_fd(letter_of(task), 0), &local, &local);
    letter_free(letter_of(task));
}

void proxy_take_cancel(int fd)
{
    struct letter *letter = letter_new(0, 0);
    letter->fds[letter->fd_count++] = fd;
    letter_post(letter, 0, on_cancel_arrived);
}
