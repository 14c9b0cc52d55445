"""Rules: their conditions, separate pools and routes. Rejections are in test_rules_reject.py."""

from contextlib import ExitStack

import pytest

from harness import wire
from harness.cluster import Cluster
from harness.endpoint import USER
from harness.pooler import WATCHER
from harness.routing import PRIMARY, WHERE, offload, offloaded
from harness.waiting import wait_until

PID = "SELECT pg_backend_pid()"
HINT = "/* pgcarpool: report */"
REPORTS = {"hint": "report", "pool": "reports"}


@pytest.fixture(params=["simple", "extended", "prepared"])
def ask(request):
    """`ask(client, sql)` gives the reply, in each protocol."""
    def run(client, sql):
        if request.param != "prepared":
            return client.exchange(wire.ask(sql, request.param == "extended"))
        client.exchange(wire.close("asked"), wire.SYNC)
        client.prepare("asked", sql)
        return client.run("asked")

    return run


def hits(pooler):
    return {row["name"]: int(row["hits"]) for row in pooler.show("RULES")}


# Conditions. With pools of 1, a backend's pid tells the pool.


def test_each_condition_chooses_the_pool(start_pooler, ask):
    conditions = {"user": "ant,wasp", "database": "other", "application_name": "cron, My Reports",
                  "pattern": r"(?i)\bgroup\s+by\b", "hint": "report"}
    pooler = start_pooler(databases={"other": {}},
                          rules={key: {key: value, "pool": key} for key, value in conditions.items()})

    def matched(sql=PID, **login):
        before = hits(pooler)
        ask(pooler.connect(**login), sql).check()
        return [name for name, count in hits(pooler).items() if count > before[name]]

    assert matched() == matched(user="moth", application_name="My") == matched(f"SELECT '{HINT}'") == []
    assert matched(user="wasp") == ["user"]
    assert matched(database="other") == ["database"]
    assert matched(application_name="My Reports") == ["application_name"]
    assert matched(f"{PID} Group\nby 1") == ["pattern"]
    assert matched(f"{PID} /* pgcarpool: other, REPORT */") == ["hint"]
    assert matched(f"{HINT} {PID} GROUP BY 1", user="ant") == ["user"]

    client = pooler.connect()
    pids = [ask(client, sql).value for sql in [PID, f"{PID} GROUP BY 1", HINT + PID] * 2]
    assert len(set(pids)) == 3 and pids[:3] == pids[3:]


def test_application_name_is_the_current_one_without_the_added_host(start_pooler):
    pooler = start_pooler(application_name_add_host=1,
                          rules={"no": {"application_name": "a - b", "pattern": "alive", "reject": "no"}})
    client = pooler.connect(application_name="a - b")
    assert client.sqlstate("SELECT 'alive'") == "42501"
    client.query("SET application_name = 'a'")
    assert client.works()
    client.query("SET application_name = 'a - b'")
    assert client.sqlstate("SELECT 'alive'") == "42501"


def test_a_transaction_stays_in_the_pool_where_it_began(start_pooler, extended):
    client = start_pooler(rules={"reports": REPORTS}).connect()
    web, reports = client.value(PID), client.value(HINT + PID)

    def pids(*statements):
        return [pid for sql in statements for pid in client.exchange(wire.ask(sql, extended)).check().column]

    assert pids("BEGIN", PID, HINT + PID, "COMMIT", HINT + PID) == [web, web, reports]
    assert pids(f"BEGIN {HINT}", PID, PID, "COMMIT", PID) == [reports, reports, web]
    for first, second in [("BEGIN", HINT + PID), (f"BEGIN {HINT}", PID)]:
        assert client.exchange(wire.statement(first), wire.statement(second), wire.SYNC).value == reports
        client.query("COMMIT")


def test_each_transaction_of_a_pipeline_has_its_own_pool(start_pooler, extended):
    client = start_pooler(rules={"reports": REPORTS}).connect()
    web, reports = client.value(PID), client.value(HINT + PID)
    statements = [PID, HINT + PID, PID, "BEGIN", PID, PID, "COMMIT", HINT + PID, PID]
    reply = client.exchange(*(wire.ask(sql, extended) for sql in statements), count=len(statements))
    assert reply.check().column == [web, reports, web, web, web, reports, web]


