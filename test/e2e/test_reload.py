"""A reload gives what a fresh start would, or changes nothing."""

import signal

import pytest

from harness.endpoint import USER
from harness.system import write_file
from harness.waiting import wait_for_value, wait_until
from harness.wire import query


def test_sighup_reloads_and_clients_keep_their_servers(pooler):
    client = pooler.connect()
    pid = client.backend_pid()
    pooler.configure(max_client_conn=55, databases={"added": {}})
    pooler.signal(signal.SIGHUP)
    wait_for_value(lambda: pooler.config("max_client_conn"), "55")
    pooler.await_log("got SIGHUP, re-reading config")
    assert client.backend_pid() == pid
    assert pooler.serves(database="added")


def test_whatever_is_removed_from_the_file_is_gone(start_pooler, db):
    pooler = start_pooler(users={USER: {"query_timeout": 0.1, "pool_mode": "session"}}, entry={"user": "ant"},
                          databases={"*": {}}, max_client_conn=55)
    assert pooler.connect().value("SELECT current_user") == "ant"
    pooler.reload(users={USER: None}, entry={"user": None}, databases={"*": None}, max_client_conn=None)
    assert pooler.connect().value("SELECT current_user FROM pg_sleep(0.4)") == USER
    assert pooler.row("DATABASES", name=db.dbname)["force_user"] is None
    assert pooler.row("USERS", name=USER)["pool_mode"] is None
    assert pooler.config("max_client_conn") == "100"
    assert pooler.refusal(database="anything").sqlstate == "3D000"


@pytest.mark.parametrize("trigger", ["console", "signal"])
def test_bad_file_changes_nothing(pooler, trigger):
    client = pooler.connect()
    pid, before = client.backend_pid(), pooler.show("CONFIG")
    pooler.configure(default_pool_size=9, databases={"added": {}}, secrets={"ant": None}, no_such_setting=1)
    place = f"pgbouncer.ini:{len(pooler.ini_text().splitlines())}"
    if trigger == "console":
        error = pooler.console().attempt("RELOAD").error
        assert error.sqlstate == "F0000" and place in " ".join(error.fields.values())
    else:
        pooler.signal(signal.SIGHUP)
    pooler.await_log(place)
    assert pooler.show("CONFIG") == before
    assert not pooler.serves(database="added") and pooler.serves("ant")
    assert client.backend_pid() == pid

    pooler.reload(no_such_setting=None)
    assert pooler.config("default_pool_size") == "9"


@pytest.mark.parametrize("damage", ["bad auth_file", "no auth_file", "no file", "bad logfile"])
def test_trouble_with_any_file_changes_nothing(pooler, damage):
    pooler.configure(default_pool_size=9, logfile="absent/log" if damage == "bad logfile" else None)
    if damage == "bad auth_file":
        write_file(pooler.auth_path, '"unfinished\n')
    elif damage != "bad logfile":
        (pooler.auth_path if damage == "no auth_file" else pooler.ini_path).unlink()
    assert pooler.console().sqlstate("RELOAD") == "F0000"
    assert pooler.config("default_pool_size") == "1"
    assert pooler.serves()


def test_setting_that_needs_a_restart_stays_and_is_logged(pooler):
    pooler.reload(listen_backlog=77, max_client_conn=55)
    assert (pooler.config("listen_backlog"), pooler.config("max_client_conn")) == ("128", "55")
    pooler.await_log("listen_backlog")


def test_larger_pool_serves_the_waiters(pooler):
    holder, waiter = pooler.clients(2)
    holder.begin()
    pooler.enqueue(waiter, query("SELECT 1"))
    pooler.reload(default_pool_size=2)
    assert waiter.read_until().value == "1"


def test_smaller_pool_sheds_servers_as_they_come_free(start_pooler, db):
    pooler = start_pooler(default_pool_size=3)
    clients = pooler.clients(3)
    for client in clients:
        client.begin()
    pooler.reload(default_pool_size=1)
    assert [client.query("COMMIT").tags for client in clients] == [["COMMIT"]] * 3
    db.await_backends(1)


