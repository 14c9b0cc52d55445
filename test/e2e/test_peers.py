"""Cancel requests that arrive at another pooler than their client's."""

import pytest

from harness import wire
from harness.certificates import Authority
from harness.gate import Gate
from harness.system import LOOPBACK, reserve_port
from harness.waiting import wait_for_value, wait_until
from harness.wire import PROTOCOL_3_0, PROTOCOL_3_2

OWNER, ENTRANCE, MIDDLE = 0x0102, 2, 3  # peer ids
BOTH_VERSIONS = pytest.mark.parametrize("version", [PROTOCOL_3_0, PROTOCOL_3_2], ids=["3.0", "3.2"])


def at_port(target, **keys):
    return {"host": target.host, "port": target.port, **keys}


def at_socket(pooler):
    return {"host": pooler.directory, "port": pooler.port}


def with_hops(key, count):
    return key[:7] + bytes([key[7] & ~3 | count]) + key[8:]


def start_cancel(pooler, key):
    carrier = pooler.open()
    carrier.send(wire.cancel_request(key))
    return carrier


def cancel(pooler, key):
    assert start_cancel(pooler, key).read_to_end() == []


def assert_cancelled(client):
    assert client.read_until().sqlstates == ["57014"]


def assert_spared(client, gate):
    gate.open()
    assert client.read_until().value == "through"


def await_peer_pool(pooler, **counts):
    def read():
        rows = pooler.show("PEER_POOLS", peer_id=OWNER)
        return rows and {column: int(rows[0][column]) for column in counts}

    wait_for_value(read, counts)


@pytest.fixture
def owner(start_pooler):
    """The pooler that has the client."""
    return start_pooler(peer_id=OWNER, default_pool_size=3)


@pytest.fixture
def start_entrance(start_pooler):
    """Starts the pooler that gets the cancel request. `route` is its entry for the owner."""
    return lambda route, **changes: start_pooler(peer_id=ENTRANCE, peers={OWNER: route}, **changes)


@pytest.fixture
def way(start_relay, owner):
    """A relay in front of the owner."""
    return start_relay(owner)


@BOTH_VERSIONS
@pytest.mark.parametrize("peer_id", [1, OWNER, 16383])
def test_key_holds_the_peers_id_and_a_hop_count(start_pooler, peer_id, version):
    keys = [client.key for client in start_pooler(peer_id=peer_id).clients(20, version=version)]
    assert {(key[1] | key[2] << 8, key[7] & 3) for key in keys} == {(peer_id, 3)}
    assert len(set(keys)) == 20 and all(key[0] < 0x80 for key in keys)


@BOTH_VERSIONS
@pytest.mark.parametrize("route", [at_port, at_socket, lambda owner: at_port(owner, host="localhost")],
                         ids=["port", "socket", "name"])
def test_cancel_is_forwarded(owner, start_entrance, gate, route, version):
    entrance, client = start_entrance(route(owner)), owner.connect(version=version)
    gate.block(client)
    cancel(entrance, client.key)
    assert_cancelled(client)
    for pooler in [entrance, owner]:
        pooler.await_log("closing because: successfully sent cancel request")


def test_cancel_is_forwarded_between_poolers_that_require_tls(owner, start_entrance, gate, cleanup):
    authority = Authority(cleanup)
    settings = authority.issue().for_clients("require")
    owner.reload(**settings)
    entrance = start_entrance(at_port(owner), **settings)
    owner.tls = entrance.tls = authority.context()
    client = owner.connect()
    gate.block(client)
    cancel(entrance, client.key)
    assert_cancelled(client)


def test_own_key_is_not_forwarded(owner, way, gate):
    owner.reload(peers={OWNER: way.entry})
    client = owner.connect()
    gate.block(client)
    client.cancel()
    assert_cancelled(client)
    assert way.links == []


