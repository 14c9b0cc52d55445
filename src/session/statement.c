#include "session/statement.h"

#include <stdio.h>
#include <stdlib.h>

#include "util/intern.h"
#include "util/random.h"
#include "wire/writer.h"

/* Sets of settings are mostly shared, so only large ones are charged to a statement that keeps them. */
enum {
    USUAL_SETTINGS_SIZE = 1024
};

struct prepared_table {
    struct prepared *names;
    size_t size;
    uint64_t version;
};

uint64_t statement_shape_seed;

static const struct interned *string_of(const struct statement *statement)
{
    return statement ? CONTAINER_OF(statement, struct interned, data) : NULL;
}

static struct interned *assemble(struct bytes text, struct bytes types, struct sql_shape shape,
                                 uint64_t row_shape)
{
    size_t size = text.size + 1 + types.size;
    struct interned *string = interned_alone(sizeof(struct statement) + size);
    struct statement *statement = (struct statement *)string->data;
    /* Field by field, as interning compares the padding too. */
    memset(statement, 0, sizeof *statement);
    statement->shape.fingerprint = shape.fingerprint;
    statement->shape.form = shape.form;
    statement->shape.modes = shape.modes;
    statement->shape.has_time_literal = shape.has_time_literal;
    statement->shape.has_comment = shape.has_comment;
    statement->row_shape = row_shape;
    statement->text_size = (uint32_t)text.size;
    statement->definition_size = (uint32_t)size;
    memcpy(statement->definition, text.data, text.size);
    statement->definition[text.size] = '\0';
    memcpy(statement->definition + text.size + 1, types.data, types.size);
    return string;
}

const struct statement *statement_new(struct bytes definition, size_t text_size, struct sql_shape shape)
{
    struct bytes types = bytes_after(definition, text_size + 1);
    return (const struct statement *)assemble(bytes_first(definition, text_size), types, shape, 0)->data;
}

const struct statement *statement_described(const struct statement *statement, struct bytes parameter_types,
                                            uint64_t row_shape)
{
    struct interned *alone =
        assemble(statement_text(statement), parameter_types, statement->shape, row_shape);
    /* 'now' is frozen at Parse, so one client's statement is never another's. */
    if (statement->shape.has_time_literal)
        return (const struct statement *)alone->data;
    const struct interned *shared = intern((struct bytes){alone->data, alone->size});
    interned_unref(alone);
    return (const struct statement *)shared->data;
}

/* Covers what PostgreSQL compares before it says "cached plan must not change result type". */
uint64_t statement_row_shape(struct bytes fields)
{
    struct reader reader = reader_over(fields);
    uint64_t hash = fields.size > 0;
    for (unsigned left = reader_u16(&reader); left > 0; left--) {
        struct bytes name = reader_text(&reader);
        reader_bytes(&reader, 6);                      /* table and column */
        struct bytes type = reader_bytes(&reader, 10); /* oid, length and modifier */
        reader_u16(&reader);                           /* format */
        hash = hash_with_seed(hash ^ statement_shape_seed, name.data, name.size);
        hash = hash_with_seed(hash, type.data, type.size);
    }
    return hash << 1 | 1;
}

bool statement_has_rows(const struct statement *statement)
{
    return statement->row_shape != statement_row_shape(bytes_of(""));
}

const struct statement *statement_ref(const struct statement *statement)
{
    interned_ref(string_of(statement));
    return statement;
}

void statement_unref(const struct statement *statement)
{
    interned_unref(string_of(statement));
}

void statement_replace(const struct statement **slot, const struct statement *fresh)
{
    statement_unref(*slot);
    *slot = fresh;
}

/* The names have PgBouncer's form. The random digits keep them apart from those of a pooler that is our
 * client. */
static char prefix[sizeof "PGBOUNCER_999999999"];

__attribute__((constructor)) static void choose_prefix_and_seed(void)
{
    random_bytes(&statement_shape_seed, sizeof statement_shape_seed);
    snprintf(prefix, sizeof prefix, "PGBOUNCER_%09u", random_u32() % 1000000000);
}

const char *shared_name_prefix(void)
{
    return prefix;
}

bool is_shared_name(const char *name)
{
    return strncmp(name, prefix, sizeof prefix - 1) == 0;
}

void shared_name(char name[SHARED_NAME_SIZE], uint32_t number)
{
    snprintf(name, SHARED_NAME_SIZE, "%s%u", prefix, number);
}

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
