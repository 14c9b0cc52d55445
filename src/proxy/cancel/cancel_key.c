#include "cancel_key.h"

#include <pthread.h>
#include <stdlib.h>

#include "util/random.h"
#include "wire/writer.h"

/* Between peers the layout is PgBouncer's, so that the two can be mixed. */
enum {
    PEER_LOW_BYTE = 1,
    PEER_HIGH_BYTE = 2,
    HOP_BYTE = 7,
    HOP_MASK = 3,
    /* As from PostgreSQL: a pid and 32 bytes. The part past the short key follows from it, and takes no room.
     */
    LONG_KEY_SIZE = 4 + 32,
    MAX_KEY_SIZE = 4 + 256,
    FIRST_BUCKET_COUNT = 256,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct client **buckets; /* these under lock */
static size_t bucket_count;
static size_t key_count;

uint8_t cancel_stretching_key[SHA256_SIZE];

__attribute__((constructor)) static void choose_stretching_key(void)
{
    random_bytes(cancel_stretching_key, sizeof cancel_stretching_key);
}

static struct bytes extension_of(const uint8_t key[CANCEL_KEY_SIZE], uint8_t space[SHA256_SIZE])
{
    crypto_hmac(cancel_stretching_key, (struct bytes){(const char *)key, CANCEL_KEY_SIZE}, space);
    return (struct bytes){(const char *)space, LONG_KEY_SIZE - CANCEL_KEY_SIZE};
}

/* Where the client with this key is linked, or would be. */
static struct client **place_of(const uint8_t key[CANCEL_KEY_SIZE])
{
    struct client **place = &buckets[hash_bytes(key, CANCEL_KEY_SIZE) % bucket_count];
    while (*place != NULL && !crypto_equal((*place)->cancel_key, key, CANCEL_KEY_SIZE))
        place = &(*place)->next_by_key;
    return place;
}

static void link_client(struct client *client)
{
    client->next_by_key = NULL;
    *place_of(client->cancel_key) = client;
}

static void make_room(void)
{
    if (key_count < 2 * bucket_count)
        return;
    struct client **old = buckets;
    size_t old_count = bucket_count;
    bucket_count = old_count ? 2 * old_count : FIRST_BUCKET_COUNT;
    buckets = xcalloc(bucket_count, sizeof(struct client *));
    for (size_t i = 0; i < old_count; i++) {
        for (struct client *client = old[i], *next; client != NULL; client = next) {
            next = client->next_by_key;
            link_client(client);
        }
    }
    free(old);
}

static bool enter(struct client *client)
{
    pthread_mutex_lock(&lock);
    make_room();
    bool is_free = *place_of(client->cancel_key) == NULL;
    if (is_free) {
        link_client(client);
        key_count++;
    }
    pthread_mutex_unlock(&lock);
    return is_free;
}

static void invent(uint8_t key[CANCEL_KEY_SIZE])
{
    int peer_id = configured()->peer_id;
    random_bytes(key, CANCEL_KEY_SIZE);
    /* The pid is positive, and clear of those that backends have. */
    key[0] = (key[0] & 0x3f) | 0x40;
    if (peer_id > 0) {
        key[PEER_LOW_BYTE] = (uint8_t)peer_id;
        key[PEER_HIGH_BYTE] = (uint8_t)(peer_id >> 8);
        key[HOP_BYTE] |= HOP_MASK;
    }
}

void cancel_key_issue(struct client *client)
{
    do
        invent(client->cancel_key);
    while (!enter(client));
    uint8_t space[SHA256_SIZE];
    struct buffer *out = client_output(client);
    size_t mark = message_begin(out, 'K');
    buffer_append(out, client->cancel_key, CANCEL_KEY_SIZE);
    if (client->long_key)
        buffer_append_bytes(out, extension_of(client->cancel_key, space));
    message_end(out, mark);
}

bool cancel_key_adopt(struct client *client, const uint8_t key[CANCEL_KEY_SIZE])
{
    memcpy(client->cancel_key, key, CANCEL_KEY_SIZE);
    if (key[0] == 0 || !enter(client))
        client->cancel_key[0] = 0;
    return client->cancel_key[0] != 0;
}

void cancel_key_withdraw(struct client *client)
{
    if (client->cancel_key[0] == 0)
        return;
    pthread_mutex_lock(&lock);
    *place_of(client->cancel_key) = client->next_by_key;
    key_count--;
    pthread_mutex_unlock(&lock);
}

bool cancel_key_is_well_formed(struct bytes key)
{
    return key.size >= CANCEL_KEY_SIZE && key.size <= MAX_KEY_SIZE;
}

struct client_ref cancel_key_owner(struct bytes key)
{
    uint8_t wanted[CANCEL_KEY_SIZE], space[SHA256_SIZE];
    memcpy(wanted, key.data, sizeof wanted);
    if (configured()->peer_id > 0 && cancel_key_peer(key) == 0)
        wanted[HOP_BYTE] |= HOP_MASK;
    bool is_long = key.size > CANCEL_KEY_SIZE;
    struct bytes extension = is_long ? extension_of(wanted, space) : bytes_of("");
    if (key.size != CANCEL_KEY_SIZE + extension.size ||
        !crypto_equal(key.data + CANCEL_KEY_SIZE, extension.data, extension.size))
        return (struct client_ref){0};

    pthread_mutex_lock(&lock);
    const struct client *client = key_count > 0 ? *place_of(wanted) : NULL;
    struct client_ref owner =
        client && client->long_key == is_long ? client_ref(client) : (struct client_ref){0};
    pthread_mutex_unlock(&lock);
    return owner;
}

int cancel_key_peer(struct bytes key)
{
    int id = (uint8_t)key.data[PEER_HIGH_BYTE] << 8 | (uint8_t)key.data[PEER_LOW_BYTE];
    return configured()->peer_id > 0 && id != configured()->peer_id ? id : 0;
}

bool cancel_key_take_hop(char *key)
{
    bool has_hop = (key[HOP_BYTE] & HOP_MASK) != 0;
    key[HOP_BYTE] = (char)(key[HOP_BYTE] - has_hop);
    return has_hop;
}
