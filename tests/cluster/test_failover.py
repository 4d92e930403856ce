"""Leaders die or freeze under load: nothing acknowledged is lost, and nobody barges back in."""

import random
import time
from typing import Callable, Optional

import pytest

from member import Member
from scratch import Cluster, Status
from workload import Load, audit, under_load

MakeCluster = Callable[..., Cluster]

TIMEOUT = 0.3
SEED = 7470


def view_of(cluster: Cluster, index: int) -> Status:
    return cluster.wait(lambda: cluster.status(index), f"member {index}'s status")


class Reign:
    """Watches that a leader stays, and whether its end could be blamed on a busy machine.

    Each member that answers has a running protocol thread, and so a beating heart. If all of them
    answered well within every timeout, no heartbeat was missed for that long.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._asked = {member.index: time.monotonic() for member in cluster.awake()}
        self.leader = cluster.wait_leader()
        self.epoch = view_of(cluster, self.leader)["epoch"]
        self.longest_silence = 0.0
        self.ended = False

    def look(self) -> None:
        for index, last in self._asked.items():
            self._asked[index] = time.monotonic()
            view = view_of(self._cluster, index)
            self.longest_silence = max(self.longest_silence, time.monotonic() - last)
            self.ended |= (view["leader"], view["epoch"]) != (self.leader, self.epoch)


def bring_back(cluster: Cluster, member: Member, load: Load) -> Reign:
    """Lets the member return and catch up, watching the leader that replaced it."""
    reign = Reign(cluster)
    target = load.wait_progress(reign.epoch)
    reign.look()
    if member.frozen:
        member.thaw()
    else:
        member.start()

    def caught_up() -> bool:
        reign.look()
        view = cluster.status(member.index)
        if view is None or view["leader"] is None or view["commit"] < target:
            return False
        row = view["members"][member.index]
        return bool(reign.ended or (row["role"], row["writer"]) == ("follower", reign.leader))

    cluster.wait(caught_up, f"member {member.index} to catch up")
    reign.look()
    return reign


def fail_over(cluster: Cluster, faults: list[str], timeout: float) -> set[str]:
    """Gives the verdicts that the audit checked."""
    excused = 0
    reign: Optional[Reign] = None
    with (
        under_load(cluster, "any") as roaming,
        # It gives up quickly and stays with one member, so that the audit sees failed appends too.
        under_load(cluster, "pinned", 1, per_second=500, timeout_ms=20) as pinned,
    ):
        for number, fault in enumerate(faults):
            undisturbed = reign is not None and not reign.ended
            leader = reign.leader if reign and undisturbed else cluster.wait_settled()
            getattr(cluster.members[leader], fault)()
            reign = bring_back(cluster, cluster.members[leader], roaming)
            if reign.ended:
                assert reign.longest_silence > timeout / 2, (
                    f"round {number}: back from a {fault}, member {leader} displaced member "
                    f"{reign.leader} in epoch {reign.epoch}"
                )
                excused += 1
        pinned.wait_progress()
    assert excused <= len(faults) // 4, "leaders fell too often to blame a busy machine"
    audit(cluster, [roaming, pinned])
    return {outcome.verdict for outcome in roaming.outcomes + pinned.outcomes}


def test_a_hundred_killed_or_frozen_leaders(make_cluster: MakeCluster) -> None:
    faults = ["kill", "freeze"] * 50
    random.Random(SEED).shuffle(faults)
    cluster = make_cluster(ring_size="2MiB", timeout=f"{TIMEOUT}s")
    assert fail_over(cluster, faults, TIMEOUT) == {"acknowledged", "refused", "unknown"}


@pytest.mark.threads
@pytest.mark.parametrize("size, durability", [(5, "memory"), (3, "disk")])
def test_other_clusters_fail_over(make_cluster: MakeCluster, size: int, durability: str) -> None:
    cluster = make_cluster(size, ring_size="2MiB", durability=durability, timeout="1s")
    fail_over(cluster, ["kill", "freeze", "kill", "kill"] * 2, 1.0)


def test_a_crash_needs_no_timeout(make_cluster: MakeCluster) -> None:
    """No wait in a test is as long as this timeout, so no change of leader has an excuse."""
    fail_over(make_cluster(timeout="60s"), ["kill"] * 10, 3600.0)
