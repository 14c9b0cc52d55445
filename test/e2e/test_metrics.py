"""What /metrics and /status say, and the files for Prometheus and Grafana."""

import json
import re
import subprocess

import pytest

from harness.cluster import Cluster
from harness.crowd import ITEMS, Crowd, item_reads, sharing_counts
from harness.endpoint import SUPERUSER, USER
from harness.system import CHECKOUT, LOOPBACK, reserve_port
from harness.waiting import PATIENCE, in_parallel, wait_for_value, wait_until
from harness.wire import ServerError, query

ETC = CHECKOUT / "etc"
AWKWARD_NAMES = ['a"b', "a\\nb", "a\nb", "<b>{x=\"1\"} 2", "zoë 😀"]


@pytest.fixture
def start(start_pooler, web):
    return lambda **changes: start_pooler(http_listen=web.listen, **changes)


def promtool(*arguments, text=None):
    result = subprocess.run(["promtool", *map(str, arguments)], input=text, text=True, timeout=3 * PATIENCE,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert result.returncode == 0, result.stdout
    return result.stdout


# Gauges and histograms

def test_gauges_follow_the_pool(start, web, db):
    pooler = start(default_pool_size=4)
    active, pinned, third, fourth, waiting = pooler.clients(5)
    active.begin()
    pinned.query("CREATE TEMP TABLE mine ()")
    third.begin()
    third.query("COMMIT")
    wait_for_value(lambda: web.metrics().by("servers", "state").keys() - {"idle"}, {"active", "pinned"})
    web.await_metric("saturation_ratio", 0.5, database=db.dbname, user=USER)

    third.begin()
    fourth.begin()
    pooler.enqueue(waiting, query("SELECT 1"))
    metrics = web.metrics()
    assert metrics.by("servers", "state") == {"active": 3, "pinned": 1}
    assert [metrics.sum(name) for name in ["clients", "client_connections", "waiting_clients", "pool_size",
                                           "saturation_ratio", "pools"]] == [5, 5, 1, 4, 1, 1]
    waited = wait_until(lambda: (longest := web.metrics().sum("longest_wait_seconds")) > 0.05 and longest)
    fourth.query("COMMIT")
    waiting.read_until()
    metrics = web.metrics()
    assert metrics.sum("waiting_clients") == metrics.sum("longest_wait_seconds") == 0
    assert metrics.sum("wait_seconds_sum") >= waited
    assert metrics.sum("wait_seconds_bucket", le="0.05") < metrics.sum("wait_seconds_count")


def test_counters_and_histograms_agree_with_the_console(start, web, db):
    def work(client):
        for _ in range(20):
            client.query("BEGIN", "SELECT 1", "COMMIT", "SELECT 2")

    pooler = start(default_pool_size=3)
    clients = pooler.clients(6)
    in_parallel(work, clients)
    clients[0].query("SELECT pg_sleep(0.11)")
    metrics, stats = web.metrics(), pooler.row("STATS_TOTALS", database=db.dbname)
    assert metrics.sum("transactions_total") == 6 * 20 * 2 + 1
    for name, column in {"queries_total": "query_count", "query_seconds_count": "query_count",
                         "transaction_seconds_count": "xact_count", "sent_bytes_total": "bytes_sent",
                         "wait_seconds_count": "server_assignment_count",
                         "received_bytes_total": "bytes_received"}.items():
        assert metrics.sum(name) == int(stats[column]) > 0, name

    (pool,) = web.status()["pools"]
    for name, column in {"wait": "wait_time", "query": "query_time", "transaction": "xact_time"}.items():
        counts = [sample.value for sample in metrics.matching(f"{name}_seconds_bucket")]
        assert counts == sorted(counts) and counts[-1] == metrics.sum(f"{name}_seconds_count")
        seconds = int(stats[column]) / 1e6
        assert pool[f"{name}_seconds"] == {"count": counts[-1], "sum": seconds, "buckets": counts}
        assert metrics.sum(f"{name}_seconds_sum") == seconds
    assert metrics.sum("query_seconds_bucket", le="0.1") < metrics.sum("query_seconds_bucket", le="60")


def test_rides(start, web, db):
    db.query(ITEMS)
    crowd = Crowd(start())
    clients = crowd.clients(3)
    assert all(len(replies) == 3 for replies in crowd.rides(item_reads(clients)))
    counts, metrics = sharing_counts(crowd.console), web.metrics()
    for name, outcome in {"rides_total": "shared", "rides_taken_back_total": "taken back"}.items():
        assert metrics.sum(name) == sum(count for event, count in counts.items() if event[0] == outcome)
    assert metrics.sum("rides_total") >= 3


def test_scrubs_and_server_errors(start, web):
    first, second = start().clients(2)
    first.query("SELECT 1")
    before = web.metrics().sum("scrubs_total")
    first.query("SET work_mem = '9MB'")
    assert second.sqlstate("SELECT 1 / 0") == "22012"
    metrics = web.metrics()
    assert metrics.sum("scrubs_total") > before
    assert (metrics.sum("server_errors_total"), metrics.sum("errors_total")) == (1, 0)
    assert (metrics.sum("server_logins_total"), metrics.sum("server_login_failures_total")) == (1, 0)


# Trouble

def test_errors_by_cause(start, web, cleanup, db):
    pooler = start(auth_type="md5", max_client_conn=2, query_wait_timeout=0.5,
                   databases={"lost": {"port": reserve_port(cleanup)}, "shut": {}})
    pooler.admin("DISABLE shut")
    pooler.refusal(password="wrong")
    for name in ["nowhere", "shut", "lost"]:
        pooler.refusal(database=name)
    pooler.reload(query_wait_timeout=None)
    holder, waiting = pooler.clients(2)
    pooler.refusal()
    holder.begin()
    pooler.enqueue(waiting, query("SELECT 1"))
    waiting.cancel()
    waiting.read_until()
    waiting.send(b"?\0\0\0\4")
    waiting.fatal()
    metrics = web.metrics()
    assert metrics.by("errors_total", "cause") == dict.fromkeys([
        "authentication", "unknown_database", "operator", "server_unavailable", "overload", "canceled",
        "protocol"], 1)
    assert metrics.sum("errors_total", database=db.dbname) == 2
    assert metrics.sum("server_login_failures_total", database="lost") >= 1


def wait_in_queue(pooler):
    holder, waiting = pooler.clients(2)
    holder.begin()
    waiting.send(query("SELECT 1"))
    return holder, waiting


def run_long(pooler):
    client = pooler.connect()
    client.send(query("SELECT pg_sleep(60)"))
    return client


def idle_in_transaction(pooler):
    client = pooler.connect()
    client.begin()
    return client


def pin_the_pool(pooler):
    holder, waiting = pooler.clients(2)
    holder.query("CREATE TEMP TABLE mine ()")
    waiting.send(query("SELECT 1"))
    return holder, waiting


@pytest.mark.parametrize("setting, provoke", [
    ("query_wait_timeout", wait_in_queue), ("query_timeout", run_long), ("pin_idle_timeout", pin_the_pool),
    ("idle_transaction_timeout", idle_in_transaction), ("transaction_timeout", idle_in_transaction),
    ("client_idle_timeout", lambda pooler: pooler.connect()),
    ("client_login_timeout", lambda pooler: pooler.open()),
])
def test_timeouts_by_setting(start, web, setting, provoke):
    pooler = start(tcp_defer_accept=0)
    clients = provoke(pooler)
    pooler.admin(f"SET {setting} = '0.05'")
    wait_for_value(lambda: web.metrics().by("timeouts_total", "setting"), {setting: 1})
    assert clients and web.metrics().sum("errors_total") == 1


def test_server_that_does_not_answer(start, web, relay):
    relay.to_client.hold()
    start(entry={**relay.entry, "user": USER}, min_pool_size=1, server_connect_timeout=0.1)
    wait_for_value(lambda: [*web.metrics().by("timeouts_total", "setting")], ["server_connect_timeout"])


def test_leaks_and_refusals(start, web):
    pooler = start(leak_detection_threshold=0.1, max_wait_queue=1)
    holder, waiting, refused = pooler.clients(3)
    holder.begin()
    pooler.enqueue(waiting, query("SELECT 1"))
    assert refused.sqlstate("SELECT 1") == "53300"
    web.await_metric("leaks_total", 1)
    metrics = web.metrics()
    assert [metrics.sum("leaking_clients"), metrics.sum("queue_refusals_total")] == [1, 1]
    assert metrics.by("errors_total", "cause") == {"overload": 1}
    holder.query("COMMIT")
    web.await_metric("leaking_clients", 0)


def test_hosts(start, web, cleanup, installation):
    cluster = Cluster(cleanup, installation)
    primary, replica = (f"{LOOPBACK}:{node.listed_port}" for node in cluster.nodes)
    pooler = start(database=cluster.database, entry=cluster.entry(), monitor_interval=0.05)
    cluster.await_roles(pooler, "primary", "replica")
    web.await_readiness("ready")
    web.await_metric("host_lag_bytes", 0, host=replica)
    metrics = web.metrics()
    assert metrics.by("host_up", "host") == {primary: 1, replica: 1}
    assert metrics.sum("host_role", host=primary, role="primary", database=pooler.dbname) == 1
    assert metrics.by("host_role", "role") == {"primary": 1, "replica": 1}
    assert metrics.sum("host_lag_seconds", host=primary) is None
    assert web.status()["hosts"][0]["host_lag_seconds"] is None
    assert [row["role"] for row in web.panels(web.log_in())["HOSTS"]] == ["primary", "replica"]

    cluster.replica.pause_replay()
    client = pooler.connect()
    client.query("CREATE TABLE late ()")
    wait_until(lambda: (web.metrics().sum("host_lag_seconds") or 0) > 0.2)
    metrics = web.metrics()
    assert metrics.sum("host_lag_bytes") > 0 and metrics.by("host_connections", "host") == {primary: 1}
    assert promtool("check", "metrics", text=metrics.text) == ""

    pooler.admin(f"DRAIN '{primary}'")
    web.await_readiness("the cluster has no primary")
    pooler.admin(f"RESTORE '{primary}'")
    pooler.admin(f"DRAIN '{replica}'")
    web.await_readiness("ready")
    cluster.primary.stop()
    web.await_metric("host_up", 0, host=primary)
    assert web.metrics().by("host_drained", "host") == {replica: 1}
    web.await_readiness("the cluster has no primary")


# Labels

def test_any_name_stays_one_label(start, web, db):
    pooler = start(databases={"*": {}})
    for name in AWKWARD_NAMES:
        pooler.connect(database=name).query("SELECT 1")
    # These two come to the same label.
    for name in [b"caf\xe9", "caf\\xe9"]:
        pooler.connect(database=name).query("SELECT 1")
    metrics = web.metrics()
    expected = dict.fromkeys(AWKWARD_NAMES, 1) | {"caf\\xe9": 2}
    assert metrics.by("queries_total", "database") == expected
    assert {pool["database"]: pool["queries_total"] for pool in web.status()["pools"]} == expected
    assert promtool("check", "metrics", text=metrics.text) == ""


def test_series_are_bounded_and_totals_outlive_their_pools(start, web, db):
    def visit(*names):
        for name in names:
            with pooler.connect(database=name) as client:
                client.query("SELECT 1")

    pooler = start(databases={"*": {}}, metrics_max_pools=2)
    visit("a", "b", "c", db.dbname)
    count = len(web.metrics().samples)
    visit(*"defgh")
    before = web.metrics()
    assert len(before.samples) == count
    assert before.by("queries_total", "database") == {"a": 1, "b": 1, db.dbname: 1, "*": 6}

    def has_kept_its_totals():
        metrics = web.metrics()
        for name in ["queries_total", "query_seconds_count", "sent_bytes_total", "server_logins_total"]:
            assert metrics.by(name, "database") == before.by(name, "database")
        return metrics.sum("pools")

    pooler.reload(autodb_idle_timeout=0.1, databases={db.dbname: None})
    wait_for_value(has_kept_its_totals, 0)
    visit("a", "z")
    assert web.metrics().by("queries_total", "database") == {"a": 2, "b": 1, db.dbname: 1, "*": 7}


def test_failed_logins_make_no_series(start, web):
    pooler = start(databases={"*": {}}, auth_type="md5", auth_user=SUPERUSER)
    count = len(web.metrics().samples)
    for name in ["a", "b"]:
        with pytest.raises(ServerError):
            pooler.connect("stranger", database=name)
    metrics = web.metrics()
    assert len(metrics.samples) == count and metrics.sum("errors_total", cause="authentication") == 2


def test_public_paths_show_no_statement_client_or_secret(start, web):
    pooler = start(entry={"user": "by_scram", "password": "by_scram-Sesame"}, leak_detection_threshold=0.01)
    client = pooler.connect(application_name="payroll")
    client.query("BEGIN", "SELECT 'hush' AS salary")
    web.await_metric("leaking_clients", 1)
    public = web.get("/metrics") + web.get("/status") + web.get("/")
    assert not [word for word in ["hush", "salary", "payroll", "Sesame", LOOPBACK] if word in public]
    panels = web.get("/panels", authorization=web.log_in())
    assert "salary" in panels and "payroll" in panels and "hush" not in panels and "Sesame" not in panels


# Files

def test_alert_rules():
    promtool("check", "rules", ETC / "prometheus-alerts.yml")
    promtool("test", "rules", ETC / "prometheus-alerts-test.yml")
    alerts = re.findall(r"- alert: (\w+)", (ETC / "prometheus-alerts.yml").read_text())
    tested = re.findall(r"alertname: (\w+)\n\s+exp_alerts:", (ETC / "prometheus-alerts-test.yml").read_text())
    assert alerts and sorted(alerts) == sorted(tested)


def test_dashboard_rules_and_manual_name_what_exists(start, web, tmp_path):
    dashboard = json.loads((ETC / "grafana-dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", [])]
    variables = {variable["name"]: variable["query"] for variable in dashboard["templating"]["list"]}
    queries += re.findall(r"label_values\((.*), \w+\)", "\n".join(variables.values()))
    assert {*re.findall(r"\$(\w+)", str(queries))} <= {"__rate_interval", *variables}
    rules = [{"record": f"query{number}", "expr": text.replace("$__rate_interval", "1m")}
             for number, text in enumerate(queries)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert f"SUCCESS: {len(queries)} rules" in promtool("check", "rules", tmp_path / "rules.yml")

    start().connect()
    metrics = web.metrics()
    families = {*re.findall(r"^# TYPE pgcarpool_(\w+)", metrics.text, re.M)}
    used = str(queries) + (ETC / "prometheus-alerts.yml").read_text()
    assert {*re.findall(r"pgcarpool_(\w+)", used)} <= families | {sample.name for sample in metrics.samples}
    manual = {*re.findall(r"`(\w+)`", (CHECKOUT / "docs/monitoring.md").read_text())}
    values = {each.labels.get(label) for each in metrics.samples for label in ["cause", "setting", "state"]}
    assert (families | values) - manual == {None}
