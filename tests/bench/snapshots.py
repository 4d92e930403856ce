"""What snapshots and other long work do to a steady writer, and how soon a replica opens."""

import shutil
from functools import partial

from own import SHM, make_cluster
from rig import GIB, MIB, TMPFS, Rig, drive
from store import LARGE, catch_up, fill, keys

STATE_BYTES = GIB
RETAIN = "256MiB"

# Each member's log holds a snapshot, twice as much again, and the next snapshot.
LOG_BYTES_PER_STATE_BYTE = 3 * 4.3


def of_a_machine(rig: Rig) -> None:
    needed = int(LOG_BYTES_PER_STATE_BYTE * STATE_BYTES)
    assert shutil.disk_usage(TMPFS).free > needed, f"it needs {needed // GIB + 1} GiB in {TMPFS}"
    with make_cluster(rig, retain=RETAIN) as cluster:
        cluster.start()
        result = drive("machine", 120 * rig.rounds, hosts=cluster.hosts_file, state=STATE_BYTES,
                       rounds=rig.rounds, seconds=10 * rig.seconds)
    rig.note(SHM, "beside a machine, quiet", result["quiet"])
    rig.note(SHM, "beside a machine, saving",
             {**result["saving"], "took_s": max(result["save_ns"]) / 1e9})
    rig.note(SHM, "machine's proposal", result["propose"])
    for case, restart in (("first", result["restarts"][0]), ("last", result["restarts"][-1])):
        rig.note(SHM, f"machine's {case} restart",
                 {"took_s": restart["ns"] / 1e9, "log_mib": restart["log_bytes"] / MIB})


def of_the_store(rig: Rig) -> None:
    with make_cluster(rig, retain=RETAIN) as cluster:
        cluster.start()
        fill(partial(keys, cluster, LARGE), LARGE)
        catch_up(cluster)
        result = drive("chores", 60 * rig.rounds, hosts=cluster.hosts_file, rounds=rig.rounds,
                       seconds=4 * rig.seconds)
    assert result.pop("keys") == LARGE.keys
    for chore, figures in result.items():
        rig.note(SHM, f"beside the key store, {chore}", figures)
