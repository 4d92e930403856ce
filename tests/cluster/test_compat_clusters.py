"""A cluster that an earlier version left, whatever its history, goes on under this one.

tests/compat/histories.py says what each has been through.
"""

import contextlib
from typing import Any, Callable, Sequence

import pytest

from backups import LONG, QUICK, back_up, recover, wipe, xadd_once
from disks import lose_power, wait_trouble, wait_verified
from keys import kv, put
from programs import BATOND, run
from resp import Client
from scratch import Cluster
from stored import BACKUP, COMPAT, STORED, Facts, entries_of, facts_of, unpack

MakeCluster = Callable[..., Cluster]

each_cluster = pytest.mark.parametrize("name", STORED)


def acknowledged(facts: Facts) -> list[Any]:
    return facts["entries"] + facts.get("only_in_rings", [])


def expect_log(cluster: Cluster, old: Sequence[Any], new: Sequence[str] = ()) -> None:
    """Every awake member's own copy has just these entries."""
    cluster.wait_commit(old[-1]["index"] + len(new))
    for member in cluster.awake():
        found = entries_of(cluster, "--stale", "--node", member.index)
        assert len(found) == len(old) + len(new) > 10
        for entry, wanted in zip(found, old):
            assert wanted.items() <= entry.items()
        assert [entry["data"] for entry in found[len(old):]] == list(new)


def expect_no_duplicates(cluster: Cluster, facts: Facts) -> None:
    """In format 1, a member that copied the log from its trim point has no word of earlier ids."""
    kept = {name: given for name, given in facts["ids"].items() if name != "trimmed"}
    assert kept and {name: xadd_once(cluster, name) for name in kept} == kept


def recover_again(cluster: Cluster) -> None:
    """Starts members that lost power under `memory`, and recovers."""
    for member in cluster.listed():
        member.start()
    for member in cluster.listed():
        assert wait_trouble(cluster, member, "`baton recover`")["leader"] is None
    cluster.baton(LONG, "recover", "--yes")
    cluster.wait_settled()


def test_every_history_is_there() -> None:
    assert {name.partition("/")[2] for name in STORED if name.startswith("format-1/")} == {
        "stopped", "killed", "power-cut", "recovered", "left-out", "restored"}


@each_cluster
def test_it_opens_whole_and_survives_what_any_cluster_does(
    make_cluster: MakeCluster, name: str
) -> None:
    facts, cluster = facts_of(name), unpack(make_cluster, name)
    old = acknowledged(facts)
    leader = cluster.members[cluster.start()]
    view = cluster.wait_status(leader.index)
    assert view["durability"] == "disk" and view["epoch"] > facts["epoch"]
    assert [row["index"] for row in view["members"]] == [m.index for m in cluster.listed()]
    expect_log(cluster, old)
    expect_no_duplicates(cluster, facts)
    assert cluster.append("upgraded") == [old[-1]["index"] + 1]
    put(cluster, "key", "upgraded")
    wait_verified(cluster)

    leader.kill()
    cluster.append("after a failover")
    cluster.start()
    wipe(cluster.followers()[0])
    cluster.append("after a wipe")
    cluster.start()
    lose_power(*cluster.listed())
    cluster.start()
    expect_no_duplicates(cluster, facts)
    expect_log(cluster, old, ["upgraded", "after a failover", "after a wipe"])
    assert kv(cluster, "get", "key") == "upgraded\n"
    wait_verified(cluster)


@each_cluster
def test_it_can_be_recovered_again_and_change_its_members(
    make_cluster: MakeCluster, name: str
) -> None:
    facts, cluster = facts_of(name), unpack(make_cluster, name)
    cluster.configure(durability="memory")
    cluster.start()
    cluster.baton(LONG, "append", "--sync", "upgraded")
    lose_power(*cluster.listed())
    recover_again(cluster)
    cluster.append("recovered")
    cluster.add_member()
    cluster.remove_member(cluster.listed()[0].index)
    expect_no_duplicates(cluster, facts)
    expect_log(cluster, acknowledged(facts), ["upgraded", "recovered"])
    wait_verified(cluster)


@each_cluster
def test_a_redis_consumer_resumes_from_the_id_that_it_kept(
    make_cluster: MakeCluster, name: str
) -> None:
    cluster = unpack(make_cluster, name)
    ids = [f"{entry['index']}-0" for entry in acknowledged(facts_of(name))]
    leader = cluster.members[cluster.start()]
    cluster.append("upgraded")
    with contextlib.closing(Client(leader)) as client:
        assert [entry[0] for entry in client("XRANGE", "log", "-", "+")[:-1]] == ids
        ((_, entries),) = client("XREAD", "STREAMS", "log", ids[-1])
    assert [fields for _, fields in entries] == [["data", "upgraded"]]


@each_cluster
def test_its_backup_restores_whole(make_cluster: MakeCluster, name: str) -> None:
    facts = facts_of(name)
    cluster = make_cluster(3, start=False, durability=None, **QUICK)
    cluster.baton("restore", COMPAT / name / BACKUP, "--node", 2)
    recover(cluster)
    expect_no_duplicates(cluster, facts)
    receipt = cluster.baton_json(LONG, "append", "restored")
    assert receipt["epoch"] > facts["epoch"]
    expect_log(cluster, facts["entries"], ["restored"])
    wait_verified(cluster)


@each_cluster
def test_its_backups_old_and_new_restore_one_member(make_cluster: MakeCluster, name: str) -> None:
    cluster = unpack(make_cluster, name)
    cluster.start()
    cluster.append("upgraded")
    back_up(cluster, cluster.folder / BACKUP)
    for folder in (COMPAT / name, cluster.folder):
        member = cluster.followers()[0]
        wipe(member)
        cluster.baton("restore", folder / BACKUP, "--node", member.index)
        cluster.start()
        expect_log(cluster, acknowledged(facts_of(name)), ["upgraded"])
    wait_verified(cluster)


@pytest.mark.parametrize("name", [name for name in STORED if name.endswith("/killed")])
def test_disk_does_not_hide_what_memory_lost_before_the_upgrade(
    make_cluster: MakeCluster, name: str
) -> None:
    cluster = unpack(make_cluster, name, rings=False)
    recover_again(cluster)
    expect_log(cluster, facts_of(name)["entries"])


@pytest.mark.parametrize("name", [name for name in STORED if facts_of(name)["removed"]])
def test_a_removed_member_stays_removed(make_cluster: MakeCluster, name: str) -> None:
    cluster = unpack(make_cluster, name)
    removed, cluster.removed = cluster.removed, frozenset()
    cluster.configure()
    for index in removed:
        result = run(BATOND, "-c", cluster.hosts_file, "--index", index, status=None)
        assert result.returncode != 0 and "was removed" in result.stderr
