"""LISTEN and NOTIFY in transaction mode."""

import resource

import pytest

from harness.waiting import in_parallel, wait_until
from harness.wire import ask, query


def heard(client, notifier):
    """The payloads that the client has received. Notifications keep their order, so one more that is sure
    to arrive shows that no other is still on its way."""
    client.query("LISTEN last")
    notifier.query("NOTIFY last")
    while ("last", "") not in client.notifications:
        client.read()
    return [payload for _, payload in client.notifications[:-1]]


def test_listener_hears_each_notification_once(start_endpoint, db, extended):
    a, b, c = start_endpoint(default_pool_size=3).clients(3)
    a.exchange(ask("LISTEN bell", extended)).check()
    c.query("BEGIN", "LISTEN bell", "ROLLBACK")
    b.query("NOTIFY bell, 'one'", "NOTIFY bell, 'two'")
    assert a.await_notifications(2) == [("bell", "one"), ("bell", "two")]
    a.query("UNLISTEN bell")
    b.query("NOTIFY bell, 'three'")
    assert [heard(client, db) for client in [a, b, c]] == [["one", "two"], [], []]


@pytest.mark.parametrize("statements, listening", [
    (["LISTEN bell", "LISTEN bell"], True),
    (["listen /* loud */ BELL"], True),
    (['LISTEN "Bell"'], False),
    (["BEGIN", "LISTEN bell", "COMMIT"], True),
    (["BEGIN", "SAVEPOINT p", "LISTEN bell", "ROLLBACK TO p", "COMMIT"], False),
    (["LISTEN bell; SELECT 1/0"], False),
    (["DO 'BEGIN LISTEN bell; END'"], True),
    (["LISTEN bell", "LISTEN other", "UNLISTEN other"], True),
    (["LISTEN bell", "BEGIN", "UNLISTEN bell", "ROLLBACK"], True),
    (["LISTEN bell", "UNLISTEN bell; LISTEN bell"], True),
    (["LISTEN bell", "DO 'BEGIN END'", "RESET ALL"], True),
    (["LISTEN bell", "UNLISTEN *"], False),
    (["LISTEN bell", "DISCARD ALL"], False),
    (["LISTEN bell", "DO 'BEGIN UNLISTEN bell; END'"], False),
], ids=lambda value: " / ".join(value) if isinstance(value, list) else "")
def test_listen_follows_commit_and_rollback(endpoint, db, statements, listening):
    a, b = endpoint.clients(2)
    for sql in statements:
        if a.attempt(sql).statuses == "I":
            assert b.works()
    db.query("NOTIFY bell, 'ring'")
    assert heard(a, db) == ["ring"] * listening
    assert b.works() and b.notifications == []


def test_channel_name_stays_text(endpoint, db):
    channel = 'a"; SELECT 1/0; --\u00e9'
    client = endpoint.connect()
    client.query('LISTEN "' + channel.replace('"', '""') + '"')
    db.query(f"SELECT pg_notify('{channel}', repeat('p', 7999))")
    assert client.await_notifications(1) == [(channel, "p" * 7999)]


def test_payload_arrives_in_the_listeners_encoding(endpoint, db):
    latin, unicode = endpoint.connect(client_encoding="LATIN1"), endpoint.connect()
    for client in [latin, unicode]:
        client.query("LISTEN bell")
    db.query("NOTIFY bell, '\u00e9'")
    assert latin.read().body.endswith(b"bell\0\xe9\0")
    assert unicode.await_notifications(1) == [("bell", "\u00e9")]


def test_listen_is_in_force_when_it_is_acknowledged(start_pooler, relay, db):
    client = start_pooler(entry=relay.entry).connect()
    relay.connect_delay, relay.to_server.delay = 0.1, 0.002
    for number in range(1, 6):
        client.query(f"LISTEN bell{number}")
        db.query(f"NOTIFY bell{number}")
        assert client.await_notifications(number)[-1] == (f"bell{number}", "")


@pytest.mark.parametrize("already_listening", [False, True])
def test_own_notification_in_the_listening_transaction_arrives_once(endpoint, db, already_listening):
    client, other = endpoint.clients(2)
    if already_listening:
        client.query("LISTEN bell")
    other.query("LISTEN bell")
    client.query("LISTEN bell; NOTIFY bell, 'mine'")
    assert heard(client, db) == ["mine"]


def test_notifications_wait_for_the_end_of_a_transaction(start_endpoint, db):
    busy, idle = start_endpoint(default_pool_size=2).clients(2)
    for client in [busy, idle]:
        client.query("LISTEN bell")
    busy.query("BEGIN")
    db.query("NOTIFY bell, 'one'")
    idle.await_notifications(1)
    busy.query("SELECT 1", "SELECT 2")
    assert busy.notifications == []
    busy.query("COMMIT")
    assert heard(busy, db) == ["one"]


