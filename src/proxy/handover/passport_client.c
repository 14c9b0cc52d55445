/* A client's passport. */
#include "cancel/cancel_key.h"
#include "fields.h"
#include "listening/subscriptions.h"
#include "passport.h"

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
