/* For the end-to-end tests: reads a real database's catalog and prints a verdict for each statement.
 *
 *     print_verdicts CONNINFO STATEMENT...    one line each; the connection's settings give the dialect
 *     print_verdicts --probe | --catalog      the text of that query */
#include <libpq-fe.h>
#include <stdio.h>
#include <stdlib.h>

#include "describe.h"
#include "sql/catalog.h"
#include "util/buffer.h"

static PGresult *run(PGconn *connection, const char *query)
{
    PGresult *result = PQexec(connection, query);
    if (PQresultStatus(result) != PGRES_TUPLES_OK && PQresultStatus(result) != PGRES_COMMAND_OK) {
        fputs(PQerrorMessage(connection), stderr);
        exit(1);
    }
    return result;
}

static struct sql_catalog *read_catalog(PGconn *connection)
{
    PQclear(run(connection, "SET search_path = pg_catalog, pg_temp; SET client_encoding = SQL_ASCII"));
    PGresult *result = run(connection, sql_catalog_query);
    struct sql_catalog_builder *builder = sql_catalog_begin();
    size_t count = (size_t)PQnfields(result);
    struct bytes *columns = xcalloc(count, sizeof *columns);
    for (int row = 0; row < PQntuples(result); row++) {
        for (int i = 0; i < (int)count; i++)
            columns[i] = (struct bytes){PQgetisnull(result, row, i) ? NULL : PQgetvalue(result, row, i),
                                        (size_t)PQgetlength(result, row, i)};
        sql_catalog_add_row(builder, columns, count);
    }
    free(columns);
    PQclear(result);
    return sql_catalog_finish(builder);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 2;
    if (strcmp(argv[1], "--probe") == 0 || strcmp(argv[1], "--catalog") == 0)
        return puts(strcmp(argv[1], "--probe") == 0 ? sql_catalog_probe_query : sql_catalog_query) < 0;

    PGconn *connection = PQconnectdb(argv[1]);
    struct sql_dialect dialect = sql_dialect_of(PQparameterStatus(connection, "client_encoding"),
                                                PQparameterStatus(connection, "server_encoding"),
                                                PQparameterStatus(connection, "standard_conforming_strings"));
    struct sql_catalog *catalog = read_catalog(connection);
    PQfinish(connection);
    if (catalog == NULL) {
        fputs("the catalog query gave a row that makes no sense\n", stderr);
        return 1;
    }
    for (int i = 2; i < argc; i++) {
        struct sql_verdict verdict;
        sql_judge(bytes_of(argv[i]), dialect, catalog, &verdict);
        char *description = describe_verdict(&verdict);
        puts(description);
        free(description);
        sql_verdict_free(&verdict);
    }
    sql_catalog_unref(catalog);
    buffer_release_spares();
    return 0;
}
