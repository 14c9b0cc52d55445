"""The three ways to stop, by signal and from the console."""

import itertools
import signal
import threading
from functools import partial

import pytest

from harness.certificates import Authority
from harness.endpoint import USER
from harness.system import is_listening
from harness.waiting import repeating, wait_until
from harness.wire import query

FOR_CLIENTS = pytest.mark.parametrize("how", [signal.SIGTERM, "SHUTDOWN WAIT_FOR_CLIENTS"],
                                      ids=["TERM", "console"])
FOR_SERVERS = pytest.mark.parametrize("how", [signal.SIGINT, "SHUTDOWN WAIT_FOR_SERVERS"],
                                      ids=["INT", "console"])


def begin_shutdown(pooler, how):
    if isinstance(how, str):
        assert pooler.admin(how).tags == ["SHUTDOWN"]
    else:
        pooler.signal(how)
    wait_until(lambda: not is_listening(pooler.host, pooler.port), "the TCP listener to close")


@FOR_CLIENTS
def test_waiting_for_clients_serves_them_to_the_end(pooler, how):
    a, b = pooler.clients(2)
    begin_shutdown(pooler, how)
    error = pooler.refusal(host=pooler.directory)
    assert error.sqlstate in ("57P01", "57P03") and "pooler is shutting down" in error.message
    pooler.reconnect()
    assert a.works()
    a.close()
    assert b.works()
    b.close()
    pooler.await_exit()
    assert "client connections dropped, exiting" in pooler.log


@FOR_SERVERS
def test_waiting_for_servers_lets_only_open_transactions_finish(pooler, memo, how):
    busy, waiting, late, idle = pooler.clients(4)
    busy.query("BEGIN", "INSERT INTO memo VALUES (1)")
    pooler.enqueue(waiting, query("INSERT INTO memo VALUES (2)"))
    begin_shutdown(pooler, how)
    late.send(query("INSERT INTO memo VALUES (3)"))
    for client in [waiting, late]:
        error = client.fatal()
        assert error.sqlstate == "57P01" and "server shutting down" in error.message
    assert busy.query("COMMIT").tags == ["COMMIT"]
    assert idle.fatal().sqlstate == "57P01"
    pooler.await_exit()
    assert "server connections dropped, exiting" in pooler.log
    assert memo() == [1]


def test_last_reply_is_delivered_before_the_exit(pooler, gate):
    client = pooler.connect()
    client.send(query(f"{gate.sql}; SELECT repeat('x', 8000000)"))
    gate.await_arrivals()
    begin_shutdown(pooler, signal.SIGINT)
    gate.open()
    assert [len(value) for value in client.read_until().column] == [7, 8_000_000]
    pooler.await_exit()


@pytest.mark.parametrize("number, line", [
    (signal.SIGTERM, "got SIGTERM, shutting down, waiting for all clients disconnect"),
    (signal.SIGINT, "got SIGINT, shutting down, waiting for all servers connections to be released"),
    (signal.SIGQUIT, "got SIGQUIT, fast exit"),
], ids=["TERM", "INT", "QUIT"])
def test_pooler_without_clients_exits_at_once(pooler, db, number, line):
    assert pooler.serves()
    pooler.signal(number)
    pooler.await_exit()
    assert line in pooler.log
    db.await_backends(0)


