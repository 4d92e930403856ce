"""Many failovers between three RDMA hosts. Run by scripts/soak-failover."""

import signal
import sys

from failovers import conclude, parse_options, soak_live
from lab import open_hosts
from lab.errors import LabError, Unavailable
from lab.rig import TIMEOUT_S, rig_of
from lab.spread import Spread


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
