/* Reads the trees in which the server stores views, defaults, checks and policies. Asking for them as SQL
 * would lock every table, and wait behind any migration. A tree is "{NODE :field value ...}", in which a
 * backslash protects the next character; only fields that are alike in versions 12 to 18 are used. */
#include <stdlib.h>

#include "builtin.h"
#include "graph.h"

enum {
    OID_CURRENT_SETTING = 2077,
    OID_CURRENT_SETTING_OR_NULL = 3294,
    OID_SET_CONFIG = 2078,
    LOCK_ROW_SHARE = 2,
    LOCK_ROW_EXCLUSIVE = 3,
    VARLENA_HEADER = 4,
    LAST_TIME_FUNCTION = 8, /* CURRENT_DATE to LOCALTIMESTAMP(n) come first among SQL's value functions */
};

static const struct reference {
    const char *field;
    enum node_class class;
    unsigned facets;
} references[] = {
    {"funcid", NODE_FUNCTION, FACET_CALL},
    {"opfuncid", NODE_FUNCTION, FACET_CALL},
    {"aggfnoid", NODE_FUNCTION, FACET_CALL},
    {"winfnoid", NODE_FUNCTION, FACET_CALL},
    {"opno", NODE_OPERATOR, FACET_CALL},
    {"opnos", NODE_OPERATOR, FACET_CALL},
    {"eqop", NODE_OPERATOR, FACET_CALL},
    {"sortop", NODE_OPERATOR, FACET_CALL},
    {"vartype", NODE_TYPE, FACET_USE},
    {"consttype", NODE_TYPE, FACET_USE},
    {"resulttype", NODE_TYPE, FACET_USE | FACET_COERCE},
    {"funcresulttype", NODE_TYPE, FACET_USE | FACET_COERCE},
    {"typid", NODE_TYPE, FACET_USE | FACET_COERCE},
    {"coltypes", NODE_TYPE, FACET_USE | FACET_COERCE},
    {"funccoltypes", NODE_TYPE, FACET_USE | FACET_COERCE},
};