def test_changed_target_takes_effect_after_the_open_transaction(pooler, db):
    client = pooler.connect()
    client.prepare("q", "SELECT current_database()")
    client.begin()
    pooler.reload(entry={"dbname": "postgres"})
    assert client.run("q").value == db.dbname
    client.query("COMMIT")
    assert client.run("q").value == "postgres"


@pytest.mark.parametrize("entry", [
    {"timezone": "Asia/Tokyo"}, {"connect_query": "SET TIME ZONE 'Asia/Tokyo'"},
], ids=["timezone", "connect_query"])
def test_changed_entry_recycles_its_servers(pooler, entry):
    assert pooler.serves()
    pooler.reload(entry=entry)
    assert pooler.connect().setting("TimeZone") == "Asia/Tokyo"


def test_changed_mode_applies_to_new_clients(start_pooler):
    pooler = start_pooler(pool_mode="session")
    assert pooler.serves()
    pooler.reload(pool_mode="transaction")
    a, b = pooler.clients(2)
    assert a.works() and b.works() and a.works()


def test_removed_database_loses_its_connections(start_pooler, db):
    pooler = start_pooler(databases={"kept": {}})
    busy, waiting, idle = pooler.clients(3)
    bystander = pooler.connect(database="kept")
    pid = busy.begin()
    pooler.enqueue(waiting, query("SELECT 1"))
    pooler.reload(databases={db.dbname: None})
    for client in [busy, waiting, idle]:
        assert "database removed" in client.fatal().message
    wait_until(lambda: pid not in db.backends())
    assert pooler.refusal().sqlstate == "3D000"
    assert bystander.works()


def test_reload_reopens_the_logfile(start_pooler):
    pooler = start_pooler(logfile="pooler.log")
    log = pooler.directory / "pooler.log"
    rotated = log.rename(pooler.directory / "pooler.log.1")
    pooler.reload()
    assert pooler.serves("wasp")
    wait_until(lambda: "user=wasp" in log.read_text())
    assert "user=wasp" not in rotated.read_text()


@pytest.mark.parametrize("name, damage", [
    ("hba", "host all ant all rejcet"), ("hba", "local all all peer map=absent"), ("hba", None),
    ("ident", "people root"), ("banned", "+moths"), ("banned", None),
])
def test_trouble_with_the_rules_keeps_the_old_ones(new_pooler, name, damage):
    pooler = new_pooler(auth_type="hba", auth_hba_file="hba", auth_ident_file="ident")
    files = {"hba": "local all all trust\nhost all @banned all reject\nhost all all all trust\n",
             "ident": "people root ant\n", "banned": "ant\n"}
    for each, text in files.items():
        write_file(pooler.directory / each, text)
    pooler.start()
    files["banned"] = "wasp\n"
    write_file(pooler.directory / "banned", files["banned"])
    if damage:
        write_file(pooler.directory / name, f"{damage}\n{files[name]}")
    else:
        (pooler.directory / name).unlink()
    assert pooler.console().sqlstate("RELOAD") == "F0000"
    pooler.await_log(f"{name}:1:" if damage else f'"{name}": No such file')
    assert pooler.serves("wasp") and not pooler.serves("ant")

    write_file(pooler.directory / name, files[name])
    pooler.reload()
    assert pooler.serves("ant") and not pooler.serves("wasp")


def test_files_named_by_set_apply_until_the_next_reload(pooler):
    write_file(pooler.directory / "hba", "local all all trust\nhost all ant all trust\n")
    write_file(pooler.directory / "few", '"operator" ""\n"wasp" ""\n')
    pooler.admin("SET auth_hba_file = hba")
    pooler.admin("SET auth_type = hba")
    assert pooler.serves("ant") and not pooler.serves("wasp")
    pooler.admin("SET auth_file = few")
    assert not pooler.serves("ant")
    pooler.reload()
    assert pooler.serves("ant") and pooler.serves("wasp")


def test_auth_file_that_was_never_there_does_not_fail_a_reload(start_pooler):
    pooler = start_pooler(auth_file="absent")
    pooler.configure(logfile="second.log")
    pooler.signal(signal.SIGHUP)
    wait_until((pooler.directory / "second.log").exists)
    assert "config file loading failed" not in pooler.log
