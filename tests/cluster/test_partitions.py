"""Links between real daemons are cut, narrowed and restored.

Here the network is islands.py, and the fabric ofi. tests/rdma links to this file, for verbs.
"""

import time

import pytest

from outages import PER_SECOND, SMALL_PACKET_BYTES, unreachable_from, wait_whole
from reign import Reign
from workload import audit, common_log, under_load

TIMEOUT = 0.3


def reigns_begun(cluster):
    return sum(member.log().count("leading in epoch") for member in cluster.members)


def wait_lost(cluster, viewer, peer):
    cluster.wait(lambda: peer in unreachable_from(cluster, viewer), f"{viewer} to lose {peer}")


def hand_over(cluster, successor):
    """Only sets the scene. With this short timeout, a busy machine can cause an election."""

    def leads():
        cluster.baton("transfer", successor, status=None)
        return cluster.wait_settled() == successor

    cluster.wait(leads, f"member {successor} to lead")


def cut_and_heal(network, load, cuts):
    cluster = network.cluster
    timeout = TIMEOUT * cluster.slowness
    a, b = cuts[0]
    reign = Reign(cluster)
    before = reigns_begun(cluster)
    for source, target in cuts:
        network.cut(source, target)

    # Long enough for silence to be noticed, and for two elections to follow it.
    end = time.monotonic() + 3 * timeout
    while time.monotonic() < end:
        reign.look()
        time.sleep(timeout / 10)
    wait_lost(cluster, a, b)
    wait_lost(cluster, b, a)
    load.wait_progress(count=20)
    reign.look()
    busy_machine = reign.longest_silence > timeout / 2
    assert reigns_begun(cluster) - before <= 1 or busy_machine, f"with {cuts} cut"
    network.heal()
    wait_whole(cluster)


@pytest.mark.parametrize("a, b", [(0, 1), pytest.param(0, 2, marks=pytest.mark.whole_matrix),
                                  (1, 2)])
def test_one_cut_link_changes_the_leader_at_most_once(on_network, a, b):
    network = on_network(TIMEOUT)
    cluster = network.cluster
    with under_load(cluster, "a", 3 - a - b, PER_SECOND) as load:
        for cuts in [(a, b)], [(b, a)], [(a, b), (b, a)]:
            # Or a cut that moved the leader would make the next one a cut between followers.
            hand_over(cluster, 0)
            cut_and_heal(network, load, cuts)
    assert not load.failures()
    audit(cluster, [load])


def test_an_isolated_leader_commits_nothing_and_serves_no_read(on_network):
    network = on_network(1)  # so that it is asked while it still thinks it leads
    cluster = network.cluster
    cluster.append("before")
    cluster.wait_commit(1)
    old = cluster.wait_leader()
    others = [member.index for member in cluster.members if member.index != old]
    for other in others:
        network.cut(old, other)
        network.cut(other, old)

    def try_the_old_leader():
        for command in ["read"], ["append", "isolated"]:
            result = cluster.baton("--node", old, "--timeout", f"{200 * cluster.slowness}ms",
                                   *command, status=None)
            assert result.returncode in (1, 3) and result.stdout == ""

    try_the_old_leader()
    wait_lost(cluster, others[0], old)
    assert cluster.append("after", node=others[0]) == [2]
    try_the_old_leader()
    assert cluster.read("--stale", node=old) == ["before"]
    network.heal()
    cluster.wait_settled()
    assert common_log(cluster) == ["before", "after"]


@pytest.mark.parametrize("narrowed", [1, 2], ids=["one link", "both of the leader's"])
def test_links_that_pass_only_small_packets_stop_nothing(on_network, narrowed):
    network = on_network(0.1)  # a leader that cannot commit makes way after 40
    cluster = network.cluster
    leader = cluster.wait_leader()
    others = [member.index for member in cluster.members if member.index != leader]
    with (
        under_load(cluster, "a", others[1], PER_SECOND, padding=4000) as load,
        # Entries that cannot reach the leader show it no fault, so it gets some of its own.
        under_load(cluster, "b", leader, 10, padding=4000) as leaders_load,
    ):
        for other in others[:narrowed]:
            network.cut(leader, other, SMALL_PACKET_BYTES)
            network.cut(other, leader, SMALL_PACKET_BYTES)
        load.wait_progress(count=100)
        network.heal()
    cluster.wait_settled()
    assert not load.failures()
    audit(cluster, [load, leaders_load])


@pytest.mark.parametrize("away, back", [
    ("link set eth0 down", "link set eth0 up"),
    ("address delete {}/24 dev eth0", "address add {}/24 dev eth0"),
], ids=["interface", "address"])
def test_a_member_rejoins_when_its_network_returns(on_network, away, back):
    network = on_network(TIMEOUT)
    cluster = network.cluster
    old = cluster.wait_leader()
    other = (old + 1) % 3
    with under_load(cluster, "a", other, PER_SECOND) as load:
        network.ip(old, away)
        wait_lost(cluster, other, old)
        load.wait_progress(count=50)
        network.ip(old, back)
        wait_whole(cluster)
        # To lead again it needs new connections, made from the address that was away.
        for successor in other, old, other:
            hand_over(cluster, successor)
        load.wait_progress()
    assert not load.failures()
    audit(cluster, [load])
