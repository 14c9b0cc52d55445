"""Users that are looked up on the server: auth_user, auth_query and auth_dbname."""

import re

import pytest

from harness import wire
from harness.endpoint import PASSWORD_USERS, SUPERUSER, USER, password_of
from harness.logins import (SCRAM, assert_keeps_secrets, assert_refused, assert_wrong_password,
                            failed_exchange, scram_offer, with_rules)
from harness.passwords import scram_secret
from harness.pooler import ADMIN, WATCHER
from harness.postgres import stored_secret
from harness.system import CHECKOUT
from harness.waiting import in_parallel, wait_until

DOORKEEPER = "doorkeeper"
FROM_TABLE = "SELECT name, secret FROM accounts WHERE name = $1"
METHODS = pytest.mark.parametrize("auth_type", ["plain", "md5", SCRAM])
UNLISTED = dict.fromkeys([USER, "ant", "moth", "wasp", *PASSWORD_USERS])


def add_accounts(database, accounts, schema="public"):
    database.query(f"CREATE TABLE {schema}.accounts (name text, secret text)")
    for row in accounts.items():
        database.owner.exchange(wire.statement(f"INSERT INTO {schema}.accounts VALUES ($1, $2)", *row),
                                wire.SYNC).check()


def always(password):
    return f"SELECT $1::text, '{password}'"


def assert_config_error(pooler, cause, **login):
    error = pooler.refusal(**login)
    assert (error.sqlstate, error.message) == ("F0000", "bouncer config error")
    pooler.await_log(cause)
    assert cause not in str(error.fields)


@pytest.fixture
def start_looking_up(start_pooler):
    """`start_looking_up(**changes)`: only the superuser and the console's users are in auth_file."""
    def start(secrets=None, **changes):
        return start_pooler(secrets=UNLISTED | (secrets or {}),
                            **{"auth_type": "md5", "auth_user": SUPERUSER, **changes})

    return start


@pytest.fixture
def other_db(postgres, cleanup):
    database = postgres.create_database()
    cleanup.callback(database.drop)
    return database


@pytest.fixture
def strict_db(start_postgres):
    """On a server of its own that demands SCRAM, where DOORKEEPER is a superuser."""
    server = start_postgres()
    server.admin.query(f"CREATE ROLE {DOORKEEPER} LOGIN SUPERUSER PASSWORD '{stored_secret(DOORKEEPER)}'")
    server.demand(SCRAM)
    return server.create_database()


@pytest.fixture
def start_strict(start_looking_up, strict_db):
    def start(secrets=None, **changes):
        return start_looking_up({DOORKEEPER: password_of(DOORKEEPER), **(secrets or {})}, database=strict_db,
                                auth_type=SCRAM, auth_user=DOORKEEPER, **changes)

    return start


# The look-up


@pytest.mark.parametrize("auth_type, users", [
    ("trust", [USER, "by_md5"]), ("plain", ["by_md5", "by_scram"]), ("md5", ["by_md5", "by_scram"]),
    (SCRAM, [USER, "by_scram"]),
])
def test_default_query(start_looking_up, auth_type, users):
    pooler = start_looking_up(auth_type=auth_type, verbose=2)
    for user in users:
        assert pooler.connect(user).value("SELECT session_user") == user
        if auth_type != "trust":
            assert_wrong_password(pooler.refusal(user, "wrong"), user)
            assert_wrong_password(pooler.refusal(user, stored_secret(user)), user)
    assert_keeps_secrets(pooler, *map(stored_secret, users))


def test_auth_file_comes_first_until_the_user_is_removed_from_it(start_looking_up):
    pooler = start_looking_up({USER: "listed"}, auth_type=SCRAM)
    assert pooler.serves(password="listed") and not pooler.serves()
    pooler.reload(secrets={USER: None})
    assert pooler.serves() and not pooler.serves(password="listed")


