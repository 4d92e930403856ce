"""Under `retain = all`, old changes to keys go while the entries among them stay as they were."""

import contextlib
import random

import pytest

from backups import LONG, QUICK, back_up, recover, wipe, xadd_once
from disks import Spot, segments, wait_verified
from keys import kv
from machines import EXAMPLE, MIB, Talker, listed
from resp import Client
from stored import entries_of

CARRIED = "baton.entries"
VALUE = "v" * MIB
GAP = 64 * MIB  # of log between the key store's snapshots
SEGMENT = 16 * MIB
KV_LIMIT = "16MiB"  # which keeps the store's history, and so its snapshots, small


def append_every_kind(cluster, name):
    cluster.append(f"{name} plain", "")
    cluster.baton(LONG, "append", "--atomic", *(f"{name} batch {n}" for n in range(4)))
    xadd_once(cluster, name)
    cluster.baton(LONG, "append", "--file", "-", input=random.Random(name).randbytes(MIB))
    cluster.transfer(cluster.followers()[0].index)
    cluster.append(f"{name} in another epoch")


def overwrite_keys(cluster):
    """Goes on until no member has any of the log as it is now."""
    old = [segments(member)[-1] for member in cluster.members]
    for _ in range(4 * GAP // MIB):
        kv(cluster, "put", "key", input=VALUE)
        if not any(path.exists() for path in old):
            break
    cluster.wait(lambda: not any(path.exists() for path in old), "the old segments to go")
    for member in cluster.members:
        cluster.wait(lambda: len(segments(member)) <= GAP // SEGMENT + 1, "the disk to be bounded")


def stream(member, *words):
    with contextlib.closing(Client(member)) as client:
        return client(*words)


def take_stock(cluster):
    return entries_of(cluster), stream(cluster.members[0], "XRANGE", "log", "-", "+")


def expect(cluster, entries, records):
    """Each member gives these from its own copy. Comparisons are made apart, to print no MiB."""
    cluster.wait_commit(entries[-1]["index"])
    for member in cluster.members:
        node = ["--node", member.index]
        cluster.wait(lambda: cluster.wait_status(member.index)["oldest"] == entries[0]["index"],
                     f"member {member.index} to have the oldest entry")
        after = ["--after", entries[1]["position"]]
        same = {"read": entries_of(cluster, "--stale", *node) == entries,
                "after": entries_of(cluster, *after, *node) == entries[2:],
                "XRANGE": stream(member, "XRANGE", "log", "-", "+") == records,
                "XREVRANGE": stream(member, "XREVRANGE", "log", "+", "-") == records[::-1],
                "XLEN": stream(member, "XLEN", "log") == len(entries)}
        assert all(same.values()), f"member {member.index}: {same}"
    assert len(kv(cluster, "get", "--raw", "key")) == len(VALUE)


def test_carried_entries_keep_their_indexes_positions_and_ids(make_cluster, tmp_path):
    cluster = make_cluster(retain=None, kv_limit=KV_LIMIT, **QUICK)
    append_every_kind(cluster, "first")
    given_id = xadd_once(cluster, "first")
    entries, records = take_stock(cluster)
    overwrite_keys(cluster)
    assert listed(cluster)[CARRIED]["covers"] == len(entries)
    assert f"copies of the kept entries up to {len(entries)}\n" in (
        cluster.baton(LONG, "machine", "list").stdout)
    assert "goes once they are trimmed" in (
        cluster.baton(LONG, "machine", "drop", CARRIED, status=1).stderr)
    expect(cluster, entries, records)

    # The trim ends inside a batch, and the next copies are made from the first ones.
    append_every_kind(cluster, "second")
    later_entries, later_records = take_stock(cluster)
    entries = entries[3:] + later_entries[len(entries):]
    records = records[3:] + later_records[len(records):]
    cluster.baton(LONG, "trim", 4)
    expect(cluster, entries, records)
    assert "trimmed" in cluster.baton(LONG, "read", "--from", 3, status=1).stderr
    overwrite_keys(cluster)
    expect(cluster, entries, records)

    cluster.stop()
    cluster.start()
    wipe(cluster.followers()[0])
    cluster.start()
    expect(cluster, entries, records)
    wait_verified(cluster)

    file = tmp_path / "backup"
    report = back_up(cluster, file)
    assert (report["oldest"], report["last"]) == (4, entries[-1]["index"])
    wipe(*cluster.members)
    cluster.baton("restore", file, "--node", 1)
    file.unlink()
    recover(cluster)
    expect(cluster, entries, records)
    assert xadd_once(cluster, "first") == given_id

    (last,) = cluster.append("after the restore")
    assert last == entries[-1]["index"] + 1
    cluster.baton(LONG, "trim", last)
    cluster.wait(lambda: CARRIED not in listed(cluster), "the copies to be given up")
    assert cluster.read() == ["after the restore"]


def test_copies_that_a_stopped_machine_keeps_are_not_made_again(make_cluster):
    cluster = make_cluster(1, retain=None, kv_limit=KV_LIMIT, **QUICK)
    cluster.append("entry")
    Talker(cluster, [EXAMPLE]).close()
    for _ in range(3 * GAP // MIB):
        kv(cluster, "put", "key", input=VALUE)
    assert listed(cluster)[CARRIED]["held_bytes"] > 3 * GAP // 2


@pytest.mark.whole_matrix
def test_a_reader_is_told_of_a_copy_that_cannot_be_mended(make_cluster):
    cluster = make_cluster(1, retain=None, kv_limit=KV_LIMIT, **QUICK)
    cluster.append("first", "the second entry", "third")
    overwrite_keys(cluster)
    cluster.baton(LONG, "append", input=f"{VALUE}\n" * 4)  # pushes the copies out of the ring
    Spot(cluster.members[0], "the second entry").damage()
    result = cluster.baton("--timeout=10s", "read", status=1)
    assert result.stdout == "first\n" and "damaged" in result.stderr
