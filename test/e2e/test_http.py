"""The HTTP server: listening, its limits, and the health checks."""

import ctypes
import os
import signal
from contextlib import contextmanager, suppress

import pytest

from harness.system import has_ipv6, is_listening
from harness.takeover import take_over, upgrade
from harness.waiting import in_parallel, repeating, wait_for_value, wait_until
from harness.web import Web
from harness.wire import query

MAX_CONNECTIONS = 64


@pytest.fixture
def pooler(start_pooler, web):
    return start_pooler(http_listen=web.listen)


def read_to_end(connection):
    data = b""
    with suppress(ConnectionResetError):
        while more := connection.recv(65536):
            data += more
    return data


@pytest.mark.parametrize("form, answers_elsewhere", [("{}", False), ("localhost:{}", False), ("*:{}", True)])
def test_forms_of_the_address(start_pooler, web, form, answers_elsewhere):
    start_pooler(http_listen=form.format(web.port))
    assert web.get("/healthz") == "ok\n"
    assert is_listening("127.0.0.2", web.port) == answers_elsewhere


@pytest.mark.skipif(not has_ipv6(), reason="no IPv6 here")
def test_ipv6(start_pooler, web):
    start_pooler(http_listen=f"[::1]:{web.port}")
    web.host = "::1"
    assert web.panels(web.log_in())


def test_bad_address_is_an_error_with_its_place(new_pooler):
    pooler = new_pooler()
    for text in ["localhost", ":9632", "::1:9632", "a:1, b:2", "http://a:1", "a:0", "a:65536", "a:1x", "a:"]:
        result = pooler.configure(http_listen=text).run("--check", pooler.ini_path)
        assert result.returncode == 1 and "cannot use http_listen: expected" in result.stdout, text
        assert pooler.ini_path.name in result.stdout


def test_port_in_use_stops_the_start(pooler, new_pooler, web):
    second = new_pooler(http_listen=web.listen)
    result = second.run(second.ini_path)
    assert result.returncode == 1 and "Address already in use" in result.stdout
    assert "failed to listen on http_listen" in result.stdout and not [*second.directory.glob(".s.PGSQL*")]


def test_paths_and_methods(pooler, web):
    for path in ["/", "/page.js", "/metrics", "/status", "/healthz", "/readyz"]:
        got, head, post = (web.request(path, method) for method in ["GET", "HEAD", "POST"])
        assert (got.status, head.status, head.text) == (200, 200, "") and got.text
        assert (post.status, post.headers["Allow"]) == (405, "GET, HEAD")
        assert got.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
        assert got.headers["X-Content-Type-Options"] == "nosniff"
    assert web.request("/login").status == 405
    assert {web.request(path).status for path in ["/nothing", "/../page.js", "/metrics/", "/%ff"]} == {404}


def test_one_connection_serves_many_requests(pooler, web):
    with web.open() as connection:
        pair = b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\nGET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"
        connection.sendall(pair * 3 + b"GET /status HTTP/1.0\r\n\r\n")
        assert read_to_end(connection).count(b" 200 OK\r\n") == 7


@pytest.mark.parametrize("request_text, status", [
    (b"POST /login HTTP/1.1\r\nHost: a\r\nContent-Length: 1000000000\r\n\r\n", b" 413 "),
    (b"GET /metrics HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n", b" 413 "),
    (b"GET / HTTP/1.1\r\nHost: a\r\nX: " + b"x" * 17000, b" 431 "),
    (b"GET /" + b"x" * 17000, b" 414 "),
    (b"\xff\xfe\n", b""),
], ids=["body", "chunks", "header", "path", "garbage"])
def test_bad_request_is_refused_at_once(pooler, web, request_text, status):
    with web.open() as connection:
        connection.sendall(request_text)
        answer = read_to_end(connection)
    assert status in answer[:20] and b" 200 " not in answer
    assert web.get("/healthz") and pooler.serves()


def test_slow_clients_give_way(pooler, web, cleanup):
    slow = [cleanup.enter_context(web.open()) for _ in range(MAX_CONNECTIONS + 10)]
    for connection in slow[20:]:
        connection.sendall(b"GET /metrics HTTP/1.1\r\nX")
    assert web.get("/healthz") and web.metrics().sum("ready") == 1
    assert [read_to_end(connection) for connection in slow[:10]] == [b""] * 10


def test_request_that_trickles_runs_out_of_time(start_pooler, web):
    def is_cut():
        try:
            connection.send(b"x")
        except ConnectionError:
            return True

    start_pooler(http_listen=web.listen, http_timeout=1)
    with web.open() as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nX: ")
        wait_until(is_cut)


def test_clients_that_leave_or_come_at_once(pooler, web):
    def scrape(_):
        with web.open() as connection:
            connection.sendall(b"GET /status HTTP/1.1\r\nHost: a\r\n\r\n")
        return web.metrics().sum("ready")

    assert in_parallel(scrape, range(15)) == [1] * 15


