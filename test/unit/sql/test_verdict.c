#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "describe.h"
#include "rows.h"
#include "util/buffer.h"

static const struct sql_dialect usual;

static void expect_in(struct sql_dialect dialect, const struct sql_catalog *catalog, const char *text,
                      const char *expected)
{
    struct sql_verdict verdict;
    sql_judge(bytes_of(text), dialect, catalog, &verdict);
    char *found = describe_verdict(&verdict);
    if (strcmp(found, expected) != 0)
        fail_msg("%.200s\nexpected: %s\nfound:    %s", text, expected, found);
    free(found);
    sql_verdict_free(&verdict);
}

static void expect(const char *text, const char *expected)
{
    expect_in(usual, NULL, text, expected);
}

static void expect_body(const char *body, const char *expected)
{
    struct sql_catalog_builder *builder = sql_catalog_begin();
    add_function(builder, "20000", "f", body);
    struct sql_catalog *catalog = sql_catalog_finish(builder);
    expect_in(usual, catalog, "SELECT f()", expected);
    sql_catalog_unref(catalog);
}

static void ordinary_queries_are_reads(void **state)
{
    (void)state;
    static const char *const reads[] = {
        "",
        " ; -- nothing",
        "SELECT abalance FROM pgbench_accounts WHERE aid = 7; SELECT 2",
        "(SELECT 1) UNION VALUES (2)",
        "TABLE t",
        "SELECT update, share, set, delete FROM t set ORDER BY insert",
        "SELECT delete FROM t",
        "SELECT t.into, 1 AS into, \"for\" update, substring(delete FROM 2 FOR key) FROM t",
        "WITH c AS (SELECT sum(b) OVER (ORDER BY c) FROM t) SELECT CASE WHEN a THEN update END FROM c",
        "SELECT 'LISTEN x; CREATE TEMP TABLE y', $q$ nextval('s') $q$ /* /* */ ; DELETE FROM t */",
        "SELECT E'\\'; DELETE FROM t --'",
        "SELECT E'a'\n-- more\n'\\'; DELETE FROM t --'",
        "SELECT random(), clock_timestamp(), gen_random_uuid(), pg_sleep(0), nextval FROM t FOR READ ONLY",
        "SELECT current_setting('app.tenant', true), pg_catalog.current_setting('work_mem'::text)",
        "SELECT * FROM t OFFSET 1 FETCH FIRST 1 ROW ONLY",
        "EXPLAIN (ANALYZE, FORMAT JSON) SELECT 1",
        "SHOW work_mem",
        "SHOW TRANSACTION ISOLATION LEVEL",
    };
    for (size_t i = 0; i < COUNT_OF(reads); i++)
        expect(reads[i], "read");
}

static void writes_show_however_they_hide(void **state)
{
    (void)state;
    expect("WITH w AS (UPDATE memo SET n = 2 RETURNING n) SELECT * FROM w", "writes");
    expect("SELECT * FROM memo FOR NO KEY UPDATE SKIP LOCKED", "writes");
    expect("SELECT 1; DELETE FROM memo", "writes");
    expect("SELECT '\\'; DELETE FROM t --'", "writes");
    expect("SELECT 1 --\r; DELETE FROM t", "writes");
    expect("EXPLAIN ANALYZE VERBOSE INSERT INTO t VALUES (1)", "writes");
    expect("SELECT pg_advisory_xact_lock(3), txid_current()", "writes primary");
    expect("COPY t (a) FROM STDIN", "writes");
    expect("COPY t TO '/file'", "writes");
    expect("SELECT \"nextval\" ('s')", "writes advances");
    expect("SELECT ('s'::regclass).nextval", "writes advances");
    expect("SELECT 1into spare", "writes temp ddl");
    expect("SELECT insert INTO spare FROM t", "writes temp ddl");
    expect("SELECT 1 AS as INTO spare", "writes temp ddl");
    expect("NOTIFY a", "writes notifies");
}

