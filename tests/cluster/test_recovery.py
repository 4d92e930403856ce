"""`baton recover` continues the best log: it loses only what every reachable member lacks."""

import contextlib
import subprocess

import pytest

from backups import LONG, QUICK, wipe
from disks import (SmallDisks, Spot, FaultyDisk, build_shim, lose_power, wait_trouble,
                   wait_verified)
from monitoring import wait_answer
from workload import audit, common_log, fill


def start_and_see_them_wait(cluster, members, trouble="`baton recover`"):
    for member in members:
        member.start()
    for member in members:
        assert wait_trouble(cluster, member, trouble)["leader"] is None


def synced_log(cluster, count=600):
    """Of about 12 MB, so that copying it would take a while. Its last entry is "synced"."""
    load = fill(cluster, "a", count, 40_000)
    cluster.baton(LONG, "append", "--sync", "synced")
    wait_verified(cluster)
    return load


def old_files(member):
    return sorted(member.data_dir.glob("old-*"))


def test_a_recovery_that_is_cut_short_overrules_nothing(make_cluster, tmp_path):
    cluster = make_cluster(**QUICK)
    source, sound, absent = cluster.members
    cluster.baton(LONG, "append", "--sync", "a")
    wait_verified(cluster)
    absent.kill()
    lose_power(source)
    disk = FaultyDisk(cluster, source, build_shim(tmp_path))
    sound.kill()
    sound.start()
    wait_trouble(cluster, source, "`baton recover`")

    recovery = cluster.spawn(LONG, "recover", "--yes", "--node", 0, stdout=subprocess.DEVNULL)
    cluster.wait(lambda: "for a recovery" in source.log() or "asked for recovery" in source.log(),
                 "the recovery to begin")
    with disk.holding("syncs"):
        sound.kill()
        source.kill()
    recovery.kill()

    sound.start()
    absent.start()
    cluster.wait_leader()
    entries = [f"b{number}" for number in range(1000)]
    cluster.baton(LONG, "append", "--sync", input="\n".join(entries))
    cluster.start()
    assert common_log(cluster) == ["a", *entries]


def test_damage_in_the_source_is_mended_from_the_others(make_cluster):
    cluster = make_cluster(**QUICK)
    load = synced_log(cluster)
    cluster.baton(LONG, "append", "--sync", "again")  # so that the damage lies before the mark
    wait_verified(cluster)
    lose_power(*cluster.members)
    spot = Spot(cluster.members[0], "a-60-").damage()
    start_and_see_them_wait(cluster, cluster.members)
    assert cluster.baton_json(LONG, "recover", "--yes")["source"] == 0
    wait_verified(cluster)
    assert spot.is_intact() and not any(map(old_files, cluster.members))
    entries = [outcome.entry for outcome in load.outcomes]
    assert common_log(cluster) == [*entries, "synced", "again"]


def test_damage_that_nobody_can_mend_is_given_up_only_once_the_operator_knows(make_cluster):
    cluster = make_cluster(timeout="50ms", ring_size="2MiB")
    synced_log(cluster, 1000)  # a start reads only the newest segment
    cluster.baton(LONG, "append", "--sync", "again")
    wait_verified(cluster)
    source, wiped, _ = cluster.members
    lose_power(*cluster.members)
    wipe(wiped)
    Spot(source, "a-60-").damage()
    start_and_see_them_wait(cluster, [source, wiped], "waits for member 2")
    refusal = cluster.baton(LONG, "recover", "--yes", status=1)
    assert "up to entry 1002" in refusal.stdout and "damaged after entry 60," in refusal.stderr
    assert not old_files(source) and cluster.status(0)["leader"] is None
    assert "up to entry 60." in cluster.baton(LONG, "recover", "--yes").stdout
    assert cluster.append("after") == [61] and old_files(source)


def test_entries_that_trimmed_recoveries_left_out_are_set_aside(make_cluster):
    cluster = make_cluster(**QUICK)
    *others, absent = cluster.members
    cluster.baton(LONG, "append", "--sync", "a")
    wait_verified(cluster)
    lose_power(others[1])
    cluster.wait_leader()
    cluster.baton(LONG, "append", "--sync", "left out")
    absent.stop()
    lose_power(others[0])
    wipe(others[0])
    start_and_see_them_wait(cluster, others, "waits for member 2")
    cluster.baton(LONG, "recover", "--yes")
    cluster.baton(LONG, "append", "--sync", *["b"] * 20)
    lose_power(*others)
    start_and_see_them_wait(cluster, others, "`baton recover`")
    cluster.baton(LONG, "recover", "--yes")
    fill(cluster, "c", 1000, 40_000)
    cluster.baton(LONG, "trim", 1000)
    cluster.wait(lambda: not any(any(member.data_dir.glob(f"segment-*-{0:016x}-*-*"))
                                 for member in others), "the first segments to go")
    absent.start()
    absent.wait_log("the leader has trimmed what this member lacks")
    cluster.wait(lambda: any(b"left out" in path.read_bytes() for path in old_files(absent)),
                 "the entry to be set aside")


