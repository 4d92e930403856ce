"""Gives tests three hosts, and turns a missing prerequisite into a skip, or in CI a failure.

test_cluster_*.py are links to the tests that every fabric must pass, which get their fixtures here.
"""

import contextlib
import os
import signal
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import pytest

from lab import open_hosts
from lab.errors import Unavailable
from lab.guests import Guest, boot_guests
from lab.host import Host
from lab.spread import Spread, SpreadNetwork
from lab.switch import Switch

CONNECT_METHODS = ["rdma_cm", "tcp"]

# Cases of test_cluster_*.py that wait for --whole-matrix, by how their names end, or begin.
LEFT_OUT = ("busy]", "adaptive]", "event]", "disk]", "3-freeze]", "3-stop]", "0-1]", "0-2]", "1-2]",
            "one link]", "leader's]", "address]", "interface]", "frozen-3]")
COSTLIEST = ("test_an_isolated_leader", "test_transfers_fail_no_append")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Keeps the cases for three members on verbs. By default they take turns at how to connect."""
    turns: dict[str, int] = {}
    for item in list(items):
        case = dict(item.callspec.params) if hasattr(item, "callspec") else {}
        method = case.pop("make_spread", None)
        if method is None and not item.path.is_symlink():
            continue
        if method is None or case.get("size", 3) != 3:
            config.hook.pytest_deselected(items=[item])
            items.remove(item)
        elif item.name.endswith(LEFT_OUT) or item.name.startswith(COSTLIEST):
            item.add_marker("whole_matrix")
        else:
            turn = turns.setdefault(f"{item.name.partition('[')[0]} {case}", len(turns))
            if method != CONNECT_METHODS[turn % len(CONNECT_METHODS)]:
                item.add_marker("whole_matrix")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item,
                              call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(Unavailable) and os.environ.get("CI") != "true":
        report.outcome = "skipped"
        report.longrepr = (str(item.path.parent), 0, str(call.excinfo.value))


@pytest.fixture(scope="session")
def running_hosts() -> Iterator[Sequence[Host]]:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that hosts are left tidy
    with open_hosts() as opened:
        yield opened


@pytest.fixture
def hosts(running_hosts: Sequence[Host]) -> Iterator[Sequence[Host]]:
    with contextlib.ExitStack() as cleanup:  # each of them, even if one fails
        for host in running_hosts:
            cleanup.callback(host.tidy)
        yield running_hosts


@pytest.fixture(scope="session")
def running_parallel_host(running_hosts: Sequence[Host]) -> Iterator[Host]:
    if isinstance(running_hosts[0], Guest):
        with boot_guests(1, cpus=2) as (guest,):
            yield guest
    else:
        yield running_hosts[0]


@pytest.fixture
def parallel_host(running_parallel_host: Host) -> Iterator[Host]:
    """A second processor slows a guest down, but without it no revoke can race with the device."""
    yield running_parallel_host
    running_parallel_host.tidy()


@pytest.fixture
def guests(hosts: Sequence[Host]) -> Sequence[Host]:
    """The same hosts, for a test that does what nobody wants done to a real machine."""
    if not isinstance(hosts[0], Guest):
        pytest.skip("changes the host's network or devices, so it runs only in guests")
    return hosts


@pytest.fixture
def switch(guests: Sequence[Guest]) -> Switch:
    """The network between the guests. What a test cuts is healed after it."""
    return guests[0].switch


@pytest.fixture(params=CONNECT_METHODS)
def make_spread(request: pytest.FixtureRequest,
                hosts: Sequence[Host]) -> Iterator[Callable[..., Spread]]:
    """make_spread(timeout, **settings) gives a started cluster on verbs."""
    clusters: list[Spread] = []

    def make(timeout: float, **settings: object) -> Spread:
        cluster = Spread(hosts, timeout, ["[verbs]", f"connect = {request.param}"], **settings)
        clusters.append(cluster)
        details = cluster.wait_status(cluster.start())["fabric_details"]
        assert f"connect {request.param}" in details
        return cluster

    yield make
    for cluster in clusters:
        print(cluster.describe())
        for member in cluster.members:
            member.check_alive()


@pytest.fixture
def on_fabric(make_spread: Callable[..., Spread]) -> Callable[..., Spread]:
    """As in tests/cluster/conftest.py, and so is the next."""
    return lambda size, timeout=1, **settings: make_spread(timeout, **settings)


@pytest.fixture
def on_network(switch: Switch,
               make_spread: Callable[..., Spread]) -> Iterator[Callable[[float], SpreadNetwork]]:
    with contextlib.ExitStack() as cleanup:
        yield lambda timeout: cleanup.enter_context(
            contextlib.closing(SpreadNetwork(make_spread(timeout), switch)))
