/* Connected pairs of sockets in memory, with bounded buffers. */
#pragma once

#include "util/buffer.h"
#include "world.h"

struct socket {
    struct socket *peer;
    struct buffer inbox;
    size_t capacity;      /* of the inbox */
    unsigned descriptors; /* 0 once closed */
    bool wants_room;
    uint64_t latency; /* the longest that its owner takes to notice a change */
    void (*changed)(struct socket *socket);
    void *owner;
};

/* For the pairs that are made from now on. */
void sockets_configure(size_t capacity, uint64_t latency);
/* Returns one end; the other is its peer. */
struct socket *socket_pair(void);
int socket_descriptor(const struct socket *socket);
struct socket *socket_of(int fd);
bool socket_is_simulated(int fd);
unsigned sockets_open(void);
/* All must be closed. Their places are then used again. */
void sockets_start_over(void);

/* Makes a change ring the alarm. */
void socket_wakes(struct socket *socket, struct alarm *alarm);
/* Moves as much as fits. A closed peer swallows everything. */
void socket_send(struct socket *socket, struct buffer *out);
/* Moves all or, now and then, an arbitrary part of what has arrived. Returns whether there was anything. */
bool socket_receive(struct socket *socket, struct buffer *in);
bool socket_peer_closed(const struct socket *socket);
bool socket_at_end(const struct socket *socket);
/* `last`, unless NULL, is delivered whatever its size. */
void socket_close(struct socket *socket, struct buffer *last);
