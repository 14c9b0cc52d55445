/* Half of each set is open to newcomers, as in the Space-Saving algorithm: one inherits the weight of the
 * lightest, which it replaces, so whatever has a large share of the traffic stays, however late it came. The
 * other half keeps the heaviest that were pushed out, so no flood can wash those away. */
#include "pool/accounts.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "util/alloc.h"

enum {
    OPEN_WAYS = ACCOUNT_WAYS / 2,
    WEIGHT_OF_CALL = 50, /* microseconds, as the clock may not move during a short one */
};

struct account *account_new(uint64_t key, const char *database, const char *text)
{
    size_t text_size = strlen(text) + 1, name_size = strlen(database) + 1;
    struct account *account = xmalloc(sizeof *account + text_size + name_size);
    *account = (struct account){.key = key, .references = 1};
    memcpy(account->text, text, text_size);
    account->database = memcpy(account->text + text_size, database, name_size);
    return account;
}

void account_unref(struct account *account)
{
    if (account != NULL && --account->references == 0)
        free(account);
}

void account_counts_add(struct account_counts *sum, const struct account_counts *more)
{
    sum->calls += more->calls;
    sum->rides += more->rides;
    sum->time += more->time;
    sum->wait += more->wait;
    sum->max_time = MAX(sum->max_time, more->max_time);
}

static unsigned first_place(uint64_t key)
{
    return (unsigned)(key % ACCOUNT_SETS) * ACCOUNT_WAYS;
}

static struct account *look_up(const struct accounts *accounts, uint64_t key)
{
    for (unsigned place = first_place(key), end = place + ACCOUNT_WAYS; place < end; place++) {
        if (accounts->keys[place] == key && accounts->items[place] != NULL)
            return accounts->items[place];
    }
    return NULL;
}

struct account *accounts_find(struct accounts *accounts, uint64_t key)
{
    struct account *account = look_up(accounts, key);
    return account ? account_ref(account) : NULL;
}

static uint64_t weight_of(const struct account *account)
{
    return account ? account->inherited + account->counts.time + WEIGHT_OF_CALL * account->counts.calls : 0;
}

static unsigned lightest_among(const struct accounts *accounts, unsigned first, unsigned count)
{
    unsigned lightest = first;
    for (unsigned place = first + 1; place < first + count; place++) {
        if (weight_of(accounts->items[place]) < weight_of(accounts->items[lightest]))
            lightest = place;
    }
    return lightest;
}

/* Returns the one that was there. */
static struct account *put_at(struct accounts *accounts, unsigned place, struct account *account)
{
    struct account *before = accounts->items[place];
    accounts->items[place] = account;
    accounts->keys[place] = account->key;
    return before;
}

static void admit(struct accounts *accounts, struct account *account)
{
    unsigned first = first_place(account->key);
    struct account *ousted =
        put_at(accounts, lightest_among(accounts, first, OPEN_WAYS), account_ref(account));
    account->is_listed = true;
    account->inherited = weight_of(ousted);
    if (ousted == NULL)
        return;
    ousted->inherited = 0;
    unsigned refuge = lightest_among(accounts, first + OPEN_WAYS, ACCOUNT_WAYS - OPEN_WAYS);
    if (weight_of(ousted) > weight_of(accounts->items[refuge]))
        ousted = put_at(accounts, refuge, ousted);
    if (ousted != NULL)
        ousted->is_listed = false;
    account_unref(ousted);
}

void accounts_count(struct accounts *accounts, struct account *account, const struct account_counts *more)
{
    struct account *listed = account->is_listed ? account : look_up(accounts, account->key);
    if (listed == NULL)
        admit(accounts, account);
    account_counts_add(&(listed ? listed : account)->counts, more);
}
