#include "map.h"

enum {
    ALL_TRAITS = SQL_UNSTEADY | SQL_REDEFINES | SQL_REDEFINES_SERVER
};

struct tracer {
    struct judge judge;
    struct map_walk walk;
};

static void trace_name(struct judge *judge, const char *name, unsigned facets)
{
    catalog_reach(judge, name, facets);
    if (judge->catalog == NULL)
        return;
    struct map_walk *walk = &CONTAINER_OF(judge, struct tracer, judge)->walk;
    map_walk_from(walk, name, facets);
    /* The server may spell it otherwise, so it could be any of those that are not ASCII either. */
    if (map_has_non_ascii(walk->map) && (judge->dialect.converted || judge->dialect.legacy_server) &&
        !is_ascii(name))
        judge->traits |=
            SQL_UNSTEADY | (facets & ~(FACET_USE | FACET_FIELD | FACET_COERCE) ? SQL_REDEFINES : 0);
}

void sql_trace(struct bytes text, struct sql_dialect dialect, const struct sql_catalog *catalog,
               struct sql_footprint *footprint)
{
    struct sql_verdict verdict;
    struct tracer tracer = {
        {.dialect = dialect, .reach = trace_name, .catalog = catalog, .verdict = &verdict}};
    *footprint = (struct sql_footprint){0};
    if (catalog != NULL)
        tracer.walk = map_walk_begin(catalog_map(catalog), footprint);
    judge_text(&tracer.judge, text);
    footprint->traits |= tracer.judge.traits;
    if (verdict.effects & (SQL_CHANGES_CATALOG | SQL_DYNAMIC | SQL_OPAQUE))
        footprint->traits |= SQL_REDEFINES;
    map_walk_end(&tracer.walk);
    sql_verdict_free(&verdict);
}

unsigned statement_traits(struct span statement)
{
    const struct token *first = peek(statement, 0), *second = peek(statement, 1);
    if (token_is(first, "explain"))
        return SQL_UNSTEADY;
    if (token_among(first, "grant revoke"))
        return span_empty(span_from(statement, "on")) ? ALL_TRAITS : SQL_REDEFINES;
    /* Nobody knows any longer what a prepared transaction did. */
    if (token_is(first, "reassign") || (token_is(first, "commit") && token_is(second, "prepared")))
        return ALL_TRAITS;
    bool defines = token_among(first, "create alter drop");
    return defines && token_among(second, "role user group database system owned") ? ALL_TRAITS : 0;
}

/* A tag is how its statement starts, but for GRANT ROLE and REVOKE ROLE. */
unsigned sql_tag_traits(const char *tag)
{
    if (strcmp(tag, "GRANT") == 0 || strcmp(tag, "REVOKE") == 0)
        return SQL_REDEFINES;
    if (strcmp(tag, "DO") == 0)
        return ALL_TRAITS;
    struct lexer lexer = lexer_over(bytes_of(tag), (struct sql_dialect){0});
    struct token words[2];
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = lexer_next(&lexer);
    return statement_traits((struct span){words, words + COUNT_OF(words)});
}
