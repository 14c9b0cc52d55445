#include "pool/stats.h"

#include "util/clock.h"

void stats_add(struct stats *sum, const struct stats *more)
{
    for (int i = 0; i < STAT_COUNT; i++)
        sum->of[i] += more->of[i];
}

struct stats stats_average(const struct stats_mark *since, const struct stats *totals, uint64_t now)
{
#define X(constant, total, average, divisor) divisor,
    static const enum stat_kind divisors[] = {EACH_STAT(X)};
#undef X
    struct stats average = {0};
    for (int i = 0; i < STAT_COUNT; i++) {
        double amount = (double)(totals->of[i] - since->totals.of[i]);
        double divisor = divisors[i] == PER_SECOND
                             ? (double)clock_since(now, since->time) / SECONDS(1)
                             : (double)(totals->of[divisors[i]] - since->totals.of[divisors[i]]);
        average.of[i] = divisor > 0 ? (uint64_t)(amount / divisor) : 0;
    }
    return average;
}
