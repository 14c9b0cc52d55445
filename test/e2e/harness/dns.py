"""A name server on loopback whose answers a test controls."""

import errno
import socket
import struct
import threading

A_RECORD = 1
NO_SUCH_NAME = 3


class NameServer:
    """resolv.conf cannot name a port, so this binds port 53 of some loopback address, and raises
    PermissionError if the process may not."""

    def __init__(self, owner):
        self.addresses = {}  # name -> its IPv4 addresses; any other name does not exist
        self.silent = False  # drop every request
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
            response = self._answer(packet[0])
            if not self.silent:
                self._socket.sendto(response, packet[1])

    def _answer(self, request):
        labels, at = [], 12
        while size := request[at]:
            labels.append(request[at + 1:at + 1 + size].decode())
            at += 1 + size
        name, question = ".".join(labels).lower(), request[12:at + 5]
        known, records = self.addresses.get(name), []
        if struct.unpack_from("!H", request, at + 1) == (A_RECORD,):
            self.asked.append(name)
            records = [struct.pack("!HHHIH", 0xC00C, A_RECORD, 1, 0, 4) + socket.inet_aton(address)
                       for address in known or []]
        flags = 0x8180 | (0 if known else NO_SUCH_NAME)
        return request[:2] + struct.pack("!5H", flags, 1, len(records), 0, 0) + question + b"".join(records)
