#include "requests.h"

#include <stdio.h>
#include <stdlib.h>

#include "wire/error.h"

#define STALL MILLISECONDS(400)

static const char statement_name[] = "mine";
static const char *const work_mems[] = {"1MB", "2MB"};
static const char *const set_commands[] = {"SET work_mem = '1MB'", "SET work_mem = '2MB'"};
/* Several, as each wins and loses its standing by itself. The last two need the catalog. */
static const char *const read_endings[] = {"", " AS a", " AS b", " AS c", " FROM t", " FROM u"};

static uint64_t lock_held_until;

/* Asking */

static void await(struct session *session, unsigned tag, const char *types, const char *command)
{
    session->awaited[session->in_flight++] = (struct awaited){.tag = tag, .types = types, .command = command};
    trace("client %u sends #%u, %s, for %s", session->client, tag, command, types);
}

void session_begin(struct session *session, const struct plan *plan, unsigned client, struct buffer *out)
{
    *session = (struct session){.plan = plan, .client = client};
    snprintf(session->application, VALUE_SIZE, "app%u", client % 3);
    size_t mark = message_begin(out, 0);
    put_u32(out, PROTOCOL_3_0);
    const char *parameters[] = {
        "user", "app", "database", plan->database, "application_name", session->application};
    for (size_t i = 0; i < COUNT_OF(parameters); i++)
        put_cstring(out, parameters[i]);
    if (plan->mixed_settings && one_in(2)) {
        snprintf(session->work_mem, VALUE_SIZE, "%s", work_mems[one_in(2)]);
        put_cstring(out, "work_mem");
        put_cstring(out, session->work_mem);
    }
    put_byte(out, '\0');
    message_end(out, mark);
    await(session, 0, "RKZ", "a login");
}

static bool happens(const struct session *session, enum trouble trouble, unsigned rarity)
{
    return (session->plan->troubles & trouble) && one_in(rarity);
}

static enum fate choose_fate(const struct session *session, bool named)
{
    /* One stall at a time, so that the rest of the pool stays free. */
    if (happens(session, STALLS, 50) && world_now > lock_held_until)
        return FATE_STALLS;
    if (happens(session, LARGE_REPLIES, 80))
        return FATE_LARGE;
    if (happens(session, HIDDEN_WRITES, 80))
        return FATE_HIDDEN_WRITE;
    if (happens(session, ERRORS, 20))
        return named ? FATE_MISBOUND : FATE_FAILS;
    return FATE_PLAIN;
}

static unsigned new_tag(struct session *session, bool is_update, enum fate fate)
{
    struct entry entry = {.client = session->client, .fate = fate, .is_update = is_update};
    memcpy(entry.work_mem, session->work_mem, VALUE_SIZE);
    entry.rows = is_update ? 0 : (unsigned)between(1, fate == FATE_LARGE ? 30 : 2);
    if (fate == FATE_LARGE)
        entry.padding = (unsigned)between(30000, 150000) / entry.rows;
    if (fate == FATE_STALLS)
        entry.stalls_until = lock_held_until = world_now + (one_in(2) ? STALL : between(0, STALL / 10));
    unsigned tag = ledger_add(entry);
    if (session->status == 'T')
        session->block[session->block_size++] = tag;
    return tag;
}

static void ask_simply(struct session *session, struct buffer *out, unsigned tag, const char *sql)
{
    put_text_message(out, 'Q', sql);
    session->has_unnamed = false;
    await(session, tag, sql[1] == 'E' && tag != 0 ? "TDCZ" : "CZ", tag != 0 ? "a simple query" : sql);
}

static void bind_and_run(struct buffer *out, const char *name, unsigned tag)
{
    size_t mark = message_begin(out, 'B');
    put_cstring(out, "");
    put_cstring(out, name);
    put_u16(out, 1);
    put_u16(out, 1); /* binary */
    bool omits_parameter = ledger.entries[tag].fate == FATE_MISBOUND;
    put_u16(out, !omits_parameter);
    if (!omits_parameter) {
        put_u32(out, sizeof tag);
        put_u32(out, tag);
    }
    put_u16(out, 0);
    message_end(out, mark);
    put_target_message(out, 'D', 'P', "");
    put_execute(out, "");
    put_empty_message(out, 'S');
}

