"""One writer beside idle handles and readers. drivers/crowd.c describes the load."""

import threading
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Iterator

from own import SHM, catch_up, empty, leader_status, make_cluster, memory_kib
from rig import Rig, Row, drive, most_entries
from scratch import Cluster

# The usual number, and ten times that.
HANDLES = [0, 100, 1000]
READERS = [0, 1, 10, 100, 1000]
SAMPLE_S = 0.1


@contextmanager
def peak_memory(cluster: Cluster) -> Iterator[Row]:
    """Of the member that takes most, rings and sessions included."""
    peak = {"resident_kib": 0}
    done = threading.Event()

    def sample() -> None:
        while not done.wait(SAMPLE_S):
            peak["resident_kib"] = max(peak["resident_kib"], *memory_kib(cluster, "VmRSS"))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield peak
    finally:
        done.set()
        sampler.join()


def crowd(cluster: Cluster, **settings: object) -> Row:
    epoch = leader_status(cluster)["epoch"]
    with peak_memory(cluster) as peak:
        row = drive("crowd", hosts=cluster.hosts_file, **settings)
    empty(cluster)
    return {**row, **peak, "election": leader_status(cluster)["epoch"] != epoch}


def handles(rig: Rig) -> None:
    with make_cluster(rig) as cluster:
        cluster.start()
        rows = rig.in_turns(partial(crowd, cluster), "p50_us", [{"handles": n} for n in HANDLES])
        for count, row in zip(HANDLES, rows):
            rig.note(SHM, f"single by idle handles/{count}", row)


def readers(rig: Rig) -> None:
    """A round is long, since a crowd spends its first half second on touching its memory."""
    rig = replace(rig, seconds=4 * rig.seconds)
    with make_cluster(rig) as cluster:
        cluster.start()
        rows = rig.in_turns(partial(crowd, cluster), "per_s", [{"readers": n} for n in READERS])
        for count, row in zip(READERS, rows):
            rig.note(SHM, f"single by readers/{count}", row)


def reader_delay(rig: Rig) -> None:
    """The longer heartbeat shows whether a follower's reader waits for that."""
    for suffix, heartbeat, timeout in (("", None, None), (", heartbeat 50 ms", "50ms", "500ms")):
        with make_cluster(rig, heartbeat=heartbeat, timeout=timeout) as cluster:
            leader = cluster.start()
            nodes = {"leader": leader, "follower": cluster.followers()[0].index}
            rows = rig.in_turns(partial(crowd, cluster, readers=1, rate=1000), "delay_p50_us",
                                [{"node": node} for node in nodes.values()])
            for place, row in zip(nodes, rows):
                rig.note(SHM, f"reader on the {place}{suffix}", row)


def read_beside_writer(rig: Rig, seconds: float, backlog: int, **settings: object) -> Row:
    with make_cluster(rig) as cluster:
        cluster.start()
        cluster.baton("--timeout=30s", "bench", "--depth=1024", "--seconds=60",
                      f"--entries={backlog}", timeout=90)
        catch_up(cluster)
        return crowd(cluster, readers=1, seconds=seconds, **{"from": 1}, **settings)


def old_reader(rig: Rig) -> None:
    usual = min(int(1_250_000 * rig.seconds), most_entries(64) // 10)
    for case, backlog, depth in (("single", usual, 1), ("pipelined", usual, 1024),
                                 ("pipelined, tenfold log", 10 * usual, 1024)):
        rig.note(SHM, f"reader from index 1, {case}",
                 rig.median(partial(read_beside_writer, rig), "read_over_written",
                            {"backlog": backlog, "depth": depth}))
