#include "judge.h"

enum {
    HISTORY_SIZE = 1 << 18,
    HISTORY_WAYS = 4,
};

/* Their pages stay untouched until they are needed. */
static struct history *tables[MAX_WORKERS];
static _Thread_local uint32_t use_count;

uint32_t history_slot(const struct history *history)
{
    return (uint32_t)(history - tables[worker_index]) + 1;
}

struct history *history_at(uint32_t slot)
{
    return slot ? &tables[worker_index][slot - 1] : NULL;
}

static struct trust *trust_for(const struct client *client)
{
    /* A session's server is reset when the session ends, so only its text is of interest. */
    return client->mode == POOL_SESSION ? NULL : &client_database(client)->trust;
}

static struct hash128 key_of(const struct trust *trust, struct sql_dialect dialect,
                             struct hash128 fingerprint)
{
    uint32_t bits;
    _Static_assert(sizeof bits == sizeof dialect, "the dialect is part of the key");
    memcpy(&bits, &dialect, sizeof bits);
    return (struct hash128){fingerprint.low ^ (uintptr_t)trust * UINT64_C(0x9e3779b97f4a7c15),
                            fingerprint.high ^ bits};
}

static struct history *ways_for(struct history *table, struct hash128 key)
{
    return &table[(key.low >> 32) % (HISTORY_SIZE / HISTORY_WAYS) * HISTORY_WAYS];
}

static struct history *look_up(struct history *table, struct hash128 key)
{
    struct history *ways = ways_for(table, key);
    for (struct history *way = ways; way < ways + HISTORY_WAYS; way++) {
        if (way->key.low == key.low && way->key.high == key.high)
            return way;
    }
    return NULL;
}

const struct history *history_on(unsigned worker, const struct trust *trust, struct sql_dialect dialect,
                                 struct hash128 fingerprint)
{
    return tables[worker] ? look_up(tables[worker], key_of(trust, dialect, fingerprint)) : NULL;
}

static struct history *find_history(const struct client *client, struct hash128 fingerprint)
{
    if (tables[worker_index] == NULL)
        tables[worker_index] = xcalloc(HISTORY_SIZE, sizeof(struct history));
    struct hash128 key = key_of(trust_for(client), client->dialect, fingerprint);
    struct history *found = look_up(tables[worker_index], key);
    if (found != NULL)
        return found;
    struct history *ways = ways_for(tables[worker_index], key), *stalest = ways;
    for (struct history *way = ways; way < ways + HISTORY_WAYS; way++) {
        if (use_count - way->last_used > use_count - stalest->last_used)
            stalest = way;
    }
    *stalest = (struct history){.key = key, .first_run_at = clock_read(), .catalog_serial = UINT32_MAX};
    return stalest;
}

static uint32_t judge_by_catalog(const struct client *client, struct bytes text, struct sql_verdict *verdict)
{
    uint32_t serial = 0;
    struct sql_catalog *catalog = trust_for(client) ? trust_catalog(trust_for(client), &serial) : NULL;
    sql_judge(text, client->dialect, catalog, verdict);
    sql_catalog_unref(catalog);
    return serial;
}

void judge_thoroughly(const struct client *client, struct bytes text, struct sql_verdict *verdict)
{
    judge_by_catalog(client, text, verdict);
}

struct judgement judge(struct client *client, struct bytes text, const struct sql_shape *shape)
{
    struct trust *trust = trust_for(client);
    struct history *history = find_history(client, shape->fingerprint);
    history->last_used = ++use_count;
    /* So an operator who has mended a slow statement can have it share again at once. */
    if (history->configuration != (uint8_t)registry.configurations) {
        history->configuration = (uint8_t)registry.configurations;
        standing_forgive(&history->standing);
    }
    /* Read before the serial, so that a newer catalog is never paired with an older verdict. */
    uint64_t verified_at = trust ? trust->verified_at : 0;
    if (history->catalog_serial != (trust ? trust->serial : 0)) {
        struct sql_verdict verdict;
        history->catalog_serial = judge_by_catalog(client, text, &verdict);
        history->effects = verdict.effects;
        history->refused_by_replica = false;
        sql_verdict_free(&verdict);
    }

    struct judgement judgement = {history->effects, history->effects, true, history};
    if (trust != NULL && (history->effects & SQL_NEEDS_CATALOG) &&
        !trust_covers(trust, verified_at, history->first_run_at, worker_now())) {
        judgement.trusted = false;
        judgement.effects |= SQL_ANYTHING;
    }
    return judgement;
}
