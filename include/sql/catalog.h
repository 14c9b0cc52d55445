/* The names in one database that make a statement more than it looks: functions and operators other than
 * harmless built-ins, and the views, tables and types that reach them. Immutable once built. */
#pragma once

#include <stddef.h>

#include "util/bytes.h"

struct sql_catalog;
struct sql_catalog_builder;

/* Single SELECTs without parameters, which any role may run. The caller runs them with search_path set
 * to "pg_catalog, pg_temp" and no encoding conversion. The probe gives one value, which changes whenever
 * the catalog query's rows could. */
extern const char sql_catalog_probe_query[];
extern const char sql_catalog_query[];

struct sql_catalog_builder *sql_catalog_begin(void);
/* One row of sql_catalog_query in text format; a NULL column has NULL data. Copies what it needs. */
void sql_catalog_add_row(struct sql_catalog_builder *builder, const struct bytes *columns, size_t count);
/* Judges every definition and frees the builder. It may burn CPU. NULL if a row made no sense. */
struct sql_catalog *sql_catalog_finish(struct sql_catalog_builder *builder);

/* Counted references, from any thread. A new catalog has one. NULL is allowed. */
struct sql_catalog *sql_catalog_ref(struct sql_catalog *catalog);
void sql_catalog_unref(struct sql_catalog *catalog);
