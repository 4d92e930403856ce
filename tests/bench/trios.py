"""Three servers of etcd's API, Baton's or etcd's own: on disk, and with their default settings."""

import contextlib
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Iterator

import etcd
from rig import scratch
from scratch import SCRATCH_SETTINGS, Cluster
from servers import THREE, Servers, open_servers


class Trio(ABC):
    ports: list[int]  # for clients

    @abstractmethod
    def pid(self, index: int) -> int: ...

    @abstractmethod
    def leader(self) -> int:
        """Waits until all that run follow one, and gives its index."""

    @abstractmethod
    def reap(self, index: int) -> None:
        """Awaits the end of a member that was sent SIGKILL."""

    @abstractmethod
    def start(self, index: int) -> None: ...

    def endpoints(self, scheme: str = "") -> list[str]:
        return [f"{scheme}127.0.0.1:{port}" for port in self.ports]


class _Baton(Trio):
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.ports = [member.port + 1 for member in cluster.members]

    def pid(self, index: int) -> int:
        return self._cluster.members[index].pid

    def leader(self) -> int:
        return self._cluster.wait_settled()

    def reap(self, index: int) -> None:
        self._cluster.members[index].wait_exit()

    def start(self, index: int) -> None:
        self._cluster.members[index].start()


class _Etcd(Trio):
    def __init__(self, servers: Servers, program: str) -> None:
        self._servers = servers
        self._program = program
        self.ports = [servers.port(index) for index in THREE]

    def pid(self, index: int) -> int:
        return self._servers.processes[index].pid

    def leader(self) -> int:
        return etcd.await_leader(self._servers)[0]

    def reap(self, index: int) -> None:
        self._servers.processes.pop(index).wait()

    def start(self, index: int) -> None:
        self._servers.start(index, self._program, etcd.identity(self._servers, index), tuned=False)


def _started(trio: Trio) -> Trio:
    for index in THREE:
        trio.start(index)
    trio.leader()
    return trio


@contextlib.contextmanager
def of_baton(disk: Path, **settings: object) -> Iterator[Trio]:
    settings = {**dict.fromkeys(SCRATCH_SETTINGS), **settings}
    with scratch(disk) as data, contextlib.closing(Cluster(3, data, **settings)) as cluster:
        yield _started(_Baton(cluster))


@contextlib.contextmanager
def of_etcd(disk: Path, program: str = etcd.PROGRAM) -> Iterator[Trio]:
    with open_servers(disk) as servers:
        yield _started(_Etcd(servers, program))
