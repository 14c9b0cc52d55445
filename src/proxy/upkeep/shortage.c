/* Giving memory back when the system has refused more. */
#include "shortage.h"

#include "cache/store.h"
#include "connection.h"
#include "util/reserve.h"

/* Nobody is closed for less than this. */
enum {
    MODEST_HOLDING = 64 * 1024
};

const struct error out_of_memory = {
    .code = SQLSTATE_OUT_OF_MEMORY,
    .message = "out of memory",
    .detail = "The system has refused the connection pooler more memory.",
};

/* For the workers while they halt. */
static size_t greatest_holdings[MAX_WORKERS];
static _Atomic long long wanted;

static size_t holding_of(const struct client *client)
{
    return (size_t)client->stream.in.capacity + client->stream.out.capacity +
           prepared_size(client->prepared) + (client->unnamed ? client->unnamed->definition_size : 0);
}

static void empty_caches(void)
{
    buffer_release_spares();
    if (worker_index == 0)
        cache_empty();
}

static void measure_clients(void)
{
    size_t greatest = 0;
    const struct client *client;
    for (uint32_t cursor = 0; (client = roster_next(&client_rosters[worker_index], &cursor)) != NULL;)
        greatest = holding_of(client) > greatest ? holding_of(client) : greatest;
    greatest_holdings[worker_index] = greatest;
}

static void shed(struct client *client)
{
    /* Output that it does not read would be kept for it. */
    if (client->stream.blocked) {
        buffer_free(&client->stream.out);
        client_close(client, out_of_memory.message);
    } else {
        client_fail(client, &out_of_memory);
    }
}

static void shed_greediest(void)
{
    size_t least = MODEST_HOLDING;
    for (unsigned i = 0; i < worker_count; i++)
        least = greatest_holdings[i] / 2 > least ? greatest_holdings[i] / 2 : least;
    struct client *client;
    for (uint32_t cursor = 0; (client = roster_next(&client_rosters[worker_index], &cursor)) != NULL;) {
        size_t holding = holding_of(client);
        if (holding >= least && client->state != CLIENT_MOVING &&
            atomic_fetch_sub(&wanted, (long long)holding) > 0)
            shed(client);
    }
}

static void on_each_worker(void (*action)(void))
{
    workers_halt(action);
    workers_resume();
}

void proxy_review_memory(void)
{
    static bool is_announced;
    if (memory_is_short()) {
        if (!is_announced)
            log_write(LEVEL_ERROR,
                      "out of memory: refusing logins and large requests, and emptying the cache");
        is_announced = true;
        on_each_worker(empty_caches);
    }
    wanted = (long long)reserve_review();
    if (wanted > 0) {
        on_each_worker(measure_clients);
        on_each_worker(shed_greediest);
    } else if (is_announced) {
        log_write(LEVEL_LOG, "memory is available again");
        is_announced = false;
    }
}
