"""A throwaway OpenLDAP server, and a listener that stands for one that hangs."""

import os
import shutil
import socket
import subprocess
import threading
from base64 import b64encode
from contextlib import suppress

from .certificates import Authority
from .system import (AS_ACCOUNT, LOOPBACK, environment, is_listening, make_directory, reserve_port,
                     run_as_account, write_file)
from .waiting import PATIENCE, wait_until

BASE = "dc=carpool,dc=test"
PEOPLE = f"ou=people,{BASE}"
READER, READER_PASSWORD = f"cn=reader,{BASE}", "reader-Sesame"

# Like Active Directory, it reports success for a bind with a name and no password.
CONFIGURATION = f"""
include {{schemas}}/core.schema
include {{schemas}}/cosine.schema
allow bind_anon_dn
TLSCertificateFile {{identity.cert_file}}
TLSCertificateKeyFile {{identity.key_file}}
database ldif
suffix "{BASE}"
directory {{data}}
access to attrs=userPassword by anonymous auth
access to dn.subtree="ou=hidden,{BASE}" by dn.exact="{READER}" read by anonymous auth
access to * by * read
"""


def _program(name):
    return shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")


def unit(name):
    return f"ou={name},{BASE}", {"objectClass": ["organizationalUnit"], "ou": [name]}


def person(name, password, parent=PEOPLE, **attributes):
    escaped = "".join(f"\\{byte:02x}" for byte in name.encode())
    return f"uid={escaped},{parent}", {"objectClass": ["account", "simpleSecurityObject"], "uid": [name],
                                       "userPassword": [password], **attributes}


def _ldif(dn, attributes):
    pairs = [("dn", dn), *((name, value) for name, values in attributes.items() for value in values)]
    return "".join(f"{name}:: {b64encode(value.encode()).decode()}\n" for name, value in pairs)


class Directory:
    """Serves `entries` on `port`, with StartTLS, and on `tls_port`, until the ExitStack `owner` closes."""

    def __init__(self, owner, entries):
        self.authority = Authority(owner)
        self.port, self.tls_port = reserve_port(owner), reserve_port(owner)
        home = make_directory(owner)
        self.log_path = home / "log"
        text = CONFIGURATION.format(schemas="/etc/ldap/schema", data=make_directory(owner),
                                    identity=self.authority.issue(LOOPBACK, LOOPBACK))
        configuration = write_file(home / "slapd.conf", text)
        fixed = [(BASE, {"objectClass": ["domain"], "dc": ["carpool"]}), unit("people"), unit("hidden"),
                 (READER, {"objectClass": ["device", "simpleSecurityObject"], "cn": ["reader"],
                           "userPassword": [READER_PASSWORD]})]
        loaded = run_as_account(_program("slapadd"), "-f", configuration,
                                input="\n".join(_ldif(*entry) for entry in [*fixed, *entries]))
        assert loaded.returncode == 0, loaded.stderr
        addresses = f"ldap://{LOOPBACK}:{self.port} ldaps://{LOOPBACK}:{self.tls_port}"
        command = [_program("slapd"), "-f", configuration, "-h", addresses, "-d", "stats"]
        with self.log_path.open("w") as log:
            process = subprocess.Popen(command, cwd="/", env=environment(), stdout=log, stderr=log,
                                       **AS_ACCOUNT)
        owner.callback(process.wait, PATIENCE)
        owner.callback(process.kill)

        def is_up():
            assert process.poll() is None, self.log
            return is_listening(LOOPBACK, self.port) and is_listening(LOOPBACK, self.tls_port)

        wait_until(is_up, "slapd to start")

    @property
    def log(self):
        """Has a line for each operation."""
        return self.log_path.read_text(errors="replace")


class SilentServer:
    """Answers each connection's first bytes with `reply`, and then says nothing more."""

    def __init__(self, owner, reply=b""):
        self.port = reserve_port(owner)
        self.connections = []
        self._reply = reply
        self._listener = socket.create_server((LOOPBACK, self.port))
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()
        owner.callback(self.stop)

    def _accept(self):
        with suppress(OSError):
            while True:
                connection = self._listener.accept()[0]
                self.connections.append(connection)
                if self._reply and connection.recv(4096):
                    connection.sendall(self._reply)

    def stop(self):
        with self._listener, suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        for connection in self.connections:
            connection.close()
