"""Clients that keep sending and never read cannot keep others' requests out."""

import contextlib
import select
import socket

import pytest

from network_client import APPEND, DATA, NetworkClient, frame, request
from resp import Client, encode

KIB, MIB = 1 << 10, 1 << 20
BARRIER = 2


def send_until_stuck(sockets, data):
    """Sends `data` on each, for as long as the member takes any."""
    left = {each: memoryview(data) for each in sockets}
    while left and (ready := select.select([], list(left), [], 0.5)[1]):
        for each in ready:
            try:
                left[each] = left[each][each.send(left[each][:MIB], socket.MSG_DONTWAIT):]
            except ConnectionError:
                left[each] = memoryview(b"")
            if not left[each]:
                del left[each]


@pytest.mark.parametrize("count", [12, 40])
def test_on_the_native_port(make_cluster, count):
    cluster = make_cluster(1, durability="memory")
    member = cluster.members[0]
    with contextlib.ExitStack() as stack:

        def connect(**options):
            return stack.enter_context(contextlib.closing(NetworkClient(member, **options))).enter()

        # Twelve full queues are just short of the shared room, and this one takes the rest.
        connect().socket.sendall(frame(DATA, bytes(16 * KIB))[:32])
        barriers = request(BARRIER) * 8
        stream = b"".join(frame(DATA, barriers, at) for at in range(0, 16 * MIB, len(barriers)))
        send_until_stuck([connect(narrow=True).socket for _ in range(count)], stream)

        client = connect()
        client.send(request(APPEND, bytes(MIB)))
        cluster.wait_commit(1)
        assert client.take_reply() == (0, 1)
        member.wait_log("it does not read its replies")


def test_on_the_redis_port(make_cluster):
    member = make_cluster(1, durability="memory").members[0]
    deaf = [Client(member, receive_bytes=4096) for _ in range(40)]
    send_until_stuck([each.socket for each in deaf], encode("ECHO", bytes(MIB)) * 16)
    assert Client(member)("XADD", "log", "*", "data", bytes(MIB)) == "1-0"
    member.wait_log("closed a stalled Redis client")
