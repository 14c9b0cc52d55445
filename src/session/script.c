#include "session/script.h"

#include <ctype.h>
#include <stdio.h>

#include "util/random.h"
#include "wire/writer.h"

enum {
    MAX_IDENTIFIER = 63
};

/* The key words that the server puts in quotes when it writes them as names. */
static const char quoted_words[] =
    " all analyse analyze and any array as asc asymmetric authorization between bigint binary bit boolean"
    " both case cast char character check coalesce collate collation column concurrently constraint create"
    " cross current_catalog current_date current_role current_schema current_time current_timestamp"
    " current_user dec decimal default deferrable desc distinct do else end except exists extract false"
    " fetch float for foreign freeze from full grant greatest group grouping having ilike in initially"
    " inner inout int integer intersect interval into is isnull join json json_array json_arrayagg"
    " json_exists json_object json_objectagg json_query json_scalar json_serialize json_table json_value"
    " lateral leading least left like limit localtime localtimestamp merge_action national natural nchar"
    " none normalize not notnull null nullif numeric offset on only or order out outer overlaps overlay"
    " placing position precision primary real references returning right row select session_user setof"
    " similar smallint some substring symmetric system_user table tablesample then time timestamp to"
    " trailing treat trim true union unique user using values varchar variadic verbose when where window"
    " with xmlattributes xmlconcat xmlelement xmlexists xmlforest xmlnamespaces xmlparse xmlpi xmlroot"
    " xmlserialize xmltable ";

static void put_text(struct buffer *sql, const char *text)
{
    buffer_append_bytes(sql, bytes_of(text));
}

/* A hexadecimal escape gives a byte of the server's encoding, whatever the client's is. */
void sql_put_literal(struct buffer *sql, struct bytes text)
{
    put_text(sql, "E'");
    for (size_t i = 0; i < text.size; i++) {
        unsigned char c = (unsigned char)text.data[i];
        if (c < ' ' || c > '~' || c == '\'' || c == '\\')
            buffer_printf(sql, "\\x%02x", c);
        else
            put_byte(sql, (char)c);
    }
    put_byte(sql, '\'');
}

void sql_put_identifier(struct buffer *sql, const char *name)
{
    put_byte(sql, '"');
    for (const char *c = name; *c != '\0'; c++) {
        if (*c == '"')
            put_byte(sql, '"');
        put_byte(sql, *c);
    }
    put_byte(sql, '"');
}

/* 0 unless the text starts with a name that the server would write without quotes. */
static size_t plain_word_length(const char *text)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz_0123456789");
    char word[MAX_IDENTIFIER + 3];
    if (length > MAX_IDENTIFIER || isdigit((unsigned char)text[0]))
        return 0;
    snprintf(word, sizeof word, " %.*s ", (int)length, text);
    return strstr(quoted_words, word) ? 0 : length;
}

/* SET quotes each of its arguments for these, so their value cannot be given as one string. */
static bool is_quoted_list(const char *name)
{
    return strcmp(name, "search_path") == 0 || strcmp(name, "temp_tablespaces") == 0 ||
           strstr(name, "_preload_libraries") != NULL;
}

/* Writes the arguments for which SET spells the list exactly as `value` does, if there are any. */
static bool put_list(struct buffer *sql, const char *value)
{
    static const char user_schema[] = "\"$user\"";
    for (;;) {
        size_t length = plain_word_length(value);
        if (strncmp(value, user_schema, strlen(user_schema)) == 0) {
            length = strlen(user_schema);
            put_text(sql, "'$user'");
        } else if (length > 0) {
            sql_put_literal(sql, (struct bytes){value, length});
        } else {
            return false;
        }
        if (strncmp(value + length, ", ", 2) != 0)
            return value[length] == '\0';
        put_text(sql, ", ");
        value += length + 2;
    }
}

/* SET needs no planning, snapshot or privilege on a function, so it is used wherever it is exact. */
static bool put_set(struct buffer *sql, struct setting setting, bool local)
{
    size_t length = strspn(setting.name, "abcdefghijklmnopqrstuvwxyz_0123456789.");
    if (length == 0 || length > MAX_IDENTIFIER || setting.name[length] != '\0')
        return false;
    put_text(sql, local ? "SET LOCAL " : "SET ");
    sql_put_identifier(sql, setting.name);
    put_text(sql, " = ");
    if (is_quoted_list(setting.name))
        return put_list(sql, setting.value);
    sql_put_literal(sql, bytes_of(setting.value));
    return true;
}

