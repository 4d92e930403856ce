"""A short run of scripts/etcd-compare, and that it can fail."""

import pytest

from etcd_client import Client, endpoint
from etcd_compare import compare


def test_baton_answers_random_calls_as_etcd_does(cluster, real_etcd):
    tally = compare(list(map(endpoint, cluster.members)), real_etcd, 800, seed=1)
    assert {name for heading, name in tally if heading == "Calls"} >= {
        "Put", "Range", "DeleteRange", "Txn", "Compact", "LeaseGrant", "LeaseRevoke",
        "LeaseKeepAlive", "LeaseTimeToLive", "LeaseLeases", "Watch: create", "Watch: cancel",
        "Lock", "Unlock", "Campaign", "Proclaim", "Resign", "Leader", "Observe"}
    assert tally["Watch events", "delete with prev_kv"] > 0


def test_one_value_that_differs_is_found(make_cluster, real_etcd):
    baton = endpoint(make_cluster(1).members[0])
    for address, value in ((baton, b"ours"), (real_etcd, b"theirs")):
        with Client(address) as client:
            client.call("Put", key=b"planted", value=value)
    with pytest.raises(AssertionError, match='(?s)they differ.*"ours".*"theirs"'):
        compare([baton], real_etcd, 200, seed=1)
