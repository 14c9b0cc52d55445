#include "engine.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "sql/catalog.h"
#include "wire/error.h"
#include "wire/writer.h"

static const char *const setting_names[] = {"work_mem", "application_name", "default_transaction_read_only"};

static bool starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void report(struct engine *engine, enum engine_setting setting)
{
    const char *value = engine->settings.of[setting];
    put_parameter_status(&engine->out, setting_names[setting],
                         setting == READ_ONLY && !*value ? "off" : value);
}

void engine_greet(struct engine *engine)
{
    put_parameter_status(&engine->out, "server_version", "15.0");
    put_parameter_status(&engine->out, "server_encoding", "UTF8");
    put_parameter_status(&engine->out, "client_encoding", "UTF8");
    put_parameter_status(&engine->out, "standard_conforming_strings", "on");
    report(engine, APPLICATION);
    report(engine, READ_ONLY);
    engine->status = 'I';
}

/* Transactions */

static void begin_implicitly(struct engine *engine)
{
    if (!engine->in_transaction)
        engine->read_only = strcmp(engine->settings.of[READ_ONLY], "on") == 0;
    engine->in_transaction = true;
}

static void end_transaction(struct engine *engine, bool commit)
{
    for (unsigned i = 0; commit && i < engine->write_count; i++)
        ledger_note_commit(engine->writes[i]);
    if (commit)
        engine->committed = engine->settings;
    engine->settings = engine->committed;
    engine->write_count = 0;
    engine->in_transaction = engine->keeps_snapshot = false;
    engine->status = 'I';
}

bool engine_fail(struct engine *engine, const char *code, const char *format, ...)
{
    char message[128];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    put_error(&engine->out, "ERROR", &(struct error){.code = code, .message = message});
    char status = engine->status == 'I' ? 'I' : 'E';
    end_transaction(engine, false);
    engine->status = status;
    return false;
}

void engine_ready(struct engine *engine)
{
    if (engine->status == 'I')
        end_transaction(engine, true);
    for (enum engine_setting setting = APPLICATION; setting < ENGINE_SETTINGS; setting++) {
        if (strcmp(engine->settings.of[setting], engine->reported.of[setting]) != 0)
            report(engine, setting);
    }
    engine->reported = engine->settings;
    put_ready(&engine->out, engine->status);
}

/* Results */

static bool complete(struct engine *engine, const char *tag)
{
    put_text_message(&engine->out, 'C', tag);
    return true;
}

static void put_row(struct engine *engine, const struct bytes *columns, uint16_t count)
{
    size_t mark = message_begin(&engine->out, 'D');
    put_u16(&engine->out, count);
    for (uint16_t i = 0; i < count; i++)
        put_value(&engine->out, columns[i]);
    message_end(&engine->out, mark);
}

void engine_describe(struct engine *engine, const char *sql, bool extended)
{
    static const char one_text_column[] = "\0\1c\0\0\0\0\0\0\0\0\0\0\x19\xff\xff\xff\xff\xff\xff\0";
    if (starts(sql, "SELECT") || starts(sql, "WITH"))
        put_message(&engine->out, 'T', (struct bytes){one_text_column, sizeof one_text_column});
    else if (extended)
        put_empty_message(&engine->out, 'n');
}

/* The clients' statements */

unsigned engine_tag_of(const char *sql)
{
    const char *number = starts(sql, "SELECT ")   ? strchr(sql, ' ')
                         : starts(sql, "UPDATE ") ? strrchr(sql, ' ')
                                                  : "";
    return (unsigned)strtoul(number, NULL, 10);
}

uint64_t engine_start(struct engine *engine, unsigned tag)
{
    begin_implicitly(engine);
    if (tag == 0)
        return one_in(4) ? between(1, 40) : 0;
    const struct entry *entry = &ledger.entries[tag];
    ledger_note_run(tag, engine->read_only, engine->settings.of[WORK_MEM]);
    engine->snapshot = (struct row){
        .tag = tag,
        .commits_seen = engine->keeps_snapshot ? engine->snapshot.commits_seen : ledger.commits,
        .own_write_seen = ledger.latest_write[entry->client],
        .read_only = engine->read_only,
    };
    return between(20, 600) + clock_since(entry->stalls_until, world_now);
}

