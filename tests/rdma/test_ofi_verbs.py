"""The ofi fabric on libfabric's verbs provider."""

import pytest

from lab import build
from lab.conformance import conform
from lab.spread import Spread
from outages import lose_leaders

MIB = 1 << 20
PROVIDER = ["[ofi]", "provider = verbs"]


@pytest.mark.whole_matrix
def test_the_verbs_provider_keeps_the_contract(hosts, parallel_host):
    # In one process for each group, since loading libfabric would be most of each case's work.
    conform([*hosts, parallel_host], "ofi", "BATON_TEST_PROVIDER=verbs", "FI_PROVIDER=verbs",
            "CK_FORK=no")


@pytest.mark.whole_matrix
@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_daemons_fail_over_on_the_verbs_provider(hosts, fault):
    cluster = Spread(hosts, 1, PROVIDER, fabric="ofi")
    try:
        assert "provider verbs" in cluster.wait_status(cluster.start())["fabric_details"]
        lose_leaders(cluster, fault, 3)
    finally:
        print(cluster.describe())


def test_a_low_memlock_limit_is_explained_on_the_verbs_provider(guests):
    cluster = Spread(guests[:1], 1, PROVIDER, fabric="ofi")
    status, output = guests[0].attempt([
        "prlimit", f"--memlock={MIB}", "setpriv", "--bounding-set=-ipc_lock",
        *build.program("batond"), "-c", cluster.hosts_file])
    assert status == 1 and f"memlock limit is {MIB} bytes" in output
