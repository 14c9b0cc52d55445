/* What leads to what in a database. Effects flow against the edges, from each object to all that reach it. */
#pragma once

#include "judge.h"

/* Object identifiers are unique only within one of the server's catalogs. */
enum node_class {
    NODE_NAME,
    NODE_SYMBOL, /* a built-in's C name, by which LANGUAGE internal can give it another name */
    NODE_FUNCTION,
    NODE_OPERATOR,
    NODE_RELATION,
    NODE_TYPE,
};

/* Objects with lower identifiers come with the server. */
enum {
    FIRST_USER_OID = 16384
};

struct graph;
struct map;

/* Some facets of one node. */
struct port {
    uint32_t node;
    unsigned facets;
};

enum edge_kind {
    EDGE_UNION,    /* each facet at the start has the effects of all the facets at the end */
    EDGE_PARALLEL, /* each facet at the start has the effects of the same facet at the end */
    EDGE_DEFINING, /* a union, by effects_of_defining */
};

struct graph *graph_new(void);
void graph_free(struct graph *graph);

/* Its copy for tracing footprints, which graph_solve hands to the catalog. */
struct map *graph_map(const struct graph *graph);

/* These create the node at first use. */
uint32_t graph_object(struct graph *graph, enum node_class class, uint32_t oid);
uint32_t graph_named(struct graph *graph, enum node_class class, const char *name);

void graph_link(struct graph *graph, struct port from, struct port to, enum edge_kind kind);

/* A judge whose findings become a port's. Every name must have its node by now. */
struct port_judge {
    struct judge judge;
    struct graph *graph;
    struct port port;
};

struct port_judge graph_judge(struct graph *graph, struct port port);
void graph_record(struct port_judge *judge);

/* Lets everything flow, and makes a catalog of the names that end up with effects. */
struct sql_catalog *graph_solve(struct graph *graph);

/* tree.c */

/* Judges a stored expression or query, given as pg_node_tree text. A view passes `view_facets` on to the
 * relations that it reads. */
void judge_tree(struct port_judge *judge, const char *tree, unsigned view_facets);

/* catalog.c */

struct sql_catalog *catalog_new(struct map *map);
const struct map *catalog_map(const struct sql_catalog *catalog);
void catalog_add_name(struct sql_catalog *catalog, const char *name, const uint32_t effects[FACET_COUNT]);
/* The name must have been added. */
void catalog_add_setting(struct sql_catalog *catalog, const char *name, unsigned facets, const char *setting);
