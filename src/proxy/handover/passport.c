#include "passport.h"

#include <stdlib.h>

#include "auth/keyring.h"
#include "auth/secret.h"
#include "cancel/cancel_key.h"
#include "listening/subscriptions.h"
#include "proxy/transfer.h"
#include "query/relay.h"
#include "routing/route.h"
#include "wire/writer.h"

enum sequence_owner {
    OWNED_BY_NOBODY,
    OWNED_BY_ITS_CLIENT,
    OWNED_BY_ANOTHER,
};

static void put_optional(struct buffer *out, const char *text)
{
    put_byte(out, text != NULL);
    if (text != NULL)
        put_cstring(out, text);
}

static const char *read_optional(struct reader *in)
{
    return reader_byte(in) ? reader_cstring(in) : NULL;
}

static void read_into(struct reader *in, void *field, size_t size)
{
    struct bytes bytes = reader_bytes(in, size);
    memcpy(field, bytes.data, bytes.size);
}

static struct bytes read_bytes(struct reader *in)
{
    return reader_bytes(in, reader_u32(in));
}

static void put_settings(struct buffer *out, const struct settings *settings)
{
    for (struct setting each = {0}; settings_next(settings, &each);) {
        put_optional(out, each.name);
        put_cstring(out, each.value);
    }
    put_optional(out, NULL);
}

static const struct settings *read_settings(struct reader *in)
{
    struct settings_builder builder = {0};
    for (const char *name; (name = read_optional(in)) != NULL;)
        settings_add(&builder, name, reader_cstring(in));
    return settings_build(&builder);
}

static void put_address(struct buffer *out, const struct address *address)
{
    put_byte(out, (char)address->family);
    put_u16(out, address->port);
    buffer_append(out, address->ip, sizeof address->ip);
}

static struct address read_address(struct reader *in)
{
    struct address address = {.family = (uint8_t)reader_byte(in)};
    address.port = reader_u16(in);
    read_into(in, address.ip, sizeof address.ip);
    return address;
}

/* A byte that is one of an enum's first `count` values. */
static unsigned read_choice(struct reader *in, unsigned count)
{
    unsigned value = (uint8_t)reader_byte(in);
    in->failed |= value >= count;
    return in->failed ? 0 : value;
}

/* The process */

void transfer_put_constants(struct buffer *out)
{
    put_u64(out, clusters_identity());
    put_u64(out, statement_shape_seed);
    buffer_append(out, cancel_stretching_key, sizeof cancel_stretching_key);
}

void transfer_adopt_constants(struct reader *in)
{
    clusters_assume_identity(reader_u64(in));
    statement_shape_seed = reader_u64(in);
    read_into(in, cancel_stretching_key, sizeof cancel_stretching_key);
}

/* Pools */

/* Of a stored SCRAM secret's keys, only the client key cannot be had again from the secret. */
static void put_client_key(struct buffer *out, const char *secret)
{
    struct scram_keys keys = {0};
    bool is_scram = secret_kind(secret) == SECRET_SCRAM;
    if (is_scram)
        secret_scram_keys(secret, "", 0, &keys);
    struct scram_salt salt = keys.salt;
    bool is_revealed = is_scram && keyring_find(secret, &salt, &keys);
    put_optional(out, is_revealed ? secret : NULL);
    if (is_revealed)
        buffer_append(out, keys.client_key, sizeof keys.client_key);
    scram_keys_wipe(&keys);
}

static void read_client_key(struct reader *in)
{
    const char *secret = read_optional(in);
    struct bytes client_key = reader_bytes(in, secret ? SCRAM_KEY_SIZE : 0);
    if (in->failed || secret_kind(secret) != SECRET_SCRAM)
        return;
    struct scram_keys keys;
    secret_scram_keys(secret, "", 0, &keys);
    memcpy(keys.client_key, client_key.data, client_key.size);
    keys.has_client_key = true;
    keyring_add(secret, &keys);
    scram_keys_wipe(&keys);
}

void transfer_put_pool_name(struct buffer *out, const struct pool *pool)
{
    put_cstring(out, pool->key.database->name);
    put_cstring(out, pool->key.user->name);
    put_optional(out, pool->partition);
    put_optional(out, pool->replica);
}

