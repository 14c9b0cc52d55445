/* SHOW for databases, users, pools and peers. The console has a row in the first three, as in PgBouncer. */
#include <stdlib.h>
#include <sys/param.h>

#include "proxy/proxy.h"
#include "show.h"
#include "survey/shown_state.h"

enum {
    CONSOLE_POOL_SIZE = 2
};

static int console_clients(void)
{
    return (int)client_rosters[worker_count].count;
}

static int read_count(const int *count)
{
    pthread_mutex_lock(&registry.lock);
    int value = *count;
    pthread_mutex_unlock(&registry.lock);
    return value;
}

static void cell_balance(struct table *table, const struct config_database *entry)
{
    cell_text(table, entry && entry->hosts.count > 1 ? load_balance_name(entry->load_balance_hosts) : NULL);
}

static void write_database(struct table *table, const struct database *database)
{
    const struct config_database *entry = database->entry;
    struct pool_limits limits = config_pool_limits(registry.config, entry, NULL);
    cell_text(table, database->name);
    cell_text(table, entry->host);
    cell_number(table, entry->port);
    cell_text(table, database_target(database));
    cell_text(table, entry->user);
    cell_number(table, limits.pool_size);
    cell_number(table, limits.min_pool_size);
    cell_number(table, limits.reserve_pool_size);
    cell_number(table, (long long)(limits.server_lifetime / SECONDS(1)));
    cell_text(table, entry->has.pool_mode ? pool_mode_name(entry->pool_mode) : NULL);
    cell_balance(table, entry);
    cell_number(table, limits.max_db_connections);
    cell_number(table, read_count(&database->servers));
    cell_number(table, config_client_limits(registry.config, entry, NULL).max_db_client_connections);
    cell_number(table, read_count(&database->clients));
    cell_number(table, database->paused_at != 0);
    cell_number(table, database->disabled);
}

static void show_databases(struct table *table)
{
    struct config_database console_entry = {
        .port = configured()->listen_port,
        .user = CONSOLE_NAME,
        .pool_size = CONSOLE_POOL_SIZE,
        .pool_mode = POOL_STATEMENT,
        .has = {.pool_size = true, .pool_mode = true},
    };
    const struct database console = {
        .name = CONSOLE_NAME, .entry = &console_entry, .clients = console_clients()};
    struct listing databases = list_databases();
    for (size_t i = 0; i < databases.count; i++)
        write_database(table, databases.rows[i].item ? databases.rows[i].item : &console);
    free(databases.rows);
}

static void cell_size(struct table *table, bool given, int size)
{
    if (given)
        cell_format(table, "%9d", size);
    else
        cell_text(table, "");
}

static void write_user(struct table *table, const struct listed *listed, int on_console)
{
    static const struct config_user no_entry;
    const struct config_user *entry = config_user(registry.config, listed->name);
    const struct user *user = listed->item;
    entry = entry ? entry : &no_entry;
    cell_text(table, listed->name);
    cell_size(table, entry->has.pool_size, entry->pool_size);
    cell_size(table, entry->has.reserve_pool_size, entry->reserve_pool_size);
    cell_text(table, entry->has.pool_mode ? pool_mode_name(entry->pool_mode) : NULL);
    cell_number(table, config_pool_limits(registry.config, NULL, entry->name).max_user_connections);
    cell_number(table, user ? read_count(&user->servers) : 0);
    cell_number(table, config_client_limits(registry.config, NULL, entry->name).max_user_client_connections);
    cell_number(table, (user ? read_count(&user->clients) : 0) + on_console);
}

static void show_users(struct table *table)
{
    struct listing users = list_users();
    int *on_console = xcalloc(users.count, sizeof *on_console);
    const struct client *client;
    for (uint32_t cursor = 0; (client = roster_next(&client_rosters[worker_count], &cursor)) != NULL;)
        on_console[listing_find(users, client_user_name(client), "")]++;
    for (size_t i = 0; i < users.count; i++)
        write_user(table, &users.rows[i], on_console[i]);
    free(on_console);
    free(users.rows);
}

/* A pool counts its seats, which is exact. What only a connection knows is a correction to that. */
struct pool_census {
    struct listing pools;
    struct correction {
        int used;
        int not_tested;
    } * corrections;
};

static void correct_for_server(void *context, const struct server *server)
{
    struct pool_census *census = context;
    enum shown_state state = server_shown_state(server);
    if (state == seat_shown_state(server->seat.state))
        return;
    const struct pool *pool = server_pool(server);
    struct correction *correction =
        &census->corrections[listing_find(census->pools, pool_name(pool), pool->key.user->name)];
    ++*(state == SHOWN_USED ? &correction->used : &correction->not_tested);
}

static void move_servers(int *servers, enum shown_state from, enum shown_state to, int count)
{
    count = count < servers[from] ? count : servers[from];
    servers[from] -= count;
    servers[to] += count;
}

struct pool_row {
    int active;
    int waiting;
    int cancels;
    int servers[SHOWN_STATES];
    uint64_t waiting_since;
    enum pool_mode mode;
    const struct config_database *entry;
};

