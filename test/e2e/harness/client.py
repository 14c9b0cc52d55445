"""A client that sends exactly the bytes that a test asks for."""

import os
import select
import socket
import struct
import sys
import weakref
from contextlib import suppress

from . import wire
from .passwords import Scram, md5_response
from .system import open_socket
from .wire import Message, Reply, ServerError

AUTH_OK, AUTH_PLAIN, AUTH_MD5, AUTH_SASL, AUTH_SASL_CONTINUE, AUTH_SASL_FINAL = 0, 3, 5, 10, 11, 12


class Closed(ConnectionError):
    """The other side closed the connection."""


class Client:
    def __init__(self, host, port):
        self.address = host, port
        self.socket = open_socket(host, port)
        weakref.finalize(self, self.socket.close)
        self.greeting = Reply()  # every message of the login
        self.parameters = {}  # as last reported
        self.notifications = []  # (channel, payload), as read so far
        self.key = None  # the body of BackendKeyData
        self.tls = None  # the SSLContext in use
        self._unread = bytearray()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    # Logging in and leaving

    def start_tls(self, context, direct=False):
        """`direct` leaves out the SSLRequest."""
        if not direct:
            self.send(wire.SSL_REQUEST)
            assert self.read_bytes(1) == b"S" and not self._unread
        self.socket, self.tls = context.wrap_socket(self.socket), context
        weakref.finalize(self, self.socket.close)
        return self

    def login(self, user, password=None, version=wire.PROTOCOL_3_0, **parameters):
        self.send(wire.startup({"user": user, **parameters}, version))
        return self.finish_login(user, password)

    def finish_login(self, user, password=None):
        """Answers what follows the startup packet. A refusal is raised as a ServerError."""
        scram = Scram(password)
        while True:
            item = self.read()
            self.greeting.append(item)
            if item.kind == "Z":
                return self
            if item.kind == "E":
                raise ServerError(item)
            if item.kind == "K":
                self.key = item.body
            if item.kind == "R":
                self._answer(int.from_bytes(item.body[:4], "big"), item.body[4:], user, password, scram)

    def _answer(self, request, data, user, password, scram):
        if request == AUTH_PLAIN:
            self.send(wire.message("p", wire.cstring(password)))
        elif request == AUTH_MD5:
            self.send(wire.message("p", wire.cstring(md5_response(user, password, data))))
        elif request == AUTH_SASL:
            self.send(wire.message("p", wire.cstring("SCRAM-SHA-256") + wire.sized(scram.first)))
        elif request == AUTH_SASL_CONTINUE:
            self.send(wire.message("p", scram.final(data.decode()).encode()))
        elif request == AUTH_SASL_FINAL:
            assert data.decode() == scram.expected_verifier
        else:
            assert request == AUTH_OK

    @property
    def auth_requests(self):
        return [int.from_bytes(item.body[:4], "big") for item in self.greeting.only("R")]

    @property
    def port(self):
        """This end's TCP port, by which the console knows the client."""
        return self.socket.getsockname()[1]

    def close(self):
        """Leaves with Terminate."""
        with suppress(OSError):
            self.send(wire.TERMINATE)
        self.socket.close()

    def vanish(self, reset=False):
        """Leaves without a word."""
        if reset:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.socket.close()

    def start_cancel(self, key=None):
        """Returns the connection that carries the request."""
        carrier = Client(*self.address)
        if self.tls:
            carrier.start_tls(self.tls)
        carrier.send(wire.cancel_request(key or self.key))
        return carrier

    def cancel(self, key=None):
        """Like libpq, waits until the request has been dealt with."""
        assert self.start_cancel(key).read_to_end() == []

    # Writing

    def send(self, *messages):
        self.socket.sendall(b"".join(messages))

    def send_split(self, data, cuts=None):
        """Writes `data` in pieces that end at the offsets `cuts`; by default, byte by byte."""
        start = 0
        for end in [*(range(1, len(data)) if cuts is None else sorted(cuts)), len(data)]:
            self.socket.sendall(data[start:end])
            start = end
            os.sched_yield()  # gives the reader a chance to see the piece alone

    # Reading

    def read_bytes(self, size):
        while len(self._unread) < size:
            try:
                data = self.socket.recv(1 << 17)
            except ConnectionResetError:
                data = b""
            if not data:
                raise Closed("the connection was closed")
            self._unread += data
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data

    def read_bytes_to_end(self):
        """For an answer that may not be made of messages."""
        with suppress(Closed):
            self.read_bytes(sys.maxsize)
        return self.read_bytes(len(self._unread))

    def read(self):
        kind, size = struct.unpack("!cI", self.read_bytes(5))
        item = Message(kind.decode("latin-1"), self.read_bytes(size - 4))
        if item.kind == "S":
            name, value = item.strings
            self.parameters[name] = value
        elif item.kind == "A":
            self.notifications.append(tuple(wire.decode(item.body[4:]).split("\0")[:2]))
        return item

    def read_until(self, kinds="Z", count=1):
        """Reads up to the `count`th message of one of `kinds`. A FATAL error before that is raised."""
        reply = Reply()
        while count:
            try:
                reply.append(self.read())
            except (Closed, TimeoutError) as failure:
                raise type(failure)(f"{failure} while awaiting {kinds!r}, after {reply[-10:]}") from None
            count -= reply[-1].kind in kinds
            if count and reply[-1].kind == "E" and reply[-1].fields["S"] == "FATAL":
                raise ServerError(reply[-1])
        return reply

    def read_to_end(self):
        """Reads until the other side closes."""
        reply = Reply()
        try:
            while True:
                reply.append(self.read())
        except Closed:
            return reply

    def fatal(self):
        """Expects one FATAL error and then a close. Returns the error."""
        reply = self.read_to_end()
        assert reply.error.severity == "FATAL" and reply[-1].kind == "E", reply
        return reply.error

    def has_input(self, within=0.0):
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        return bool(self._unread or self.tls and self.socket.pending() or poller.poll(within * 1000))

    def await_notifications(self, count):
        """Reads, without sending, until `count` have come in all."""
        while len(self.notifications) < count:
            item = self.read()
            assert item.kind == "A", item
        return self.notifications

    # Round trips

    def exchange(self, *messages, until="Z", count=1):
        """Sends in one write, then reads. Errors stay in the reply."""
        self.send(*messages)
        return self.read_until(until, count)

    def attempt(self, sql):
        """A simple query that may fail."""
        return self.exchange(wire.query(sql))

    def query(self, *statements):
        """One simple query after another, each of which must succeed. Returns the last reply."""
        return [self.attempt(sql).check() for sql in statements][-1]

    def value(self, sql):
        return self.attempt(sql).value

    def sqlstate(self, sql):
        """Of a simple query that must fail."""
        return self.attempt(sql).error.sqlstate

    def setting(self, name):
        """A custom setting that was never set reads as "", whether or not the backend has heard of it."""
        return self.value(f"SELECT current_setting('{name}', true)") or ""

    def backend_pid(self):
        return int(self.value("SELECT pg_backend_pid()"))

    def prepare(self, name, sql, types=()):
        return self.exchange(wire.parse(name, sql, types), wire.SYNC).check()

    def run(self, name, *values):
        """Bind, Execute and Sync of a prepared statement, which may fail."""
        return self.exchange(wire.bind(name, *values), wire.execute(), wire.SYNC)

    def works(self):
        return self.value("SELECT 'alive'") == "alive"

    def begin(self):
        """Opens a transaction that really holds a backend, and returns the backend's pid."""
        self.query("BEGIN")
        return self.backend_pid()
