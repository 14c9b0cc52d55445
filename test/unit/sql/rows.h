/* Catalogs made without a server. */
#pragma once

#include "sql/catalog.h"

static inline void add_row(struct sql_catalog_builder *builder, const char *kind, const char *id,
                           const char *other, const char *name, const char *text)
{
    struct bytes columns[] = {bytes_of(kind), bytes_of(id), bytes_of(other), bytes_of(name), bytes_of(text)};
    sql_catalog_add_row(builder, columns, sizeof columns / sizeof columns[0]);
}

/* A PL/pgSQL function of one argument. */
static inline void add_function(struct sql_catalog_builder *builder, const char *id, const char *name,
                                const char *body)
{
    add_row(builder, "function", id, "2", name, "");
    add_row(builder, "source", id, "0", "plpgsql", body);
}
