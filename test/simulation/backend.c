#include "backend.h"

#include <stdio.h>
#include <stdlib.h>

#include "engine.h"
#include "session/statement.h"
#include "wire/error.h"
#include "wire/writer.h"

enum {
    MAX_BACKENDS = 1024,
    SEND_BUFFER_SIZE = 8192, /* PostgreSQL flushes unasked when it has this much */
    SECRET = 0x5ec7e7,
};

struct parsed {
    struct parsed *next;
    char *name;
    char *sql;
};

struct backend {
    struct alarm wake;
    struct socket *socket; /* NULL once it has exited */
    struct buffer in, sending;
    struct engine engine;
    struct parsed *statements;
    char *portal; /* the text of the only one */
    unsigned portal_tag;
    bool logged_in;
    bool skipping; /* to the next Sync */
    bool running;  /* the first message of the input */
    bool canceled;
    unsigned running_tag;
    uint64_t done_at;
};

static struct backend backends[MAX_BACKENDS];
static unsigned backend_count, most_logins;

static unsigned pid_of(const struct backend *backend)
{
    return (unsigned)(backend - backends) + 1;
}

static bool is_pooled(const struct backend *backend)
{
    return backend->logged_in && backend->socket != NULL && !socket_peer_closed(backend->socket);
}

static void flush(struct backend *backend)
{
    buffer_append_bytes(&backend->sending, buffer_bytes(&backend->engine.out));
    buffer_free(&backend->engine.out);
}

static void exit_backend(struct backend *backend)
{
    if (backend->logged_in)
        trace("backend %u exits", pid_of(backend));
    socket_close(backend->socket, &backend->sending);
    backend->socket = NULL;
    backend->running = false;
    alarm_clear(&backend->wake);
}

/* Startup packets */

static void cancel(struct backend *target)
{
    trace("backend %u gets a cancel while %s #%u", pid_of(target), target->running ? "running" : "idle after",
          target->running_tag);
    if (!target->running)
        return;
    ledger.sightings[SAW_RIDE_CANCELED] += target->running_tag != 0 && target->engine.read_only;
    target->canceled = true;
    target->done_at = world_now;
    world_wake(&target->wake, world_now);
}

static void log_in(struct backend *backend)
{
    trace("backend %u starts", pid_of(backend));
    backend->logged_in = true;
    backend->socket->latency = backend->socket->peer->latency;
    unsigned logins = 0;
    for (unsigned i = 0; i < backend_count; i++)
        logins += is_pooled(&backends[i]);
    require(logins <= most_logins, "a pool of %u has %u connections", most_logins, logins);

    struct buffer *out = &backend->engine.out;
    put_auth_request(out, AUTH_REQUEST_OK, bytes_of(""));
    engine_greet(&backend->engine);
    size_t mark = message_begin(out, 'K');
    put_u32(out, pid_of(backend));
    put_u32(out, SECRET);
    message_end(out, mark);
    engine_ready(&backend->engine);
    flush(backend);
}

static bool take_startup_packet(struct backend *backend)
{
    struct reader reader = reader_over(buffer_bytes(&backend->in));
    uint32_t size = reader_u32(&reader), code = reader_u32(&reader);
    if (reader.failed || size > buffer_size(&backend->in))
        return false;
    if (code == CANCEL_REQUEST_CODE) {
        uint32_t pid = reader_u32(&reader);
        require(pid >= 1 && pid <= backend_count && reader_u32(&reader) == SECRET,
                "a cancel has a wrong key");
        cancel(&backends[pid - 1]);
        exit_backend(backend);
    } else {
        log_in(backend);
    }
    buffer_consume(&backend->in, size);
    return true;
}

/* Prepared statements */

static struct parsed **find_statement(struct backend *backend, const char *name)
{
    struct parsed **place = &backend->statements;
    while (*place != NULL && strcmp((*place)->name, name) != 0)
        place = &(*place)->next;
    return place;
}

/* No model client names a statement that it lacks, so that would be the pooler's mistake. */
static const char *text_of(struct backend *backend, const char *name)
{
    const struct parsed *statement = *find_statement(backend, name);
    require(statement != NULL, "backend %u has no statement \"%s\"", pid_of(backend), name);
    return statement->sql;
}

