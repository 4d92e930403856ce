"""Baton on this host, driven by `baton bench`."""

import contextlib
import json
import os
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import Iterator

from member import Member
from monitoring import ask
from programs import BATOND, run
from rig import KIB, MIB, TMPFS, Load, Rig, Row, drive, middle_of, most_bytes, most_entries, scratch
from scratch import Cluster
from systems import System, windows

SHM = "Baton shm"
REDIS_PORT = "Baton Redis port"
DEPTHS = [1, 4, 16, 64, 256, 1024, 4096]
CLIENTS = [1, 2, 4, 8, 16]
MEMBERS = [3, 5, 7]
RETAINED_PER_SECOND = 640 * MIB  # of a round: five million small entries
MICROSECONDS = {"ns": 1e-3, "us": 1, "ms": 1e3, "s": 1e6, "min": 6e7, "h": 3.6e9}


@contextlib.contextmanager
def make_cluster(rig: Rig, size: int = 3, parent: Path = TMPFS,
                 **settings: object) -> Iterator[Cluster]:
    """Not started. But for `durability`, it has the daemon's defaults and not the tests'."""
    settings = {"durability": "memory", "retain": None, "timeout": None, **settings, **rig.settings}
    with scratch(parent) as data, contextlib.closing(Cluster(size, data, **settings)) as cluster:
        yield cluster


def bench_words(size: int = 64, room: int = 0, **settings: object) -> list[object]:
    """`baton bench` chooses its own batches, and libbaton when to spin."""
    flags = [f"--{key}={value}" for key, value in settings.items() if key != "batch"]
    return ["--json", "--timeout=30s", "bench", "--check", f"--size={size}",
            f"--entries={most_entries(size, room)}", *flags]


def leader_status(cluster: Cluster) -> Row:
    return cluster.wait_status(cluster.wait_leader())


def memory_kib(cluster: Cluster, kind: str) -> list[int]:
    texts = (Path(f"/proc/{member.pid}/status").read_text() for member in cluster.members)
    return [int(text.split(f"{kind}:")[1].split()[0]) for text in texts]


def is_ready(member: Member) -> bool:
    return ask(member, "/ready").status == 200


def catch_up(cluster: Cluster) -> int:
    """Waits for the followers, so that rounds do not overlap. Gives the commit index."""
    commit = int(leader_status(cluster)["commit"])
    cluster.wait_commit(commit)
    return commit


def empty(cluster: Cluster) -> None:
    cluster.baton("--timeout=30s", "trim", catch_up(cluster))


def bench(cluster: Cluster, retain: int, size: int = 64, **settings: object) -> Row:
    """A round fits in what is retained, or else the log is emptied after it."""
    epoch = leader_status(cluster)["epoch"]
    patience = 120 + 10 * float(str(settings["seconds"]))
    row = json.loads(cluster.baton(*bench_words(size, retain, **settings), timeout=patience).stdout)
    if retain:
        catch_up(cluster)
    else:
        empty(cluster)
    return {**row, "election": leader_status(cluster)["epoch"] != epoch,
            "changed": {"retain": retain} if retain else {}}


@contextlib.contextmanager
def start(rig: Rig, size: int = 3, on_disk: bool = False, **settings: object) -> Iterator[Load]:
    with make_cluster(rig, size, rig.disk if on_disk else TMPFS, **settings) as cluster:
        cluster.start()
        yield partial(bench, cluster, 0)


