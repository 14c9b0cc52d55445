"""TLS between clients and the pooler: negotiation, settings and certificates."""

import re
import ssl
import subprocess
from contextlib import suppress

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa

from harness import wire
from harness.certificates import Authority, psql
from harness.endpoint import USER
from harness.pooler import ADMIN
from harness.system import write_file
from harness.waiting import PATIENCE, in_parallel, wait_for_value, wait_until

TLS_1_2 = ssl.TLSVersion.TLSv1_2


@pytest.fixture
def ca(cleanup):
    return Authority(cleanup)


@pytest.fixture
def start(start_pooler, ca):
    """A pooler whose clients use TLS unless they say `tls=False`."""
    def start_with_tls(sslmode="require", identity=None, **changes):
        pooler = start_pooler(**(identity or ca.issue()).for_clients(sslmode), **changes)
        pooler.tls = ca.context()
        return pooler

    return start_with_tls


def fails_handshake(pooler, context, cause):
    """In TLS 1.3 a client learns only at its first read that its certificate was refused."""
    with pytest.raises(OSError):
        pooler.connect(tls=context)
    pooler.await_log(f"TLS handshake error: {cause}")


def client_hello(context):
    records = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), records).do_handshake()
    return records.read()


def told_to_shake_hands(pooler):
    client = pooler.open(tls=False)
    client.send(wire.SSL_REQUEST)
    assert client.read_bytes(1) == b"S"
    return client


def negotiated(pooler, context=None):
    """The cipher and the protocol."""
    with pooler.connect(tls=context) as client:
        return client.socket.cipher()[0], client.socket.version()


def shown_tls(pooler, client):
    return pooler.row("CLIENTS", port=client.port, database=pooler.dbname)["tls"]


@pytest.mark.parametrize("sslmode", ["allow", "prefer"])
def test_optional_tls(start, sslmode):
    pooler = start(sslmode)
    plain, encrypted = pooler.connect(tls=False), pooler.connect()
    assert plain.works() and encrypted.works()
    described = shown_tls(pooler, encrypted)
    assert described.startswith("TLSv1.3/TLS_AES_128_GCM_SHA256/ECDH=") and shown_tls(pooler, plain) == ""
    pooler.await_log(f"user={USER} tls={described} replication=no")


def test_disabled_tls_is_declined_and_its_files_are_not_read(start_pooler):
    client = start_pooler(client_tls_cert_file="/nonexistent", client_tls_key_file="/nonexistent").open()
    client.send(wire.SSL_REQUEST)
    assert client.read_bytes(1) == b"N"


@pytest.mark.parametrize("sslmode", ["require", "verify-ca", "verify-full"])
def test_required_tls_spares_only_unix_sockets(start, ca, sslmode):
    pooler = start(sslmode, client_tls_ca_file=ca.ca_file)
    assert pooler.refusal(tls=False).message == "SSL required"
    local = pooler.open(pooler.directory)
    local.send(wire.SSL_REQUEST)
    assert local.read_bytes(1) == b"N"
    assert local.login(USER, database=pooler.dbname).works()


@pytest.mark.parametrize("newest", [None, TLS_1_2], ids=["1.3", "1.2"])
@pytest.mark.parametrize("sslmode", ["require", "verify-ca", "verify-full"])
def test_client_certificates(start, ca, cleanup, sslmode, newest):
    pooler = start(sslmode, client_tls_ca_file=ca.ca_file)

    def showing(identity):
        return ca.context(identity, newest=newest)

    assert pooler.serves(tls=showing(ca.issue("anybody")))
    assert pooler.serves(tls=showing(Authority(cleanup, "branch", parent=ca).issue("anybody")))
    fails_handshake(pooler, showing(Authority(cleanup, "stranger").issue(USER)),
                    "certificate verify failed: unable to get local issuer certificate")
    fails_handshake(pooler, showing(ca.issue(USER, days=-1)),
                    "certificate verify failed: certificate has expired")
    if sslmode == "require":
        assert pooler.serves(tls=showing(None))
    else:
        fails_handshake(pooler, showing(None), "peer did not return a certificate")


def test_no_certificate_is_asked_for_without_a_ca_file(start, ca, cleanup):
    assert start().serves(tls=ca.context(Authority(cleanup, "stranger").issue(USER)))


@pytest.mark.parametrize("place", ["cert_file", "ca_file"])
def test_intermediate_authority_is_sent(start, ca, cleanup, place):
    branch = Authority(cleanup, "branch", parent=ca)
    identity, settings = branch.issue(), {}
    if place == "ca_file":
        write_file(identity.cert_file, ssl.DER_cert_to_PEM_cert(identity.der))
        both = write_file(ca.directory / "both.crt", ca.ca_file.read_text() + branch.ca_file.read_text())
        settings = {"client_tls_ca_file": both}
    assert start(identity=identity, **settings).serves()


