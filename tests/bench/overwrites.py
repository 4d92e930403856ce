"""A hundred million overwrites under `retain = all`, and each member's disk and memory."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from own import SHM, leader_status, make_cluster, memory_kib
from rig import KIB, MIB, Rig, Row, most_bytes
from scratch import Cluster
from store import Shape, catch_up, keys, summary

OVERWRITES = 100_000_000
MOST_S = 3600
LOOK_S = 0.5
LOOKS_PER_ENTRY = 10


def stored_bytes(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            total += 512 * path.stat().st_blocks
    return total


def look(cluster: Cluster) -> Row:
    """Each figure is the worst member's. The leader is asked last, so a lag is overstated."""
    leader = cluster.wait_leader()
    order = sorted(range(len(cluster.members)), key=lambda index: index == leader)
    revisions = [summary(cluster, index)["revision"] for index in order]
    return {"disk_mib": max(stored_bytes(member.data_dir) for member in cluster.members) / MIB,
            "private_mib": max(memory_kib(cluster, "RssAnon")) * KIB / MIB,
            "lag": revisions[-1] - min(revisions)}


def peaks(looks: list[Row]) -> Row:
    """Of the first half of the run, and of the second."""
    halves = {"early": looks[:len(looks) // 2], "late": looks[len(looks) // 2:]}
    return {f"{name}_{figure}": max(seen[figure] for seen in half)
            for figure in looks[0] for name, half in halves.items()}


def overwrite(rig: Rig, shape: Shape, with_entries: bool) -> None:
    """The cluster ends first, and so the load, if a member's log outgrows its share of memory."""
    with ThreadPoolExecutor(1) as pool, make_cluster(rig) as cluster:
        cluster.start()
        epoch, room = leader_status(cluster)["epoch"], most_bytes()
        entries = ["before 1", "before 2"] if with_entries else []
        if entries:
            cluster.append(*entries)
        load = pool.submit(keys, cluster, shape, depth=1024, entries=OVERWRITES, seconds=MOST_S)
        looks: list[Row] = []
        while not load.done() or len(looks) < 2:
            time.sleep(LOOK_S)
            looks.append(look(cluster))
            assert looks[-1]["disk_mib"] * MIB < room, f"a member's log has grown: {looks[-1]}"
            if with_entries and len(looks) % LOOKS_PER_ENTRY == 0:
                entries.append(f"during {len(looks)}")
                cluster.append(entries[-1])
        row = load.result()
        catch_up(cluster)
        digests = [keys(cluster, shape, do="digest", node=m.index) for m in cluster.members]
        assert all(digest == digests[0] for digest in digests), f"the members differ: {digests}"
        for member in cluster.members:
            assert cluster.read(node=member.index) == entries, f"member {member.index} lost entries"
        rig.note(SHM, f"overwrites, {'with' if with_entries else 'no'} entries", {
            "overwrites": row["entries"], "took_s": row["seconds"], "kept_entries": len(entries),
            "elections": leader_status(cluster)["epoch"] - epoch, **peaks(looks), "looks": looks})


def alone(rig: Rig) -> None:
    overwrite(rig, Shape(100_000, 32, 256), with_entries=False)


def among_entries(rig: Rig) -> None:
    overwrite(rig, Shape(10_000, 32, 64), with_entries=True)