@METHODS
@pytest.mark.parametrize("database", [None, "absent", "pgbouncer"])
def test_unknown_user_looks_like_a_wrong_password(start_looking_up, db, auth_type, database):
    pooler = start_looking_up(auth_type=auth_type, auth_dbname=db.dbname, auth_query=FROM_TABLE)
    add_accounts(db, {"moth": scram_secret("right", b"16 bytes of salt"), "mite": None})
    real, *others = (failed_exchange(pooler, user, database=database) for user in ["moth", "myth", "mite"])
    assert others == [real, real] and real[-1]["C"] == "28P01"
    pooler.await_log("no such user: myth")


def test_unknown_users_salt_is_steady(start_looking_up):
    pooler = start_looking_up(auth_type=SCRAM)
    assert scram_offer(pooler, "myth") == scram_offer(pooler, "myth") != scram_offer(pooler, "mite")


def test_unknown_users_challenge_does_not_follow_other_logins(start_looking_up):
    pooler = start_looking_up()

    def after(user):
        pooler.refusal(user, "wrong")
        return failed_exchange(pooler, "myth")

    assert after("by_scram") == after("by_md5") == after("by_scram")


def test_trust_needs_a_row_each_time(start_looking_up, db):
    add_accounts(db, {USER: None})
    pooler = start_looking_up(auth_type="trust", auth_query=FROM_TABLE, users={USER: {"pool_size": 1}})
    assert pooler.serves()
    db.query("DELETE FROM accounts")
    assert_refused(pooler.refusal(), '"trust"', USER)


@METHODS
def test_null_or_empty_secret_matches_nothing(start_looking_up, db, auth_type):
    add_accounts(db, {"ant": None, "moth": "", USER: "first"})
    pooler = start_looking_up(auth_type=auth_type, auth_query=FROM_TABLE)
    assert pooler.serves(password="first")
    db.query(f"UPDATE accounts SET secret = NULL WHERE name = '{USER}'")
    for user in ["ant", "moth", USER]:
        for password in ["", "md5", "NULL", "first", password_of(user)]:
            assert pooler.refusal(user, password).sqlstate == "28P01"


def test_returned_name_becomes_the_login_name(start_looking_up):
    pooler = start_looking_up(auth_type=SCRAM, auth_query="SELECT rolname, rolpassword FROM pg_authid "
                                                          "WHERE rolname = lower($1)")
    client = pooler.connect("BY_SCRAM", password_of("by_scram"))
    assert client.value("SELECT session_user") == "by_scram"
    assert pooler.show("CLIENTS", user="by_scram") and not pooler.show("POOLS", user="BY_SCRAM")
    assert failed_exchange(pooler, "MOTH")[-1] == failed_exchange(pooler, "MYTH")[-1]


def test_returned_name_cannot_be_one_of_auth_file(start_looking_up):
    pooler = start_looking_up(auth_query=f"SELECT '{SUPERUSER}', $1::text", auth_type=SCRAM)
    assert not pooler.serves("intruder", "intruder")


def test_rules_apply_to_the_returned_name(start_looking_up):
    pooler = start_looking_up(auth_query="SELECT lower($1), 'right'")
    with_rules(pooler, "host all ant all reject", f"host all all all {SCRAM}", "local all all trust").reload()
    assert pooler.serves("MOTH", "right") and not pooler.serves("ANT", "right")


def test_name_stays_text(start_looking_up, db):
    names = ["o'hara", "a\\'; --", "$1 %s", "zoë"]
    add_accounts(db, {name: password_of(name) for name in names})
    pooler = start_looking_up(auth_query=FROM_TABLE, entry={"user": SUPERUSER})
    assert all(map(pooler.serves, names))
    assert_wrong_password(pooler.refusal("' OR true --", password_of(names[0])), "' OR true --")


def test_name_that_the_server_cannot_decode_harms_nobody(start_looking_up):
    pooler = start_looking_up(auth_type=SCRAM)
    assert pooler.serves()
    backends = pooler.database.backends(f"usename = '{SUPERUSER}'")
    assert pooler.refusal(b"\xff\xfe", "wrong").sqlstate in ("28P01", "F0000")
    assert pooler.serves() and pooler.database.backends(f"usename = '{SUPERUSER}'") == backends