/* A NULL value resets. */
static void call_set_config(struct script *script, struct setting setting, bool local)
{
    struct buffer sql = {0};
    put_text(&sql, "SELECT pg_catalog.set_config(");
    sql_put_literal(&sql, bytes_of(setting.name));
    put_text(&sql, ", ");
    if (setting.value != NULL)
        sql_put_literal(&sql, bytes_of(setting.value));
    else
        put_text(&sql, "NULL");
    put_text(&sql, local ? ", true)" : ", false)");
    script->run(script, buffer_string(&sql), false);
    buffer_free(&sql);
}

static void script_set(struct script *script, struct setting setting, bool local)
{
    struct buffer sql = {0};
    if (put_set(&sql, setting, local))
        script->run(script, buffer_string(&sql), false);
    else
        call_set_config(script, setting, local);
    buffer_free(&sql);
}

/* SET LOCAL would log a warning outside a transaction block. */
void script_switch_parsing(struct script *script, const struct settings *from, const struct settings *to)
{
    struct settings_diff diff = settings_diff(from, to);
    for (struct setting change; settings_next_change(&diff, &change);) {
        if (setting_shapes_statements(change.name))
            call_set_config(script, change, true);
    }
}

static void reset_identity(struct script *script)
{
    script->run(script, "SET SESSION AUTHORIZATION DEFAULT", true);
    script->run(script, "RESET ROLE", true);
}

static void set_if_present(struct script *script, const struct settings *settings, const char *name,
                           bool local)
{
    const char *value = settings_get(settings, name);
    if (value != NULL)
        script_set(script, (struct setting){name, value}, local);
}

/* In this order, as setting the first resets the second. */
static void set_identity(struct script *script, const struct settings *settings, bool local)
{
    set_if_present(script, settings, SESSION_AUTHORIZATION, local);
    set_if_present(script, settings, ROLE, local);
}

void script_scrub(struct script *script)
{
    reset_identity(script);
    script->run(script, "RESET ALL", true);
    script->run(script, "CLOSE ALL", true);
    script->run(script, "UNLISTEN *", true);
    script->run(script, "SELECT pg_catalog.pg_advisory_unlock_all()", true);
    script->run(script, "DISCARD TEMP", true);
    script->run(script, "DISCARD SEQUENCES", true);
    script_reseed(script);
}

void script_reseed(struct script *script)
{
    struct buffer sql = {0};
    buffer_printf(&sql, "SET seed = 0.%09u%09u", random_u32() % 1000000000, random_u32() % 1000000000);
    script->run(script, buffer_string(&sql), false);
    buffer_free(&sql);
}

/* RESET of one name can need a privilege, where RESET ALL does not. These never do. */
static const char *simple_reset(const char *name)
{
    static const char *const resets[] = {
        "RESET application_name",
        "RESET default_transaction_read_only",
        "RESET search_path",
    };
    for (size_t i = 0; i < COUNT_OF(resets); i++) {
        if (strcmp(resets[i] + strlen("RESET "), name) == 0)
            return resets[i];
    }
    return NULL;
}

static bool needs_reset_all(const struct settings *held, const struct settings *wanted)
{
    struct settings_diff diff = settings_diff(held, wanted);
    for (struct setting change; settings_next_change(&diff, &change);) {
        if (change.value == NULL && !setting_is_identity(change.name) && simple_reset(change.name) == NULL)
            return true;
        /* Half a DateStyle keeps the other half of the one before. */
        if (change.value != NULL && strcmp(change.name, "datestyle") == 0 &&
            strchr(change.value, ',') == NULL)
            return true;
    }
    return false;
}

static void set_differences(struct script *script, const struct settings *held, const struct settings *wanted)
{
    struct settings_diff diff = settings_diff(held, wanted);
    for (struct setting change; settings_next_change(&diff, &change);) {
        if (setting_is_identity(change.name))
            continue;
        if (change.value != NULL)
            script_set(script, change, false);
        else
            script->run(script, simple_reset(change.name), true);
    }
}

void script_change_settings(struct script *script, const struct settings *held, const struct settings *wanted,
                            bool identity_first)
{
    if (held == wanted)
        return;
    if (settings_get(held, ROLE) != NULL || settings_get(held, SESSION_AUTHORIZATION) != NULL)
        reset_identity(script);
    if (needs_reset_all(held, wanted)) {
        script->run(script, "RESET ALL", true);
        held = NULL;
    }
    if (identity_first)
        set_identity(script, wanted, false);
    set_differences(script, held, wanted);
    if (!identity_first)
        set_identity(script, wanted, false);
}

void script_restore_defaults(struct script *script, const struct settings *defaults, const char *name,
                             bool local)
{
    if (name == NULL)
        set_differences(script, NULL, defaults);
    else if (strcmp(name, SESSION_AUTHORIZATION) == 0)
        set_identity(script, defaults, local);
    else
        set_if_present(script, defaults, name, local);
}
