"""`baton member`, and clients that follow the list of members."""

import contextlib
import json
import signal
import subprocess

import pytest

from workload import LAP, OVER_THE_NETWORK, PADDING, audit, fill, under_load


def indexes(cluster, *options):
    return [row["index"] for row in cluster.baton_json(*options, "member", "list")["members"]]


def refusal(cluster, *arguments, status=1):
    return cluster.baton("member", *arguments, status=status).stderr


def test_a_change_shows_at_once_through_every_member(cluster):
    joiner = cluster.prepare_member()
    advice = cluster.baton("member", "add", joiner.address).stdout
    assert "is a learner" in advice and f"    3 = {joiner.address}\n" in advice
    for node in range(3):
        rows = cluster.baton_json("--node", node, "member", "list")["members"]
        assert rows[3] == {"index": 3, "address": "127.0.0.1", "port": joiner.port,
                           "voter": False, "role": "unreachable"}
    assert cluster.baton("member", "list").stdout.splitlines()[4].split() == [
        "3", joiner.address, "no", "unreachable"]
    assert cluster.baton_json("member", "add", joiner.address)["line"] == f"3 = {joiner.address}"
    assert cluster.baton_json("member", "remove", 3) == {"removed": 3}
    assert all(indexes(cluster, "--node", node) == [0, 1, 2] for node in range(3))


def test_each_refusal_names_its_reason(cluster):
    first, spare = cluster.members[0], cluster.prepare_member()
    assert "no member 7" in refusal(cluster, "remove", 7)
    assert "index 1 is another member's" in refusal(cluster, "add", f"1={spare.address}")
    assert "under another index" in refusal(cluster, "add", f"5 = {first.address}")
    assert "overlap those of member 0" in refusal(cluster, "add", f"127.0.0.1:{first.port + 1}",
                                                  status=2)
    assert "not a usable port" in refusal(cluster, "add", "127.0.0.1:0", status=2)
    assert "not a member's index" in refusal(cluster, "add", f"15={spare.address}", status=2)
    assert "its own removal" in refusal(cluster, "remove", 0, "--node", 0, status=2)
    for words in ([], ["add"], ["list", "1"], ["drop", "1"]):
        assert "takes list, add ADDRESS or remove N" in refusal(cluster, *words, status=2)

    down, other = cluster.followers()
    leader = cluster.wait_leader()
    down.kill()
    cluster.wait(lambda: cluster.status(leader)["members"][down.index]["role"] == "unreachable",
                 "the leader to miss it")
    for leaver in (other.index, leader):
        assert f"member {down.index} is unreachable" in refusal(cluster, "remove", leaver)
    assert indexes(cluster) == [0, 1, 2]

    other.kill()
    cluster.wait(lambda: cluster.status(leader)["leader"] is None, "the leader to step down")
    listing = cluster.baton_json("--timeout", "1s", "member", "list")
    assert len(listing["members"]) == 3 and not listing["confirmed"]


def test_the_last_voter_stays_and_a_full_list_takes_no_more(make_cluster):
    cluster = make_cluster(1)
    for _ in range(14):
        cluster.add_member(start=False)
    assert "only voter" in refusal(cluster, "remove", 0)
    beyond = f"127.0.0.1:{cluster.members[14].port + 4}"
    assert "at most 15 members" in refusal(cluster, "add", beyond)


@pytest.mark.parametrize("victim", ["follower", "leader"])
def test_a_removed_member_stops(cluster, victim):
    cluster.append("a")
    leaver = cluster.wait_leader() if victim == "leader" else cluster.followers()[0].index
    cluster.remove_member(leaver)
    assert cluster.wait_settled() != leaver and leaver not in indexes(cluster)
    cluster.append("b")
    assert cluster.read() == ["a", "b"]


@contextlib.contextmanager
def as_old_client(cluster, text):
    """Clients that start in the block have a hosts file that says `text`, and goes on doing so."""
    current, cluster.hosts_file = cluster.hosts_file, cluster.folder / "old-hosts.conf"
    cluster.hosts_file.write_text(text)
    try:
        yield
    finally:
        cluster.hosts_file = current


