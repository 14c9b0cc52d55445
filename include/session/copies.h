/* The prepared statements that one server connection has. Most are copies under shared names, which any
 * client with the same statement may use. An alias has a client's own name, for SQL's EXECUTE, PREPARE
 * and DEALLOCATE, and must be closed before another client comes. */
#pragma once

#include "session/statement.h"

struct copy {
    UT_hash_handle hh;
    struct copy_key {
        const struct statement *statement; /* NULL for one of the pooler's own */
        uint64_t context;                  /* the settings it was parsed under, or which of our own it is */
    } key;
    struct list by_use;
    uint32_t number;
    char name[SHARED_NAME_SIZE];
};

struct alias {
    UT_hash_handle hh;
    const struct statement *statement; /* NULL if only the name is taken */
    char name[];
};

struct copies {
    struct copy *table;
    struct list by_use; /* least recent first */
    size_t text_size;   /* of those in the table */
    uint32_t last_number;
    struct buffer doomed; /* numbers of copies that are off the table and still to be closed */
    struct alias *aliases;
};

void copies_init(struct copies *copies);
/* Counts as a use. */
struct copy *copies_find(struct copies *copies, const struct statement *statement, uint64_t context);
/* Dooms the copy that it replaces, if there is one. */
struct copy *copies_add(struct copies *copies, const struct statement *statement, uint64_t context,
                        uint32_t number);
/* Dooms the least recently used until at most `count` are left, and no more text than a client may have. */
void copies_trim(struct copies *copies, size_t count);
void copies_doom(struct copies *copies, struct copy *copy);
void copies_doom_number(struct copies *copies, uint32_t number);
/* 0 if there is none. */
uint32_t copies_take_doomed(struct copies *copies);
size_t copies_count(const struct copies *copies);
size_t copies_doomed_count(const struct copies *copies);
uint32_t copies_doomed_at(const struct copies *copies, size_t index);
/* Forgets the copies, doomed ones too. Their numbers are not used again. */
void copies_forget(struct copies *copies);

struct alias *alias_find(const struct copies *copies, const char *name);
/* Adds the name if it is new. */
void alias_set(struct copies *copies, const char *name, const struct statement *statement);
/* Harmless for a name that is not there. */
void alias_remove(struct copies *copies, const char *name);
void aliases_forget(struct copies *copies);
