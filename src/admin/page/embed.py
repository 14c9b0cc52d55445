"""Usage: embed.py HEADER FILE...  Writes a C array for each file, named like it: index_html for index.html."""

import sys
from pathlib import Path

header, *files = map(Path, sys.argv[1:])
header.write_text("".join(
    f"static const unsigned char {file.name.replace('.', '_')}[] = {{{','.join(map(str, file.read_bytes()))}}};\n"
    for file in files))
