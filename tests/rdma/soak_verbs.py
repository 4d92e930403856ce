"""Many failovers between three RDMA hosts. Run by scripts/soak-failover."""

import shlex
import signal
import sys

import leaks
from lab import build, open_hosts
from lab.errors import LabError, Unavailable
from lab.spread import Spread
from soak_failover import Rig, conclude, parse_options, soak_live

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


def main() -> None:
    options = parse_options(100, connect=True)
    with open_hosts() as hosts:
        cluster = Spread(hosts, TIMEOUT_S, ["[verbs]", f"connect = {options.connect}"],
                         allow_faults="yes")
        try:
            print(cluster.wait_status(cluster.start())["fabric_details"])
            found = soak_live(rig_of(cluster), options.rounds, warm_up=6)
        except (AssertionError, LabError):
            print(cluster.describe())
            raise
    conclude(found)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except (LabError, Unavailable) as problem:
        sys.exit(f"the soak failed: {problem}")
    except KeyboardInterrupt:
        sys.exit(130)
