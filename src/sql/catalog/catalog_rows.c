#include "catalog_rows.h"

#include "builtin.h"
#include "map.h"

enum {
    /* A row is stored, or tried for fit. */
    STORES = FACET_INSERT | FACET_UPDATE,
    FITS = STORES | FACET_COERCE,
    WRITES = STORES | FACET_DELETE | FACET_TRUNCATE | FACET_LOCK,
};

/* A row is about the object `id` of `class`, and adds to its `facets`, or to those that `name` spells. */
struct row_kind {
    const char *word;
    void (*add)(struct graph *graph, const struct row *row, struct port port);
    enum node_class class;
    unsigned facets;
    enum node_class other_class;
    unsigned other_facets;
};

static struct port name_port(struct graph *graph, const char *name, unsigned facets)
{
    return (struct port){graph_named(graph, NODE_NAME, name), facets};
}

static struct port other_port(struct graph *graph, const struct row *row)
{
    return (struct port){graph_object(graph, row->kind->other_class, row->other), row->kind->other_facets};
}

static struct port with_facets(struct port port, unsigned facets)
{
    return (struct port){port.node, facets};
}

static void add_effects(struct graph *graph, struct port port, uint32_t effects)
{
    struct port_judge judge = graph_judge(graph, port);
    judge.judge.effects = effects;
    graph_record(&judge);
}

/* `other` says how it can be called: 0 not from SQL, 1 with parentheses, 2 also as a field. */
static void name_function(struct graph *graph, const struct row *row, struct port port)
{
    if (row->other > 0)
        graph_link(graph, name_port(graph, row->name, FACET_CALL | (row->other > 1 ? FACET_FIELD : 0)), port,
                   EDGE_UNION);
}

/* `text` is its volatility, then its symbol. The judge knows the listed ones by name already. */
static void add_builtin(struct graph *graph, const struct row *row, struct port port)
{
    uint32_t effects;
    if (!builtin_effects(row->name, &effects)) {
        effects = row->text[0] == 'v' ? SQL_ANYTHING : SQL_BACKEND_BOUND;
        name_function(graph, row, port);
    }
    add_effects(graph, port, effects);
    struct port symbol = {graph_named(graph, NODE_SYMBOL, row->text + (row->text[0] != '\0')), FACET_CALL};
    graph_link(graph, symbol, port, EDGE_UNION);
}

/* A built-in that is not immutable. `text` is its symbol. A column called age is common, and age(x) on a
 * whole row is not. */
static void add_changeable(struct graph *graph, const struct row *row, struct port port)
{
    if (builtin_is_steady(row->name))
        return;
    unsigned as_field = row->other > 1 && strcmp(row->name, "age") != 0 ? FACET_FIELD : 0;
    const struct port ports[] = {port,
                                 name_port(graph, row->name, FACET_CALL | as_field),
                                 {graph_named(graph, NODE_SYMBOL, row->text), FACET_CALL}};
    for (size_t i = 0; i < COUNT_OF(ports); i++)
        map_add_traits(graph_map(graph), ports[i], SQL_UNSTEADY);
}

/* A sequence or a system catalog, which changes without a write that names it. */
static void add_restless(struct graph *graph, const struct row *row, struct port port)
{
    graph_link(graph, name_port(graph, row->name, FACET_ALL), port, EDGE_PARALLEL);
    map_add_traits(graph_map(graph), with_facets(port, FACET_USE), SQL_UNSTEADY);
    map_add_traits(graph_map(graph), with_facets(port, STORES | FACET_DELETE),
                   SQL_REDEFINES | SQL_REDEFINES_SERVER);
}

/* It takes a type by number or by name, and runs that type's checks. */
static void add_type_input(struct graph *graph, const struct row *row, struct port port)
{
    name_function(graph, row, port);
    graph_link(graph, port, name_port(graph, DATABASE_NAME, DATABASE_CHECKS), EDGE_UNION);
}

