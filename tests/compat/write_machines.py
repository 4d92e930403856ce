#!/usr/bin/python3 -B
"""Usage: tests/compat/write_machines.py NAME

Has the build in $BATON_BUILD write into tests/compat/NAME a lone member's data folder and backup,
with keys, a lease, snapshots and carried entries. tests/cluster/test_compat_machines.py opens every
such set. They are apart from write_fixtures.py's, since they unpack to some tens of MiB.
"""

import contextlib
import json
import sys
import tarfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "cluster"))

from applications import environment  # noqa: E402
from backups import LONG, back_up, xadd_once  # noqa: E402
from disks import segments  # noqa: E402
from keys import kv, kv_json, put, summary  # noqa: E402
from machines import EXAMPLE, MIB, listed  # noqa: E402
from programs import run  # noqa: E402
from scratch import Cluster  # noqa: E402
from stored import BACKUP, anonymous, entries_of  # noqa: E402

SNAPSHOT_GAP = 64 * MIB


def visit(cluster: Cluster) -> None:
    """A replica that closes takes a snapshot, if one is due."""
    run(EXAMPLE, input="add visits 1\n", env=environment(cluster))


def write_log(cluster: Cluster) -> None:
    cluster.baton(LONG, "append", "--atomic", "trimmed", "the oldest kept", "", "the batch's last")
    cluster.baton(LONG, "trim", 2)
    xadd_once(cluster, "carried")
    visit(cluster)
    put(cluster, "saved", "first")
    put(cluster, "saved", "in the snapshot")
    put(cluster, "leased", "for long", "--ttl", "800000h")
    first = segments(cluster.members[0])[0]
    for _ in range(SNAPSHOT_GAP // MIB + 1):
        kv(cluster, "put", "filler", input="\0" * MIB)
    visit(cluster)
    cluster.wait(lambda: not first.exists(), "the log's start to go")
    kv(cluster, "del", "filler")
    put(cluster, "replayed", "after the snapshot")
    visit(cluster)
    assert all(machine["snapshot_bytes"] for machine in listed(cluster).values())


def write_set(folder: Path) -> None:
    folder.mkdir()
    with contextlib.closing(Cluster(1, durability="disk", retain=None, kv_limit="8MiB")) as cluster:
        cluster.start()
        write_log(cluster)
        facts = {"entries": entries_of(cluster), "keys": kv_json(cluster, "get", "", "--prefix"),
                 "revision": summary(cluster)["revision"], "machines": sorted(listed(cluster)),
                 "id": xadd_once(cluster, "carried"), "visits": 3}
        (folder / "machines.json").write_text(json.dumps(facts) + "\n")
        back_up(cluster, cluster.folder / BACKUP)
        cluster.stop()
        with tarfile.open(folder / "machines.tar.xz", "w:xz") as archive:
            archive.add(cluster.folder / BACKUP, BACKUP, filter=anonymous)
            for path in sorted(cluster.members[0].data_dir.iterdir()):
                if path.name != "lock":
                    archive.add(path, path.name, filter=anonymous)


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    write_set(HERE / sys.argv[1])