@contextlib.contextmanager
def long_lived_clients(cluster):
    """Loads and readers, local and over the network, which nobody tells of any change.

    Gives a function that waits for the loads to get on. In the end all must have been served.
    """
    with contextlib.ExitStack() as stack:
        with as_old_client(cluster, cluster.hosts_text()):
            loads = [stack.enter_context(under_load(cluster, name, node, per_second=500))
                     for name, node in [("local", None), ("network", OVER_THE_NETWORK)]]
            copies = {cluster.folder / "read-local": [], cluster.folder / "read-far": ["--network"]}
            for copy, options in copies.items():
                with copy.open("w") as output:
                    cluster.spawn("--timeout", "30s", *options, "read", "--follow", stdout=output)
                cluster.wait(copy.read_text, "a reader to begin")

        def progress():
            for load in loads:
                load.wait_progress(cluster.status()["epoch"])

        yield progress
        progress()
    assert not [failure for load in loads for failure in load.failures()]
    audit(cluster, loads)
    log = cluster.read()
    for copy in copies:
        cluster.wait(lambda: copy.read_text().count("\n") >= len(log), "a reader to catch up")
        assert copy.read_text().splitlines() == log


@pytest.mark.parametrize("durability", ["memory", "disk"])
def test_every_member_is_replaced_under_load(on_fabric, durability):
    cluster = on_fabric(3, durability=durability)
    with long_lived_clients(cluster) as progress:
        cluster.add_member()
        cluster.add_member()
        for original in range(3):
            progress()
            cluster.add_member()
            cluster.remove_member(original)
        assert indexes(cluster) == [3, 4, 5, 6, 7]
        for _ in range(2):
            progress()
            cluster.remove_member(cluster.wait_leader())
    assert len(indexes(cluster)) == 3


@pytest.mark.parametrize("durability", ["memory", "disk"])
def test_a_rolling_restart_fails_no_append(on_fabric, durability):
    cluster = on_fabric(3, durability=durability)
    with long_lived_clients(cluster) as progress:
        cluster.add_member()
        cluster.remove_member(0)
        for member in cluster.listed():
            member.stop()
            progress()
            cluster.start()


def test_one_member_grows_to_three_and_another_is_left(on_fabric):
    cluster = on_fabric(1)
    with long_lived_clients(cluster) as progress:
        cluster.add_member()
        cluster.add_member()
        progress()
        cluster.remove_member(0)
        cluster.remove_member(cluster.wait_leader())
    assert indexes(cluster) == [cluster.wait_leader()]


@pytest.mark.parametrize("trimmed", [False, True])
def test_a_learner_catches_up_from_behind_the_ring(on_fabric, trimmed):
    cluster = on_fabric(1)
    fill(cluster, "old", 3 * LAP, PADDING)
    oldest = 2 * LAP if trimmed else 1
    cluster.baton("trim", oldest)
    with under_load(cluster, "new", per_second=500) as load:
        cluster.add_member()
        cluster.remove_member(0)
        load.wait_progress()
    log = cluster.read()
    assert not load.failures() and cluster.status()["oldest"] == oldest
    assert [entry.split("-")[:2] for entry in log[:3 * LAP - oldest + 1]] == [
        ["old", str(number)] for number in range(oldest - 1, 3 * LAP)]
    assert log[3 * LAP - oldest + 1:] == [outcome.entry for outcome in load.outcomes]


