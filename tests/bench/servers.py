"""Three servers of a peer on loopback, from the packages that tests/bench/run has unpacked."""

import contextlib
import os
import subprocess
from pathlib import Path
from typing import Callable, Iterator, Optional, Sequence, TypeVar

from ports import PortBlock
from programs import ROOT, tethered, wait_until
from rig import TMPFS, scratch

UNPACKED = ROOT / "build" / "peers"
THREE = range(3)

PLAIN = {"PATH": os.environ["PATH"]}
# Go then collects garbage a quarter as often.
TUNED = {**PLAIN, "GOGC": "400"}

T = TypeVar("T")


class Servers:
    def __init__(self, folder: Path, ports: PortBlock) -> None:
        self.folder = folder
        self.port = ports.member_port  # for clients; the next one is for the other servers
        self.processes: dict[int, "subprocess.Popen[bytes]"] = {}

    def start(self, index: int, program: str, arguments: Sequence[object],
              tuned: bool = True) -> None:
        with (self.folder / f"{index}.log").open("ab") as log:
            self.processes[index] = subprocess.Popen(
                tethered([UNPACKED / program, *arguments]), stdin=subprocess.DEVNULL, stdout=log,
                stderr=log, cwd=self.folder, env=TUNED if tuned else PLAIN)

    def wait(self, condition: Callable[[], Optional[T]], what: str) -> T:
        """A server that does not listen yet only makes the condition false."""

        def attempt() -> Optional[T]:
            for index, process in self.processes.items():
                assert process.poll() is None, (
                    f"server {index} ended:\n{(self.folder / f'{index}.log').read_text()[-2000:]}")
            with contextlib.suppress(OSError):
                return condition()
            return None

        return wait_until(attempt, what)

    def close(self) -> None:
        for process in self.processes.values():
            process.kill()
            process.wait()


@contextlib.contextmanager
def open_servers(parent: Path = TMPFS) -> Iterator[Servers]:
    with scratch(parent) as folder, contextlib.closing(PortBlock()) as ports:
        with contextlib.closing(Servers(folder, ports)) as servers:
            yield servers
