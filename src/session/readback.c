#include "session/readback.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <stdlib.h>

#include "session/script.h"
#include "session/statement.h"
#include "wire/writer.h"

/* Every row is a kind, a name and a value. Text travels in hexadecimal, out of reach of the client's
 * encoding. The query runs under the client's search_path, so even operators are qualified. */
#define HEX(text) \
    "pg_catalog.encode(pg_catalog.convert_to(" text ", pg_catalog.getdatabaseencoding()), 'hex')"
#define EQUALS " OPERATOR(pg_catalog.=) "

enum {
    FIRST_USER_OID = 16384,
    MAX_GUESSES = 64,
    MAX_GUESS_LENGTH = 127,
    MAX_GUESSED_FROM = 64 * 1024,
};

static const struct {
    enum pin pin;
    const char *reason;
    const char *query;
} pin_kinds[] = {
    {PIN_ADVISORY_LOCK, "advisory lock",
     "SELECT 'p', '1', '' FROM pg_catalog.pg_locks WHERE locktype" EQUALS "'advisory'"
     " AND pid" EQUALS "pg_catalog.pg_backend_pid() LIMIT 1;"},
    {PIN_TEMP_OBJECT, "temporary object",
     "SELECT 'p', '2', '' FROM pg_catalog.pg_depend"
     " WHERE refclassid" EQUALS "'pg_catalog.pg_namespace'::pg_catalog.regclass::pg_catalog.oid"
     " AND refobjid" EQUALS "pg_catalog.pg_my_temp_schema() LIMIT 1;"},
    {PIN_HELD_CURSOR, "held cursor",
     "SELECT 'p', '4', '' FROM pg_catalog.pg_cursor() WHERE is_holdable LIMIT 1;"},
    {PIN_PREPARED, "prepared statement",
     "SELECT 'q', " HEX("name") ", '' FROM pg_catalog.pg_prepared_statement() WHERE from_sql;"},
    {PIN_UNKNOWN, "unknown state", ""},
};

/* Extensions' settings are listed too, to tell those at their defaults from true custom ones. */
/* clang-format off */
static const char all_settings_query[] =
    "SELECT 's', " HEX("name") ","
    " CASE WHEN source" EQUALS "'session' THEN " HEX("pg_catalog.current_setting(name)") " END"
    " FROM pg_catalog.pg_show_all_settings() WHERE source" EQUALS "'session'"
    " OR pg_catalog.strpos(name, '.') OPERATOR(pg_catalog.>) 0;";
/* clang-format on */

void pins_describe(struct buffer *out, unsigned pins)
{
    const char *separator = "";
    for (size_t i = 0; i < COUNT_OF(pin_kinds); i++) {
        if (pins & pin_kinds[i].pin) {
            buffer_printf(out, "%s%s", separator, pin_kinds[i].reason);
            separator = ", ";
        }
    }
}

void name_hints_write_query(struct buffer *sql, uint32_t xmin)
{
    buffer_printf(
        sql,
        "SELECT DISTINCT pg_catalog.lower(m[1]) FROM pg_catalog.pg_proc, pg_catalog.regexp_matches(prosrc, ");
    sql_put_literal(
        sql,
        bytes_of(
            "(?:set_config\\s*\\(\\s*'+|\\mset\\s+(?:session\\s+)?\"?)([a-z_][a-z0-9_]*(?:\\.[a-z0-9_]+)+)"));
    buffer_printf(sql, ", 'gi') m WHERE oid OPERATOR(pg_catalog.>=) %u::pg_catalog.oid", FIRST_USER_OID);
    if (xmin != 0)
        buffer_printf(
            sql, " AND pg_catalog.age(xmin) OPERATOR(pg_catalog.<=) pg_catalog.age('%u'::pg_catalog.xid)",
            xmin);
}

void readback_ask_for(struct readback *readback, const char *name, const char *after)
{
    if (readback->is_overfull)
        return;
    settings_add_lower_case(&readback->names, name, after);
    /* A long transaction names the same few again and again. */
    if (buffer_size(&readback->names.entries) > 2 * (size_t)MAX_SETTINGS_SIZE) {
        const struct settings *distinct = settings_build(&readback->names);
        readback->is_overfull = settings_size(distinct) > MAX_SETTINGS_SIZE;
        if (!readback->is_overfull)
            settings_add_all(&readback->names, distinct);
        settings_unref(distinct);
    }
}

