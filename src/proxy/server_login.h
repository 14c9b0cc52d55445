/* A server connection's way from its host name to its first client. */
#pragma once

#include "connection.h"

/* Nothing happens, and so nothing fails, before the caller has returned. */
void server_login_begin(struct server *server);
void server_login_connected(struct server *server);
void server_login_input(struct server *server);
/* `error` is an errno value, or 0 if the server closed the connection. */
void server_login_broken(struct server *server, int error);
void server_login_fail(struct server *server, const char *reason, const struct error *error);
/* Stops what is under way for a server that is closing. */
void server_login_abandon(struct server *server);
void server_login_free(struct server *server);

/* server_auth.c */

struct server_auth;
/* Answers one authentication request. `*state` starts as NULL. */
void server_auth_request(struct server *server, struct server_auth **state, struct bytes body);
bool server_auth_passed(const struct server_auth *auth);
void server_auth_free(struct server_auth *auth);
