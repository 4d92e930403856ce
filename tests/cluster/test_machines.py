"""Applications' machines on real daemons, through machine_user.c."""

import contextlib
from pathlib import Path

import pytest

from applications import compile_program
from backups import LONG, QUICK, back_up, checksum, recover, wipe
from disks import segments
from machines import MIB, Replica, listed

RETAIN = "16MiB"
GAP = 16 * MIB  # of log between snapshots, under that
BIG = MIB // 4
LACKS_REGISTRY_OFFSET, BACKUP_HEAD_BYTES = 252, 256
FIRST_POINT, END_POINT = slice(40, 64), slice(88, 112)  # in that header


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    source = Path(__file__).with_name("machine_user.c")
    return compile_program(source, tmp_path_factory.mktemp("user"))


@pytest.fixture
def cluster(make_cluster):
    return make_cluster(retain=RETAIN, **QUICK)


@pytest.fixture
def lone(make_cluster):
    return make_cluster(1, retain=RETAIN, **QUICK)


@pytest.fixture
def start(user, make_cluster):
    """start(cluster, name, ...) gives a Replica, which is closed before the cluster is."""
    with contextlib.ExitStack() as stack:

        def started(cluster, name, *words, code="done", **options):
            replica = stack.enter_context(Replica(user, cluster, name, *words, **options))
            replica.opening = replica.report(code) if code else None
            return replica

        yield started