static void drop_statement(struct backend *backend, const char *name)
{
    struct parsed **place = find_statement(backend, name), *statement = *place;
    if (statement == NULL)
        return;
    *place = statement->next;
    backend->engine.shared_statements -= is_shared_name(name);
    free(statement->name);
    free(statement->sql);
    free(statement);
}

static void take_parse(struct backend *backend, struct reader *reader)
{
    const char *name = reader_cstring(reader);
    if (name[0] == '\0')
        drop_statement(backend, name);
    struct parsed **place = find_statement(backend, name);
    require(*place == NULL, "backend %u already has the statement \"%s\"", pid_of(backend), name);
    *place = xmalloc(sizeof **place);
    **place = (struct parsed){.name = xstrdup(name), .sql = xstrdup(reader_cstring(reader))};
    backend->engine.shared_statements += is_shared_name(name);
    put_empty_message(&backend->engine.out, '1');
}

static uint16_t parameter_count(const char *sql)
{
    return strstr(sql, "$1") != NULL;
}

static bool take_bind(struct backend *backend, struct reader *reader)
{
    reader_text(reader);
    const char *name = reader_cstring(reader), *sql = text_of(backend, name);
    reader_bytes(reader, 2 * (size_t)reader_u16(reader));
    uint16_t count = reader_u16(reader);
    if (count != parameter_count(sql))
        return engine_fail(&backend->engine, SQLSTATE_PROTOCOL_VIOLATION,
                           "bind message supplies %u parameters, but prepared statement \"%s\" requires 1",
                           count, name);
    free(backend->portal);
    backend->portal = xstrdup(sql);
    reader_u32(reader); /* the parameter's size */
    backend->portal_tag = count > 0 ? reader_u32(reader) : engine_tag_of(sql);
    put_empty_message(&backend->engine.out, '2');
    return true;
}

static void take_describe(struct backend *backend, struct reader *reader)
{
    const char *sql = backend->portal;
    if (reader_byte(reader) == 'S') {
        sql = text_of(backend, reader_cstring(reader));
        put_message(&backend->engine.out, 't',
                    parameter_count(sql) ? (struct bytes){"\0\1\0\0\0\x17", 6} : (struct bytes){"\0", 2});
    }
    engine_describe(&backend->engine, sql, true);
}

/* Running statements */

/* Starts it if need be, and returns whether its time is up. */
static bool has_run(struct backend *backend, const char *sql, unsigned tag)
{
    if (!backend->running) {
        backend->running = true;
        backend->running_tag = tag;
        backend->done_at = world_now + engine_start(&backend->engine, tag);
        trace("backend %u runs #%u%s: %.60s", pid_of(backend), tag,
              backend->engine.read_only ? " read-only" : "", sql);
    }
    backend->running = world_now < backend->done_at;
    if (backend->running)
        world_wake(&backend->wake, backend->done_at);
    return !backend->running;
}

static bool finish(struct backend *backend, const char *sql, unsigned tag)
{
    while (!backend->canceled && strcmp(sql, "DEALLOCATE ALL") == 0 && backend->statements != NULL)
        drop_statement(backend, backend->statements->name);
    if (!backend->canceled)
        return engine_finish(&backend->engine, sql, tag);
    backend->canceled = false;
    return engine_fail(&backend->engine, SQLSTATE_QUERY_CANCELED, "canceling statement due to user request");
}

static void finish_query(struct backend *backend, const char *text)
{
    char *copy = xstrdup(text), *rest = NULL;
    drop_statement(backend, "");
    for (char *sql = strtok_r(copy, ";", &rest); sql != NULL; sql = strtok_r(NULL, ";", &rest)) {
        sql += strspn(sql, " ");
        engine_describe(&backend->engine, sql, false);
        if (!finish(backend, sql, backend->running_tag))
            break;
    }
    free(copy);
    engine_ready(&backend->engine);
    flush(backend);
}

