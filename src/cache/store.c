/* An entry starts on probation, and is protected once it is asked for again. Evictions come from probation
 * while that has over a tenth of the memory, so a scan displaces only itself. A bucket remembers the last key
 * that it lost from probation, and protects that at once if it returns. Protected entries get second chances,
 * so a hit on one moves nothing. */
#include "cache/store.h"

#include <pthread.h>
#include <stdlib.h>

#include "util/clock.h"
#include "util/list.h"

enum {
    SHARDS = 64,
    FIRST_BUCKET_COUNT = 16,
    PROBATION_SHARE = 10,
    MAX_SECOND_CHANCES = 64, /* in one eviction */
    SWEPT_BUCKETS = 32,      /* of each shard, in one sweep */
    SWEPT_EXCESS = 2 << 20,
    /* What the allocator adds to a block, and an entry's part of the buckets. */
    BLOCK_OVERHEAD = 16,
    ENTRY_OVERHEAD = BLOCK_OVERHEAD + 48,
};

enum queue {
    PROBATION,
    PROTECTED,
    QUEUES,
};

struct entry {
    uint64_t hash;
    struct list link; /* in its queue, the oldest first */
    struct cache_account *account;
    struct cache_result *result; /* it has this, a fetch or both */
    struct cache_result *fetch;  /* not a reference */
    uint32_t key_size;
    uint8_t queue;
    bool was_used; /* since its last second chance */
    char key[];
};

/* Open addressing, with a part of the hash beside each entry: a miss, and growing, then touch no entry, each
 * of which would be a wait for memory. At most half of the buckets are in use. */
struct bucket {
    struct entry *entry;
    uint32_t tag;
    uint32_t lost_tag;
};

static struct shard {
    _Alignas(64) pthread_mutex_t lock; /* guards the shard and its entries */
    struct bucket *buckets;
    size_t bucket_count;
    size_t entry_count;
    size_t next_swept;
    struct list queues[QUEUES];
    _Atomic uint64_t sizes[QUEUES]; /* also read without the lock */
} shards[SHARDS];

static _Atomic uint64_t total_sizes[QUEUES];

/* Accounting */

static uint64_t cost_of_result(const struct cache_result *result)
{
    return sizeof *result + result->slot_count * sizeof *result->slots + result->reply.size +
           2 * (size_t)BLOCK_OVERHEAD;
}

static uint64_t cost_of_key(size_t key_size)
{
    return sizeof(struct entry) + key_size + ENTRY_OVERHEAD;
}

static uint64_t cost_of(const struct entry *entry)
{
    return cost_of_key(entry->key_size) + (entry->result ? cost_of_result(entry->result) : 0);
}

/* A negated change takes away. */
static void charge(struct shard *shard, const struct entry *entry, uint64_t change)
{
    _Atomic uint64_t *size = &shard->sizes[entry->queue];
    atomic_store_explicit(size, atomic_load_explicit(size, memory_order_relaxed) + change,
                          memory_order_relaxed);
    total_sizes[entry->queue] += change;
    entry->account->bytes += change;
}

/* Entries; the caller holds the lock */

static uint32_t tag_of(uint64_t hash)
{
    return (uint32_t)(hash / SHARDS);
}

/* Positions wrap around. An entry's first choice is that of its tag. */
static struct bucket *bucket_at(const struct shard *shard, uint32_t position)
{
    return &shard->buckets[position & (shard->bucket_count - 1)];
}

static void put_in_bucket(const struct shard *shard, struct entry *entry, uint32_t tag)
{
    uint32_t position = tag;
    while (bucket_at(shard, position)->entry != NULL)
        position++;
    bucket_at(shard, position)->entry = entry;
    bucket_at(shard, position)->tag = tag;
}