static void ask_to_read(struct session *session, struct buffer *out)
{
    char sql[64];
    const char *ending = read_endings[between(0, COUNT_OF(read_endings) - 1)];
    bool named = session->prepared && one_in(2);
    unsigned tag = new_tag(session, false, choose_fate(session, named));
    if (named || (session->has_unnamed && session->in_flight == 0 && one_in(8))) {
        bind_and_run(out, named ? statement_name : "", tag);
        await(session, tag, "2TDCZ", named ? "a named read" : "its unnamed read again");
    } else if (one_in(2)) {
        snprintf(sql, sizeof sql, "SELECT $1%s", ending);
        put_parse_text(out, "", sql);
        bind_and_run(out, "", tag);
        session->has_unnamed = true;
        await(session, tag, "12TDCZ", "an unnamed read");
    } else {
        snprintf(sql, sizeof sql, "SELECT %u%s", tag, ending);
        ask_simply(session, out, tag, sql);
    }
}

static void ask_to_write(struct session *session, struct buffer *out)
{
    unsigned tag = new_tag(session, true, FATE_PLAIN);
    if (one_in(2)) {
        char sql[64];
        snprintf(sql, sizeof sql, "UPDATE t SET n = %u", tag);
        ask_simply(session, out, tag, sql);
        return;
    }
    put_parse_text(out, "", "UPDATE t SET n = $1");
    bind_and_run(out, "", tag);
    session->has_unnamed = false;
    await(session, tag, "12nCZ", "an unnamed write");
}

static void ask_to_prepare(struct session *session, struct buffer *out)
{
    put_parse_text(out, statement_name,
                   session->client % 2 ? "SELECT $1 AS odd" : "SELECT $1 AS even FROM t");
    put_empty_message(out, 'S');
    session->prepared = true;
    await(session, 0, "1Z", "a Parse");
}

bool session_can_pipeline(const struct session *session)
{
    return session->status == 'I' && session->in_flight == 1 && session->awaited[0].tag != 0;
}

void session_ask(struct session *session, struct buffer *out)
{
    bool is_free = session->status == 'I' && session->in_flight == 0;
    bool only_reads = session->plan->lone_writer && session->client > 0;
    bool reads = only_reads || (is_free ? !one_in(session->plan->non_reads) : one_in(2));
    if (session->status == 'E' || session->block_size == COUNT_OF(session->block) ||
        (session->status == 'T' && one_in(3)))
        ask_simply(session, out, 0, one_in(4) ? "ROLLBACK" : "COMMIT");
    else if (is_free && !session->prepared && one_in(8))
        ask_to_prepare(session, out);
    else if (reads)
        ask_to_read(session, out);
    else if (is_free && one_in(3))
        ask_simply(session, out, 0, "BEGIN");
    else if (is_free && session->plan->mixed_settings && one_in(3))
        ask_simply(session, out, 0, set_commands[one_in(2)]);
    else
        ask_to_write(session, out);
}

/* Checking */

static void check_parameter(const struct session *session, struct reader *reader)
{
    const char *name = reader_cstring(reader), *value = reader_cstring(reader);
    const char *own = strcmp(name, "application_name") == 0                ? session->application
                      : strcmp(name, "default_transaction_read_only") == 0 ? "off"
                                                                           : value;
    require(strcmp(value, own) == 0, "client %u is told that %s is \"%s\"", session->client, name, value);
}

static void check_fatal(const struct session *session, const struct error *error, struct bytes body)
{
    const char *running = error_field(body, 'D');
    unsigned tag = running ? strtoul(running, NULL, 10) : 0;
    require(error_is(error, SQLSTATE_ADMIN_SHUTDOWN) || strcmp(error->message, "server conn crashed?") == 0,
            "client %u is disconnected: %s", session->client, error->message);
    require(tag == 0 || tag == session->awaited[0].tag, "client %u gets the 57P01 that ended #%u",
            session->client, tag);
    ledger.sightings[SAW_RIDER_TERMINATED] += ledger.entries[tag].last_run_was_read_only;
}