static void session_state_is_named(void **state)
{
    (void)state;
    expect("SELECT lastval()", "reads_sequence");
    expect("SELECT pg_try_advisory_lock(1)", "writes locks");
    expect("CLOSE ALL; UNLISTEN *; SELECT pg_advisory_unlock_all()", "unlistens releases");
    expect("DECLARE c NO SCROLL CURSOR WITH HOLD FOR SELECT 1", "held bound");
    expect("DECLARE c CURSOR FOR WITH hold AS (SELECT 1) TABLE hold", "bound");
    expect("SELECT setseed(0)", "opaque");
    expect("LOAD 'x'", "writes opaque");
    expect("DISCARD TEMP", "releases");
    expect("DISCARD ALL", "sets_parsing unlistens releases discard_all()");
    expect("BEGIN READ ONLY", "controls begins");
    expect("ROLLBACK TO a", "controls");
    expect("PREPARE TRANSACTION 'x'", "writes controls");
    expect("COMMIT PREPARED 'x'", "writes controls");
    expect("CALL p(1)", "controls");
    expect("COPY (SELECT 1) TO STDOUT", "bound");
    expect("FETCH c", "bound");
    expect("SHOW transaction_read_only", "bound");
    expect("SHOW ALL", "bound");
    expect("SELECT current_setting('application_name')", "bound");
    expect("SELECT current_setting('a.b' || c)", "bound");
    expect("SELECT pg_backend_pid()", "bound");
}

static void every_spelling_of_set_is_understood(void **state)
{
    (void)state;
    expect("SET Search_Path TO a, b", "sets_named [search_path]");
    expect("SET SESSION \"App\".Tenant = 1", "sets_named [app.tenant]");
    expect("SET work_mem FROM CURRENT", "sets_named [work_mem]");
    expect("SET local.a = 1; SET session.b TO 2; SET role.c = 3",
           "sets_named [local.a] [role.c] [session.b]");
    expect("SET TIME ZONE 'UTC'", "sets_named sets_parsing [timezone]");
    expect("SET NAMES 'UTF8'", "sets_named sets_parsing [client_encoding]");
    expect("SET SCHEMA 'a'", "sets_named [search_path]");
    expect("SET XML OPTION DOCUMENT", "sets_named sets_parsing [xmloption]");
    expect("SET ROLE NONE", "sets_named [role]");
    expect("SET SESSION AUTHORIZATION a", "sets_named [role] [session_authorization]");
    expect("SET SESSION SESSION AUTHORIZATION a", "sets_named [role] [session_authorization]");
    expect("SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ COMMITTED",
           "sets_named [default_transaction_isolation]");
    expect("SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY, NOT DEFERRABLE",
           "sets_named [default_transaction_deferrable] [default_transaction_read_only]");
    expect("SET LOCAL a.b = 1; SET LOCAL ROLE a", "sets_local");
    expect("SET LOCAL TIME ZONE 'UTC'", "sets_local sets_parsing");
    expect("SET TRANSACTION READ ONLY; SET transaction_isolation = 'x'; RESET transaction_read_only",
           "controls");
    expect("SET seed = 0.5", "opaque");

    expect("RESET ROLE; RESET a.b; SET work_mem = DEFAULT", "reset(role) reset(a.b) reset(work_mem)");
    expect("SET TIME ZONE LOCAL; RESET TIME ZONE", "sets_parsing reset(timezone) reset(timezone)");
    expect("SET NAMES", "sets_parsing reset(client_encoding)");
    expect("SET SESSION AUTHORIZATION DEFAULT", "reset(session_authorization)");
    expect("SET LOCAL work_mem TO DEFAULT", "sets_local local_reset(work_mem)");
    expect("RESET ALL", "sets_parsing reset_all()");
}

