"""Fixtures for black-box tests of `batond` and `baton`, which come from $BATON_BUILD.

scratch.py and member.py describe what a test can do with a cluster.
"""

import contextlib
from typing import Any, Callable, Generator, Iterator

import pytest

from programs import BATON, BATOND
from scratch import Cluster

CLUSTERS = pytest.StashKey[list[Cluster]]()


@pytest.fixture(scope="session", autouse=True)
def programs_are_built() -> None:
    for program in (BATOND, BATON):
        if not program.exists():
            pytest.exit(f"{program} is missing: run scripts/test, or set $BATON_BUILD", 2)


@pytest.fixture
def make_cluster(request: pytest.FixtureRequest) -> Iterator[Callable[..., Cluster]]:
    """make_cluster(size=3, start=True, **settings) gives a scratch.Cluster.

    With `start`, it has a leader and sound followers. Without, start members yourself: a first
    start has no leader until every member is up. After the test the daemons are stopped; a
    sanitizer report, an exit that the test did not await or an unclean stop fails it.
    """
    clusters = request.node.stash.setdefault(CLUSTERS, [])
    with contextlib.ExitStack() as cleanup:

        def make(size: int = 3, start: bool = True, **settings: object) -> Cluster:
            made = cleanup.enter_context(contextlib.closing(Cluster(size, **settings)))
            clusters.append(made)
            if start:
                made.start()
            return made

        yield make


@pytest.fixture
def cluster(make_cluster: Callable[..., Cluster]) -> Cluster:
    """Three members with a leader."""
    return make_cluster()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """Shows the daemons' logs under a failure."""
    report = (yield).get_result()
    if report.failed and report.when != "teardown":
        for made in item.stash.get(CLUSTERS, []):
            report.sections.append(("scratch cluster", made.describe()))
