#include "script.h"

#include <ctype.h>
#include <stdlib.h>

#include "../simulation/net.h"
#include "proxy/proxy.h"
#include "puppet.h"
#include "stage.h"
#include "wire/writer.h"

#define MOMENT MILLISECONDS(5)
#define BYSTANDERS_QUERY "SELECT 'bystander'"

enum {
    ACTORS = 3,
    MAX_LINES = 64,
};

static struct actor {
    struct alarm wake;
    struct socket *socket; /* NULL while it is not connected */
    struct buffer out, in, key;
    struct buffer sent;  /* on this connection */
    struct buffer heard; /* the types of the replies */
    bool was_dropped;
} actors[ACTORS + 2], *const bystander = &actors[ACTORS], *const canceller = &actors[ACTORS + 1];

static struct play {
    const struct cast *cast;
    bool trickles;
    bool is_fair;       /* only ordinary clients have acted */
    bool is_repeatable; /* and of them only the first, in ways that do not depend on timing */
} play;

void script_put_message(struct buffer *out, char type, struct bytes body)
{
    size_t start = buffer_size(out);
    size_t mark = type != RAW ? message_begin(out, (char)(type == PACKET ? 0 : type)) : 0;
    append_unescaped(out, body);
    if (type != RAW)
        message_end(out, mark);
    /* libFuzzer learns what is compared with. If no script has the password, only the pooler can reveal it.
     */
    struct bytes added = bytes_after(buffer_bytes(out), start);
    for (char *found;
         (found = memmem(added.data, added.size, SERVER_PASSWORD, strlen(SERVER_PASSWORD))) != NULL;)
        *found = '?';
}

void script_trace(const char *receiver, const struct message *message)
{
    char text[160] = "";
    struct bytes body = bytes_first(message_body(message), world_traces ? sizeof text - 1 : 0);
    for (size_t i = 0; i < body.size; i++)
        text[i] = (char)(body.data[i] == '\0' ? '|' : isprint((uint8_t)body.data[i]) ? body.data[i] : '?');
    trace("%s gets %c %s", receiver, message->type, text);
}

/* Replies */

static bool is_well_formed(char type, struct reader in)
{
    if (type == 'E' || type == 'N') {
        while (reader_byte(&in) != '\0')
            reader_cstring(&in);
    } else if (type == 'T' || type == 'D') {
        for (uint16_t left = reader_u16(&in); left > 0 && !in.failed; left--)
            (void)(type == 'D' ? reader_value(&in) : (reader_text(&in), reader_bytes(&in, 18)));
    } else if (type == 'S' || type == 'C') {
        for (int left = type == 'S' ? 2 : 1; left > 0; left--)
            reader_cstring(&in);
    } else if (type == 'Z') {
        char status = reader_byte(&in);
        in.failed = status != 'I' && status != 'T' && status != 'E';
    } else if (type == '\0' || strchr("123nIs", type) == NULL) {
        return type != '\0' && strchr("RKvtGA", type) != NULL;
    }
    return reader_finished(&in);
}

static void take_replies(struct actor *actor)
{
    for (struct message message; message_peek(buffer_bytes(&actor->in), &message);) {
        /* No notice comes before a login, so that is the answer to a request for encryption. */
        if (message.type == 'N' && buffer_size(&actor->heard) == 0) {
            buffer_consume(&actor->in, 1);
            play.is_repeatable = false;
            continue;
        }
        if (!message_valid(&message, SIZE_MAX) || !message_complete(&message)) {
            expect(message_valid(&message, 1 << 20) || !play.is_fair);
            return;
        }
        script_trace((char[]){(char)('a' + (actor - actors)), '\0'}, &message);
        stage_hear(message.bytes);
        expect(is_well_formed(message.type, reader_over(message_body(&message))) || !play.is_fair);
        if (actor == bystander && message.type == 'D')
            expect(contains(message.bytes, BYSTANDERS_QUERY) || !play.is_fair);
        if (message.type == 'K')
            buffer_append_bytes(&actor->key, message_body(&message));
        if (message.type != 'S' && message.type != 'N')
            put_byte(&actor->heard, message.type);
        buffer_consume(&actor->in, message.size);
    }
}

/* Clients */

