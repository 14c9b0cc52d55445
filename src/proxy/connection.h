/* The life of connections, for the rest of the proxy. */
#pragma once

#include "pool/meter.h"
#include "proxy/proxy.h"
#include "proxy/server.h"

/* Input beyond this is left to the kernel while the client cannot go on. */
enum {
    INPUT_BACKLOG = 64 * 1024
};

extern const struct console_hooks *console;

/* How another thread names a client, which may be gone by the time that its worker looks. */
struct client_ref {
    uint64_t id; /* 0 for nobody */
    uint32_t number;
    uint32_t worker;
};

static inline struct client_ref client_ref(const struct client *client)
{
    return (struct client_ref){client->id, client->number, client->worker};
}

uint64_t next_connection_id(void);

void client_accept(int fd, const struct address *remote, const struct address *local);
/* From another process: it is moving, and has nothing yet but its socket. */
struct client *client_adopt(int fd);
/* Lets the control thread take over an authenticated console client. */
void client_move_to_console(struct client *client);
/* On its worker. NULL if it has gone. */
struct client *client_find(struct client_ref ref);
/* Like client_fail, with another reason in the log. */
void client_refuse(struct client *client, const char *reason, const struct error *error);
/* Tells the client of changes, and adopts the values. */
void client_report(struct client *client, const struct settings *reported);
/* For values that it knows already. Takes over the reference. */
void client_adopt_reported(struct client *client, const struct settings *reported);
/* The client's stream is between messages, so the pooler may write one of its own. */
bool client_can_be_told(const struct client *client);

static inline struct buffer *client_output(struct client *client)
{
    return stream_output(&client->stream);
}

static inline struct database *client_database(const struct client *client)
{
    return client->lane->pool->key.database;
}

static inline struct buffer *server_output(struct server *server)
{
    return stream_output(&server->stream);
}

/* For a seat that the pool has granted. `options` go into the startup packet. */
struct server *server_open(struct lane *lane, enum seat_state state, const struct settings *options);
/* From another process, for a seat that the pool has granted: it is ready, and has nothing yet but its
 * socket. */
struct server *server_adopt(struct lane *lane, int fd);
/* On its worker. NULL if it has closed. */
struct server *server_find(uint32_t number, uint64_t id);
/* Closes the connection and opens another in its seat, for the same client or hub. */
struct server *server_replace(struct server *old, const struct settings *options, const char *reason);
void server_attach_socket(struct server *server, int fd);
void server_take_input(struct server *server);
/* Ends its client too, if that would lose anything. Safe to repeat; the memory lasts until the end of the
 * turn. */
void server_close(struct server *server, const char *reason);
/* Likewise, and gives the client this error. */
void server_fail(struct server *server, const struct error *error);
/* Likewise, where the server has ended the connection or broken the protocol. */
void server_lost(struct server *server, const struct error *error);
void server_move(struct server *server);
/* Frees a closed server if nothing holds it any longer. */
void server_reap(struct server *server);
