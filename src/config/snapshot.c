#include "snapshot.h"

#include <assert.h>
#include <stdlib.h>

#include "access/hba_rules.h"
#include "access/ldap_reader.h"
#include "access/user_list.h"
#include "members.h"
#include "name_list.h"
#include "rules/rule_reader.h"
#include "value.h"

static void free_database(struct config_database *database)
{
    if (database == NULL)
        return;
    record_free_fields(&database_keys, database);
    name_list_free(&database->hosts);
    members_free(&database->members);
    free(database->origin.file);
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

struct config *snapshot_derive(const struct config *running)
{
    struct config *config = snapshot_new();
    record_copy(&setting_keys, &config->settings, &running->settings);
    config->loaded = config_retain(config_as_loaded(running));
    config->fallback = running->fallback;
    config->databases = running->databases;
    config->users = running->users;
    config->rules = running->rules;
    config->rule_count = running->rule_count;
    config->rules_serial = running->rules_serial;
    config->has_routes = running->has_routes;
    config->has_rejections = running->has_rejections;
    config->url_login = running->url_login;
    /* A peer's pool_size depends on the settings. */
    for (const struct config_peer *peer = running->peers; peer != NULL; peer = peer->hh.next)
        record_copy(&peer_keys, snapshot_add_peer(config, peer->id), peer);
    return config;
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
    if (config->loaded == NULL)
        HASH_SORT(config->databases, by_name);
    HASH_SORT(config->peers, by_id);
    for (struct config_peer *peer = config->peers; peer != NULL; peer = peer->hh.next) {
        if (!peer->has.pool_size)
            peer->pool_size = config->settings.default_pool_size;
    }
}

static void snapshot_free(struct config *config)
{
    user_list_release(config->user_list);
    hba_rules_release(config->hba);
    ldap_options_free((struct ldap_options *)config->ldap);
    free(config->shown_ldap_options);
    HASH_FREE_ALL(config->peers, free_peer);
    if (config->loaded == NULL) {
        HASH_FREE_ALL(config->databases, free_database);
        HASH_FREE_ALL(config->users, free_user);
        free_database(config->fallback);
        rules_free(config);
    }
    record_free_fields(&setting_keys, &config->settings);
    free(config);
}

const struct config *config_retain(const struct config *config)
{
    add_reference(&((struct config *)config)->references);
    return config;
}

void config_release(const struct config *config)
{
    while (config != NULL && drop_reference(&((struct config *)config)->references)) {
        const struct config *loaded = config->loaded;
        snapshot_free((struct config *)config);
        config = loaded;
    }
}

const struct config *config_as_loaded(const struct config *config)
{
    return config->loaded != NULL ? config->loaded : config;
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

bool config_is_console(const char *name)
{
    return strcmp(name, CONSOLE_NAME) == 0 || strcmp(name, "pgcarpool") == 0;
}

const struct config_database *config_next_database(const struct config *config,
                                                   const struct config_database *previous)
{
    return previous != NULL ? previous->hh.next : config->databases;
}

const struct config_database *snapshot_next_entry(const struct config *config,
                                                  const struct config_database *previous)
{
    if (previous != NULL && previous == config->fallback)
        return NULL;
    const struct config_database *next = config_next_database(config, previous);
    return next != NULL ? next : config->fallback;
}

bool config_row(const struct config *config, size_t index, struct config_row *row)
{
    static_assert(sizeof row->scratch == VALUE_SCRATCH_SIZE, "a row can hold any formatted number");
    if (index >= setting_keys.count)
        return false;
    const struct key *key = &setting_keys.keys[index];
    row->name = key->name;
    row->value = value_format(key, key_field(key, &config->settings), row->scratch);
    if (key->offset == offsetof(struct config_settings, auth_ldap_options))
        row->value = config->shown_ldap_options;
    if (row->value == NULL && key->default_text != NULL)
        row->value = "";
    row->default_value = key->default_text;
    row->changeable = key->applies != APPLIES_RESTART;
    return true;
}
