"""Traffic with TLS on both sides: large, split, shared, held back and cancelled."""

import hashlib
import random
import ssl
from contextlib import ExitStack, suppress

import pytest

from harness import wire
from harness.certificates import Authority
from harness.crowd import ITEMS, Crowd, item_reads, places, values
from harness.endpoint import USER
from harness.pooler import ADMIN
from harness.postgres import Postgres
from harness.waiting import PATIENCE, in_parallel, wait_until
from harness.wire import COPY_DONE, SYNC, copy_data, query, statement

MB = 1 << 20
FLOOD = 64 * MB


@pytest.fixture(scope="module")
def ca():
    with ExitStack() as owner:
        yield Authority(owner)


@pytest.fixture(scope="module")
def postgres(installation, ca):
    with ExitStack() as owner:
        yield Postgres(owner, installation, **ca.issue().for_postgres())


@pytest.fixture
def pooler(start_pooler, ca):
    pooler = start_pooler(**ca.issue().for_clients(), server_tls_sslmode="verify-full",
                          server_tls_ca_file=ca.ca_file)
    pooler.tls = ca.context()
    return pooler


class ManualTls:
    """Stands in for a client's socket. The test decides when records go, and in what pieces."""

    def __init__(self, pooler):
        self.client = pooler.open(tls=False)
        self.raw, self.client.socket = self.client.socket, self
        self._incoming, self.unsent = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = pooler.tls.wrap_bio(self._incoming, self.unsent)
        self.write = self.raw.sendall
        self.close = self.raw.close

    def _until_done(self, action):
        while True:
            with suppress(ssl.SSLWantReadError):
                return action()
            self.flush()
            if not self._incoming.write(self.raw.recv(MB)):
                return b""

    def flush(self):
        self.write(self.unsent.read())

    def shake_hands(self):
        """The client's Finished stays unsent, to go with whatever comes next."""
        self._until_done(self.tls.do_handshake)
        return self.client

    def sendall(self, data):
        self.tls.write(data)

    def recv(self, size):
        return self._until_done(lambda: self.tls.read(size))

    def say_goodbye(self):
        with suppress(ssl.SSLWantReadError):
            self.tls.unwrap()


def test_every_byte_in_a_packet_of_its_own(pooler):
    manual = ManualTls(pooler)
    manual.write = lambda data: [manual.raw.sendall(data[at:at + 1]) for at in range(len(data))]
    assert manual.shake_hands().login(USER, database=pooler.dbname).works()


