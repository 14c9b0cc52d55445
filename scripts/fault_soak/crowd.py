"""The clients of one round, a thread each: who they are, their pace, and when they may be disconnected."""
import random
import ssl
import threading
import time
from contextlib import suppress

from harness import wire
from harness.waiting import PATIENCE

from .bank import Bank
from .customer import Customer, Left
from .record import Broken, Record
from .session import Profile, Refused, Session
from .stage import CLUSTER, DIRECT, PLAIN, SESSION, USERS, Stage

STEPS_PER_SECOND = 200  # of all clients together
BEAT = 0.25  # clients wake together, or at this pace none would ever wait for a server
SHUT_DOWN = "57P01"
# What a client may be told when its server or the road to it has failed.
FAILURES = {SHUT_DOWN, "57P02", "57P03", "08006", "40001"}


def profile_of(number: int) -> Profile:
    """The first few hold a server connection all the time, so their number does not grow."""
    dice = random.Random(number)
    road = dice.choice(["tcp", "relay", "relay", "unix"])
    tls = road != "unix" and dice.random() < 0.25
    entry = dice.choice([CLUSTER, PLAIN, DIRECT])
    (habit,) = dice.choices(["plain", "settings", "listening"], [12, 7, 1])
    if number < 8:
        entry, habit = (PLAIN, "pinned") if number < 4 else (SESSION, "settings")
    return Profile(number, entry, USERS[number % len(USERS)], road, tls, habit)


class Crowd:
    def __init__(self, stage: Stage, record: Record, bank: Bank, size: int, seed: str) -> None:
        self.stage, self.record, self.bank = stage, record, bank
        self.is_harsh = False  # whether anything has been made to fail in this round
        self._pause = size / STEPS_PER_SECOND
        self._calm = threading.Event()
        self._threads = [threading.Thread(target=self._live, daemon=True,
                                          args=[profile_of(number), random.Random(f"{seed}/{number}")])
                         for number in range(size)]
        for thread in self._threads:
            thread.start()

    def dismiss(self) -> None:
        """With the faults over, each client has to finish what it began and be served once more."""
        self._calm.set()
        for thread in self._threads:
            thread.join()

    def _rest(self, dice: random.Random, mean: float) -> bool:
        """Returns whether the round goes on."""
        pause = dice.random() * max(2 * mean - BEAT, 0)
        return not self._calm.wait(pause + BEAT - (time.monotonic() + pause) % BEAT)

    def _live(self, profile: Profile, dice: random.Random) -> None:
        self._rest(dice, self._pause / 2)
        with self.record.watching(profile):
            failures_in_calm = 0
            while not self._visit(profile, dice) and not self.record.violations:
                time.sleep(BEAT)
                # Every transaction in session mode empties the cache.
                self._rest(dice, 5 if profile.entry == SESSION else 0)
                failures_in_calm += self._calm.is_set()
                if failures_in_calm > PATIENCE / BEAT:
                    raise TimeoutError("it is not served again after the faults")

    def _visit(self, profile: Profile, dice: random.Random) -> bool:
        """Returns whether the client has been served after the last fault."""
        session = Session(self.stage, self.record, profile, dice)
        customer = Customer(session, self.bank)
        # PAUSE waits for clients in session mode to leave.
        steps, pause = (2, 0.0) if profile.entry == SESSION else (dice.randint(1, 100), self._pause)
        try:
            with session.client, suppress(Left, Refused):
                customer.arrive()
                self.record.count("logins", profile.road + (" with TLS" if profile.tls else ""))
                while steps and not self._calm.is_set():
                    customer.take_step()
                    self._rest(dice, pause)
                    steps -= 1
                if self._calm.is_set():
                    customer.prove_served()
                    return True
        except (ConnectionError, ssl.SSLError, wire.ServerError) as failure:
            self._excuse(session, failure)
        except (Broken, TimeoutError) as failure:
            raise type(failure)(f"{failure}; {session.describe_last_request()}") from None
        return False

    def _excuse(self, session: Session, failure: Exception) -> None:
        profile = session.profile
        sqlstate = getattr(failure, "sqlstate", None)
        # PAUSE ends pins and listeners, and an upgrade ends TLS clients, as the manual says.
        is_fragile = profile.tls or profile.habit in ("pinned", "listening")
        allowed = {None, *FAILURES} if self.is_harsh else {None, SHUT_DOWN} if is_fragile else set()
        if sqlstate not in allowed:
            raise Broken(f"disconnected without cause: {failure}; {session.describe_last_request()}")
        self.record.count("disconnections", str(failure).split(",")[0] if sqlstate else "without a message")
