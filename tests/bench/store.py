"""The key store and its locks: speed beside etcd's, memory, and a wiped member's return."""

import os
import shutil
import time
from functools import partial
from typing import NamedTuple

import etcd
from own import ON_DISK, SHM, make_cluster, memory_kib
from rig import KIB, MIB, TMPFS, Load, Rig, Row, drive
from scratch import Cluster

CONTENDERS = 20
MOST_READ_BACK = 100_000
FILL_S = 120
DEPTHS = [{"depth": depth} for depth in (256, 1024, 4096)]


class Shape(NamedTuple):
    keys: int
    key: int
    size: int

    def __str__(self) -> str:
        return f"{self.keys:,} keys of {self.key} + {self.size} bytes"


SMALL = Shape(100_000, 8, 64)
LARGE = Shape(1_000_000, 32, 256)


def keys(cluster: Cluster, shape: Shape, **settings: object) -> Row:
    return drive("keys", hosts=cluster.hosts_file, **shape._asdict(), **settings)


def fill(load: Load, shape: Shape) -> None:
    row = load(depth=4096, batch=512, entries=shape.keys, seconds=FILL_S)
    assert row["entries"] == shape.keys, f"only {row['entries']} keys were put in {FILL_S} s"


def summary(cluster: Cluster, index: int) -> Row:
    """Of that member's own copy."""
    return dict(cluster.baton_json("--timeout=60s", "--node", index, "kv", "status", "--stale",
                                   timeout=70))


def await_revision(cluster: Cluster, index: int, revision: int) -> None:
    cluster.wait(lambda: int(summary(cluster, index)["revision"]) >= revision,
                 f"member {index} to reach revision {revision}", 120)


def catch_up(cluster: Cluster) -> int:
    revision = int(cluster.baton_json("--timeout=30s", "kv", "status")["revision"])
    for member in cluster.awake():
        await_revision(cluster, member.index, revision)
    return revision


def settled_load(cluster: Cluster, shape: Shape, **settings: object) -> Row:
    """Waits for the followers afterwards, so that rounds do not overlap."""
    row = keys(cluster, shape, check=MOST_READ_BACK, **settings)
    catch_up(cluster)
    return row


def puts(rig: Rig) -> None:
    """Long rounds, so that each system's rate pays for its snapshots and compactions."""
    for shape in (SMALL, LARGE):
        with make_cluster(rig) as cluster:
            cluster.start()
            load = partial(settled_load, cluster, shape)
            fill(load, shape)
            rig.note(SHM, f"put, {shape}", rig.best(load, "p50_us", [{}]))
            rig.note(SHM, f"get, {shape}", rig.best(load, "p50_us", [{"do": "get"}]))
            rig.note(SHM, f"pipelined puts, {shape}",
                     rig.longer(5).best(partial(load, entries=0), "per_s", DEPTHS))
        with etcd.start(rig) as plain:
            load = partial(plain, check=MOST_READ_BACK, **shape._asdict())
            fill(load, shape)
            rig.note(etcd.NAME, f"put, {shape}", rig.best(load, "p50_us", etcd.ETCD.singles))
            rig.note(etcd.NAME, f"pipelined puts, {shape}",
                     rig.longer(5).best(load, "per_s", etcd.ETCD.pipelines))


def on_disk(rig: Rig) -> None:
    with make_cluster(rig, parent=rig.disk, durability="disk") as cluster:
        cluster.start()
        load = partial(settled_load, cluster, SMALL)
        fill(load, SMALL)
        rig.note(ON_DISK.name, f"put, {SMALL}", rig.best(load, "p50_us", [{}]))


def handover(rig: Rig) -> None:
    with make_cluster(rig) as cluster:
        rounds = 40 * rig.rounds
        result = cluster.baton_json(
            "failover-test", "--locks", CONTENDERS, "--rounds", rounds, "--pause", "10ms",
            env={**os.environ, "TMPDIR": str(TMPFS)}, timeout=60 + rounds)
        rig.note(SHM, "killed lock holder", result["locks"]["kill"])
    etcd.handover(rig, CONTENDERS)


def private_ratio(cluster: Cluster, shape: Shape) -> float:
    return max(memory_kib(cluster, "RssAnon")) * KIB / (shape.keys * (shape.key + shape.size))


def has_snapshot(cluster: Cluster, least_bytes: int) -> bool:
    machines = cluster.baton_json("machine", "list")["machines"]
    return bool((machines[0]["snapshot_bytes"] or 0) >= least_bytes)


def memory(rig: Rig) -> None:
    """All of the worst member's private memory: once filled, and then with a full history."""
    with make_cluster(rig) as cluster:
        cluster.start()
        load = partial(keys, cluster, LARGE)
        fill(load, LARGE)
        catch_up(cluster)
        filled = private_ratio(cluster, LARGE)
        load(depth=1024, entries=5 * LARGE.keys, seconds=FILL_S)
        catch_up(cluster)
        rig.note(SHM, f"memory, {LARGE}", {
            "filled_ratio": filled, "overwritten_ratio": private_ratio(cluster, LARGE),
            "overwritten_least_mib": min(memory_kib(cluster, "RssAnon")) * KIB / MIB})


def wiped_member(rig: Rig) -> None:
    """The keys' own puts are gone from the log, so it needs the snapshot and what follows it."""
    with make_cluster(rig) as cluster:
        cluster.start()
        load = partial(keys, cluster, LARGE)
        load(depth=1024, entries=3 * LARGE.keys, seconds=FILL_S)
        cluster.wait(lambda: has_snapshot(cluster, LARGE.keys * LARGE.size), "a whole snapshot")
        revision = catch_up(cluster)
        leader, wiped = cluster.wait_leader(), cluster.followers()[0]
        wiped.kill()
        shutil.rmtree(wiped.data_dir)
        shutil.rmtree(wiped.runtime_dir)
        held_bytes = cluster.baton_json("machine", "list")["machines"][0]["held_bytes"]
        began = time.monotonic()
        wiped.start()
        cluster.wait_status(wiped.index)
        await_revision(cluster, wiped.index, revision)
        took_s = time.monotonic() - began
        ours, theirs = (keys(cluster, LARGE, do="digest", node=n) for n in (wiped.index, leader))
        assert ours == theirs, f"the wiped member has {ours}, and the leader {theirs}"
        rig.note(SHM, "wiped member", {"took_s": took_s, "keys": ours["keys"],
                                       "log_mib": held_bytes / MIB})
