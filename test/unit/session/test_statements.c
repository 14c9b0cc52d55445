/* Statements, a client's names for them, and a server's copies. */
#include "../seeded.h"
#include "../testing.h"
#include "session/copies.h"
#include "wire/writer.h"

#define INT4 BYTES("\0\1\0\0\0\27")
#define TEXT BYTES("\0\1\0\0\0\31")
#define NAME_63 "a_name_of_sixty_three_bytes_which_is_all_that_postgresql_keeps_"

static const struct statement *parsed(const char *text)
{
    struct buffer definition = {0};
    put_cstring(&definition, text);
    put_u16(&definition, 0);
    const struct statement *statement = statement_new(buffer_bytes(&definition), strlen(text),
                                                      sql_scan(bytes_of(text), (struct sql_dialect){0}));
    buffer_free(&definition);
    return statement;
}

static const struct statement *described(const char *text, struct bytes types, uint64_t row_shape)
{
    const struct statement *statement = parsed(text);
    statement_replace(&statement, statement_described(statement, types, row_shape));
    return statement;
}

static bool are_one(const struct statement *a, const struct statement *b)
{
    bool same = a == b;
    statement_unref(a);
    statement_unref(b);
    return same;
}

static void identity_is_text_types_and_rows(void **state)
{
    assert_true(are_one(described("SELECT $1", INT4, 3), described("SELECT $1", INT4, 3)));
    assert_false(are_one(described("SELECT $1", INT4, 3), described("select $1", INT4, 3)));
    assert_false(are_one(described("SELECT $1", INT4, 3), described("SELECT $1", TEXT, 3)));
    assert_false(are_one(described("SELECT $1", INT4, 3), described("SELECT $1", INT4, 5)));
    assert_false(are_one(parsed("SELECT $1"), parsed("SELECT $1")));
    assert_false(are_one(described("SELECT 'now'::date", INT4, 3), described("SELECT 'now'::date", INT4, 3)));
}

static void a_description_resolves_the_types(void **state)
{
    const struct statement *statement = parsed("CALL p($1)");
    assert_bytes_equal(statement_definition(statement), BYTES("CALL p($1)\0\0\0"));
    assert_true(statement_has_rows(statement));
    statement_replace(&statement, statement_described(statement, INT4, statement_row_shape(BYTES(""))));
    assert_bytes_equal(statement_text(statement), BYTES("CALL p($1)"));
    assert_bytes_equal(statement_definition(statement), BYTES("CALL p($1)\0\0\1\0\0\0\27"));
    assert_false(statement_has_rows(statement));
    statement_unref(statement);
}

static void the_shape_of_rows_is_names_and_types(void **state)
{
    /* The count, a name, table and column, type, length and modifier, and format. */
    char fields[] = "\0\1n\0TTTTCCooooLLmmmmff";
    const char counts[] = "..y.nnnnnnyyyyyyyyyynn";
    struct bytes body = {fields, sizeof fields - 1};
    uint64_t shape = statement_row_shape(body);
    for (size_t i = 0; i < body.size; i++) {
        fields[i] ^= 1;
        if (counts[i] != '.')
            assert_int_equal(statement_row_shape(body) != shape, counts[i] == 'y');
        fields[i] ^= 1;
    }
    assert_true(statement_row_shape(BYTES("\0\0")) != statement_row_shape(BYTES("")));
    assert_true(statement_row_shape(BYTES("")) != 0);
}

static void shared_names_hold_any_number(void **state)
{
    char name[SHARED_NAME_SIZE];
    shared_name(name, UINT32_MAX);
    assert_true(is_shared_name(name));
    assert_string_equal(name + strlen(shared_name_prefix()), "4294967295");
    assert_false(is_shared_name("PGBOUNCER_1") || is_shared_name(""));
}

