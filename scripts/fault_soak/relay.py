"""Loopback relays that pass bytes, TLS included, and can stall or reset each connection."""
import asyncio
import random
import socket
import struct
import threading
from contextlib import ExitStack
from typing import cast

from harness.system import LOOPBACK, reserve_port


class End(asyncio.Protocol):
    """One of the two sockets of a link. It reads only while its peer can take more."""

    transport: asyncio.Transport

    def __init__(self, relay: "Relay", peer: "End | None" = None) -> None:
        self.relay, self.peer = relay, peer
        self._holds = 0
        self._early = b""  # what came before there was a peer

    def hold(self, change: int) -> None:
        self._holds += change
        if self._holds:
            self.transport.pause_reading()
        else:
            self.transport.resume_reading()

    def stall(self, seconds: float) -> None:
        self.hold(1)
        self.relay.loop.call_later(seconds, self.hold, -1)

    def reset(self) -> None:
        if not self.transport.is_closing():
            no_linger = struct.pack("ii", 1, 0)
            self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
            self.transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.relay.ends[self] = None
        if self.peer:
            self.peer.peer = self
            self.transport.write(self.peer._early)
        else:
            self._dialling = self.relay.loop.create_task(self._dial())

    async def _dial(self) -> None:
        try:
            far, _ = await self.relay.loop.create_connection(lambda: End(self.relay, self), LOOPBACK,
                                                             self.relay.target)
        except OSError:
            self.reset()
        else:
            if self.transport.is_closing():
                far.close()

    def data_received(self, data: bytes) -> None:
        if not self.peer:
            self._early += data
        elif not self.peer.transport.is_closing():
            self.peer.transport.write(data)

    def pause_writing(self) -> None:
        if self.peer:
            self.peer.hold(1)

    def resume_writing(self) -> None:
        if self.peer:
            self.peer.hold(-1)

    def connection_lost(self, exc: Exception | None) -> None:
        del self.relay.ends[self]
        if self.peer:
            self.peer.transport.close()


class Relay:
    """Leads from its own `port` to the port `target`, until `owner` closes."""

    def __init__(self, owner: ExitStack, target: int) -> None:
        self.target = target
        self.port: int = reserve_port(owner)
        self.ends: dict[End, None] = {}  # the loop's thread
        self.loop = asyncio.new_event_loop()
        listener = self.loop.run_until_complete(
            self.loop.create_server(lambda: End(self), LOOPBACK, self.port, backlog=1024))
        thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        thread.start()
        owner.callback(listener.close)
        owner.callback(thread.join)
        owner.callback(self.loop.call_soon_threadsafe, self.loop.stop)

    def disturb(self, seed: float, share: float, stall: float, reset: bool) -> int:
        """Stalls that share of the sockets for `stall` seconds, and may then reset them. Returns how many.

        Each has one direction of a link, so a request or only its reply can be what is late or lost.
        """
        async def run() -> int:
            dice = random.Random(seed)
            chosen = [end for end in self.ends if end.peer and dice.random() < share]
            for end in chosen:
                end.stall(stall)
            await asyncio.sleep(stall * 0.9)
            for end in chosen if reset else []:
                end.reset()
            return len(chosen)

        return asyncio.run_coroutine_threadsafe(run(), self.loop).result()
