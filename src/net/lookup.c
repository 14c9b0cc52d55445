#include "net/lookup.h"

#include <stdlib.h>

#include "net/worker.h"

struct lookup {
    struct task task;
    unsigned worker;
    lookup_callback *callback; /* the asking worker's; NULL once abandoned */
    void *context;
    char *host;
    int port;
    struct endpoint endpoint;
    char *error;
};

static struct resolver *resolver;
static resolver_vanished *watcher;

static void on_vanished(const char *name, const struct address *address)
{
    if (watcher != NULL)
        watcher(name, address);
}

/* Rounds up, as 0 turns a period off. */
static uint64_t milliseconds(uint64_t microseconds)
{
    return (microseconds + 999) / 1000;
}

bool lookups_configure(const struct config_settings *settings)
{
    const char *error = NULL;
    if (resolver == NULL)
        resolver = resolver_create(worker_loop(), settings->resolv_conf, on_vanished, &error);
    if (resolver == NULL) {
        log_write(LEVEL_FATAL, "cannot set up DNS: %s", error);
        return false;
    }
    resolver_set_times(resolver, (struct resolver_times){
                                     .answer_ms = milliseconds(settings->dns_max_ttl),
                                     .failure_ms = milliseconds(settings->dns_nxdomain_ttl),
                                     .zone_check_ms = milliseconds(settings->dns_zone_check_period),
                                 });
    return true;
}

static void keep_hosts(const struct config_database *entry)
{
    for (size_t i = 0; i < entry->hosts.count; i++)
        resolver_keep(resolver, entry->hosts.names[i]);
    for (size_t i = 0; i < entry->members.count; i++)
        resolver_keep(resolver, entry->members.items[i].name);
}

void lookups_forget_unused(const struct config *config)
{
    resolver_doubt_all(resolver);
    if (config->fallback != NULL)
        keep_hosts(config->fallback);
    for (const struct config_database *entry = NULL; (entry = config_next_database(config, entry)) != NULL;)
        keep_hosts(entry);
    for (const struct config_peer *peer = NULL; (peer = config_next_peer(config, peer)) != NULL;)
        resolver_keep(resolver, peer->host);
    resolver_forget_rest(resolver);
}

void lookups_watch(resolver_vanished *vanished)
{
    watcher = vanished;
}

void lookups_each_host(resolver_host_visitor *visit, void *context)
{
    resolver_each_host(resolver, visit, context);
}

void lookups_each_zone(resolver_zone_visitor *visit, void *context)
{
    resolver_each_zone(resolver, visit, context);
}

int lookups_pending(void)
{
    return resolver_pending(resolver);
}

static void on_answered(struct task *task)
{
    struct lookup *lookup = CONTAINER_OF(task, struct lookup, task);
    if (lookup->callback != NULL)
        lookup->callback(lookup->context, lookup->error ? NULL : &lookup->endpoint, lookup->error);
    free(lookup->host);
    free(lookup->error);
    free(lookup);
}

static void on_resolved(void *context, const struct sockaddr_storage *address, const char *error)
{
    struct lookup *lookup = context;
    if (address != NULL)
        endpoint_from(&lookup->endpoint, (const struct sockaddr *)address, lookup->port);
    else
        lookup->error = xstrdup(error);
    task_init(&lookup->task, on_answered);
    worker_post(lookup->worker, &lookup->task);
}

static void on_asked(struct task *task)
{
    struct lookup *lookup = CONTAINER_OF(task, struct lookup, task);
    resolver_lookup(resolver, lookup->host, on_resolved, lookup);
}

struct lookup *lookup_start(const char *host, int port, lookup_callback *callback, void *context)
{
    struct lookup *lookup = xmalloc(sizeof *lookup);
    *lookup = (struct lookup){.worker = worker_index,
                              .callback = callback,
                              .context = context,
                              .host = xstrdup(host),
                              .port = port};
    task_init(&lookup->task, on_asked);
    worker_post(worker_count, &lookup->task);
    return lookup;
}

void lookup_abandon(struct lookup *lookup)
{
    lookup->callback = NULL;
}
