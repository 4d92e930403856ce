#!/usr/bin/python3 -B
"""Usage: tests/compat/write_fixtures.py NAME

Has the build in $BATON_BUILD write into tests/compat/NAME a lone member's data folder and backup,
and those of a cluster with each of the histories in histories.py. It also adds its new symbols to
symbols.txt. tests/cluster/test_compat*.py open every such set. What is there already stays, since
it may have been released: a new format gets a new name.
"""

import contextlib
import json
import sys
import tarfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "cluster"))

from backups import LONG, back_up, full_log, xadd_once  # noqa: E402
from histories import HISTORIES  # noqa: E402
from ports import FIXED_BLOCKS  # noqa: E402
from programs import exported_symbols  # noqa: E402
from scratch import Cluster  # noqa: E402
from stored import SETTINGS, anonymous, store  # noqa: E402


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


def write_lone_member(folder: Path) -> None:
    folder.mkdir()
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


def write_set(folder: Path) -> None:
    if not folder.exists():
        write_lone_member(folder)
    for first_port, (name, history) in zip(FIXED_BLOCKS, HISTORIES.items()):
        if not (folder / name).exists():
            with contextlib.closing(Cluster(3, first_port=first_port, **SETTINGS)) as cluster:
                store(cluster, history(cluster), folder / name)


def extend_symbols(path: Path) -> None:
    symbols = set(path.read_text().split()) | exported_symbols()
    path.write_text("".join(f"{symbol}\n" for symbol in sorted(symbols)))


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    write_set(HERE / sys.argv[1])
    extend_symbols(HERE / "symbols.txt")
