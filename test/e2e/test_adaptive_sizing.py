"""pool_sizing = adaptive. How well it searches is for the unit test's models and the benchmark."""

from functools import partial

import pytest

from harness.crowd import BEHIND, ITEMS, places, read_item, sharing_counts, values
from harness.endpoint import USER
from harness.takeover import upgrade
from harness.waiting import repeating, wait_for_value, wait_until
from harness.wire import query

LIMIT = 24
LEAST = 12
# A transaction takes far longer for each that runs beyond LEAST, which no busy machine can drown out.
CONTENDED = f"""CREATE FUNCTION contend() RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock_shared(7);
    SELECT pg_sleep(0.02 + 0.015 * greatest(count(*) - {LEAST}, 0)) FROM pg_locks
    WHERE objid = 7 AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
$$"""


def sizing(pooler, database=None):
    return pooler.row("SIZING", database=database or pooler.dbname, user=USER)


def shrink(pooler, clients):
    """The size stays while the clients are idle."""
    with repeating(*(partial(client.query, "SELECT contend()") for client in clients)):
        wait_until(lambda: sizing(pooler)["size"] == str(LEAST), "the pool to shrink")
    pooler.await_pool(sv_active=0, sv_tested=0)


@pytest.fixture
def pooler(start_pooler, db):
    db.query(CONTENDED)
    return start_pooler(default_pool_size=LIMIT, min_pool_size=LEAST, pool_sizing="adaptive")


def test_setting_is_global_and_per_database_and_reloads(start_pooler):
    pooler = start_pooler(default_pool_size=5, pool_sizing="adaptive", databases={
        "steady": {"pool_sizing": "fixed"}, "sessions": {"pool_mode": "session"}})
    names = [pooler.dbname, "steady", "sessions"]
    for name in names:
        pooler.connect(database=name).query("SELECT 1")
    assert [sizing(pooler, name)["pool_sizing"] for name in names] == ["adaptive", "fixed", "fixed"]
    assert "session mode" in sizing(pooler, "sessions")["reason"]
    assert {sizing(pooler, name)["in_force"] for name in names} == {"5"}
    pooler.reload(pool_sizing="fixed", databases={"steady": {"pool_sizing": "adaptive"}})
    assert [sizing(pooler, name)["pool_sizing"] for name in names] == ["fixed", "adaptive", "fixed"]


def test_shrinks_to_its_minimum_without_closing_connections(pooler, db):
    clients = pooler.clients(LIMIT)
    for client in clients:
        client.begin()
    backends = set(db.backends())
    for client in clients:
        client.query("COMMIT")
    shrink(pooler, clients)
    assert set(db.backends()) == backends
    assert f"size is now {LEAST}" in pooler.log

    pooler.reload(pool_sizing="fixed")
    wait_for_value(lambda: sizing(pooler)["in_force"], str(LIMIT))


def test_transactions_that_wait_for_the_queue_are_not_deadlocked(pooler, db):
    """The holder of a lock needs a second connection, and all before it in the queue want that lock."""
    clients = pooler.clients(LIMIT)
    shrink(pooler, clients)
    holder, helper, *blocked = clients
    holder.query("BEGIN", "SELECT pg_advisory_xact_lock(1)")
    for client in blocked:
        client.send(query("SELECT pg_advisory_xact_lock(1)"))
    db.await_backends(len(blocked), "wait_event = 'advisory'")
    assert helper.value("SELECT 1") == "1"
    holder.query("COMMIT")
    for client in blocked:
        client.read_until().check()


def test_a_stall_does_not_grow_it_past_the_configured_size(pooler, db):
    *clients, late = pooler.clients(LIMIT + 1)
    shrink(pooler, clients)
    for client in clients:
        client.begin()
    pooler.enqueue(late, query("SELECT 1"))
    assert not late.has_input(within=0.5)
    assert len(db.backends()) == LIMIT
    clients[0].query("COMMIT")
    assert late.read_until().value == "1"


def test_pins_and_the_reserve_come_on_top_of_the_size(pooler):
    pinned = pooler.clients(2)
    for client in pinned:
        client.query("SELECT pg_advisory_lock_shared(1)")
    clients = pooler.clients(LIMIT)
    with repeating(*(partial(client.query, "SELECT contend()") for client in clients)):
        wait_until(lambda: sizing(pooler)["size"] == str(LEAST), "the pool to shrink")
        pooler.await_pool(sv_active=2 + LEAST, cl_waiting=LIMIT - LEAST)
        wait_until(lambda: "would not help" in pooler.row("ADVICE", database=pooler.dbname)["advice"])
        pooler.reload(reserve_pool_size=3, reserve_pool_timeout=0.001)
        pooler.await_pool(sv_active=2 + LEAST + 3)


def test_reads_share_a_shrunken_pool_and_it_survives_a_takeover(pooler, db, cleanup):
    db.query(ITEMS)
    clients = pooler.clients(LIMIT)
    shrink(pooler, clients)
    console = pooler.console()

    def read_items():
        for number, client in enumerate(clients):
            client.send(query(read_item(number)))
        assert values(client.read_until() for client in clients) == places(clients)

    holders = pooler.clients(LEAST - 1)
    for holder in holders:
        holder.begin()
    wait_until(lambda: read_items() or sharing_counts(console)[BEHIND] > 0, "a ride")
    for holder in holders:
        holder.query("COMMIT")
    with repeating(read_items):
        successor = upgrade(cleanup, pooler)
    read_items()
    assert sizing(successor)["pool_sizing"] == "adaptive" and len(db.backends()) <= LIMIT
