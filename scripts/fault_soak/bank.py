"""The accounts, what clients were told of each transfer, and the audit that compares the two."""
import itertools
import threading
from collections import Counter
from enum import Enum

from harness.postgres import Database

from .record import expect

ACCOUNTS = 500
OPENING_BALANCE = 1000
TOTAL = ACCOUNTS * OPENING_BALANCE

# `transfers` has no unique key, so that a transfer which runs twice shows.
SCHEMA = f"""
    CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL) WITH (fillfactor = 50);
    INSERT INTO accounts SELECT generate_series(1, {ACCOUNTS}), {OPENING_BALANCE};
    CREATE TABLE transfers (id int, low int, high int, amount int);
    CREATE INDEX ON transfers (id);
    CREATE TABLE edition AS SELECT 0 AS number;
    GRANT ALL ON accounts, transfers, edition TO PUBLIC;
    CREATE FUNCTION transfer(int, int, int, int) RETURNS int LANGUAGE sql AS '
        UPDATE accounts SET balance = balance - $4 WHERE id = $2;
        UPDATE accounts SET balance = balance + $4 WHERE id = $3;
        INSERT INTO transfers VALUES ($1, $2, $3, $4) RETURNING id'
"""

UNEXPLAINED_BALANCES = f"""
    SELECT id FROM accounts LEFT JOIN (
        SELECT id, sum(amount) FROM (
            SELECT low AS id, -amount AS amount FROM transfers UNION ALL SELECT high, amount FROM transfers
        ) moves GROUP BY id
    ) moved USING (id) WHERE balance <> {OPENING_BALANCE} + coalesce(sum, 0)
"""


class Outcome(Enum):
    REFUSED = "refused, rolled back or cut off before its commit"
    IN_DOUBT = "cut off during its commit"
    ACKNOWLEDGED = "acknowledged"


class Bank:
    def __init__(self) -> None:
        self.outcomes: dict[int, Outcome] = {}  # each is written by its client alone
        self.newest = 0  # a transfer that was acknowledged lately
        self.edition = 0  # the highest that was acknowledged
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()

    def open_transfer(self) -> int:
        number = next(self._numbers)
        self.outcomes[number] = Outcome.REFUSED
        return number

    def acknowledge(self, number: int) -> None:
        self.outcomes[number] = Outcome.ACKNOWLEDGED
        self.newest = number

    def publish(self, edition: int) -> None:
        with self._lock:
            self.edition = max(self.edition, edition)

    def audit(self, database: Database) -> Counter[str]:
        """While no client is connected. Returns the number of transfers by outcome."""
        with database.connect() as auditor:
            listed = auditor.value("SELECT array_to_string(array(SELECT id FROM transfers), ' ')")
            expect(auditor.value("SELECT sum(balance) FROM accounts"), str(TOTAL), "the money in all")
            expect(auditor.query(UNEXPLAINED_BALANCES).column, [], "balances that transfers do not explain")
        stored = Counter(map(int, listed.split()))
        expect([number for number, times in stored.items() if times > 1], [], "transfers that ran twice")
        expect([number for number, outcome in self.outcomes.items()
                if outcome is Outcome.ACKNOWLEDGED and number not in stored], [], "lost transfers")
        expect([number for number in stored if self.outcomes[number] is Outcome.REFUSED], [],
               "refused transfers that were committed")
        return Counter(outcome.value + (", and committed" if outcome is Outcome.IN_DOUBT and number in stored
                                        else "") for number, outcome in self.outcomes.items())