def test_the_session_follows_into_a_separate_pool(start_pooler):
    client = start_pooler(rules={"reports": REPORTS}).connect()
    client.query("SET app.tenant = 'north'", "PREPARE tenant AS SELECT current_setting('app.tenant')")
    assert client.value(f"{HINT} EXECUTE tenant") == "north"
    client.query(f"{HINT} SET app.tenant = 'south'")
    assert client.value("EXECUTE tenant") == "south"
    client.query(f"{HINT} CREATE TEMP TABLE scratch AS SELECT 1")
    assert client.value("TABLE scratch") == "1"


def test_a_session_is_routed_by_who_it_is(start_pooler):
    pooler = start_pooler(pool_mode="session",
                          rules={"reports": REPORTS, "batch": {"application_name": "batch", "pool": "batch"}})
    web, batch = pooler.connect(), pooler.connect(application_name="batch")
    assert web.value(HINT + PID) == web.value(PID) != batch.value(PID)
    assert hits(pooler) == {"reports": 0, "batch": 1}


# Separate pools


@pytest.mark.parametrize("mode", ["transaction", "statement"])
def test_reports_cannot_starve_the_rest(start_pooler, gate, mode):
    pooler = start_pooler(pool_mode=mode, rules={"reports": {**REPORTS, "pool_size": 2}})
    analysts = pooler.clients(4)
    for analyst in analysts:
        analyst.send(wire.query(HINT + gate.sql))
    gate.await_arrivals(2)
    pooler.await_pool(f"{pooler.dbname}/reports", sv_active=2, cl_waiting=2)
    assert pooler.serves()
    pooler.reload(rules={"reports": {**REPORTS, "pool_size": 3}})
    gate.await_arrivals(3)
    gate.open()
    assert [analyst.read_until().value for analyst in analysts] == ["through"] * 4


@pytest.mark.parametrize("timeout", ["query_timeout", "query_wait_timeout"])
def test_a_pools_timeouts_are_its_own(start_pooler, gate, timeout):
    pooler = start_pooler(rules={"reports": REPORTS})
    web, waiting, first, second = pooler.clients(4)
    gate.block(web)
    pooler.enqueue(waiting, wire.query(gate.sql))
    first.send(wire.query(HINT + gate.sql))
    gate.await_arrivals(2)
    pooler.reload(rules={"reports": {**REPORTS, timeout: 0.1}})
    if timeout == "query_wait_timeout":
        second.send(wire.query(HINT + PID))
    victim = first if timeout == "query_timeout" else second
    assert timeout.replace("_", " ") in victim.read_until("E").error.message.replace("_", " ")
    gate.open()
    assert web.read_until().value == waiting.read_until().value == "through"


def test_a_query_in_a_separate_pool_can_be_cancelled(start_pooler, gate):
    pooler = start_pooler(rules={"reports": REPORTS})
    running, waiting = pooler.clients(2)
    running.send(wire.query(HINT + gate.sql))
    gate.await_arrivals()
    waiting.send(wire.query(HINT + PID))
    pooler.await_pool(f"{pooler.dbname}/reports", cl_waiting=1)
    for client in [waiting, running]:
        client.cancel()
        assert client.read_until().sqlstates == ["57014"]


def test_work_in_a_pool_outlasts_its_rule(start_pooler, gate):
    pooler = start_pooler(rules={"reports": REPORTS})
    analysts = pooler.clients(2)
    for analyst in analysts:
        analyst.send(wire.query(HINT + gate.sql))
    pooler.await_pool(f"{pooler.dbname}/reports", sv_active=1, cl_waiting=1)
    pooler.reload(rules={})
    gate.open()
    for analyst in analysts:
        assert analyst.read_until().value == "through"
        assert analyst.value(HINT + PID) == pooler.connect().value(PID)


# The console


def test_show_rules_counts_across_workers_and_reloads(start_pooler):
    rules = {"no": {"user": USER, "pattern": "'secret'", "reject": "not yours"},
             "reports": {**REPORTS, "pool_size": 2}}
    pooler = start_pooler(workers=4, rules=rules)
    for client in pooler.clients(8):
        client.attempt("SELECT 'secret'")
        client.query(f"BEGIN {HINT}", HINT + PID, "COMMIT", PID)
    assert pooler.console(WATCHER).query("SHOW RULES").records == [
        {"name": "no", "conditions": f"user={USER} pattern='''secret'''", "action": "reject='not yours'",
         "hits": "8"},
        {"name": "reports", "conditions": "hint=report", "action": "pool=reports pool_size=2", "hits": "8"}]

    pooler.admin("SET query_wait_timeout = 9")
    pooler.reload(rules={"renamed": rules["no"], "reports": REPORTS})
    pooler.configure(rules={"broken": {"pattern": "(", "reject": "no"}})
    assert "offset 1" in str(pooler.console().attempt("RELOAD").error.fields)
    assert hits(pooler) == {"renamed": 0, "reports": 8}
    assert pooler.connect().sqlstate("SELECT 'secret'") == "42501"


