"""Certificate authorities, what they issue, and the settings and clients that put it to use."""

import ipaddress
import itertools
import ssl
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from .endpoint import USER, password_of
from .system import LOOPBACK, make_directory, run_as_account, write_file

PEM = serialization.Encoding.PEM
SHA256 = hashes.SHA256()


def key_text(key, password=None):
    lock = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    return key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, lock).decode()


def _subject(common_name):
    parts = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, "pgcarpool tests")]
    return x509.Name(parts + ([x509.NameAttribute(NameOID.COMMON_NAME, common_name)] if common_name else []))


def _alternative(name):
    if not isinstance(name, str):
        return name
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


@dataclass
class Identity:
    certificate: x509.Certificate
    key: object
    cert_file: Path  # followed by the intermediate authorities
    key_file: Path

    @property
    def der(self):
        return self.certificate.public_bytes(serialization.Encoding.DER)

    def for_clients(self, sslmode="require"):
        """The settings of a pooler that shows this to its clients."""
        return {"client_tls_sslmode": sslmode, "client_tls_cert_file": self.cert_file,
                "client_tls_key_file": self.key_file}

    def for_servers(self):
        """The settings of a pooler that shows this to its servers."""
        return {"server_tls_cert_file": self.cert_file, "server_tls_key_file": self.key_file}

    def for_postgres(self):
        return {"ssl": "on", "ssl_cert_file": self.cert_file, "ssl_key_file": self.key_file}


class Authority:
    """Its certificate is in `ca_file`. Its files go when the ExitStack `owner` closes."""

    def __init__(self, owner, name="test root", parent=None):
        self.directory = make_directory(owner)
        self.subject, self.key = _subject(name), ec.generate_private_key(ec.SECP256R1())
        own = (parent or self)._sign(self.subject, self.key, [x509.BasicConstraints(True, None)])
        self.ca_file = write_file(self.directory / "ca.crt", own.public_bytes(PEM).decode())
        self._chain = self.ca_file.read_text() + parent._chain if parent else ""
        self._numbers = itertools.count(1)

    def _sign(self, subject, key, extensions, days=2, digest=SHA256):
        now = datetime.now(timezone.utc)
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(self.subject, subject, key.public_key(), serial)
        builder = builder.not_valid_before(now - timedelta(2)).not_valid_after(now + timedelta(days))
        for extension in extensions:
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        return builder.sign(self.key, digest)

    def issue(self, common_name=LOOPBACK, *alternatives, key=None, **options):
        """`alternatives` are DNS names or addresses. `days=-1` gives one that has expired."""
        key = key or ec.generate_private_key(ec.SECP256R1())
        names = [x509.SubjectAlternativeName(map(_alternative, alternatives))] if alternatives else []
        certificate = self._sign(_subject(common_name), key, names, **options)
        stem = self.directory / str(next(self._numbers))
        chain = certificate.public_bytes(PEM).decode() + self._chain
        return Identity(certificate, key, write_file(stem.with_suffix(".crt"), chain),
                        write_file(stem.with_suffix(".key"), key_text(key)))

    def context(self, identity=None, alpn=None, newest=None):
        """For a client that trusts this authority, whatever the name, and shows `identity`."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.load_verify_locations(self.ca_file)
        if identity:
            context.load_cert_chain(identity.cert_file, identity.key_file)
        if alpn:
            context.set_alpn_protocols(alpn)
        if newest:
            context.maximum_version = newest
        return context


def psql(programs, endpoint, sql="SELECT 'alive'", user=USER, **options):
    """What psql prints, on either stream. `options` are libpq's."""
    target = {"host": endpoint.host, "port": endpoint.port, "dbname": endpoint.dbname, "user": user,
              "password": password_of(user), **options}
    conninfo = " ".join(f"{key}='{value}'" for key, value in target.items())
    # The home directory is where libpq looks for certificates.
    result = run_as_account("env", "HOME=/nonexistent", programs / "psql", "-XAtw", "-c", sql, conninfo)
    return (result.stdout + result.stderr).strip()
