"""What the leader's protocol thread does for each entry. Speed itself is for benchmarks."""

import os
import shutil
from pathlib import Path
from typing import Callable

import pytest

from scratch import Cluster

ENTRIES = 100_000


def protocol_thread(pid: int) -> str:
    return next(
        task.name
        for task in Path(f"/proc/{pid}/task").iterdir()
        if (task / "comm").read_text() == "baton-protocol\n"
    )


def test_a_busy_leader_makes_no_system_call_for_each_entry(
    make_cluster: Callable[..., Cluster], tmp_path: Path
) -> None:
    if shutil.which("strace") is None:
        assert os.environ.get("CI") != "true", "strace is missing"
        pytest.skip("strace is missing")
    cluster = make_cluster(3, start=False, timeout="5s")
    leader = cluster.members[0]
    leader.start(wrapper=["strace", "-D", "-ff", "-o", tmp_path / "calls"])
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
