"""Statements that hide what they do: in another statement, in bound values, in sheer size or in numbers."""

import pytest

from harness.wire import FLUSH, SYNC, bind, close, describe, execute, parse, query, statement

PADDING = " " * (17 << 20)  # more than the pooler reads of a statement


def test_unnamed_statement_too_large_to_keep_runs_and_its_setting_follows(endpoint):
    a, b = endpoint.clients(2)
    sql = "SELECT set_config('work_mem', $1, false)" + PADDING
    assert a.exchange(parse("", sql), describe(""), FLUSH, until="T").kinds == "1tT"
    assert a.run("", "9MB").value == "9MB"
    assert [client.setting("work_mem") for client in [b, a]] == ["4MB", "9MB"]
    assert b.run("", "1MB").sqlstates == ["26000"]


def test_query_too_large_to_read_deallocates_nothing_else(endpoint):
    a, b = endpoint.clients(2)
    for client in [a, b]:
        client.prepare("old", "SELECT 1")
    a.exchange(query("DEALLOCATE ALL" + PADDING), parse("new", "SELECT 2"), SYNC, count=2).check()
    assert (b.run("old").value, a.run("new").value) == ("1", "2")


@pytest.mark.parametrize("request_for", [
    lambda name: query(f'DEALLOCATE "{name}"'),
    lambda name: close(name) + SYNC,
    lambda name: query(f'DEALLOCATE "{name}"; PREPARE "{name}" AS SELECT 0'),
    lambda name: parse(name, "SELECT 0") + bind(name) + execute() + SYNC,
    lambda name: parse(name, "SELECT 0") + query(f'EXECUTE "{name}"'),
], ids=["DEALLOCATE", "Close", "PREPARE", "Parse", "Parse and EXECUTE"])
def test_client_that_uses_an_internal_name_spoils_nothing_for_its_owner(pooler, request_for):
    a, b = pooler.clients(2)
    b.prepare("q", "SELECT 'b'")
    name = a.value("SELECT name FROM pg_prepared_statements WHERE statement = $$SELECT 'b'$$")
    assert set(a.exchange(request_for(name)).check().column) <= {"0"}
    for _ in range(2):
        assert b.run("q").value == "b"
        assert a.works()


def test_statement_that_a_function_prepared_can_be_run_and_freed(endpoint):
    a, b = endpoint.clients(2)
    b.prepare("q", "SELECT 'b'")
    a.query("DO $$ BEGIN EXECUTE 'PREPARE hidden AS SELECT 1'; END $$")
    assert a.value("EXECUTE hidden") == "1"
    a.query("DEALLOCATE hidden")
    assert b.run("q").value == "b"
    assert a.sqlstate("EXECUTE hidden") == "26000"


def test_command_inside_an_executed_statement_takes_effect(endpoint):
    a, b = endpoint.connect(), endpoint.connect()
    for name, sql in [("make", "PREPARE made AS SELECT 'made'"), ("raise", "SET work_mem = '9MB'"),
                      ("lower", "RESET work_mem"), ("wipe", "DEALLOCATE ALL")]:
        a.prepare(name, sql)
    for name, work_mem in [("raise", "9MB"), ("lower", "4MB")]:
        a.query(f"EXECUTE {name}")
        assert (b.setting("work_mem"), a.setting("work_mem")) == ("4MB", work_mem)
    a.query("EXECUTE make")
    assert a.value("EXECUTE made") == "made"
    a.query("EXECUTE wipe")
    assert b.sqlstate("EXECUTE made") == a.sqlstate("EXECUTE made") == "26000"
    assert a.run("raise").sqlstates == ["26000"]


def test_parsed_execute_brings_its_statement_to_a_new_connection(endpoint):
    client = endpoint.connect()
    client.query("PREPARE inner_one AS SELECT 7")
    client.prepare("outer_one", "EXECUTE inner_one")
    endpoint.reconnect()
    assert client.run("outer_one").value == "7"


def test_portals_with_commands_run_in_any_order(endpoint):
    a, b = endpoint.connect(work_mem="7MB"), endpoint.connect()
    a.query("SET work_mem = '9MB'", "PREPARE old AS SELECT 1")
    portals = {"reset": "RESET work_mem", "free": "DEALLOCATE old", "make": "PREPARE new AS SELECT 2",
               "unused": "DEALLOCATE ALL"}
    a.exchange(*(parse("", sql) + bind("", portal=name) for name, sql in portals.items()),
               execute("free"), execute("make"), execute("reset"), SYNC).check()
    assert b.works()
    assert (a.setting("work_mem"), a.sqlstate("EXECUTE old"), a.value("EXECUTE new")) == ("7MB", "26000", "2")


def test_unnamed_statement_is_refused_in_a_failed_transaction_on_a_new_connection(endpoint):
    client = endpoint.connect()
    for name, sql in [("begin", "BEGIN"), ("fail", "SELECT 1 / $1"), ("undo", "ROLLBACK"), ("", "SELECT 5")]:
        client.prepare(name, sql)
    endpoint.reconnect()
    client.run("begin").check()
    assert client.run("fail", 0).statuses == "E"
    assert client.run("").sqlstates == ["25P02"]
    client.run("undo").check()
    assert client.run("").value == "5"


@pytest.mark.parametrize("name", ["datestyle", "DateStyle"])
def test_local_setting_with_a_bound_name_changes_the_meaning_of_no_other_clients_statement(endpoint, name):
    a, b = endpoint.clients(2)
    sql = "SELECT extract(day FROM date '01/02/2020')"
    b.prepare("q", sql)
    reply = a.exchange(statement("SELECT set_config($1, $2, true)", name, "DMY"), parse("q", sql), bind("q"),
                       execute(), SYNC)
    assert (reply.column[-1], b.run("q").value) == ("1", "2")


def test_seed_that_is_set_by_a_bound_name_does_not_pass_on(endpoint, db):
    seeded = db.query("SELECT setseed(0.5)", "SELECT random()").value
    a, b = endpoint.clients(2)
    for _ in range(5):
        a.exchange(statement("SELECT set_config($1, $2, true)", "seed", 0.5), SYNC).check()
        assert b.value("SELECT random()") != seeded


def test_set_is_found_behind_a_change_of_quoting_in_the_same_pipeline(endpoint):
    a, b = endpoint.clients(2)
    a.exchange(query("SET standard_conforming_strings = off"),
               query(r"SELECT 'a\''; SET work_mem = 9216; --'"), count=2).check()
    assert [client.setting("work_mem") for client in [b, a]] == ["4MB", "9MB"]


def test_state_stays_private_in_a_flood_of_new_statements(pooler, db):
    db.query("CREATE FUNCTION enter(n int) RETURNS text LANGUAGE sql "
             "AS $$ SELECT set_config('shop.tenant', n::text, false) $$")
    a, b = pooler.clients(2)
    for number in range(5):
        a.exchange(*(query(f"SELECT 1 AS c{number}_{n}") for n in range(200)), count=200).check()
        a.query(f"SELECT enter({number}) AS c{number}")
        assert [client.setting("shop.tenant") for client in [b, a]] == ["", str(number)]


def test_names_too_long_to_read_are_refused(pooler):
    a, b = pooler.clients(2)
    assert a.exchange(parse("n" + PADDING, "SELECT 1"), SYNC).sqlstates == ["54000"]
    a.send(bind("", portal="p" + PADDING)[:1 << 20])
    assert a.fatal().sqlstate == "08P01"
    assert b.works()
