/* Polling the sockets of c-ares. */
#include <stdlib.h>

#include "resolver_internal.h"

struct watch {
    uv_poll_t poll;
    struct list link;
    struct resolver *resolver;
    ares_socket_t socket;
};

static void free_owner(uv_handle_t *handle)
{
    free(handle->data);
}

static void on_socket_ready(uv_poll_t *poll, int status, int events)
{
    struct watch *watch = poll->data;
    if (status < 0) {
        /* libuv stops polling on an error, such as an unreachable port. c-ares learns of it by reading,
         * and may keep the socket. */
        events = UV_READABLE | UV_WRITABLE;
        uv_poll_start(poll, UV_READABLE, on_socket_ready);
    }
    ares_process_fd(watch->resolver->channel, events & UV_READABLE ? watch->socket : ARES_SOCKET_BAD,
                    events & UV_WRITABLE ? watch->socket : ARES_SOCKET_BAD);
}

static struct watch *find_watch(struct resolver *resolver, ares_socket_t socket)
{
    list_each(link, &resolver->watches) {
        struct watch *watch = CONTAINER_OF(link, struct watch, link);
        if (watch->socket == socket)
            return watch;
    }
    return NULL;
}

/* On failure the socket's queries time out. */
static struct watch *add_watch(struct resolver *resolver, ares_socket_t socket)
{
    struct watch *watch = xcalloc(1, sizeof *watch);
    if (uv_poll_init_socket(resolver->timer.loop, &watch->poll, socket) != 0) {
        free(watch);
        return NULL;
    }
    watch->poll.data = watch;
    watch->resolver = resolver;
    watch->socket = socket;
    list_append(&resolver->watches, &watch->link);
    return watch;
}

void resolver_watch_socket(void *resolver, ares_socket_t socket, int readable, int writable)
{
    int events = (readable ? UV_READABLE : 0) | (writable ? UV_WRITABLE : 0);
    struct watch *watch = find_watch(resolver, socket);
    if (watch == NULL && events != 0)
        watch = add_watch(resolver, socket);
    if (watch == NULL)
        return;

    if (events != 0) {
        uv_poll_start(&watch->poll, events, on_socket_ready);
    } else {
        list_remove(&watch->link);
        uv_close((uv_handle_t *)&watch->poll, free_owner);
    }
}
