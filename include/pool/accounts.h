/* One worker's count of the statements that take the most time. The table has a fixed size, and every
 * operation a fixed cost. Free of I/O. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    ACCOUNT_SETS = 128,
    ACCOUNT_WAYS = 16,
    MAX_ACCOUNTS = ACCOUNT_SETS * ACCOUNT_WAYS,
};

struct account_counts {
    uint64_t calls;
    uint64_t rides;
    uint64_t time;
    uint64_t max_time;
    uint64_t wait;
};

/* One fingerprint in one database. Its references, of which the table's is one, are all on one worker. */
struct account {
    uint64_t key; /* a hash */
    struct account_counts counts;
    uint64_t inherited; /* the weight of those that had its place before */
    const char *verdict;
    const char *database;
    uint32_t catalog; /* that gave the verdict */
    uint32_t references;
    bool is_listed;
    char text[];
};

/* All zeroes is an empty table. */
struct accounts {
    uint64_t keys[MAX_ACCOUNTS];
    struct account *items[MAX_ACCOUNTS]; /* NULL where there is none */
};

/* In no table yet. */
struct account *account_new(uint64_t key, const char *database, const char *text);
/* NULL is allowed. */
void account_unref(struct account *account);

static inline struct account *account_ref(struct account *account)
{
    account->references++;
    return account;
}

void account_counts_add(struct account_counts *sum, const struct account_counts *more);

/* A new reference, or NULL. */
struct account *accounts_find(struct accounts *accounts, uint64_t key);
/* Lists the account unless it or its like is there, which may cost a lighter one its place. */
void accounts_count(struct accounts *accounts, struct account *account, const struct account_counts *more);
