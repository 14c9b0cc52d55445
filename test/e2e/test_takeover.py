"""What a takeover carries from the old process to the new one. The processes themselves are the subject of
test_takeover_process.py."""

import itertools
import select
import signal
import subprocess
from contextlib import ExitStack, suppress

import pytest

from harness import wire
from harness.certificates import Authority
from harness.cluster import Cluster
from harness.endpoint import GROUP, PASSWORD_USERS, SUPERUSER, USER
from harness.logins import SCRAM
from harness.pooler import ADMIN, WATCHER
from harness.postgres import stored_secret
from harness.routing import PRIMARY, WHERE, await_roles, begin_on_replica, offload
from harness.system import AS_ACCOUNT, LOOPBACK, environment, run_as_account
from harness.takeover import await_client, await_end, take_over, upgrade
from harness.waiting import PATIENCE, repeating, wait_for_value, wait_until
from harness.wire import SYNC, query

MODES = pytest.mark.parametrize("mode", ["transaction", "session"])


@pytest.fixture(scope="module")
def ca():
    with ExitStack() as owner:
        yield Authority(owner)


@pytest.fixture
def start_with_tls(start_pooler, ca):
    """Its clients use TLS only if they say `tls=ca.context()`."""
    return lambda **changes: start_pooler(**ca.issue().for_clients("allow"), **changes)


# Sessions


@MODES
def test_settings_and_role_follow(start_pooler, cleanup, mode):
    old = start_pooler(pool_mode=mode, default_pool_size=2)
    client = old.connect(application_name="till", options="-c work_mem=5MB")
    client.query("SET work_mem = '7MB'", "SET shop.owner = 'ann'", "SET TimeZone = 'Asia/Tokyo'",
                 f"SET ROLE {GROUP}")
    reported = dict(client.parameters)
    new = upgrade(cleanup, old)

    assert new.connect().query("SELECT current_user, current_setting('work_mem')").rows == [(USER, "4MB")]
    assert [client.setting(name) for name in ["work_mem", "shop.owner", "role"]] == ["7MB", "ann", GROUP]
    assert client.parameters == reported
    client.query("RESET ALL", "RESET ROLE")
    assert list(map(client.setting, ["work_mem", "application_name", "role"])) == ["5MB", "till", "none"]


@MODES
def test_prepared_statements_follow(start_pooler, cleanup, ledgers, mode):
    old = start_pooler(pool_mode=mode)
    client = old.connect()
    client.query("SET search_path = north", "PREPARE by_sql(int) AS SELECT $1 * 2")
    client.prepare("tag", "SELECT tag FROM ledger")
    client.prepare("never run", "SELECT $1::int + 1")
    assert client.run("tag").value == "north" and client.value("EXECUTE by_sql(2)") == "4"
    client.prepare("", "SELECT 'unnamed'")
    upgrade(cleanup, upgrade(cleanup, old))

    assert client.run("").value == "unnamed"
    assert client.run("tag").value == "north" and client.run("never run", 1).value == "2"
    assert client.value("EXECUTE by_sql(4)") == "8"
    assert client.exchange(wire.parse("tag", "SELECT 1"), SYNC).sqlstates == ["42P05"]
    assert client.run("absent").sqlstates == ["26000"]


def test_statement_keeps_the_shape_of_its_rows(pooler, cleanup, db, memo):
    client = pooler.connect()
    client.prepare("all", "SELECT * FROM memo")
    upgrade(cleanup, pooler)
    db.query("ALTER TABLE memo ADD m int")
    assert client.run("all").sqlstates == ["0A000"]


def test_server_connections_move_and_leak_nothing(pooler, cleanup):
    first = pooler.connect()
    first.prepare("kept", "SELECT 1")
    first.query("SET work_mem = '7MB'", "SELECT set_config('shop.' || 'secret', 'x', false)")
    pid = first.backend_pid()
    second = upgrade(cleanup, pooler).connect()
    assert second.backend_pid() == pid
    assert (second.setting("work_mem"), second.setting("shop.secret")) == ("4MB", "")
    assert second.prepare("kept", "SELECT 2") and second.run("kept").value == "2"
    assert first.run("kept").value == "1"