static void set_config_is_judged_by_its_arguments(void **state)
{
    (void)state;
    expect("SELECT set_config('App.Tenant', f(1, false), true)", "sets_local");
    expect("SELECT set_config('App.Tenant', f(1, true), false)", "sets_custom [app.tenant]");
    expect("SELECT set_config('a.b', '1', $1)", "sets_custom sets_local [a.b]");
    expect("SELECT set_config('a.b', '1', true AND x)", "sets_custom sets_local [a.b]");
    expect("SELECT pg_catalog.set_config('search_path', '', false)", "sets_any [search_path]");
    expect("SELECT set_config('a.' || b, '', false)", "sets_any sets_parsing");
    expect("SELECT set_config($2::text, $1, false)", "sets_custom $2");
    expect("SELECT set_config($1, $2, true), set_config($3, $4, true)", "sets_local $1 $3");
    expect("SELECT set_config('seed', '0', true)", "opaque");
}

static void only_definitions_that_matter_change_the_catalog(void **state)
{
    (void)state;
    expect("CREATE TEMP TABLE t (a int PRIMARY KEY, b timestamptz DEFAULT now())", "writes temp");
    expect("CREATE TEMP TABLE t AS SELECT 8 AS n", "writes temp");
    expect("SELECT 1 INTO TEMP t", "writes temp");
    expect("CREATE UNIQUE INDEX ON t (lower(a))", "writes temp");
    expect("TRUNCATE t; VACUUM; ANALYZE t; GRANT ALL ON t TO u", "writes");
    expect("CREATE TEMP TABLE t (a serial)", "writes advances temp ddl");
    expect("CREATE TEMP TABLE t (a int DEFAULT nextval('s'))", "writes advances temp ddl");
    expect("CREATE TEMP VIEW v AS SELECT 1", "writes temp ddl");
    expect("CREATE TABLE pg_temp.t ()", "writes temp ddl");
    expect("CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1 end; END; RESET a",
           "anything ddl reset(a)");
    expect("CREATE FUNCTION f() RETURNS void LANGUAGE sql AS 'SET a.b = 1'", "writes temp ddl");
    expect("CREATE FUNCTION f() RETURNS void LANGUAGE sql AS 'SET a.b = 1'; SELECT f()",
           "anything ddl [a.b]");
    expect_body("BEGIN DROP TABLE IF EXISTS t; CREATE TEMP TABLE t (); TABLE t; END", "writes temp ddl");
    expect_body("BEGIN ALTER FUNCTION g RENAME TO h; PERFORM h(); END", "anything ddl");
    expect("ALTER TABLE t ADD a bigserial", "writes advances ddl");
    expect("DROP TABLE t", "writes ddl");
    expect("CREATE EXTENSION e", "anything ddl");
    expect("ALTER EXTENSION e UPDATE", "anything ddl");
    expect("REINDEX TABLE t", "writes");
    expect("ALTER TABLE t ADD a int GENERATED ALWAYS AS IDENTITY", "writes advances ddl");
    expect("CREATE TEMP TABLE t () INHERITS (u)", "writes temp ddl");
}

