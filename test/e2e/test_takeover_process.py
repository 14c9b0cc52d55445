"""The two processes of a takeover: who may, what they inherit, and what happens when one fails."""

import re
import shlex
import shutil
import signal
import socket
import subprocess

import pytest

from harness.pgbouncer import PgBouncer
from harness.system import (ACCOUNT, AS_ACCOUNT, CHECKOUT, Daemon, Mailbox, environment, is_listening,
                            make_directory, needs_root, run_as_account, write_file)
from harness.takeover import (StandIn, await_client, await_end, listen_at, meeting_point, take_over, twin_of,
                              upgrade)
from harness.waiting import PATIENCE, repeating, wait_for_value, wait_until
from harness.wire import query
from test_systemd import start_with_sockets

STRANGER = 65534
EVERYWHERE = "0.0.0.0"  # which cannot be bound beside 127.0.0.1
CARRYING_ON = "carrying on"


@pytest.fixture
def old(start_pooler):
    return start_pooler(pidfile="pooler.pid", default_pool_size=2)


def pid_in_file(pooler):
    return int((pooler.directory / "pooler.pid").read_text())


def assert_in_charge(pooler):
    assert pooler.serves() and pooler.serves(host=pooler.directory)
    assert pid_in_file(pooler) == pooler.process.pid


def failed_takeover(old, **changes):
    """The output of an attempt that must fail. The files are put back."""
    before = {key: old.settings.get(key) for key in changes}
    result = old.configure(**changes).run("--takeover", old.ini_path)
    old.configure(**before)
    assert result.returncode == 1, result.stdout
    return result.stdout


# Starting


@pytest.mark.parametrize("flag", ["--takeover", "-R", "--reboot"])
def test_starts_as_usual_and_then_takes_over(new_pooler, cleanup, flag):
    old = new_pooler(pidfile="pooler.pid")
    old.start(flag, old.ini_path)
    assert "starting as usual" in old.log
    assert_in_charge(old)
    clients = [old.connect(), old.connect(host=old.directory)]
    new = twin_of(cleanup, old).start(flag, old.ini_path)
    await_end(old, new)
    assert_in_charge(new)
    assert all(client.works() for client in clients)
    new.stop()
    assert not [path for path in new.directory.iterdir() if path.is_socket() or ".pid" in path.name]


def test_start_without_the_flag_is_still_refused(old):
    assert "unix socket is in use" in old.run(old.ini_path).stdout
    assert_in_charge(old)


def test_no_connection_is_refused_meanwhile(old, cleanup):
    def visit(host):
        return lambda: old.connect(host=host).query("SELECT 1")

    pooler = old
    with repeating(visit(old.host), visit(old.directory), lambda: pid_in_file(old)):
        for _ in range(3):
            pooler = upgrade(cleanup, pooler)


def test_daemon_replaces_a_daemon(new_pooler, cleanup):
    pooler = new_pooler(pidfile="pooler.pid", logfile="pooler.log")
    assert pooler.run("-d", pooler.ini_path).returncode == 0
    old, client = Daemon(cleanup, pooler.directory / "pooler.pid"), pooler.connect()
    assert "cannot listen" in failed_takeover(pooler, listen_addr=EVERYWHERE)
    result = pooler.run("-d", "-R", pooler.ini_path)
    new = Daemon(cleanup, pooler.directory / "pooler.pid")
    assert (result.returncode, result.stdout) == (0, "") and new.pid != old.pid
    old.await_exit()
    assert client.works() and pid_in_file(pooler) == new.pid


def test_addresses_can_be_added_and_dropped(start_pooler, cleanup):
    old = start_pooler(listen_addr="127.0.0.1, 127.0.0.2")
    client = old.connect(host="127.0.0.2")
    new = upgrade(cleanup, old, listen_addr="127.0.0.3, 127.0.0.1", unix_socket_dir=f"{old.directory}/.")
    assert client.works() and new.serves() and new.serves(host="127.0.0.3")
    assert not is_listening("127.0.0.2", new.port)


@pytest.mark.parametrize("directory", ["", "@pgcarpool-test"], ids=["none", "abstract"])
def test_needs_no_socket_file(start_pooler, cleanup, directory):
    old = start_pooler(unix_socket_dir=directory)
    client = old.connect(host=directory)
    assert upgrade(cleanup, old).serves(host=directory) and client.works()


