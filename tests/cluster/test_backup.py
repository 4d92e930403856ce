"""`baton backup` of a running cluster, and what comes back from it."""

import signal
import struct
from pathlib import Path
from typing import Callable

import pytest

from backups import LONG, QUICK, back_up, drafts, full_log, held_backup, recover, wipe, xadd_once
from disks import SEGMENT_BYTES, SMALL_RING, Spot, lose_power, segments, wait_verified
from programs import BATON, run
from raw_session import (PAGE_BYTES, QUEUE_BYTES, REPLIES_PRODUCED, REPLY_BYTES, request,
                         session_with)
from scratch import SCRATCH_SETTINGS, Cluster
from workload import fill, under_load

MakeCluster = Callable[..., Cluster]

PADDING = 40_000
PER_SEGMENT = SEGMENT_BYTES // (PADDING // 2)


@pytest.fixture
def file(tmp_path: Path) -> Path:
    return tmp_path / "log.backup"


def epoch_of(cluster: Cluster) -> int:
    return cluster.wait_status(cluster.wait_leader())["epoch"]


@pytest.mark.threads
def test_a_backup_under_load_reads_back_identical_on_wiped_members(
    make_cluster: MakeCluster, file: Path
) -> None:
    cluster = make_cluster(ring_size=SMALL_RING)
    trimmed_id = xadd_once(cluster, "trimmed")
    cluster.baton("append", "--atomic", "a", "b", "c")
    cluster.baton(LONG, "trim", 3)  # inside the batch
    kept_id = xadd_once(cluster, "kept")
    cluster.baton("append", "--file", "-", input=bytes(range(256)) * 4096)
    with under_load(cluster, "a") as load:
        cluster.transfer(cluster.followers()[0].index)
        acknowledged = load.wait_progress(count=500)
        with held_backup(cluster, file) as held:
            cluster.members[held.source].kill()
            load.wait_progress()
            report, shown = held.finish()
        load.wait_progress()
    assert "backing up" in shown and "(100%)" in shown and "again" not in shown
    assert report["oldest"] == 3 and report["last"] >= acknowledged
    assert report["bytes"] == file.stat().st_size and not drafts(file)
    before = full_log(cluster, "--count", report["last"] - 2)
    old_epoch = epoch_of(cluster)

    wipe(*cluster.members)
    assert cluster.baton_json("restore", file)["restored"] == [0, 1, 2]
    recover(cluster)
    cluster.wait_commit(report["last"])
    for member in cluster.members:
        identical = full_log(cluster, "--stale", "--node", member.index) == before
        assert identical
    assert (xadd_once(cluster, "trimmed"), xadd_once(cluster, "kept")) == (trimmed_id, kept_id)
    receipt = cluster.baton_json("append", "next")
    assert receipt["index"] == report["last"] + 1 and receipt["epoch"] > old_epoch
    wait_verified(cluster)


def test_epochs_rise_above_those_that_came_after_the_backup(
    make_cluster: MakeCluster, file: Path
) -> None:
    cluster = make_cluster(1, durability="disk")
    cluster.append("a")
    back_up(cluster, file)
    for _ in range(2):
        lose_power(*cluster.members)  # which takes the epoch above the ceiling
        cluster.start()
    for _ in range(2):
        highest = epoch_of(cluster)
        wipe(*cluster.members)
        cluster.baton("restore", file)
        recover(cluster)
        assert epoch_of(cluster) > highest


def test_a_trim_waits_for_the_backup_or_makes_it_start_again(
    make_cluster: MakeCluster, tmp_path: Path
) -> None:
    cluster = make_cluster(ring_size=SMALL_RING)
    last = len(fill(cluster, "a", PER_SEGMENT + 300, PADDING).outcomes)
    leader = cluster.members[cluster.wait_leader()]
    follower, other = cluster.followers()
    with held_backup(cluster, tmp_path / "patient", "--node", follower.index) as patient:
        with held_backup(cluster, tmp_path / "orphan") as orphan:
            cluster.baton(LONG, "trim", last - 20)
            cluster.wait(lambda: len(segments(other)) == 1, "a member with no backup to trim")
            report, shown = patient.finish()
            assert (report["oldest"], report["last"]) == (1, last) and "again" not in shown
            cluster.wait(lambda: len(segments(follower)) == 1, "the held trim to be done")
            leader.kill()
            report, shown = orphan.finish()
    assert (report["oldest"], report["last"]) == (last - 20, last)
    assert "starting the backup again" in shown and report["bytes"] < 30 * PADDING
    for name in ("patient", "orphan"):
        cluster.baton("restore", "--check", tmp_path / name)


