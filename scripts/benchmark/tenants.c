/* `pgbench -S` for clients that each have a user or a database of their own, which pgbench cannot give them.
 * They take turns, and it reports and logs as pgbench does, until SIGALRM.
 * Usage: tenants user|dbname CLIENTS AT_ONCE ACCOUNTS. libpq's environment variables say where to connect. */
#include <err.h>
#include <libpq-fe.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <time.h>

enum {
    MAX_EVENTS = 256,
    MICROSECONDS = 1000000,
};

struct tenant {
    PGconn *connection;
    long asked_at; /* 0 while it is not its turn */
};

static volatile sig_atomic_t is_over;

static void on_alarm(int signal)
{
    is_over = signal;
}

static long now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * MICROSECONDS + now.tv_nsec / 1000;
}

static void ask(struct tenant *tenant, long accounts)
{
    char sql[80];
    snprintf(sql, sizeof sql, "SELECT abalance FROM pgbench_accounts WHERE aid = %ld",
             random() % accounts + 1);
    PQsendQuery(tenant->connection, sql);
    tenant->asked_at = now_us();
}

static void take_answer(struct tenant *tenant)
{
    for (PGresult *result; (result = PQgetResult(tenant->connection)) != NULL; PQclear(result)) {
        if (PQresultStatus(result) != PGRES_TUPLES_OK)
            errx(EXIT_FAILURE, "error: %s", PQerrorMessage(tenant->connection));
    }
    tenant->asked_at = 0;
}

/* Each pool gets its server connection before anything is measured. */
static void log_in(struct tenant *tenant, const char *keyword, size_t number, int epoll)
{
    char options[64];
    snprintf(options, sizeof options, "%s=tenant_%zu", keyword, number);
    tenant->connection = PQconnectdb(options);
    if (PQstatus(tenant->connection) != CONNECTION_OK)
        errx(EXIT_FAILURE, "error: %s", PQerrorMessage(tenant->connection));
    ask(tenant, 1);
    take_answer(tenant);
    epoll_ctl(epoll, EPOLL_CTL_ADD, PQsocket(tenant->connection), &(struct epoll_event){EPOLLIN, {tenant}});
}

static void report(long now)
{
    static long since, answers;
    answers++;
    if (since != 0 && now - since < MICROSECONDS)
        return;
    if (since != 0)
        fprintf(stderr, "progress: %f s, %f tps\n", (double)now / MICROSECONDS,
                (double)answers * MICROSECONDS / (double)(now - since));
    since = now;
    answers = 0;
}

int main(int argc, char **argv)
{
    FILE *log = fopen("pgbench_log.0", "w");
    if (argc != 5 || log == NULL)
        errx(EXIT_FAILURE,
             "error: usage: tenants user|dbname CLIENTS AT_ONCE ACCOUNTS, in a writable folder");
    size_t count = strtoul(argv[2], NULL, 10), at_once = strtoul(argv[3], NULL, 10), turn = 0;
    long accounts = strtol(argv[4], NULL, 10);
    struct tenant *tenants = calloc(count, sizeof *tenants);
    int epoll = epoll_create1(0);
    for (size_t i = 0; i < count; i++)
        log_in(&tenants[i], argv[1], i, epoll);
    signal(SIGALRM, on_alarm);

    for (size_t asking = 0; !is_over;) {
        for (; asking < at_once; turn = (turn + 1) % count) {
            if (tenants[turn].asked_at == 0) {
                ask(&tenants[turn], accounts);
                asking++;
            }
        }
        struct epoll_event events[MAX_EVENTS];
        int ready = epoll_wait(epoll, events, MAX_EVENTS, -1);
        for (int i = 0; i < ready; i++, asking--) {
            struct tenant *tenant = events[i].data.ptr;
            long now = now_us();
            fprintf(log, "0 0 %ld 0 %ld %ld\n", now - tenant->asked_at, now / MICROSECONDS,
                    now % MICROSECONDS);
            take_answer(tenant);
            report(now);
        }
    }
    free(tenants);
    return fclose(log) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