/* Those behind it move up, unless that would put them before their first choice. */
static void take_from_bucket(const struct shard *shard, const struct entry *entry)
{
    uint32_t gap = tag_of(entry->hash);
    while (bucket_at(shard, gap)->entry != entry)
        gap++;
    for (uint32_t position = gap + 1; bucket_at(shard, position)->entry != NULL; position++) {
        const struct bucket *later = bucket_at(shard, position);
        if (((position - later->tag) & (shard->bucket_count - 1)) >= position - gap) {
            bucket_at(shard, gap)->entry = later->entry;
            bucket_at(shard, gap)->tag = later->tag;
            gap = position;
        }
    }
    bucket_at(shard, gap)->entry = NULL;
}

static void grow(struct shard *shard)
{
    struct bucket *old = shard->buckets;
    size_t old_count = shard->bucket_count;
    shard->bucket_count = old_count ? 2 * old_count : FIRST_BUCKET_COUNT;
    shard->buckets = xcalloc(shard->bucket_count, sizeof *shard->buckets);
    for (size_t i = 0; i < old_count; i++) {
        if (old[i].entry != NULL)
            put_in_bucket(shard, old[i].entry, old[i].tag);
    }
    free(old);
}

static struct entry *find(const struct shard *shard, uint64_t hash, struct bytes key)
{
    for (uint32_t position = tag_of(hash); shard->entry_count > 0; position++) {
        const struct bucket *bucket = bucket_at(shard, position);
        struct entry *entry = bucket->entry;
        if (entry == NULL ||
            (bucket->tag == tag_of(hash) && bytes_equal((struct bytes){entry->key, entry->key_size}, key)))
            return entry;
    }
    return NULL;
}

static struct entry *add(struct shard *shard, uint64_t hash, const struct cache_question *question)
{
    if (2 * shard->entry_count++ == shard->bucket_count)
        grow(shard);
    struct entry *entry = xmalloc(sizeof *entry + question->key.size);
    *entry = (struct entry){
        .hash = hash,
        .account = question->account,
        .key_size = (uint32_t)question->key.size,
        .queue = bucket_at(shard, tag_of(hash))->lost_tag == tag_of(hash) ? PROTECTED : PROBATION,
    };
    memcpy(entry->key, question->key.data, question->key.size);
    put_in_bucket(shard, entry, tag_of(hash));
    list_append(&shard->queues[entry->queue], &entry->link);
    charge(shard, entry, cost_of(entry));
    return entry;
}

static void protect(struct shard *shard, struct entry *entry)
{
    if (entry->queue == PROBATION) {
        charge(shard, entry, -cost_of(entry));
        entry->queue = PROTECTED;
        charge(shard, entry, cost_of(entry));
    }
    list_remove(&entry->link);
    list_append(&shard->queues[PROTECTED], &entry->link);
    entry->was_used = false;
}

static void note_use(struct shard *shard, struct entry *entry)
{
    if (entry->queue == PROBATION)
        protect(shard, entry);
    else
        entry->was_used = true;
}

static struct cache_result *result_ref(struct cache_result *result)
{
    atomic_fetch_add_explicit(&result->references, 1, memory_order_relaxed);
    return result;
}

void cache_result_unref(struct cache_result *result)
{
    if (result != NULL && atomic_fetch_sub(&result->references, 1) == 1) {
        free((char *)result->reply.data);
        free(result);
    }
}

static void drop_result(struct shard *shard, struct entry *entry)
{
    if (entry->result == NULL)
        return;
    charge(shard, entry, -cost_of_result(entry->result));
    entry->account->entries -= entry->result->state == RESULT_FILLED;
    cache_result_unref(entry->result);
    entry->result = NULL;
}

/* It goes on for those who wait for it, but will not be kept. */
static void disown_fetch(struct entry *entry)
{
    if (entry->fetch != NULL)
        entry->fetch->entry = NULL;
    entry->fetch = NULL;
}

static void remove_entry(struct shard *shard, struct entry *entry)
{
    drop_result(shard, entry);
    disown_fetch(entry);
    charge(shard, entry, -cost_of(entry));
    take_from_bucket(shard, entry);
    list_remove(&entry->link);
    shard->entry_count--;
    free(entry);
}

