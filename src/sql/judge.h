/* The state of one judgement, shared by the files that read each kind of statement. */
#pragma once

#include "lexer.h"
#include "sql/footprint.h"
#include "util/array.h"

/* The ways in which a statement can use a name. Each brings other code into play. */
enum facet {
    FACET_USE = 1 << 0,     /* any mention: a view's query, policies, a type's implicit casts and ordering */
    FACET_CALL = 1 << 1,    /* name(...), or an operator */
    FACET_FIELD = 1 << 2,   /* x.name, which can stand for name(x) */
    FACET_COERCE = 1 << 3,  /* a value is made to fit the type or row: domain checks, casts */
    FACET_LOCK = 1 << 4,    /* FOR UPDATE applies the policies for UPDATE */
    FACET_DEFAULT = 1 << 5, /* column defaults and identities */
    FACET_INSERT = 1 << 6,
    FACET_UPDATE = 1 << 7,
    FACET_DELETE = 1 << 8,
    FACET_TRUNCATE = 1 << 9,
    FACET_COUNT = 10,
    FACET_ALL = (1 << FACET_COUNT) - 1,
};

/* The empty name stands for the database, and its facets for what no name leads to. */
#define DATABASE_NAME ""
enum {
    DATABASE_QUERY = FACET_USE,        /* what any query can run: casts between built-in types */
    DATABASE_DDL = FACET_CALL,         /* event triggers */
    DATABASE_CHECKS = FACET_COERCE,    /* every check and index expression, for what rebuilds or validates */
    DATABASE_DEFAULTS = FACET_DEFAULT, /* those of domains, which a new table can get from any source */
};

struct setting_set;

struct judge {
    struct sql_dialect dialect;
    /* Receives each name that the text may use. It adds to `effects`, or records the name for later. */
    void (*reach)(struct judge *judge, const char *name, unsigned facets);
    const struct sql_catalog *catalog;

    uint32_t effects;
    unsigned traits; /* enum sql_trait */
    struct setting_set *settings;
    /* In a definition that changes the catalog only if a name in it has effects. */
    bool defining;
    /* The text has made or changed code that the catalog cannot know, and that a later statement may run. */
    bool outdates_catalog;
    bool in_body;
    bool runs_dynamic_sql;
    unsigned nesting;

    /* For top-level statements only. */
    struct sql_verdict *verdict;
};

/* A run of tokens. */
struct span {
    struct token *at;
    struct token *end;
};

/* TOKEN_END past the last one. */
static inline const struct token *peek(struct span span, size_t index)
{
    static const struct token none = {"", 0, TOKEN_END, false};
    return index < (size_t)(span.end - span.at) ? &span.at[index] : &none;
}

static inline bool span_empty(struct span span)
{
    return span.at == span.end;
}

static inline struct span span_after(struct span span, size_t count)
{
    return (struct span){count < (size_t)(span.end - span.at) ? span.at + count : span.end, span.end};
}

/* Consumes the bare word if it comes next. */
static inline bool take(struct span *span, const char *word)
{
    bool found = token_is(peek(*span, 0), word);
    span->at += found;
    return found;
}

static inline bool take_both(struct span *span, const char *first, const char *second)
{
    bool found = token_is(peek(*span, 0), first) && token_is(peek(*span, 1), second);
    span->at += found ? 2 : 0;
    return found;
}

/* span.c */

/* Returns tokens that the caller frees through `at`. `ending` is TOKEN_END unless the lexer gave up. */
struct span span_of_text(struct bytes text, struct sql_dialect dialect, enum token_kind *ending);
/* Takes the next statement and its semicolon. */
struct span take_statement(struct span *rest);
/* Takes "a.b.c" and returns its last part; NULL if no name comes next. */
const struct token *take_name(struct span *span);
/* Takes a parenthesised group, if one comes next. */
void take_group(struct span *span);
/* The span from the first such word outside parentheses; empty if there is none. */
struct span span_from(struct span span, const char *word);
/* Whether the token is one of the bare words, which are separated by spaces. */
bool token_among(const struct token *token, const char *words);

/* judge.c */

void judge_add_setting(struct judge *judge, const char *name);
/* Hands over the settings, in the order they were added. The caller frees the array and each name. */
char **judge_take_settings(struct judge *judge, uint32_t *count);
/* `name` is copied. In a body, where the pooler cannot take part, only SQL_DYNAMIC is recorded. */
void judge_add_command(struct judge *judge, enum sql_command_kind kind, const char *name, bool local);
void judge_add_name_parameter(struct judge *judge, uint16_t number);
void judge_reach_token(struct judge *judge, const struct token *name, unsigned facets);

/* verdict.c */

/* Fills in the judge's verdict. */
void judge_text(struct judge *judge, struct bytes text);

/* statement.c */

/* Returns false, having done nothing, if no SQL statement starts like this. */
bool judge_statement(struct judge *judge, struct span statement);

/* traits.c */

/* Those that its first words show. */
unsigned statement_traits(struct span statement);

/* query.c */

/* Judges queries and expressions. Every name in them is also reached with `facets`. */
void judge_query(struct judge *judge, struct span query, unsigned facets);

/* setting.c; each span starts after the keyword or the opening parenthesis */

void judge_set(struct judge *judge, struct span rest);
void judge_reset(struct judge *judge, struct span rest);
void judge_show(struct judge *judge, struct span rest);
void judge_set_config(struct judge *judge, struct span arguments);
void judge_current_setting(struct judge *judge, struct span arguments);

enum setting_scope {
    SCOPE_SESSION = 1 << 0,
    SCOPE_LOCAL = 1 << 1,
    SCOPE_UNKNOWN = SCOPE_SESSION | SCOPE_LOCAL,
};

/* A call of set_config. NULL data stands for a computed name. */
void judge_assignment(struct judge *judge, struct bytes name, enum setting_scope scope);

/* body.c */

/* The source of a function in any language but C. */
void judge_body(struct judge *judge, const char *language, struct bytes source);
void judge_do(struct judge *judge, struct span rest);
/* Adds the custom settings that the strings would set if they were run, and any DDL that we know is. */
void judge_strings(struct judge *judge, struct span tokens);

/* catalog/catalog.c */

/* The `reach` that looks in `judge->catalog`, which may be NULL. */
void catalog_reach(struct judge *judge, const char *name, unsigned facets);

/* The effects of a definition that uses a name with these. */
static inline uint32_t effects_of_defining(uint32_t effects)
{
    return effects & ~(uint32_t)SQL_PRIMARY_ONLY ? effects | SQL_CHANGES_CATALOG : effects;
}