def test_many_look_ups_at_once_some_of_them_abandoned(start_looking_up, db):
    users = [f"user{number}" for number in range(24)]
    add_accounts(db, {user: password_of(user) for user in users})
    pooler = start_looking_up(auth_query=FROM_TABLE, entry={"user": SUPERUSER}, default_pool_size=2)

    def log_in(number):
        quitter = pooler.open()
        quitter.send(wire.startup({"user": users[number - 1], "database": pooler.dbname}))
        quitter.vanish(reset=number % 2)
        user, neighbour = users[number], users[number - 1]
        return pooler.serves(user) and not pooler.serves(user, password_of(neighbour))

    assert all(in_parallel(log_in, range(len(users))))


def test_look_up_waits_for_its_pool(start_looking_up, db):
    pooler = start_looking_up()
    holder = pooler.connect(SUPERUSER)
    holder.begin()
    waiter = pooler.open()
    waiter.send(wire.startup({"user": USER, "database": pooler.dbname}))
    pooler.await_pool(user=SUPERUSER, cl_waiting=1)
    holder.query("COMMIT")
    assert waiter.finish_login(USER, password_of(USER)).works()
    assert len(db.backends(f"usename = '{SUPERUSER}'")) == 1


def test_input_never_reaches_a_connection_that_is_opened_for_a_look_up(start_looking_up, db, gate):
    gate.open()
    pooler = start_looking_up(entry={"connect_query": gate.sql})
    assert pooler.connect(SUPERUSER, ignore_system_indexes="on").works()  # so the look-up needs a new backend
    gate.close()
    client = pooler.open()
    client.send(wire.startup({"user": USER, "database": pooler.dbname}))
    gate.await_arrivals()
    client.send(wire.query("CREATE TABLE too_early ()"))
    pooler.show("CLIENTS")  # by now it has been read
    gate.open()
    reply = client.read_until("EZ")
    assert db.value("SELECT to_regclass('too_early')") is None
    assert (reply.kinds, reply.error.sqlstate) == ("RE", "08P01")


def test_slow_look_up_ends_with_the_login_timeout(start_looking_up, gate):
    pooler = start_looking_up(auth_query=f"SELECT $1::text, ({gate.sql})", client_login_timeout=0.5)
    assert not pooler.serves(password="through")
    gate.open()
    pooler.reload(client_login_timeout=60)
    assert pooler.connect("ant", "through").value("SELECT session_user") == "ant"


def test_server_lost_during_a_look_up(start_looking_up, db, gate):
    pooler = start_looking_up(auth_query=f"SELECT $1::text, ({gate.sql})")
    client = pooler.open()
    client.send(wire.startup({"user": USER, "database": pooler.dbname}))
    gate.await_arrivals()
    db.terminate(*db.backends())
    assert client.fatal().sqlstate == "57P01"
    gate.open()
    assert pooler.serves(password="through")


# Where and as whom it runs


def test_entry_overrides_the_global_settings(start_looking_up, other_db):
    whereabouts = "SELECT $1::text, current_user || '@' || current_database()"
    pooler = start_looking_up({"ant": ""}, auth_query=whereabouts, auth_dbname="other", databases={
        "other": {"dbname": other_db.dbname},
        "own_user": {"auth_user": "ant"},
        "own_query": {"auth_query": always("fixed")},
        "own_database": {"auth_dbname": "own_database"},
    })
    expected = {
        pooler.dbname: f"{SUPERUSER}@{other_db.dbname}",
        "own_user": f"ant@{other_db.dbname}",
        "own_query": "fixed",
        "own_database": f"{SUPERUSER}@{pooler.dbname}",
    }
    for database, right in expected.items():
        assert [each for each in expected.values() if pooler.serves(USER, each, database=database)] == [right]


def test_auth_user_of_one_entry_serves_no_other(start_looking_up):
    pooler = start_looking_up(auth_user=None, entry={"auth_user": SUPERUSER}, databases={"closed": {}})
    assert pooler.serves()
    assert_wrong_password(pooler.refusal(database="closed"), USER)


