#include "util/roster.h"

uint32_t roster_add(struct roster *roster, void *item)
{
    uint32_t number;
    if (buffer_size(&roster->free_numbers) > 0) {
        memcpy(&number, buffer_bytes(&roster->free_numbers).data, sizeof number);
        buffer_consume(&roster->free_numbers, sizeof number);
    } else {
        number = roster->end++;
    }
    if (number == roster->capacity) {
        roster->capacity = roster->capacity ? 2 * roster->capacity : 64;
        roster->items = xrealloc(roster->items, roster->capacity * sizeof(void *));
    }
    roster->items[number] = item;
    roster->count++;
    return number;
}

void roster_remove(struct roster *roster, uint32_t number)
{
    roster->items[number] = NULL;
    roster->count--;
    buffer_append(&roster->free_numbers, &number, sizeof number);
}

void *roster_next(const struct roster *roster, uint32_t *cursor)
{
    while (*cursor < roster->end) {
        void *item = roster->items[(*cursor)++];
        if (item != NULL)
            return item;
    }
    return NULL;
}
