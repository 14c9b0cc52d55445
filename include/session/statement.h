/* Prepared statements, and a client's names for them. */
#pragma once

#include "session/settings.h"
#include "sql/verdict.h"
#include "util/buffer.h"
#include "util/list.h"

enum {
    MAX_STATEMENT_SIZE = 16 * 1024 * 1024,
    MAX_CLIENT_STATEMENTS_SIZE = 64 * 1024 * 1024,
    SHARED_NAME_SIZE = 32,
};

/* Immutable and counted. Its identity is its text, its resolved parameter types and the shape of its rows:
 * described statements that agree in all three are one object, whichever clients prepared them. */
struct statement {
    struct sql_shape shape;
    uint64_t row_shape; /* a hash; 0 until a server has described it */
    uint32_t text_size;
    uint32_t definition_size;
    char definition[]; /* as in a Parse: the terminated text, then the parameter types */
};

/* Of the row shapes. Random, unless a takeover replaces it before there is any statement. */
extern uint64_t statement_shape_seed;

/* As a client's Parse gave it. */
const struct statement *statement_new(struct bytes definition, size_t text_size, struct sql_shape shape);
/* `parameter_types` is the body of a ParameterDescription. */
const struct statement *statement_described(const struct statement *statement, struct bytes parameter_types,
                                            uint64_t row_shape);
/* `fields` is the body of a RowDescription, or empty for NoData. */
uint64_t statement_row_shape(struct bytes fields);
/* NULL is allowed. */
const struct statement *statement_ref(const struct statement *statement);
void statement_unref(const struct statement *statement);
void statement_replace(const struct statement **slot, const struct statement *fresh);

/* True until it is described. */
bool statement_has_rows(const struct statement *statement);

static inline struct bytes statement_text(const struct statement *statement)
{
    return (struct bytes){statement->definition, statement->text_size};
}

static inline struct bytes statement_definition(const struct statement *statement)
{
    return (struct bytes){statement->definition, statement->definition_size};
}

/* On a server, statements that clients share are named by this prefix and a number. */
const char *shared_name_prefix(void);
bool is_shared_name(const char *name);
void shared_name(char name[SHARED_NAME_SIZE], uint32_t number);

/* One of a client's names. */
struct prepared {
    UT_hash_handle hh;
    const struct statement *statement;
    const struct settings *parsed_under; /* the client's settings then, if `meaning_known` */
    bool meaning_known;
    uint32_t size;      /* charged to the client */
    uint32_t number;    /* of its shared name while its Parse is unconfirmed, or 0 */
    uint32_t batch;     /* in which that Parse was sent */
    uint32_t unsettled; /* messages in flight that create or close it */
    char name[];
};

/* NULL is an empty table. Like PostgreSQL, it goes by the first 63 bytes of a name. */
struct prepared_table;

struct prepared *prepared_find(const struct prepared_table *table, const char *name);
bool prepared_fits(const struct prepared_table *table, size_t definition_size);
/* Takes over the reference. The name must be free. */
struct prepared *prepared_add(struct prepared_table **table, const char *name,
                              const struct statement *statement);
/* Sets `parsed_under`, which may count against the table's size. */
void prepared_keep_settings(struct prepared_table *table, struct prepared *prepared,
                            const struct settings *settings);
void prepared_remove(struct prepared_table **table, struct prepared *prepared);
void prepared_clear(struct prepared_table **table);
/* The others follow through `hh.next`. */
const struct prepared *prepared_first(const struct prepared_table *table);
/* What is charged to the client. */
size_t prepared_size(const struct prepared_table *table);
size_t prepared_count(const struct prepared_table *table);
/* Changes when a name is removed. No two tables have the same version, and an empty one has 0. */
uint64_t prepared_version(const struct prepared_table *table);
