#include "map.h"

#include <stdlib.h>

enum {
    NO_EDGE = UINT32_MAX,
    TRAIT_COUNT = 3,
    CHANGES_ROWS = FACET_INSERT | FACET_UPDATE | FACET_DELETE | FACET_TRUNCATE,
};

struct map_node {
    uint32_t last_edge;
    uint32_t table;  /* 0 unless it is a user's relation */
    uint32_t leader; /* of the nodes that it was joined with */
    uint16_t facets_with[TRAIT_COUNT];
};

struct map_edge {
    uint32_t to;
    uint32_t previous_edge;
    uint16_t from_facets;
    uint16_t to_facets;
    bool is_parallel;
};

/* Names with equal hashes lead to each other's nodes too, which only overstates. */
struct map_name {
    uint64_t hash;
    uint32_t node;
};

struct map {
    struct map_node *nodes;
    struct map_edge *edges;
    struct map_name *names; /* by hash, once finished */
    uint32_t node_count;
    uint32_t edge_count;
    uint32_t name_count;
    bool has_non_ascii;
};

struct map *map_new(void)
{
    return xcalloc(1, sizeof(struct map));
}

void map_free(struct map *map)
{
    free(map->nodes);
    free(map->edges);
    free(map->names);
    free(map);
}

void map_add_node(struct map *map, enum node_class class, struct bytes id)
{
    uint32_t index = map->node_count;
    map->nodes = array_grown(map->nodes, index, sizeof *map->nodes);
    map->nodes[map->node_count++] = (struct map_node){NO_EDGE, 0, index};
    if (class != NODE_NAME)
        return;
    map->names = array_grown(map->names, map->name_count, sizeof *map->names);
    map->names[map->name_count++] = (struct map_name){hash_bytes(id.data, id.size), index};
    for (size_t i = 0; i < id.size; i++)
        map->has_non_ascii |= char_class_of(id.data[i]) == CHAR_HIGH;
}

void map_add_edge(struct map *map, struct port from, struct port to, enum edge_kind kind)
{
    struct map_node *start = &map->nodes[from.node];
    map->edges = array_grown(map->edges, map->edge_count, sizeof *map->edges);
    map->edges[map->edge_count] = (struct map_edge){to.node, start->last_edge, (uint16_t)from.facets,
                                                    (uint16_t)to.facets, kind == EDGE_PARALLEL};
    start->last_edge = map->edge_count++;
}

void map_add_traits(struct map *map, struct port port, unsigned traits)
{
    for (unsigned i = 0; i < TRAIT_COUNT; i++)
        map->nodes[port.node].facets_with[i] |= traits & 1U << i ? port.facets : 0;
}

static uint32_t leader_of(struct map *map, uint32_t node)
{
    while (map->nodes[node].leader != node) {
        struct map_node *follower = &map->nodes[node];
        follower->leader = map->nodes[follower->leader].leader;
        node = follower->leader;
    }
    return node;
}

/* The seed is fixed so that which tables collide does not change from run to run. */
void map_name_table(struct map *map, uint32_t node, const char *name)
{
    uint32_t id = (uint32_t)hash_with_seed(0, name, strlen(name));
    map->nodes[node].table = id != 0 ? id : 1;
}

void map_join(struct map *map, uint32_t node, uint32_t other)
{
    uint32_t leader = leader_of(map, node);
    map->nodes[leader_of(map, other)].leader = leader;
}

static int compare_names(const void *left, const void *right)
{
    const struct map_name *a = left, *b = right;
    return (a->hash > b->hash) - (a->hash < b->hash);
}

/* A family takes its lowest identifier, so that two readings of one catalog agree. */
void map_finish(struct map *map)
{
    for (uint32_t i = 0; i < map->node_count; i++) {
        uint32_t *lowest = &map->nodes[leader_of(map, i)].table, own = map->nodes[i].table;
        if (own != 0 && (*lowest == 0 || own < *lowest))
            *lowest = own;
    }
    for (uint32_t i = 0; i < map->node_count; i++)
        map->nodes[i].table = map->nodes[leader_of(map, i)].table;
    if (map->name_count > 0)
        qsort(map->names, map->name_count, sizeof *map->names, compare_names);
}

bool map_has_non_ascii(const struct map *map)
{
    return map->has_non_ascii;
}

/* Walking */

struct map_walk map_walk_begin(const struct map *map, struct sql_footprint *footprint)
{
    return (struct map_walk){map, footprint, xcalloc(map->node_count, sizeof(uint16_t))};
}

void map_walk_end(struct map_walk *walk)
{
    free(walk->seen);
    buffer_free(&walk->pending);
}

static void add_table(struct sql_tables *tables, uint32_t id)
{
    for (uint32_t i = 0; i < tables->count; i++) {
        if (tables->ids[i] == id)
            return;
    }
    if (tables->count < SQL_MAX_TABLES)
        tables->ids[tables->count++] = id;
    else
        tables->has_more = true;
}

static void reach(struct map_walk *walk, uint32_t node, unsigned facets)
{
    struct port fresh = {node, facets & ~walk->seen[node]};
    walk->seen[node] |= facets;
    if (fresh.facets != 0)
        buffer_append(&walk->pending, &fresh, sizeof fresh);
}

static void visit(struct map_walk *walk, struct port port)
{
    const struct map_node *node = &walk->map->nodes[port.node];
    for (unsigned i = 0; i < TRAIT_COUNT; i++)
        walk->footprint->traits |= node->facets_with[i] & port.facets ? 1U << i : 0;
    if (node->table != 0 && (port.facets & FACET_USE))
        add_table(&walk->footprint->read, node->table);
    if (node->table != 0 && (port.facets & CHANGES_ROWS))
        add_table(&walk->footprint->written, node->table);
    for (uint32_t i = node->last_edge; i != NO_EDGE; i = walk->map->edges[i].previous_edge) {
        const struct map_edge *edge = &walk->map->edges[i];
        if (edge->is_parallel)
            reach(walk, edge->to, port.facets & edge->to_facets);
        else if (port.facets & edge->from_facets)
            reach(walk, edge->to, edge->to_facets);
    }
}

void map_walk_from(struct map_walk *walk, const char *name, unsigned facets)
{
    const struct map *map = walk->map;
    struct map_name wanted = {hash_bytes(name, strlen(name))};
    const struct map_name *found =
        bsearch(&wanted, map->names, map->name_count, sizeof wanted, compare_names);
    if (found == NULL)
        return;
    while (found > map->names && found[-1].hash == wanted.hash)
        found--;
    for (; found < map->names + map->name_count && found->hash == wanted.hash; found++)
        reach(walk, found->node, facets);
    while (buffer_size(&walk->pending) > 0) {
        struct port port;
        memcpy(&port, buffer_bytes(&walk->pending).data, sizeof port);
        buffer_consume(&walk->pending, sizeof port);
        visit(walk, port);
    }
}
