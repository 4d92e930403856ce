"""A rolling upgrade from a release without keys: this source, built with that feature level."""

import contextlib
import fcntl
import os
import shutil

import pytest

from backups import LONG, snapshot
from disks import wait_verified
from keys import kv, kv_error, put
from monitoring import wait_answer
from programs import BATOND, ROOT, run
from scratch import LOAD
from workload import OVER_THE_NETWORK, audit, under_load

pytestmark = pytest.mark.whole_matrix

BUILD_SECONDS = 1200
MARK_BYTES = 1024


def build(folder, commit):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    source = run("git", "-C", ROOT, "archive", "HEAD", text=False).stdout
    run("tar", "-x", "-C", folder, input=source)
    for command in (["autoreconf", "--install"],
                    ["./configure", "--disable-lto", "CFLAGS=-O1 -DHIGHEST_LEVEL=1"],
                    ["make", f"-j{os.cpu_count()}", "batond", "baton", "tests/cluster/load"]):
        run(*command, cwd=folder, timeout=BUILD_SECONDS)
    (folder / commit).touch()


@pytest.fixture(scope="module")
def earlier():
    """The folder with that release's programs, which is kept for the next run."""
    head = shutil.which("git") and run("git", "-C", ROOT, "rev-parse", "HEAD", status=None)
    if not head or head.returncode != 0:
        pytest.skip("this copy has no git history")
    folder = ROOT / "build" / "level-1"
    folder.parent.mkdir(exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / head.stdout.strip()).exists():
            build(folder, head.stdout.strip())
    return folder


def start_loads(cluster, stack, earlier):
    loads = []
    for release, program in (("old", earlier / "tests/cluster/load"), ("new", LOAD)):
        cluster.load = program
        for way, node in (("local", None), ("remote", OVER_THE_NETWORK)):
            loads.append(stack.enter_context(under_load(cluster, f"{release}.{way}", node, 500)))
    return loads


def expect_no_keys_yet(cluster, earlier):
    """Whoever leads, and whoever is asked. Each release's `baton` reads the other's status."""
    for leader in cluster.members:
        cluster.transfer(leader.index)
        for member in cluster.members:
            node = ["--node", member.index]
            for action in (["put", "key", "early"], ["get", "key"]):
                refusal = kv_error(cluster, *node, *action)
                assert "upgrade not finished" in refusal, refusal
    for member in cluster.members:
        assert cluster.wait_status(member.index)["level"] == 1
        assert "follower" in run(earlier / "baton", "-c", cluster.hosts_file, "--node",
                                 member.index, "status").stdout


def contents(folder):
    """Opening a log moves the mark in a segment's head, and cuts off the room behind its end."""
    return {name: data[MARK_BYTES:].rstrip(b"\0") if name.startswith("segment-") else data
            for name, data in snapshot(folder).items()}


@pytest.mark.parametrize("fabric, durability", [("shm", "memory"), ("shm", "disk"),
                                                ("ofi", "disk")])
def test_an_upgrade_rolls_and_can_be_undone_until_its_end(
    make_cluster, earlier, tmp_path, fabric, durability
):
    cluster = make_cluster(start=False, fabric=fabric, durability=durability, heartbeat="20ms")
    old = earlier / "batond"
    for member in cluster.members:
        member.program = old
    cluster.start()

    with contextlib.ExitStack() as stack:
        loads = start_loads(cluster, stack, earlier)

        def replace(index, program):
            member = cluster.members[index]
            member.stop()
            member.program = program
            cluster.start()
            wait_answer(member, "/ready", 200)
            for load in loads:
                load.wait_progress(count=50)

        for index, program in ((0, BATOND), (1, BATOND), (0, old), (0, BATOND)):
            replace(index, program)
            expect_no_keys_yet(cluster, earlier)
        cluster.baton(LONG, "backup", tmp_path / "mixed")

        replace(2, BATOND)
        cluster.wait(lambda: cluster.wait_status(0)["level"] == 2, "the level to rise")
        put(cluster, "key", "late")
        replace(cluster.wait_leader(), BATOND)
        assert kv(cluster, "get", "key") == "late\n"
    assert not [load.failures() for load in loads if load.failures()]
    audit(cluster, loads)
    wait_verified(cluster)
    by_old = run(earlier / "baton", "-c", cluster.hosts_file, LONG, "read").stdout
    is_same = by_old.splitlines() == cluster.read()
    assert is_same

    member = cluster.followers()[0]
    member.stop()
    before = contents(member.data_dir)
    refusal = run(old, "-c", cluster.hosts_file, "--index", member.index, status=1).stderr
    assert "run a newer Baton" in refusal, refusal
    after = contents(member.data_dir)
    changed = [name for name in before | after if before.get(name) != after.get(name)]
    assert changed == []
    cluster.start()
    assert kv(cluster, "get", "--stale", "--node", member.index, "key") == "late\n"
