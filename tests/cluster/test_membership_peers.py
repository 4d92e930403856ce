"""Daemons whose hosts file or log has another list of members than the cluster's.

Each member has a loopback address of its own, so that whom a member lets in matters.
"""

import contextlib
import shutil

import pytest

from islands import ENVIRONMENT, NEW_NETWORK
from member import Member
from peer_port import HELLO, WELCOME, call_as, frame, frames_until_closed, hello, start_alone
from programs import BATOND, run
from scratch import write_secret

SECRET = "the secret of these tests"
STRANGER = "no member has that address"


def host_of(member):
    return member.address.split(":")[0]


def give_address(cluster, member):
    member.address = f"127.0.1.{1 + (member.port - 12000) % 64 // 4}:{member.port}"
    cluster.configure()
    return member


@pytest.fixture
def make_spread(make_cluster):
    def make(size=3, fabric="shm", secret=False):
        cluster = make_cluster(size, start=False, fabric=fabric, ring_size="2MiB", heartbeat="20ms")
        if secret:
            cluster.configure(secret_file=write_secret(cluster.folder / "secret", SECRET))
        for member in cluster.members:
            give_address(cluster, member)
        cluster.start()
        cluster.wait_commit(*cluster.append("a"))
        return cluster

    return make


@pytest.fixture
def exile(make_spread):
    """Stops a member, and gives one that has its data and today's hosts file, in other folders."""
    with contextlib.ExitStack() as cleanup:

        def move(cluster, member):
            member.stop()
            folder, runtime = cluster.folder / "exile", cluster.runtime_dir / "exile"
            folder.mkdir(0o700)
            text = cluster.hosts_text().replace(str(cluster.data_dir), str(folder))
            (folder / "hosts.conf").write_text(text.replace(str(cluster.runtime_dir), str(runtime)))
            moved = Member(member.index, member.port, folder / "hosts.conf", folder, runtime)
            shutil.move(member.data_dir, moved.data_dir)
            cleanup.callback(moved.check_no_sanitizer_report)
            cleanup.callback(moved.abandon)
            return moved

        yield move


def join(cluster, index=None):
    member = give_address(cluster, cluster.prepare_member(index))
    cluster.baton("member", "add", member.address)
    member.start()
    cluster.wait_voter(member.index)
    return member


def refused_meetings(cluster):
    lines = [line for member in cluster.members for line in member.log().splitlines()]
    others = (" a vote ", "a majority refused", "connection refused")
    return [line for line in lines
            if "refused" in line and not any(words in line for words in others)]


def freeze_file(cluster, member):
    """From now on the member's hosts file gets no changes."""
    member.hosts_file = cluster.hosts_file.with_name(f"stale-{member.index}.conf")
    member.hosts_file.write_text(cluster.hosts_text())


def wipe(member):
    member.stop()
    shutil.rmtree(member.data_dir)


def check_whole(cluster):
    cluster.wait_settled()
    cluster.wait_commit(*cluster.append("b"))
    for member in cluster.listed():
        assert cluster.read(node=member.index) == ["a", "b"]


@pytest.mark.parametrize("index, succeeded, fabric, secret", [
    (0, False, "shm", True),
    (2, False, "ofi", False),
    pytest.param(0, True, "shm", False, marks=pytest.mark.threads),
    (2, True, "ofi", True),
])
def test_a_removed_member_that_comes_back_stops(make_spread, exile, index, succeeded, fabric,
                                                secret):
    cluster = make_spread(fabric=fabric, secret=secret)
    ghost = exile(cluster, cluster.members[index])
    cluster.remove_member(index)
    if succeeded:
        join(cluster, index)
    cluster.wait_settled()
    before = [len(member.log()) for member in cluster.listed()]

    ghost.start()
    assert ghost.wait_exit() == 0
    assert "has been removed from the cluster" in ghost.log() and "met member" not in ghost.log()
    assert not (ghost.runtime_dir / "ring").exists()
    for member, length in zip(cluster.listed(), before):
        news = member.log()[length:]
        assert "refused" not in news and "lost the connection" not in news

    complaint = run(BATOND, "-c", ghost.hosts_file, "--index", index, status=2).stderr
    assert "was removed from the cluster" in complaint and str(ghost.data_dir) in complaint
    assert not (ghost.runtime_dir / "ring").exists()
    check_whole(cluster)


