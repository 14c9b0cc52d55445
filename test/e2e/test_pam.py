"""Passwords that PAM checks. pam_wrapper gives each pooler a service file of its own."""

import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from harness.client import AUTH_OK, AUTH_PLAIN
from harness.endpoint import PASSWORD_USERS, SUPERUSER, USER, password_of
from harness.logins import assert_keeps_secrets, assert_refused, begin_login, failed_exchange, preloading
from harness.pooler import ADMIN
from harness.system import LOOPBACK, make_directory, write_file
from harness.waiting import in_parallel, wait_until


def remove_wrappers_copy(poolers):
    """pam_wrapper cannot remove its copy of the service file once the pooler has given up root."""
    for pid_file in Path("/tmp").glob("pam.*/pid"):
        with suppress(OSError):
            if pid_file.read_text() in [str(pooler.process.pid) for pooler in poolers]:
                shutil.rmtree(pid_file.parent)


@pytest.fixture
def start_with_pam(new_pooler, cleanup):
    """`start_with_pam(*lines, **changes)`. The lines go ahead of a list of passwords in the service file."""
    poolers = []
    cleanup.callback(remove_wrappers_copy, poolers)

    def start(*lines, **changes):
        pooler = new_pooler(auth_type="pam", auth_file=None, **changes)
        services = dict.fromkeys([USER, ADMIN, *PASSWORD_USERS], "pgbouncer") | {"ant": "sshd"}
        accounts = write_file(pooler.directory / "accounts", "".join(
            f"{user}:{password_of(user)}:{service}\n" for user, service in services.items()))
        module = next(Path("/usr/lib").glob("*/pam_wrapper/pam_matrix.so"))
        matrix = f"{module} passdb={accounts} verbose"
        directory = make_directory(cleanup)
        (directory / "pgbouncer").write_text(
            "\n".join([*lines, f"auth required {matrix}", f"account required {matrix}", ""]))
        # The module stays loaded, as TSan takes a ring that is mapped in its place for the same memory.
        poolers.append(pooler.start(PAM_WRAPPER="1", PAM_WRAPPER_SERVICE_DIR=str(directory),
                                    **preloading(f"libpam_wrapper.so {module}")))
        return pooler

    return start


def test_login(start_with_pam):
    pooler = start_with_pam(verbose=2)
    client = pooler.connect()
    assert client.auth_requests == [AUTH_PLAIN, AUTH_OK] and client.value("SELECT current_user") == USER
    assert_refused(pooler.refusal(password=password_of("ant")), "PAM", USER)
    pooler.await_log("PAM refused the password")
    assert failed_exchange(pooler, USER) == failed_exchange(pooler, "myth")
    assert_keeps_secrets(pooler)


def test_account_is_checked_too(start_with_pam):
    pooler = start_with_pam()
    assert failed_exchange(pooler, "ant", password_of("ant")) == failed_exchange(pooler, USER)
    pooler.await_log("PAM refused the account")


def test_empty_password_is_refused_whatever_pam_says(start_with_pam):
    pooler = start_with_pam("auth sufficient pam_permit.so")
    assert pooler.serves(password="any") and pooler.refusal(password="").sqlstate == "28P01"


def test_modules_see_the_clients_address(start_with_pam):
    pooler = start_with_pam(f"auth requisite pam_succeed_if.so quiet rhost = {LOOPBACK}")
    assert pooler.serves() and not pooler.serves(host=pooler.directory)


def test_accepted_password_logs_in_to_the_server(start_with_pam):
    pooler = start_with_pam()
    clients = {user: pooler.connect(user) for user in PASSWORD_USERS}
    for user, client in clients.items():
        pooler.refusal(user, "wrong")
        pooler.reload()
        pooler.reconnect()
        assert client.value("SELECT session_user") == user


def test_auth_user_is_a_mistake(start_with_pam):
    error = start_with_pam(entry={"auth_user": SUPERUSER}).refusal()
    assert (error.sqlstate, error.message) == ("F0000", "bouncer config error")


def test_many_logins_at_once_each_get_their_own_verdict(start_with_pam):
    pooler = start_with_pam()
    passwords = [password_of(USER), "wrong"] * 16
    assert in_parallel(lambda password: pooler.serves(USER, password), passwords) == [True, False] * 16


def test_pause_after_a_failure_holds_up_only_that_login(start_with_pam):
    pooler = start_with_pam("auth optional pam_faildelay.so delay=600000000")
    paused = begin_login(pooler, USER, "wrong")
    assert pooler.serves() and pooler.serves()
    assert not paused.has_input()


def test_hung_module_stalls_no_established_client(start_with_pam, cleanup):
    directory = make_directory(cleanup)
    script = write_file(directory / "hang", f"touch {directory}/begun; while [ -e $0 ]; do sleep 0.02; done")
    pooler = start_with_pam("auth [success=1 default=ignore] pam_succeed_if.so quiet user != by_md5",
                            f"auth required pam_exec.so /bin/sh {script}")
    established = pooler.connect()
    stuck = begin_login(pooler, "by_md5", password_of("by_md5"))
    wait_until((directory / "begun").exists)
    begin_login(pooler, USER, "leaves").vanish(reset=True)
    assert established.works() and not stuck.has_input()
    script.unlink()
    assert stuck.finish_login("by_md5").works()
