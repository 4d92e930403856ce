"""The settings `cpu` and `huge_pages`."""

import os
import re
from pathlib import Path

from programs import BATOND, run


def test_cpu_gives_the_protocol_thread_a_processor_of_its_own(make_cluster):
    allowed = os.sched_getaffinity(0)
    cluster = make_cluster(3, cpu=max(allowed))
    assert cluster.append("a") == [1]

    def threads():
        return [((task / "comm").read_text().strip(), os.sched_getaffinity(int(task.name)))
                for task in Path(f"/proc/{cluster.members[0].pid}/task").iterdir()]

    cluster.wait(lambda: [name for name, _ in threads()].count("crash-watcher") == 2,
                 "the threads that the protocol thread starts")
    assert {"baton-protocol", "baton-disk"} <= {name for name, _ in threads()}
    for name, place in threads():
        assert place == ({max(allowed)} if name == "baton-protocol"
                         else allowed - {max(allowed)} or allowed), name


def test_a_processor_that_the_host_lacks_is_refused(tmp_path):
    hosts = tmp_path / "hosts.conf"
    hosts.write_text(f"127.0.0.1\n[cluster]\ncpu = 1023\ndata_dir = {tmp_path}/data\n")
    assert "cpu = 1023, but this host has no such" in run(BATOND, "-c", hosts, status=2).stderr
    assert "note: " in run(BATOND, "-c", hosts, "--check").stderr
    assert not (tmp_path / "data").exists()


def huge_kib(member):
    summary = Path(f"/proc/{member.pid}/smaps_rollup").read_text()
    return int(re.search(r"ShmemPmdMapped: *(\d+)", summary)[1])


def huge_page_policy():
    policy = Path("/sys/kernel/mm/transparent_hugepage/shmem_enabled")
    return re.search(r"\[(.*)\]", policy.read_text())[1] if policy.exists() else "deny"


def test_rings_are_in_huge_pages_or_the_log_says_why_not(make_cluster):
    """A kernel that has them may still have none to spare, if its memory is broken up."""
    cluster = make_cluster(2, ring_size="4MiB")
    cluster.append("a")
    version = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    has_them = version >= (6, 1) and huge_page_policy() != "deny"
    rings = sum("does without huge pages" not in member.log() for member in cluster.members)
    for member in cluster.members:
        assert ("gives tmpfs none" not in member.log()) == has_them
        assert huge_kib(member) >= 2048 * (2 * rings - 1)  # a peer's first is mapped only in part


def test_huge_pages_can_be_turned_off(make_cluster):
    member = make_cluster(1, ring_size="4MiB", huge_pages="no").members[0]
    forced = huge_page_policy() == "force" or "huge=" in Path("/proc/mounts").read_text()
    assert forced or huge_kib(member) == 0
    assert "huge pages" not in member.log()
