"""Telling where a pooler sends a client's statements."""

from .waiting import wait_until

# A read like any other, whose value names the node that has run it.
NODE = "current_setting('cluster_name')"
WHERE = f"SELECT {NODE}"
PRIMARY = "node0"


def sleep_on(node):
    """A read that takes for ever on this node, and no time on any other."""
    return f"SELECT {NODE} FROM pg_sleep(CASE {NODE} WHEN '{node}' THEN 600 ELSE 0 END)"


def offloaded(ask, primary=PRIMARY):
    """Repeats `ask` until the first value of its reply names a replica, and returns that reply.

    A statement stays on the primary until it is proven a read, and whenever the replicas are slow to follow.
    """
    def attempt():
        reply = ask().check()
        return reply if reply.rows[0][0] != primary else None

    return wait_until(attempt, "a read to reach a replica")


def offload(client, sql=WHERE, primary=PRIMARY):
    """The row that `sql` gives once it runs on a replica."""
    return offloaded(lambda: client.attempt(sql), primary).rows[0]


def begin_on_replica(client, begin="BEGIN READ ONLY"):
    """Leaves the client in a transaction on a replica, after one read. Returns the replica's name."""
    def attempt():
        node = client.query(begin, WHERE).value
        if node == PRIMARY:
            client.query("COMMIT")
        return node if node != PRIMARY else None

    return wait_until(attempt, "a transaction to reach a replica")


def await_roles(pooler, *roles):
    """Until SHOW HOSTS has these, in the order of the entry."""
    wait_until(lambda: tuple(row["role"] for row in pooler.show("HOSTS")) == roles, f"the roles {roles}")
