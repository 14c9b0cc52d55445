#include "net/lookup.h"

#include <stdlib.h>

#include "net/resolver.h"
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

bool lookups_configure(const struct config_settings *settings)
{
    const char *error = NULL;
    if (resolver == NULL)
        resolver = resolver_create(worker_loop(), settings->resolv_conf, &error);
    if (resolver == NULL) {
        log_write(LEVEL_FATAL, "cannot set up DNS: %s", error);
        return false;
    }
    resolver_set_ttls(resolver, settings->dns_max_ttl / 1000, settings->dns_nxdomain_ttl / 1000);
    return true;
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
