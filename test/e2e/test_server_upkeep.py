"""The life of a server connection: connect_query, resets, checks and the garbage collector."""

import pytest

from harness.waiting import wait_until


def fill(pooler, count):
    """Opens that many server connections and releases them in order. Returns the clients and the pids."""
    clients = pooler.clients(count)
    pids = [client.begin() for client in clients]
    for released, client in enumerate(clients, 1):
        client.query("COMMIT")
        pooler.await_pool(sv_active=count - released)
    return clients, pids


def test_connect_query_runs_once_for_each_server_connection(start_pooler, memo):
    pooler = start_pooler(entry={"connect_query": "INSERT INTO memo VALUES (pg_backend_pid())"})
    a, b = pooler.clients(2)
    first = a.backend_pid()
    assert b.works() and memo() == [first]
    pooler.reconnect()
    second = b.backend_pid()
    assert memo() == sorted([first, second])


@pytest.mark.parametrize("mode", ["transaction", "statement"])
def test_settings_of_connect_query_survive_changes_of_owner(start_pooler, mode):
    setup = "SET work_mem = '7MB'; SET TimeZone = 'Asia/Tokyo'; SET shop.tier = 'base'; SET ROLE auditor"
    a, b = start_pooler(pool_mode=mode, entry={"connect_query": setup}).clients(2)
    view = ("SELECT current_setting('work_mem'), current_setting('TimeZone'), current_setting('shop.tier'), "
            "current_user")
    for meddling in ["SELECT 1", "DO $$ BEGIN END $$", "SET work_mem = '9MB'", "SET shop.tier = 'gold'",
                     "SET TimeZone = 'UTC'", "SET ROLE NONE", "RESET ALL", "DISCARD ALL"]:
        a.query(meddling)
        assert b.query(view).rows == [("7MB", "Asia/Tokyo", "base", "auditor")], meddling
    assert b.parameters["TimeZone"] == "Asia/Tokyo"


def test_clients_own_setting_beats_connect_query(start_pooler):
    pooler = start_pooler(entry={"connect_query": "SET work_mem = '7MB'"})
    a, b = pooler.connect(options="-c work_mem=9MB"), pooler.connect()
    assert [client.setting("work_mem") for client in [a, b, a]] == ["9MB", "7MB", "9MB"]


def test_failing_connect_query_is_logged_and_ignored(start_pooler):
    pooler = start_pooler(entry={"connect_query": "SELECT 1/0"})
    assert pooler.serves()
    pooler.await_log("division by zero")


def test_default_reset_query_cleans_up_after_a_session(start_pooler):
    pooler = start_pooler(pool_mode="session")
    with pooler.connect() as a:
        pid = a.backend_pid()
        a.query("SET work_mem = '9MB'", "PREPARE p AS SELECT 1", "LISTEN bell", "SELECT pg_advisory_lock(1)")
        a.prepare("named", "SELECT 1")
    b = pooler.connect()
    assert b.backend_pid() == pid
    assert b.setting("work_mem") == "4MB"
    assert b.query("SELECT pg_listening_channels()").rows == []
    assert b.value("SELECT pg_advisory_unlock(1)") == "f"
    b.query("PREPARE p AS SELECT 2")
    b.prepare("named", "SELECT 2")
    assert b.run("named").value == "2"


def test_empty_reset_query_leaves_a_session_as_it_was(start_pooler):
    pooler = start_pooler(pool_mode="session", server_reset_query="")
    with pooler.connect() as a:
        a.query("CREATE TEMP TABLE scratch AS SELECT 8 AS n")
    assert pooler.connect().value("SELECT n FROM scratch") == "8"


@pytest.mark.parametrize("mode, always, runs", [
    ("session", 0, range(1, 2)), ("transaction", 0, range(0, 1)), ("transaction", 1, range(3, 100)),
])
def test_when_the_reset_query_runs(start_pooler, memo, mode, always, runs):
    pooler = start_pooler(pool_mode=mode, server_reset_query="INSERT INTO memo VALUES (1)",
                          server_reset_query_always=always)
    with pooler.connect() as a:
        a.query("SELECT 1", "SELECT 2", "SELECT 3")
    assert int(pooler.connect().value("SELECT count(*) FROM memo")) in runs


def test_reset_query_in_transaction_mode_does_not_lose_the_clients_state(start_pooler):
    client = start_pooler(server_reset_query_always=1).connect(application_name="till")
    client.prepare("q", "SELECT current_setting('application_name')")
    assert [client.run("q").value for _ in range(3)] == ["till"] * 3


