"""The flow of messages: simple and extended queries, pipelines, portals, notices and function calls."""

import pytest

from harness import wire
from harness.waiting import repeating
from harness.wire import (FLUSH, SYNC, TERMINATE, bind, close_portal, describe, describe_portal, execute,
                          function_call, parse, query, statement)

INT4PL, INT4DIV = 177, 154


@pytest.fixture
def neighbour(endpoint):
    """Another client, which queries throughout the test and must see only its own replies."""
    client = endpoint.connect()

    def check():
        reply = client.query("SELECT 'b'")
        assert (len(reply), reply.value, reply.statuses) == (4, "b", "I")

    with repeating(check):
        yield


@pytest.mark.parametrize("sql, kinds", [
    ("SELECT 1", "TDCZ"), ("", "IZ"), (";", "IZ"), ("-- nothing", "IZ"), ("SELECT WHERE false", "TCZ"),
    ("SELECT 1; SELECT 2", "TDCTDCZ"), ("SELECT 1; SELECT 1/0; SELECT 3", "TDCEZ"), ("SELECT 'open", "EZ"),
])
def test_simple_query(endpoint, sql, kinds):
    reply = endpoint.connect().attempt(sql)
    assert (reply.kinds, reply.statuses) == (kinds, "I")


def test_error_keeps_every_field(pooler, db):
    db.query("CREATE TABLE slot (id int PRIMARY KEY)")
    for sql in ["INSERT INTO slot VALUES (1), (1)", "SELECT idd FROM slot"]:
        assert pooler.connect().attempt(sql) == db.connect().attempt(sql)


def test_notice_arrives_while_its_query_still_runs(endpoint, gate):
    client = endpoint.connect()
    client.send(query(f"DO $$ BEGIN RAISE NOTICE 'early'; {gate.sql.replace('SELECT', 'PERFORM')}; END $$"))
    assert client.read_until("N").notices == ["early"]
    gate.open()
    assert client.read_until().tags == ["DO"]


def test_binary_values_and_nulls(endpoint):
    reply = endpoint.connect().exchange(
        parse("", "SELECT $1::int4 + 1, $2::text"), describe(""),
        bind("", wire.int32(41), None, formats=[1, 0], result_formats=[1]), execute(), SYNC)
    assert reply.kinds == "1tT2DCZ"
    assert reply.rows == [("\0\0\0*", None)]


@pytest.mark.parametrize("messages, kinds", [
    (SYNC, "Z"), (FLUSH + SYNC, "Z"), (statement("") + SYNC, "12IZ"), (close_portal("absent") + SYNC, "3Z"),
    (execute("absent") + SYNC, "EZ"), (describe_portal("absent") + SYNC, "EZ"),
    (statement("SELECT 1; SELECT 2") + SYNC, "EZ"), (statement("SELECT $1::int") + SYNC, "1EZ"),
], ids=["sync", "flush", "empty", "close", "execute", "describe", "two statements", "missing value"])
def test_corners_of_the_extended_protocol(endpoint, messages, kinds):
    a, b = endpoint.clients(2)
    assert a.exchange(messages).kinds == kinds
    assert b.works() and a.works()


def test_lone_flush_holds_no_server(endpoint):
    a, b = endpoint.clients(2)
    a.send(FLUSH)
    assert b.works() and b.works()
    assert a.query("SELECT 1").kinds == "TDCZ"


@pytest.mark.parametrize("cuts", [[], None], ids=["at once", "byte by byte"])
def test_several_syncs_in_one_write(endpoint, db, neighbour, cuts):
    db.query("CREATE TABLE slot (id int PRIMARY KEY)")
    with endpoint.connect() as client:
        requests = ["SELECT 1", "SELECT 2 FROM pg_sleep(0.02)", "SELECT 1/0", "SELECT 4", "BEGIN", "SELECT 6"]
        client.send_split(b"".join(statement(sql) + SYNC for sql in requests), cuts)
        reply = client.read_until(count=6)
        assert reply.kinds == "12DCZ" "12DCZ" "1EZ" "12DCZ" "12CZ" "12DCZ"
        assert (reply.column, reply.sqlstates, reply.statuses) == (["1", "2", "4", "6"], ["22012"], "IIIITT")
        client.query("COMMIT")

        client.send_split(statement("INSERT INTO slot VALUES (1)") * 2 + SYNC, cuts)
        assert client.read_until().sqlstates == ["23505"]
        assert client.value("SELECT count(*) FROM slot") == "0"


def test_pipelined_simple_queries(endpoint, neighbour):
    with endpoint.connect() as client:
        reply = client.exchange(*(query(f"SELECT 12 / {n % 4}") for n in range(40)), count=40)
    assert reply.column == ["12", "6", "4"] * 10
    assert reply.sqlstates == ["22012"] * 10


def test_flush_answers_without_ending_the_exchange(endpoint):
    a, b = endpoint.clients(2)
    series = parse("", "SELECT generate_series(1, $1::int)")
    assert a.exchange(series, describe(""), FLUSH, until="T").kinds == "1tT"
    assert a.exchange(bind("", 5, portal="page"), describe_portal("page"), FLUSH, until="T").kinds == "2T"
    b.send(query("SELECT 1"))
    pages = [a.exchange(execute("page", 2), FLUSH, until="sC") for _ in range(3)]
    assert [(page.kinds, page.column) for page in pages] == [
        ("DDs", ["1", "2"]), ("DDs", ["3", "4"]), ("DC", ["5"])]
    assert a.exchange(close_portal("page"), SYNC).kinds == "3Z"
    assert b.read_until().value == "1"