def test_pgbouncer_is_left_alone(cleanup, db, build_dir):
    theirs = PgBouncer(cleanup, db).configure(pidfile=make_directory(cleanup) / "pid").start()
    client, ours = theirs.connect(), twin_of(cleanup, theirs)
    ours.program = build_dir / "pgcarpool"
    assert "stop a PgBouncer first" in failed_takeover(ours)
    assert client.works() and theirs.serves() and theirs.serves(host=theirs.directory)
    assert int(theirs.settings["pidfile"].read_text()) == theirs.process.pid


# Who may


@needs_root
def test_only_the_same_user_or_root_is_welcome(old, cleanup):
    stranger = StandIn.calling(cleanup, old, STRANGER)
    assert stranger.read() == ("E", 0, b"only its own system user or root may take over")
    old.await_log(f"of uid {STRANGER}")
    for count, uid in enumerate([0, ACCOUNT.pw_uid], 1):
        caller = StandIn.calling(cleanup, old, uid)
        assert caller.read().kind == "H"
        caller.close()
        wait_for_value(lambda: old.log.count(CARRYING_ON), count)
    assert_in_charge(old)


@needs_root
def test_new_process_of_another_user_gives_up(old):
    result = old.run("--user", "nobody", "-R", old.ini_path, switch_user=False)
    assert result.returncode == 1 and f"belongs to uid {ACCOUNT.pw_uid}" in result.stdout
    assert_in_charge(old)


def test_is_refused_while_suspended_shutting_down_or_being_taken_over(old, cleanup):
    console = old.console()
    console.query("SUSPEND")
    assert "refuses: it is suspended" in failed_takeover(old)
    console.query("RESUME")
    rival = StandIn.calling(cleanup, old)
    rival.read()
    assert "refuses: another process is taking over" in failed_takeover(old)
    rival.close()
    old.await_log(CARRYING_ON)
    console.query("SHUTDOWN WAIT_FOR_CLIENTS")
    assert "refuses: it is shutting down" in failed_takeover(old)


@pytest.mark.parametrize("letter, complaint", [
    (("H", 99, b"whatever comes then"), "format, version 99, as this program has version 1"),
    (("?", 0, b""), "does not answer"),
], ids=["version", "nonsense"])
def test_old_process_that_is_not_understood_is_told_nothing(old, cleanup, letter, complaint):
    name = meeting_point(old)
    old.stop()
    listener = listen_at(cleanup, name)
    new = twin_of(cleanup, old).start("-R", old.ini_path, ready=lambda: True)
    other = StandIn(cleanup.enter_context(listener.accept()[0]))
    other.send(*letter)
    new.await_exit(1)
    assert complaint in new.log
    with pytest.raises(EOFError):
        other.read()


# The new process fails


@pytest.mark.parametrize("changes, complaint", [
    ({"pool_mode": "sometimes"}, "cannot load config file"),
    ({"listen_addr": EVERYWHERE}, "this change needs a restart"),
    ({"unix_socket_group": "no such group"}, "no such group"),
    ({"pidfile": "absent/pooler.pid"}, "could not write pidfile"),
], ids=["configuration", "address", "socket", "pidfile"])
def test_old_process_carries_on_after_a_failed_start(old, cleanup, changes, complaint):
    client = old.connect()
    assert complaint in failed_takeover(old, **changes)
    if "pool_mode" not in changes:
        old.await_log(CARRYING_ON)
    assert_in_charge(old)
    assert_in_charge(upgrade(cleanup, old))
    assert client.works()


@pytest.mark.parametrize("stage", ["welcomed", "prepared", "offered", "declined", "garbled"])
def test_old_process_carries_on_if_the_new_one_vanishes(old, cleanup, db, stage):
    pinned, listener, plain = old.clients(3)
    console = old.console()
    pinned.query("CREATE TEMP TABLE scratch AS SELECT 1 AS n")
    listener.query("LISTEN news")
    other = StandIn.calling(cleanup, old)
    other.read_until("H")
    if stage != "welcomed":
        other.send("P")
        other.read_until("B")
    if stage not in ["welcomed", "prepared"]:
        other.send("V")
        offers = [other.read_until("O") for _ in range(4)]
    plain.send(query("SELECT 'meanwhile'"))
    db.query("NOTIFY news, 'meanwhile'")
    if stage == "declined":
        for offer in offers:
            other.send("D", offer.token)
        wait_until(plain.has_input)
    if stage == "garbled":
        other.socket.sendall(b"\xff" * 64)
    else:
        other.close()

    old.await_log(CARRYING_ON)
    assert_in_charge(old)
    assert plain.read_until().value == "meanwhile" and pinned.value("SELECT n FROM scratch") == "1"
    assert listener.await_notifications(1) == [("news", "meanwhile")] and console.query("RELOAD")
    upgrade(cleanup, old)
    assert pinned.value("SELECT n FROM scratch") == "1"
    assert listener.works() and len(listener.notifications) == 1