struct pool_name {
    const char *database;
    const char *user;
    const char *partition;
    const char *replica;
};

static struct pool_name read_pool_name(struct reader *in)
{
    struct pool_name name;
    name.database = reader_cstring(in);
    name.user = reader_cstring(in);
    name.partition = read_optional(in);
    name.replica = read_optional(in);
    return name;
}

struct bytes transfer_pool_name(struct bytes written)
{
    struct reader in = reader_over(written);
    read_pool_name(&in);
    return bytes_first(written, written.size - in.left.size);
}

struct pool *transfer_find_named_pool(struct reader *in)
{
    struct pool_name name = read_pool_name(in);
    struct pool *home = in->failed ? NULL : registry_hold_pool(name.database, name.user);
    if (home == NULL)
        return NULL;
    struct pool *pool = pool_branch_named(home, name.partition, name.replica);
    pool->holds++;
    home->holds--;
    return pool;
}

void transfer_put_pool(struct buffer *out, struct pool *pool)
{
    struct learnt_secret learnt = pool_secret(pool);
    transfer_put_pool_name(out, pool);
    put_optional(out, learnt.text);
    put_u64(out, learnt.at);
    put_byte(out, learnt.accepted_by_server);
    put_client_key(out, learnt.text);
    put_client_key(out, config_secret(registry.config, pool->key.user->name));
    free_secret(learnt.text);
}

struct pool *transfer_find_pool(struct reader *in)
{
    struct pool *pool = transfer_find_named_pool(in);
    struct learnt_secret learnt = {(char *)read_optional(in)};
    learnt.at = reader_u64(in);
    learnt.accepted_by_server = reader_byte(in);
    read_client_key(in);
    read_client_key(in);
    if (pool != NULL && !in->failed && learnt.text != NULL)
        pool_learn_secret(pool, &learnt);
    return pool;
}

/* Clients */

static void put_statement(struct buffer *out, const struct statement *statement)
{
    put_value(out, statement_definition(statement));
    put_u64(out, statement->row_shape);
}

/* Its fingerprint is this process's own. */
static const struct statement *read_statement(struct reader *in, struct sql_dialect dialect)
{
    struct bytes definition = read_bytes(in);
    uint64_t row_shape = reader_u64(in);
    struct reader parts = reader_over(definition);
    struct bytes text = reader_text(&parts);
    in->failed |= parts.failed;
    if (in->failed)
        return NULL;
    const struct statement *statement = statement_new(definition, text.size, sql_scan(text, dialect));
    if (row_shape != 0)
        statement_replace(&statement, statement_described(statement, parts.left, row_shape));
    return statement;
}

static void put_statements(struct buffer *out, const struct client *client)
{
    put_byte(out, client->unnamed != NULL);
    if (client->unnamed != NULL)
        put_statement(out, client->unnamed);
    for (const struct prepared *each = prepared_first(client->prepared); each != NULL; each = each->hh.next) {
        put_optional(out, each->name);
        put_statement(out, each->statement);
        put_byte(out, each->meaning_known);
        put_settings(out, each->parsed_under);
    }
    put_optional(out, NULL);
}

static void read_statements(struct reader *in, struct client *client)
{
    if (reader_byte(in))
        client->unnamed = read_statement(in, client->dialect);
    for (const char *name; (name = read_optional(in)) != NULL;) {
        in->failed |= prepared_find(client->prepared, name) != NULL;
        const struct statement *statement = read_statement(in, client->dialect);
        if (statement == NULL)
            return;
        struct prepared *prepared = prepared_add(&client->prepared, name, statement);
        prepared->meaning_known = reader_byte(in);
        prepared->parsed_under = read_settings(in);
    }
}

