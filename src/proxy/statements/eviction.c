/* How shared statements leave a server. */
#include <stdlib.h>

#include "prepared.h"

void prepared_close_doomed(struct server *server)
{
    for (uint32_t number; (number = copies_take_doomed(&server->backend.copies)) != 0;) {
        char name[SHARED_NAME_SIZE];
        shared_name(name, number);
        uint32_t *subject = xmalloc(sizeof *subject);
        *subject = number;
        server_send_close(server, name, FOR_EVICTION, subject);
    }
}

void eviction_ended(struct server *server, const struct owed *entry, enum outcome outcome)
{
    uint32_t *number = entry->subject;
    if (outcome != CONFIRMED)
        copies_doom_number(&server->backend.copies, *number);
    free(number);
}

uint32_t prepared_make_room(struct server *server)
{
    struct backend *backend = &server->backend;
    size_t most = (size_t)configured()->max_prepared_statements, coming = backend->parses_in_flight + 1;
    copies_trim(&backend->copies, most > coming ? most - coming : 0);
    prepared_close_doomed(server);
    return ++backend->copies.last_number;
}

void prepared_distrust_copies(struct server *server)
{
    copies_forget(&server->backend.copies);
    server->backend.has_stray_statements = server->backend.dirty = true;
}

void prepared_all_deallocated(struct server *server, bool by_client)
{
    struct backend *backend = &server->backend;
    copies_forget(&backend->copies);
    aliases_forget(&backend->copies);
    /* Only a new connection brings back what connect_query prepared. */
    backend->has_stray_statements = backend->baseline_statements != NULL;
    backend->dirty |= backend->has_stray_statements;
    if (!by_client)
        return;
    /* Statements that the pooler can read wait for all replies; one that it could not may not have. */
    for (uint32_t i = 0; i < server->replies.count; i++) {
        enum purpose purpose = replies_at(&server->replies, i)->purpose;
        if (purpose == FOR_PARSE || purpose == FOR_DESCRIPTION || purpose == FOR_RENAMED ||
            purpose == FOR_CLOSE)
            return;
    }
    prepared_clear(&server->client->prepared);
}
