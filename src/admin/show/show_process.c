/* SHOW for the process as a whole. */
#include <stdlib.h>

#include "admin/control.h"
#include "control/suspend.h"
#include "net/lookup.h"
#include "proxy/proxy.h"
#include "show.h"

static void show_version(struct table *table)
{
    cell_text(table, VERSION_TEXT);
}

static void write_flag(struct table *table, const char *name, bool value)
{
    cell_text(table, name);
    cell_text(table, value ? "yes" : "no");
}

static void show_state(struct table *table)
{
    write_flag(table, "active", !control_is_stopped());
    write_flag(table, "paused", registry.paused_at != 0);
    write_flag(table, "suspended", suspend_is_on());
}

static void show_config(struct table *table)
{
    struct config_row row;
    for (size_t i = 0; config_row(registry.config, i, &row); i++) {
        cell_text(table, row.name);
        cell_text(table, row.value);
        cell_text(table, row.default_value);
        cell_text(table, row.changeable ? "yes" : "no");
    }
}

/* What SHOW LISTS and SHOW MEM count. */
struct inventory {
    size_t databases, pools, peers, peer_pools;
    size_t users, users_in_use, user_name_bytes;
    size_t clients, logins, servers;
    size_t buffers, buffer_bytes;
    size_t requests, settings, statements;
    size_t hosts, zones;
};

static void count_connection(struct inventory *inventory, const struct stream *stream,
                             const struct settings *reported)
{
    inventory->buffers += (size_t)(stream->in.capacity > 0) + (stream->out.capacity > 0);
    inventory->buffer_bytes += (size_t)stream->in.capacity + stream->out.capacity;
    inventory->settings += reported != NULL;
}

static void count_client(void *context, const struct client *client)
{
    struct inventory *inventory = context;
    inventory->clients++;
    inventory->logins += client_is_authenticating(client);
    count_connection(inventory, &client->stream, client->reported);
}

static void count_server(void *context, const struct server *server)
{
    struct inventory *inventory = context;
    inventory->servers++;
    inventory->requests += server->replies.count;
    inventory->statements += copies_count(&server->backend.copies);
    count_connection(inventory, &server->stream, server->backend.reported);
}

static void count_host(void *inventory, const char *name, long long ttl_seconds, const char *addresses)
{
    (void)name, (void)ttl_seconds, (void)addresses;
    ((struct inventory *)inventory)->hosts++;
}

static void count_zone(void *inventory, const char *zone, long long serial, int hosts)
{
    (void)zone, (void)serial, (void)hosts;
    ((struct inventory *)inventory)->zones++;
}

static size_t count_of(struct listing listing)
{
    free(listing.rows);
    return listing.count;
}

static struct inventory take_inventory(void)
{
    struct inventory inventory = {.databases = count_of(list_databases()), .pools = count_of(list_pools())};
    struct listing users = list_users();
    for (size_t i = 0; i < users.count; i++) {
        inventory.users_in_use += users.rows[i].item != NULL;
        inventory.user_name_bytes += strlen(users.rows[i].name) + 1;
    }
    inventory.users = count_of(users);
    for (const struct config_peer *peer = NULL; (peer = config_next_peer(registry.config, peer)) != NULL;) {
        inventory.peers++;
        inventory.peer_pools += peer->id != configured()->peer_id;
    }
    survey_clients(count_client, &inventory);
    survey_servers(count_server, &inventory);
    lookups_each_host(count_host, &inventory);
    lookups_each_zone(count_zone, &inventory);
    return inventory;
}

static void show_lists(struct table *table)
{
    struct inventory has = take_inventory();
    /* A closed connection's memory is freed at once, and a DNS query is sent at once. */
    const struct {
        const char *name;
        size_t items;
    } lists[] = {
        {"databases", has.databases},
        {"users", has.users},
        {"peers", has.peers},
        {"pools", has.pools},
        {"peer_pools", has.peer_pools},
        {"free_clients", 0},
        {"used_clients", has.clients},
        {"login_clients", has.logins},
        {"free_servers", 0},
        {"used_servers", has.servers},
        {"dns_names", has.hosts},
        {"dns_zones", has.zones},
        {"dns_queries", (size_t)lookups_pending()},
        {"dns_pending", 0},
    };
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        cell_text(table, lists[i].name);
        cell_number(table, (long long)lists[i].items);
    }
}

