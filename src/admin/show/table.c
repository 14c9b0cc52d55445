#include "table.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

#include "util/clock.h"
#include "wire/writer.h"

enum {
    NUMERIC_BASE = 10000,
    NUMERIC_NEGATIVE = 0x4000,
    MAX_DIGITS = 24,
};

static const struct {
    uint32_t oid;
    int16_t size;
} types[] = {['t'] = {25, -1}, ['i'] = {23, 4}, ['q'] = {20, 8}, ['n'] = {1700, -1}, ['b'] = {17, -1}};

bool next_column(const char **columns, struct column *column)
{
    const char *c = *columns + strspn(*columns, " ");
    size_t length = strcspn(c, ": ");
    *column = (struct column){{c, length}, c[length] == ':' ? c[length + 1] : 't'};
    *columns = c + strcspn(c, " ");
    return length > 0;
}

struct table table_for(struct buffer *out, const char *columns, uint64_t binary)
{
    struct table table = {.out = out, .binary = binary};
    for (struct column column; next_column(&columns, &column);) {
        assert(table.columns < MAX_COLUMNS);
        table.kinds[table.columns++] = column.kind;
    }
    return table;
}

size_t columns_count(const char *columns)
{
    return table_for(NULL, columns, 0).columns;
}

void put_row_description(struct buffer *out, const char *columns, uint64_t binary)
{
    size_t mark = message_begin(out, 'T');
    put_u16(out, (uint16_t)columns_count(columns));
    for (struct column column; next_column(&columns, &column); binary >>= 1) {
        buffer_append_bytes(out, column.name);
        put_byte(out, '\0');
        put_u32(out, 0); /* table */
        put_u16(out, 0); /* column */
        put_u32(out, types[(int)column.kind].oid);
        put_u16(out, (uint16_t)types[(int)column.kind].size);
        put_u32(out, UINT32_MAX); /* modifier */
        put_u16(out, binary & 1);
    }
    message_end(out, mark);
}

static void begin_cell(struct table *table)
{
    if (table->filled == 0) {
        table->row_mark = message_begin(table->out, 'D');
        put_u16(table->out, table->columns);
    }
}

static void end_cell(struct table *table)
{
    if (++table->filled == table->columns) {
        message_end(table->out, table->row_mark);
        table->filled = 0;
    }
}

static void cell_bytes(struct table *table, struct bytes value)
{
    begin_cell(table);
    put_value(table->out, value);
    end_cell(table);
}

void cell_text(struct table *table, const char *text)
{
    cell_bytes(table, text ? bytes_of(text) : (struct bytes){0});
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

/* Most cells are numbers, and printf would take most of the time of a large result. */
static inline void cell_digits(struct table *table, const char *prefix, uint64_t number, unsigned base)
{
    char text[MAX_DIGITS], *end = text + sizeof text, *start = end;
    do
        *--start = "0123456789abcdef"[number % base];
    while ((number /= base) > 0);
    for (size_t i = strlen(prefix); i > 0; i--)
        *--start = prefix[i - 1];
    cell_bytes(table, (struct bytes){start, (size_t)(end - start)});
}

static void put_numeric(struct buffer *out, uint64_t magnitude, bool negative)
{
    uint16_t digits[MAX_DIGITS], count = 0;
    for (; magnitude > 0; magnitude /= NUMERIC_BASE)
        digits[count++] = (uint16_t)(magnitude % NUMERIC_BASE);
    put_u32(out, (uint32_t)((4 + count) * sizeof(uint16_t)));
    put_u16(out, count);
    put_u16(out, count > 0 ? count - 1 : 0); /* the weight of the first digit */
    put_u16(out, negative ? NUMERIC_NEGATIVE : 0);
    put_u16(out, 0); /* decimal places */
    while (count > 0)
        put_u16(out, digits[--count]);
}

void cell_number(struct table *table, long long number)
{
    char kind = table->kinds[table->filled];
    uint64_t magnitude = number < 0 ? -(uint64_t)number : (uint64_t)number;
    if ((table->binary >> table->filled & 1) == 0 || kind == 't') {
        cell_digits(table, number < 0 ? "-" : "", magnitude, 10);
        return;
    }
    begin_cell(table);
    if (kind == 'n') {
        put_numeric(table->out, magnitude, number < 0);
    } else if (kind == 'q') {
        put_u32(table->out, sizeof(uint64_t));
        put_u32(table->out, (uint32_t)((uint64_t)number >> 32));
        put_u32(table->out, (uint32_t)number);
    } else {
        put_u32(table->out, sizeof(uint32_t));
        put_u32(table->out, (uint32_t)(number > INT32_MAX ? INT32_MAX : number));
    }
    end_cell(table);
}

void cell_number_if(struct table *table, bool is_known, long long number)
{
    if (is_known)
        cell_number(table, number);
    else
        cell_text(table, NULL);
}

void cell_pointer(struct table *table, const void *pointer)
{
    if (pointer != NULL)
        cell_digits(table, "0x", (uintptr_t)pointer, 16);
    else
        cell_text(table, "");
}

void cells_duration(struct table *table, uint64_t duration)
{
    cell_number(table, (long long)(duration / SECONDS(1)));
    cell_number(table, (long long)(duration % SECONDS(1)));
}
