"""--check"""

import pytest

from harness.system import write_file


@pytest.fixture
def check(new_pooler):
    """Checks a file that must be refused, and gives a function that finds the complaint about a line."""
    pooler = new_pooler()

    def run(name, *lines):
        result = pooler.run("--check", write_file(pooler.directory / name, "\n".join(lines) + "\n"))
        assert result.returncode == 1
        return lambda number: "\n".join(line for line in result.stdout.splitlines()
                                        if f"{name}:{number}:" in line)

    return run


def test_good_file_passes_without_disturbing_a_running_instance(start_pooler):
    pooler = start_pooler(pidfile="pooler.pid")
    assert pooler.run("--check", pooler.ini_path).returncode == 0
    assert (pooler.directory / "pooler.pid").read_text() == f"{pooler.process.pid}\n"
    assert pooler.serves(host=pooler.directory)


def test_every_error_of_an_ini_file_is_reported(check):
    about = check("bad.ini",
                  "[databases]",
                  "shop = host=127.0.0.1 pool_sise=3",
                  "till = host=127.0.0.1 pool_size=abc",
                  "pgbouncer = host=127.0.0.1",
                  "[pgbouncer]",
                  "default_pol_size = 5",
                  "max_client_conn = 10",
                  "pool_mode = sometimes",
                  "listen_port = 70000",
                  "query_timeout = -1",
                  "just some words")
    assert "pool_sise" in about(2) and "pool_size" in about(2)
    assert "abc" in about(3)
    assert "reserved" in about(4)
    assert "default_pol_size" in about(6) and "default_pool_size" in about(6)
    assert about(7) == ""
    assert "sometimes" in about(8)
    assert "listen_port" in about(9)
    assert "query_timeout" in about(10)
    assert about(11) != ""


def test_every_error_of_a_yaml_file_is_reported(check):
    about = check("bad.yaml",
                  "settings:",
                  "  max_clients_conn: 5",
                  "  pool_mode: sometimes",
                  "databases:",
                  "  shop:",
                  "    hots: 127.0.0.1")
    assert "max_client_conn" in about(2)
    assert "sometimes" in about(3)
    assert "hots" in about(6) and "host" in about(6)


def test_missing_include_is_blamed_on_its_line(check):
    assert "absent.ini" in check("bad.ini", "[pgbouncer]", "%include absent.ini")(2)


def test_complaint_keeps_a_password_to_itself(check):
    complaint = check("bad.ini", "[databases]", "shop = user=rider password='Sesame", "[pgbouncer]")(2)
    assert complaint != "" and "Sesame" not in complaint


def test_auth_file_is_checked_too(new_pooler):
    pooler = new_pooler()
    write_file(pooler.auth_path, '"ant" "fine"\n"moth" "Sesame\n')
    result = pooler.run("--check", pooler.ini_path)
    assert result.returncode == 1
    assert "userlist.txt:2:" in result.stdout and "Sesame" not in result.stdout

    pooler.auth_path.unlink()
    result = pooler.run("--check", pooler.ini_path)
    assert result.returncode == 1
    assert "userlist.txt" in result.stdout


@pytest.mark.parametrize("line, words", [
    ("just some words", "syntax error in configuration (bad.ini:2), stopping loading"),
    ("no_such_key = 1", "unknown parameter: pgbouncer/no_such_key"),
    ("pool_mode = often", 'invalid value "often" for parameter pool_mode in configuration (bad.ini:2)'),
])
def test_failed_start_has_pgbouncers_words(new_pooler, line, words):
    pooler = new_pooler()
    write_file(pooler.directory / "bad.ini", f"[pgbouncer]\n{line}\n")
    result = pooler.run("bad.ini")
    assert result.returncode == 1
    assert words in result.stdout and "FATAL cannot load config file" in result.stdout