@pytest.mark.parametrize("secret", [False, True])
def test_a_removed_member_is_a_stranger_after_a_restart(make_spread, exile, secret):
    cluster = make_spread(secret=secret)
    ghost = exile(cluster, cluster.members[0])
    cluster.remove_member(0)
    cluster.stop()
    cluster.start()
    ghost.start()
    for member in cluster.listed():
        member.wait_log(f"from {host_of(cluster.members[0])}: {STRANGER}")
        assert "if it was removed, stop it" in member.log()
    check_whole(cluster)
    ghost.stop()


@pytest.mark.parametrize("fabric, secret", [("shm", True), ("ofi", False)])
def test_a_member_was_down_while_the_others_in_its_file_left(make_spread, fabric, secret):
    cluster = make_spread(fabric=fabric, secret=secret)
    sleeper = cluster.members[0]
    freeze_file(cluster, sleeper)
    join(cluster)
    join(cluster)
    cluster.wait_settled()
    sleeper.kill()
    cluster.remove_member(1)
    cluster.remove_member(2)
    sleeper.start()
    check_whole(cluster)
    assert [row["index"] for row in cluster.status(0)["members"]] == [0, 3, 4]
    sleeper.wait_log("the members, as the log lists them: 0, 1, 2, 3, 4")


def test_a_member_was_down_while_another_was_added(make_spread):
    cluster = make_spread()
    sleeper = cluster.members[2]
    freeze_file(cluster, sleeper)
    sleeper.stop()
    joiner = give_address(cluster, cluster.prepare_member())
    cluster.baton("member", "add", joiner.address)
    joiner.start()
    joiner.wait_log("met member 1")
    sleeper.start()
    cluster.wait_voter(joiner.index)
    check_whole(cluster)


def test_hosts_files_may_differ_from_the_log_and_from_each_other(make_spread):
    cluster = make_spread()
    cluster.stop()
    settings = cluster.hosts_text().partition("[cluster]")[2]
    first, second, third = cluster.members
    for member, lines in [(first, [first.address]),
                          (second, [third.address, second.address, first.address]),
                          (third, [f"2 = {third.address}", f"7 = 127.0.2.1:{third.port}"])]:
        freeze_file(cluster, member)
        member.hosts_file.write_text("\n".join([*lines, "[cluster]", settings]))
    cluster.start()
    check_whole(cluster)
    assert not refused_meetings(cluster)


@pytest.mark.parametrize("fabric, secret", [("shm", False), ("ofi", True)])
def test_a_wiped_member_needs_one_current_peer_in_its_file(make_spread, fabric, secret):
    cluster = make_spread(fabric=fabric, secret=secret)
    wiped = cluster.members[0]
    freeze_file(cluster, wiped)
    join(cluster)
    cluster.remove_member(1)
    wipe(wiped)
    cluster.start()

    join(cluster)
    cluster.remove_member(2)
    wipe(wiped)
    refusals = wiped.log().count(STRANGER)
    wiped.start()
    wiped.wait_log(STRANGER, refusals + 1)
    assert "put it in that file and restart this member" in wiped.log()
    wiped.stop()
    wiped.hosts_file = cluster.hosts_file
    cluster.start()
    check_whole(cluster)


@pytest.mark.parametrize("index, fabric, secret", [(3, "shm", False), (0, "ofi", True)])
def test_an_unlisted_daemon_waits_until_it_is_added(make_spread, index, fabric, secret):
    cluster = make_spread(fabric=fabric, secret=secret)
    if index == 0:
        cluster.remove_member(0)
    joiner = cluster.prepare_member(index)
    joiner.address = f"{host_of(cluster.members[1])}:{joiner.port}"
    cluster.configure()
    joiner.log_file.write_text("")
    joiner.start()
    joiner.wait_log(f"the cluster has no member {index}: waiting for `baton member add`")
    assert "does not list this member" in cluster.status(index)["trouble"]
    assert "met member" not in joiner.log()

    cluster.baton("--node", 1, "member", "add", joiner.address)
    cluster.wait_voter(index)
    check_whole(cluster)
    assert joiner.log().count("waiting for `baton member add`") == 1
    assert not refused_meetings(cluster)


