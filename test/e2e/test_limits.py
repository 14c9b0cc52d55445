"""The limits of docs/limits.md on clients and servers, with the pooler's memory and CPU time capped."""

import re
import resource
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import cache, wire
from harness.certificates import Authority
from harness.endpoint import SUPERUSER, USER
from harness.system import LOOPBACK, run_as_account
from harness.waiting import wait_for_value
from harness.wire import COPY_DONE, SYNC, bind, copy_data, execute, message, parse, query, startup, statement

MB = 1 << 20
CPU_SECONDS = 10
# RLIMIT_DATA counts whole what is set aside on demand and hardly touched: stacks, and the tables of verdicts.
RESERVED = 128 * MB
STRANGERS = 1000  # beyond max_client_conn


@pytest.fixture
def start_capped(start_pooler, cleanup):
    """`start_capped(megabytes, **changes)` gives a pooler that may grow by no more. A sanitizer needs its own
    memory and time, so under one nothing is capped."""
    def start(megabytes, **changes):
        pooler = start_pooler(**changes)
        if before := pooler.peak_memory():
            data = int(re.search(r"VmData:\s*(\d+) kB", pooler.proc("status").read_text())[1]) * 1024
            run_as_account("prlimit", f"--pid={pooler.process.pid}", f"--cpu={CPU_SECONDS}",
                           f"--data={data + RESERVED + megabytes * MB}", check=True)

            @cleanup.callback
            def check_growth():
                assert pooler.peak_memory() - before < megabytes * MB

        return pooler

    return start


@pytest.fixture
def many_files(cleanup):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limits[1] < 2 * STRANGERS:
        pytest.skip("too few descriptors are allowed")
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    cleanup.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)


def many(pooler, count, few):
    """Bulk is there to exceed a cap, so without one `few` are enough."""
    return count if pooler.peak_memory() else few


def exchange_large(client, *messages, count=1):
    """Reads while it writes."""
    with ThreadPoolExecutor() as threads:
        threads.submit(client.send, *messages)
        return client.read_until(count=count)


def assert_ends_with(client, text):
    error = client.read_to_end().error
    assert (error.severity, error.sqlstate) == ("FATAL", "54000") and text in error.message


# Before login

def test_startup_packet(start_capped):
    pooler = start_capped(24)
    parameters = {"user": USER, "database": pooler.dbname, **{f"a.b{n}": n for n in range(800)}, "a.rest": ""}
    room = 10_000 - len(startup(parameters))
    client, past = pooler.open(), pooler.open()
    client.send(startup(parameters | {"a.rest": "x" * room}))
    assert client.finish_login(USER).setting("a.b799") == "799"
    past.send(startup(parameters | {"a.rest": "x" * (room + 1)})[:8])
    assert past.fatal().sqlstate == "08P01"


def test_password_message(start_capped):
    pooler = start_capped(8, auth_type="plain")
    for size, sent, sqlstate in [(65_535, None, "28P01"), (65_536, 5, "08P01")]:
        client = pooler.open()
        client.exchange(startup({"user": USER, "database": pooler.dbname}), until="R")
        client.send(message("p", b"x" * (size - 6) + b"\0")[:sent])
        assert client.fatal().sqlstate == sqlstate


def test_oldest_connection_that_has_not_logged_in_gives_way(many_files, start_capped):
    clients = 24  # so that the workers' shares are equal
    pooler = start_capped(32, auth_type="md5", max_client_conn=clients, listen_backlog=2 * STRANGERS)
    console, bystander = pooler.console(), pooler.connect()
    strangers = [pooler.open(pooler.directory) for _ in range(clients + STRANGERS)]
    strangers[0].exchange(startup({"user": USER, "database": "pgbouncer"}), until="R")
    for stranger in strangers[1:]:
        stranger.send(wire.int32(10_000) + bytes(9_995))
    wait_for_value(lambda: len(console.query("SHOW SOCKETS").rows) >= len(strangers) + 2, True)
    assert not any(stranger.has_input() for stranger in strangers)

    assert pooler.serves() and bystander.works()
    assert strangers[0].fatal().sqlstate == "53300"
    assert not any(stranger.has_input() for stranger in strangers[1:])


