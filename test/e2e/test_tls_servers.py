"""TLS between the pooler and its servers."""

import socket
import ssl
import threading
from contextlib import ExitStack, suppress

import pytest
from cryptography import x509

from harness import wire
from harness.certificates import Authority, psql
from harness.dns import NameServer
from harness.endpoint import USER
from harness.postgres import Postgres
from harness.system import LOOPBACK, write_file
from harness.waiting import PATIENCE, wait_until

OWN_TLS = "SELECT {} FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
WELCOME = "the mock server was reached"


@pytest.fixture(scope="module")
def ca():
    with ExitStack() as owner:
        yield Authority(owner)


@pytest.fixture(scope="module")
def postgres(installation, ca):
    with ExitStack() as owner:
        yield Postgres(owner, installation, **ca.issue("db", LOOPBACK).for_postgres(), ssl_ca_file=ca.ca_file)


class MockServer:
    """Gives `answer` to SSLRequest. After a handshake it turns the startup packet down with WELCOME."""

    def __init__(self, owner, answer=b"S"):
        self.answer, self.context = answer, None
        self.server_names = []  # by SNI
        self.heard = []  # for each connection, what came behind SSLRequest if there was no handshake
        self._listener = owner.enter_context(socket.create_server((LOOPBACK, 0)))
        self.host, self.port, self.dbname = LOOPBACK, self._listener.getsockname()[1], "mock"
        self.entry = {"host": self.host, "port": self.port}
        thread = threading.Thread(target=self._accept, daemon=True)
        thread.start()
        owner.callback(thread.join)
        owner.callback(self._listener.shutdown, socket.SHUT_RDWR)

    def show(self, identity):
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(identity.cert_file, identity.key_file)
        self.context.sni_callback = lambda connection, name, context: self.server_names.append(name)

    def _accept(self):
        with suppress(OSError):
            while True:
                with self._listener.accept()[0] as connection, suppress(OSError):
                    connection.settimeout(PATIENCE)
                    self._serve(connection)

    def _serve(self, connection):
        connection.recv(len(wire.SSL_REQUEST))
        connection.sendall(self.answer)
        if self.context is None:
            self.heard.append(connection.recv(1000))
            return
        with self.context.wrap_socket(connection, server_side=True) as encrypted:
            if encrypted.recv(1000):
                encrypted.sendall(wire.message("E", f"SFATAL\0C28000\0M{WELCOME}\0\0".encode()))


def outcome_of_connecting(pooler, database=None):
    """Makes the pooler try a server, and returns the log's line about why that connection ended."""
    database = database or pooler.dbname
    with pooler.open() as client:
        client.send(wire.startup({"user": USER, "database": database}))

        def lines():
            return [line for line in pooler.log.splitlines() if " S-0x" in line and f" {database}/" in line]

        wait_until(lambda: any("closing because" in line for line in lines()), "a server connection to end")
        return "\n".join(lines())


@pytest.mark.parametrize("sslmode",
                         [None, "disable", "allow", "prefer", "require", "verify-ca", "verify-full"])
def test_sslmodes(start_pooler, ca, sslmode):
    pooler = start_pooler(server_tls_sslmode=sslmode, server_tls_ca_file=ca.ca_file)
    protocol, cipher = pooler.connect().query(OWN_TLS.format("version, cipher")).rows[0]
    shown = pooler.row("SERVERS")["tls"]
    if sslmode == "disable":
        assert (protocol, shown) == (None, "")
    else:
        assert shown.startswith(f"{protocol}/{cipher}/ECDH=")
        pooler.await_log(f"SSL established: {shown}")


def test_unix_socket_is_never_encrypted(start_pooler, postgres):
    pooler = start_pooler(entry={"host": postgres.directory}, server_tls_sslmode="require")
    assert pooler.connect().value(OWN_TLS.format("ssl")) == "f"


