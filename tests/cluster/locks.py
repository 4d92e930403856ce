"""What the tests of leases and locks share."""

import contextlib
import json
from pathlib import Path
from typing import Any, Optional

from scratch import Cluster

# Longer than any test waits, so whatever ends such a lease, it was not its time.
HOUR_MS = 3_600_000


def queue_of(cluster: Cluster, name: str) -> list[Any]:
    """The contenders' keys, the oldest first."""
    lines = cluster.baton("--json", "kv", "get", "--prefix", f"{name}/", status=None).stdout
    return sorted(map(json.loads, lines.splitlines()), key=lambda key: int(key["created"]))


def wait_queue(cluster: Cluster, name: str, length: int) -> None:
    cluster.wait(lambda: len(queue_of(cluster, name)) == length, f"{length} contenders for {name}")


def value_of(cluster: Cluster, key: str) -> Optional[str]:
    result = cluster.baton("--timeout=30s", "kv", "get", "--raw", key, status=None)
    return str(result.stdout) if result.returncode == 0 else None


def wait_gone(cluster: Cluster, key: str) -> None:
    cluster.wait(lambda: value_of(cluster, key) is None, f"{key} to go")


def has_ended(pid: int) -> bool:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] == "Z"
    return True
