"""SHOW STATEMENTS"""

import pytest

from harness.crowd import ITEMS, Crowd, item_reads, read_item
from harness.waiting import in_parallel, wait_for_value
from harness.wire import COPY_DONE, SYNC, ask, bind, close, copy_data, execute, parse, query, statement

MODES = pytest.mark.parametrize("mode", ["transaction", "session"])
SLEEP = "SELECT pg_sleep(?)"


def calls(pooler, **wanted):
    return {row["statement"]: int(row["calls"]) for row in pooler.show("STATEMENTS", **wanted)}


def figures(pooler, text):
    row = pooler.row("STATEMENTS", statement=text)
    return {name: int(value) for name, value in row.items() if value.isdigit()}


@MODES
def test_every_way_to_run_a_statement_is_one_call(start_pooler, mode):
    pooler = start_pooler(pool_mode=mode, default_pool_size=4, databases={"other": {}})
    clients = pooler.clients(4)

    def work(client):
        client.query("SELECT 1 AS n", "select 'hunter2'  as N -- hunter2")
        client.exchange(ask("SELECT 3 AS n", True)).check()
        client.prepare("s", "SELECT $1 AS n")
        client.prepare("unused", "SELECT 1 AS unused")
        client.exchange(bind("s", "hunter2"), execute(), bind("s", "5"), execute(), SYNC).check()
        client.exchange(close("s"), parse("s", "SELECT 1 AS m"), bind("s"), execute(), SYNC).check()
        client.query("BEGIN", "SELECT 6 AS n", "COMMIT")

    in_parallel(work, clients)
    pooler.connect(database="other").query("SELECT 7 AS n")
    assert calls(pooler, database=pooler.dbname) == {"SELECT ? AS n": 24, "SELECT ? AS m": 4, "BEGIN": 4,
                                                     "COMMIT": 4}
    assert calls(pooler, database="other") == {"SELECT ? AS n": 1}


@MODES
def test_time_goes_to_the_request_that_took_it(start_pooler, memo, mode):
    pooler = start_pooler(pool_mode=mode)
    client = pooler.connect()
    client.query("BEGIN")
    client.exchange(statement("COPY memo FROM STDIN"), SYNC, until="G")
    client.exchange(copy_data(b"1\n"), COPY_DONE, SYNC).check()
    client.exchange(parse("", "SELECT 1 AS never"), SYNC, query("SELECT 1 AS quick"),
                    query("SELECT pg_sleep(0.3)"), statement("SELECT pg_sleep(0.2) AS a"),
                    statement("SELECT 1 AS b"), SYNC, count=4)
    slow, a, b = (figures(pooler, text) for text in [SLEEP, f"{SLEEP} AS a", "SELECT ? AS b"])
    assert slow["time_us"] == slow["avg_us"] == slow["max_us"]
    # A reply that is read late moves time to the request before it, so only sums have a lower bound.
    times = [int(row["time_us"]) for row in pooler.show("STATEMENTS")]
    assert sum(times) >= 500_000 and times == sorted(times, reverse=True)
    assert a["time_us"] == b["time_us"]
    assert "SELECT ? AS never" not in calls(pooler) and calls(pooler)["COPY memo FROM STDIN"] == 1


def test_wait_is_told_from_time(pooler):
    holder, waiter = pooler.clients(2)
    holder.begin()
    pooler.enqueue(waiter, query("SELECT 1 AS late"))
    holder.query("SELECT pg_sleep(0.2)", "COMMIT")
    waiter.read_until().check()
    assert figures(pooler, "SELECT ? AS late")["wait_us"] >= 200_000
    assert figures(pooler, SLEEP)["time_us"] >= 200_000 and figures(pooler, SLEEP)["wait_us"] == 0


def test_statement_that_times_out_counts(start_pooler):
    pooler = start_pooler()
    client = pooler.connect()
    assert client.works()
    pooler.reload(query_timeout=0.3)
    client.send(query("SELECT pg_sleep(60)"))
    client.fatal()
    assert figures(pooler, SLEEP)["time_us"] > 0


def test_riders_count(start_pooler, db):
    db.query(ITEMS)
    pooler = start_pooler()
    crowd, text = Crowd(pooler), read_item("?")
    requests = item_reads(crowd.clients(4))
    for _ in crowd.attempts():
        crowd.qualify(requests)
        before = figures(pooler, text)
        crowd.rush(requests)
        after = figures(pooler, text)
        assert after["calls"] == before["calls"] + 4 and after["wait_us"] > before["wait_us"]
        if after["rides"] == before["rides"] + 4:
            break


def test_verdicts(pooler, memo):
    client = pooler.connect()
    verdicts = {"SELECT n FROM memo": "read", "DELETE FROM memo": "write", "RESET work_mem": "stateful",
                "SELECT setseed(random())": "opaque"}
    wait_for_value(lambda: client.query(*verdicts) and {row["statement"]: row["verdict"]
                                                        for row in pooler.show("STATEMENTS")}, verdicts)
    pooler.reload(pool_mode="session")
    pooler.connect().query("SELECT n AS m FROM memo")
    assert pooler.row("STATEMENTS", statement="SELECT n AS m FROM memo")["verdict"] == "unproven"


@MODES
def test_no_literal_is_shown(start_pooler, mode):
    pooler = start_pooler(pool_mode=mode, verbose=2)
    client = pooler.connect(client_encoding="SJIS")
    for sql in ["ALTER ROLE nobody PASSWORD 'hunter2'", "ALTER ROLE nobody PASSWORD hunter2",
                "SELECT 'hunter2", b"SELECT E'\x95\x5c-' AS \x95\x5c, ' hunter2 ' AS b", "DO $x$ hunter2 $x$",
                f"SELECT length('{'hunter2 ' * 100_000}')"]:
        client.attempt(sql)
    client.query("SET standard_conforming_strings = off")
    client.attempt(r"SELECT 1 AS c, 'a\' hunter2 ' AS d")
    shown = calls(pooler)
    assert len(shown) == 8 and "SELECT ? AS \ufffd, ? AS b" in shown
    assert "hunter2" not in str(shown) + pooler.log


def test_heavy_statement_and_a_holders_last_outlast_a_flood(start_pooler):
    pooler = start_pooler(pool_mode="session", default_pool_size=2)
    holder, client = pooler.clients(2)
    holder.query("BEGIN", "SELECT 1 AS forgotten")
    client.query(*["SELECT pg_sleep(0.05)"] * 3)
    for first in range(0, 10_000, 500):
        client.exchange(*(query(f"SELECT 1 AS c{n}") for n in range(first, first + 500)), count=500)
    shown = calls(pooler)
    assert len(shown) == 1000 and shown[SLEEP] == 3
    assert pooler.row("HOLDERS", port=holder.port)["statement"] == "SELECT ? AS forgotten"