def test_pools_for_made_up_databases(many_files, start_capped, cleanup):
    silent = cleanup.enter_context(socket.create_server((LOOPBACK, 0), backlog=2 * STRANGERS))
    clients, nowhere = 10, {"host": LOOPBACK, "port": silent.getsockname()[1], "dbname": None}
    pooler = start_capped(32, auth_type="md5", auth_user=SUPERUSER, max_client_conn=clients,
                          server_connect_timeout=0, secrets={"ant": None}, databases={"*": nowhere})

    def knock(database):
        client = pooler.open()
        client.send(startup({"user": "nobody", "database": database}))
        client.socket.shutdown(socket.SHUT_WR)
        return client.read_to_end().sqlstates

    assert not any(knock(f"made_up_{n}") for n in range(clients + STRANGERS))
    assert knock("one_more") == ["53300"]
    assert pooler.serves()
    assert pooler.serves("ant")  # who has to be looked up


def test_unused_databases_go_early_when_there_are_very_many(start_capped):
    pooler = start_capped(48, databases={"*": {"dbname": None}})
    console, client, most = pooler.console(), pooler.connect(), 10_000
    commands = [query(f"ENABLE made_up_{n}") for n in range(most + 50)]
    exchange_large(console, *commands, count=len(commands)).check()
    wait_for_value(lambda: pooler.log.count("dropping database"), 51)
    assert dict(console.query("SHOW LISTS").rows)["databases"] == str(most + 1)  # with the console
    assert client.works()


# A session's state

@pytest.mark.parametrize("sql, text", [
    (f"SELECT set_config('a.b', repeat('x', {MB}), false) IS NULL", "settings take more than 1 MB"),
    (f"SELECT set_config('a.b', repeat('x', {17 * MB}), false) IS NULL", "exceeds 32 MB"),
    ("SELECT " + ", ".join(f"set_config('a.b{n}', repeat('x', {MB}), false) IS NULL" for n in range(17)),
     "too large to follow"),
], ids=["just past", "one huge", "many large"])
def test_settings(start_capped, sql, text):
    client, other = start_capped(64).clients(2)
    other.query(f"SELECT set_config('a.b', repeat('y', {MB - 100}), false) IS NULL")
    client.send(query(sql))
    assert_ends_with(client, text)
    assert other.value("SELECT length(current_setting('a.b'))") == str(MB - 100)


def test_names_of_settings_in_one_transaction(start_capped):
    pooler = start_capped(32)
    client, other = pooler.clients(2)
    long_name = "a." + "x" * 30_000

    def set_all(names):
        return b"".join([parse("", "SELECT set_config($1, 'on', false)"),
                         *(bind("", name) + execute() for name in names), SYNC])

    exchange_large(client, set_all([long_name] * many(pooler, 1200, 80))).check()
    assert other.setting(long_name) == "" and client.setting(long_name) == "on"
    client.send(set_all(f"a.n{n}.{long_name}" for n in range(80)))
    assert_ends_with(client, "too large to follow")
    assert other.setting(f"a.n0.{long_name}") == ""


