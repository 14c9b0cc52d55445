/* What the simulated `net` module offers beyond the real one's interface. */
#pragma once

#include "net/address.h"
#include "sockets.h"

/* Runs the task where libuv runs close callbacks: after the sockets, before the deferred tasks. */
void worker_after_polling(struct task *task);
/* Connects to the pooler, and returns the client's end. */
struct socket *listener_connect(void);
struct socket *listener_connect_from(const struct address *address);
