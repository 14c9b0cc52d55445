"""Usage: embed.py HEADER FILE...

Writes a C array for each file, named like it: index_html for index.html.
"""

import sys
from pathlib import Path


def array_for(file: Path) -> str:
    numbers = ",".join(map(str, file.read_bytes()))
    return f"static const unsigned char {file.name.replace('.', '_')}[] = {{{numbers}}};\n"


header, *files = map(Path, sys.argv[1:])
arrays = "".join(map(array_for, files))
# This runs at every `meson setup`, and a newer header would have the whole program linked again.
if not header.exists() or header.read_text() != arrays:
    header.write_text(arrays)
