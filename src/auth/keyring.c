#include "auth/keyring.h"

#include <pthread.h>
#include <stdlib.h>

#include "auth/secret.h"
#include "util/hash.h"

struct entry {
    UT_hash_handle hh;
    struct scram_keys keys;
    bool derived;
    size_t name_size;
    char name[]; /* the salt, then the secret */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry *entries; /* under lock */

static struct entry *entry_new(const char *secret, const struct scram_salt *salt)
{
    struct scram_salt padded = {.iterations = salt->iterations, .size = salt->size};
    memcpy(padded.data, salt->data, salt->size);
    size_t name_size = sizeof padded + strlen(secret) + 1;
    struct entry *entry = xcalloc(1, sizeof *entry + name_size);
    entry->name_size = name_size;
    memcpy(mempcpy(entry->name, &padded, sizeof padded), secret, name_size - sizeof padded);
    return entry;
}

static void entry_free(struct entry *entry)
{
    explicit_bzero(entry, sizeof *entry + entry->name_size);
    free(entry);
}

bool keyring_find(const char *secret, const struct scram_salt *salt, struct scram_keys *keys)
{
    struct entry *wanted = entry_new(secret, salt), *found;
    pthread_mutex_lock(&lock);
    HASH_FIND(hh, entries, wanted->name, wanted->name_size, found);
    if (found != NULL)
        *keys = found->keys;
    pthread_mutex_unlock(&lock);
    entry_free(wanted);
    return found != NULL;
}

bool keyring_add(const char *secret, const struct scram_keys *keys)
{
    struct entry *entry = entry_new(secret, &keys->salt), *found;
    pthread_mutex_lock(&lock);
    HASH_FIND(hh, entries, entry->name, entry->name_size, found);
    if (found == NULL) {
        entry->keys = *keys;
        entry->derived = secret_kind(secret) == SECRET_PLAIN;
        HASH_ADD_KEYPTR(hh, entries, entry->name, entry->name_size, entry);
    }
    pthread_mutex_unlock(&lock);
    if (found != NULL)
        entry_free(entry);
    return found == NULL;
}

void keyring_forget_derived(void)
{
    struct entry *entry, *next;
    pthread_mutex_lock(&lock);
    HASH_ITER(hh, entries, entry, next) {
        if (entry->derived) {
            HASH_REMOVE(entries, entry);
            entry_free(entry);
        }
    }
    pthread_mutex_unlock(&lock);
}