static bool finish_tagged(struct engine *engine, unsigned tag)
{
    const struct entry *entry = &ledger.entries[tag];
    if (entry->fate == FATE_FAILS)
        return engine_fail(engine, "22012", "division by zero in #%u", tag);
    if (entry_writes(entry) && engine->read_only)
        return engine_fail(engine, SQLSTATE_READ_ONLY_TRANSACTION, "cannot write in a read-only transaction");
    if (entry_writes(entry)) {
        require(engine->write_count < COUNT_OF(engine->writes),
                "a transaction has more writes than any client's");
        engine->writes[engine->write_count++] = tag;
    }
    for (struct row row = engine->snapshot; row.index < entry->rows; row.index++) {
        size_t mark = message_begin(&engine->out, 'D');
        put_u16(&engine->out, 1);
        put_u32(&engine->out, (uint32_t)sizeof row + entry->padding);
        buffer_append(&engine->out, &row, sizeof row);
        memset(buffer_extend(&engine->out, entry->padding), ' ', entry->padding);
        message_end(&engine->out, mark);
    }
    return complete(engine, entry->is_update ? "UPDATE 1" : "SELECT 1");
}

/* Settings */

/* SET and RESET of what is not modelled change nothing. */
static bool set_or_reset(struct engine *engine, const char *sql)
{
    const char *quote = strchr(sql, '\''), *value = quote ? quote + 1 : "";
    for (size_t i = 0; i < ENGINE_SETTINGS; i++) {
        if (strstr(sql, setting_names[i]) != NULL || strcmp(sql, "RESET ALL") == 0)
            snprintf(engine->settings.of[i], VALUE_SIZE, "%.*s", (int)strcspn(value, "'"), value);
    }
    return complete(engine, sql[0] == 'S' ? "SET" : "RESET");
}

static struct bytes to_hex(struct buffer *hex, const char *text)
{
    for (; *text != '\0'; text++)
        buffer_printf(hex, "%02x", (unsigned)*text);
    return buffer_bytes(hex);
}

static void read_back(struct engine *engine, const char *sql)
{
    for (size_t i = 0; i < ENGINE_SETTINGS; i++) {
        const char *value = engine->settings.of[i];
        if (*value == '\0' || !(strstr(sql, setting_names[i]) || strstr(sql, "pg_show_all_settings")))
            continue;
        struct buffer name_hex = {0}, value_hex = {0};
        put_row(
            engine,
            (struct bytes[]){bytes_of("s"), to_hex(&name_hex, setting_names[i]), to_hex(&value_hex, value)},
            3);
        buffer_free(&name_hex);
        buffer_free(&value_hex);
    }
}

static void count_statements(struct engine *engine)
{
    char count[16];
    snprintf(count, sizeof count, "%u", engine->shared_statements);
    put_row(engine, (struct bytes[]){bytes_of("n"), bytes_of(count), bytes_of("")}, 3);
}

/* The database has no risky name and nothing that pins, so most of the pooler's queries find no row. */
static bool finish_query(struct engine *engine, const char *sql)
{
    if (starts(sql, "SELECT 's'"))
        read_back(engine, sql);
    else if (starts(sql, "SELECT 'n'"))
        count_statements(engine);
    else if (strcmp(sql, sql_catalog_probe_query) == 0 || starts(sql, "SELECT txid_snapshot_xmin"))
        put_row(engine, (struct bytes[]){bytes_of("1")}, 1);
    return complete(engine, "SELECT 1");
}

bool engine_finish(struct engine *engine, const char *sql, unsigned tag)
{
    begin_implicitly(engine);
    if (starts(sql, "COMMIT") || starts(sql, "ROLLBACK")) {
        bool commit = sql[0] == 'C' && engine->status != 'E';
        end_transaction(engine, commit);
        return complete(engine, commit ? "COMMIT" : "ROLLBACK");
    }
    if (engine->status == 'E')
        return engine_fail(engine, SQLSTATE_IN_FAILED_TRANSACTION, "current transaction is aborted");
    if (tag != 0)
        return finish_tagged(engine, tag);
    if (starts(sql, "BEGIN")) {
        engine->status = 'T';
        engine->keeps_snapshot = strstr(sql, "REPEATABLE READ") != NULL;
        engine->snapshot.commits_seen = ledger.commits;
        return complete(engine, "BEGIN");
    }
    if (starts(sql, "SET ") || starts(sql, "RESET "))
        return set_or_reset(engine, sql);
    if (starts(sql, "SELECT ") || starts(sql, "WITH "))
        return finish_query(engine, sql);
    if (starts(sql, "EXECUTE "))
        return engine_fail(engine, SQLSTATE_INVALID_STATEMENT_NAME, "prepared statement does not exist");
    require(starts(sql, "CLOSE ALL") || starts(sql, "UNLISTEN ") || starts(sql, "DISCARD TEMP") ||
                starts(sql, "DISCARD SEQUENCES") || starts(sql, "DEALLOCATE ALL"),
            "the model backend does not know: %s", sql);
    return complete(engine, sql);
}