def test_a_backup_leaves_a_frozen_member_and_works_over_the_network(
    cluster: Cluster, file: Path
) -> None:
    for _ in range(4):
        cluster.baton(LONG, "append", "--file", "-", input=b"x" * (1 << 20))
    with held_backup(cluster, file, "--network") as held:
        cluster.members[held.source].freeze()
        held.finish()
    assert cluster.baton_json("restore", "--check", file)["last"] == 4


def test_damage_is_mended_on_the_way_or_fails_the_backup(
    make_cluster: MakeCluster, file: Path
) -> None:
    cluster = make_cluster(durability="disk", timeout="100ms")
    cluster.append("first", "the-fragile-entry", "last")
    cluster.wait_commit(3)
    wait_verified(cluster)
    victim = cluster.followers()[0]
    spot = Spot(victim, "the-fragile-entry").damage()
    assert back_up(cluster, file, "--stale", "--node", victim.index)["last"] == 3
    assert spot.is_intact()
    cluster.baton("restore", "--check", file)

    good = file.read_bytes()
    for member in cluster.members:
        if member is not victim:
            member.kill()
    spot.damage()
    assert "has a bad copy" in cluster.baton(LONG, "backup", "--stale", file, status=1).stderr
    assert file.read_bytes() == good and not drafts(file)


@pytest.mark.parametrize("size", [1, 5])
def test_a_stale_backup_moves_a_cluster_without_a_majority_to_new_addresses(
    make_cluster: MakeCluster, file: Path, size: int
) -> None:
    old = make_cluster()
    old.append("a", "b", "c")
    old.wait_commit(3)
    before = full_log(old)
    survivor = old.followers()[0]
    for member in old.members:
        if member is not survivor:
            member.kill()
    assert "--stale" in old.baton("--timeout=1s", "backup", file, status=1).stderr
    assert not file.exists() and not drafts(file)
    assert back_up(old, file, "--stale")["node"] == survivor.index

    new = make_cluster(size, start=False, **QUICK)
    new.baton("restore", file, "--node", size - 1)
    recover(new)
    assert full_log(new) == before
    new.stop()
    new.configure(**SCRATCH_SETTINGS)
    new.start()
    new.transfer(0)
    assert new.append("d") == [4]
    rows = new.wait_status(0)["members"]
    assert [row["port"] for row in rows] == [member.port for member in new.members]
    wait_verified(new)


def test_a_stale_backup_keeps_acknowledged_entries_whose_commit_was_forgotten(
    make_cluster: MakeCluster, file: Path
) -> None:
    cluster = make_cluster(durability="disk")
    # A member saves its commit along with each new epoch, so let that be done first.
    cluster.wait_commit(cluster.append("a")[0])
    wait_verified(cluster)
    cluster.append("b", "c")
    survivor = cluster.followers()[0]
    cluster.wait_commit(3)
    wait_verified(cluster)
    lose_power(*cluster.members)
    cluster.configure(**QUICK)
    survivor.start()
    cluster.wait_status(survivor.index)
    report = back_up(cluster, file, "--stale")
    assert report["commit"] < report["last"] == 3

    wipe(*cluster.members)
    cluster.baton("restore", file)
    recover(cluster)
    assert cluster.read() == ["a", "b", "c"]


