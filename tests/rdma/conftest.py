"""Gives tests three hosts, and turns a missing prerequisite into a skip, or in CI a failure."""

import os
import signal
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import pytest

from lab import open_hosts
from lab.errors import Unavailable
from lab.guests import Guest
from lab.host import Host
from lab.switch import Switch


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
    yield running_hosts
    for host in running_hosts:
        host.tidy()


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
