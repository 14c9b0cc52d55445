/* Collects the rows of sql_catalog_query, and makes a catalog of them. */
#include <stdlib.h>

#include "catalog_rows.h"
#include "sql/catalog.h"

enum {
    COLUMN_COUNT = 5
};

struct sql_catalog_builder {
    struct row *rows;
    uint32_t count;
    bool failed;
};

struct sql_catalog_builder *sql_catalog_begin(void)
{
    return xcalloc(1, sizeof(struct sql_catalog_builder));
}

static char *text_of(struct bytes column)
{
    return column.data ? xmemdup(column.data, column.size) : xstrdup("");
}

static bool read_oid(struct bytes column, uint32_t *oid)
{
    char *text = text_of(column);
    char *end;
    unsigned long long value = strtoull(text, &end, 10);
    bool valid = end != text && *end == '\0' && value <= UINT32_MAX;
    free(text);
    *oid = (uint32_t)value;
    return valid;
}

void sql_catalog_add_row(struct sql_catalog_builder *builder, const struct bytes *columns, size_t count)
{
    struct row row = {count == COLUMN_COUNT ? row_kind_named(columns[0]) : NULL};
    if (row.kind == NULL || !read_oid(columns[1], &row.id) || !read_oid(columns[2], &row.other)) {
        builder->failed = true;
        return;
    }
    row.name = text_of(columns[3]);
    row.text = text_of(columns[4]);
    builder->rows = array_grown(builder->rows, builder->count, sizeof row);
    builder->rows[builder->count++] = row;
}

static struct sql_catalog *build(const struct sql_catalog_builder *builder)
{
    struct graph *graph = graph_new();
    graph_named(graph, NODE_NAME, DATABASE_NAME);
    /* Sources come last, when every name that they can use is known. */
    for (int sources = 0; sources <= 1; sources++)
        for (uint32_t i = 0; i < builder->count; i++)
            if (row_is_source(&builder->rows[i]) == sources)
                row_add_to_graph(graph, &builder->rows[i]);
    struct sql_catalog *catalog = graph_solve(graph);
    graph_free(graph);
    return catalog;
}

struct sql_catalog *sql_catalog_finish(struct sql_catalog_builder *builder)
{
    struct sql_catalog *catalog = builder->failed ? NULL : build(builder);
    for (uint32_t i = 0; i < builder->count; i++) {
        free(builder->rows[i].name);
        free(builder->rows[i].text);
    }
    free(builder->rows);
    free(builder);
    return catalog;
}
