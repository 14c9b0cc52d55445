#include "inquiry.h"

#include <stdlib.h>

#include "pool/sampling.h"
#include "proxy/slots.h"

#define SLOTS_INTERVAL SECONDS(1)

enum {
    MOST_BACKENDS = 1 << 18
};

struct known_server {
    UT_hash_handle hh;
    char *label;
    struct server_slots slots;
    uint64_t asked_at;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct known_server *known_servers; /* under the lock; one for each host that was ever configured */

static const char slots_query[] = "SELECT pg_catalog.current_setting('max_connections'),"
                                  " pg_catalog.current_setting('superuser_reserved_connections'),"
                                  " pg_catalog.current_setting('reserved_connections', true),"
                                  " pg_catalog.timestamptz_send(pg_catalog.pg_postmaster_start_time())";

/* The connection still has some client's settings. Under another role it sees less, or nothing. */
static const char activity_query[] =
    "BEGIN READ ONLY; SET LOCAL search_path = pg_catalog, pg_temp;"
    "SELECT count(*) FILTER (WHERE wait_event IS NULL),"
    " count(*) FILTER (WHERE wait_event_type IN ('Lock', 'LWLock', 'BufferPin')),"
    " count(*) FILTER (WHERE wait_event_type = 'IO') FROM pg_stat_activity"
    " WHERE state = 'active' AND backend_type = 'client backend' AND datname = current_database()"
    " AND usename = session_user AND pid <> pg_backend_pid()"
    " AND client_addr IS NOT DISTINCT FROM inet_client_addr()";

static int number_in(struct bytes column)
{
    char *text = xmemdup(column.data, column.size);
    long number = strtol(text, NULL, 10);
    free(text);
    return number > 0 && number <= MOST_BACKENDS ? (int)number : 0;
}

char *server_label(const char *host, int port)
{
    const char *directory = configured()->unix_socket_dir;
    return xasprintf("%s:%d", host ? host : directory ? directory : "", port);
}

struct server_slots slots_of_server(const char *label)
{
    pthread_mutex_lock(&lock);
    const struct known_server *known;
    HASH_FIND_STR(known_servers, label, known);
    struct server_slots slots = known ? known->slots : (struct server_slots){0};
    pthread_mutex_unlock(&lock);
    return slots;
}

/* NULL if it was asked a moment ago. */
static struct known_server *claim_question(const struct server *server)
{
    char *label = server_label(server->host, server->remote.port);
    pthread_mutex_lock(&lock);
    struct known_server *known;
    HASH_FIND_STR(known_servers, label, known);
    bool is_due = known == NULL || clock_since(worker_now(), known->asked_at) >= SLOTS_INTERVAL;
    if (known == NULL) {
        known = xcalloc(1, sizeof *known);
        known->label = xstrdup(label);
        HASH_ADD_STR(known_servers, label, known);
    }
    if (is_due)
        known->asked_at = worker_now();
    pthread_mutex_unlock(&lock);
    free(label);
    return is_due ? known : NULL;
}

static void take_slots(struct server *server, struct bytes row)
{
    struct bytes columns[4] = {0};
    read_row(row, columns, COUNT_OF(columns));
    struct server_slots slots = {number_in(columns[0]), number_in(columns[1]) + number_in(columns[2]),
                                 hash_bytes(columns[3].data, columns[3].size)};
    pthread_mutex_lock(&lock);
    ((struct known_server *)server->errand_context)->slots = slots;
    pthread_mutex_unlock(&lock);
}

bool inquire_about_slots(struct server *server, const struct errand *errand)
{
    static const struct row_taker rows = {take_slots};
    struct known_server *known = server->replication == REPLICATION_NONE ? claim_question(server) : NULL;
    if (known == NULL)
        return false;
    errand_begin(server, errand, known);
    errand_query(server, slots_query, &rows);
    return true;
}

static void take_activity(struct server *server, struct bytes row)
{
    struct bytes columns[3] = {0};
    read_row(row, columns, COUNT_OF(columns));
    pool_note_activity(server_pool(server), (struct activity){.looks = 1,
                                                              .running = number_in(columns[0]),
                                                              .locked = number_in(columns[1]),
                                                              .on_disk = number_in(columns[2])});
}

bool inquire_about_activity(struct server *server, const struct errand *errand)
{
    static const struct row_taker rows = {take_activity};
    struct pool *pool = server_pool(server);
    if (!atomic_load_explicit(&pool->wants_activity, memory_order_relaxed) ||
        !atomic_exchange(&pool->wants_activity, false))
        return false;
    seat_enter(&server->seat, SEAT_TESTED);
    errand_begin(server, errand, NULL);
    errand_query(server, activity_query, &rows);
    errand_query(server, "COMMIT", NULL);
    return true;
}
