#include "errand.h"

#include <stdlib.h>

#include "wire/writer.h"

void errand_begin(struct server *server, const struct errand *errand, void *context)
{
    free(server->errand_error);
    server->errand_error = NULL;
    server->errand = errand;
    server->errand_context = context;
    server->errand_started_at = worker_now();
}

void errand_query(struct server *server, const char *sql, const struct row_taker *rows)
{
    server_send_query(server, sql, FOR_ERRAND, rows);
}

void errand_query_with(struct server *server, const char *sql, const char *parameter,
                       const struct row_taker *rows)
{
    struct buffer *out = server_output(server);
    put_parse_text(out, "", sql);
    put_bind_with(out, "", "", parameter);
    put_execute(out, "");
    for (const char *type = "PBE"; *type != '\0'; type++)
        server_sent(server, *type, FOR_ERRAND, rows);
    server_send_sync(server, FOR_ERRAND);
    statement_replace(&server->backend.unnamed, NULL);
}

char *row_first_text(struct bytes row)
{
    struct bytes column = {0};
    read_row(row, &column, 1);
    return xmemdup(column.data, column.size);
}

void errand_note_error(struct server *server, const struct error *error)
{
    if (server->errand_error == NULL)
        server->errand_error = error_copy(error);
}

static void take_readback_row(struct server *server, struct bytes row)
{
    if (!readback_add_row(server->errand_context, row))
        errand_note_error(server,
                          &(struct error){.code = SQLSTATE_PROTOCOL_VIOLATION, .message = "malformed row"});
}

void errand_read_back(struct server *server)
{
    static const struct row_taker rows = {take_readback_row};
    struct name_hints hints = trust_hints(&server_pool(server)->key.database->trust);
    struct buffer sql = {0};
    readback_write_query(server->errand_context, server->backend.held, hints, &sql);
    errand_query(server, buffer_string(&sql), &rows);
    buffer_free(&sql);
    settings_unref(hints.names);
}

bool errand_reply(struct server *server, const struct owed *entry, const struct message *message)
{
    const struct row_taker *rows = entry->subject;
    if (message->type == 'D' && rows != NULL) {
        rows->take(server, message_body(message));
    } else if (message->type == 'E') {
        struct error error = error_parse(message_body(message));
        errand_note_error(server, &error);
    }
    return false;
}

void errand_end(struct server *server)
{
    const struct errand *errand = server->errand;
    server->errand = NULL;
    errand->done(server);
}

void errand_drop(struct server *server)
{
    const struct errand *errand = server->errand;
    server->errand = NULL;
    if (errand != NULL && errand->dropped != NULL)
        errand->dropped(server);
}
