/* The extended query protocol on the console, as PostgreSQL speaks it outside a transaction. */
#include <stdlib.h>

#include "console.h"
#include "wire/writer.h"

#define SQLSTATE_UNKNOWN_PORTAL "34000"
#define SQLSTATE_DUPLICATE_PORTAL "42P03"
#define SQLSTATE_DUPLICATE_STATEMENT "42P05"

/* For one session. A portal may hold a whole result, so there are few. */
enum {
    MAX_STATEMENTS_SIZE = 1024 * 1024,
    MAX_PORTALS = 16,
};

/* A statement or a portal. */
struct named_request {
    UT_hash_handle hh;
    char *name;
    char *text;          /* NULL for an empty query */
    const char *columns; /* NULL if it gives no rows */

    uint64_t binary;    /* these for a portal: a bit for each column */
    uint32_t row_limit; /* of the Execute in hand */
    struct buffer rows; /* that are still to be fetched */
    char *tag;          /* once it has run */
};

static struct named_request *find(struct named_request *table, const char *name)
{
    struct named_request *found;
    HASH_FIND_STR(table, name, found);
    return found;
}

static struct named_request *add(struct named_request **table, const char *name, const char *text,
                                 const char *columns)
{
    struct named_request *named = xmalloc(sizeof *named);
    *named = (struct named_request){.name = xstrdup(name), .text = xstrdup(text), .columns = columns};
    HASH_ADD_STR(*table, name, named);
    return named;
}

static void drop(struct named_request **table, struct named_request *named)
{
    if (named == NULL)
        return;
    HASH_REMOVE(*table, named);
    buffer_free(&named->rows);
    free(named->name);
    free(named->text);
    free(named->tag);
    free(named);
}

static size_t statement_size(const char *name, const char *text)
{
    return sizeof(struct named_request) + strlen(name) + (text ? strlen(text) : 0);
}

static void drop_statement(struct session *session, struct named_request *statement)
{
    if (statement != NULL)
        session->statements_size -= statement_size(statement->name, statement->text);
    drop(&session->statements, statement);
}

static void drop_portals(struct session *session)
{
    while (session->portals != NULL)
        drop(&session->portals, session->portals);
}

bool extended_deallocate(struct session *session, const char *name)
{
    struct named_request *statement = name ? find(session->statements, name) : NULL;
    drop_statement(session, statement);
    while (name == NULL && session->statements != NULL)
        drop_statement(session, session->statements);
    return name == NULL || statement != NULL;
}

void extended_interrupt(struct session *session)
{
    session->awaits_sync = false;
    drop_portals(session);
    extended_deallocate(session, "");
}

/* Frees the message. */
static void fail(struct session *session, const char *code, char *message)
{
    session_fail(session, &(struct error){.code = code, .message = message});
    session->skipping = true;
    free(message);
}

static bool is_well_formed(struct session *session, const struct reader *reader)
{
    if (!reader_finished(reader))
        fail(session, SQLSTATE_PROTOCOL_VIOLATION, xstrdup("invalid message format"));
    return !session->skipping;
}

static struct named_request *require_statement(struct session *session, const char *name)
{
    struct named_request *statement = find(session->statements, name);
    if (statement == NULL)
        fail(session, SQLSTATE_INVALID_STATEMENT_NAME,
             name[0] ? xasprintf("prepared statement \"%s\" does not exist", name)
                     : xstrdup("unnamed prepared statement does not exist"));
    return statement;
}

static struct named_request *require_portal(struct session *session, const char *name)
{
    struct named_request *portal = find(session->portals, name);
    if (portal == NULL)
        fail(session, SQLSTATE_UNKNOWN_PORTAL, xasprintf("portal \"%s\" does not exist", name));
    return portal;
}

/* Returns NULL, or an error message to free. */
static char *prepare(struct session *session, const char *name, const char *text)
{
    /* Drivers test a connection with an empty query. */
    bool empty = text[strspn(text, " \t\r\n;")] == '\0';
    struct request request = {0};
    char *problem = empty ? NULL : request_parse(&request, text);
    if (problem == NULL) {
        const struct named_request *statement =
            add(&session->statements, name, empty ? NULL : text, empty ? NULL : request_columns(&request));
        session->statements_size += statement_size(name, statement->text);
    }
    request_free(&request);
    return problem;
}

