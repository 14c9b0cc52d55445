/* Judges a statement by the word that it starts with. */
#include "judge.h"

/* What a definition can draw from the names in it: LIKE copies defaults, and a column has a type. */
enum {
    DEFINITION_FACETS = FACET_COERCE | FACET_DEFAULT
};

static void name_command(struct judge *judge, enum sql_command_kind kind, const struct token *token)
{
    char name[SQL_NAME_SIZE];
    if (!token_is_name(token)) {
        judge->effects |= SQL_ANYTHING;
        return;
    }
    token_name(token, judge->dialect, name);
    judge_add_command(judge, kind, name, false);
}

static void judge_execute(struct judge *judge, struct span rest)
{
    if (judge->in_body)
        judge->effects |= SQL_ANYTHING;
    name_command(judge, SQL_EXECUTE, peek(rest, 0));
    if (peek(rest, 1)->kind == TOKEN_OPEN)
        judge_query(judge, span_after(rest, 1), 0);
}

static void judge_prepare(struct judge *judge, struct span rest)
{
    if (token_is(peek(rest, 0), "transaction") && token_is_literal(peek(rest, 1)))
        judge->effects |= SQL_WRITES | SQL_CONTROLS_TRANSACTION;
    else
        name_command(judge, SQL_PREPARE, peek(rest, 0));
}

static void judge_deallocate(struct judge *judge, struct span rest)
{
    if (peek(rest, 1)->kind != TOKEN_END)
        take(&rest, "prepare");
    if (take(&rest, "all"))
        judge_add_command(judge, SQL_DEALLOCATE_ALL, NULL, false);
    else
        name_command(judge, SQL_DEALLOCATE, peek(rest, 0));
}

static void judge_discard(struct judge *judge, struct span rest)
{
    if (take(&rest, "all")) {
        judge->effects |= SQL_UNLISTENS | SQL_SETS_PARSING;
        judge_add_command(judge, SQL_DISCARD_ALL, NULL, false);
    }
}

static void judge_ending(struct judge *judge, struct span rest)
{
    if (take(&rest, "prepared"))
        judge->effects |= SQL_WRITES;
}

static void judge_declare(struct judge *judge, struct span rest)
{
    struct span options = span_from((struct span){rest.at, span_from(rest, "for").at}, "with");
    if (take_both(&options, "with", "hold"))
        judge->effects |= SQL_HELD_CURSORS;
    judge_query(judge, rest, 0);
}

static void judge_call(struct judge *judge, struct span rest)
{
    /* In a body, a COMMIT that it reaches speaks for itself. */
    if (!judge->in_body)
        judge->effects |= SQL_CONTROLS_TRANSACTION;
    judge_query(judge, rest, 0);
}

/* Without ANALYZE the planner still runs some functions, so the statement is judged as if it ran. */
static void judge_explain(struct judge *judge, struct span rest)
{
    if (token_is_name(peek(rest, 1)) && !token_among(peek(rest, 1), "select with values table"))
        take_group(&rest);
    if (!take(&rest, "analyze"))
        take(&rest, "analyse");
    take(&rest, "verbose");
    if (token_is(peek(rest, 0), "explain") || !judge_statement(judge, rest))
        judge->effects |= SQL_ANYTHING;
}

static void judge_copy(struct judge *judge, struct span rest)
{
    struct span source = rest;
    take(&rest, "binary");
    const struct token *table = take_name(&rest);
    take_group(&rest);
    if (table != NULL && token_is(peek(rest, 0), "from"))
        judge_reach_token(judge, table, FACET_INSERT | FACET_DEFAULT);
    bool to_client = take(&rest, "to") && token_among(peek(rest, 0), "stdout stdin");
    judge->effects |= to_client ? SQL_BACKEND_BOUND : SQL_WRITES;
    judge_query(judge, source, 0);
}

static void judge_truncate(struct judge *judge, struct span rest)
{
    judge_query(judge, rest, FACET_TRUNCATE);
}