def test_a_source_that_dies_costs_nothing(make_cluster):
    cluster = make_cluster(**QUICK)
    synced_log(cluster)
    lose_power(*cluster.members)
    start_and_see_them_wait(cluster, cluster.members)
    source, *others = cluster.members
    recovery = cluster.spawn(LONG, "recover", "--yes", stdout=subprocess.DEVNULL)
    source.wait_log("leading in epoch", 1 + source.log().count("leading in epoch"))
    source.kill()
    recovery.kill()

    def goes_on():
        plan = cluster.baton(LONG, "recover", "--yes", status=None)
        assert "up to entry 601" in plan.stdout or "not needed" in plan.stderr
        return cluster.status(others[0].index)["leader"] not in (None, source.index)

    cluster.wait(goes_on, "the others to go on")
    assert cluster.append("after") == [602]


def test_a_recovery_needs_no_room_for_a_second_copy(make_cluster):
    cluster = make_cluster(start=False, **QUICK)
    with contextlib.closing(SmallDisks(cluster, cluster.members, 22 << 20)) as disks:
        synced_log(cluster)
        lose_power(*cluster.members)
        for member in cluster.members:
            disks.start(member)
        wait_trouble(cluster, cluster.members[0], "`baton recover`")
        cluster.baton("--timeout=10s", "recover", "--yes")
        assert cluster.append("after") == [602]
        wait_verified(cluster)
        cluster.stop()


@pytest.mark.parametrize("durability", ["memory", "disk"])
def test_a_member_that_was_left_out_sets_only_its_end_aside(make_cluster, durability):
    cluster = make_cluster(durability=durability, **QUICK)
    behind, wiped, absent = cluster.members
    cluster.append("kept")
    wait_verified(cluster)
    behind.stop()
    cluster.baton(LONG, "append", "--sync", "given up")
    cluster.wait_commit(2)
    absent.stop()
    wipe(wiped)
    start_and_see_them_wait(cluster, [behind, wiped], "waits for member 2")
    cluster.baton(LONG, "recover", "--yes")
    assert cluster.append("in its place") == [2]

    cluster.start()
    assert common_log(cluster) == ["kept", "in its place"]
    (aside,) = old_files(absent)
    assert b"given up" in aside.read_bytes() and b"kept" not in aside.read_bytes()
    assert not old_files(behind)


def test_a_trim_makes_room_to_set_an_end_aside(make_cluster):
    cluster = make_cluster(start=False, durability="disk", **QUICK)
    behind, wiped, absent = cluster.members
    with contextlib.closing(SmallDisks(cluster, [absent], 32 << 20)) as disks:
        fill(cluster, "a", 900, 40_000)
        kept = cluster.append("kept")[0]
        wait_verified(cluster)
        behind.stop()
        fill(cluster, "given-up", 50, 40_000)
        cluster.wait_commit(kept + 50)
        absent.stop()
        disks.fill_up(absent)
        wipe(wiped)
        start_and_see_them_wait(cluster, [behind, wiped], "waits for member 2")
        cluster.baton(LONG, "recover", "--yes")
        disks.start(absent)
        wait_trouble(cluster, absent, "disk is full")

        cluster.baton(LONG, "trim", kept)
        assert cluster.append("in its place") == [kept + 1]
        cluster.wait_settled()
        assert common_log(cluster) == ["kept", "in its place"]
        cluster.stop()


def test_a_recovery_names_the_member_whose_disk_holds_it_up(make_cluster):
    cluster = make_cluster(**QUICK)
    source, other, hung = cluster.members
    cluster.baton(LONG, "append", "--sync", "a")
    wait_verified(cluster)
    lose_power(*cluster.members)
    disk = FaultyDisk(cluster, hung, build_shim(cluster.folder))
    start_and_see_them_wait(cluster, [source, other])
    wait_trouble(cluster, hung, "`baton recover`")
    with disk.holding("syncs"):
        assert cluster.baton("--timeout=1s", "recover", "--yes", status=None).returncode != 0
        source.wait_log("waited in vain for member 2")
        hung.kill()
    cluster.wait(lambda: cluster.status(0)["members"][2]["role"] == "unreachable", "its absence")
    cluster.baton(LONG, "recover", "--yes", "--node", 0)
    assert cluster.append("b") == [2]