def make_due(replica, ballast=0):
    """Proposes as much as makes one snapshot due."""
    return replica("pipeline", max(GAP, 2 * ballast) // BIG + 1, BIG)


def take_snapshot(replica, ballast=0):
    saved = replica("sync").saved
    make_due(replica, ballast)
    report = replica("await-saved", saved + 1)
    assert report.trouble == ""
    return report


def leave_behind(cluster, replica, ballast=0):
    """Goes on until no member has any of the log as it is now."""
    old = [segments(member)[-1] for member in cluster.members]

    def is_gone():
        cluster.baton(LONG, "trim", take_snapshot(replica, ballast).applied + 1)
        return not any(path.exists() for path in old)

    cluster.wait(is_gone, "the old segments to go")


def restore(cluster):
    wipe(*cluster.members)
    cluster.baton("restore", cluster.folder / "backup")
    recover(cluster)


@pytest.mark.parametrize("way", [[], ["network"]])
def test_each_proposal_gets_its_own_result_through_leader_kills(cluster, start, way):
    replicas = [start(cluster, "counter", *way) for _ in range(3)]
    results = []
    for _ in range(3):
        leader = cluster.members[cluster.wait_settled()]
        before = cluster.wait_status(leader.index)["commit"]
        for replica, verb in zip(replicas, ["propose 1000", "propose 1000", "pipeline 10000"]):
            replica.tell(f"{verb} 8")
        cluster.wait(lambda: cluster.wait_status(leader.index)["commit"] > before, "proposals")
        leader.kill()
        for replica in replicas:
            own = replica.report().results
            assert own == sorted(own)
            results += own
        leader.start()
    assert sorted(results) == list(range(1, 36001))
    assert len({replica("sync").state for replica in replicas}) == 1


def test_a_machine_applies_its_own_proposals_or_every_entry(lone, start):
    lone.append("before")
    red, blue, whole = start(lone, "red"), start(lone, "blue"), start(lone, "whole", "all")
    assert red("propose", 2, 1).results == [1, 2]
    lone.append("plain")
    assert blue("pipeline", 3, 0).results == [1, 2, 3]
    assert whole("propose", 1, 1).results == [7]
    assert [replica("sync").state[0] for replica in (red, blue, whole)] == [2, 3, 7]
    assert len(lone.read()) == 8
    assert "other flags" in start(lone, "whole", code="change refused").opening.message
    assert [(row["applies"], row["covers"], row["held_entries"], row["snapshot_bytes"])
            for row in map(listed(lone).get, ("red", "whole"))] == [("proposals", 1, 7, None),
                                                                    ("entries", 1, 7, None)]
    assert "from entry 2" in lone.baton("machine", "list").stdout


def test_a_trim_takes_nothing_that_a_machine_needs(lone, start):
    first = start(lone, "counter")
    state = first("propose", 5, 10).state
    lone.baton("trim", 6)
    assert lone.read() == []
    assert start(lone, "counter").opening.state == state


@pytest.mark.threads
@pytest.mark.parametrize("way", [[], ["network"]])
def test_a_replica_starts_from_the_snapshot(cluster, start, way):
    first = start(cluster, "counter", *way, ballast=MIB)
    take_snapshot(first)
    state = first("propose", 3, 10).state
    assert listed(cluster)["counter"]["snapshot_bytes"] == MIB + 16
    opening = start(cluster, "counter", *way, ballast=MIB).opening
    assert (opening.state, opening.restored) == (state, 1)


def test_a_replica_that_fell_behind_restores_and_says_which_results_it_missed(lone, start):
    sleeper, busy = start(lone, "counter"), start(lone, "counter")
    sleeper("submit", 1, 10)
    busy("await-count", 1)
    leave_behind(lone, busy)
    sleeper("submit", 1, 10)
    assert "snapshot" in sleeper("collect", code="committed, but with no result").message
    report = sleeper("collect")
    assert report.restored == 1 and report.results == [0, report.state[0]]
    assert busy("sync").state == report.state


def test_a_snapshot_that_goes_while_it_is_fetched_gives_way_to_the_next(lone, start):
    busy = start(lone, "counter", ballast=2 * MIB)
    take_snapshot(busy)
    late = start(lone, "counter", ballast=2 * MIB, fault="slow-restore", code=None)
    assert late.hear() == "restoring"
    for _ in range(2):
        lone.baton("trim", take_snapshot(busy, 2 * MIB).applied + 1)
    # That ends the session for which the member keeps its segments.
    lone.stop()
    lone.start()
    leave_behind(lone, busy, 2 * MIB)
    late.tell("go on")
    assert late.report().state == busy("sync").state
    leave_behind(lone, busy, 2 * MIB)


def test_a_save_that_is_cut_short_is_never_used(cluster, start):
    doomed = start(cluster, "counter", ballast=MIB, fault="endless-save")
    make_due(doomed)
    state = doomed("await-saving").state
    cluster.wait(lambda: listed(cluster)["counter"]["held_bytes"] > GAP + MIB + BIG, "chunks")
    doomed.kill()
    heir = start(cluster, "counter", ballast=MIB)
    assert (heir.opening.state, heir.opening.restored) == (state, 0)
    # The dead replica's turn would last for five seconds.
    cluster.transfer(cluster.followers()[0].index)
    assert heir("await-saved", 1).trouble == ""
    opening = start(cluster, "counter", ballast=MIB).opening
    assert (opening.state, opening.restored) == (state, 1)


def test_a_failover_fails_the_writes_of_a_save(cluster, start):
    replica = start(cluster, "counter", fault="endless-save")
    make_due(replica)
    replica("await-saving")
    replica("fault", "none")
    cluster.transfer(cluster.followers()[0].index)
    assert "lapsed" in replica("await-saved", 1).trouble
    assert listed(cluster)["counter"]["snapshot_bytes"] in (None, 16)


@pytest.mark.whole_matrix
@pytest.mark.parametrize("fault", ["slow-freeze", "slow-save"])
def test_a_slow_snapshot_keeps_its_turn(lone, start, fault):
    state = take_snapshot(start(lone, "counter", ballast=MIB, fault=fault)).state
    opening = start(lone, "counter", ballast=MIB).opening
    assert (opening.state, opening.restored) == (state, 1)


@pytest.mark.threads
def test_closing_abandons_a_save_that_would_not_end(lone, start):
    replica = start(lone, "counter", fault="endless-save")
    make_due(replica)
    replica("await-saving")
    replica.close()
    assert listed(lone)["counter"]["snapshot_bytes"] is None


def test_short_lived_replicas_take_snapshots(lone, start):
    for number in range(GAP // (MIB // 2) + 1):
        with start(lone, "counter", ballast=MIB) as replica:
            assert replica("propose", 1, MIB // 2).results == [number + 1]
    assert listed(lone)["counter"]["held_entries"] <= 1


def test_an_event_loop_follows_saves_and_does_not_spin(cluster, start):
    looping, other = start(cluster, "counter"), start(cluster, "counter")
    looping("submit", 1, 10)
    looping.tell("await-count 101")
    other("propose", 100, 10)
    assert looping.report().state == other("sync").state
    other.close()
    looping.tell("await-saved 1")
    cluster.followers()[0].kill()
    cluster.append(*["x" * BIG] * (GAP // BIG + 1))
    report = looping.report()
    assert (report.saved, report.state[0]) == (1, 101) and report.wakeups < 1000


@pytest.mark.parametrize("fault", ["freeze", "save"])
def test_a_replica_that_cannot_save_goes_on_and_says_so(lone, start, fault):
    replica = start(lone, "counter", ballast=MIB // 4, fault=fault)
    count = make_due(replica).state[0]
    assert f"`{fault}`" in replica("await-saved", 1).trouble
    assert replica("propose", 1, 1).results == [count + 1]
    assert listed(lone)["counter"]["snapshot_bytes"] is None


def test_a_failure_of_apply_or_restore_is_final(lone, start):
    good = start(lone, "counter", ballast=MIB // 4, fault="call")
    bad = start(lone, "counter", fault="apply")
    assert "entry 1" in bad("propose", 1, 1, code="committed, but with no result").message
    bad("fault", "none")
    for call in (["propose", 1, 1], ["sync"], ["apply", 0]):
        assert bad(*call, code="machine failed").applied == 0
    assert good("sync").state[0] == 1
    take_snapshot(good)
    for fault, words in (("restore", "reported a failure"), ("short-restore", "to the end")):
        replica = start(lone, "counter", ballast=MIB // 4, fault=fault, code="machine failed")
        assert words in replica.opening.message
        replica("sync", code="invalid argument")


def test_a_dropped_machine_stops_its_replicas_even_if_its_name_comes_back(lone, start):
    calls = (["propose", 1, 1], ["sync"], ["apply", 30])
    old = [start(lone, "counter") for _ in calls]
    old[0]("propose", 2, 1)
    for replica in old:
        replica("sync")
    assert lone.baton_json("machine", "drop", "counter") == {"dropped": "counter"}
    assert "counter" not in listed(lone)
    assert "no machine counter" in lone.baton("machine", "drop", "counter", status=1).stderr
    new = start(lone, "counter")
    for replica, call in zip(old, calls):
        assert "was dropped" in replica(*call, code="not found").message
    assert new("propose", 1, 1).results == [1]


def test_bad_names_and_calls_are_refused(lone, start):
    for name in ("", "two words", "x" * 64, "é", "baton.kv"):
        assert "name" in start(lone, name, code="invalid argument").opening.message
    start(lone, "counter", fault="no-restore", code="invalid argument")
    for words in (["drop", "a/b"], ["drop"], ["list", "x"], []):
        lone.baton("machine", *words, status=2)
    lone.baton("kv", "put", "a", "1")
    assert "key store" in lone.baton("machine", "drop", "baton.kv", status=1).stderr
    assert listed(lone)["baton.kv"]["applies"] == "commands"

    replica = start(lone, "x" * 63)
    replica("propose", 1, MIB + 1, code="entry too large")
    replica("submit", 1, MIB)
    replica("propose", 1, 1, code="invalid argument")
    assert replica("collect").results == [1]
    for number in range(13):
        start(lone, f"m{number}").close()
    assert "at most" in start(lone, "one-more", code="change refused").opening.message


def test_only_a_replica_that_lost_nothing_goes_on_after_a_restore(lone, start):
    ahead = start(lone, "counter")
    take_snapshot(ahead)
    restored = start(lone, "counter")
    state = ahead("propose", 1, 1).state
    level = start(lone, "counter")
    back_up(lone, lone.folder / "backup")
    ahead("propose", 1, 1)
    unregistered = start(lone, "other")
    restore(lone)
    assert restored("sync").state == level("sync").state == state
    assert level("propose", 3, 1).results[0] == state[0] + 1
    for replica in (ahead, unregistered):
        replica("sync", code="log replaced")
        replica("propose", 1, 1, code="log replaced")
    assert take_snapshot(level).state == start(lone, "counter").opening.state


def back_up_no_registry(cluster):
    """A backup that starts behind the last trim record, each of which names the machines."""
    cluster.append("old")
    cluster.baton("trim", 2)
    file = cluster.folder / "backup"

    def has_no_records():
        file.unlink(missing_ok=True)
        back_up(cluster, file)
        head = file.read_bytes()
        return head[FIRST_POINT] == head[END_POINT]

    cluster.wait(has_no_records, "the trim record to be stored")


def test_machines_work_after_the_restore_of_a_trimmed_log_that_had_none(lone, start):
    back_up_no_registry(lone)
    restore(lone)
    assert start(lone, "counter")("propose", 1, 1).state[0] == 1


def test_no_machine_starts_empty_unasked_from_a_log_that_lacks_the_registry(lone, start):
    back_up_no_registry(lone)
    data = bytearray((lone.folder / "backup").read_bytes())
    data[LACKS_REGISTRY_OFFSET] = 1
    data[:8] = checksum(data[8:BACKUP_HEAD_BYTES])
    (lone.folder / "backup").write_bytes(data)
    restore(lone)

    assert "lost every machine" in start(lone, "counter", code="entry trimmed").opening.message
    assert "stranded" in lone.baton("kv", "put", "a", "b", status=1).stderr
    lone.wait(lambda: "every machine" in lone.wait_status(0)["trouble"], "status to say so")
    lone.append("entries work")
    lone.baton("machine", "drop", "baton.kv")
    lone.baton("kv", "put", "a", "b")
    assert start(lone, "counter")("propose", 1, 1).state[0] == 1


def test_a_replica_stops_if_a_restore_loses_the_snapshot_that_it_started_from(lone, start):
    first = start(lone, "counter")
    back_up(lone, lone.folder / "backup")
    make_due(first)
    first.close()
    with start(lone, "counter") as second:
        second("sync")
        lone.append(*["x" * BIG] * (GAP // BIG + 1))
        second("sync")
    third = start(lone, "counter")
    assert (third.opening.restored, listed(lone)["counter"]["held_entries"]) == (1, 0)
    restore(lone)
    lone.append(*["new"] * 100)
    third("sync", code="log replaced")
