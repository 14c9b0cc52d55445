#include "puppet.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "script.h"
#include "session/statement.h"
#include "sql/catalog.h"
#include "sql/verdict.h"
#include "wire/error.h"
#include "wire/writer.h"

#define SLEEP MILLISECONDS(300)

enum {
    MAX_PUPPETS = 64,
    MAX_LIES = 8,
    MAX_NAMED = 16,
};

/* A statement or a portal. */
struct named {
    char kind;
    char *name;
    char *sql;
};

static struct puppet {
    struct alarm wake;
    struct socket *socket; /* NULL once it has exited */
    struct buffer in, out;
    struct named named[MAX_NAMED];
    char *nonce;
    char status;
    char copying; /* the type of the message that began a COPY IN */
    bool started;
    bool listens;
    bool skipping;
    bool canceled;
    uint64_t sleeps_until;
} puppets[MAX_PUPPETS], *latest;

static struct lie {
    struct bytes trigger, lines;
    bool replaces;
} lies[MAX_LIES];
static size_t puppet_count, lie_count;

static void leave(struct puppet *puppet)
{
    if (puppet->socket != NULL)
        socket_close(puppet->socket, &puppet->out);
    puppet->socket = NULL;
    alarm_clear(&puppet->wake);
}

/* Lies */

static void say(struct puppet *puppet, struct bytes lines)
{
    while (lines.size > 0) {
        struct bytes line = bytes_after(take_until(&lines, "\n"), 1);
        char type = (char)take_byte(&line);
        struct buffer text = {0};
        buffer_append_bytes(&text, take_until(&line, "NONCE"));
        if (line.size > 0 && puppet->nonce != NULL)
            buffer_append_bytes(&text, bytes_of(puppet->nonce));
        buffer_append_bytes(&text, line);
        if (type == HANG_UP)
            leave(puppet);
        else
            script_put_message(&puppet->out, type, buffer_bytes(&text));
        buffer_free(&text);
    }
}

/* Returns whether the truth is to be left out. */
static bool tell_lie(struct puppet *puppet, struct bytes occasion)
{
    for (struct lie *lie = lies; lie < lies + lie_count; lie++) {
        if (lie->lines.data != NULL &&
            memmem(occasion.data, occasion.size, lie->trigger.data, lie->trigger.size)) {
            say(puppet, lie->lines);
            lie->lines.data = NULL;
            return lie->replaces;
        }
    }
    return false;
}

void puppets_add_lie(struct bytes trigger, struct bytes lines, bool replaces)
{
    if (lie_count < MAX_LIES)
        lies[lie_count++] = (struct lie){trigger, lines, replaces};
}

void puppets_say(struct bytes lines)
{
    if (latest != NULL) {
        say(latest, lines);
        world_wake(&latest->wake, world_now);
    }
}

/* Statements */

static bool starts(const char *sql, const char *prefix)
{
    return strncmp(sql, prefix, strlen(prefix)) == 0;
}

static void forget(struct named *named)
{
    if (named != NULL) {
        free(named->name);
        free(named->sql);
        *named = (struct named){0};
    }
}

static bool refuse(struct puppet *puppet, const char *code)
{
    put_error(&puppet->out, "ERROR", &(struct error){.code = code, .message = "refused"});
    puppet->status = puppet->status == 'I' ? 'I' : 'E';
    return false;
}

static void put_row(struct puppet *puppet, const char *columns, uint16_t count)
{
    size_t mark = message_begin(&puppet->out, 'D');
    put_u16(&puppet->out, count);
    for (struct bytes rest = bytes_of(columns); count-- > 0;)
        put_value(&puppet->out, take_until(&rest, "|"));
    message_end(&puppet->out, mark);
}

static bool describe(struct puppet *puppet, const char *sql)
{
    bool has_rows = strstr(sql, "SELECT") != NULL;
    if (has_rows)
        put_message(&puppet->out, 'T', BYTES("\0\1c\0\0\0\0\0\0\0\0\0\0\x19\xff\xff\xff\xff\xff\xff\0\0"));
    return has_rows;
}