static void name_operator(struct graph *graph, const struct row *row, struct port port)
{
    /* SQL looks these operators up by name on behalf of keywords. */
    static const struct {
        const char *symbol;
        const char *words[7];
    } keywords[] = {
        {"=", {"in", "using", "natural", "case", "nullif", "distinct"}},
        {"<>", {"in", "cycle"}},
        {"<", {"between"}},
        {">", {"between"}},
        {"<=", {"between"}},
        {">=", {"between"}},
        {"~~", {"like"}},
        {"!~~", {"like"}},
        {"~~*", {"ilike"}},
        {"!~~*", {"ilike"}},
        {"~", {"similar"}},
        {"!~", {"similar"}},
    };
    graph_link(graph, name_port(graph, row->name, FACET_CALL), port, EDGE_UNION);
    graph_link(graph, port, other_port(graph, row), EDGE_UNION);
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (strcmp(row->name, keywords[i].symbol) == 0)
            for (const char *const *word = keywords[i].words; *word != NULL; word++)
                graph_link(graph, name_port(graph, *word, FACET_USE), port, EDGE_UNION);
}

/* `other` is its row type, if it has one. The two share what they do to values. */
static void name_relation(struct graph *graph, const struct row *row, struct port port)
{
    graph_link(graph, name_port(graph, row->name, FACET_ALL), port, EDGE_PARALLEL);
    graph_link(graph, with_facets(port, FACET_UPDATE), with_facets(port, FACET_LOCK), EDGE_UNION);
    if (row->id >= FIRST_USER_OID)
        map_name_table(graph_map(graph), port.node, row->name);
    if (row->other == 0)
        return;
    struct port type = other_port(graph, row);
    graph_link(graph, with_facets(port, type.facets), type, EDGE_PARALLEL);
    graph_link(graph, type, with_facets(port, type.facets), EDGE_PARALLEL);
}

/* A type is named to make a value of it, which need not look like a cast. */
static void name_type(struct graph *graph, const struct row *row, struct port port)
{
    graph_link(graph, name_port(graph, row->name, FACET_USE), with_facets(port, FACET_USE | FACET_COERCE),
               EDGE_UNION);
    graph_link(graph, name_port(graph, row->name, FACET_DEFAULT), with_facets(port, FACET_DEFAULT),
               EDGE_UNION);
}

/* `name` is the language. */
static void add_source(struct graph *graph, const struct row *row, struct port port)
{
    struct port_judge judge = graph_judge(graph, port);
    judge_body(&judge.judge, row->name, bytes_of(row->text));
    graph_record(&judge);
}

static void add_library(struct graph *graph, const struct row *row, struct port port)
{
    add_effects(graph, port, library_effects(row->name, row->text));
    if (!library_is_steady(row->name))
        map_add_traits(graph_map(graph), port, SQL_UNSTEADY);
}

static void add_alias(struct graph *graph, const struct row *row, struct port port)
{
    graph_link(graph, port, (struct port){graph_named(graph, NODE_SYMBOL, row->text), FACET_CALL},
               EDGE_UNION);
}

static void add_link(struct graph *graph, const struct row *row, struct port port)
{
    graph_link(graph, port, other_port(graph, row), EDGE_UNION);
}

static void add_parallel_link(struct graph *graph, const struct row *row, struct port port)
{
    graph_link(graph, port, with_facets(other_port(graph, row), port.facets), EDGE_PARALLEL);
}

static void add_expression(struct graph *graph, struct port port, const char *tree, unsigned view_facets)
{
    struct port_judge judge = graph_judge(graph, port);
    judge_tree(&judge, tree, view_facets);
    graph_record(&judge);
}

static void add_tree(struct graph *graph, const struct row *row, struct port port)
{
    add_expression(graph, port, row->text, 0);
}

static void add_view(struct graph *graph, const struct row *row, struct port port)
{
    add_expression(graph, port, row->text, WRITES | FACET_DEFAULT);
}

