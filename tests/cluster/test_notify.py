"""What batond tells a service manager, which here is a socket of the test's."""

import contextlib
import os
import socket

import pytest

from monitoring import freeze_protocol_thread
from programs import PATIENCE, wait_until

WATCHDOG = {"WATCHDOG_USEC": "100000"}


class Manager:
    def __init__(self, name):
        self.name = name
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(name.replace("@", "\0", 1) if name[0] == "@" else name)
        self.lines = []

    def start(self, member, **variables):
        member.start(env={**os.environ, "NOTIFY_SOCKET": self.name, **variables})

    def read(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self.lines += self.socket.recv(4096, socket.MSG_DONTWAIT).decode().splitlines()
        return self.lines

    def wait(self, text, count=1):
        wait_until(lambda: sum(text in line for line in self.read()) >= count, f"{text!r}")


@pytest.fixture
def manager(request, make_cluster, tmp_path):
    abstract = getattr(request, "param", "path") == "abstract"
    made = Manager(f"@baton-test-notify-{os.getpid()}" if abstract else str(tmp_path / "notify"))
    with made.socket:
        yield made


@pytest.mark.parametrize("manager", ["path", "abstract"], indirect=True)
def test_ready_comes_before_any_quorum_and_the_status_follows_the_role(make_cluster, manager):
    cluster = make_cluster(start=False)
    member = cluster.members[0]
    manager.start(member)
    manager.wait("READY=1")
    assert cluster.status(0)["leader"] is None
    manager.wait("STATUS=blank with no leader: member 0 has no data")
    cluster.start()
    cluster.transfer(0)
    manager.wait("STATUS=leader in epoch")
    cluster.transfer(1)
    manager.wait("STATUS=follower under member 1 in epoch")
    assert "STOPPING=1" not in manager.lines
    member.stop()
    assert [line for line in manager.read() if not line.startswith("STATUS=")] == [
        "READY=1", "STOPPING=1"]


@pytest.mark.threads
def test_the_watchdog_is_fed_only_while_the_protocol_thread_advances(make_cluster, manager):
    member = make_cluster(1, start=False, timeout="200ms", allow_faults="yes").members[0]
    manager.start(member, **WATCHDOG)
    manager.wait("STATUS=leader")
    manager.wait("WATCHDOG=1", 3)
    freeze_protocol_thread(member, 1.5)
    manager.lines.clear()
    manager.wait("stuck")
    stuck = next(i for i, line in enumerate(manager.lines) if "stuck" in line)
    woken = wait_until(lambda: [i for i, line in enumerate(manager.read())
                                if i > stuck and line.startswith("STATUS=")], "it to go on")[0]
    # The datagram that says "stuck" may still carry a ping that was earned before.
    assert manager.lines[stuck + 1:woken] in ([], ["WATCHDOG=1"])
    manager.lines.clear()
    manager.wait("WATCHDOG=1", 3)


def test_another_processs_watchdog_is_left_alone(make_cluster, manager):
    member = make_cluster(1, start=False).members[0]
    manager.start(member, WATCHDOG_PID=str(os.getpid()), **WATCHDOG)
    manager.wait("STATUS=leader")
    member.stop()
    assert "WATCHDOG=1" not in manager.read()


def test_a_manager_that_does_not_read_holds_up_nothing_and_misses_nothing(make_cluster, manager):
    with contextlib.ExitStack() as stack, contextlib.suppress(BlockingIOError):
        for _ in range(2000):
            filler = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
            filler.sendto(b"FILLER=1", socket.MSG_DONTWAIT, manager.name)
    cluster = make_cluster(1, start=False)
    manager.start(cluster.members[0])
    cluster.members[0].wait_log("cannot notify the service manager")
    cluster.wait_leader()
    assert cluster.append("a") == [1]
    manager.wait("READY=1")


def test_a_failed_start_is_never_ready(make_cluster, manager):
    member = make_cluster(1, start=False).members[0]
    with socket.create_server(("127.0.0.1", member.port + 2)):
        manager.start(member)
        assert member.wait_exit(PATIENCE) == 1
    assert "READY=1" not in manager.read()