struct tree_walk {
    struct port_judge *judge;
    unsigned view_facets;
    unsigned target_facets;
    uint32_t relation; /* the node of the last :relid */
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* What the statements in the tree, taken together, do to the relations that they write. */
static unsigned target_facets_of(const char *tree)
{
    static const unsigned by_command[] = {
        [2] = FACET_UPDATE,
        [3] = FACET_INSERT | FACET_DEFAULT,
        [4] = FACET_DELETE,
    };
    unsigned facets = 0;
    for (const char *at = tree; (at = strstr(at, ":commandType ")) != NULL; at++) {
        unsigned long command = strtoul(at + strlen(":commandType "), NULL, 10);
        facets |= command < COUNT_OF(by_command) ? by_command[command] : 0;
    }
    if (facets != 0 && strstr(tree, "{ONCONFLICTEXPR "))
        facets |= FACET_UPDATE;
    if (facets != 0 && strstr(tree, "{SETTODEFAULT "))
        facets |= FACET_DEFAULT;
    return facets;
}

/* The end of the node that starts at `at`. NULL if there is none, or if it holds a set_config, which keeps
 * the walk linear. */
static const char *after_node(const char *at)
{
    for (size_t depth = 0; *at != '\0'; at++) {
        if (*at == '\\' && at[1] != '\0')
            at++;
        else if (*at == '{')
            depth++;
        else if (*at == '}' && --depth == 0)
            return at + 1;
        else if (*at == ':' && starts_with(at, ":funcid 2078 "))
            break;
    }
    return NULL;
}

/* Reads the bytes of the constant at `at`, written as ":constvalue 5 [ 20 0 0 0 97 ]". Returns their number,
 * or 0 if it is no constant, NULL or too long. */
static size_t read_constant(const char *at, char *value, size_t room)
{
    at += strspn(at, " ");
    if (!starts_with(at, "{CONST "))
        return 0;
    at += strcspn(at, "[}");
    if (*at++ != '[')
        return 0;
    for (size_t size = 0; size < room; size++) {
        char *next;
        value[size] = (char)strtol(at, &next, 10);
        if (next == at)
            return size;
        at = next;
    }
    return 0;
}

/* `at` is inside a call of set_config or current_setting, before its arguments. */
static void visit_setting_call(struct judge *judge, const char *at, bool sets)
{
    char first[VARLENA_HEADER + UINT8_MAX];
    at += strcspn(at, "{");
    size_t size = read_constant(at, first, sizeof first);
    struct bytes name = {NULL, 0};
    if (size > VARLENA_HEADER)
        name = (struct bytes){first + VARLENA_HEADER, size - VARLENA_HEADER};
    if (!sets) {
        if (name.data == NULL || setting_is_backend_bound(name))
            judge->effects |= SQL_BACKEND_BOUND;
        return;
    }
    for (int skipped = 0; skipped < 2 && at != NULL; skipped++)
        at = after_node(at);
    char local[16] = {0};
    enum setting_scope scope = SCOPE_UNKNOWN;
    if (at != NULL && read_constant(at, local, sizeof local) > 0)
        scope = memchr(local, 1, sizeof local) ? SCOPE_LOCAL : SCOPE_SESSION;
    judge_assignment(judge, name, scope);
}

static void link_to(const struct tree_walk *walk, uint32_t node, unsigned facets)
{
    graph_link(walk->judge->graph, walk->judge->port, (struct port){node, facets}, EDGE_UNION);
}

static void visit_relation(struct tree_walk *walk, uint32_t oid)
{
    struct port_judge *judge = walk->judge;
    walk->relation = graph_object(judge->graph, NODE_RELATION, oid);
    link_to(walk, walk->relation, FACET_USE);
    if (walk->view_facets != 0)
        graph_link(judge->graph, (struct port){judge->port.node, walk->view_facets},
                   (struct port){walk->relation, walk->view_facets}, EDGE_PARALLEL);
}

/* The lock that a query takes on a relation tells a target, and FOR UPDATE, from a plain read. */
static void visit_lock(const struct tree_walk *walk, unsigned long mode)
{
    if (mode < LOCK_ROW_SHARE)
        return;
    walk->judge->judge.effects |= SQL_WRITES;
    link_to(walk, walk->relation, mode >= LOCK_ROW_EXCLUSIVE ? walk->target_facets : FACET_LOCK);
}

/* The value is one identifier, or a list like "(o 96 98)". */
static void visit_references(const struct tree_walk *walk, const struct reference *reference,
                             const char *value)
{
    bool list = starts_with(value, " (o");
    value += list ? strlen(" (o") : 0;
    do {
        char *next;
        uint32_t oid = (uint32_t)strtoul(value, &next, 10);
        if (next == value)
            return;
        value = next;
        bool sets = oid == OID_SET_CONFIG;
        if (strcmp(reference->field, "funcid") == 0 &&
            (sets || oid == OID_CURRENT_SETTING || oid == OID_CURRENT_SETTING_OR_NULL))
            visit_setting_call(&walk->judge->judge, value, sets);
        else if (oid >= FIRST_USER_OID || reference->class == NODE_FUNCTION)
            link_to(walk, graph_object(walk->judge->graph, reference->class, oid), reference->facets);
    } while (list);
}

static void visit_field(struct tree_walk *walk, struct bytes field, const char *value)
{
    if (bytes_equal(field, bytes_of("relid"))) {
        visit_relation(walk, (uint32_t)strtoul(value, NULL, 10));
    } else if (bytes_equal(field, bytes_of("rellockmode"))) {
        visit_lock(walk, strtoul(value, NULL, 10));
    } else {
        for (size_t i = 0; i < COUNT_OF(references); i++)
            if (field.data[0] == references[i].field[0] && bytes_equal(field, bytes_of(references[i].field)))
                visit_references(walk, &references[i], value);
    }
}

static bool reads_clock_or_dice(const char *tree)
{
    static const char value_function[] = "{SQLVALUEFUNCTION :op ";
    for (const char *at = tree; (at = strchr(at, '{')) != NULL; at++) {
        char value[UINT8_MAX];
        size_t size = read_constant(at, value, sizeof value);
        if (starts_with(at, "{TABLESAMPLECLAUSE ") ||
            (starts_with(at, value_function) &&
             strtoul(at + strlen(value_function), NULL, 10) <= LAST_TIME_FUNCTION) ||
            (size > VARLENA_HEADER &&
             sql_may_mean_now((struct bytes){value + VARLENA_HEADER, size - VARLENA_HEADER})))
            return true;
    }
    return false;
}

void judge_tree(struct port_judge *judge, const char *tree, unsigned view_facets)
{
    struct tree_walk walk = {judge, view_facets, target_facets_of(tree), judge->port.node};
    if (reads_clock_or_dice(tree))
        judge->judge.traits |= SQL_UNSTEADY;
    /* The only utility statement that a tree can hold. */
    if (strstr(tree, "{NOTIFY") != NULL)
        judge->judge.effects |= SQL_WRITES | SQL_NOTIFIES;
    for (const char *at = tree; (at = strchr(at, ':')) != NULL;) {
        const char *value = strchrnul(at, ' ');
        /* A column's name can look like a field, but no number follows it. */
        if (*value == ' ' && (char_class_of(value[1]) == CHAR_DIGIT || starts_with(value, " (o ")))
            visit_field(&walk, (struct bytes){at + 1, (size_t)(value - at - 1)}, value);
        at = value;
    }
}
