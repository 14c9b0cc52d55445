/* The drained hosts, by name and port, so that a drain outlasts the clusters that list the host. */
#include <stdlib.h>

#include "shared.h"

struct drain {
    struct list link;
    char *name;
    int port;
};

/* It changes on the control thread, with the workers halted. */
static struct list drains = {&drains, &drains};

static struct drain *find(const char *name, int port)
{
    list_each(link, &drains) {
        struct drain *drain = CONTAINER_OF(link, struct drain, link);
        if (drain->port == port && strcmp(drain->name, name) == 0)
            return drain;
    }
    return NULL;
}

bool host_is_to_be_drained(const struct host *host)
{
    return find(host->name, host->port) != NULL;
}

void clusters_set_drained(const char *name, int port, bool is_drained)
{
    struct drain *drain = find(name, port);
    if (is_drained == (drain != NULL))
        return;
    workers_halt(NULL);
    if (is_drained) {
        drain = xmalloc(sizeof *drain);
        *drain = (struct drain){.name = xstrdup(name), .port = port};
        list_append(&drains, &drain->link);
    } else {
        list_remove(&drain->link);
        free(drain->name);
        free(drain);
    }
    clusters_tend();
    workers_resume();
}

void clusters_each_drained(void (*visit)(void *context, const char *name, int port), void *context)
{
    list_each_safe(link, &drains) {
        const struct drain *drain = CONTAINER_OF(link, struct drain, link);
        visit(context, drain->name, drain->port);
    }
}