@BOTH_VERSIONS
def test_each_hop_counts_down(way, owner, start_entrance, start_pooler, gate, version):
    middle = start_pooler(peer_id=MIDDLE, peers={OWNER: way.entry})
    entrance, client = start_entrance(at_socket(middle)), owner.connect(version=version)
    for pooler, sent, arrived in [(middle, 3, 2), (entrance, 3, 1), (entrance, 2, 0)]:
        gate.block(client)
        cancel(pooler, with_hops(client.key, sent))
        assert_cancelled(client)
        assert way.cancel_keys[-1] == with_hops(client.key, arrived)

    gate.block(client)
    cancel(entrance, with_hops(client.key, 1))
    assert len(way.links) == 3
    assert_spared(client, gate)


def test_request_that_goes_round_in_circles_dies_out(start_entrance, start_relay, cleanup):
    entrance = start_entrance({"host": LOOPBACK, "port": reserve_port(cleanup)}, default_pool_size=5)
    loop = start_relay(entrance)
    entrance.reload(peers={OWNER: loop.entry})
    key = b"\0" + OWNER.to_bytes(2, "little") + b"\xff" * 5
    cancel(entrance, key)
    assert loop.cancel_keys == [with_hops(key, count) for count in [2, 1, 0]]


@BOTH_VERSIONS
def test_wrong_key_is_refused_by_the_owner(owner, start_entrance, gate, version):
    entrance, client = start_entrance(at_port(owner)), owner.connect(version=version)
    gate.block(client)
    for at in [0, 3, 7, len(client.key) - 1]:
        cancel(entrance, client.key[:at] + bytes([client.key[at] ^ 4]) + client.key[at + 1:])
    wait_for_value(lambda: owner.log.count("closing because: failed cancel request"), 4)
    assert_spared(client, gate)


def test_hop_bits_are_part_of_the_secret_without_peering(pooler, gate):
    client = pooler.connect()
    gate.block(client)
    for count in {0, 1, 2, 3} - {client.key[7] & 3}:
        client.cancel(with_hops(client.key, count))
    assert_spared(client, gate)


def test_reload_adds_and_removes_a_peer(owner, start_pooler, gate):
    entrance, client = start_pooler(peer_id=ENTRANCE), owner.connect()
    gate.block(client)
    cancel(entrance, client.key)
    entrance.await_log("closing because: could not find peer to forward request to")
    entrance.reload(peers={OWNER: at_port(owner)})
    cancel(entrance, client.key)
    assert_cancelled(client)

    entrance.reload(peers={OWNER: None})
    gate.block(client)
    cancel(entrance, client.key)
    assert_spared(client, gate)
    assert entrance.show("PEERS") == entrance.show("PEER_POOLS") == []


def test_peer_is_removed_while_requests_are_on_their_way(owner, way, start_entrance):
    way.cancels.hold()
    entrance, client = start_entrance(at_port(way, pool_size=1)), owner.connect()
    carriers = [start_cancel(entrance, client.key) for _ in range(2)]
    await_peer_pool(entrance, cl_active_cancel_req=1, cl_waiting_cancel_req=1)
    entrance.reload(peers={OWNER: None})
    way.cancels.release()
    assert [carrier.read_to_end() for carrier in carriers] == [[], []]


def test_requester_waits_until_the_server_has_the_request(start_pooler, start_entrance, relay, gate):
    relay.cancels.hold()
    owner = start_pooler(peer_id=OWNER, entry=relay.entry)
    entrance, client = start_entrance(at_port(owner)), owner.connect()
    gate.block(client)
    carrier = start_cancel(entrance, client.key)
    wait_until(lambda: relay.cancel_keys)
    await_peer_pool(entrance, cl_active_cancel_req=1, cl_waiting_cancel_req=0, sv_active_cancel=1, sv_login=0)
    assert len(entrance.show("CLIENTS", state="active_cancel_req")) == 1
    assert not carrier.has_input(within=0.1)
    relay.cancels.release()
    assert carrier.read_to_end() == []
    assert_cancelled(client)
    await_peer_pool(entrance, cl_active_cancel_req=0, sv_active_cancel=0)