@pytest.mark.parametrize("sslmode", ["allow", "prefer"])
def test_server_without_tls(start_pooler, relay, sslmode):
    pooler = start_pooler(entry=relay.entry, server_tls_sslmode=sslmode)
    assert pooler.connect().value(OWN_TLS.format("ssl")) == "f"


@pytest.mark.parametrize("sslmode, answer, complaint", [
    ("require", b"N", "server refused SSL"),
    ("verify-full", b"N", "server refused SSL"),
    ("prefer", b"S" + wire.message("R", wire.int32(0)), "received unencrypted data after SSL response"),
    ("prefer", wire.message("E", b"SFATAL\0Mforged\0\0"), "error response during SSL exchange"),
    ("prefer", b"HTTP/1.1 400", "received invalid response to SSL negotiation"),
], ids=["require", "verify-full", "injection", "error", "other protocol"])
def test_bad_answer_to_the_request(start_pooler, cleanup, ca, sslmode, answer, complaint):
    server = MockServer(cleanup, answer)
    pooler = start_pooler(entry=server.entry, server_tls_sslmode=sslmode, server_tls_ca_file=ca.ca_file)
    assert complaint in outcome_of_connecting(pooler)
    assert wait_until(lambda: server.heard)[0] == b""
    assert "forged" not in pooler.log


def test_server_that_leaves_in_mid_handshake(start_pooler, cleanup):
    server = MockServer(cleanup)
    assert "TLS handshake error" in outcome_of_connecting(start_pooler(entry=server.entry))
    assert server.heard[0][:1] == b"\x16"


def test_untrusted_server(start_pooler, cleanup):
    stranger = Authority(cleanup, "stranger")
    assert start_pooler(server_tls_sslmode="require", server_tls_ca_file=stranger.ca_file).serves()
    for ca_file in [stranger.ca_file, None]:
        pooler = start_pooler(server_tls_sslmode="verify-ca", server_tls_ca_file=ca_file)
        assert "TLS handshake error: certificate verify failed: " in outcome_of_connecting(pooler)


def test_system_bundle_is_the_default(new_pooler, ca):
    assert new_pooler(server_tls_sslmode="verify-full").start(SSL_CERT_FILE=str(ca.ca_file)).serves()


def test_verify_ca_checks_the_dates_but_not_the_name(start_pooler, cleanup, ca):
    server = MockServer(cleanup)
    pooler = start_pooler(databases={"a": server.entry, "b": server.entry}, server_tls_sslmode="verify-ca",
                          server_tls_ca_file=ca.ca_file)
    server.show(ca.issue("elsewhere"))
    assert WELCOME in outcome_of_connecting(pooler, "a")
    server.show(ca.issue(days=-1))
    assert "certificate has expired" in outcome_of_connecting(pooler, "b")


# Whether it fits, the common name, and the alternative names.
FOR_ADDRESS = [
    (True, LOOPBACK), (True, "x", LOOPBACK), (True, LOOPBACK, "other.test"), (True, "x", "::1", LOOPBACK),
    (True, "x", x509.DNSName(LOOPBACK)), (False, LOOPBACK, "127.0.0.2"), (False, "x"), (False, None),
]
FOR_NAME = [
    (True, "db.pool.test"), (True, "x", "a.test", "DB.Pool.test"), (True, "x", "*.pool.test"),
    (True, "*.pool.test"), (True, "db.pool.test", LOOPBACK), (False, "db.pool.test", "other.test"),
    (False, "x", "*.test"), (False, "x", "d*.pool.test"), (False, "x", "*.db.pool.test"),
    (False, "x", LOOPBACK), (False, "db.pool.test\0.other.test"),
]


@pytest.mark.parametrize("host, cases", [(LOOPBACK, FOR_ADDRESS), ("db.pool.test", FOR_NAME)],
                         ids=["address", "name"])
