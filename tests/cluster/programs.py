"""The programs under test, and waiting for what they do."""

import os
import re
import shlex
import subprocess
import threading
import time
from pathlib import Path
from typing import Any, Callable, Optional, Sequence, TypeVar

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BATON_BUILD", ROOT / "build" / "release")).resolve()
BATOND = BUILD / "batond"
BATON = BUILD / "baton"

# Seconds. Only a failing test waits this long, so it allows for a busy machine and sanitizers.
PATIENCE = 30.0

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL|SUMMARY): \w+Sanitizer|: runtime error: ")

T = TypeVar("T")


def build_setting(name: str) -> list[str]:
    found = re.search(rf"^{name} =(.*)$", (BUILD / "Makefile").read_text(), re.MULTILINE)
    assert found
    return shlex.split(found[1])


def wait_until(
    condition: Callable[[], Optional[T]], what: str, timeout: float = PATIENCE, pause: float = 0.002
) -> T:
    """Calls `condition` until it gives something true, and returns that.

    For a value that may be 0, such as a member's index, return it inside a tuple or list.
    """
    deadline = time.monotonic() + timeout
    while True:
        late = time.monotonic() > deadline
        value = condition()
        if value:
            return value
        assert not late, f"waited {timeout:g} s for {what}"
        time.sleep(pause)
        pause = max(pause, min(2 * pause, 0.05))


def tethered(command: Sequence[object]) -> list[str]:
    """The command, made to die with the test run even if that is killed. Its pid is its own."""
    words = [str(word) for word in command]
    # The kernel ties the signal to the parent thread, and another thread may end early.
    if threading.current_thread() is not threading.main_thread():
        return words
    return ["setpriv", "--pdeathsig", "KILL", *words]


def run(
    *command: object, status: Optional[int] = 0, timeout: float = 2 * PATIENCE, **options: Any
) -> "subprocess.CompletedProcess[Any]":
    """Runs a command to its end, capturing its output.

    Fails on a sanitizer report, and on an exit status other than `status` unless that is None.
    `options` go to subprocess.run. Input and output are text, unless `text=False` is given or
    `input` is bytes.
    """
    options.setdefault("text", not isinstance(options.get("input"), bytes))
    options.setdefault("stdout", subprocess.PIPE)
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    result = subprocess.run(tethered(command), stderr=subprocess.PIPE, timeout=timeout, **options)
    errors = result.stderr if options["text"] else result.stderr.decode(errors="replace")
    shown = " ".join(map(str, command))[:500]
    assert not SANITIZER_REPORT.search(errors), f"{shown}:\n{errors}"
    assert status in (None, result.returncode), (
        f"{shown}: exit status {result.returncode}, not {status}:\n{errors}"
    )
    return result


def exported_symbols() -> set[str]:
    """libbaton's, each with its version, as in baton_open@BATON_1."""
    listing = run("nm", "--dynamic", "--defined-only", BUILD / ".libs" / "libbaton.so").stdout
    rows = (line.split() for line in listing.splitlines())
    return {name.replace("@@", "@") for _, kind, name in rows if kind != "A"}
