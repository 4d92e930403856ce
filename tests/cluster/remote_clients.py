"""The `baton` command as a client on another host than the members."""

from pathlib import Path
from typing import Any, Sequence

from programs import PATIENCE
from scratch import Cluster

PATIENTLY = ["--timeout", f"{PATIENCE:g}s"]


def hosts_elsewhere(cluster: Cluster, name: str, local: Sequence[int] = (),
                    replace: tuple[str, str] = ("", "")) -> Path:
    """The cluster's hosts file, as on a host where only the `local` members have their folders."""
    runtime, data = cluster.runtime_dir / name, cluster.folder / f"{name}-data"
    runtime.mkdir()
    data.mkdir()
    for index in local:
        (runtime / f"node-{index}").symlink_to(cluster.members[index].runtime_dir)
        (data / f"node-{index}").symlink_to(cluster.members[index].data_dir)
    text = cluster.hosts_file.read_text().replace(str(cluster.runtime_dir), str(runtime))
    text = text.replace(f"data_dir = {cluster.data_dir}", f"data_dir = {data}")
    path = cluster.folder / f"{name}.conf"
    path.write_text(text.replace(*replace))
    return path


def append_line(client: Any, text: str) -> int:
    client.stdin.write(f"{text}\n")
    client.stdin.flush()
    return int(client.stdout.readline())
