"""After the first start an address alone lets nobody in, and a new host needs an admin's word."""

import contextlib
import itertools
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from handshake import NO_KEY, PEER_OPENING, agreed_secret, offer, take_answer
from islands import Islands, address
from programs import BATON, run, wait_until
from remote_clients import PATIENTLY, append_line, hosts_elsewhere
from resp import client_port
from scratch import write_secret
from stored import unpack
from users import (CLIENT, DAEMON, GROUP, STRANGER, as_user, baton_as, lend_to_daemon_user,
                   start_as, start_as_daemon_user)

REMEDY = "has none; for a new or wiped host, run `baton member add` with its address"
INVITED, GIVEN = "may fetch the secret", "gave the secret to"


@pytest.fixture
def make_hosts(make_cluster):
    """Three hosts. Their hosts file has only the addresses, the folders and what ofi needs."""
    with contextlib.ExitStack() as cleanup:

        def make(as_root=False, **settings):
            cluster = make_cluster(start=False, durability=None, retain=None, ring_size="2MiB",
                                   heartbeat="20ms", **settings)
            islands = Islands(cluster, start=False, as_root=as_root)
            cleanup.callback(islands.close)
            cleanup.callback(cluster.stop)  # while the members can still take their leave
            islands.give_addresses()
            return islands, cluster

        yield make


def start_lent(islands, *groups):
    cluster = islands.cluster
    lend_to_daemon_user(cluster)
    for member, host in zip(cluster.members, islands.hosts):
        start_as_daemon_user(cluster, member, *groups, host=host.enter)
    cluster.wait_settled()
    return [agreed_secret(member) for member in cluster.members]


def count(cluster, text):
    return sum(member.log().count(text) for member in cluster.members)


def wipe(member):
    member.stop()
    shutil.rmtree(member.data_dir)
    shutil.rmtree(member.runtime_dir)
    member.log_file.write_text("")


def expect_refusal(member, reason=REMEDY):
    """By the leader too, which alone could let it in."""
    member.wait_log(reason)
    for other in {0, 1, 2} - {member.index}:
        line = f"refused member {other} at {address(other)}: .*member {other} has a secret"
        wait_until(lambda: re.search(line, member.log()), f"member {other} to be refused")
    assert "met member" not in member.log() and not (member.data_dir / "secret").exists()


def start_impostor(cluster, own, index, user):
    """A daemon with that member's address and index, in the folders of the cluster `own`."""
    text = cluster.hosts_text().replace(str(cluster.data_dir), str(own.data_dir))
    own.hosts_file.write_text(text.replace(str(cluster.runtime_dir), str(own.runtime_dir)))
    for path in (own.folder, own.runtime_dir, own.hosts_file):
        os.chown(path, STRANGER, STRANGER)
    start_as(cluster, own.members[index], user)
    return own.members[index]


def expect_no_service(cluster, user):
    def attempt(member, command):
        return baton_as(cluster, user, *PATIENTLY, *member, *command, status=1)

    commands = (["read"], ["read", "--stale"], ["append", "theirs"])
    for command in commands:
        result = attempt(["--node", 1], command)
        assert result.stdout == "" and "denied" in result.stderr
    ways = [["--network", "--node", member.index] for member in cluster.members]
    with ThreadPoolExecutor(9) as pool:  # since each refusal is held back
        for result in pool.map(attempt, *zip(*itertools.product(ways, commands))):
            assert result.stdout == "" and "it wants a user and password" in result.stderr
    for member in cluster.members:
        replies = run(*user, "redis-cli", "-h", address(member.index), "-p", client_port(member),
                      input="XRANGE log - +\nXADD log * data theirs\n").stdout
        assert [line.split()[0] for line in replies.splitlines() if line] == ["NOAUTH"] * 2


def test_another_user_of_a_members_host_can_neither_read_append_nor_join(make_hosts, make_cluster):
    islands, cluster = make_hosts(as_root=True)
    assert len(set(start_lent(islands))) == 1
    member = cluster.members[1]  # which both calls and is called
    host = islands.hosts[1].enter
    owner, stranger = [*host, *as_user(DAEMON)], [*host, *as_user(STRANGER)]
    assert baton_as(cluster, owner, *PATIENTLY, "--network", "--node", 0, "append",
                    "private").stdout == "1\n"
    expect_no_service(cluster, stranger)

    member.kill()
    cluster.wait_leader()
    meetings = count(cluster, "met member 1")
    impostor = start_impostor(cluster, make_cluster(start=False), 1, stranger)
    expect_refusal(impostor)
    for other in cluster.awake():
        other.wait_log(f"but member 1 {REMEDY}")
    assert cluster.append("meanwhile", node=0) == [2]
    stored = [*impostor.data_dir.iterdir(), *impostor.runtime_dir.iterdir()]
    assert not any(b"private" in path.read_bytes() for path in stored if path.is_file())
    impostor.stop()
    assert count(cluster, "met member 1") == meetings and count(cluster, GIVEN) == 0

    start_as_daemon_user(cluster, member, host=host)
    cluster.wait_settled()
    assert cluster.read(node=1) == ["private", "meanwhile"]


