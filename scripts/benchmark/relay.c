/* Stands in for a network: forwards connections to a loopback port, delaying each direction.
 * Usage: relay PORT DELAY_MICROSECONDS, with a listening socket as standard input.
 * Writes block, so it suits only peers that keep reading. */
#include <err.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum {
    LISTENER = STDIN_FILENO,
    MAX_DESCRIPTORS = 65536,
    MAX_EVENTS = 256,
    NS_PER_SECOND = 1000000000,
};

/* With no data, it carries the end of the stream. */
struct chunk {
    struct chunk *next;
    int64_t due_ns;
    int to;
    size_t size;
    char data[];
};

struct relay {
    int epoll;
    uint16_t port;
    int64_t delay_ns;
    struct chunk *first; /* one delay for all, so arrival order is due order */
    struct chunk **end;  /* where the next one is linked */
    int peer[MAX_DESCRIPTORS];
    bool ended[MAX_DESCRIPTORS]; /* nothing more will be written to it */
};

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static void watch(struct relay *relay, int fd)
{
    if (epoll_ctl(relay->epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}}) != 0)
        err(EXIT_FAILURE, "epoll_ctl");
}

static void attach(struct relay *relay, int fd, int peer)
{
    if (fd >= MAX_DESCRIPTORS)
        errx(EXIT_FAILURE, "too many connections");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    relay->peer[fd] = peer;
    relay->ended[fd] = false;
    watch(relay, fd);
}

static void accept_client(struct relay *relay)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(relay->port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int client = accept(LISTENER, NULL, NULL);
    int server = socket(AF_INET, SOCK_STREAM, 0);
    if (client < 0 || server < 0 || connect(server, (struct sockaddr *)&address, sizeof address) != 0)
        err(EXIT_FAILURE, "could not relay a connection");
    attach(relay, client, server);
    attach(relay, server, client);
}

static void receive(struct relay *relay, int fd)
{
    char data[65536];
    ssize_t received = read(fd, data, sizeof data);
    size_t size = received > 0 ? (size_t)received : 0;
    if (size == 0)
        epoll_ctl(relay->epoll, EPOLL_CTL_DEL, fd, NULL);

    struct chunk *chunk = malloc(sizeof *chunk + size);
    if (chunk == NULL)
        err(EXIT_FAILURE, "malloc");
    *chunk = (struct chunk){.due_ns = now_ns() + relay->delay_ns, .to = relay->peer[fd], .size = size};
    memcpy(chunk->data, data, size);
    *relay->end = chunk;
    relay->end = &chunk->next;
}

static void deliver(struct relay *relay, const struct chunk *chunk)
{
    /* A write fails only on a dead socket, whose reading side ends the pair. */
    if (chunk->size > 0) {
        send(chunk->to, chunk->data, chunk->size, MSG_NOSIGNAL);
        return;
    }
    shutdown(chunk->to, SHUT_WR);
    relay->ended[chunk->to] = true;
    if (relay->ended[relay->peer[chunk->to]]) {
        close(relay->peer[chunk->to]);
        close(chunk->to);
    }
}

/* Returns the time until the next chunk is due, or a second if there is none. */
static struct timespec deliver_due(struct relay *relay)
{
    while (relay->first != NULL) {
        struct chunk *chunk = relay->first;
        int64_t left = chunk->due_ns - now_ns();
        if (left > 0)
            return (struct timespec){left / NS_PER_SECOND, left % NS_PER_SECOND};
        relay->first = chunk->next;
        if (relay->end == &chunk->next)
            relay->end = &relay->first;
        deliver(relay, chunk);
        free(chunk);
    }
    return (struct timespec){.tv_sec = 1};
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(EXIT_FAILURE, "usage: relay PORT DELAY_MICROSECONDS < LISTENING_SOCKET");
    static struct relay relay;
    relay.end = &relay.first;
    relay.epoll = epoll_create1(0);
    relay.port = (uint16_t)strtol(argv[1], NULL, 10);
    relay.delay_ns = strtol(argv[2], NULL, 10) * 1000;
    prctl(PR_SET_TIMERSLACK, 1UL); /* the default would add 50 microseconds each way */
    watch(&relay, LISTENER);

    for (;;) {
        struct epoll_event events[MAX_EVENTS];
        struct timespec timeout = deliver_due(&relay);
        int count = epoll_pwait2(relay.epoll, events, MAX_EVENTS, &timeout, NULL);
        if (count < 0 && errno != EINTR)
            err(EXIT_FAILURE, "epoll_pwait2");
        for (int i = 0; i < count; i++) {
            if (events[i].data.fd == LISTENER)
                accept_client(&relay);
            else
                receive(&relay, events[i].data.fd);
        }
    }
}