def test_the_leader_is_killed_in_mid_removal(make_cluster):
    """On ofi a frozen member takes no write, so the removal cannot commit before the kill."""
    cluster = make_cluster(4, fabric="ofi", ring_size="2MiB", heartbeat="20ms", timeout="10s")
    cluster.append("before")
    leader = cluster.members[cluster.wait_leader()]
    leaver, *others = cluster.followers()
    for member in others:
        member.freeze()
    ring = leader.runtime_dir / "ring"
    lists_before = ring.read_bytes().count(b"127.0.0.1")
    command = cluster.spawn("--timeout", "30s", "member", "remove", leaver.index,
                            stdout=subprocess.DEVNULL)
    cluster.wait(lambda: ring.read_bytes().count(b"127.0.0.1") > lists_before,
                 "the leader to log the new list")
    assert command.poll() is None
    leader.kill()
    for member in others:
        member.thaw()
    assert command.wait(cluster.patience) == 0
    cluster.forget_member(leaver.index)
    cluster.start()
    cluster.append("after")
    for member in cluster.listed():
        assert indexes(cluster, "--node", member.index) == [m.index for m in cluster.listed()]
        assert cluster.read(node=member.index) == ["before", "after"]


def test_the_leader_is_killed_between_addition_and_promotion(cluster):
    with long_lived_clients(cluster):
        joiner = cluster.add_member(start=False)
        cluster.members[cluster.wait_leader()].kill()
        cluster.start()
        cluster.wait_voter(joiner.index)


def test_commands_go_by_the_clusters_list_when_an_index_is_used_again(make_cluster):
    cluster = make_cluster(fabric="ofi", ring_size="2MiB", heartbeat="20ms", allow_faults="yes")
    first_file = cluster.hosts_text()
    cluster.append("a")
    cluster.remove_member(1)
    heir, extra = cluster.add_member(1), cluster.add_member()
    cluster.wait_settled()
    with as_old_client(cluster, first_file):
        assert [row["port"] for row in cluster.status()["members"]] == [
            member.port for member in cluster.members]
        for member in (heir, extra):
            for way in ([], ["--network"]):
                assert cluster.baton_json(*way, "--node", member.index, "status")["node"] == (
                    member.index)
            cluster.transfer(member.index)
            assert cluster.read("--network") == ["a"]
        assert "nor does the cluster" in cluster.baton("--node", 9, "status", status=2).stderr
        assert len(cluster.baton_json("verify")["members"]) == 4
        cluster.baton("failover-test", "--live", "--fault", "transfer", "--rounds", 1,
                      "--victim", 3, "--pause", "10ms", "--rate", 500)


def test_the_watcher_knows_a_new_member_for_one_of_this_host(make_cluster):
    cluster = make_cluster(1)
    leaders = cluster.folder / "leaders"
    leaders.touch()
    with as_old_client(cluster, cluster.hosts_text()):
        cluster.spawn("lead", "sh", "-c", f"echo $BATON_NODE >>{leaders}; exec sleep 60")
    cluster.wait(leaders.read_text, "the first run")
    cluster.add_member()
    cluster.remove_member(0)
    cluster.wait(lambda: leaders.read_text().split()[-1] == "1", "a run for the new member")


def test_a_handle_that_missed_every_change_reads_its_hosts_file_again(make_cluster):
    cluster = make_cluster(1)
    appender = cluster.spawn("--timeout", "30s", "append", stdin=subprocess.PIPE,
                             stdout=subprocess.PIPE, bufsize=0)
    appender.stdin.write(b"a\n")
    assert appender.stdout.readline() == b"1\n"
    appender.send_signal(signal.SIGSTOP)
    cluster.add_member()
    cluster.remove_member(0)
    appender.send_signal(signal.SIGCONT)
    assert appender.communicate(b"b\n", cluster.patience)[0] == b"2\n"


def test_local_up_names_the_members_that_the_cluster_does_not_list(cluster):
    cluster.remove_member(1)
    cluster.removed = frozenset()
    cluster.prepare_member()
    result = cluster.baton("--json", "local", "up")
    assert [json.loads(line)["state"] for line in result.stdout.splitlines()] == [
        "already running", "not a member", "already running", "started"]
    assert "member 1 is not in the cluster's list: take its line out" in result.stderr
    assert "member 3 is not in the cluster's list: a new one waits" in result.stderr
    assert "was removed" in cluster.baton("local", "up", "--node", 1, status=None).stderr
    cluster.baton("member", "add", cluster.members[3].address)
    cluster.wait_voter(3)
    cluster.baton("local", "down", "--node", 3)
