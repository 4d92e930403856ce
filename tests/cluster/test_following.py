"""Readers that follow the log: crowds, laggards, and their view of the ring."""

import os
import signal
import struct
from pathlib import Path

import pytest

from monitoring import metrics
from programs import PATIENCE

LONG = f"--timeout={PATIENCE:g}s"


def follow(cluster, path, count, node):
    with path.open("w") as output:
        return cluster.spawn(LONG, "read", "--follow", "--count", count, "--node", node,
                             stdout=output)


def wait_for_first(cluster, paths):
    cluster.append("first")
    cluster.wait(lambda: all(path.read_text() == "first\n" for path in paths), "the first entry")


def ring_mappings(reader):
    lines = Path(f"/proc/{reader.pid}/maps").read_text().splitlines()
    return [line for line in lines if "/ring" in line]


@pytest.mark.parametrize("durability", ["memory", "disk"])
def test_a_crowd_gets_every_entry_over_many_laps(make_cluster, tmp_path, durability):
    cluster = make_cluster(3, ring_size="2MiB", durability=durability)
    entries = [f"{i}-" + "x" * (700_000 if i % 1500 == 7 else i % 900) for i in range(6000)]
    paths = [tmp_path / str(i) for i in range(24)]
    readers = [follow(cluster, path, len(entries) + 1, 0 if i >= 3 else i)
               for i, path in enumerate(paths)]
    wait_for_first(cluster, paths)
    assert [line.split()[1] for line in ring_mappings(readers[0])] == ["r--s"]

    # These three wake to a reply whose records have long been overwritten.
    for reader in readers[:3]:
        reader.send_signal(signal.SIGSTOP)
    cluster.baton(LONG, "append", input="\n".join(entries) + "\n")
    for reader in readers[:3]:
        reader.send_signal(signal.SIGCONT)
    for reader, path in zip(readers, paths):
        assert reader.wait(PATIENCE) == 0
        assert path.read_text().splitlines() == ["first", *entries]


def test_a_reader_follows_a_ring_that_has_moved(cluster, tmp_path):
    member, path = cluster.followers()[0], tmp_path / "read"
    reader = follow(cluster, path, 1000, member.index)
    wait_for_first(cluster, [path])

    # As if the leader were frozen in the middle of a copy: the guard page's word says so.
    leader = cluster.members[cluster.wait_leader()]
    leader.freeze()
    with (member.runtime_dir / "ring").open("r+b", buffering=0) as ring:
        place = os.sysconf("SC_PAGESIZE") + 128
        permit, = struct.unpack("<Q", os.pread(ring.fileno(), 8, place))
        os.pwrite(ring.fileno(), struct.pack("<Q", permit | 1), place)
    cluster.wait_leader(other_than=leader.index)
    assert "(deleted)" in "".join(ring_mappings(reader))

    expected = "first\n"
    for number in range(20):
        cluster.append(str(number), node=member.index)
        expected += f"{number}\n"
        cluster.wait(lambda: path.read_text() == expected, "the reader to have that entry")
    assert ["(deleted)" in line for line in ring_mappings(reader)] == [False]
    leader.thaw()


def test_status_and_metrics_show_what_a_follower_lacks(make_cluster):
    cluster = make_cluster(3, timeout="20s", heartbeat="20ms")
    leader, follower = cluster.wait_leader(), cluster.followers()[0]
    follower.freeze()
    cluster.append("a", "b", "c", node=leader)

    def lags():
        return [row["lag"] for row in cluster.wait_status(leader)["members"]]

    cluster.wait(lambda: lags() == [3 * (i == follower.index) for i in range(3)], "the lag")
    table = cluster.baton("status", "--node", leader).stdout.splitlines()
    assert [line.split()[-1] for line in table[-4:]] == ["LAG", *map(str, lags())]
    name = f'member_lag_entries{{member="{follower.index}"}}'
    cluster.wait(lambda: metrics(cluster.members[leader])[name] == 3, "the metric")
    follower.thaw()
    cluster.wait(lambda: lags() == [0, 0, 0], "it to catch up")