/* The pooler's own queries find a setting, a channel and a table, and a client's gets its own text. */
static void put_rows(struct puppet *puppet, const char *sql)
{
    char count[16];
    unsigned shared = 0;
    for (const struct named *each = puppet->named; each < puppet->named + MAX_NAMED; each++)
        shared += each->kind == 'S' && is_shared_name(each->name);
    snprintf(count, sizeof count, "n|%u|", shared);
    const struct {
        const char *sql, *row;
        uint16_t count;
    } answers[] = {
        {"SELECT 's'", "s|776f726b5f6d656d|31", 3},
        {"SELECT 'c'", puppet->listens ? "c|63|" : NULL, 3},
        {"SELECT 'n'", count, 3},
        {"SELECT 'p'", NULL},
        {"SELECT 'q'", NULL},
        {"SELECT DISTINCT pg_catalog", "a.b", 1},
        {"SELECT rolname", "found|pw", 2},
        {"SELECT txid_snapshot_xmin", "1", 1},
        {sql_catalog_probe_query, "1", 1},
        {sql_catalog_query, "relation|20000|0|t|", 5},
    };
    for (size_t i = 0; i < COUNT_OF(answers); i++) {
        if (starts(sql, answers[i].sql)) {
            if (answers[i].row != NULL)
                put_row(puppet, answers[i].row, answers[i].count);
            return;
        }
    }
    if (strstr(sql, "SELECT") != NULL)
        put_row(puppet, sql, 1);
}

static void complete(struct puppet *puppet, const char *sql)
{
    static const char *const tags[] = {
        "BEGIN",       "COMMIT",       "ROLLBACK",       "SET",        "RESET",  "LISTEN",    "PREPARE",
        "DISCARD ALL", "CREATE TABLE", "DEALLOCATE ALL", "DEALLOCATE", "COPY 0", "INSERT 0 1"};
    const char *tag = "SELECT 1";
    for (size_t i = COUNT_OF(tags); i-- > 0;)
        tag = strncmp(sql, tags[i], strcspn(tags[i], "0")) == 0 ? tags[i] : tag;
    put_text_message(&puppet->out, 'C', tag);
}

/* Returns false if the message that it is part of goes no further. */
static bool run(struct puppet *puppet, const char *sql, char type)
{
    char *occasion = xasprintf("run %s", sql);
    bool is_replaced = tell_lie(puppet, bytes_of(occasion));
    free(occasion);
    if (is_replaced)
        return true;
    if (starts(sql, "COMMIT") || starts(sql, "ROLLBACK"))
        puppet->status = 'I';
    else if (puppet->status == 'E')
        return refuse(puppet, SQLSTATE_IN_FAILED_TRANSACTION);
    else if (starts(sql, "BEGIN"))
        puppet->status = 'T';
    if (puppet->canceled || starts(sql, "FAIL"))
        return refuse(puppet, puppet->canceled ? SQLSTATE_QUERY_CANCELED : SQLSTATE_SYNTAX_ERROR);
    if (starts(sql, "COPY t FROM")) {
        put_message(&puppet->out, 'G', BYTES("\0\0\0"));
        puppet->copying = type;
        return false;
    }
    if (starts(sql, "SET client_encoding"))
        put_parameter_status(&puppet->out, "client_encoding", strstr(sql, "SJIS") ? "SJIS" : "UTF8");
    if (starts(sql, "LISTEN") || starts(sql, "UNLISTEN"))
        puppet->listens = sql[0] == 'L';
    for (size_t i = 2; (starts(sql, "DEALLOCATE ALL") || starts(sql, "DISCARD ALL")) && i < MAX_NAMED; i++)
        forget(puppet->named[i].kind == 'S' ? &puppet->named[i] : NULL);
    put_rows(puppet, sql);
    complete(puppet, sql);
    return true;
}

/* Messages */

static struct named *find(struct puppet *puppet, char kind, const char *name)
{
    for (struct named *each = puppet->named; each < puppet->named + MAX_NAMED; each++) {
        if (each->kind == kind && (kind == '\0' || strcmp(each->name, name) == 0))
            return each;
    }
    return NULL;
}

