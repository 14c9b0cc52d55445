"""Ports, directories, the account that servers run as, and stand-ins for the system's services."""

import itertools
import os
import pwd
import select
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from .waiting import PATIENCE, wait_until

CHECKOUT = Path(__file__).resolve().parents[3]
LOOPBACK = "127.0.0.1"
IS_ROOT = os.geteuid() == 0
# Neither PostgreSQL nor the pooler runs as root.
ACCOUNT = pwd.getpwnam("postgres") if IS_ROOT else pwd.getpwuid(os.geteuid())
AS_ACCOUNT = {"user": ACCOUNT.pw_uid, "group": ACCOUNT.pw_gid, "extra_groups": []} if IS_ROOT else {}
needs_root = pytest.mark.skipif(not IS_ROOT, reason="only root can change user")


def environment(**extra):
    """This process's environment, less whatever points at the developer's own servers or service manager."""
    unwanted = ("PG", "NOTIFY_SOCKET", "JOURNAL_STREAM", "LISTEN_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    return {**kept, "LC_ALL": "C.UTF-8", "PGPASSFILE": "/nonexistent", **extra}


def run_as_account(*command, **options):
    return subprocess.run([str(word) for word in command], cwd="/", env=environment(), text=True,
                          capture_output=True, timeout=3 * PATIENCE, **AS_ACCOUNT, **options)


def make_directory(owner, parent="/tmp"):
    """A directory of ACCOUNT's, removed with the ExitStack `owner`.

    It is directly under /tmp, as pytest's own are closed to other users and too long for a socket's name.
    """
    path = Path(tempfile.mkdtemp(prefix="pgcarpool-test-", dir=parent))
    owner.callback(shutil.rmtree, path)
    path.chmod(0o755)
    os.chown(path, ACCOUNT.pw_uid, -1)
    return path


def make_data_directory(owner):
    """In memory if there is room, as most of a short test's time would go on its database's files."""
    return make_directory(owner, "/dev/shm" if shutil.disk_usage("/dev/shm").free > 2 << 30 else "/tmp")


def write_file(path, text):
    """Writes a file that only ACCOUNT may read."""
    path.write_text(text, encoding="utf-8", newline="")
    path.chmod(0o600)
    os.chown(path, ACCOUNT.pw_uid, -1)
    return path


def _ports_never_ephemeral():
    low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    ports = [*range(10000, low), *range(high + 1, 65536)]
    start = os.getpid() * 997 % len(ports)
    return ports[start:] + ports[:start]


_ports = itertools.cycle(_ports_never_ephemeral())


def reserve_port(owner):
    """A free port that no other test process takes until the ExitStack `owner` closes."""
    for port in _ports:
        # An abstract socket is a lock that the kernel drops when its holder dies.
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0pgcarpool-test-port-{port}")
            socket.create_server((LOOPBACK, port)).close()
        except OSError:
            claim.close()
            continue
        owner.callback(claim.close)
        return port


def open_socket(host, port):
    """Connects to an address, a `/directory` or an `@abstract` name, as libpq spells them."""
    host = str(host)
    if host[0] not in "/@":
        connection = socket.create_connection((host, port), PATIENCE)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(("\0" + host[1:] if host[0] == "@" else host) + f"/.s.PGSQL.{port}")
    except OSError:
        connection.close()
        raise
    connection.settimeout(PATIENCE)
    return connection


def is_listening(host, port):
    try:
        open_socket(host, port).close()
    except (ConnectionError, FileNotFoundError):
        return False
    return True


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def needs_program(name):
    return pytest.mark.skipif(not shutil.which(name), reason=f"{name} is not installed")


def with_mounts(*mounts):
    """A launcher for a mount namespace in which each (source, target) is bound. Skips if there is none."""
    unshare = ["unshare", "--mount", *([] if IS_ROOT else ["--map-current-user", "--keep-caps"])]
    script = "".join(f"mount -n --rbind {shlex.join(map(str, pair))} && " for pair in mounts) + 'exec "$@"'
    launcher = [*unshare, "sh", "-c", script, "sh"]
    trial = subprocess.run([*launcher, "true"], capture_output=True, text=True, timeout=PATIENCE)
    if trial.returncode != 0:
        pytest.skip(f"no private mounts here: {trial.stderr}")
    return launcher


class Mailbox:
    """A datagram socket, as syslog, the journal and the service manager have."""

    def __init__(self, owner, path):
        self.path, self._received = path, []
        self._socket = owner.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        path.parent.mkdir(parents=True, exist_ok=True)
        self._socket.bind(str(path))
        path.chmod(0o777)
        self._lock = threading.Lock()
        # The kernel queues only a few datagrams before it blocks their sender.
        done = threading.Event()
        reader = threading.Thread(target=self._read_until, args=[done])
        reader.start()
        owner.callback(reader.join)
        owner.callback(done.set)

    def _read_until(self, done):
        while not done.is_set():
            select.select([self._socket], [], [], 0.02)
            self.messages()

    def messages(self):
        """All that has been sent so far."""
        with self._lock, suppress(BlockingIOError):
            while True:
                self._received.append(self._socket.recv(65536, socket.MSG_DONTWAIT).decode())
        return list(self._received)

    def await_message(self, text):
        """The first that contains `text`."""
        return wait_until(lambda: [each for each in self.messages() if text in each], repr(text))[0]


class Daemon:
    """The process that a pidfile names. It is killed when the ExitStack `owner` closes."""

    def __init__(self, owner, pidfile):
        self.pid = int(pidfile.read_text())
        self._handle = os.pidfd_open(self.pid)
        owner.callback(self._kill)

    def signal(self, number):
        signal.pidfd_send_signal(self._handle, number)

    def await_exit(self):
        assert select.select([self._handle], [], [], PATIENCE)[0], "the daemon is still running"

    def _kill(self):
        with suppress(ProcessLookupError):
            self.signal(signal.SIGKILL)
        self.await_exit()
        os.close(self._handle)