void passport_put_client(struct buffer *out, const struct client *client, struct bytes output)
{
    put_cstring(out, client_user_name(client));
    put_address(out, &client->remote);
    put_address(out, &client->local);
    put_u64(out, client->connected_at);
    put_u64(out, client->request_at);
    put_u64(out, client->active_at);
    buffer_append(out, client->cancel_key, CANCEL_KEY_SIZE);
    put_byte(out, client->long_key);
    put_byte(out, (char)client->mode);
    put_byte(out, (char)client->replication);
    put_byte(out, client->reads_sequences);
    put_byte(out, client->identity_first);
    put_byte(out, client->has_backend_options);
    put_byte(out, client->skipping);
    put_u32(out, client->discarding);
    put_settings(out, client->startup);
    put_settings(out, client->settings);
    put_settings(out, client->reported);
    put_statements(out, client);
    put_optional(out, subscriptions_encoding(client));
    put_settings(out, subscriptions_channels(client));
    put_value(out, stream_input(&client->stream));
    put_value(out, output);
}

const char *passport_read_client(struct reader *in, struct client *client, struct bytes *input,
                                 struct bytes *output)
{
    const char *login_name = reader_cstring(in);
    client->remote = read_address(in);
    client->local = read_address(in);
    client->connected_at = reader_u64(in);
    client->request_at = reader_u64(in);
    client->active_at = reader_u64(in);
    struct bytes key = reader_bytes(in, CANCEL_KEY_SIZE);
    client->long_key = reader_byte(in) != 0;
    in->failed = in->failed || !cancel_key_adopt(client, (const uint8_t *)key.data);
    client->mode = (uint8_t)read_choice(in, POOL_STATEMENT + 1);
    client->replication = read_choice(in, REPLICATION_LOGICAL + 1);
    client->reads_sequences = reader_byte(in) != 0;
    client->identity_first = reader_byte(in) != 0;
    client->has_backend_options = reader_byte(in) != 0;
    client->skipping = reader_byte(in) != 0;
    client->discarding = reader_u32(in);
    client->startup = read_settings(in);
    client->settings = read_settings(in);
    client_adopt_reported(client, read_settings(in));
    read_statements(in, client);
    const char *encoding = read_optional(in);
    const struct settings *channels = read_settings(in);
    if (encoding != NULL && !in->failed)
        subscriptions_adopt(client, encoding, channels);
    settings_unref(channels);
    *input = read_bytes(in);
    *output = read_bytes(in);
    return login_name;
}

/* Servers */

/* What a connection was opened for. The new process may have been told otherwise. */
static void put_target(struct buffer *out, const struct server *server)
{
    const struct database *database = server_pool(server)->key.database;
    const struct config_database *entry = database->entry;
    const struct host *member = cluster_of(database) ? server_pool(server)->host : NULL;
    const char *texts[] = {database_target(database),
                           member ? member->name : entry->host,
                           entry->cluster,
                           entry->connect_query,
                           entry->client_encoding,
                           entry->datestyle,
                           entry->timezone,
                           entry->application_name};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        put_optional(out, texts[i]);
    put_u32(out, (uint32_t)(member ? member->port : entry->port));
    put_byte(out, server->remote.family != AF_UNIX && configured()->server_tls_sslmode >= SSLMODE_REQUIRE);
}

static bool has_target(const struct server *server, struct bytes target)
{
    struct buffer ours = {0};
    if (server_pool(server)->key.database->entry != NULL)
        put_target(&ours, server);
    bool same = target.size > 0 && bytes_equal(buffer_bytes(&ours), target);
    buffer_free(&ours);
    return same;
}

static void put_statement_names(struct buffer *out, const struct copies *copies)
{
    for (const struct copy *copy = copies->table; copy != NULL; copy = copy->hh.next)
        put_optional(out, copy->name);
    for (const struct alias *alias = copies->aliases; alias != NULL; alias = alias->hh.next)
        put_optional(out, alias->name);
    for (size_t i = 0; i < copies_doomed_count(copies); i++) {
        char name[SHARED_NAME_SIZE];
        shared_name(name, copies_doomed_at(copies, i));
        put_optional(out, name);
    }
    put_optional(out, NULL);
}

