#include "pool/trust.h"

#include <stdlib.h>

#include "util/alloc.h"
#include "util/clock.h"

#define PROBE_INTERVAL SECONDS(1)
#define MAX_AGE SECONDS(2)
#define MIN_PAUSE MILLISECONDS(10)
#define MAX_PAUSE MILLISECONDS(500)
#define PAUSE_AFTER_FAILURE SECONDS(1)

/* Between refreshes, a connection rests this many times as long as the last one took. */
enum {
    PAUSE_FACTOR = 5
};

void trust_init(struct trust *trust)
{
    *trust = (struct trust){0};
    pthread_mutex_init(&trust->lock, NULL);
}

static void forget(struct trust *trust)
{
    sql_catalog_unref(trust->catalog);
    settings_unref(trust->hints.names);
    free(trust->probe);
}

void trust_destroy(struct trust *trust)
{
    forget(trust);
    pthread_mutex_destroy(&trust->lock);
}

bool trust_covers(struct trust *trust, uint64_t verified_at, uint64_t first_seen_at, uint64_t now)
{
    uint64_t age = clock_since(now, verified_at);
    bool covers = first_seen_at < verified_at && age < MAX_AGE;
    if (!trust->wanted && (!covers || (age >= PROBE_INTERVAL && !trust->refreshing)))
        trust->wanted = true;
    return covers;
}

struct sql_catalog *trust_catalog(struct trust *trust, uint32_t *serial)
{
    pthread_mutex_lock(&trust->lock);
    struct sql_catalog *catalog = sql_catalog_ref(trust->catalog);
    *serial = trust->serial;
    pthread_mutex_unlock(&trust->lock);
    return catalog;
}

struct name_hints trust_hints(struct trust *trust)
{
    pthread_mutex_lock(&trust->lock);
    struct name_hints hints = {settings_ref(trust->hints.names), trust->hints.xmin};
    pthread_mutex_unlock(&trust->lock);
    return hints;
}

void trust_void(struct trust *trust)
{
    pthread_mutex_lock(&trust->lock);
    trust->voided_at = clock_read();
    trust->verified_at = 0;
    pthread_mutex_unlock(&trust->lock);
}

bool trust_refresh_due(struct trust *trust, uint64_t now)
{
    return trust->wanted && now >= trust->next_refresh_at && !trust->refreshing;
}

bool trust_begin_refresh(struct trust *trust, uint64_t now)
{
    if (!trust_refresh_due(trust, now) || atomic_exchange(&trust->refreshing, true))
        return false;
    trust->wanted = false;
    return true;
}

bool trust_probe_agrees(struct trust *trust, const char *probe)
{
    pthread_mutex_lock(&trust->lock);
    bool agrees = trust->probe != NULL && strcmp(trust->probe, probe) == 0;
    if (!agrees)
        trust->verified_at = 0;
    pthread_mutex_unlock(&trust->lock);
    return agrees;
}

void trust_replace(struct trust *trust, const char *probe, struct sql_catalog *catalog,
                   struct name_hints hints)
{
    static _Atomic uint32_t last_serial;
    pthread_mutex_lock(&trust->lock);
    forget(trust);
    trust->catalog = catalog;
    trust->hints = hints;
    trust->probe = xstrdup(probe);
    trust->replaced_at = clock_read();
    trust->serial = ++last_serial;
    pthread_mutex_unlock(&trust->lock);
}

void trust_refreshed(struct trust *trust, uint64_t started_at)
{
    pthread_mutex_lock(&trust->lock);
    if (started_at > trust->voided_at)
        trust->verified_at = started_at;
    pthread_mutex_unlock(&trust->lock);

    uint64_t now = clock_read();
    uint64_t pause = MIN_PAUSE + PAUSE_FACTOR * (now - started_at);
    trust->next_refresh_at = now + (pause < MAX_PAUSE ? pause : MAX_PAUSE);
    trust->refreshing = false;
}

void trust_refresh_failed(struct trust *trust)
{
    trust->next_refresh_at = clock_read() + PAUSE_AFTER_FAILURE;
    trust->refreshing = false;
}
