"""Other people's programs, running on three servers of etcd's API."""

import json
import os
import signal
import subprocess
from pathlib import Path
from typing import Any, Callable, Optional, TypeVar

from programs import run, tethered, wait_until
from trios import Trio

PATIENCE = 120

T = TypeVar("T")


class Guests:
    def __init__(self, trio: Trio, folder: Path) -> None:
        self.trio = trio
        self.folder = folder
        # None of the user's own settings, such as a proxy or a real cluster's address.
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "LC_ALL": "C.UTF-8"}
        self._processes: dict[str, "subprocess.Popen[bytes]"] = {}

    def start(self, name: str, *command: object) -> None:
        with (self.folder / f"{name}.log").open("ab") as log:
            self._processes[name] = subprocess.Popen(
                tethered(command), stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                cwd=self.folder, env=self.environment)

    def run(self, *command: object, **options: Any) -> "subprocess.CompletedProcess[Any]":
        return run(*command, cwd=self.folder, env=self.environment, **options)

    def kill(self, name: str) -> None:
        process = self._processes.pop(name)
        process.kill()
        process.wait()

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def wait(self, condition: Callable[[], Optional[T]], what: str) -> T:
        """Fails at once if a program ends by itself."""

        def checked() -> Optional[T]:
            for name, process in self._processes.items():
                assert process.poll() is None, f"{name} ended:\n{self.log(name)[-3000:]}"
            return condition()

        return wait_until(checked, what, PATIENCE, pause=0.2)

    def etcdctl(self, *arguments: object,
                status: Optional[int] = 0) -> "subprocess.CompletedProcess[Any]":
        return self.run("etcdctl", "--endpoints", ",".join(self.trio.endpoints()),
                        "--write-out=json", *arguments, status=status)

    def stored(self, key: str) -> dict[str, Any]:
        return dict(json.loads(self.etcdctl("get", key).stdout)["kvs"][0])

    def kill_members_in_turn(self, meanwhile: Callable[[], object]) -> None:
        """The leader first, and whoever leads next, until each has died once. So the one that a
        program is connected to dies too. Each stays dead until `meanwhile` returns."""
        spared = [0, 1, 2]
        while spared:
            leader = self.trio.leader()
            victim = leader if leader in spared else spared[0]
            spared.remove(victim)
            print(f"Killing member {victim}, {'the leader' if victim == leader else 'a follower'}")
            os.kill(self.trio.pid(victim), signal.SIGKILL)
            self.trio.reap(victim)
            meanwhile()
            self.trio.start(victim)
        self.trio.leader()

    def close(self) -> None:
        for name in list(self._processes):
            self.kill(name)
