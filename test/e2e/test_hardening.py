"""The program as it is built, its privileges, and what its memory keeps of passwords."""

import base64
import json
import os
import platform
import re
import subprocess
from contextlib import suppress

import pytest

from harness.certificates import Authority
from harness.endpoint import PASSWORD_USERS, USER, password_of
from harness.logins import with_rules
from harness.passwords import md5_secret, scram_secret
from harness.pooler import WATCHER
from harness.system import ACCOUNT, needs_root
from harness.takeover import upgrade
from harness.waiting import wait_for_value
from harness.wire import cstring, message, startup

PASSWORD = "a-long-lead-that-the-allocator-may-overwrite-Xanadu"
# `sub $4096, %rsp`, and then gcc's or clang's store to the new page.
STACK_PROBE = re.compile(rb"\x48\x81\xec\x00\x10\x00\x00\x48(\x83\x0c|\xc7\x04)\x24\x00")


def test_program_is_built_hardened(build_dir):
    program = build_dir / "pgcarpool"
    elf = subprocess.run(["readelf", "--wide", "--segments", "--dynamic", "--dyn-syms", program],
                         capture_output=True, text=True, check=True, env=os.environ | {"LC_ALL": "C"}).stdout
    assert re.search(r"FLAGS_1.* NOW PIE", elf) and "GNU_RELRO" in elf and "TEXTREL" not in elf
    assert re.search(r"GNU_STACK.* RW  ", elf)
    assert "__stack_chk_fail" in elf
    assert platform.machine() != "x86_64" or STACK_PROBE.search(program.read_bytes())
    options = json.loads((build_dir / "meson-info/intro-buildoptions.json").read_text())
    options = {each["name"]: each["value"] for each in options}
    if options["optimization"] not in ("0", "plain") and options["b_sanitize"] in ("none", []):
        assert "__vsnprintf_chk" in elf


def statuses(pooler):
    return [{name: value.strip() for name, value in re.findall(r"(\w+):(.*)", (task / "status").read_text())}
            for task in pooler.proc("task").iterdir()]


@needs_root
def test_a_real_id_of_root_is_refused(new_pooler):
    pooler = new_pooler()
    if pooler.is_sanitized:
        pytest.skip("LeakSanitizer cannot inspect a process whose ids differ")
    pooler.launcher = ["setpriv", f"--euid={ACCOUNT.pw_uid}"]
    assert "should not run as root" in pooler.run(pooler.ini_path, switch_user=False).stdout


@needs_root
def test_nothing_of_root_is_left(new_pooler):
    pooler = new_pooler(pidfile="pooler.pid", logfile="pooler.log")
    pooler.launcher = ["setpriv", "--groups=0,4242"]
    groups = set(os.getgrouplist(ACCOUNT.pw_name, ACCOUNT.pw_gid))
    for status in statuses(pooler.start()):
        assert set(map(int, status["Groups"].split())) == groups
        assert int(status["CapPrm"], 16) == 0 and status["NoNewPrivs"] == "1"
    for name in ["pooler.pid", "pooler.log", f".s.PGSQL.{pooler.port}"]:
        assert (pooler.directory / name).stat()[4:6] == (ACCOUNT.pw_uid, ACCOUNT.pw_gid)


def test_pam_keeps_the_right_to_run_its_helpers(new_pooler, start_pooler):
    with open("/proc/self/status") as own:
        inherited = re.search(r"NoNewPrivs:\s*(\d)", own.read())[1]
    for pooler in [new_pooler(auth_type="pam"), with_rules(new_pooler(), "host all all all pam")]:
        assert {status["NoNewPrivs"] for status in statuses(pooler.start())} == {inherited}
    pooler = start_pooler()
    pooler.reload(auth_type="pam")
    assert "PAM modules cannot run set-id helpers" in pooler.log


