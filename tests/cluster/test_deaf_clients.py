"""Clients that never read, or stop in mid-request, cannot keep others' requests out."""

import contextlib
import select
import socket
import time

import pytest

import raw_session
from network_client import APPEND, DATA, READ, NetworkClient, frame, request
from resp import Client, encode, payloads

KIB, MIB = 1 << 10, 1 << 20
BARRIER = 2
CROWD = 200


def send_until_stuck(streams):
    """Sends each socket its bytes, for as long as the member takes any."""
    left = {each: memoryview(data) for each, data in streams.items()}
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
        connect().tls.sendall(frame(DATA, bytes(16 * KIB))[:32])
        barriers = request(BARRIER) * 8
        stream = b"".join(frame(DATA, barriers, at) for at in range(0, 16 * MIB, len(barriers)))
        deaf = [connect(narrow=True) for _ in range(count)]
        send_until_stuck({each.socket: each.tls.seal(stream) for each in deaf})

        client = connect()
        client.send(request(APPEND, bytes(MIB)))
        cluster.wait_commit(1)
        assert client.take_reply() == (0, 1)
        member.wait_log("it does not read its replies")


def test_on_the_redis_port(make_cluster):
    member = make_cluster(1, durability="memory").members[0]
    deaf = [Client(member, receive_bytes=4096) for _ in range(40)]
    send_until_stuck(dict.fromkeys((each.socket for each in deaf), encode("ECHO", bytes(MIB)) * 16))
    assert Client(member)("XADD", "log", "*", "data", bytes(MIB)) == "1-0"
    member.wait_log("closed a stalled Redis client")


def count_closed(sockets):
    poll = select.poll()
    for each in sockets:
        poll.register(each, select.POLLRDHUP)
    return len(poll.poll(0))


REDIS_STALLS = {
    "deaf": encode("ECHO", bytes(MIB)) * 4,
    "deaf reader": encode("XRANGE", "log", "-", "+") * 4,
    "half a string": encode("ECHO", bytes(MIB))[:16 * KIB],
    "half the fields": encode("XADD", "log", "*", *[bytes(8 * KIB)] * 120)[:900 * KIB],
}


@pytest.mark.parametrize("stall", REDIS_STALLS)
def test_a_redis_client_does_not_wait_for_a_whole_crowd_to_be_closed(make_cluster, stall):
    member = make_cluster(1, durability="memory").members[0]
    assert Client(member)("XADD", "log", "*", "data", bytes(MIB)) == "1-0"
    crowd = [Client(member, receive_bytes=4096) for _ in range(2 * CROWD)]
    for each in crowd:
        each.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 128 * KIB)
    send_until_stuck({each.socket: REDIS_STALLS[stall] for each in crowd})
    member.wait_log("closed a stalled Redis client")
    client = Client(member)
    began = time.monotonic()
    assert client("XADD", "log", "*", "data", "x" * MIB) == "2-0"
    assert payloads(client("XRANGE", "log", "2", "2")) == ["x" * MIB]
    # Closing them all takes over ten seconds.
    assert time.monotonic() - began < 8


def test_a_native_client_does_not_wait_for_a_whole_crowd_to_be_closed(make_cluster):
    member = make_cluster(1, durability="memory").members[0]
    with contextlib.ExitStack() as stack:
        *crowd, client = (stack.enter_context(contextlib.closing(NetworkClient(member))).enter()
                          for _ in range(CROWD + 1))
        for each in crowd:
            each.tls.sendall(frame(DATA, request(APPEND, bytes(MIB)))[:KIB])
        member.wait_log("it does not finish its request")
        client.send(request(APPEND, bytes(MIB)))
        assert client.take_reply() == (0, 1)
        assert count_closed(each.socket for each in crowd) < CROWD * 2 / 3


@pytest.mark.parametrize("stall", ["deaf", "half a request"])
def test_on_the_unix_socket(make_cluster, stall):
    cluster = make_cluster(1, durability="memory")
    cluster.append("x" * 100_000)
    requests = (raw_session.request(READ, argument=1) + raw_session.request(BARRIER) * 64
                if stall == "deaf" else raw_session.request(APPEND, MIB) + bytes(KIB))
    with contextlib.ExitStack() as stack:
        for _ in range(CROWD):
            stack.enter_context(raw_session.session_with(cluster.members[0])).publish(requests)
        (cluster.folder / "entry").write_bytes(bytes(MIB))
        assert cluster.baton("append", "--file", cluster.folder / "entry").stdout == "2\n"