static void bodies_are_read_statement_by_statement(void **state)
{
    (void)state;
    expect_body("#variable_conflict use_column\n<<top>> DECLARE lock int := 1; r record; BEGIN comment := 2; "
                "SELECT a, CASE WHEN b THEN execute ELSE set END INTO STRICT r.a, lock FROM t; "
                "IF lock > 1 THEN RAISE NOTICE 'x'; ELSIF (CASE WHEN a THEN listen END) THEN NULL; END IF; "
                "FOR i IN lock..9 LOOP PERFORM delete FROM t; END LOOP; RETURN replace(a, '\\', ''); "
                "EXCEPTION WHEN others THEN RETURN 0; END top",
                "read");
    expect_body("DECLARE c CURSOR FOR SELECT 1; BEGIN OPEN c; FETCH c INTO a; CLOSE c; END", "read");
    expect_body("BEGIN CLOSE c; END", "releases");
    expect("DO E'BEGIN \\123ET a.b = 1; END'", "sets_custom controls [a.b]");
    expect("DO E'BEGIN SET\\x9work_mem = 1; END'", "sets_any controls [work_mem]");
    expect("DO E'BEGIN SET\\va.b = 1; END'", "anything ddl controls [va.b]");
    expect("SET SESSION CHARACTERISTICS AS TRANSACTION", "anything");
    expect("DEALLOCATE 1", "anything");
    expect_body("BEGIN INSERT INTO t VALUES (1) RETURNING a INTO b; END", "writes");
    expect_body("BEGIN RETURN QUERY DELETE FROM t RETURNING a; END", "writes");
    expect_body("BEGIN CASE a WHEN 1 THEN NULL; ELSE LOCK t; END CASE; END", "writes");
    expect_body("BEGIN SELECT nextval INTO a ('s'); END", "writes advances");
    expect_body("BEGIN WHILE a LOOP SET a.b = 1; END LOOP; END", "sets_custom [a.b]");
    expect_body("BEGIN EXCEPTION WHEN a OR b THEN SET ROLE a; END", "sets_any [role]");
    expect_body("BEGIN RESET ALL; END", "sets_any sets_parsing");
    expect_body("BEGIN SET LOCAL work_mem = 1; END", "sets_local");
    expect_body("BEGIN PERFORM set_config($1, 'a', false); END", "sets_any sets_parsing");
    expect_body("BEGIN IF a THEN SELECT (; END IF; LISTEN a; IF a THEN SELECT ); END IF; END", "listens");
    expect_body("BEGIN PERFORM '\\' || '; LISTEN a; --'\n; END", "listens");
    expect_body("BEGIN PREPARE p AS SELECT 1; END", "dynamic");
    expect_body("BEGIN FOR r IN EXPLAIN ANALYZE CREATE TEMP TABLE t AS SELECT LOOP END LOOP; END",
                "writes temp");
}

static void dynamic_sql_may_do_anything(void **state)
{
    (void)state;
    expect_body("BEGIN EXECUTE format('SET SESSION app.tenant = %L', a); END", "anything [app.tenant]");
    expect_body("BEGIN RETURN QUERY EXECUTE 'SELECT set_config(''a.b'', ''1'', false)'; END",
                "anything [a.b]");
    expect_body("BEGIN FOR r IN EXECUTE q LOOP END LOOP; END", "anything");
    expect_body("BEGIN OPEN c NO SCROLL FOR EXECUTE q; END", "anything");
    expect_body("BEGIN EXECUTE 'DROP TABLE ' || t; END", "anything ddl");
    expect("DO $$ BEGIN EXECUTE q; END $$", "anything ddl controls");
    expect("DO LANGUAGE plperl 'spi_exec_query(\"set a.b = 1\")'", "anything ddl controls [a.b]");
    expect("DO E'BEGIN \\x53ET a.b = ''1''; END' LANGUAGE 'plpgsql'", "sets_custom controls [a.b]");
    expect("DO 'BEGIN LIS'\n'TEN a; END'", "listens controls");
    expect("DO $a$ BEGIN DO $b$ BEGIN NOTIFY a; END $b$; END $a$", "writes notifies controls");
    expect("SELECT query_to_xml('select set_config(''a.b'', '''', false)', true, true, '')",
           "anything [a.b]");
    expect("SELECT 'open", "anything");
    expect("SELECT 1 /* open", "anything");
    expect("SELECT U&\"nextv\\0061l\"('s')", "anything ddl");
    expect("SELEC 1", "anything");
}

