"""auth_type = passthrough: the server judges each password."""

import pytest

from harness import wire
from harness.certificates import Authority
from harness.client import AUTH_OK, AUTH_PLAIN, AUTH_SASL_FINAL
from harness.endpoint import PASSWORD_USERS, USER, password_of
from harness.logins import (SCRAM, assert_keeps_secrets, assert_wrong_password, begin_login, failed_exchange,
                            with_rules)
from harness.pooler import ADMIN
from harness.postgres import stored_secret
from harness.waiting import in_parallel, wait_until

PASSWORD_USER = "by_scram"


@pytest.fixture
def start_passing(new_pooler, cleanup):
    """`start_passing(**changes)`: clients use TLS, and only the console has a listed user."""
    def start(**changes):
        authority = Authority(cleanup)
        pooler = new_pooler(**authority.issue().for_clients("allow"), **changes)
        pooler.tls, pooler.secrets = authority.context(), {ADMIN: ""}
        return with_rules(pooler, "local pgbouncer all trust", "local all all passthrough",
                          "host all all all passthrough").start()

    return start


@pytest.fixture
def own_db(start_postgres):
    return start_postgres().create_database()


def alter(database, change):
    database.server.admin.query(f"ALTER ROLE {PASSWORD_USER} {change}")


def test_needs_no_user_list(start_pooler):
    pooler = start_pooler(auth_type="passthrough", auth_file=None)
    pooler.host = pooler.directory
    assert pooler.serves(PASSWORD_USER) and not pooler.serves(PASSWORD_USER, "wrong")


def test_console_is_not_open_to_any_password(start_pooler):
    pooler = start_pooler(auth_type="passthrough", admin_users=f"{ADMIN}, {PASSWORD_USER}",
                          secrets={PASSWORD_USER: None})
    for user in [ADMIN, PASSWORD_USER]:
        assert pooler.refusal(user, "wrong", database="pgbouncer", host=pooler.directory).sqlstate[:2] == "28"


def test_no_password_is_asked_for_over_plain_tcp(start_passing):
    pooler = start_passing()
    pooler.tls = None
    (error,) = failed_exchange(pooler, PASSWORD_USER)
    assert error["C"] == "28000"


@pytest.mark.parametrize("user", PASSWORD_USERS)
@pytest.mark.parametrize("over", ["tls", "unix"])
def test_login(start_passing, user, over):
    pooler = start_passing(verbose=2)
    if over == "unix":
        pooler.host = pooler.directory
    assert_wrong_password(pooler.refusal(user, "wrong-Sesame"), user)
    client = pooler.connect(user)
    assert client.auth_requests == [AUTH_PLAIN, AUTH_OK]
    for command in ["RECONNECT", "RELOAD", "RECONNECT"]:
        assert client.value("SELECT session_user") == user
        assert_wrong_password(pooler.refusal(user, "wrong-Sesame"), user)
        pooler.admin(command)
    assert pooler.refusal(user, "").sqlstate == "28P01"
    assert_keeps_secrets(pooler)


@pytest.mark.parametrize("user", ["by_md5", "by_scram"])
def test_stored_secret_is_no_password(start_passing, user):
    pooler = start_passing()
    assert pooler.serves(user)
    assert_wrong_password(pooler.refusal(user, stored_secret(user)), user)


def test_server_that_asks_for_no_password_proves_nothing(start_passing):
    pooler = start_passing()
    for password in [password_of(USER), "wrong", "wrong"]:
        assert pooler.refusal(USER, password).sqlstate[:2] == "28"
    pooler.await_log("without asking for a password")


def test_server_must_finish_the_scram_exchange(start_passing, relay):
    final = wire.int32(AUTH_SASL_FINAL) + b"v="
    relay.to_client.rewrite = lambda link, item: b"" if item.body.startswith(final) else item
    assert not start_passing(entry=relay.entry).serves(PASSWORD_USER)


def test_unknown_user_looks_like_a_wrong_password(start_passing, own_db):
    own_db.server.demand(SCRAM)
    pooler = start_passing(database=own_db)
    assert failed_exchange(pooler, "moth") == failed_exchange(pooler, "myth")


def test_unknown_database_admits_nobody_and_is_not_listed(start_passing):
    pooler = start_passing()
    assert failed_exchange(pooler, PASSWORD_USER, database="absent") == failed_exchange(pooler, PASSWORD_USER)
    pooler.reload(databases={"*": {"dbname": None}})
    assert_wrong_password(pooler.refusal(PASSWORD_USER, "wrong", database="postgres"), PASSWORD_USER)
    assert pooler.refusal(PASSWORD_USER, database="absent").sqlstate == "3D000"
    assert not pooler.show("DATABASES", name="postgres") and not pooler.show("DATABASES", name="absent")
    assert pooler.serves(PASSWORD_USER, database="postgres")


def test_name_that_the_server_would_cut_short_is_refused(start_passing, own_db):
    role = "r" * 63
    own_db.server.admin.query(f"CREATE ROLE {role} LOGIN PASSWORD 'right'")
    own_db.server.demand(SCRAM)
    pooler = start_passing(database=own_db)
    assert pooler.serves(role, "right")
    assert pooler.refusal(role + "x", "right").sqlstate == "28P01"


def test_no_password_is_tried_on_a_paused_database(start_passing, relay):
    pooler = start_passing(entry=relay.entry)
    pooler.admin(f"PAUSE {pooler.dbname}")
    client = begin_login(pooler, PASSWORD_USER, password_of(PASSWORD_USER))
    assert not client.has_input(within=0.1) and relay.links == []
    pooler.admin(f"RESUME {pooler.dbname}")
    assert client.finish_login(PASSWORD_USER).works()


