/* A server connection's way from its host name to its first client. */
#pragma once

#include "connection.h"
#include "session/readback.h"

struct server_login {
    struct server *server;
    struct task start;
    struct lookup *lookup;
    unsigned host_index;  /* in its entry's list */
    uint64_t hosts_tried; /* by this connection and those that it replaces */
    bool connected;
    struct server_auth *auth;
    struct settings_builder reported;
    struct readback readback;
};

static inline const struct config_database *server_entry(const struct server *server)
{
    return server_pool(server)->key.database->entry;
}

/* Nothing happens, and so nothing fails, before the caller has returned. */
void server_login_begin(struct server *server);
void server_login_send_startup(struct server *server);
void server_login_input(struct server *server);
/* Goes on to the entry's next host, if there is one. A NULL reason is the error's message. */
void server_login_fail(struct server *server, const char *reason, const struct error *error);
/* For what PostgreSQL did not say itself. */
void server_login_fail_because(struct server *server, const char *reason, const char *cause);
/* The entry can go at any time, and everything that a login does reads it. Closes the server if it has. */
bool server_is_still_configured(struct server *server);
/* Stops what is under way for a server that is closing. */
void server_login_abandon(struct server *server);
void server_login_free(struct server *server);

/* dial.c: up to the point where the startup packet can go. */

void dial_begin(struct server *server);
void dial_connected(struct server *server);
/* `error` is an errno value, or 0 if the server closed the connection. */
void dial_broken(struct server *server, int error);
/* Replaces the server with one to another host. False if every host has been tried. */
bool dial_next_host(struct server *server, const char *reason);

/* server_auth.c */

/* Answers one authentication request. */
void server_auth_request(struct server *server, struct bytes body);
/* Where the secret came from, and what to do if it is wrong. */
const char *server_auth_source(const struct server_auth *auth);
bool server_auth_passed(const struct server_auth *auth);
void server_auth_free(struct server_auth *auth);