static void add_check(struct graph *graph, const struct row *row, struct port port)
{
    add_tree(graph, row, port);
    add_tree(graph, row, name_port(graph, DATABASE_NAME, DATABASE_CHECKS));
}

static void add_domain_default(struct graph *graph, const struct row *row, struct port port)
{
    add_tree(graph, row, port);
    graph_link(graph, name_port(graph, DATABASE_NAME, DATABASE_DEFAULTS), port, EDGE_UNION);
}

static void add_column(struct graph *graph, const struct row *row, struct port port)
{
    add_link(graph, row, port);
    add_parallel_link(graph, row, with_facets(port, FACET_USE | FACET_DEFAULT));
}

static void add_identity(struct graph *graph, const struct row *row, struct port port)
{
    (void)row;
    add_effects(graph, port, SQL_WRITES | SQL_ADVANCES_SEQUENCE);
}

static void add_primary_only(struct graph *graph, const struct row *row, struct port port)
{
    (void)row;
    add_effects(graph, port, SQL_PRIMARY_ONLY);
}

static void add_system_view(struct graph *graph, const struct row *row, struct port port)
{
    (void)row;
    add_effects(graph, port, SQL_BACKEND_BOUND);
}

static void add_child(struct graph *graph, const struct row *row, struct port port)
{
    add_parallel_link(graph, row, port);
    map_join(graph_map(graph), port.node, other_port(graph, row).node);
}

/* `other` is the child. An update can move a row between partitions, and a partition checks its parent's key.
 */
static void add_partition(struct graph *graph, const struct row *row, struct port port)
{
    struct port child = other_port(graph, row);
    add_link(graph, row, port);
    graph_link(graph, with_facets(child, FITS), with_facets(port, FACET_COERCE), EDGE_UNION);
}

/* `id` is the referenced table; `text` holds the actions on update and on delete. */
static void add_foreign_key(struct graph *graph, const struct row *row, struct port port)
{
    struct port child = other_port(graph, row);
    add_link(graph, row, port);
    for (size_t i = 0; i < 2 && row->text[i] != '\0'; i++) {
        unsigned event = i == 0 ? FACET_UPDATE : FACET_DELETE;
        char action = row->text[i];
        if (action == 'c')
            graph_link(graph, with_facets(port, event), with_facets(child, event), EDGE_UNION);
        else if (action == 'n' || action == 'd')
            graph_link(graph, with_facets(port, event),
                       with_facets(child, FACET_UPDATE | (action == 'd' ? FACET_DEFAULT : 0)), EDGE_UNION);
    }
}

/* Nothing names a built-in type on the way to such a function, so any query might run it. */
static void add_type_link(struct graph *graph, const struct row *row, struct port port)
{
    add_link(graph, row, row->id >= FIRST_USER_OID ? port : name_port(graph, DATABASE_NAME, DATABASE_QUERY));
    add_link(graph, row, name_port(graph, DATABASE_NAME, DATABASE_CHECKS));
}

static void add_event_trigger(struct graph *graph, const struct row *row, struct port port)
{
    (void)port;
    add_link(graph, row, name_port(graph, DATABASE_NAME, DATABASE_DDL));
}

enum {
    SPELLED = 0,
    VALUES = FACET_USE | FACET_COERCE,
};

