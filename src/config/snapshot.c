#include "snapshot.h"

#include <assert.h>
#include <stdlib.h>

#include "name_list.h"
#include "value.h"

struct config_secret {
    char *name;
    char *text;
    UT_hash_handle hh;
};

static struct config_secret *find_secret(const struct config *config, const char *name)
{
    struct config_secret *secret;
    HASH_FIND_STR(config->secrets, name, secret);
    return secret;
}

static void free_database(struct config_database *database)
{
    if (database == NULL)
        return;
    record_free_fields(&database_keys, database);
    name_list_free(&database->hosts);
    free(database->name);
    free(database);
}

static void free_user(struct config_user *user)
{
    record_free_fields(&user_keys, user);
    free(user->name);
    free(user);
}

static void free_peer(struct config_peer *peer)
{
    record_free_fields(&peer_keys, peer);
    free(peer);
}

static void free_user_secret(struct config_secret *secret)
{
    free_secret(secret->text);
    free(secret->name);
    free(secret);
}

struct config *snapshot_new(void)
{
    struct config *config = xcalloc(1, sizeof *config);
    atomic_init(&config->references, 1);
    record_set_defaults(&setting_keys, &config->settings);
    return config;
}

struct config_database *snapshot_add_database(struct config *config, const char *name)
{
    struct config_database *database = xcalloc(1, sizeof *database);
    struct config_database *replaced = NULL;
    database->name = xstrdup(name);
    record_set_defaults(&database_keys, database);
    if (strcmp(name, "*") == 0) {
        replaced = config->fallback;
        config->fallback = database;
    } else {
        database->dbname = xstrdup(name);
        HASH_REPLACE_STR(config->databases, name, database, replaced);
    }
    free_database(replaced);
    return database;
}

struct config_user *snapshot_add_user(struct config *config, const char *name)
{
    struct config_user *user = xcalloc(1, sizeof *user);
    struct config_user *replaced = NULL;
    user->name = xstrdup(name);
    record_set_defaults(&user_keys, user);
    HASH_REPLACE_STR(config->users, name, user, replaced);
    if (replaced != NULL)
        free_user(replaced);
    return user;
}

struct config_peer *snapshot_add_peer(struct config *config, int id)
{
    struct config_peer *peer = xcalloc(1, sizeof *peer);
    struct config_peer *replaced = NULL;
    peer->id = id;
    record_set_defaults(&peer_keys, peer);
    HASH_REPLACE_INT(config->peers, id, peer, replaced);
    if (replaced != NULL)
        free_peer(replaced);
    return peer;
}

void snapshot_add_secret(struct config *config, const char *name, const char *secret)
{
    struct config_secret *entry = find_secret(config, name);
    if (entry == NULL) {
        entry = xcalloc(1, sizeof *entry);
        entry->name = xstrdup(name);
        HASH_ADD_STR(config->secrets, name, entry);
    }
    free_secret(entry->text);
    entry->text = xstrdup(secret);
}

static int by_name(const struct config_database *a, const struct config_database *b)
{
    return strcmp(a->name, b->name);
}

static int by_id(const struct config_peer *a, const struct config_peer *b)
{
    return a->id - b->id;
}

void snapshot_finish(struct config *config)
{
    static const char scram_prefix[] = "SCRAM-SHA-256$";
    size_t scram = 0;
    for (const struct config_secret *secret = config->secrets; secret != NULL; secret = secret->hh.next)
        scram += strncmp(secret->text, scram_prefix, strlen(scram_prefix)) == 0;
    config->mostly_scram_secrets = 2 * scram > HASH_COUNT(config->secrets);
    HASH_SORT(config->databases, by_name);
    HASH_SORT(config->peers, by_id);
    for (struct config_peer *peer = config->peers; peer != NULL; peer = peer->hh.next) {
        if (!peer->has.pool_size)
            peer->pool_size = config->settings.default_pool_size;
    }
}

/* HASH_CLEAR frees only the index: the entries stay linked to each other. */
#define FREE_ENTRIES(head, free_entry)   \
    do {                                 \
        __typeof__(head) entry = (head); \
        HASH_CLEAR(hh, head);            \
        while (entry != NULL) {          \
            void *next = entry->hh.next; \
            free_entry(entry);           \
            entry = next;                \
        }                                \
    } while (0)

static void snapshot_free(struct config *config)
{
    FREE_ENTRIES(config->databases, free_database);
    FREE_ENTRIES(config->users, free_user);
    FREE_ENTRIES(config->peers, free_peer);
    FREE_ENTRIES(config->secrets, free_user_secret);
    free_database(config->fallback);
    record_free_fields(&setting_keys, &config->settings);
    free(config);
}

const struct config *config_retain(const struct config *config)
{
    atomic_fetch_add_explicit(&((struct config *)config)->references, 1, memory_order_relaxed);
    return config;
}

void config_release(const struct config *config)
{
    struct config *owned = (struct config *)config;
    if (owned != NULL && atomic_fetch_sub_explicit(&owned->references, 1, memory_order_acq_rel) == 1)
        snapshot_free(owned);
}

const struct config_database *config_database(const struct config *config, const char *name)
{
    struct config_database *database;
    HASH_FIND_STR(config->databases, name, database);
    return database;
}

const struct config_user *config_user(const struct config *config, const char *name)
{
    struct config_user *user;
    HASH_FIND_STR(config->users, name, user);
    return user;
}

const struct config_peer *config_peer(const struct config *config, int id)
{
    struct config_peer *peer;
    HASH_FIND_INT(config->peers, &id, peer);
    return peer;
}

const struct config_peer *config_next_peer(const struct config *config, const struct config_peer *previous)
{
    return previous != NULL ? previous->hh.next : config->peers;
}

void config_each_user_name(const struct config *config, void (*visit)(void *context, const char *name),
                           void *context)
{
    for (const struct config_user *user = config->users; user != NULL; user = user->hh.next)
        visit(context, user->name);
    for (const struct config_secret *secret = config->secrets; secret != NULL; secret = secret->hh.next)
        visit(context, secret->name);
}

const char *config_secret(const struct config *config, const char *name)
{
    const struct config_secret *secret = find_secret(config, name);
    return secret != NULL ? secret->text : NULL;
}

bool config_is_console(const char *name)
{
    return strcmp(name, "pgbouncer") == 0 || strcmp(name, "pgcarpool") == 0;
}

const struct config_database *config_next_database(const struct config *config,
                                                   const struct config_database *previous)
{
    return previous != NULL ? previous->hh.next : config->databases;
}

bool config_row(const struct config *config, size_t index, struct config_row *row)
{
    static_assert(sizeof row->scratch == VALUE_SCRATCH_SIZE, "a row can hold any formatted number");
    if (index >= setting_keys.count)
        return false;
    const struct key *key = &setting_keys.keys[index];
    row->name = key->name;
    row->value = value_format(key, key_field(key, &config->settings), row->scratch);
    if (row->value == NULL && key->default_text != NULL)
        row->value = "";
    row->default_value = key->default_text;
    row->changeable = key->applies != APPLIES_RESTART;
    return true;
}
