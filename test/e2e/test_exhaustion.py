"""A pooler without memory or descriptors, or whose clock jumps. The limits are on its process alone."""

import os
import re
import signal
import time
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

import pytest

from harness.cache import HINT, figure, warm
from harness.certificates import Authority
from harness.endpoint import USER
from harness.logins import preloading
from harness.system import run_as_account, write_file
from harness.waiting import in_parallel, wait_until
from harness.wire import SYNC, ServerError, parse, query, startup

OUT_OF_MEMORY = "53200"
MEGABYTE = 1 << 20
YEAR = 365 * 24 * 3600


def set_limit(pooler, **limits):
    run_as_account("prlimit", f"--pid={pooler.process.pid}",
                   *(f"--{name}={value}:" for name, value in limits.items()), check=True)


def leave_room(pooler, limit, room):
    field = {"as": "VmSize", "data": "VmData"}[limit]
    used = int(re.search(field + r":\s*(\d+) kB", pooler.proc("status").read_text())[1]) * 1024
    set_limit(pooler, **{limit: used + room})


def await_service(pooler, **login):
    def serves():
        with suppress(ConnectionError):
            return pooler.serves(**login)

    wait_until(serves, "service to resume")


@pytest.fixture
def start_mortal(new_pooler):
    if new_pooler().is_sanitized:
        pytest.skip("a sanitizer ends the process when it is refused memory")
    return lambda **changes: new_pooler(**changes).start()


def last_error(client):
    """Of a client that the pooler has closed. A reset may take it away."""
    with suppress(ConnectionError):
        return client.fatal().sqlstate
    return OUT_OF_MEMORY


@pytest.mark.parametrize("limit", ["as", "data"])
def test_large_statements_cost_only_their_senders(start_mortal, limit):
    pooler = start_mortal()
    modest, senders = pooler.connect(), pooler.clients(40)
    assert modest.works()
    leave_room(pooler, limit, 20 * MEGABYTE)
    unfinished = query("SELECT 1 --" + "x" * 15 * MEGABYTE)[:-1]

    def send(client):
        with suppress(ConnectionError):
            client.send(unfinished)

    in_parallel(send, senders)
    pooler.await_log("pooler error: out of memory")
    assert last_error(wait_until(lambda: [each for each in senders if each.has_input()])[0]) == OUT_OF_MEMORY
    assert modest.works()
    for client in senders:
        client.vanish()
    await_service(pooler)


def test_hoarder_of_statements_is_shed_and_the_cache_emptied(start_mortal):
    pooler = start_mortal(max_prepared_statements=10)
    modest, hoarders = pooler.connect(), pooler.clients(3)
    modest.prepare("mine", "SELECT 7")
    warm(pooler, modest, HINT + "SELECT 1")
    leave_room(pooler, "data", 0)

    def hoard(client):
        with suppress(ConnectionError, ServerError):
            for number in range(500):
                text = f"SELECT {id(client)}, {number} --" + "x" * 100_000
                client.exchange(parse(f"s{number}", text), SYNC).check()

    in_parallel(hoard, hoarders)
    pooler.await_log("pooler error: out of memory")
    await_service(pooler)
    assert modest.run("mine").value == "7"
    assert figure(pooler, "entries") == 0


def test_what_starts_late_finds_memory(start_mortal, cleanup, web):
    """Threads for handshakes and for SCRAM, and OpenSSL's allocations."""
    authority = Authority(cleanup)
    pooler = start_mortal(auth_type="scram-sha-256", http_listen=web.listen,
                          **authority.issue().for_clients())
    leave_room(pooler, "as", 0)
    await_service(pooler, tls=authority.context())
    pooler.await_log("ERROR out of memory")
    pooler.await_log("memory is available again")
    assert web.get("/metrics")


def test_reload_without_memory_changes_nothing(start_mortal):
    pooler = start_mortal()
    console = pooler.console()
    pooler.configure(max_client_conn=77)
    write_file(pooler.auth_path, pooler.auth_path.read_text() + "; filler\n" * MEGABYTE)
    leave_room(pooler, "data", 10 * MEGABYTE)
    assert "not enough memory" in console.attempt("RELOAD").error.fields["D"]
    assert pooler.config("max_client_conn") == "100"
    set_limit(pooler, data="unlimited")
    pooler.admin("RELOAD")
    assert pooler.config("max_client_conn") == "77"


def wakeups_and_ticks(pooler):
    switches = [re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", (task / "status").read_text())[1]
                for task in pooler.proc("task").iterdir()]
    return sum(map(int, switches)), sum(map(int, pooler.proc("stat").read_text().split()[13:15]))


def test_everything_that_needs_a_descriptor_waits_or_fails_and_then_recovers(start_pooler, cleanup, web, db):
    pooler = start_pooler(http_listen=web.listen, default_pool_size=2, server_login_retry=0.1,
                          logfile="pooler.log")
    console, holder, waiter = pooler.console(), pooler.connect(), pooler.connect()
    holder.begin()
    set_limit(pooler, nofile=3)
    newcomer = pooler.open()
    newcomer.send(startup({"user": USER, "database": pooler.dbname}))
    cleanup.enter_context(web.open()).sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
    waiter.send(query("SELECT 1"))
    pooler.await_log("cannot accept connections for now")
    assert "Too many open files" in console.attempt("RELOAD").error.fields["D"]
    pooler.signal(signal.SIGHUP)

    # A spin shows as CPU time, however little of the machine the pooler gets.
    wakeups, ticks = wakeups_and_ticks(pooler)
    time.sleep(0.5)
    wakeups_after, ticks_after = wakeups_and_ticks(pooler)
    assert wakeups_after - wakeups < 2000 and ticks_after - ticks < 0.25 * os.sysconf("SC_CLK_TCK")
    assert holder.works()

    set_limit(pooler, nofile=1000)
    newcomer.finish_login(USER)
    assert waiter.read_until("Z").value == "1"
    web.await_readiness("ready")
    console.query("RELOAD")


def test_expected_descriptors_include_those_of_http(start_pooler, web):
    def expected(**changes):
        return int(re.search(r"max expected fd use: (\d+)", start_pooler(**changes).log)[1])

    assert expected(http_listen=web.listen) - expected() > 64


def test_steps_of_the_clock_neither_fire_nor_delay_timeouts(new_pooler):
    pooler = new_pooler(client_idle_timeout=600, idle_transaction_timeout=600, server_lifetime=600,
                        server_idle_timeout=600, query_wait_timeout=0.2)
    libraries = [*Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")]
    if not libraries or pooler.is_sanitized:
        pytest.skip("this needs libfaketime, and no sanitizer that replaces the same functions")
    offset = write_file(pooler.directory / "offset", "+0\n")
    pooler.start(**preloading(str(libraries[0])), FAKETIME_TIMESTAMP_FILE=str(offset), FAKETIME_NO_CACHE="1",
                 FAKETIME_DONT_FAKE_MONOTONIC="1", TZ="UTC")
    holder = pooler.connect()
    backend = holder.backend_pid()
    for step in [10 * YEAR, -10 * YEAR]:
        waiter = pooler.connect()
        holder.begin()
        write_file(pooler.directory / "next", f"{step:+}\n").rename(offset)
        waiter.send(query("SELECT 1"))
        assert waiter.fatal().message == "query_wait_timeout"
        holder.query("COMMIT")
        assert holder.backend_pid() == backend
        shown = datetime.fromisoformat(pooler.row("CLIENTS", port=holder.port)["request_time"][:19])
        assert abs(shown.replace(tzinfo=timezone.utc).timestamp() - time.time() - step) < 600
        pooler.admin("RELOAD")
