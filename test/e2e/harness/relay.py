"""A TCP relay that stands between the pooler and a server, records requests and injects faults."""

import socket
import threading
import time
from contextlib import suppress

from . import wire
from .system import LOOPBACK, open_socket, reserve_port
from .wire import Message


class Direction:
    """The controls for one direction of all the relay's links."""

    def __init__(self):
        self.delay = 0.0  # seconds before each message
        # Gets the link and a Message, and returns what to send instead: a Message or bytes. The packet
        # that opens a connection has the kind "".
        self.rewrite = lambda link, item: item
        self._open = threading.Event()
        self._open.set()

    def hold(self):
        self._open.clear()

    def release(self):
        self._open.set()

    def pass_on(self, link, item):
        self._open.wait()
        if self.delay:
            time.sleep(self.delay)
        return bytes(self.rewrite(link, item))


class Link:
    """One relayed connection."""

    def __init__(self, relay, near):
        self.relay, self.near, self.far = relay, near, None
        self.sent = []  # the messages to the server, as the pooler wrote them
        self.closed = False  # by the pooler, or by a cut
        self.thread = threading.Thread(target=self._serve, daemon=True)

    @property
    def is_cancel(self):
        return bool(self.sent) and self.sent[0].body.startswith(wire.int32(wire.CANCEL_CODE))

    def cut(self):
        for end in filter(None, [self.near, self.far]):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _serve(self):
        with self.near, suppress(OSError):
            self.near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            time.sleep(self.relay.connect_delay)
            with open_socket(*self.relay.target) as self.far:
                self.far.settimeout(None)
                back = threading.Thread(target=self._serve_replies, daemon=True)
                back.start()
                self._pump(self.near, self.far, self.relay.to_server, typed=False)
                self.closed = True
                back.join()
        self.closed = True

    def _serve_replies(self):
        self._pump(self.far, self.near, self.relay.to_client, typed=True)
        self.cut()

    def _pump(self, source, sink, direction, typed):
        with suppress(OSError), source.makefile("rb") as stream:
            while item := self._read(stream, typed):
                if bytes(item) in (wire.SSL_REQUEST, wire.GSS_REQUEST):
                    source.sendall(b"N")
                    continue
                typed = True
                if source is self.near:
                    self.sent.append(item)
                if self.is_cancel:
                    self.relay.cancels.pass_on(self, item)
                sink.sendall(direction.pass_on(self, item))
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    @staticmethod
    def _read(stream, typed):
        header = stream.read(4 + typed)
        if len(header) < 4 + typed:
            return None
        size = int.from_bytes(header[-4:], "big") - 4
        body = stream.read(size)
        return Message(header[:-4].decode("latin-1"), body) if len(body) == size else None


class Relay:
    """Listens on `host` and `port` until the ExitStack `owner` closes. It declines encryption."""

    def __init__(self, owner, target, host=LOOPBACK, port=None):
        self.target = target.host, target.port
        self.host, self.port = host, port or reserve_port(owner)
        self.entry = {"host": self.host, "port": self.port}  # for the pooler's database entry
        self.connect_delay = 0.0  # seconds for which each new connection is held back
        self.to_server, self.to_client = Direction(), Direction()
        self.cancels = Direction()  # holds or delays cancel requests alone
        self.links = []
        self._listener = None
        owner.callback(self._finish)
        self.start()

    def start(self):
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        self._listener = socket.create_server((self.host, self.port), family=family)
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def _accept(self):
        with suppress(OSError):
            while True:
                link = Link(self, self._listener.accept()[0])
                self.links.append(link)
                link.thread.start()

    def cut(self):
        """Breaks every link. New connections still work."""
        for link in self.links:
            link.cut()

    def stop(self):
        """Breaks every link and refuses new connections, until `start`."""
        if self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
            self._acceptor.join()
            self._listener.close()
            self._listener = None
        self.cut()

    def _finish(self):
        self.stop()
        for direction in [self.to_server, self.to_client, self.cancels]:
            direction.release()

    @property
    def cancel_keys(self):
        """Of the cancel requests that have come so far."""
        return [link.sent[0].body[4:] for link in self.links if link.is_cancel]

    def hang_up(self):
        """From now on, closes each connection at its first message. Unlike a refusal, that leaves a link."""
        def cut(link, item):
            link.cut()
            return b""

        self.to_server.rewrite = cut

    def when_sent(self, data, action):
        """Calls `action` once, in the relay's thread, before the message `data` goes on to the server."""
        def watch(link, item):
            if bytes(item) == data:
                self.to_server.rewrite = previous
                action()
            return previous(link, item)

        previous, self.to_server.rewrite = self.to_server.rewrite, watch

    def count_sent(self, text):
        """How many of the messages to the server held `text`."""
        return sum(text.encode() in item.body for link in self.links for item in link.sent)
