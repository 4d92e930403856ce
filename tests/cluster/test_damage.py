"""Bad bytes on disk are never served, and are mended from a peer. `baton verify` finds them."""

import os
from typing import Callable

import pytest

from disks import SMALL_RING, Spot, findings, lose_power, segments, wait_trouble, wait_verified
from scratch import Cluster
from workload import Load, audit, fill

MakeCluster = Callable[..., Cluster]

both_durabilities = pytest.mark.parametrize("durability", ["memory", "disk"])

LONG = "--timeout=30s"

# Entries average 20 kB. After either count, the first half has left the ring.
PADDING = 40_000
WITHIN_A_SEGMENT = 300
BEYOND_A_SEGMENT = 1000


def stopped_with_a_log(cluster: Cluster, count: int) -> Load:
    """Entry I is the one that starts with "a-", I - 1 and a dash."""
    load = fill(cluster, "a", count, PADDING)
    cluster.wait_commit(count)
    cluster.stop()
    return load


def test_verify(cluster: Cluster) -> None:
    assert cluster.baton_json("verify")["through"] == 0
    follower = cluster.followers()[0]
    fill(cluster, "a", 500, 100)
    row = {"finding": "good", "first": 1, "checked": 500, "mended": 0}
    assert cluster.baton_json("verify", "--node", follower.index) == {
        "good": True,
        "through": 500,
        "node": follower.index,
        "members": [{"index": index, **row} for index in range(3)],
    }

    follower.kill()
    result = cluster.baton("verify", status=1)
    assert f"member {follower.index} was not checked: it is unreachable" in result.stderr
    rows = [line.split() for line in result.stdout.splitlines()]
    assert [str(cluster.wait_leader()), "good", "1", "500", "0"] in rows


def test_verify_needs_no_leader(cluster: Cluster) -> None:
    cluster.append("a", "b")
    cluster.wait_commit(2)
    for member in cluster.members[1:]:
        member.kill()
    wait_trouble(cluster, cluster.members[0], "majority")
    report = cluster.baton_json("verify", status=1)
    assert [(row["finding"], row["checked"]) for row in report["members"]] == [
        ("good", 2), ("unreachable", None), ("unreachable", None)
    ]


@both_durabilities
@pytest.mark.parametrize("tear", ["short", "holed"])
def test_a_torn_tail_is_mended(make_cluster: MakeCluster, durability: str, tear: str) -> None:
    # The long timeout puts off the idle sync, after which the same bytes would count as damage.
    cluster = make_cluster(durability=durability, timeout="30s")
    victim = cluster.followers()[0]
    cluster.append("first", "second")
    cluster.append("the torn entry")
    cluster.wait(
        lambda: any(b"the torn entry" in path.read_bytes() for path in segments(victim)),
        "the entry to be written",
    )
    lose_power(victim)
    spot = Spot(victim, "torn entry")
    if tear == "short":
        os.truncate(spot.path, spot.offset)
    else:
        spot.damage()
    cluster.start()
    cluster.wait_commit(3)
    assert cluster.read("--stale", node=victim.index) == ["first", "second", "the torn entry"]
    wait_verified(cluster)
    assert spot.is_intact() and "damaged" not in victim.log()


@both_durabilities
def test_damage_is_found_at_start(make_cluster: MakeCluster, durability: str) -> None:
    cluster = make_cluster(ring_size=SMALL_RING, durability=durability)
    load = stopped_with_a_log(cluster, WITHIN_A_SEGMENT)
    spot = Spot(cluster.members[1], "a-50-").damage()
    cluster.start()
    cluster.wait(spot.is_intact, "the record to be mended with nobody reading it")
    audit(cluster, [load])


@pytest.mark.parametrize("finder", ["read", "verify"])
def test_damage_in_an_old_segment_is_found(make_cluster: MakeCluster, finder: str) -> None:
    cluster = make_cluster(ring_size=SMALL_RING)
    load = stopped_with_a_log(cluster, BEYOND_A_SEGMENT)
    victim = cluster.members[1]
    cluster.start()
    spot = Spot(victim, "a-50-").damage()
    assert spot.path != segments(victim)[-1]
    if finder == "read":
        wanted = [outcome.entry for outcome in load.outcomes[49:52]]
        assert cluster.read("--from", 50, "--count", 3, node=victim.index) == wanted
    else:
        assert [row["mended"] for row in cluster.baton_json("verify")["members"]] == [0, 1, 0]
    assert spot.is_intact()


def test_a_missing_old_segment_is_fetched_again(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(ring_size=SMALL_RING)
    load = stopped_with_a_log(cluster, BEYOND_A_SEGMENT)
    segments(cluster.members[1])[0].unlink()
    cluster.start()
    wait_verified(cluster)
    audit(cluster, [load])


@both_durabilities
def test_damage_at_different_places_loses_nothing(
    make_cluster: MakeCluster, durability: str
) -> None:
    cluster = make_cluster(ring_size=SMALL_RING, durability=durability)
    load = stopped_with_a_log(cluster, BEYOND_A_SEGMENT)
    spots = [
        Spot(member, f"a-{number + member.index}-").damage()
        for member in cluster.members
        for number in (50, 900)
    ]
    cluster.start()
    audit(cluster, [load])
    wait_verified(cluster)
    assert all(spot.is_intact() for spot in spots)


def test_damage_in_the_last_block_at_different_places_loses_nothing(
    make_cluster: MakeCluster
) -> None:
    # With so long a timeout, no idle sync comes before the power goes.
    cluster = make_cluster(durability="disk", timeout="5s", heartbeat="20ms")
    entries = [f"entry-{number}-" for number in range(40)]
    for entry in entries:
        cluster.wait_commit(cluster.append(entry)[0])
    lose_power(*cluster.members)
    cluster.configure(timeout="500ms")
    for member in cluster.members:
        Spot(member, entries[10 + 10 * member.index]).damage()
    cluster.start()
    assert cluster.append("next") == [len(entries) + 1]
    assert cluster.read(LONG) == [*entries, "next"]


def test_a_record_damaged_everywhere_is_reported(make_cluster: MakeCluster) -> None:
    # Members give up on mending after a number of timeouts.
    cluster = make_cluster(ring_size=SMALL_RING, timeout="50ms")
    load = stopped_with_a_log(cluster, WITHIN_A_SEGMENT)
    for member in cluster.members:
        Spot(member, "a-50-").damage()
    cluster.start()

    result = cluster.baton(LONG, "read", status=1)
    assert result.stdout.splitlines() == [outcome.entry for outcome in load.outcomes[:50]]
    assert "bad copy of entry 51" in result.stderr
    cluster.wait(lambda: findings(cluster) == ["damaged"] * 3, "verify to report the damage")
    wait_trouble(cluster, cluster.members[0], "damaged")
    assert cluster.append("the log goes on") == [WITHIN_A_SEGMENT + 1]
