"""Fixtures for black-box tests of `batond` and `baton`, which come from $BATON_BUILD.

driver.py, scratch.py and member.py describe what a test can do with a cluster.
"""

import contextlib
from typing import Any, Callable, Generator, Iterator

import pytest

from etcd_server import running_etcd
from islands import Islands
from programs import BATON, BATOND
from scratch import Cluster

CLUSTERS = pytest.StashKey[list[Cluster]]()

# Over TCP the default would be most of what a test costs.
SPARING_HEARTBEAT = "20ms"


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


@pytest.fixture
def real_etcd() -> Iterator[str]:
    """The endpoint of one fresh member of Debian's etcd."""
    with running_etcd() as address:
        yield address


@pytest.fixture(params=["shm", "ofi"])
def on_fabric(request: pytest.FixtureRequest,
              make_cluster: Callable[..., Cluster]) -> Callable[..., Cluster]:
    """on_fabric(size, timeout=seconds, **settings) gives a started driver.Driver, on small rings.

    The test runs once for each fabric. tests/rdma has a fixture of this name for verbs.
    """

    def make(size: int, timeout: float = 0.5, **settings: object) -> Cluster:
        settings = {"heartbeat": SPARING_HEARTBEAT, "timeout": f"{timeout}s", **settings}
        return make_cluster(size, fabric=request.param, ring_size="2MiB", **settings)

    return make


@pytest.fixture
def on_network(make_cluster: Callable[..., Cluster]) -> Iterator[Callable[[float], Islands]]:
    """on_network(timeout) gives three members with links to cut. tests/rdma has this one too."""
    with contextlib.ExitStack() as cleanup:

        def make(timeout: float) -> Islands:
            cluster = make_cluster(start=False, ring_size="2MiB", timeout=f"{timeout}s",
                                   heartbeat=SPARING_HEARTBEAT)
            return cleanup.enter_context(contextlib.closing(Islands(cluster)))

        yield make


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Sorts the cases of the tests for every fabric and size.

    Three members on shm also run under ThreadSanitizer. Each daemon on ofi takes a while to load
    libfabric, so large clusters there wait for --whole-matrix.
    """
    for item in items:
        case = item.callspec.params if hasattr(item, "callspec") else {}
        fabric, size = case.get("on_fabric"), case.get("size")
        if (fabric, size) == ("shm", 3):
            item.add_marker("threads")
        if fabric == "ofi" and (size >= 5 if size else case.get("durability") == "disk"):
            item.add_marker("whole_matrix")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """Shows the daemons' logs under a failure."""
    report = (yield).get_result()
    if report.failed and report.when != "teardown":
        for made in item.stash.get(CLUSTERS, []):
            report.sections.append(("scratch cluster", made.describe()))
