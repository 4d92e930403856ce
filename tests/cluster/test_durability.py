"""What each durability survives: kills, power loss and wipes; and `baton recover` for the rest."""

import json
import shutil
import subprocess
from typing import Callable

import pytest

from disks import SMALL_RING, lose_power, wait_trouble, wait_verified
from programs import PATIENCE
from scratch import Cluster
from workload import audit, common_log, fill, under_load

MakeCluster = Callable[..., Cluster]

both_durabilities = pytest.mark.parametrize("durability", ["memory", "disk"])

LONG = "--timeout=30s"


def reign(cluster: Cluster) -> tuple[int, int]:
    view = cluster.baton_json(LONG, "status", "--node", cluster.wait_leader())
    return view["leader"], view["epoch"]


def old_logs(cluster: Cluster) -> list[int]:
    """The members that have set a log aside."""
    return [member.index for member in cluster.members if any(member.data_dir.glob("old-*"))]


def restart_and_see_it_wait(cluster: Cluster, count: int) -> None:
    """Starts the first `count` members, which all lost power."""
    for member in cluster.members[:count]:
        member.start()
    for member in cluster.members[:count]:
        assert wait_trouble(cluster, member, "`baton recover`")["leader"] is None


@both_durabilities
def test_killing_every_member_at_once_loses_nothing(
    make_cluster: MakeCluster, durability: str
) -> None:
    cluster = make_cluster(ring_size=SMALL_RING, durability=durability)
    with under_load(cluster, "a", per_second=10_000, padding=1000) as load:
        for _ in range(3):
            load.wait_progress(count=1000)
            for member in cluster.members:
                member.freeze()
            for member in cluster.members:
                member.kill()
            cluster.start()
        load.wait_progress()
    audit(cluster, [load])
    wait_verified(cluster)


@pytest.mark.parametrize("size", [1, 3])
def test_disk_survives_a_power_loss_everywhere(make_cluster: MakeCluster, size: int) -> None:
    cluster = make_cluster(size, ring_size=SMALL_RING, durability="disk")
    with under_load(cluster, "a", per_second=10_000, padding=1000) as load:
        for _ in range(3):
            load.wait_progress(count=500)
            lose_power(*cluster.members)
            cluster.start()
        load.wait_progress()
    audit(cluster, [load])
    assert not any("recovering from" in member.log() for member in cluster.members)


def test_the_default_survives_a_power_loss_everywhere(make_cluster: MakeCluster) -> None:
    # With this timeout no background sync could save the entries.
    cluster = make_cluster(durability=None, timeout="5s")
    assert "durability" not in cluster.hosts_text()
    entries = [f"entry {number}" for number in range(1000)]
    cluster.append(*entries)
    lose_power(*cluster.members)
    cluster.configure(timeout="500ms")
    cluster.start()
    assert cluster.append("after") == [1001]
    assert common_log(cluster) == entries + ["after"]


def test_memory_survives_losing_its_rings_after_a_clean_stop(cluster: Cluster) -> None:
    load = fill(cluster, "a", 1000, 200)
    cluster.stop()
    for member in cluster.members:
        shutil.rmtree(member.runtime_dir)
    cluster.start()
    audit(cluster, [load])


@pytest.mark.parametrize("role", ["leader", "follower"])
def test_memory_survives_a_power_loss_on_one_member(cluster: Cluster, role: str) -> None:
    victim = cluster.members[cluster.wait_leader()] if role == "leader" else cluster.followers()[0]
    with under_load(cluster, "a") as load:
        load.wait_progress(count=200)
        lose_power(victim)
        leader, _ = reign(cluster)
        load.wait_progress(count=200)
        assert cluster.start() == leader
        victim.wait_log("recovering from the other members")
        # Only with its vote is there a majority now.
        cluster.members[leader].kill()
        cluster.wait_leader()
        load.wait_progress(count=200)
    audit(cluster, [load])


def test_a_follower_that_lost_power_fails_no_append(cluster: Cluster) -> None:
    with under_load(cluster, "a") as load:
        for victim in cluster.followers():
            lose_power(victim)
            cluster.start()
            load.wait_progress(count=200)
    assert not load.failures()
    audit(cluster, [load])


@both_durabilities
def test_each_member_in_turn_is_wiped(make_cluster: MakeCluster, durability: str) -> None:
    cluster = make_cluster(ring_size=SMALL_RING, durability=durability)
    loads = [fill(cluster, "first", 2000, 4000)]
    for member in cluster.members:
        lose_power(member)
        shutil.rmtree(member.data_dir)
        loads.append(fill(cluster, f"without{member.index}", 10, 4000))
        cluster.start()
    audit(cluster, loads)
    wait_verified(cluster)


def test_a_pinned_client_fails_no_append_across_clean_restarts(cluster: Cluster) -> None:
    member = cluster.members[1]
    with under_load(cluster, "a", member.index, per_second=5000, padding=20) as load:
        for as_leader in (False, True) * 3:
            cluster.baton(LONG, "transfer", member.index if as_leader else 0)
            load.wait_progress(count=100)
            member.stop()
            cluster.start()
        load.wait_progress()
    assert not load.failures()
    audit(cluster, [load])


