"""Dropping old entries, by `baton trim` and by `retain`."""

from typing import Callable

import pytest

from disks import SEGMENT_BYTES, SMALL_RING, lose_power, segments, wait_verified
from member import Member
from scratch import Cluster
from workload import fill

MakeCluster = Callable[..., Cluster]

LONG = "--timeout=30s"
PADDING = 40_000
PER_SEGMENT = SEGMENT_BYTES // (PADDING // 2)


def first_stored(member: Member) -> int:
    """The index of the first entry in its oldest segment."""
    return int(segments(member)[0].name.split("-")[3], 16) + 1


def expect_oldest(cluster: Cluster, oldest: int, entries: list[str]) -> None:
    """`entries` is the whole log, as if nothing had been trimmed."""
    cluster.wait_commit(len(entries))
    for member in cluster.members:
        cluster.wait(
            lambda: (cluster.status(member.index) or {}).get("oldest") == oldest,
            f"member {member.index} to take the trim",
        )
        refusal = cluster.baton("read", "--from", oldest - 1, "--node", member.index, status=1)
        assert f"the oldest kept is {oldest}" in refusal.stderr and refusal.stdout == ""
        identical = cluster.read("--stale", node=member.index) == entries[oldest - 1:]
        assert identical


def test_a_trim_frees_the_disk_and_outlasts_a_power_loss(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(ring_size=SMALL_RING, durability="disk")
    entries = [outcome.entry for outcome in fill(cluster, "a", PER_SEGMENT + 300, PADDING).outcomes]
    oldest = len(entries) - 20
    cluster.baton(LONG, "trim", oldest)
    cluster.wait(lambda: all(first_stored(m) > 1 for m in cluster.members), "segments to go")
    expect_oldest(cluster, oldest, entries)
    lose_power(*cluster.members)
    cluster.start()
    expect_oldest(cluster, oldest, entries)
    wait_verified(cluster)


def test_retain_trims_by_itself(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(ring_size=SMALL_RING, retain="16MiB")
    load = fill(cluster, "a", 7 * PER_SEGMENT // 2, PADDING)
    cluster.wait_commit(len(load.outcomes))
    # Segments end at different entries on each member, so a follower's second may reach past
    # the start of the leader's third, and stay.
    cluster.wait(
        lambda: max(map(first_stored, cluster.members)) > 3 * PER_SEGMENT // 2
        and min(map(first_stored, cluster.members)) > PER_SEGMENT // 2,
        "the oldest segments to go",
    )
    kept = cluster.read()
    identical = kept == [outcome.entry for outcome in load.outcomes[-len(kept):]]
    assert identical and SEGMENT_BYTES <= sum(map(len, kept)) < 2 * SEGMENT_BYTES
    wait_verified(cluster)


@pytest.mark.parametrize("durability", ["memory", "disk"])
def test_a_member_behind_the_trim_point_catches_up_and_can_lead(
    make_cluster: MakeCluster, durability: str
) -> None:
    cluster = make_cluster(ring_size=SMALL_RING, durability=durability)
    cluster.append("early")
    cluster.wait_commit(1)
    absent = cluster.followers()[0]
    absent.kill()
    load = fill(cluster, "a", PER_SEGMENT + 300, PADDING)
    entries = ["early"] + [outcome.entry for outcome in load.outcomes]
    oldest = len(entries) - 20
    cluster.baton(LONG, "trim", oldest)
    cluster.wait(lambda: all(first_stored(m) > 2 for m in cluster.awake()), "segments to go")

    cluster.start()
    expect_oldest(cluster, oldest, entries)
    cluster.baton(LONG, "transfer", absent.index)
    assert cluster.append("late", node=absent.index) == [len(entries) + 1]
    absent.stop()
    cluster.start()
    expect_oldest(cluster, oldest, entries + ["late"])
    wait_verified(cluster)
