"""The same console script, sent to Debian's PgBouncer 1.18 and to pgcarpool."""

from collections import Counter

import pytest

from harness.pgbouncer import PgBouncer
from harness.pooler import ADMIN, WATCHER
from harness.waiting import wait_for_value
from harness.wire import query

RENAMED = {"reserve_pool": "reserve_pool_size"}  # in later PgBouncers
SETTINGS = {"default_pool_size": 1, "query_wait_timeout": 30.5, "server_tls_sslmode": "disable"}
ENTRIES = {"forced": {"user": "ant", "pool_size": 5, "reserve_pool": 2, "pool_mode": "session"}}

# For each SHOW, the columns whose values do not depend on time, addresses or the implementation.
SOCKET_VALUES = "type user database addr local_addr close_needed tls"
STEADY = {
    "DATABASES": """name host database force_user pool_size min_pool_size reserve_pool pool_mode
        max_connections current_connections paused disabled""",
    "POOLS": """database user cl_active cl_waiting cl_active_cancel_req cl_waiting_cancel_req sv_active
        sv_active_cancel sv_being_canceled sv_idle sv_used sv_tested sv_login pool_mode""",
    "USERS": "name pool_mode",
    "CLIENTS": SOCKET_VALUES + " application_name",
    "SERVERS": SOCKET_VALUES + " state port",
    "SOCKETS": SOCKET_VALUES + " state",
    "STATS": "database", "STATS_TOTALS": "database", "STATS_AVERAGES": "database",
    "DNS_HOSTS": "hostname", "DNS_ZONES": "zonename",
    **dict.fromkeys(["ACTIVE_SOCKETS", "FDS", "VERSION", "LISTS", "MEM", "TOTALS", "CONFIG"], ""),
}
SCRIPT = """
    show datestyle | SHOW TimeZone; | select client_encoding | "show" "standard_conforming_strings"
    SHOW default_transaction_isolation | SET datestyle = x | SET timezone TO 'a''b'
    | ; | BEGIN | SELECT 1 | SHOW | show nothing | SHOW POOLS;; | SHOW POOLS x | SHOW POOLS; SHOW LISTS
    SHOW POOLS -- comment | RELOAD x | SUSPEND x | PAUSE "open | SET | SET verbose | SET verbose = -1
    SET no_such = 1 | SET pool_mode = sometimes | SET max_client_conn = ''
    SET max_client_conn = 50 | set query_timeout to '1000.5' ; | SET "stats_users"="watcher" | RELOAD
    DISABLE | ENABLE | DISABLE absent | DISABLE pgbouncer | ENABLE pgbouncer | DISABLE forced | ENABLE forced
    PAUSE absent | PAUSE pgbouncer | PAUSE Forced | RESUME | RESUME forced | RESUME absent | RESUME pgbouncer
    PAUSE forced | PAUSE forced | RESUME | RESUME "forced" | KILL absent | KILL pgbouncer | KILL forced
    RESUME forced | RECONNECT | RECONNECT forced | RECONNECT absent | RECONNECT pgbouncer
    WAIT_CLOSE | WAIT_CLOSE forced | WAIT_CLOSE absent | WAIT_CLOSE pgbouncer
    PAUSE | PAUSE | PAUSE forced | SUSPEND | KILL forced | RESUME | SUSPEND | SUSPEND | PAUSE | RESUME
    PAUSE forced | SUSPEND | RESUME forced
"""
COMMANDS = [command.strip() for line in SCRIPT.strip().splitlines() for command in line.split("|")]
COMMANDS += ["PAUSE " + "x" * 63, "PAUSE " + "x" * 64, f"SET logfile = '{'x' * 256}'"]


@pytest.fixture
def both(cleanup, db, start_pooler):
    changes = {"databases": ENTRIES, "users": {"moth": {"pool_mode": "statement"}}, **SETTINGS}
    return PgBouncer(cleanup, db).configure(**changes).start(), start_pooler(**changes)


def test_commands_give_the_same_replies(both):
    def outcome(reply):
        return (reply.kinds, reply.only("T"), reply.rows, reply.tags, reply.notices,
                [(error.severity, error.sqlstate, error.message) for error in reply.errors])

    for user in [WATCHER, ADMIN]:
        theirs, ours = (pooler.console(user) for pooler in both)
        assert ours.parameters | {"server_version": "1.18.0/bouncer"} == theirs.parameters
        for command in COMMANDS:
            assert outcome(ours.attempt(command)) == outcome(theirs.attempt(command)), command
    theirs, ours = ({line.split(" LOG ")[1] for line in pooler.log.splitlines() if "command issued" in line}
                    for pooler in both)
    assert ours >= {line for line in theirs if "pgbouncer" not in line}


def values(reply, names):
    return Counter(tuple(row[name] for name in names) for row in reply.records)


def test_show_has_what_pgbouncer_has(both):
    kept = []
    for pooler in both:
        active, waiting, idle = (pooler.connect(application_name=name) for name in "abc")
        active.begin()
        pooler.enqueue(waiting, query("SELECT 1"))
        kept += [active, waiting, idle]
    consoles = [pooler.console() for pooler in both]
    for console in consoles:
        wait_for_value(lambda: len(console.query("SHOW SOCKETS").rows), 5)

    for subject, steady in STEADY.items():
        theirs, ours = (console.query(f"SHOW {subject}") for console in consoles)
        columns = [column._replace(name=RENAMED.get(column.name, column.name)) for column in theirs.columns]
        assert [column for column in ours.columns if column in columns] == columns, subject
        assert ours.tags == theirs.tags
        if names := steady.split():
            assert values(ours, [RENAMED.get(name, name) for name in names]) == values(theirs, names), subject
        if subject in ["LISTS", "MEM", "TOTALS"]:
            assert [name for name in ours.column if name in theirs.column] == theirs.column

    theirs, ours = (dict(console.query("SHOW LISTS").rows) for console in consoles)
    for name in theirs.keys() - {"free_clients", "free_servers"}:
        assert ours[name] == theirs[name], name
    theirs, ours = ({row["key"]: row for row in console.query("SHOW CONFIG").records} for console in consoles)
    assert ours.keys() >= theirs.keys()
    for name in [*SETTINGS, "pool_mode", "auth_type", "unix_socket_mode", "server_reset_query"]:
        assert ours[name] | {"default": None} == theirs[name] | {"default": None}
