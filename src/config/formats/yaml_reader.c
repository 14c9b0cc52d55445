/* The YAML format: the sections, names and values of the ini format, as mappings. */
#include <stdlib.h>
#include <string.h>

#include "builder.h"
#include "name_list.h"
#include "text.h"
#include "value.h"
#include "yaml_document.h"

struct walk {
    struct builder *builder;
    yaml_document_t document;
    enum section section;
    struct entry entry;
    /* An alias costs nothing to load, but each use of it is walked anew. */
    size_t nodes_seen;
    size_t bytes_seen;
    bool past_limit;
};

typedef void pair_reader(struct walk *walk, struct place place, const char *name, const yaml_node_t *value);

static struct place place_of(const struct walk *walk, const yaml_node_t *node)
{
    return place_of_mark(walk->builder->source, node->start_mark);
}

static void give_up(struct walk *walk, const yaml_node_t *node)
{
    if (!walk->past_limit)
        report_error(place_of(walk, node), "aliases expand past the limit of %d levels, %d values or %d MiB",
                     MAX_YAML_DEPTH, MAX_YAML_VALUES, MAX_FILE_MIB);
    walk->past_limit = true;
}

static const yaml_node_t *visit(struct walk *walk, int index)
{
    const yaml_node_t *node = yaml_document_get_node(&walk->document, index);
    if (node->type == YAML_SCALAR_NODE)
        walk->bytes_seen += node->data.scalar.length;
    if (++walk->nodes_seen > (size_t)2 * MAX_YAML_VALUES || walk->bytes_seen > MAX_FILE_SIZE)
        give_up(walk, node);
    return node;
}

/* Returns NULL, having reported it, unless the node is one piece of text. */
static char *text_of(struct place place, const yaml_node_t *node, const char *what)
{
    if (node->type != YAML_SCALAR_NODE) {
        report_error(place, "%s must be a single value, not a %s", what,
                     node->type == YAML_SEQUENCE_NODE ? "sequence" : "mapping");
        return NULL;
    }
    char *text = (char *)node->data.scalar.value;
    if (strlen(text) == node->data.scalar.length)
        return text;
    report_error(place, "%s has a zero byte in it", what);
    return NULL;
}

static const char *value_of(struct place place, const yaml_node_t *node, const struct key_table *keys,
                            const char *name)
{
    if (node_is_null(node))
        return "";
    /* For a name without a row, the message that counts is about the name. */
    if (node->type != YAML_SCALAR_NODE && key_find(keys, name) == NULL)
        return "...";
    return text_of(place, node, key_find(keys, name) != NULL ? name : "the value");
}

static bool is_merge_key(const yaml_node_t *key)
{
    return key->type == YAML_SCALAR_NODE && key->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           strcmp((const char *)key->data.scalar.value, "<<") == 0;
}

static void read_own_pairs(struct walk *walk, const yaml_node_t *mapping, pair_reader *read)
{
    const yaml_node_pair_t *pair = mapping->data.mapping.pairs.start;
    for (; pair < mapping->data.mapping.pairs.top && !walk->past_limit; pair++) {
        const yaml_node_t *key = visit(walk, pair->key);
        const yaml_node_t *value = visit(walk, pair->value);
        const char *name = is_merge_key(key) ? NULL : text_of(place_of(walk, key), key, "a name");
        if (name != NULL)
            read(walk, place_of(walk, key), name, value);
    }
}

/* The last value read wins. So what `<<` merges goes before a mapping's own pairs, and a sequence of merges
 * goes backwards. */
static void read_mapping(struct walk *walk, const yaml_node_t *node, pair_reader *read, int depth)
{
    if (depth > MAX_YAML_DEPTH)
        give_up(walk, node);
    if (walk->past_limit || node_is_null(node))
        return;
    if (node->type == YAML_MAPPING_NODE) {
        const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
        for (; pair < node->data.mapping.pairs.top; pair++) {
            if (is_merge_key(yaml_document_get_node(&walk->document, pair->key)))
                read_mapping(walk, visit(walk, pair->value), read, depth + 1);
        }
        read_own_pairs(walk, node, read);
    } else if (node->type == YAML_SEQUENCE_NODE && depth > 0) {
        const yaml_node_item_t *item = node->data.sequence.items.top;
        while (item > node->data.sequence.items.start)
            read_mapping(walk, visit(walk, *--item), read, depth + 1);
    } else {
        report_error(place_of(walk, node),
                     "expected lines of the form \"name: value\", with a blank after the colon");
    }
}

