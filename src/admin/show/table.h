/* A result set for the console.
 *
 * Its `columns` are up to 64 names, separated by spaces. A column is text unless its name ends in :i (int4),
 * :q (int8), :n (numeric) or :b (bytea). `binary` has a bit for each column that is sent in binary format. */
#pragma once

#include "util/buffer.h"

enum {
    MAX_COLUMNS = 64
};

struct table {
    struct buffer *out;
    uint64_t binary;
    char kinds[MAX_COLUMNS];
    uint16_t columns;
    uint16_t filled; /* in the current row */
    size_t row_mark;
};

struct column {
    struct bytes name;
    char kind;
};

/* Takes the first of the columns. Returns false if there is none. */
bool next_column(const char **columns, struct column *column);
size_t columns_count(const char *columns);
void put_row_description(struct buffer *out, const char *columns, uint64_t binary);
/* Its rows are appended to `out`. */
struct table table_for(struct buffer *out, const char *columns, uint64_t binary);

/* Each adds a cell, and a row ends when it is full. NULL is SQL's NULL, and the only text that a column of
 * another type may be given. */
void cell_text(struct table *table, const char *text);
void cell_format(struct table *table, const char *format, ...) PRINTF_LIKE(2);
void cell_number(struct table *table, long long number);
/* Or else NULL. */
void cell_number_if(struct table *table, bool is_known, long long number);
/* As printf's %p has it, or empty for NULL. */
void cell_pointer(struct table *table, const void *pointer);
/* Two cells: the whole seconds, and the microseconds beyond them. */
void cells_duration(struct table *table, uint64_t duration);
