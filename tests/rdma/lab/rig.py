"""A cluster in the lab, as failovers.py drives one."""

import shlex

import leaks
from failovers import Rig

from . import build
from .spread import Spread

TIMEOUT_S = 0.15  # as on this host: a cluster in the lab stretches it

# Emulated hosts take a few hundred entries a second.
LOAD = ["--pause", "100ms", "--rate", "200"]


def rig_of(cluster: Spread) -> Rig:
    """The test runs on the last host, and reaches the other two members over the network."""

    def baton(arguments: list[str], timeout: float) -> str:
        words = [*build.program("baton"), "-c", cluster.hosts_file, "--timeout", "60s", *arguments]
        return cluster.members[-1].host.run(shlex.join(words), timeout)

    def measure(index: int) -> leaks.Holdings:
        member = cluster.members[index]
        return leaks.measure(member.pid, member.host.run, rdma=True)

    def rouse() -> None:
        """A member makes its queue pair for datagrams when a client first appends from afar."""
        for member in cluster.members:
            baton(["--network", "--node", str(member.index), "append", "rouse"], cluster.patience)

    return Rig(baton, measure, LOAD, rouse)