def test_forced_user_does_not_vouch_for_a_client(start_passing):
    pooler = start_passing(entry={"user": "by_md5", "password": password_of("by_md5")})
    for user, password in [(PASSWORD_USER, "wrong"), (PASSWORD_USER, password_of("by_md5")), (USER, "wrong")]:
        assert not pooler.serves(user, password)


def test_wrong_password_harms_nobody(start_passing):
    pooler = start_passing(auth_passthrough_ttl=0)
    client = pooler.connect(PASSWORD_USER)
    backend = client.backend_pid()
    assert_wrong_password(pooler.refusal(PASSWORD_USER, "wrong"), PASSWORD_USER)
    assert client.backend_pid() == backend
    pooler.reconnect()
    assert_wrong_password(pooler.refusal(PASSWORD_USER, "wrong"), PASSWORD_USER)
    assert client.works() and pooler.serves(PASSWORD_USER)


def test_login_needs_no_room_in_the_pool(start_passing):
    pooler = start_passing(auth_passthrough_ttl=0)
    holder = pooler.connect(PASSWORD_USER)
    holder.begin()
    late = pooler.connect(PASSWORD_USER)
    holder.query("COMMIT")
    assert late.works()


def test_made_up_database_names_share_one_limit_on_checks(start_passing, relay):
    pooler = start_passing(databases={"*": relay.entry})
    relay.to_client.hold()
    clients = [begin_login(pooler, PASSWORD_USER, "wrong", database=f"name{number}") for number in range(12)]
    wait_until(lambda: len(relay.links) >= 8)
    assert pooler.serves(PASSWORD_USER) and len(relay.links) == 8
    relay.to_client.release()
    assert [client.fatal().sqlstate for client in clients] == ["28P01"] * 12


def test_success_is_remembered_for_that_password_user_and_database(start_passing, relay, start_postgres):
    far = start_postgres()
    far.admin.query(f"ALTER ROLE {PASSWORD_USER} PASSWORD 'elsewhere'")
    pooler = start_passing(entry=relay.entry, auth_passthrough_ttl=600,
                           databases={"far": {"port": far.port, "dbname": "postgres"}})
    assert pooler.serves(PASSWORD_USER)
    logins = len(relay.links)
    assert all(pooler.serves(PASSWORD_USER) for _ in range(3)) and len(relay.links) == logins
    assert not pooler.serves(PASSWORD_USER, password_of(PASSWORD_USER) + "x")
    assert not pooler.serves("by_md5", password_of(PASSWORD_USER))
    assert_wrong_password(pooler.refusal(PASSWORD_USER, database="far"), PASSWORD_USER)


def test_use_does_not_prolong_a_remembered_success(start_passing, own_db):
    pooler = start_passing(database=own_db, auth_passthrough_ttl=0.3)
    inside = pooler.connect(PASSWORD_USER)
    assert inside.works()
    alter(own_db, "PASSWORD 'second'")
    wait_until(lambda: not pooler.serves(PASSWORD_USER))
    assert pooler.serves(PASSWORD_USER, "second")
    pooler.reconnect()
    assert inside.works()


def test_new_password_replaces_a_remembered_one(start_passing, own_db):
    pooler = start_passing(database=own_db, auth_passthrough_ttl=600)
    assert pooler.serves(PASSWORD_USER)
    alter(own_db, "PASSWORD 'second'")
    assert pooler.serves(PASSWORD_USER, "second") and not pooler.serves(PASSWORD_USER)


@pytest.mark.parametrize("change",
                         ["PASSWORD 'second'", "PASSWORD NULL", "VALID UNTIL '2001-01-01'", "NOLOGIN"])
def test_withdrawn_password_gets_the_servers_refusal(start_passing, own_db, change):
    pooler = start_passing(database=own_db, auth_passthrough_ttl=0)
    inside = pooler.connect(PASSWORD_USER)
    assert inside.works()
    alter(own_db, change)
    pooled, direct = pooler.refusal(PASSWORD_USER), own_db.refusal(PASSWORD_USER)
    assert (pooled.sqlstate, pooled.message) == (direct.sqlstate, direct.message) and inside.works()


def test_remembered_password_gives_way_to_a_changed_auth_file(start_passing, own_db):
    pooler = start_passing(database=own_db)
    inside = pooler.connect(PASSWORD_USER)
    alter(own_db, "PASSWORD 'second'")
    pooler.reload(auth_type=SCRAM, secrets={PASSWORD_USER: "second", ADMIN: password_of(ADMIN)})
    pooler.reconnect()
    assert pooler.serves(PASSWORD_USER, "second") and inside.works()


def test_server_that_is_down_admits_nobody(start_passing, relay):
    pooler = start_passing(entry=relay.entry, auth_passthrough_ttl=0, client_login_timeout=2)
    assert pooler.serves(PASSWORD_USER)
    relay.stop()
    assert pooler.refusal(PASSWORD_USER).sqlstate != "28P01"


@pytest.mark.parametrize("ttl", [0, 5])
def test_many_logins_at_once_each_get_their_own_verdict(start_passing, ttl):
    pooler = start_passing(default_pool_size=2, auth_passthrough_ttl=ttl)

    def log_in(number):
        user = [*PASSWORD_USERS][number % 3]
        begin_login(pooler, user, password_of(user)).vanish(reset=True)
        return pooler.serves(user, "wrong" if number % 2 else None)

    assert in_parallel(log_in, range(24)) == [True, False] * 12
    for user in PASSWORD_USERS:
        wait_until(lambda: len(pooler.database.backends(f"usename = '{user}'")) <= 2)