static void commands_say_where_they_are(void **state)
{
    (void)state;
    expect("PREPARE \"A\"\"b\" (int) AS SELECT nextval('s')", "prepare(A\"b)");
    expect("PREPARE transaction AS SELECT 1", "prepare(transaction)");
    expect("EXECUTE P(nextval('s'))", "writes advances execute(p)");
    expect("EXPLAIN (COSTS off) EXECUTE p", "execute(p)");
    expect("CREATE TABLE t AS EXECUTE p", "writes temp ddl execute(p)");
    expect("DEALLOCATE PREPARE ALL; DEALLOCATE prepare; DEALLOCATE \"all\"",
           "deallocate_all() deallocate(prepare) deallocate(all)");
    expect("EXECUTE a2345678901234567890123456789012345678901234567890123456789012\xc3\xa9",
           "execute(a2345678901234567890123456789012345678901234567890123456789012)");

    const char *text = "; SELECT 1;; /* a */ RESET x /* b */; PREPARE p (int) AS /* c */ SELECT 1 AS a ; ";
    struct sql_verdict verdict;
    sql_judge(bytes_of(text), usual, NULL, &verdict);
    assert_int_equal(verdict.command_count, 2);
    struct bytes texts[2];
    for (uint32_t i = 0; i < 2; i++) {
        const struct sql_command *command = &verdict.commands[i];
        texts[i] = (struct bytes){text + command->start, command->end - command->start};
        assert_int_equal(command->ordinal, i + 1);
        assert_int_equal(command->last, i == 1);
    }
    assert_true(bytes_equal(texts[0], bytes_of("RESET x")));
    assert_true(bytes_equal(sql_prepared_body(texts[1], usual), bytes_of("SELECT 1 AS a")));
    sql_verdict_free(&verdict);
}

static void dialects_move_the_quotes(void **state)
{
    (void)state;
    const char *backslash = "SELECT 'a\\', '; DELETE FROM t --'";
    expect(backslash, "read");
    expect_in(sql_dialect_of(NULL, NULL, "off"), NULL, backslash, "writes");

    /* The second byte of this character looks like a backslash. */
    const char *trail = "SELECT E'\x95\\'; DELETE FROM t --'";
    expect_in(sql_dialect_of("LATIN1", "UTF8", "on"), NULL, trail, "read");
    static const char *const encodings[] = {"SJIS", "SHIFT_JIS_2004", "BIG5", "GBK", "GB18030",
                                            "UHC",  "JOHAB"};
    for (size_t i = 0; i < COUNT_OF(encodings); i++)
        expect_in(sql_dialect_of(encodings[i], "UTF8", "on"), NULL, trail, "writes");
    expect_in(sql_dialect_of("SJIS", "UTF8", "on"), NULL, "SELECT E'\xb1\\'; DELETE FROM t --'", "read");
    expect_in(sql_dialect_of("SHIFT_JIS_2004", "UTF8", "on"), NULL, "SELECT E'\x81\x5f'", "anything ddl");
    assert_false(sql_dialect_of("UNICODE", "UTF8", "on").converted);
    assert_false(sql_dialect_of("SQL_ASCII", "UTF8", "on").converted);
}

static void converted_names_cannot_be_looked_up(void **state)
{
    (void)state;
    struct sql_dialect latin1 = sql_dialect_of("LATIN1", "UTF8", "on");
    struct sql_catalog_builder *builder = sql_catalog_begin();
    add_function(builder, "20000", "caf\xc3\xa9", "BEGIN NOTIFY a; END");
    struct sql_catalog *catalog = sql_catalog_finish(builder);
    expect_in(usual, catalog, "SELECT CAF\xc3\xa9()", "writes notifies");
    expect_in(latin1, catalog, "SELECT caf\xe9()", "anything");
    expect_in(latin1, catalog, "SELECT 'caf\xe9'", "read");
    expect_in(latin1, NULL, "SELECT caf\xe9()", "read");
    sql_catalog_unref(catalog);
}

