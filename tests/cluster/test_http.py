"""The HTTP port: its routes, its limits, and whom it lets in."""

import contextlib
import socket
import sys
import time

import pytest

from islands import Islands, address
from monitoring import ask, freeze_protocol_thread, http_address, metrics, wait_answer
from programs import PATIENCE, run, wait_until

MAX_CONNECTIONS = 64


@pytest.fixture
def lone(make_cluster):
    member = make_cluster(1, ring_size="2MiB").members[0]
    wait_answer(member, "/ready", 200)
    return member


def exchange(member, request):
    """All that comes back before the connection ends."""
    reply = b""
    with socket.create_connection(http_address(member), PATIENCE) as connection:
        with contextlib.suppress(ConnectionError):
            connection.sendall(request)
        with contextlib.suppress(ConnectionError):
            while part := connection.recv(65536):
                reply += part
    return reply


@pytest.mark.threads
def test_only_the_leader_says_that_it_leads(cluster):
    for leader in (cluster.wait_leader(), cluster.followers()[0].index):
        cluster.transfer(leader)
        wait_answer(cluster.members[leader], "/leader", 200, "leader in epoch")
        for member in cluster.followers():
            assert ask(member, "/leader").status == 503
            wait_answer(member, "/ready", 200, f"follower under member {leader} in epoch")


def test_a_member_without_a_majority_is_not_ready_and_says_why(make_cluster):
    cluster = make_cluster(start=False)
    first = cluster.members[0]
    first.start()
    wait_answer(first, "/ready", 503, "must hear from every other member")
    cluster.start()
    wait_answer(first, "/ready", 200)
    for member in cluster.members[1:]:
        member.kill()
    wait_answer(first, "/ready", 503, "cannot reach a majority")
    assert ask(first, "/leader").status == 503
    assert (metrics(first)["has_leader"], metrics(first)["leader"]) == (0, -1)


def test_a_leader_whose_protocol_thread_is_stuck_does_not_lead(make_cluster):
    member = make_cluster(1, timeout="200ms", allow_faults="yes").members[0]
    wait_answer(member, "/leader", 200)
    freeze_protocol_thread(member, 300)
    wait_answer(member, "/leader", 503, "its protocol thread is stuck")
    assert ask(member, "/ready").status == 503
    seen = metrics(member)
    assert seen["is_leader"] == 0 and seen["snapshot_age_seconds"] > 0.2


def test_a_replaced_leader_never_claims_to_lead_when_it_wakes(make_cluster):
    cluster = make_cluster(fabric="ofi", timeout="300ms", heartbeat="20ms", ring_size="2MiB")
    old = cluster.members[cluster.wait_leader()]
    old.freeze()
    frozen_at = time.monotonic()
    new = cluster.wait_leader(other_than=old.index)
    wait_answer(cluster.members[new], "/leader", 200)
    # One that was late already is replaced sooner, and cannot know that it stood still for long.
    wait_until(lambda: time.monotonic() - frozen_at > 0.4, "the pause to outlast the timeout")
    old.thaw()
    answers = []
    wait_until(lambda: answers.append(ask(old, "/leader")) or "follower" in answers[-1].body,
               "it to follow", pause=0)
    assert {answer.status for answer in answers} == {503}


def test_methods_and_paths(lone):
    assert ask(lone, "/leader?from=balancer").status == 200
    assert ask(lone, "/leader", "OPTIONS").status == 200
    assert ask(lone, "/metrics", "HEAD")[:2] == (200, "")
    assert ask(lone, "/leader", "POST").status == 405
    assert ask(lone, "/")[:2] == (404, "this port has /metrics, /leader and /ready\n")
    assert b" 200 " in exchange(lone, b"GET /ready HTTP/1.0\r\n\r\n")


def test_bad_requests_are_refused(lone):
    filler = b"x" * 20000
    for request, status in [
        (b"GET /" + filler + b" HTTP/1.1\r\nHost: a\r\n\r\n", b" 414 "),
        (b"GET /ready HTTP/1.1\r\nHost: a\r\nCookie: " + filler + b"\r\n\r\n", b" 431 "),
        (b"PUT /ready HTTP/1.1\r\nHost: a\r\nContent-Length: 9999999999\r\n\r\n", b" 405 "),
    ]:
        assert status in exchange(lone, request).split(b"\r\n")[0]
    assert b" 200 " not in exchange(lone, b"*1\r\n$4\r\nPING\r\n\r\n")
    assert ask(lone, "/ready").status == 200


def test_idle_connections_make_way_and_a_slow_one_is_ended(lone):
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(socket.create_connection(http_address(lone), PATIENCE))
                for _ in range(3 * MAX_CONNECTIONS)]
        assert ask(lone, "/ready").status == 200
        for connection in idle[:-MAX_CONNECTIONS]:
            assert connection.recv(1) == b""

        def trickle():
            try:
                idle[-1].send(b"G")
            except ConnectionError:
                return True

        assert not trickle()
        wait_until(trickle, "the member to hang up")
    assert ask(lone, "/ready").status == 200


def test_a_taken_port_stops_the_start_unless_http_is_off(make_cluster):
    cluster = make_cluster(1, start=False)
    member = cluster.members[0]
    with socket.create_server(http_address(member)):
        member.start()
        assert member.wait_exit() == 1
        assert f"cannot listen for HTTP clients on 127.0.0.1:{member.port + 2}" in member.log()
        cluster.configure(http_listen="none")
        assert cluster.start() == 0


FETCH = """
import http.client, sys
connection = http.client.HTTPConnection(sys.argv[1], int(sys.argv[2]), timeout=30)
try:
    connection.request("GET", "/metrics")
    print(connection.getresponse().status)
except ConnectionRefusedError:
    print("closed")
"""


def test_other_hosts_get_in_by_http_allow(make_cluster):
    cluster = make_cluster(2, start=False, heartbeat="20ms", ring_size="2MiB")
    member = cluster.members[0]

    def fetch(host, target):
        script = [sys.executable, "-IS", "-c", FETCH, target, member.port + 2]
        return run(*host.enter, *script).stdout.strip()

    with contextlib.closing(Islands(cluster)) as islands:
        own, peer = islands.hosts
        scraper, stranger = islands.add_host(8), islands.add_host(16)
        assert fetch(peer, address(0)) == "200"
        assert fetch(scraper, address(0)) == "403"
        member.wait_log(f"refused the HTTP client at {address(8)}")
        assert fetch(own, "127.0.0.1") == "closed"

        member.stop()
        with cluster.hosts_file.open("a") as file:
            file.write(f"http_listen = all\nhttp_allow = fd00::/64, {address(7)}/29\n")
        member.start(own.enter)
        member.wait_log("ready for peers", 2)
        assert fetch(scraper, address(0)) == fetch(own, "127.0.0.1") == "200"
        assert fetch(stranger, address(0)) == "403"
        cluster.stop()
