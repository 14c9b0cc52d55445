#include "session/statement.h"

#include <stdio.h>
#include <stdlib.h>

#include "util/intern.h"
#include "util/random.h"
#include "wire/writer.h"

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