__attribute__((constructor)) static void prepare_shards(void)
{
    for (struct shard *shard = shards; shard < shards + SHARDS; shard++) {
        pthread_mutex_init(&shard->lock, NULL);
        for (int queue = 0; queue < QUEUES; queue++)
            list_init(&shard->queues[queue]);
    }
}

/* Eviction */

/* Returns how much it freed. */
static uint64_t evict_from(struct shard *shard, enum queue queue)
{
    pthread_mutex_lock(&shard->lock);
    struct entry *entry = list_first(&shard->queues[queue], struct entry, link);
    for (int i = 0; i < MAX_SECOND_CHANCES && entry != NULL && entry->was_used; i++) {
        protect(shard, entry);
        entry = list_first(&shard->queues[queue], struct entry, link);
    }
    uint64_t freed = entry ? cost_of(entry) : 0;
    if (entry != NULL) {
        if (queue == PROBATION)
            bucket_at(shard, tag_of(entry->hash))->lost_tag = tag_of(entry->hash);
        entry->account->evictions++;
        remove_entry(shard, entry);
    }
    pthread_mutex_unlock(&shard->lock);
    return freed;
}

/* Each caller frees about as much as it has added, so that a lowered limit holds nobody up. Taking from the
 * fuller of two shards keeps their queues about equally long. */
static void make_room(uint64_t limit, uint64_t enough)
{
    static _Thread_local unsigned turn;
    uint64_t freed = 0;
    for (unsigned vain = 0; vain < SHARDS && freed < enough;) {
        uint64_t on_probation = total_sizes[PROBATION];
        if (on_probation + total_sizes[PROTECTED] <= limit)
            return;
        enum queue queue = on_probation > limit / PROBATION_SHARE ? PROBATION : PROTECTED;
        turn++;
        struct shard *one = &shards[turn % SHARDS], *other = &shards[(turn + turn / SHARDS) % SHARDS];
        uint64_t more = evict_from(one->sizes[queue] >= other->sizes[queue] ? one : other, queue);
        vain = more > 0 ? 0 : vain + 1;
        freed += more;
    }
}

/* Asking */

static bool is_usable(uint64_t as_of, const struct cache_question *question)
{
    return as_of > question->changed_at && clock_since(question->now, as_of) < question->ttl + question->swr;
}

static struct cache_result *begin_fetch(struct entry *entry, const struct cache_question *question)
{
    size_t slots_size = question->slots->count * sizeof *question->slots->slots;
    struct cache_result *fetch = xmalloc(sizeof *fetch + slots_size);
    *fetch = (struct cache_result){
        .references = 1,
        .asked_at = question->now,
        .lifetime = question->ttl + question->swr,
        .unproven_at = question->proven_until > question->now ? 0 : question->now,
        .entry = entry,
        .shard = entry->hash % SHARDS,
        .slot_count = question->slots->count,
    };
    memcpy(fetch->slots, question->slots->slots, slots_size);
    disown_fetch(entry);
    return entry->fetch = fetch;
}

static struct cache_answer answer_from(struct shard *shard, struct entry *entry,
                                       const struct cache_question *question)
{
    struct cache_result *result = entry->result, *fetch = entry->fetch;
    struct cache_answer answer = {0};
    bool is_being_fetched = fetch != NULL && is_usable(fetch->asked_at, question);
    note_use(shard, entry);
    if (result != NULL && is_usable(result->as_of, question)) {
        if (result->state != RESULT_FILLED || result->unproven_at >= question->proven_until)
            return answer;
        answer.result = result_ref(result);
        answer.is_stale = clock_since(question->now, result->as_of) >= question->ttl;
        if (answer.is_stale && question->may_refresh && !is_being_fetched)
            answer.fetch = begin_fetch(entry, question);
    } else if (is_being_fetched && question->may_wait) {
        fetch->has_waiters = true;
        answer.awaited = result_ref(fetch);
    } else if (!is_being_fetched && question->changed_at != SLOT_HELD) {
        drop_result(shard, entry);
        answer.fetch = begin_fetch(entry, question);
    }
    return answer;
}

