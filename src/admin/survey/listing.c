#include "listing.h"

#include <stdlib.h>

#include "proxy/client.h"

static void list(struct buffer *rows, const char *name, const char *second_name, void *item)
{
    buffer_append(rows, &(struct listed){name, second_name, item}, sizeof(struct listed));
}

static int by_name(const void *left, const void *right)
{
    const struct listed *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order != 0 ? order : strcmp(a->second_name, b->second_name);
}

/* Takes over the rows, and merges those that have the same names. */
static struct listing sorted(struct buffer *rows)
{
    assert(rows->data != NULL); /* the console always has one */
    buffer_sort(rows, sizeof(struct listed), by_name);
    struct listing listing = {BUFFER_ITEMS(rows, struct listed), 1};
    for (size_t i = 1; i < BUFFER_COUNT(rows, struct listed); i++) {
        struct listed *last = &listing.rows[listing.count - 1];
        if (by_name(last, &listing.rows[i]) != 0)
            listing.rows[listing.count++] = listing.rows[i];
        else if (last->item == NULL)
            *last = listing.rows[i];
    }
    return listing;
}

size_t listing_find(struct listing listing, const char *name, const char *second_name)
{
    const struct listed *row =
        bsearch(&(struct listed){name, second_name}, listing.rows, listing.count, sizeof *row, by_name);
    return row ? (size_t)(row - listing.rows) : listing.count;
}

/* Other threads only append to the registry's tables, so the lock is needed for one step at a time. */
static void *follow(const void *link)
{
    void *item;
    pthread_mutex_lock(&registry.lock);
    memcpy(&item, link, sizeof item);
    pthread_mutex_unlock(&registry.lock);
    return item;
}

static bool is_public(const struct database *database)
{
    pthread_mutex_lock(&registry.lock);
    bool provisional = database->provisional;
    pthread_mutex_unlock(&registry.lock);
    return database->entry != NULL && !provisional;
}

struct listing list_databases(void)
{
    struct buffer rows = {0};
    list(&rows, CONSOLE_NAME, "", NULL);
    for (struct database *each = follow(&registry.databases); each != NULL; each = follow(&each->hh.next)) {
        if (is_public(each))
            list(&rows, each->name, "", each);
    }
    return sorted(&rows);
}

struct listing list_pools(void)
{
    struct buffer rows = {0};
    list(&rows, CONSOLE_NAME, CONSOLE_NAME, NULL);
    for (struct pool *pool = follow(&registry.pools); pool != NULL; pool = follow(&pool->hh.next)) {
        if (is_public(pool->key.database))
            list(&rows, pool_name(pool), pool->key.user->name, pool);
    }
    return sorted(&rows);
}

static void list_user_name(void *rows, const char *name)
{
    if (name != NULL)
        list(rows, name, "", NULL);
}

/* Sorting these takes longer than showing them, so they are kept for as long as the configuration is. */
static struct listing configured_users(void)
{
    static struct listing users;
    static unsigned configuration;
    if (configuration == registry.configurations)
        return users;
    const struct config *config = registry.config;
    struct buffer rows = {0};
    list_user_name(&rows, CONSOLE_NAME);
    list_user_name(&rows, config_auth_source(config, config->fallback).user);
    config_each_user_name(config, list_user_name, &rows);
    for (const struct config_database *entry = NULL; (entry = config_next_database(config, entry)) != NULL;) {
        list_user_name(&rows, entry->user);
        list_user_name(&rows, config_auth_source(config, entry).user);
    }
    free(users.rows);
    configuration = registry.configurations;
    return users = sorted(&rows);
}

static struct listing present_users(void)
{
    struct buffer rows = {0};
    list_user_name(&rows, CONSOLE_NAME);
    const struct client *client;
    for (uint32_t cursor = 0; (client = roster_next(&client_rosters[worker_count], &cursor)) != NULL;)
        list_user_name(&rows, client_user_name(client));
    for (struct user *user = follow(&registry.users); user != NULL; user = follow(&user->hh.next))
        list(&rows, user->name, "", user);
    return sorted(&rows);
}

struct listing list_users(void)
{
    struct listing known = configured_users(), present = present_users();
    struct listing users = {xmalloc((known.count + present.count) * sizeof *users.rows), 0};
    for (size_t k = 0, p = 0; k < known.count || p < present.count;) {
        int order = k == known.count     ? 1
                    : p == present.count ? -1
                                         : by_name(&known.rows[k], &present.rows[p]);
        users.rows[users.count++] = order < 0 ? known.rows[k] : present.rows[p];
        k += order <= 0;
        p += order >= 0;
    }
    free(present.rows);
    return users;
}
