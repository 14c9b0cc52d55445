/* A result set for the console. */
#pragma once

#include "util/buffer.h"

struct table {
    struct buffer *out;
    uint16_t columns;
    uint16_t filled; /* in the current row */
    size_t row_mark;
};

/* `columns` are names separated by spaces. They are text unless they end in :i (int4) or :n (numeric). */
struct table table_begin(struct buffer *out, const char *columns);

/* Each adds a cell, and a row ends when it is full. NULL is SQL's NULL. */
void cell_text(struct table *table, const char *text);
void cell_number(struct table *table, long long number);
void cell_format(struct table *table, const char *format, ...) PRINTF_LIKE(2);
/* Two cells: the whole seconds, and the microseconds beyond them. */
void cells_duration(struct table *table, uint64_t duration);
