"""Authentication of clients, and of the pooler to the server."""

import pytest

from harness import wire
from harness.client import AUTH_MD5, AUTH_OK, AUTH_PLAIN, AUTH_SASL, AUTH_SASL_FINAL
from harness.endpoint import PASSWORD_USERS, SUPERUSER, USER, password_of
from harness.logins import SCRAM, assert_keeps_secrets, assert_wrong_password, failed_exchange, scram_offer
from harness.passwords import Scram, md5_secret, scram_secret
from harness.postgres import stored_secret
from harness.system import run_as_account
from harness.waiting import in_parallel, wait_until
from harness.wire import Message

STORED_AS = {
    "text": password_of,
    "md5": lambda user: md5_secret(user, password_of(user)),
    "scram": stored_secret,
}


@pytest.mark.parametrize("auth_type, stored, request_code", [
    ("plain", "text", AUTH_PLAIN), ("plain", "md5", AUTH_PLAIN), ("plain", "scram", AUTH_PLAIN),
    ("md5", "text", AUTH_MD5), ("md5", "md5", AUTH_MD5), ("md5", "scram", AUTH_SASL),
    (SCRAM, "text", AUTH_SASL), (SCRAM, "scram", AUTH_SASL),
])
def test_client_login(start_pooler, auth_type, stored, request_code):
    secret = STORED_AS[stored](USER)
    pooler = start_pooler(auth_type=auth_type, secrets={USER: secret})
    client = pooler.connect()
    assert client.auth_requests[0] == request_code and client.works()
    for wrong in ["wrong", password_of(USER) + "x", password_of(USER)[:-1], password_of("ant")]:
        assert_wrong_password(pooler.refusal(password=wrong), USER)
    assert pooler.refusal(password="").sqlstate == "28P01"
    if stored != "text":
        assert_wrong_password(pooler.refusal(password=secret), USER)


def test_md5_secret_cannot_serve_scram(start_pooler):
    pooler = start_pooler(auth_type=SCRAM, secrets={USER: STORED_AS["md5"](USER)})
    assert_wrong_password(pooler.refusal(), USER)


@pytest.mark.parametrize("auth_type", ["plain", "md5", SCRAM])
def test_user_without_a_password_cannot_log_in(start_pooler, auth_type):
    assert start_pooler(auth_type=auth_type, secrets={USER: ""}).refusal(password="").sqlstate == "28P01"


def test_trust_asks_nothing_but_needs_a_known_user(start_pooler):
    pooler = start_pooler(secrets={USER: "", "ant": None})
    assert pooler.connect().auth_requests == [AUTH_OK]
    assert pooler.refusal("ant").sqlstate == "28000"


def test_any_admits_every_name_as_the_forced_user(start_pooler):
    pooler = start_pooler(auth_type="any", entry={"user": USER}, databases={"unforced": {}})
    assert pooler.connect("stranger").value("SELECT current_user") == USER
    assert not pooler.serves("stranger", database="unforced")


@pytest.mark.parametrize("auth_type", ["plain", "md5", SCRAM])
@pytest.mark.parametrize("database", [None, "absent", "pgbouncer"])
def test_unknown_user_looks_like_a_wrong_password(start_pooler, auth_type, database):
    pooler = start_pooler(auth_type=auth_type)
    real, unknown = (failed_exchange(pooler, user, database=database) for user in ["moth", "myth"])
    assert real == unknown and real[-1]["C"] == "28P01"
    pooler.await_log("no such user: myth")


def test_unknown_users_salt_is_as_steady_as_a_real_one(start_pooler):
    pooler = start_pooler(auth_type=SCRAM, scram_iterations=5000)

    def offer(user):
        return scram_offer(pooler, user)

    assert offer("moth") == offer("moth") != offer("myth") == offer("myth") != offer("mite")
    assert offer("moth")[1] == offer("myth")[1] == "5000"


def test_unknown_database_is_told_only_after_the_password(start_pooler):
    error = start_pooler(auth_type="md5").refusal(database="absent")
    assert error.sqlstate == "3D000" and "no such database: absent" in error.message


def test_md5_salt_is_fresh_each_time(start_pooler):
    clients = start_pooler(auth_type="md5").clients(5)
    assert len({client.greeting[0].body for client in clients}) == 5


