"""Getting replies into a pooler's result cache, and telling whether they come from there."""

from weakref import WeakKeyDictionary

from . import wire
from .waiting import wait_until

HINT = "/* pgcarpool: cache ttl=1h */ "

_consoles = WeakKeyDictionary()


def figure(pooler, column):
    """Of SHOW CACHE, for all databases together."""
    if pooler not in _consoles:
        _consoles[pooler] = pooler.console()
    return sum(int(row[column]) for row in _consoles[pooler].query("SHOW CACHE").records)


def as_request(request):
    return wire.query(request) if isinstance(request, str) else request


def warm(pooler, client, request):
    """Repeats the statement or request until the cache answers it, and returns that reply.

    Nothing is cached before the catalog has vouched for it.
    """
    def attempt():
        before = figure(pooler, "hits")
        reply = client.exchange(as_request(request)).check()
        return reply if figure(pooler, "hits") > before else None

    return wait_until(attempt, f"a hit for {request!r}")
