"""Leaders die or freeze under load: nothing acknowledged is lost, and nobody barges back in."""

import random
import shutil
from typing import Callable, Optional

import pytest

from member import Member
from reign import Reign
from scratch import Cluster
from workload import LAP, PADDING, Load, audit, fill, under_load

MakeCluster = Callable[..., Cluster]

TIMEOUT = 0.3
SEED = 7470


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
    assert not roaming.failures()
    audit(cluster, [roaming, pinned])
    return {outcome.verdict for outcome in roaming.outcomes + pinned.outcomes}


@pytest.mark.parametrize("count", [30, pytest.param(100, marks=pytest.mark.whole_matrix)])
def test_many_killed_or_frozen_leaders(make_cluster: MakeCluster, count: int) -> None:
    faults = ["kill", "freeze"] * (count // 2)
    random.Random(SEED).shuffle(faults)
    cluster = make_cluster(ring_size="2MiB", timeout=f"{TIMEOUT}s")
    assert fail_over(cluster, faults, TIMEOUT) == {"acknowledged", "refused", "unknown"}


@pytest.mark.parametrize("size, settings", [
    pytest.param(5, {}, marks=pytest.mark.threads, id="five"),
    pytest.param(3, {"durability": "disk"}, marks=pytest.mark.threads, id="disk"),
    pytest.param(3, {"fabric": "ofi"}, id="ofi"),
])
def test_other_clusters_fail_over(make_cluster: MakeCluster, size: int, settings: dict) -> None:
    cluster = make_cluster(size, ring_size="2MiB", timeout="1s", **settings)
    fail_over(cluster, ["kill", "freeze", "kill", "kill"], 1.0)


def test_a_crash_needs_no_timeout(make_cluster: MakeCluster) -> None:
    """No wait in a test is as long as this timeout, so no change of leader has an excuse."""
    fail_over(make_cluster(timeout="60s"), ["kill"] * 10, 3600.0)


@pytest.mark.parametrize("ring_too", [True, False], ids=["both folders", "data folder"])
def test_a_wiped_member_rejoins(make_cluster: MakeCluster, ring_too: bool) -> None:
    cluster = make_cluster(ring_size="2MiB")
    loads = [fill(cluster, "before", 3 * LAP, PADDING)]
    wiped = cluster.members[cluster.wait_leader()]
    wiped.kill()
    shutil.rmtree(wiped.data_dir)
    if ring_too:
        shutil.rmtree(wiped.runtime_dir)
    loads.append(fill(cluster, "missed", 10, PADDING))
    leader = cluster.start()

    # Only with the vote and the ring of the member that was wiped is there a majority now.
    cluster.members[leader].kill()
    loads.append(fill(cluster, "after", 10, PADDING))
    cluster.start()
    audit(cluster, loads)


def test_killing_every_member_loses_nothing(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(ring_size="2MiB")
    with under_load(cluster, "a", per_second=5000, padding=400) as load:
        for _ in range(3):
            load.wait_progress(count=500)
            for member in cluster.members:
                member.kill()
            cluster.start()
        load.wait_progress()
    assert not load.failures()
    audit(cluster, [load])


@pytest.mark.threads
def test_stopping_the_leader_under_load_fails_no_append(cluster: Cluster) -> None:
    with under_load(cluster, "a", per_second=5000) as load:
        for _ in range(6):
            cluster.members[cluster.wait_leader()].stop()
            load.wait_progress(count=20)
            cluster.start()
    assert not load.failures()
    audit(cluster, [load])