void extended_save(void *session, struct buffer *out)
{
    for (const struct named_request *each = ((struct session *)session)->statements; each != NULL;
         each = each->hh.next) {
        put_cstring(out, each->name);
        put_cstring(out, each->text ? each->text : "");
    }
}

void extended_restore(void *session, struct bytes saved)
{
    for (struct reader in = reader_over(saved); in.left.size > 0 && !in.failed;) {
        const char *name = reader_cstring(&in);
        free(prepare(session, name, reader_cstring(&in)));
    }
}

static void take_parse(struct session *session, struct reader *reader)
{
    const char *name = reader_cstring(reader), *text = reader_cstring(reader);
    size_t parameters = reader_u16(reader);
    reader_bytes(reader, parameters * sizeof(uint32_t));
    if (!is_well_formed(session, reader))
        return;
    if (name[0] == '\0')
        extended_deallocate(session, name);
    char *problem;
    if (parameters > 0)
        fail(session, SQLSTATE_FEATURE_NOT_SUPPORTED, xstrdup("console commands take no parameters"));
    else if (find(session->statements, name) != NULL)
        fail(session, SQLSTATE_DUPLICATE_STATEMENT,
             xasprintf("prepared statement \"%s\" already exists", name));
    else if (name[0] != '\0' && session->statements_size + statement_size(name, text) > MAX_STATEMENTS_SIZE)
        fail(session, SQLSTATE_LIMIT_EXCEEDED, xstrdup("too many prepared statements on the console"));
    else if ((problem = prepare(session, name, text)) != NULL)
        fail(session, SQLSTATE_PROTOCOL_VIOLATION, problem);
    else
        put_empty_message(session_output(session), '1');
}

/* `codes` are a Bind's result formats: none, one for all columns, or one for each. */
static uint64_t binary_columns(struct session *session, struct bytes codes, size_t columns)
{
    size_t count = codes.size / sizeof(uint16_t);
    if (count > 1 && count != columns)
        fail(session, SQLSTATE_PROTOCOL_VIOLATION,
             xasprintf("bind message has %zu result formats but query has %zu columns", count, columns));
    uint64_t binary = 0;
    struct reader reader = reader_over(codes);
    for (size_t i = 0; i < count && !session->skipping; i++) {
        uint16_t code = reader_u16(&reader);
        if (code > 1)
            fail(session, SQLSTATE_INVALID_PARAMETER_VALUE, xasprintf("unsupported format code: %d", code));
        else if (code == 1)
            binary |= count == 1 ? UINT64_MAX : UINT64_C(1) << i;
    }
    return binary;
}

static void bind_portal(struct session *session, const char *name, struct named_request *statement,
                        struct bytes formats)
{
    uint64_t binary =
        statement->columns ? binary_columns(session, formats, columns_count(statement->columns)) : 0;
    if (session->skipping)
        return;
    add(&session->portals, name, statement->text, statement->columns)->binary = binary;
    put_empty_message(session_output(session), '2');
}

static void take_bind(struct session *session, struct reader *reader)
{
    const char *name = reader_cstring(reader), *statement_name = reader_cstring(reader);
    reader_bytes(reader, reader_u16(reader) * sizeof(uint16_t));
    int parameters = reader_u16(reader);
    for (int i = 0; i < parameters && !reader->failed; i++)
        reader_value(reader);
    struct bytes formats = reader_bytes(reader, reader_u16(reader) * sizeof(uint16_t));
    struct named_request *statement =
        is_well_formed(session, reader) ? require_statement(session, statement_name) : NULL;
    if (statement == NULL)
        return;
    if (name[0] == '\0')
        drop(&session->portals, find(session->portals, name));
    if (parameters > 0)
        fail(session, SQLSTATE_PROTOCOL_VIOLATION,
             xasprintf("bind message supplies %d parameters, but prepared statement \"%s\" requires 0",
                       parameters, statement_name));
    else if (find(session->portals, name) != NULL)
        fail(session, SQLSTATE_DUPLICATE_PORTAL, xasprintf("cursor \"%s\" already exists", name));
    else if (HASH_COUNT(session->portals) == MAX_PORTALS)
        fail(session, SQLSTATE_LIMIT_EXCEEDED, xstrdup("too many open portals on the console"));
    else
        bind_portal(session, name, statement, formats);
}

