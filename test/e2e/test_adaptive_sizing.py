"""pool_sizing = adaptive. How well it searches is for the unit test's models and the benchmark."""

from functools import partial

import pytest

from harness.crowd import BEHIND, ITEMS, places, read_item, sharing_counts, values
from harness.endpoint import USER
from harness.takeover import upgrade
from harness.waiting import repeating, wait_for_value, wait_until
from harness.wire import query

LIMIT = 24
# Each transaction looks at all the others, and takes longer for each that it finds.
CONTENDED = """CREATE FUNCTION contend() RETURNS void LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock_shared(7);
    SELECT pg_sleep(0.002 + 0.0002 * count(*) ^ 2) FROM pg_locks
    WHERE objid = 7 AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
$$"""


def sizing(pooler, database=None):
    return pooler.row("SIZING", database=database or pooler.dbname, user=USER)


def shrink(pooler, clients, to=6):
    """Returns the size, which stays while the clients are idle."""
    with repeating(*(partial(client.query, "SELECT contend()") for client in clients)):
        wait_until(lambda: int(sizing(pooler)["size"]) <= to, "the pool to shrink")
    pooler.await_pool(sv_active=0, sv_tested=0)
    return int(sizing(pooler)["size"])


@pytest.fixture
def start_adaptive(start_pooler, db):
    db.query(CONTENDED)
    return lambda **changes: start_pooler(default_pool_size=LIMIT, pool_sizing="adaptive", **changes)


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


def test_shrinks_to_its_minimum_without_closing_connections(start_adaptive, db):
    pooler = start_adaptive(min_pool_size=6)
    clients = pooler.clients(LIMIT)
    for client in clients:
        client.begin()
    backends = set(db.backends())
    for client in clients:
        client.query("COMMIT")
    assert shrink(pooler, clients) == 6
    assert set(db.backends()) == backends
    assert "size is now 6" in pooler.log

    pooler.reload(pool_sizing="fixed")
    wait_for_value(lambda: sizing(pooler)["in_force"], str(LIMIT))


def test_transactions_that_wait_for_the_queue_are_not_deadlocked(start_adaptive, db):
    """The holder of a lock needs a second connection, and all before it in the queue want that lock."""
    pooler = start_adaptive()
    clients = pooler.clients(LIMIT)
    size = shrink(pooler, clients)
    holder, helper, *blocked = clients
    holder.query("BEGIN", "SELECT pg_advisory_xact_lock(1)")
    for client in blocked:
        client.send(query("SELECT pg_advisory_xact_lock(1)"))
    assert len(blocked) > size
    db.await_backends(len(blocked), "wait_event = 'advisory'")
    assert helper.value("SELECT 1") == "1"
    holder.query("COMMIT")
    for client in blocked:
        client.read_until().check()


def test_a_stall_does_not_grow_it_past_the_configured_size(start_adaptive, db):
    pooler = start_adaptive()
    *clients, late = pooler.clients(LIMIT + 1)
    shrink(pooler, clients)
    for client in clients:
        client.begin()
    pooler.enqueue(late, query("SELECT 1"))
    assert not late.has_input(within=0.5)
    assert len(db.backends()) == LIMIT
    clients[0].query("COMMIT")
    assert late.read_until().value == "1"


def test_pins_and_the_reserve_come_on_top_of_the_size(start_adaptive):
    pooler = start_adaptive(min_pool_size=4)
    pinned = pooler.clients(8)
    for client in pinned:
        client.query("SELECT pg_advisory_lock_shared(1)")
    clients = pooler.clients(LIMIT)
    with repeating(*(partial(client.query, "SELECT contend()") for client in clients)):
        wait_until(lambda: sizing(pooler)["in_force"] == "4", "the pool to shrink")
        pooler.await_pool(sv_active=8 + 4, cl_waiting=LIMIT - 4)
        wait_until(lambda: "would not help" in pooler.row("ADVICE", database=pooler.dbname)["advice"])
        pooler.reload(reserve_pool_size=2, reserve_pool_timeout=0.001)
        pooler.await_pool(sv_active=8 + 4 + 2)


def test_reads_share_a_shrunken_pool_and_it_survives_a_takeover(start_adaptive, db, cleanup):
    db.query(ITEMS)
    pooler = start_adaptive()
    clients = pooler.clients(LIMIT)
    shrink(pooler, clients)
    console = pooler.console()

    def read_items():
        for number, client in enumerate(clients):
            client.send(query(read_item(number)))
        assert values(client.read_until() for client in clients) == places(clients)

    wait_until(lambda: read_items() or sharing_counts(console)[BEHIND] > 0, "a ride")
    with repeating(read_items):
        successor = upgrade(cleanup, pooler)
    read_items()
    assert sizing(successor)["pool_sizing"] == "adaptive" and len(db.backends()) <= LIMIT
