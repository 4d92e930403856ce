"""Checks that the protocol core cannot reach I/O, a clock or threads through its includes.

The daemon and the simulator can drive the same core only while that holds. Run from the root.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

CORE = ["election", "consensus", "member"]

# A list of what is allowed, so that a new system header has to be thought about.
PURE_HEADERS = {
    "assert.h", "inttypes.h", "limits.h", "stdalign.h", "stdarg.h", "stdatomic.h", "stdbool.h",
    "stddef.h", "stdint.h", "stdlib.h", "string.h", "xxhash.h",
}

INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


def offences(path: Path, seen: set[Path]) -> Iterator[str]:
    """Follows the project's own headers, so that none brings a system header in unseen."""
    if path in seen:
        return
    seen.add(path)
    for number, line in enumerate(path.read_text().splitlines(), 1):
        match = INCLUDE.match(line)
        if match is None or match[1] in PURE_HEADERS:
            continue
        if Path(match[1]).is_file():
            yield from (f"{path}:{number}: {rest}" for rest in offences(Path(match[1]), seen))
        else:
            yield f"{path}:{number}: the core must not include {match[1]}"


def main() -> int:
    seen: set[Path] = set()
    found = []
    for folder in CORE:
        sources = sorted(Path(folder).rglob("*.[ch]"))
        if not sources:
            found.append(f"{folder}: no sources here")
        for source in sources:
            found.extend(offences(source, seen))
    for offence in found:
        print(offence)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
