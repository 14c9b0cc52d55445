"""The extended query protocol on the console."""

import struct

import pytest

from harness import wire
from harness.pooler import WATCHER
from harness.waiting import wait_until
from harness.wire import (FLUSH, SYNC, bind, close, close_portal, describe, describe_portal, execute, parse,
                          query)


def test_every_form_gives_the_same_columns_while_the_pool_is_full(pooler):
    client, console = pooler.connect(), pooler.console(WATCHER)
    client.begin()
    for name in ["POOLS", "STATS", "VERSION"]:
        sql = f"SHOW {name}"
        simple = console.query(sql)
        unnamed = console.exchange(parse("", sql), bind(""), describe_portal(), execute(), SYNC)
        described = console.exchange(parse(name, sql), describe(name), SYNC)
        assert simple.columns == unnamed.columns == described.columns
        for reply in [unnamed, console.run(name), console.run(name)]:
            assert (reply.column, reply.tags) == (simple.column, ["SHOW"])
    refused = console.exchange(wire.statement("PAUSE"), wire.statement("SHOW VERSION"), SYNC)
    assert (refused.kinds, refused.error.message) == ("12EZ", "admin access needed")
    assert console.run("VERSION").value.startswith("PgBouncer")


def dialogues(rows, no_rows):
    ready = parse("s", rows) + bind("s", portal="p")
    return {
        "row limits": [ready, execute("p", 2), execute("p", 2), execute("p", 2)],
        "a limit that just fits": [ready, execute("p", 3), execute("p", 3)],
        "a negative limit": [ready, execute("p", -1)],
        "two portals": [ready, bind("s"), execute("p", 1), execute("", 2), execute("p"), execute()],
        "descriptions": [ready, describe("s"), describe_portal("p"), parse("", no_rows), describe("")],
        "a command runs once": [wire.statement(no_rows), execute()],
        "empty query": [parse("", " ; "), describe(""), bind(""), describe_portal(), execute()],
        "sync ends portals": [ready, SYNC, execute("p")],
        "a query ends the unnamed statement": [parse("", rows), query(no_rows), bind("")],
        "close": [ready, close_portal("p"), close_portal("p"), close("s"), close("s"), bind("s")],
        "duplicate statement": [ready, parse("s", rows)],
        "duplicate portal": [ready, bind("s", portal="p")],
        "errors discard up to a sync": [describe("absent"), ready, query(rows), FLUSH, SYNC, ready],
        "parameters": [ready, bind("s", 1)],
        "too many formats": [ready, bind("s", result_formats=[0, 0, 0])],
        "cut short": [wire.message("B", b"p\0s")],
        "left over": [wire.message("E", b"\0\0\0\0\0more")],
        "unknown target": [wire.message("D", b"Xs\0")],
        "deallocate": [ready, parse("t", rows), query("DEALLOCATE s"), query("DEALLOCATE s"), bind("t"), SYNC,
                       wire.statement("DEALLOCATE ALL"), bind("t")],
    }


def test_dialogues_go_as_with_postgresql(pooler, db):
    def play(connect, rows, no_rows):
        outcomes = {}
        for name, messages in dialogues(rows, no_rows).items():
            with connect() as client:
                client.send(*messages, SYNC, wire.TERMINATE)
                reply = client.read_to_end()
                outcomes[name] = reply.kinds, reply.sqlstates
        return outcomes

    assert play(pooler.console, "SHOW STATE", "SET datestyle = ISO") == play(
        db.connect, "VALUES ('a', 'b'), ('c', 'd'), ('e', 'f')", "SET datestyle = ISO")


def cells(row):
    at = 2
    while at < len(row.body):
        (size,) = struct.unpack_from("!i", row.body, at)
        yield None if size < 0 else row.body[at + 4:at + 4 + size]
        at += 4 + max(size, 0)


@pytest.mark.parametrize("subject", ["DATABASES", "STATS_TOTALS", "DNS_HOSTS", "FDS"])
def test_postgresql_reads_the_binary_values_as_the_text_ones(start_pooler, db, subject):
    pooler = start_pooler(entry={"host": "localhost"}, dns_max_ttl=0)
    with pooler.connect() as client:
        client.query("SELECT repeat('x', 123456)")
    console = pooler.console()
    console.query("PAUSE")
    text = console.query(f"SHOW {subject}")
    binary = console.exchange(parse("", f"SHOW {subject}"), bind("", result_formats=[1]), describe_portal(),
                              execute(), SYNC).check()
    assert binary.columns == [column._replace(format=1) for column in text.columns]

    server = db.connect()
    server.prepare("echo", "SELECT " + ", ".join(f"${n + 1}" for n in range(len(text.columns))),
                   [column.type for column in text.columns])
    echoed = server.exchange(bind("echo", *cells(binary.only("D")[-1]), formats=[1]), execute(), SYNC).check()
    assert echoed.rows == text.rows[-1:]


def test_formats_can_differ_by_column(pooler):
    console = pooler.console()
    console.prepare("s", "SHOW LISTS")
    for formats, count in [([0, 1], b"\0\0\0\2"), ([1, 0], b"2")]:
        reply = console.exchange(bind("s", result_formats=formats), execute(rows=1), SYNC)
        assert [*cells(reply.only("D")[0])] == [b"databases", count]
    assert console.exchange(bind("s", result_formats=[2]), SYNC).error.sqlstate == "22023"


def test_flush_needs_no_sync(pooler):
    console = pooler.console()
    reply = console.exchange(parse("", "SHOW STATE"), bind(""), execute(rows=1), FLUSH, until="s")
    assert reply.kinds == "12Ds"


def test_only_execute_runs_a_command_and_may_wait(pooler):
    client, console = pooler.connect(), pooler.console()
    client.begin()
    console.exchange(parse("p", "PAUSE"), describe("p"), bind("p"), describe_portal(), SYNC).check()
    assert pooler.row("STATE", key="paused")["value"] == "no"
    for ending, kinds in [(console.cancel, "2EZ"), (lambda: client.query("COMMIT"), "2C12DCZ")]:
        issued = pooler.log.count("PAUSE command issued")
        console.send(bind("p"), execute(), wire.statement("SHOW VERSION"), SYNC)
        wait_until(lambda: pooler.log.count("PAUSE command issued") > issued)
        ending()
        assert console.read_until().kinds == kinds


def test_bad_statements_fail_at_parse(pooler):
    console = pooler.console()
    assert console.exchange(parse("s", "FLY"), SYNC).error.message == "invalid command 'FLY', use SHOW HELP;"
    assert console.exchange(parse("s", "SHOW STATE", [wire.TEXT]), SYNC).error.sqlstate == "0A000"
    assert console.prepare("s", "SHOW STATE").kinds == "1Z"


def test_statements_and_portals_are_bounded(pooler):
    console = pooler.console(WATCHER)
    padded = "SHOW STATE" + " " * 60_000
    reply = console.exchange(*(parse(f"s{n}", padded) for n in range(20)), SYNC)
    assert (reply.kinds, reply.error.sqlstate) == ("1" * 17 + "EZ", "54000")
    assert console.exchange(close("s1"), parse("again", padded), SYNC).kinds == "31Z"
    reply = console.exchange(*(bind("s0", portal=f"p{n}") for n in range(20)), SYNC)
    assert (reply.kinds, reply.error.sqlstate) == ("2" * 16 + "EZ", "54000")
    console.send(parse("", padded * 2))
    assert "invalid message length" in console.fatal().message
