/* Finds what a query or an expression writes, locks and calls. It does not parse: it looks at each name
 * and its neighbours, and in doubt takes the name every way that it could be meant. */
#include "builtin.h"
#include "judge.h"

/* What a clause anywhere in a statement adds to the names in all of it. */
struct clauses {
    unsigned every_name;
    unsigned insert_target;
    unsigned update_target;
    unsigned merge_target;
};

struct walk {
    struct judge *judge;
    struct clauses clauses;
    const struct token *first;
    struct span rest;
    /* Bit n: a SELECT has begun n levels of parentheses out. No other statement can start after one. */
    uint64_t selects;
    bool too_deep; /* some of those bits were lost */
    const struct token *after_as;
};

static bool is_locking_clause(struct span span)
{
    return take(&span, "for") && (take(&span, "update") || take(&span, "share") ||
                                  take_both(&span, "no", "key") || take_both(&span, "key", "share"));
}

/* These make rows of any type from other values, and so run the checks of its columns' domains. */
static bool builds_rows(const struct token *token, struct sql_dialect dialect)
{
    char name[SQL_NAME_SIZE];
    if (!token_is_name(token) || token->size < strlen("xmltable"))
        return false;
    token_name(token, dialect, name);
    return strstr(name, "populate_record") || strstr(name, "_to_record") ||
           token_among(token, "xmltable json_table json_query");
}

static unsigned action_facets(const struct token *action)
{
    if (token_is(action, "insert"))
        return FACET_INSERT | FACET_DEFAULT;
    if (token_is(action, "update"))
        return FACET_UPDATE;
    return token_is(action, "delete") ? FACET_DELETE : 0;
}

static struct clauses clauses_of(struct judge *judge, struct span span, unsigned facets)
{
    struct clauses clauses = {
        .every_name = facets | FACET_USE | (judge->in_body ? FACET_COERCE : 0),
        .insert_target = FACET_INSERT | FACET_DEFAULT,
        .update_target = FACET_UPDATE,
    };
    for (; !span_empty(span); span.at++) {
        if (span.at->kind == TOKEN_DOT && token_is(peek(span, 1), "for")) {
            span.at++;
        } else if (is_locking_clause(span)) {
            judge->effects |= SQL_WRITES;
            clauses.every_name |= FACET_LOCK;
        } else if (token_is(span.at, "default")) {
            clauses.update_target |= FACET_DEFAULT;
            clauses.merge_target |= FACET_DEFAULT;
        } else if (token_is(span.at, "do")) {
            clauses.insert_target |= action_facets(peek(span, 1));
        } else if (token_is(span.at, "then")) {
            clauses.merge_target |= action_facets(peek(span, 1));
        } else if (peek(span, 1)->kind == TOKEN_OPEN && builds_rows(span.at, judge->dialect)) {
            clauses.every_name |= FACET_COERCE;
        }
    }
    return clauses;
}

/* Takes [ONLY] table, where ONLY allows parentheses. */
static const struct token *take_target(struct span *span)
{
    if (take(span, "only") && peek(*span, 0)->kind == TOKEN_OPEN)
        span->at++;
    return take_name(span);
}

static void write_to(struct walk *walk, struct span target, unsigned facets)
{
    const struct token *table = take_target(&target);
    walk->judge->effects |= SQL_WRITES;
    if (table != NULL)
        judge_reach_token(walk->judge, table, facets);
}

/* Whether what follows UPDATE is a table, perhaps an alias, and SET. If not, "update" is a column. */
static bool is_update(struct span span)
{
    if (token_is(peek(span, 0), "only"))
        return true;
    if (token_among(peek(span, 0), "as from and or then else when") || take_name(&span) == NULL)
        return false;
    span.at += token_is_symbol(peek(span, 0), "*");
    take(&span, "as");
    return token_is(peek(span, 0), "set") || (token_is_name(peek(span, 0)) && token_is(peek(span, 1), "set"));
}

/* In "substring(delete FROM 2)" it is a column. A statement in parentheses follows AS or COPY. */
static bool is_delete(const struct walk *walk, const struct token *word)
{
    if (word - walk->first >= 2 && word[-1].kind == TOKEN_OPEN &&
        token_among(&word[-2], "extract substring trim"))
        return false;
    return token_is(peek(walk->rest, 0), "from");
}

static void select_into(struct walk *walk)
{
    struct judge *judge = walk->judge;
    struct span rest = walk->rest;
    if (!take(&rest, "local"))
        take(&rest, "global");
    bool temporary = (take(&rest, "temp") || take(&rest, "temporary")) && token_is_name(peek(rest, 0)) &&
                     !token_is(peek(rest, 0), "from");
    judge->effects |= SQL_WRITES | SQL_TEMP_OBJECTS | (temporary ? 0 : SQL_CHANGES_CATALOG);
    judge->reach(judge, DATABASE_NAME, DATABASE_DDL);
    /* The new table takes the types of the query's columns. */
    judge->defining = true;
    judge->reach(judge, DATABASE_NAME, DATABASE_DEFAULTS);
    walk->clauses.every_name |= FACET_COERCE;
}

