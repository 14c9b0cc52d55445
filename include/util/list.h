/* An intrusive, circular, doubly linked list. A head and a link are the same type; both need list_init. */
#pragma once

#include <stdbool.h>

#include "util/alloc.h"

struct list {
    struct list *next;
    struct list *previous;
};

#define list_each(link, head) for (struct list *link = (head)->next; link != (head); link = link->next)
/* Allows removing the current link, and no other. */
#define list_each_safe(link, head)                                                    \
    for (struct list *link = (head)->next, *link##_next = link->next; link != (head); \
         link = link##_next, link##_next = link->next)
/* The item that holds the first link, or NULL. */
#define list_first(head, type, member) (list_empty(head) ? NULL : CONTAINER_OF((head)->next, type, member))

static inline void list_init(struct list *list)
{
    list->next = list->previous = list;
}

/* For a link: it is on no list. */
static inline bool list_empty(const struct list *list)
{
    return list->next == list;
}

/* Harmless for a link that is on no list. */
static inline void list_remove(struct list *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    list_init(link);
}

/* Also inserts before any link that is passed as `head`. */
static inline void list_append(struct list *head, struct list *link)
{
    link->next = head;
    link->previous = head->previous;
    head->previous->next = link;
    head->previous = link;
}

static inline void list_prepend(struct list *head, struct list *link)
{
    list_append(head->next, link);
}

/* Moves everything on `from` to the end of `to`. */
static inline void list_splice(struct list *to, struct list *from)
{
    if (list_empty(from))
        return;
    from->next->previous = to->previous;
    from->previous->next = to;
    to->previous->next = from->next;
    to->previous = from->previous;
    list_init(from);
}
