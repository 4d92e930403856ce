"""Logins and TLS at the HTTP port, from a host that http_allow does not list."""

import contextlib
import re
import socket
import sys
import time

import pytest

from certificates import certify, encrypt, issue, trusting
from islands import Islands, address
from logins import ROLES, add_roles, add_user, http_reply, http_request
from programs import PATIENCE, ROOT, run

MAX_CONNECTIONS = 64
ROUTES = {"/leader": "leader in epoch", "/ready": "leader in epoch", "/metrics": "baton_info"}

MAKE_SOCKETS = ("import socket; made = [socket.socket() for _ in range(100)]; "
                "socket.send_fds(socket.socket(fileno=0), [b'.'], [one.fileno() for one in made])")


class Site:
    """One member, in a namespace, with or without a certificate."""

    def __init__(self, cluster, islands, authority):
        self.cluster, self.member, self.authority = cluster, cluster.members[0], authority
        self._hosts = {True: islands.hosts[0], False: islands.add_host(7)}
        self._spare = {True: [], False: []}

    def dial(self, listed=False):
        if not self._spare[listed]:
            ours, theirs = socket.socketpair()
            with ours, theirs:
                run(*self._hosts[listed].enter, sys.executable, "-IS", "-c", MAKE_SOCKETS,
                    stdin=theirs)
                self._spare[listed] = [socket.socket(fileno=fd)
                                       for fd in socket.recv_fds(ours, 1, 100)[1]]
        connection = self._spare[listed].pop()
        connection.settimeout(PATIENCE)
        connection.connect((address(0), self.member.port + 2))
        return connection

    def secure(self, connection, identity=None):
        if self.authority is None:
            return connection
        return encrypt(connection, trusting(self.authority, identity))

    def ask(self, *request, listed=False, identity=None):
        return http_reply(self.secure(self.dial(listed), identity), http_request(*request))

    def failures(self):
        return int(re.search(r"^baton_login_failures_total (\d+)",
                             self.ask("/metrics", listed=True)[1], re.MULTILINE)[1])


@pytest.fixture(params=["plain", "tls"])
def site(request, make_cluster):
    cluster = make_cluster(1, start=False, fabric="shm", ring_size="2MiB")
    authority = certify(cluster) if request.param == "tls" else None
    cluster.hosts_file.write_text(cluster.hosts_text().replace("127.0.0.1", address(0)))
    with contextlib.closing(Islands(cluster, start=False)) as islands:
        cluster.client_wrapper = islands.hosts[0].enter
        cluster.members[0].start(islands.hosts[0].enter)
        cluster.wait_settled()
        yield Site(cluster, islands, authority)
        cluster.stop()


def test_every_route_for_every_role(site):
    source = (ROOT / "ports" / "http" / "http.c").read_text()
    assert sorted(re.findall(r'"(/[\w/]*)"', source)) == sorted(ROUTES)
    assert http_reply(site.dial(), b"")[0] == 403  # before it has sent a byte
    passwords = add_roles(site.cluster)
    for path, words in ROUTES.items():
        status, reply = site.ask(path)
        assert status == 401 and "WWW-Authenticate: Basic" in reply and words not in reply
        for status, reply in [site.ask(path, listed=True),
                              *(site.ask(path, role, passwords[role]) for role in ROLES)]:
            assert status == 200 and words in reply
    assert site.ask("/", "read", passwords["read"])[0] == 404
    assert site.ask("/")[0] == 401 and site.failures() == 0

    for listed in (False, True):
        began = time.monotonic()
        assert site.ask("/ready", "read", passwords["write"], listed=listed)[0] == 401
        assert time.monotonic() - began > 0.045
    for header, status in [(b"Basic ?", 401), (b"Bearer token", 200)]:
        request = b"GET /ready HTTP/1.0\r\nAuthorization: " + header + b"\r\n\r\n"
        assert http_reply(site.secure(site.dial(True)), request)[0] == status
    site.cluster.baton("user", "remove", "read")
    assert site.ask("/ready", "read", passwords["read"])[0] == 401
    site.member.wait_log(f"the client at {address(7)}")
    assert site.failures() == 4 and passwords["write"] not in site.member.log()


@pytest.mark.parametrize("site", ["tls"], indirect=True)
def test_with_a_certificate_only_tls_takes_a_login(site, tmp_path):
    password = add_user(site.cluster, "ada", "read")
    assert http_reply(site.dial(True), http_request("/ready"))[0] == 200
    for listed, name in [(True, "ada"), (False, "ada"), (False, None)]:
        status, reply = http_reply(site.dial(listed), http_request("/ready", name, password))
        assert status == 403 and "takes no password without TLS" in reply
    assert site.ask("/ready", identity=issue(tmp_path, "ada", site.authority))[0] == 200
    bob = issue(tmp_path, "bob", site.authority)
    assert site.ask("/ready", identity=bob)[0] == 401
    assert site.ask("/ready", "ada", password, identity=bob)[0] == 200
    assert site.ask("/" + "x" * 40_000, listed=True)[0] == 414


def test_strangers_push_out_only_each_other(site):
    password = add_user(site.cluster, "ada", "read")
    with contextlib.ExitStack() as stack:
        check = site.secure(site.dial(listed=True))
        crowd = []
        for number in range(2 * MAX_CONNECTIONS):
            crowd.append(stack.enter_context(site.dial()))
            if number % 2 == 1:  # these are in their pause, also as the member stops
                crowd[-1] = stack.enter_context(site.secure(crowd[-1]))
                crowd[-1].sendall(http_request("/ready", "ada", "guess"))
        assert crowd[0].recv(1) == b""
        assert http_reply(check, http_request("/ready"))[0] == 200
        assert site.ask("/ready", "ada", password)[0] == 200
        site.cluster.stop()