# Hosts


@pytest.fixture(scope="module")
def cluster(installation):
    with ExitStack() as owner:
        cluster = Cluster(owner, installation, replicas=2)
        cluster.database.query("CREATE TABLE note (n int); GRANT ALL ON note TO PUBLIC")
        cluster.catch_up()
        yield cluster


@pytest.fixture
def start_routed(start_pooler, cluster):
    """The second replica has weight 0."""
    def start(rules, **keys):
        members = cluster.primary, cluster.replica, f"{cluster.replicas[1].address}*0"
        return start_pooler(database=cluster.database, entry=cluster.entry(*members, **keys), rules=rules,
                            monitor_interval=0.05)

    return start


def test_routes_to_the_primary_the_replicas_and_one_host(start_routed, cluster, ask):
    routes = {"any": "replicas", "spare": cluster.replicas[1].address, "first": cluster.primary.address}
    rules = {hint: {"hint": hint, "route": route} for hint, route in routes.items()}
    client = start_routed(rules).connect()
    assert offloaded(lambda: ask(client, f"{WHERE} -- pgcarpool: any")).value == "node1"
    assert offloaded(lambda: ask(client, f"{WHERE} -- pgcarpool: spare")).value == "node2"
    for hint in ["first", "none", "any, primary"]:
        assert ask(client, f"{WHERE} -- pgcarpool: {hint}").value == PRIMARY


def test_a_rule_keeps_reads_on_the_primary(start_routed, ask):
    rules = {"billing": {"application_name": "billing", "route": "primary"}}
    client = start_routed(rules, read_routing="replicas").connect()
    offloaded(lambda: ask(client, WHERE))
    client.query("SET application_name = billing")
    assert {ask(client, WHERE).value for _ in range(20)} == {PRIMARY}


def test_a_write_that_a_rule_sends_to_replicas_happens_once(start_routed, cluster, ask):
    rules = {"all": {"route": "replicas", "pool": "far"}}
    client = start_routed(rules, read_consistency="eventual").connect()
    cluster.database.query("TRUNCATE note")
    offload(client)
    assert ask(client, f"INSERT INTO note VALUES (1) RETURNING ({WHERE})").value == PRIMARY
    assert cluster.database.value("SELECT count(*) FROM note") == "1"


def test_a_rule_sets_the_consistency(start_routed, cluster, cleanup):
    pooler = start_routed({"stale": {"hint": "stale", "read_consistency": "eventual"}},
                          read_routing="replicas", max_replica_lag=0)
    writer, reader, count = pooler.connect(), pooler.connect(), f"{WHERE}, count(*) FROM note"
    writer.query("DELETE FROM note")
    offload(reader, count)
    cluster.replica.pause_replay()
    cleanup.callback(cluster.replica.resume_replay)
    writer.query("INSERT INTO note VALUES (1)")
    assert offload(reader, f"{count} -- pgcarpool: stale") == ("node1", "0")
    assert reader.query(count).rows == [(PRIMARY, "1")]


def test_a_named_host_that_is_drained_gives_way_to_the_primary(start_routed, cluster):
    spare = cluster.replicas[1].address
    pooler = start_routed({"spare": {"route": spare}})
    client = pooler.connect()
    assert offload(client) == ("node2",)
    pooler.admin(f"DRAIN '{spare}'")
    wait_until(lambda: client.value(WHERE) == PRIMARY, "a read to reach the primary")


def test_a_rejection_holds_inside_a_transaction_on_a_replica(start_routed, extended):
    client = start_routed({"no": {"pattern": "secret", "reject": "no"}}, read_routing="replicas").connect()
    offloaded(lambda: client.query("ROLLBACK", "BEGIN READ ONLY", WHERE))
    reply = client.exchange(wire.ask("SELECT 'secret'", extended))
    assert (reply.sqlstates, reply.statuses) == (["42501"], "E")
    assert client.query("COMMIT").tags == ["ROLLBACK"]