def test_same_name_on_two_servers_keeps_two_secrets(start_looking_up, start_postgres):
    user, server = "by_scram", start_postgres()
    server.admin.query(f"ALTER ROLE {user} PASSWORD 'elsewhere'")
    pooler = start_looking_up(databases={"far": {"port": server.port, "dbname": "postgres"}})
    near, far = pooler.connect(user), pooler.connect(user, "elsewhere", database="far")
    assert not pooler.serves(user, "elsewhere") and not pooler.serves(user, database="far")
    pooler.reconnect()
    assert near.works() and far.works()


@pytest.mark.parametrize("auth_dbname", [None, "postgres"])
def test_wildcard_entry_is_listed_only_after_a_login(start_looking_up, other_db, auth_dbname):
    pooler = start_looking_up(auth_user=None, databases={
        "*": {"dbname": None, "auth_user": SUPERUSER, "auth_dbname": auth_dbname}})

    def is_listed():
        shown = [pooler.show("DATABASES"), pooler.show("POOLS"), pooler.show("STATS")]
        return f"'{other_db.dbname}'" in str(shown)

    assert_wrong_password(pooler.refusal(password="wrong", database=other_db.dbname), USER)
    assert not is_listed()
    client = pooler.connect(database=other_db.dbname)
    assert client.value("SELECT current_database()") == other_db.dbname and is_listed()


@pytest.mark.parametrize("elsewhere", ["postgres", "also_absent"])
def test_missing_database_is_named_only_to_a_user_with_the_password(start_looking_up, elsewhere):
    pooler = start_looking_up(databases={"*": {"dbname": None}, "postgres": {"dbname": elsewhere}})
    assert_wrong_password(pooler.refusal(password="wrong", database="absent"), USER)
    assert pooler.refusal(database="absent").sqlstate == ("3D000" if elsewhere == "postgres" else "28P01")
    pooler.await_log("set auth_dbname")
    assert pooler.serves()


def test_console_login(start_looking_up, db):
    add_accounts(db, {WATCHER: "looked-up", USER: "looked-up"})
    pooler = start_looking_up({WATCHER: None}, auth_query=FROM_TABLE)
    assert_config_error(pooler, "auth_dbname", user=WATCHER, password="looked-up", database="pgbouncer")
    pooler.reload(auth_dbname=db.dbname)
    watcher = pooler.connect(WATCHER, "looked-up", database="pgbouncer")
    assert watcher.query("SHOW POOLS").records and watcher.attempt("RELOAD").error
    assert_wrong_password(pooler.refusal(WATCHER, "wrong", database="pgbouncer"), WATCHER)
    assert "not allowed" in str(pooler.refusal(USER, "looked-up", database="pgbouncer").fields)
    assert_wrong_password(pooler.refusal(ADMIN, "looked-up", database="pgbouncer"), ADMIN)


# Failures of the look-up


@pytest.mark.parametrize("auth_query, cause", [
    ("SELECT NULL::text, $1::text", "auth_query"),
    ("SELECT $1::text", "column"),
    ("SELECT $1::text, 'a', 'b'", "column"),
    (FROM_TABLE, 'error in auth_query: ERROR: relation "accounts" does not exist'),
    ("SELECT $1::text, 'right' UNION ALL SELECT 'x', (1 / (random() * 0)::int)::text", "division by zero"),
], ids=["null name", "one column", "three columns", "error", "error after a row"])
def test_bad_query(start_looking_up, auth_query, cause):
    pooler = start_looking_up(auth_query=auth_query)
    assert_config_error(pooler, cause, password="right")
    pooler.reload(auth_query=always("right"))
    assert pooler.serves(password="right")


def test_missing_auth_database(start_looking_up):
    assert_config_error(start_looking_up(auth_dbname="absent"),
                        'authentication database "absent" is not configured')


