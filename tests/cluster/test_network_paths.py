"""A client finds a way to the leader when the usual one is cut, narrowed or slow."""

import contextlib
import subprocess

from islands import ENVIRONMENT, Islands
from outages import SMALL_PACKET_BYTES, wait_whole
from programs import BATON, run, tethered
from remote_clients import append_line, hosts_elsewhere
from scratch import write_secret

KIB = 1 << 10
STRANGER = 3


@contextlib.contextmanager
def producer(host, hosts):
    """With the default timeout, which ends before a mute connection is given up."""
    command = tethered([*host.enter, BATON, "-c", hosts, "append"])
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as client:
        try:
            yield client
        finally:
            client.kill()


def append_across(islands, host, local, cuts, log):
    """Entries of several packets each, one before the cuts are made and ten after."""
    cluster = islands.cluster
    hosts = hosts_elsewhere(cluster, f"from-{len(log)}", local)
    with producer(islands.hosts[host], hosts) as client:
        for number in range(11):
            log.append(f"{len(log)}-".ljust(4000, "."))
            assert append_line(client, log[-1]) == len(log), f"with {cuts} cut"
            for cut in cuts if number == 0 else []:
                islands.cut(*cut)
    islands.heal()


def on_islands(make_cluster, tmp_path, size):
    secret = write_secret(tmp_path / "secret", "the secret of this cluster")
    return contextlib.closing(Islands(make_cluster(
        size, False, secret_file=secret, ring_size="2MiB", timeout="200ms", heartbeat="20ms")))


def test_a_host_that_loses_its_link_to_the_leader_goes_through_the_third_member(
    make_cluster, tmp_path
):
    with on_islands(make_cluster, tmp_path, 3) as islands:
        cluster = islands.cluster
        islands.add_host(STRANGER)
        log = []
        for at_home in True, False:
            for size in None, SMALL_PACKET_BYTES:
                for ways in (["out"], ["back"], ["out", "back"]) if at_home else [["out"]]:
                    leader = wait_whole(cluster)
                    host = cluster.followers()[-1].index if at_home else STRANGER
                    ends = {"out": (host, leader, size), "back": (leader, host, size)}
                    cuts = [ends[way] for way in ways]
                    append_across(islands, host, [host] if at_home else [], cuts, log)
        assert cluster.read() == log


def test_a_large_entry_that_is_slow_to_arrive_is_not_taken_for_silence(make_cluster, tmp_path):
    with on_islands(make_cluster, tmp_path, 1) as islands:
        cluster = islands.cluster
        at_the_switch = cluster.client_wrapper
        cluster.client_wrapper = islands.add_host(STRANGER).enter
        follower = cluster.spawn("--network", "--timeout", "2s", "read", "--follow", "--from", 1,
                                 stdout=subprocess.PIPE, text=True)
        cluster.client_wrapper = at_the_switch
        cluster.append("first")
        assert follower.stdout.readline() == "first\n"

        # Four seconds for the entry, with no packet lost.
        run(*at_the_switch, "tc", "qdisc", "add", "dev", f"port{STRANGER}", "root",
            *"tbf rate 256kbit burst 2kb limit 1mb".split(), env=ENVIRONMENT)
        cluster.append("x" * (128 * KIB))
        assert len(follower.stdout.readline()) == 128 * KIB + 1
