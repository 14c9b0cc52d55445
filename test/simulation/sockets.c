#include "sockets.h"

#include <stdarg.h>
#include <sys/ioctl.h>

enum {
    FIRST_DESCRIPTOR = 1 << 30, /* beyond any real one */
    MAX_SOCKETS = 4096,
};

static struct socket sockets[MAX_SOCKETS], pattern;
static unsigned socket_count;

void sockets_configure(size_t capacity, uint64_t latency)
{
    pattern = (struct socket){.capacity = capacity, .latency = latency, .descriptors = 1};
}

struct socket *socket_pair(void)
{
    require(socket_count < MAX_SOCKETS, "connections are being opened without end");
    struct socket *pair = &sockets[socket_count];
    socket_count += 2;
    pair[0] = pair[1] = pattern;
    pair[0].peer = &pair[1];
    pair[1].peer = &pair[0];
    return pair;
}

int socket_descriptor(const struct socket *socket)
{
    return FIRST_DESCRIPTOR + (int)(socket - sockets);
}

struct socket *socket_of(int fd)
{
    require(fd >= FIRST_DESCRIPTOR && sockets[fd - FIRST_DESCRIPTOR].descriptors > 0,
            "descriptor %d is not open", fd);
    return &sockets[fd - FIRST_DESCRIPTOR];
}

bool socket_is_simulated(int fd)
{
    return fd >= FIRST_DESCRIPTOR;
}

unsigned sockets_open(void)
{
    unsigned count = 0;
    for (unsigned i = 0; i < socket_count; i++)
        count += sockets[i].descriptors;
    return count;
}

void sockets_start_over(void)
{
    require(sockets_open() == 0, "%u sockets are still open", sockets_open());
    socket_count = 0;
}

static void wake_owner(struct socket *socket)
{
    world_wake(socket->owner, world_now + between(1, socket->latency));
}

void socket_wakes(struct socket *socket, struct alarm *alarm)
{
    socket->changed = wake_owner;
    socket->owner = alarm;
}

static void notify(struct socket *socket)
{
    if (socket->descriptors > 0 && socket->changed != NULL)
        socket->changed(socket);
}

static void move_bytes(struct buffer *to, struct buffer *from, size_t most)
{
    struct bytes part = bytes_first(buffer_bytes(from), most);
    buffer_append_bytes(to, part);
    buffer_consume(from, part.size);
}

void socket_send(struct socket *socket, struct buffer *out)
{
    struct socket *peer = socket->peer;
    size_t room = peer->capacity - buffer_size(&peer->inbox);
    if (socket_peer_closed(socket)) {
        buffer_free(out);
    } else if (room > 0 && buffer_size(out) > 0) {
        move_bytes(&peer->inbox, out, room);
        notify(peer);
    }
    socket->wants_room = buffer_size(out) > 0;
}

bool socket_receive(struct socket *socket, struct buffer *in)
{
    size_t size = buffer_size(&socket->inbox);
    if (size == 0)
        return false;
    move_bytes(in, &socket->inbox, one_in(8) ? between(1, size) : size);
    if (socket->peer->wants_room)
        notify(socket->peer);
    if (buffer_size(&socket->inbox) > 0 || socket_peer_closed(socket))
        notify(socket);
    return true;
}

bool socket_peer_closed(const struct socket *socket)
{
    return socket->peer->descriptors == 0;
}

bool socket_at_end(const struct socket *socket)
{
    return socket_peer_closed(socket) && buffer_size(&socket->inbox) == 0;
}

void socket_close(struct socket *socket, struct buffer *last)
{
    if (last != NULL && !socket_peer_closed(socket))
        move_bytes(&socket->peer->inbox, last, SIZE_MAX);
    if (--socket->descriptors == 0) {
        buffer_free(&socket->inbox);
        notify(socket->peer);
    }
}

WRAPPER(int, ioctl, (int fd, unsigned long request, ...))
{
    require(request == FIONREAD, "ioctl %lu is not simulated", request);
    va_list args;
    va_start(args, request);
    *va_arg(args, int *) = (int)buffer_size(&socket_of(fd)->inbox);
    va_end(args);
    return 0;
}