def test_direct_tls_and_alpn(start, ca):
    pooler = start()
    for direct in [True, False]:
        for offer, chosen in [(["h2", "postgresql"], "postgresql"), (None, None)]:
            client = pooler.open(tls=False).start_tls(ca.context(alpn=offer), direct)
            assert client.socket.selected_alpn_protocol() == chosen
            assert client.login(USER, database=pooler.dbname).works()
        with pytest.raises(ssl.SSLError, match="no application protocol"):
            pooler.open(tls=False).start_tls(ca.context(alpn=["h2"]), direct)


def test_direct_tls_from_psql(start, ca, postgres):
    if int(postgres.admin.value("SHOW server_version_num")) < 170000:
        pytest.skip("sslnegotiation is new in PostgreSQL 17")
    assert psql(postgres.programs, start(), sslnegotiation="direct", sslmode="verify-full",
                sslrootcert=ca.ca_file) == "alive"


def test_gss_is_declined_and_then_tls_accepted(start):
    pooler = start()
    client = pooler.open(tls=False)
    client.send(wire.GSS_REQUEST)
    assert client.read_bytes(1) == b"N"
    assert client.start_tls(pooler.tls).login(USER, database=pooler.dbname).works()


def test_plaintext_behind_the_request_is_refused(start):
    pooler = start()
    greeting = wire.startup({"user": USER, "database": pooler.dbname})
    early = pooler.open(tls=False)
    early.send(wire.SSL_REQUEST, greeting)
    assert early.fatal().message == "received unencrypted data after SSL request"

    late = told_to_shake_hands(pooler)
    late.send(greeting)
    assert late.read_bytes_to_end()[:1] in (b"", b"\x15")  # at most an alert
    pooler.await_log("TLS handshake error")
    assert "login attempt" not in pooler.log


def test_tls_inside_tls_is_refused(start):
    client = start().open()
    client.send(wire.SSL_REQUEST)
    assert client.fatal().sqlstate == "08P01"


def test_stalled_handshake_times_out_without_a_word_in_the_clear(start):
    pooler = start(client_login_timeout=0.2)
    assert told_to_shake_hands(pooler).read_bytes_to_end() == b""
    pooler.await_log("client_login_timeout")


def test_clients_that_leave_in_mid_handshake_leave_nothing_behind(start):
    pooler = start()
    bystander, hello = pooler.connect(), client_hello(pooler.tls)
    assert bystander.works()
    files = len(list(pooler.proc("fd").glob("*[0-9]")))

    def leave(number):
        for cut in [0, 1, 5, 100, *[len(hello)] * 8]:
            client = told_to_shake_hands(pooler)
            client.send(hello[:cut], b"junk" * (number % 3))
            client.vanish(reset=number % 2)

    in_parallel(leave, range(12))
    wait_for_value(lambda: sum(row["state"] == "cl_login" for row in pooler.show("SOCKETS")), 0)
    # A worker opens an io_uring when it first needs one.
    wait_until(lambda: len(list(pooler.proc("fd").iterdir())) <= files + pooler.settings["workers"])
    assert bystander.works() and pooler.serves()


def test_many_handshakes_at_once(start):
    pooler = start()
    assert all(in_parallel(lambda _: pooler.serves(), range(60)))


def test_exit_in_the_midst_of_handshakes(start):
    pooler = start()
    hello, clients = client_hello(pooler.tls), [told_to_shake_hands(pooler) for _ in range(80)]
    for client in clients:
        client.send(hello)
    assert clients[0].has_input(within=PATIENCE)
    pooler.stop()


def test_sessions_are_not_resumed(start, ca):
    pooler = start()
    for newest in [None, TLS_1_2]:
        with pooler.connect(tls=ca.context(newest=newest)) as client:
            assert not client.socket.session.has_ticket and not client.socket.session.id


def test_protocols(start, ca):
    pooler = start()
    assert "TLSv1.2" in negotiated(pooler, ca.context(newest=TLS_1_2))
    for protocols, version in [("tlsv1.2", "TLSv1.2"), ("secure, !TLSv1.3", "TLSv1.2"),
                               ("!tlsv1.3", "TLSv1.2"), ("tlsv1.2:tlsv1.3", "TLSv1.3"),
                               ("all", "TLSv1.3"), ("tlsv1.3", "TLSv1.3")]:
        pooler.reload(client_tls_protocols=protocols)
        assert version in negotiated(pooler)
    fails_handshake(pooler, ca.context(newest=TLS_1_2), "unsupported protocol")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_old_protocols_only_on_request(start, ca):
    pooler = start(client_tls_ciphers="DEFAULT:@SECLEVEL=0")
    old = ca.context(newest=ssl.TLSVersion.TLSv1_1)
    old.minimum_version = ssl.TLSVersion.TLSv1
    old.set_ciphers("DEFAULT:@SECLEVEL=0")
    fails_handshake(pooler, old, "unsupported protocol")
    pooler.reload(client_tls_protocols="all")
    assert "TLSv1.1" in negotiated(pooler, old)