# recover


@pytest.mark.parametrize("size", [1, 2, 3])
def test_memory_waits_after_a_power_loss_everywhere(make_cluster: MakeCluster, size: int) -> None:
    cluster = make_cluster(size)
    entries = [f"entry {number}" for number in range(100)]
    cluster.baton(LONG, "append", "--sync", *entries)
    lose_power(*cluster.members)
    restart_and_see_it_wait(cluster, size)
    assert "not appended" in cluster.baton("--timeout=1s", "append", "x", status=1).stderr

    plan = cluster.baton("recover", status=1)
    assert "up to entry 100" in plan.stdout and "old-*" in plan.stdout and "--yes" in plan.stderr
    assert cluster.baton_json("status")["leader"] is None and not old_logs(cluster)

    assert "Recovered" in cluster.baton(LONG, "recover", "--yes").stdout
    roles = [row["role"] for row in cluster.baton_json("status")["members"]]
    assert sorted(roles) == ["follower"] * (size - 1) + ["leader"]
    assert cluster.append("after") == [101]
    assert common_log(cluster) == entries + ["after"]
    wait_verified(cluster)


def test_recover_takes_the_best_log_whoever_is_asked(cluster: Cluster) -> None:
    cluster.baton(LONG, "append", "--sync", "a")
    lose_power(cluster.members[0])
    cluster.wait_leader()
    cluster.baton(LONG, "append", "--sync", "b", "c")
    lose_power(*cluster.members[1:])
    restart_and_see_it_wait(cluster, 3)
    plan = cluster.baton_json("recover", "--node", 0, status=1)
    lasts = [row["last"] for row in cluster.baton_json("status", "--node", 0)["members"]]
    assert lasts[0] <= 1 and lasts[1:] == [3, 3]

    assert plan["source"] != 0 and plan["set_aside"] == []
    assert (plan["recovered"], plan["last"], plan["unreachable"]) == (False, 3, [])
    done = cluster.baton(LONG, "--json", "recover", "--yes", "--node", 0)
    assert json.loads(done.stdout) == {**plan, "recovered": True}
    assert common_log(cluster) == ["a", "b", "c"]


def test_recover_lets_the_members_meet_first(cluster: Cluster) -> None:
    cluster.baton(LONG, "append", "--sync", "a")
    lose_power(*cluster.members)
    restart_and_see_it_wait(cluster, 2)
    cluster.members[2].start()
    done = cluster.baton_json(LONG, "recover", "--yes", "--node", 0)
    assert (done["recovered"], done["last"], done["unreachable"]) == (True, 1, [])


def test_a_following_reader_outlasts_a_recovery_that_keeps_its_entry(cluster: Cluster) -> None:
    cluster.baton(LONG, "append", "--sync", "a")
    printed = cluster.folder / "printed"
    with printed.open("w") as output:
        reader = cluster.spawn(
            LONG, "read", "--follow", "--count", 2, stdout=output, stderr=subprocess.PIPE, text=True
        )
    cluster.wait(printed.read_text, "the reader to print an entry")
    lose_power(*cluster.members)
    restart_and_see_it_wait(cluster, 3)
    cluster.baton(LONG, "recover", "--yes")
    cluster.append("b")
    assert reader.communicate(timeout=PATIENCE)[1] == ""
    assert reader.returncode == 0 and printed.read_text() == "a\nb\n"


def test_a_member_left_out_of_a_recovery_keeps_what_matches(cluster: Cluster) -> None:
    absent = cluster.members[2]
    cluster.append("a")
    cluster.wait_commit(1)
    absent.stop()
    cluster.baton(LONG, "append", "--sync", "b")
    lose_power(*cluster.members[:2])
    restart_and_see_it_wait(cluster, 2)
    assert "member 2 is unreachable" in cluster.baton("recover", status=1).stdout
    assert cluster.baton_json(LONG, "recover", "--yes")["unreachable"] == [2]
    assert cluster.append("c") == [3] and absent.index not in old_logs(cluster)

    leader = cluster.wait_leader()
    assert cluster.start() == leader
    assert not old_logs(cluster)
    absent.wait_log("from entry 2;")
    assert common_log(cluster) == ["a", "b", "c"]


def test_recover_refuses_when_it_is_not_needed(cluster: Cluster) -> None:
    cluster.append("a")
    for words in (["recover"], ["recover", "--yes"]):
        result = cluster.baton(*words, status=1)
        assert "not needed" in result.stderr and result.stdout == ""
    assert common_log(cluster) == ["a"] and not old_logs(cluster)


def test_recover_refuses_without_a_majority(cluster: Cluster) -> None:
    cluster.append("a")
    lose_power(*cluster.members)
    cluster.members[0].start()
    wait_trouble(cluster, cluster.members[0], "cannot reach a majority")
    assert "no majority" in cluster.baton("recover", "--yes", status=1).stderr
    assert cluster.baton_json("status")["members"][0]["role"] == "recovering"
