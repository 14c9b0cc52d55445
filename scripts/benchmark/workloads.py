"""What is measured, and the targets."""
from dataclasses import dataclass, replace
from enum import Enum, auto

SCALE = 10
MAX_DIRECT_CLIENTS = 1000
MAX_TENANTS = 2000


class Measure(Enum):
    TPS = "TPS"
    P50 = "p50 (ms)"
    P99 = "p99 (ms)"
    CPU = "CPU per transaction (µs)"
    MEMORY = "bytes per idle client"
    OFFLOAD = "reads on the replica (%)"


class Contender(Enum):
    PGBOUNCER = "PgBouncer"
    PGPOOL = "pgpool-II"
    PGCARPOOL = "pgcarpool"
    DIRECT = "direct"
    CONTROL = "control"  # pgcarpool again, without whatever the workload is about


class Key(Enum):
    """Of the poolers' certificate. The values are for `openssl req`."""
    RSA_2048 = ("-newkey", "rsa:2048")
    P_256 = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")


class Server(Enum):
    """What the poolers connect to, and how."""
    TCP = auto()
    UNIX_SOCKET = auto()
    TLS = auto()
    MOCK = auto()


@dataclass(frozen=True)
class Script:
    text: str  # a pgbench script, or the name of a built-in one
    weight: int = 1
    builtin: bool = False


@dataclass(frozen=True)
class Setup:
    """Everything that defines a run."""
    scripts: tuple[Script, ...] = (Script("select-only", builtin=True),)
    psql_command: str = ""  # repeated instead of the scripts, as pgbench cannot COPY
    clients: int = 256
    protocol: str = "simple"
    reconnect: bool = False
    unix_socket: bool = False  # for clients
    tls: Key | None = None  # for clients
    server: Server = Server.TCP
    workers: int = 0  # of pgcarpool; 0 for the default
    tenants: int = 0  # connections, of which `clients` at a time are busy, each with a pool of its own
    tenants_differ_in: str = "user"  # or "dbname"
    scram: bool = False  # instead of MD5
    remote: bool = False  # the clients stand for other machines: a thread each, at the lowest priority
    storm: "Setup | None" = None  # more load, which is not measured
    pool_mode: str = "transaction"
    pool_size: int = 20
    round_trip_us: int = 0
    replica: bool = False  # reads may go to one
    consistency: str = ""  # read_consistency, unless it is the default
    idle_clients: int = 0
    busy_loops: int = 0  # processes that compete for the cores
    sharing: bool = True
    adaptive: bool = False
    watched: bool | None = None  # whether all monitoring is on, or all is off; None for the defaults
    rules: tuple[str, ...] = ()  # the entries of [rules], without their names
    cache: bool = False  # of every read: by a rule, or by pgpool-II's memory cache
    rate: float = 0  # transactions per second; 0 for as many as possible
    share_of_peak: float = 0  # a fixed rate, relative to PgBouncer's highest
    writes: bool = False
    sampling: float = 0.1  # the share of transactions whose latency is logged
    time_first_script_only: bool = False


@dataclass(frozen=True)
class Target:
    """A bound on pgcarpool's figure divided by a contender's or, with none, on the figure itself."""
    measure: Measure
    bound: float
    against: Contender | None = Contender.PGBOUNCER

    @property
    def is_minimum(self) -> bool:
        return self.measure is Measure.TPS


@dataclass(frozen=True)
class Workload:
    name: str
    description: str
    setup: Setup
    targets: tuple[Target, ...]
    pgbouncer: Setup | None = None  # where it differs
    control: Setup | None = None
    rival: Contender | None = Contender.PGBOUNCER

    def contenders(self, with_direct: bool) -> dict[Contender, Setup]:
        setups = {self.rival: self.pgbouncer or self.setup} if self.rival else {}
        setups[Contender.PGCARPOOL] = self.setup
        if self.control:
            setups[Contender.CONTROL] = self.control
        fits = self.setup.clients + self.setup.idle_clients <= MAX_DIRECT_CLIENTS
        if with_direct and fits and not (self.setup.tls or self.setup.replica or self.setup.tenants):
            setups[Contender.DIRECT] = self.setup
        return setups