def test_ciphers_and_curve(start, ca):
    pooler, older = start(), ca.context(newest=TLS_1_2)
    assert "ECDHE-ECDSA-AES128-GCM-SHA256" in negotiated(pooler, older)
    pooler.reload(client_tls_ciphers="ECDHE-ECDSA-CHACHA20-POLY1305", client_tls_ecdhcurve="prime256v1",
                  client_tls13_ciphers="TLS_AES_128_CCM_SHA256:TLS_AES_256_GCM_SHA384")
    clients = pooler.connect(tls=older), pooler.connect()
    assert [shown_tls(pooler, client) for client in clients] == [
        "TLSv1.2/ECDHE-ECDSA-CHACHA20-POLY1305/ECDH=prime256v1",
        "TLSv1.3/TLS_AES_256_GCM_SHA384/ECDH=prime256v1"]
    older.set_ciphers("AESGCM")
    fails_handshake(pooler, older, "no shared cipher")


def test_dheparams(start, ca):
    cipher = "DHE-RSA-AES128-GCM-SHA256"
    if cipher not in subprocess.check_output(["openssl", "ciphers", "ALL"], text=True).strip().split(":"):
        pytest.skip("this system's OpenSSL has no DHE ciphers")
    pooler = start(identity=ca.issue(key=rsa.generate_private_key(65537, 2048)), client_tls_ciphers=cipher)
    context = ca.context(newest=TLS_1_2)
    context.set_ciphers(cipher)
    assert pooler.serves(tls=context)
    pooler.reload(client_tls_dheparams="none")
    fails_handshake(pooler, context, "no shared cipher")


def test_console(start):
    console = start().connect(ADMIN, database="pgbouncer")
    (row,) = console.query("SHOW CLIENTS").records
    assert row["tls"].startswith("TLSv1.3/")
    assert console.query("RELOAD", "SHOW VERSION").value.startswith("PgBouncer")


@pytest.mark.parametrize("digest", [hashes.SHA256(), hashes.SHA384()], ids=lambda digest: digest.name)
def test_channel_binding(start, ca, postgres, digest):
    pooler = start("allow", ca.issue(digest=digest), auth_type="scram-sha-256")
    for binding in ["require", "prefer", "disable"]:
        assert psql(postgres.programs, pooler, user="by_scram", sslmode="require",
                    channel_binding=binding) == "alive"
    assert psql(postgres.programs, pooler, user="by_scram", sslmode="disable") == "alive"
    offers = [re.findall(rb"SCRAM[^\0]*", pooler.connect(tls=tls).greeting[0].body) for tls in [None, False]]
    assert offers == [[b"SCRAM-SHA-256-PLUS", b"SCRAM-SHA-256"], [b"SCRAM-SHA-256"]]


def test_client_that_was_not_shown_channel_binding_is_refused(start, ca):
    """It says that it could have used it, so somebody in between has removed the offer."""
    pooler = start(auth_type="scram-sha-256")
    client = pooler.open(tls=ca.context())
    client.exchange(wire.startup({"user": USER, "database": pooler.dbname}), until="R")
    client.send(wire.message("p", wire.cstring("SCRAM-SHA-256") + wire.sized("y,,n=,r=abcdefgh")))
    error = client.fatal()
    assert (error.sqlstate, error.message) == ("28000", "SCRAM channel binding negotiation error")


def test_auth_type_cert(start, ca):
    pooler = start("verify-full", auth_type="cert", client_tls_ca_file=ca.ca_file)
    for names in [[USER], ["someone", "other", USER], [None, USER]]:
        client = pooler.connect(tls=ca.context(ca.issue(*names)))
        assert client.auth_requests == [0] and client.value("SELECT current_user") == USER
    for name in ["ant", USER.upper(), "*", USER + "\0.example.com", None]:
        assert pooler.refusal(tls=ca.context(ca.issue(name))).sqlstate == "28000"


def test_hba_rules_for_tls(start, ca):
    rules = write_file(ca.directory / "hba.conf", """
        local     all all           trust
        hostssl   all ant  all      trust
        hostnossl all moth all      trust
        hostssl   all all  0.0.0.0/0 cert map=fleet
    """)
    maps = write_file(ca.directory / "ident.conf", f"fleet van.example.com {USER}\n")
    pooler = start("allow", auth_type="hba", auth_hba_file=rules, auth_ident_file=maps,
                   client_tls_ca_file=ca.ca_file)
    assert pooler.serves("ant") and not pooler.serves("ant", tls=False)
    assert pooler.serves("moth", tls=False) and not pooler.serves("moth")
    van = ca.context(ca.issue("van.example.com"))
    assert pooler.serves(tls=van) and not pooler.serves("wasp", tls=van)
    assert not pooler.serves() and not pooler.serves(tls=ca.context(ca.issue(USER)))


def test_orderly_close_in_both_directions(start):
    pooler = start()
    client = pooler.connect()
    client.socket.suppress_ragged_eofs = False
    client.send(wire.message("?"))
    assert client.fatal().sqlstate == "08P01"

    # This sends close_notify, keeps the connection open, and waits for the pooler's.
    client = pooler.connect()
    assert client.socket.unwrap().recv(1) == b""
