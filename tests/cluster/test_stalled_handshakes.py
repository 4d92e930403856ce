"""Handshakes that stall, at whatever stage, are bounded in number, time and memory."""

import contextlib
import re
import select
import socket
import time
from typing import NamedTuple

import pytest

import leaks
from handshake import PEER_OPENING, agreed_secret, members_key, offer, take_answer
from keyed_tls import Channel
from network_client import by_secret
from programs import PATIENCE
from users import STRANGER, acting_as, needs_root

# A client of the daemon's own user may stay silent, as at the Unix socket.
pytestmark = needs_root

PEER_CALLERS, SPARE_SESSIONS, SURPLUS = 64, 32, 32
KIB_EACH = 256
LONGEST_SECONDS = 10  # for a client that has yet to show its protocol
STAGES = ["before the offer", "in the offer", "before TLS", "in a vast hello", "in TLS",
          "after TLS"]

# The first record of a ClientHello that claims to have 128 KiB.
VAST_HELLO = b"\x16\x03\x01\x3f\x00" + b"\x01\x02\x00\x00".ljust(0x3f00, b"\0")


class Door(NamedTuple):
    port: int
    offer: bytes
    key: bytes


def doors_of(member):
    secret = agreed_secret(member)
    key, login = members_key(secret), by_secret(secret)
    return (Door(member.port, offer(PEER_OPENING, [key], 1, 0), key),
            Door(member.port + 1, login.offer(), login.key))


def connect(stack, door):
    with acting_as(STRANGER):
        connection = stack.enter_context(socket.socket())
    connection.settimeout(PATIENCE)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.connect(("127.0.0.1", door.port))
    return connection


def stall(connection, door, stage):
    """Goes as far as `stage`, and gives what could come next. None if it was closed before."""
    if stage == "before the offer":
        return b""
    if stage == "in the offer":
        connection.sendall(door.offer[:20])
        return door.offer[20:]
    connection.sendall(door.offer)
    if take_answer(connection) != "+0":
        return None
    channel = Channel(connection, door.key)
    if stage == "before TLS":
        return channel.first_flight()
    if stage == "in a vast hello":
        connection.sendall(VAST_HELLO)
        return VAST_HELLO
    if not channel.shake_hands(finish=stage == "after TLS"):
        return None
    return channel.seal(bytes(200)) if stage == "after TLS" else channel.unsent()[:-1]


def still_open(connections):
    poll = select.poll()
    for each in connections:
        poll.register(each, select.POLLRDHUP)
    closed = {descriptor for descriptor, _ in poll.poll(0)}
    return [each for each in connections if each.fileno() not in closed]


@pytest.fixture
def pair(make_cluster):
    """Member 0 has room for few clients."""
    cluster = make_cluster(2, start=False, timeout="5s")
    cluster.members[0].start(["prlimit", "--nofile=640:640"])
    cluster.start()
    return cluster


def flood(cluster, door, stage, most):
    member = cluster.members[0]
    before = leaks.measure(member.pid)
    with contextlib.ExitStack() as stack:
        crowd, stalled = [], 0
        for _ in range(most + 10):
            crowd.append(connect(stack, door))
            stalled += stall(crowd[-1], door, stage) is not None
        assert stalled >= most, stage
        cluster.wait(lambda: len(still_open(crowd)) <= most, f"fewer to stall {stage}")
        assert still_open(crowd), "it took a deadline to close any"
        grown = leaks.measure(member.pid)["resident KiB"] - before["resident KiB"]
        assert grown < most * KIB_EACH or leaks.is_sanitized(member.pid), stage
        cluster.baton("--network", "--node", 0, "append", stage)
    cluster.wait(lambda: leaks.measure(member.pid)["descriptors"] <= before["descriptors"],
                 "every descriptor to be given back")


def test_in_number_and_memory(pair):
    member = pair.members[0]
    peers, clients = doors_of(member)
    unknown, remote = map(int, re.search(r"(\d+) Redis or etcd connections, .* (\d+) remote",
                                         member.log()).groups())
    pair.append("so that the log's files are open")
    for stage in STAGES:
        flood(pair, peers, stage, PEER_CALLERS)
        flood(pair, clients, stage,
              unknown + SURPLUS if stage == "before the offer" else remote + SPARE_SESSIONS)
    assert "lost the connection" not in member.log()


def test_in_time_whether_silent_or_slow(pair):
    with contextlib.ExitStack() as stack:
        rests, names = {}, {}
        for door in doors_of(pair.members[0]):
            for stage in STAGES:
                for manner in ("silent", "slow"):
                    connection = connect(stack, door)
                    rest = stall(connection, door, stage)
                    assert rest is not None
                    rests[connection] = rest if manner == "slow" else b""
                    names[connection] = door.port, stage, manner

        # At four bytes a second, the slow ones have something to send for longer than this lasts.
        for sent in range(4 * (LONGEST_SECONDS + 4)):
            if not (left := still_open(rests)):
                break
            for each in left:
                with contextlib.suppress(ConnectionError):
                    each.send(rests[each][sent:sent + 1])
            time.sleep(0.25)
        assert [names[each] for each in left] == []
    assert "lost the connection" not in pair.members[0].log()