@pytest.mark.parametrize("zeros", [0, 1000, 8000])
def test_damage_in_the_last_write_is_not_taken_for_a_tear(make_cluster, zeros):
    """The long timeout keeps the members from syncing once more, which would move the mark."""
    cluster = make_cluster(durability="disk", timeout="2s")
    holder, damaged, behind = cluster.members
    cluster.append("a")
    behind.stop()
    entry = "the last write" + "\0" * zeros
    assert cluster.append(entry) == [2]
    lose_power(holder, damaged)
    Spot(damaged, "the last write").damage()
    for _ in range(2):
        start_and_see_them_wait(cluster, [damaged, behind], "last write of member 1 is damaged")
        cluster.stop()
    cluster.start()
    assert common_log(cluster) == ["a", entry]


def test_a_removal_is_synced_before_it_is_acknowledged(make_cluster, tmp_path):
    """Or a power loss would bring the old list back, of which the rest are no majority."""
    cluster = make_cluster(4, start=False, **QUICK)
    shim = build_shim(tmp_path)
    disks = [FaultyDisk(cluster, member, shim) for member in cluster.members]
    cluster.wait_settled()
    cluster.transfer(0)
    cluster.baton(LONG, "append", "--sync", "a")
    wait_verified(cluster)
    with disks[1].holding("syncs"), disks[2].holding("syncs"):
        assert cluster.baton("--timeout=1s", "member", "remove", 3, status=None).returncode != 0
    cluster.forget_member(3)
    lose_power(*cluster.members[:3])
    start_and_see_them_wait(cluster, cluster.members[1:3])
    cluster.baton(LONG, "recover", "--yes")
    assert cluster.append("b") == [2]


@pytest.mark.parametrize("restarts", [0, 1])
def test_full_disks_refuse_what_a_clean_stop_could_not_save(make_cluster, restarts):
    cluster = make_cluster(start=False, **QUICK)
    with contextlib.closing(SmallDisks(cluster, cluster.members, 8 << 20)) as disks:
        acknowledged = 0
        for _ in range(1 + restarts):
            for _ in range(100):
                result = cluster.baton("--timeout=1s", "append", *["x" * 100_000] * 2, status=None)
                acknowledged = max([acknowledged, *map(int, result.stdout.split())])
                if result.returncode != 0:
                    break
            assert result.returncode != 0
            for member in cluster.members:
                member.signal(15)
            statuses = [member.wait_exit() for member in cluster.members]
            for member in cluster.members:
                (member.runtime_dir / "ring").unlink(missing_ok=True)
                disks.start(member)
        assert restarts or statuses == [0, 0, 0]
        for member in cluster.members:
            disks.resize(member, 32 << 20)
        cluster.wait_settled()
        assert len(cluster.read()) >= acknowledged > 50
        cluster.stop()


def test_a_member_without_room_for_its_ring_says_so_and_loses_nothing(make_cluster):
    cluster = make_cluster(1, start=False, **QUICK)
    (member,) = cluster.members
    with contextlib.closing(SmallDisks(cluster, [member], 1 << 20)) as disks:
        wait_trouble(cluster, member, "no room to save its ring")
        load = fill(cluster, "a", 50, 100)
        lose_power(member)
        disks.resize(member, 8 << 20)
        disks.start(member)
        cluster.wait_settled()
        audit(cluster, [load])
        assert "trouble" not in cluster.status(0)
        cluster.stop()


def test_a_newcomer_names_the_dead_member_that_it_waits_for(cluster):
    dead = cluster.followers()[0]
    dead.kill()
    newcomer = cluster.prepare_member()
    cluster.wait(lambda: cluster.baton_json("status")["members"][dead.index]["role"]
                 == "unreachable", "the member to count as dead")
    warning = cluster.baton(LONG, "member", "add", newcomer.address).stderr
    assert f"member {dead.index} ({dead.address}) is unreachable" in warning
    newcomer.start()
    wait_answer(newcomer, "/ready", 503,
                f"waits for member {dead.index} (127.0.0.1, port {dead.port}")


def test_a_wiped_voter_names_the_mistyped_learner_that_it_waits_for(cluster):
    mistyped = cluster.add_member(start=False)
    voter = cluster.followers()[0]
    wipe(voter)
    voter.start()
    wait_answer(voter, "/ready", 503, f"waits for member 3 (127.0.0.1, port {mistyped.port}")
    wait_trouble(cluster, cluster.members[cluster.wait_leader()], "`baton member remove`")
    cluster.remove_member(3)
    wait_answer(voter, "/ready", 200)
