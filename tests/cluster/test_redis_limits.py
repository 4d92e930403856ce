"""A bad client of the Redis port harms only itself."""

import concurrent.futures
import re
import resource
import socket
from pathlib import Path

import pytest

from logins import add_user
from resp import OK, PONG, Client, Error, client_port, encode, is_error, payloads
from users import STRANGER, acting_as, needs_root

MIB = 1 << 20
MAX_CONNECTIONS = 4096
MAX_STRANGERS = 1024


@pytest.fixture
def many_files():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < MAX_CONNECTIONS + 200:
        pytest.skip(f"a process may open only {hard} files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.fixture
def member(make_cluster):
    return make_cluster(1).members[0]


@pytest.fixture
def guarded(make_cluster):
    """A member, and the command that logs in there."""
    cluster = make_cluster(1)
    return cluster.members[0], ["AUTH", "ada", add_user(cluster, "ada", "write")]


def add(text):
    return ["XADD", "log", "*", "data", text]


def outsider(member, **options):
    with acting_as(STRANGER):
        return Client(member, **options)


@needs_root
def test_strangers_cannot_keep_others_out(guarded, many_files):
    member, login = guarded
    trusted = outsider(member)
    assert trusted(*login) == OK
    strangers = [outsider(member) for _ in range(MAX_STRANGERS + 1)]
    assert outsider(member).pipeline([login, add("x")]) == [OK, "1-0"]
    assert trusted.info("connected_clients") <= MAX_STRANGERS + 1
    assert strangers[0].is_closed()


@needs_root
def test_silent_strangers_and_deaf_senders_are_closed_in_time(guarded):
    member, login = guarded
    stranger, deaf, idle = (outsider(member, receive_bytes=4096) for _ in range(3))
    assert deaf(*login) == idle(*login) == OK
    with pytest.raises(ConnectionError):
        for _ in range(1000):
            deaf.send("ECHO", b"x" * 100_000)
    member.wait_log("keeps sending but reads no replies")
    assert stranger.is_closed()
    assert idle("PING") == PONG


def test_a_client_port_in_use_is_named(make_cluster):
    member = make_cluster(1, start=False).members[0]
    with socket.create_server(("127.0.0.1", client_port(member))):
        member.start()
        assert member.wait_exit() == 1
    assert f"cannot listen for clients on 127.0.0.1:{client_port(member)}" in member.log()


def test_bad_requests_are_refused_before_they_are_whole(member):
    for request, cause in [
        (b"*3\r\n$4\r\nECHO\r\n$2097152\r\n", "too large"),
        (b"*1\r\n$9223372036854775807\r\n", "too large"),
        (b"*16385\r\n", "too many arguments"),
        (b"*2\r\n*1\r\n", "flat array"),
        (b"*1\r\n$1\r\nabc", "longer than its stated length"),
        (b"*" + b"1" * 40, "invalid multibulk length"),
        (b"x" * 70_000, "too big inline request"),
        (encode(*add("x" * 3 * MIB)), "too large"),
    ]:
        client = Client(member)
        client.socket.sendall(encode(*add("before")) + request)
        assert client.receive().endswith("-0")
        reply = client.receive()
        assert is_error(reply, "ERR Protocol error") and cause in reply.text
        assert client.is_closed()

    client = Client(member)
    assert is_error(client(*add("x" * (MIB + 1))), "ERR not appended")
    for batch in ([add("x" * 600_000)] * 2, [add("")] * 8193):
        replies = client.pipeline([["MULTI"], *batch, ["EXEC"]])
        assert "at most" in replies[-2].text and is_error(replies[-1], "EXECABORT")
    replies = client.pipeline([["MULTI"], *[["ECHO", "x" * 600_000]] * 2, ["EXEC"]])
    assert "at most" in replies[-2].text and is_error(replies[-1], "EXECABORT")
    assert is_error(client("SUBSCRIBE", *range(17)), "ERR only Sentinel's events")
    browser = Client(member)
    browser.socket.sendall(b"POST x HTTP/1.0\r\nHost: x\r\n\r\nXADD log * data forged\r\n")
    assert browser.is_closed()
    assert payloads(client("XRANGE", "log", "-", "+")) == ["before"] * 8
    assert len(client.pipeline([["MULTI"], *[add("")] * 8192, ["EXEC"]])[-1]) == 8192


def test_one_connection_too_many_is_refused(member, many_files):
    clients = [Client(member) for _ in range(MAX_CONNECTIONS)]
    assert Client(member).receive() == Error("ERR max number of clients reached")
    assert clients[-1]("PING") == PONG


def test_unfinished_requests_cannot_hold_all_the_memory(make_cluster):
    cluster = make_cluster(1)
    member = cluster.members[0]
    client = Client(member)
    hoarders = [Client(member) for _ in range(40)]
    for hoarder in hoarders:
        hoarder.socket.sendall(encode(*add("x" * MIB))[:50_000])
    cluster.wait(lambda: client.info("baton_buffered_bytes") > 16 * MIB, "the buffers to fill")
    assert client(*add("small")) == "1-0"
    assert client(*add("y" * MIB)) == "2-0"
    assert payloads(client("XRANGE", "log", "-", "+")) == ["small", "y" * MIB]
    member.wait_log("closed a stalled Redis client")
    for hoarder in hoarders:
        hoarder.close()
    cluster.wait(lambda: client.info("baton_buffered_bytes") < 4096, "the buffers to be freed")
    assert client("XLEN", "log") == 2


def test_modest_requests_do_not_wait_for_hoarders_to_be_closed(make_cluster):
    cluster = make_cluster(1)
    member = cluster.members[0]
    client = Client(member)
    # Together they are granted all but a few kilobytes of the budget.
    hoarders = [Client(member) for _ in range(16)]
    for hoarder in hoarders:
        hoarder.socket.sendall(b"*2\r\n$4\r\nECHO\r\n$%d\r\n" % (2 * MIB - 2500))
    cluster.wait(lambda: client.info("baton_buffered_bytes") > 31 * MIB, "the buffers to fill")
    assert client(*add("x" * 50_000)) == "1-0"
    assert payloads(client("XRANGE", "log", "-", "+")) == ["x" * 50_000]
    assert client.info("connected_clients") == 1 + len(hoarders)


def test_many_large_appends_at_once_all_get_in(member):
    clients = [Client(member) for _ in range(60)]
    with concurrent.futures.ThreadPoolExecutor(len(clients)) as pool:
        ids = list(pool.map(lambda client: client(*add(b"x" * MIB)), clients))
    assert set(ids) == {f"{index + 1}-0" for index in range(len(clients))}


def peak_bytes(member):
    """Shared memory that is mapped twice counts twice, so this errs on the high side."""
    return int(Path(f"/proc/{member.pid}/status").read_text().split("VmHWM:")[1].split()[0]) << 10


def is_sanitized(member):
    """A sanitizer's own memory would swamp the figure."""
    return re.search(rb"__[at]san_init", Path(f"/proc/{member.pid}/exe").read_bytes()) is not None


@pytest.mark.parametrize("size", [1000, MIB])
def test_a_thousand_connections_with_stalled_readers(make_cluster, many_files, size):
    cluster = make_cluster(1, ring_size="4MiB")
    member = cluster.members[0]
    writer = Client(member)
    count = 8 * MIB // size
    writer.pipeline([add(b"x" * size)] * count)
    stalled = [Client(member, receive_bytes=4096) for _ in range(100)]
    for number, client in enumerate(stalled):
        whole = ["XRANGE", "log", "-", "+"] if number % 2 else ["XREAD", "STREAMS", "log", 0]
        client.socket.sendall(encode(*whole) * 20)
    followers = [Client(member) for _ in range(899)]
    for index in range(count + 1, count + 4):
        for client in followers:
            client.send("XREAD", "BLOCK", 0, "STREAMS", "log", index - 1)
        assert writer(*add(index)) == f"{index}-0"
        for client in followers:
            assert client.receive() == [["log", [[f"{index}-0", ["data", str(index)]]]]]
    for client in stalled:
        assert client.socket.recv(1, socket.MSG_PEEK) == b"*"
    assert writer.pipeline([add(b"y" * size)] * count)[-1] == f"{2 * count + 3}-0"
    assert is_sanitized(member) or peak_bytes(member) - 4 * MIB < 128 * MIB
    print(f"peak beside the ring: {peak_bytes(member) / MIB - 4:.0f} MiB")


def test_trims_that_run_at_once_count_each_entry_once(member):
    clients = [Client(member) for _ in range(8)]
    clients[0].pipeline([add("x")] * 100)
    assert [client("PING") for client in clients] == [PONG] * len(clients)
    member.freeze()
    for client in clients:
        client.send("XTRIM", "log", "MAXLEN", 10)
    member.thaw()
    assert sum(client.receive() for client in clients) == 90
