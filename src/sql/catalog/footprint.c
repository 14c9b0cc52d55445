#include "sql/footprint.h"

#include "map.h"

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
