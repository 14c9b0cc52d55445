#include "graph.h"

#include <stdlib.h>

#include "map.h"

enum {
    NO_EDGE = UINT32_MAX,
    SETTINGS_PER_ROUND = 32,
};

struct node {
    UT_hash_handle hh;
    uint32_t index;
    uint32_t last_edge_in;
    bool queued;
    /* Effects at first. Then, in each round, a bit for each of that round's settings. */
    uint32_t bits[FACET_COUNT];
    char key[]; /* the class, then the name or the identifier */
};

struct edge {
    uint32_t from;
    uint32_t previous_edge_in;
    uint16_t from_facets;
    uint16_t to_facets;
    enum edge_kind kind;
};

struct setter {
    char *setting;
    struct port port;
};

struct graph {
    struct map *map;
    struct node *by_key;
    struct node **nodes;
    struct edge *edges;
    struct setter *setters;
    uint32_t node_count;
    uint32_t edge_count;
    uint32_t setter_count;
};

struct graph *graph_new(void)
{
    struct graph *graph = xcalloc(1, sizeof *graph);
    graph->map = map_new();
    return graph;
}

struct map *graph_map(const struct graph *graph)
{
    return graph->map;
}

void graph_free(struct graph *graph)
{
    HASH_CLEAR(hh, graph->by_key);
    for (uint32_t i = 0; i < graph->node_count; i++)
        free(graph->nodes[i]);
    for (uint32_t i = 0; i < graph->setter_count; i++)
        free(graph->setters[i].setting);
    free(graph->nodes);
    free(graph->edges);
    free(graph->setters);
    free(graph);
}

static struct node *find_node(struct graph *graph, enum node_class class, struct bytes id, bool create)
{
    char key[SQL_NAME_SIZE] = {(char)class};
    id = bytes_first(id, sizeof key - 1);
    memcpy(key + 1, id.data, id.size);
    struct node *node;
    HASH_FIND(hh, graph->by_key, key, id.size + 1, node);
    if (node != NULL || !create)
        return node;
    node = xcalloc(1, sizeof *node + id.size + 2);
    memcpy(node->key, key, id.size + 1);
    node->index = graph->node_count;
    node->last_edge_in = NO_EDGE;
    HASH_ADD_KEYPTR(hh, graph->by_key, node->key, id.size + 1, node);
    graph->nodes = array_grown(graph->nodes, graph->node_count, sizeof(struct node *));
    graph->nodes[graph->node_count++] = node;
    map_add_node(graph->map, class, id);
    return node;
}

uint32_t graph_object(struct graph *graph, enum node_class class, uint32_t oid)
{
    return find_node(graph, class, (struct bytes){(const char *)&oid, sizeof oid}, true)->index;
}

uint32_t graph_named(struct graph *graph, enum node_class class, const char *name)
{
    return find_node(graph, class, bytes_of(name), true)->index;
}

void graph_link(struct graph *graph, struct port from, struct port to, enum edge_kind kind)
{
    struct node *end = graph->nodes[to.node];
    /* A body that uses a name again and again needs one edge. */
    struct edge *last = end->last_edge_in != NO_EDGE ? &graph->edges[end->last_edge_in] : NULL;
    if (last && last->from == from.node && last->from_facets == from.facets && last->kind == kind) {
        if (to.facets & ~last->to_facets)
            map_add_edge(graph->map, from, to, kind);
        last->to_facets |= to.facets;
        return;
    }
    map_add_edge(graph->map, from, to, kind);
    graph->edges = array_grown(graph->edges, graph->edge_count, sizeof *graph->edges);
    graph->edges[graph->edge_count] =
        (struct edge){from.node, end->last_edge_in, (uint16_t)from.facets, (uint16_t)to.facets, kind};
    end->last_edge_in = graph->edge_count++;
}

static void link_to_name(struct judge *judge, const char *name, unsigned facets)
{
    struct port_judge *owner = CONTAINER_OF(judge, struct port_judge, judge);
    const struct node *node = find_node(owner->graph, NODE_NAME, bytes_of(name), false);
    if (node != NULL)
        graph_link(owner->graph, owner->port, (struct port){node->index, facets},
                   judge->defining ? EDGE_DEFINING : EDGE_UNION);
}

struct port_judge graph_judge(struct graph *graph, struct port port)
{
    return (struct port_judge){.judge = {.reach = link_to_name}, .graph = graph, .port = port};
}

static bool add_bits(struct node *node, unsigned facets, uint32_t bits)
{
    bool changed = false;
    for (unsigned i = 0; i < FACET_COUNT; i++) {
        if ((facets & 1U << i) && (bits & ~node->bits[i])) {
            node->bits[i] |= bits;
            changed = true;
        }
    }
    return changed;
}

