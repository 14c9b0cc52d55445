/* What each kind of row of sql_catalog_query adds to the graph. */
#pragma once

#include "graph.h"

struct row {
    const struct row_kind *kind;
    uint32_t id;
    uint32_t other;
    char *name;
    char *text;
};

/* NULL if there is none. */
const struct row_kind *row_kind_named(struct bytes word);
/* Whether it holds the source of a function. */
bool row_is_source(const struct row *row);
void row_add_to_graph(struct graph *graph, const struct row *row);
