/* SET, RESET, SHOW and their functions. */
#include <stdlib.h>

#include "builtin.h"
#include "judge.h"
#include "util/buffer.h"

/* The spellings that SQL has for some settings. */
static const struct spelling {
    const char *words[3];
    const char *name;
} spellings[] = {
    {{"time", "zone"}, "timezone"},
    {{"session", "authorization"}, "session_authorization"},
    {{"xml", "option"}, "xmloption"},
    {{"transaction", "isolation", "level"}, "transaction_isolation"},
    {{"names"}, "client_encoding"},
    {{"schema"}, "search_path"},
    {{"role"}, "role"},
};

static const char *take_spelling(struct span *span)
{
    for (const struct spelling *spelling = spellings; spelling < spellings + COUNT_OF(spellings);
         spelling++) {
        struct span rest = *span;
        size_t count = 0;
        while (count < COUNT_OF(spelling->words) && spelling->words[count] &&
               take(&rest, spelling->words[count]))
            count++;
        bool whole = count == COUNT_OF(spelling->words) || spelling->words[count] == NULL;
        if (whole && peek(rest, 0)->kind != TOKEN_DOT) {
            *span = rest;
            return spelling->name;
        }
    }
    return NULL;
}

static char *lowered(struct bytes name)
{
    char *lower = xmemdup(name.data, name.size);
    for (char *c = lower; *c != '\0'; c++)
        *c = ascii_lower(*c);
    return lower;
}

/* Takes "a.b" and returns it in lower case, for the caller to free; NULL if no name comes next. */
static char *take_dotted_name(struct span *span, struct sql_dialect dialect)
{
    const struct token *part = span->at;
    const struct token *last = take_name(span);
    if (last == NULL)
        return NULL;
    struct buffer joined = {0};
    for (size_t i = 0; i <= (size_t)(last - part); i += 2) {
        char name[SQL_NAME_SIZE];
        buffer_append(&joined, ".", i > 0);
        buffer_append(&joined, name, token_name(&part[i], dialect, name));
    }
    char *name = lowered(buffer_bytes(&joined));
    buffer_free(&joined);
    return name;
}

static char *take_setting_name(struct span *span, struct sql_dialect dialect)
{
    const char *name = take_spelling(span);
    return name ? xstrdup(name) : take_dotted_name(span, dialect);
}

/* The effects of changing a name that is no setting of the session, or that we cannot spell; else none. */
static uint32_t special_effects(const struct judge *judge, const char *name)
{
    if (strcmp(name, "transaction_isolation") == 0 || strcmp(name, "transaction_read_only") == 0 ||
        strcmp(name, "transaction_deferrable") == 0)
        return SQL_CONTROLS_TRANSACTION;
    if (strcmp(name, "seed") == 0)
        return SQL_OPAQUE;
    return judge->dialect.converted && !is_ascii(name) ? SQL_ANYTHING : 0;
}

/* `certain` is for a top-level SET, which takes effect unless the statement fails. */
static void assign(struct judge *judge, const char *name, enum setting_scope scope, bool certain)
{
    uint32_t special = special_effects(judge, name);
    judge->effects |= special;
    if (special != 0)
        return;
    if (sql_setting_affects_parsing(name))
        judge->effects |= SQL_SETS_PARSING;
    if (scope & SCOPE_LOCAL)
        judge->effects |= SQL_SETS_LOCAL;
    if (!(scope & SCOPE_SESSION))
        return;
    if (certain)
        judge->effects |= SQL_SETS_NAMED;
    else
        judge->effects |= strchr(name, '.') ? SQL_SETS_CUSTOM : SQL_SETS_ANY;
    judge_add_setting(judge, name);
    if (strcmp(name, "session_authorization") == 0)
        judge_add_setting(judge, "role");
}

static void reset(struct judge *judge, const char *name, enum setting_scope scope)
{
    if (judge->in_body || special_effects(judge, name) != 0) {
        assign(judge, name, scope, false);
        return;
    }
    if (sql_setting_affects_parsing(name))
        judge->effects |= SQL_SETS_PARSING;
    if (scope == SCOPE_LOCAL)
        judge->effects |= SQL_SETS_LOCAL;
    judge_add_command(judge, SQL_RESET, name, scope == SCOPE_LOCAL);
}

void judge_assignment(struct judge *judge, struct bytes name, enum setting_scope scope)
{
    if (name.data == NULL) {
        judge->effects |= SQL_SETS_PARSING | (scope & SCOPE_LOCAL ? SQL_SETS_LOCAL : 0) |
                          (scope & SCOPE_SESSION ? SQL_SETS_ANY : 0);
        return;
    }
    char *lower = lowered(name);
    assign(judge, lower, scope, false);
    free(lower);
}

static void set_characteristics(struct judge *judge, struct span modes, enum setting_scope scope)
{
    uint32_t before = judge->effects;
    for (; !span_empty(modes); modes.at++) {
        if (token_is(modes.at, "isolation"))
            assign(judge, "default_transaction_isolation", scope, !judge->in_body);
        else if (token_among(modes.at, "only write"))
            assign(judge, "default_transaction_read_only", scope, !judge->in_body);
        else if (token_is(modes.at, "deferrable"))
            assign(judge, "default_transaction_deferrable", scope, !judge->in_body);
    }
    /* With no mode it is a syntax error, which must not pass for a read. */
    if (sql_is_read(before) && judge->effects == before)
        judge->effects |= SQL_ANYTHING;
}

