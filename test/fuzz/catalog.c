/* Function bodies, expression trees and the graph. The input is a line with a statement, then catalog rows.
 */
#include "sql/catalog.h"

#include "statements.h"

static uint32_t effects_under(const struct sql_catalog *catalog, struct bytes text)
{
    struct sql_verdict verdict;
    sql_judge(text, (struct sql_dialect){0}, catalog, &verdict);
    uint32_t effects = verdict.effects;
    sql_verdict_free(&verdict);
    return effects;
}

static struct sql_catalog *catalog_of_reversed_rows(struct bytes rows)
{
    struct buffer reversed = {0};
    char *end = buffer_extend(&reversed, rows.size + 1) + rows.size + 1;
    size_t size = 0;
    while (rows.size > 0) {
        struct bytes line = take_until(&rows, "\n");
        size += line.size + 1;
        memcpy(end - size, line.data, line.size);
        (end - size)[line.size] = '\n';
    }
    struct sql_catalog *catalog = catalog_of_rows((struct bytes){end - size, size});
    buffer_free(&reversed);
    return catalog;
}

void fuzz_catalog(struct bytes input)
{
    struct bytes text = take_until(&input, "\n");
    struct sql_catalog *catalog = catalog_of_rows(input);
    if (catalog == NULL)
        return;
    check_statement(text, (struct sql_dialect){0}, catalog);
    /* The server returns the rows in any order. */
    struct sql_catalog *reversed = catalog_of_reversed_rows(input);
    expect(effects_under(catalog, text) == effects_under(reversed, text));
    sql_catalog_unref(reversed);
    sql_catalog_unref(catalog);
}
