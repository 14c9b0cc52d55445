"""Pool sizes, shared limits, client limits and the queue."""

import time
from collections import Counter
from functools import partial

import pytest

from harness.endpoint import OTHER_USERS, USER
from harness.waiting import repeating, wait_until
from harness.wire import query


def hold_servers(pooler, count, **login):
    clients = pooler.clients(count, **login)
    assert len({client.begin() for client in clients}) == count
    return clients


@pytest.mark.parametrize("changes", [
    {"default_pool_size": 3},
    {"entry": {"pool_size": 3}},
    {"entry": {"pool_size": 5}, "users": {USER: {"pool_size": 3}}},
    {"default_pool_size": 9, "max_db_connections": 3},
    {"default_pool_size": 9, "entry": {"max_db_connections": 3}},
    {"default_pool_size": 9, "max_user_connections": 3},
    {"default_pool_size": 9, "users": {USER: {"max_user_connections": 3}}},
], ids=str)
def test_client_past_the_limit_waits(start_pooler, db, changes):
    pooler = start_pooler(**changes)
    holders = hold_servers(pooler, 3)
    late = pooler.connect()
    pooler.enqueue(late, query("SELECT 1"))
    assert not late.has_input(within=0.05)
    assert len(db.backends()) == 3
    holders[1].query("COMMIT")
    assert late.read_until().value == "1"


def test_pool_size_of_zero_is_no_limit(start_pooler, db):
    holders = hold_servers(start_pooler(default_pool_size=0), 25)
    assert len(db.backends()) >= len(holders)


def test_queue_is_first_come_first_served(pooler, db):
    db.query("CREATE SEQUENCE turn")
    holder, *waiters = pooler.clients(9)
    holder.begin()
    waiters.reverse()
    for position, waiter in enumerate(waiters, 1):
        pooler.enqueue(waiter, query("SELECT nextval('turn')"), position=position)
    holder.query("COMMIT")
    assert [int(waiter.read_until().value) for waiter in waiters] == [*range(1, 9)]


def test_client_that_leaves_the_queue_is_forgotten(pooler, memo):
    holder, quitter, stayer = pooler.clients(3)
    holder.begin()
    pooler.enqueue(quitter, query("INSERT INTO memo VALUES (1)"))
    pooler.enqueue(stayer, query("INSERT INTO memo VALUES (2)"), position=2)
    quitter.vanish(reset=True)
    pooler.await_pool(cl_waiting=1)
    holder.query("COMMIT")
    stayer.read_until().check()
    assert memo() == [2]


def test_login_needs_no_free_server(pooler):
    holder = pooler.connect()
    holder.begin()
    assert pooler.connect().parameters == holder.parameters


SHARED_LIMITS = pytest.mark.parametrize("limit, other", [
    ("max_db_connections", {"user": "ant"}), ("max_user_connections", {"database": "alias"}),
], ids=["database", "user"])


@SHARED_LIMITS
def test_idle_server_of_another_pool_gives_way(start_pooler, db, limit, other):
    pooler = start_pooler(default_pool_size=2, databases={"alias": {}}, **{limit: 2})
    idle, busy = hold_servers(pooler, 2)
    idle_pid = idle.backend_pid()
    idle.query("COMMIT")
    assert pooler.serves(**other)
    pooler.await_log("closing because: evicted")
    wait_until(lambda: idle_pid not in db.backends())
    assert busy.query("COMMIT").tags == ["COMMIT"]
    assert idle.works()


@SHARED_LIMITS
def test_released_server_gives_way_to_a_waiter_of_another_pool(start_pooler, limit, other):
    pooler = start_pooler(databases={"alias": {}}, **{limit: 1})
    waiter = pooler.connect(**other)
    (holder,) = hold_servers(pooler, 1)
    waiter.send(query("SELECT 1"))
    pooler.await_pool(cl_waiting=1, **other)
    holder.query("COMMIT")
    assert waiter.read_until().value == "1"