def test_records_cut_anywhere(pooler):
    manual, chance = ManualTls(pooler), random.Random(1)
    client = manual.shake_hands().login(USER, database=pooler.dbname)

    def write(data):
        while data:
            size = chance.choice([1, 4, 5, 6, 100, 16384, 16406, 70000])
            manual.raw.sendall(data[:size])
            data = data[size:]

    manual.write = write
    for size in [0, 1, *range(16355, 16390, 3), 32768, 256 * 1024, 300_000, MB]:
        text = chance.randbytes(size // 2 + 1).hex()[:size]
        assert client.exchange(statement("SELECT $1::text", text), SYNC).value == text


def test_many_records_in_one_packet(pooler):
    client = ManualTls(pooler).shake_hands().login(USER, database=pooler.dbname)
    for number in range(500):
        client.send(query(f"SELECT {number}"))
    assert client.read_until(count=500).column == [str(number) for number in range(500)]


@pytest.mark.parametrize("user, database", [(USER, None), (ADMIN, "pgbouncer")], ids=["pool", "console"])
def test_close_notify_right_behind_the_last_request(pooler, memo, user, database):
    """The connection itself stays open, so the records alone tell of the end."""
    manual = ManualTls(pooler)
    client = manual.shake_hands()
    client.send(wire.startup({"user": user, "database": database or pooler.dbname}))
    if not database:
        client.finish_login(user).begin()
        client.send(query("INSERT INTO memo VALUES (1); COMMIT"))
    manual.say_goodbye()
    manual.flush()
    while manual.raw.recv(MB):
        pass
    wait_until(lambda: database or memo() == [1])


def test_tampered_record_ends_the_connection(pooler, memo):
    manual = ManualTls(pooler)
    client = manual.shake_hands().login(USER, database=pooler.dbname)
    manual.write = lambda data: manual.raw.sendall(data[:-1] + bytes([data[-1] ^ 1]))
    with pytest.raises(ssl.SSLError, match="bad record mac"):
        client.query("INSERT INTO memo VALUES (1)")
    assert pooler.serves() and memo() == []


def test_copy_both_ways(pooler, db):
    db.query("CREATE TABLE page (n serial, body text)")
    chance, client = random.Random(2), pooler.connect()
    data = "".join(chance.randbytes(chance.choice([1, 500, 40000])).hex() + "\n" for _ in range(200)).encode()
    client.exchange(query("COPY page (body) FROM STDIN"), until="G")
    pieces = [copy_data(data[at:at + 100_001]) for at in range(0, len(data), 100_001)]
    assert client.exchange(*pieces, COPY_DONE).tags == ["COPY 200"]
    rows = client.query("COPY (SELECT body FROM page ORDER BY n) TO STDOUT").only("d")
    assert hashlib.md5(b"".join(row.body for row in rows)).digest() == hashlib.md5(data).digest()


def test_slow_reader_holds_the_server_back(pooler, db):
    client = pooler.connect()
    assert client.works()
    before = pooler.peak_memory()
    client.send(query(f"SELECT repeat('x', 65536) FROM generate_series(1, {FLOOD // 65536})"))
    db.await_backends(1, "wait_event = 'ClientWrite'")
    assert len(client.read_until().only("D")) == FLOOD // 65536
    assert pooler.peak_memory() - before < FLOOD // 4


def fill_until_held_back(client, request):
    """Returns how many requests went. The last is unfinished, and must be sent again to complete it."""
    client.socket.settimeout(0.2)
    with suppress(TimeoutError):
        for count in range(FLOOD // len(request)):
            client.socket.send(request)
        raise AssertionError("the writer was never held back")
    client.socket.settimeout(PATIENCE)
    return count


@pytest.mark.parametrize("queued", [False, True], ids=["server is busy", "client is queued"])
def test_fast_writer_is_held_back(pooler, gate, queued):
    client = pooler.connect()
    blocked = pooler.connect() if queued else client
    gate.block(blocked)
    request = statement("SELECT length($1)", "x" * 16000)
    count = fill_until_held_back(client, request)
    gate.open()
    client.send(request)
    client.send(SYNC)
    assert blocked.read_until().value == "through"
    assert client.read_until().column == ["16000"] * (count + 1)


def test_paused_client_that_hangs_up_leaves_the_queue(pooler):
    holder, client = pooler.clients(2)
    holder.begin()
    fill_until_held_back(client, statement("SELECT length($1)", "x" * 16000))
    pooler.await_pool(cl_waiting=1)
    client.vanish(reset=True)
    pooler.await_pool(cl_waiting=0)


def test_last_output_outlives_the_close(pooler, db):
    client = pooler.connect()
    client.socket.suppress_ragged_eofs = False
    client.send(query("SELECT repeat('x', 1000) FROM generate_series(1, 10000000)"))
    db.await_backends(1, "wait_event = 'ClientWrite'")
    pooler.admin(f"KILL_CLIENT {pooler.row('CLIENTS', database=pooler.dbname)['id']}")
    assert len(client.read_bytes_to_end()) > 1000


def test_servers_parting_error_arrives(pooler, db):
    client = pooler.connect()
    db.terminate(client.begin())
    assert client.fatal().sqlstate == "57P01"


def test_sharing(pooler, db):
    db.query(ITEMS)
    crowd = Crowd(pooler)
    clients = crowd.clients(4)
    for replies in crowd.rides(item_reads(clients)):
        assert values(replies) == places(clients)


def test_server_moves_between_workers(pooler):
    def transact(client):
        return {(client.begin(), client.query("COMMIT"))[0] for _ in range(20)}

    assert len(set().union(*in_parallel(transact, pooler.clients(8)))) == 1


def test_cancel(pooler, gate):
    client = pooler.connect()
    gate.block(client)
    client.cancel()
    assert client.read_until().error.sqlstate == "57014"
    assert client.works()


def test_cancel_in_the_clear_is_taken_too(pooler, gate):
    """Before version 17, libpq never encrypts one."""
    client = pooler.connect()
    gate.block(client)
    pooler.open(tls=False).send(wire.cancel_request(client.key))
    assert client.read_until().error.sqlstate == "57014"


def test_requester_waits_until_the_cancel_is_done(start_pooler, ca, relay, gate):
    pooler = start_pooler(**ca.issue().for_clients(), entry=relay.entry)
    client = pooler.connect(tls=ca.context())
    gate.block(client)
    relay.cancels.hold()
    requester = client.start_cancel()
    wait_until(lambda: relay.cancel_keys, "the cancel to be forwarded")
    assert not requester.has_input()
    relay.cancels.release()
    assert requester.read_to_end() == []
    assert client.read_until().error.sqlstate == "57014"
