"""The console: who gets in, and what SHOW tells."""

import calendar
import os
import re
import time

import pytest

from harness import wire
from harness.certificates import Authority
from harness.endpoint import SUPERUSER, USER, password_of
from harness.pooler import ADMIN, WATCHER
from harness.system import IS_ROOT, run_as_account, write_file
from harness.waiting import in_parallel, repeating, wait_for_value, wait_until
from harness.wire import query

TYPES = {"": wire.TEXT, "i": wire.INT4, "q": wire.INT8, "n": wire.NUMERIC, "b": 17}
SOCKET_COLUMNS = """type user database replication state addr port:i local_addr local_port:i connect_time
    request_time wait:i wait_us:i close_needed:i ptr link remote_pid:i tls application_name
    prepared_statements:i id:i"""
BUFFER_COLUMNS = " recv_pos:i pkt_pos:i pkt_remain:i send_pos:i send_remain:i pkt_avail:i send_avail:i"
TRAFFIC_COLUMNS = """database server_assignment_count:n xact_count:n query_count:n bytes_received:n
    bytes_sent:n xact_time:n query_time:n wait_time:n"""
COLUMNS = {
    "VERSION": "version",
    "STATE": "key value",
    "LISTS": "list items:i",
    "PEERS": "peer_id:i host port:i pool_size:i",
    "PEER_POOLS": "peer_id:i cl_active_cancel_req:i cl_waiting_cancel_req:i sv_active_cancel:i sv_login:i",
    "SOCKETS": SOCKET_COLUMNS + BUFFER_COLUMNS,
    "ACTIVE_SOCKETS": SOCKET_COLUMNS + BUFFER_COLUMNS,
    "STATS_TOTALS": TRAFFIC_COLUMNS + " client_parse_count:n server_parse_count:n bind_count:n",
    "STATS_AVERAGES": TRAFFIC_COLUMNS + " avg_client_parse_count:n avg_server_parse_count:n avg_bind_count:n",
    "TOTALS": "name value:n",
    "MEM": "name size:i used:i free:i memtotal:i",
    "DNS_HOSTS": "hostname ttl:q addrs",
    "DNS_ZONES": "zonename serial:q count:i",
    "FDS": """fd:i task user database addr port:i cancel:q link:i client_encoding std_strings datestyle
        timezone password scram_client_key:b scram_server_key:b""",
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


def pairs(pooler, subject):
    """Of a SHOW that has names and numbers."""
    return {name: int(value) for name, value in pooler.admin(f"SHOW {subject}").rows}


def test_columns_are_pgbouncers(pooler):
    client, console = pooler.connect(), pooler.console()
    client.begin()
    for subject, columns in COLUMNS.items():
        reply = console.query(f"SHOW {subject}")
        expected = [(name, TYPES[code]) for name, _, code in (c.partition(":") for c in columns.split())]
        assert [(column.name, column.type) for column in reply.columns] == expected
        assert {(column.table, column.modifier, column.format) for column in reply.columns} == {(0, -1, 0)}
        assert reply.tags == ["SHOW"] and bool(reply.records) != subject.startswith(("PEER", "DNS")), subject
        numbers = [name for name, oid in expected if oid != wire.TEXT and subject != "FDS"]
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
    for command in ["PAUSE", "RESUME", "RELOAD", "RECONNECT", "WAIT_CLOSE", "SHUTDOWN", "SUSPEND", "KILL",
                    "KILL_CLIENT 1", "DISABLE x", "ENABLE x", "SET verbose = 1", "SHOW FDS", "EXPLAIN x y"]:
        assert console.attempt(command).error.message == "admin access needed"
    for subject in COLUMNS.keys() - {"FDS"}:
        assert console.query(f"SHOW {subject}").tags == ["SHOW"]
    assert pooler.serves()


def test_console_is_reachable_at_max_client_conn(start_pooler):
    pooler = start_pooler(max_client_conn=2)
    clients = pooler.clients(2)
    assert pooler.refusal().sqlstate == "53300"
    consoles = [pooler.connect(user, database="pgbouncer") for user in [ADMIN, WATCHER]]
    for console in consoles:
        assert len(console.query("SHOW CLIENTS").rows) == len(clients + consoles)


def test_settings_that_drivers_ask_for(pooler):
    console = pooler.console(WATCHER)
    for name, value in [("client_encoding", "UTF-8"), ("default_transaction_isolation", "read committed"),
                        ("standard_conforming_strings", "on"), ("datestyle", "ISO"), ("timezone", "GMT")]:
        reply = console.query(f"SET {name.upper()} TO 'other'")
        assert (reply.notices, reply.tags) == (["SET ignored"], ["SET"])
        assert console.query(f"SHOW {name.upper()}").records == [{name: value}]


@pytest.mark.parametrize("command", ["show version", "  Show\n\tVersion ; ", "SELECT version"])
def test_spelling_of_commands(pooler, command):
    assert pooler.console().value(command).startswith("PgBouncer")


def test_bad_commands_leave_the_console_usable(pooler):
    console = pooler.console()
    for command, text in [
        ("FLY", "invalid command 'FLY', use SHOW HELP;"), ("SHOW NOTHING", "SHOW HELP"),
        ("BEGIN", "SHOW HELP"), ('PAUSE "open', "SHOW HELP"), ("SHOW " + "x" * 64, "bad arguments"),
        ("x" * 3000, "x', use SHOW HELP;"), ("", "invalid command '',"), ("SET verbose = 'open", "SHOW HELP"),
        (f"SET logfile = '{'x' * 256}'", "bad arguments"),
        ("SHUTDOWN soon", "invalid command 'SHUTDOWN soon'"),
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
    commands = "SET RELOAD PAUSE RESUME DISABLE ENABLE RECONNECT KILL KILL_CLIENT SUSPEND SHUTDOWN WAIT_CLOSE"
    assert {*re.findall(r"\w+", reply.only("N")[0].fields["D"])} >= {*COLUMNS, "PINS", *commands.split()}


def test_unknown_message_ends_the_session(pooler):
    console = pooler.console()
    console.send(wire.function_call(1))
    assert [(error.severity, error.message) for error in console.read_to_end().errors] == [
        ("ERROR", "unsupported packet type for admin console: 70"), ("FATAL", "bad packet")]


def test_malformed_query_ends_the_session(pooler):
    console = pooler.console()
    console.send(wire.message("Q", b"SHOW VERSION"))
    assert console.fatal().sqlstate == "08P01"


def test_disable_pqexec_applies_to_the_console(start_pooler):
    console = start_pooler(disable_pqexec=1).console()
    assert console.exchange(wire.statement("SHOW VERSION"), wire.SYNC).value.startswith("PgBouncer")
    console.send(wire.query("SHOW VERSION"))
    assert "PQexec disallowed" in console.fatal().message


def test_console_refuses_replication(pooler):
    assert pooler.refusal(ADMIN, database="pgbouncer", replication="database").sqlstate == "0A000"


def test_client_limit_of_a_user_binds_a_watcher_but_no_admin(start_pooler):
    pooler = start_pooler(max_user_client_connections=1)
    consoles = [pooler.console(user) for user in [WATCHER, ADMIN, ADMIN]]
    assert pooler.refusal(WATCHER, database="pgbouncer").sqlstate == "53300"
    assert all(console.query("SHOW VERSION").rows for console in consoles)


def test_results_that_nobody_reads_do_not_pile_up(start_pooler):
    pooler = start_pooler(secrets={f"user{n}": "" for n in range(2000)})
    before, console = pooler.peak_memory(), pooler.console()
    console.send(query("SHOW USERS") * 1000)
    wait_until(lambda: [row for row in pooler.show("ACTIVE_SOCKETS") if int(row["send_avail"]) > 50_000])
    assert pooler.peak_memory() - before < 20_000_000
    assert len(console.read_until(count=10).tags) == 10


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


def test_totals_and_averages_agree_with_stats(pooler, db):
    client, console = pooler.connect(), pooler.console()
    client.query(*["SELECT 1"] * 50)
    pooler.admin("PAUSE")
    stats = console.query("SHOW STATS").records
    assert [row["database"] for row in stats] == ["pgbouncer", db.dbname]
    assert pick(stats[0], "total_xact_count total_query_count total_sent") == ["2", "2", "0"]
    assert console.query("SHOW STATS_TOTALS").rows[1] == (*stats[1].values(),)[:12]
    averages = console.query("SHOW STATS_AVERAGES").records[1]
    assert averages["query_time"] == stats[1]["avg_query_time"] != "0"

    totals = pairs(pooler, "TOTALS")
    names = """server_assignment_count xact_count query_count client_bytes server_bytes xact_time query_time
        wait_time ps_client_parse_count ps_server_parse_count ps_bind_count""".split()
    assert [*totals] == [f"{kind}_{name}" for kind in ["total", "avg"] for name in names]
    assert totals["total_query_count"] == int(stats[1]["total_query_count"]) + 5
    assert totals["total_server_bytes"] == int(stats[1]["total_sent"])


def test_consoles_averages_forget_old_periods(start_pooler):
    console = start_pooler(stats_period=1).console()

    def average():
        return int(console.query("SHOW STATS").records[0]["avg_query_count"])

    wait_until(lambda: console.exchange(query("SHOW VERSION") * 2000, count=2000) and average() > 200)
    wait_until(lambda: average() < 200)


def test_show_users(start_pooler):
    limits = {"pool_size": 7, "reserve_pool_size": 0, "pool_mode": "session", "max_user_connections": 9}
    pooler = start_pooler(users={"ant": limits, "only_here": {"max_user_client_connections": 3}},
                          databases={"other": {"user": "forced"}}, max_user_client_connections=50)
    client = pooler.connect("ant")
    assert client.works()
    rows = {name: rest for name, *rest in pooler.admin("SHOW USERS").rows}
    assert [*rows] == sorted({*pooler.secrets, "only_here", "forced", "pgbouncer"})
    assert rows["ant"] == ["        7", "        0", "session", "9", "1", "50", "1"]
    assert rows["only_here"] == ["", "", None, "0", "0", "3", "0"]
    assert rows[ADMIN] == ["", "", None, "0", "0", "50", "1"]
    pooler.reload(users={"only_here": None, "ant": None}, secrets={"ant": None, "zebra": ""})
    assert pooler.admin("SHOW USERS").column == sorted({*rows, "zebra"} - {"only_here"})


def test_show_lists_sockets_and_mem_count_a_login(start_pooler, db):
    pooler = start_pooler(auth_type="md5")
    client, newcomer, console = pooler.connect(), pooler.open(), pooler.console()
    client.begin()
    newcomer.send(wire.startup({"user": "ant"})[:-3])
    wait_until(lambda: any(row[1] == "(nouser)" for row in console.query("SHOW ACTIVE_SOCKETS").rows))

    assert [pick(row, "database user state pkt_avail") for row in console.query("SHOW SOCKETS").records] == [
        ["(nodb)", "(nouser)", "cl_login", "15"], ["pgbouncer", ADMIN, "cl_active", "18"],
        [db.dbname, USER, "cl_active", "0"], [db.dbname, USER, "sv_active", "0"]]
    assert [row["state"] for row in console.query("SHOW CLIENTS").records] == ["idle", "active"]
    assert console.query("SHOW LISTS").rows == [(name, str(count)) for name, count in dict(
        databases=2, users=len(pooler.secrets) + 1, peers=0, pools=2, peer_pools=0, free_clients=0,
        used_clients=3, login_clients=1, free_servers=0, used_servers=1, dns_names=0, dns_zones=0,
        dns_queries=0, dns_pending=0).items()]

    caches = {row["name"]: row for row in console.query("SHOW MEM").records}
    assert [*caches] == [f"{name}_cache" for name in """user credentials db peer peer_pool pool
        outstanding_request server client iobuf var_list server_prepared_statement""".split()]
    assert [caches[f"{name}_cache"]["used"] for name in ["client", "server", "pool"]] == ["3", "1", "1"]
    assert int(caches["client_cache"]["memtotal"]) == 3 * int(caches["client_cache"]["size"]) > 0


def test_show_fds_has_no_secret(start_pooler, db):
    pooler = start_pooler(auth_type="scram-sha-256")
    client = pooler.connect("by_scram", datestyle="German")
    client.begin()
    rows = pooler.show("FDS")
    assert [row["task"] for row in rows] == ["pooler", "pooler", "client", "server"]
    assert {(row["addr"], int(row["port"])) for row in rows[:2]} == {
        ("127.0.0.1", pooler.port), ("unix", pooler.port)}
    assert pick(rows[2], "user database port datestyle link") == [
        "by_scram", db.dbname, str(client.port), "German, DMY", rows[3]["fd"]]
    for row in rows:
        assert pick(row, "cancel password scram_client_key scram_server_key") == [None] * 4
    assert len({row["fd"] for row in rows}) == 4


def test_tls_is_described_and_left_out_of_fds(start_pooler, cleanup, db):
    authority = Authority(cleanup)
    pooler = start_pooler(**authority.issue().for_clients())
    client = pooler.connect(tls=authority.context())
    cipher, version, _ = client.socket.cipher()
    assert pooler.row("CLIENTS", database=db.dbname)["tls"].startswith(f"{version}/{cipher}")
    assert pooler.show("FDS", task="client") == []


def test_replication_connections_are_marked(pooler, db):
    client = pooler.connect(SUPERUSER, replication="database")
    client.query("IDENTIFY_SYSTEM")
    for subject in ["CLIENTS", "SERVERS"]:
        assert pooler.row(subject, replication="logical")["state"] == "active"


def test_host_lists_names_and_peers(new_pooler, db):
    pooler = new_pooler(entry={"host": "localhost,127.0.0.1", "load_balance_hosts": "disable"}, peer_id=1)
    peers = "[peers]\n7 = host=/nowhere pool_size=3\n1 = host=::1 port=9\n"
    write_file(pooler.ini_path, pooler.ini_text() + peers)
    assert pooler.start().serves()
    assert [row["load_balance_hosts"] for row in pooler.show("DATABASES")] == [None, "disable"]
    assert [row["load_balance_hosts"] for row in pooler.show("POOLS")] == [None, "disable"]
    assert "127.0.0.1:0" in pooler.row("DNS_HOSTS", hostname="localhost")["addrs"].split(",")
    assert pooler.admin("SHOW PEERS").rows == [("1", "::1", "9", "1"), ("7", "/nowhere", "6432", "3")]
    assert pooler.admin("SHOW PEER_POOLS").rows == [("7", "0", "0", "0", "0")]
    assert pick(pairs(pooler, "LISTS"), "peers peer_pools dns_names") == [2, 1, 1]


def test_server_that_is_due_for_a_check_is_used(start_pooler):
    pooler = start_pooler(server_check_delay=0)
    assert pooler.serves()
    pooler.await_pool(sv_used=1, sv_idle=0)
    assert pooler.row("SERVERS")["state"] == "used"


def test_server_is_idle_while_the_catalog_is_read_but_tested_while_it_is_reset(start_pooler, relay, gate):
    pooler = start_pooler(entry=relay.entry, databases={"other": {"pool_mode": "session"}},
                          server_reset_query=gate.sql)
    relay.when_sent(b"pg_catalog.pg_proc", lambda link, item: relay.replies.hold())
    assert pooler.serves() and pooler.serves(database="other")
    wait_until(lambda: relay.count_sent("pg_catalog.pg_proc"))
    gate.await_arrivals()
    assert [row["state"] for row in pooler.show("SERVERS")] == ["tested", "idle"]
    assert [pick(row, "sv_tested sv_idle") for row in pooler.show("POOLS")] == [
        ["1", "0"], ["0", "0"], ["0", "1"]]
    gate.open()


def test_times_are_local(new_pooler, db):
    pooler = new_pooler().start(TZ="XYZ-5:30")
    before, client = time.time(), pooler.connect()
    shown = pooler.row("CLIENTS", port=client.port)["connect_time"]
    moment = calendar.timegm(time.strptime(shown, "%Y-%m-%d %H:%M:%S XYZ")) - 5.5 * 3600
    assert int(before) - 1 <= moment <= time.time()


def test_more_clients_and_pools_than_one_slice_holds(start_pooler):
    names = [f"db{n:03}" for n in range(600)]
    pooler = start_pooler(databases={name: {"user": USER} for name in names}, max_client_conn=1000, workers=2,
                          max_user_connections=1, log_connections=0)
    pooler.admin("PAUSE")
    clients = [pooler.open() for _ in names]
    for name, client in zip(reversed(names), clients):
        client.send(wire.startup({"user": USER, "database": name}))
    wait_for_value(lambda: [row["database"] for row in pooler.show("CLIENTS", state="waiting")], names)
    assert [row["database"] for row in pooler.show("POOLS", cl_waiting=1)] == names
    assert pooler.admin("SHOW STATS").column == [*names, "pgbouncer"]


@pytest.mark.parametrize("workers", [1, 4])
def test_console_keeps_up_while_clients_come_and_go(start_pooler, db, workers):
    pooler = start_pooler(workers=workers, default_pool_size=2)

    def look(subject):
        with pooler.console() as console:
            return [console.query(f"SHOW {subject}").tags for _ in range(5)]

    def visit():
        assert pooler.serves()

    def disturb():
        pooler.reconnect()
        pooler.reload()
        visit()

    with repeating(visit, visit, visit, disturb):
        assert in_parallel(look, COLUMNS) == [[["SHOW"]] * 5] * len(COLUMNS)
    pooler.await_pool(cl_active=0, cl_waiting=0, sv_active=0)


def test_show_workers(start_pooler):
    pooler = start_pooler(workers=3, default_pool_size=2)
    console, clients = pooler.console(), pooler.clients(6)
    assert clients[0].begin() != clients[1].begin()
    rows = console.query("SHOW WORKERS").records
    assert [(row["worker"], row["clients"]) for row in rows] == [("0", "2"), ("1", "2"), ("2", "2")]
    assert sum(int(row["servers"]) for row in rows) == 2