def test_overload_is_shared_fairly_between_pools(start_pooler, db):
    pooler = start_pooler(max_db_connections=4, default_pool_size=4)
    served = []

    def work(user, client):
        client.query("SELECT pg_sleep(0.02)")
        served.append(user)

    def watch():
        assert len(db.backends("wait_event = 'PgSleep'")) <= 4
        assert int(pooler.row("DATABASES", name=db.dbname)["current_connections"]) <= 4
        pools = pooler.show("POOLS", database=db.dbname)
        assert all(int(row["cl_waiting"]) <= 12 and int(row["maxwait_us"]) < 1_000_000 for row in pools)
        waiting.append(sum(int(row["cl_waiting"]) for row in pools))
        time.sleep(0.05)
        return len(served) >= start + 300

    ants, moths, wasps = ([partial(work, user, client) for client in pooler.clients(12, user=user)]
                          for user in OTHER_USERS)
    waiting = []
    with repeating(*ants):
        wait_until(lambda: len(served) >= 24)
        with repeating(*moths, *wasps):
            start = len(served)
            wait_until(watch)
            shares = Counter(served[start:])
    assert min(shares[user] for user in OTHER_USERS) >= shares.total() / 5, shares
    assert max(waiting) > 12


@pytest.mark.parametrize("changes", [
    {"reserve_pool_size": 1}, {"entry": {"reserve_pool": 1}}, {"users": {USER: {"reserve_pool_size": 1}}},
], ids=str)
def test_reserve_opens_after_a_wait_and_has_its_own_limit(start_pooler, changes):
    pooler = start_pooler(reserve_pool_timeout=0.1, **changes)
    holders = hold_servers(pooler, 2)
    pooler.await_log("taking connection from reserve_pool")
    late = pooler.connect()
    pooler.enqueue(late, query("SELECT 1"))
    assert not late.has_input(within=0.3)
    holders[0].query("COMMIT")
    assert late.read_until().value == "1"


@pytest.mark.parametrize("changes", [
    {"reserve_pool_timeout": 600}, {"reserve_pool_timeout": 0},
    {"reserve_pool_timeout": 0.05, "max_db_connections": 1},
], ids=str)
def test_reserve_stays_shut(start_pooler, changes):
    pooler = start_pooler(reserve_pool_size=1, **changes)
    holder, late = pooler.clients(2)
    holder.begin()
    pooler.enqueue(late, query("SELECT 1"))
    assert not late.has_input(within=0.4)


@pytest.mark.parametrize("size, expected", [(5, 3), (2, 2)])
def test_min_pool_size_is_kept_within_the_pool_size(start_pooler, db, size, expected):
    pooler = start_pooler(default_pool_size=size, min_pool_size=3)
    assert db.backends() == []
    with pooler.connect():
        pooler.await_pool(sv_idle=expected, sv_login=0)
        db.terminate(db.backends()[0])
        db.await_backends(expected)


def test_min_pool_size_needs_no_client_with_a_forced_user(start_pooler):
    pooler = start_pooler(entry={"user": USER, "pool_size": 4, "min_pool_size": 2})
    pooler.await_pool(sv_idle=2, cl_active=0)


@pytest.mark.parametrize("changes, text, unaffected", [
    ({"max_client_conn": 2}, "no more connections allowed (max_client_conn)", None),
    ({"max_db_client_connections": 2}, "max_db_client_connections", {"database": "alias"}),
    ({"entry": {"max_db_client_connections": 2}}, "max_db_client_connections", {"database": "alias"}),
    ({"max_user_client_connections": 2}, "max_user_client_connections", {"user": "ant"}),
    ({"users": {USER: {"max_user_client_connections": 2}}}, "max_user_client_connections", {"user": "ant"}),
], ids=["global", "databases", "one database", "users", "one user"])
def test_client_limit(start_pooler, changes, text, unaffected):
    pooler = start_pooler(databases={"alias": {}}, **changes)
    a, b = pooler.clients(2)
    error = pooler.refusal()
    assert error.sqlstate == "53300" and text in error.message
    pooler.await_pool(cl_active=2)  # so the console is exempt
    assert unaffected is None or pooler.serves(**unaffected)
    assert a.works()
    b.vanish()
    wait_until(pooler.serves, "the place to be free again")


def test_failed_logins_use_up_no_places(start_pooler):
    pooler = start_pooler(auth_type="md5", max_client_conn=3, max_db_client_connections=3,
                          max_user_client_connections=3)
    for _ in range(10):
        wait_until(lambda: pooler.refusal(password="wrong").sqlstate == "28P01")
    wait_until(pooler.serves)
