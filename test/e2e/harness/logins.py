"""What the tests of the login methods have in common."""

import os

import pytest

from . import wire
from .passwords import Scram, scram_attributes
from .system import write_file

SCRAM = "scram-sha-256"


def assert_refused(error, method, user):
    """With PostgreSQL's words for a login that `method` did not accept."""
    assert (error.sqlstate, error.message) == ("28000", f'{method} authentication failed for user "{user}"')


def assert_wrong_password(error, user):
    assert (error.sqlstate, error.message) == ("28P01", f'password authentication failed for user "{user}"')


def failed_exchange(pooler, user, password="wrong", database=None, host=None):
    """All that a refused client can see, less its own name and the random parts. The error comes last."""
    client = pooler.open(host)
    with pytest.raises(wire.ServerError) as refusal:
        client.login(user, password, database=database or pooler.dbname)
    error = {code: text.replace(user, "NAME") for code, text in refusal.value.fields.items()}
    return [*((item.kind, item.body[:4], len(item.body)) for item in client.greeting[:-1]), error]


def begin_login(pooler, user, password, host=None, **parameters):
    """A client that has sent its cleartext password, and has yet to `finish_login`."""
    client = pooler.open(host)
    client.exchange(wire.startup({"user": user, "database": pooler.dbname, **parameters}), until="R")
    client.send(wire.message("p", wire.cstring(password)))
    return client


def scram_offer(pooler, user):
    """The salt and the iteration count that the user is challenged with."""
    client = pooler.open()
    client.exchange(wire.startup({"user": user, "database": pooler.dbname}), until="R")
    first = wire.cstring("SCRAM-SHA-256") + wire.sized(Scram("").first)
    (challenge,) = client.exchange(wire.message("p", first), until="R")
    attributes = scram_attributes(challenge.body[4:].decode())
    return attributes["s"], attributes["i"]


def with_rules(pooler, *rules, maps=None):
    """Writes an HBA file and, given `maps`, an ident file. The pooler is not reloaded."""
    def write(name, lines):
        return lines and write_file(pooler.directory / name, "\n".join(lines) + "\n")

    return pooler.configure(auth_type="hba", auth_hba_file=write("hba.conf", rules),
                            auth_ident_file=write("ident.conf", maps))


def assert_keeps_secrets(pooler, *secrets, **login):
    """Neither the log nor the console has any of them, nor a password of the standard kind."""
    with pooler.console(**login) as console:
        subjects = ["CONFIG", "DATABASES", "USERS", "POOLS", "CLIENTS", "SERVERS", "SOCKETS"]
        shown = str([console.query(f"SHOW {subject}").records for subject in subjects])
    for secret in ["Sesame", *secrets]:
        assert secret not in shown and secret not in pooler.log


def preloading(library):
    """The environment of a pooler that has one of the cwrap libraries in front of the system's."""
    return {
        "LD_PRELOAD": library,
        # The sanitizers allow neither deep binding nor, by default, a library in front of theirs.
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
        **{f"{name}_WRAPPER_DISABLE_DEEPBIND": "1" for name in ["PAM", "RESOLV", "UID"]},
    }
