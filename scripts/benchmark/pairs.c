/* Usage: pairs THREADS PAIRS
 * Writes on one connection and reads on another, then prints how many reads were stale and how many ran on a
 * replica. libpq's environment variables say where to connect. */
#include <libpq-fe.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static atomic_long pairs_left, next_row, stale, offloaded;

static PGresult *checked(PGconn *connection, PGresult *result)
{
    if (PQresultStatus(result) != PGRES_TUPLES_OK && PQresultStatus(result) != PGRES_COMMAND_OK) {
        fputs(PQerrorMessage(connection), stderr);
        exit(EXIT_FAILURE);
    }
    return result;
}

static PGconn *prepared_with(const char *sql)
{
    PGconn *connection = PQconnectdb("");
    PQclear(checked(connection, PQprepare(connection, "step", sql, 0, NULL)));
    return connection;
}

static PGresult *step(PGconn *connection, const char *row)
{
    return checked(connection, PQexecPrepared(connection, "step", 1, &row, NULL, NULL, 0));
}

static void *run_pairs(void *unused)
{
    char row[24];
    snprintf(row, sizeof row, "%ld", next_row++);
    PGconn *writer = prepared_with("UPDATE tally SET n = n + 1 WHERE id = $1 RETURNING n");
    PGconn *reader = prepared_with("SELECT n, current_setting('cluster_name') FROM tally WHERE id = $1");
    while (pairs_left-- > 0) {
        PGresult *written = step(writer, row), *seen = step(reader, row);
        stale += strcmp(PQgetvalue(written, 0, 0), PQgetvalue(seen, 0, 0)) != 0;
        offloaded += strcmp(PQgetvalue(seen, 0, 1), "replica") == 0;
        PQclear(written);
        PQclear(seen);
    }
    PQfinish(writer);
    PQfinish(reader);
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return EXIT_FAILURE;
    size_t count = strtoul(argv[1], NULL, 10);
    pairs_left = strtol(argv[2], NULL, 10);
    pthread_t *threads = calloc(count, sizeof *threads);
    for (size_t i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, run_pairs, NULL);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
    printf("%ld %ld\n", stale, offloaded);
    return EXIT_SUCCESS;
}