@pytest.mark.parametrize("first", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
@pytest.mark.parametrize("second", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_second_signal_exits_at_once(pooler, first, second):
    client = pooler.connect()
    client.begin()
    begin_shutdown(pooler, first)
    pooler.signal(second)
    pooler.await_exit()
    assert f"got {second.name} while shutting down, fast exit" in pooler.log
    assert client.read_to_end().sqlstates in ([], ["57P01"])


def test_shutdown_cannot_be_resumed(pooler):
    client = pooler.connect()
    client.begin()
    begin_shutdown(pooler, signal.SIGINT)
    assert "pooler is shutting down" in pooler.console().attempt("RESUME").error.message
    pooler.signal(signal.SIGUSR2)
    pooler.await_log("got SIGUSR2 while shutting down, ignoring")


@pytest.mark.parametrize("how", ["QUIT", "SHUTDOWN"])
def test_immediate_exit_with_connections_in_every_state(pooler, gate, how):
    running, waiting, listening = pooler.clients(3)
    listening.query("LISTEN bell")
    running.prepare("q", "SELECT 1")
    gate.block(running)
    pooler.enqueue(waiting, query("SELECT 1"))
    logging_in, pausing = pooler.open(), pooler.console()
    logging_in.send(b"\0\0")
    pausing.send(query("PAUSE"))
    if how == "QUIT":
        pooler.signal(signal.SIGQUIT)
    else:
        console = pooler.console()
        console.send(query("SHUTDOWN"))
        assert console.read_to_end().tags == []
    pooler.await_exit()
    assert not (pooler.directory / f".s.PGSQL.{pooler.port}").exists()


def test_signals_during_a_suspension(pooler):
    client, console = pooler.connect(), pooler.console()
    console.query("SUSPEND")
    client.send(query("SELECT 1"))
    pooler.signal(signal.SIGUSR1)
    pooler.await_log("got SIGUSR1, but already paused/suspended")
    pooler.signal(signal.SIGHUP)
    pooler.await_log("got SIGHUP, re-reading config")
    assert console.query("SHOW VERSION") and not client.has_input()
    pooler.signal(signal.SIGUSR2)
    assert client.read_until().value == "1"
    pooler.await_log("got SIGUSR2, continuing from SUSPEND")


@pytest.mark.parametrize("number, status", [(signal.SIGTERM, 1), (signal.SIGINT, 1), (signal.SIGQUIT, 0)],
                         ids=["TERM", "INT", "QUIT"])
def test_suspended_pooler_exits_at_once(start_pooler, number, status):
    pooler = start_pooler(pidfile="pooler.pid")
    client, console = pooler.connect(), pooler.console()
    client.begin()
    console.query("SUSPEND")
    pooler.signal(number)
    pooler.await_exit(status)
    assert ("FATAL suspend was in progress, going down immediately" in pooler.log) == (status == 1)
    assert not (pooler.directory / "pooler.pid").exists()


def test_shared_port_loses_no_client_that_has_yet_to_speak(start_pooler):
    pooler = start_pooler(so_reuseport=1)
    client = pooler.open()
    pooler.signal(signal.SIGTERM)
    pooler.await_log("got SIGTERM")
    assert client.login(USER, database=pooler.dbname).works()
    client.close()
    pooler.await_exit()


def test_replacing_the_process_under_load(start_pooler, cleanup, memo):
    authority = Authority(cleanup)
    tls = authority.context()
    settings = {"so_reuseport": 1, "default_pool_size": 5, **authority.issue().for_clients("allow")}
    old = start_pooler(**settings)
    idlers = [old.connect(), old.connect(tls=tls)]
    numbers, acknowledged, dialling = itertools.count(), [], threading.Lock()

    def visit(encrypted):
        # Only net.ipv4.tcp_migrate_req saves a TCP handshake in the very moment in which a listener closes.
        with dialling:
            client = old.open()
        with (client.start_tls(tls) if encrypted else client).login(USER, database=old.dbname):
            for number in itertools.islice(numbers, 3):
                client.query("BEGIN", f"INSERT INTO memo VALUES ({number})", "COMMIT")
                acknowledged.append(number)

    def await_traffic():
        goal = len(acknowledged) + 100
        wait_until(lambda: len(acknowledged) > goal, "more inserts")

    with repeating(*(partial(visit, index % 2 == 0) for index in range(20))):
        await_traffic()
        start_pooler(listen_port=old.port, **settings)
        await_traffic()
        with dialling:
            old.signal(signal.SIGTERM)
            old.await_log("got SIGTERM")
        # Unlike SHOW POOLS, this has the clients that are still logging in.
        wait_until(lambda: len(old.show("SOCKETS", type="C")) == len(idlers) + 1, "the visitors to leave")
        await_traffic()
        assert all(idler.works() for idler in idlers)
        old.signal(signal.SIGINT)
        assert [idler.fatal().sqlstate for idler in idlers] == ["57P01"] * 2
        old.await_exit()
        await_traffic()
    assert memo() == sorted(acknowledged)
