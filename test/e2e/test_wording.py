"""PgBouncer's texts, which alerts and scripts look for, in errors and in the log."""

import pytest

from harness import wire
from harness.endpoint import USER
from harness.logins import with_rules
from harness.system import write_file
from harness.wire import int32, message, query, startup

LOGIN = startup({"user": USER})
OPTIONS = "unsupported options startup parameter: only '-c config=val' and '--config=val' are allowed"


def assert_says(pooler, error, text):
    assert text in error.message + error.fields.get("D", "")
    pooler.await_log(f"closing because: {text}")
    pooler.await_log(f"pooler error: {text}")


@pytest.mark.parametrize("packets, text", [
    (startup({}), "no username supplied"),
    (startup({"user": "u" * 200}), "username too long"),
    (message("", int32(wire.PROTOCOL_3_0) + b"user\0rider\0"),
     "invalid startup packet layout: expected terminator as last byte"),
    (startup({"user": USER, "options": "-d"}), OPTIONS),
    (startup({"user": USER}, version=2 << 16), "old V2 protocol not supported"),
    (startup({"user": USER}, version=4 << 16), "bad packet header: '0000001400040000'"),
    (wire.GSS_REQUEST + LOGIN, "received unencrypted data after GSSAPI encryption request"),
    (message("p", b"early\0"), "client password pkt before startup packet"),
    (LOGIN + LOGIN, "client re-sent startup pkt"),
    (LOGIN + message("p", b"\0"), "empty password returned by client"),
    (LOGIN + message("p", b"wrong\0"), "password authentication failed"),
], ids=lambda value: value[:30] if isinstance(value, str) else "")
def test_bad_login(start_pooler, packets, text):
    pooler = start_pooler(auth_type="plain")
    client = pooler.open()
    client.send(packets)
    assert_says(pooler, client.fatal(), text)


def test_unknown_sasl_mechanism(start_pooler):
    pooler = start_pooler(auth_type="scram-sha-256")
    client = pooler.open()
    client.send(LOGIN, message("p", wire.cstring("PLAIN") + wire.sized(b"x")))
    assert_says(pooler, client.fatal(), "client selected an invalid SASL authentication mechanism")


def test_option_without_a_value(pooler, db):
    error = pooler.refusal(options="-c work_mem")
    assert (error.message, error.fields["D"]) == (db.refusal(options="-c work_mem").message, OPTIONS)


@pytest.mark.parametrize("rule, text", [
    ("local all all trust", '"trust" authentication failed'),
    ("local all all md5", "password authentication failed"),
    ("local all all scram-sha-256", "SASL authentication failed"),
    ("local all all peer", "unix socket login rejected"),
    ("local all all reject", "login rejected"),
    ("host all all all trust", "no authentication method is found"),
])
def test_refused_user(new_pooler, rule, text):
    pooler = with_rules(new_pooler(), rule).start()
    assert_says(pooler, pooler.refusal("myth", host=pooler.directory), text)


@pytest.mark.parametrize("limit, text", [
    ("max_client_conn", "no more connections allowed"),
    ("max_db_client_connections", "client connections exceeded"),
    ("max_user_client_connections", "client connections exceeded"),
])
def test_limit(start_pooler, limit, text):
    pooler = start_pooler(**{limit: 1})
    with pooler.connect():
        assert_says(pooler, pooler.refusal(), f"{text} ({limit})")


def test_unknown_database(pooler):
    assert_says(pooler, pooler.refusal(database="absent"), "no such database: absent")
    assert f"login failed: db=absent user={USER}\n" in pooler.log


def test_unknown_message(pooler):
    client = pooler.connect()
    client.send(message("!", b""))
    assert client.fatal().sqlstate == "08P01"
    pooler.await_log("closing because: unknown pkt")


def test_client_that_vanishes_in_a_query(pooler, db):
    client = pooler.connect()
    client.send(query("SELECT pg_sleep(600)"))
    db.await_sleeper()
    client.vanish()
    pooler.await_log("closing because: client unexpected eof")
    pooler.await_log("closing because: client disconnected with query in progress")


def test_server_that_vanishes(start_pooler, relay):
    pooler = start_pooler(entry=relay.entry)
    client = pooler.connect()
    client.begin()
    relay.cut()
    assert_says(pooler, client.fatal(), "server conn crashed?")


@pytest.mark.parametrize("command, reason", [
    ("PAUSE", "pause mode"), ("RECONNECT", "database configuration changed"),
    ("SET default_pool_size = 1", "too many servers in the pool"),
])
def test_idle_server_is_closed(start_pooler, command, reason):
    pooler = start_pooler(default_pool_size=2)
    a, b = pooler.clients(2)
    assert a.begin() != b.begin()
    a.query("COMMIT"), b.query("COMMIT")
    pooler.admin(command)
    pooler.await_log(f"closing because: {reason}")


def test_removed_database(pooler):
    pooler.reload(databases={pooler.dbname: None})
    pooler.await_log(f"dropping database '{pooler.dbname}' as it does not exist anymore or inactive "
                     "auto-database")


def test_failed_reload(pooler):
    write_file(pooler.ini_path, pooler.ini_text() + "bogus = 1\n")
    error = pooler.console().attempt("RELOAD").error
    assert (error.sqlstate, error.message) == ("F0000", "RELOAD failed, see logs for additional details")
    pooler.await_log("unknown parameter: pgbouncer/bogus")
    pooler.await_log("WARNING config file loading failed")
