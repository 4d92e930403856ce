"""`baton failover-test` on verbs: across the hosts, and on one host's own adapter."""

import json

import pytest

import leaks
from failovers import fail_over, measure_all, show_growth
from lab.host import wait_until
from lab.rig import LOAD, TIMEOUT_S, rig_of
from lab.spread import Spread


def test_every_fault_across_hosts_loses_nothing_and_leaves_no_rdma_object(hosts):
    cluster = Spread(hosts, TIMEOUT_S, allow_faults="yes")
    cluster.start()
    rig = rig_of(cluster)

    def hand_over_and_measure():
        """The leader holds more than a follower, so it is the same one each time."""
        rig.rouse()
        fail_over(rig, "transfer", 1, "--victim", "0")
        return {member: {kind: held[kind] for kind in leaks.RDMA_KINDS}
                for member, held in measure_all(rig).items()}

    try:
        fail_over(rig, "transfer", 3)  # a member keeps a queue pair for each leader that it has had
        before = hand_over_and_measure()
        assert all(held["qp"] >= 4 for held in before.values())
        assert fail_over(rig, "kill,freeze,isolate", 3)["acknowledged"] > 0
        wait_until(lambda: not show_growth(before, hand_over_and_measure()),
                   "the RDMA objects to be no more than before")
    finally:
        print(cluster.describe())


@pytest.mark.whole_matrix
def test_a_scratch_cluster_runs_on_this_hosts_adapter_alone(hosts):
    real = Spread(hosts, 2 * TIMEOUT_S)
    output = rig_of(real).baton(["--json", "failover-test", "--fault", "kill", "--rounds", "1",
                                 *LOAD], 180)
    report = json.loads(output.splitlines()[-1])
    assert (report["fabric"], report["rounds"], report["failure"]) == ("verbs", 1, None)
    assert hosts[-1].run(["ls", real.folder]) == "hosts.conf\n"
    assert "baton-failover" not in hosts[-1].run("ls /var/tmp /dev/shm")
