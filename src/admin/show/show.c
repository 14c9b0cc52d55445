/* Finding a topic, and the things to show. */
#include "show.h"

#include <stdlib.h>
#include <strings.h>

enum {
    ITEMS_PER_SLICE = 256,
};

static const struct topic *const topic_tables[] = {
    process_topics, pool_topics,      connection_topics, stats_topics, host_topics,
    holder_topics,  statement_topics, rule_topics,       cache_topics, sizing_topics};

const struct topic *topic_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(topic_tables); i++) {
        for (const struct topic *topic = topic_tables[i]; topic->name != NULL; topic++) {
            if (strcasecmp(name, topic->name) == 0)
                return topic;
        }
    }
    return NULL;
}

void topics_describe(struct buffer *usage)
{
    for (size_t i = 0; i < COUNT_OF(topic_tables); i++) {
        const char *separator = "\n\tSHOW ";
        for (const struct topic *topic = topic_tables[i]; topic->name != NULL; topic++) {
            if (topic->constant == NULL)
                buffer_printf(usage, "%s%s", separator, topic->name);
            separator = "|";
        }
    }
}

/* Listings */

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
    size_t count = buffer_size(rows) / sizeof(struct listed);
    struct listing listing = {(struct listed *)(void *)rows->data, 1};
    qsort(listing.rows, count, sizeof *listing.rows, by_name);
    for (size_t i = 1; i < count; i++) {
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

/* Surveys */

struct survey {
    /* Looks at the next item of the worker's. Returns false if there is none. */
    bool (*step)(struct survey *survey);
    union {
        void (*client)(void *context, const struct client *client);
        void (*server)(void *context, const struct server *server);
        void (*account)(void *context, const struct account *account);
        void (*lane)(void *context, size_t row, const struct lane *lane);
    } look;
    void *context;
    struct listing pools;
    unsigned worker;
    uint32_t cursor;
    bool more;
};

static void take_slice(void *context)
{
    struct survey *survey = context;
    for (int i = 0; i < ITEMS_PER_SLICE && survey->more; i++)
        survey->more = survey->step(survey);
}

static void conduct(struct survey survey, unsigned threads)
{
    for (; survey.worker < threads; survey.worker++) {
        survey.cursor = 0;
        for (survey.more = true; survey.more;)
            worker_visit(survey.worker, take_slice, &survey);
    }
}

static bool step_to_client(struct survey *survey)
{
    const struct client *client = roster_next(&client_rosters[survey->worker], &survey->cursor);
    if (client != NULL)
        survey->look.client(survey->context, client);
    return client != NULL;
}

static bool step_to_server(struct survey *survey)
{
    const struct server *server = roster_next(&server_rosters[survey->worker], &survey->cursor);
    if (server != NULL)
        survey->look.server(survey->context, server);
    return server != NULL;
}

static bool step_to_account(struct survey *survey)
{
    const struct account *account = statement_accounts[survey->worker].items[survey->cursor];
    if (account != NULL)
        survey->look.account(survey->context, account);
    return ++survey->cursor < MAX_ACCOUNTS;
}

static bool step_to_lane(struct survey *survey)
{
    const struct pool *pool = survey->pools.rows[survey->cursor].item;
    if (pool != NULL)
        survey->look.lane(survey->context, survey->cursor, &pool->lanes[survey->worker]);
    return ++survey->cursor < survey->pools.count;
}

void survey_clients(void (*look)(void *context, const struct client *client), void *context)
{
    conduct((struct survey){step_to_client, {.client = look}, context}, worker_count + 1);
}

void survey_servers(void (*look)(void *context, const struct server *server), void *context)
{
    conduct((struct survey){step_to_server, {.server = look}, context}, worker_count);
}

void survey_accounts(void (*look)(void *context, const struct account *account), void *context)
{
    conduct((struct survey){step_to_account, {.account = look}, context}, worker_count);
}

void survey_lanes(struct listing pools, void (*look)(void *context, size_t row, const struct lane *lane),
                  void *context)
{
    conduct((struct survey){step_to_lane, {.lane = look}, context, pools}, worker_count);
}
