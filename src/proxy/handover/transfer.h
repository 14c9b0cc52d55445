/* The workers' side of a takeover. */
#pragma once

#include "connection.h"
#include "proxy/transfer.h"

/* An offer's body is its kind, the pool unless it is the console's, then the passports. */
enum cargo {
    CARGO_CLIENT,
    CARGO_CLIENT_AND_SERVER,
    CARGO_SERVER,
    CARGO_STATS_CONSOLE,
    CARGO_ADMIN_CONSOLE,
};

/* Has `run` called with the letter's task on that thread. */
void letter_post(struct letter *letter, unsigned worker, void (*run)(struct task *task));

static inline struct letter *letter_of(struct task *task)
{
    return CONTAINER_OF(task, struct letter, task);
}

/* departure.c */

/* While a takeover is under way. Each returns whether it has taken the connection, which is then not to be
 * used. */
bool departure_claims_client(struct client *client);
bool departure_claims_server(struct server *server);
/* A moving listener's subscriptions have got further. */
void departure_advance(struct client *client);

/* arrival.c */

void arrival_advance(struct client *client);
/* For a key that no client here has: the old process may. False if there is none. */
bool arrival_forward_cancel(struct client_ref requester, struct bytes key);
