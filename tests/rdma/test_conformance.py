"""The suite that holds every fabric to the contract, on a real verbs device."""

import re

import pytest

from lab import build
from lab.conformance import GROUPS, conform
from lab.errors import LabError


def test_no_group_is_left_out():
    sources = "".join(path.read_text() for path in build.CHECKOUT.glob("tests/fabric/*_cases.c"))
    assert set(re.findall(r'tcase_create\("(\w+)"\)', sources)) == {*GROUPS, "shm"}


@pytest.mark.parametrize("method", ["rdma_cm", pytest.param("tcp", marks=pytest.mark.whole_matrix)])
def test_the_verbs_fabric_keeps_the_contract(hosts, parallel_host, method):
    conform([*hosts, parallel_host], "verbs", f"BATON_TEST_CONNECT={method}")


@pytest.mark.whole_matrix
def test_a_failure_names_the_case_and_shows_what_the_host_was_doing(hosts, parallel_host):
    with pytest.raises(LabError) as failure:
        conform([*hosts, parallel_host], "verbs", "BATON_TEST_ADDRESS=127.0.0.1")
    assert re.search(r":F:links:\w+", str(failure.value))
    assert re.search(r"threads on .*\n.*WCHAN.*\n +1 +1 ", str(failure.value))
