/* The catalog's graph in a compact form that outlives it. Effects are worked out for every name at once, but
 * sets of tables are too large for that, so they are found by walking from the names that a statement uses.
 */
#pragma once

#include "graph.h"
#include "sql/footprint.h"

struct map *map_new(void);
void map_free(struct map *map);

/* Nodes are numbered in the order of these calls. `id` is a name or the bytes of an object identifier. */
void map_add_node(struct map *map, enum node_class class, struct bytes id);
void map_add_edge(struct map *map, struct port from, struct port to, enum edge_kind kind);
void map_add_traits(struct map *map, struct port port, unsigned traits);
void map_name_table(struct map *map, uint32_t node, const char *name);
/* The two relations count as one table. */
void map_join(struct map *map, uint32_t node, uint32_t other);
/* It is immutable from here on. */
void map_finish(struct map *map);

struct map_walk {
    const struct map *map;
    struct sql_footprint *footprint;
    uint16_t *seen; /* the facets of each node */
    struct buffer pending;
};

struct map_walk map_walk_begin(const struct map *map, struct sql_footprint *footprint);
/* Adds to the footprint all that these facets of the name lead to. */
void map_walk_from(struct map_walk *walk, const char *name, unsigned facets);
void map_walk_end(struct map_walk *walk);
bool map_has_non_ascii(const struct map *map);
