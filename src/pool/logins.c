/* What a pool remembers of its logins to the server: with what, to which host, and why they fail. */
#include <stdlib.h>

#include "pool/pool.h"

#define FIRST_RETRY_PAUSE MILLISECONDS(100)

_Static_assert(CONFIG_MAX_HOSTS <= 64, "a set of hosts is one word");

void pool_learn_secret(struct pool *pool, const struct learnt_secret *secret)
{
    pool = pool->home;
    pthread_mutex_lock(&pool->lock);
    char *known = pool->secret.text;
    bool changed = false;
    if (secret->at >= pool->secret.at) {
        changed = known == NULL || strcmp(known, secret->text) != 0;
        pool->secret = *secret;
        pool->secret.text = changed ? xstrdup(secret->text) : known;
        if (changed)
            free_secret(known);
    }
    pthread_mutex_unlock(&pool->lock);
    if (changed)
        pool_retry_with_branches(pool);
}

struct learnt_secret pool_secret(struct pool *pool)
{
    pool = pool->home;
    pthread_mutex_lock(&pool->lock);
    struct learnt_secret secret = pool->secret;
    secret.text = xstrdup(secret.text);
    pthread_mutex_unlock(&pool->lock);
    return secret;
}

unsigned pool_choose_host(struct pool *pool, uint64_t tried, uint64_t now)
{
    const struct config_database *entry = pool->key.database->entry;
    unsigned count = (unsigned)entry->hosts.count;
    if (count <= 1)
        return 0;
    uint64_t all = UINT64_MAX >> (64 - count);
    pthread_mutex_lock(&pool->lock);
    if (now >= pool->avoided_until)
        pool->avoided_hosts = 0;
    uint64_t skipped = (all & ~(tried | pool->avoided_hosts)) != 0 ? tried | pool->avoided_hosts : tried;
    unsigned index = pool->next_host % count;
    for (unsigned i = 0; i < count && (skipped >> index & 1); i++)
        index = (index + 1) % count;
    pool->next_host = index + (entry->load_balance_hosts == BALANCE_ROUND_ROBIN);
    pthread_mutex_unlock(&pool->lock);
    return index;
}

void pool_avoid_host(struct pool *pool, unsigned index, uint64_t now)
{
    pthread_mutex_lock(&pool->lock);
    if (pool->avoided_hosts == 0)
        pool->avoided_until = now + configured()->server_login_retry;
    pool->avoided_hosts |= UINT64_C(1) << index;
    pthread_mutex_unlock(&pool->lock);
}

void pool_forget_failure(struct pool *pool)
{
    pool->shunned_until = 0;
    pthread_mutex_lock(&pool->lock);
    free(pool->failure.error);
    pool->failure = (struct pool_failure){0};
    pthread_mutex_unlock(&pool->lock);
}

void pool_login_failed(struct pool *pool, const struct error *error, uint64_t now)
{
    struct pool_failure *failure = &pool->failure;
    pthread_mutex_lock(&pool->lock);
    free(failure->error);
    failure->error = error_copy(error);
    /* A server that is starting or stopping may well answer in a moment. */
    failure->definite = !error_is(error, SQLSTATE_CONNECTION_FAILURE) &&
                        !error_is(error, SQLSTATE_CANNOT_CONNECT_NOW) &&
                        !error_is(error, SQLSTATE_ADMIN_SHUTDOWN);
    if (failure->count == 0)
        failure->first_at = now;
    failure->last_at = now;
    /* Attempts that ran side by side count as one. */
    if (now >= failure->retry_at) {
        uint64_t pause = FIRST_RETRY_PAUSE << (failure->count < 20 ? failure->count : 20);
        failure->retry_at =
            now + (pause < configured()->server_login_retry ? pause : configured()->server_login_retry);
        failure->count++;
    }
    pool->spares_wanted = 0;
    if (pool_size_in_use(pool) == pool->seats[SEAT_LOGIN])
        pool->shunned_until = failure->retry_at;
    pthread_mutex_unlock(&pool->lock);
}

void pool_retry_now(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->failure.retry_at = pool->avoided_until = 0;
    pool->ask_again_at = 0;
    pthread_mutex_unlock(&pool->lock);
}

void pool_retry_with_branches(struct pool *home)
{
    for (struct pool *pool = home; pool != NULL; pool = pool->next_branch) {
        pool->shunned_until = 0;
        pool_retry_now(pool);
    }
}

struct error *pool_failure(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    struct error *error = pool->failure.error ? error_copy(pool->failure.error) : NULL;
    pthread_mutex_unlock(&pool->lock);
    return error;
}
