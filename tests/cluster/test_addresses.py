"""Members by name, by a second address and behind NAT, on hosts with no route out."""

import contextlib
import signal
import subprocess
import sys
import time

import pytest

from islands import Islands, address
from programs import BATON, BATOND, ROOT, run, tethered
from resp import Client, client_port

NAMES = ["ant", "bee", "cow"]
SPARE_HOST = 8

# The resolver waits this long for a name, and a command that did the same would be seen to.
RESOLVER_SECONDS = 30
PROMPT_SECONDS = 10


class Site:
    """Three hosts and a spare one, whose members have not been started."""

    def __init__(self, cluster, undo):
        self.cluster = cluster
        self.undo = undo
        self.islands = undo.enter_context(contextlib.closing(Islands(cluster, start=False)))
        self.islands.add_host(SPARE_HOST)
        self.on = [list(host.enter) for host in self.islands.hosts]
        self.name_server = None
        undo.callback(cluster.stop)

    def list_members(self, addresses, **settings):
        for member, listed in zip(self.cluster.members, addresses):
            member.address = f"{listed}:{member.port}"
        self.cluster.configure(fabric="ofi", **settings)

    def start(self):
        for member, host in zip(self.cluster.members, self.on):
            member.start(host)
        self.cluster.wait_settled()

    def baton(self, host, *arguments, **options):
        return run(*self.on[host], BATON, "-c", self.cluster.hosts_file, *arguments, **options)

    def use_names(self):
        files = {"nsswitch.conf": "hosts: dns\n",
                 "resolv.conf": f"nameserver {address(SPARE_HOST)}\n"
                                f"options timeout:{RESOLVER_SECONDS} attempts:1\n"}
        script = ""
        for name, text in files.items():
            (self.cluster.folder / name).write_text(text)
            script += f"mount --bind {self.cluster.folder / name} /etc/{name} && "
        for host in self.on:
            host += ["unshare", "--mount", "sh", "-c", script + 'exec "$@"', "sh"]
        self.cluster.client_wrapper = self.on[-1]
        self.undo.callback(self._stop_name_server)

    def answer_for(self, **names):
        self._stop_name_server()
        command = [*self.on[-1], sys.executable, ROOT / "tests/cluster/name_server.py",
                   address(SPARE_HOST), *(f"{name}={ip}" for name, ip in names.items())]
        self.name_server = subprocess.Popen(tethered(command), stdout=subprocess.PIPE)
        assert self.name_server.stdout.readline()

    def _stop_name_server(self):
        if self.name_server is not None:
            self.name_server.kill()
            self.name_server.communicate()


@pytest.fixture
def site(make_cluster):
    with contextlib.ExitStack() as undo:
        yield Site(make_cluster(start=False, ring_size="2MiB", heartbeat="20ms"), undo)


@contextlib.contextmanager
def promptly():
    begun = time.monotonic()
    yield
    assert time.monotonic() - begun < PROMPT_SECONDS


def test_nothing_waits_for_the_name_of_a_member_that_is_down(site):
    cluster = site.cluster
    site.use_names()
    site.answer_for(ant=address(0), bee=address(1), cow=address(2))
    site.list_members(NAMES)
    site.start()
    cluster.members[0].stop()
    site.answer_for(bee=address(1), cow=address(2))

    with promptly():
        assert site.baton(1, "--network", "append", "a").stdout == "1\n"
    with promptly():
        cluster.members[2].stop()
        cluster.members[2].start(site.on[2])
        cluster.transfer(2)
    with promptly():
        assert site.baton(2, "lead", "--", "echo", "leads").stdout == "leads\n"
    with promptly():
        assert "member 2: already running" in site.baton(2, "local", "up").stdout
    with promptly():
        checked = run(*site.on[1], BATOND, "-c", cluster.hosts_file, "--check").stdout
        assert f"1 = {cluster.members[1].address}  # this member" in checked
    errors = site.baton(1, "--node", 0, "--timeout", "200ms", "status", status=1).stderr
    assert "ant: the name service has not answered" in errors


