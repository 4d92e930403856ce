"""The settings `cpu` and `huge_pages`."""

import os
import re
from pathlib import Path

from programs import BATOND, run


def test_cpu_gives_the_protocol_thread_a_processor_of_its_own(make_cluster):
    allowed = os.sched_getaffinity(0)
    cluster = make_cluster(1, cpu=max(allowed))
    assert cluster.append("a") == [1]
    places = {(task / "comm").read_text().strip(): os.sched_getaffinity(int(task.name))
              for task in Path(f"/proc/{cluster.members[0].pid}/task").iterdir()}
    assert places.pop("baton-protocol") == {max(allowed)}
    assert "baton-disk" in places
    assert all(place == (allowed - {max(allowed)} or allowed) for place in places.values())


def test_a_processor_that_the_host_lacks_is_refused(tmp_path):
    hosts = tmp_path / "hosts.conf"
    hosts.write_text(f"127.0.0.1\n[cluster]\ncpu = 1023\ndata_dir = {tmp_path}/data\n")
    assert "cpu = 1023, but this host has no such" in run(BATOND, "-c", hosts, status=2).stderr
    assert not (tmp_path / "data").exists()


def huge_kib(member):
    summary = Path(f"/proc/{member.pid}/smaps_rollup").read_text()
    return int(re.search(r"ShmemPmdMapped: *(\d+)", summary)[1])


def test_rings_are_in_huge_pages_or_the_log_says_why_not(make_cluster):
    """Whether there are any depends on the kernel, and on how broken up its memory is."""
    cluster = make_cluster(2, ring_size="4MiB")
    cluster.append("a")
    rings = sum("does without huge pages" not in member.log() for member in cluster.members)
    for member in cluster.members:
        assert huge_kib(member) >= 2048 * (2 * rings - 1)  # a peer's first is mapped only in part


def test_huge_pages_can_be_turned_off(make_cluster):
    member = make_cluster(1, ring_size="4MiB", huge_pages="no").members[0]
    policy = Path("/sys/kernel/mm/transparent_hugepage/shmem_enabled")
    forced = policy.exists() and "[force]" in policy.read_text()
    assert forced or "huge=" in Path("/proc/mounts").read_text() or huge_kib(member) == 0
    assert "huge pages" not in member.log()