def test_old_process_carries_on_if_the_new_one_is_killed_in_charge(old, cleanup):
    busy = old.connect()
    busy.begin()
    new = take_over(cleanup, old)
    assert new.serves()
    new.signal(signal.SIGKILL)
    new.await_exit(-signal.SIGKILL)
    old.await_log(CARRYING_ON)
    assert_in_charge(old)
    busy.query("COMMIT")
    assert len({client.begin() for client in [busy, old.connect()]}) == 2


def test_old_process_takes_charge_within_the_limits_if_the_new_one_hangs(old, cleanup, db):
    busy, moved = old.clients(2)
    busy.begin()
    new = take_over(cleanup, old)
    await_client(new, moved)
    moved.begin()
    new.signal(signal.SIGSTOP)
    cleanup.callback(new.signal, signal.SIGCONT)
    busy.query("COMMIT")
    old.await_log("does not answer; killing it")
    new.await_exit(-signal.SIGKILL)
    old.await_log(CARRYING_ON)
    with old.connect() as other:
        backends = sorted([busy.begin(), other.begin()])
        wait_for_value(db.backends, backends)
        other.query("COMMIT")
    assert busy.query("COMMIT") and moved.read_to_end() == []
    assert_in_charge(old)
    assert busy.works() and upgrade(cleanup, old) and busy.works()


def test_clients_stay_if_the_new_process_is_out_of_descriptors(old, cleanup):
    client = old.connect()
    client.begin()
    new = take_over(cleanup, old)
    run_as_account("prlimit", f"--pid={new.process.pid}", "--nofile=3:", check=True)
    client.query("COMMIT")
    assert client.works() and client.works() and old.running and CARRYING_ON not in old.log
    run_as_account("prlimit", f"--pid={new.process.pid}", "--nofile=1000:", check=True)
    client.close()
    await_end(old, new)
    assert_in_charge(new)


# The old process fails, or either is stopped


@pytest.mark.parametrize("number, status", [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGQUIT, 0)],
                         ids=["KILL", "QUIT"])
def test_new_process_has_the_whole_pool_once_the_old_one_is_gone(old, cleanup, number, status):
    busy = old.connect()
    busy.begin()
    new = take_over(cleanup, old)
    old.signal(number)
    old.await_exit(status)
    assert_in_charge(new)
    assert len({client.begin() for client in new.clients(2)}) == 2


def test_first_process_winds_down_if_the_second_of_three_is_killed(old, cleanup):
    busy = old.connect()
    busy.begin()
    second = take_over(cleanup, old)
    third = take_over(cleanup, second)
    third.admin("RELOAD")
    old.await_log("re-reading config")
    second.signal(signal.SIGKILL)
    second.await_exit(-signal.SIGKILL)
    old.await_log("a third is in charge")
    busy.query("COMMIT")
    old.await_exit()
    assert_in_charge(third)


def test_client_passes_through_the_second_process_to_the_third(old, cleanup, gate):
    client = old.connect()
    client.query("CREATE TEMP TABLE scratch AS SELECT 1 AS n")
    gate.block(client)
    second = take_over(cleanup, old)
    third = take_over(cleanup, second)
    client.cancel()
    assert client.read_until().sqlstates == ["57014"]
    old.await_exit()
    await_end(second, third)
    assert client.value("SELECT n FROM scratch") == "1"
    assert_in_charge(third)


@pytest.mark.parametrize("how", ["SIGQUIT", "SHUTDOWN"])
def test_stopping_the_new_process_at_once_stops_both(old, cleanup, how):
    busy = old.connect()
    busy.begin()
    new = take_over(cleanup, old)
    if how == "SHUTDOWN":
        new.console().send(query(how))
    else:
        new.signal(signal.SIGQUIT)
    new.await_exit()
    old.await_exit()
    assert busy.fatal().sqlstate == "57P01"
    assert not [path for path in new.directory.iterdir() if path.is_socket() or ".pid" in path.name]


