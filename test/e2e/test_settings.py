"""A client's settings and role follow it from one server connection to the next."""

import itertools

import pytest

from harness.endpoint import GROUP, SUPERUSER, USER
from harness.waiting import in_parallel
from harness.wire import SYNC, ask, function_call, query, statement

DEFAULT_PATH = '"$user", public'
SET_CONFIG = 2078


def assert_owns(endpoint, owner, name, value):
    """The owner has the value, on this server connection and on a new one, and nobody else has."""
    other = endpoint.connect()
    default = endpoint.database.owner.setting(name)
    assert default != value
    assert [client.setting(name) for client in [other, owner, other]] == [default, value, default]
    endpoint.reconnect()
    assert owner.setting(name) == value


def test_each_client_keeps_its_own_search_path(endpoint, ledgers):
    a, b, c = endpoint.clients(3)
    a.query("SET search_path = north")
    b.query("SELECT 1; SET search_path = south")
    for turn in range(10):
        assert [client.value("SELECT tag FROM ledger") for client in [a, b]] == ["north", "south"]
        if turn == 4:
            endpoint.reconnect()
    assert c.value("SHOW search_path") == DEFAULT_PATH


SPELLINGS = [
    ("SET work_mem TO 9216", "work_mem", "9MB"),
    ("/* a /* nested */ note */ sEt\nSESSION \"work_mem\"='9MB' -- end", "work_mem", "9MB"),
    ("SET U&\"work\\005fmem\" = $x$9MB$x$", "work_mem", "9MB"),
    ("SET SCHEMA 'north'", "search_path", "north"),
    ("SET search_path = \"My Schema\", 'it''s', north", "search_path", '"My Schema", "it\'s", north'),
    ("SET search_path = ''", "search_path", '""'),
    ("SET TIME ZONE INTERVAL '+05:30' HOUR TO MINUTE", "TimeZone", "<+05:30>-05:30"),
    ("SET NAMES 'LATIN1'", "client_encoding", "LATIN1"),
    ("SET XML OPTION DOCUMENT", "xmloption", "document"),
    ("SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL SERIALIZABLE, DEFERRABLE",
     "default_transaction_isolation", "serializable"),
    ("SET random_page_cost = 1.25", "random_page_cost", "1.25"),
    ("SET sort_mem = '9MB'", "work_mem", "9MB"),
    (f"SET ROLE {GROUP}", "role", GROUP),
    ("SET Shop.Tenant = E'it''s \\\\ \u00e9'", "shop.tenant", "it's \\ \u00e9"),
    ("SET a.b.c = 41", "a.b.c", "41"),
    (f"SET shop.note = '{'n' * 100_000}'", "shop.note", "n" * 100_000),
    ("SELECT pg_catalog.set_config('search_path', '', false)", "search_path", ""),
    ("SELECT set_config('shop.tenant', n::text, false) FROM generate_series(1, 41) n", "shop.tenant", "41"),
    ("SELECT set_config('work' || '_mem', '9MB', 1 = 2)", "work_mem", "9MB"),
    ("UPDATE pg_settings SET setting = '9216' WHERE name = 'work_mem'", "work_mem", "9MB"),
    ("DO $$ BEGIN SET work_mem = '9MB'; END $$", "work_mem", "9MB"),
    ("DO $$ BEGIN PERFORM set_config('shop.tenant', '41', false); END $$", "shop.tenant", "41"),
    ("DO $$ BEGIN EXECUTE format('SET %s = 9216', 'work_mem'); END $$", "work_mem", "9MB"),
    (f"DO $$ BEGIN SET ROLE {GROUP}; END $$", "role", GROUP),
    ("SELECT enter_shop(41)", "shop.tenant", "41"),
]


