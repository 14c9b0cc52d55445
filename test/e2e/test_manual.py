"""The manual's configurations load, its links lead somewhere, and the messages that it quotes exist."""

import re

import pytest

from harness.certificates import Authority
from harness.system import CHECKOUT, write_file

PAGES = sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)
STRING = re.compile(r'"((?:[^"\\\n]|\\.)*)"')
CONVERSION = re.compile(r"%[-.*\d]*[lz]*[sdux]")
# The files that a page's ini block may name, by the language of the blocks that give their contents.
SIDE_FILES = {"hba": "pg_hba.conf", "ident": "pg_ident.conf", "userlist": "userlist.txt"}


def prose_of(page):
    return BLOCK.sub("", page.read_text())


def links_of(page):
    """Pairs of a path and an anchor, which may be empty."""
    targets = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def configurations_of(page):
    blocks = BLOCK.findall(page.read_text())
    return [(kind, text) for kind, text in blocks if kind == "ini" or text.startswith("settings:")]


def test_every_link_leads_to_a_file_and_a_heading():
    assert not [f"{page.name}: {path.name}#{anchor}" for page in PAGES for path, anchor in links_of(page)
                if not path.exists() or (anchor and anchor not in anchors_of(path))]


def test_readme_lists_every_page():
    readme = CHECKOUT / "README.md"
    assert set(PAGES) - {path for path, _ in links_of(readme)} == {readme}


@pytest.mark.parametrize("page", list(filter(configurations_of, PAGES)), ids=lambda page: page.stem)
def test_configurations_load(page, new_pooler, cleanup):
    pooler, authority = new_pooler(), Authority(cleanup)
    identity = authority.issue("pooler")
    files = dict.fromkeys([*SIDE_FILES.values(), "local.ini", "banned.txt"], "")
    files |= {SIDE_FILES[kind]: text for kind, text in BLOCK.findall(page.read_text()) if kind in SIDE_FILES}
    files |= {"server.crt": identity.cert_file.read_text(), "server.key": identity.key_file.read_text(),
              "database-ca.crt": authority.ca_file.read_text()}
    for name, text in files.items():
        write_file(pooler.directory / name, text)
    for kind, text in configurations_of(page):
        # Most blocks are excerpts, which may lack the one section that is required.
        whole = text.replace("/etc/pgcarpool/", "") + ("[pgbouncer]\n" if kind == "ini" else "")
        result = pooler.run("--check", write_file(pooler.directory / f"block.{kind}", whole))
        assert result.returncode == 0, text + result.stdout


def strings_of_the_program():
    source = "".join(path.read_text() for path in CHECKOUT.glob("src/**/*.[ch]"))
    joined = re.sub(r'"\s*\n\s*"', "", source.replace("'\"'", ""))
    return {text.replace('\\"', '"') for text in STRING.findall(joined)}


def quoted_messages(page):
    """From the first column of each table that has messages there."""
    tables = re.findall(r"^\| Message \|.*\n((?:\|.*\n)+)", page.read_text(), re.M)
    return [message for row in "".join(tables).splitlines()
            for message in re.findall("`(.+?)`", row.split("|")[1])]


def test_quoted_messages_are_in_the_source():
    strings = strings_of_the_program()
    everything = "\n".join(strings)

    def exists(message):
        """Some messages are put together from parts. A format of few words must not vouch for any."""
        pieces = [piece.strip(' :()"') for piece in message.split("…")]
        if all(piece in everything for piece in pieces):
            return True
        for text in strings:
            fixed = CONVERSION.split(text)
            if len("".join(fixed)) > 20 and re.fullmatch("(.+)".join(map(re.escape, fixed)), message):
                return True
        return False

    messages = [message for page in PAGES for message in quoted_messages(page)]
    assert len(messages) > 50 and not exists("no such … in the program")
    assert not [message for message in messages if not exists(message)]