def test_no_core_is_dumped_unless_asked_for(new_pooler):
    pooler = new_pooler()
    pooler.launcher = ["sh", "-c", 'ulimit -Sc "$(ulimit -Hc)"; exec "$@"', "sh"]
    assert re.search(r"Max core file size +0 ", pooler.start().proc("limits").read_text())


def places_with(pooler, *needles):
    """The mappings of the pooler's memory that have any of them."""
    found = []
    with pooler.proc("mem").open("rb", buffering=0) as memory:
        for line in pooler.proc("maps").read_text().splitlines():
            start, end = (int(each, 16) for each in line.split()[0].split("-"))
            with suppress(OSError):
                if " rw" in line and end - start < 100 << 20:
                    contents = os.pread(memory.fileno(), end - start, start)
                    found += [line for needle in needles if needle.encode() in contents]
    return found


def await_forgetting(pooler, *needles):
    assert places_with(pooler, pooler.dbname), "the search finds nothing at all"
    wait_for_value(lambda: places_with(pooler, *needles), [])


@pytest.fixture
def new_searchable(new_pooler):
    if new_pooler().is_sanitized:
        pytest.skip("a sanitizer's memory is too large to search")
    return new_pooler


def test_passwords_of_clients_are_gone_after_their_logins(new_searchable, cleanup, web):
    authority = Authority(cleanup)
    long = PASSWORD * 100
    secrets = {USER: scram_secret(PASSWORD), "ant": md5_secret("ant", long), WATCHER: scram_secret(PASSWORD)}
    pooler = new_searchable(auth_type="plain", secrets=secrets, http_listen=web.listen,
                            **authority.issue().for_clients("allow")).start()
    clients = []
    for tls in [False, authority.context()]:
        clients += [pooler.connect(password=PASSWORD, tls=tls), pooler.connect("ant", long, tls=tls)]
        pooler.refusal(password="wrong" + PASSWORD, tls=tls)
        for cut in [None, -1]:
            quitter = pooler.open(tls=tls)
            quitter.send(startup({"user": "ant", "database": pooler.dbname}))
            quitter.read()
            quitter.send_split(message("p", cstring(long))[:cut], [1000, 3000, 4500])
            quitter.vanish()
    web.log_in(WATCHER, PASSWORD)
    await_forgetting(pooler, "Xanadu", base64.b64encode(f"{WATCHER}:{PASSWORD}".encode()).decode()[-16:-4])
    assert all(client.works() for client in clients)


@pytest.mark.parametrize("name", ["pgbouncer.ini", "pgcarpool.yaml"])
def test_passwords_that_a_reload_removes_are_gone(new_searchable, name, db):
    pooler = new_searchable(secrets={"gone": PASSWORD},
                            databases={"gone": {"user": USER, "password": PASSWORD}})
    path = pooler.directory / name

    def write_yaml():
        databases = {key: {"host": db.host, "port": db.port, **keys}
                     for key, keys in pooler.databases.items() if keys is not None}
        if name.endswith("yaml"):
            path.write_text(json.dumps({"settings": pooler.settings, "databases": databases}, default=str))

    write_yaml()
    assert places_with(pooler.start(path), "Xanadu")
    pooler.configure(secrets={"gone": None}, databases={"gone": None})
    write_yaml()
    pooler.admin("RELOAD")
    await_forgetting(pooler, "Xanadu")


def test_passthrough_password_goes_with_its_pool_also_after_a_takeover(new_searchable, cleanup):
    users = list(PASSWORD_USERS)
    old = new_searchable(auth_type="passthrough", secrets=dict.fromkeys(users)).start()
    clients = [old.connect(user, host=old.directory) for user in users]
    assert all(client.works() for client in clients)
    new = upgrade(cleanup, old)
    new.reconnect()
    assert all(client.works() for client in clients) and places_with(new, password_of(users[0]))
    new.reload(databases={new.dbname: None})
    wait_for_value(lambda: places_with(new, *map(password_of, users)), [])