static void check_error(struct session *session, struct awaited *awaited, const struct error *error)
{
    enum fate fate = ledger.entries[awaited->tag].fate;
    bool canceled = awaited->may_be_canceled && error_is(error, SQLSTATE_QUERY_CANCELED);
    char own[32];
    if (fate == FATE_FAILS)
        snprintf(own, sizeof own, "#%u", awaited->tag);
    else
        snprintf(own, sizeof own, "\"%s\"", statement_name);
    require(!awaited->failed &&
                (canceled || ((fate == FATE_FAILS || fate == FATE_MISBOUND) && strstr(error->message, own))),
            "client %u gets an error that is not #%u's: %s", session->client, awaited->tag, error->message);
    ledger.sightings[SAW_CANCEL] += canceled;
    session->has_unnamed = false;
    awaited->failed = true;
    awaited->types = "Z";
}

static void check_row(struct awaited *awaited, struct bytes body)
{
    const struct entry *entry = &ledger.entries[awaited->tag];
    struct bytes column = {0};
    struct row row;
    require(read_row(body, &column, 1) == 1 && column.size >= sizeof row, "#%u gets a foreign row",
            awaited->tag);
    memcpy(&row, column.data, sizeof row);
    ledger_check_row(awaited->tag, awaited->rows_seen++, &row);
    awaited->types -= awaited->rows_seen < entry->rows;
}

static bool is_command(const struct awaited *awaited, const char *word)
{
    return strncmp(awaited->command, word, strlen(word)) == 0;
}

static void conclude(struct session *session, char status)
{
    const struct awaited *awaited = &session->awaited[0];
    bool commits = is_command(awaited, "COMMIT"), ends = commits || is_command(awaited, "ROLLBACK");
    bool in_block = is_command(awaited, "BEGIN") || (session->status == 'T' && !ends);
    char expected = !in_block ? 'I' : awaited->failed ? 'E' : 'T';
    require(status == expected, "client %u is in status %c, not %c", session->client, status, expected);
    if (!in_block)
        ledger.entries[awaited->tag].promise = awaited->failed ? PROMISED_UNDONE : PROMISED_DONE;
    while (ends && session->block_size > 0)
        ledger.entries[session->block[--session->block_size]].promise =
            commits && session->status == 'T' ? PROMISED_DONE : PROMISED_UNDONE;
    if (is_command(awaited, "SET"))
        snprintf(session->work_mem, VALUE_SIZE, "%s", work_mems[awaited->command == set_commands[1]]);
    trace("client %u has its answer to #%u", session->client, awaited->tag);
    session->status = status;
    memmove(session->awaited, session->awaited + 1, --session->in_flight * sizeof *awaited);
}

bool session_take(struct session *session, const struct message *message)
{
    struct awaited *awaited = &session->awaited[0];
    struct bytes body = message_body(message);
    struct reader reader = reader_over(body);
    struct error error = message->type == 'E' ? error_parse(body) : (struct error){0};
    if (message->type == 'S') {
        check_parameter(session, &reader);
        return true;
    }
    if (message->type == 'E' && error_ends_session(&error)) {
        check_fatal(session, &error, body);
        return false;
    }
    require(session->in_flight > 0, "client %u gets '%c' unasked", session->client, message->type);
    if (message->type == 'E') {
        check_error(session, awaited, &error);
        return true;
    }
    require(message->type == *awaited->types, "client %u gets '%c' where #%u has \"%s\" to come",
            session->client, message->type, awaited->tag, awaited->types);
    awaited->types++;
    if (message->type == 'K')
        memcpy(session->key, body.data, sizeof session->key);
    else if (message->type == 'D')
        check_row(awaited, body);
    else if (message->type == 'Z')
        conclude(session, reader_byte(&reader));
    return true;
}