@pytest.mark.parametrize("sql, name, value", SPELLINGS, ids=[sql[:40] for sql, _, _ in SPELLINGS])
def test_every_way_to_set(endpoint, db, sql, name, value):
    db.query("CREATE FUNCTION enter_shop(n int) RETURNS text LANGUAGE sql "
             "AS $$ SELECT set_config('shop.tenant', n::text, false) $$")
    for extended in [False, True]:
        client = endpoint.connect()
        client.exchange(ask(sql, extended)).check()
        assert_owns(endpoint, client, name, value)


@pytest.mark.parametrize("form", ["unnamed", "named", "function call", "EXECUTE"])
def test_set_config_with_bound_values(endpoint, form):
    client, sql = endpoint.connect(), "SELECT set_config($1, $2, false)"
    if form == "unnamed":
        client.exchange(statement(sql, "shop.tenant", 41), SYNC).check()
    elif form == "named":
        client.prepare("q", sql)
        client.run("q", "shop.other", 1).check()
        client.run("q", "shop.tenant", 41).check()
    elif form == "function call":
        client.exchange(function_call(SET_CONFIG, "shop.tenant", 41, "false")).check()
    else:
        client.query(f"PREPARE q AS {sql}", "EXECUTE q('shop.tenant', '41')")
    assert_owns(endpoint, client, "shop.tenant", "41")


def test_set_config_adds_up_under_an_empty_search_path(endpoint):
    a, b = endpoint.clients(2)
    defaults = [DEFAULT_PATH, "", "4MB"]

    def read(client):
        return [client.setting(name) for name in ["search_path", "shop.tenant", "work_mem"]]

    for request, tenant in [(query("SELECT pg_catalog.set_config('search_path', '', false)"), ""),
                            (statement("SELECT set_config($1, $2, false)", "shop.tenant", 41) + SYNC, "41"),
                            (query("SELECT set_config('work_mem', '19MB', true)"), "41")]:
        a.exchange(request).check()
        assert (read(b), read(a)) == (defaults, ["", tenant, "4MB"])


@pytest.mark.parametrize("statements, value", [
    (["BEGIN", "SELECT 1", "SET work_mem = '11MB'", "COMMIT"], "11MB"),
    (["BEGIN", "SET work_mem = '11MB'", "ROLLBACK"], "9MB"),
    (["BEGIN", "RESET work_mem", "ROLLBACK"], "9MB"),
    (["BEGIN", "RESET ALL", "ROLLBACK"], "9MB"),
    (["BEGIN", "SAVEPOINT p", "SET work_mem = '13MB'", "ROLLBACK TO p", "SET LOCAL work_mem = '15MB'",
      "COMMIT"], "9MB"),
    (["BEGIN", "SET work_mem = '11MB'", "SAVEPOINT p", "SELECT 1/0", "ROLLBACK TO p", "COMMIT"], "11MB"),
    (["BEGIN", "SET work_mem = '17MB'", "SELECT 1/0", "COMMIT"], "9MB"),
    (["BEGIN", "SET work_mem = '11MB'", "COMMIT AND CHAIN", "SET work_mem = '13MB'", "ROLLBACK"], "11MB"),
    (["SET work_mem = '11MB'; SELECT 1/0"], "9MB"),
    (["SET work_mem = '11MB'; COMMIT; SELECT 1/0"], "11MB"),
    (["SET work_mem = 'much'"], "9MB"),
    (["SELECT set_config('work_mem', '19MB', true)"], "9MB"),
], ids=lambda value: " / ".join(value)[:60] if isinstance(value, list) else "")
def test_set_follows_commit_and_rollback(endpoint, statements, value):
    client = endpoint.connect()
    client.query("SET work_mem = '9MB'")
    for sql in statements:
        client.attempt(sql)
    assert_owns(endpoint, client, "work_mem", value)


