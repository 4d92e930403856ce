"""Idle clients at every door leave the log, the peers and the operator what they need."""

import contextlib
import re
import resource
import socket

import pytest

import raw_session
from disks import SEGMENT_BYTES
from monitoring import ask
from network_client import AS_OPERATOR, Login, NetworkClient
from programs import PATIENCE
from resp import PONG, Client, Error, client_port

LOW_LIMIT = ["prlimit", "--nofile=1024:1024"]
CROWD = 1100
LASTING_OPERATORS = 8
TOO_MANY = Error("ERR max number of clients reached")


@pytest.fixture
def keep():
    """keep(connection) has it closed after the test, which may open thousands."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 8192:
        pytest.skip(f"the hard limit of {hard} open files is too low")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with contextlib.ExitStack() as undo:
        undo.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        yield lambda connection: undo.enter_context(contextlib.closing(connection))


def room_of(member):
    """For Redis or etcd connections, and for local and remote sessions."""
    member.wait_log("takes up to")
    found = re.search(r"up to (\d+) Redis or etcd connections, and (\d+) local and (\d+) remote",
                      member.log())
    return tuple(map(int, found.groups()))


def is_let_in(connection):
    return connection.recv(4096)[12:16] == bytes(4)


def fill_sessions(cluster, member, keep):
    raw_session.wait_no_sessions(cluster)
    _, local, remote = room_of(member)
    assert [is_let_in(keep(raw_session.connect(member))) for _ in range(local + 1)] == (
        [True] * local + [False])
    return remote


def fill_every_door(cluster, member, keep):
    def call(port, count):
        return [keep(socket.create_connection(("127.0.0.1", port), PATIENCE)) for _ in range(count)]

    for _ in range(fill_sessions(cluster, member, keep)):
        keep(NetworkClient(member)).enter()
    for _ in range(40):
        keep(NetworkClient(member)).socket.sendall(Login().offer())
    call(member.port, 200)
    call(member.port + 2, 200)
    assert call(client_port(member), CROWD)[-1].recv(4096).decode() == f"-{TOO_MANY.text}\r\n"


def test_a_crowd_at_every_door_under_a_low_limit_stops_nothing(make_cluster, keep):
    cluster = make_cluster(2, start=False, durability="disk", retain="16MiB")
    crowded, other = cluster.members
    crowded.start(LOW_LIMIT)
    cluster.start()
    early = keep(Client(crowded))
    assert early("PING") == PONG
    fill_every_door(cluster, crowded, keep)

    assert Client(crowded)("PING") == TOO_MANY
    for way in [[], ["--network"]]:
        refused = cluster.baton(*way, "--node", 0, "--timeout", "1h", "append", "x", status=1)
        assert refused.stderr.startswith("baton: too many clients")
        assert cluster.baton_json(*way, "--node", 0, "status")["node"] == 0
        assert len(cluster.baton_json(*way, "--node", 0, "member", "list")["members"]) == 2
        assert "not needed" in cluster.baton(*way, "--node", 0, "recover", status=None).stderr
    assert ask(crowded, "/ready").status == 200

    other.stop()
    cluster.start()
    segments = set(crowded.data_dir.iterdir())
    for _ in range(2 * SEGMENT_BYTES // 1_000_000):
        assert re.fullmatch(r"\d+-0", early("XADD", "log", "*", "data", "x" * 1_000_000))
    assert set(crowded.data_dir.iterdir()) - segments
    assert "Too many open files" not in crowded.log()


def test_idle_handles_leave_the_redis_port_its_sessions(make_cluster, keep):
    cluster = make_cluster(1)
    member = cluster.members[0]
    fill_sessions(cluster, member, keep)
    client = keep(Client(member))
    assert client("XADD", "log", "*", "data", "x") == "1-0"
    assert client("XRANGE", "log", "-", "+") == [["1-0", ["data", "x"]]]
    assert "too many clients" in cluster.baton("append", "x", status=1).stderr
    assert cluster.status()["commit"] == 1


def test_operators_that_hang_make_way_for_the_next(make_cluster, keep):
    cluster = make_cluster(1, start=False)
    member = cluster.members[0]
    member.start(["prlimit", "--nofile=512:512"])
    cluster.wait_settled()
    for _ in range(fill_sessions(cluster, member, keep)):
        keep(NetworkClient(member)).enter()
    assert keep(NetworkClient(member)).knock() == (False, "too many clients")

    hung = []
    crowd = raw_session.count_sessions(member)
    for number in range(40):
        cluster.wait(lambda: raw_session.count_sessions(member) <= crowd + LASTING_OPERATORS // 2,
                     "those that made way to be freed")
        if number % 2:
            client = keep(NetworkClient(member))
            assert client.knock(flags=AS_OPERATOR) is None
            hung.append(client.socket)
        else:
            name = f"\0baton-operator-{member.pid}-{number}"
            hung.append(keep(raw_session.connect(member, name)))
            assert is_let_in(hung[-1])
        while len(hung) > LASTING_OPERATORS and hung[-1 - LASTING_OPERATORS].recv(4096):
            pass
    assert cluster.status()["leader"] == 0
