#include "rule_hits.h"

#include <stdalign.h>
#include <stdlib.h>

#include "config/rules.h"
#include "snapshot.h"

enum {
    LANES = 64,
    LINE_SIZE = 64,
};

/* Each thread counts in a cache line of its own. */
struct rule_hits {
    struct {
        alignas(LINE_SIZE) _Atomic uint64_t count;
    } lanes[LANES];
    atomic_uint references;
};

struct rule_hits *rule_hits_share(struct rule_hits *earlier)
{
    struct rule_hits *hits = earlier != NULL ? earlier : xcalloc_aligned(LINE_SIZE, sizeof *hits);
    add_reference(&hits->references);
    return hits;
}

void rule_hits_release(struct rule_hits *hits)
{
    if (hits != NULL && drop_reference(&hits->references))
        free(hits);
}

void rule_count_hit(const struct config_rule *rule)
{
    static atomic_uint threads;
    static _Thread_local unsigned number;
    if (number == 0)
        number = ++threads;
    atomic_fetch_add_explicit(&rule->hits->lanes[number % LANES].count, 1, memory_order_relaxed);
}

uint64_t rule_hit_count(const struct config_rule *rule)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < LANES; i++)
        sum += atomic_load_explicit(&rule->hits->lanes[i].count, memory_order_relaxed);
    return sum;
}
