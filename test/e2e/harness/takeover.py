"""Starting a pooler's replacement, and standing in for either process of a takeover."""

import copy
import itertools
import os
import re
import socket
import struct
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from .system import ACCOUNT, IS_ROOT
from .waiting import PATIENCE, wait_until

HEADER = struct.Struct("!cBQI")
_numbers = itertools.count(1)


def twin_of(owner, pooler):
    """Another process for the same files, with a log of its own. It is not started yet."""
    twin = copy.copy(pooler)
    twin.process, twin.log_path = None, pooler.directory / f"stderr{next(_numbers)}"
    twin.settings, twin.databases = dict(pooler.settings), copy.deepcopy(pooler.databases)
    owner.callback(twin._finish)
    return twin


def take_over(owner, old, **changes):
    """Returns the new process once it is in charge. The old one may still have clients."""
    new = twin_of(owner, old).configure(**changes).start("--takeover", old.ini_path)
    old.await_log(f"takeover: handing over to pid {new.process.pid}")
    return new


def upgrade(owner, old, **changes):
    """Returns the new process once the old one has gone."""
    new = take_over(owner, old, **changes)
    await_end(old, new)
    return new


def await_end(old, new):
    old.await_exit()
    assert "everything is handed over" in old.log
    new.await_log("takeover: finished")


def await_client(pooler, client):
    """Until the process that is in charge has this client."""
    wait_until(lambda: pooler.show("CLIENTS", port=client.port), "a client to arrive")


def meeting_point(pooler):
    """The abstract name on which a running pooler can be taken over."""
    sockets = Path("/proc/net/unix").read_text()
    (name,) = set(re.findall(rf"@(pgcarpool-takeover/\S+\.{pooler.port})$", sockets, re.M))
    return "\0" + name


def _call_as(uid, connection, call):
    """A Unix socket's peer learns the user of the process that made this call."""
    script = f"import socket; socket.socket(fileno={connection.fileno()}).{call}"
    subprocess.run([sys.executable, "-IS", "-c", script], pass_fds=[connection.fileno()], cwd="/", check=True,
                   timeout=PATIENCE, user=uid if IS_ROOT else None)


class Letter(NamedTuple):
    kind: str
    token: int
    body: bytes


class StandIn:
    """One end of the conduit between the two processes. It closes the descriptors that it is sent."""

    def __init__(self, connection):
        self.socket = connection
        connection.settimeout(PATIENCE)

    @classmethod
    def calling(cls, owner, pooler, uid=ACCOUNT.pw_uid):
        connection = owner.enter_context(socket.socket(socket.AF_UNIX))
        _call_as(uid, connection, f"connect({meeting_point(pooler)!r})")
        return cls(connection)

    def _read_bytes(self, size):
        data = b""
        while len(data) < size:
            more, descriptors, _, _ = socket.recv_fds(self.socket, size - len(data), 2)
            for descriptor in descriptors:
                os.close(descriptor)
            if not more:
                raise EOFError
            data += more
        return data

    def read(self):
        kind, _, token, size = HEADER.unpack(self._read_bytes(HEADER.size))
        return Letter(kind.decode(), token, self._read_bytes(size))

    def read_until(self, kind):
        while (letter := self.read()).kind != kind:
            pass
        return letter

    def send(self, kind, token=0, body=b""):
        self.socket.sendall(HEADER.pack(kind.encode(), 0, token, len(body)) + body)

    def close(self):
        self.socket.close()


def listen_at(owner, name, uid=ACCOUNT.pw_uid):
    listener = owner.enter_context(socket.socket(socket.AF_UNIX))
    listener.bind(name)
    _call_as(uid, listener, "listen()")
    listener.settimeout(PATIENCE)
    return listener