static void write_cache(struct table *table, const char *name, size_t size, size_t used, size_t bytes)
{
    cell_text(table, name);
    cell_number(table, (long long)size);
    cell_number(table, (long long)used);
    cell_number(table, 0); /* nothing is kept for reuse */
    cell_number(table, (long long)bytes);
}

static void write_fixed_cache(struct table *table, const char *name, size_t size, size_t used)
{
    write_cache(table, name, size, used, size * used);
}

static void write_varied_cache(struct table *table, const char *name, size_t used, size_t bytes)
{
    write_cache(table, name, used > 0 ? bytes / used : 0, used, bytes);
}

static void show_memory(struct table *table)
{
    struct inventory has = take_inventory();
    write_fixed_cache(table, "user_cache", sizeof(struct user), has.users_in_use);
    write_varied_cache(table, "credentials_cache", has.users, has.user_name_bytes);
    write_fixed_cache(table, "db_cache", sizeof(struct database), has.databases - 1);
    write_fixed_cache(table, "peer_cache", sizeof(struct config_peer), has.peers);
    write_fixed_cache(table, "peer_pool_cache", sizeof(struct peer_load), has.peer_pools);
    write_fixed_cache(table, "pool_cache", sizeof(struct pool) + worker_count * sizeof(struct lane),
                      has.pools - 1);
    write_fixed_cache(table, "outstanding_request_cache", sizeof(struct owed), has.requests);
    write_fixed_cache(table, "server_cache", sizeof(struct server), has.servers);
    write_fixed_cache(table, "client_cache", sizeof(struct client), has.clients);
    write_varied_cache(table, "iobuf_cache", has.buffers, has.buffer_bytes);
    write_fixed_cache(table, "var_list_cache", sizeof(struct settings *), has.settings);
    write_fixed_cache(table, "server_prepared_statement_cache", sizeof(struct copy), has.statements);
}

struct worker_load {
    unsigned worker;
    uint32_t clients, servers;
};

static void measure_load(void *context)
{
    struct worker_load *load = context;
    load->clients = client_rosters[load->worker].count;
    load->servers = server_rosters[load->worker].count;
}

static void show_workers(struct table *table)
{
    for (struct worker_load load = {0}; load.worker < worker_count; load.worker++) {
        worker_visit(load.worker, measure_load, &load);
        cell_number(table, load.worker);
        cell_number(table, load.clients);
        cell_number(table, load.servers);
    }
}

static void write_host(void *table, const char *name, long long ttl_seconds, const char *addresses)
{
    cell_text(table, name);
    cell_number(table, ttl_seconds);
    cell_text(table, addresses);
}

static void show_dns_hosts(struct table *table)
{
    lookups_each_host(write_host, table);
}

static void write_zone(void *table, const char *zone, long long serial, int hosts)
{
    cell_text(table, zone);
    cell_number(table, serial);
    cell_number(table, hosts);
}

static void show_dns_zones(struct table *table)
{
    lookups_each_zone(write_zone, table);
}

#define DRIVER_SETTING(name, value)     \
    {                                   \
        name, name, .constant = (value) \
    }

const struct topic process_topics[] = {
    {"HELP"},
    {"VERSION", "version", show_version},
    {"STATE", "key value", show_state},
    {"CONFIG", "key value default changeable", show_config},
    {"LISTS", "list items:i", show_lists},
    {"MEM", "name size:i used:i free:i memtotal:i", show_memory},
    {"DNS_HOSTS", "hostname ttl:q addrs", show_dns_hosts},
    {"DNS_ZONES", "zonename serial:q count:i", show_dns_zones},
    {"WORKERS", "worker:i clients:i servers:i", show_workers},
    DRIVER_SETTING("client_encoding", "UTF-8"),
    DRIVER_SETTING("default_transaction_isolation", "read committed"),
    DRIVER_SETTING("standard_conforming_strings", "on"),
    DRIVER_SETTING("datestyle", "ISO"),
    DRIVER_SETTING("timezone", "GMT"),
    {0},
};
