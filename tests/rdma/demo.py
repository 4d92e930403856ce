"""Shows a cluster on verbs electing a leader, losing it, and keeping its log."""

import signal
import sys

from lab import open_hosts
from lab.cluster import Cluster, Member
from lab.errors import LabError, Unavailable

ENTRIES = 10_000


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def show(member: Member, *arguments: str) -> None:
    print(f"{member.host.address}$ baton {' '.join(arguments)}")
    print(member.baton(*arguments), end="", flush=True)


def append(cluster: Cluster, member: Member, *texts: str) -> None:
    cluster.append(member, *texts)
    print(f"Appended through {member.host.address}, up to entry {len(cluster.entries)}:", *texts)


def play(cluster: Cluster) -> None:
    heading("Each host starts batond with this one file, and they elect a leader")
    print(cluster.hosts_file, end="\n\n", flush=True)
    leader = cluster.start()
    show(leader, "status")

    heading("The leader writes each entry straight into its followers' memory")
    append(cluster, leader, "alpha", "beta", "gamma")
    cluster.append_many(leader, ENTRIES)
    print(f"Appended {ENTRIES} more, pipelined.")

    heading(f"The leader, member {leader.index}, is killed, and another takes over")
    leader.daemon.kill()
    successor = cluster.await_leader(cluster.others(leader))
    append(cluster, successor, "after-the-crash")
    show(successor, "status")

    heading(f"Member {leader.index} comes back as a follower, and nothing was lost")
    leader.start()
    cluster.await_leader(cluster.members)
    cluster.check_logs(cluster.members)
    show(leader, "status")
    show(leader, "read", "--count", "3")
    show(leader, "read", "--from", str(len(cluster.entries)))
    print(f"Each member's own copy holds all {len(cluster.entries)} entries as they were appended.")


def main() -> None:
    heading("Starting three RDMA hosts (the first run downloads a kernel for the virtual machines)")
    with open_hosts() as hosts:
        cluster = Cluster(hosts, timeout="10s")
        try:
            play(cluster)
        except LabError as error:
            raise LabError(f"{error}\n{cluster.journals()}") from error
    heading("Done, and cleaned up")


if __name__ == "__main__":
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        main()
    except (LabError, Unavailable) as problem:
        sys.exit(f"the demo failed: {problem}")
    except KeyboardInterrupt:
        sys.exit(130)
