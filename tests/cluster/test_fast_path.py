"""What the leader and a client do for each entry. Speed itself is for benchmarks."""

import contextlib
import os
import shutil
from pathlib import Path
from typing import Callable

import pytest

from islands import Islands
from programs import BATON, run
from remote_clients import PATIENTLY, hosts_elsewhere
from scratch import Cluster

ENTRIES = 100_000
STRACE = ["strace", "-E", "LSAN_OPTIONS=detect_leaks=0"]  # which cannot work under a tracer


def need_strace() -> None:
    if shutil.which("strace") is None:
        assert os.environ.get("CI") != "true", "strace is missing"
        pytest.skip("strace is missing")


def protocol_thread(pid: int) -> str:
    return next(
        task.name
        for task in Path(f"/proc/{pid}/task").iterdir()
        if (task / "comm").read_text() == "baton-protocol\n"
    )


def test_a_busy_leader_makes_no_system_call_for_each_entry(
    make_cluster: Callable[..., Cluster], tmp_path: Path
) -> None:
    need_strace()
    cluster = make_cluster(3, start=False, timeout="5s")
    leader = cluster.members[0]
    leader.start(wrapper=[*STRACE, "-D", "-ff", "-o", tmp_path / "calls"])
    for member in cluster.members[1:]:
        member.start()
    cluster.wait_settled()
    cluster.baton("transfer", 0)
    trace = tmp_path / f"calls.{protocol_thread(leader.pid)}"

    before = trace.read_text().count("\n")
    indexes = cluster.baton("append", input="entry\n" * ENTRIES).stdout.split()
    calls = trace.read_text().count("\n") - before
    assert len(indexes) == ENTRIES
    assert 0 < calls < ENTRIES / 10


def test_a_client_beside_a_member_makes_no_system_call_for_each_entry_and_no_connection(
    make_cluster: Callable[..., Cluster], tmp_path: Path
) -> None:
    need_strace()
    # The other member is not at a loopback address, so it is one that the client could dial.
    cluster = make_cluster(2, start=False, timeout="5s", heartbeat="50ms")
    with contextlib.closing(Islands(cluster)) as islands:
        follower = cluster.followers()[0].index
        client = [BATON, "-c", hosts_elsewhere(cluster, "home", [follower]), *PATIENTLY]
        indexes = run(*islands.hosts[follower].enter, *STRACE, "-f", "-o", tmp_path / "calls",
                      *client, "append", input="entry\n" * ENTRIES).stdout.split()
    calls = (tmp_path / "calls").read_text()
    assert len(indexes) == ENTRIES
    assert calls.count("\n") < ENTRIES / 10
    assert "socket(AF_UNIX" in calls and "socket(AF_INET" not in calls


def test_a_reader_that_goes_on_gets_a_megabyte_for_each_turn_on_the_disk(
    make_cluster: Callable[..., Cluster], tmp_path: Path
) -> None:
    """Under load each turn waits for a copy of the log, so small ones would starve the reader."""
    need_strace()
    cluster = make_cluster(1, start=False, ring_size="2MiB", timeout="5s")
    trace = tmp_path / "calls"
    cluster.members[0].start(wrapper=[*STRACE, "-D", "-f", "-e", "trace=pread64", "-o", trace])
    cluster.wait_settled()
    megabytes = 12
    entries = "".join(f"{number:0999}\n" for number in range(1000 * megabytes))
    cluster.baton("append", input=entries)

    before = trace.read_text().count("pread64(")
    assert cluster.baton("read").stdout == entries
    assert 0 < trace.read_text().count("pread64(") - before < 2 * megabytes
