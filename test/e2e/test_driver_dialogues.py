"""What drivers send that test_drivers.py cannot install, or has only in an older version.

Each dialogue is played by two clients in turn, so that the server connection changes owner at every step.
"""

from harness.endpoint import GROUP, USER
from harness.wire import (FLUSH, INT4, SYNC, bind, close, describe, describe_portal, execute, parse, query,
                          statement)

NPGSQL_RESET = ("SET SESSION AUTHORIZATION DEFAULT;RESET ALL;CLOSE ALL;UNLISTEN *;"
                "SELECT pg_advisory_unlock_all();DISCARD SEQUENCES;DISCARD TEMP")
NPGSQL_BEGIN = query("BEGIN TRANSACTION ISOLATION LEVEL SERIALIZABLE")
STATE = "SELECT tag, current_user, current_setting('transaction_isolation') FROM ledger"


def test_asyncpg_switches_jit_around_a_type_look_up(endpoint):
    a, b = endpoint.connect(jit="on", client_encoding="'utf-8'"), endpoint.connect(client_encoding="'utf-8'")

    def fetch(sql, *values):
        a.exchange(parse("", sql), describe(""), FLUSH, until="T").check()
        rows = a.run("", *values).check().rows
        assert b.setting("jit") == "off"
        return rows

    assert fetch("SELECT current_setting('jit'), set_config('jit', 'off', false)") == [("on", "off")]
    look_up = "SELECT typname, current_setting('jit') FROM pg_type WHERE oid = $1"
    assert fetch(look_up, INT4) == [("int4", "off")]
    fetch("SELECT set_config('jit', $1, false)", "on")
    assert a.setting("jit") == "on"


def test_postgres_js_is_told_which_routine_missed_its_statement(endpoint):
    a, b = endpoint.clients(2)
    for client in [a, b]:
        client.prepare("q", "SELECT 1")
    a.query("DEALLOCATE ALL")
    assert b.run("q").value == "1"
    for request in [bind("q") + execute() + FLUSH, describe("q")]:
        error = a.exchange(request, SYNC).error
        assert (error.sqlstate, error.fields["R"]) == ("26000", "FetchPreparedStatement")


def test_prisma_deallocates_everything_inside_each_transaction(endpoint, ledgers):
    clients = {schema: endpoint.connect(search_path=schema) for schema in ["north", "south"]}
    for schema, client in clients.items():
        client.query(f'SET search_path = "{schema}"; SET NAMES \'UTF8\';')
    for turn in range(3):
        for schema, client in clients.items():
            client.query("BEGIN", "DEALLOCATE ALL")
            client.exchange(parse("s0", f"SELECT tag || {turn} FROM ledger"), describe("s0"), SYNC).check()
            assert client.run("s0").value == f"{schema}{turn}"
            assert client.query("COMMIT").tags == ["COMMIT"]


def test_pgx_evicts_a_name_that_every_client_uses(endpoint):
    a, b = endpoint.clients(2)
    name, sql = "stmtcache_" + "5f" * 24, "SELECT $1::int * 2"
    for client in [a, b]:
        assert client.exchange(parse(name, sql), describe(name), SYNC).kinds == "1tTZ"
    reply = a.exchange(close(name), SYNC, statement("SELECT 'next'"), SYNC, count=2)
    assert (reply.kinds, reply.value) == ("3Z12DCZ", "next")
    assert b.run(name, 4).value == "8"
    assert a.run(name, 4).sqlstates == ["26000"]
    a.prepare(name, sql)
    assert a.run(name, 5).value == "10"


def test_npgsql_writes_its_reset_and_begin_with_the_next_command(endpoint, ledgers):
    a, b = endpoint.connect(search_path="north"), endpoint.connect(search_path="south")
    command = parse("", STATE) + bind("") + describe_portal() + execute() + SYNC
    a.prepare("_auto0", "SELECT 'kept'")
    for reset, sqlstates in [(NPGSQL_RESET, []), ("DISCARD ALL", ["26000"])]:
        a.query("SET search_path = south", f"SET ROLE {GROUP}", "LISTEN bell")
        assert b.query(STATE).rows == [("south", USER, "read committed")]
        reply = a.exchange(query(reset), NPGSQL_BEGIN, command, count=3).check()
        assert (reply.rows[-1], reply.statuses) == (("north", USER, "serializable"), "ITT")
        a.query("COMMIT")
        b.query("NOTIFY bell")
        assert a.run("_auto0").sqlstates == sqlstates
        assert (a.value("SELECT tag FROM ledger"), a.notifications) == ("north", [])