static const struct row_kind kinds[] = {
    {"relation", name_relation, NODE_RELATION, FACET_ALL, NODE_TYPE, VALUES},
    {"type", name_type, NODE_TYPE, FACET_ALL, NODE_TYPE, 0},
    {"operator", name_operator, NODE_OPERATOR, FACET_CALL, NODE_FUNCTION, FACET_CALL},
    {"function", name_function, NODE_FUNCTION, FACET_CALL, NODE_FUNCTION, 0},
    {"builtin", add_builtin, NODE_FUNCTION, FACET_CALL, NODE_FUNCTION, 0},
    {"changeable", add_changeable, NODE_FUNCTION, FACET_CALL, NODE_FUNCTION, 0},
    {"type input", add_type_input, NODE_FUNCTION, FACET_CALL, NODE_FUNCTION, 0},
    {"source", add_source, NODE_FUNCTION, FACET_CALL, NODE_FUNCTION, 0},
    {"library", add_library, NODE_FUNCTION, FACET_CALL, NODE_FUNCTION, 0},
    {"alias", add_alias, NODE_FUNCTION, FACET_CALL, NODE_FUNCTION, 0},
    {"function tree", add_tree, NODE_FUNCTION, FACET_CALL, NODE_FUNCTION, 0},
    {"signature", add_link, NODE_FUNCTION, FACET_CALL, NODE_TYPE, VALUES},
    {"aggregate", add_link, NODE_FUNCTION, FACET_CALL, NODE_FUNCTION, FACET_CALL},
    {"view", add_view, NODE_RELATION, FACET_USE, NODE_RELATION, 0},
    {"system view", add_system_view, NODE_RELATION, FACET_USE, NODE_RELATION, 0},
    {"restless", add_restless, NODE_RELATION, FACET_ALL, NODE_RELATION, 0},
    {"primary only", add_primary_only, NODE_RELATION, FACET_USE, NODE_RELATION, 0},
    {"tree", add_tree, NODE_RELATION, SPELLED, NODE_RELATION, 0},
    {"check", add_check, NODE_RELATION, SPELLED, NODE_RELATION, 0},
    {"runs", add_link, NODE_RELATION, SPELLED, NODE_FUNCTION, FACET_CALL},
    {"column", add_column, NODE_RELATION, FITS, NODE_TYPE, FACET_COERCE},
    {"identity", add_identity, NODE_RELATION, FACET_DEFAULT, NODE_RELATION, 0},
    {"child", add_child, NODE_RELATION, FACET_USE | WRITES, NODE_RELATION, 0},
    {"partition", add_partition, NODE_RELATION, FACET_UPDATE, NODE_RELATION, FACET_INSERT | FACET_DELETE},
    {"foreign key", add_foreign_key, NODE_RELATION, FACET_TRUNCATE, NODE_RELATION, FACET_TRUNCATE},
    {"domain", add_parallel_link, NODE_TYPE, VALUES | FACET_DEFAULT, NODE_TYPE, 0},
    {"domain default", add_domain_default, NODE_TYPE, FACET_DEFAULT, NODE_TYPE, 0},
    {"domain check", add_check, NODE_TYPE, FACET_COERCE, NODE_TYPE, 0},
    /* Comparing an array, range or row with a literal makes values of its parts. */
    {"element", add_link, NODE_TYPE, VALUES, NODE_TYPE, VALUES},
    {"type runs", add_type_link, NODE_TYPE, SPELLED, NODE_FUNCTION, FACET_CALL},
    {"event trigger", add_event_trigger, NODE_FUNCTION, FACET_CALL, NODE_FUNCTION, FACET_CALL},
};

/* One letter for each facet, in the order of their bits. */
static unsigned spelled_facets(const char *letters)
{
    static const char alphabet[FACET_COUNT + 1] = "r..cl=iudt";
    unsigned facets = 0;
    for (unsigned i = 0; i < FACET_COUNT; i++)
        facets |= strchr(letters, alphabet[i]) ? 1U << i : 0;
    return facets;
}

void row_add_to_graph(struct graph *graph, const struct row *row)
{
    const struct row_kind *kind = row->kind;
    struct port port = {graph_object(graph, kind->class, row->id),
                        kind->facets == SPELLED ? spelled_facets(row->name) : kind->facets};
    kind->add(graph, row, port);
}

const struct row_kind *row_kind_named(struct bytes word)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (bytes_equal(word, bytes_of(kinds[i].word)))
            return &kinds[i];
    return NULL;
}

bool row_is_source(const struct row *row)
{
    return row->kind->add == add_source;
}
