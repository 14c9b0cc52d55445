"""When a server connection changes hands, and which pool a client lands in."""

import pytest

from harness.endpoint import USER, password_of
from harness.waiting import in_parallel
from harness.wire import ask, query


def test_session_mode_keeps_the_server_until_the_client_leaves(start_pooler):
    pooler = start_pooler(pool_mode="session")
    a, b = pooler.clients(2)
    pid = a.backend_pid()
    pooler.enqueue(b, query("SELECT pg_backend_pid()"))
    assert a.backend_pid() == pid
    assert not b.has_input()
    a.close()
    assert b.read_until().value == str(pid)


def test_session_is_the_default_mode(start_pooler, db):
    pooler = start_pooler(pool_mode=None)
    assert pooler.serves()
    assert pooler.row("POOLS", database=db.dbname)["pool_mode"] == "session"


@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
@pytest.mark.parametrize("work", ["SELECT 1", "SELECT 1/0"])
def test_transaction_mode_keeps_the_server_until_the_transaction_ends(pooler, work, ending):
    a, b = pooler.clients(2)
    pid = a.begin()
    pooler.enqueue(b, query("SELECT pg_backend_pid()"))
    assert a.attempt(work).statuses in "TE"
    assert not b.has_input()
    a.query(ending)
    reply = b.read_until()
    assert (reply.value, reply.statuses) == (str(pid), "I")


def test_chained_transaction_keeps_the_server(pooler):
    a, b = pooler.clients(2)
    a.begin()
    pooler.enqueue(b, query("SELECT 1"))
    assert a.query("COMMIT AND CHAIN").statuses == "T"
    assert a.works() and not b.has_input()
    a.query("COMMIT")
    assert b.read_until().statuses == "I"


def test_statement_mode_shares_the_server(start_pooler, memo):
    a, b = start_pooler(pool_mode="statement").clients(2)
    assert a.backend_pid() == b.backend_pid()
    a.query("BEGIN; INSERT INTO memo VALUES (1); COMMIT")
    assert memo() == [1]


def test_statement_mode_refuses_a_bare_begin(start_pooler, extended):
    client = start_pooler(pool_mode="statement").connect()
    client.send(ask("BEGIN", extended))
    error = client.fatal()
    assert error.sqlstate == "0A000"
    assert "transaction blocks not allowed in statement pooling mode" in error.message


def test_statement_mode_rolls_back_a_transaction_left_open(start_pooler, memo):
    a, b = start_pooler(pool_mode="statement").clients(2)
    a.send(query("BEGIN; INSERT INTO memo VALUES (1)"))
    assert a.fatal().sqlstate == "0A000"
    reply = b.query("SELECT count(*) FROM memo")
    assert (reply.value, reply.statuses) == ("0", "I")


def test_users_mode_overrides_the_databases_which_overrides_the_global_one(start_pooler):
    pooler = start_pooler(pool_mode="session", databases={"strict": {"pool_mode": "statement"}},
                          users={"ant": {"pool_mode": "transaction"}})
    for database, user, mode in [(pooler.dbname, "moth", "session"), ("strict", "moth", "statement"),
                                 (pooler.dbname, "ant", "transaction"), ("strict", "ant", "transaction")]:
        client = pooler.connect(user, database=database)
        assert client.works()
        assert pooler.row("POOLS", database=database, user=user)["pool_mode"] == mode
        pooler.await_pool(database, user, sv_active=int(mode == "session"))


def test_each_database_and_user_has_its_own_pool(start_pooler):
    pooler = start_pooler(databases={"alias": {}})
    logins = [(name, user) for name in [pooler.dbname, "alias"] for user in ["ant", "moth"]]
    clients = [pooler.connect(user, database=name) for name, user in logins]
    assert len({client.begin() for client in clients}) == 4
    assert [client.value("SELECT current_user") for client in clients] == [user for _, user in logins]


def test_forced_user_puts_everybody_in_one_pool(start_pooler):
    pooler = start_pooler(entry={"user": "wasp"})
    ant, moth = pooler.connect("ant"), pooler.connect("moth")
    assert ant.value("SELECT session_user") == moth.value("SELECT session_user") == "wasp"
    assert ant.backend_pid() == moth.backend_pid()
    pooler.await_pool(user="wasp", cl_active=2)


@pytest.mark.parametrize("password_in_entry", [True, False])
def test_forced_users_password_comes_from_the_entry_or_the_auth_file(start_pooler, password_in_entry):
    changes = {"entry": {"user": "by_scram"}}
    if password_in_entry:
        changes["entry"]["password"] = password_of("by_scram")
        changes["secrets"] = {"by_scram": "outdated"}
    assert start_pooler(**changes).connect().value("SELECT current_user") == "by_scram"


def test_fallback_entry_serves_any_database_of_the_server(start_pooler, db):
    pooler = start_pooler(databases={db.dbname: None, "*": {"dbname": None}, "postgres": {}})
    assert pooler.connect().value("SELECT current_database()") == db.dbname
    pooler.await_log(f"registered new auto-database: {db.dbname}")
    assert pooler.connect(database="postgres").value("SELECT current_database()") == db.dbname
    assert pooler.refusal(database="absent").sqlstate == "3D000"


def test_failed_login_registers_no_database(start_pooler):
    pooler = start_pooler(databases={"*": {}}, auth_type="md5")
    pooler.refusal(password="wrong", database="guess")
    assert pooler.show("DATABASES", name="guess") == []
    assert "auto-database" not in pooler.log


def test_database_defaults_to_the_users_name(start_pooler, db):
    client = start_pooler(databases={USER: {}}).open().login(USER)
    assert client.value("SELECT current_database()") == db.dbname


@pytest.mark.parametrize("workers", [1, 4])
def test_workers_share_one_pool_and_keep_transactions_apart(start_pooler, memo, workers):
    pooler = start_pooler(workers=workers, default_pool_size=2)

    def work(number):
        pids = set()
        with pooler.connect() as client:
            for turn in range(10):
                pids.add(client.begin())
                client.query(f"INSERT INTO memo VALUES ({number})")
                assert client.value(f"SELECT count(*) FROM memo WHERE n = {number}") == str(turn // 2 + 1)
                client.query("COMMIT" if turn % 2 else "ROLLBACK")
        return pids

    assert len(set().union(*in_parallel(work, range(16)))) <= 2
    assert memo() == sorted([*range(16)] * 5)
    assert len(pooler.show("POOLS", database=pooler.dbname)) == 1
