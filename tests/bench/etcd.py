"""etcd, with its data on tmpfs, and the shortest failover that it can be tuned to."""

import contextlib
import http.client
import json
import statistics
from functools import partial
from typing import Iterator, Optional

from rig import GIB, MIB, Load, Rig, Row, drive
from servers import THREE, Servers, open_servers
from systems import SLEEP_OR_SPIN, System, windows

NAME = "etcd"

# Heartbeat and election timeout in milliseconds, shortest first. etcd demands a ratio of five.
TIMINGS = [(1, 5), (2, 10), (5, 25), (10, 50), (20, 100), (100, 1000)]


def start_member(servers: Servers, index: int, timing: tuple[int, int]) -> None:
    clients = f"http://127.0.0.1:{servers.port(index)}"
    peers = [f"http://127.0.0.1:{servers.port(other) + 1}" for other in THREE]
    servers.start(index, "usr/bin/etcd", [
        f"--name=n{index}", f"--data-dir={index}", "--logger=zap", "--log-level=error",
        f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers[index]}", f"--initial-advertise-peer-urls={peers[index]}",
        "--initial-cluster=" + ",".join(f"n{other}={peers[other]}" for other in THREE),
        f"--heartbeat-interval={timing[0]}", f"--election-timeout={timing[1]}", "--pre-vote",
        "--unsafe-no-fsync", f"--quota-backend-bytes={8 * GIB}", "--max-txn-ops=4096",
        f"--max-request-bytes={10 * MIB}"])


def status(port: int) -> Row:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=1)) as server:
        server.request("POST", "/v3/maintenance/status", "{}")
        return dict(json.load(server.getresponse()))


def await_leader(servers: Servers) -> tuple[int, int]:
    """Gives its index and term, once all three agree on them and have the same log."""

    def agreed() -> Optional[tuple[int, int]]:
        views = [status(servers.port(index)) for index in THREE]
        if len({(v.get("leader"), v.get("raftTerm"), v.get("raftIndex")) for v in views}) > 1:
            return None
        return next(((index, int(view["raftTerm"])) for index, view in enumerate(views)
                     if "leader" in view and view["leader"] == view["header"]["member_id"]), None)

    return servers.wait(agreed, "a leader of etcd")


@contextlib.contextmanager
def start_cluster(timing: tuple[int, int]) -> Iterator[Servers]:
    with open_servers() as servers:
        for index in THREE:
            start_member(servers, index, timing)
        yield servers


@contextlib.contextmanager
def start(rig: Rig) -> Iterator[Load]:
    with start_cluster(TIMINGS[-1]) as servers:
        yield partial(drive, "etcd", port=servers.port(await_leader(servers)[0]))


def keeps_its_leader(rig: Rig, servers: Servers) -> bool:
    """Under one client that sends one put at a time, which is the lightest steady load."""
    leader, term = await_leader(servers)
    try:
        drive("etcd", port=servers.port(leader), seconds=3 * rig.seconds)
    except AssertionError:
        if await_leader(servers)[1] == term:
            raise
    return await_leader(servers)[1] == term


def kill_leader(servers: Servers, timing: tuple[int, int]) -> Optional[float]:
    """Gives the gap, or None if the leader had changed by itself just before."""
    leader, term = await_leader(servers)
    victim = servers.processes[leader]
    try:
        result = drive("etcd_failover", port=servers.port((leader + 1) % 3), victim=victim.pid)
    except AssertionError:
        if victim.poll() is not None or await_leader(servers)[1] == term:
            raise
        return None
    victim.wait()
    start_member(servers, leader, timing)
    return float(result["gap_us"]) if result["term"] == term else None


def failover(rig: Rig) -> None:
    """At the shortest timing that causes no election by itself."""
    for timing in TIMINGS:
        with start_cluster(timing) as servers:
            if not keeps_its_leader(rig, servers):
                print(f"  etcd does not keep its leader with a timeout of {timing[1]} ms")
                continue
            found = [kill_leader(servers, timing) for _ in range(2 * rig.rounds + 1)]
            gaps = [gap for gap in found if gap is not None]
            if gaps:
                rig.note(NAME, "kill", {"gap_p50_us": statistics.median(gaps), "faults": len(gaps),
                                        "gap_max_us": max(gaps), "timeout_us": 1000 * timing[1]})
                return
    raise AssertionError("etcd does not keep its leader at any timing")


ETCD = System(NAME, start, SLEEP_OR_SPIN, windows((256, 1), (1024, 128), (4096, 512)))
