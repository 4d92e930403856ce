#!/usr/bin/python3 -B
"""Usage: tests/compat/write_fixtures.py NAME

Has the build in $BATON_BUILD write a data folder and a backup into tests/compat/NAME, and adds its
new symbols to symbols.txt. tests/cluster/test_compat.py opens every such set. A set that has been
released is never written again: a new format gets a new name.
"""

import contextlib
import json
import sys
import tarfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "cluster"))

from backups import LONG, back_up, full_log, xadd_once  # noqa: E402
from programs import exported_symbols  # noqa: E402
from scratch import Cluster  # noqa: E402


def next_epoch(cluster: Cluster) -> None:
    cluster.stop()
    cluster.start()


def change_members(cluster: Cluster) -> None:
    """It ends with one member again, who may have any address."""
    member = cluster.add_member()
    cluster.append("while there were two members")
    cluster.transfer(0)
    cluster.remove_member(member.index)


def write_log(cluster: Cluster) -> dict[str, str]:
    """Gives the stream id that each idempotent XADD got."""
    ids = {"trimmed": xadd_once(cluster, "trimmed")}
    next_epoch(cluster)
    cluster.baton("append", "--atomic", "trimmed too", "the oldest kept", "", "the batch's last")
    cluster.baton(LONG, "trim", 3)
    ids["kept"] = xadd_once(cluster, "kept")
    next_epoch(cluster)
    cluster.append(*("x" * length for length in range(10)))
    cluster.baton("append", "--file", "-", input=bytes(range(256)))
    change_members(cluster)
    next_epoch(cluster)
    cluster.append("the last")
    return ids


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = entry.mtime = 0
    entry.uname = entry.gname = ""
    return entry


def write_set(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    with contextlib.closing(Cluster(1, durability="disk")) as cluster:
        cluster.start()
        facts = {"ids": write_log(cluster), "epoch": cluster.wait_status(0)["epoch"]}
        (folder / "facts.json").write_text(json.dumps(facts) + "\n")
        (folder / "entries.jsonl").write_text("".join(f"{line}\n" for line in full_log(cluster)))
        back_up(cluster, folder / "log.backup")
        cluster.stop()
        with tarfile.open(folder / "node-0.tar.gz", "w:gz") as archive:
            for path in sorted(cluster.members[0].data_dir.iterdir()):
                if path.name != "lock":
                    archive.add(path, path.name, filter=anonymous)


def extend_symbols(path: Path) -> None:
    symbols = set(path.read_text().split()) | exported_symbols()
    path.write_text("".join(f"{symbol}\n" for symbol in sorted(symbols)))


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    write_set(HERE / sys.argv[1])
    extend_symbols(HERE / "symbols.txt")