/* Returns false while the message's statement is running. */
static bool take_message(struct backend *backend, const struct message *message)
{
    struct reader reader = reader_over(message_body(message));
    const char *text = reader.left.data;
    if (backend->skipping && message->type != 'S' && message->type != 'X')
        return true;
    switch (message->type) {
    case 'Q':
        if (has_run(backend, text, engine_tag_of(text)))
            finish_query(backend, text);
        break;
    case 'P':
        take_parse(backend, &reader);
        break;
    case 'B':
        backend->skipping = !take_bind(backend, &reader);
        break;
    case 'D':
        take_describe(backend, &reader);
        break;
    case 'E':
        if (has_run(backend, backend->portal, backend->portal_tag))
            backend->skipping = !finish(backend, backend->portal, backend->portal_tag);
        break;
    case 'C':
        if (text[0] == 'S')
            drop_statement(backend, text + 1);
        put_empty_message(&backend->engine.out, '3');
        break;
    case 'S':
        backend->skipping = false;
        engine_ready(&backend->engine);
        flush(backend);
        break;
    case 'H':
        flush(backend);
        break;
    case 'X':
        exit_backend(backend);
        break;
    default:
        world_fail("backend %u gets a message of type %d", pid_of(backend), message->type);
    }
    return !backend->running;
}

static bool take_input(struct backend *backend)
{
    struct message message;
    if (!backend->logged_in)
        return take_startup_packet(backend);
    if (!message_peek(buffer_bytes(&backend->in), &message) || !message_complete(&message) ||
        !take_message(backend, &message))
        return false;
    buffer_consume(&backend->in, message.size);
    /* PostgreSQL sends an error at once. */
    if (backend->skipping || buffer_size(&backend->engine.out) >= SEND_BUFFER_SIZE)
        flush(backend);
    return true;
}

/* Like PostgreSQL, it reads nothing while it runs a statement or waits to write. */
static void on_wake(struct alarm *alarm)
{
    struct backend *backend = CONTAINER_OF(alarm, struct backend, wake);
    while (backend->socket != NULL) {
        bool broken = buffer_size(&backend->sending) > 0 && socket_peer_closed(backend->socket);
        socket_send(backend->socket, &backend->sending);
        if (buffer_size(&backend->sending) > 0)
            return;
        if (!broken && take_input(backend))
            continue;
        if (backend->running)
            return;
        if (broken || socket_at_end(backend->socket))
            exit_backend(backend);
        else if (!socket_receive(backend->socket, &backend->in))
            return;
    }
}

void backends_limit(unsigned pool_size)
{
    most_logins = pool_size;
}

void backend_accept(struct socket *socket)
{
    require(backend_count < MAX_BACKENDS, "backends are being started without end");
    struct backend *backend = &backends[backend_count++];
    backend->socket = socket;
    /* A new process is slow to start, so a cancel can arrive long after its statement has ended. */
    socket->latency *= one_in(2) ? 20 : 1;
    alarm_init(&backend->wake, on_wake);
    socket_wakes(socket, &backend->wake);
}

void backends_kill_one(bool silently)
{
    struct backend *victim = NULL;
    for (unsigned i = 0, seen = 0; i < backend_count; i++) {
        if (is_pooled(&backends[i]) && one_in(++seen))
            victim = &backends[i];
    }
    if (victim == NULL)
        return;
    char tag[16];
    snprintf(tag, sizeof tag, "%u", victim->running ? victim->running_tag : 0);
    trace("backend %u %s while running #%s", pid_of(victim), silently ? "crashes" : "is terminated", tag);
    ledger.lost_backends++;
    if (silently) {
        buffer_free(&victim->sending);
    } else {
        put_error(&victim->engine.out, "FATAL",
                  &(struct error){
                      .code = SQLSTATE_ADMIN_SHUTDOWN, .message = "terminating connection", .detail = tag});
        flush(victim);
    }
    exit_backend(victim);
}

void backends_require_idle(void)
{
    for (const struct backend *backend = backends; backend < backends + backend_count; backend++) {
        if (is_pooled(backend))
            require(!backend->engine.in_transaction && backend->engine.status == 'I' && !backend->skipping &&
                        buffer_size(&backend->in) + buffer_size(&backend->engine.out) == 0,
                    "backend %u is left in the middle of something", pid_of(backend));
    }
}
