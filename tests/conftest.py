"""Leaves the costliest cases of tests/cluster and tests/rdma for a run with --whole-matrix."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--whole-matrix", action="store_true",
                     help="also run the costly cases, and in the lab both ways of connecting")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "whole_matrix: runs only with --whole-matrix")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.getoption("--whole-matrix"):
        return
    config.hook.pytest_deselected(
        items=[item for item in items if item.get_closest_marker("whole_matrix")])
    items[:] = [item for item in items if not item.get_closest_marker("whole_matrix")]
