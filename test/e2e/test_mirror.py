"""Random dialogues get the same replies through a crowded pool as from PostgreSQL itself.

The direct variant of each test compares PostgreSQL with itself, which shows that the dialogues are
deterministic. To run more seeds, or one again:

    pytest test/e2e/test_mirror.py -k pooled --mirror-seeds=200
    pytest test/e2e/test_mirror.py -k "pooled and prepared" --mirror-seeds=17-17
"""

import pytest

from harness.cache import figure
from harness.crowd import BEHIND, FIRST, sharing_counts
from harness.endpoint import SUPERUSER, USER
from harness.waiting import in_parallel
from mirror import vocabulary
from mirror.generator import Generator
from mirror.player import play, show_difference

FEATURE_SETS = {
    **{feature: [feature] for feature in vocabulary.FEATURES},
    "movable": ["settings", "roles", "routines", "prepared", "listen", "sequences"],
    "everything": vocabulary.FEATURES,
    "cache": ["cache", "prepared"],
    "cache_with_state": ["cache", *vocabulary.FEATURES],
    "sharing": ["reads", "prepared"],
    "sharing_with_state": ["reads", "prepared", "settings", "roles", "routines"],
}


def pytest_generate_tests(metafunc):
    first, _, last = (metafunc.config.getoption("mirror_seeds") or "2").rpartition("-")
    metafunc.parametrize("seed", range(int(first or 1), int(last) + 1))


@pytest.fixture
def reference(postgres):
    database = postgres.create_database()
    yield database
    database.drop()


def play_all(endpoint, user, dialogues, expected):
    clients = [endpoint.connect(user, **dialogue.startup) for dialogue in dialogues]

    def play_one(index):
        with clients[index] as client:
            return play(client, dialogues[index], expected and expected[index])

    return in_parallel(play_one, range(len(clients)))


@pytest.mark.parametrize("features", FEATURE_SETS)
def test_mirror(start_endpoint, db, reference, features, seed):
    shares = "reads" in FEATURE_SETS[features]
    clients, episodes = (range(1, 17), 20) if shares else (range(1, 5), 80)
    version = int(db.value("SHOW server_version_num"))
    dialogues = [Generator(seed, me, FEATURE_SETS[features], version).dialogue(episodes) for me in clients]
    user = SUPERUSER if seed % 3 == 2 else USER
    settings = {"default_pool_size": 2 - seed % 2, "max_prepared_statements": 2 if seed % 4 >= 2 else 200,
                "pool_mode": "transaction" if seed % 7 else "session"}
    caches = "cache" in FEATURE_SETS[features]
    if caches:
        settings |= {"rules": {"all": {"cache_ttl": "1h"}}, "default_pool_size": 4 - seed % 2}
    for database in [db, reference]:
        database.query(vocabulary.schema(clients))
    # The two settings here would make the replies depend on how long a client waits.
    endpoint = start_endpoint(query_wait_notify=0, pin_idle_timeout=600, **settings)

    expected = play_all(reference, user, dialogues, None)
    actual = play_all(endpoint, user, dialogues, expected)
    for me, dialogue, wanted, got in zip(clients, dialogues, expected, actual):
        if got != wanted:
            case = f"seed {seed}, features {features}, client {me}, user {user}, {settings}"
            pytest.fail(f"{show_difference(dialogue, wanted, got)}\n{case}", pytrace=False)
    if features == "cache" and endpoint is not db and settings["pool_mode"] == "transaction":
        assert figure(endpoint, "hits") > 0
    if shares and endpoint is not db and settings["pool_mode"] == "transaction":
        # Clients whose settings have drifted apart seldom meet on a ride, but each still starts its own.
        event = FIRST if "settings" in FEATURE_SETS[features] else BEHIND
        assert sharing_counts(endpoint.console())[event] > 0
