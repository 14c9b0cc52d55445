"""Running from a connection URL, with no file."""

import signal
from urllib.parse import urlencode

import pytest

from harness.certificates import Authority
from harness.endpoint import USER, password_of
from harness.system import IS_ROOT, is_listening, run_as_account, write_file

ROLE = "by_scram"
PASSWORD = password_of(ROLE)


@pytest.fixture
def pooler(new_pooler):
    return new_pooler()


def with_settings(pooler, url, **more):
    settings = {key: pooler.settings[key] for key in ["listen_port", "unix_socket_dir", "workers"]}
    return f"{url}?{urlencode(settings | more)}"


@pytest.mark.parametrize("scheme", ["postgres", "postgresql"])
def test_serves_the_urls_user_on_loopback_and_a_unix_socket(pooler, db, scheme):
    pooler.start(with_settings(pooler, db.url(ROLE).replace("postgresql", scheme)))
    for host in [pooler.host, pooler.directory]:
        reply = pooler.connect(ROLE, host=host).query("SELECT current_user, current_database()")
        assert reply.rows == [(ROLE, db.dbname)]
    assert not is_listening("127.0.0.2", pooler.port)


def test_admits_nobody_else(pooler, db):
    pooler.start(with_settings(pooler, db.url(ROLE)))
    assert pooler.refusal(ROLE, "wrong").sqlstate == "28P01"
    assert pooler.refusal(USER, PASSWORD).sqlstate == "28P01"
    assert pooler.refusal(ROLE, database="postgres").sqlstate == "3D000"


def test_pools_by_transaction_and_takes_settings_from_the_query(pooler, db):
    pooler.start(with_settings(pooler, db.url(ROLE), default_pool_size=1))
    a, b = pooler.clients(2, user=ROLE)
    assert a.backend_pid() == b.backend_pid() == a.backend_pid()


def test_password_is_hidden_from_ps_and_the_log(pooler, db):
    pooler.start("-vv", with_settings(pooler, db.url(ROLE)))
    assert pooler.serves(ROLE)
    assert PASSWORD.encode() not in pooler.proc("cmdline").read_bytes()
    pooler.stop()
    assert PASSWORD not in pooler.log


def test_password_may_be_percent_encoded(pooler, db):
    password = "p@ss:w/rd?&% é"
    pooler.start(with_settings(pooler, db.url(USER, password)))
    assert pooler.serves(USER, password)


@pytest.mark.parametrize("variable", ["PGPASSWORD", "PGPASSFILE"])
def test_password_may_come_from_libpqs_sources(pooler, db, variable):
    passfile = write_file(pooler.directory / "pgpass", f"{db.host}:{db.port}:*:{ROLE}:{PASSWORD}\n")
    value = PASSWORD if variable == "PGPASSWORD" else str(passfile)
    pooler.start(with_settings(pooler, db.url(ROLE, "")), **{variable: value})
    assert pooler.serves(ROLE)
    assert pooler.refusal(ROLE, "wrong").sqlstate == "28P01"


def test_without_a_password_only_its_own_uid_gets_in(pooler, db, postgres):
    pooler.start(with_settings(pooler, db.url(USER, "")))
    assert not is_listening(pooler.host, pooler.port)
    result = run_as_account(postgres.programs / "psql", "-XAtw", "-h", pooler.directory, "-p", pooler.port,
                            "-c", "SELECT current_user", db.dbname, USER)
    assert result.stdout == f"{USER}\n", result.stderr
    if IS_ROOT:  # which no file mode keeps out
        assert pooler.refusal(host=pooler.directory).sqlstate.startswith("28")


def test_sighup_changes_nothing(pooler, db):
    pooler.start(with_settings(pooler, db.url(ROLE)))
    client = pooler.connect(ROLE)
    pooler.signal(signal.SIGHUP)
    pooler.await_log("got SIGHUP")
    assert client.works() and pooler.serves(ROLE)


def test_urls_user_may_use_the_console(pooler, db):
    pooler.start(with_settings(pooler, db.url(ROLE)))
    assert [row["name"] for row in pooler.console(ROLE).query("SHOW DATABASES").records][-1] == db.dbname


@pytest.mark.parametrize("setting, named", [({"pool_mod": "session"}, "pool_mod"),
                                            ({"max_client_conn": "many"}, "max_client_conn")])
def test_bad_url_is_explained_without_its_password(pooler, db, setting, named):
    result = pooler.run(with_settings(pooler, db.url(ROLE), **setting))
    assert result.returncode == 1
    assert named in result.stdout and PASSWORD not in result.stdout


def test_reload_undoes_set(pooler, db):
    pooler.start(with_settings(pooler, db.url(ROLE)))
    console = pooler.console(ROLE)
    for command, value in [("SET default_pool_size = 3", "3"), ("RELOAD", "20")]:
        console.query(command)
        assert ("default_pool_size", value, "20", "yes") in console.query("SHOW CONFIG").rows


def test_second_host_stands_in_for_the_first(pooler, db):
    url = db.url(ROLE).replace("@", f"@127.0.0.2:{db.port},")
    pooler.start(with_settings(pooler, url, server_login_retry=0.01))
    assert pooler.serves(ROLE)


def test_tls_options_are_honoured(new_pooler, start_postgres, cleanup):
    authority, stranger = Authority(cleanup), Authority(cleanup, "stranger")
    server = start_postgres(**authority.issue("server", "127.0.0.1").for_postgres(),
                            ssl_ca_file=authority.ca_file)
    database, me = server.create_database(), authority.issue("me")

    def start(**options):
        pooler = new_pooler(database)
        return pooler.start(with_settings(pooler, database.url(ROLE), **options))

    good = start(sslmode="verify-full", sslrootcert=authority.ca_file, sslcert=me.cert_file,
                 sslkey=me.key_file, channel_binding="require", ssl_max_protocol_version="TLSv1.2")
    client = good.connect(ROLE)
    reply = client.query("SELECT version, client_dn FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
    assert reply.rows == [("TLSv1.2", "/O=pgcarpool tests/CN=me")]

    wary = start(sslmode="require", sslrootcert=stranger.ca_file, client_login_timeout=1)
    assert not wary.serves(ROLE)
    wary.await_log("certificate")
