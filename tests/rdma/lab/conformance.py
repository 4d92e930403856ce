"""Runs the suite that holds every fabric to the contract, on the hosts' devices."""

from collections.abc import Sequence

from . import build
from .errors import LabError
from .host import Host

GROUPS = ["links", "writes", "resources", "processes"]


def conform(hosts: Sequence[Host], fabric: str, *settings: str) -> None:
    """Much of the suite is waiting, so each of GROUPS has one of `hosts` and they run at once."""
    runs = [host.start(["env", f"BATON_TEST_FABRIC={fabric}", f"BATON_TEST_ADDRESS={host.address}",
                        f"CK_RUN_CASE={group}", "CK_VERBOSITY=normal", *settings,
                        *build.program("tests/fabric/conformance_test")])
            for host, group in zip(hosts, GROUPS, strict=True)]
    for run in runs:
        if run.wait(timeout=600) != 0 or f"Running suite(s): {fabric}\n100%" not in run.output():
            raise LabError(run.output())