def test_error_arrives_before_any_flush_or_sync(endpoint):
    client = endpoint.connect()
    assert client.exchange(parse("", "SELEC 1"), until="E").sqlstates == ["42601"]
    assert client.exchange(SYNC).kinds == "Z"


def test_error_discards_everything_up_to_sync(endpoint, memo):
    a, b = endpoint.clients(2)
    insert = "INSERT INTO memo VALUES (1)"
    reply = a.exchange(statement(insert), statement("SELECT 1/0"), query(insert), function_call(INT4PL, 1, 2),
                       statement(insert), FLUSH, SYNC)
    assert reply.kinds == "12C1EZ"
    assert b.works() and a.works()
    assert memo() == []


def test_simple_query_ends_an_exchange_that_has_no_sync(endpoint, memo):
    if int(endpoint.database.value("SHOW server_version_num")) >= 180000:
        pytest.skip("from version 18, PostgreSQL does not commit such an exchange")
    a, b = endpoint.clients(2)
    assert a.exchange(statement("INSERT INTO memo VALUES (1)"), query("SELECT 2")).kinds == "12CTDCZ"
    assert b.value("SELECT count(*) FROM memo") == "1"


def test_unsynced_work_after_a_sync_keeps_the_server(endpoint, memo):
    a, b = endpoint.clients(2)
    a.exchange(statement("SELECT 1"), SYNC, statement("INSERT INTO memo VALUES (1)"))
    b.send(query("SELECT 'b'"))
    assert a.exchange(statement("SELECT 1/0"), SYNC).kinds == "12C1EZ"
    assert b.read_until().kinds == "TDCZ"
    assert memo() == []


def test_half_a_message_after_a_sync_loses_nothing(endpoint):
    a, b = endpoint.clients(2)
    second = query("SELECT 'second'")
    assert a.exchange(query("SELECT 'first'"), second[:9]).value == "first"
    b.send(query("SELECT 'b'"))
    assert a.exchange(second[9:]).value == "second"
    assert b.read_until().value == "b"


def test_error_at_sync(endpoint, db):
    db.query("CREATE TABLE slot (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    a, b = endpoint.clients(2)
    reply = a.exchange(statement("INSERT INTO slot VALUES (1), (1)"), SYNC, query("SELECT 1"), count=2)
    assert reply.kinds == "12CEZ" "TDCZ"
    assert b.works()


def test_portal_outlives_sync_only_inside_a_transaction(endpoint):
    client = endpoint.connect()
    first_page = parse("", "SELECT generate_series(1, 3)") + bind("", portal="p") + execute("p", 1) + SYNC
    client.query("BEGIN")
    assert client.exchange(first_page).column == ["1"]
    assert client.exchange(execute("p"), SYNC).column == ["2", "3"]
    client.query("COMMIT")
    assert client.exchange(first_page).column == ["1"]
    assert client.exchange(execute("p"), SYNC).sqlstates == ["34000"]


def test_function_call(endpoint):
    a, b = endpoint.clients(2)
    reply = a.exchange(function_call(INT4PL, 40, 2))
    assert (reply.kinds, reply[0].body) == ("VZ", wire.sized("42"))
    assert b.works()
    assert a.exchange(function_call(INT4DIV, 1, 0)).sqlstates == ["22012"]
    assert b.works()
    a.query("BEGIN")
    assert a.exchange(function_call(INT4PL, 1, 1)).statuses == "T"


@pytest.mark.parametrize("sql", ["VACUUM memo", "CREATE INDEX CONCURRENTLY ON memo (n)", "CALL chunks()"])
def test_command_that_must_stand_alone_runs_after_a_change_of_owner(endpoint, db, memo, sql, extended):
    db.query("CREATE PROCEDURE chunks() LANGUAGE plpgsql AS 'BEGIN INSERT INTO memo VALUES (1); COMMIT; END'")
    a, b = endpoint.connect(), endpoint.connect(options="-c work_mem=9MB")
    a.query("DO $$ BEGIN SET work_mem = '11MB'; END $$")
    assert b.exchange(wire.ask(sql, extended)).sqlstates == []


def test_query_may_follow_the_startup_packet_at_once(endpoint):
    client = endpoint.open()
    client.send(wire.startup({"user": "ant", "database": endpoint.dbname}), query("SELECT 1"))
    assert client.finish_login("ant").read_until().value == "1"


def test_requests_before_terminate_still_run(endpoint, memo):
    client = endpoint.connect()
    client.send(query("INSERT INTO memo VALUES (1)"), query("INSERT INTO memo VALUES (2)"), TERMINATE)
    assert client.read_to_end().tags == ["INSERT 0 1"] * 2
    assert memo() == [1, 2]


def test_disable_pqexec_refuses_only_simple_queries(start_pooler):
    client = start_pooler(disable_pqexec=1).connect()
    assert client.exchange(statement("SELECT 1"), SYNC).value == "1"
    client.send(query("SELECT 1"))
    assert "PQexec disallowed" in client.fatal().message
