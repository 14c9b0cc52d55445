"""SHOW ADVICE."""

from functools import partial

import pytest

from harness.endpoint import OTHER_USERS, USER
from harness.pooler import WATCHER
from harness.waiting import repeating, wait_for_value
from harness.wire import query


def await_finding(pooler, finding, user=USER):
    """Returns the row."""
    row = {}

    def read():
        row.update(pooler.row("ADVICE", database=pooler.dbname, user=user))
        return row["finding"]

    wait_for_value(read, finding)
    return row


def server_advice(pooler):
    (row,) = [row for row in pooler.show("ADVICE") if row["server"]]
    return row


def slots(db):
    return int(db.value("SELECT sum(setting::int * CASE name WHEN 'max_connections' THEN 1 ELSE -1 END) "
                        "FROM pg_settings WHERE name ~ '^(max|(superuser_)?reserved)_connections$'"))


def test_little_traffic_then_a_size_that_fits(pooler):
    client = pooler.connect()
    client.query("SELECT 1")
    await_finding(pooler, "not enough traffic")
    for _ in range(100):
        client.query("SELECT 1")
    row = await_finding(pooler, "right size")
    assert row["setting"] is None and "clients hardly waited" in row["advice"]


@pytest.mark.parametrize("changes, setting", [
    ({"default_pool_size": 30}, "default_pool_size"),
    ({"entry": {"pool_size": 30}}, "the database's pool_size"),
    ({"entry": {"pool_size": 1}, "users": {USER: {"pool_size": 30}}}, "the user's pool_size"),
], ids=str)
def test_too_large_names_the_setting_in_force(start_pooler, changes, setting):
    pooler = start_pooler(**changes)
    client = pooler.connect()
    for _ in range(100):
        client.query("SELECT 1")
    row = await_finding(pooler, "too large")
    assert row["setting"] == setting and "of its 30 connections" in row["advice"]


def test_too_small(start_pooler):
    pooler = start_pooler(default_pool_size=2)
    with repeating(*(partial(client.query, "SELECT pg_sleep(0.1)") for client in pooler.clients(8))):
        row = await_finding(pooler, "too small")
    assert "Raise default_pool_size from 2 to 4" in row["advice"]
    assert pooler.show("ADVICE")[0]["finding"] == "too small", "the most pressing comes first"


@pytest.mark.parametrize("size, finding", [(4, "server is the bottleneck"), (30, "too large")])
def test_backends_that_wait_for_one_lock(start_pooler, size, finding):
    pooler = start_pooler(default_pool_size=size)
    sql = "SELECT pg_advisory_xact_lock(1), pg_sleep(0.01)"
    with repeating(*(partial(client.query, sql) for client in pooler.clients(14))):
        wait_for_value(lambda: "waited for locks" in await_finding(pooler, finding)["advice"], True)


@pytest.mark.parametrize("mode, sql, finding, setting", [
    ("transaction", "BEGIN; SELECT 1", "idle transactions", "idle_transaction_timeout"),
    ("transaction", "SELECT pg_advisory_lock_shared(1)", "pinned connections", "default_pool_size"),
    ("session", "SELECT 1", "idle sessions", "pool_mode"),
])
def test_held_up_by_idle_clients(start_pooler, mode, sql, finding, setting):
    pooler = start_pooler(default_pool_size=2, pool_mode=mode)
    *holders, late = pooler.clients(3)
    for holder in holders:
        holder.query(sql)
    pooler.enqueue(late, query("SELECT 1"))
    row = await_finding(pooler, finding)
    assert row["setting"] == setting and "2.0 of the 2 connections" in row["advice"]


def test_held_up_by_a_shared_limit(start_pooler, gate):
    pooler = start_pooler(default_pool_size=5, max_db_connections=1, max_user_connections=4)
    holder, late = pooler.clients(2)
    gate.block(holder)
    pooler.enqueue(late, query("SELECT 1"))
    assert await_finding(pooler, "shared limit")["setting"] == "max_db_connections"
    gate.open()


def test_held_up_by_a_server_that_takes_no_more(start_pooler, db, gate):
    pooler = start_pooler(default_pool_size=5)
    holder, late = pooler.clients(2)
    gate.block(holder)
    db.query(f"ALTER DATABASE {db.dbname} CONNECTION LIMIT 1")
    pooler.enqueue(late, query("SELECT 1"))
    assert "too many connections" in await_finding(pooler, "cannot connect")["advice"]
    gate.open()


def test_pools_together_against_the_server(start_pooler, db):
    room = slots(db)
    pooler = start_pooler(default_pool_size=room - 1, reserve_pool_size=1)
    pooler.connect().query("SELECT 1")
    row = server_advice(pooler)
    assert (row["server"], row["finding"]) == (f"{db.host}:{db.port}", "fits the server")
    assert f"The server takes {room} " in row["advice"] and "leaves 0" in row["advice"]

    pooler.connect(OTHER_USERS[0]).query("SELECT 1")
    row = server_advice(pooler)
    assert row["finding"] == "can exceed the server"
    assert f"the 2 pools in use can open {2 * room} connections" in row["advice"]
    assert pooler.console(WATCHER).query("SHOW ADVICE").records[0] == row

    pooler.reload(max_db_connections=room)
    assert server_advice(pooler)["finding"] == "fits the server"
    pooler.reload(max_db_connections=0, default_pool_size=0)
    assert "any number" in server_advice(pooler)["advice"]


def test_a_server_with_two_names_is_one(start_pooler, relay, db):
    pooler = start_pooler(databases={"detour": relay.entry}, default_pool_size=slots(db), pool_mode="session")
    pooler.connect().query("SELECT 1")
    pooler.connect(database="detour").query("SELECT 1")
    assert server_advice(pooler)["finding"] == "can exceed the server"