def test_unlisted_daemons_cannot_recover_over_the_cluster(make_cluster):
    cluster = make_cluster(1)
    cluster.append("a")
    joiners = [cluster.prepare_member(), cluster.prepare_member()]
    for joiner in joiners:
        joiner.start()
    for joiner, other in zip(joiners, reversed(joiners)):
        joiner.wait_log("waiting for `baton member add`")
        joiner.wait_log(f"member {other.index} is alive")
    refusal = cluster.baton("--node", 1, "recover", "--yes", status=1).stderr
    assert "the cluster does not list member 1" in refusal
    assert cluster.baton("--node", 0, "read").stdout == "a\n"


def test_an_unlisted_daemon_on_a_new_host_is_kept_out_until_it_is_added(make_spread):
    cluster = make_spread()
    joiner = start_alone(give_address(cluster, cluster.prepare_member()))
    cluster.members[0].wait_log(f"from {host_of(joiner)}: {STRANGER}")
    assert "If it is new, use `baton member add`" in cluster.members[0].log()
    cluster.baton("--node", 0, "member", "add", joiner.address)
    cluster.wait_voter(joiner.index)
    check_whole(cluster)


def test_a_mistyped_address_leads_to_another_clusters_newcomer(make_cluster):
    """It has no log yet, but it does have a list with a higher version."""
    cluster, other = make_cluster(1), make_cluster(1)
    newcomer = other.add_member(start=False)
    other.add_member(start=False)
    newcomer.start()
    newcomer.wait_log("met member 0")
    cluster.baton("member", "add", newcomer.address)
    cluster.members[0].wait_log("from another cluster")
    cluster.baton("member", "remove", 1)
    assert cluster.append("a") == [1]


def test_a_call_from_the_lower_index_only_exchanges_hellos(make_cluster):
    cluster = make_cluster(2, start=False)
    member = start_alone(cluster.members[1])
    member.wait_log("still waiting")
    with call_as(0, member) as connection:
        connection.sendall(hello(cluster, 0, 1) + frame(WELCOME))
        assert frames_until_closed(connection) == [HELLO, WELCOME]
    assert "met member" not in member.log() and "refused member" not in member.log()


def test_on_shm_a_member_on_another_host_is_refused_or_named(make_cluster):
    """In a network namespace that has only loopback."""
    probe = run(*NEW_NETWORK, "ip", "link", "set", "lo", "up", status=None, env=ENVIRONMENT)
    if probe.returncode != 0:
        pytest.skip(f"no network namespaces: {probe.stderr}")
    cluster = make_cluster(1, start=False, fabric="shm")
    member = cluster.members[0]
    script = 'ip link set lo up && exec "$@"'

    def start_on_a_new_host():
        member.log_file.write_text("")
        member.start([*NEW_NETWORK, "sh", "-c", script, "-"], env=ENVIRONMENT)
        member.wait_log("ready for peers")
        cluster.client_wrapper = ["nsenter", "-t", member.pid, "-U", "-n", "--preserve-credentials"]
        cluster.wait_leader()

    start_on_a_new_host()
    add = [*cluster.client_wrapper, "redis-cli", "-p", member.port + 1, "BATON.MEMBER", "ADD"]
    for place, reason in [("10.74.70.1", "is not on the members' host"),
                          ("nowhere.invalid", "is not on the members' host"),
                          (f"localhost:{member.port - 1}", "overlap those of member 0"),
                          (f"127.0.0.1:{member.port + 3}", "overlap those of member 0")]:
        code, text = run(*add, place).stdout.strip().split(" ", 1)
        assert code == "ERR" and reason in text
        for way in [], ["--network"]:
            assert text in cluster.baton(*way, "member", "add", place, status=2).stderr
    assert len(cluster.status(0)["members"]) == 1

    # The address is this host's while it is added, and no longer afterwards.
    run(*cluster.client_wrapper, "ip", "address", "add", "10.74.70.1", "dev", "lo", env=ENVIRONMENT)
    assert run(*add, "10.74.70.1").stdout == "1\n"
    member.stop()
    start_on_a_new_host()
    member.wait_log("it is not on this host, and fabric = shm needs all members on one")
    assert cluster.append("a") == [1]
    cluster.baton("member", "remove", 1)
    assert member.log().count("still waiting") == 1
