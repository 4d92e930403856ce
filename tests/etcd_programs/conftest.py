"""The fixtures of scripts/check-etcd-programs, which installs the programs and starts these."""

import contextlib
import shutil
from pathlib import Path
from typing import Iterator

import pytest

import trios
from guests import Guests
from programs import ROOT

DISK = Path("/var/tmp")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--on-etcd", action="store_true", help="use etcd, as a control")


@pytest.fixture(autouse=True)
def no_route_out() -> None:
    assert len(Path("/proc/net/route").read_text().splitlines()) <= 1, (
        "this network has routes: start these tests with scripts/check-etcd-programs")


@pytest.fixture
def trio(request: pytest.FixtureRequest) -> Iterator[trios.Trio]:
    etcd = shutil.which("etcd") or str(ROOT / "build" / "etcd")
    on_etcd = request.config.getoption("--on-etcd")
    with trios.of_etcd(DISK, etcd) if on_etcd else trios.of_baton(DISK) as started:
        yield started


@pytest.fixture
def guests(trio: trios.Trio, tmp_path: Path) -> Iterator[Guests]:
    print(f"\nThe programs' logs are in {tmp_path}")
    with contextlib.closing(Guests(trio, tmp_path)) as made:
        yield made
