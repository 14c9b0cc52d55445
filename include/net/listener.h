/* The listening sockets. Worker 0 accepts, and deals connections to the workers in turn. */
#pragma once

#include "config/config.h"
#include "net/address.h"

/* Runs on the worker that is to serve the connection. */
typedef void listener_callback(int fd, const struct address *remote, const struct address *local);

/* For the control thread, before listeners_start. Each logs why it fails. */

/* Whether neither a pooler nor PostgreSQL has the Unix socket of these settings. */
bool listeners_unix_socket_is_free(const struct config_settings *settings);
/* Takes over a listening socket of the process that this one replaces, for listeners_bind to use. */
void listeners_inherit(int fd, bool was_activated);
/* Closes those that it has not used. */
void listeners_drop_inherited(void);
/* Replaces a socket file, so ask whether it is free first. */
bool listeners_bind(const struct config_settings *settings);
/* Takes over a socket that is already listening, and that another process keeps open. */
bool listeners_adopt(int fd, const struct config_settings *settings);

/* For the control thread. */

void listeners_start(listener_callback *on_connection);
/* While it does not accept, connections are left to another process that has the same sockets. */
void listeners_set_accepting(bool accepting);
/* Whether they came from the service manager. */
bool listeners_were_activated(void);
/* The workers must be halted. */
void listeners_retune(const struct config_settings *settings);
/* Only one that listeners_bind made. */
void listeners_remove_socket_file(void);

/* For worker 0, or for the control thread while the workers are halted. */

void listeners_each(void (*visit)(void *context, int fd, const struct address *address), void *context);

/* For worker 0. */
void listeners_close_tcp(void);