def test_role_and_read_only_mode_stay_with_their_owner(endpoint, memo):
    a, b = endpoint.clients(2)

    def observe(client):
        return client.value("SELECT current_user"), client.attempt("INSERT INTO memo VALUES (1)").sqlstates

    a.query(f"SET ROLE {GROUP}", "SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY")
    assert observe(b) == (USER, [])
    assert observe(a) == (GROUP, ["25006"])
    a.query("SELECT pg_advisory_lock(5)")
    a.close()
    assert observe(b) == (USER, [])


def test_session_authorization_role_and_a_privileged_setting_follow_together(endpoint):
    a, b = endpoint.clients(2, user=SUPERUSER)
    view = "SELECT session_user, current_user, current_setting('log_statement')"
    a.query("SET log_statement = ddl", f"SET SESSION AUTHORIZATION {USER}", f"SET ROLE {GROUP}")
    for _ in range(2):
        assert b.query(view).rows == [(SUPERUSER, SUPERUSER, "none")]
        assert a.query(view).rows == [(USER, GROUP, "ddl")]
        assert (a.parameters["is_superuser"], b.parameters["is_superuser"]) == ("off", "on")
        endpoint.reconnect()
    a.query("RESET SESSION AUTHORIZATION")
    assert b.works() and a.query(view).rows == [(SUPERUSER, SUPERUSER, "ddl")]


@pytest.mark.parametrize("mode, reset", [
    *itertools.product(["session", "transaction"],
                       ["RESET work_mem", "SET work_mem TO DEFAULT", "RESET ALL", "DISCARD ALL"]),
    ("transaction", "SELECT set_config('work_mem', NULL, false)"),  # in session mode nothing is read back
])
def test_reset_goes_back_to_the_startup_value(start_endpoint, mode, reset):
    endpoint = start_endpoint(pool_mode=mode)
    client = endpoint.connect(options="-c work_mem=7MB", application_name="till")
    for extended in [False, True]:
        client.query("SET work_mem = '9MB'")
        reply = client.exchange(ask(reset, extended), ask("SHOW work_mem", extended), count=2).check()
        assert (reply.column[-1], len(reply.tags), reply.only("S")) == ("7MB", 2, [])
        endpoint.reconnect()
        assert client.setting("work_mem") == "7MB"


@pytest.mark.parametrize("sql, column", [
    ("RESET ROLE; SELECT current_user", [GROUP]),
    ("SET ROLE NONE; SELECT current_user; RESET ROLE; SELECT current_user", [USER, GROUP]),
    ("SET work_mem = '9MB'; RESET ALL; SHOW work_mem", ["7MB"]),
    ("SET work_mem = '9MB'; BEGIN; SET LOCAL work_mem TO DEFAULT; SHOW work_mem; COMMIT; SHOW work_mem",
     ["7MB", "9MB"]),
])
def test_startup_value_is_back_before_the_next_statement_of_the_query(endpoint, sql, column):
    reply = endpoint.connect(options=f"-c work_mem=7MB -c role={GROUP}").query(sql)
    assert (reply.column, len(reply.tags)) == (column, sql.count(";") + 1)


def test_error_position_is_the_clients_own_after_a_reset(endpoint):
    sql = "RESET ALL; SELECT nothing"
    assert endpoint.connect(work_mem="7MB").attempt(sql).error.fields["P"] == str(sql.index("nothing") + 1)


def test_setting_made_in_a_pipeline_that_ends_in_a_transaction(endpoint):
    client = endpoint.connect()
    client.exchange(query("SET work_mem = '9MB'"), query("BEGIN"), count=2)
    client.query("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE", "ROLLBACK")
    assert_owns(endpoint, client, "work_mem", "9MB")


def test_text_value_survives_in_any_client_encoding(endpoint):
    a, b = endpoint.connect(client_encoding="SJIS"), endpoint.connect(client_encoding="LATIN1")
    # The second byte of this character is a backslash in ASCII.
    a.query("SELECT E'\u8868'; SET shop.note = E'\u8868'".encode("shift_jis"))
    b.query("SET shop.note = '\u00e9'".encode("latin-1"))
    code = "SELECT ascii(current_setting('shop.note'))"
    assert [int(client.value(code)) for client in [a, b, a, b]] == [0x8868, 0xE9] * 2
    a.query("SET client_encoding = LATIN1")
    assert [int(client.value(code)) for client in [b, a]] == [0xE9, 0x8868]


