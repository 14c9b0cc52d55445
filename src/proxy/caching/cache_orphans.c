/* Writes whose connection was lost or closed before the answer. Their backend may still commit, so they keep
 * their slots until a probe of the catalog finds that it has gone. */
#include <stdlib.h>

#include "caching.h"
#include "upkeep/errand.h"

/* Another entry with that name of a database may lead to another server, which never had the backend. */
#define HEARSAY_DELAY SECONDS(5)
/* For a backend that never learns that its connection is gone. */
#define MAX_PATIENCE SECONDS(300)

enum {
    MAX_ASKED = 256
};

struct orphan {
    struct list link;
    struct slot_set slots;
    uintptr_t entry; /* only ever compared */
    uint32_t realm;
    uint32_t pid;
    uint64_t lost_at;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list orphans = {&orphans, &orphans}; /* under lock; the oldest first */

void orphans_add(const struct server *server, const struct slot_set *slots)
{
    const struct database *database = server_pool(server)->key.database;
    struct orphan *orphan = xmalloc(sizeof *orphan);
    *orphan = (struct orphan){.slots = *slots,
                              .entry = (uintptr_t)database,
                              .realm = database->target_hash,
                              .pid = server->pid,
                              .lost_at = worker_now()};
    slot_set_hold(&orphan->slots);
    pthread_mutex_lock(&lock);
    list_append(&orphans, &orphan->link);
    pthread_mutex_unlock(&lock);
}

static void release(struct orphan *orphan)
{
    list_remove(&orphan->link);
    slot_set_release(&orphan->slots, clock_read());
    free(orphan);
}

static bool can_tell_of(const struct server *server, const struct orphan *orphan)
{
    const struct database *database = server_pool(server)->key.database;
    return orphan->realm == database->target_hash &&
           (orphan->entry == (uintptr_t)database ||
            clock_expired(worker_now(), orphan->lost_at, HEARSAY_DELAY));
}

static void take_gone(struct server *server, struct bytes row)
{
    char *text = row_first_text(row);
    unsigned long pid = strtoul(text, NULL, 10);
    free(text);
    pthread_mutex_lock(&lock);
    list_each_safe(link, &orphans) {
        struct orphan *orphan = CONTAINER_OF(link, struct orphan, link);
        if (orphan->pid == pid && can_tell_of(server, orphan))
            release(orphan);
    }
    pthread_mutex_unlock(&lock);
}

void orphans_ask(struct server *server)
{
    static const struct row_taker gone = {take_gone};
    struct buffer pids = {0};
    unsigned count = 0;
    pthread_mutex_lock(&lock);
    for (struct list *link = orphans.next; link != &orphans && count < MAX_ASKED; link = link->next) {
        const struct orphan *orphan = CONTAINER_OF(link, struct orphan, link);
        if (can_tell_of(server, orphan))
            buffer_printf(&pids, "%s%u", count++ > 0 ? "," : "", orphan->pid);
    }
    pthread_mutex_unlock(&lock);
    if (count == 0)
        return;
    char *sql = xasprintf("SELECT pid FROM unnest('{%s}'::int8[]) pid "
                          "EXCEPT SELECT pid FROM pg_stat_get_activity(NULL)",
                          buffer_string(&pids));
    errand_query(server, sql, &gone);
    free(sql);
    buffer_free(&pids);
}

void orphans_sweep(uint64_t now)
{
    pthread_mutex_lock(&lock);
    list_each_safe(link, &orphans) {
        struct orphan *orphan = CONTAINER_OF(link, struct orphan, link);
        if (!clock_expired(now, orphan->lost_at, MAX_PATIENCE))
            break;
        release(orphan);
    }
    pthread_mutex_unlock(&lock);
}
