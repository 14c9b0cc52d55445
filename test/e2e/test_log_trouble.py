"""A log that is blocked or full holds nobody up, and says what it lost."""

import fcntl
import os
import re
import signal
import socket
from contextlib import suppress

import pytest

from harness.system import ACCOUNT, is_listening, make_directory, run_as_account, with_mounts
from harness.takeover import twin_of
from harness.waiting import wait_until

LOSS = re.compile(r"WARNING (\d+) log lines were lost")


class Fifo:
    """Is full from the start, and stays so until the test reads it."""

    def __init__(self, owner, path):
        self.path, self.text = path, ""
        os.mkfifo(path)
        os.chown(path, ACCOUNT.pw_uid, -1)
        self._file = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        owner.callback(os.close, self._file)
        os.write(self._file, b"\n" * fcntl.fcntl(self._file, fcntl.F_GETPIPE_SZ))

    def read(self):
        with suppress(BlockingIOError):
            while True:
                self.text += os.read(self._file, 1 << 20).decode()
        return self.text


def start_unheard(pooler, *options):
    return pooler.start(*options, pooler.ini_path, ready=lambda: is_listening(pooler.directory, pooler.port))


def test_blocked_destinations_stop_neither_service_reload_takeover_nor_exit(new_pooler, cleanup):
    old = new_pooler(logfile="fifo", syslog=1)
    Fifo(cleanup, old.directory / "fifo")
    devices = make_directory(cleanup)
    (devices / "null").touch()
    deaf = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    deaf.bind(str(devices / "log"))
    (devices / "log").chmod(0o777)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as filler, suppress(BlockingIOError):
        while True:
            filler.sendto(b"x", socket.MSG_DONTWAIT, str(devices / "log"))
    old.launcher = [*with_mounts(("/dev/null", devices / "null"), (devices, "/dev")),
                    "sh", "-c", 'exec "$@" 2>fifo', "sh"]
    client = start_unheard(old).connect()
    assert all(old.serves() for _ in range(20))
    old.reload(max_client_conn=77)
    assert old.config("max_client_conn") == "77"

    new = start_unheard(twin_of(cleanup, old), "--takeover")
    old.await_exit()
    assert client.works() and new.serves()
    new.stop()


def test_lines_that_a_blocked_pipe_lost_are_counted_once_it_flows(new_pooler, cleanup):
    pooler = new_pooler(logfile="fifo")
    fifo = Fifo(cleanup, pooler.directory / "fifo")
    pooler.start()
    # Each makes several kB of log, and a queue has 2 MB.
    for _ in range(1000):
        pooler.refusal(user="\x01" * 127, database="\x01" * 63)
    assert pooler.serves()
    lost = int(wait_until(lambda: LOSS.search(fifo.read()), "the count of lost lines")[1])
    pooler.stop()
    kept = [line for line in fifo.read().split("\n") if line and not LOSS.search(line)]
    everything = pooler.log.split("\n")[:-1]
    assert len(kept) + lost == len(everything) and set(kept) < set(everything)


def test_reload_moves_the_log_away_from_a_blocked_pipe(new_pooler, cleanup):
    pooler = new_pooler(logfile="fifo")
    Fifo(cleanup, pooler.directory / "fifo")
    pooler.start().reload(logfile="pooler.log")
    wait_until(lambda: "process up" in (pooler.directory / "pooler.log").read_text())


def test_fifo_needs_no_reader_at_first(new_pooler):
    pooler = new_pooler(logfile="fifo")
    os.mkfifo(pooler.directory / "fifo")
    os.chown(pooler.directory / "fifo", ACCOUNT.pw_uid, -1)
    assert pooler.start().serves()
    with (pooler.directory / "fifo").open() as reader:
        assert any("login attempt" in line for line in reader)


@pytest.mark.parametrize("rotates", [False, True], ids=["room is made", "rotated"])
def test_full_disk_loses_lines_and_says_so(new_pooler, rotates):
    pooler = start_unheard(new_pooler(logfile="pooler.log"), "--quiet")
    logfile = pooler.directory / "pooler.log"
    wait_until(lambda: "process up" in logfile.read_text())
    limit = logfile.stat().st_size + 40
    run_as_account("prlimit", f"--pid={pooler.process.pid}", f"--fsize={limit}:", check=True)
    assert all(pooler.serves() for _ in range(5))
    pooler.let_log_settle()
    assert logfile.stat().st_size == limit

    if rotates:
        logfile.unlink()
        pooler.signal(signal.SIGHUP)
        wait_until(logfile.exists)
    run_as_account("prlimit", f"--pid={pooler.process.pid}", "--fsize=unlimited:", check=True)
    pooler.stop()
    text = logfile.read_text()
    assert int(re.search(r"^[^\[\n]+\[\d+\] " + LOSS.pattern, text, re.MULTILINE)[1]) >= 8
    assert "got SIGQUIT" in text and "" not in text.splitlines()
