/* A client's names for its statements. */
#include <stdatomic.h>
#include <stdlib.h>

#include "session/statement.h"

/* Sets of settings are mostly shared, so only large ones are charged to a statement that keeps them. */
enum {
    USUAL_SETTINGS_SIZE = 1024
};

struct prepared_table {
    struct prepared *names;
    size_t size;
    uint64_t version;
};

static size_t significant_length(const char *name)
{
    return strnlen(name, SQL_NAME_SIZE - 1);
}

static size_t charge_for(size_t definition_size)
{
    return definition_size + sizeof(struct prepared) + sizeof(struct statement) + SQL_NAME_SIZE;
}

static uint64_t next_version(void)
{
    static _Atomic uint64_t last;
    return atomic_fetch_add_explicit(&last, 1, memory_order_relaxed) + 1;
}

struct prepared *prepared_find(const struct prepared_table *table, const char *name)
{
    struct prepared *found = NULL;
    if (table != NULL)
        HASH_FIND(hh, table->names, name, significant_length(name), found);
    return found;
}

bool prepared_fits(const struct prepared_table *table, size_t definition_size)
{
    return prepared_size(table) + charge_for(definition_size) <= MAX_CLIENT_STATEMENTS_SIZE;
}

struct prepared *prepared_add(struct prepared_table **table, const char *name,
                              const struct statement *statement)
{
    if (*table == NULL) {
        *table = xcalloc(1, sizeof **table);
        (*table)->version = next_version();
    }
    size_t length = significant_length(name);
    struct prepared *prepared = xcalloc(1, sizeof *prepared + length + 1);
    memcpy(prepared->name, name, length);
    prepared->statement = statement;
    prepared->size = (uint32_t)charge_for(statement->definition_size);
    (*table)->size += prepared->size;
    HASH_ADD_KEYPTR(hh, (*table)->names, prepared->name, length, prepared);
    return prepared;
}

void prepared_keep_settings(struct prepared_table *table, struct prepared *prepared,
                            const struct settings *settings)
{
    size_t size = settings_size(settings) > USUAL_SETTINGS_SIZE ? settings_size(settings) : 0;
    prepared->parsed_under = settings_ref(settings);
    prepared->size += (uint32_t)size;
    table->size += size;
}

void prepared_remove(struct prepared_table **table, struct prepared *prepared)
{
    HASH_REMOVE((*table)->names, prepared);
    (*table)->size -= prepared->size;
    (*table)->version = next_version();
    statement_unref(prepared->statement);
    settings_unref(prepared->parsed_under);
    free(prepared);
    if ((*table)->names == NULL) {
        free(*table);
        *table = NULL;
    }
}

void prepared_clear(struct prepared_table **table)
{
    while (*table != NULL)
        prepared_remove(table, (*table)->names);
}

const struct prepared *prepared_first(const struct prepared_table *table)
{
    return table ? table->names : NULL;
}

size_t prepared_size(const struct prepared_table *table)
{
    return table ? table->size : 0;
}

size_t prepared_count(const struct prepared_table *table)
{
    return table ? HASH_COUNT(table->names) : 0;
}

uint64_t prepared_version(const struct prepared_table *table)
{
    return table ? table->version : 0;
}
