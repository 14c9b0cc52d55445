#include "client.h"

#include "net.h"
#include "requests.h"

struct client {
    struct alarm wake; /* by its sockets */
    struct alarm act;  /* of its own accord */
    struct socket *socket;
    struct socket *canceling;
    struct buffer in, out;
    struct session session;
    uint64_t waits_since; /* for the first request in flight */
    uint64_t deaf_until;
    unsigned tag_then; /* the ledger's last when it began to wait */
    bool gone;
};

static const struct plan *plan;
static struct client clients[MAX_CLIENTS];
static unsigned clients_gone;

static unsigned number_of(const struct client *client)
{
    return (unsigned)(client - clients);
}

static void act_within(struct client *client, uint64_t time)
{
    alarm_clear(&client->act);
    world_wake(&client->act, world_now + between(1, time));
}

static void start_waiting(struct client *client)
{
    client->waits_since = world_now;
    client->tag_then = ledger.last_tag;
}

static void disconnect(struct client *client)
{
    trace("client %u disconnects", number_of(client));
    socket_close(client->socket, &client->out);
    buffer_free(&client->in);
    client->socket = NULL;
    client->session.in_flight = 0;
    act_within(client, MILLISECONDS(2));
}

static void send_request(struct client *client)
{
    if (client->session.in_flight == 0)
        start_waiting(client);
    session_ask(&client->session, &client->out);
    socket_send(client->socket, &client->out);
    const struct entry *entry = &ledger.entries[client->session.awaited[0].tag];
    if ((plan->troubles & SLOW_READERS) && one_in(entry->fate == FATE_LARGE ? 2 : 100))
        client->deaf_until = world_now + between(0, MILLISECONDS(60));
    /* Troubles are most telling when they meet. */
    bool is_slow = entry->fate == FATE_STALLS || entry->fate == FATE_LARGE;
    if (one_in(is_slow ? 2 : 12))
        act_within(client, MILLISECONDS(is_slow ? 20 : 3));
}

/* As libpq does, it sends nothing more until the pooler has closed the cancel's connection. */
static void send_cancel(struct client *client)
{
    trace("client %u cancels #%u", number_of(client), client->session.awaited[0].tag);
    for (unsigned i = 0; i < client->session.in_flight; i++)
        client->session.awaited[i].may_be_canceled = true;
    struct buffer packet = {0};
    size_t mark = message_begin(&packet, 0);
    put_u32(&packet, CANCEL_REQUEST_CODE);
    buffer_append(&packet, client->session.key, sizeof client->session.key);
    message_end(&packet, mark);
    client->canceling = listener_connect();
    socket_wakes(client->canceling, &client->wake);
    socket_send(client->canceling, &packet);
}

static void act_while_waiting(struct client *client)
{
    if ((plan->troubles & DISCONNECTS) && one_in(4))
        disconnect(client);
    else if ((plan->troubles & CANCELS) && client->session.awaited[0].tag != 0 && one_in(2))
        send_cancel(client);
    else if (session_can_pipeline(&client->session) && one_in(2))
        send_request(client);
}

static void on_act(struct alarm *alarm)
{
    struct client *client = CONTAINER_OF(alarm, struct client, act);
    bool has_work = ledger.last_tag < plan->requests;
    if (client->canceling != NULL || client->gone)
        return;
    if (client->socket == NULL && has_work) {
        client->socket = listener_connect();
        socket_wakes(client->socket, &client->wake);
        session_begin(&client->session, plan, number_of(client), &client->out);
        socket_send(client->socket, &client->out);
        start_waiting(client);
    } else if (client->socket == NULL) {
        client->gone = true;
        clients_gone++;
    } else if (client->session.in_flight > 0) {
        act_while_waiting(client);
    } else if (has_work || client->session.status != 'I') {
        send_request(client);
    } else {
        put_empty_message(&client->out, 'X');
        disconnect(client);
    }
}

static void require_progress(const struct client *client)
{
    unsigned tag = client->session.awaited[0].tag, overtaken = ledger.last_tag - client->tag_then;
    uint64_t stalls_until = ledger.entries[tag].stalls_until;
    uint64_t waited =
        clock_since(world_now, stalls_until > client->waits_since ? stalls_until : client->waits_since);
    require(waited <= plan->patience, "client %u has waited %u ms for #%u", number_of(client),
            (unsigned)(waited / 1000), tag);
    require(plan->most_overtaken == 0 || overtaken <= plan->most_overtaken,
            "client %u starves: %u requests have been sent since #%u", number_of(client), overtaken, tag);
}

/* Returns false if the session has ended. */
static bool take_replies(struct client *client)
{
    struct session *session = &client->session;
    if (!socket_receive(client->socket, &client->in))
        return !socket_at_end(client->socket);
    for (struct message message;
         message_peek(buffer_bytes(&client->in), &message) && message_complete(&message);) {
        if (message.type == 'Z')
            require_progress(client);
        if (!session_take(session, &message))
            return false;
        if (message.type == 'Z')
            start_waiting(client);
        /* Now and then long enough for a deferred BEGIN to go alone. */
        if (message.type == 'Z' && session->in_flight == 0)
            act_within(client, one_in(16) ? MILLISECONDS(6) : 200);
        buffer_consume(&client->in, message.size);
    }
    return true;
}

static void on_wake(struct alarm *alarm)
{
    struct client *client = CONTAINER_OF(alarm, struct client, wake);
    if (client->canceling != NULL && socket_at_end(client->canceling)) {
        socket_close(client->canceling, NULL);
        client->canceling = NULL;
        act_within(client, MILLISECONDS(1));
    }
    if (client->socket == NULL)
        return;
    socket_send(client->socket, &client->out);
    if (world_now < client->deaf_until) {
        world_wake(alarm, client->deaf_until);
    } else if (!take_replies(client)) {
        ledger_note_lost_client(number_of(client));
        disconnect(client);
    }
}

void clients_start(const struct plan *given)
{
    plan = given;
    for (struct client *client = clients; client < clients + plan->clients; client++) {
        alarm_init(&client->wake, on_wake);
        alarm_init(&client->act, on_act);
        act_within(client, MILLISECONDS(2));
    }
}

bool clients_are_done(void)
{
    return clients_gone == plan->clients;
}

void clients_excuse_waits(void)
{
    for (struct client *client = clients; client < clients + plan->clients; client++)
        start_waiting(client);
}

void clients_require_progress(void)
{
    for (const struct client *client = clients; client < clients + plan->clients; client++) {
        if (client->session.in_flight > 0)
            require_progress(client);
        require(client->canceling == NULL || world_now - client->waits_since < SECONDS(5),
                "client %u's cancel hangs", number_of(client));
    }
}
