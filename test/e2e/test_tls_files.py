"""The files and settings of TLS: what is refused, and reloads."""

import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519

from harness.certificates import Authority, key_text
from harness.endpoint import USER, password_of
from harness.system import write_file


@pytest.fixture
def ca(cleanup):
    return Authority(cleanup)


def shown_certificate(pooler):
    with pooler.connect() as client:
        return client.socket.getpeercert(binary_form=True)


def start_failure(pooler):
    result = pooler.run(pooler.ini_path)
    assert result.returncode == 1, result.stdout
    return result.stdout


@pytest.mark.parametrize("side", ["client", "server"])
def test_unusable_settings_are_named(new_pooler, ca, side):
    identity = ca.issue()

    def file(name, text):
        return write_file(ca.directory / name, text)

    good = {"tls_sslmode": "verify-full", "tls_ca_file": ca.ca_file, "tls_cert_file": identity.cert_file,
            "tls_key_file": identity.key_file}
    junk = file("junk", "hello\n")
    cases = [
        ("tls_cert_file", "/nonexistent", "No such file"),
        ("tls_cert_file", junk, "failed to load the certificate"),
        ("tls_cert_file", None, "must be set"),
        ("tls_key_file", "/nonexistent", "No such file"),
        ("tls_key_file", junk, "no key in PEM format"),
        ("tls_key_file", None, "must be set"),
        ("tls_key_file", ca.issue().key_file, "mismatch"),
        ("tls_key_file", file("other", key_text(ed25519.Ed25519PrivateKey.generate())), "does not match"),
        ("tls_key_file", file("locked", key_text(identity.key, b"Sesame")), "it is encrypted"),
        ("tls_ca_file", "/nonexistent", "No such file"),
        ("tls_ca_file", junk, "no certificate"),
        ("tls_protocols", "legacy", "unknown protocol"),
        ("tls_protocols", "tlsv1.3,!tlsv1.3", "no protocol is left"),
        ("tls_ciphers", "ROT13", "no cipher match"),
        ("tls13_ciphers", "ROT13", "failed to set the TLSv1.3 cipher suites"),
    ]
    if side == "client":
        cases += [("tls_dheparams", "legacy", "use auto or none"),
                  ("tls_ecdhcurve", "wiggly", "unknown curve"), ("tls_ca_file", None, "verify-full")]
    for setting, value, cause in cases:
        settings = {f"{side}_{name}": each for name, each in {**good, setting: value}.items()}
        output = start_failure(new_pooler(**settings))
        assert f"{side}_{setting}" in output and str(value or "") in output and cause in output, output


def test_files_as_windows_saves_them(start_pooler, ca):
    identity = ca.issue()
    context = ca.context(identity)
    for path in [ca.ca_file, identity.cert_file, identity.key_file]:
        write_file(path, "\ufeff" + path.read_text().replace("\n", "\r\n"))
    pooler = start_pooler(**identity.for_clients("verify-full"), client_tls_ca_file=ca.ca_file)
    assert pooler.serves(tls=context)


def test_reload_changes_the_certificate_and_drops_nobody(start_pooler, ca):
    first, second = ca.issue(), ca.issue()
    pooler = start_pooler(**first.for_clients(), auth_type="scram-sha-256")
    pooler.tls = ca.context()
    client, logging_in = pooler.connect(), pooler.open()
    backend = client.begin()
    write_file(first.cert_file, second.cert_file.read_text())
    write_file(first.key_file, second.key_file.read_text())
    assert shown_certificate(pooler) == first.der
    pooler.reload()
    assert shown_certificate(pooler) == second.der
    assert client.backend_pid() == backend
    client.query("COMMIT")
    assert logging_in.login(USER, password_of(USER), database=pooler.dbname).backend_pid() == backend


def test_bad_reload_keeps_the_old_certificate(start_pooler, ca):
    first = ca.issue()
    pooler = start_pooler(**first.for_clients())
    pooler.tls = ca.context()
    write_file(first.cert_file, ca.issue().cert_file.read_text())
    assert pooler.console().sqlstate("RELOAD") == "F0000"
    assert shown_certificate(pooler) == first.der
    pooler.await_log("TLS configuration could not be reloaded, keeping old configuration")


def test_reload_turns_tls_on_and_off(pooler, ca):
    pooler.reload(**ca.issue().for_clients())
    client = pooler.connect(tls=ca.context())
    assert not pooler.serves()
    pooler.reload(client_tls_sslmode="disable")
    assert client.works() and pooler.serves()


def test_set(start_pooler, ca):
    pooler = start_pooler(**ca.issue().for_clients())
    pooler.tls = ca.context()
    pooler.admin("SET client_tls_protocols = 'tlsv1.2'")
    with pooler.connect() as client:
        assert client.socket.version() == "TLSv1.2"
    reply = pooler.console().attempt("SET client_tls_cert_file = '/nonexistent'")
    assert "TLS settings could not be applied, still using old configuration" in reply.notices
    assert pooler.serves()


@pytest.mark.parametrize("setting", ["ca_file", "cert_file", "key_file"])
def test_pem_files_as_people_save_them(new_pooler, ca, setting):
    identity = ca.issue()
    files = {"ca_file": ca.ca_file, "cert_file": identity.cert_file, "key_file": identity.key_file}
    text, saved = files[setting].read_text(), ca.directory / "saved"
    pooler = new_pooler(client_tls_sslmode="verify-full",
                        **{f"client_tls_{name}": path for name, path in {**files, setting: saved}.items()})

    def check(contents):
        saved.write_bytes(contents)
        return pooler.run("--check", pooler.ini_path)

    assert check(text.replace("\n", " \r\n").rstrip().encode("utf-8-sig")).returncode == 0
    for contents in text.encode("utf-16"), text.replace("\n", " ").encode(), (text.rstrip() + text).encode():
        result = check(contents)
        assert result.returncode == 1 and f"client_tls_{setting}" in result.stdout, result.stdout
        assert "save it as PEM text in UTF-8" in result.stdout
