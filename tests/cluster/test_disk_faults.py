"""Disks that hang, fail or fill up."""

import contextlib
import time
from pathlib import Path
from typing import Callable

import pytest

from disks import (SEGMENT_BYTES, SMALL_RING, FaultyDisk, SmallDisks, build_shim, lose_power,
                   wait_trouble, wait_verified)
from scratch import Cluster
from workload import Load, audit, common_log, fill, under_load

MakeCluster = Callable[..., Cluster]

both_durabilities = pytest.mark.parametrize("durability", ["memory", "disk"])

LONG = "--timeout=30s"
SMALL_DISK = SEGMENT_BYTES + (6 << 20)
PADDING = 40_000
OVERFLOWING = 1500  # entries that exceed a small disk and the ring together


@pytest.fixture(scope="module")
def shim(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return build_shim(tmp_path_factory.mktemp("shim"))


def start_faulty(cluster: Cluster, shim: Path) -> list[FaultyDisk]:
    disks = [FaultyDisk(cluster, member, shim) for member in cluster.members]
    cluster.wait_settled()
    return disks


def epoch(cluster: Cluster) -> int:
    return int(cluster.baton_json(LONG, "status", "--wait")["epoch"])


@pytest.mark.parametrize("durability, flags", [("disk", []), ("memory", ["--sync"])])
def test_an_append_waits_for_a_majority_of_disks(
    make_cluster: MakeCluster, shim: Path, durability: str, flags: list[str]
) -> None:
    cluster = make_cluster(start=False, durability=durability)
    disks = start_faulty(cluster, shim)
    one, other = (disks[member.index] for member in cluster.followers())
    with one.holding("syncs"):
        cluster.baton(LONG, "append", *flags, "on two disks")
        with other.holding("syncs"):
            cluster.baton("--timeout=500ms", "append", *flags, "on one disk", status=3)
            other.wait_held()
    cluster.baton(LONG, "append", *flags, "on all")
    assert common_log(cluster) == ["on two disks", "on one disk", "on all"]


def test_a_recovery_loses_only_what_no_disk_had(make_cluster: MakeCluster, shim: Path) -> None:
    cluster = make_cluster(start=False)
    disks = start_faulty(cluster, shim)
    cluster.baton(LONG, "append", "--sync", "synced")
    with contextlib.ExitStack() as holds:
        for disk in disks:
            holds.enter_context(disk.holding("writes"))
        assert cluster.append("only in the rings") == [2]
        lose_power(*cluster.members)
    for member in cluster.members:
        member.start()
    wait_trouble(cluster, cluster.members[0], "`baton recover`")
    recovery = cluster.baton(LONG, "recover", "--yes", "--node", 0)
    assert "Any entry after 1 is lost" in recovery.stdout
    assert cluster.append("anew") == [2]
    assert common_log(cluster) == ["synced", "anew"]


@both_durabilities
@pytest.mark.parametrize("role", ["leader", "follower"])
def test_a_failed_sync_ends_the_member(
    make_cluster: MakeCluster, shim: Path, durability: str, role: str
) -> None:
    cluster = make_cluster(start=False, durability=durability, timeout="200ms")
    disks = start_faulty(cluster, shim)
    victim = cluster.members[cluster.wait_leader()] if role == "leader" else cluster.followers()[0]
    with under_load(cluster, "a") as load:
        disks[victim.index].fail_next_sync()
        assert victim.wait_exit() == 1
        assert "Input/output error" in victim.log() and not disks[victim.index].was_retried()
        load.wait_progress(count=100)
        cluster.start()
        load.wait_progress()
    audit(cluster, [load])
    wait_verified(cluster)


@both_durabilities
def test_a_leader_with_a_hung_disk_hands_over(
    make_cluster: MakeCluster, shim: Path, durability: str
) -> None:
    cluster = make_cluster(start=False, durability=durability, ring_size=SMALL_RING,
                           timeout="100ms")
    disks = start_faulty(cluster, shim)
    with under_load(cluster, "a", padding=2000) as load:
        leader = cluster.wait_leader()
        with disks[leader].holding("writes"):
            disks[leader].wait_held()
            wait_trouble(cluster, cluster.members[leader], "disk does not answer")
            cluster.wait_leader(other_than=leader)
            load.wait_progress(epoch=epoch(cluster), count=100)
        cluster.wait_settled()
    audit(cluster, [load])


@both_durabilities
def test_a_short_stall_causes_no_election(
    make_cluster: MakeCluster, shim: Path, durability: str
) -> None:
    cluster = make_cluster(start=False, durability=durability, timeout="500ms")
    disks = start_faulty(cluster, shim)
    before = epoch(cluster)
    with under_load(cluster, "a") as load:
        with contextlib.ExitStack() as holds:
            for disk in disks:
                holds.enter_context(disk.holding("writes"))
            disks[cluster.wait_leader()].wait_held()
            time.sleep(1.5)  # the stall itself: three timeouts
        load.wait_progress(count=100)
    assert epoch(cluster) == before and not load.failures()
    audit(cluster, [load])


@both_durabilities
@pytest.mark.parametrize("remedy", ["trim", "more room"])
def test_one_full_disk_stops_only_its_member(
    make_cluster: MakeCluster, durability: str, remedy: str
) -> None:
    cluster = make_cluster(start=False, durability=durability, ring_size=SMALL_RING)
    victim = cluster.members[0]
    with contextlib.closing(SmallDisks(cluster, [victim], SMALL_DISK)) as disks:
        cluster.baton(LONG, "transfer", victim.index)
        load = fill(cluster, "a", OVERFLOWING, PADDING)
        view = wait_trouble(cluster, victim, "disk is full")
        assert view["leader"] != victim.index and view["members"][0]["commit"] < OVERFLOWING

        if remedy == "trim":
            cluster.baton(LONG, "trim", OVERFLOWING - 9)
        else:
            disks.resize(victim, 4 * SMALL_DISK)
        cluster.wait_commit(OVERFLOWING)
        wait_verified(cluster)
        newest = [outcome.entry for outcome in load.outcomes[-10:]]
        assert cluster.read("--stale", "--from", OVERFLOWING - 9, node=victim.index) == newest
        victim.wait_log("the disk has room again")


@both_durabilities
@pytest.mark.parametrize("size", [1, 3])
def test_full_disks_everywhere_can_be_trimmed(
    make_cluster: MakeCluster, durability: str, size: int
) -> None:
    cluster = make_cluster(size, start=False, durability=durability, ring_size=SMALL_RING)
    with (
        contextlib.closing(SmallDisks(cluster, cluster.members, SMALL_DISK)) as disks,
        contextlib.closing(Load(cluster, "a", None, 10**7, OVERFLOWING, PADDING)) as load,
    ):
        for member in cluster.members:
            wait_trouble(cluster, member, "disk is full")
        probe = ["--timeout=300ms", "append", "." * PADDING]
        cluster.wait(lambda: cluster.baton(*probe, status=None).returncode, "appends to fail")
        # A full disk must not keep a member from starting either.
        cluster.members[-1].kill()
        disks.start(cluster.members[-1])
        stuck = wait_trouble(cluster, cluster.members[-1], "disk is full")["commit"]
        assert stuck < OVERFLOWING

        oldest = stuck - 50
        cluster.baton(LONG, "trim", oldest)
        load.finish()
        last = cluster.append("resumed")[0]
        log = dict(enumerate(cluster.read(), oldest))
        assert log[last] == "resumed"
        kept = [outcome for outcome in load.outcomes if outcome.at >= oldest]
        assert kept and all(log[outcome.at] == outcome.entry for outcome in kept)
        wait_verified(cluster)


def begin_epochs(cluster: Cluster, disks: SmallDisks, count: int) -> None:
    """A member that is alone elects itself at each start, which adds an epoch to its history."""
    (member,) = cluster.members
    for _ in range(count):
        member.kill()
        disks.start(member)
        cluster.wait(lambda: (cluster.status(0) or {}).get("leader") == 0, "the member to lead")


@pytest.mark.parametrize("elections", [100, 450])
def test_elections_on_a_full_disk_do_not_keep_the_ring_from_being_saved(
    make_cluster: MakeCluster, elections: int
) -> None:
    """The history outgrows a file of the least size, or even the headroom that it was given."""
    cluster = make_cluster(1, start=False, ring_size=SMALL_RING)
    (member,) = cluster.members
    with contextlib.closing(SmallDisks(cluster, [member], 8 << 20)) as disks:
        disks.fill_up(member)
        load = fill(cluster, "a", 20, 2 * PADDING)
        wait_trouble(cluster, member, "disk is full")
        disks.fill_up(member)
        begin_epochs(cluster, disks, elections)
        member.stop()
        (member.runtime_dir / "ring").unlink(missing_ok=True)
        disks.resize(member, 32 << 20)
        disks.start(member)
        cluster.wait_settled()
        audit(cluster, [load])
        cluster.stop()


def test_a_history_that_has_outgrown_a_full_disk_does_not_block_a_trim(
    make_cluster: MakeCluster,
) -> None:
    cluster = make_cluster(1, start=False, durability="disk", ring_size=SMALL_RING)
    (member,) = cluster.members
    with contextlib.closing(SmallDisks(cluster, [member], SMALL_DISK)) as disks:
        fill(cluster, "a", 900, PADDING)
        # This covers the zeros that were written ahead, whose room a restart would free.
        last = int(cluster.baton(LONG, "append", input="." * 600_000 + "\n").stdout)
        disks.fill_up(member)
        begin_epochs(cluster, disks, 100)
        wait_trouble(cluster, member, "disk is full")
        cluster.baton("--timeout=10s", "trim", last)
        assert cluster.append("resumed") == [last + 1]
        cluster.stop()