@pytest.mark.parametrize("mode, pin, check", [
    ("transaction", "CREATE TEMP TABLE scratch AS SELECT 1 AS n", "SELECT n FROM scratch"),
    ("transaction", "SELECT pg_advisory_lock(7)", "SELECT pg_advisory_unlock(7)::int"),
    ("transaction", "DECLARE held CURSOR WITH HOLD FOR SELECT 1", "FETCH held"),
    ("session", "CREATE TEMP SEQUENCE ticket; SELECT nextval('ticket')", "SELECT lastval()"),
], ids=["temporary table", "advisory lock", "held cursor", "session"])
def test_client_brings_its_server(start_pooler, cleanup, mode, pin, check):
    old = start_pooler(pool_mode=mode)
    client = old.connect()
    client.query(pin)
    pid = client.backend_pid()
    new = upgrade(cleanup, old)

    other = new.connect()
    new.enqueue(other, query("SELECT count(*) FROM pg_class WHERE relnamespace = pg_my_temp_schema()"))
    assert client.backend_pid() == pid and client.value(check) == "1"
    client.close()
    assert other.read_until().value == "0" and other.backend_pid() == pid


@MODES
def test_open_transaction_ends_in_the_old_process(start_pooler, cleanup, memo, mode):
    old = start_pooler(pool_mode=mode, default_pool_size=2)
    client = old.connect()
    client.query("BEGIN", "INSERT INTO memo VALUES (1)", "SET work_mem = '7MB'")
    new = take_over(cleanup, old)
    assert new.serves() and not new.show("CLIENTS", port=client.port)
    client.query("INSERT INTO memo VALUES (2)", "COMMIT")
    await_end(old, new)
    assert memo() == [1, 2] and client.setting("work_mem") == "7MB"


def test_waiting_client_is_served_and_then_moves(pooler, cleanup):
    holder, waiter = pooler.clients(2)
    holder.begin()
    pooler.enqueue(waiter, query("SELECT 'served'"))
    new = take_over(cleanup, pooler)
    holder.query("COMMIT")
    assert waiter.read_until().value == "served"
    await_end(pooler, new)
    assert holder.works() and waiter.works()


def test_partial_messages_are_completed_in_the_new_process(start_pooler, cleanup):
    old = start_pooler()
    request = wire.statement("SELECT $1::text", "whole") + SYNC
    cuts = [1, 4, 5, 12]
    clients = old.clients(len(cuts))
    for client, cut in zip(clients, cuts):
        client.send(request[:cut])
    upgrade(cleanup, old)
    for client, cut in zip(clients, cuts):
        assert client.exchange(request[cut:]).value == "whole"


def test_login_under_way_is_finished_by_the_old_process(start_pooler, cleanup):
    old = start_pooler(auth_type=SCRAM)
    client = old.open()
    client.send(wire.startup({"user": USER, "database": old.dbname}))
    wait_until(client.has_input)
    new = take_over(cleanup, old)
    client.finish_login(USER, old.secrets[USER])
    await_end(old, new)
    assert client.works()


def test_client_that_reads_slowly_loses_nothing(pooler, cleanup):
    client = pooler.connect()
    client.send(query("SELECT repeat('x', 10000) FROM generate_series(1, 2000)"), query("SELECT 'next'"))
    wait_until(client.has_input)
    new = take_over(cleanup, pooler)
    assert len(client.read_until().rows) == 2000 and client.read_until().value == "next"
    await_end(pooler, new)


@pytest.mark.parametrize("version", [wire.PROTOCOL_3_0, wire.PROTOCOL_3_0 + 2], ids=["3.0", "3.2"])
@MODES
def test_cancel_key_works_before_and_after_the_move(start_pooler, cleanup, gate, mode, version):
    old = start_pooler(pool_mode=mode)
    client = old.connect(version=version)
    gate.block(client)
    new = take_over(cleanup, old)
    client.cancel()
    assert client.read_until().sqlstates == ["57014"]
    await_end(old, new)
    gate.block(client)
    client.cancel()
    assert client.read_until().sqlstates == ["57014"]