@contextlib.contextmanager
def start_steady(rig: Rig, size: int = 3, **settings: object) -> Iterator[Load]:
    """With a log that has reached `retain`, so that new segments are trimmed ones used again."""
    if "retain" in rig.settings:
        with start(rig, size, False, **settings) as load:
            yield load
        return
    retain = min(int(RETAINED_PER_SECOND * rig.seconds), most_bytes())
    retain = max(retain // MIB, 16) * MIB
    with make_cluster(rig, size, TMPFS, retain=f"{retain // MIB}MiB", **settings) as cluster:
        cluster.start()
        cluster.baton("--timeout=30s", "bench", f"--size={KIB}", "--depth=1024", "--seconds=100",
                      f"--entries={2 * retain // KIB}", timeout=130)
        catch_up(cluster)
        yield partial(bench, cluster, retain)


PIPELINES = [*({"depth": depth} for depth in (256, 1024, 4096)), {"depth": 4096, "clients": 2}]
ON_SHM = System(SHM, start_steady, [{}], PIPELINES)
GROWING = System("Baton shm, growing log", start, [{}], PIPELINES)
ON_OFI = System("Baton ofi/tcp", partial(start_steady, fabric="ofi"), [{}], PIPELINES)
ON_DISK = System("Baton disk", partial(start, on_disk=True, durability="disk"), [{}],
                 [*PIPELINES[1:], {"depth": 4096, "clients": 4}])


def beside_round_trip(rig: Rig) -> None:
    """Both depend threefold on which cores a virtual machine has been given just then. So they are
    measured in many short pairs, and the pair with the median ratio counts."""
    with start(rig) as load:
        def pair(seconds: float) -> Row:
            bare = drive("bare", kind="shm", seconds=seconds / 16)
            ours = load(seconds=seconds / 16)
            return {**ours, "bare_p50_us": bare["p50_us"], "ratio": ours["p50_us"] / bare["p50_us"]}

        rounds = [pair(rig.seconds) for _ in range(8 * rig.rounds + 1)]
        rounds.sort(key=lambda row: float(row["bare_p50_us"]))
        for place, row in (("median", middle_of(rounds, "ratio")), ("nearest cores", rounds[0]),
                           ("farthest cores", rounds[-1])):
            rig.note(SHM, f"beside a bare round trip, {place}", {**row, "settings": {}})


def large_entries(rig: Rig) -> None:
    with start(rig) as load:
        choices = [{"size": 64 * KIB, "depth": depth} for depth in (8, 32)]
        rig.note(SHM, "64 KiB", rig.best(load, "per_s", choices))


def shapes(rig: Rig) -> None:
    with start_steady(rig) as load:
        for depth in DEPTHS:
            rig.note(SHM, f"by depth/{depth}", rig.once(load, {"depth": depth}))
        for clients in CLIENTS:
            rig.note(SHM, f"single by clients/{clients}", rig.once(load, {"clients": clients}))
            rig.note(SHM, f"pipelined by clients/{clients}",
                     rig.once(load, {"clients": clients, "depth": 256}))
    for size in MEMBERS:
        with start_steady(rig, size) as load:
            rig.note(SHM, f"single by members/{size}", rig.once(load, {}))
            rig.note(SHM, f"pipelined by members/{size}", rig.once(load, {"depth": 1024}))


def check_copies(cluster: Cluster, after: int, count: int, text: str) -> None:
    """For loads whose entries are all the same: the log has at least `count` of them."""
    reader = cluster.spawn("read", "--from", after + 1, stdout=subprocess.PIPE)
    found = run("uniq", "--count", stdin=reader.stdout).stdout.split()
    assert reader.wait() == 0 and found[1:] == [text] and int(found[0]) >= count, (
        f"{count} entries were acknowledged, and the log has: {found[:6]}")


def redis_benchmark(cluster: Cluster, seconds: float, depth: int, clients: int) -> Row:
    """It runs for a count and not a time, so this assumes a million entries a second."""
    status = leader_status(cluster)
    count = max(1, round(1e6 * seconds / (depth * clients))) * depth * clients
    text = "x" * 64
    output = run("redis-benchmark", "-h", "127.0.0.1", "-p",
                 cluster.members[status["leader"]].port + 1, "--csv", "-n", count, "-P", depth,
                 "-c", clients, "XADD", "log", "*", "data", text).stdout
    figures = dict(zip(*(line.replace('"', "").split(",") for line in output.splitlines()[-2:])))
    check_copies(cluster, status["commit"], count, text)
    empty(cluster)
    return {"entries": count, "checked": count, "per_s": float(figures["rps"]),
            "p50_us": 1000 * float(figures["p50_latency_ms"]),
            "p99_us": 1000 * float(figures["p99_latency_ms"])}


def redis_port(rig: Rig) -> None:
    with make_cluster(rig) as cluster:
        cluster.start()
        choices = [{"depth": 256, "clients": 4}, {"depth": 1024, "clients": 4}]
        rig.note(REDIS_PORT, "redis-benchmark",
                 rig.best(partial(redis_benchmark, cluster), "per_s", choices))
        load = partial(drive, "redis", port=cluster.members[cluster.wait_leader()].port + 1, wait=0)
        rig.note(REDIS_PORT, "single", rig.best(load, "p50_us", [{}]))
        rig.note(REDIS_PORT, "pipelined", rig.best(load, "per_s", windows((4096, 1024))))


def timeout_in_force_us(cluster: Cluster) -> float:
    checked = run(BATOND, "-c", cluster.hosts_file, "--index", 0, "--check", "--json").stdout
    timeout = json.loads(checked)["settings"]["timeout"]
    unit = timeout.lstrip("0123456789")
    return int(timeout.removesuffix(unit)) * MICROSECONDS[unit]


def failover(rig: Rig) -> None:
    with make_cluster(rig) as cluster:
        timeout_us = timeout_in_force_us(cluster)
        for case, rounds, flags in (
                ("kill", 10 * rig.rounds, ["--fault=kill"]),
                ("kill, light load", 10 * rig.rounds, ["--fault=kill", "--surge=0"]),
                ("freeze", 2 * rig.rounds + 1, ["--fault=freeze"])):
            result = cluster.baton_json(
                "failover-test", *flags, "--rounds", rounds, "--pause", "50ms",
                env={**os.environ, "TMPDIR": str(cluster.data_dir)}, timeout=60 + 5 * rounds)
            rig.note(SHM, case, {"gap_p50_us": result["gap_p50_us"], "faults": rounds,
                                 "gap_max_us": result["gap_max_us"], "timeout_us": timeout_us})


def cpu_seconds(pid: int) -> float:
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def idle_percent(rig: Rig, size: int, fabric: str) -> Row:
    with make_cluster(rig, size, fabric=fabric) as cluster:
        cluster.start()
        cluster.append("entry")
        time.sleep(rig.seconds)
        began, before = time.monotonic(), [cpu_seconds(member.pid) for member in cluster.members]
        time.sleep(4 * rig.seconds)
        used = [cpu_seconds(member.pid) - was for member, was in zip(cluster.members, before)]
        percent = [100 * seconds / (time.monotonic() - began) for seconds in used]
        return {"busiest_percent": max(percent), "mean_percent": sum(percent) / size}


def idle(rig: Rig) -> None:
    rig.note(SHM, "idle", idle_percent(rig, 3, "shm"))
    for size in (3, 15):
        rig.note(ON_OFI.name, f"idle, {size} members", idle_percent(rig, size, "ofi"))
