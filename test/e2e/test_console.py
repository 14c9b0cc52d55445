"""The console: who gets in, and what SHOW tells."""

import os
import re

import pytest

from harness import wire
from harness.endpoint import USER, password_of
from harness.pooler import ADMIN, WATCHER
from harness.system import IS_ROOT, run_as_account
from harness.waiting import in_parallel, repeating, wait_until
from harness.wire import query

TYPES = {"": wire.TEXT, "i": wire.INT4, "n": wire.NUMERIC}
SOCKET_COLUMNS = """type user database replication state addr port:i local_addr local_port:i connect_time
    request_time wait:i wait_us:i close_needed:i ptr link remote_pid:i tls application_name
    prepared_statements:i id:i"""
COLUMNS = {
    "VERSION": "version",
    "CONFIG": "key value default changeable",
    "DATABASES": """name host port:i database force_user pool_size:i min_pool_size:i reserve_pool_size:i
        server_lifetime:i pool_mode load_balance_hosts max_connections:i current_connections:i
        max_client_connections:i current_client_connections:i paused:i disabled:i""",
    "USERS": """name pool_size reserve_pool_size pool_mode max_user_connections:i current_connections:i
        max_user_client_connections:i current_client_connections:i""",
    "POOLS": """database user cl_active:i cl_waiting:i cl_active_cancel_req:i cl_waiting_cancel_req:i
        sv_active:i sv_active_cancel:i sv_being_canceled:i sv_idle:i sv_used:i sv_tested:i sv_login:i
        maxwait:i maxwait_us:i pool_mode load_balance_hosts""",
    "CLIENTS": SOCKET_COLUMNS,
    "SERVERS": SOCKET_COLUMNS,
    "STATS": """database total_server_assignment_count:n total_xact_count:n total_query_count:n
        total_received:n total_sent:n total_xact_time:n total_query_time:n total_wait_time:n
        total_client_parse_count:n total_server_parse_count:n total_bind_count:n
        avg_server_assignment_count:n avg_xact_count:n avg_query_count:n avg_recv:n avg_sent:n
        avg_xact_time:n avg_query_time:n avg_wait_time:n avg_client_parse_count:n avg_server_parse_count:n
        avg_bind_count:n""",
}


def pick(row, names):
    return [row[name] for name in names.split()]


@pytest.mark.parametrize("subject", COLUMNS)
def test_columns_are_pgbouncers(pooler, subject):
    client = pooler.connect()
    client.begin()
    reply = pooler.console(WATCHER).query(f"SHOW {subject}")
    expected = [(name, TYPES[code]) for name, _, code in (c.partition(":") for c in COLUMNS[subject].split())]
    assert [(column.name, column.type) for column in reply.columns] == expected
    assert {(column.table, column.modifier, column.format) for column in reply.columns} == {(0, -1, 0)}
    assert reply.tags == ["SHOW"] and reply.records
    numbers = [name for name, oid in expected if oid != wire.TEXT]
    assert all(row[name].isdigit() for row in reply.records for name in numbers)


@pytest.mark.parametrize("database", ["pgbouncer", "pgcarpool"])
def test_login_reports_what_drivers_need(pooler, database):
    console = pooler.connect(ADMIN, database=database)
    assert console.parameters.items() >= {
        "server_version": "1.25.2/bouncer", "client_encoding": "UTF8", "server_encoding": "UTF8",
        "DateStyle": "ISO", "TimeZone": "GMT", "standard_conforming_strings": "on", "is_superuser": "on",
    }.items()
    assert console.value("SHOW VERSION").startswith("PgBouncer")


def test_only_listed_users_with_their_passwords_get_in(start_pooler):
    pooler = start_pooler(auth_type="scram-sha-256")
    assert pooler.refusal(ADMIN, "wrong", database="pgbouncer").sqlstate == "28P01"
    assert "not allowed" in pooler.refusal(USER, database="pgbouncer").message
    assert pooler.refusal("pgbouncer", database="pgbouncer").sqlstate.startswith("28")