def test_console_cannot_be_the_auth_database(start_looking_up):
    cause = 'cannot use the reserved "pgbouncer" database'
    pooler = start_looking_up(entry={"auth_dbname": "pgbouncer"})
    assert_config_error(pooler, cause)
    checked = pooler.configure(auth_dbname="pgbouncer").run("--check", pooler.ini_path)
    assert checked.returncode != 0 and cause in checked.stdout


def test_disabled_auth_database(start_looking_up):
    pooler = start_looking_up(auth_dbname="lookups", databases={"lookups": {}})
    pooler.admin("DISABLE lookups")
    assert not pooler.serves()
    pooler.await_log('authentication database "lookups" is disabled')
    pooler.admin("ENABLE lookups")
    assert pooler.serves()


def test_auth_user_that_the_server_refuses(start_looking_up):
    pooler = start_looking_up({"by_md5": "outdated"}, auth_user="by_md5")
    assert_config_error(pooler, 'password authentication failed for user "by_md5"')


# What clients cannot influence


def test_startup_parameters_do_not_reach_the_query(start_looking_up, db, ledgers):
    add_accounts(db, {USER: "right"})
    add_accounts(db, {USER: "planted"}, "north")
    pooler = start_looking_up(auth_query=FROM_TABLE)
    for parameters in [{"search_path": "north"}, {"options": "-c search_path=north"}]:
        assert_wrong_password(pooler.refusal(password="planted", **parameters), USER)
        assert pooler.connect(password="right", **parameters).setting("search_path") == "north"


@pytest.mark.parametrize("pool_mode", ["transaction", "session"])
@pytest.mark.parametrize("statement, parameters", [
    ("SET search_path = north", {}),
    ("SELECT 1", {"search_path": "north"}),
    (f"CREATE TEMP TABLE accounts AS SELECT '{USER}'::text AS name, 'planted'::text AS secret", {}),
    ("SET ROLE pg_monitor", {}),
    ("SET client_encoding = LATIN1", {}),
], ids=["setting", "startup", "temporary table", "role", "encoding"])
def test_state_left_by_a_client_does_not_reach_the_query(start_looking_up, db, ledgers, pool_mode, statement,
                                                         parameters):
    add_accounts(db, {USER: "rïght"})
    add_accounts(db, {USER: "planted"}, "north")
    pooler = start_looking_up(auth_query=FROM_TABLE, pool_mode=pool_mode, server_reset_query="")
    for password, admitted in [("planted", False), ("rïght", True)]:
        with pooler.connect(SUPERUSER, **parameters) as client:
            client.query(statement)
        assert pooler.serves(password=password) == admitted


def test_look_up_leaves_the_state_of_a_client_alone(start_looking_up):
    pooler = start_looking_up()
    client = pooler.connect(SUPERUSER)
    client.query("SET work_mem = '77MB'")
    client.prepare("", "SELECT 'mine'")
    assert pooler.serves()
    assert client.run("").value == "mine" and client.setting("work_mem") == "77MB"


# SCRAM on both sides, and passwords that change


@pytest.mark.parametrize("secret", [None, stored_secret(USER), password_of(USER)],
                         ids=["looked up", "stored", "text"])
def test_scram_on_both_sides(start_strict, secret):
    pooler = start_strict({USER: secret})
    first = pooler.connect()
    for command in ["RECONNECT", "RELOAD"]:
        assert first.works()
        pooler.admin(command)
        assert pooler.serves() and pooler.serves()
    assert_wrong_password(pooler.refusal(password="wrong"), USER)


def test_auth_user_with_only_a_stored_secret(start_strict):
    assert_config_error(start_strict({DOORKEEPER: stored_secret(DOORKEEPER)}), "SCRAM secret")


def test_changed_password_takes_effect_at_once_and_breaks_nobody(start_strict, strict_db):
    pooler = start_strict()
    old = pooler.connect()
    assert old.works()
    strict_db.server.admin.query(f"ALTER ROLE {USER} PASSWORD 'second'")
    assert_wrong_password(pooler.refusal(), USER)
    new = pooler.connect(password="second")
    assert_wrong_password(pooler.refusal(), USER)
    pooler.reconnect()
    assert old.works() and new.works()