struct cache_answer cache_ask(const struct cache_question *question)
{
    uint64_t hash = hash_bytes(question->key.data, question->key.size);
    struct shard *shard = &shards[hash % SHARDS];
    struct cache_answer answer = {0};
    pthread_mutex_lock(&shard->lock);
    struct entry *entry = find(shard, hash, question->key);
    if (entry != NULL)
        answer = answer_from(shard, entry, question);
    else if (question->changed_at != SLOT_HELD)
        answer.fetch = begin_fetch(add(shard, hash, question), question);
    pthread_mutex_unlock(&shard->lock);
    if (entry == NULL)
        make_room(question->limit, cost_of_key(question->key.size));
    return answer;
}

static bool is_alive(const struct cache_result *result, uint64_t now)
{
    return clock_since(now, result->as_of) < result->lifetime &&
           result->as_of > slots_changed_at(result->slots, result->slot_count);
}

/* An abandoned refresh leaves the old result in place. */
static void conclude_fetch(struct shard *shard, struct entry *entry, bool is_kept)
{
    struct cache_result *fetch = entry->fetch;
    disown_fetch(entry);
    if (fetch->state != RESULT_ABANDONED)
        drop_result(shard, entry);
    if (is_kept) {
        entry->result = result_ref(fetch);
        entry->account->entries += fetch->state == RESULT_FILLED;
        charge(shard, entry, cost_of_result(fetch));
    } else if (entry->result == NULL) {
        remove_entry(shard, entry);
    }
}

bool cache_settle(struct cache_result *fetch, const struct cache_settlement *settlement)
{
    struct shard *shard = &shards[fetch->shard];
    enum result_state state = settlement->state;
    if (state == RESULT_FILLED)
        fetch->reply =
            (struct bytes){xmemdup(settlement->reply.data, settlement->reply.size), settlement->reply.size};
    fetch->as_of = settlement->as_of;
    fetch->settled_at = settlement->now;
    uint64_t cost = cost_of_result(fetch);
    bool is_kept = (state == RESULT_FILLED || state == RESULT_UNFIT) && cost <= settlement->limit &&
                   is_alive(fetch, settlement->now);

    pthread_mutex_lock(&shard->lock);
    fetch->state = state;
    bool has_waiters = fetch->has_waiters;
    if (fetch->entry != NULL)
        conclude_fetch(shard, fetch->entry, is_kept);
    pthread_mutex_unlock(&shard->lock);
    cache_result_unref(fetch);
    make_room(settlement->limit, cost);
    return has_waiters;
}

/* Sweeping */

/* Returns where to go on, or 0 after the last bucket. */
static size_t sweep_buckets(struct shard *shard, size_t index, uint64_t now)
{
    pthread_mutex_lock(&shard->lock);
    for (size_t end = index + SWEPT_BUCKETS; index < end && index < shard->bucket_count;) {
        struct entry *entry = shard->buckets[index].entry;
        if (entry != NULL && entry->result != NULL && !is_alive(entry->result, now))
            drop_result(shard, entry);
        /* Another may move up into its bucket. */
        if (entry != NULL && entry->result == NULL && entry->fetch == NULL)
            remove_entry(shard, entry);
        else
            index++;
    }
    index = index < shard->bucket_count ? index : 0;
    pthread_mutex_unlock(&shard->lock);
    return index;
}

void cache_sweep(uint64_t now, uint64_t limit)
{
    for (struct shard *shard = shards; shard < shards + SHARDS; shard++)
        shard->next_swept = sweep_buckets(shard, shard->next_swept, now);
    make_room(limit, SWEPT_EXCESS);
}

void cache_empty(void)
{
    make_room(0, UINT64_MAX);
}

void cache_purge(uint64_t now)
{
    for (struct shard *shard = shards; shard < shards + SHARDS; shard++) {
        for (size_t index = 0; (index = sweep_buckets(shard, index, now)) != 0;)
            continue;
    }
}
