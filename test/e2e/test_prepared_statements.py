"""Named, unnamed and SQL-level prepared statements follow their client."""

import pytest

from harness.waiting import in_parallel
from harness.wire import (FLUSH, INT4, INT8, SYNC, TEXT, bind, close, describe, describe_portal, execute,
                          parse, query, statement)

MB = 1 << 20


def test_statement_follows_its_client(start_endpoint):
    endpoint = start_endpoint(default_pool_size=2)

    def work(number):
        client = endpoint.connect()
        client.prepare("own", f"SELECT {number} + $1")
        client.prepare(f"common{number % 2}", "SELECT 2 * $1")
        for turn in range(10):
            assert client.run("own", turn).value == str(number + turn)
            assert client.run(f"common{number % 2}", turn).value == str(2 * turn)
            if turn == number:
                endpoint.reconnect()

    in_parallel(work, range(6))


def test_replies_are_the_servers_on_a_connection_that_lacks_the_statement(endpoint):
    client = endpoint.connect()
    first = client.exchange(parse("q", "SELECT $1::int AS n"), describe("q"), SYNC)
    endpoint.reconnect()
    assert client.exchange(describe("q"), SYNC) == first[1:]
    endpoint.reconnect()
    assert client.exchange(bind("q", 1), describe_portal(), execute(), close("q"), SYNC).kinds == "2TDC3Z"
    assert client.run("q", 1).sqlstates == ["26000"]


def test_sql_deallocate_frees_a_statement_made_by_parse(endpoint):
    a, b = endpoint.clients(2)
    for client in [a, b]:
        client.prepare("st1", "SELECT $1::int + 1")
        assert client.run("st1", 1).value == "2"
    assert a.query("BEGIN", "DEALLOCATE st1").tags == ["DEALLOCATE"]
    assert a.query("SELECT 1", "COMMIT").tags == ["COMMIT"]
    error = a.attempt("DEALLOCATE st1").error
    assert (error.sqlstate, error.message) == ("26000", 'prepared statement "st1" does not exist')
    a.prepare("st1", "SELECT 'new'")
    assert (a.run("st1").value, b.run("st1", 1).value) == ("new", "2")


@pytest.mark.parametrize("sql", ["DEALLOCATE ALL", "DISCARD ALL", "SELECT 1; deallocate prepare all"])
def test_dropping_all_statements_affects_only_that_client(endpoint, sql):
    a, b = endpoint.clients(2)
    for client in [a, b]:
        client.prepare("q", "SELECT 1")
        client.query("PREPARE p AS SELECT 2")
    a.query(sql)
    assert (b.run("q").value, b.value("EXECUTE p")) == ("1", "2")
    assert a.run("q").sqlstates == [a.sqlstate("EXECUTE p")] == ["26000"]
    a.prepare("q", "SELECT 3")
    assert a.run("q").value == "3"


def test_unnamed_statement_outlives_a_sync(endpoint):
    a, b, c = endpoint.clients(3)
    a.exchange(parse("", "SELECT 'a' || $1"), describe(""), SYNC).check()
    assert b.exchange(statement("SELECT 'b' || $1", "y"), SYNC).value == "by"
    assert a.run("", "x").value == "ax"
    endpoint.reconnect()
    assert a.run("", "x").value == "ax"
    a.query("SELECT 1")
    assert a.run("", "x").sqlstates == ["26000"]
    assert b.exchange(statement("SELECT 'b' || $1", "y"), SYNC).value == "by"
    assert c.run("", "x").sqlstates == ["26000"]


def test_unnamed_statement_survives_the_poolers_own_work(endpoint):
    client = endpoint.connect()
    client.prepare("", "SELECT set_config('shop.tenant', $1, false)")
    assert [client.run("", n).value for n in range(3)] == ["0", "1", "2"]


@pytest.mark.parametrize("ending", [parse("", "SELEC") + SYNC, close("") + SYNC, query("BEGIN"), query("")],
                         ids=["failed parse", "close", "begin", "empty query"])
def test_what_drops_the_unnamed_statement(endpoint, ending):
    client = endpoint.connect()
    client.prepare("", "SELECT 1")
    client.exchange(ending)
    assert client.run("").sqlstates == ["26000"]


def test_same_text_under_two_search_paths(endpoint, db, ledgers):
    db.query("CREATE TABLE north.item AS SELECT 1 AS id",
             "CREATE TABLE south.item AS SELECT '1' AS id, 's' AS note")
    a, b = endpoint.connect(search_path="north"), endpoint.connect()
    b.query("SET search_path = south")
    for client, types in [(a, [INT4]), (b, [TEXT, TEXT])]:
        reply = client.exchange(parse("q", "SELECT * FROM item WHERE id = $1"), describe("q"), SYNC).check()
        assert [column.type for column in reply.columns] == types
    for _ in range(10):
        assert (a.run("q", 1).rows, b.run("q", 1).rows) == ([("1",)], [("1", "s")])