def test_set_hidden_by_backslash_escapes_is_found(endpoint):
    client = endpoint.connect(options="-c standard_conforming_strings=off")
    client.query(r"SELECT 'a\''; SET work_mem = 9216; --'")
    assert_owns(endpoint, client, "work_mem", "9MB")


def test_settings_that_hamper_queries_do_not_hamper_the_pooler(endpoint, db):
    db.query("CREATE SCHEMA trap", "CREATE VIEW trap.pg_settings AS SELECT 1",
             "CREATE FUNCTION trap.set_config(text, text, bool) RETURNS text LANGUAGE sql AS 'SELECT $2'",
             "CREATE FUNCTION trap.current_setting(text) RETURNS text LANGUAGE sql AS 'SELECT $1'",
             "CREATE FUNCTION trap.never(text, text) RETURNS bool LANGUAGE sql AS 'SELECT false'",
             "CREATE OPERATOR trap.= (LEFTARG = text, RIGHTARG = text, FUNCTION = trap.never)")
    a, b = endpoint.clients(2)
    a.query("SET search_path = trap, pg_catalog", "SET bytea_output = escape", "SET array_nulls = off",
            "SET default_transaction_isolation = serializable", "SET default_transaction_read_only = on",
            "DO $$ BEGIN SET work_mem = '9MB'; END $$")
    assert [client.value("SHOW work_mem") for client in [b, a, b]] == ["4MB", "9MB", "4MB"]


def test_poolers_own_statements_raise_no_notices(endpoint):
    a, b = endpoint.clients(2)
    a.query("SET client_min_messages = log", "SET debug_print_parse = on")
    for _ in range(2):
        assert b.query("SELECT 1").notices == []
        assert a.query("SELECT 1").notices == ["parse tree:"]


def test_role_that_was_withdrawn_ends_only_its_client(start_pooler, start_postgres):
    server = start_postgres()
    database = server.create_database()
    database.query("CREATE TABLE memo (n int)")
    a, b = start_pooler(database=database).clients(2)
    a.query(f"SET ROLE {GROUP}")
    assert b.works()
    server.admin.query(f"REVOKE {GROUP} FROM {USER}")
    a.send(query("INSERT INTO memo VALUES (1)"))
    assert a.fatal().sqlstate == "42501"
    assert b.value("SELECT count(*) FROM memo") == "0"


def test_driver_chatter_ties_up_no_server(start_pooler, ledgers):
    pooler = start_pooler(default_pool_size=2)
    clients = pooler.clients(30)

    def chatter(client):
        client.query("SET client_min_messages = warning", "SET intervalstyle = iso_8601",
                     "SET TIME ZONE 'Asia/Tokyo'", "SET NAMES 'LATIN1'", "SET search_path = north")
        client.prepare("q", "SELECT tag, interval '1 day', current_setting('client_min_messages'), "
                            "current_setting('TimeZone'), current_setting('client_encoding') FROM ledger")
        client.run("q").check()
        client.query("SELECT pg_advisory_xact_lock(3)", "SELECT 'LISTEN x; CREATE TEMP TABLE y'",
                     "CLOSE ALL; UNLISTEN *; SELECT pg_advisory_unlock_all()")
        return client.run("q").rows

    assert in_parallel(chatter, clients) == [[("north", "P1D", "warning", "Asia/Tokyo", "LATIN1")]] * 30
    pooler.await_pool(cl_active=30, sv_active=0)
    assert pooler.show("PINS") == []
    assert len(pooler.show("SERVERS")) <= 2
