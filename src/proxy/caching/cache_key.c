/* What makes two requests the same to the cache. */
#include "caching.h"
#include "query/request.h"
#include "wire/writer.h"

static void put_sized(struct buffer *key, struct bytes bytes)
{
    put_u32(key, (uint32_t)bytes.size);
    buffer_append_bytes(key, bytes);
}

/* A statement keeps the meaning that its literals had under the settings of its Parse. */
static void put_statement(struct buffer *key, const struct client *client, const struct statement *statement)
{
    const struct prepared *prepared = client->exchange->request.prepared;
    bool has_own_meaning = prepared != NULL && prepared->meaning_known &&
                           !settings_alike(prepared->parsed_under, client->settings);
    put_sized(key, statement_definition(statement));
    put_u64(key, statement->row_shape);
    put_byte(key, (char)has_own_meaning);
    if (has_own_meaning)
        put_sized(key, settings_likeness(prepared->parsed_under));
}

static bool binds_time(struct reader values)
{
    reader_bytes(&values, 2 * (size_t)reader_u16(&values));
    for (unsigned left = reader_u16(&values); left > 0; left--) {
        if (sql_may_mean_now(reader_value(&values)))
            return true;
    }
    return false;
}

/* Without the name of the statement, which is the client's own. Returns false if they rule the cache out. */
static bool put_messages(struct buffer *key, const struct client *client)
{
    static const char unnamed_portal[] = "P";
    const struct request *request = &client->exchange->request;
    struct bytes input = bytes_first(stream_input(&client->stream), request->size);
    for (struct message message; message_peek(input, &message); input = bytes_after(input, message.size)) {
        struct reader body = reader_over(message_body(&message));
        if (message.type == 'B') {
            if (reader_text(&body).size > 0)
                return false;
            reader_text(&body);
            if (body.failed || binds_time(body))
                return false;
        } else if (message.type == 'D' && !request->is_single &&
                   !bytes_equal(body.left, (struct bytes){unnamed_portal, sizeof unnamed_portal})) {
            return false;
        }
        put_byte(key, message.type);
        put_sized(key, body.left);
    }
    return true;
}

bool caching_put_key(struct buffer *key, const struct client *client, const struct cache_account *account)
{
    const struct statement *statement = request_bound_statement(client);
    if (statement ? statement->row_shape == 0 || statement->shape.has_time_literal
                  : !client->exchange->request.has_shape || client->exchange->request.shape.has_time_literal)
        return false;
    put_u64(key, (uintptr_t)account);
    put_u32(key, client_database(client)->generation);
    put_cstring(key, client->user->name);
    put_cstring(key, client->lane->pool->key.user->name);
    put_sized(key, settings_likeness(client->settings));
    put_byte(key, (char)(statement != NULL));
    if (statement != NULL)
        put_statement(key, client, statement);
    return put_messages(key, client) && buffer_size(key) < configured()->cache_max_entry_size;
}