static void names_count_up_to_63_bytes(void **state)
{
    struct prepared_table *table = NULL;
    assert_null(prepared_find(table, ""));
    struct prepared *unnamed = prepared_add(&table, "", parsed("a"));
    struct prepared *named = prepared_add(&table, NAME_63 "x", parsed("b"));
    assert_ptr_equal(prepared_find(table, ""), unnamed);
    assert_ptr_equal(prepared_find(table, NAME_63 "y"), named);
    assert_string_equal(named->name, NAME_63);
    assert_int_equal(prepared_count(table), 2);
    prepared_clear(&table);
    assert_null(table);
}

static void a_version_changes_with_removal_and_is_never_shared(void **state)
{
    struct prepared_table *table = NULL, *other = NULL;
    struct prepared *first = prepared_add(&table, "a", parsed("a"));
    prepared_add(&other, "a", parsed("a"));
    uint64_t version = prepared_version(table);
    assert_true(version != 0 && version != prepared_version(other));
    prepared_add(&table, "b", parsed("b"));
    assert_true(prepared_version(table) == version);
    prepared_remove(&table, first);
    assert_true(prepared_version(table) != version && prepared_version(table) != prepared_version(other));
    prepared_clear(&table);
    prepared_clear(&other);
    assert_true(prepared_version(table) == 0);
}

static void large_settings_count_against_the_statement_that_keeps_them(void **state)
{
    static char value[1024 * 1024];
    memset(value, 'x', sizeof value - 1);
    const struct settings *large = settings_with(NULL, "a.b", value);
    struct prepared_table *table = NULL;
    for (char name[] = "0"; prepared_fits(table, 0) && name[0] < '~'; name[0]++) {
        struct prepared *prepared = prepared_add(&table, name, parsed("SELECT"));
        prepared_keep_settings(table, prepared, large);
    }
    assert_int_equal(prepared_count(table), MAX_CLIENT_STATEMENTS_SIZE / sizeof value);
    prepared_remove(&table, prepared_find(table, "1"));
    prepared_remove(&table, prepared_find(table, "0"));
    assert_true(prepared_fits(table, 0));
    prepared_clear(&table);
    settings_unref(large);
}

static void a_servers_copies_are_limited_in_size(void **state)
{
    static char text[1024 * 1024 + 1];
    memset(text, 'x', sizeof text - 1);
    const struct statement *large = parsed(text);
    struct copies copies;
    copies_init(&copies);
    for (uint32_t number = 1; number <= 66; number++)
        copies_add(&copies, large, number, number);
    copies_trim(&copies, 200);
    assert_int_equal(copies_count(&copies), 64);
    assert_int_equal(copies_take_doomed(&copies), 1);
    copies_forget(&copies);
    statement_unref(large);
}

static void a_clients_statements_are_limited_in_size(void **state)
{
    static char text[1024 * 1024];
    memset(text, 'x', sizeof text - 3);
    const struct statement *large =
        statement_new((struct bytes){text, sizeof text}, strlen(text), (struct sql_shape){0});
    struct prepared_table *table = NULL;
    for (char name[] = "0"; prepared_fits(table, sizeof text) && name[0] < '~'; name[0]++)
        prepared_add(&table, name, statement_ref(large));
    assert_int_equal(prepared_count(table), MAX_CLIENT_STATEMENTS_SIZE / sizeof text - 1);
    prepared_remove(&table, prepared_find(table, "0"));
    assert_true(prepared_fits(table, sizeof text));
    prepared_clear(&table);
    statement_unref(large);
}

enum {
    STATEMENTS = 4,
    KEYS = 3 * STATEMENTS,
    STEPS = 20000,
};

struct model {
    struct copies copies;
    const struct statement *statements[STATEMENTS];
    uint32_t numbers[KEYS]; /* 0 where there is no copy */
    uint32_t used_at[KEYS];
    size_t count;
    uint32_t doomed[STEPS];
    size_t doomed_end, doomed_start;
};

static void model_doom(struct model *model, size_t key)
{
    if (model->numbers[key] != 0) {
        model->doomed[model->doomed_end++] = model->numbers[key];
        model->numbers[key] = 0;
        model->count--;
    }
}