static bool define(struct puppet *puppet, char kind, const char *name, const char *sql)
{
    if (kind == 'P' || *name == '\0')
        forget(find(puppet, kind, name));
    if (find(puppet, kind, name) != NULL)
        return refuse(puppet, "42P05");
    /* The unnamed ones always have room, or the pooler's own statements would fail. */
    struct named *place = *name == '\0' ? &puppet->named[kind == 'P'] : NULL;
    for (size_t i = 2; place == NULL && i < MAX_NAMED; i++)
        place = puppet->named[i].kind == '\0' ? &puppet->named[i] : NULL;
    if (place == NULL) {
        leave(puppet);
        return false;
    }
    *place = (struct named){kind, xstrdup(name), xstrdup(sql)};
    put_empty_message(&puppet->out, kind == 'S' ? '1' : '2');
    return true;
}

static void take_query(struct puppet *puppet, struct bytes text)
{
    struct bytes statement;
    bool is_empty = true;
    forget(find(puppet, 'S', ""));
    for (bool goes_on = true; goes_on && sql_next_statement(&text, (struct sql_dialect){0}, &statement);) {
        char *sql = xmemdup(statement.data, statement.size);
        describe(puppet, sql);
        goes_on = run(puppet, sql, 'Q');
        is_empty = false;
        free(sql);
    }
    if (is_empty)
        put_empty_message(&puppet->out, 'I');
}

/* Returns false after an error. */
static bool take_extended(struct puppet *puppet, char type, struct reader *in)
{
    char kind = (char)(type == 'D' || type == 'C' ? reader_byte(in) : type == 'E' ? 'P' : 'S');
    const char *name = reader_cstring(in), *second = type == 'P' || type == 'B' ? reader_cstring(in) : NULL;
    if (type == 'P')
        reader_bytes(in, 4 * (size_t)reader_u16(in));
    else if (type == 'E')
        reader_u32(in);
    if (in->failed || (type != 'B' && !reader_finished(in)) || (kind != 'S' && kind != 'P'))
        return refuse(puppet, SQLSTATE_PROTOCOL_VIOLATION);
    if (type == 'P')
        return define(puppet, 'S', name, second);
    struct named *named = find(puppet, kind, type == 'B' ? second : name);
    if (type == 'C') {
        forget(named);
        put_empty_message(&puppet->out, '3');
        return true;
    }
    if (named == NULL)
        return refuse(puppet, SQLSTATE_INVALID_STATEMENT_NAME);
    if (type == 'B')
        return define(puppet, 'P', name, named->sql);
    if (type == 'E')
        return run(puppet, named->sql, type) || puppet->copying;
    if (kind == 'S')
        put_message(&puppet->out, 't', BYTES("\0\0"));
    if (!describe(puppet, named->sql))
        put_empty_message(&puppet->out, 'n');
    return true;
}

static void become_ready(struct puppet *puppet)
{
    for (size_t i = 0; puppet->status == 'I' && i < MAX_NAMED; i++)
        forget(puppet->named[i].kind == 'P' ? &puppet->named[i] : NULL);
    put_ready(&puppet->out, puppet->status);
}

static void take_copy_message(struct puppet *puppet, char type)
{
    if (type == 'd' || type == 'H' || type == 'S')
        return;
    if (type == 'c')
        complete(puppet, "COPY ");
    else
        puppet->skipping = !refuse(puppet, SQLSTATE_QUERY_CANCELED) && puppet->copying == 'E';
    if (type != 'c' && type != 'f')
        leave(puppet);
    else if (puppet->copying == 'Q')
        become_ready(puppet);
    puppet->copying = 0;
}

static void take_message(struct puppet *puppet, char type, struct reader in)
{
    if (puppet->copying) {
        take_copy_message(puppet, type);
    } else if (type == '\0' || strchr("QFSPBDECHdcfp", type) == NULL) {
        leave(puppet);
    } else if (type == 'S') {
        puppet->skipping = false;
        become_ready(puppet);
    } else if (!puppet->skipping && (type == 'Q' || type == 'F')) {
        struct bytes text = reader_text(&in);
        if (type == 'Q' && reader_finished(&in))
            take_query(puppet, text);
        else
            refuse(puppet, SQLSTATE_PROTOCOL_VIOLATION);
        if (!puppet->copying)
            become_ready(puppet);
    } else if (!puppet->skipping && isupper(type) && type != 'H') {
        puppet->skipping = !take_extended(puppet, type, &in);
    }
}