def test_statement_follows_a_later_change_of_search_path(endpoint, ledgers):
    a, b = endpoint.clients(2, search_path="north")
    for client in [a, b]:
        client.prepare("q", "SELECT tag FROM ledger")
    a.query("SET search_path = south")
    assert [client.run("q").value for client in [a, b, a]] == ["south", "north", "south"]
    endpoint.reconnect()
    assert [client.run("q").value for client in [a, b]] == ["south", "north"]


def test_same_text_with_different_parameter_types(endpoint):
    a, b = endpoint.clients(2)
    a.prepare("q", "SELECT pg_typeof($1)", [INT4])
    b.prepare("q", "SELECT pg_typeof($1)", [INT8])
    assert [client.run("q", 1).value for client in [a, b, a]] == ["integer", "bigint", "integer"]


@pytest.mark.parametrize("setting, values, sql, results", [
    ("DateStyle", ["ISO, MDY", "ISO, DMY"], "SELECT date '01/02/2020'", ["2020-01-02", "2020-02-01"]),
    ("standard_conforming_strings", ["on", "off"], r"SELECT length('a\tb')", ["4", "3"]),
    ("TimeZone", ["UTC", "Etc/GMT-1"], "SELECT extract(epoch FROM timestamptz '1970-01-02')::int",
     ["86400", "82800"]),
], ids=["DateStyle", "standard_conforming_strings", "TimeZone"])
def test_statement_keeps_the_meaning_that_it_had_at_parse(endpoint, setting, values, sql, results):
    clients = [endpoint.connect(**{setting: value}) for value in values]
    for client in clients:
        client.prepare("q", sql)
    assert [client.run("q").value for client in clients] == results
    clients[0].query(f"SET {setting} = '{values[1]}'")
    endpoint.reconnect()
    assert [client.run("q").value for client in clients] == results


def test_write_that_is_prepared_again_under_its_old_settings_is_committed(endpoint, memo):
    client = endpoint.connect(DateStyle="ISO, DMY")
    client.query("PREPARE w AS INSERT INTO memo VALUES (extract(day FROM date '01/02/2024'))",
                 "SET DateStyle = MDY")
    endpoint.reconnect()
    assert client.query("EXECUTE w").statuses == "I"
    assert memo() == [1]


def test_time_literal_is_not_inherited_from_an_earlier_parse(endpoint):
    a, b = endpoint.clients(2)
    a.prepare("q", "SELECT timestamptz 'now'")
    earlier = a.run("q").value
    b.prepare("q", "SELECT timestamptz 'now'")
    assert b.run("q").value != earlier


@pytest.mark.parametrize("through_pooler", [True, False], ids=["same way", "direct migration"])
def test_migration_does_not_poison_a_statement_for_everybody(endpoint, db, through_pooler):
    db.query("CREATE TABLE crate AS SELECT 1 AS n")
    a, sql = endpoint.connect(), "SELECT * FROM crate"
    a.prepare("q", sql)
    assert a.run("q").rows == [("1",)]
    (endpoint.connect() if through_pooler else db).query("ALTER TABLE crate ADD COLUMN extra int")
    b = endpoint.connect()
    b.prepare("q", sql)
    assert b.run("q").rows == [("1", None)]
    for _ in range(2):
        reply = a.run("q")
        assert (reply.kinds, reply.sqlstates) == ("EZ", ["0A000"])
        assert reply.error.fields["R"] == "RevalidateCachedQuery"  # drivers retry on it
        endpoint.reconnect()
    a.exchange(close("q"), parse("q", sql), SYNC).check()
    assert a.run("q").rows == [("1", None)]


def test_stale_plan_is_dropped_from_every_connection(start_endpoint, db):
    db.query("CREATE TABLE crate AS SELECT 1 AS n")
    endpoint = start_endpoint(default_pool_size=3)
    for expected in [("1",), ("1", None)]:
        clients = endpoint.clients(3)
        for client in clients:
            client.prepare("q", "SELECT * FROM crate")
        for client in clients:
            client.begin()
            assert client.run("q").check().rows == [expected]
        for client in clients:
            client.query("COMMIT")
        db.query("ALTER TABLE crate ADD COLUMN IF NOT EXISTS extra int")


