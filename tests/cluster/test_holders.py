"""What an operator sees of the key store, and of the machines that hold the log."""

import contextlib
import re

import pytest

from applications import environment
from backups import LONG, back_up
from disks import SMALL_RING, FaultyDisk, SmallDisks, Spot, build_shim, wait_trouble
from keys import kv, put, summary
from machines import EXAMPLE, MIB, listed
from monitoring import metrics, wait_answer, wait_metric
from programs import run

MACHINE = "example"


def register(cluster):
    """Leaves a machine with one more proposal, any snapshot that is due, and no replica."""
    run(EXAMPLE, input="set a 1\n", env=environment(cluster))
    assert MACHINE in listed(cluster)


def wait_holder(cluster, holder):
    for member in cluster.members:
        cluster.wait(lambda: cluster.wait_status(member.index).get("holder") == holder,
                     f"member {member.index} to name {holder}")


def test_status_and_trim_name_the_machine_that_holds_the_log(cluster):
    asked = cluster.followers()[0]
    cluster.append("a", "b")
    register(cluster)
    cluster.wait_commit(cluster.append("d", "e")[-1])
    assert re.search(r"^log: .*, whose start is held by the kept entries$",
                     cluster.baton("status").stdout, re.M)
    assert cluster.baton_json(LONG, "trim", 2) == {"trimmed_before": 2}

    holder = {"machine": MACHINE, "from": 3}
    assert cluster.baton_json(LONG, "--node", asked.index, "trim", 4)["holder"] == holder
    assert f"Those from 3 stay on disk until the machine {MACHINE}" in (
        cluster.baton(LONG, "trim", 5).stdout)
    wait_holder(cluster, holder)
    assert f"the machine {MACHINE}, with the trimmed entries from 3\n" in (
        cluster.baton("status").stdout)
    sample = f'machine_held_bytes{{machine="{MACHINE}"}}'
    wait_metric(asked, sample, listed(cluster)[MACHINE]["held_bytes"])
    wait_metric(asked, "log_size_bytes", cluster.wait_status(asked.index)["log_bytes"])

    cluster.baton(LONG, "--node", asked.index, "machine", "drop", MACHINE)
    asked.wait_log(f") asks to drop the machine {MACHINE}\n")
    wait_holder(cluster, None)
    wait_metric(asked, sample, None)


@pytest.mark.parametrize("remedy", ["drop", "snapshot"])
def test_a_full_disk_names_the_machine_that_keeps_a_trim_from_helping(make_cluster, remedy):
    cluster = make_cluster(start=False, ring_size=SMALL_RING, retain=None)
    victim = cluster.members[2]
    with contextlib.closing(SmallDisks(cluster, [victim], 40 * MIB)):
        cluster.transfer(0)
        register(cluster)
        last = cluster.append(*["x" * (MIB // 2)] * 90)[-1]
        wait_trouble(cluster, victim, "disk is full")
        cluster.baton(LONG, "trim", last)
        wait_trouble(cluster, victim, f"`baton machine drop {MACHINE}`")
        if remedy == "drop":
            cluster.baton(LONG, "machine", "drop", MACHINE)
        else:
            # It has no room to hear of one, but starts afresh once the others have left it behind.
            last = cluster.append(*["x" * (MIB // 2)] * 40)[-1]
            register(cluster)
            cluster.baton(LONG, "trim", last)
        cluster.wait_commit(last)
        victim.wait_log("the disk has room again")


def test_the_key_store_has_metrics(make_cluster):
    cluster = make_cluster(kv_limit="8MiB")
    assert metrics(cluster.members[0])["kv_limit_bytes"] == 8 * MIB
    put(cluster, "a", "1")
    put(cluster, "a", "2")
    revision = put(cluster, "b", "3", "--ttl", "1h")
    shown = summary(cluster)
    for member in cluster.members:
        wait_metric(member, "kv_revision", revision)
        seen = metrics(member)
        assert (seen["kv_keys"], seen["kv_leases"]) == (2, 1)
        assert seen["kv_size_bytes"] == shown["bytes"] > seen["kv_live_bytes"] > 0
    wait_holder(cluster, {"machine": "baton.kv", "from": 1})


def test_a_follower_that_lacks_only_changes_to_keys_is_not_ready(make_cluster):
    cluster = make_cluster(start=False, ring_size=SMALL_RING)
    slow = cluster.members[2]
    disk = FaultyDisk(cluster, slow, build_shim(cluster.folder))
    cluster.start()
    cluster.transfer(0)
    put(cluster, "a", "1")
    wait_answer(slow, "/ready", 200)
    with disk.holding("writes"):
        for _ in range(4):
            kv(cluster, "put", "a", input="x" * MIB)
        wait_answer(slow, "/ready", 503, "its key store is catching up")
        ends = [row["log_end"] for row in cluster.wait_status(0)["members"]]
        assert ends[2] + MIB < ends[0]
    wait_answer(slow, "/ready", 200)


def test_a_backup_tells_of_its_keys_and_machines(make_cluster, tmp_path):
    cluster, file = make_cluster(), tmp_path / "backup"

    def expect(words, keys, machines):
        assert f"backed up {words} from" in cluster.baton(LONG, "backup", file).stdout
        assert f"is whole: {words}, taken" in cluster.baton("restore", "--check", file).stdout
        for report in (back_up(cluster, file), cluster.baton_json("restore", "--check", file)):
            assert (report["keys"], report["machines"]) == (keys, machines)

    expect("no entries (the next is 1)", False, [])
    put(cluster, "a", "1")
    expect("the keys, but no entries (the next is 1)", True, [])
    register(cluster)
    expect("entries 1 to 1 with the keys and 1 machine", True, [MACHINE])


def test_a_stale_backup_does_not_replace_one_with_later_keys(cluster, tmp_path):
    file, behind = tmp_path / "backup", cluster.followers()[0]
    put(cluster, "a", "1")
    behind.stop()
    put(cluster, "a", "2")
    back_up(cluster, file)
    cluster.stop()
    behind.start()
    cluster.wait_status(behind.index)
    assert "later changes to keys" in cluster.baton("backup", "--stale", file, status=1).stderr


def test_a_key_store_behind_damage_is_dropped_and_its_tokens_go_on_rising(make_cluster):
    cluster = make_cluster(1, durability="disk", ring_size="2MiB", timeout="20ms")
    [member] = cluster.members
    put(cluster, "a", "1")
    cluster.append("the damaged entry")
    revision = put(cluster, "a", "2")
    cluster.baton(LONG, "append", input=("." * 500_000 + "\n") * 50)
    cluster.stop()
    Spot(member, "the damaged entry").damage()
    cluster.start()
    wait_trouble(cluster, member, "machine drop baton.kv")
    cluster.baton(LONG, "machine", "drop", "baton.kv")
    after = put(cluster, "b", "1")
    assert after > revision and summary(cluster)["keys"] == 1
    cluster.stop()
    cluster.start()
    assert put(cluster, "b", "2") == after + 1
