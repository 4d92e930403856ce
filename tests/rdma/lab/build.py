"""Finds the programs under test in the build folder."""

import os
from pathlib import Path

from .errors import Unavailable

CHECKOUT = Path(__file__).resolve().parents[3]
FOLDER = Path(os.environ.get("BATON_BUILD") or CHECKOUT / "build" / "release").resolve()


def built(name: str) -> Path:
    path = FOLDER / name
    if not path.is_file():
        raise Unavailable(f"{path} is not built: run scripts/test, or set BATON_BUILD")
    return path


def program(name: str) -> list[str]:
    """The words that start a program.

    A libtool wrapper is bypassed: it is slow in a guest, and may try to relink on a read-only
    file system.
    """
    path = built(name)
    with path.open("rb") as file:
        if file.read(2) != b"#!":
            return [str(path)]
    return ["env", f"LD_LIBRARY_PATH={FOLDER / '.libs'}", str(path.parent / ".libs" / path.name)]