static void greet(struct puppet *puppet)
{
    put_auth_request(&puppet->out, AUTH_REQUEST_OK, BYTES(""));
    put_parameter_status(&puppet->out, "server_version", "15.0");
    put_parameter_status(&puppet->out, "server_encoding", "UTF8");
    put_parameter_status(&puppet->out, "client_encoding", "UTF8");
    put_parameter_status(&puppet->out, "standard_conforming_strings", "on");
    put_parameter_status(&puppet->out, "default_transaction_read_only", "off");
    size_t mark = message_begin(&puppet->out, 'K');
    put_u64(&puppet->out, (uint64_t)(puppet - puppets));
    message_end(&puppet->out, mark);
    become_ready(puppet);
}

static bool take_startup_packet(struct puppet *puppet)
{
    struct reader in = reader_over(buffer_bytes(&puppet->in));
    uint32_t size = reader_u32(&in), code = reader_u32(&in);
    if (in.failed || size > buffer_size(&puppet->in))
        return false;
    if (code == CANCEL_REQUEST_CODE) {
        struct puppet *target = &puppets[reader_u64(&in) % puppet_count];
        target->canceled = target->sleeps_until > 0;
        world_wake(&target->wake, world_now);
        leave(puppet);
    } else {
        expect(strcmp(reader_cstring(&in), "user") == 0 && strcmp(reader_cstring(&in), LOCKED_USER) != 0);
        if (!tell_lie(puppet, BYTES("startup")))
            greet(puppet);
    }
    buffer_consume(&puppet->in, size);
    puppet->started = true;
    return true;
}

static bool is_asleep(struct puppet *puppet, const struct message *message)
{
    if (puppet->sleeps_until == 0 && contains(message->bytes, "sleep"))
        puppet->sleeps_until = world_now + SLEEP;
    if (puppet->canceled || puppet->sleeps_until <= world_now)
        puppet->sleeps_until = 0;
    else
        world_wake(&puppet->wake, puppet->sleeps_until);
    return puppet->sleeps_until > 0;
}

static bool take_input(struct puppet *puppet)
{
    struct message message;
    if (!puppet->started)
        return take_startup_packet(puppet);
    if (!message_peek(buffer_bytes(&puppet->in), &message))
        return false;
    expect(message_valid(&message, SIZE_MAX));
    if (!message_complete(&message) || is_asleep(puppet, &message))
        return false;
    script_trace("a server", &message);
    latest = puppet;
    if (message.type == 'p' && puppet->nonce == NULL) {
        struct bytes rest = message.bytes;
        take_until(&rest, "r=");
        puppet->nonce = take_string(&rest, ",");
    }
    if (!tell_lie(puppet, message.bytes))
        take_message(puppet, message.type, reader_over(message_body(&message)));
    buffer_consume(&puppet->in, message.size);
    puppet->canceled = false;
    return true;
}

static void on_wake(struct alarm *alarm)
{
    struct puppet *puppet = CONTAINER_OF(alarm, struct puppet, wake);
    while (puppet->socket != NULL && (take_input(puppet) || socket_receive(puppet->socket, &puppet->in)))
        ;
    if (puppet->socket != NULL && socket_at_end(puppet->socket))
        leave(puppet);
    if (puppet->socket != NULL)
        socket_send(puppet->socket, &puppet->out);
}

static void clear(struct puppet *puppet)
{
    leave(puppet);
    for (size_t i = 0; i < MAX_NAMED; i++)
        forget(&puppet->named[i]);
    buffer_free(&puppet->in);
    buffer_free(&puppet->out);
    free(puppet->nonce);
}

static struct puppet *start(struct socket *socket)
{
    struct puppet *puppet = puppets;
    while (puppet < puppets + puppet_count && puppet->socket != NULL)
        puppet++;
    expect(puppet < puppets + MAX_PUPPETS);
    if (puppet < puppets + puppet_count)
        clear(puppet);
    else
        puppet_count++;
    *puppet = (struct puppet){.socket = socket, .status = 'I'};
    alarm_init(&puppet->wake, on_wake);
    socket_wakes(socket, &puppet->wake);
    return latest = puppet;
}

void backend_accept(struct socket *socket)
{
    start(socket);
}

struct socket *puppet_adopt(void)
{
    struct socket *socket = socket_pair();
    start(socket->peer)->started = true;
    return socket;
}

void puppets_end(void)
{
    while (puppet_count > 0)
        clear(&puppets[--puppet_count]);
    latest = NULL;
    lie_count = 0;
}