def test_request_goes_through_when_the_requester_does_not_wait(owner, start_entrance, gate):
    entrance, client = start_entrance(at_port(owner)), owner.connect()
    gate.block(client)
    start_cancel(entrance, client.key).vanish()
    assert_cancelled(client)


@pytest.mark.parametrize("keys, changes", [({"pool_size": 2}, {}), ({}, {"default_pool_size": 2})], ids=str)
def test_requests_beyond_the_peers_pool_size_queue(owner, way, start_entrance, db, keys, changes):
    way.cancels.hold()
    entrance, clients = start_entrance(at_port(way, **keys), **changes), owner.clients(3)
    for client in clients:
        Gate(db).block(client)
    carriers = [start_cancel(entrance, client.key) for client in clients]
    await_peer_pool(entrance, cl_active_cancel_req=2, cl_waiting_cancel_req=1, sv_active_cancel=2)
    assert len(entrance.show("CLIENTS", state="waiting_cancel_req")) == 1
    wait_for_value(lambda: len(way.cancel_keys), 2)
    way.cancels.release()
    for carrier, client in zip(carriers, clients):
        assert carrier.read_to_end() == []
        assert_cancelled(client)


def test_cancel_wait_timeout_frees_the_places_of_a_silent_peer(owner, way, start_entrance, gate):
    way.cancels.hold()
    entrance, client = start_entrance(at_port(way, pool_size=1), cancel_wait_timeout=0.2), owner.connect()
    carriers = [start_cancel(entrance, client.key) for _ in range(2)]
    assert [carrier.read_to_end() for carrier in carriers] == [[], []]
    entrance.await_log("closing because: cancel_wait_timeout")
    await_peer_pool(entrance, cl_active_cancel_req=0, cl_waiting_cancel_req=0, sv_active_cancel=0)


def test_peer_that_was_down_is_tried_again(owner, way, start_entrance, gate):
    way.stop()
    entrance, client = start_entrance(at_port(way, pool_size=1)), owner.connect()
    gate.block(client)
    cancel(entrance, client.key)
    assert "successfully sent" not in entrance.log
    way.start()
    cancel(entrance, client.key)
    assert_cancelled(client)


def test_peer_that_cannot_be_dialled_still_lets_the_requester_go(owner, start_entrance, gate):
    entrance, client = start_entrance(at_port(owner, host="/" + "d" * 120)), owner.connect()
    gate.block(client)
    cancel(entrance, client.key)
    await_peer_pool(entrance, cl_active_cancel_req=0, cl_waiting_cancel_req=0, sv_active_cancel=0)
    assert_spared(client, gate)


def test_console_lists_the_peers(start_pooler):
    peers = {10: {"host": "/run/ten", "pool_size": 4}, 9: {"host": LOOPBACK, "port": 7000}}
    pooler = start_pooler(peer_id=1, default_pool_size=7, peers=peers)
    assert pooler.admin("SHOW PEERS").rows == [("9", LOOPBACK, "7000", "7"), ("10", "/run/ten", "6432", "4")]
    assert pooler.row("LISTS", list="peers")["items"] == "2"


def test_three_poolers_share_a_port(new_pooler, gate):
    poolers = {peer_id: new_pooler(peer_id=peer_id, so_reuseport=1) for peer_id in [1, 2, 3]}
    port = poolers[1].port
    for pooler in poolers.values():
        pooler.port = port
    peers = {peer_id: at_socket(pooler) for peer_id, pooler in poolers.items()}
    for pooler in poolers.values():
        pooler.configure(listen_port=port, peers=peers).start()
    client = poolers[1].connect()

    def has_come_in_everywhere():
        gate.block(client)
        client.cancel()
        assert_cancelled(client)
        return all("successfully sent cancel request" in pooler.log for pooler in poolers.values())

    wait_until(has_come_in_everywhere)