def test_new_password_works_at_once_in_a_rules_pool(start_strict, strict_db):
    pooler = start_strict(rules={"apart": {"hint": "apart", "pool": "apart"}}, server_login_retry=600)
    request = wire.query("/* pgcarpool: apart */ SELECT 1")
    stale = pooler.clients(20)
    strict_db.server.admin.query(f"ALTER ROLE {USER} PASSWORD 'second'")

    def attempts():
        stale.pop().exchange(request, until="E")
        return pooler.log.count("server login failed")

    # Each failure doubles the pause.
    wait_until(lambda: not stale or attempts() >= 3)
    assert pooler.connect(password="second").exchange(request).value == "1"


def test_last_backend_outlives_its_lifetime_while_no_other_can_be_opened(start_strict, strict_db):
    pooler = start_strict(default_pool_size=2, server_login_retry=0.05)
    client = pooler.connect()
    pid = client.backend_pid()
    strict_db.server.admin.query(f"ALTER ROLE {USER} PASSWORD 'second'")
    pooler.reload(server_lifetime=0.05, server_idle_timeout=0.05)
    pooler.await_log("server login failed")
    assert client.backend_pid() == pid
    assert pooler.serves(password="second")
    wait_until(lambda: client.backend_pid() != pid, "the old backend to be replaced")


def test_new_password_works_when_no_backend_is_left(start_strict, strict_db):
    pooler = start_strict()
    assert pooler.serves()
    strict_db.server.admin.query(f"ALTER ROLE {USER} PASSWORD 'second'")
    pooler.reconnect()
    assert_wrong_password(pooler.refusal(), USER)
    assert pooler.serves(password="second")


@pytest.mark.parametrize("change, undo", [
    ("VALID UNTIL '2001-01-01'", "VALID UNTIL 'infinity'"), ("NOLOGIN", "LOGIN"),
    ("PASSWORD NULL", f"PASSWORD '{password_of(USER)}'"),
], ids=["expired", "nologin", "dropped"])
def test_withdrawn_password_is_refused_though_a_backend_is_open(start_strict, strict_db, change, undo):
    pooler = start_strict()
    inside = pooler.connect()
    assert inside.works()
    strict_db.server.admin.query(f"ALTER ROLE {USER} {change}")
    assert_wrong_password(pooler.refusal(), USER)
    assert inside.works()
    strict_db.server.admin.query(f"ALTER ROLE {USER} {undo}")
    assert pooler.serves()


def test_documented_function(start_strict, strict_db):
    page = (CHECKOUT / "docs/authentication.md").read_text()
    superuser = strict_db.connect(SUPERUSER, host=strict_db.server.directory)
    superuser.query(f"DROP ROLE {DOORKEEPER}", re.search(r"```sql\n(.*?)```", page, re.DOTALL)[1],
                    f"ALTER ROLE {DOORKEEPER} PASSWORD '{password_of(DOORKEEPER)}'",
                    "ALTER ROLE ant VALID UNTIL '2001-01-01'", "ALTER ROLE moth NOLOGIN",
                    "ALTER ROLE wasp SUPERUSER")
    pooler = start_strict(auth_query=re.search(r"^auth_query = (.*)", page, re.MULTILINE)[1])
    assert list(filter(pooler.serves, [USER, "ant", "moth", "wasp", "myth"])) == [USER]
    assert strict_db.connect().sqlstate(pooler.settings["auth_query"].replace("$1", "'ant'")) == "42501"


def test_log_has_the_words_of_md5_for_an_unknown_user_who_was_asked_by_scram(start_looking_up):
    pooler = start_looking_up()
    assert pooler.refusal("myth").fields["D"] == pooler.refusal("by_scram", "wrong").fields["D"]
    pooler.await_log("closing because: SASL authentication failed")
    assert re.search(r"/myth@\S+ closing because: password authentication failed", pooler.log)
