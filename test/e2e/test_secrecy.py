"""No secret reaches the log, the console, the web page or metrics, by whatever way it came."""

import re

import pytest

from harness.endpoint import USER
from harness.pooler import WATCHER
from harness.system import write_file

SECRET = "Xanadu"
FAULTY_ENTRIES = [
    "password='Xanadu", "password=two Xanadu", "password='it's Xanadu'", "password=Xanadu port=none",
    "password Xanadu", "password=a=Xanadu b", "pasword=Xanadu", "postgres://me:Xanadu@there/db",
    "password=Xanadu password=Xanadu2",
]
FAULTY_USERS = ['"me" "Xanadu', '"me" Xanadu', 'me Xanadu', '"me "Xanadu"', '"me" "two"Xanadu"',
                '"me:Xanadu"']
FAULTY_LDAP = ["ldapbindpasswd=Xanadu", 'ldapserver=a ldapbindpasswd="Xanadu', "ldapbindpasswd=two Xanadu",
               "ldapurl=ldap://me:Xanadu@there/ ldapport=none"]


def everything_shown(pooler, web):
    with pooler.console() as console:
        usage = bytes(console.query("SHOW HELP")[0]).decode(errors="replace")
        lines = re.findall(r"SHOW ([A-Z_|]+)", usage)
        subjects = {subject for line in lines for subject in line.split("|")}
        assert len(subjects) > 20
        shown = [bytes(each) for subject in subjects for each in console.attempt(f"SHOW {subject}")]
    return str([shown, web.get("/metrics"), web.panels(web.log_in()), pooler.log])


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_secrets_in_use_stay_out_of_sight(start_pooler, web, log_format):
    pooler = start_pooler(auth_type="plain", verbose=2, log_format=log_format, http_listen=web.listen,
                          secrets={USER: SECRET},
                          databases={"forced": {"user": "by_md5", "password": SECRET}},
                          auth_ldap_options=f"ldapserver=a ldapbasedn=b ldapbinddn=c ldapbindpasswd={SECRET}",
                          server_login_retry=600, client_login_timeout=2)
    client = pooler.connect(password=SECRET)
    pooler.refusal(password=SECRET + "?")
    web.try_login(WATCHER, SECRET)
    assert not pooler.serves(password=SECRET, database="forced")
    client.query("BEGIN")
    client.query(f"ALTER ROLE {USER} PASSWORD '{SECRET}'")
    client.query(f"DO $$BEGIN PERFORM '{SECRET}'; END$$")
    client.prepare("kept", f"SELECT E'{SECRET}', $1::text")
    client.run("kept", SECRET)
    with pooler.console() as console:
        for value in FAULTY_LDAP:
            assert SECRET not in str(console.attempt(f"SET auth_ldap_options = '{value}'").error.fields)
        console.attempt(f"SET auth_ldap_options 'ldapbindpasswd={SECRET}")
    assert SECRET not in everything_shown(pooler, web)


def test_messages_about_faulty_files_quote_no_secret(new_pooler):
    pooler = new_pooler(auth_type="hba", auth_hba_file="hba.conf")
    entries = [f"faulty{number} = {text}\n" for number, text in enumerate(FAULTY_ENTRIES)]
    strays = ["password=Xanadu\n", "host=a password Xanadu\n", "  user=me password=Xanadu\n", "Xanadu\n"]
    write_file(pooler.ini_path, pooler.ini_text().replace("[users]", "".join(entries + strays) + "[users]"))
    write_file(pooler.auth_path, "\n".join(FAULTY_USERS))
    write_file(pooler.directory / "hba.conf",
               "".join(f"host all all all ldap {each}\n" for each in FAULTY_LDAP))
    report = pooler.run("--check", pooler.ini_path).stdout
    assert all(name in report for name in ["pgbouncer.ini:", "userlist.txt:", "hba.conf:"])
    assert [line for line in report.splitlines() if SECRET in line] == []
