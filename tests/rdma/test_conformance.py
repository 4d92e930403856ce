"""The suite that holds every fabric to the contract, on a real verbs device."""

import re

from lab import build

# Much of the suite is waiting, so the hosts share its groups. The first guest has two processors,
# on which a revoke can race with the device.
SHARES = [["processes"], ["writes"], ["links", "resources"]]


def test_every_group_has_a_host():
    sources = "".join(path.read_text() for path in build.CHECKOUT.glob("tests/fabric/*_cases.c"))
    groups = set(re.findall(r'tcase_create\("(\w+)"\)', sources)) - {"shm"}
    assert groups == {group for share in SHARES for group in share}


def test_the_verbs_fabric_keeps_the_contract(hosts):
    runs = [host.start(["env", "BATON_TEST_FABRIC=verbs", f"BATON_TEST_ADDRESS={host.address}",
                        f"CK_RUN_CASE={group}", "CK_VERBOSITY=normal",
                        *build.program("tests/fabric/conformance_test")])
            for host, share in zip(hosts, SHARES) for group in share]
    for run in runs:
        assert run.wait(timeout=600) == 0, run.output()
        assert "Running suite(s): verbs\n100%" in run.output()