def faster(tps: float, cpu: float | None = None) -> tuple[Target, ...]:
    return (Target(Measure.TPS, tps),) + ((Target(Measure.CPU, cpu),) if cpu else ())


def builtin(name: str, weight: int = 1) -> Script:
    return Script(name, weight, builtin=True)


def sql(statement: str) -> tuple[Script, ...]:
    """A script in which :aid is a random account."""
    return (Script(f"\\set aid random(1, {100_000 * SCALE})\n{statement};\n"),)


def read(columns: str = "abalance") -> str:
    return f"SELECT {columns} FROM pgbench_accounts WHERE aid = :aid"


def with_own_setting(assignment: str, count: int) -> Setup:
    """Each client sets it once, with :number below `count`: pgbench's variables outlive a transaction."""
    return Setup(scripts=sql(f"""\\if :first
\\set number :client_id % {count}
SET {assignment};
\\set first false
\\endif
{read()}"""))


def with_search_paths(count: int) -> Setup:
    return with_own_setting("search_path = tenant_:number, public", count)


WIDE_ROWS = [(number, "x" * 1000) for number in range(1, 1001)]
WIDE_FILE = "wide.tsv"

ORM_STATEMENT = read(", ".join(f'"pgbench_accounts"."abalance" AS "pgbench_accounts_attribute_{number:03}"'
                               for number in range(120)))
# This and COPY in store nothing, so that neither the disk nor a growing table sets the pace.
LARGE_INSERT = f"INSERT INTO wide VALUES {', '.join(map(repr, WIDE_ROWS))} ON CONFLICT DO NOTHING"
COPY_IN = f"\\copy wide FROM {WIDE_FILE} WHERE false"

# Every client has to be held against all the patterns.
RULES = (
    *(f"pattern='{pattern}' reject=refused" for pattern in [
        r"(?i)\btruncate\b", r"(?i)\bdrop\s+(table|schema|database)\b", r"(?i)\balter\s+system\b",
        r"(?is)^\s*delete\b(?!.*\bwhere\b)", r"(?i)\bcopy\b.*\bprogram\b", r"pg_(terminate|cancel)_backend"]),
    *(f"pattern='{pattern}' pool=reports" for pattern in [
        r"(?i)\bfrom\s+report_\w+", r"(?i)\bgroup\s+by\b", r"(?i)\b(sum|avg|count)\s*\(",
        r"(?i)\bover\s*\(", r"(?i)\bfor\s+(update|share)\b", r"(?i)^\s*with\s+recursive\b"]),
    *(f"{condition} pool=others" for condition in [
        "user=analyst,auditor", "user=backup", "user=migrator", "application_name=psql,Metabase",
        "application_name=pg_dump", "hint=report", "hint=batch", "hint=export"]),
)

HOT_READ = (Script(f"\\set aid random(1, 1000)\n{read()};\n"),)
# No text comes twice.
COLD_READ = sql(f"\\set salt random(1, 999999999)\n{read('abalance, :salt')}")


def beside_mixed(statement: str) -> Setup:
    return Setup(scripts=(builtin("select-only", 900), builtin("simple-update", 100), Script(statement)),
                 writes=True)


SESSION = Setup(clients=128, pool_mode="session", pool_size=128)
CONNECT = Setup(clients=16, reconnect=True, sampling=1)
BULK = Setup(clients=8, sampling=1)
WRITE = Setup(writes=True, sampling=1)
MIXED = Setup(scripts=(builtin("select-only", 9), builtin("simple-update")), writes=True)
TLS = Setup(tls=Key.RSA_2048)
TLS_LOGIN = replace(CONNECT, tls=Key.RSA_2048, scram=True, remote=True)
WIDE_RESULT = replace(BULK, scripts=sql("SELECT * FROM wide"))
PIPELINE = (Script("\n".join([f"\\set aid random(1, {100_000 * SCALE})", "\\startpipeline",
                              *10 * [f"{read()};"], "\\endpipeline\n"])),)
HUGE_PARAMETER = (Script("""\\if :first
SELECT repeat('x', 1000000) AS text \\gset
\\set first false
\\endif
SELECT octet_length(:text);
"""),)
NO_WORSE_LATENCY = (Target(Measure.P50, 1), Target(Measure.P99, 1))

