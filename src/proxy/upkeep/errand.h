/* Work that the pooler does on a server for itself. It ends when the server owes nothing more. */
#pragma once

#include "query/relay.h"

struct errand {
    /* `errand_error` is set if anything failed. It may begin the next errand. */
    void (*done)(struct server *server);
    /* Optional: the connection closed first. */
    void (*dropped)(struct server *server);
};

struct row_taker {
    void (*take)(struct server *server, struct bytes row);
};

void errand_begin(struct server *server, const struct errand *errand, void *context);
/* `rows` may be NULL. */
void errand_query(struct server *server, const char *sql, const struct row_taker *rows);
/* With one parameter, as text. */
void errand_query_with(struct server *server, const char *sql, const char *parameter,
                       const struct row_taker *rows);
/* The errand's context is the struct readback. */
void errand_read_back(struct server *server);

/* For row takers. */
/* The first column, which the caller frees. */
char *row_first_text(struct bytes row);
/* The errand has failed. Only its first error is kept. */
void errand_note_error(struct server *server, const struct error *error);

bool errand_reply(struct server *server, const struct owed *entry, const struct message *message);
void errand_end(struct server *server);
void errand_drop(struct server *server);
