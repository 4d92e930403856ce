"""Every member ends with the same log, however far behind it was and whoever took the append."""

import shutil
from typing import Callable

import pytest

from scratch import Cluster
from workload import audit, common_log, fill, under_load

MakeCluster = Callable[..., Cluster]

SMALL_RING = "2MiB"
PADDING = 4000  # entries of 2 kB on average, so about a thousand make a lap
LAP = 1100


@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_any_number_of_members_keeps_one_log(make_cluster: MakeCluster, size: int) -> None:
    cluster = make_cluster(size, ring_size=SMALL_RING)
    audit(cluster, [fill(cluster, "a", 2 * LAP, PADDING)])


@pytest.mark.threads
@pytest.mark.parametrize("durability", ["memory", "disk"])
def test_the_ring_wraps_for_many_laps(make_cluster: MakeCluster, durability: str) -> None:
    cluster = make_cluster(ring_size=SMALL_RING, durability=durability)
    audit(cluster, [fill(cluster, "a", 20 * LAP, PADDING)])


@pytest.mark.parametrize("poll", ["busy", "event"])
def test_every_way_of_polling_replicates(make_cluster: MakeCluster, poll: str) -> None:
    cluster = make_cluster(2, ring_size=SMALL_RING, poll=poll)
    follower = cluster.followers()[0]
    audit(cluster, [fill(cluster, "a", 2 * LAP, PADDING, node=follower.index)])


@pytest.mark.threads
def test_every_member_takes_appends_at_once(cluster: Cluster) -> None:
    with (
        under_load(cluster, "a", 0) as a,
        under_load(cluster, "b", 1) as b,
        under_load(cluster, "c", 2) as c,
    ):
        for load in (a, b, c):
            load.wait_progress(count=500)
    assert not a.failures() + b.failures() + c.failures()
    audit(cluster, [a, b, c])


def test_empty_and_largest_entries_pass_through_any_member(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(ring_size=SMALL_RING)
    expected: list[str] = []
    for member in cluster.members:
        largest = f"{member.index}abcdefg" * (1 << 17)
        entries = ["", largest, "", "", largest[::-1], "x", largest[1:]]
        indexes = cluster.append(*entries, node=member.index)
        assert indexes == list(range(len(expected) + 1, len(expected) + len(entries) + 1))
        expected += entries
    identical = common_log(cluster) == expected
    assert identical


@pytest.mark.parametrize("missed", [10, 12 * LAP], ids=["within a lap", "lapped"])
@pytest.mark.parametrize("fault", ["kill", "freeze", "stop"])
def test_a_follower_catches_up(make_cluster: MakeCluster, fault: str, missed: int) -> None:
    cluster = make_cluster(ring_size=SMALL_RING)
    leader = cluster.wait_leader()
    follower = cluster.followers()[0]
    loads = [fill(cluster, "before", LAP // 2, PADDING)]
    getattr(follower, fault)()
    loads.append(fill(cluster, "missed", missed, PADDING, node=leader))
    if follower.frozen:
        follower.thaw()
    cluster.start()
    loads.append(fill(cluster, "after", 10, PADDING, node=follower.index))
    audit(cluster, loads)


@pytest.mark.threads
def test_a_lapped_follower_catches_up_under_load_and_can_lead(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(ring_size=SMALL_RING)
    follower = cluster.followers()[0]
    follower.kill()
    missed = fill(cluster, "missed", 5 * LAP, PADDING)
    with under_load(cluster, "live") as live:
        cluster.start()
        cluster.wait_commit(live.wait_progress())
        cluster.baton("transfer", follower.index)
        assert cluster.wait_leader() == follower.index
        live.wait_progress()
    audit(cluster, [missed, live])


@pytest.mark.parametrize("ring_too", [True, False], ids=["both folders", "data folder"])
def test_a_wiped_member_rejoins(make_cluster: MakeCluster, ring_too: bool) -> None:
    cluster = make_cluster(ring_size=SMALL_RING)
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
    cluster = make_cluster(ring_size=SMALL_RING)
    with under_load(cluster, "a", per_second=5000, padding=400) as load:
        for _ in range(3):
            load.wait_progress(count=500)
            for member in cluster.members:
                member.kill()
            cluster.start()
        load.wait_progress()
    audit(cluster, [load])


@pytest.mark.threads
def test_transfers_under_load_fail_no_append(cluster: Cluster) -> None:
    with under_load(cluster, "any") as roaming, under_load(cluster, "pinned", 1) as pinned:
        for _ in range(9):
            successor = (cluster.wait_leader() + 1) % 3
            cluster.baton("transfer", successor)
            assert cluster.wait_settled() == successor
            roaming.wait_progress(count=20)
            pinned.wait_progress(count=20)
    assert not roaming.failures() + pinned.failures()
    audit(cluster, [roaming, pinned])


@pytest.mark.threads
def test_stopping_the_leader_under_load_fails_no_append(cluster: Cluster) -> None:
    with under_load(cluster, "a", per_second=5000) as load:
        for _ in range(6):
            cluster.members[cluster.wait_leader()].stop()
            load.wait_progress(count=20)
            cluster.start()
    assert not load.failures()
    audit(cluster, [load])