@MODES
def test_listeners_hear_each_notification_once_and_in_order(start_pooler, cleanup, db, mode):
    pooler = start_pooler(pool_mode=mode, default_pool_size=4)
    listeners, notifier, numbers = pooler.clients(4), db.connect(), itertools.count()
    for listener in listeners:
        listener.query("LISTEN news")
    with repeating(lambda: notifier.query(f"NOTIFY news, '{next(numbers)}'")):
        for _ in range(3):
            pooler = upgrade(cleanup, pooler)
    expected = [("news", str(number)) for number in range(next(numbers))] + [("news", "end")]
    notifier.query("NOTIFY news, 'end'")
    for listener in listeners:
        assert listener.await_notifications(len(expected)) == expected
        assert listener.query("SELECT pg_listening_channels()").column == ["news"]


def test_replication_connections_move(start_pooler, start_postgres, cleanup):
    server = start_postgres(wal_level="logical")
    server.use_rules("local all all trust", "host all all all trust", "host replication all all trust")
    database = server.create_database()
    old = start_pooler(database=database, default_pool_size=2)
    idle, streaming = (old.connect(SUPERUSER, replication=kind) for kind in ["database", "true"])
    idle.query("CREATE_REPLICATION_SLOT mine TEMPORARY LOGICAL pgoutput")
    position = streaming.query("IDENTIFY_SYSTEM").records[0]["xlogpos"]
    streaming.exchange(query(f"START_REPLICATION {position}"), until="W")
    with repeating(lambda: server.admin.query("SELECT pg_logical_emit_message(true, 'noise', '')")):
        upgrade(cleanup, old)
    server.admin.query("SET synchronous_commit = on", "SELECT pg_logical_emit_message(true, 'the end', '')")

    wal, expected_start = b"", None
    while b"the end" not in wal:
        if (body := streaming.read().body)[:1] == b"w":
            start, data = int.from_bytes(body[1:9], "big"), body[25:]
            assert expected_start in (None, start)
            wal, expected_start = wal[-10:] + data, start + len(data)
    assert idle.value("SELECT active_pid = pg_backend_pid() FROM pg_replication_slots") == "t"


@pytest.mark.parametrize("changes", [
    {"auth_type": SCRAM, "secrets": {"by_scram": stored_secret("by_scram")}},
    {"auth_type": SCRAM, "auth_user": SUPERUSER, "secrets": dict.fromkeys(PASSWORD_USERS)},
    {"auth_type": "passthrough", "secrets": dict.fromkeys(PASSWORD_USERS)},
], ids=["stored verifier", "auth_query", "passthrough"])
def test_new_process_can_log_in_with_what_the_old_has_learnt(start_pooler, cleanup, db, changes):
    old = start_pooler(**changes)
    client = old.connect("by_scram", host=old.directory)
    pid = client.backend_pid()
    new = upgrade(cleanup, old)
    db.terminate(pid)
    new.await_log("closing because")
    assert client.backend_pid() != pid


def test_console_clients_keep_their_rights_and_statements(pooler, cleanup):
    admin, watcher = pooler.console(), pooler.console(WATCHER)
    watcher.prepare("version", "SHOW VERSION")
    new = upgrade(cleanup, pooler, max_client_conn=77)
    assert {"key": "max_client_conn", "value": "77"}.items() <= next(
        row for row in watcher.query("SHOW CONFIG").records if row["key"] == "max_client_conn").items()
    assert "pgcarpool" in watcher.run("version").value
    assert watcher.attempt("RELOAD").error.message == "admin access needed"
    admin.query("RELOAD")
    assert "RELOAD command issued" in new.log


# A changed configuration