@contextmanager
def control_thread_stopped(pooler):
    """As a debugger does it, which leaves the other threads running."""
    seize, interrupt, detach = 0x4206, 0x4207, 17
    ptrace = ctypes.CDLL(None).ptrace
    if ptrace(seize, pooler.process.pid, None, None) != 0:
        pytest.skip("no tracing here")
    ptrace(interrupt, pooler.process.pid, None, None)
    os.waitpid(pooler.process.pid, 0)
    try:
        yield
    finally:
        ptrace(detach, pooler.process.pid, None, None)


def test_health_checks_answer_while_the_console_is_stuck(start_pooler, web):
    pooler = start_pooler(http_listen=web.listen, http_timeout=1)
    web.await_readiness("ready")
    console = pooler.console()
    with control_thread_stopped(pooler):
        console.send(query("SHOW VERSION"))
        wait_for_value(lambda: web.request("/metrics")[::2], (503, "no answer within http_timeout\n"))
        assert (web.get("/healthz"), web.get("/readyz")) == ("ok\n", "ready\n")
        assert not console.has_input()
    wait_until(lambda: web.request("/metrics").status == 200)


@pytest.mark.parametrize("command, state", [("PAUSE", "paused"), ("SUSPEND", "suspended")])
def test_not_ready_while_stopped(pooler, web, command, state):
    web.await_readiness("ready")
    console = pooler.console()
    console.query(command)
    web.await_readiness(state)
    assert web.get("/healthz") and web.metrics().sum("ready") == 0 and web.status()["state"] == state
    console.query("RESUME")
    web.await_readiness("ready")


def test_one_closed_database_leaves_the_others_ready(start_pooler, web, db):
    pooler = start_pooler(http_listen=web.listen, databases={"other": {}})
    pooler.admin("DISABLE other")
    web.await_readiness("the database is disabled", "?database=other")
    web.await_readiness("no such database", "?database=third")
    assert web.get("/readyz") == web.get(f"/readyz?database={db.dbname}") == "ready\n"
    pooler.admin(f"PAUSE {db.dbname}")
    web.await_readiness("no database can be used")
    web.await_readiness("the database is paused", f"?database={db.dbname}")


def test_not_ready_when_full_or_shutting_down(start_pooler, web):
    pooler = start_pooler(http_listen=web.listen, max_client_conn=2)
    first, second = pooler.clients(2)
    web.await_readiness("max_client_conn is reached")
    second.close()
    web.await_readiness("ready")
    pooler.signal(signal.SIGTERM)
    web.await_readiness("shutting down")
    assert web.get("/healthz") and first.works()


def test_process_that_shuts_down_leaves_a_shared_port(start_pooler, web):
    old = start_pooler(http_listen=web.listen, so_reuseport=1)
    client = old.connect()
    start_pooler(http_listen=web.listen, so_reuseport=1)
    old.signal(signal.SIGTERM)

    def only_the_new_one_answers():
        with suppress(ConnectionError):
            return all(web.request("/readyz").status == 200 for _ in range(30))

    old.await_log("got SIGTERM")
    wait_until(only_the_new_one_answers)
    assert client.works()


def test_old_process_that_shuts_down_leaves_the_socket_to_the_new_one(start_pooler, web, cleanup):
    old = start_pooler(http_listen=web.listen, so_reuseport=1)
    busy = old.connect()
    busy.begin()
    new = take_over(cleanup, old)
    old.signal(signal.SIGTERM)
    old.await_log("got SIGTERM")
    busy.close()
    old.await_exit()
    assert web.get("/readyz") == "ready\n" and new.serves()


def test_takeover_refuses_no_request(pooler, web, cleanup):
    kept_alive, silent = web.connection(), cleanup.enter_context(web.open())
    kept_alive.request("GET", "/healthz")
    assert kept_alive.getresponse().read() == b"ok\n"
    client = pooler.connect()
    with repeating(lambda: web.get("/readyz"), web.metrics):
        new = upgrade(cleanup, pooler)
    assert read_to_end(kept_alive.sock) == read_to_end(silent) == b""
    assert client.works() and web.metrics().sum("clients") == 1 and web.panels(web.log_in())

    other = Web(cleanup)
    upgrade(cleanup, new, http_listen=other.listen)
    assert other.get("/healthz") and not is_listening(web.host, web.port)


def test_old_process_answers_again_if_the_new_one_dies(pooler, web, cleanup):
    busy = pooler.connect()
    busy.begin()
    new = take_over(cleanup, pooler)
    wait_until(lambda: all(web.metrics().sum("queries_total") in [None, 0] for _ in range(10)))
    new.signal(signal.SIGKILL)
    new.await_exit(-signal.SIGKILL)
    assert web.metrics().sum("queries_total") > 0
