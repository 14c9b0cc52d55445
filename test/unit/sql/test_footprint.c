#include <stdio.h>

#include "../seeded.h"
#include "../testing.h"
#include "rows.h"
#include "sql/footprint.h"

enum {
    FIRST_TABLE = 20000,
    FIRST_FUNCTION = 30000,
    COUNT = 12,
};

static struct sql_footprint trace(const struct sql_catalog *catalog, const char *format, unsigned number)
{
    char text[32];
    struct sql_footprint footprint;
    snprintf(text, sizeof text, format, number);
    sql_trace(bytes_of(text), (struct sql_dialect){0}, catalog, &footprint);
    return footprint;
}

static uint32_t as_bits(const struct sql_catalog *catalog, const struct sql_tables *tables)
{
    uint32_t bits = 0;
    for (unsigned number = 0; number < COUNT; number++) {
        uint32_t id = trace(catalog, "TABLE t%u", number).read.ids[0];
        for (uint32_t i = 0; i < tables->count; i++)
            bits |= (uint32_t)(tables->ids[i] == id) << number;
    }
    return bits;
}

struct function {
    uint32_t read;
    uint32_t written;
    uint32_t called;
    bool is_unsteady;
};

static struct function add_random_function(struct sql_catalog_builder *builder, unsigned number,
                                           unsigned *stream)
{
    struct function function = {0};
    struct buffer body = {0};
    buffer_printf(&body, "BEGIN ");
    for (size_t left = pick(stream, 4); left > 0; left--) {
        static const char *const forms[] = {"PERFORM * FROM t%u;", "DELETE FROM t%u;", "PERFORM f%u(1);",
                                            "PERFORM f%u(2), current_date;"};
        size_t form = pick(stream, COUNT_OF(forms));
        unsigned other = (unsigned)pick(stream, COUNT);
        buffer_printf(&body, forms[form], other);
        function.read |= (form <= 1) << other;
        function.written |= (form == 1) << other;
        function.called |= (form >= 2) << other;
        function.is_unsteady |= form == 3;
    }
    buffer_printf(&body, " END");
    char id[16], name[16];
    snprintf(id, sizeof id, "%u", FIRST_FUNCTION + number);
    snprintf(name, sizeof name, "f%u", number);
    add_function(builder, id, name, buffer_string(&body));
    snprintf(id, sizeof id, "%u", FIRST_TABLE + number);
    name[0] = 't';
    add_row(builder, "relation", id, "0", name, "");
    buffer_free(&body);
    return function;
}

static void close_over_calls(struct function *functions)
{
    for (unsigned via = 0; via < COUNT; via++) {
        for (struct function *each = functions; each < functions + COUNT; each++) {
            if (!(each->called >> via & 1))
                continue;
            each->read |= functions[via].read;
            each->written |= functions[via].written;
            each->called |= functions[via].called;
            each->is_unsteady |= functions[via].is_unsteady;
        }
    }
}

static void a_footprint_is_all_that_calls_lead_to(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= 200; seed++) {
        struct sql_catalog_builder *builder = sql_catalog_begin();
        struct function functions[COUNT];
        unsigned stream = seed;
        for (unsigned i = 0; i < COUNT; i++)
            functions[i] = add_random_function(builder, i, &stream);
        close_over_calls(functions);
        struct sql_catalog *catalog = sql_catalog_finish(builder);
        for (unsigned i = 0; i < COUNT; i++) {
            struct sql_footprint footprint = trace(catalog, "SELECT f%u(0)", i);
            assert_int_equal(as_bits(catalog, &footprint.read), functions[i].read);
            assert_int_equal(as_bits(catalog, &footprint.written), functions[i].written);
            assert_int_equal(footprint.traits, functions[i].is_unsteady ? SQL_UNSTEADY : 0);
        }
        sql_catalog_unref(catalog);
    }
}

static void what_a_statement_redefines(void **state)
{
    (void)state;
    enum {
        DATABASE = SQL_REDEFINES,
        SERVER = SQL_REDEFINES | SQL_REDEFINES_SERVER
    };
    static const struct {
        const char *text;
        unsigned traits;
    } cases[] = {
        {"UPDATE t SET role = 'grant'", 0},    {"CREATE TEMP TABLE t (n int)", 0},
        {"CREATE INDEX ON t (n)", 0},          {"VACUUM", 0},
        {"CREATE TABLE t (n int)", DATABASE},  {"DROP VIEW v", DATABASE},
        {"REVOKE ALL ON t FROM u", DATABASE},  {"DO 'BEGIN EXECUTE s; END'", DATABASE},
        {"SELECT 1; REVOKE r FROM u", SERVER}, {"ALTER USER u NOBYPASSRLS", SERVER},
        {"COMMIT PREPARED 'x'", SERVER},       {"DO $$BEGIN EXECUTE 'alter role ' || r; END$$", SERVER},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct sql_footprint footprint;
        sql_trace(bytes_of(cases[i].text), (struct sql_dialect){0}, NULL, &footprint);
        if ((footprint.traits & SERVER) != cases[i].traits)
            fail_msg("%s has the traits %u", cases[i].text, footprint.traits);
    }
    assert_int_equal(sql_tag_traits("REVOKE ROLE") & SERVER, SERVER);
    assert_int_equal(sql_tag_traits("REVOKE"), DATABASE);
    assert_int_equal(sql_tag_traits("UPDATE 3"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_footprint_is_all_that_calls_lead_to),
        cmocka_unit_test(what_a_statement_redefines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
