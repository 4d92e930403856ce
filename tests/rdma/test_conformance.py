"""The suite that holds every fabric to the contract, on a real verbs device."""

import re

import pytest

from lab import build
from lab.conformance import GROUPS, conform


def test_no_group_is_left_out():
    sources = "".join(path.read_text() for path in build.CHECKOUT.glob("tests/fabric/*_cases.c"))
    assert set(re.findall(r'tcase_create\("(\w+)"\)', sources)) == {*GROUPS, "shm"}


@pytest.mark.parametrize("method", ["rdma_cm", pytest.param("tcp", marks=pytest.mark.whole_matrix)])
def test_the_verbs_fabric_keeps_the_contract(hosts, parallel_host, method):
    conform([*hosts, parallel_host], "verbs", f"BATON_TEST_CONNECT={method}")
