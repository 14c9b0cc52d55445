"""Random dialogues get the same replies from a primary and its replica as from one PostgreSQL."""

import re
from contextlib import ExitStack

import pytest

from harness.cluster import Cluster
from harness.endpoint import USER
from harness.routing import offload
from harness.wire import query
from mirror import vocabulary
from mirror.generator import Generator, Step
from mirror.player import show_difference
from test_mirror import play_all, pytest_generate_tests, reference  # noqa: F401

FEATURE_SETS = {
    "reads": ["reads", "prepared"],
    "state": ["reads", "prepared", "settings", "roles", "routines"],
    "pins": ["reads", "listen", "sequences", "temporary", "locks", "cursors"],
}


# A transaction that cannot leave its replica is refused these, or fails them with another message.
BEYOND_A_REPLICA = re.compile(r"LISTEN|lock|take|HOLD|TEMP|FROM STDIN|CHARACTERISTICS")
LEAVES_STATE = re.compile(r"SET|set_config|PREPARE|EXECUTE|DEALLOC|DISCARD|DO |_shop|widen|audit|doorway")


class ReadMostly(Generator):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.between_transactions += [self.read_only_transaction] * 16

    def within_reach(self, episode, pattern=BEYOND_A_REPLICA):
        while True:
            arity, steps = dict(self.arity), episode()
            if not any(pattern.search(step.data.decode("latin-1")) for step in steps):
                return steps
            self.arity = arity

    def sql(self, *table):
        while re.search("TRANSACTION READ ONLY|VACUUM", sql := super().sql(*table)):
            pass
        return sql

    def transaction(self):
        return self.within_reach(super().transaction, re.compile("BEGIN READ ONLY"))

    def read_only_transaction(self):
        steps = [self.request("<BEGIN|START TRANSACTION> <|ISOLATION LEVEL REPEATABLE READ> READ ONLY")]
        for _ in range(self.count(3)):
            steps += self.within_reach(self.short_reads if self.chance(0.5) else self.rng.choice(
                [episode for episode in self.anywhere if episode != self.copy_in]))
        last = self.text("<COMMIT|ROLLBACK>; ") + self.sql()
        if self.chance(0.3) and not LEAVES_STATE.search(f"{steps} {last}"):
            return [*steps, Step(query(last))]
        return [*steps, self.request("<COMMIT|COMMIT|ROLLBACK>")]


@pytest.fixture(scope="module")
def cluster(installation):
    with ExitStack() as owner:
        yield Cluster(owner, installation)


@pytest.mark.parametrize("features", FEATURE_SETS)
def test_mirror_with_a_replica(start_pooler, cluster, reference, features, seed):  # noqa: F811
    clients = range(1, 7)
    version = int(reference.value("SHOW server_version_num"))
    dialogues = [ReadMostly(seed, me, FEATURE_SETS[features], version).dialogue(40) for me in clients]
    reference.query(vocabulary.schema(clients))
    database = cluster.renew("GRANT USAGE ON SCHEMA public TO PUBLIC", vocabulary.schema(clients))
    # So that no read leaves for the primary just because the machine is busy.
    pooler = start_pooler(database=database, entry=cluster.entry(read_routing="replicas", replica_wait=1),
                          default_pool_size=2, query_wait_notify=0, pin_idle_timeout=600)
    offload(pooler.connect())

    expected = play_all(reference, USER, dialogues, None)
    actual = play_all(pooler, USER, dialogues, expected)
    for me, dialogue, wanted, got in zip(clients, dialogues, expected, actual):
        if got != wanted:
            pytest.fail(f"{show_difference(dialogue, wanted, got)}\nseed {seed}, client {me}", pytrace=False)
    assert pooler.show("SHARING", database=f"{database.dbname}@{cluster.replica.address}")
