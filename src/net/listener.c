/* Accepting connections. */
#include "net/listener.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "listener_list.h"
#include "net/socket.h"
#include "net/worker.h"

enum {
    ACCEPTS_PER_TURN = 64,
    TURNS_TO_DOUBLE = 8,
    ACCEPT_RETRY_MS = 100,
};

struct listener {
    struct list link;
    uv_poll_t poll;
    int fd;
    struct address address;
    bool wildcard;
    bool adopted;
    bool failing;
    unsigned streak; /* turns in which it did not run dry */
    struct alarm retry;
};

struct accepted {
    struct task task;
    int fd;
    struct address remote;
    struct address local;
};

static struct list listeners = {&listeners, &listeners};
static listener_callback *serve;
static bool is_accepting = true; /* halted */

void listener_tune(int fd, int family, const struct config_settings *settings)
{
    socket_tune(fd, family, settings);
    /* A deferred connection is reset when its listener closes, as one on a shared port does under load. */
    bool defer = settings->tcp_defer_accept && (settings->has.tcp_defer_accept || !settings->so_reuseport);
    int seconds = defer ? 45 : 0;
    if (family != AF_UNIX)
        setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &seconds, sizeof seconds);
}

void listeners_retune(const struct config_settings *settings)
{
    list_each(link, &listeners) {
        const struct listener *listener = CONTAINER_OF(link, struct listener, link);
        listener_tune(listener->fd, listener->address.family, settings);
    }
}

void listener_add(int fd, bool adopted, const struct config_settings *settings)
{
    static const uint8_t any[16];
    struct listener *listener = xmalloc(sizeof *listener);
    *listener =
        (struct listener){.fd = fd, .address = address_local(fd, settings->listen_port), .adopted = adopted};
    listener->wildcard =
        listener->address.family != AF_UNIX && memcmp(listener->address.ip, any, sizeof any) == 0;
    list_append(&listeners, &listener->link);
}

bool listeners_exist(void)
{
    return !list_empty(&listeners);
}

void listeners_each(void (*visit)(void *context, int fd, const struct address *address), void *context)
{
    list_each(link, &listeners) {
        const struct listener *listener = CONTAINER_OF(link, struct listener, link);
        visit(context, listener->fd, &listener->address);
    }
}

static void on_dealt(struct task *task)
{
    struct accepted *accepted = CONTAINER_OF(task, struct accepted, task);
    serve(accepted->fd, &accepted->remote, &accepted->local);
    free(accepted);
}

/* An adopted IPv6 socket may take IPv4 clients too, and HBA rules must see them as that. */
static struct address unmapped(struct address address)
{
    static const uint8_t prefix[12] = {[10] = 0xff, [11] = 0xff};
    if (address.family != AF_INET6 || memcmp(address.ip, prefix, sizeof prefix) != 0)
        return address;
    struct address v4 = {.family = AF_INET, .port = address.port};
    memcpy(v4.ip, address.ip + sizeof prefix, sizeof address.ip - sizeof prefix);
    return v4;
}

static void deal(const struct listener *listener, int fd, const struct endpoint *peer)
{
    static unsigned turn;
    struct address remote = unmapped(address_of(peer, listener->address.port));
    struct address local = unmapped(listener->wildcard ? address_local(fd, 0) : listener->address);
    address_identify_peer(&remote, fd);
    turn = (turn + 1) % worker_count;
    if (turn == worker_index) {
        serve(fd, &remote, &local);
        return;
    }
    struct accepted *accepted = xmalloc(sizeof *accepted);
    *accepted = (struct accepted){.fd = fd, .remote = remote, .local = local};
    task_init(&accepted->task, on_dealt);
    worker_post(turn, &accepted->task);
}

/* Returns whether more may be waiting. */
static bool accept_some(struct listener *listener, int most)
{
    for (int i = 0; i < most; i++) {
        struct endpoint peer = {.size = sizeof peer.address};
        int fd =
            accept4(listener->fd, (struct sockaddr *)&peer.address, &peer.size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            listener->failing = false;
            deal(listener, fd, &peer);
        } else if (errno == EAGAIN) {
            return false;
        } else if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
            /* The connection stays queued, so polling on would spin. */
            if (!listener->failing)
                log_write(LEVEL_ERROR, "cannot accept connections for now: %s", strerror(errno));
            listener->failing = true;
            uv_poll_stop(&listener->poll);
            alarm_set(&listener->retry, worker_now() + MILLISECONDS(ACCEPT_RETRY_MS));
            return false;
        }
    }
    return true;
}

static void on_readable(uv_poll_t *poll, int status, int ready)
{
    (void)ready;
    struct listener *listener = CONTAINER_OF(poll, struct listener, poll);
    /* libuv has then stopped the handle. */
    if (status < 0)
        alarm_set(&listener->retry, worker_now() + MILLISECONDS(ACCEPT_RETRY_MS));
    /* An accept that finds nothing costs as much as one that succeeds, so bursts have to be earned. */
    int most = 1 << (listener->streak / TURNS_TO_DOUBLE);
    if (!accept_some(listener, most))
        listener->streak = 0;
    else if (most < ACCEPTS_PER_TURN)
        listener->streak++;
}

static void watch(struct alarm *retry)
{
    uv_poll_start(&CONTAINER_OF(retry, struct listener, retry)->poll, is_accepting ? UV_READABLE : 0,
                  on_readable);
}

static void watch_all(void)
{
    if (worker_index != 0)
        return;
    list_each(link, &listeners)
        watch(&CONTAINER_OF(link, struct listener, link)->retry);
}

void listeners_set_accepting(bool accepting)
{
    workers_halt(NULL);
    is_accepting = accepting;
    workers_halt(watch_all);
    workers_resume();
    workers_resume();
}

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct listener, poll));
}

static void close_listener(struct listener *listener)
{
    /* Closing resets the connections that the kernel has already completed. Those of an adopted socket
     * stay queued for the next process. */
    if (!listener->adopted && is_accepting)
        accept_some(listener, SOMAXCONN);
    alarm_clear(&listener->retry);
    list_remove(&listener->link);
    uv_close((uv_handle_t *)&listener->poll, on_closed);
    close(listener->fd);
}

static void on_start(struct task *task)
{
    (void)task;
    list_each(link, &listeners) {
        struct listener *listener = CONTAINER_OF(link, struct listener, link);
        uv_poll_init(worker_loop(), &listener->poll, listener->fd);
        alarm_init(&listener->retry, watch);
        watch(&listener->retry);
    }
}

void listeners_start(listener_callback *on_connection)
{
    static struct task start;
    serve = on_connection;
    task_init(&start, on_start);
    worker_post(0, &start);
}

void listeners_close_tcp(void)
{
    list_each_safe(link, &listeners) {
        struct listener *listener = CONTAINER_OF(link, struct listener, link);
        if (listener->address.family != AF_UNIX)
            close_listener(listener);
    }
}
