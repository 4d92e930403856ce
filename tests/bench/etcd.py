"""etcd, with its data on tmpfs, and the shortest failover and handover that it can be tuned to."""

import base64
import contextlib
import http.client
import json
import multiprocessing
import random
import statistics
import threading
import time
from functools import partial
from multiprocessing.connection import Connection
from typing import Iterator, NoReturn, Optional

from rig import GIB, MIB, Load, Rig, Row, drive
from servers import THREE, Servers, open_servers
from systems import SLEEP_OR_SPIN, System, windows

NAME = "etcd"
PROGRAM = "usr/bin/etcd"

# Heartbeat and election timeout in milliseconds, shortest first. etcd demands a ratio of five.
TIMINGS = [(1, 5), (2, 10), (5, 25), (10, 50), (20, 100), (100, 1000)]


def identity(servers: Servers, index: int) -> list[str]:
    """The flags that no member of three can do without."""
    clients = f"http://127.0.0.1:{servers.port(index)}"
    peers = [f"http://127.0.0.1:{servers.port(other) + 1}" for other in THREE]
    return [
        f"--name=n{index}", f"--data-dir={index}",
        f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}",
        f"--listen-peer-urls={peers[index]}", f"--initial-advertise-peer-urls={peers[index]}",
        "--initial-cluster=" + ",".join(f"n{other}={peers[other]}" for other in THREE)]


def start_member(servers: Servers, index: int, timing: tuple[int, int]) -> None:
    servers.start(index, PROGRAM, [
        *identity(servers, index), "--logger=zap", "--log-level=error",
        f"--heartbeat-interval={timing[0]}", f"--election-timeout={timing[1]}", "--pre-vote",
        "--unsafe-no-fsync", f"--quota-backend-bytes={8 * GIB}", "--max-txn-ops=4096",
        f"--max-request-bytes={10 * MIB}"])


def call(port: int, method: str, request: Row, timeout: float = 1) -> Row:
    server = http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)
    with contextlib.closing(server):
        server.request("POST", f"/v3/{method}", json.dumps(request))
        return dict(json.load(server.getresponse()))


def status(port: int) -> Row:
    return call(port, "maintenance/status", {})


def await_leader(servers: Servers) -> tuple[int, int]:
    """Gives its index and term, once all that run agree on them and have the same log."""

    def agreed() -> Optional[tuple[int, int]]:
        views = {index: status(servers.port(index)) for index in servers.processes}
        states = {(v.get("leader"), v.get("raftTerm"), v.get("raftIndex")) for v in views.values()}
        if len(states) > 1:
            return None
        return next(((index, int(view["raftTerm"])) for index, view in views.items()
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


def contend(port: int, holders: Connection) -> NoReturn:
    """Renews at a third of the lease's time, as etcd's own client does. It ends with etcd."""
    lease = call(port, "lease/grant", {"TTL": 1})

    def take() -> None:
        name = base64.b64encode(b"lock").decode()
        assert "key" in call(port, "lock/lock", {"name": name, "lease": lease["ID"]}, 600)
        holders.send((multiprocessing.current_process().pid, time.monotonic(), int(lease["TTL"])))

    threading.Thread(target=take, daemon=True).start()
    while True:
        time.sleep(int(lease["TTL"]) / 3)
        call(port, "lease/keepalive", {"ID": lease["ID"]})


def handover(rig: Rig, count: int) -> None:
    """From SIGKILL of a lock's holder until the next has it. A lease lasts whole seconds, and at
    least one and a half election timeouts, so the default timing would allow none under 2 s."""
    holders, theirs = multiprocessing.Pipe(duplex=False)
    contenders: dict[Optional[int], multiprocessing.Process] = {}
    chance = random.Random(1)
    gaps: list[float] = []
    with start_cluster(TIMINGS[-2]) as servers:
        port = servers.port(await_leader(servers)[0])
        try:
            killed = None
            while len(gaps) < 6 * rig.rounds + 1:
                while len(contenders) < count:
                    process = multiprocessing.Process(target=contend, args=(port, theirs))
                    process.start()
                    contenders[process.pid] = process
                assert holders.poll(30), "nobody took etcd's lock"
                pid, taken, ttl_s = holders.recv()
                if killed is not None:
                    gaps.append(1e6 * (taken - killed))
                time.sleep(chance.uniform(0, 0.5))  # etcd looks for ended leases twice a second
                assert not holders.poll(), "a live holder lost etcd's lock"
                killed = time.monotonic()
                contenders[pid].kill()
                contenders.pop(pid).join()
        finally:
            for process in contenders.values():
                process.kill()
                process.join()
    rig.note(NAME, "killed lock holder", {
        "rounds": len(gaps), "handover_p50_us": statistics.median(gaps),
        "handover_min_us": min(gaps), "handover_max_us": max(gaps), "ttl_s": ttl_s})


ETCD = System(NAME, start, SLEEP_OR_SPIN, windows((256, 1), (1024, 128), (4096, 512)))