def test_server_is_closed_when_its_reset_query_fails(start_pooler):
    pooler = start_pooler(pool_mode="session", server_reset_query="SELECT 1/0")
    with pooler.connect() as a:
        pid = a.backend_pid()
    assert pooler.connect().backend_pid() != pid


@pytest.mark.parametrize("delay, checked", [(0, True), (600, False)])
def test_check_query_runs_after_its_delay(start_pooler, relay, delay, checked):
    pooler = start_pooler(entry=relay.entry, server_check_query="SELECT 'checkup'", server_check_delay=delay)
    client = pooler.connect()
    for _ in range(3):
        assert client.query("SELECT 1").kinds == "TDCZ"
        pooler.await_pool(sv_active=0)
    assert (relay.count_sent("checkup") > 0) == checked


def test_server_that_fails_its_check_is_replaced_unseen(start_pooler, relay):
    pooler = start_pooler(entry=relay.entry, server_check_query="SELECT 'checkup'", server_check_delay=0)
    client = pooler.connect()
    pid = client.backend_pid()

    def die_when_checked(link, item):
        if link is relay.links[0] and b"checkup" in item.body:
            link.cut()
        return item

    relay.to_server.rewrite = die_when_checked
    wait_until(lambda: client.backend_pid() != pid)


@pytest.mark.parametrize("round_robin, distinct", [(0, 1), (1, 3)])
def test_order_of_reuse(start_pooler, round_robin, distinct):
    # With more workers, each prefers the connections that it already has.
    pooler = start_pooler(default_pool_size=3, server_round_robin=round_robin, workers=1)
    (client, *_), _ = fill(pooler, 3)
    wait_until(lambda: len({client.backend_pid() for _ in range(6)}) == distinct)


def test_idle_servers_are_closed_but_not_a_busy_one(start_pooler, db):
    pooler = start_pooler(default_pool_size=3, server_idle_timeout=0.2)
    busy = pooler.connect()
    pid = busy.begin()
    assert pooler.serves()
    wait_until(lambda: db.backends() == [pid])
    pooler.await_log("closing because: server idle timeout")
    assert busy.query("COMMIT").tags == ["COMMIT"]
    db.await_backends(0)
    assert busy.works()


def test_idle_timeout_stops_at_min_pool_size(start_pooler, db):
    pooler = start_pooler(default_pool_size=4, min_pool_size=2, server_idle_timeout=0.1)
    clients, pids = fill(pooler, 4)
    db.await_backends(2)
    assert not clients[0].has_input(within=0.5)
    survivors = db.backends()
    assert len(survivors) == 2 and set(survivors) < set(pids)


@pytest.mark.parametrize("changes", [{"server_lifetime": 0.2}, {"entry": {"server_lifetime": 0.2}}], ids=str)
def test_lifetime_retires_a_server_but_never_under_a_client(start_pooler, db, changes):
    pooler = start_pooler(default_pool_size=2, **changes)
    busy, other = pooler.clients(2)
    old = busy.begin()
    younger = other.backend_pid()
    wait_until(lambda: younger not in db.backends())
    pooler.await_log("closing because: server lifetime over")
    assert busy.backend_pid() == old
    busy.query("COMMIT")
    wait_until(lambda: old not in db.backends())
    assert busy.works()


def test_lifetime_ends_under_constant_load(start_pooler):
    client = start_pooler(server_lifetime=0.1).connect()
    pids = set()
    wait_until(lambda: pids.add(client.backend_pid()) or len(pids) == 3)


def test_lifetime_of_zero_uses_each_server_once(start_pooler):
    client = start_pooler(server_lifetime=0).connect()
    client.query("SET work_mem = '9MB'")
    assert len({client.backend_pid() for _ in range(4)}) == 4
    assert client.setting("work_mem") == "9MB"


def test_login_is_not_the_one_use_of_a_server(start_pooler):
    pooler = start_pooler(server_lifetime=0, pool_mode="session")
    assert pooler.connect(application_name="new").works()
    assert pooler.log.count("new connection to server") == 1


def test_unused_fallback_database_is_forgotten(start_pooler):
    pooler = start_pooler(databases={"*": {}}, autodb_idle_timeout=0.2, server_idle_timeout=0.1)
    stayer = pooler.connect(database="kept")
    assert pooler.serves(database="passing")
    wait_until(lambda: not pooler.show("DATABASES", name="passing"))
    assert pooler.show("POOLS", database="passing") == []
    assert stayer.works()
    assert pooler.serves(database="passing")
