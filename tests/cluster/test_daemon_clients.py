"""A client that breaks the rules of common/wire/session.h harms only itself."""

import contextlib
import os
import random
import resource
import socket
import struct
import subprocess
from pathlib import Path
from typing import Callable

import pytest

from member import Member
from raw_session import (
    APPEND, CLIENT_ASLEEP, PAGE_BYTES, READ, REPLIES_CONSUMED, REPLIES_PRODUCED, REQUESTS_PRODUCED,
    STATUS, Session, connect, request, session_with, wait_no_sessions,
)
from scratch import Cluster
from workload import audit, common_log, under_load

MakeCluster = Callable[..., Cluster]


def wakeups(member: Member) -> int:
    """How often the main thread has gone to sleep."""
    status = Path(f"/proc/{member.pid}/task/{member.pid}/status").read_text()
    return int(status.split("\nvoluntary_ctxt_switches:")[1].split()[0])


def test_session_memory_cannot_be_resized(make_cluster: MakeCluster) -> None:
    with session_with(make_cluster(1).members[0]) as session:
        for size in (0, 1 << 30):
            with pytest.raises(PermissionError):
                os.ftruncate(session.memory_fd, size)


@pytest.mark.threads
def test_garbage_on_the_socket_is_only_a_doorbell(cluster: Cluster) -> None:
    leader = cluster.members[cluster.wait_leader()]
    noise = random.Random(1).randbytes(1 << 16)
    with under_load(cluster, "good") as load, session_with(leader) as session:
        for _ in range(32):
            session.socket.sendall(noise)
            socket.send_fds(session.socket, [b"x"], [session.memory_fd])
        for _ in range(100):
            with connect(leader) as impatient:
                impatient.sendall(noise[:1000])
        load.wait_progress()
        session.publish(request(STATUS))
        cluster.wait(lambda: session.get(REPLIES_PRODUCED), "an answer")
    assert not load.failures()
    wait_no_sessions(cluster)
    audit(cluster, [load])


def test_a_doorbell_that_is_never_answered_blocks_nothing(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(1)
    with session_with(cluster.members[0]) as session:
        # A socket's buffer holds a few hundred single bytes.
        for _ in range(1000):
            answered = session.get(REPLIES_PRODUCED)
            session.set(REPLIES_CONSUMED, answered)
            session.set(CLIENT_ASLEEP, 1)
            session.publish(request(STATUS))
            cluster.wait(lambda: session.get(REPLIES_PRODUCED) > answered, "an answer")
        assert cluster.append("a") == [1]


@pytest.mark.threads
@pytest.mark.parametrize("role", ["leader", "follower"])
def test_a_broken_queue_ends_only_that_session(cluster: Cluster, role: str) -> None:
    member = cluster.members[cluster.wait_leader()] if role == "leader" else cluster.followers()[0]
    offences: list[Callable[[Session], None]] = [
        lambda session: session.set(REQUESTS_PRODUCED, 1 << 60),
        lambda session: session.publish(request(APPEND, length=0xFFFFFFFF)),
        lambda session: session.publish(request(STATUS) * 20_000),
    ]
    with under_load(cluster, "good", member.index) as load:
        for offence in offences:
            with session_with(member) as session:
                offence(session)
                session.ring()
                session.wait_closed()
            load.wait_progress()
    member.wait_log(f"closed the session of user {os.geteuid()} (pid {os.getpid()})")
    assert not load.failures()
    wait_no_sessions(cluster)
    audit(cluster, [load])


def test_a_reader_that_stops_reading_loses_only_its_session(cluster: Cluster) -> None:
    cluster.wait_commit(*cluster.append("x" * 500_000))
    with under_load(cluster, "good") as load:
        for member in cluster.members:
            with session_with(member) as session:
                # Four replies fill the queue.
                for _ in range(4):
                    answered = session.get(REPLIES_PRODUCED)
                    session.publish(request(READ, count=1))
                    cluster.wait(lambda: session.get(REPLIES_PRODUCED) > answered, "an answer")
                load.wait_progress()
                session.publish(request(READ, count=1))
                session.wait_closed()
            member.wait_log("it does not read its replies")
    assert not load.failures()
    wait_no_sessions(cluster)


def test_half_a_request_holds_up_nothing_and_is_never_appended(cluster: Cluster) -> None:
    with under_load(cluster, "good") as load:
        for member in cluster.members:
            for half in (request(APPEND)[:16], request(APPEND, length=1000) + b"the start"):
                with session_with(member) as session:
                    session.publish(half)
                    load.wait_progress(count=10)
    wait_no_sessions(cluster)
    audit(cluster, [load])


def test_scribbling_harms_nobody_else(cluster: Cluster) -> None:
    noise = random.Random(2)
    with under_load(cluster, "good") as load:
        for turn in range(150):
            with session_with(cluster.members[turn % 3]) as session:
                session.memory[8:PAGE_BYTES] = noise.randbytes(PAGE_BYTES - 8)
                for _ in range(10):
                    # Plausible enough to be looked at. Appends, transfers and trims would be legal.
                    kind = noise.choice([0, 2, 5, 16, 17, 18, 999])
                    length = noise.choice([0, 0, 0, 8])
                    header = struct.pack("<IHH", length, kind, noise.randrange(8))
                    session.publish(header + noise.randbytes(40 + length))
                    session.set(REPLIES_CONSUMED, noise.getrandbits(noise.choice([1, 12, 64])))
                load.wait_progress()
    assert not load.failures()
    wait_no_sessions(cluster)
    audit(cluster, [load])


def test_a_client_killed_in_mid_stream_leaves_a_clean_prefix(cluster: Cluster) -> None:
    source = cluster.folder / "entries"
    for member in cluster.members:
        source.write_text("".join(f"{member.index}-{n}\n" for n in range(100_000)))
        with source.open() as entries:
            client = cluster.spawn(
                "--node", member.index, "append", stdin=entries, stdout=subprocess.PIPE
            )
        # Its output is not read any further, so it cannot finish.
        assert client.stdout is not None and client.stdout.readline()
        client.kill()
        client.wait()
    wait_no_sessions(cluster)
    for member in cluster.members:
        cluster.append("end", node=member.index)
    log = common_log(cluster)
    for member in cluster.members:
        own = [entry for entry in log if entry.startswith(f"{member.index}-")]
        assert own and own == [f"{member.index}-{n}" for n in range(len(own))]


def test_running_out_of_descriptors_passes(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(1)
    member = cluster.members[0]
    with under_load(cluster, "good") as load:
        limits = resource.prlimit(member.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(member.pid, resource.RLIMIT_NOFILE, (0, limits[1]))
        with connect(member) as waiting:
            member.wait_log("cannot accept clients for now: Too many open files")
            # A loop that spun on the waiting connection would never sleep.
            before = wakeups(member)
            cluster.wait(lambda: wakeups(member) >= before + 3, "the daemon to pause")
            load.wait_progress()
            resource.prlimit(member.pid, resource.RLIMIT_NOFILE, limits)
            assert waiting.recv(4) == b"BTNS"
    assert not load.failures()
    audit(cluster, [load])


def test_one_session_too_many_is_told_so(make_cluster: MakeCluster) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 1200:
        pytest.skip("needs a descriptor limit of 1200")
    cluster = make_cluster(1)
    wait_no_sessions(cluster)
    with contextlib.ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        hellos = [stack.enter_context(connect(cluster.members[0])).recv(16) for _ in range(1025)]
        assert [struct.unpack("<IIII", hello)[3] for hello in hellos] == [0] * 1024 + [1]
    wait_no_sessions(cluster)
    assert cluster.append("a") == [1]
