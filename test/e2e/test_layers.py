"""scripts/check-layers, on small source trees that each break one rule."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SOUND_TREE = {
    "include/util/list.h": "#include <stddef.h>",
    "include/util/log.h": "#include <syslog.h>",
    "include/wire/reader.h": '#include "util/list.h"',
    "include/net/stream.h": "#include <uv.h>",
    "include/proxy/client.h": '#include "net/stream.h"',
    "src/net/private.h": '#include "net/stream.h"',
    "src/proxy/query/link.h": '#include "proxy/client.h"',
    "src/proxy/query/relay.h": '#include "link.h"',
    "src/proxy/login/admit.c": '#include "query/relay.h"',
    "src/session/script.c": '#include <string.h>\n#include "wire/reader.h"',
}


def check(folder, changes):
    shutil.copy(ROOT / "meson.build", folder)
    for name, text in (SOUND_TREE | changes).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")
    command = [ROOT / "scripts/check-layers", folder]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    return result.returncode, result.stderr.splitlines()


def test_a_sound_tree_passes(tmp_path):
    assert check(tmp_path, {}) == (0, [])


@pytest.mark.parametrize("file, header, fault", [
    ("src/net/a.c", '"proxy/client.h"', "belongs to proxy, which comes after net in meson.build"),
    ("include/net/a.h", "<proxy/client.h>", "belongs to proxy, which comes after net in meson.build"),
    ("src/proxy/a.c", '"../net/private.h"', "is private to src/net"),
    ("src/proxy/a.c", '"net/private.h"', "is private to src/net"),
    ("include/proxy/a.h", '"query/link.h"', "is private to src/proxy"),
    ("src/sql/a.c", "<unistd.h>", "is not known to be free of I/O, as sql must be"),
    ("src/wire/a.c", '"util/log.h"', "is not known to be free of I/O, as wire must be"),
    ("include/cache/a.h", '"net/stream.h"', "is not known to be free of I/O, as cache must be"),
])
def test_a_forbidden_include_is_reported(tmp_path, file, header, fault):
    assert check(tmp_path, {file: f"\n#include {header}"}) == (1, [f"{file}:2: {header[1:-1]} {fault}"])


def test_a_cycle_of_headers_is_reported(tmp_path):
    status, [message] = check(tmp_path, {"src/proxy/query/link.h": '#include "relay.h"'})
    assert status == 1
    assert "src/proxy/query/link.h -> src/proxy/query/relay.h" in message


def test_a_file_outside_the_modules_is_reported(tmp_path):
    stray = "src/misc/a.c"
    assert check(tmp_path, {stray: ""}) == (1, [f"{stray}: is in no module that meson.build lists"])
