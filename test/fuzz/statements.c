#include "statements.h"

#include "sql/catalog.h"

struct sql_catalog *catalog_of_rows(struct bytes rows)
{
    struct sql_catalog_builder *builder = sql_catalog_begin();
    while (rows.size > 0) {
        struct bytes line = take_until(&rows, "\n"), columns[5];
        for (size_t i = 0; i < COUNT_OF(columns); i++)
            columns[i] =
                line.size > 0 ? take_until(&line, i + 1 < COUNT_OF(columns) ? "|" : "\n") : (struct bytes){0};
        sql_catalog_add_row(builder, columns, COUNT_OF(columns));
    }
    return sql_catalog_finish(builder);
}

static void check_commands(struct bytes text, struct sql_dialect dialect, const struct sql_verdict *verdict)
{
    expect((verdict->command_count > 0) == ((verdict->effects & SQL_HAS_COMMANDS) != 0));
    uint32_t previous_end = 0;
    for (uint32_t i = 0; i < verdict->command_count; i++) {
        const struct sql_command *command = &verdict->commands[i];
        expect(previous_end <= command->start && command->start < command->end && command->end <= text.size);
        expect(!command->last || i + 1 == verdict->command_count);
        previous_end = command->end;
        struct bytes own = {text.data + command->start, command->end - command->start};
        if (command->kind == SQL_PREPARE)
            expect(lies_within(sql_prepared_body(own, dialect), own));
    }
}

void check_statement(struct bytes text, struct sql_dialect dialect, const struct sql_catalog *catalog)
{
    struct sql_verdict verdict, plain;
    sql_judge(text, dialect, catalog, &verdict);
    sql_judge(text, dialect, NULL, &plain);
    check_commands(text, dialect, &verdict);
    if ((plain.effects & SQL_NEEDS_CATALOG) == 0)
        expect((plain.effects & ~(uint32_t)SQL_REMARKS) == (verdict.effects & ~(uint32_t)SQL_REMARKS));
    if ((verdict.effects & SQL_TEXT_MATTERS) == 0)
        expect(verdict.setting_count + verdict.name_parameter_count + verdict.command_count == 0);
    sql_verdict_free(&verdict);
    sql_verdict_free(&plain);

    struct sql_footprint footprint;
    sql_trace(text, dialect, catalog, &footprint);
    expect(footprint.read.count <= SQL_MAX_TABLES && footprint.written.count <= SQL_MAX_TABLES);
}

static bool same_tables(const struct sql_tables *one, const struct sql_tables *other)
{
    return one->count == other->count && one->has_more == other->has_more &&
           memcmp(one->ids, other->ids, one->count * sizeof one->ids[0]) == 0;
}

void check_judged_alike(struct bytes one, struct bytes other, struct sql_dialect dialect,
                        const struct sql_catalog *catalog)
{
    struct sql_verdict first, second;
    sql_judge(one, dialect, catalog, &first);
    sql_judge(other, dialect, catalog, &second);
    if ((first.effects & second.effects & SQL_TEXT_MATTERS) == 0) {
        expect(first.effects == second.effects);
        struct sql_footprint a, b;
        sql_trace(one, dialect, catalog, &a);
        sql_trace(other, dialect, catalog, &b);
        expect(a.traits == b.traits && same_tables(&a.read, &b.read) && same_tables(&a.written, &b.written));
    }
    sql_verdict_free(&first);
    sql_verdict_free(&second);
}
