/* The database column or the user column of all HBA rules, indexed by name. Each rule's field and each @file
 * is a numbered set, and a name knows the sets that it is in. So a login costs one look-up however long the
 * lists are, and a file is kept once however many rules use it. */
#pragma once

#include <stdint.h>

#include "report.h"
#include "tokens.h"

/* The sets that something is listed in. */
struct memberships {
    uint32_t *sets;
    size_t count;
};

/* Start with only `of_databases` set. */
struct column {
    bool of_databases;
    uint32_t set_count;
    struct memberships all;
    struct memberships sameuser;
    struct memberships replication;
    struct column_name *names;
    struct column_file *files; /* each comes before those that include it */
    size_t bytes_read;
    bool past_limit;
};

/* Reads a list, reporting what is wrong in it, and gives the number of its set. False if there is none. */
bool column_read_field(struct column *column, struct tokens *tokens, struct place place, uint32_t *set);
/* For each set, whether it matches. A NULL name stands for physical replication. The caller frees it. */
bool *column_match(const struct column *column, const char *name, bool same_as_user);
void column_free(struct column *column);

/* Whether a database or user name is to be taken as it is. Reports one that PostgreSQL would not take so. */
bool check_plain_name(const struct token *token, struct place place, const char *keywords);
/* The same, for a name that only a regular expression could be mistaken for. */
bool check_not_pattern(const struct token *token, struct place place);