def test_a_member_is_not_added_again_under_another_name(site):
    site.use_names()
    site.answer_for(bee=address(1))
    site.list_members(map(address, range(3)))
    site.start()
    port = site.cluster.members[1].port
    errors = site.baton(0, "member", "add", f"bee:{port}", status=2).stderr
    assert "its ports overlap those of member 1" in errors
    client = Client(site.islands.connect(0, client_port(site.cluster.members[0])))
    reply = client("BATON.MEMBER", "ADD", f"bee:{port}")
    assert "its ports overlap those of member 1" in str(reply)
    assert len(site.cluster.status()["members"]) == 3


def test_a_host_that_is_added_during_the_lookup_of_its_name_gets_in_once(site):
    site.use_names()
    site.answer_for(dog=address(SPARE_HOST))
    site.list_members(map(address, range(3)))
    site.start()
    leader = site.cluster.members[site.cluster.wait_leader()]
    slow, quick = (Client(site.islands.connect(member.index, client_port(member)))
                   for member in site.cluster.followers())
    site.name_server.send_signal(signal.SIGSTOP)
    slow.send("BATON.MEMBER", "ADD", f"dog:{leader.port}")
    names = f"cat /proc/{leader.pid}/task/*/comm || true"
    site.cluster.wait(lambda: "baton-newcomer" in site.cluster.shell(leader, names), "the lookup")
    assert quick("BATON.MEMBER", "ADD", f"{address(SPARE_HOST)}:{leader.port}") == 3
    site.name_server.send_signal(signal.SIGCONT)
    assert "its ports overlap those of member 3" in str(slow.receive())


def test_a_host_that_is_listed_by_its_second_address_gets_in(site):
    second = [address(100 + index) for index in range(3)]
    for index in range(3):
        site.islands.ip(index, f"address add {second[index]}/24 dev eth0")
    site.list_members(second)
    site.start()
    site.cluster.members[0].stop()
    assert site.baton(0, "--network", "append", "a").stdout == "1\n"
    assert site.baton(0, "--network", "--node", 2, "read").stdout == "a\n"


def put_behind_nat(site, index, public):
    """Its host translates, as a router would, and the others reach `public` by way of it."""
    site.islands.hosts[index].nft(
        "add table ip nat;"
        "add chain ip nat in { type nat hook prerouting priority -100; };"
        "add chain ip nat out { type nat hook postrouting priority 100; };"
        f"add rule ip nat in ip daddr {public} dnat to {address(index)};"
        f"add rule ip nat out oif eth0 snat to {public}")
    site.islands.hosts[index].nft(
        "add chain ip nat raw { type filter hook prerouting priority -300; };"
        f"add rule ip nat raw iif eth0 ip daddr {address(index)} drop")
    for other in set(range(3)) - {index}:
        site.islands.ip(other, f"route add {public}/32 via {address(index)}")
    site.islands.ip(index, "route add 10.99.0.0/24 dev eth0")


@pytest.mark.parametrize("listen", ["0.0.0.0", "its own"])
def test_members_behind_nat_listen_on_another_address(site, listen):
    cluster = site.cluster
    public = [f"10.99.0.{index + 1}" for index in range(3)]
    for index in range(3):
        put_behind_nat(site, index, public[index])
    site.list_members(public)

    def refusal(*arguments):
        return run(*site.on[0], BATOND, "-c", cluster.hosts_file, *arguments, status=2).stderr

    assert "behind NAT set listen" in refusal("--index", 0)
    site.list_members(public, listen=address(1))
    assert "give batond --index" in refusal()
    assert f"listen = {address(1)} is not this host's" in refusal("--index", 0)

    for member in reversed(cluster.members):
        site.list_members(public, listen=address(member.index) if listen == "its own" else listen)
        member.start(site.on[member.index])
        member.wait_log("starts as member")
    cluster.wait_settled()
    cluster.members[0].stop()
    assert site.baton(0, "--network", "append", "a").stdout == "1\n"
    cluster.wait_commit(1)
