"""Clients over TCP that break the rules, stall or come in crowds harm only themselves."""

import contextlib
import re
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from handshake import CLIENT_OPENING, offer, secret_of_text, take_answer, take_rest
from network_client import (APPEND, DATA, HEADER, NOTICE, PING, READ, NetworkClient, by_secret,
                            frame, request)
from scratch import write_secret

KIB, MIB = 1 << 10, 1 << 20
MAX_CLIENTS = 1008
SESSION_BYTES = 4 * KIB + 4 * MIB
SECRET = "the secret of this cluster"
LOGIN = by_secret(secret_of_text(SECRET))


@pytest.fixture
def connect():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 4 * MAX_CLIENTS:
        pytest.skip(f"the hard limit of {hard} open files is too low")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with contextlib.ExitStack() as undo:
        undo.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        yield lambda *arguments, **options: undo.enter_context(
            contextlib.closing(NetworkClient(*arguments, **options)))


def session_bytes(member):
    """What the ports' sessions hold. The kernel joins their mappings where they are neighbours."""
    mappings = re.findall(r"^Size: +(\d+).*?^Rss: +(\d+).*?^VmFlags:([^\n]*)",
                          Path(f"/proc/{member.pid}/smaps").read_text(), re.M | re.S)
    held = [int(resident) * KIB for size, resident, flags in mappings
            if int(size) * KIB % SESSION_BYTES == 0 and "nr" in flags.split()]
    assert held, "no session's memory was recognised"
    return sum(held)


def bytes_beside_ring(member):
    """Under a sanitizer, whose own memory would be counted, only the sessions."""
    if "san.so" in Path(f"/proc/{member.pid}/maps").read_text():
        return session_bytes(member)
    rollup = Path(f"/proc/{member.pid}/smaps_rollup").read_text()
    return int(rollup.split("Pss:")[1].split()[0]) * KIB - 2 * MIB


def test_nothing_is_served_before_the_entry_and_garbage_ends_a_connection(
    make_cluster, connect, tmp_path
):
    cluster = make_cluster(1, secret_file=write_secret(tmp_path / "secret", SECRET))
    member = cluster.members[0]
    silent = connect(member)
    assert silent.secure(LOGIN) is None

    for early in (frame(DATA, request(APPEND, b"early")), frame(PING), b"PING\r\n" * 4):
        client = connect(member)
        assert client.secure(LOGIN) is None
        client.tls.sendall(early)
        assert client.take_frame() is None

    for version in (2, 4):
        other = connect(member).socket
        other.sendall(offer(CLIENT_OPENING, [LOGIN.key], version=version))
        assert take_answer(other) == "-ERR the two speak different versions of Baton's protocol"
        assert take_rest(other) == b""

    for garbage in (frame(DATA, request(APPEND, b"beyond a gap"), position=8), frame(99),
                    HEADER.pack(DATA, 0, 2 * MIB + 1, 0), HEADER.pack(PING, 0, 257, 0),
                    LOGIN.entry(0), frame(DATA, b"\xff" * 64)):
        client = connect(member).enter(LOGIN)
        client.tls.sendall(garbage)
        client.await_end()

    # One dies in mid-request. Another repeats itself, which the positions make harmless.
    torn = connect(member).enter(LOGIN)
    torn.tls.sendall(frame(DATA, request(APPEND, b"torn" * 100))[:200])
    torn.close()
    steady = connect(member).enter(LOGIN)
    steady.tls.sendall(2 * frame(DATA, request(APPEND, b"once")))
    assert steady.take_reply() == (0, 1)

    assert silent.take_frame() is None
    steady.tls.sendall(frame(PING))
    steady.expect(NOTICE)
    assert cluster.read() == ["once"]


@pytest.mark.whole_matrix
def test_a_thousand_connections_and_a_hundred_stalled_readers(make_cluster, connect):
    cluster = make_cluster(1, ring_size="2MiB", timeout="5s", heartbeat="50ms")
    member = cluster.members[0]
    cluster.append("x" * MIB, "y" * (100 * KIB))

    # Between them they pass more through their queues than the daemon may hold.
    crowd = [connect(member).enter() for _ in range(900)]
    for client in crowd[:150]:
        client.send(request(READ, argument=1))
        assert client.take_reply() == (0, 1)
    for index, client in enumerate(crowd[150:200], 3):
        client.send(request(APPEND, bytes(MIB)))
        assert client.take_reply() == (0, index)
    cluster.wait(lambda: session_bytes(member) < 12 * MIB, "used pages to be given back")

    # The next entry is wanted at the same moment by 100 that stall, and by 100 more that do not.
    stalled = [connect(member, narrow=True).enter() for _ in range(100)]
    for client in stalled + crowd[:100]:
        client.send(request(READ, argument=53))
    with ThreadPoolExecutor(100) as pool:
        replies = pool.map(NetworkClient.take_reply, crowd[:100])
        crowd[-1].send(request(APPEND, bytes(MIB)))
        assert crowd[-1].take_reply() == (0, 53)
        sizes = [bytes_beside_ring(member)]
        assert cluster.baton("--network", "append", "goes on").stdout == "54\n"
        sizes.append(bytes_beside_ring(member))
        assert list(replies) == 100 * [(0, 53)]
    sizes.append(bytes_beside_ring(member))
    print("MiB beside the ring:", [size // MIB for size in sizes])
    assert max(sizes) < 128 * MIB
    member.wait_log("it does not read its replies")

    while not (refusal := (client := connect(member)).knock()):
        crowd.append(client)
        assert len(crowd) <= MAX_CLIENTS
    assert refusal == (False, "too many clients")
    assert cluster.append("from this host") == [55]
    crowd[0].send(request(APPEND, b"still served"))
    assert crowd[0].take_reply() == (0, 56)


@pytest.mark.parametrize("lead", [b"", request(READ)], ids=["one request", "behind a whole one"])
def test_stalled_uploads_hold_up_only_large_entries_and_not_for_long(make_cluster, connect, lead):
    cluster = make_cluster(1)
    member = cluster.members[0]
    small, large = connect(member).enter(), connect(member).enter()
    for _ in range(30):
        staller = connect(member).enter()
        staller.tls.sendall(frame(DATA, lead + request(APPEND, bytes(MIB)))[:KIB])
    small.send(request(APPEND, b"small"))
    assert small.take_reply() == (0, 1)
    large.send(request(APPEND, bytes(MIB)))
    member.wait_log("it does not finish its request")
    assert large.take_reply() == (0, 2)


def test_uploads_that_a_stalled_cluster_holds_up_are_not_closed(make_cluster, connect):
    cluster = make_cluster(3, ring_size="2MiB", timeout="100s", durability="disk")
    leader = cluster.members[cluster.wait_leader()]
    followers = cluster.followers()
    staller = connect(leader).enter()
    staller.tls.sendall(frame(DATA, request(APPEND, bytes(MIB)))[:KIB])
    for follower in followers:
        follower.freeze()
    clients = [connect(leader).enter() for _ in range(30)]
    with ThreadPoolExecutor(len(clients)) as pool:
        sends = [pool.submit(client.send, request(APPEND, bytes(MIB))) for client in clients]
        staller.await_end()
        time.sleep(0.5)  # so that they too have been held up for as long as it was allowed
        for follower in followers:
            follower.thaw()
        for send in sends:
            send.result()
    assert sorted(client.take_reply() for client in clients) == [(0, n + 1) for n in range(30)]
