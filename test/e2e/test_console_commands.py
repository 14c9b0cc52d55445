"""SET, DISABLE, ENABLE, KILL, KILL_CLIENT and SUSPEND."""

import signal
import time

import pytest

from harness import wire
from harness.pooler import ADMIN
from harness.waiting import repeating, wait_until
from harness.wire import query


def state(console):
    return [key for key, value in console.query("SHOW STATE").rows if value == "yes"]


# SET


@pytest.mark.parametrize("command, tag", [
    ("SET default_pool_size = 2", "SET default_pool_size=2"),
    ("set default_pool_size to '2';", "SET default_pool_size=2"),
    ('SET "default_pool_size"="0x2"', "SET default_pool_size=0x2"),
])
def test_set_takes_effect_until_the_next_reload(pooler, command, tag):
    assert pooler.admin(command).tags == [tag]
    a, b = pooler.clients(2)
    assert a.begin() != b.begin()
    pooler.admin("RELOAD")
    assert pooler.config("default_pool_size") == "1"


def test_set_reads_quotes(pooler):
    pooler.admin("SET server_check_query = 'SELECT ''a;\"b'''")
    assert pooler.config("server_check_query") == "SELECT 'a;\"b'"


@pytest.mark.parametrize("name, value", [("pool_mode", "sometimes"), ("listen_port", 1), ("no_such", 1)])
def test_failed_set_changes_nothing_and_says_why(pooler, name, value):
    before = pooler.show("CONFIG")
    error = pooler.console().attempt(f"SET {name} = {value}").error
    assert (error.sqlstate, error.message) == ("08P01", "SET failed") and name in error.fields["D"]
    assert pooler.show("CONFIG") == before


def test_secret_in_a_set_reaches_neither_the_log_nor_show_config(pooler):
    console = pooler.console()
    options = "ldapserver=127.0.0.1 ldapbasedn=o=x ldapbinddn=cn=x ldapbindpasswd=Sesame"
    for command in [f"SET auth_ldap_options = {options}", f"SETT auth_ldap_options='{options}'",
                    f"SET auth_ldap_options = '{options} ldapport=x'",
                    f"SET auth_ldap_options = '{options}'"]:
        console.attempt(command)
    assert "invalid command 'SET auth_ldap_options" in pooler.log
    assert "Sesame" not in pooler.log + str(pooler.show("CONFIG"))


# DISABLE and ENABLE


def test_disable_refuses_only_new_clients_and_outlasts_a_reload(start_pooler, db):
    pooler = start_pooler(databases={"other": {}})
    client = pooler.connect()
    assert pooler.admin(f"DISABLE {db.dbname}").tags == ["DISABLE"]
    pooler.admin("RELOAD")
    assert pooler.refusal().message == f'database "{db.dbname}" is disabled'
    assert client.works() and pooler.serves(database="other")
    assert [row["name"] for row in pooler.show("DATABASES", disabled=1)] == [db.dbname]
    assert pooler.admin(f"ENABLE {db.dbname}").tags == ["ENABLE"]
    assert pooler.serves()
    assert f"DISABLE '{db.dbname}' command issued" in pooler.log


@pytest.mark.parametrize("command", ["PAUSE", "DISABLE", "RECONNECT", "KILL", "WAIT_CLOSE"])
def test_naming_a_database_makes_it_from_the_fallback(start_pooler, command):
    pooler = start_pooler(databases={"*": {}})
    assert pooler.admin(f'{command} "New one"').tags == [command]
    assert pooler.show("DATABASES", name="New one")


# KILL and KILL_CLIENT


def test_kill_drops_everything_of_one_database_and_leaves_it_paused(start_pooler, db):
    pooler = start_pooler(databases={"other": {}})
    idle, busy, waiting, elsewhere = *pooler.clients(3), pooler.connect(database="other")
    busy.begin()
    pooler.enqueue(waiting, query("SELECT 1"))
    assert pooler.admin(f"KILL {db.dbname}").tags == ["KILL"]
    for subject in ["CLIENTS", "SERVERS", "POOLS"]:
        assert pooler.show(subject, database=db.dbname) == []
    assert [client.fatal().message for client in [idle, busy, waiting]] == ["database removed"] * 3
    assert elsewhere.works()

    later = pooler.open()
    pooler.enqueue(later, wire.startup({"user": "rider", "database": db.dbname}))
    pooler.admin(f"RESUME {db.dbname}")
    assert later.finish_login("rider").works()