def test_changed_target_gets_new_connections(pooler, cleanup, postgres):
    other = postgres.create_database()
    cleanup.callback(other.drop)
    client = pooler.connect()
    assert client.works()
    upgrade(cleanup, pooler, entry={"dbname": other.dbname}, workers=3)
    assert client.value("SELECT current_database()") == other.dbname


def test_clients_of_a_dropped_entry_stay(start_pooler, cleanup):
    old = start_pooler(databases={"spare": {}})
    client = old.connect(database="spare")
    old.admin("RECONNECT")
    new = take_over(cleanup, old, databases={"spare": None})
    assert client.works() and new.refusal(database="spare").sqlstate == "3D000"
    client.close()
    await_end(old, new)


# TLS


def test_tls_client_stays_until_it_leaves(start_with_tls, cleanup, ca, gate):
    old = start_with_tls()
    encrypted, plain = old.connect(tls=ca.context()), old.connect()
    new = take_over(cleanup, old)
    await_client(new, plain)
    for _ in range(3):
        assert encrypted.works() and plain.works()
    gate.block(encrypted)
    encrypted.cancel()
    assert encrypted.read_until().sqlstates == ["57014"]
    later = new.connect(tls=ca.context())
    assert old.running
    encrypted.close()
    await_end(old, new)
    assert later.works()


def test_deadline_closes_only_what_cannot_move(start_with_tls, cleanup, ca, memo):
    old = start_with_tls(default_pool_size=2)
    idle, stuck = old.clients(2, tls=ca.context())
    plain = old.connect()
    stuck.begin()
    plain.query("BEGIN", "INSERT INTO memo VALUES (1)")
    new = take_over(cleanup, old, takeover_timeout=0.2)
    for client in [idle, stuck]:
        error = client.fatal()
        assert (error.sqlstate, error.message) == ("57P01", "takeover_timeout")
    plain.query("COMMIT")
    await_end(old, new)
    assert memo() == [1] and plain.works()


def test_deadline_closes_a_session_that_a_cancel_may_still_reach(start_pooler, cleanup, relay, gate):
    relay.cancels.hold()
    old = start_pooler(entry=relay.entry, pool_mode="session", cancel_wait_timeout=0.1)
    client = old.connect()
    gate.block(client)
    client.cancel()
    old.await_log("cancel_wait_timeout")
    gate.open()
    client.read_until()
    upgrade(cleanup, old, takeover_timeout=0.1)
    assert client.fatal().message == "takeover_timeout"


def test_tls_to_the_server_holds_only_pinned_clients(start_pooler, start_postgres, cleanup, ca):
    database = start_postgres(**ca.issue("db", LOOPBACK).for_postgres()).create_database()
    old = start_pooler(database=database, server_tls_sslmode="require", default_pool_size=2)
    pinned, free = old.clients(2)
    pinned.query("CREATE TEMP TABLE scratch AS SELECT 1 AS n")
    free.query("SET work_mem = '7MB'")
    new = take_over(cleanup, old)
    await_client(new, free)
    assert free.setting("work_mem") == "7MB" and pinned.value("SELECT n FROM scratch") == "1"
    assert not new.show("CLIENTS", port=pinned.port)
    pinned.query("DROP TABLE scratch")
    await_end(old, new)
    assert pinned.works()


# Limits


def count_open_links(relay):
    """Gives a list that gets, at each login to the server, the number of connections that are then open."""
    counts = []

    def is_open(link):
        poller = select.poll()
        with suppress(ValueError):
            poller.register(link.near, select.POLLRDHUP)
            return not link.closed and not poller.poll(0)
        return False

    def note(link, item):
        if item is link.sent[0]:
            counts.append(sum(map(is_open, list(relay.links))))
        return bytes(item)

    relay.to_server.rewrite = note
    return counts