# These have no target but to be no slower than PgBouncer.
CORNERS = (
    ("mode-statement", "`pgbench -S` in statement mode", Setup(pool_mode="statement")),
    ("mode-session-extended", "`-S -M extended`, 128 clients in session mode",
     replace(SESSION, protocol="extended")),
    ("mode-session-prepared", "`-S -M prepared`, 128 clients in session mode",
     replace(SESSION, protocol="prepared")),
    ("mode-session-connect", "`-S -C`, 16 clients in session mode", replace(CONNECT, pool_mode="session")),
    ("clients-16", "`pgbench -S`, 16 clients, so that nobody waits", Setup(clients=16)),
    ("pipeline", "pipelines of 10 reads", Setup(scripts=PIPELINE, protocol="extended", sampling=1)),
    ("pipeline-session", "pipelines of 10 prepared reads in session mode",
     replace(SESSION, scripts=PIPELINE, protocol="prepared", sampling=1)),
    ("link-unix", "`pgbench -S`, Unix sockets on both sides",
     Setup(unix_socket=True, server=Server.UNIX_SOCKET)),
    ("link-tls", "`pgbench -S`, TLS on both sides", replace(TLS, server=Server.TLS)),
    ("link-tls-bulk", "1 MB results, TLS on both sides",
     replace(WIDE_RESULT, tls=Key.RSA_2048, server=Server.TLS)),
    ("size-tiny-rows", "20,000 rows of one integer, 8 clients",
     replace(BULK, scripts=sql("SELECT generate_series(1, 20000)"))),
    ("size-tiny-copy", "COPY out of as many",
     replace(BULK, psql_command="\\copy (SELECT generate_series(1, 20000)) TO /dev/null")),
    ("size-50-kb", "results of 50 kB, too large to share",
     Setup(scripts=sql("SELECT * FROM wide WHERE id <= 50"), sampling=1)),
    ("size-huge-row", "one value of 8 MB, 8 clients",
     replace(BULK, scripts=sql("SELECT repeat(filler, 8000) FROM wide WHERE id = 1"))),
    ("size-huge-parameter", "a parameter of 1 MB, 8 clients",
     replace(BULK, scripts=HUGE_PARAMETER, protocol="extended")),
    ("size-many-parameters", "a read with 200 parameters",
     Setup(scripts=sql(read() + f" AND bid NOT IN ({', '.join(200 * [':aid'])})"), protocol="extended",
           sampling=1)),
    ("block-read", "a read between `BEGIN` and `COMMIT`", Setup(scripts=sql(f"BEGIN;\n{read()};\nCOMMIT"))),
    ("block-set-local", "the same with a `SET LOCAL`",
     Setup(scripts=sql(f"BEGIN;\nSET LOCAL app.tenant = :aid;\n{read()};\nCOMMIT"))),
    ("block-extended", "`pgbench -N -M extended`",
     replace(WRITE, scripts=(builtin("simple-update"),), protocol="extended")),
    ("state-set", "a `SET` before every read, which PgBouncer leaks",
     Setup(scripts=sql(f"SET app.tenant = :aid;\n{read()}"))),
    ("state-new-statements", "reads whose shape never repeats",
     Setup(scripts=sql(read("abalance AS balance_:aid")))),
    ("pools-users", f"`-S` by {MAX_TENANTS:,} users, with a pool each", Setup(tenants=MAX_TENANTS)),
    ("pools-databases", "`-S` on 300 databases", Setup(tenants=300, tenants_differ_in="dbname")),
    *((f"workers-{count}", f"`pgbench -S`, {count} workers", Setup(workers=count)) for count in (2, 4)),
    ("workers-4-writes", "`pgbench -N`, 4 workers",
     replace(WRITE, scripts=(builtin("simple-update"),), workers=4)),
    *((f"mock-{count}", f"`pgbench -S` on a mock server, `workers = {count}`",
       Setup(server=Server.MOCK, workers=count)) for count in (1, 2, 4)),
    ("mock-session", "the same in session mode, one worker", replace(SESSION, server=Server.MOCK)),
)

