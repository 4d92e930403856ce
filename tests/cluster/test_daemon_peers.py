"""How members meet over TCP, and what else may arrive on that port."""

import contextlib
import itertools
import random
import shutil
import socket
import struct
from typing import Callable

import pytest

import leaks
from handshake import NO_KEY, PEER_OPENING, agreed_secret, members_key, offer, take_rest
from member import Member
from peer_port import (
    HELLO, SETUP, WELCOME, answer, call, call_as, frame, frames_until_closed, hello, meet,
    start_alone,
)
from scratch import Cluster

MakeCluster = Callable[..., Cluster]


def descriptors(member: Member) -> int:
    return leaks.measure(member.pid)["descriptors"]


@pytest.mark.parametrize("order", itertools.permutations(range(3)), ids=str)
def test_members_meet_in_any_start_order(make_cluster: MakeCluster, order: list[int]) -> None:
    cluster = make_cluster(start=False)
    for index in order:
        start_alone(cluster.members[index])
    cluster.wait_settled()
    assert cluster.append("a") == [1]


@pytest.mark.parametrize("hosts", [("localhost", "127.0.0.2"), ("[::1]", "[::1]")], ids=str)
def test_members_meet_by_name_and_over_ipv6(make_cluster: MakeCluster, hosts: list[str]) -> None:
    if "[::1]" in hosts:
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            pytest.skip("this host has no IPv6 loopback")
    cluster = make_cluster(2, start=False, fabric="shm")
    text = cluster.hosts_file.read_text()
    for member, host in zip(cluster.members, hosts):
        text = text.replace(f"127.0.0.1:{member.port}", f"{host}:{member.port}")
    cluster.hosts_file.write_text(text)
    cluster.start()
    assert cluster.append("a") == [1]


