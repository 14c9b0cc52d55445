#include "session/copies.h"

#include <stdlib.h>

void copies_init(struct copies *copies)
{
    *copies = (struct copies){0};
    list_init(&copies->by_use);
}

struct copy *copies_find(struct copies *copies, const struct statement *statement, uint64_t context)
{
    struct copy_key key = {statement, context};
    struct copy *copy;
    HASH_FIND(hh, copies->table, &key, sizeof key, copy);
    if (copy != NULL) {
        list_remove(&copy->by_use);
        list_append(&copies->by_use, &copy->by_use);
    }
    return copy;
}

static size_t text_size_of(const struct copy *copy)
{
    return copy->key.statement ? copy->key.statement->text_size : 0;
}

static void remove_copy(struct copies *copies, struct copy *copy)
{
    HASH_REMOVE(copies->table, copy);
    copies->text_size -= text_size_of(copy);
    list_remove(&copy->by_use);
    statement_unref(copy->key.statement);
    free(copy);
}

void copies_doom_number(struct copies *copies, uint32_t number)
{
    buffer_append(&copies->doomed, &number, sizeof number);
}

void copies_doom(struct copies *copies, struct copy *copy)
{
    copies_doom_number(copies, copy->number);
    remove_copy(copies, copy);
}

struct copy *copies_add(struct copies *copies, const struct statement *statement, uint64_t context,
                        uint32_t number)
{
    struct copy *copy = copies_find(copies, statement, context);
    if (copy != NULL) {
        copies_doom_number(copies, copy->number);
    } else {
        copy = xcalloc(1, sizeof *copy);
        copy->key = (struct copy_key){statement_ref(statement), context};
        HASH_ADD(hh, copies->table, key, sizeof copy->key, copy);
        copies->text_size += text_size_of(copy);
        list_append(&copies->by_use, &copy->by_use);
    }
    copy->number = number;
    shared_name(copy->name, number);
    return copy;
}

void copies_trim(struct copies *copies, size_t count)
{
    list_each_safe(link, &copies->by_use) {
        if (copies_count(copies) <= count && copies->text_size <= MAX_CLIENT_STATEMENTS_SIZE)
            break;
        copies_doom(copies, CONTAINER_OF(link, struct copy, by_use));
    }
}

uint32_t copies_take_doomed(struct copies *copies)
{
    uint32_t number = 0;
    if (copies_doomed_count(copies) > 0) {
        memcpy(&number, buffer_bytes(&copies->doomed).data, sizeof number);
        buffer_consume(&copies->doomed, sizeof number);
    }
    return number;
}

size_t copies_count(const struct copies *copies)
{
    return HASH_COUNT(copies->table);
}

uint32_t copies_doomed_at(const struct copies *copies, size_t index)
{
    uint32_t number;
    memcpy(&number, buffer_bytes(&copies->doomed).data + index * sizeof number, sizeof number);
    return number;
}

size_t copies_doomed_count(const struct copies *copies)
{
    return buffer_size(&copies->doomed) / sizeof(uint32_t);
}

void copies_forget(struct copies *copies)
{
    copies_trim(copies, 0);
    buffer_free(&copies->doomed);
}

struct alias *alias_find(const struct copies *copies, const char *name)
{
    struct alias *alias;
    HASH_FIND(hh, copies->aliases, name, strnlen(name, SQL_NAME_SIZE - 1), alias);
    return alias;
}

void alias_set(struct copies *copies, const char *name, const struct statement *statement)
{
    struct alias *alias = alias_find(copies, name);
    if (alias == NULL) {
        size_t length = strnlen(name, SQL_NAME_SIZE - 1);
        alias = xcalloc(1, sizeof *alias + length + 1);
        memcpy(alias->name, name, length);
        HASH_ADD_KEYPTR(hh, copies->aliases, alias->name, length, alias);
    }
    statement_replace(&alias->statement, statement_ref(statement));
}

void alias_remove(struct copies *copies, const char *name)
{
    struct alias *alias = alias_find(copies, name);
    if (alias != NULL) {
        HASH_REMOVE(copies->aliases, alias);
        statement_unref(alias->statement);
        free(alias);
    }
}

void aliases_forget(struct copies *copies)
{
    while (copies->aliases != NULL)
        alias_remove(copies, copies->aliases->name);
}
