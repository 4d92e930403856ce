"""Changing members on verbs."""

import pytest

from workload import OVER_THE_NETWORK, audit, under_load


@pytest.mark.whole_matrix
def test_every_member_is_replaced_under_load(make_spread):
    """The loads keep the first hosts file. The one over the network sends datagrams."""
    cluster = make_spread(1)
    with (under_load(cluster, "local") as local,
          under_load(cluster, "network", OVER_THE_NETWORK) as network):
        for original in range(3):
            cluster.replace_member(original)
            for load in (local, network):
                load.wait_progress(cluster.wait_status(cluster.wait_leader())["epoch"])
    assert not local.failures() and not network.failures()
    assert [row["index"] for row in cluster.baton_json("member", "list")["members"]] == [3, 4, 5]
    audit(cluster, [local, network])
