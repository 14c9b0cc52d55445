"""Replication connections, by hand and from PostgreSQL's own programs."""

import shutil
import subprocess
from contextlib import ExitStack

import pytest

from harness import wire
from harness.certificates import Authority
from harness.endpoint import SUPERUSER, USER
from harness.postgres import Database, Postgres
from harness.system import AS_ACCOUNT, environment, make_directory, run_as_account, write_file
from harness.waiting import PATIENCE, wait_for_value, wait_until
from harness.wire import query, startup

PHYSICAL, LOGICAL = {"replication": "true"}, {"replication": "database"}
BOTH_KINDS = pytest.mark.parametrize("kind", [PHYSICAL, LOGICAL], ids=["physical", "logical"])
# A standby asks for this database whatever it is told, and so do the programs before version 17.
FOR_PROGRAMS = {"databases": {"replication": {}}}


@pytest.fixture(scope="module")
def postgres(installation):
    """A server from which USER and by_scram may replicate."""
    with ExitStack() as owner:
        server = Postgres(owner, installation, wal_level="logical", wal_keep_size="64MB")
        server.admin.query(f"ALTER ROLE {USER} REPLICATION", "ALTER ROLE by_scram REPLICATION")
        with (server.data / "pg_hba.conf").open("a") as rules:
            rules.write("host replication by_scram 127.0.0.0/8 scram-sha-256\n"
                        "host replication all 127.0.0.0/8 trust\n")
        server.restart()
        yield server


@pytest.fixture(autouse=True)
def no_sender_is_left(postgres, cleanup):
    """The database cannot be dropped while one of its slots is in use."""
    cleanup.callback(wait_for_value, lambda: senders(postgres), [])


def senders(server, condition="true"):
    return server.admin.query(f"SELECT pid FROM pg_stat_replication WHERE {condition}").column


def wal_position(db):
    return db.value("SELECT pg_current_wal_insert_lsn()")


def start_streaming(client):
    position = client.query("IDENTIFY_SYSTEM").records[0]["xlogpos"]
    assert client.exchange(query(f"START_REPLICATION {position}"), until="WZ").kinds == "W"


