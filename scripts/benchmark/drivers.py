"""Real drivers' ordinary reads, with sharing on and off. PgBouncer 1.18 cannot run most of them."""
import statistics
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from . import servers
from .runner import Runner
from .servers import DATABASE, PASSWORD, PLAIN_USER, USER, Endpoint
from .system import cpu_seconds, run
from .workloads import Setup

PROGRAMS = Path(__file__).parents[2] / "test/drivers/load"
DRIVERS = ("asyncpg", "psycopg", "pgjdbc", "node-postgres", "prisma")
PROCESSES = 2
SETUP = Setup(clients=128, pool_size=4)


@dataclass(frozen=True)
class Outcome:
    requests_per_second: float
    cpu_us: float
    events: Counter[tuple[str, str]]


def load_schema(postgres: Endpoint) -> None:
    """Row-level security does not bind a superuser."""
    postgres.psql(f"""DO $$ BEGIN CREATE ROLE {PLAIN_USER} LOGIN; EXCEPTION WHEN duplicate_object THEN END $$;
        SET password_encryption = md5;
        ALTER ROLE {PLAIN_USER} PASSWORD '{PASSWORD}';
        GRANT CREATE ON SCHEMA public TO {PLAIN_USER};
        SET ROLE {PLAIN_USER};
        {(PROGRAMS / 'schema.sql').read_text()}""")


def sharing_events(pooler: Endpoint) -> Counter[tuple[str, str]]:
    listing = run([*servers.psql_command(), "--no-align", "--command=SHOW SHARING", "pgbouncer"],
                  env=pooler.environment())
    rows = (line.split("|") for line in listing.splitlines())
    return Counter({(outcome, reason): int(count) for _, _, outcome, reason, count in rows})


def measure(runner: Runner, driver: str, sharing: bool) -> Outcome:
    settings = {**runner.pgcarpool_settings, "stats_users": USER, "shared_pipelining": str(int(sharing))}
    with servers.pooler(runner.pgcarpool, SETUP, runner.postgres, runner.scratch, settings) as (pooler, pid):
        url = f"postgresql://{PLAIN_USER}:{PASSWORD}@{pooler.host}:{pooler.port}/{DATABASE}"
        command = [str(PROGRAMS / "run"), driver, url, str(SETUP.clients // PROCESSES), str(runner.seconds)]
        with ThreadPoolExecutor(PROCESSES) as processes:
            requests = sum(processes.map(lambda _: int(run(command, timeout=120)), range(PROCESSES)))
        return Outcome(requests / runner.seconds, cpu_seconds(pid) * 1e6 / requests, sharing_events(pooler))


def row(driver: str, on: list[Outcome], off: list[Outcome]) -> list[str]:
    events = sum((outcome.events for outcome in on), Counter[tuple[str, str]]())
    alone = Counter({reason: count for (outcome, reason), count in events.items() if outcome == "alone"})
    shared = sum(count for (outcome, _), count in events.items() if outcome == "shared")
    total = shared + alone.total()
    rates = [statistics.median(outcome.requests_per_second for outcome in runs) for runs in (off, on)]
    costs = [statistics.median(outcome.cpu_us for outcome in runs) for runs in (off, on)]
    reasons = ", ".join(f"{reason} ({count / total:.0%})" for reason, count in alone.most_common(2))
    return [driver, *(f"{rate:,.0f}" for rate in rates), f"{rates[1] / rates[0]:.2f}×",
            f"{costs[1] / costs[0]:.2f}×", f"{shared / total:.0%}", reasons]


def report(runner: Runner) -> str:
    load_schema(runner.postgres)
    table = [["driver", "requests/s, sharing off", "on", "ratio", "pooler CPU", "rode", "the others"],
             ["---", "--:", "--:", "--:", "--:", "--:", "---"]]
    for driver in DRIVERS:
        runs = [(measure(runner, driver, True), measure(runner, driver, False)) for _ in range(runner.rounds)]
        table.append(row(driver, [on for on, _ in runs], [off for _, off in runs]))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in table)
