"""Faults for three members, while etcd_workload.py's clients record what they are told."""

import contextlib
import random
import subprocess
import time
from pathlib import Path
from typing import Iterable, Iterator, Optional

from etcd_client import endpoint
from etcd_history import History
from etcd_workload import Workload
from islands import Islands, address
from member import Member
from outages import wait_whole
from programs import tethered, wait_until
from resp import client_port
from scratch import Cluster

TIMEOUT = 0.2
SETTINGS = {"timeout": f"{TIMEOUT}s", "heartbeat": "20ms", "ring_size": "2MiB"}

# Each is a method of Stage, which gives the members that must go on serving.
PROCESS_FAULTS = ("kill", "stop", "freeze", "stall", "kill_all", "freeze_others")
NETWORK_FAULTS = ("isolate", "cut_link", "cut_one_way")
ROLES = ("leader", "follower")


@contextlib.contextmanager
def _relay(network: Islands, member: Member) -> Iterator[str]:
    """gRPC makes its own sockets, but one with a path reaches into any network namespace."""
    path = network.cluster.folder / f"relay-{member.index}"
    command = [*network.hosts[member.index].enter, "socat", "-lf/dev/null",
               f"UNIX-LISTEN:{path},fork,backlog=64",
               f"TCP:{address(member.index)}:{client_port(member)},nodelay"]
    with subprocess.Popen(tethered(command), stdin=subprocess.DEVNULL) as relay:
        try:
            wait_until(lambda: _is_listening(relay.pid, path), "socat to listen")
            yield f"unix:{path}"
        finally:
            relay.terminate()


def _is_listening(pid: int, path: Path) -> bool:
    """The path appears a moment before that."""
    rows = (line.split() for line in Path(f"/proc/{pid}/net/unix").read_text().splitlines())
    return any(row[-1] == str(path) and int(row[3], 16) for row in rows)


@contextlib.contextmanager
def endpoints_of(network: Islands) -> Iterator[list[str]]:
    """One for each member, whose clients are on its own host: no cut comes between them."""
    with contextlib.ExitStack() as relays:
        yield [relays.enter_context(_relay(network, member)) for member in network.cluster.members]


class Stage:
    """A started cluster, on `network` if its links are to be cut."""

    def __init__(self, cluster: Cluster, network: Optional[Islands], seed: int) -> None:
        self._cluster, self._network, self._seed = cluster, network, seed
        self._random = random.Random(seed)

    def _others(self, member: Member) -> list[Member]:
        return [other for other in self._cluster.members if other is not member]

    def _cut(self, *links: tuple[Member, Member]) -> None:
        assert self._network
        for source, target in links:
            self._network.cut(source.index, target.index)

    def kill(self, victim: Member) -> list[Member]:
        victim.kill()
        return self._others(victim)

    def stop(self, victim: Member) -> list[Member]:
        victim.stop()
        return self._others(victim)

    def freeze(self, victim: Member) -> list[Member]:
        victim.freeze()
        return self._others(victim)

    def stall(self, victim: Member) -> list[Member]:
        """It comes back at about the time of the election."""
        victim.freeze()
        time.sleep(TIMEOUT * self._random.uniform(0.5, 1.5))
        victim.thaw()
        return self._cluster.members

    def kill_all(self, victim: Member) -> list[Member]:
        for member in victim, *self._others(victim):
            member.kill()
        return []

    def freeze_others(self, victim: Member) -> list[Member]:
        for member in self._others(victim):
            member.freeze()
        return []

    def isolate(self, victim: Member) -> list[Member]:
        for other in self._others(victim):
            self._cut((victim, other), (other, victim))
        return self._others(victim)

    def cut_link(self, victim: Member) -> list[Member]:
        other, third = self._random.sample(self._others(victim), 2)
        self._cut((victim, other), (other, victim))
        return [third]

    def cut_one_way(self, victim: Member) -> list[Member]:
        other, third = self._random.sample(self._others(victim), 2)
        self._cut(self._random.choice([(victim, other), (other, victim)]))
        return [third]

    def _mend(self) -> None:
        if self._network:
            self._network.heal()
        for member in self._cluster.members:
            if member.frozen:
                member.thaw()
            if not member.running:
                member.start(self._network.hosts[member.index].enter if self._network else ())
        wait_whole(self._cluster)

    def _strike(self, load: Workload, fault: str, role: str, longest: float) -> None:
        leader = self._cluster.members[self._cluster.wait_leader()]
        victim = leader if role == "leader" else self._random.choice(self._others(leader))
        serving = getattr(self, fault)(victim)
        load.wait_progress([member.index for member in serving], f"{fault} of {victim.index}")
        time.sleep(longest * self._random.random() ** 2)
        self._mend()
        load.wait_progress([member.index for member in self._cluster.members], "healing")

    def record(self, faults: Iterable[tuple[str, str]], longest: float) -> History:
        """Each fault comes with its victim's role, and lingers for up to `longest` seconds."""
        with contextlib.ExitStack() as cleanup:
            endpoints = (cleanup.enter_context(endpoints_of(self._network)) if self._network
                         else [endpoint(member) for member in self._cluster.members])
            load = cleanup.enter_context(contextlib.closing(Workload(endpoints, self._seed)))
            for fault, role in faults:
                self._strike(load, fault, role, longest)
            history = load.finish()
        return history
