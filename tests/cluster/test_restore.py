"""`baton restore`: what it refuses, what a failure leaves, and a member that rejoins."""

import contextlib
import itertools
import os
import shutil
import signal
import struct
from pathlib import Path
from typing import Callable

import pytest

from backups import QUICK, back_up, recover, snapshot, wipe
from disks import SmallDisks, wait_verified
from programs import BATON, BATOND, run
from scratch import Cluster
from workload import audit, common_log, under_load

MakeCluster = Callable[..., Cluster]

HEAD_BYTES = 256
ENTRIES = ["a", "b" * 300_000, "c"]


@pytest.fixture(scope="module")
def backup(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("backup") / "log.backup"
    with contextlib.closing(Cluster(1)) as cluster:
        cluster.start()
        cluster.append(*ENTRIES)
        back_up(cluster, path)
    return path


def flipped(data: bytes, offset: int) -> bytes:
    return data[:offset] + bytes([data[offset] ^ 1 << offset % 8]) + data[offset + 1:]


def test_a_bad_file_changes_nothing(
    make_cluster: MakeCluster, backup: Path, tmp_path: Path
) -> None:
    cluster = make_cluster(start=False)
    good = backup.read_bytes()
    records = HEAD_BYTES + struct.unpack_from("<Q", good, 160)[0]
    assert HEAD_BYTES < records < 1000
    cases = [(b"", "is empty"), (cluster.hosts_file.read_bytes(), "is not a Baton backup"),
             (good + b"\0", "is too long"), (flipped(good, 9), "is not a Baton backup")]
    cases += [(good[:size], "is truncated")
              for size in (20, 100, HEAD_BYTES + 8, records, records + 48, len(good) - 1)]
    offsets = [0, *range(12, records + 160, 13), len(good) // 2, len(good) - 1]
    cases += [(flipped(good, offset), "is damaged") for offset in offsets]
    bad = tmp_path / "bad"
    for data, words in cases:
        bad.write_bytes(data)
        assert f"{bad} {words}" in cluster.baton("restore", bad, status=1).stderr
    os.mkfifo(tmp_path / "pipe")
    for name, words in (("pipe", "not a regular"), (".", "not a regular"), ("none", "No such")):
        assert words in cluster.baton("restore", tmp_path / name, status=1).stderr
    assert "no member 7" in cluster.baton("restore", backup, "--node", 7, status=2).stderr
    assert "is whole: entries 1 to 3" in run(BATON, "restore", "--check", backup, cwd="/").stdout
    assert not cluster.data_dir.exists()


def test_a_member_that_runs_or_has_data_is_refused(cluster: Cluster, backup: Path) -> None:
    cluster.append("precious")
    first, _, last = cluster.members
    assert "member 0 is running" in cluster.baton("restore", backup, status=1).stderr
    cluster.stop()
    wipe(first)
    before = snapshot(cluster.data_dir)
    refusal = cluster.baton("restore", backup, status=1).stderr
    assert "member 1 already has data" in refusal and "move the folder away" in refusal
    assert snapshot(cluster.data_dir) == before and not first.data_dir.exists()

    cluster.start()
    assert common_log(cluster) == ["precious"]
    shutil.rmtree(last.data_dir)
    assert "is running" in cluster.baton("restore", backup, "--node", 2, status=1).stderr
    last.kill()


def test_a_restored_member_rejoins_with_a_head_start(cluster: Cluster, tmp_path: Path) -> None:
    file = tmp_path / "log.backup"
    with under_load(cluster, "a") as load:
        load.wait_progress(count=100)
        last = back_up(cluster, file)["last"]
        member = cluster.followers()[0]
        epoch = cluster.wait_status(member.index)["epoch"]
        wipe(member)
        load.wait_progress(count=100)
        assert cluster.baton_json("restore", file, "--node", member.index)["restored"] == [
            member.index]
        cluster.start()
        member.wait_log(f"in epoch {epoch} from entry {last + 1};")
        cluster.transfer(member.index)
        load.wait_progress(epoch + 1)
    assert not load.failures()
    audit(cluster, [load])
    wait_verified(cluster)


def test_the_lists_of_members_in_a_backup_bind_nobody(
    make_cluster: MakeCluster, tmp_path: Path
) -> None:
    file = tmp_path / "log.backup"
    old = make_cluster(2)
    old.append("a")
    back_up(old, file)
    newcomer = old.add_member(start=False)
    old.baton("restore", file, "--node", newcomer.index)
    newcomer.start()
    old.wait_voter(newcomer.index)
    newcomer.wait_log("from entry 2;")
    old.remove_member(0)
    old.append("b")

    # The second backup's log has lists of two generations.
    for size, entry in ((2, "c"), (1, "d")):
        back_up(old, file)
        before = old.read()
        old.stop()
        new = make_cluster(size, start=False, **QUICK)
        new.baton("restore", file, "--node", 0)
        recover(new)
        new.stop()
        new.start()
        new.append(entry)
        assert common_log(new) == [*before, entry]
        for member in new.members:
            rows = new.wait_status(member.index)["members"]
            assert [row["port"] for row in rows] == [listed.port for listed in new.members]
        old = new


def test_a_member_restored_from_another_cluster_does_no_harm(
    cluster: Cluster, backup: Path
) -> None:
    cluster.append("ours")
    stranger = cluster.followers()[0]
    wipe(stranger)
    cluster.baton("restore", backup, "--node", stranger.index)
    stranger.start()
    stranger.wait_log("cluster id")
    stranger.stop()
    cluster.append("more")
    assert common_log(cluster) == ["ours", "more"]


def test_a_full_disk_leaves_no_data(make_cluster: MakeCluster, backup: Path) -> None:
    cluster = make_cluster(1, start=False)
    (member,) = cluster.members
    with contextlib.closing(SmallDisks(cluster, [member], 1 << 20)) as disks:
        member.stop()
        cluster.client_wrapper = disks.enter
        run(*disks.enter, "find", member.data_dir, "-type", "f", "-delete")
        for size in (8 << 10, 200 << 10):
            disks.resize(member, size)
            assert "No space left" in cluster.baton("restore", backup, status=1).stderr
            assert run(*disks.enter, "ls", member.data_dir).stdout == "lock\n"
        disks.resize(member, 1 << 20)
        assert cluster.baton_json("restore", backup)["restored"] == [0]


def test_a_restore_that_is_killed_at_any_sync_never_passes_for_whole(
    make_cluster: MakeCluster, backup: Path
) -> None:
    cluster = make_cluster(1, start=False)
    (member,) = cluster.members
    for count in itertools.count(1):
        # LeakSanitizer cannot work under a tracer.
        cluster.client_wrapper = ["strace", "-E", "LSAN_OPTIONS=detect_leaks=0", "-o", os.devnull,
                                  "-e", "trace=fdatasync", "-e",
                                  f"inject=fdatasync:signal=KILL:when={count}"]
        status = cluster.baton("restore", backup, status=None).returncode
        if status == 0:
            break
        assert status == -signal.SIGKILL
        before = snapshot(member.data_dir)
        assert "`baton restore` again" in run(BATOND, "-c", cluster.hosts_file, status=1).stderr
        assert snapshot(member.data_dir) == before
    assert count > 5
    cluster.client_wrapper = []
    recover(cluster)
    assert cluster.read() == ENTRIES