def test_fresh_parse_infers_parameter_types_afresh(endpoint, db):
    db.query("CREATE TABLE agent (code int)")
    a, b, sql = *endpoint.clients(2), "INSERT INTO agent VALUES ($1)"
    a.prepare("q", sql)
    a.run("q", "001").check()
    db.query("ALTER TABLE agent ALTER code TYPE text")
    b.prepare("q", sql)
    b.run("q", "007").check()
    endpoint.reconnect()
    a.run("q", "002").check()
    assert db.query("SELECT code FROM agent ORDER BY 1").column == ["007", "1", "2"]


def test_dropped_table_fails_parse_and_bind_until_it_is_back(endpoint, db, memo):
    a, b = endpoint.clients(2)
    a.prepare("q", "SELECT n FROM memo")
    b.query("DROP TABLE memo")
    assert b.exchange(parse("q", "SELECT n FROM memo"), SYNC).sqlstates == ["42P01"]
    endpoint.reconnect()
    assert a.run("q").kinds == "EZ"
    b.query("CREATE TABLE memo AS SELECT 5 AS n")
    assert a.run("q").value == "5"


def test_failed_parse_leaves_nothing_behind(endpoint):
    a, b = endpoint.clients(2)
    assert a.exchange(parse("q", "SELECT * FROM later"), SYNC).sqlstates == ["42P01"]
    assert a.exchange(close("q"), SYNC).kinds == "3Z"
    b.query("CREATE TABLE later AS SELECT 1")
    for client in [a, b]:
        client.prepare("q", "SELECT * FROM later")
        assert client.run("q").value == "1"
    reply = a.exchange(parse("r1", "SELEC 1"), parse("r2", "SELECT 2"), close("q"), SYNC)
    assert (reply.kinds, reply.sqlstates) == ("EZ", ["42601"])
    assert a.run("r2").sqlstates == ["26000"]
    a.prepare("r2", "SELECT 2")
    assert (a.run("r2").value, a.run("q").value) == ("2", "1")


def test_pipeline_behind_a_failed_parse(endpoint):
    run = bind("q") + execute() + SYNC
    reply = endpoint.connect().exchange(parse("q", "SELEC"), run, run, parse("q", "SELECT 1"), run, count=3)
    assert (reply.sqlstates, reply.column) == (["42601", "26000"], ["1"])


def test_parse_in_a_failed_transaction_fails_even_if_the_server_has_the_text(endpoint):
    client = endpoint.connect()
    client.prepare("q", "SELECT 1")
    client.prepare("undo", "ROLLBACK")
    endpoint.reconnect()
    client.run("q").check()
    client.attempt("BEGIN; SELECT 1/0")
    assert client.exchange(parse("r", "SELECT 1"), SYNC).sqlstates == ["25P02"]
    assert client.run("undo").statuses == "I"
    assert client.run("r").sqlstates == ["26000"]


@pytest.mark.parametrize("messages, sqlstate, text", [
    (parse("dup", "SELECT 2"), "42P05", 'prepared statement "dup" already exists'),
    (parse("dup", "SELEC 2"), "42601", 'syntax error at or near "SELEC"'),
    (bind("ghost"), "26000", 'prepared statement "ghost" does not exist'),
    (describe("ghost"), "26000", 'prepared statement "ghost" does not exist'),
    (bind("dup", 1), "08P01", 'bind message supplies 1 parameters, but prepared statement "dup" requires 0'),
    (statement("PREPARE dup AS SELECT 2"), "42P05", 'prepared statement "dup" already exists'),
], ids=["duplicate", "bad duplicate", "bind", "describe", "values", "sql duplicate"])
def test_errors_about_names_are_the_servers(endpoint, memo, messages, sqlstate, text):
    client, insert = endpoint.connect(), statement("INSERT INTO memo VALUES (1)")
    client.prepare("dup", "SELECT 1")
    reply = client.exchange(insert, messages, insert, SYNC)
    assert (reply.error.severity, reply.error.sqlstate, reply.error.message) == ("ERROR", sqlstate, text)
    assert reply.tags == ["INSERT 0 1"] and memo() == []
    client.query("BEGIN")
    assert client.exchange(messages, SYNC).statuses == "E"
    client.query("ROLLBACK")
    assert client.run("dup").value == "1"


def test_sql_level_statements_follow_their_client(endpoint):
    a, b, c = endpoint.clients(3)
    a.query("PREPARE scale(int) AS SELECT $1 * 2")
    b.query("BEGIN", "prepare Scale(int) AS SELECT $1 * 3; SELECT 1", "ROLLBACK")
    for _ in range(2):
        assert [client.value("EXECUTE scale(5)") for client in [a, b]] == ["10", "15"]
        endpoint.reconnect()
    assert a.query("CREATE TABLE result AS EXECUTE scale(4); TABLE result").column == ["8"]
    assert b.query("EXPLAIN (COSTS OFF) EXECUTE scale(1)").column == ["Result"]
    assert b.attempt("EXECUTE scale(1, 2)").error.message.endswith('prepared statement "scale"')
    a.close()
    assert c.attempt("EXECUTE scale(5)").error.message == 'prepared statement "scale" does not exist'


