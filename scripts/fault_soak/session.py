"""One login: its requests in every protocol, and the checks that hold for any reply."""
import random
import re
import time
from dataclasses import dataclass

from harness import wire
from harness.client import Client
from harness.endpoint import password_of
from harness.system import LOOPBACK

from .record import Broken, Record, expect
from .stage import Stage

CANCELED, CONFLICT_WITH_RECOVERY = "57014", "40001"


class Refused(Exception):
    """A request has failed for a good reason, and the session goes on."""


@dataclass(frozen=True)
class Profile:
    number: int
    entry: str
    user: str
    road: str  # "tcp", "relay" or "unix"
    tls: bool
    habit: str  # "plain", "settings", "pinned" or "listening"


class Session:
    def __init__(self, stage: Stage, record: Record, profile: Profile, dice: random.Random) -> None:
        self.record, self.profile, self.dice = record, profile, dice
        self.cancels = False  # whether the requests of this step are chased by a cancel
        self.status = "I"
        self._last_request = b""
        self._statements: dict[str, str] = {}  # names by text; other clients use them for other texts
        host = stage.pooler.directory if profile.road == "unix" else LOOPBACK
        self.client = Client(host, (stage.client_relay if profile.road == "relay" else stage.pooler).port)
        # A cancel that a relay had held up could rightly hit a later request.
        self.client.address = host, stage.pooler.port
        self._tls = stage.tls
        self._ahead = wire.Reply()

    def login(self, parameters: dict[str, str]) -> None:
        if self.profile.tls:
            self.client.start_tls(self._tls)
        user = self.profile.user
        self.client.login(user, password_of(user), database=self.profile.entry, **parameters)

    def request(self, sql: str, *values: object) -> bytes:
        """As a simple, an extended or a prepared statement."""
        protocol = self.dice.choice(["simple", "extended", "prepared"])
        self.record.count("requests", protocol)
        if protocol == "simple":
            return bytes(wire.query(re.sub(r"\$(\d)", lambda at: f"'{values[int(at[1]) - 1]}'", sql)))
        if protocol == "extended":
            return bytes(wire.statement(sql, *values) + wire.SYNC)
        if sql not in self._statements:
            name = f"s{len(self._statements)}"
            cancels, self.cancels = self.cancels, False
            self.exchange(wire.parse(name, sql) + wire.SYNC)
            self.cancels, self._statements[sql] = cancels, name
        return bytes(wire.bind(self._statements[sql], *values) + wire.execute() + wire.SYNC)

    def send(self, request: bytes) -> None:
        self._last_request = request
        self.client.send(request)

    def describe_last_request(self) -> str:
        return f"its last request was {self._last_request!r:.300}"

    def cancel(self) -> None:
        time.sleep(self.dice.random() * 0.003)
        self.client.cancel()
        self.record.count("faults", "cancel requests")

    def has_error(self, within: float) -> bool:
        """Reads ahead, as a notice or a row description is no sign that a query is over."""
        while self.client.has_input(within):
            self._ahead += self.client.read_until("NSATEZ")
            if self._ahead.errors and self._ahead.error.severity == "FATAL":
                raise self._ahead.error
            if self._ahead.errors:
                return True
        return False

    def receive(self, count: int = 1) -> wire.Reply:
        reply, self._ahead = self._ahead, wire.Reply()
        reply += self.client.read_until("Z", count)
        self.status = reply.statuses[-1]
        if self.profile.habit != "listening":
            expect(self.client.notifications, [], "notifications without LISTEN")
        for error in reply.errors:
            if error.sqlstate != CONFLICT_WITH_RECOVERY and not (error.sqlstate == CANCELED and self.cancels):
                raise Broken(f"an error that is not this client's: {error}")
            self.record.count("errors", str(error))
        if reply.errors:
            raise Refused
        return reply

    def exchange(self, request: bytes, count: int = 1) -> wire.Reply:
        self.send(request)
        if self.cancels and self.dice.random() < 0.7:
            self.cancel()
        return self.receive(count)

    def ask(self, sql: str, *values: object) -> wire.Reply:
        return self.exchange(self.request(sql, *values))

    def roll_back(self) -> None:
        self.cancels = False
        if self.status != "I":
            expect(self.exchange(wire.query("ROLLBACK")).statuses, "I", "the status after ROLLBACK")
