"""What a client does between its login and its end, and what it knows the answers to be."""
import itertools
from collections.abc import Callable
from contextlib import suppress

from harness import wire
from harness.endpoint import GROUP
from harness.waiting import wait_until

from .bank import ACCOUNTS, TOTAL, Bank, Outcome
from .record import Broken, expect
from .session import Refused, Session

STATE = ("current_user, current_setting('work_mem'), current_setting('TimeZone'), "
         "coalesce(current_setting('soak.owner', true), '')")
TAGGED_READ = f"SELECT $1::text, {STATE} FROM accounts WHERE id = $2"
CACHED_READ = f"/* pgcarpool: cache ttl=300ms swr=1h */ SELECT number, {STATE} FROM edition"
BELONGINGS = ("SELECT to_regclass('pg_temp.mine') IS NOT NULL, array(SELECT objid FROM pg_locks "
              "WHERE locktype = 'advisory' AND pid = pg_backend_pid())")
DEBIT = "UPDATE accounts SET balance = balance - $2 WHERE id = $1"
ZONES = ["UTC", "Asia/Tokyo", "Europe/Oslo"]

_serials = itertools.count(1)


class Left(Exception):
    """The client has vanished on purpose."""


class Customer:
    def __init__(self, session: Session, bank: Bank) -> None:
        self.session, self.bank = session, bank
        self.dice, self.profile = session.dice, session.profile
        self.serial = next(_serials)
        self.role, self.work_mem, self.owner = self.profile.user, "4MB", ""
        self.zone = self.dice.choice(ZONES)
        # Ever new names would be ever new statements, whose tables fill too slowly to tell from a leak.
        self.channel = f"channel{self.profile.number}"
        self.notified: list[tuple[str, str]] = []
        self.is_pinned = False

    def arrive(self) -> None:
        self.session.login({} if self.zone == "UTC" else {"TimeZone": self.zone})
        if self.profile.habit == "settings":
            self.change_settings()
        elif self.profile.habit == "pinned":
            self.session.ask("SELECT pg_advisory_lock($1)", self.serial)
            self.session.ask("CREATE TEMP TABLE mine ()")
            self.is_pinned = True
        elif self.profile.habit == "listening":
            self.session.ask(f"LISTEN {self.channel}")

    def take_step(self) -> None:
        steps: dict[Callable[[], None], float] = {
            self.read: 40, self.read_cached: 20, self.read_newest_transfer: 8, self.read_pipelined: 3,
            self.read_large: 1, self.read_in_transaction: 2, self.read_belongings: 2, self.sleep: 1,
            self.transfer_at_once: 10, self.transfer_in_block: 6, self.publish: 0.5, self.vanish: 1,
            self.nap: 4,
            self.change_settings: 6 if self.profile.habit == "settings" else 0,
            self.notify: 40 if self.profile.habit == "listening" else 0,
        }
        (step,) = self.dice.choices(list(steps), list(steps.values()))
        self.session.cancels = self.dice.random() < 0.04
        with suppress(Refused):
            step()
        self.session.roll_back()

    def prove_served(self) -> None:
        self.read()
        self.transfer_at_once()

    # Reads

    @property
    def state(self) -> tuple[str, ...]:
        return self.role, self.work_mem, self.zone, self.owner

    def tag(self) -> str:
        return f"{self.serial}.{self.dice.getrandbits(32)}"

    def read(self) -> None:
        tag = self.tag()
        reply = self.session.ask(TAGGED_READ, tag, self.dice.randint(1, ACCOUNTS))
        expect(reply.rows, [(tag, *self.state)], "a tagged read")
        expect(self.session.client.parameters["TimeZone"], self.zone, "the reported time zone")

    def read_pipelined(self) -> None:
        tags = [self.tag() for _ in range(4)]
        reply = self.session.exchange(b"".join(self.session.request(TAGGED_READ, tag, 1) for tag in tags), 4)
        expect(reply.rows, [(tag, *self.state) for tag in tags], "pipelined reads")

    def read_large(self) -> None:
        tag, times = self.tag(), self.dice.choice([1, 1, 1, 2000])
        reply = self.session.ask("SELECT repeat($1, $2) FROM accounts WHERE id <= 10", tag, times)
        expect(reply.column, [tag * times] * 10, "a large read")

    def read_cached(self, request: bytes = b"") -> None:
        least = self.bank.edition
        ((edition, *state),) = self.session.exchange(request or self.session.request(CACHED_READ)).rows
        expect(tuple(state), self.state, "the settings in a cached read")
        if int(edition) < least:
            raise Broken(f"a cached read gave edition {edition} after {least} was acknowledged")

    def read_newest_transfer(self) -> None:
        if number := self.bank.newest:
            reply = self.session.ask("SELECT count(*) FROM transfers WHERE id = $1", number)
            expect(reply.value, "1", f"rows of the acknowledged transfer {number}")

    def read_in_transaction(self) -> None:
        self.session.ask("BEGIN READ ONLY")
        expect(self.session.ask("SELECT sum(balance) FROM accounts").value, str(TOTAL), "the money in all")
        self.read_newest_transfer()
        self.read()
        self.session.ask("COMMIT")

    def read_belongings(self) -> None:
        wanted = ("t", f"{{{self.serial}}}") if self.is_pinned else ("f", "{}")
        expect(self.session.ask(BELONGINGS).rows, [wanted], "the temporary table and the advisory locks")

    def nap(self) -> None:
        """Long enough for another client's cancel to hit."""
        tag = self.tag()
        expect(self.session.ask("SELECT $1::text FROM pg_sleep(0.02)", tag).value, tag, "a slow read")

    def sleep(self) -> None:
        """Only a cancel ends it. As in PostgreSQL, one that comes too early is lost."""
        def is_answered() -> bool:
            self.session.cancel()
            return self.session.has_error(within=0.05)

        self.session.cancels = True
        self.session.send(wire.query("SELECT pg_sleep(3600)"))
        wait_until(is_answered, "a cancel to take effect")
        raise Broken(f"an endless query was answered with {self.session.receive()}")

    # Writes

    def draw_transfer(self) -> tuple[int, int, int, int]:
        """Accounts are locked in rising order, so there is no deadlock."""
        low, high = sorted(self.dice.sample(range(1, ACCOUNTS + 1), 2))
        return self.bank.open_transfer(), low, high, self.dice.choice([-1, 1]) * self.dice.randint(1, 99)

    def commit(self, number: int, request: bytes, tag: str) -> wire.Reply:
        self.bank.outcomes[number] = Outcome.IN_DOUBT
        try:
            reply = self.session.exchange(request)
        except Refused:
            self.bank.outcomes[number] = Outcome.REFUSED
            raise
        expect((reply.tags, reply.statuses), ([tag], "I"), "the end of a transfer")
        self.bank.acknowledge(number)
        return reply

    def transfer_at_once(self) -> None:
        """It looks like a read, which could be sent twice."""
        transfer = self.draw_transfer()
        reply = self.commit(transfer[0], self.session.request("SELECT transfer($1, $2, $3, $4)", *transfer),
                            "SELECT 1")
        expect(reply.value, str(transfer[0]), "the number of a transfer")

    def transfer_in_block(self) -> None:
        number, low, high, amount = transfer = self.draw_transfer()
        self.session.ask("BEGIN")
        for account, debit in [(low, amount), (high, -amount)]:
            reply = self.session.ask(DEBIT, account, debit)
            expect((reply.tags, reply.statuses), (["UPDATE 1"], "T"), "half of a transfer")
        if self.dice.random() < 0.2:
            row = wire.copy_data("\t".join(map(str, transfer)) + "\n")
            self.session.exchange(wire.query("COPY transfers FROM STDIN") + row + wire.COPY_DONE)
        else:
            self.session.ask("INSERT INTO transfers VALUES ($1, $2, $3, $4)", *transfer)
        if self.dice.random() < 0.9:
            self.commit(number, self.session.request("COMMIT"), "COMMIT")

    def publish(self) -> None:
        request = self.session.request(CACHED_READ)
        self.read_cached(request)
        reply = self.session.ask("UPDATE edition SET number = number + 1 RETURNING number")
        self.bank.publish(int(reply.value))
        self.read_cached(request)

    def vanish(self) -> None:
        """Leaves half of a transfer, or a read whose reply nobody else may get."""
        if self.dice.random() < 0.5:
            self.session.ask("BEGIN")
            self.session.send(self.session.request(DEBIT, self.dice.randint(1, ACCOUNTS), 1))
        else:
            self.session.send(self.session.request(TAGGED_READ, self.tag(), 1))
        self.session.client.vanish(reset=self.dice.random() < 0.5)
        self.session.record.count("faults", "clients that vanished in mid-request")
        raise Left

    # Session state

    def change_settings(self) -> None:
        role, work_mem = self.dice.choice([self.profile.user, GROUP]), f"{self.dice.randint(65, 1023)}kB"
        owner = self.tag()
        is_kept = self.dice.random() < 0.8
        self.session.exchange(wire.query(
            f"BEGIN; SET ROLE {role}; SET work_mem = '{work_mem}'; SET soak.owner = '{owner}'; "
            + ("COMMIT" if is_kept else "ROLLBACK")))
        if is_kept:
            self.role, self.work_mem, self.owner = role, work_mem, owner

    def notify(self) -> None:
        def heard() -> list[tuple[str, str]]:
            """Without what an earlier session of this client may have had under way."""
            return [(channel, tag) for channel, tag in self.session.client.notifications
                    if channel != self.channel or tag.startswith(f"{self.serial}.")]

        notification = self.channel, self.tag()
        self.session.ask("SELECT pg_notify($1, $2)", *notification)
        self.notified.append(notification)
        while len(heard()) < len(self.notified):
            self.session.client.read_until("A")
        expect(heard(), self.notified, "notifications")
        self.session.record.count("requests", "notifications received")