@pytest.mark.parametrize("auth_type", ["plain", "md5", SCRAM])
@pytest.mark.parametrize("password", ['quo"te \'; \\', "I\u00adX \u2168 pa\u0308ss", "p" * 900],
                         ids=["punctuation", "saslprep", "long"])
def test_libpq_logs_in_with_an_awkward_password(start_pooler, postgres, auth_type, password):
    pooler = start_pooler(auth_type=auth_type, secrets={USER: password})
    result = run_as_account(postgres.programs / "psql", "-XAtw", "-c", "SELECT 1", pooler.url(USER, password))
    assert result.stdout == "1\n", result.stderr


def test_scram_without_an_initial_response(start_endpoint):
    user = "by_scram"
    endpoint, scram = start_endpoint(auth_type=SCRAM), Scram(password_of(user))
    client = endpoint.open()

    def challenge_after(message):
        (request,) = client.exchange(message, until="R")
        return request.body[4:].decode()

    challenge_after(wire.startup({"user": user, "database": endpoint.dbname}))
    assert challenge_after(wire.message("p", wire.cstring("SCRAM-SHA-256") + wire.sized(None))) == ""
    final = scram.final(challenge_after(wire.message("p", scram.first.encode())))
    assert challenge_after(wire.message("p", final.encode())) == scram.expected_verifier
    assert client.finish_login(user).works()


def test_many_scram_logins_at_once_some_of_them_abandoned(start_pooler):
    pooler = start_pooler(auth_type=SCRAM, default_pool_size=2)

    def log_in(number):
        user = [*PASSWORD_USERS][number % 3]
        quitter = pooler.open()
        quitter.send(wire.startup({"user": user, "database": pooler.dbname}))
        quitter.vanish(reset=True)
        return pooler.serves(user)

    assert all(in_parallel(log_in, range(24)))


@pytest.mark.parametrize("user, stored", [("by_plain", "text"), ("by_md5", "text"), ("by_md5", "md5"),
                                          ("by_scram", "text")])
def test_server_login(start_pooler, user, stored):
    pooler = start_pooler(secrets={user: STORED_AS[stored](user)})
    assert pooler.connect(user).value("SELECT session_user") == user


@pytest.mark.parametrize("user, secret, cause", [
    ("by_plain", STORED_AS["md5"]("by_plain"), "wants the password itself"),
    ("by_plain", stored_secret("by_plain"), "wants the password itself"),
    ("by_md5", scram_secret(password_of("by_md5")), "SCRAM secret cannot answer an MD5 challenge"),
    ("by_scram", STORED_AS["md5"]("by_scram"), "MD5 secret cannot log in"),
    ("by_scram", stored_secret("by_scram"), "after a client has logged in"),
    *((user, "", "has none") for user in PASSWORD_USERS),
], ids=lambda value: value[:8])
def test_secret_of_the_wrong_type_for_the_server(start_pooler, relay, user, secret, cause):
    pooler = start_pooler(entry=relay.entry, secrets={user: secret})
    error = pooler.refusal(user)
    assert "wrong password type" in error.message and cause not in str(error.fields)
    pooler.await_log(cause)
    if secret:
        assert secret not in pooler.log and relay.count_sent(secret) == 0


@pytest.mark.parametrize("user", PASSWORD_USERS)
def test_servers_refusal_is_relayed_whole(start_pooler, db, user):
    pooler = start_pooler(secrets={user: "outdated"})
    assert pooler.refusal(user).fields == db.refusal(user, "outdated").fields


@pytest.mark.parametrize("auth_type", ["md5", SCRAM])
def test_scram_pass_through(start_pooler, auth_type):
    user = "by_scram"
    pooler = start_pooler(auth_type=auth_type, secrets={user: stored_secret(user)})
    client = pooler.connect(user)
    for command in ["RECONNECT", "RELOAD", "RECONNECT"]:
        assert_wrong_password(pooler.refusal(user, "wrong"), user)
        pooler.admin(command)
        assert client.value("SELECT session_user") == user
    assert pooler.serves(user)


