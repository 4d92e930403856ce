"""Replicas of applications' machines, as processes that a test talks to line by line."""

import contextlib
import select
import subprocess
from pathlib import Path
from typing import Any, NamedTuple, Optional, Sequence

from applications import environment
from programs import BUILD, PATIENCE, tethered
from scratch import Cluster

MIB = 1 << 20
EXAMPLE = BUILD / "examples" / "kv"


class Talker(contextlib.AbstractContextManager["Talker"]):
    """Leaving it closes its input, after which it must exit with 0, unless it has ended."""

    def __init__(self, cluster: Cluster, command: Sequence[object]) -> None:
        self.process = subprocess.Popen(tethered(command), env=environment(cluster), bufsize=0,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._unread = b""

    def tell(self, line: str) -> None:
        assert self.process.stdin
        self.process.stdin.write(f"{line}\n".encode())

    def hear(self) -> str:
        output = self.process.stdout
        assert output
        while b"\n" not in self._unread:
            assert select.select([output], [], [], PATIENCE)[0], "it does not answer"
            more = output.read(1 << 16)
            assert more, f"it exited with {self.process.wait()}"
            self._unread += more
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode()

    def ask(self, line: str) -> str:
        self.tell(line)
        return self.hear()

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()

    def close(self) -> None:
        if self.process.returncode is None:
            self.process.communicate(timeout=PATIENCE)
            assert self.process.returncode == 0

    def __exit__(self, failure: Any, *_: Any) -> None:
        try:
            if failure is None:
                self.close()
        finally:
            if self.process.returncode is None:
                self.kill()


class Report(NamedTuple):
    code: str
    message: str
    trouble: str
    state: tuple[int, int]  # how many entries it has applied, and their hash
    applied: int
    saved: int
    restored: int
    wakeups: int
    results: list[int]


class Replica(Talker):
    """Runs machine_user.c. Its first report is that of its opening."""

    def __init__(self, program: Path, cluster: Cluster, name: str, *words: str, ballast: int = 0,
                 fault: str = "none") -> None:
        super().__init__(cluster, [program, name, ballast, fault, *words])

    def report(self, code: Optional[str] = "done") -> Report:
        given, message, trouble, numbers, results = self.hear().split("\t")
        assert code in (None, given), message
        count, digest, applied, saved, restored, wakeups = map(int, numbers.split())
        return Report(given, message, trouble, (count, digest), applied, saved, restored, wakeups,
                      [int(result) for result in results.split()])

    def __call__(self, *words: object, code: Optional[str] = "done") -> Report:
        self.tell(" ".join(map(str, words)))
        return self.report(code)


def listed(cluster: Cluster) -> dict[str, Any]:
    machines = cluster.baton_json(f"--timeout={PATIENCE:g}s", "machine", "list")["machines"]
    return {machine["name"]: machine for machine in machines}