def test_channels(start_capped):
    client, other = start_capped(48).clients(2)
    client.send(query("".join(f'LISTEN "{n:<63}";' for n in range(MB // 63))))
    assert_ends_with(client, "channels take more than 1 MB")
    assert other.value("SELECT count(*) FROM pg_listening_channels()") == "0"


def test_listener_that_does_not_read(start_capped, db):
    pooler = start_capped(48)
    listener, other = pooler.clients(2, host=pooler.directory)
    listener.query("LISTEN news")

    def notify(count):
        db.query(f"SELECT pg_notify('news', rpad(n::text, 7900)) FROM generate_series(1, {count}) n")

    notify(1000)
    assert other.works() and len(listener.await_notifications(1000)) == 1000
    notify(1200)
    pooler.await_log("too many unread notifications")
    assert other.works()


# Pipelines

def test_long_statements_whose_replies_the_server_holds_back(start_capped):
    pooler = start_capped(32)
    client, count = pooler.connect(), many(pooler, 48, 10)
    requests = [statement(f"SELECT {n} -- {'x' * MB}") for n in range(count)]
    assert client.exchange(*requests, SYNC).column == [str(n) for n in range(count)]


def test_messages_that_get_no_reply(start_capped):
    client = start_capped(12).connect()
    assert client.exchange(parse("", "BEGIN"), COPY_DONE * 600_000, SYNC).kinds == "1Z"


def test_syncs_during_copy(start_capped, memo):
    client, other = start_capped(24).clients(2)
    client.exchange(query("COPY memo FROM STDIN"), until="G")
    assert client.exchange(SYNC * 65_535, copy_data("1\n"), COPY_DONE).tags == ["COPY 1"]
    client.exchange(query("COPY memo FROM STDIN"), until="G")
    client.send(copy_data("2\n"), SYNC * 65_536)
    assert_ends_with(client, "too many Sync messages")
    assert other.works() and memo() == [1]


def test_resets_in_one_query(start_capped):
    client = start_capped(24).connect(**{"a.b": "x" * (8192 - len("a.b") - 2)})
    assert client.query("RESET ALL;" * 128).tags == ["RESET"] * 128
    assert [client.sqlstate("RESET ALL;" * count) for count in [129, 50_000]] == ["54000"] * 2
    assert client.setting("a.b").startswith("xxx")


def test_pipeline_of_resets_that_each_take_many_statements_to_undo(start_capped, gate):
    pooler = start_capped(64)
    client = pooler.connect(host=pooler.directory, **{f"a.b{n}": "x" for n in range(1000)})
    gate.block(client)
    client.send(query("RESET ALL") * many(pooler, 4000, 10))
    assert pooler.show("CLIENTS", database=pooler.dbname)
    client.vanish()
    assert pooler.serves()


def test_portals_that_wait_to_be_run(start_capped):
    client = start_capped(48).connect()
    client.prepare("short", "RESET work_mem")
    client.prepare("long", f"RESET work_mem -- {'x' * MB}")
    for name, most in [("short", 1000), ("long", 16)]:
        reply = client.exchange(*(bind(name, portal=f"p{n}") for n in range(2000)), SYNC)
        assert (reply.kinds, reply.sqlstates) == ("2" * most + "EZ", ["54000"])
    assert client.works()


def test_short_messages_that_stand_for_a_long_statement(start_capped):
    """The server skips them after the error, so only the pooler could spend time on them."""
    pooler = start_capped(48)
    client, count = pooler.connect(), many(pooler, 50_000, 3)
    client.prepare("q", f"SELECT set_config('a.b', 'c', false) -- {'x' * MB}")
    assert client.sqlstate("SELECT 1/0;" + "EXECUTE q;" * count) == "22012"
    runs = (bind("q") + execute()) * count
    assert client.exchange(statement("SELECT 1/0"), runs, SYNC).sqlstates == ["22012"]


def test_query_that_trickles(start_capped):
    pooler = start_capped(48)
    client, other = pooler.clients(2)
    request = query(f"SELECT 'whole' -- {'x' * many(pooler, 8 * MB, MB // 4)}")
    client.send_split(request[:-1], range(0, len(request) - 1, 1000))
    assert other.works()
    assert client.exchange(request[-1:]).value == "whole"


@pytest.mark.parametrize("transport", ["unix", "tls"])
def test_clients_that_flood_and_never_read(start_capped, cleanup, db, transport):
    ca = Authority(cleanup)
    pooler = start_capped(24, default_pool_size=3, tcp_socket_buffer=1 << 16, **ca.issue().for_clients())
    pooler.tls = ca.context()
    way = {"host": pooler.directory} if transport == "unix" else {}
    other, cached = pooler.connect(), cache.HINT + "SELECT repeat('x', 15000)"
    cache.warm(pooler, other, cached)
    console = {"user": "watcher", "database": "pgbouncer"}
    read = "SELECT repeat('x', 999)"
    floods = [({}, SYNC), ({}, wire.close("absent")), ({}, query(cached)), ({}, query(read)),
              ({}, statement(read)), (console, query("SHOW CONFIG")), (console, SYNC)]

    def flood(login, request):
        client = pooler.connect(**way, **login)
        client.socket.settimeout(0.2)
        with pytest.raises(TimeoutError):
            for _ in range(256):
                client.send(request * (MB // 4 // len(request)))
        return client

    with ThreadPoolExecutor(len(floods)) as threads:
        stuck = list(threads.map(flood, *zip(*floods)))
    assert other.works() and pooler.serves()
    assert len(pooler.show("CLIENTS")) >= len(stuck)


# Servers

@pytest.mark.parametrize("at_login", [True, False])
def test_parameters_that_a_server_reports(start_capped, relay, at_login):
    pooler = start_capped(24, entry=relay.entry, server_login_retry=0.01)

    def add_before(kind, count):
        more = b"".join(message("S", wire.cstring(f"a.b{n}") + wire.cstring("on")) for n in range(count))
        relay.to_client.rewrite = lambda link, item: more + bytes(item) if item.kind == kind else item

    add_before("K" if at_login else "I", 200)
    client = pooler.connect()
    client.query("")
    assert client.parameters["a.b199"] == "on"
    add_before("K" if at_login else "I", 10_000)
    if at_login:
        pooler.reconnect()
    client.send(query(""))
    pooler.await_log("the server reports too many parameters")
    add_before("", 0)
    wait_for_value(pooler.serves, True)
