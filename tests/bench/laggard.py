"""A follower that is paused under a writer at full speed, and how it comes back."""

import time

from own import SHM, is_ready, leader_status, make_cluster
from rig import MIB, Rig, Row, most_bytes
from scratch import Cluster

PAUSE_S = 1.0
GIVE_UP_S = 10.0
STAY_S = 5.0
LOOK_S = 0.05


def commit_rate(cluster: Cluster, leader: int, since: tuple[float, int]) -> float:
    now, commit = commit_now(cluster, leader)
    return (commit - since[1]) / (now - since[0])


def commit_now(cluster: Cluster, leader: int) -> tuple[float, int]:
    commit = int(cluster.wait_status(leader)["commit"])
    return time.monotonic(), commit


def watch_return(cluster: Cluster, leader: int, index: int) -> Row:
    """A member that has just woken may not know yet that it is behind, so it is ready only from
    the first look after the last bad one."""
    thawed = commit_now(cluster, leader)
    looks: list[tuple[float, bool]] = []
    ready_s, per_s = 0.0, 0.0
    while (waited := time.monotonic() - thawed[0]) < ready_s + STAY_S and ready_s < GIVE_UP_S:
        looks.append((waited, is_ready(cluster.members[index])))
        if not looks[-1][1]:
            ready_s, per_s = waited + LOOK_S, commit_rate(cluster, leader, thawed)
        time.sleep(LOOK_S)
    return {"ready_s": ready_s, "catching_up_per_s": per_s,
            "lapses": sum(was and not now for (_, was), (_, now) in zip(looks[1:], looks[2:]))}


def pause_follower(rig: Rig, seconds: float) -> Row:
    retain = f"{min(1024 * MIB, most_bytes()) // MIB}MiB"
    with make_cluster(rig, retain=retain) as cluster:
        leader = cluster.start()
        epoch, follower = leader_status(cluster)["epoch"], cluster.followers()[0]
        writer = cluster.spawn("--timeout=30s", "bench", "--depth=1024", "--seconds=60")
        time.sleep(seconds)
        since = commit_now(cluster, leader)
        time.sleep(seconds)
        row = {"before_per_s": commit_rate(cluster, leader, since)}
        follower.freeze()
        since = commit_now(cluster, leader)
        time.sleep(PAUSE_S)
        row["paused_per_s"] = commit_rate(cluster, leader, since)
        follower.thaw()
        row.update(watch_return(cluster, leader, follower.index))
        assert writer.poll() is None, "the writer has failed"
        return {**row, "election": cluster.wait_status(leader)["epoch"] != epoch,
                "changed": {"retain": retain}}


def measure(rig: Rig) -> None:
    """Judged by the worst round."""
    rounds = [pause_follower(rig, rig.seconds) for _ in range(rig.rounds)]
    rig.note(SHM, "paused follower", {**max(rounds, key=lambda row: float(row["ready_s"])),
                                      "lapses": sum(row["lapses"] for row in rounds)})