def test_the_group_reaches_the_others_while_its_own_member_is_down(make_hosts):
    islands, cluster = make_hosts(as_root=True, group=GROUP)
    start_lent(islands, GROUP)
    member, host = cluster.members[2], islands.hosts[2].enter
    command = [cluster.folder / "baton", "-c", hosts_elsewhere(cluster, "home", [2]), *PATIENTLY]
    member.stop()
    assert run(*host, *as_user(CLIENT, GROUP), *command, "append", "a").stdout == "1\n"
    assert "denied" in run(*host, *as_user(STRANGER), *command, "append", "b", status=1).stderr
    (member.runtime_dir / "client-key").unlink()
    assert "denied" in run(*host, *as_user(CLIENT, GROUP), *command, "read", status=1).stderr
    assert cluster.read() == ["a"]


def test_denials_from_before_there_was_a_secret_do_not_count_at_a_failover(make_hosts):
    islands, cluster = make_hosts(size=5)
    for member, host in zip(cluster.members[:4], islands.hosts):
        member.start(host.enter)
    command = [*islands.hosts[0].enter, BATON, "-c", hosts_elsewhere(cluster, "home", [0]),
               *PATIENTLY, "append"]
    cluster.members[0].wait_log("met member 3")
    with subprocess.Popen(list(map(str, command)), text=True, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as client:
        client.stdin.write("early\n")
        client.stdin.flush()
        for member in cluster.members[1:4]:
            member.wait_log(f"the client at {address(0)}")
        cluster.members[4].start(islands.hosts[4].enter)
        assert client.stdout.readline() == "1\n"
        assert len({agreed_secret(member) for member in cluster.members}) == 1
        cluster.members[0].stop()
        assert append_line(client, "after") == 2


@pytest.fixture
def hosts(make_hosts):
    """Started, with one entry and member 0 as leader."""
    islands, cluster = make_hosts(timeout="2s")
    for member, host in zip(cluster.members, islands.hosts):
        member.start(host.enter)
    cluster.wait_settled()
    cluster.transfer(0)
    cluster.wait_commit(*cluster.append("a"))
    assert len({agreed_secret(member) for member in cluster.members}) == 1
    return islands


def wait_whole(cluster, member):
    cluster.wait_settled()
    assert agreed_secret(member) == agreed_secret(cluster.members[0])
    assert cluster.read(node=member.index) == ["a"]


def answer_without_key(islands, source, sender):
    """The leader's, to a call from that host."""
    with islands.connect(0, islands.cluster.members[0].port, islands.hosts[source]) as connection:
        connection.sendall(offer(PEER_OPENING, [NO_KEY], sender, 0))
        return take_answer(connection)


def test_a_wiped_host_is_let_in_once_for_each_member_add(hosts):
    cluster = hosts.cluster
    member, host = cluster.members[2], hosts.hosts[2].enter

    def add():
        assert cluster.baton_json(*PATIENTLY, "--node", 1, "member", "add",
                                  member.address)["index"] == 2

    add()  # while it is alive
    wipe(member)
    member.start(host)
    expect_refusal(member)
    cluster.members[0].wait_log(f"but member 2 {REMEDY}")
    assert count(cluster, INVITED) == 0

    wipe(member)
    add()
    cluster.members[0].wait_log(f"member 2 {INVITED}")
    assert answer_without_key(hosts, source=1, sender=2).startswith("-DENIED")
    assert answer_without_key(hosts, source=2, sender=1).startswith("-DENIED")
    assert answer_without_key(hosts, source=2, sender=2) == "+0"
    member.start(host)
    wait_whole(cluster, member)
    assert f"{GIVEN} member 2 at {address(2)}" in cluster.members[0].log()

    wipe(member)
    member.start(host)
    expect_refusal(member)
    add()  # while it runs and is refused
    wait_whole(cluster, member)
    assert count(cluster, GIVEN) == 2


def test_a_new_host_joins_after_member_add(hosts):
    cluster = hosts.cluster
    member = cluster.prepare_member()
    hosts.give_addresses()
    member.start(hosts.add_host(3).enter)
    cluster.members[0].wait_log(f"refused a connection from {address(3)}")
    cluster.baton(*PATIENTLY, "--node", 1, "member", "add", member.address)
    cluster.wait_voter(3)
    wait_whole(cluster, member)
    assert count(cluster, GIVEN) == 1


def test_a_copy_of_the_secret_lets_a_wiped_host_in_with_no_leader(hosts):
    cluster = hosts.cluster
    leader, other, member = cluster.members
    wipe(member)
    leader.kill()
    member.data_dir.mkdir(0o700)
    shutil.copy(other.data_dir / "secret", member.data_dir)
    member.start(hosts.hosts[2].enter)
    member.wait_log("met member 1")
    assert cluster.wait_status(2)["leader"] is None
    leader.start(hosts.hosts[0].enter)
    wait_whole(cluster, member)
    assert count(cluster, GIVEN) == 0


def test_with_a_secret_file_member_add_hands_out_nothing(make_cluster, tmp_path):
    secret = write_secret(tmp_path / "secret", "the secret of these tests")
    cluster = make_cluster(1, secret_file=secret)
    member = cluster.add_member(start=False)
    cluster.configure(secret_file=None)
    member.start()
    member.wait_log("member 0 has a secret, but member 1 has none; set secret_file on every host")
    assert count(cluster, INVITED) == count(cluster, GIVEN) == count(cluster, "met member") == 0
    member.stop()
    cluster.configure(secret_file=secret)
    member.start()
    cluster.wait_voter(1)


def test_a_cluster_of_the_first_release_gets_a_secret_at_its_first_start(make_cluster):
    cluster = unpack(make_cluster, "format-1/stopped")
    assert not list(cluster.data_dir.glob("*/secret"))
    cluster.start()
    assert len({agreed_secret(member) for member in cluster.listed()}) == 1
