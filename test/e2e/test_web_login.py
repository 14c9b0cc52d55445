"""Who gets into the web page: nobody who could not get into the console."""

import pytest

from harness.certificates import Authority
from harness.directory import PEOPLE, Directory, person
from harness.endpoint import SUPERUSER, USER, password_of
from harness.logins import SCRAM, with_rules
from harness.passwords import md5_secret, scram_secret
from harness.pooler import ADMIN, WATCHER
from harness.system import LOOPBACK
from harness.waiting import in_parallel
from test_pam import start_with_pam  # noqa: F401

PASSWORD = "pä:ss word"
SECRETS = {"plain": PASSWORD, "hashed": md5_secret("hashed", PASSWORD), "salted": scram_secret(PASSWORD)}


def admitted(web, *logins):
    """Tries each (user, password) from an address of its own, so that none is throttled."""
    responses = in_parallel(lambda each: web.try_login(*each[1], source=f"127.0.1.{each[0]}"),
                            enumerate(logins, 1))
    assert {response.status for response in responses} <= {200, 401}
    assert len({response.text for response in responses if response.status == 401}) <= 1
    return [login for login, response in zip(logins, responses) if response.status == 200]


def right(*users):
    return [(user, password_of(user)) for user in users]


@pytest.mark.parametrize("auth_type", ["any", "trust", "plain", "md5", SCRAM])
def test_listed_user_needs_the_password_under_every_method(start_pooler, web, auth_type):
    pooler = start_pooler(http_listen=web.listen, auth_type=auth_type, secrets=SECRETS | {"empty": ""},
                          stats_users="plain, hashed, empty, unknown", admin_users="salted")
    good = [(user, PASSWORD) for user in SECRETS if (user, auth_type) != ("hashed", SCRAM)]
    bad = [("plain", "wrong"), ("hashed", SECRETS["hashed"]), ("salted", SECRETS["salted"]), ("empty", ""),
           ("unknown", PASSWORD), *right(USER), ("pgbouncer", "x")]
    assert admitted(web, *[(user, PASSWORD) for user in SECRETS]) == good
    assert admitted(web, *bad) == []
    assert 'web page: login failed for user "plain" from 127.0.1.1:' in pooler.log
    assert 'web page: login accepted for user "salted" from 127.0.1.3:' in pooler.log
    assert not any(secret in pooler.log for secret in [*SECRETS.values(), "wrong"])


def test_rules_see_the_browsers_address(new_pooler, web):
    methods = ["md5", "trust", "trust", "reject", "cert"]
    with_rules(new_pooler(http_listen=web.listen), "local all all trust", f"host all all {LOOPBACK}/32 md5",
               *(f"host pgbouncer all 127.0.1.{number}/32 {method}"
                 for number, method in enumerate(methods, 1)),
               "hostssl all all 127.0.1.6/32 md5", "host other all 127.0.1.7/32 md5").start()
    logins = [*right(WATCHER, ADMIN), (ADMIN, "wrong"), *right(WATCHER) * 4]
    assert admitted(web, *logins) == logins[:2]


@pytest.mark.parametrize("sslmode, enters", [("require", True), ("verify-ca", False)])
def test_loopback_stands_for_tls_but_not_for_a_certificate(start_pooler, web, cleanup, sslmode, enters):
    authority = Authority(cleanup)
    start_pooler(http_listen=web.listen, client_tls_ca_file=authority.ca_file,
                 **authority.issue().for_clients(sslmode))
    assert bool(admitted(web, *right(WATCHER))) == enters


def test_auth_query(start_pooler, web, db):
    start_pooler(http_listen=web.listen, auth_type=SCRAM, auth_user=SUPERUSER, auth_dbname=db.dbname,
                 stats_users="by_scram", secrets={"by_scram": None, "by_plain": None})
    assert admitted(web, *right("by_scram", "by_plain"), ("by_scram", "wrong")) == right("by_scram")
    assert web.panels(web.log_in("by_scram"))


def test_pam(start_with_pam, web):  # noqa: F811
    start_with_pam(http_listen=web.listen)
    assert admitted(web, *right(ADMIN, USER, WATCHER), (ADMIN, "wrong")) == right(ADMIN)


def test_ldap_decides_rather_than_auth_file(start_pooler, web, cleanup):
    directory = Directory(cleanup, [person(WATCHER, "from the directory")])
    start_pooler(http_listen=web.listen, auth_type="ldap", auth_ldap_options=(
        f'ldapserver={LOOPBACK} ldapport={directory.port} ldapprefix="uid=" ldapsuffix=",{PEOPLE}"'))
    login = WATCHER, "from the directory"
    assert admitted(web, login, *right(WATCHER, ADMIN)) == [login]


def test_failures_are_throttled_by_address(start_pooler, web):
    pooler = start_pooler(http_listen=web.listen)
    for _ in range(8):
        web.log_in()
    responses = in_parallel(lambda _: web.try_login(WATCHER, "wrong"), range(7))
    assert sorted(response.status for response in responses) == [401] * 5 + [429] * 2
    assert all(response.headers["Retry-After"] == "10" for response in responses if response.status == 429)
    assert pooler.log.count(f"too many failed logins from {LOOPBACK}") == 1
    assert admitted(web, *right(WATCHER))


def test_token_is_needed_and_ends(start_pooler, web):
    def status_with(authorization, **options):
        return web.request("/panels", authorization=authorization, **options).status

    pooler = start_pooler(http_listen=web.listen, stats_users=f"{WATCHER}, ant, moth")
    left, changed, unlisted, kept = map(web.log_in, [WATCHER, "ant", "moth", ADMIN])
    assert {*map(status_with, [left, changed, unlisted, kept])} == {200}
    assert {*map(status_with, [None, "Bearer ", "Bearer " + "0" * 64, kept[:-1], "Basic !"])} == {401}
    assert status_with(kept, source="127.0.0.2") == web.request("/login", "POST").status == 401

    web.request("/logout", "POST", left)
    assert status_with(left) == 401
    pooler.reload(stats_users=f"{WATCHER}, ant", secrets={"ant": "another"})
    assert [*map(status_with, [changed, unlisted, kept])] == [401, 401, 200]
    pooler.reload(secrets={"ant": "a third"})
    renewed = web.log_in("ant", "a third")
    web.metrics()  # which has the HTTP thread catch up
    assert status_with(renewed) == 200
