"""Using the key store through `baton kv`."""

import json
import subprocess
from pathlib import Path
from typing import Any

from programs import PATIENCE
from scratch import Cluster

LONG = "--timeout=30s"


def kv(cluster: Cluster, *arguments: object, **options: Any) -> Any:
    return cluster.baton(LONG, "kv", *arguments, **options).stdout


def kv_json(cluster: Cluster, *arguments: object) -> list[Any]:
    return [json.loads(line) for line in kv(cluster, "--json", *arguments).splitlines()]


def kv_error(cluster: Cluster, *arguments: object, status: int = 1, **options: Any) -> Any:
    result = cluster.baton(LONG, "kv", *arguments, status=status, **options)
    assert not result.stdout
    return result.stderr


def put(cluster: Cluster, key: str, value: str, *arguments: object) -> int:
    return int(kv(cluster, "put", key, value, *arguments))


def summary(cluster: Cluster, *arguments: object) -> Any:
    return kv_json(cluster, "status", *arguments)[0]


class Watch:
    """`baton kv watch` in the background."""

    def __init__(self, cluster: Cluster, path: Path, *arguments: object) -> None:
        self._cluster, self._path = cluster, path
        with path.open("w") as output:
            self.process = cluster.spawn(LONG, "--json", "kv", "watch", *arguments, stdout=output,
                                         stderr=subprocess.PIPE, text=True)

    def events(self, count: int) -> list[Any]:
        """All so far, once there are that many."""

        def lines() -> list[str]:
            ended = self.process.poll() is not None
            seen = self._path.read_text().split("\n")[:-1]
            assert len(seen) >= count or not ended, self.process.communicate()[1]
            return seen if len(seen) >= count else []

        return [json.loads(line) for line in self._cluster.wait(lines, f"{count} events")]

    def failure(self) -> str:
        errors = str(self.process.communicate(timeout=PATIENCE)[1])
        assert self.process.returncode == 1, errors
        return errors
