"""Machines fail while clients work through the virtual address."""

import itertools
import time
from contextlib import contextmanager, suppress

import pytest

from harness.waiting import repeating, wait_for_value, wait_until
from harness.wire import ServerError, query
from recipe import VIRTUAL_ADDRESS, connect

pytestmark = pytest.mark.timeout(600)

PAUSE = 0.005  # between a client's statements, which leaves Patroni and etcd some of a small machine


class Load:
    """Readers may never see an error or miss a write. Writers may lose their connection, and no more."""

    def __init__(self):
        self._numbers = itertools.count(1)
        self.acknowledged, self.reads = [], 0
        connect(VIRTUAL_ADDRESS).query("DROP TABLE IF EXISTS ledger", "CREATE TABLE ledger (n int)",
                                       "CREATE INDEX ON ledger (n)")

    def writer(self):
        client = connect(VIRTUAL_ADDRESS)

        def write():
            nonlocal client
            number = next(self._numbers)
            try:
                client.query(f"INSERT INTO ledger VALUES ({number})")
                self.acknowledged.append(number)
            except ServerError as error:
                assert error.sqlstate in ("57P01", "08006"), error
                client = connect(VIRTUAL_ADDRESS)
            time.sleep(PAUSE)

        return write

    def reader(self):
        client = connect(VIRTUAL_ADDRESS)

        def read():
            for number in self.acknowledged[-1:]:
                assert client.value(f"SELECT count(*) FROM ledger WHERE n = {number}") == "1"
                self.reads += 1
            time.sleep(PAUSE)

        return read

    def await_progress(self):
        writes, reads = len(self.acknowledged), self.reads
        wait_until(lambda: len(self.acknowledged) > writes + 200 and self.reads > reads + 200, "progress")

    def check_ledger(self, machine):
        rows = [int(n) for n in connect(machine.address, 5432).query("SELECT n FROM ledger").column]
        assert len(rows) == len(set(rows)), "a write was replayed"
        assert not set(self.acknowledged) - set(rows), "acknowledged writes are lost"


@contextmanager
def under_load(site):
    load = Load()
    with repeating(*(load.writer() for _ in range(4)), *(load.reader() for _ in range(4))):
        load.await_progress()
        yield load
        load.await_progress()
    load.check_ledger(site.with_role("leader"))


def await_primary(site, machine):
    active, _ = site.active_and_spare()
    wait_for_value(lambda: active.hosts("role")[site.databases.index(machine)], "primary")


def test_a_switchover_under_load(site):
    active, _ = site.active_and_spare()
    idler = connect(VIRTUAL_ADDRESS)
    idler.query("SET work_mem = '7MB'")
    idler.prepare("where", "SELECT host(inet_server_addr()), current_setting('work_mem')")
    with under_load(site) as load:
        for _ in range(2):
            old, new = site.with_role("leader"), site.with_role("sync_standby")
            old.patronictl("switchover", "--force", "--candidate", new.name)
            await_primary(site, new)
            load.await_progress()
            assert list(idler.run("where").rows[0]) == [new.address, "7MB"]
            wait_for_value(lambda: sorted(new.members().values()), ["leader", "replica", "sync_standby"])
    assert active.has_address


def test_a_primary_that_is_killed(site):
    old, new = site.with_role("leader"), site.with_role("sync_standby")
    with under_load(site):
        old.power_off()
        await_primary(site, new)
    old.boot()


def test_a_primary_whose_packets_are_dropped(site):
    old, new = site.with_role("leader"), site.with_role("sync_standby")
    with under_load(site) as load:
        caught = connect(VIRTUAL_ADDRESS)
        caught.query("BEGIN", "INSERT INTO ledger VALUES (-1)")
        old.cut_off()
        assert caught.fatal().sqlstate == "08006"
        await_primary(site, new)
        load.await_progress()
        old.heal()
        wait_for_value(lambda: new.members().get(old.name) is not None, True)
    assert connect(VIRTUAL_ADDRESS).value("SELECT count(*) FROM ledger WHERE n = -1") == "0"


def await_service_by(pooler):
    def is_served():
        with suppress(OSError, ServerError), connect(VIRTUAL_ADDRESS) as client:
            return client.value("SELECT host(inet_client_addr())") == pooler.address

    wait_until(lambda: pooler.has_address, "the address to move")
    wait_until(is_served, f"{pooler.name} to serve the virtual address")


def test_the_address_moves_when_the_pooler_dies_and_stays_when_it_is_back(site):
    active, spare = site.active_and_spare()
    active.kill_pooler()
    await_service_by(spare)
    wait_for_value(lambda: spare.hosts("allowance"), ["160"] * 3)
    client = connect(VIRTUAL_ADDRESS)
    active.start_pooler()
    site.await_health()
    assert spare.has_address and client.works()


def test_the_address_moves_when_the_pooler_is_cut_off(site):
    active, spare = site.active_and_spare()
    active.cut_off()
    await_service_by(spare)
    wait_for_value(lambda: spare.hosts("allowance"), ["160"] * 3)
    client = connect(VIRTUAL_ADDRESS)
    wait_until(lambda: not active.passes_check)
    active.heal()
    site.await_health()
    assert spare.has_address and client.works()


def test_the_address_moves_when_the_pooler_reaches_no_host(site):
    active, spare = site.active_and_spare()
    active.cut_off(*site.databases)
    await_service_by(spare)
    active.heal()


def test_a_cancel_request_finds_its_way_through_the_other_pooler(site):
    _, spare = site.active_and_spare()
    client = connect(VIRTUAL_ADDRESS)
    client.begin()
    client.send(query("SELECT pg_sleep(600)"))
    observer = connect(site.with_role("leader").address, 5432)
    wait_until(lambda: observer.query("SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'").rows)
    connect(spare.address).cancel(client.key)
    assert client.read_until().error.sqlstate == "57014"