static void fire_event_triggers(struct judge *judge, struct span rest)
{
    (void)rest;
    judge->reach(judge, DATABASE_NAME, DATABASE_DDL);
}

/* These evaluate checks and index expressions, of tables that they need not name. */
static void judge_maintenance(struct judge *judge, struct span rest)
{
    judge->reach(judge, DATABASE_NAME, DATABASE_CHECKS);
    judge_query(judge, rest, 0);
}

static void judge_reindex(struct judge *judge, struct span rest)
{
    fire_event_triggers(judge, rest);
    judge_maintenance(judge, rest);
}

/* The catalog files a materialized view's query under INSERT. */
static void judge_refresh(struct judge *judge, struct span rest)
{
    fire_event_triggers(judge, rest);
    judge_query(judge, rest, FACET_INSERT);
}

static bool has_word(struct span span, const char *words)
{
    for (; !span_empty(span); span.at++)
        if (token_among(span.at, words))
            return true;
    return false;
}

static bool adds_sequence(struct span span)
{
    static const char *const types[] = {"serial",  "serial2",     "serial4",
                                        "serial8", "smallserial", "bigserial"};
    for (; !span_empty(span); span.at++) {
        for (size_t i = 0; i < COUNT_OF(types); i++)
            if (token_names(span.at, types[i]))
                return true;
        if (token_is(span.at, "identity"))
            return true;
    }
    return false;
}

/* In a body any statement can be a later one, through a loop or the caller. */
static void outdate_catalog(struct judge *judge)
{
    judge->outdates_catalog = true;
    if (judge->in_body)
        judge->effects |= SQL_ANYTHING;
}

static void judge_alter(struct judge *judge, struct span rest)
{
    outdate_catalog(judge);
    if (token_is(peek(rest, 0), "extension"))
        judge->effects |= SQL_ANYTHING;
    /* A new serial column is filled at once. */
    if (adds_sequence(rest))
        judge->effects |= SQL_ADVANCES_SEQUENCE;
    judge->reach(judge, DATABASE_NAME, DATABASE_DDL | DATABASE_CHECKS);
    judge_query(judge, rest, DEFINITION_FACETS);
}

/* Takes the words between CREATE and the kind of object. */
static bool take_persistence(struct span *rest)
{
    if (!take(rest, "local"))
        take(rest, "global");
    take(rest, "unlogged");
    return take(rest, "temp") || take(rest, "temporary");
}

/* Has the effects of whatever the definition names, as if that were used at once. */
static void judge_definition(struct judge *judge, struct span rest, unsigned facets)
{
    judge->defining = true;
    judge_query(judge, rest, facets);
    judge->defining = false;
}

/* A temporary table changes no verdict, unless something risky is part of it. */
static void judge_create_table(struct judge *judge, struct span rest, bool temporary)
{
    unsigned facets = has_word(rest, "including") ? DEFINITION_FACETS : FACET_COERCE;
    if (!temporary)
        judge->effects |= SQL_CHANGES_CATALOG;
    if (adds_sequence(rest))
        judge->effects |= SQL_CHANGES_CATALOG | SQL_ADVANCES_SEQUENCE;
    if (has_word(rest, "inherits partition")) {
        judge->effects |= SQL_CHANGES_CATALOG;
        facets = FACET_ALL & ~(FACET_CALL | FACET_FIELD);
    }
    struct span source = span_from(rest, "as");
    if (take_both(&source, "as", "execute")) {
        judge->effects |= SQL_CHANGES_CATALOG;
        judge_execute(judge, source);
    }
    judge->defining = true;
    judge->reach(judge, DATABASE_NAME, DATABASE_DEFAULTS);
    judge_definition(judge, rest, facets);
}

static void judge_create(struct judge *judge, struct span rest)
{
    bool temporary = take_persistence(&rest);
    fire_event_triggers(judge, rest);
    if (take(&rest, "table")) {
        judge_create_table(judge, rest, temporary);
    } else if (take(&rest, "index") || take_both(&rest, "unique", "index")) {
        judge_definition(judge, rest, 0);
    } else {
        judge->effects |= SQL_CHANGES_CATALOG | (take(&rest, "extension") ? SQL_ANYTHING : 0);
        outdate_catalog(judge);
        judge_definition(judge, rest, FACET_COERCE);
    }
}

