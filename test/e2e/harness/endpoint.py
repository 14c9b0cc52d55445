"""What a database and a pooler in front of it have in common."""

import socket
from urllib.parse import quote

from .client import Client
from .wire import ServerError

SUPERUSER = "postgres"
USER = "rider"  # an ordinary role that owns each test's database
GROUP = "auditor"  # cannot log in; USER is a member
OTHER_USERS = ["ant", "moth", "wasp"]  # may do what USER may
# The server trusts every role but these, which it asks for a password by the method given.
PASSWORD_USERS = {"by_plain": "password", "by_md5": "md5", "by_scram": "scram-sha-256"}


def password_of(user):
    return f"{user}-Sesame"


class Endpoint:
    """Has `host`, `port`, `dbname`, and the `database` that it leads to."""

    tls = None  # an SSLContext for every client that comes over TCP, unless it says `tls=False`

    def open(self, host=None, tls=None):
        """A client that has sent nothing yet, but for the handshake under the SSLContext `tls`."""
        client = Client(host or self.host, self.port)
        if tls is None and client.socket.family != socket.AF_UNIX:
            tls = self.tls
        return client.start_tls(tls) if tls else client

    def connect(self, user=USER, password=None, host=None, tls=None, **parameters):
        """A client that has logged in. `parameters` go in the startup packet.

        It vanishes as soon as nothing refers to it.
        """
        password = password_of(user) if password is None else password
        return self.open(host, tls).login(user, password, **{"database": self.dbname, **parameters})

    def clients(self, count, **login):
        return [self.connect(**login) for _ in range(count)]

    def refusal(self, *arguments, **login):
        """The error of a login that must fail."""
        try:
            self.connect(*arguments, **login).close()
        except ServerError as error:
            assert error.severity == "FATAL", error
            return error
        raise AssertionError("the login succeeded")

    def serves(self, *arguments, **login):
        """Whether a new client can log in and run a query."""
        try:
            with self.connect(*arguments, **login) as client:
                return client.works()
        except ServerError:
            return False

    def url(self, user=USER, password=None):
        """For libpq and other drivers."""
        password = password_of(user) if password is None else password
        credentials = user + (":" + quote(password, safe="") if password else "")
        return f"postgresql://{credentials}@{self.host}:{self.port}/{self.dbname}"
