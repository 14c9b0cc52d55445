#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

#include "resolver_internal.h"
#include "util/buffer.h"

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

static void give_result(struct host *host, resolver_callback *callback, void *context)
{
    if (host->error != NULL)
        callback(context, NULL, host->error);
    else
        callback(context, &host->addresses[host->turn++ % host->address_count], NULL);
}

static void answer_waiters(struct host *host)
{
    list_each_safe(link, &host->waiters) {
        struct waiter *waiter = CONTAINER_OF(link, struct waiter, link);
        give_result(host, waiter->callback, waiter->context);
        free(waiter);
    }
    list_init(&host->waiters);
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

static struct address plain_address(const struct sockaddr *address)
{
    struct endpoint endpoint;
    endpoint_from(&endpoint, address, 0);
    return address_of(&endpoint, 0);
}

static bool is_among(const struct sockaddr_storage *address, const struct ares_addrinfo_node *nodes)
{
    for (const struct ares_addrinfo_node *node = nodes; node; node = node->ai_next) {
        if (memcmp(address, node->ai_addr, node->ai_addrlen) == 0)
            return true;
    }
    return false;
}

static void report_vanished(const struct host *host, const struct ares_addrinfo_node *nodes)
{
    for (size_t i = 0; i < host->address_count; i++) {
        if (is_among(&host->addresses[i], nodes))
            continue;
        struct address address = plain_address((const struct sockaddr *)&host->addresses[i]);
        host->resolver->vanished(host->name, &address);
    }
}

static void set_addresses(struct host *host, const struct ares_addrinfo_node *nodes)
{
    report_vanished(host, nodes);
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
    /* Servers rotate their answers too, which could cancel out our turns. */
    qsort(host->addresses, host->address_count, sizeof *host->addresses, compare_addresses);
    host->resolved_at = uv_now(host->resolver->timer.loop);
    host->error = NULL;
}

/* Milliseconds for which the last result still counts. */
static uint64_t time_left(const struct host *host)
{
    const struct resolver *resolver = host->resolver;
    if (host->error == NULL && host->address_count == 0)
        return 0;
    uint64_t ttl = host->error != NULL ? resolver->times.failure_ms : resolver->times.answer_ms;
    uint64_t age = uv_now(resolver->timer.loop) - host->resolved_at;
    return age < ttl ? ttl - age : 0;
}

static void set_failure(struct host *host, int status)
{
    bool denied = status == ARES_ENOTFOUND || status == ARES_ENODATA;
    host->outdated |= !denied;
    /* A query made for the zone's sake, and then lost, is no reason to give up addresses early. */
    if (!denied && host->error == NULL && time_left(host) > 0)
        return;
    host->resolved_at = uv_now(host->resolver->timer.loop);
    host->error = ares_strerror(status);
}

static void free_if_unwanted(struct host *host)
{
    if (!host->unwanted || host->querying)
        return;
    zone_leave(host);
    HASH_REMOVE(host->resolver->hosts, host);
    free(host->addresses);
    free(host->name);
    free(host);
}

static void on_query_done(void *data, int status, int timeouts, struct ares_addrinfo *answer)
{
    (void)timeouts;
    struct host *host = data;
    host->querying = false;
    resolver_query_ends(host->resolver);
    if (status == ARES_SUCCESS && answer != NULL && answer->nodes != NULL)
        set_addresses(host, answer->nodes);
    else
        set_failure(host, status == ARES_SUCCESS ? ARES_ENODATA : status);
    if (answer != NULL)
        ares_freeaddrinfo(answer);
    answer_waiters(host);
    free_if_unwanted(host);
}

static void on_tick(uv_timer_t *timer)
{
    struct resolver *resolver = timer->data;
    ares_process_fd(resolver->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);

    /* c-ares cannot cancel one query. It runs on, and a late answer still reaches the cache. */
    for (struct host *host = resolver->hosts; host; host = host->hh.next) {
        if (host->querying && uv_now(timer->loop) - host->asked_at >= DEADLINE_MS) {
            host->asked_at = uv_now(timer->loop);
            set_failure(host, ARES_ETIMEOUT);
            answer_waiters(host);
        }
    }
}

void resolver_query_begins(struct resolver *resolver)
{
    if (resolver->query_count++ == 0)
        uv_timer_start(&resolver->timer, on_tick, TICK_MS, TICK_MS);
}

void resolver_query_ends(struct resolver *resolver)
{
    if (--resolver->query_count == 0)
        uv_timer_stop(&resolver->timer);
}

void resolver_ask(struct host *host)
{
    if (host->querying)
        return;
    struct resolver *resolver = host->resolver;
    host->querying = true;
    host->outdated = false;
    host->asked_at = uv_now(resolver->timer.loop);
    resolver_query_begins(resolver);

    struct ares_addrinfo_hints hints = {
        .ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
    ares_getaddrinfo(resolver->channel, host->name, NULL, &hints, on_query_done, host);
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
        zone_join(host);
    }
    return host;
}

void resolver_lookup(struct resolver *resolver, const char *name, resolver_callback *callback, void *context)
{
    struct host *host = find_or_add_host(resolver, name);
    if (time_left(host) > 0) {
        give_result(host, callback, context);
        return;
    }
    struct waiter *waiter = xmalloc(sizeof *waiter);
    *waiter = (struct waiter){.callback = callback, .context = context};
    list_append(&host->waiters, &waiter->link);
    resolver_ask(host);
}

void resolver_doubt_all(struct resolver *resolver)
{
    for (struct host *host = resolver->hosts; host; host = host->hh.next)
        host->unwanted = true;
}

void resolver_keep(struct resolver *resolver, const char *name)
{
    struct host *host;
    HASH_FIND_STR(resolver->hosts, name, host);
    if (host != NULL)
        host->unwanted = false;
}

void resolver_forget_rest(struct resolver *resolver)
{
    for (struct host *host = resolver->hosts, *next; host; host = next) {
        next = host->hh.next;
        free_if_unwanted(host);
    }
}

static int compare_hosts(const struct host *a, const struct host *b)
{
    return strcmp(a->name, b->name);
}

void resolver_each_host(struct resolver *resolver, resolver_host_visitor *visit, void *context)
{
    HASH_SORT(resolver->hosts, compare_hosts);
    for (const struct host *host = resolver->hosts; host; host = host->hh.next) {
        struct buffer list = {0};
        for (size_t i = 0; host->error == NULL && i < host->address_count; i++) {
            char text[ADDRESS_TEXT_SIZE];
            struct address address = plain_address((const struct sockaddr *)&host->addresses[i]);
            buffer_printf(&list, "%s%s", i > 0 ? "," : "", address_text(&address, text));
        }
        visit(context, host->name, (long long)(time_left(host) / 1000), buffer_string(&list));
        buffer_free(&list);
    }
}

int resolver_pending(const struct resolver *resolver)
{
    return (int)resolver->query_count;
}

void resolver_set_times(struct resolver *resolver, struct resolver_times times)
{
    /* Restarting the timer at every reload would let frequent reloads put the polls off for ever. */
    if (times.zone_check_ms != resolver->times.zone_check_ms)
        zones_schedule(resolver, times.zone_check_ms);
    resolver->times = times;
}

struct resolver *resolver_create(uv_loop_t *loop, const char *resolv_conf, resolver_vanished *vanished,
                                 const char **error)
{
    struct resolver *resolver = xcalloc(1, sizeof *resolver);
    resolver->vanished = vanished;
    list_init(&resolver->watches);
    struct ares_options options = {
        .timeout = FIRST_TRY_MS,
        .tries = TRIES,
        .sock_state_cb = resolver_watch_socket,
        .sock_state_cb_data = resolver,
        .resolvconf_path = (char *)resolv_conf,
    };
    int given = ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_STATE_CB;
    if (resolv_conf != NULL && resolv_conf[0] != '\0')
        given |= ARES_OPT_RESOLVCONF;

    /* c-ares would take a missing file for an empty one, and ask the local host. */
    bool is_missing = (given & ARES_OPT_RESOLVCONF) && access(resolv_conf, R_OK) != 0;
    int status = is_missing ? ARES_EFILE : ares_library_init(ARES_LIB_INIT_ALL);
    if (status == ARES_SUCCESS)
        status = ares_init_options(&resolver->channel, &options, given);
    if (status != ARES_SUCCESS) {
        *error = ares_strerror(status);
        free(resolver);
        return NULL;
    }
    uv_timer_init(loop, &resolver->timer);
    uv_timer_init(loop, &resolver->zone_timer);
    resolver->timer.data = resolver->zone_timer.data = resolver;
    return resolver;
}