/* Of a Describe or a Close. Returns 'S' or 'P', or 0 after an error. */
static char read_target(struct session *session, struct reader *reader, const char **name)
{
    char kind = reader_byte(reader);
    *name = reader_cstring(reader);
    reader->failed |= kind != 'S' && kind != 'P';
    return is_well_formed(session, reader) ? kind : 0;
}

static void take_describe(struct session *session, struct reader *reader)
{
    const char *name;
    char kind = read_target(session, reader, &name);
    const struct named_request *named = kind == 'S'   ? require_statement(session, name)
                                        : kind == 'P' ? require_portal(session, name)
                                                      : NULL;
    if (named == NULL)
        return;
    struct buffer *out = session_output(session);
    if (kind == 'S')
        put_message(out, 't', (struct bytes){"\0\0", sizeof(uint16_t)}); /* no parameters */
    if (named->columns != NULL)
        put_row_description(out, named->columns, named->binary);
    else
        put_empty_message(out, 'n');
}

static void take_close(struct session *session, struct reader *reader)
{
    const char *name;
    char kind = read_target(session, reader, &name);
    if (kind == 'S')
        extended_deallocate(session, name);
    else if (kind == 'P')
        drop(&session->portals, find(session->portals, name));
    if (kind != 0)
        put_empty_message(session_output(session), '3');
}

static void fetch(struct session *session, struct named_request *portal)
{
    uint32_t count = 0;
    struct message row;
    for (; count < portal->row_limit && message_peek(buffer_bytes(&portal->rows), &row); count++) {
        buffer_append_bytes(session_output(session), row.bytes);
        buffer_consume(&portal->rows, row.size);
    }
    if (count == portal->row_limit)
        put_empty_message(session_output(session), 's');
    else
        put_text_message(session_output(session), 'C', portal->tag);
}

struct table extended_table(struct session *session)
{
    struct named_request *portal = session->executing;
    return table_for(&portal->rows, portal->columns, portal->binary);
}

void extended_complete(struct session *session, const char *tag)
{
    session->executing->tag = xstrdup(tag);
    fetch(session, session->executing);
}

static void take_execute(struct session *session, struct reader *reader)
{
    const char *name = reader_cstring(reader);
    int32_t limit = (int32_t)reader_u32(reader);
    struct named_request *portal = is_well_formed(session, reader) ? require_portal(session, name) : NULL;
    if (portal == NULL)
        return;
    portal->row_limit = limit > 0 ? (uint32_t)limit : UINT32_MAX;
    if (portal->text == NULL) {
        put_empty_message(session_output(session), 'I');
    } else if (portal->tag == NULL) {
        session->executing = portal;
        session_run(session, portal->text);
    } else if (portal->columns != NULL) {
        fetch(session, portal);
    } else {
        fail(session, SQLSTATE_NOT_IN_PREREQUISITE_STATE, xasprintf("portal \"%s\" cannot be run", name));
    }
}

static void take_sync(struct session *session, struct reader *reader)
{
    (void)reader;
    session->skipping = false;
    drop_portals(session);
    put_ready(session_output(session), 'I');
}

bool extended_take(struct session *session, const struct message *message)
{
    static const struct {
        char type;
        void (*take)(struct session *session, struct reader *reader);
    } handlers[] = {
        {'P', take_parse}, {'B', take_bind}, {'D', take_describe}, {'E', take_execute},
        {'C', take_close}, {'S', take_sync}, {'H', NULL}, /* every turn ends with a flush */
    };
    struct reader reader = reader_over(message_body(message));
    for (size_t i = 0; i < COUNT_OF(handlers); i++) {
        if (handlers[i].type != message->type)
            continue;
        session->awaits_sync = message->type != 'S';
        if (handlers[i].take != NULL && (!session->skipping || message->type == 'S'))
            handlers[i].take(session, &reader);
        return true;
    }
    return false;
}
