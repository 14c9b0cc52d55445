/* Prints how long the two passes take. Not a test: `meson test --benchmark` runs it. */
#include <stdio.h>
#include <time.h>

#include "sql/verdict.h"
#include "util/buffer.h"

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void scan(struct bytes text)
{
    volatile uint64_t kept = sql_scan(text, (struct sql_dialect){0}).fingerprint.low;
    (void)kept;
}

static void judge(struct bytes text)
{
    struct sql_verdict verdict;
    sql_judge(text, (struct sql_dialect){0}, NULL, &verdict);
    sql_verdict_free(&verdict);
}

/* The best of several rounds, which is the one least disturbed. */
static double time_ns(void (*pass)(struct bytes), struct bytes text)
{
    size_t repeats = 1 + 200000 / text.size;
    double best = 1e18;
    for (int round = 0; round < 30; round++) {
        double start = now_ns();
        for (size_t i = 0; i < repeats; i++)
            pass(text);
        double each = (now_ns() - start) / (double)repeats;
        best = each < best ? each : best;
    }
    return best;
}

static void report(const char *name, struct buffer *text)
{
    struct bytes bytes = buffer_bytes(text);
    double scan_ns = time_ns(scan, bytes);
    printf("%-18s %8zu bytes  scan %9.0f ns (%.2f GB/s)  judge %9.0f ns\n", name, bytes.size, scan_ns,
           (double)bytes.size / scan_ns, time_ns(judge, bytes));
    buffer_free(text);
}

int main(void)
{
    static const char *const columns[] = {"id", "created_at", "customer_id", "status",
                                          "shipping_address_line"};
    struct buffer text = {0};
    buffer_printf(&text, "SELECT abalance FROM pgbench_accounts WHERE aid = 482913;");
    report("pgbench SELECT", &text);

    for (size_t i = 0; buffer_size(&text) < 8000; i++)
        buffer_printf(&text, "%s \"shop_order%zu\".\"%s\"", i ? "," : "SELECT", i / 20, columns[i % 5]);
    buffer_printf(&text, " FROM \"shop_order\" WHERE \"shop_order\".\"id\" IN (1, 2, 3) LIMIT 21");
    report("ORM SELECT", &text);

    buffer_printf(&text, "INSERT INTO orders (id, customer, email, total, placed) VALUES ");
    for (int i = 0; buffer_size(&text) < 1000000; i++)
        buffer_printf(&text, "%s(%d, 'Customer %d', 'user%d@example.com', %d.%02d, '2024-03-%02d 10:15:00')",
                      i ? ", " : "", i, i * 7 % 5000, i, i * 31 % 900, i % 100, 1 + i % 28);
    report("multi-row INSERT", &text);
    return 0;
}