def test_a_query_can_leave_an_aborted_transaction_and_execute(db, pooler, memo):
    def play(endpoint, sql):
        client = endpoint.connect()
        client.query("PREPARE one AS SELECT count(*) FROM memo", "PREPARE two(int) AS SELECT $1 * 2")
        endpoint.reconnect()
        client.query("BEGIN", "INSERT INTO memo VALUES (1)", "SAVEPOINT p", "INSERT INTO memo VALUES (2)")
        assert client.sqlstate("SELECT 1/0") == "22012"
        replies = map(client.attempt, [sql, "SELECT count(*) FROM memo", "ROLLBACK"])
        return [(each.kinds, each.tags, each.rows, each.sqlstates, each.statuses) for each in replies]

    for first in ["ROLLBACK", "; COMMIT", "ROLLBACK TO p", "COMMIT AND CHAIN", "SELECT 1; ROLLBACK"]:
        sql = f"{first}; EXECUTE one; EXECUTE two(4)"
        assert play(pooler, sql) == play(db, sql)
    for sql in ["ROLLBACK TO q; EXECUTE one", "ROLLBACK TO p; EXECUTE one; SELEC", "END; EXECUTE one; SELEC"]:
        assert play(pooler, sql) == play(db, sql)
    assert memo() == []


def test_both_kinds_of_statement_share_one_set_of_names(endpoint):
    a, b = endpoint.clients(2)
    a.query("PREPARE from_sql(int) AS SELECT $1 + 1")
    a.prepare("From Parse", "SELECT $1::int + 2")
    assert b.works()
    assert (a.run("from_sql", 1).value, a.value('EXECUTE "From Parse"(1)')) == ("2", "3")
    a.exchange(close("from_sql"), SYNC)
    assert a.sqlstate("EXECUTE from_sql(1)") == "26000"


def test_names_count_up_to_their_63rd_byte(endpoint):
    client = endpoint.connect()
    client.prepare("n" * 63 + "a", "SELECT 1")
    endpoint.reconnect()
    assert client.run("n" * 63 + "b").value == "1"


def test_server_keeps_no_more_than_max_prepared_statements(start_pooler):
    client = start_pooler(max_prepared_statements=3).connect()
    for number in range(12):
        client.prepare(f"q{number}", f"SELECT {number} AS evictable")
    runs = b"".join(bind(f"q{number}") + execute() for number in range(12))
    assert client.exchange(runs, runs, SYNC).column == [str(number) for number in range(12)] * 2
    kept = client.value("SELECT count(*) FROM pg_prepared_statements WHERE statement ~ 'AS [e]victable'")
    assert 1 <= int(kept) <= 3


def test_eviction_spares_an_open_portal_and_survives_an_error(start_endpoint):
    client = start_endpoint(max_prepared_statements=1).connect()
    for name in "pqr":
        client.prepare(name, f"SELECT '{name}' || generate_series(1, 2)")
    client.exchange(bind("p", portal="open"), execute("open", 1), FLUSH, until="s")
    reply = client.exchange(bind("q"), execute(), execute("open"), statement("SELECT 1/0"),
                            bind("r"), execute(), SYNC)
    assert reply.column == ["q1", "q2", "p2"]
    assert [client.run(name).column[0] for name in "rqp"] == ["r1", "q1", "p1"]


def test_clients_share_one_statement_on_the_server(start_pooler, relay):
    clients = start_pooler(entry=relay.entry).clients(5)
    for client in clients:
        client.prepare("q", "SELECT 'shared text'")
    parses = relay.count_sent("shared text")
    assert [client.run("q").value for client in clients * 3] == ["shared text"] * 15
    assert relay.count_sent("shared text") <= parses + 1


def test_one_statement_is_bounded_in_size(pooler):
    client = pooler.connect()
    reply = client.exchange(parse("big", "SELECT 1" + " " * 17 * MB), bind("big"), execute(), SYNC)
    assert (reply.kinds, reply.error.severity, reply.sqlstates) == ("EZ", "ERROR", ["54000"])
    assert client.run("big").sqlstates == ["26000"]


def test_a_clients_statements_are_bounded_in_size(pooler):
    client = pooler.connect()

    def prepare(number):
        return client.exchange(parse(f"q{number}", f"SELECT {number} --" + "x" * 15 * MB), SYNC).sqlstates

    assert [prepare(number) for number in range(5)] == [[], [], [], [], ["54000"]]
    client.exchange(close("q0"), SYNC)
    assert prepare(4) == []
    assert client.run("q4").value == "4"
