"""Notifications, socket activation and the journal."""

import re
import signal
import socket
import subprocess
import time
from contextlib import suppress

import pytest

from harness.endpoint import USER
from harness.system import (Mailbox, has_ipv6, is_listening, make_directory, needs_program, reserve_port,
                            with_mounts, write_file)
from harness.waiting import wait_for_value, wait_until
from harness.wire import startup


@pytest.fixture(autouse=True)
def built_with_systemd(build_dir):
    version = subprocess.run([build_dir / "pgcarpool", "-V"], capture_output=True, text=True, check=True)
    if "systemd: yes" not in version.stdout:
        pytest.skip("built without libsystemd")


@pytest.fixture
def manager(cleanup):
    return Mailbox(cleanup, make_directory(cleanup) / "notify")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_manager_hears_of_start_reload_and_stop(manager, new_pooler, number):
    pooler = new_pooler().start(ready=manager.messages, NOTIFY_SOCKET=manager.path)
    assert manager.messages() == ["READY=1"] and pooler.serves()
    pooler.reload()
    assert manager.messages() == ["READY=1"]

    for count, changes in [(3, {}), (5, {"pool_mode": "sometimes"})]:
        before = time.monotonic_ns() // 1000
        pooler.configure(**changes).signal(signal.SIGHUP)
        wait_for_value(lambda: len(manager.messages()), count)
        reloading, ready = manager.messages()[-2:]
        moment = int(re.fullmatch(r"RELOADING=1\nMONOTONIC_USEC=(\d+)", reloading)[1])
        assert before <= moment <= time.monotonic_ns() // 1000 and ready == "READY=1"

    pooler.signal(number)
    pooler.await_exit()
    assert manager.messages()[5:] == ["STOPPING=1"]


def test_manager_hears_nothing_of_a_failed_start(manager, new_pooler):
    pooler = new_pooler(pidfile="absent/pooler.pid")
    pooler.launcher = ["env", f"NOTIFY_SOCKET={manager.path}"]
    assert pooler.run(pooler.ini_path).returncode == 1
    assert manager.messages() == []


def test_status_has_the_statistics_even_if_the_log_has_not(manager, new_pooler):
    pooler = new_pooler(stats_period=1, log_stats=0).start(NOTIFY_SOCKET=manager.path)
    assert re.fullmatch(r"STATUS=stats: 0 xacts/s, .*, wait 0 us", manager.await_message("STATUS"))
    assert "stats:" not in pooler.log


def start_with_sockets(pooler, *sockets, pid="$$"):
    numbers = [each.fileno() for each in sockets]
    # By way of high numbers, as a source may have the number of another's target.
    moves = [f"{100 + index}<&{number}" for index, number in enumerate(numbers)]
    moves += [f"{3 + index}<&{100 + index}-" for index in range(len(numbers))]
    pooler.launcher = ["bash", "-c", f'LISTEN_PID={pid} exec "$@" {" ".join(moves)}', "bash"]
    return pooler.start(pass_fds=numbers, LISTEN_FDS=str(len(numbers)))


def test_passed_sockets_are_the_only_listeners_and_outlive_the_process(new_pooler, cleanup):
    pooler = new_pooler(listen_addr="127.0.0.2")
    elsewhere = make_directory(cleanup)
    path = elsewhere / f".s.PGSQL.{pooler.port}"
    tcp = cleanup.enter_context(socket.create_server((pooler.host, pooler.port)))
    unix = cleanup.enter_context(socket.create_server(str(path), family=socket.AF_UNIX))
    start_with_sockets(pooler, tcp, unix)
    assert pooler.serves() and pooler.serves(host=elsewhere)
    assert not is_listening("127.0.0.2", pooler.port) and not is_listening(pooler.directory, pooler.port)
    assert "WARNING sockets passed from service manager, cf_listen_addr ignored" in pooler.log
    assert "LOG socket passed from service manager (fd 4)" in pooler.log

    last = pooler.connect()
    pooler.signal(signal.SIGTERM)
    pooler.await_log("got SIGTERM")
    early = pooler.open()
    early.send(startup({"user": USER, "database": pooler.dbname}))
    last.close()
    pooler.await_exit()
    start_with_sockets(pooler.configure(unix_socket_dir=elsewhere), tcp, unix)
    early.finish_login(USER)
    assert early.works() and pooler.serves(host=elsewhere)


def test_sockets_for_another_process_are_left_alone(new_pooler, cleanup):
    other = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    pooler = start_with_sockets(new_pooler(), other, pid=1)
    assert pooler.serves()
    assert "service manager" not in pooler.log


@pytest.mark.parametrize("kind", [socket.SOCK_DGRAM, socket.SOCK_STREAM], ids=["datagram", "not listening"])
def test_unusable_socket_is_fatal(new_pooler, cleanup, kind):
    pooler = new_pooler()
    with suppress(AssertionError):
        start_with_sockets(pooler, cleanup.enter_context(socket.socket(type=kind)))
    pooler.await_exit(1)
    assert "FATAL descriptor 3 is not a listening TCP or Unix stream socket" in pooler.log


@pytest.mark.skipif(not has_ipv6(), reason="no IPv6 loopback")
def test_ipv4_client_of_an_ipv6_socket_meets_the_ipv4_rules(new_pooler, cleanup):
    pooler = new_pooler(auth_type="hba", auth_hba_file="hba.conf")
    write_file(pooler.directory / "hba.conf", "host all ant 127.0.0.1/32 reject\nhost all all all trust\n")
    both = socket.create_server(("::ffff:127.0.0.1", pooler.port), family=socket.AF_INET6,
                                dualstack_ipv6=True)
    start_with_sockets(pooler, cleanup.enter_context(both))
    assert pooler.serves() and not pooler.serves("ant")
    pooler.await_log(f"{USER}@127.0.0.1:")


@needs_program("systemd-socket-activate")
def test_first_client_starts_the_pooler(new_pooler, cleanup):
    pooler = new_pooler()
    pooler.port = reserve_port(cleanup)
    pooler.launcher = ["systemd-socket-activate", f"--listen={pooler.host}:{pooler.port}"]
    pooler.start(ready=lambda: "Listening on" in pooler.log)
    assert "process up" not in pooler.log
    assert pooler.serves()


@pytest.mark.parametrize("is_the_stream", [True, False], ids=["journal", "redirected"])
def test_journal_gets_messages_natively_if_standard_error_leads_there(cleanup, new_pooler, is_the_stream):
    run = make_directory(cleanup)
    journal = Mailbox(cleanup, run / "systemd/journal/socket")
    pooler = new_pooler(logfile="pooler.log")
    pooler.launcher = with_mounts((run, "/run"))
    pooler.log_path.touch()
    stream = (pooler.log_path if is_the_stream else pooler.ini_path).stat()
    pooler.start(JOURNAL_STREAM=f"{stream.st_dev}:{stream.st_ino}",
                 ready=lambda: is_listening(pooler.directory, pooler.port))
    wait_until(pooler.serves)
    pooler.refusal(database="absent")
    pooler.stop()
    assert "LOG got SIGQUIT" in (pooler.directory / "pooler.log").read_text()
    if is_the_stream:
        assert pooler.log == ""
        assert "\nPRIORITY=6\n" in journal.await_message("MESSAGE=got SIGQUIT, fast exit\n")
        assert "\nPRIORITY=4\n" in journal.await_message("pooler error")
    else:
        assert "LOG got SIGQUIT" in pooler.log and journal.messages() == []