def test_scram_pass_through_needs_the_servers_own_salt(start_pooler):
    user = "by_scram"
    pooler = start_pooler(auth_type=SCRAM, secrets={user: scram_secret(password_of(user), b"other salt")})
    assert not pooler.serves(user)
    pooler.await_log("server login failed")


def test_scram_pass_through_follows_a_change_of_password(start_pooler, start_postgres):
    user, server = "by_scram", start_postgres()
    pooler = start_pooler(database=server.create_database(), auth_type=SCRAM,
                          secrets={user: stored_secret(user)})
    old = pooler.connect(user)
    secret = scram_secret("second", b"second salt")
    server.admin.query(f"ALTER ROLE {user} PASSWORD '{secret}'")
    pooler.reload(secrets={user: secret})
    assert_wrong_password(pooler.refusal(user), user)
    new = pooler.connect(user, "second")
    pooler.reconnect()
    assert new.works() and old.works()


@pytest.mark.parametrize("forgery", [
    Message("R", wire.int32(AUTH_SASL_FINAL) + b"v=" + b"A" * 43 + b"="), b"",
], ids=["wrong signature", "no signature"])
def test_server_must_prove_that_it_knows_the_scram_secret(start_pooler, relay, forgery):
    final = wire.int32(AUTH_SASL_FINAL) + b"v="
    relay.to_client.rewrite = lambda link, item: forgery if item.body.startswith(final) else item
    pooler = start_pooler(entry=relay.entry, client_login_timeout=0.5)
    assert not pooler.serves("by_scram")
    assert all(item.kind in ("", "p", "X") for link in relay.links for item in link.sent)


def test_server_that_cannot_fork_says_so_in_the_old_protocol(start_pooler, relay):
    cause = "could not fork new process for connection: Cannot allocate memory"
    relay.to_client.rewrite = lambda link, item: f"E{cause}\n\0".encode() if item.kind == "R" else b""
    pooler = start_pooler(entry=relay.entry, server_tls_sslmode="disable", client_login_timeout=0.5)
    assert not pooler.serves()
    pooler.await_log(f"server login failed: {cause}\n")


def test_server_that_wants_an_unsupported_method(start_pooler, relay):
    gssapi = Message("R", wire.int32(7))
    relay.to_client.rewrite = lambda link, item: gssapi if item.kind == "R" else b""
    pooler = start_pooler(entry=relay.entry, client_login_timeout=0.5)
    assert not pooler.serves()
    wait_until(lambda: relay.links[0].closed)


@pytest.mark.parametrize("auth_type", ["trust", "md5", SCRAM])
def test_reload_adds_and_removes_users(start_pooler, auth_type):
    pooler = start_pooler(auth_type=auth_type, secrets={"moth": None})
    assert pooler.serves("ant") and not pooler.serves("moth")
    pooler.reload(secrets={"ant": None, "moth": password_of("moth")})
    assert pooler.serves("moth") and not pooler.serves("ant")


@pytest.mark.parametrize("auth_type", ["plain", "md5", SCRAM])
@pytest.mark.parametrize("stored", STORED_AS)
def test_no_secret_is_logged_or_shown(start_pooler, auth_type, stored):
    secrets = {user: STORED_AS[stored](user) for user in PASSWORD_USERS}
    pooler = start_pooler(auth_type=auth_type, secrets=secrets, verbose=2,
                          databases={"forced": {"user": "by_scram", "password": password_of("by_scram")}})
    assert pooler.serves(database="forced")
    for user in PASSWORD_USERS:
        pooler.serves(user)
        pooler.refusal(user, "wrong-Sesame")
    assert_keeps_secrets(pooler, *secrets.values())


def test_user_name_that_needs_quoting(start_pooler, start_postgres):
    name, server = 'Mr. "Q"; o\'é', start_postgres()
    server.admin.query('CREATE ROLE "Mr. ""Q""; o\'é" LOGIN SUPERUSER')
    pooler = start_pooler(database=server.create_database(), auth_type="md5",
                          secrets={name: password_of(name)})
    a, b = pooler.connect(SUPERUSER), pooler.connect(SUPERUSER)
    a.query('SET ROLE "Mr. ""Q""; o\'é"')
    assert [client.value("SELECT current_user") for client in [b, a]] == [SUPERUSER, name]
    assert pooler.connect(name).value("SELECT session_user") == name