static void trim_both(struct model *model, size_t count)
{
    copies_trim(&model->copies, count);
    while (model->count > count) {
        size_t oldest = KEYS;
        for (size_t key = 0; key < KEYS; key++) {
            if (model->numbers[key] != 0 && (oldest == KEYS || model->used_at[key] < model->used_at[oldest]))
                oldest = key;
        }
        model_doom(model, oldest);
    }
}

static void use_both(struct model *model, uint32_t step, unsigned *seed)
{
    size_t key = pick(seed, KEYS);
    const struct statement *statement = model->statements[key % STATEMENTS];
    model->used_at[key] = step;
    if (one_in(seed, 2)) {
        char name[SHARED_NAME_SIZE];
        shared_name(name, step);
        assert_string_equal(copies_add(&model->copies, statement, key / STATEMENTS, step)->name, name);
        model_doom(model, key);
        model->numbers[key] = step;
        model->count++;
        return;
    }
    struct copy *copy = copies_find(&model->copies, statement, key / STATEMENTS);
    assert_int_equal(copy ? copy->number : 0, model->numbers[key]);
    if (copy != NULL && one_in(seed, 4)) {
        copies_doom(&model->copies, copy);
        model_doom(model, key);
    }
}

static void copies_go_least_recent_first_and_each_is_doomed_once(void **state)
{
    static struct model model;
    copies_init(&model.copies);
    for (size_t i = 1; i < STATEMENTS; i++)
        model.statements[i] = parsed("SELECT");
    unsigned seed = 1;
    for (uint32_t step = 1; step <= STEPS; step++) {
        if (one_in(&seed, 3))
            assert_int_equal(copies_take_doomed(&model.copies),
                             model.doomed_start < model.doomed_end ? model.doomed[model.doomed_start++] : 0);
        else if (one_in(&seed, 10))
            trim_both(&model, pick(&seed, KEYS));
        else
            use_both(&model, step, &seed);
        assert_int_equal(copies_count(&model.copies), model.count);
        assert_int_equal(copies_doomed_count(&model.copies), model.doomed_end - model.doomed_start);
    }
    model.copies.last_number = STEPS;
    copies_forget(&model.copies);
    assert_int_equal(copies_count(&model.copies) + copies_doomed_count(&model.copies), 0);
    assert_int_equal(model.copies.last_number, STEPS);
    for (size_t i = 0; i < STATEMENTS; i++)
        statement_replace(&model.statements[i], NULL);
}

static void an_alias_holds_its_statement(void **state)
{
    struct copies copies;
    copies_init(&copies);
    const struct statement *statement = parsed("SELECT");
    alias_set(&copies, NAME_63 "x", NULL);
    alias_set(&copies, NAME_63 "y", statement);
    alias_set(&copies, "other", statement);
    statement_unref(statement);
    assert_bytes_equal(statement_text(alias_find(&copies, NAME_63)->statement), BYTES("SELECT"));
    alias_remove(&copies, "absent");
    alias_remove(&copies, NAME_63 "z");
    assert_null(alias_find(&copies, NAME_63));
    assert_non_null(alias_find(&copies, "other"));
    aliases_forget(&copies);
    assert_null(alias_find(&copies, "other"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(identity_is_text_types_and_rows),
        cmocka_unit_test(a_description_resolves_the_types),
        cmocka_unit_test(the_shape_of_rows_is_names_and_types),
        cmocka_unit_test(shared_names_hold_any_number),
        cmocka_unit_test(names_count_up_to_63_bytes),
        cmocka_unit_test(a_version_changes_with_removal_and_is_never_shared),
        cmocka_unit_test(a_clients_statements_are_limited_in_size),
        cmocka_unit_test(large_settings_count_against_the_statement_that_keeps_them),
        cmocka_unit_test(a_servers_copies_are_limited_in_size),
        cmocka_unit_test(copies_go_least_recent_first_and_each_is_doomed_once),
        cmocka_unit_test(an_alias_holds_its_statement),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