void graph_record(struct port_judge *judge)
{
    struct graph *graph = judge->graph;
    add_bits(graph->nodes[judge->port.node], judge->port.facets, judge->judge.effects);
    map_add_traits(graph->map, judge->port, judge->judge.traits);
    uint32_t count;
    char **settings = judge_take_settings(&judge->judge, &count);
    for (uint32_t i = 0; i < count; i++) {
        graph->setters = array_grown(graph->setters, graph->setter_count, sizeof *graph->setters);
        graph->setters[graph->setter_count++] = (struct setter){settings[i], judge->port};
    }
    free(settings);
}

/* Returns whether the start of the edge gained anything. */
static bool flow(const struct edge *edge, struct node *start, const struct node *end, bool effects)
{
    bool changed = false;
    uint32_t bits = 0;
    for (unsigned i = 0; i < FACET_COUNT; i++) {
        if (!(edge->to_facets & 1U << i) || end->bits[i] == 0)
            continue;
        if (edge->kind == EDGE_PARALLEL)
            changed |= add_bits(start, 1U << i, end->bits[i]);
        else
            bits |= end->bits[i];
    }
    if (edge->kind == EDGE_DEFINING && effects)
        bits = effects_of_defining(bits);
    return add_bits(start, edge->from_facets, bits) || changed;
}

static bool has_bits(const struct node *node)
{
    static const uint32_t none[FACET_COUNT];
    return memcmp(node->bits, none, sizeof none) != 0;
}

/* A node is visited again only when it has gained a bit, so the work is linear in the edges. */
static void propagate(struct graph *graph, bool effects)
{
    uint32_t *stack = xcalloc(graph->node_count + 1, sizeof *stack);
    size_t count = 0;
    for (uint32_t i = 0; i < graph->node_count; i++) {
        graph->nodes[i]->queued = has_bits(graph->nodes[i]);
        if (graph->nodes[i]->queued)
            stack[count++] = i;
    }
    while (count > 0) {
        struct node *end = graph->nodes[stack[--count]];
        end->queued = false;
        for (uint32_t i = end->last_edge_in; i != NO_EDGE; i = graph->edges[i].previous_edge_in) {
            struct node *start = graph->nodes[graph->edges[i].from];
            if (flow(&graph->edges[i], start, end, effects) && !start->queued) {
                start->queued = true;
                stack[count++] = start->index;
            }
        }
    }
    free(stack);
}

static void publish_settings(const struct node *node, const char *const *settings, unsigned count,
                             struct sql_catalog *catalog)
{
    for (unsigned bit = 0; bit < count; bit++) {
        unsigned facets = 0;
        for (unsigned i = 0; i < FACET_COUNT; i++)
            facets |= (node->bits[i] >> bit & 1) << i;
        if (facets != 0)
            catalog_add_setting(catalog, node->key + 1, facets, settings[bit]);
    }
}

/* Follows as many settings as a node has bits, from the sorted setters at `next`. Returns where it stopped.
 */
static uint32_t solve_settings(struct graph *graph, uint32_t next, struct sql_catalog *catalog)
{
    const char *settings[SETTINGS_PER_ROUND];
    unsigned count = 0;
    for (uint32_t i = 0; i < graph->node_count; i++)
        memset(graph->nodes[i]->bits, 0, sizeof graph->nodes[i]->bits);
    for (; next < graph->setter_count; next++) {
        const struct setter *setter = &graph->setters[next];
        if (count == 0 || strcmp(settings[count - 1], setter->setting) != 0) {
            if (count == SETTINGS_PER_ROUND)
                break;
            settings[count++] = setter->setting;
        }
        add_bits(graph->nodes[setter->port.node], setter->port.facets, 1U << (count - 1));
    }
    propagate(graph, false);
    for (uint32_t i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->key[0] == NODE_NAME && has_bits(graph->nodes[i]))
            publish_settings(graph->nodes[i], settings, count, catalog);
    return next;
}

static int compare_setters(const void *a, const void *b)
{
    return strcmp(((const struct setter *)a)->setting, ((const struct setter *)b)->setting);
}

struct sql_catalog *graph_solve(struct graph *graph)
{
    map_finish(graph->map);
    struct sql_catalog *catalog = catalog_new(graph->map);
    propagate(graph, true);
    for (uint32_t i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->key[0] == NODE_NAME && has_bits(graph->nodes[i]))
            catalog_add_name(catalog, graph->nodes[i]->key + 1, graph->nodes[i]->bits);
    if (graph->setter_count > 0)
        qsort(graph->setters, graph->setter_count, sizeof *graph->setters, compare_setters);
    for (uint32_t next = 0; next < graph->setter_count;)
        next = solve_settings(graph, next, catalog);
    return catalog;
}