def test_own_uid_is_admin_on_the_unix_socket(start_pooler, postgres):
    pooler = start_pooler(auth_type="md5")
    result = run_as_account(postgres.programs / "psql", "-XAtw", "-h", pooler.directory, "-p", pooler.port,
                            "-c", "RELOAD", "pgbouncer", "pgbouncer")
    assert result.stdout == "RELOAD\n", result.stderr
    if IS_ROOT:
        assert pooler.refusal("pgbouncer", database="pgbouncer", host=pooler.directory).sqlstate[:2] == "28"


def test_stats_user_can_only_look(pooler):
    console = pooler.console(WATCHER)
    for command in ["PAUSE", "RESUME", "RELOAD", "RECONNECT", "WAIT_CLOSE", "SHUTDOWN"]:
        assert "admin access needed" in console.attempt(command).error.message
    assert console.query("SHOW POOLS").tags == ["SHOW"]
    assert pooler.serves()


@pytest.mark.parametrize("command", ["show version", "  Show\n\tVersion ; ", "SELECT version"])
def test_spelling_of_commands(pooler, command):
    assert pooler.console().value(command).startswith("PgBouncer")


def test_bad_commands_leave_the_console_usable(pooler):
    console = pooler.console()
    for command, text in [
        ("FLY", "invalid command 'FLY', use SHOW HELP;"), ("SHOW NOTHING", "SHOW HELP"),
        ("BEGIN", "SHOW HELP"), ('PAUSE "open', "SHOW HELP"), ("SHOW " + "x" * 3000, ""),
        ("PAUSE absent", "no such database: absent"),
        ("RECONNECT absent", "no such database: absent"), ("PAUSE pgbouncer", "cannot pause admin db"),
        ("RECONNECT pgbouncer", "cannot reconnect admin db"), ("RESUME", "pooler is not paused/suspended"),
        (f"RESUME {pooler.dbname}", f"database {pooler.dbname} is not paused"),
    ]:
        reply = console.attempt(command)
        assert (reply.kinds, reply.error.severity) == ("EZ", "ERROR") and text in reply.error.message, command
    assert console.query("SHOW VERSION").tags == ["SHOW"]


def test_pipelined_commands_are_answered_in_order(pooler):
    commands = ["PAUSE", "SHOW VERSION", "RELOAD", "RESUME"]
    reply = pooler.console().exchange(*map(query, commands), count=4)
    assert reply.check().tags == ["PAUSE", "SHOW", "RELOAD", "RESUME"]


def test_help_is_a_notice(pooler):
    reply = pooler.admin("SHOW HELP")
    assert (reply.notices, reply.rows, reply.tags) == (["Console usage"], [], ["SHOW"])
    for word in ["POOLS", "CLIENTS", "PINS", "RELOAD", "PAUSE", "RESUME", "RECONNECT", "SHUTDOWN"]:
        assert word in reply.only("N")[0].fields["D"]


def test_show_config(start_pooler):
    pooler = start_pooler(query_wait_timeout=2.5)
    rows = {row["key"]: pick(row, "value default changeable") for row in pooler.show("CONFIG")}
    assert [*rows] == sorted(rows)
    assert rows["query_wait_timeout"] == ["2.5", "120", "yes"]
    assert rows["pool_mode"] == ["transaction", "session", "yes"]
    assert rows["listen_port"] == [str(pooler.port), "6432", "no"]
    assert rows["unix_socket_mode"] == ["511", "0777", "no"]
    assert rows["user"][1] is None


def test_show_databases(start_pooler, db):
    entry = {"user": "by_md5", "password": password_of("by_md5"), "pool_size": 7, "reserve_pool_size": 2,
             "pool_mode": "session", "max_db_connections": 9, "max_db_client_connections": 11}
    pooler = start_pooler(databases={"Zoo": entry, "*": {}})
    client = pooler.connect(database="Zoo")
    assert client.works()
    rows = pooler.show("DATABASES")
    assert [row["name"] for row in rows if row["name"] != "pgcarpool"] == ["Zoo", "pgbouncer", db.dbname]
    assert [*rows[0].values()] == ["Zoo", db.host, str(db.port), db.dbname, "by_md5", "7", "0", "2", "3600",
                                   "session", None, "9", "1", "11", "1", "0", "0"]
    assert pick(rows[1], "port force_user pool_size pool_mode") == [
        str(pooler.port), "pgbouncer", "2", "statement"]
    assert pick(rows[-1], "force_user pool_size pool_mode") == [None, "1", None]
    assert entry["password"] not in str([pooler.admin(f"SHOW {subject}").rows for subject in COLUMNS])