def test_bare_kill_pauses_each_database_that_has_a_pool(start_pooler, db):
    pooler = start_pooler(databases={"other": {}, "unused": {}})
    clients = [pooler.connect(), pooler.connect(database="other")]
    assert pooler.admin("KILL").tags == ["KILL"]
    assert [client.fatal().message for client in clients] == ["database removed"] * 2
    assert [row["name"] for row in pooler.show("DATABASES", paused=1)] == ["other", db.dbname]
    assert pooler.admin("SHOW POOLS").column == ["pgbouncer"]
    assert pooler.serves(database="unused")


def test_kill_client_ends_that_one_in_any_state(pooler, memo):
    spared, idle, busy, waiting = pooler.clients(4)
    other_console, console = (pooler.connect(ADMIN, database="pgbouncer") for _ in range(2))
    busy.query("BEGIN", "INSERT INTO memo VALUES (1)")
    pooler.enqueue(waiting, query("SELECT 1"))
    ids = {int(row["port"]): row["id"] for row in console.query("SHOW CLIENTS").records}
    for client in [idle, waiting, busy, other_console]:
        assert console.query(f"KILL_CLIENT {ids[client.port]}").tags == ["KILL_CLIENT"]
        assert client.fatal().message == "admin forced disconnect"
        assert console.attempt(f"KILL_CLIENT {ids[client.port]}").error.message == "client not found"
    for argument in ["", "x1", '"-1"', "0x10"]:
        assert console.attempt(f"KILL_CLIENT {argument}").error.message == "invalid client pointer supplied"

    console.send(wire.statement(f"KILL_CLIENT {ids[console.port]}"), wire.SYNC)
    assert console.fatal().message == "admin forced disconnect"
    assert spared.works() and memo() == []


# SUSPEND


def test_suspend_stops_all_traffic_but_the_consoles(pooler, db):
    client, doomed, console = *pooler.clients(2), pooler.console()
    pid = client.begin()
    assert console.query("SUSPEND").tags == ["SUSPEND"]
    assert state(console) == ["suspended"]
    client.send(query("SELECT pg_backend_pid()"))
    newcomer = pooler.open()
    newcomer.send(wire.startup({"user": "rider", "database": db.dbname}))

    for command in ["SUSPEND", "PAUSE", f"PAUSE {db.dbname}", "KILL"]:
        assert console.attempt(command).error.message == "already suspended/paused"
    (row,) = [row for row in console.query("SHOW CLIENTS").records if row["port"] == str(doomed.port)]
    console.query("RELOAD", "SHOW STATS", "SHOW FDS", f"KILL_CLIENT {row['id']}")
    assert doomed.fatal().message == "admin forced disconnect"
    assert not client.has_input(within=0.05) and not newcomer.has_input()

    assert console.query("RESUME").tags == ["RESUME"]
    assert state(console) == ["active"]
    assert client.read_until().value == str(pid)
    newcomer.finish_login("rider")


@pytest.mark.parametrize("how", ["SIGUSR2", "last console leaves", "other console"])
def test_ways_out_of_a_suspension(pooler, how):
    client, console, other = pooler.connect(), pooler.console(), pooler.console()
    console.query("SUSPEND")
    client.send(query("SELECT 1"))
    console.close()
    wait_until(lambda: len(other.query("SHOW CLIENTS").rows) == 2)
    assert state(other) == ["suspended"]
    {"SIGUSR2": lambda: pooler.signal(signal.SIGUSR2), "last console leaves": other.vanish,
     "other console": lambda: other.query("RESUME")}[how]()
    assert client.read_until().value == "1"