def test_host_is_verified_and_announced_as_libpq_does(start_pooler, cleanup, ca, postgres, host, cases):
    server, settings = MockServer(cleanup), {}
    if host != LOOPBACK:
        try:
            names = NameServer(cleanup)
        except PermissionError:
            pytest.skip("a name server needs port 53")
        names.addresses[host] = [LOOPBACK]
        settings["resolv_conf"] = write_file(ca.directory / "resolv.conf", f"nameserver {names.address}\n")
    pooler = start_pooler(databases={f"case{n}": {**server.entry, "host": host} for n in range(len(cases))},
                          server_tls_sslmode="verify-full", server_tls_ca_file=ca.ca_file, **settings)
    for number, (fits, *certified) in enumerate(cases):
        server.show(ca.issue(*certified))
        oracle = psql(postgres.programs, server, host=host, hostaddr=LOOPBACK, sslmode="verify-full",
                      sslrootcert=ca.ca_file, gssencmode="disable")
        assert (WELCOME in oracle) == fits, (certified, oracle)
        expected = WELCOME if fits else f'does not match host name "{host}"'
        assert expected in outcome_of_connecting(pooler, f"case{number}"), certified
    assert set(server.server_names) == {None if host == LOOPBACK else host}


def test_name_is_announced_without_verification_too(start_pooler, cleanup, ca):
    server = MockServer(cleanup)
    server.show(ca.issue())
    pooler = start_pooler(entry={**server.entry, "host": "localhost"}, server_login_retry=0.05)
    with pooler.open() as client:
        client.send(wire.startup({"user": USER, "database": pooler.dbname}))
        assert wait_until(lambda: server.server_names)[0] == "localhost"


def test_certificate_for_the_server(start_pooler, ca, cleanup):
    client = start_pooler(**ca.issue("pooler").for_servers()).connect()
    assert client.value(OWN_TLS.format("client_dn")).endswith("CN=pooler")
    pooler = start_pooler(**Authority(cleanup, "stranger").issue("pooler").for_servers())
    assert "closing because" in outcome_of_connecting(pooler)


def test_protocols_and_ciphers(start_pooler):
    pooler = start_pooler(server_tls13_ciphers="TLS_CHACHA20_POLY1305_SHA256")
    client, sql = pooler.connect(), OWN_TLS.format("version || ' ' || cipher")
    assert client.value(sql) == "TLSv1.3 TLS_CHACHA20_POLY1305_SHA256"
    pooler.reload(server_tls13_ciphers="TLS_AES_128_GCM_SHA256")
    assert client.value(sql) == "TLSv1.3 TLS_AES_128_GCM_SHA256"
    pooler.reload(server_tls_protocols="tlsv1.2", server_tls_ciphers="ECDHE-ECDSA-AES128-SHA256")
    assert client.value(sql) == "TLSv1.2 ECDHE-ECDSA-AES128-SHA256"


def test_servers_are_recycled_only_for_a_changed_setting(start_pooler, ca):
    first, second = ca.issue("first"), ca.issue("second")
    pooler = start_pooler(**first.for_servers())
    client = pooler.connect()
    backend = client.backend_pid()
    write_file(first.cert_file, second.cert_file.read_text())
    write_file(first.key_file, second.key_file.read_text())
    pooler.reload(**ca.issue().for_clients("allow"))
    assert client.backend_pid() == backend
    pooler.reload(server_tls_sslmode="require")
    assert client.backend_pid() != backend
    assert client.value(OWN_TLS.format("client_dn")).endswith("CN=second")


@pytest.mark.parametrize("binding", ["require", "prefer", "disable"])
def test_channel_binding(start_pooler, binding):
    assert start_pooler(server_channel_binding=binding).serves("by_scram")


@pytest.mark.parametrize("user, sslmode", [("by_scram", "disable"), ("by_md5", "require"), (USER, "require")])
def test_required_channel_binding_cannot_be_avoided(start_pooler, user, sslmode):
    pooler = start_pooler(server_channel_binding="require", server_tls_sslmode=sslmode)
    assert "channel binding is required" in pooler.refusal(user).message