static struct name_list read_names(struct walk *walk, const yaml_node_t *sequence)
{
    const yaml_node_item_t *items = sequence->data.sequence.items.start;
    size_t length = (size_t)(sequence->data.sequence.items.top - items);
    char **names = xcalloc(length, sizeof *names);
    size_t count = 0;
    for (size_t i = 0; i < length && !walk->past_limit; i++) {
        const yaml_node_t *item = visit(walk, items[i]);
        char *name = text_of(place_of(walk, item), item, "an item of a list");
        if (name != NULL && *name != '\0' && !node_is_null(item))
            names[count++] = name;
    }
    struct name_list list = {0};
    name_list_set(&list, names, count);
    free(names);
    return list;
}

static void read_setting(struct walk *walk, struct place place, const char *name, const yaml_node_t *value)
{
    const struct key *key = key_find(&setting_keys, name);
    if (key != NULL && value_is_list(key) && value->type == YAML_SEQUENCE_NODE) {
        builder_set(walk->builder, place, name, "");
        *(struct name_list *)key_field(key, &walk->builder->config->settings) = read_names(walk, value);
        return;
    }
    const char *text = value_of(place, value, &setting_keys, name);
    if (text != NULL)
        builder_set(walk->builder, place, name, text);
}

static void read_entry_key(struct walk *walk, struct place place, const char *name, const yaml_node_t *value)
{
    const struct key *key = key_find(walk->entry.keys, name);
    if (key != NULL && value_is_list(key) && value->type == YAML_SEQUENCE_NODE) {
        record_set(walk->entry.keys, walk->entry.record, place, name, "");
        *(struct name_list *)key_field(key, walk->entry.record) = read_names(walk, value);
        return;
    }
    if (key != NULL && (key->type == TYPE_HOST || key->type == TYPE_CLUSTER) &&
        value->type == YAML_SEQUENCE_NODE) {
        struct name_list hosts = read_names(walk, value);
        entry_set(&walk->entry, place, name, hosts.count > 0 ? hosts.text : "");
        name_list_free(&hosts);
        return;
    }
    const char *text = value_of(place, value, walk->entry.keys, name);
    if (text != NULL)
        entry_set(&walk->entry, place, name, text);
}

static void read_entry(struct walk *walk, struct place place, const char *name, const yaml_node_t *value)
{
    if (!entry_start(&walk->entry, walk->builder, walk->section, place, name))
        return;
    if (value->type != YAML_SCALAR_NODE) {
        read_mapping(walk, value, read_entry_key, 0);
    } else if (!node_is_null(value)) {
        char *pairs = xstrdup(text_of(place, value, "the entry"));
        if (pairs != NULL) {
            size_t size = strlen(pairs);
            entry_set_pairs(&walk->entry, place, pairs);
            explicit_bzero(pairs, size);
            free(pairs);
        }
    }
    entry_finish(&walk->entry);
}

static void read_section(struct walk *walk, struct place place, const char *name, const yaml_node_t *value)
{
    walk->section = builder_section(walk->builder, place, name);
    if (walk->section != SECTION_UNKNOWN)
        read_mapping(walk, value, walk->section == SECTION_SETTINGS ? read_setting : read_entry, 0);
}

void read_yaml(struct builder *builder)
{
    struct walk walk = {.builder = builder};
    if (!document_open(&walk.document, builder->source))
        return;
    const yaml_node_t *root = yaml_document_get_root_node(&walk.document);
    if (root != NULL)
        read_mapping(&walk, root, read_section, 0);
    document_close(&walk.document);
}
