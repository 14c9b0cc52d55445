/* The listening sockets. Worker 0 accepts, and deals connections to the workers in turn. */
#pragma once

#include "config/config.h"
#include "net/address.h"

/* Runs on the worker that is to serve the connection. */
typedef void listener_callback(int fd, const struct address *remote, const struct address *local);

/* For the control thread. Logs why it fails. */
bool listeners_bind(const struct config_settings *settings);
void listeners_start(listener_callback *on_connection);
void listeners_retune(const struct config_settings *settings);
void listeners_remove_socket_file(void);

/* For worker 0. */
void listeners_close_tcp(void);
/* Also for the control thread while the workers are halted. */
void listeners_each(void (*visit)(void *context, int fd, const struct address *address), void *context);