WORKLOADS = (
    Workload("select-simple", "`pgbench -S`", Setup(), faster(2, cpu=0.4)),
    Workload("select-extended", "`pgbench -S -M extended`", Setup(protocol="extended"), faster(2, cpu=0.4)),
    Workload("select-prepared", "`pgbench -S -M prepared`; PgBouncer runs `-M extended`",
             Setup(protocol="prepared"),
             faster(2.5), pgbouncer=Setup(protocol="extended")),
    Workload("clients-one", "`pgbench -S`, 1 client", Setup(clients=1), faster(1)),
    Workload("clients-1000", "`pgbench -S`, 1,000 clients", Setup(clients=1000), faster(2.3)),
    Workload("clients-5000", "`pgbench -S`, 5,000 clients", Setup(clients=5000), faster(2.3)),
    Workload("session-tcp", "`pgbench -S`, 128 clients in session mode", SESSION, faster(1.1, cpu=0.8)),
    Workload("session-unix", "`pgbench -S`, 128 clients in session mode, Unix socket",
             replace(SESSION, unix_socket=True), faster(1.1, cpu=0.8)),
    Workload("connect-tcp", "`pgbench -S -C`, 16 clients", CONNECT, faster(1, cpu=1)),
    Workload("connect-unix", "`pgbench -S -C`, 16 clients, Unix socket", replace(CONNECT, unix_socket=True),
             faster(1, cpu=1)),
    Workload("bulk-result", "1 MB results, 8 clients", WIDE_RESULT, faster(1.3, cpu=0.5)),
    Workload("bulk-copy-in", "1 MB COPY in, 8 clients", replace(BULK, psql_command=COPY_IN),
             faster(1.3, cpu=0.5)),
    Workload("bulk-copy-out", "1 MB COPY out, 8 clients",
             replace(BULK, psql_command="\\copy wide TO /dev/null"), faster(1.3, cpu=0.5)),
    Workload("idle", "`pgbench -S` beside 10,000 idle clients; the control has none",
             Setup(idle_clients=10_000),
             (Target(Measure.MEMORY, 512, against=None), Target(Measure.TPS, 0.97, Contender.CONTROL)),
             control=Setup()),
    Workload("write-update", "`pgbench -N`", replace(WRITE, scripts=(builtin("simple-update"),)),
             faster(1.2, cpu=0.7)),
    Workload("write-tpcb", "TPC-B", replace(WRITE, scripts=(builtin("tpcb-like"),)), faster(1.2, cpu=0.7)),
    Workload("write-insert", "an autocommit insert with a serial key",
             replace(WRITE, scripts=sql("INSERT INTO events (account) VALUES (:aid)")), faster(1)),
    Workload("function", "a call of a PL/pgSQL function", Setup(scripts=sql("SELECT balance_of(:aid)")),
             faster(1)),
    Workload("opaque", "a read that calls an extension's volatile C function",
             Setup(scripts=sql(read("abalance, dblink_get_connections()"))), faster(0.9)),
    Workload("search-paths", "`pgbench -S` under 50 search paths; the control has one", with_search_paths(50),
             (Target(Measure.TPS, 0.85, Contender.CONTROL),), control=with_search_paths(1)),
    Workload("app-names", "`pgbench -S` under 256 application names; the control has one",
             with_own_setting("application_name = client_:number", 256),
             (Target(Measure.TPS, 0.9, Contender.CONTROL),),
             control=with_own_setting("application_name = client_:number", 1)),
    Workload("rules", "`pgbench -S` past 20 rules, 12 with a pattern; the control has none",
             Setup(rules=RULES), (Target(Measure.TPS, 0.95, Contender.CONTROL),), pgbouncer=Setup(),
             control=Setup()),
    Workload("watched-fixed", "`pgbench -S` with all monitoring read every second; the control has none",
             Setup(watched=True), (Target(Measure.TPS, 0.97, Contender.CONTROL),),
             control=Setup(watched=False), rival=None),
    Workload("watched-adaptive", "the same, and `pool_sizing = adaptive` but for the control",
             Setup(watched=True, adaptive=True), (Target(Measure.TPS, 0.97, Contender.CONTROL),),
             control=Setup(watched=False), rival=None),
    Workload("long-orm", "an 8 kB ORM statement", Setup(scripts=sql(ORM_STATEMENT), sampling=1), faster(1)),
    Workload("long-insert", "a 1 MB multi-row INSERT", Setup(scripts=sql(LARGE_INSERT), sampling=1),
             faster(1)),
    Workload("distant", "`pgbench -S`, 1 ms round trip to the server, pool of 10",
             Setup(round_trip_us=1000, pool_size=10), faster(4)),
    Workload("mixed-writes", "90% `-S`, 10% `-N`", MIXED, faster(1.5)),
    Workload("mixed-slow", "99% `-S`, 1% taking 200 ms; latency is that of the 99%",
             Setup(scripts=(builtin("select-only", 99), *sql("SELECT pg_sleep(0.2)")), sampling=1,
                   time_first_script_only=True), (Target(Measure.P99, 1),)),
    Workload("rate-30", "`pgbench -S` at 30% of PgBouncer's peak",
             Setup(share_of_peak=0.3), NO_WORSE_LATENCY),
    Workload("rate-80", "`pgbench -S` at 80% of PgBouncer's peak",
             Setup(share_of_peak=0.8), NO_WORSE_LATENCY),
    Workload("starved", "`pgbench -S` beside 8 busy loops; the control does not share", Setup(busy_loops=8),
             (Target(Measure.TPS, 1, Contender.CONTROL),), control=Setup(busy_loops=8, sharing=False)),
    Workload("small-pool", "`pgbench -S`, pool of 4; PgBouncer has 20", Setup(pool_size=4), faster(1.5),
             pgbouncer=Setup()),
    Workload("replica-select", "`pgbench -S` across a primary and a replica", Setup(replica=True),
             (Target(Measure.TPS, 3, Contender.PGPOOL),), rival=Contender.PGPOOL),
    Workload("replica-global", "90% `-S`, 10% `-N`, with a replica", replace(MIXED, replica=True), (),
             rival=Contender.PGPOOL),
    *(Workload(f"replica-{level}", f"the same with `read_consistency = {level}`",
               replace(MIXED, replica=True, consistency=level), (), rival=None)
      for level in ("client", "eventual")),
    Workload("cache-hits", "`pgbench -S` on 1,000 rows, cached; the control has no cache",
             Setup(scripts=HOT_READ, cache=True),
             (Target(Measure.TPS, 3, Contender.PGPOOL), Target(Measure.CPU, 1, Contender.CONTROL)),
             control=Setup(scripts=HOT_READ), rival=Contender.PGPOOL),
    Workload("cache-misses", "cached reads that never repeat; the control has no cache",
             Setup(scripts=COLD_READ, cache=True), (Target(Measure.TPS, 0.95, Contender.CONTROL),),
             control=Setup(scripts=COLD_READ), rival=None),
    Workload("cache-bystanders", "90% `-S`, 10% `-N`, beside one cached statement; the control has no hint",
             beside_mixed("/* pgcarpool: cache ttl=1h */ SELECT 1;"),
             (Target(Measure.TPS, 0.97, Contender.CONTROL),), control=beside_mixed("SELECT 1;"), rival=None),
    Workload("tls-select", "`pgbench -S` over TLS", TLS, faster(2, cpu=0.5)),
    Workload("tls-login-rsa", "`pgbench -S -C`, 16 clients, SCRAM, TLS with RSA-2048", TLS_LOGIN,
             (Target(Measure.CPU, 0.6),)),
    Workload("tls-login-p256", "`pgbench -S -C`, 16 clients, SCRAM, TLS with P-256",
             replace(TLS_LOGIN, tls=Key.P_256), (Target(Measure.CPU, 0.6),)),
    Workload("tls-storm", "`pgbench -S` over TLS, 16 clients at 2,000 TPS, beside the RSA logins",
             replace(TLS, clients=16, scram=True, rate=2000, sampling=1, storm=TLS_LOGIN),
             (Target(Measure.P99, 0.5),)),
    Workload("tls-idle", "`pgbench -S` over TLS beside 2,000 idle TLS clients",
             replace(TLS, idle_clients=2000), (Target(Measure.MEMORY, 1),)),
    Workload("tls-bulk", "1 MB results over TLS, 8 clients", replace(WIDE_RESULT, tls=Key.RSA_2048),
             faster(1.2)),
    *(Workload(name, description, setup, faster(1)) for name, description, setup in CORNERS),
)
