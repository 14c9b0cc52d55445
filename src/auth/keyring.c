#include "auth/keyring.h"

#include <pthread.h>
#include <stdlib.h>

#include "auth/secret.h"
#include "primitives.h"
#include "util/hash.h"
#include "util/list.h"

/* Of the salt and the secret. It keeps passwords out of the table, and every entry the same size. */
struct name {
    uint8_t digest[SHA256_SIZE];
};

struct shelf {
    struct list entries; /* the least recently used first */
    size_t count;
    size_t limit;
};

struct entry {
    UT_hash_handle hh;
    struct name name;
    struct shelf *shelf;
    struct list link;
    struct scram_keys keys;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the three below */
static struct entry *entries;
static struct shelf derived = {{&derived.entries, &derived.entries}, .limit = KEYRING_MAX_DERIVED};
static struct shelf revealed = {{&revealed.entries, &revealed.entries}, .limit = KEYRING_MAX_REVEALED};

static struct name name_of(const char *secret, const struct scram_salt *salt)
{
    struct name name;
    crypto_sha256_pair((struct bytes){(const char *)salt, offsetof(struct scram_salt, data) + salt->size},
                       bytes_of(secret ? secret : ""), name.digest);
    return name;
}

static struct entry *use(const struct name *name)
{
    struct entry *entry;
    HASH_FIND(hh, entries, name, sizeof *name, entry);
    if (entry != NULL) {
        list_remove(&entry->link);
        list_append(&entry->shelf->entries, &entry->link);
    }
    return entry;
}

static void shrink(struct shelf *shelf, size_t count)
{
    list_each_safe(link, &shelf->entries) {
        if (shelf->count <= count)
            return;
        struct entry *entry = CONTAINER_OF(link, struct entry, link);
        HASH_REMOVE(entries, entry);
        list_remove(link);
        shelf->count--;
        explicit_bzero(entry, sizeof *entry);
        free(entry);
    }
}

bool keyring_find(const char *secret, const struct scram_salt *salt, struct scram_keys *keys)
{
    struct name name = name_of(secret, salt);
    pthread_mutex_lock(&lock);
    const struct entry *found = use(&name);
    if (found != NULL)
        *keys = found->keys;
    pthread_mutex_unlock(&lock);
    return found != NULL;
}

bool keyring_add(const char *secret, const struct scram_keys *keys)
{
    struct name name = name_of(secret, &keys->salt);
    pthread_mutex_lock(&lock);
    bool is_new = use(&name) == NULL;
    if (is_new) {
        struct shelf *shelf = secret_kind(secret) == SECRET_SCRAM ? &revealed : &derived;
        struct entry *entry = xmalloc(sizeof *entry);
        *entry = (struct entry){.name = name, .shelf = shelf, .keys = *keys};
        HASH_ADD(hh, entries, name, sizeof name, entry);
        list_append(&shelf->entries, &entry->link);
        shelf->count++;
        shrink(shelf, shelf->limit);
    }
    pthread_mutex_unlock(&lock);
    return is_new;
}

void keyring_forget_derived(void)
{
    pthread_mutex_lock(&lock);
    shrink(&derived, 0);
    pthread_mutex_unlock(&lock);
}