@pytest.mark.parametrize("command", ["SHUTDOWN", "SHUTDOWN WAIT_FOR_SERVERS"])
def test_shutdown_during_a_suspension(pooler, command):
    client, console = pooler.connect(), pooler.console()
    console.query("SUSPEND")
    console.send(query(command))
    pooler.await_exit()
    assert client.fatal().sqlstate == "57P01"


def test_suspend_refuses_when_something_is_paused(pooler, db):
    console = pooler.console()
    console.query(f"PAUSE {db.dbname}")
    assert console.attempt("SUSPEND").error.message == "cannot suspend with paused databases"
    console.query("PAUSE")
    assert state(console) == ["paused"]
    assert console.attempt("SUSPEND").error.message == "already suspended/paused"


def start_suspend_behind_half_a_query(pooler):
    client, console = pooler.connect(), pooler.console()
    client.send(query("SELECT 1")[:3])
    wait_until(lambda: pooler.show("ACTIVE_SOCKETS", port=client.port))
    console.send(query("SUSPEND"))
    pooler.await_log("SUSPEND command issued")
    return client, console


def test_suspend_waits_for_a_client_to_drain(pooler):
    client, console = start_suspend_behind_half_a_query(pooler)
    assert not console.has_input(within=0.05)
    client.send(query("SELECT 1")[3:])
    assert console.read_until().tags == ["SUSPEND"]
    console.query("RESUME")
    assert client.read_until().value == "1"


@pytest.mark.parametrize("how", ["cancel", "RESUME"])
def test_suspend_that_is_waiting_can_be_called_off(pooler, how):
    client, console = start_suspend_behind_half_a_query(pooler)
    console.cancel() if how == "cancel" else pooler.admin("RESUME")
    assert console.read_until().error.sqlstate == "57014"
    assert state(console) == ["active"] and pooler.serves()


def test_suspend_timeout_drops_only_what_does_not_drain(start_pooler):
    pooler = start_pooler(suspend_timeout=0.1, default_pool_size=2)
    quiet, queued, deaf = pooler.clients(3)
    quiet.begin()
    deaf.send(query("SELECT repeat('x', 1000) FROM generate_series(1, 100000)"))
    wait_until(lambda: any(row["send_avail"] != "0" for row in pooler.show("SOCKETS", port=deaf.port)))
    pooler.enqueue(queued, query("SELECT 1"))
    login = pooler.open()
    login.send(b"\0")
    wait_until(lambda: pooler.show("SOCKETS", state="cl_login"))

    console = pooler.console()
    assert console.query("SUSPEND").tags == ["SUSPEND"]
    assert [client.fatal().message for client in [queued, login]] == ["suspend_timeout"] * 2
    assert str(deaf.port) not in [row["port"] for row in console.query("SHOW CLIENTS").records]
    console.query("RESUME")
    assert quiet.works()


def test_what_arrived_during_a_suspension_is_read_before_timeouts_are_judged(start_pooler, gate, db):
    pooler = start_pooler(default_pool_size=3)
    idle, in_transaction, running, console = *pooler.clients(3), pooler.console()
    in_transaction.begin()
    gate.block(running)
    console.query("SUSPEND")
    pooler.configure(client_idle_timeout=0.2, idle_transaction_timeout=0.2, query_timeout=0.2)
    console.query("RELOAD")
    gate.open()
    db.await_backends(0, "state = 'active' AND query LIKE '%through%' AND pid <> pg_backend_pid()")
    idle.send(query("SELECT 1"))
    in_transaction.send(query("SELECT 2"))
    time.sleep(0.3)  # lets all three timeouts pass
    console.query("RESUME")
    assert [client.read_until().value for client in [idle, in_transaction, running]] == ["1", "2", "through"]


def test_busy_clients_notice_no_suspension(start_pooler):
    pooler = start_pooler(default_pool_size=2)
    console, answers = pooler.console(), []

    def reader(client):
        return lambda: answers.append(len(client.value("SELECT repeat('x', 300000)")))

    with repeating(*map(reader, pooler.clients(4))):
        for _ in range(5):
            so_far = len(answers)
            wait_until(lambda: len(answers) > so_far + 4)
            console.query("SUSPEND", "SHOW SOCKETS", "RESUME")
    assert {*answers} == {300000}
