"""Instances divide one connection_budget."""

import signal
from contextlib import ExitStack, contextmanager

import pytest

from harness.cluster import BARE_MONITOR, Cluster
from harness.endpoint import USER
from harness.takeover import upgrade
from harness.waiting import repeating, wait_for_value, wait_until
from harness.wire import query

BUDGET = 6
SETTINGS = {"monitor_user": BARE_MONITOR, "monitor_interval": 0.02, "monitor_timeout": 60,
            "connection_budget": BUDGET, "default_pool_size": 20}


@pytest.fixture(scope="module")
def cluster(installation):
    with ExitStack() as owner:
        yield Cluster(owner, installation)


@pytest.fixture
def shop(cluster):
    wait_for_value(lambda: cluster.primary.monitors(BARE_MONITOR), [])
    return cluster.primary.create_database()


@pytest.fixture
def start_instance(start_pooler, shop):
    return lambda **changes: start_pooler(database=shop, **SETTINGS | changes)


def await_shares(instances, *expected):
    def read():
        rows = [instance.show("HOSTS")[0] for instance in instances]
        return sorted((str(row["allowance"]), str(row["instances"])) for row in rows)

    wait_for_value(read, sorted((str(share), str(len(expected))) for share in expected))


@contextmanager
def pressed(pooler, clients=BUDGET + 2):
    """More clients than the budget run transactions for as long as the block does."""
    def work(client):
        return lambda: client.query("BEGIN", "SELECT pg_sleep(0.02)", "COMMIT")

    with repeating(*map(work, pooler.clients(clients))):
        yield


@contextmanager
def kept_within(shop, budget=BUDGET):
    """The server turns down any connection too many, and logs that."""
    server = shop.server
    server.admin.query(f"ALTER DATABASE {shop.dbname} CONNECTION LIMIT {budget}")
    yield
    assert f'too many connections for database "{shop.dbname}"' not in server.log_path.read_text()


def test_the_budget_limits_all_pools_of_a_host_together(start_instance, shop):
    pooler = start_instance(connection_budget=2, databases={"alias": {}})
    first, second = pooler.connect(), pooler.connect("ant", database="alias")
    late = pooler.connect()
    first.begin()
    second.begin()
    pooler.enqueue(late, query("SELECT 1"))
    assert len(shop.backends()) == 2
    assert [(row["connections"], row["allowance"]) for row in pooler.show("HOSTS")] == [("2", "2")] * 2
    second.query("COMMIT")
    assert late.read_until().value == "1"


@pytest.mark.parametrize("listed", [False, True], ids=["plain entry", "cluster"])
def test_advice_counts_no_more_than_the_budget(start_instance, cluster, listed):
    pooler = start_instance(entry=cluster.entry(monitor_user=None) if listed else {}, default_pool_size=500)
    assert pooler.serves() and pooler.serves("ant")
    (row,) = [row for row in pooler.show("ADVICE") if row["server"]]
    assert row["finding"] == "fits the server" and f"can open {BUDGET} connections" in row["advice"]


def test_a_share_of_max_connections(start_instance):
    await_shares([start_instance(connection_budget="10%")], 15)


def test_instances_rebalance_as_they_come_go_and_crash(start_instance, shop):
    with kept_within(shop):
        first = start_instance()
        with pressed(first):
            shop.await_backends(BUDGET)
            second = start_instance()
            with pressed(second):
                await_shares([first, second], 3, 3)
                third, fourth = start_instance(), start_instance()
                with pressed(third), pressed(fourth):
                    await_shares([first, second, third, fourth], 2, 2, 1, 1)
                fourth.stop()
                await_shares([first, second, third], 2, 2, 2)
                third.signal(signal.SIGKILL)
                third.await_exit(-signal.SIGKILL)
                await_shares([first, second], 3, 3)
                shop.await_backends(BUDGET)


def test_a_newcomer_waits_for_transactions_that_hold_the_budget(start_instance, shop):
    with kept_within(shop, 2):
        first = start_instance(connection_budget=2)
        holders = first.clients(2)
        for holder in holders:
            holder.begin()
        second = start_instance(connection_budget=2)
        await_shares([first, second], 1, 0)
        assert all(holder.works() for holder in holders)
        holders[0].query("COMMIT")
        assert second.connect().works()
        await_shares([first, second], 1, 1)


def test_the_least_budget_counts_and_follows_reloads(start_instance):
    first, second = start_instance(), start_instance(connection_budget=4)
    await_shares([first, second], 2, 2)
    second.reload(connection_budget=10)
    await_shares([first, second], 3, 3)
    second.reload(connection_budget=None, monitor_user=None)
    await_shares([first], BUDGET)


def test_a_client_cannot_claim_the_budget_by_its_application_name(start_instance, shop):
    with shop.connect(application_name=f"pgcarpool monitor {1:016x} 1/1"):
        await_shares([start_instance()], BUDGET)


def test_each_host_of_a_cluster_has_the_budget(start_instance, cluster):
    entry = cluster.entry(monitor_user=None, connection_budget=4)
    first = start_instance(entry=entry, connection_budget=None)
    second = start_instance(entry=cluster.entry(monitor_user=None), connection_budget=None)

    def await_allowances(*expected):
        wait_for_value(lambda: [row["allowance"] for each in (first, second) for row in each.show("HOSTS")],
                       list(expected))

    await_allowances("4", "4", None, None)
    second.reload(entry=entry)
    await_allowances("2", "2", "2", "2")
    second.reload(entry={"connection_budget": None})
    await_allowances("4", "4", None, None)


def test_a_monitor_that_reconnects_keeps_its_share(start_instance, shop):
    first, second = start_instance(), start_instance()
    await_shares([first, second], 3, 3)
    client = first.connect()
    backend = client.backend_pid()
    before = set(shop.server.monitors(BARE_MONITOR))
    shop.server.admin.query(*(f"SELECT pg_terminate_backend({pid})" for pid in before))
    wait_until(lambda: len(set(shop.server.monitors(BARE_MONITOR)) - before) == 2)
    await_shares([first, second], 3, 3)
    assert client.backend_pid() == backend


def test_shares_come_back_after_a_restart_of_the_server(start_pooler, cleanup, installation):
    lone = Cluster(cleanup, installation, replicas=0)
    instances = [start_pooler(database=lone.database, **SETTINGS) for _ in range(2)]
    await_shares(instances, 3, 3)
    client = instances[0].connect()
    lone.primary.stop()
    wait_for_value(lambda: instances[0].show("HOSTS")[0]["role"], "down")
    lone.primary.start()
    await_shares(instances, 3, 3)
    assert client.works()


@pytest.mark.parametrize("as_cluster", [False, True], ids=["plain", "cluster"])
def test_the_two_processes_of_a_takeover_are_one_instance(start_instance, shop, cluster, cleanup, as_cluster):
    entry = cluster.entry(monitor_user=None) if as_cluster else {}
    with kept_within(shop):
        old, other = start_instance(entry=entry), start_instance(entry=entry)
        with pressed(old), pressed(other):
            await_shares([old, other], 3, 3)
            shop.await_backends(BUDGET)
            logged = len(other.log)
            new = upgrade(cleanup, old)
            await_shares([new, other], 3, 3)
            new.await_pool(user=USER, sv_active=3)
    assert "instances: 3" not in other.log[logged:]
