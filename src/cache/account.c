#include "cache/account.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct cache_account *accounts; /* under lock */

struct cache_account *cache_account_named(const char *name, unsigned threads)
{
    struct cache_account *account;
    pthread_mutex_lock(&lock);
    HASH_FIND_STR(accounts, name, account);
    if (account == NULL) {
        account = xcalloc_aligned(_Alignof(struct cache_account),
                                  sizeof *account + threads * sizeof *account->outcomes);
        account->name = xstrdup(name);
        account->threads = threads;
        HASH_ADD_STR(accounts, name, account);
    }
    pthread_mutex_unlock(&lock);
    return account;
}

static void add_figures(struct cache_figures *sum, const struct cache_account *account)
{
    sum->entries += account->entries;
    sum->bytes += account->bytes;
    sum->evictions += account->evictions;
    for (unsigned thread = 0; thread < account->threads; thread++) {
        for (int i = 0; i < CACHE_OUTCOMES; i++)
            sum->outcomes[i] += account->outcomes[thread].of[i];
    }
}

struct cache_figures cache_account_figures(const struct cache_account *account)
{
    struct cache_figures figures = {0};
    if (account != NULL)
        add_figures(&figures, account);
    return figures;
}

struct cache_figures cache_total_figures(void)
{
    struct cache_figures sum = {0};
    pthread_mutex_lock(&lock);
    for (const struct cache_account *account = accounts; account != NULL; account = account->hh.next)
        add_figures(&sum, account);
    pthread_mutex_unlock(&lock);
    return sum;
}
