"""PAUSE, RESUME, RECONNECT and WAIT_CLOSE."""

import signal

import pytest

from harness.waiting import repeating, wait_until
from harness.wire import query


def start_command(pooler, command):
    """Sends a command that has to wait, and returns its console."""
    console = pooler.console()
    console.send(query(command))
    pooler.await_log("command issued")
    assert not console.has_input(within=0.05)
    return console


@pytest.mark.parametrize("scoped", [False, True], ids=["everything", "one database"])
def test_pause_waits_for_transactions_then_queues_clients(pooler, db, scoped):
    argument = f" {db.dbname}" if scoped else ""
    a, b = pooler.clients(2)
    a.query("SET work_mem = '9MB'")
    a.begin()
    console = start_command(pooler, "PAUSE" + argument)
    pooler.enqueue(b, query("SELECT 1"))
    assert a.works()
    a.query("COMMIT")
    assert console.read_until().tags == ["PAUSE"]
    db.await_backends(0)
    assert not b.has_input()
    assert pooler.admin("RESUME" + argument).tags == ["RESUME"]
    assert b.read_until().value == "1"
    assert a.setting("work_mem") == "9MB"


def test_pause_of_one_database_spares_others_and_outlasts_a_reload_and_a_bare_resume(start_pooler, db):
    pooler = start_pooler(databases={"other": {}})
    client = pooler.connect()
    pooler.admin(f'PAUSE "{db.dbname}"')
    assert pooler.serves(database="other")
    for command in ["RELOAD", "PAUSE", "RESUME"]:
        pooler.admin(command)
    assert [pooler.row("DATABASES", name=name)["paused"] for name in [db.dbname, "other"]] == ["1", "0"]
    pooler.enqueue(client, query("SELECT 1"))
    pooler.admin(f"RESUME {db.dbname}")
    assert client.read_until().value == "1"


def test_second_pause_is_an_error(pooler):
    pooler.admin("PAUSE")
    assert "already suspended/paused" in pooler.console().attempt("PAUSE").error.message


def test_pause_that_is_overtaken_by_a_resume_says_so(pooler):
    client, console = pooler.connect(), pooler.console()
    client.begin()
    console.send(query("PAUSE"))
    pooler.await_log("PAUSE command issued")
    pooler.admin("RESUME")
    assert console.read_until().tags == []
    assert client.query("COMMIT").tags == ["COMMIT"] and client.works()


def test_cancelling_a_pause_undoes_it(start_pooler):
    pooler = start_pooler(default_pool_size=2)
    a, b = pooler.clients(2)
    a.begin()
    start_command(pooler, "PAUSE").cancel()
    assert b.works()


def test_pause_goes_on_when_its_console_leaves(pooler, db):
    a, b = pooler.clients(2)
    a.begin()
    start_command(pooler, "PAUSE").vanish()
    a.query("COMMIT")
    db.await_backends(0)
    pooler.enqueue(b, query("SELECT 1"))


def test_query_wait_timeout_runs_during_a_pause(pooler):
    client = pooler.connect()
    pooler.reload(query_wait_timeout=0.1)
    pooler.admin("PAUSE")
    client.send(query("SELECT 1"))
    assert client.fatal().sqlstate == "53300"


def test_sigusr1_pauses_and_sigusr2_resumes(pooler, db):
    client = pooler.connect()
    for number, line in [(signal.SIGUSR2, "got SIGUSR2, but not paused/suspended"),
                         (signal.SIGUSR1, "got SIGUSR1, pausing all activity"),
                         (signal.SIGUSR1, "got SIGUSR1, but already paused/suspended")]:
        pooler.signal(number)
        pooler.await_log(line)
    db.await_backends(0)
    pooler.enqueue(client, query("SELECT 1"))
    pooler.signal(signal.SIGUSR2)
    pooler.await_log("got SIGUSR2, continuing from PAUSE")
    assert client.read_until().value == "1"


def test_server_can_move_during_a_pause_without_a_client_noticing(start_pooler, start_relay, memo):
    relay = start_relay()
    pooler = start_pooler(entry=relay.entry, default_pool_size=2)
    acknowledged = []

    def writer(client):
        return lambda: acknowledged.append(client.query("BEGIN", "INSERT INTO memo VALUES (1)", "COMMIT"))

    with repeating(*map(writer, pooler.clients(4))):
        for _ in range(3):
            so_far = len(acknowledged)
            wait_until(lambda: len(acknowledged) > so_far + 10)
            pooler.admin("PAUSE")
            relay.stop()
            relay = start_relay()
            pooler.reload(entry=relay.entry)
            pooler.admin("RESUME")
    assert len(memo()) == len(acknowledged)


def test_reconnect_closes_idle_servers_now_and_busy_ones_when_released(start_pooler, db):
    pooler = start_pooler(default_pool_size=2, databases={"other": {}})
    busy, idle, elsewhere = *pooler.clients(2), pooler.connect(database="other")
    busy_pid, idle_pid, other_pid = busy.begin(), idle.backend_pid(), elsewhere.backend_pid()
    assert pooler.admin(f"RECONNECT {db.dbname}").tags == ["RECONNECT"]
    wait_until(lambda: idle_pid not in db.backends())
    assert pooler.row("SERVERS", remote_pid=busy_pid)["close_needed"] == "1"
    assert busy.backend_pid() == busy_pid
    busy.query("COMMIT")
    assert busy.backend_pid() != busy_pid
    assert other_pid in db.backends()


def test_wait_close_returns_when_the_last_obsolete_server_is_gone(pooler):
    client = pooler.connect()
    client.begin()
    assert pooler.admin("WAIT_CLOSE").tags == ["WAIT_CLOSE"]
    pooler.reconnect()
    console = start_command(pooler, "WAIT_CLOSE")
    client.query("COMMIT")
    assert console.read_until().tags == ["WAIT_CLOSE"]


def test_session_keeps_its_obsolete_server(start_pooler):
    pooler = start_pooler(pool_mode="session")
    client = pooler.connect()
    pid = client.backend_pid()
    pooler.reconnect()
    assert client.backend_pid() == client.backend_pid() == pid


def test_server_fast_close_ends_a_session_after_its_transaction(start_pooler):
    pooler = start_pooler(pool_mode="session", server_fast_close=1)
    client = pooler.connect()
    client.begin()
    pooler.reconnect()
    assert client.query("COMMIT").tags == ["COMMIT"]
    assert "database configuration changed" in client.fatal().message