def test_a_member_says_whom_it_is_waiting_for(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(start=False)
    middle = start_alone(cluster.members[1])
    for absent in cluster.members[::2]:
        middle.wait_log(f"{absent.index} (127.0.0.1, port {absent.port}): connection refused")


@pytest.mark.parametrize(
    "key, usual, odd", [("durability", "memory", "disk"), ("name", "log", "other")]
)
def test_both_sides_name_a_mismatch(
    make_cluster: MakeCluster, key: str, usual: str, odd: str
) -> None:
    cluster = make_cluster(2, start=False)
    first = start_alone(cluster.members[0])
    cluster.configure(**{key: odd})
    second = start_alone(cluster.members[1])
    first.wait_log(f"{key} is {usual} here but {odd} there; put the same hosts file")
    second.wait_log(f"{key} is {odd} here but {usual} there; put the same hosts file")
    assert "met member" not in first.log() + second.log()
    second.stop()
    cluster.configure(**{key: usual})
    cluster.start()


def test_a_data_folder_from_another_cluster_is_kept_out(make_cluster: MakeCluster) -> None:
    ours = make_cluster()
    stranger = ours.members[2]
    ours.wait_commit(*ours.append("theirs"))
    agreed_secret(stranger)
    ours.stop()
    foreign = stranger.data_dir.rename(ours.folder / "foreign")
    shutil.rmtree(ours.data_dir)
    ours.start()
    ours.wait_commit(*ours.append("ours"))
    for member in ours.members:
        agreed_secret(member)
    stranger.stop()
    shutil.rmtree(stranger.data_dir)
    foreign.rename(stranger.data_dir)
    stranger.start()
    for member in ours.members:
        member.wait_log("have different secrets. If one data folder is from another cluster")
    stranger.stop()
    shutil.copy(ours.members[0].data_dir / "secret", stranger.data_dir)
    stranger.start()
    for member in ours.members:
        member.wait_log(" there; one data folder is from another cluster")
    assert ours.read(node=0) == ["ours"]


def test_no_setup_is_sent_to_a_refused_peer(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(start=False)
    text = cluster.hosts_file.read_text()
    port = cluster.members[2].port
    cluster.hosts_file.write_text(text.replace(f"127.0.0.1:{port}", f"127.0.0.2:{port}"))
    member = start_alone(cluster.members[0])
    member.wait_log("still waiting")

    for greeting, message in [
        (hello(cluster, 1, 0, version=9), "version is 2 here but 9 there"),
        (hello(cluster, 2, 0), "that is not the address which"),
        (hello(cluster, 0, 0), "refused member 0"),
        (hello(cluster, 1, 2), "that is member 1 expecting member 2"),
    ]:
        with call_as(1, member) as connection:
            connection.sendall(greeting + frame(WELCOME))
            assert frames_until_closed(connection) == [HELLO]
        member.wait_log(message)

    for source, opening, message in [
        ("127.0.0.1", hello(cluster, 1, 0, version=1), "stop every member, upgrade every host"),
        ("127.0.0.3", offer(PEER_OPENING, [NO_KEY], 1), "refused a connection from 127.0.0.3"),
    ]:
        with call(member, source) as plain:
            plain.sendall(opening)
            assert take_rest(plain) == b""
        member.wait_log(message)


def test_a_call_that_crosses_the_peers_own_is_not_cut_off(make_cluster: MakeCluster) -> None:
    """The peer would log that as a broken connection."""
    cluster = make_cluster(2, start=False)
    with socket.create_server(("127.0.0.1", cluster.members[1].port)) as listener:
        member = start_alone(cluster.members[0])
        with answer(listener) as crossing, call_as(1, member) as own:
            meet(own, hello(cluster, 1, 0))
            crossing.sendall(hello(cluster, 1, 0) + frame(WELCOME))
            assert frames_until_closed(crossing) == [HELLO, WELCOME]


def test_only_a_whole_handshake_replaces_a_session(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(2, start=False)
    member = start_alone(cluster.members[0])
    member.wait_log("still waiting")
    with call_as(1, member) as half_open:
        meet(half_open, hello(cluster, 1, 0))
        with call_as(1, member) as given_up:
            given_up.sendall(hello(cluster, 1, 0))
            given_up.socket.shutdown(socket.SHUT_WR)
            assert frames_until_closed(given_up) == [HELLO, WELCOME]
        member.wait_log("closed a connection")
        assert "lost the connection" not in member.log()

        cluster.start()
        frames_until_closed(half_open)
    assert cluster.append("a") == [1]


def test_a_silent_listener_and_a_failing_link_are_tried_again(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(2, start=False)
    with socket.create_server(("127.0.0.1", cluster.members[0].port)) as server:
        member = start_alone(cluster.members[1])
        with answer(server) as silent:
            assert frames_until_closed(silent) == [HELLO]
        for _ in range(6):
            with answer(server) as connection:
                meet(connection, hello(cluster, 0, 1))
                connection.sendall(frame(SETUP, b"nonsense"))
                frames_until_closed(connection)
    assert member.log().count("met member 0") < 6
    cluster.start()


@pytest.mark.threads
def test_garbage_closes_only_its_own_connection(cluster: Cluster) -> None:
    member = cluster.members[0]
    key = members_key(agreed_secret(member))
    lines = member.log().count("\n")
    noise = random.Random(1)
    garbage = [
        b"GET / HTTP/1.1\r\n\r\n",
        struct.pack("<IHH", 0xFFFFFFFF, HELLO, 0),
        frame(HELLO),
        frame(WELCOME),
        frame(SETUP, b"early"),
        hello(cluster, 1, 0) + frame(SETUP, b"early"),
        *(frame(HELLO, b"BTNP\1\0\0\0" + noise.randbytes(size)) for size in range(0, 400, 8)),
        *(noise.randbytes(size) for size in range(8, 20_000, 999)),
    ]
    for data in garbage:
        with call(member) as plain:
            plain.sendall(data)
            assert take_rest(plain) == b""
        with call_as(1, member, key) as connection:
            connection.sendall(data)
            assert SETUP not in frames_until_closed(connection)
    assert cluster.append("a", node=0) == [1]
    assert "lost the connection" not in member.log()
    assert member.log().count("\n") < lines + 20


def test_a_flood_of_silent_connections_keeps_no_member_out(cluster: Cluster) -> None:
    member = cluster.members[0]
    before = descriptors(member)
    cluster.members[2].kill()
    with contextlib.ExitStack() as stack:
        flood = [stack.enter_context(call(member)) for _ in range(300)]
        cluster.start()
        assert descriptors(member) < before + 100
        for connection in flood:
            assert take_rest(connection) == b""
    assert "lost the connection with member 1" not in member.log()


def test_reconnects_leak_no_descriptor_or_mapping(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(timeout="60s")
    cluster.baton("transfer", 1)
    leader = cluster.members[cluster.wait_settled()]

    def held() -> tuple[int, int]:
        with open(f"/proc/{leader.pid}/maps") as maps:
            shared = sum(str(cluster.runtime_dir) in line or "memfd" in line for line in maps)
        return descriptors(leader), shared

    before = held()
    for turn in range(20):
        cluster.members[2 * (turn % 2)].kill()
        cluster.start()
    cluster.wait(lambda: all(now <= then for now, then in zip(held(), before)), f"at most {before}")
