/* Watching the serial numbers of zones. A host's zone is taken to be the part after its first dot. */
#include <arpa/nameser.h>
#include <stdlib.h>

#include "resolver_internal.h"
#include "util/log.h"

struct zone {
    UT_hash_handle hh;
    struct resolver *resolver;
    char *name;
    struct list hosts;
    int host_count;
    bool querying;
    bool has_serial;
    uint32_t serial;
};

void zone_join(struct host *host)
{
    const char *dot = strchr(host->name, '.');
    if (dot == NULL || dot[1] == '\0')
        return;
    struct resolver *resolver = host->resolver;
    struct zone *zone;
    HASH_FIND_STR(resolver->zones, dot + 1, zone);
    if (zone == NULL) {
        zone = xcalloc(1, sizeof *zone);
        zone->resolver = resolver;
        zone->name = xstrdup(dot + 1);
        list_init(&zone->hosts);
        HASH_ADD_KEYPTR(hh, resolver->zones, zone->name, strlen(zone->name), zone);
    }
    host->zone = zone;
    zone->host_count++;
    list_append(&zone->hosts, &host->zone_link);
}

static void free_if_unused(struct zone *zone)
{
    if (zone->host_count > 0 || zone->querying)
        return;
    HASH_REMOVE(zone->resolver->zones, zone);
    free(zone->name);
    free(zone);
}

void zone_leave(struct host *host)
{
    if (host->zone == NULL)
        return;
    list_remove(&host->zone_link);
    host->zone->host_count--;
    free_if_unused(host->zone);
}

/* The first serial counts as a change, as the addresses may be older than it. So does a lower one, which a
 * zone that was restored or made anew has. */
static void take_serial(struct zone *zone, uint32_t serial)
{
    bool changed = !zone->has_serial || serial != zone->serial;
    if (changed)
        log_write(LEVEL_LOG, "zone '%s' serial changed: old=%u new=%u", zone->name, zone->serial, serial);
    zone->has_serial = true;
    zone->serial = serial;
    list_each(link, &zone->hosts) {
        struct host *host = CONTAINER_OF(link, struct host, zone_link);
        host->outdated |= changed;
        if (host->outdated)
            resolver_ask(host);
    }
}

static void on_soa(void *data, int status, int timeouts, unsigned char *answer, int size)
{
    (void)timeouts;
    struct zone *zone = data;
    struct ares_soa_reply *soa = NULL;
    if (status == ARES_SUCCESS)
        status = ares_parse_soa_reply(answer, size, &soa);
    if (status == ARES_SUCCESS) {
        take_serial(zone, soa->serial);
        ares_free_data(soa);
    } else {
        log_write(LEVEL_DEBUG, "no serial for zone '%s': %s", zone->name, ares_strerror(status));
    }
    zone->querying = false;
    resolver_query_ends(zone->resolver);
    free_if_unused(zone);
}

static void poll_zones(uv_timer_t *timer)
{
    struct resolver *resolver = timer->data;
    for (struct zone *zone = resolver->zones; zone; zone = zone->hh.next) {
        if (zone->querying)
            continue;
        zone->querying = true;
        resolver_query_begins(resolver);
        ares_query(resolver->channel, zone->name, ns_c_in, ns_t_soa, on_soa, zone);
    }
}

void zones_schedule(struct resolver *resolver, uint64_t period_ms)
{
    if (period_ms == 0)
        uv_timer_stop(&resolver->zone_timer);
    else
        uv_timer_start(&resolver->zone_timer, poll_zones, period_ms, period_ms);
}

static int compare_zones(const struct zone *a, const struct zone *b)
{
    return strcmp(a->name, b->name);
}

void resolver_each_zone(struct resolver *resolver, resolver_zone_visitor *visit, void *context)
{
    HASH_SORT(resolver->zones, compare_zones);
    for (const struct zone *zone = resolver->zones; zone; zone = zone->hh.next) {
        if (zone->host_count > 0)
            visit(context, zone->name, zone->serial, zone->host_count);
    }
}