def test_one_listener_leaving_does_not_silence_another(endpoint, db):
    a, b, c = endpoint.clients(3)
    for client in [a, b, c]:
        client.query("LISTEN bell")
    a.query("UNLISTEN bell")
    b.vanish()
    db.query("NOTIFY bell, 'ring'")
    assert heard(c, db) == ["ring"]


@pytest.mark.parametrize("workers", [1, 4])
def test_busy_listeners_get_everything_in_order(start_pooler, workers):
    pooler = start_pooler(default_pool_size=2, workers=workers)
    notifier, *listeners = pooler.clients(6)
    expected = [("bell", str(number)) for number in range(150)]
    for client in listeners:
        client.query("LISTEN bell")

    def act(client):
        if client is notifier:
            client.query(*(f"NOTIFY bell, '{payload}'" for _, payload in expected))
            return
        for sql in ["SELECT 1", "LISTEN bell", "BEGIN; SELECT 1; COMMIT", "DO 'BEGIN END'"] * 10:
            client.query(sql)
        assert client.await_notifications(len(expected)) == expected

    in_parallel(act, [notifier, *listeners])
    assert notifier.works() and notifier.notifications == []


def test_thousands_of_listeners_share_one_extra_connection(start_pooler, cleanup, db):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
    cleanup.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
    count = min(5000, limits[1] - 200)
    pooler = start_pooler(max_client_conn=count, log_connections=0, log_disconnections=0)
    listeners = pooler.clients(count)
    for number, client in enumerate(listeners):
        client.query(f"LISTEN bell{number % 10}")
    pooler.await_pool(cl_active=count, cl_waiting=0)
    assert len(db.backends()) == 2
    db.query("SELECT pg_notify('bell' || n, 'ring') FROM generate_series(0, 9) n")
    for number, client in enumerate(listeners):
        assert client.await_notifications(1) == [(f"bell{number % 10}", "ring")]


def test_listening_connection_counts_towards_the_database_limit(start_pooler, db):
    pooler = start_pooler(default_pool_size=2, max_db_connections=2)
    listener, holder, waiter = pooler.clients(3)
    for client in [holder, waiter]:
        client.begin()
    for client in [holder, waiter]:
        client.query("COMMIT")
    listener.query("LISTEN bell")
    holder.begin()
    pooler.enqueue(waiter, query("SELECT 1"))
    db.await_backends(2)
    assert not waiter.has_input(within=0.1)
    db.query("NOTIFY bell")
    assert listener.await_notifications(1) == [("bell", "")]


def test_listening_connection_ignores_age_and_idle_limits_and_ends_with_its_listeners(start_pooler, db):
    client = start_pooler(server_lifetime=0.1, server_idle_timeout=0.1).connect()
    client.query("LISTEN bell")
    db.await_backends(1)
    assert not client.has_input(within=0.4)
    db.query("NOTIFY bell")
    assert client.await_notifications(1) == [("bell", "")]
    client.query("UNLISTEN *")
    db.await_backends(0)


def test_listeners_are_disconnected_when_their_connection_is_lost(start_pooler, relay, db):
    pooler = start_pooler(entry=relay.entry, server_login_retry=0.05)
    listener, bystander = pooler.clients(2)
    listener.query("LISTEN bell")
    assert bystander.works()
    relay.cut()
    assert listener.fatal().sqlstate == "08006"
    wait_until(pooler.serves)
    bystander.query("LISTEN bell")
    db.query("NOTIFY bell, 'again'")
    assert heard(bystander, db) == ["again"]


@pytest.mark.parametrize("state", ["not reading", "in a transaction"])
def test_listener_that_falls_far_behind_is_disconnected(pooler, db, state):
    slow, prompt = pooler.connect(host=pooler.directory), pooler.connect()
    for client in [slow, prompt]:
        client.query("LISTEN bell")
    if state == "in a transaction":
        slow.begin()
    for sent in range(0, 1500, 100):  # 12 MB in all
        db.query(f"SELECT pg_notify('bell', lpad(n::text, 7999)) FROM generate_series({sent}, {sent + 99}) n")
        prompt.await_notifications(sent + 100)
    slow.read_to_end()
    assert slow.notifications == prompt.notifications[:len(slow.notifications)] != prompt.notifications
    assert prompt.works()


def test_session_mode_listens_on_the_clients_own_server(start_pooler, db):
    client = start_pooler(pool_mode="session").connect()
    client.query("LISTEN bell")
    db.query("NOTIFY bell, 'ring'")
    assert heard(client, db) == ["ring"]
    assert len(db.backends()) == 1