static void visit_into(struct walk *walk, const struct token *into)
{
    bool insert = into > walk->first && token_is(into - 1, "insert");
    bool merge = into > walk->first && token_is(into - 1, "merge");
    if (insert || merge)
        write_to(walk, walk->rest, insert ? walk->clauses.insert_target : walk->clauses.merge_target);
    if (!(insert || merge) || (walk->selects & 1) || walk->too_deep)
        select_into(walk);
}

static void visit_keyword(struct walk *walk, const struct token *word)
{
    /* After AS even a reserved word is a label. "AS SELECT" is the exception, and harmless as a label. */
    bool label = word == walk->after_as;
    bool may_start = (walk->selects & 1) == 0;
    if (token_is(word, "select"))
        walk->selects |= 1;
    else if (token_is(word, "as") && !label)
        walk->after_as = word + 1;
    else if (token_is(word, "into") && !label)
        visit_into(walk, word);
    else if (may_start && token_is(word, "update") && is_update(walk->rest))
        write_to(walk, walk->rest, walk->clauses.update_target);
    else if (may_start && token_is(word, "delete") && is_delete(walk, word))
        write_to(walk, span_after(walk->rest, 1), FACET_DELETE);
    else if (word->size >= strlen("localtime") &&
             token_among(word,
                         "current_date current_time current_timestamp localtime localtimestamp tablesample"))
        walk->judge->traits |= SQL_UNSTEADY;
}

static void call_builtin(struct walk *walk, const char *name, bool with_arguments)
{
    struct judge *judge = walk->judge;
    uint32_t effects = 0;
    if (with_arguments && strcmp(name, "set_config") == 0) {
        judge_set_config(judge, span_after(walk->rest, 1));
        effects = SQL_SETS_LOCAL;
    } else if (with_arguments && strcmp(name, "current_setting") == 0) {
        judge_current_setting(judge, span_after(walk->rest, 1));
    } else if (builtin_effects(name, &effects)) {
        judge->effects |= effects;
        judge->runs_dynamic_sql |= (effects & SQL_DYNAMIC) != 0;
    }
    if (judge->defining && effects != 0)
        judge->effects |= SQL_CHANGES_CATALOG;
}

static void visit_name(struct walk *walk, const struct token *token, unsigned facets)
{
    const struct token *next = peek(walk->rest, 0);
    char name[SQL_NAME_SIZE];
    token_name(token, walk->judge->dialect, name);
    bool called = token_is_symbol(next, "(");
    if (called)
        facets |= FACET_CALL;
    if (token_is_literal(next))
        facets |= FACET_COERCE;
    if (facets & (FACET_CALL | FACET_FIELD))
        call_builtin(walk, name, called);
    walk->judge->reach(walk->judge, name, facets | walk->clauses.every_name);
}

static void visit_operator(struct walk *walk, const struct token *token)
{
    char name[SQL_NAME_SIZE] = "<>";
    if (!token_is_symbol(token, "!="))
        token_name(token, walk->judge->dialect, name);
    walk->judge->reach(walk->judge, name, FACET_CALL);
}

static void walk_tokens(struct walk *walk)
{
    unsigned as_type = 0; /* lasts through a qualified name */
    for (enum token_kind previous = TOKEN_END; !span_empty(walk->rest);) {
        const struct token *token = walk->rest.at++;
        bool field = previous == TOKEN_DOT;
        if (token_is_name(token)) {
            if (!field)
                as_type = previous == TOKEN_CAST || token == walk->after_as ? FACET_COERCE : 0;
            visit_name(walk, token, as_type | (field ? FACET_FIELD : 0));
            if (!field && token->kind == TOKEN_WORD)
                visit_keyword(walk, token);
        } else if (token->kind == TOKEN_OPERATOR) {
            visit_operator(walk, token);
        } else if (token->kind == TOKEN_OPEN) {
            walk->too_deep |= walk->selects >> 63;
            walk->selects <<= 1;
        } else if (token->kind == TOKEN_CLOSE) {
            walk->selects >>= 1;
        } else if (token->kind == TOKEN_STRING && walk->judge->in_body && token_is_time_literal(*token)) {
            walk->judge->traits |= SQL_UNSTEADY;
        }
        if (!token_is_name(token) && token->kind != TOKEN_DOT)
            as_type = 0;
        previous = token->kind;
    }
}

void judge_query(struct judge *judge, struct span query, unsigned facets)
{
    const struct walk start = {
        .judge = judge, .clauses = clauses_of(judge, query, facets), .first = query.at, .rest = query};
    bool was_defining = judge->defining;
    judge->reach(judge, DATABASE_NAME, DATABASE_QUERY);
    struct walk walk = start;
    walk_tokens(&walk);
    /* SELECT INTO shows itself only after its columns, which have to be seen again as a definition. */
    if (judge->defining && !was_defining) {
        uint32_t parameters = judge->verdict ? judge->verdict->name_parameter_count : 0;
        struct walk again = start;
        again.clauses = walk.clauses;
        walk_tokens(&again);
        if (judge->verdict != NULL)
            judge->verdict->name_parameter_count = parameters;
    }
    judge->defining = was_defining;
}
