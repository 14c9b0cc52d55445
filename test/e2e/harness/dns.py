"""A name server on loopback whose answers a test controls."""

import errno
import socket
import struct
import threading

A_RECORD, SOA_RECORD = 1, 6
NO_SUCH_NAME = 3


def _record(kind, data):
    """For the name in the question, with a TTL of 0."""
    return struct.pack("!HHHIH", 0xC00C, kind, 1, 0, len(data)) + data


class NameServer:
    """resolv.conf cannot name a port, so this binds port 53 of some loopback address, and raises
    PermissionError if the process may not."""

    def __init__(self, owner):
        self.addresses = {}  # name -> its IPv4 addresses; any other name does not exist
        self.serials = {}  # zone -> the serial number in its SOA record
        self.silent = False  # drop every request
        self.polled = []  # the zone in each request for an SOA record
        self.asked = []  # the name in each request for IPv4 addresses
        self._socket = owner.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self.address = next(filter(self._try_to_bind, (f"127.53.53.{n}" for n in range(1, 255))))
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        owner.callback(self._stop)

    def _try_to_bind(self, address):
        try:
            self._socket.bind((address, 53))
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            return False
        return True

    def _stop(self):
        self._socket.sendto(b"", self._socket.getsockname())
        self._thread.join()

    def _serve(self):
        while (packet := self._socket.recvfrom(512))[0]:
            if response := self._answer(packet[0]):
                self._socket.sendto(response, packet[1])

    def _answer(self, request):
        labels, at = [], 12
        while size := request[at]:
            labels.append(request[at + 1:at + 1 + size].decode())
            at += 1 + size
        name, question = ".".join(labels).lower(), request[12:at + 5]
        (kind,), records = struct.unpack_from("!H", request, at + 1), []
        known = name in self.addresses or name in self.serials
        if kind == A_RECORD:
            records = [_record(kind, socket.inet_aton(address)) for address in self.addresses.get(name, [])]
            self.asked.append(name)
        elif kind == SOA_RECORD:
            if name in self.serials:
                numbers = struct.pack("!5I", self.serials[name], 1, 1, 1, 1)
                records = [_record(kind, b"\xc0\x0c" * 2 + numbers)]
            self.polled.append(name)
        flags = 0x8180 | (0 if known else NO_SUCH_NAME)
        header = request[:2] + struct.pack("!5H", flags, 1, len(records), 0, 0)
        return None if self.silent else header + question + b"".join(records)