/* Whether it goes "name TO ...", "name = ..." or "name FROM CURRENT". Keywords can be such names. */
static bool is_generic(struct span span)
{
    return take_name(&span) != NULL &&
           (token_among(peek(span, 0), "to from") || token_is_symbol(peek(span, 0), "="));
}

static enum setting_scope take_scope(struct span *span)
{
    if (is_generic(*span))
        return SCOPE_SESSION;
    if (take(span, "local"))
        return SCOPE_LOCAL;
    if (!token_is(peek(*span, 1), "authorization") &&
        !(token_is(peek(*span, 1), "characteristics") && token_is(peek(*span, 2), "as")))
        take(span, "session");
    return SCOPE_SESSION;
}

void judge_set(struct judge *judge, struct span rest)
{
    enum setting_scope scope = take_scope(&rest);
    bool generic = is_generic(rest);
    if (!generic && token_among(peek(rest, 0), "transaction constraints")) {
        judge->effects |= SQL_CONTROLS_TRANSACTION;
        return;
    }
    if (take_both(&rest, "session", "characteristics")) {
        set_characteristics(judge, rest, scope);
        return;
    }
    char *name = generic ? take_dotted_name(&rest, judge->dialect) : xstrdup(take_spelling(&rest));
    const struct token *value = peek(rest, generic ? 1 : 0);
    if (name == NULL)
        judge->effects |= SQL_ANYTHING;
    else if (token_is(value, "default") ||
             (!generic && strcmp(name, "timezone") == 0 && token_is(value, "local")) ||
             (!generic && strcmp(name, "client_encoding") == 0 && value->kind == TOKEN_END))
        reset(judge, name, scope);
    else
        assign(judge, name, scope, !judge->in_body);
    free(name);
}

void judge_reset(struct judge *judge, struct span rest)
{
    if (take(&rest, "all")) {
        judge->effects |= SQL_SETS_PARSING | (judge->in_body ? SQL_SETS_ANY : 0);
        if (!judge->in_body)
            judge_add_command(judge, SQL_RESET_ALL, NULL, false);
        return;
    }
    char *name = take_setting_name(&rest, judge->dialect);
    if (name == NULL)
        judge->effects |= SQL_ANYTHING;
    else
        reset(judge, name, SCOPE_SESSION);
    free(name);
}

void judge_show(struct judge *judge, struct span rest)
{
    char *name = take_setting_name(&rest, judge->dialect);
    if (name == NULL || setting_is_backend_bound(bytes_of(name)))
        judge->effects |= SQL_BACKEND_BOUND;
    free(name);
}

/* The first argument, if it is one token with at most a cast that cannot change it. */
static const struct token *whole_first_argument(struct span arguments)
{
    struct span rest = span_after(arguments, 1);
    if (peek(rest, 0)->kind == TOKEN_CAST && token_among(peek(rest, 1), "text varchar"))
        rest = span_after(rest, 2);
    bool whole = peek(rest, 0)->kind == TOKEN_COMMA || peek(rest, 0)->kind == TOKEN_CLOSE;
    return peek(whole ? arguments : (struct span){NULL, NULL}, 0);
}

void judge_current_setting(struct judge *judge, struct span arguments)
{
    struct bytes name = setting_named_by(whole_first_argument(arguments));
    if (name.data == NULL || setting_is_backend_bound(name))
        judge->effects |= SQL_BACKEND_BOUND;
}

/* Reads the last argument. A nested set_config ends the search, which keeps the whole walk linear. */
static enum setting_scope scope_of_call(struct span arguments)
{
    size_t depth = 1;
    struct token *last = arguments.at;
    for (; depth > 0; arguments.at++) {
        if (span_empty(arguments) || token_names(arguments.at, "set_config"))
            return SCOPE_UNKNOWN;
        depth += arguments.at->kind == TOKEN_OPEN;
        depth -= arguments.at->kind == TOKEN_CLOSE;
        if (depth == 1 && arguments.at->kind == TOKEN_COMMA)
            last = arguments.at + 1;
    }
    if (last->kind != TOKEN_CONSTANT || last + 2 != arguments.at)
        return SCOPE_UNKNOWN;
    return ascii_lower(last->text[0]) == 't' ? SCOPE_LOCAL : SCOPE_SESSION;
}

/* 0 if it is none that a Bind can supply. */
static uint16_t parameter_number(const struct token *parameter)
{
    uint32_t number = 0;
    for (uint32_t i = 1; i < parameter->size && number <= UINT16_MAX; i++)
        number = number * 10 + (uint32_t)(parameter->text[i] - '0');
    return number <= UINT16_MAX ? (uint16_t)number : 0;
}

void judge_set_config(struct judge *judge, struct span arguments)
{
    const struct token *name = whole_first_argument(arguments);
    enum setting_scope scope = scope_of_call(arguments);
    if (name->kind == TOKEN_PARAMETER && !judge->in_body) {
        judge->effects |= SQL_TEXT_MATTERS;
        uint16_t number = parameter_number(name);
        if (number > 0) {
            judge->effects |=
                (scope & SCOPE_LOCAL ? SQL_SETS_LOCAL : 0) | (scope & SCOPE_SESSION ? SQL_SETS_CUSTOM : 0);
            judge_add_name_parameter(judge, number);
            return;
        }
    }
    judge_assignment(judge, setting_named_by(name), scope);
}
