#include "util/intern.h"

#include <pthread.h>
#include <stdlib.h>

#include "util/hash.h"

enum {
    FIRST_BUCKET_COUNT = 256
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct interned **buckets; /* all under lock */
static size_t bucket_count;
static size_t string_count;

static struct interned **bucket_of(uint64_t hash)
{
    return &buckets[hash & (bucket_count - 1)];
}

static void list(struct interned *string)
{
    struct interned **bucket = bucket_of(string->hash);
    string->next = *bucket;
    *bucket = string;
}

static void grow(void)
{
    struct interned **old = buckets;
    size_t old_count = bucket_count;
    bucket_count = old_count ? 2 * old_count : FIRST_BUCKET_COUNT;
    buckets = xcalloc(bucket_count, sizeof(struct interned *));
    for (size_t i = 0; i < old_count; i++) {
        for (struct interned *string = old[i], *next; string != NULL; string = next) {
            next = string->next;
            list(string);
        }
    }
    free(old);
}

struct interned *interned_alone(size_t size)
{
    struct interned *string = xmalloc(sizeof *string + size);
    *string = (struct interned){.references = 1, .size = (uint32_t)size};
    return string;
}

const struct interned *intern(struct bytes bytes)
{
    uint64_t hash = hash_bytes(bytes.data, bytes.size);
    pthread_mutex_lock(&lock);
    if (string_count == bucket_count)
        grow();
    struct interned *string = *bucket_of(hash);
    while (string != NULL &&
           (string->hash != hash || !bytes_equal((struct bytes){string->data, string->size}, bytes)))
        string = string->next;
    if (string != NULL) {
        interned_ref(string);
    } else {
        string = interned_alone(bytes.size);
        memcpy(string->data, bytes.data, bytes.size);
        string->hash = hash;
        string->listed = true;
        list(string);
        string_count++;
    }
    pthread_mutex_unlock(&lock);
    return string;
}

const struct interned *interned_ref(const struct interned *string)
{
    if (string != NULL)
        atomic_fetch_add_explicit(&((struct interned *)string)->references, 1, memory_order_relaxed);
    return string;
}

/* The last reference goes under the lock, or intern could find a string that is about to be freed. */
static bool drop_last_listed(struct interned *string)
{
    pthread_mutex_lock(&lock);
    bool last = atomic_fetch_sub(&string->references, 1) == 1;
    if (last) {
        struct interned **link = bucket_of(string->hash);
        while (*link != string)
            link = &(*link)->next;
        *link = string->next;
        string_count--;
    }
    pthread_mutex_unlock(&lock);
    return last;
}

void interned_unref(const struct interned *shared)
{
    struct interned *string = (struct interned *)shared;
    if (string == NULL)
        return;
    uint32_t references = atomic_load_explicit(&string->references, memory_order_acquire);
    while (references > 1) {
        if (atomic_compare_exchange_weak(&string->references, &references, references - 1))
            return;
    }
    if (!string->listed || drop_last_listed(string))
        free(string);
}
