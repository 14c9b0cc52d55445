#include "net/resolver.h"

#include <ares.h>
#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/hash.h"
#include "util/list.h"

enum {
    /* c-ares tries each server in turn, then again with twice the patience. */
    FIRST_TRY_MS = 1000,
    TRIES = 2,
    /* Many servers and search domains could add up to much more than one server's three seconds. */
    DEADLINE_MS = 5000,
    TICK_MS = 100,
};

struct waiter {
    struct list link;
    resolver_callback *callback;
    void *context;
};

/* Names come from the configuration, so they are few, and are kept until the resolver closes. */
struct host {
    UT_hash_handle hh;
    struct resolver *resolver;
    char *name;
    struct list waiters;
    bool querying;
    uint64_t asked_at;

    /* The last result: some addresses, an error, or neither before the first. */
    uint64_t resolved_at;
    struct sockaddr_storage *addresses;
    size_t address_count;
    const char *error;
    size_t turn;
};

/* A socket that c-ares owns. */
struct watch {
    uv_poll_t poll;
    struct list link;
    struct resolver *resolver;
    ares_socket_t socket;
};

struct resolver {
    uv_timer_t timer; /* ticks while there are queries */
    ares_channel channel;
    struct list watches;
    struct host *hosts;
    size_t query_count;
    uint64_t answer_ttl_ms;
    uint64_t failure_ttl_ms;
    bool closing;
};

static const char CANCELLED[] = "look-up cancelled";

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

static void on_socket_state(void *data, ares_socket_t socket, int readable, int writable)
{
    int events = (readable ? UV_READABLE : 0) | (writable ? UV_WRITABLE : 0);
    struct watch *watch = find_watch(data, socket);
    if (watch == NULL && events != 0)
        watch = add_watch(data, socket);
    if (watch == NULL)
        return;

    if (events != 0) {
        uv_poll_start(&watch->poll, events, on_socket_ready);
    } else {
        list_remove(&watch->link);
        uv_close((uv_handle_t *)&watch->poll, free_owner);
    }
}

static void give_result(struct host *host, resolver_callback *callback, void *context)
{
    if (host->address_count == 0) {
        callback(context, NULL, host->error);
        return;
    }
    /* A copy, as a look-up made by the callback may replace the addresses. */
    struct sockaddr_storage address = host->addresses[host->turn++ % host->address_count];
    callback(context, &address, NULL);
}

/* Answers those who wait now, but not those whom their callbacks add. */
static void answer_waiters(struct host *host)
{
    struct list waiters;
    list_init(&waiters);
    list_splice(&waiters, &host->waiters);
    list_each_safe(link, &waiters) {
        struct waiter *waiter = CONTAINER_OF(link, struct waiter, link);
        give_result(host, waiter->callback, waiter->context);
        free(waiter);
    }
}

/* Connecting a datagram socket consults the routing table and sends nothing. */
static bool has_route(const struct ares_addrinfo_node *node)
{
    int probe = socket(node->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return errno != EAFNOSUPPORT;
    bool routed = connect(probe, node->ai_addr, node->ai_addrlen) == 0;
    close(probe);
    return routed;
}

/* A name with addresses of both families usually names the same machines twice, and often only one family
 * works: rotating through both would fail every other connection. */
static int choose_family(const struct ares_addrinfo_node *nodes)
{
    bool has_v6 = false;
    for (const struct ares_addrinfo_node *node = nodes; node; node = node->ai_next) {
        if (node->ai_family == AF_INET && has_route(node))
            return AF_INET;
        has_v6 |= node->ai_family == AF_INET6;
    }
    return has_v6 ? AF_INET6 : AF_INET;
}

static int compare_addresses(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct sockaddr_storage));
}

static void set_result(struct host *host, const struct ares_addrinfo_node *nodes, int status)
{
    int family = choose_family(nodes);
    host->address_count = 0;
    for (const struct ares_addrinfo_node *node = nodes; node; node = node->ai_next) {
        if (node->ai_family != family)
            continue;
        host->addresses = xrealloc(host->addresses, (host->address_count + 1) * sizeof *host->addresses);
        struct sockaddr_storage *address = &host->addresses[host->address_count++];
        memset(address, 0, sizeof *address);
        memcpy(address, node->ai_addr, node->ai_addrlen);
    }
    host->resolved_at = uv_now(host->resolver->timer.loop);
    host->error = NULL;
    if (host->address_count > 0) /* servers rotate their answers too, which could cancel out our turns */
        qsort(host->addresses, host->address_count, sizeof *host->addresses, compare_addresses);
    else if (host->resolver->closing)
        host->error = CANCELLED;
    else
        host->error = ares_strerror(status == ARES_SUCCESS ? ARES_ENODATA : status);
}

