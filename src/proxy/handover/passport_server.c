/* A server connection's passport. */
#include "fields.h"
#include "passport.h"
#include "query/relay.h"
#include "routing/route.h"

enum sequence_owner {
    OWNED_BY_NOBODY,
    OWNED_BY_ITS_CLIENT,
    OWNED_BY_ANOTHER,
};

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