static bool is_name_character(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '.';
}

void readback_guess_from(struct readback *readback, struct bytes data, bool quoted)
{
    data = bytes_first(data, MAX_GUESSED_FROM);
    for (size_t start = 0, end; start < data.size && readback->guesses.count < MAX_GUESSES; start = end + 1) {
        for (end = start; end < data.size && is_name_character(data.data[end]);)
            end++;
        if (end == start || end - start > MAX_GUESS_LENGTH || !isalpha((unsigned char)data.data[start]) ||
            memchr(data.data + start, '.', end - start) == NULL ||
            (quoted && (start == 0 || data.data[start - 1] != '\'')))
            continue;
        char *name = xmemdup(data.data + start, end - start);
        settings_add_lower_case(&readback->guesses, name, "");
        free(name);
    }
}

/* An empty value shows only that some client has used the name on this backend. */
static void ask_by_guess(struct readback *readback, struct name_hints hints, struct buffer *sql)
{
    if (readback->guess_names)
        settings_add_all(&readback->guesses, hints.names);
    else if (readback->guesses.count == 0)
        return;
    const struct settings *names = settings_build(&readback->guesses);
    buffer_printf(sql, "SELECT 's', " HEX("n") ", " HEX("pg_catalog.current_setting(n, true)") " FROM (");
    if (readback->guess_names)
        name_hints_write_query(sql, hints.xmin);
    else
        buffer_printf(sql, "SELECT NULL");
    for (struct setting each = {0}; settings_next(names, &each);) {
        buffer_printf(sql, " UNION ALL SELECT ");
        sql_put_literal(sql, bytes_of(each.name));
    }
    buffer_printf(sql, ") names (n) WHERE pg_catalog.current_setting(n, true) OPERATOR(pg_catalog.<>) '';");
    settings_unref(names);
}

static void ask_by_name(struct buffer *sql, const struct settings *names)
{
    const char *opening =
        "SELECT 's', " HEX("n") ", " HEX("pg_catalog.current_setting(n, true)") " FROM (VALUES (";
    for (struct setting each = {0}; settings_next(names, &each); opening = "), (") {
        buffer_printf(sql, "%s", opening);
        sql_put_literal(sql, bytes_of(each.name));
    }
    if (names != NULL)
        buffer_printf(sql, ")) names (n);");
}

static void add_custom_names(struct settings_builder *names, const struct settings *settings)
{
    for (struct setting each = {0}; settings_next(settings, &each);) {
        if (setting_is_custom(each.name))
            settings_add(names, each.name, "");
    }
}

/* The list of all settings leaves out custom ones and the identity. */
static const struct settings *names_to_ask(const struct readback *readback, const struct settings *held)
{
    if (!readback->all_settings)
        return settings_ref(readback->asked_for);
    struct settings_builder names = {0};
    add_custom_names(&names, readback->asked_for);
    add_custom_names(&names, held);
    settings_add(&names, ROLE, "");
    settings_add(&names, SESSION_AUTHORIZATION, "");
    return settings_build(&names);
}

void readback_write_query(struct readback *readback, const struct settings *held, struct name_hints hints,
                          struct buffer *sql)
{
    readback->asked_for = settings_build(&readback->names);
    const struct settings *names = names_to_ask(readback, held);