static void hang_up(struct actor *actor)
{
    if (actor->socket != NULL) {
        socket_close(actor->socket, &actor->out);
        alarm_clear(&actor->wake);
    }
    actor->socket = NULL;
    buffer_free(&actor->in);
    buffer_free(&actor->out);
    buffer_free(&actor->sent);
}

static void on_wake(struct alarm *alarm)
{
    struct actor *actor = CONTAINER_OF(alarm, struct actor, wake);
    struct buffer piece = {0};
    struct bytes next = bytes_first(buffer_bytes(&actor->out), play.trickles ? between(1, 9) : SIZE_MAX);
    buffer_append_bytes(&piece, next);
    socket_send(actor->socket, &piece);
    buffer_consume(&actor->out, next.size - buffer_size(&piece));
    if (buffer_size(&piece) == 0 && buffer_size(&actor->out) > 0)
        world_wake(alarm, world_now + 60);
    buffer_free(&piece);
    while (socket_receive(actor->socket, &actor->in))
        ;
    take_replies(actor);
    if (socket_at_end(actor->socket)) {
        actor->was_dropped = true;
        hang_up(actor);
    }
}

static void connect_on(struct actor *actor, struct socket *socket)
{
    hang_up(actor);
    buffer_free(&actor->key);
    buffer_free(&actor->heard);
    actor->socket = socket;
    alarm_init(&actor->wake, on_wake);
    socket_wakes(socket, &actor->wake);
}

struct socket *script_adopt_client(unsigned number)
{
    struct socket *socket = socket_pair();
    connect_on(&actors[number % ACTORS], socket);
    return socket->peer;
}

static struct socket *connect_for(const struct actor *actor, char type)
{
    if (type != PAGE_LOG_IN)
        return actor == &actors[ACTORS - 1] ? listener_connect_from(&(struct address){.family = AF_UNIX})
                                            : listener_connect();
    static const struct address loopback = {.ip = {127, 0, 0, 1}, .family = AF_INET};
    struct socket *socket = socket_pair();
    worker_index = 0;
    proxy_accept_page_login(socket_descriptor(socket->peer), loopback, loopback);
    return socket;
}

static void put_login(struct buffer *out, struct bytes body)
{
    size_t mark = message_begin(out, 0);
    put_u32(out, PROTOCOL_3_0);
    put_cstring(out, "user");
    script_put_message(out, RAW, take_until(&body, "|"));
    buffer_append_bytes(out, BYTES("\0database\0"));
    script_put_message(out, RAW, body);
    put_u16(out, 0);
    message_end(out, mark);
}

static void cancel(const struct actor *actor, struct bytes changes)
{
    struct bytes key = buffer_bytes(&actor->key);
    connect_on(canceller, listener_connect());
    size_t mark = message_begin(&canceller->out, 0);
    put_u32(&canceller->out, CANCEL_REQUEST_CODE);
    while (key.size + changes.size > 0)
        put_byte(&canceller->out, (char)(take_byte(&key) ^ (take_byte(&changes) & 0x1f)));
    message_end(&canceller->out, mark);
    world_wake(&canceller->wake, world_now);
}

static bool mentions(struct bytes text, const char *word)
{
    for (size_t length = strlen(word); text.size >= length; text = bytes_after(text, 1)) {
        if (tolower((uint8_t)text.data[0]) == word[0] && strncasecmp(text.data, word, length) == 0)
            return true;
    }
    return false;
}

static void send_message(struct actor *actor, char type, struct bytes body)
{
    if (type == LOG_IN || type == PAGE_LOG_IN || actor->socket == NULL) {
        play.is_repeatable &= actor->socket == NULL || actor == bystander;
        connect_on(actor, connect_for(actor, type));
    }
    size_t start = buffer_size(&actor->sent);
    if (type == LOG_IN || type == PAGE_LOG_IN)
        put_login(&actor->sent, body);
    else
        script_put_message(&actor->sent, type, body);
    struct bytes sent = buffer_bytes(&actor->sent);
    if (play.cast->has_console && contains(sent, "admin")) {
        play.is_fair = false;
        /* The one ends the process, and the other starts the monitor, which is not simulated. */
        if (mentions(sent, "shutdown") || mentions(sent, "budget"))
            return;
    }
    /* What these get depends on time, or on earlier runs. */
    play.is_repeatable &= !contains(sent, "sleep") && !mentions(sent, "show");
    buffer_append_bytes(&actor->out, bytes_after(sent, start));
    world_wake(&actor->wake, world_now);
}