static void on_query_done(void *data, int status, int timeouts, struct ares_addrinfo *answer)
{
    (void)timeouts;
    struct host *host = data;
    host->querying = false;
    if (--host->resolver->query_count == 0)
        uv_timer_stop(&host->resolver->timer);
    bool answered = status == ARES_SUCCESS && answer != NULL && !host->resolver->closing;
    set_result(host, answered ? answer->nodes : NULL, status);
    if (answer != NULL)
        ares_freeaddrinfo(answer);
    answer_waiters(host);
}

static void on_tick(uv_timer_t *timer)
{
    struct resolver *resolver = timer->data;
    ares_process_fd(resolver->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);

    /* c-ares cannot cancel one query. It runs on, and a late answer still reaches the cache. */
    for (struct host *host = resolver->hosts; host; host = host->hh.next) {
        if (host->querying && uv_now(timer->loop) - host->asked_at >= DEADLINE_MS) {
            host->asked_at = uv_now(timer->loop);
            set_result(host, NULL, ARES_ETIMEOUT);
            answer_waiters(host);
        }
    }
}

static void start_query(struct host *host)
{
    struct resolver *resolver = host->resolver;
    host->querying = true;
    host->asked_at = uv_now(resolver->timer.loop);
    if (resolver->query_count++ == 0)
        uv_timer_start(&resolver->timer, on_tick, TICK_MS, TICK_MS);

    struct ares_addrinfo_hints hints = {
        .ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
    ares_getaddrinfo(resolver->channel, host->name, NULL, &hints, on_query_done, host);
}

static bool result_is_fresh(const struct host *host)
{
    const struct resolver *resolver = host->resolver;
    uint64_t age = uv_now(resolver->timer.loop) - host->resolved_at;
    if (host->error != NULL)
        return age < resolver->failure_ttl_ms;
    return host->address_count > 0 && age < resolver->answer_ttl_ms;
}

static struct host *find_or_add_host(struct resolver *resolver, const char *name)
{
    struct host *host;
    HASH_FIND_STR(resolver->hosts, name, host);
    if (host == NULL) {
        host = xcalloc(1, sizeof *host);
        host->resolver = resolver;
        host->name = xstrdup(name);
        list_init(&host->waiters);
        HASH_ADD_KEYPTR(hh, resolver->hosts, host->name, strlen(host->name), host);
    }
    return host;
}

void resolver_lookup(struct resolver *resolver, const char *name, resolver_callback *callback, void *context)
{
    if (resolver->closing) {
        callback(context, NULL, CANCELLED);
        return;
    }
    struct host *host = find_or_add_host(resolver, name);
    if (result_is_fresh(host)) {
        give_result(host, callback, context);
        return;
    }
    struct waiter *waiter = xmalloc(sizeof *waiter);
    *waiter = (struct waiter){.callback = callback, .context = context};
    list_append(&host->waiters, &waiter->link);
    if (!host->querying)
        start_query(host);
}

void resolver_set_ttls(struct resolver *resolver, uint64_t answer_ms, uint64_t failure_ms)
{
    resolver->answer_ttl_ms = answer_ms;
    resolver->failure_ttl_ms = failure_ms;
}

struct resolver *resolver_create(uv_loop_t *loop, const char *resolv_conf, const char **error)
{
    struct resolver *resolver = xcalloc(1, sizeof *resolver);
    list_init(&resolver->watches);
    struct ares_options options = {
        .timeout = FIRST_TRY_MS,
        .tries = TRIES,
        .sock_state_cb = on_socket_state,
        .sock_state_cb_data = resolver,
        .resolvconf_path = (char *)resolv_conf,
    };
    int given = ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB;
    if (resolv_conf != NULL && resolv_conf[0] != '\0')
        given |= ARES_OPT_RESOLVCONF;

    /* c-ares would take a missing file for an empty one, and ask the local host. */
    int status = given & ARES_OPT_RESOLVCONF && access(resolv_conf, R_OK) != 0
                     ? ARES_EFILE
                     : ares_init_options(&resolver->channel, &options, given);
    if (status != ARES_SUCCESS) {
        *error = ares_strerror(status);
        free(resolver);
        return NULL;
    }
    uv_timer_init(loop, &resolver->timer);
    resolver->timer.data = resolver;
    return resolver;
}

void resolver_close(struct resolver *resolver)
{
    resolver->closing = true;
    ares_destroy(resolver->channel); /* ends every query and watch through its callback */

    struct host *host = resolver->hosts;
    HASH_CLEAR(hh, resolver->hosts);
    while (host != NULL) {
        struct host *next = host->hh.next;
        free(host->addresses);
        free(host->name);
        free(host);
        host = next;
    }
    uv_close((uv_handle_t *)&resolver->timer, free_owner);
}