static void put_backend(struct buffer *out, const struct server *server)
{
    const struct backend *backend = &server->backend;
    const struct client *client = server->client;
    const struct settings *sets[] = {backend->reported, backend->first_reported,
                                     backend->held,     backend->baseline,
                                     backend->options,  backend->baseline_statements};
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        put_settings(out, sets[i]);
    put_u32(out, backend->baseline_pins);
    put_byte(out, backend->dirty);
    put_byte(out, backend->unreset);
    put_byte(out, backend->used_temp);
    put_byte(out, backend->has_stray_statements);
    bool is_clients =
        client != NULL && backend->sequence_owner == client->id && client->sequence_server == server->id;
    put_byte(out, is_clients                     ? OWNED_BY_ITS_CLIENT
                  : backend->sequence_owner != 0 ? OWNED_BY_ANOTHER
                                                 : OWNED_BY_NOBODY);
    put_statement_names(out, &backend->copies);
}

static void read_backend(struct reader *in, struct server *server)
{
    struct backend *backend = &server->backend;
    struct client *client = server->client;
    const struct settings **sets[] = {&backend->reported, &backend->first_reported,
                                      &backend->held,     &backend->baseline,
                                      &backend->options,  &backend->baseline_statements};
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        *sets[i] = read_settings(in);
    backend->baseline_pins = reader_u32(in);
    backend->dirty = reader_byte(in);
    backend->unreset = reader_byte(in);
    backend->used_temp = reader_byte(in);
    backend->has_stray_statements = reader_byte(in);
    backend->owner = client ? client->id : server->id;
    enum sequence_owner owner = read_choice(in, OWNED_BY_ANOTHER + 1);
    backend->sequence_owner = owner == OWNED_BY_NOBODY       ? 0
                              : owner == OWNED_BY_ITS_CLIENT ? backend->owner
                                                             : server->id;
    if (client != NULL && owner == OWNED_BY_ITS_CLIENT)
        client->sequence_server = server->id;
    for (const char *name; (name = read_optional(in)) != NULL;)
        server_send_close(server, name, FOR_NOBODY, NULL);
}

void passport_put_server(struct buffer *out, const struct server *server)
{
    put_u32(out, server->pid);
    put_u32(out, server->cancel_secret);
    put_optional(out, server->host);
    put_value(out, (struct bytes){(const char *)&server->endpoint.address, server->endpoint.size});
    put_address(out, &server->remote);
    put_address(out, &server->local);
    put_u64(out, server->seat.opened_at);
    put_u64(out, server->seat.used_at);
    struct buffer target = {0};
    if (!seat_is_obsolete(&server->seat))
        put_target(&target, server);
    put_value(out, buffer_bytes(&target));
    buffer_free(&target);
    put_byte(out, (char)server->replication);
    put_byte(out, server->seat.is_standby);
    put_byte(out, server->reads_committed);
    put_byte(out, server->in_session);
    put_u32(out, server->pins);
    put_u64(out, server->pinned_at);
    put_u64(out, server->hold_until);
    put_u32(out, server->streaming);
    put_value(out, stream_input(&server->stream));
    put_backend(out, server);
}

void passport_read_server(struct reader *in, struct server *server)
{
    server->pid = reader_u32(in);
    server->cancel_secret = reader_u32(in);
    server->host = xstrdup(read_optional(in));
    struct bytes endpoint = bytes_first(read_bytes(in), sizeof server->endpoint.address);
    memcpy(&server->endpoint.address, endpoint.data, endpoint.size);
    server->endpoint.size = (socklen_t)endpoint.size;
    server->remote = read_address(in);
    server->local = read_address(in);
    server->seat.opened_at = reader_u64(in);
    server->seat.used_at = reader_u64(in);
    server->seat.served = true;
    if (!has_target(server, read_bytes(in)))
        seat_make_obsolete(&server->seat);
    server->replication = read_choice(in, REPLICATION_LOGICAL + 1);
    server->seat.is_standby = reader_byte(in);
    server->reads_committed = reader_byte(in);
    server->in_session = reader_byte(in);
    server->pins = reader_u32(in);
    server->pinned_at = reader_u64(in);
    server->hold_until = reader_u64(in);
    server->streaming = reader_u32(in);
    buffer_append_bytes(&server->stream.in, read_bytes(in));
    read_backend(in, server);
}
