#include "survey.h"

enum {
    ITEMS_PER_SLICE = 256,
};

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