def test_show_pools_clients_and_servers_agree(pooler, db):
    idle = pooler.connect(host=pooler.directory)
    active, waiting = pooler.connect(application_name="till"), pooler.connect()
    active.prepare("q", "SELECT 1")
    pid = active.begin()
    pooler.enqueue(waiting, query("SELECT 1"))

    pool = pooler.row("POOLS", database=db.dbname)
    assert pick(pool, "user cl_active cl_waiting sv_active sv_idle sv_login pool_mode") == [
        USER, "2", "1", "1", "0", "0", "transaction"]
    wait_until(lambda: pick(pooler.row("POOLS", database=db.dbname), "maxwait maxwait_us") != ["0", "0"])

    clients = {row["state"]: row for row in pooler.show("CLIENTS", database=db.dbname)}
    assert pick(clients["active"], "type user replication addr port local_addr local_port tls") == [
        "C", USER, "none", "127.0.0.1", str(active.port), "127.0.0.1", str(pooler.port), ""]
    assert pick(clients["active"], "application_name prepared_statements") == ["till", "1"]
    assert pick(clients["waiting"], "port link") == [str(waiting.port), ""]
    assert pick(clients["idle"], "addr remote_pid link") == ["unix", str(os.getpid()), ""]

    server = pooler.row("SERVERS")
    assert pick(server, "type user database state addr port remote_pid close_needed") == [
        "S", USER, db.dbname, "active", db.host, str(db.port), str(pid), "0"]
    assert pick(server, "ptr link") == pick(clients["active"], "link ptr")
    assert len({row["id"] for row in [server, *clients.values()]}) == 4
    for row in [server, *clients.values()]:
        assert re.fullmatch(r"0x[0-9a-f]+", row["ptr"])
        assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \S+", row["connect_time"])

    for client in [idle, active, waiting]:
        client.close()
    pooler.await_pool(cl_active=0, cl_waiting=0, sv_active=0)


def test_show_stats_counts_what_clients_do(pooler, db):
    def totals():
        row = pooler.row("STATS", database=db.dbname)
        return {name[6:]: int(value) for name, value in row.items() if name.startswith("total_")}

    client = pooler.connect()
    before = totals()
    client.query("SELECT pg_sleep(0.05)", f"SELECT repeat('{'x' * 5000}', 10)", "BEGIN", "SELECT 1", "COMMIT")
    client.prepare("q", "SELECT $1::int")
    assert [client.run("q", n).value for n in range(3)] == ["0", "1", "2"]
    wait_until(lambda: totals()["query_count"] - before["query_count"] >= 8)
    grown = {name: value - before[name] for name, value in totals().items()}
    assert grown["query_count"] <= 9 and 6 <= grown["xact_count"] <= 7  # a lone Parse may count
    assert (grown["client_parse_count"], grown["bind_count"]) == (1, 3)
    assert 5000 < grown["received"] < 6000 and 50_000 < grown["sent"] < 60_000
    assert grown["query_time"] >= 45_000 and grown["xact_time"] >= 45_000


@pytest.mark.parametrize("workers", [1, 4])
def test_console_keeps_up_while_clients_come_and_go(start_pooler, db, workers):
    pooler = start_pooler(workers=workers, default_pool_size=2)

    def look(subject):
        with pooler.console() as console:
            return [console.query(f"SHOW {subject}").tags for _ in range(10)]

    def visit():
        assert pooler.serves()

    def disturb():
        pooler.reconnect()
        pooler.reload()
        visit()

    with repeating(visit, visit, visit, disturb):
        assert in_parallel(look, COLUMNS) == [[["SHOW"]] * 10] * len(COLUMNS)
    pooler.await_pool(cl_active=0, cl_waiting=0, sv_active=0)
