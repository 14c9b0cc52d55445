"""SHOW HOLDERS, SHOW LEAKS and their lines in the log."""

import os

import pytest

from harness.endpoint import USER
from harness.pooler import WATCHER
from harness.waiting import wait_for_value, wait_until
from harness.wire import FLUSH, ask, query, statement

SHORT = 0.15
LEAK = "possible connection leak"
TELLING = "SELECT 'hunter2', 4242 /* hunter2 */"


def lines(pooler, text):
    return [line for line in pooler.log.splitlines() if text in line]


def await_leak(pooler):
    (row,) = wait_until(lambda: pooler.show("LEAKS"), "a leak")
    return row


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_idle_transaction_is_listed_and_logged_once(start_pooler, mode, extended):
    pooler = start_pooler(pool_mode=mode)
    client = pooler.connect(application_name="sloppy", host=pooler.directory)
    pid = client.begin()
    client.exchange(ask(TELLING, extended)).check()
    assert pooler.show("LEAKS") == []
    pooler.reload(leak_detection_threshold=SHORT)
    row = await_leak(pooler)
    assert row.items() >= {"database": pooler.dbname, "user": USER, "application_name": "sloppy",
                           "addr": "unix", "client_pid": str(os.getpid()), "backend_pid": str(pid),
                           "statement": "SELECT ?, ?", "state": "idle in transaction"}.items()
    assert int(row["held_ms"]) >= int(row["idle_ms"]) >= SHORT * 1000
    pooler.await_log(LEAK)
    client.attempt("SELECT 1 / 0")
    wait_until(lambda: int(await_leak(pooler)["idle_ms"]) > 300)
    assert await_leak(pooler)["state"] == "idle in transaction (aborted)"
    (line,) = lines(pooler, LEAK)
    assert all(part in line for part in [f"unix({os.getpid()})", f"backend {pid}", "sloppy", "SELECT ?, ?"])
    assert "hunter2" not in pooler.log

    client.query("ROLLBACK")
    assert pooler.show("LEAKS") == []
    client.query("BEGIN")
    wait_for_value(lambda: len(lines(pooler, LEAK)), 2)
    assert await_leak(pooler)["statement"] == "BEGIN"


def test_pin_is_a_leak_however_busy_its_client(start_pooler):
    pooler = start_pooler(leak_detection_threshold=SHORT)
    client = pooler.connect()
    client.query("SELECT pg_advisory_lock(4242)")
    wait_until(lambda: client.works() and LEAK in pooler.log)
    row = await_leak(pooler)
    assert (row["port"], row["client_pid"]) == (str(client.port), None) and "advisory" in row["pinned_by"]
    wait_for_value(lambda: await_leak(pooler)["state"], "pinned")
    client.query("SELECT pg_advisory_unlock_all()")
    wait_for_value(lambda: pooler.show("HOLDERS"), [])
    assert len(lines(pooler, LEAK)) == 1


def test_request_that_never_gets_its_sync_is_a_leak(start_pooler):
    pooler = start_pooler(leak_detection_threshold=SHORT)
    client = pooler.connect()
    client.exchange(statement(TELLING), FLUSH, until="C")
    assert await_leak(pooler)["statement"] == "SELECT ?, ?"


def test_idle_session_and_long_query_are_holders_but_no_leaks(start_pooler, gate):
    pooler = start_pooler(pool_mode="session", default_pool_size=2, leak_detection_threshold=SHORT)
    idle, busy, _ = (pooler.connect(application_name=name) for name in ["idle", "busy", "without a server"])
    idle.query(TELLING)
    busy.send(query(f"BEGIN; {gate.sql}"))
    gate.await_arrivals()
    wait_until(lambda: int(pooler.row("HOLDERS", application_name="busy")["held_ms"]) > 3000 * SHORT)
    rows = pooler.console(WATCHER).query("SHOW HOLDERS").records
    assert [(row["application_name"], row["state"], row["statement"]) for row in rows] == [
        ("idle", "idle", "SELECT ?, ?"),
        ("busy", "active", "BEGIN; SELECT ? FROM pg_advisory_xact_lock_shared(?)")]
    assert pooler.show("LEAKS") == [] and LEAK not in pooler.log


def test_threshold_of_zero_turns_it_off(start_pooler):
    pooler = start_pooler(leak_detection_threshold=0)
    client = pooler.connect()
    client.begin()
    wait_until(lambda: int(pooler.row("HOLDERS")["idle_ms"]) > 200)
    assert pooler.show("LEAKS") == [] and LEAK not in pooler.log


def test_wait_timeout_names_the_longest_holders(start_pooler):
    pooler = start_pooler(default_pool_size=4)
    waiter, *holders = (pooler.connect(application_name=f"app{number}") for number in range(5))
    for holder in holders:
        holder.query(f"BEGIN; {TELLING}")
    pooler.reload(query_wait_timeout=0.1)
    waiter.send(query("SELECT 1"))
    assert waiter.fatal().message == "query_wait_timeout"
    pooler.await_log("longest holders")
    (line,) = lines(pooler, "longest holders")
    assert f"query_wait_timeout in pool {pooler.dbname}/{USER}" in line
    assert 0 < line.find("app1") < line.find("app2") < line.find("app3") and "app4" not in line
    assert f":{holders[0].port} backend {holders[0].backend_pid()} " in line
    assert "BEGIN; SELECT ?, ?" in line and "hunter2" not in pooler.log


def test_long_statement_is_cut_between_characters(pooler):
    client = pooler.connect()
    client.begin()
    for padding in range(3):
        client.query(f"SELECT 1 AS a{'a' * padding}" + ", 1 AS ".join(["", *["\u8868" * 20] * 100]))
        shown = pooler.row("HOLDERS")["statement"]
        assert "\u8868" in shown and "\\x" not in shown
