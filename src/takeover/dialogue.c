#include "dialogue.h"

#include <sys/param.h>

#include "wire/writer.h"

const struct takeover_hooks *takeover_hooks;

uint64_t lease_interval(void)
{
    pthread_mutex_lock(&registry.lock);
    uint64_t pools = HASH_COUNT(registry.pools);
    pthread_mutex_unlock(&registry.lock);
    return MAX(MILLISECONDS(2), 10 * pools);
}

void put_lease_report(struct buffer *out, const struct lease_report *report)
{
    put_u32(out, (uint32_t)report->inside_change);
    put_u32(out, (uint32_t)report->outside_change);
    put_u32(out, (uint32_t)report->demand.clients);
    put_u32(out, (uint32_t)report->demand.busy);
    put_u64(out, report->demand.waiting_since);
}

struct lease_report read_lease_report(struct reader *in)
{
    struct lease_report report = {.inside_change = (int32_t)reader_u32(in)};
    report.outside_change = (int32_t)reader_u32(in);
    report.demand.clients = (int32_t)reader_u32(in);
    report.demand.busy = (int32_t)reader_u32(in);
    report.demand.waiting_since = reader_u64(in);
    return report;
}
