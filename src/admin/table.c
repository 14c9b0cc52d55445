#include "table.h"

#include <stdarg.h>
#include <stdio.h>

#include "util/clock.h"
#include "wire/writer.h"

enum {
    OID_INT4 = 23,
    OID_TEXT = 25,
    OID_NUMERIC = 1700,
};

static void put_column(struct buffer *out, struct bytes name, char kind)
{
    buffer_append_bytes(out, name);
    put_byte(out, '\0');
    put_u32(out, 0); /* table */
    put_u16(out, 0); /* column */
    put_u32(out, kind == 'i' ? OID_INT4 : kind == 'n' ? OID_NUMERIC : OID_TEXT);
    put_u16(out, kind == 'i' ? 4 : UINT16_MAX);
    put_u32(out, UINT32_MAX); /* modifier */
    put_u16(out, 0);          /* format */
}

struct table table_begin(struct buffer *out, const char *columns)
{
    struct table table = {.out = out};
    struct buffer fields = {0};
    for (const char *c = columns; *c != '\0'; c += strspn(c, " "), table.columns++) {
        size_t length = strcspn(c, ": ");
        put_column(&fields, (struct bytes){c, length}, c[length] == ':' ? c[length + 1] : 't');
        c += strcspn(c, " ");
    }
    size_t mark = message_begin(out, 'T');
    put_u16(out, table.columns);
    buffer_append_bytes(out, buffer_bytes(&fields));
    message_end(out, mark);
    buffer_free(&fields);
    return table;
}

void cell_text(struct table *table, const char *text)
{
    if (table->filled == 0) {
        table->row_mark = message_begin(table->out, 'D');
        put_u16(table->out, table->columns);
    }
    put_value(table->out, text ? bytes_of(text) : (struct bytes){0});
    if (++table->filled == table->columns) {
        message_end(table->out, table->row_mark);
        table->filled = 0;
    }
}

void cell_format(struct table *table, const char *format, ...)
{
    char text[128];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    cell_text(table, text);
}

void cell_number(struct table *table, long long number)
{
    cell_format(table, "%lld", number);
}

void cells_duration(struct table *table, uint64_t duration)
{
    cell_number(table, (long long)(duration / SECONDS(1)));
    cell_number(table, (long long)(duration % SECONDS(1)));
}