@pytest.mark.parametrize("limit, changes", [
    (1, {"default_pool_size": 1}),
    (3, {"default_pool_size": 3}),
    (1, {"default_pool_size": 9, "max_db_connections": 1}),
    (3, {"default_pool_size": 9, "max_db_connections": 3, "logins": [USER, "ant"]}),
    (2, {"default_pool_size": 9, "max_user_connections": 2}),
    (2, {"default_pool_size": 2, "encrypted": [[True, True], [True, True], [False]]}),
], ids=["pool of 1", "pool of 3", "database of 1", "database of 3", "user of 2", "no queue in the newest"])
def test_three_processes_share_limits_and_starve_nobody(start_with_tls, cleanup, ca, relay, limit, changes):
    counts, changes = count_open_links(relay), dict(changes)
    logins, encrypted = changes.pop("logins", [USER]), changes.pop("encrypted", [[True, True, False]] * 3)
    poolers, served = [start_with_tls(entry=relay.entry, **changes)], {}

    def work(client):
        served[client] = 0

        def transact():
            client.query("BEGIN", "SELECT pg_sleep(0.002)", "COMMIT")
            served[client] += 1

        return transact

    with ExitStack() as load:
        for generation in range(3):
            if generation > 0:
                poolers.append(take_over(cleanup, poolers[-1]))
            clients = [poolers[-1].connect(user, tls=tls and ca.context()) for user in logins
                       for tls in encrypted[generation]]
            load.enter_context(repeating(*map(work, clients)))
            before = dict(served)
            wait_until(lambda: all(served[client] > count + 3 for client, count in before.items()),
                       "everyone's turn")
        assert all(pooler.running for pooler in poolers)
    assert max(counts) == limit
    for client in served:
        client.close()
    poolers[0].await_exit()
    await_end(*poolers[1:])


# Commands while the old process drains


@pytest.mark.parametrize("name", ["", "{}"], ids=["all", "one"])
def test_pause_outlasts_the_takeover(start_pooler, cleanup, db, name):
    old = start_pooler(databases={"spare": {}})
    name = name.format(old.dbname)
    moved, waiter = old.clients(2)
    old.admin("DISABLE spare")
    old.admin(f"PAUSE {name}")
    old.enqueue(waiter, query("SELECT 'served'"))
    new = take_over(cleanup, old)
    await_client(new, moved)
    new.enqueue(moved, query("SELECT 'served'"))
    db.await_backends(0)
    assert "disabled" in new.refusal(database="spare").message
    new.admin(f"RESUME {name}")
    assert waiter.read_until().value == moved.read_until().value == "served"
    await_end(old, new)


def test_commands_reach_the_clients_that_stay(start_with_tls, cleanup, ca, db, postgres):
    old = start_with_tls()
    client, waiter = old.clients(2, tls=ca.context())
    new = take_over(cleanup, old)
    assert new.console().attempt("SUSPEND").error.message == "cannot suspend during a takeover"

    pid = client.backend_pid()
    new.admin("RECONNECT")
    wait_until(lambda: client.backend_pid() != pid)

    client.begin()
    waiter.send(query("SELECT 'served'"))
    console = new.console()
    console.send(query("PAUSE"))
    assert client.works() and not console.has_input(0.1)
    client.query("COMMIT")
    console.read_until().check()
    db.await_backends(0)
    console.query("RESUME")
    assert waiter.read_until().value == "served"

    other = postgres.create_database()
    cleanup.callback(other.drop)
    new.reload(entry={"dbname": other.dbname})
    wait_for_value(lambda: client.value("SELECT current_database()"), other.dbname)

    new.admin(f"KILL {new.dbname}")
    assert client.fatal().sqlstate == waiter.fatal().sqlstate == "57P01"
    await_end(old, new)


def test_console_that_stays_may_only_look(start_with_tls, cleanup, ca):
    old = start_with_tls()
    client = old.connect(tls=ca.context())
    console = old.connect(ADMIN, database="pgbouncer", tls=ca.context())
    new = take_over(cleanup, old)
    assert console.query("SHOW POOLS").rows
    assert console.attempt("PAUSE").error.message == "another process has taken over: connect again"
    old.signal(signal.SIGUSR1)
    old.await_log("got SIGUSR1, but another process has taken over")
    assert client.works()
    client.close()
    await_end(old, new)


