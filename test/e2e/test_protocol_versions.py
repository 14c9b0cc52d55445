"""Negotiating the protocol's version, and the long cancel keys of version 3.2."""

import signal
import subprocess

import pytest

from harness import wire
from harness.endpoint import SUPERUSER, USER
from harness.system import AS_ACCOUNT, environment
from harness.waiting import PATIENCE
from harness.wire import PROTOCOL_3_0, PROTOCOL_3_2, int32

ZEBRA = {"_pq_.zebra": "1"}


@pytest.fixture
def needs_18(db):
    if int(db.value("SHOW server_version_num")) < 180000:
        pytest.skip("PostgreSQL speaks protocol 3.2 from version 18")


@pytest.fixture(params=["direct", "pooled"])
def modern(request, db, start_pooler):
    """Like `endpoint`, but it speaks protocol 3.2."""
    if request.param == "pooled":
        return start_pooler()
    request.getfixturevalue("needs_18")
    return db


def assert_can_cancel(client, gate):
    gate.block(client)
    client.cancel()
    assert client.read_until().sqlstates == ["57014"]


@pytest.mark.parametrize("minor, extensions, offered, secret_size", [
    (0, {}, None, 4), (1, {}, None, 4), (2, {}, None, 32), (3, {}, 2, 32), (99, ZEBRA, 2, 32),
    (0, ZEBRA, 0, 4), (2, ZEBRA | {"_pq_.yak": ""}, 2, 32), (0xFFFF, {}, 2, 32),
], ids=str)
def test_negotiation_and_key(modern, gate, minor, extensions, offered, secret_size):
    client = modern.connect(version=PROTOCOL_3_0 + minor, **extensions)
    assert client.greeting.kinds == ("RKZ" if offered is None else "vRKZ")
    if offered is not None:
        names = b"".join(map(wire.cstring, extensions))
        assert client.greeting[0].body == int32(PROTOCOL_3_0 + offered) + int32(len(extensions)) + names
    assert len(client.key) == 4 + secret_size
    assert_can_cancel(client, gate)


@pytest.mark.parametrize("minor, extensions, negotiated", [(2, {}, False), (99, ZEBRA, True), (0, {}, False)])
def test_login_that_waits_for_auth_query_negotiates_at_most_once(start_pooler, gate, minor, extensions,
                                                                 negotiated):
    pooler = start_pooler(auth_type="scram-sha-256", auth_user=SUPERUSER, secrets={USER: None})
    client = pooler.connect(version=PROTOCOL_3_0 + minor, **extensions)
    assert client.greeting.kinds == "v" * negotiated + "RRRRKZ"
    assert (b"_pq_.zebra" in client.greeting[0].body) == negotiated
    assert_can_cancel(client, gate)


def test_only_the_whole_key_cancels(modern, gate):
    client = modern.connect(version=PROTOCOL_3_2)
    key = client.key
    gate.block(client)
    altered = [key[:at] + bytes([key[at] ^ 0x40]) + key[at + 1:] for at in [3, 4, 7, 8, 20, 35]]
    resized = [key[:4], key[:8], key[:35], key + b"\0", key.ljust(260), key * 9]
    for wrong in [*altered, *resized, key[:8] + bytes(28)]:
        client.cancel(wrong)
    gate.open()
    assert client.read_until().value == "through"


def test_short_key_does_not_cancel_with_padding(modern, gate):
    client = modern.connect()
    gate.block(client)
    client.cancel(client.key + bytes(28))
    gate.open()
    assert client.read_until().value == "through"


def test_every_part_of_a_long_key_is_random(pooler):
    keys = [client.key for client in pooler.clients(20, version=PROTOCOL_3_2)]
    assert all(len({key[at] for key in keys}) > 1 for at in range(36))
    assert all(key[0] < 0x80 for key in keys)


def test_clients_of_both_versions_share_a_server(pooler, gate):
    old, new = pooler.connect(), pooler.connect(version=PROTOCOL_3_2)
    assert old.backend_pid() == new.backend_pid()
    for client in [new, old, new]:
        assert_can_cancel(client, gate)


def test_console_speaks_the_new_version(pooler):
    console = pooler.connect("operator", database="pgbouncer", version=PROTOCOL_3_2)
    assert (console.greeting.kinds, len(console.key)) == ("RKZ", 36)
    assert console.query("SHOW VERSION").rows


def test_other_major_version_is_refused(modern):
    assert modern.refusal(version=4 << 16).sqlstate == "0A000"


@pytest.mark.parametrize("version", ["3.0", "3.2"])
def test_psql_cancels_with_either_version(needs_18, endpoint, postgres, gate, cleanup, version):
    url = f"{endpoint.url()}?min_protocol_version={version}&max_protocol_version={version}"
    psql = subprocess.Popen([postgres.programs / "psql", "-XAtw", "-c", r"\conninfo", "-c", gate.sql, url],
                            cwd="/", env=environment(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                            text=True, **AS_ACCOUNT)
    cleanup.callback(psql.kill)
    gate.await_arrivals()
    psql.send_signal(signal.SIGINT)
    output, _ = psql.communicate(timeout=PATIENCE)
    assert f"Protocol Version|{version}" in output
    assert "canceling statement due to user request" in output