struct statement_kind {
    const char *word;
    uint32_t effects;
    void (*judge_rest)(struct judge *judge, struct span rest);
};

static const struct statement_kind kinds[] = {
    {"begin", SQL_CONTROLS_TRANSACTION | SQL_BEGINS, NULL},
    {"start", SQL_CONTROLS_TRANSACTION | SQL_BEGINS, NULL},
    {"commit", SQL_CONTROLS_TRANSACTION, judge_ending},
    {"rollback", SQL_CONTROLS_TRANSACTION, judge_ending},
    {"end", SQL_CONTROLS_TRANSACTION, NULL},
    {"abort", SQL_CONTROLS_TRANSACTION, NULL},
    {"savepoint", SQL_CONTROLS_TRANSACTION, NULL},
    {"release", SQL_CONTROLS_TRANSACTION, NULL},
    {"set", 0, judge_set},
    {"reset", 0, judge_reset},
    {"show", 0, judge_show},
    {"discard", SQL_RELEASES, judge_discard},
    {"prepare", 0, judge_prepare},
    {"execute", 0, judge_execute},
    {"deallocate", 0, judge_deallocate},
    {"declare", SQL_BACKEND_BOUND, judge_declare},
    {"fetch", SQL_BACKEND_BOUND | SQL_BORROWS_ROWS, NULL},
    {"move", SQL_BACKEND_BOUND, NULL},
    {"close", SQL_RELEASES, NULL},
    {"listen", SQL_LISTENS, NULL},
    {"unlisten", SQL_UNLISTENS, NULL},
    {"notify", SQL_WRITES | SQL_NOTIFIES, NULL},
    {"call", 0, judge_call},
    {"do", 0, judge_do},
    {"explain", 0, judge_explain},
    {"copy", 0, judge_copy},
    {"lock", SQL_WRITES, NULL},
    {"checkpoint", SQL_WRITES, NULL},
    {"load", SQL_WRITES | SQL_OPAQUE, NULL},
    {"truncate", SQL_WRITES, judge_truncate},
    {"vacuum", SQL_WRITES, judge_maintenance},
    {"analyze", SQL_WRITES, judge_maintenance},
    {"analyse", SQL_WRITES, judge_maintenance},
    {"cluster", SQL_WRITES, judge_maintenance},
    {"reindex", SQL_WRITES, judge_reindex},
    {"refresh", SQL_WRITES, judge_refresh},
    {"create", SQL_WRITES | SQL_TEMP_OBJECTS, judge_create},
    {"alter", SQL_WRITES | SQL_CHANGES_CATALOG, judge_alter},
    {"drop", SQL_WRITES | SQL_CHANGES_CATALOG, fire_event_triggers},
    {"import", SQL_WRITES | SQL_CHANGES_CATALOG, fire_event_triggers},
    {"comment", SQL_WRITES, fire_event_triggers},
    {"grant", SQL_WRITES, fire_event_triggers},
    {"revoke", SQL_WRITES, fire_event_triggers},
    {"security", SQL_WRITES, fire_event_triggers},
    {"reassign", SQL_WRITES, fire_event_triggers},
};

bool judge_statement(struct judge *judge, struct span statement)
{
    const struct token *first = peek(statement, 0);
    bool writes = token_among(first, "insert update delete merge");
    if (writes || first->kind == TOKEN_OPEN || token_among(first, "select with values table")) {
        judge->effects |= writes ? SQL_WRITES : 0;
        judge_query(judge, statement, 0);
        return true;
    }
    judge->traits |= statement_traits(statement);
    for (const struct statement_kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        if (token_is(first, kind->word)) {
            judge->effects |= kind->effects;
            if (kind->judge_rest != NULL)
                kind->judge_rest(judge, span_after(statement, 1));
            return true;
        }
    }
    return false;
}
