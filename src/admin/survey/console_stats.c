#include "console_stats.h"

#include "net/worker.h"
#include "pool/registry.h"

static struct stats totals;
static struct stats_mark marks[2]; /* the start of the last period and of this one */

__attribute__((constructor)) static void start_first_period(void)
{
    marks[0].time = marks[1].time = clock_read();
}

struct stats console_stats(void)
{
    return totals;
}

/* The totals change only with a command, so periods can be closed after the fact. */
struct stats_mark console_stats_mark(void)
{
    uint64_t period = configured()->stats_period;
    uint64_t passed = period > 0 ? clock_since(worker_now(), marks[1].time) / period : 0;
    if (passed > 0) {
        uint64_t start = marks[1].time + passed * period;
        marks[0] = (struct stats_mark){passed == 1 ? marks[1].totals : totals, start - period};
        marks[1] = (struct stats_mark){totals, start};
    }
    return marks[0];
}

void console_count_command(void)
{
    console_stats_mark();
    totals.of[STAT_QUERIES]++;
    totals.of[STAT_TRANSACTIONS]++;
}