static void let_pooler_answer(struct actor *actor)
{
    for (int round = 0; round == 0 || (round < 200 && play.trickles && buffer_size(&actor->out) > 0); round++)
        world_run_for(MOMENT);
    if (play.trickles)
        world_run_for(MOMENT);
}

static void act(struct actor *actor, struct bytes line, bool waits)
{
    char type = (char)take_byte(&line);
    play.is_repeatable &= actor == actors && type != HANG_UP && type != CANCEL;
    if (type == HANG_UP)
        hang_up(actor);
    else if (type == CANCEL)
        cancel(actor, line);
    else
        send_message(actor, type, line);
    if (waits)
        let_pooler_answer(actor);
}

/* The play */

static struct bytes take_server_lines(struct bytes *script)
{
    struct bytes lines = *script;
    while (script->size > 0 && script->data[0] == 's')
        take_until(script, "\n");
    return bytes_first(lines, lines.size - script->size);
}

static void take_line(struct bytes *script)
{
    if (script->data[0] == 's' && play.cast->servers_lie) {
        puppets_say(take_server_lines(script));
        world_run_for(MOMENT);
        return;
    }
    struct bytes line = take_until(script, "\n");
    trace("%.*s", (int)line.size, line.data);
    int who = take_byte(&line);
    if (tolower(who) >= 'a' && tolower(who) < 'a' + ACTORS) {
        act(&actors[tolower(who) - 'a'], line, islower(who));
    } else if ((who == '?' || who == '&') && play.cast->servers_lie) {
        puppets_add_lie(line, take_server_lines(script), who == '?');
    } else if (who == 'l' && play.cast->take_letter != NULL) {
        play.cast->take_letter(line);
        world_run_for(MOMENT);
    } else if (who == '.') {
        world_run_for(take_byte(&line) % 16 * MILLISECONDS(100));
        play.is_repeatable = false;
    }
}

static void serve_bystander(void)
{
    expect(bytes_equal(buffer_bytes(&bystander->heard), BYTES("RKZ")) && bystander->socket != NULL);
    send_message(bystander, 'Q', BYTES(BYSTANDERS_QUERY "|"));
    for (int round = 0; round < 2000 && buffer_size(&bystander->heard) < strlen("RKZTDCZ"); round++)
        let_pooler_answer(bystander);
    expect(bytes_equal(buffer_bytes(&bystander->heard), BYTES("RKZTDCZ")));
}

/* Returns what the first client heard. */
static struct buffer perform(struct bytes script, const struct cast *cast, bool trickles)
{
    bool is_fair = !cast->servers_lie && cast->take_letter == NULL;
    play = (struct play){cast, trickles, is_fair, is_fair};
    stage_open(cast->has_console);
    if (is_fair) {
        send_message(bystander, LOG_IN, BYTES("app|tx"));
        let_pooler_answer(bystander);
    }
    for (int lines = 0; lines < MAX_LINES && script.size > 0; lines++)
        take_line(&script);
    let_pooler_answer(actors);
    world_run_for(4 * MOMENT);
    play.is_repeatable &= play.is_fair && !actors->was_dropped && buffer_size(&actors->out) == 0;

    for (size_t i = 0; i < ACTORS; i++)
        hang_up(&actors[i]);
    if (play.is_fair)
        serve_bystander();
    struct buffer heard = actors->heard;
    actors->heard = (struct buffer){0};
    for (struct actor *actor = actors; actor < actors + COUNT_OF(actors); actor++) {
        hang_up(actor);
        buffer_free(&actor->key);
        buffer_free(&actor->heard);
        actor->was_dropped = false;
    }
    if (cast->end != NULL)
        cast->end();
    world_run_for(MOMENT);
    puppets_end();
    stage_close();
    puppets_end();
    sockets_start_over();
    return heard;
}

void script_play(struct bytes script, const struct cast *cast)
{
    struct buffer whole = perform(script, cast, false);
    if (play.is_repeatable) {
        struct buffer in_pieces = perform(script, cast, true);
        expect_same("input that comes in pieces gets the same replies", &whole, &in_pieces);
    }
    buffer_free(&whole);
}
