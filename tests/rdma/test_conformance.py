"""The suite that holds every fabric to the contract, on a real verbs device."""

import re

import pytest

from lab import build
from lab.guests import Guest, boot_guests

# Much of the suite is waiting, so each group has a host of its own and they run at once.
GROUPS = ["links", "writes", "resources", "processes"]


@pytest.fixture(scope="module")
def parallel_host(running_hosts):
    """A second processor slows a guest down, but without it no revoke can race with the device."""
    if isinstance(running_hosts[0], Guest):
        with boot_guests(1, cpus=2) as (guest,):
            yield guest
    else:
        yield running_hosts[0]


def test_no_group_is_left_out():
    sources = "".join(path.read_text() for path in build.CHECKOUT.glob("tests/fabric/*_cases.c"))
    assert set(re.findall(r'tcase_create\("(\w+)"\)', sources)) == {*GROUPS, "shm"}


@pytest.mark.parametrize("method", ["rdma_cm", "tcp"])
def test_the_verbs_fabric_keeps_the_contract(hosts, parallel_host, method):
    runs = [host.start(["env", "BATON_TEST_FABRIC=verbs", f"BATON_TEST_ADDRESS={host.address}",
                        f"BATON_TEST_CONNECT={method}", f"CK_RUN_CASE={group}",
                        "CK_VERBOSITY=normal",
                        *build.program("tests/fabric/conformance_test")])
            for host, group in zip([*hosts, parallel_host], GROUPS, strict=True)]
    for run in runs:
        assert run.wait(timeout=600) == 0, run.output()
        assert "Running suite(s): verbs\n100%" in run.output()