def run_program(postgres, name, *arguments):
    result = run_as_account(postgres.programs / name, *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


# Commands


@pytest.mark.parametrize("mode", ["session", "transaction", "statement"])
@BOTH_KINDS
def test_identify_system(start_endpoint, db, kind, mode):
    client = start_endpoint(pool_mode=mode).connect(**kind)
    (row,) = client.query("IDENTIFY_SYSTEM").records
    assert row["systemid"] == db.value("SELECT system_identifier FROM pg_control_system()")
    assert row["dbname"] == (db.dbname if kind is LOGICAL else None)


@pytest.mark.parametrize("value, replicates", [
    ("on", True), ("YES", True), ("1", True), ("t", True), ("off", False), ("0", False), ("no", False),
])
def test_spellings_of_the_parameter(endpoint, value, replicates):
    reply = endpoint.connect(replication=value).attempt("IDENTIFY_SYSTEM")
    assert reply.sqlstates == ([] if replicates else ["42601"])


@pytest.mark.parametrize("value", ["maybe", "DATABASE", ""])
def test_invalid_value_is_refused(endpoint, value):
    error = endpoint.refusal(replication=value)
    assert error.sqlstate == "22023"
    assert error.message == f'invalid value for parameter "replication": "{value}"'


@pytest.mark.parametrize("mode", ["transaction", "statement"])
def test_logical_connection_is_a_session_in_every_mode(start_endpoint, mode):
    client = start_endpoint(pool_mode=mode).connect(**LOGICAL)
    pid = client.backend_pid()
    client.query("SET work_mem = '9MB'", "CREATE TEMP TABLE scratch AS SELECT 8 AS n")
    assert client.query("BEGIN").statuses == "T"
    assert client.query("SELECT n, current_setting('work_mem') FROM scratch").rows == [("8", "9MB")]
    assert client.sqlstate("SELECT 1/0") == "22012"
    assert client.query("COMMIT").tags == ["ROLLBACK"]
    assert client.backend_pid() == pid


def test_servers_refusals_of_sql_are_relayed(endpoint):
    client = endpoint.connect(**PHYSICAL)
    assert client.sqlstate("SELECT 1") == "0A000"
    assert client.exchange(wire.statement("IDENTIFY_SYSTEM"), wire.SYNC).sqlstates == ["08P01"]
    assert client.query("IDENTIFY_SYSTEM").rows


@BOTH_KINDS
def test_parameters_and_options_reach_the_server(endpoint, kind):
    assert endpoint.serves(application_name="earlier")
    client = endpoint.connect(options=r"-c work_mem=9MB --search_path=a,\ b", application_name="mirror's",
                              TimeZone="Asia/Tokyo", extra_float_digits="2", **kind)
    names = ["work_mem", "search_path", "application_name", "TimeZone", "extra_float_digits"]
    assert [client.value(f"SHOW {name}") for name in names] == ["9MB", "a, b", "mirror's", "Asia/Tokyo", "2"]
    assert [client.parameters[name] for name in names[2:4]] == ["mirror's", "Asia/Tokyo"]


@pytest.mark.parametrize("kind, work_mem", [(PHYSICAL, "4MB"), (LOGICAL, "7MB")], ids=["physical", "logical"])
def test_connect_query_runs_where_sql_can(start_pooler, kind, work_mem):
    pooler = start_pooler(entry={"connect_query": "SET work_mem = '7MB'"})
    assert pooler.connect(**kind).value("SHOW work_mem") == work_mem


def test_ignored_parameter_is_dropped(start_pooler):
    pooler = start_pooler(ignore_startup_parameters="no_such_knob")
    assert pooler.connect(no_such_knob="1", **PHYSICAL).query("IDENTIFY_SYSTEM").rows


def test_stream_ends_in_order_and_the_connection_goes_on(endpoint, db):
    client = endpoint.connect(**PHYSICAL)
    start_streaming(client)
    db.query("SET synchronous_commit = on", "CREATE TABLE news ()")
    assert client.read().kind == "d"
    assert client.exchange(wire.COPY_DONE).check().kinds.lstrip("d") == "cCCZ"
    assert client.query("IDENTIFY_SYSTEM").rows


@pytest.mark.parametrize("version", [wire.PROTOCOL_3_0, wire.PROTOCOL_3_2], ids=["3.0", "3.2"])
def test_cancel(endpoint, postgres, version):
    client = endpoint.connect(version=version, **LOGICAL)
    client.send(query("SELECT pg_sleep(600)"))
    wait_until(lambda: postgres.admin.query("SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'").rows)
    client.cancel()
    assert client.read_until().sqlstates == ["57014"]
    assert client.works()


# Logging in


@BOTH_KINDS
def test_password_on_both_sides(start_endpoint, kind):
    endpoint = start_endpoint(auth_type="scram-sha-256")
    assert endpoint.connect("by_scram", **kind).query("IDENTIFY_SYSTEM").rows
    assert endpoint.refusal("by_scram", "wrong", **kind).sqlstate == "28P01"


@BOTH_KINDS
def test_auth_query_runs_on_an_ordinary_connection(start_pooler, kind):
    pooler = start_pooler(auth_type="scram-sha-256", auth_user=SUPERUSER, secrets={"by_scram": None},
                          max_db_connections=1)
    assert pooler.connect("by_scram", **kind).query("IDENTIFY_SYSTEM").rows


@BOTH_KINDS
@pytest.mark.parametrize("login", [{"user": "ant"}, {"options": "-c work_mem=lots"}], ids=["role", "setting"])
def test_servers_refusal_reaches_the_client_and_harms_nobody(pooler, db, kind, login):
    assert pooler.refusal(**login, **kind).fields == db.refusal(**login, **kind).fields
    assert pooler.serves(login.get("user", USER))
    assert pooler.connect(**kind).query("IDENTIFY_SYSTEM").rows


def test_physical_connection_needs_no_database_on_the_server(start_pooler):
    pooler = start_pooler(entry={"dbname": "absent"})
    assert pooler.connect(**PHYSICAL).query("IDENTIFY_SYSTEM").rows
    assert pooler.refusal(**LOGICAL).sqlstate == "3D000"
    assert pooler.refusal().sqlstate == "3D000"
    assert pooler.connect(**PHYSICAL).query("IDENTIFY_SYSTEM").rows


@BOTH_KINDS
def test_dead_host_of_a_list_is_skipped(start_pooler, db, kind):
    pooler = start_pooler(entry={"host": f"127.0.0.9,{db.host}"})
    client = pooler.connect(options="-c work_mem=9MB", **kind)
    assert client.query("IDENTIFY_SYSTEM").rows and client.value("SHOW work_mem") == "9MB"


def test_server_that_is_down(start_pooler, relay):
    relay.stop()
    pooler = start_pooler(entry=relay.entry, client_login_timeout=0.5, server_login_retry=0.05)
    assert pooler.refusal(**PHYSICAL).sqlstate == "08006"


@pytest.mark.parametrize("database, admitted", [
    ("replication", [PHYSICAL]), ("all", [LOGICAL, {}]), ('"replication"', []),
], ids=["keyword", "all", "quoted"])
def test_hba_keyword_matches_physical_connections_alone(new_pooler, database, admitted):
    pooler = new_pooler(auth_type="hba", auth_hba_file="hba.conf", default_pool_size=3)
    write_file(pooler.directory / "hba.conf", f"host {database} all 127.0.0.0/8 trust\n")
    pooler.start()
    for kind in [PHYSICAL, LOGICAL, {}]:
        if kind in admitted:
            assert pooler.connect(**kind).value("SHOW work_mem") == "4MB"
        else:
            assert pooler.refusal(**kind).sqlstate == "28000"


# The pool


@pytest.mark.parametrize("kind, shown, logged", [(PHYSICAL, "physical", "yes"),
                                                 (LOGICAL, "logical", "database")])
def test_console_and_log_show_the_kind(start_pooler, postgres, kind, shown, logged):
    pooler = start_pooler(default_pool_size=2)
    plain, client = pooler.connect(), pooler.connect(**kind)
    plain.begin()
    client.query("IDENTIFY_SYSTEM")
    near, far = pooler.row("CLIENTS", replication=shown), pooler.row("SERVERS", replication=shown)
    assert (near["state"], far["state"], near["link"]) == ("active", "active", far["ptr"])
    assert [far["remote_pid"]] == senders(postgres)
    assert pooler.row("CLIENTS", port=plain.port)["replication"] == "none"
    pooler.await_pool(cl_active=2, sv_active=2)
    pooler.await_log(f"tls=no replication={logged}")


@pytest.mark.parametrize("limit", [{}, {"default_pool_size": 5, "max_db_connections": 1},
                                   {"default_pool_size": 5, "max_user_connections": 1}], ids=str)
def test_connection_takes_a_place_and_is_never_reused(start_pooler, db, limit):
    pooler = start_pooler(**limit)
    plain = pooler.connect()
    assert plain.works()
    client = pooler.connect(**LOGICAL)  # the idle server has to give way
    pid = client.backend_pid()
    db.await_backends(0)
    pooler.enqueue(plain, query("SELECT pg_backend_pid()"))
    assert not plain.has_input(within=0.05)
    client.close()
    assert int(plain.read_until().value) != pid
    assert pooler.connect(**LOGICAL).backend_pid() != pid


def test_client_waits_for_a_place(pooler, postgres):
    holder, client = pooler.connect(), pooler.open()
    holder.begin()
    pooler.enqueue(client, startup({"user": USER, "database": pooler.dbname, **PHYSICAL}))
    assert senders(postgres) == []
    holder.query("COMMIT")
    assert client.finish_login(USER).query("IDENTIFY_SYSTEM").rows


def test_client_that_leaves_the_queue_takes_no_place(pooler):
    holder, client = pooler.connect(), pooler.open()
    holder.begin()
    pooler.enqueue(client, startup({"user": USER, "database": pooler.dbname, **PHYSICAL}))
    client.vanish(reset=True)
    pooler.await_pool(cl_waiting=0)
    holder.query("COMMIT")
    assert holder.works()


@pytest.mark.parametrize("cause", [lambda pooler: pooler.reconnect(),
                                   lambda pooler: pooler.reload(entry={"host": "localhost"})],
                         ids=["RECONNECT", "reload"])
def test_obsolete_connection_is_closed_at_once(pooler, postgres, cause):
    client = pooler.connect(**PHYSICAL)
    start_streaming(client)
    cause(pooler)
    assert set(client.read_to_end().kinds) <= set("dE")
    wait_for_value(lambda: senders(postgres), [])


def test_stream_outlasts_the_poolers_timeouts(start_pooler, postgres):
    pooler = start_pooler(default_pool_size=2)
    client, bait = pooler.connect(**PHYSICAL), pooler.connect()
    start_streaming(client)
    pooler.reload(server_lifetime=0.1, server_idle_timeout=0.1, client_idle_timeout=0.3, server_check_delay=0)
    assert bait.fatal().sqlstate == "57P05"
    assert client.exchange(wire.COPY_DONE).check().statuses == "I"


def test_terminated_sender_is_relayed_alone(endpoint, postgres):
    client = endpoint.connect(**PHYSICAL)
    start_streaming(client)
    postgres.admin.query("SELECT pg_terminate_backend(pid) FROM pg_stat_replication")
    assert client.fatal().sqlstate == "57P01"


# PostgreSQL's programs


def test_pg_receivewal(start_pooler, postgres, db, cleanup):
    pooler, archive = start_pooler(**FOR_PROGRAMS), make_directory(cleanup)
    receiver = subprocess.Popen([postgres.programs / "pg_receivewal", "-nw", "--no-sync", "-D", archive,
                                 "-d", pooler.url()], cwd="/", env=environment(), **AS_ACCOUNT)
    cleanup.callback(receiver.wait, PATIENCE)
    cleanup.callback(receiver.kill)
    wait_until(lambda: senders(postgres, "state = 'streaming'"))
    db.query("CREATE TABLE news AS SELECT 'a word for the archive'::text")
    name = postgres.admin.value("SELECT pg_walfile_name(pg_switch_wal())")
    wait_until((archive / name).exists)
    assert (archive / name).read_bytes() == (postgres.data / "pg_wal" / name).read_bytes()


def test_pg_recvlogical(pooler, postgres, db, memo):
    def recvlogical(*arguments):
        return run_program(postgres, "pg_recvlogical", "-nw", "-d", pooler.url(), "--slot=tap", *arguments)

    recvlogical("--create-slot")
    db.query("SET synchronous_commit = on", "INSERT INTO memo SELECT generate_series(1, 5000)")
    output = recvlogical("--start", "--file=-", f"--endpos={wal_position(db)}")
    changes = [line for line in output.splitlines() if line.startswith("table")]
    assert changes == [f"table public.memo: INSERT: n[integer]:{n}" for n in range(1, 5001)]


def test_standby_is_made_and_fed_through_it(start_pooler, start_postgres, postgres, db, memo, cleanup):
    authority = Authority(cleanup)
    # pg_basebackup streams WAL on a second connection.
    pooler = start_pooler(default_pool_size=2, **FOR_PROGRAMS, **authority.issue().for_clients())
    url = f"{pooler.url()}?sslmode=verify-full&sslrootcert={authority.ca_file}&sslcert=none"
    standby = start_postgres()
    standby.stop()
    shutil.rmtree(standby.data)
    run_program(postgres, "pg_basebackup", "-w", "--no-sync", "--checkpoint=fast", "-D", standby.data,
                "-d", url)
    run_program(postgres, "pg_verifybackup", standby.data)

    write_file(standby.data / "standby.signal", "")
    standby.settings |= {"primary_conninfo": url, "wal_retrieve_retry_interval": 50}
    standby.start()
    reader = Database(standby, db.dbname).connect()
    for number in [1, 2]:
        db.query("SET synchronous_commit = on", f"INSERT INTO memo VALUES ({number})")
        wait_for_value(lambda: reader.value("SELECT max(n) FROM memo"), str(number))
        wait_until(lambda: pooler.show("SERVERS", replication="physical"))
        pooler.reconnect()


def test_impossible_length_from_either_side_ends_the_stream(start_pooler, relay):
    pooler = start_pooler(entry=relay.entry, default_pool_size=2)
    sender, receiver = pooler.clients(2, **LOGICAL)
    assert sender.works() and receiver.works()
    sender.send(b"Q" + wire.int32(2))
    assert sender.fatal().sqlstate == "08P01"
    relay.to_client.rewrite = lambda link, item: b"D" + wire.int32(2) if b"marker" in item.body else item
    receiver.send(query("SELECT 'marker'"))
    assert receiver.fatal().sqlstate == "08006"
    assert pooler.serves()


def test_subscription_through_the_pooler(start_pooler, start_postgres, db, memo):
    pooler = start_pooler(default_pool_size=3)
    db.query("INSERT INTO memo VALUES (1)", "CREATE PUBLICATION news FOR TABLE memo")
    copy = start_postgres(wal_retrieve_retry_interval=50).create_database().connect(SUPERUSER)
    copy.query("CREATE TABLE memo (n int)",
               f"CREATE SUBSCRIPTION reader CONNECTION '{pooler.url()}' PUBLICATION news")
    wait_for_value(lambda: copy.query("SELECT n FROM memo").column, ["1"])
    db.query("SET synchronous_commit = on", "INSERT INTO memo VALUES (2)")
    wait_for_value(lambda: copy.query("SELECT n FROM memo ORDER BY n").column, ["1", "2"])
    assert pooler.show("SERVERS", replication="logical")