# Clusters and rules


def test_separate_pools_of_rules_move_and_keep_their_size(start_pooler, cleanup):
    old = start_pooler(rules={"reports": {"pattern": "report", "pool": "reports", "pool_size": 1}})
    pinned, other = old.clients(2)
    pinned.query("CREATE TEMP TABLE report AS SELECT pg_backend_pid() AS pid")
    ordinary = other.backend_pid()
    new = upgrade(cleanup, old)
    assert other.backend_pid() == ordinary
    other.send(query("SELECT pg_backend_pid() AS report"))
    new.await_pool(f"{new.dbname}/reports", cl_waiting=1)
    pid = pinned.value("SELECT pid FROM report")
    pinned.query("DROP TABLE report")
    assert other.read_until().value == pid != str(ordinary)


def test_replica_reads_see_the_other_process_write(start_with_tls, cleanup, installation, ca):
    cluster = Cluster(cleanup, installation)
    cluster.database.query("CREATE TABLE memo AS SELECT 0 AS n")
    cluster.catch_up()
    old = start_with_tls(database=cluster.database, default_pool_size=2,
                         entry=cluster.entry(read_routing="replicas", read_consistency="global"))
    staying, moving, reading = old.connect(tls=ca.context()), old.connect(), old.connect()
    read = WHERE + ", n FROM memo"
    offload(staying, read), offload(moving, read), begin_on_replica(reading)
    new = take_over(cleanup, old)
    await_client(new, moving)
    assert reading.value(WHERE) != PRIMARY and reading.query("COMMIT")
    offload(staying, read), offload(moving, read)

    cluster.replica.pause_replay()
    for number, (writer, reader) in enumerate([(moving, staying), (staying, moving)], 1):
        writer.query(f"UPDATE memo SET n = {number}")
        assert reader.query(read).rows == [(PRIMARY, str(number))]
    staying.close()
    await_end(old, new)
    assert moving.query(read).rows == [(PRIMARY, "2")]
    cluster.replica.resume_replay()
    assert offload(moving, read)[1] == "2"
    await_roles(new, "primary", "replica")
    assert f"{cluster.replica.address} closing because: handed over" in old.log
    assert "configuration changed" not in new.log and "close_needed" not in new.log


# Under load


def test_ten_upgrades_under_pgbench(start_pooler, cleanup, postgres, db):
    pooler = start_pooler(default_pool_size=10, max_client_conn=300, log_connections=0, log_disconnections=0)
    pgbench = postgres.programs / "pgbench"
    run_as_account(pgbench, "--initialize", "--init-steps=dtp", db.url(), check=True)
    db.query("INSERT INTO pgbench_branches SELECT n, 0 FROM generate_series(1, 50) n")
    load = subprocess.Popen([pgbench, "--no-vacuum", "--protocol=prepared", "--client=256", "--jobs=256",
                             "--time=600", pooler.url()], env=environment(), cwd="/", text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **AS_ACCOUNT)
    cleanup.callback(load.kill)

    def await_progress():
        committed = "SELECT count(*) FROM pgbench_history"
        before = int(db.value(committed))
        wait_until(lambda: load.poll() is not None or int(db.value(committed)) > before + 50, "transactions")

    wait_until(lambda: len(pooler.show("CLIENTS", user=USER)) == 256)
    for _ in range(10):
        await_progress()
        pooler = upgrade(cleanup, pooler)
    await_progress()
    assert len(pooler.show("CLIENTS", user=USER)) == 256
    load.send_signal(signal.SIGALRM)  # which is how its time runs out
    report = load.communicate(timeout=PATIENCE)[0]

    assert load.returncode == 0 and "error" not in report and "failed transactions: 0 " in report, report
    count, total = db.query("SELECT count(*), sum(delta) FROM pgbench_history").rows[0]
    assert f"actually processed: {count}\n" in report
    assert total == db.value("SELECT sum(bbalance) FROM pgbench_branches")