    /* The client's default may be a deferrable transaction, which waits for others. */
    buffer_printf(sql, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;");
    ask_by_guess(readback, hints, sql);
    ask_by_name(sql, names);
    settings_unref(names);
    if (readback->all_settings)
        buffer_printf(sql, "%s", all_settings_query);
    for (size_t i = 0; i < COUNT_OF(pin_kinds); i++) {
        if (readback->pins_asked & pin_kinds[i].pin)
            buffer_printf(sql, "%s", pin_kinds[i].query);
    }
    if (readback->pins_asked & PIN_PREPARED)
        buffer_printf(sql,
                      "SELECT 'n', pg_catalog.count(*), '' FROM pg_catalog.pg_prepared_statement()"
                      " WHERE NOT from_sql AND pg_catalog.starts_with(name, '%s');",
                      shared_name_prefix());
    if (readback->channels_asked)
        buffer_printf(sql, "SELECT 'c', pg_catalog.encode(pg_catalog.convert_to(c, "
                           "pg_catalog.pg_client_encoding()), 'hex'), ''"
                           " FROM pg_catalog.pg_listening_channels() c; UNLISTEN *;");
}

char *readback_decode(const char *hex)
{
    size_t size = strlen(hex) / 2;
    char *text = xcalloc(1, size + 1);
    OPENSSL_hexstr2buf_ex((unsigned char *)text, size, NULL, hex, '\0');
    return text;
}

static void add_setting(struct readback *readback, const char *hex_name, struct bytes hex_value)
{
    char *name = readback_decode(hex_name);
    char *hex = hex_value.data ? xmemdup(hex_value.data, hex_value.size) : NULL;
    char *value = hex ? readback_decode(hex) : NULL;
    /* These describe the query's own transaction. */
    if (strcmp(name, "transaction_isolation") != 0 && strcmp(name, "transaction_read_only") != 0 &&
        strcmp(name, "transaction_deferrable") != 0)
        settings_add_lower_case(&readback->values, name, value);
    free(name);
    free(hex);
    free(value);
}

bool readback_add_row(struct readback *readback, struct bytes row)
{
    readback->is_overfull |= row.size > MAX_READ_BACK_SIZE - readback->rows_size;
    if (readback->is_overfull)
        return false;
    readback->rows_size += (uint32_t)row.size;

    struct bytes columns[3];
    if (read_row(row, columns, COUNT_OF(columns)) != COUNT_OF(columns) || columns[0].size != 1 ||
        columns[1].data == NULL)
        return false;
    char *name = xmemdup(columns[1].data, columns[1].size);
    bool known = true;
    switch (columns[0].data[0]) {
    case 's':
        add_setting(readback, name, columns[2]);
        break;
    case 'p':
        readback->pins |= (unsigned)strtoul(name, NULL, 10);
        break;
    case 'q':
        settings_add(&readback->from_sql, name, "");
        break;
    case 'n':
        readback->shared_statements = strtoul(name, NULL, 10);
        break;
    case 'c':
        settings_add(&readback->channels, name, "");
        break;
    default:
        known = false;
    }
    free(name);
    return known;
}

/* "none" is what an untouched session reports, and then no setting. Once chosen it is one, as the login
 * role or the startup packet may give another default. */
static bool role_is_untouched(const struct readback *readback, const struct settings *held, const char *role)
{
    const char *asked = settings_get(readback->asked_for, ROLE);
    const char *before = settings_get(held, ROLE);
    bool chosen = asked ? strcmp(asked, ASKED_AFTER_SET) == 0 : before && strcmp(before, "none") == 0;
    return strcmp(role, "none") == 0 && !chosen;
}

const struct settings *readback_settings(struct readback *readback, const struct settings *held,
                                         const char *login)
{
    struct settings_builder builder = {0};
    if (!readback->all_settings)
        settings_add_all(&builder, held);
    const struct settings *values = settings_build(&readback->values);
    for (struct setting each = {0}; settings_next(values, &each);) {
        bool is_default = (strcmp(each.name, SESSION_AUTHORIZATION) == 0 && strcmp(each.value, login) == 0) ||
                          (strcmp(each.name, ROLE) == 0 && role_is_untouched(readback, held, each.value));
        settings_add(&builder, each.name, is_default ? NULL : each.value);
    }
    settings_unref(values);
    return settings_build(&builder);
}

void readback_free(struct readback *readback)
{
    settings_builder_free(&readback->names);
    settings_builder_free(&readback->guesses);
    settings_builder_free(&readback->values);
    settings_builder_free(&readback->channels);
    settings_builder_free(&readback->from_sql);
    settings_unref(readback->asked_for);
    *readback = (struct readback){0};
}