/* A client belongs to its home pool, but shows in a branch while it waits there. */
static int waiting_in_branches(struct pool *home)
{
    int count = 0;
    for (struct pool *branch = home->next_branch; branch != NULL; branch = branch->next_branch) {
        pthread_mutex_lock(&branch->lock);
        count += branch->waiting;
        pthread_mutex_unlock(&branch->lock);
    }
    return count;
}

static struct pool_row read_pool(struct pool *pool, struct correction correction)
{
    struct pool_row row = {
        .cancels = pool->cancels, .mode = pool->limits.pool_mode, .entry = pool->key.database->entry};
    int elsewhere = pool->home == pool ? waiting_in_branches(pool) : 0;
    pthread_mutex_lock(&pool->lock);
    row.active = MAX(pool->clients - pool->waiting - elsewhere, 0);
    row.waiting = pool->waiting;
    row.waiting_since = pool_oldest_wait(pool);
    for (enum seat_state state = 0; state < SEAT_CLOSING; state++)
        row.servers[seat_shown_state(state)] += pool->seats[state];
    pthread_mutex_unlock(&pool->lock);
    move_servers(row.servers, SHOWN_IDLE, SHOWN_USED, correction.used);
    move_servers(row.servers, SHOWN_TESTED, SHOWN_IDLE, correction.not_tested);
    return row;
}

static void write_pool(struct table *table, const struct listed *listed, struct pool_row row)
{
    cell_text(table, listed->name);
    cell_text(table, listed->second_name);
    cell_number(table, row.active);
    cell_number(table, row.waiting);
    cell_number(table, row.cancels);
    cell_number(table, 0); /* a cancel never waits for room */
    cell_number(table, row.servers[SHOWN_ACTIVE]);
    cell_number(table, row.cancels);
    cell_number(table, row.servers[SHOWN_CANCELED]);
    cell_number(table, row.servers[SHOWN_IDLE]);
    cell_number(table, row.servers[SHOWN_USED]);
    cell_number(table, row.servers[SHOWN_TESTED]);
    cell_number(table, row.servers[SHOWN_NEW]);
    cells_duration(table, row.waiting > 0 ? clock_since(worker_now(), row.waiting_since) : 0);
    cell_text(table, pool_mode_name(row.mode));
    cell_balance(table, row.entry);
}

static void show_pools(struct table *table)
{
    struct pool_census census = {list_pools()};
    census.corrections = xcalloc(census.pools.count + 1, sizeof *census.corrections);
    survey_servers(correct_for_server, &census);
    for (size_t i = 0; i < census.pools.count; i++) {
        const struct listed *listed = &census.pools.rows[i];
        write_pool(table, listed,
                   listed->item ? read_pool(listed->item, census.corrections[i])
                                : (struct pool_row){.active = console_clients(), .mode = POOL_STATEMENT});
    }
    free(census.corrections);
    free(census.pools.rows);
}

static void show_peers(struct table *table)
{
    for (const struct config_peer *peer = NULL; (peer = config_next_peer(registry.config, peer)) != NULL;) {
        cell_number(table, peer->id);
        cell_text(table, peer->host);
        cell_number(table, peer->port);
        cell_number(table, peer->pool_size);
    }
}

static void show_peer_pools(struct table *table)
{
    for (const struct config_peer *peer = NULL; (peer = config_next_peer(registry.config, peer)) != NULL;) {
        if (peer->id == configured()->peer_id)
            continue;
        struct peer_load load = proxy_peer_load(peer->id);
        cell_number(table, peer->id);
        cell_number(table, load.in_flight);
        cell_number(table, load.waiting);
        cell_number(table, load.in_flight - load.connecting);
        cell_number(table, load.connecting);
    }
}

const struct topic pool_topics[] = {
    {"DATABASES",
     "name host port:i database force_user pool_size:i min_pool_size:i reserve_pool_size:i server_lifetime:i "
     "pool_mode load_balance_hosts max_connections:i current_connections:i max_client_connections:i "
     "current_client_connections:i paused:i disabled:i",
     show_databases},
    {"USERS",
     "name pool_size reserve_pool_size pool_mode max_user_connections:i current_connections:i "
     "max_user_client_connections:i current_client_connections:i",
     show_users},
    {"POOLS",
     "database user cl_active:i cl_waiting:i cl_active_cancel_req:i cl_waiting_cancel_req:i sv_active:i "
     "sv_active_cancel:i sv_being_canceled:i sv_idle:i sv_used:i sv_tested:i sv_login:i maxwait:i "
     "maxwait_us:i "
     "pool_mode load_balance_hosts",
     show_pools},
    {"PEERS", "peer_id:i host port:i pool_size:i", show_peers},
    {"PEER_POOLS", "peer_id:i cl_active_cancel_req:i cl_waiting_cancel_req:i sv_active_cancel:i sv_login:i",
     show_peer_pools},
    {0},
};