@pytest.mark.parametrize("entries", [0, 2])
def test_a_log_with_no_entries_left_keeps_its_next_index(
    make_cluster: MakeCluster, file: Path, entries: int
) -> None:
    cluster = make_cluster(durability="disk", **QUICK)
    cluster.append(*"ab"[:entries])
    cluster.baton(LONG, "trim", entries + 1)
    assert "no entries" in cluster.baton(LONG, "backup", file).stdout
    wipe(*cluster.members)
    cluster.baton("restore", file)
    recover(cluster)
    assert cluster.append("c") == [entries + 1] and cluster.read() == ["c"]


def test_a_failed_backup_leaves_the_earlier_one(make_cluster: MakeCluster, file: Path) -> None:
    cluster = make_cluster(1)
    back_up(cluster, file)
    earlier = file.read_bytes()
    cluster.append("x" * 100_000)
    limited = ["prlimit", "--fsize=50000", BATON, "-c", cluster.hosts_file]
    full = run(*limited, "backup", file, status=1)
    assert f"cannot write {file}" in full.stderr and not drafts(file)
    for ending, left in ((signal.SIGTERM, 0), (signal.SIGKILL, 1)):
        with held_backup(cluster, file) as held:
            held.process.send_signal(ending)
            assert held.process.wait() == -ending
        assert len(drafts(file)) == left
    assert file.read_bytes() == earlier
    assert "truncated" in cluster.baton("restore", "--check", drafts(file)[0], status=1).stderr

    link = file.with_name("link")
    link.symlink_to(file)
    assert back_up(cluster, link)["bytes"] == file.stat().st_size > len(earlier)
    assert link.is_symlink() and file.stat().st_mode & 0o777 == 0o600


def test_a_backup_replaces_nothing_else(make_cluster: MakeCluster, tmp_path: Path) -> None:
    cluster = make_cluster(1)
    hosts = cluster.hosts_text()
    for path, status, words in (
        (cluster.hosts_file, 1, "is not a backup"),
        (tmp_path, 1, "is not a regular file"),
        (tmp_path / "missing" / "file", 1, "No such file"),
        ("-", 2, "standard output"),
    ):
        assert words in cluster.baton("backup", path, status=status).stderr
    assert cluster.hosts_text() == hosts and not list(tmp_path.iterdir())


def test_a_backup_does_not_replace_one_that_holds_what_it_lacks(
    cluster: Cluster, file: Path
) -> None:
    laggard = cluster.followers()[0]
    cluster.wait_commit(cluster.append("a")[0])
    laggard.stop()
    cluster.append("b")
    back_up(cluster, file)
    earlier = file.read_bytes()
    cluster.stop()
    laggard.start()
    cluster.wait_status(laggard.index)
    assert "only to 1" in cluster.baton(LONG, "backup", "--stale", file, status=1).stderr

    wipe(*cluster.members)
    cluster.start()
    cluster.append("c", "d", "e")
    assert "another cluster" in cluster.baton(LONG, "backup", file, status=1).stderr
    assert file.read_bytes() == earlier and not drafts(file)


def test_a_member_refuses_points_that_are_not_in_its_log(cluster: Cluster) -> None:
    backup, records, invalid, unavailable = 24, 3, 4, 5
    cluster.append("a" * 100, "b")
    cluster.wait_commit(2)
    wait_verified(cluster)

    def order(step: int, position: int) -> bytes:
        return request(backup, 64) + struct.pack("<8Q", step, 0, position, 0, 0, 2**64 - 1, 0, 0)

    cases = [(request(backup), invalid), (order(9, 0), invalid), (order(records, 0), invalid),
             (order(records, 13), invalid), (order(records, 2**64 - 8), unavailable)]
    for member in cluster.members:  # the leader reads its ring, and the others their disks
        with session_with(member) as session:
            for number, (frame, status) in enumerate(cases):
                session.publish(frame)
                answered = REPLY_BYTES * (number + 1)
                cluster.wait(lambda: session.get(REPLIES_PRODUCED) == answered, "a reply")
                at = PAGE_BYTES + QUEUE_BYTES + REPLY_BYTES * number
                assert struct.unpack_from("<IHH", session.memory, at) == (0, 12, status)
        assert "damaged" not in member.log()