@pytest.mark.parametrize("both", [False, True], ids=["new", "both"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_waiting_shutdown_waits_for_the_old_process_too(old, cleanup, memo, number, both):
    busy = old.connect()
    busy.query("BEGIN", "INSERT INTO memo VALUES (1)")
    new = take_over(cleanup, old)
    new.signal(number)
    wait_until(lambda: not is_listening(old.host, old.port))
    if both:
        old.signal(number)
        old.await_log(f"got {number.name}, shutting down")
    assert new.running
    busy.query("COMMIT")
    if number == signal.SIGTERM:
        assert busy.works()
        busy.close()
    old.await_exit()
    new.await_exit()
    assert memo() == [1]


# systemd


@pytest.fixture
def manager(cleanup, build_dir):
    if "systemd: yes" not in subprocess.check_output([build_dir / "pgcarpool", "-V"], text=True):
        pytest.skip("built without libsystemd")
    return Mailbox(cleanup, make_directory(cleanup) / "notify")


def main_pids(manager):
    return [int(each.removeprefix("MAINPID=")) for each in manager.messages() if each.startswith("MAINPID=")]


def test_manager_follows_whichever_process_is_in_charge(new_pooler, cleanup, manager):
    old = new_pooler().start(NOTIFY_SOCKET=manager.path)
    busy = old.connect()
    busy.begin()

    def start_another():
        new = twin_of(cleanup, old).start("-R", old.ini_path, NOTIFY_SOCKET=manager.path)
        old.await_log(f"handing over to pid {new.process.pid}")
        return new

    failing = start_another()
    failing.signal(signal.SIGKILL)
    failing.await_exit(-signal.SIGKILL)
    old.await_log(CARRYING_ON)
    new = start_another()
    old.signal(signal.SIGINT)
    busy.query("COMMIT")
    old.await_exit()
    assert main_pids(manager) == [failing.process.pid, old.process.pid, new.process.pid]
    assert manager.messages()[-1] == "READY=1" and new.serves()


def test_activated_sockets_are_inherited(new_pooler, cleanup, manager):
    pooler, elsewhere = new_pooler(listen_addr="127.0.0.2"), make_directory(cleanup)
    path = elsewhere / f".s.PGSQL.{pooler.port}"
    with socket.create_server((pooler.host, pooler.port)) as tcp:
        with socket.create_server(str(path), family=socket.AF_UNIX) as unix:
            start_with_sockets(pooler, tcp, unix)
    pooler.launcher = []
    new = upgrade(cleanup, upgrade(cleanup, pooler))
    assert new.serves() and new.serves(host=elsewhere)
    assert not is_listening("127.0.0.2", new.port) and not is_listening(new.directory, new.port)
    new.stop()
    assert path.exists()


def test_units_reload_upgrades_once_the_program_has_been_replaced(new_pooler, cleanup, manager):
    pooler = new_pooler()
    built, installed = pooler.program, pooler.directory / "pgcarpool"
    unit = (CHECKOUT / "etc/pgcarpool.service").read_text().replace("\\\n", " ")
    unit = unit.replace("/usr/local/bin/pgcarpool", str(installed))
    unit = unit.replace("/etc/pgcarpool/pgcarpool.ini", str(pooler.ini_path))
    assert "\nNotifyAccess=all\n" in unit

    def install():
        installed.unlink(missing_ok=True)
        shutil.copy(built, installed)

    def start(command, main_pid=0):
        with pooler.log_path.open("a") as journal:
            return subprocess.Popen(shlex.split(command.replace("${MAINPID}", str(main_pid))), cwd="/",
                                    env=environment(NOTIFY_SOCKET=manager.path), stdout=journal,
                                    stderr=journal, **AS_ACCOUNT)

    def reload(main_pid):
        return all(start(command, main_pid).wait(PATIENCE) == 0
                   for command in re.findall("^ExecReload=(.*)", unit, re.M))

    install()
    pooler.process = start(re.search("^ExecStart=(.*)", unit, re.M)[1])
    manager.await_message("READY=1")
    client = pooler.connect()
    assert reload(pooler.process.pid)
    pooler.await_log("got SIGHUP")

    install()
    pooler.configure(listen_addr=EVERYWHERE)
    assert not reload(pooler.process.pid) and main_pids(manager) == []
    pooler.await_log(CARRYING_ON)
    pooler.configure(listen_addr=pooler.host)
    assert reload(pooler.process.pid)
    new = Daemon(cleanup, write_file(pooler.directory / "main", str(main_pids(manager)[0])))
    pooler.await_exit()
    assert client.works() and reload(new.pid)
    pooler.await_log(f"[{new.pid}] LOG got SIGHUP")
