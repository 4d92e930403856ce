"""The suite that holds every fabric to the contract, on a real verbs device."""

from lab import build


def test_the_verbs_fabric_keeps_the_contract(hosts):
    report = hosts[0].run(["env", "BATON_TEST_FABRIC=verbs", "CK_VERBOSITY=normal",
                           f"BATON_TEST_ADDRESS={hosts[0].address}",
                           *build.program("tests/fabric/conformance_test")], timeout=600)
    assert "Running suite(s): verbs" in report and "100%" in report