/* A ring, so that each function reaches every other one's setting. */
static void effects_and_settings_flow_through_calls(void **state)
{
    (void)state;
    struct sql_catalog_builder *builder = sql_catalog_begin();
    for (int i = 0; i < 100; i++) {
        char *texts[] = {xasprintf("%d", 20000 + i), xasprintf("f%d", i),
                         xasprintf("BEGIN SET a.b%d = 1; PERFORM f%d(); END", i, (i + 1) % 100)};
        add_function(builder, texts[0], texts[1], texts[2]);
        for (size_t j = 0; j < COUNT_OF(texts); j++)
            free(texts[j]);
    }
    struct sql_catalog *catalog = sql_catalog_finish(builder);
    sql_catalog_unref(sql_catalog_ref(catalog));
    struct sql_verdict verdict;
    sql_judge(bytes_of("SELECT f7(), f8()"), usual, catalog, &verdict);
    assert_int_equal(verdict.effects, SQL_SETS_CUSTOM | SQL_NEEDS_CATALOG | SQL_TEXT_MATTERS);
    assert_int_equal(verdict.setting_count, 100);
    sql_verdict_free(&verdict);
    expect_in(usual, catalog, "SELECT f7 FROM f8", "read");
    sql_catalog_unref(catalog);
}

static void a_senseless_row_gives_no_catalog(void **state)
{
    (void)state;
    static const char *const rows[][2] = {{"mystery", "1"}, {"relation", "1x"}, {"relation", "4294967296"}};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct sql_catalog_builder *builder = sql_catalog_begin();
        add_function(builder, "20000", "f", "");
        add_row(builder, rows[i][0], rows[i][1], "0", "", "");
        assert_null(sql_catalog_finish(builder));
    }
}

/* Were any of these quadratic or recursive, the test would not finish. */
static void long_runs_stay_linear(void **state)
{
    (void)state;
    static const char *const runs[][4] = {
        {"SELECT ", "(", "", "read"},
        {"SELECT ", "set_config('a.b', ", "", "sets_custom sets_local [a.b]"},
        {"SELECT ", "+-", "", "anything ddl"},
        {"WITH ", "update.", "", "read"},
        {"SELECT ", "a.", "", "read"},
        {"", "EXPLAIN ", "", "anything"},
        {"DO $$", "IF a THEN FOR a IN b LOOP ", "$$", "controls"},
    };
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        struct buffer text = {0};
        buffer_append_bytes(&text, bytes_of(runs[i][0]));
        while (buffer_size(&text) < 1 << 20)
            buffer_append_bytes(&text, bytes_of(runs[i][1]));
        buffer_append_bytes(&text, bytes_of(runs[i][2]));
        sql_scan(buffer_bytes(&text), usual);
        expect(buffer_string(&text), runs[i][3]);
        buffer_free(&text);
    }
}

static void verdicts_have_names(void **state)
{
    (void)state;
    assert_string_equal(sql_verdict_name(SQL_NEEDS_CATALOG), "read");
    assert_string_equal(sql_verdict_name(SQL_WRITES | SQL_ADVANCES_SEQUENCE), "write");
    assert_string_equal(sql_verdict_name(SQL_WRITES | SQL_ADVISORY_LOCKS), "stateful");
    assert_string_equal(sql_verdict_name(SQL_ANYTHING), "opaque");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_queries_are_reads),
        cmocka_unit_test(writes_show_however_they_hide),
        cmocka_unit_test(session_state_is_named),
        cmocka_unit_test(every_spelling_of_set_is_understood),
        cmocka_unit_test(set_config_is_judged_by_its_arguments),
        cmocka_unit_test(only_definitions_that_matter_change_the_catalog),
        cmocka_unit_test(bodies_are_read_statement_by_statement),
        cmocka_unit_test(dynamic_sql_may_do_anything),
        cmocka_unit_test(commands_say_where_they_are),
        cmocka_unit_test(dialects_move_the_quotes),
        cmocka_unit_test(converted_names_cannot_be_looked_up),
        cmocka_unit_test(effects_and_settings_flow_through_calls),
        cmocka_unit_test(a_senseless_row_gives_no_catalog),
        cmocka_unit_test(long_runs_stay_linear),
        cmocka_unit_test(verdicts_have_names),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    buffer_release_spares();
    return failures;
}
