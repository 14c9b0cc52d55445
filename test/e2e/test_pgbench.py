"""PostgreSQL's own load generator, through each pool mode and query protocol."""

import pytest

from harness.system import run_as_account


@pytest.mark.parametrize("mode, protocol", [
    ("session", "simple"), ("transaction", "simple"), ("transaction", "extended"),
    ("transaction", "prepared"),
])
def test_books_balance(start_pooler, postgres, db, mode, protocol):
    pooler = start_pooler(pool_mode=mode, default_pool_size=3, auth_type="md5")

    def pgbench(options):
        result = run_as_account(postgres.programs / "pgbench", *options.split(), pooler.url())
        assert result.returncode == 0, result.stderr

    pgbench("--initialize --init-steps=dtp")
    db.query("INSERT INTO pgbench_branches VALUES (1, 0)")
    # A thread for each client, as a thread serves no other client while it waits for a Parse.
    pgbench(f"--no-vacuum --protocol={protocol} --client=8 --jobs=8 --transactions=20")
    history = db.query("SELECT count(*), sum(delta) FROM pgbench_history").rows
    assert history == [("160", db.value("SELECT bbalance FROM pgbench_branches"))]
