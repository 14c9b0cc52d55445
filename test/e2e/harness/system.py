"""Ports, directories and the account that servers run as."""

import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from .waiting import PATIENCE

CHECKOUT = Path(__file__).resolve().parents[3]
LOOPBACK = "127.0.0.1"
IS_ROOT = os.geteuid() == 0
# Neither PostgreSQL nor the pooler runs as root.
ACCOUNT = pwd.getpwnam("postgres") if IS_ROOT else pwd.getpwuid(os.geteuid())
AS_ACCOUNT = {"user": ACCOUNT.pw_uid, "group": ACCOUNT.pw_gid, "extra_groups": []} if IS_ROOT else {}


def environment(**extra):
    """This process's environment, less whatever would point libpq at the developer's own servers."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    return {**kept, "LC_ALL": "C.UTF-8", "PGPASSFILE": "/nonexistent", **extra}


def run_as_account(*command, **options):
    return subprocess.run([str(word) for word in command], cwd="/", env=environment(), text=True,
                          capture_output=True, timeout=3 * PATIENCE, **AS_ACCOUNT, **options)


def make_directory(owner):
    """A directory of ACCOUNT's, removed with the ExitStack `owner`.

    It is directly under /tmp, as pytest's own are closed to other users and too long for a socket's name.
    """
    path = Path(tempfile.mkdtemp(prefix="pgcarpool-test-", dir="/tmp"))
    owner.callback(shutil.rmtree, path)
    path.chmod(0o755)
    os.chown(path, ACCOUNT.pw_uid, -1)
    return path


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
