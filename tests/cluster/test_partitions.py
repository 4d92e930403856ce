"""Links between real daemons are cut, narrowed and restored. islands.py has the network."""

import contextlib
import time
from typing import Callable, Iterator

import pytest

from islands import Islands, address
from scratch import Cluster
from test_failover import Reign, view_of
from workload import Load, audit, common_log, under_load

MakeIslands = Callable[..., Islands]

TIMEOUT = 0.3
PER_SECOND = 500
SMALL_PACKET_BYTES = 600


@pytest.fixture
def make_islands(make_cluster: Callable[..., Cluster]) -> Iterator[MakeIslands]:
    with contextlib.ExitStack() as cleanup:

        def make(timeout: float = TIMEOUT) -> Islands:
            cluster = make_cluster(start=False, ring_size="2MiB", timeout=f"{timeout}s")
            return cleanup.enter_context(contextlib.closing(Islands(cluster)))

        yield make


def reigns_begun(cluster: Cluster) -> int:
    return sum(member.log().count("leading in epoch") for member in cluster.members)


def unreachable_from(cluster: Cluster, viewer: int) -> set[int]:
    rows = view_of(cluster, viewer)["members"]
    return {row["index"] for row in rows if row["role"] == "unreachable"}


def wait_lost(cluster: Cluster, viewer: int, peer: int) -> None:
    cluster.wait(lambda: peer in unreachable_from(cluster, viewer), f"{viewer} to lose {peer}")


def cut_and_heal(islands: Islands, load: Load, cuts: list[tuple[int, int]]) -> None:
    cluster = islands.cluster
    a, b = cuts[0]
    reign = Reign(cluster)
    before = reigns_begun(cluster)
    for source, target in cuts:
        islands.cut(source, target)

    # Long enough for silence to be noticed, and for two elections to follow it.
    end = time.monotonic() + 3 * TIMEOUT
    while time.monotonic() < end:
        reign.look()
    busy_machine = reign.longest_silence > TIMEOUT / 2
    assert reigns_begun(cluster) - before <= 1 or busy_machine, f"with {cuts} cut"

    wait_lost(cluster, a, b)
    wait_lost(cluster, b, a)
    load.wait_progress(count=20)
    islands.heal()
    cluster.wait(lambda: not unreachable_from(cluster, a) | unreachable_from(cluster, b),
                 "the link to heal")


@pytest.mark.parametrize("a, b", [(0, 1), (0, 2), (1, 2)])
def test_one_cut_link_changes_the_leader_at_most_once(
    make_islands: MakeIslands, a: int, b: int
) -> None:
    islands = make_islands()
    with under_load(islands.cluster, "a", 3 - a - b, per_second=PER_SECOND) as load:
        for cuts in [(a, b)], [(b, a)], [(a, b), (b, a)]:
            cut_and_heal(islands, load, cuts)
    audit(islands.cluster, [load])


def test_an_isolated_leader_commits_nothing_and_serves_no_read(make_islands: MakeIslands) -> None:
    islands = make_islands(timeout=1)  # so that it is asked while it still thinks it leads
    cluster = islands.cluster
    cluster.append("before")
    old = cluster.wait_leader()
    others = [member.index for member in cluster.members if member.index != old]
    for other in others:
        islands.cut(old, other)
        islands.cut(other, old)

    def try_the_old_leader() -> None:
        for command in ["read"], ["append", "isolated"]:
            result = cluster.baton("--node", old, "--timeout", "200ms", *command, status=None)
            assert result.returncode in (1, 3) and result.stdout == ""

    try_the_old_leader()
    wait_lost(cluster, others[0], old)
    assert cluster.append("after", node=others[0]) == [2]
    try_the_old_leader()
    assert cluster.read("--stale", node=old) == ["before"]
    islands.heal()
    cluster.wait_settled()
    assert common_log(cluster) == ["before", "after"]


@pytest.mark.parametrize("narrowed", [1, 2], ids=["one link", "both of the leader's"])
def test_links_that_pass_only_small_packets_stop_nothing(
    make_islands: MakeIslands, narrowed: int
) -> None:
    islands = make_islands(timeout=0.1)  # a leader that cannot commit makes way after 40
    cluster = islands.cluster
    leader = cluster.wait_leader()
    others = [member.index for member in cluster.members if member.index != leader]
    with under_load(cluster, "a", others[1], per_second=PER_SECOND, padding=4000) as load:
        for other in others[:narrowed]:
            islands.cut(leader, other, SMALL_PACKET_BYTES)
            islands.cut(other, leader, SMALL_PACKET_BYTES)
        load.wait_progress(count=200)
        islands.heal()
    cluster.wait_settled()
    audit(cluster, [load])


@pytest.mark.parametrize("away, back", [
    ("link set eth0 down", "link set eth0 up"),
    ("address delete {}/24 dev eth0", "address add {}/24 dev eth0"),
], ids=["interface", "address"])
def test_a_member_rejoins_when_its_network_returns(
    make_islands: MakeIslands, away: str, back: str
) -> None:
    islands = make_islands()
    cluster = islands.cluster
    old = cluster.wait_leader()
    other = (old + 1) % 3
    with under_load(cluster, "a", other, per_second=PER_SECOND) as load:
        islands.hosts[old].ip(away.format(address(old)))
        wait_lost(cluster, other, old)
        load.wait_progress(count=100)
        islands.hosts[old].ip(back.format(address(old)))
        cluster.wait_settled()
        # To lead again it needs new connections, made from the address that was away.
        for successor in other, old, other:
            cluster.baton("transfer", successor)
            assert cluster.wait_settled() == successor
        load.wait_progress()
    audit(cluster, [load])
