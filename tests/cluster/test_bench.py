"""`baton bench` as the benchmark's driver, and the way from it to a report. No speed is tested."""

import json
import os
import sys
from pathlib import Path
from typing import Callable

import pytest

from programs import BATON, BUILD, ROOT, run
from scratch import Cluster


def test_several_clients_at_a_fixed_rate_are_paced_and_read_back(cluster: Cluster) -> None:
    cluster.append("another writer's entry")
    result = cluster.baton_json("--timeout=30s", "bench", "--check", "--clients=3", "--rate=1000",
                                "--seconds=30", "--entries=50", "--size=100")
    assert (result["entries"], result["checked"], result["unsent"]) == (50, 50, 0)
    assert result["seconds"] >= 0.049
    assert cluster.wait_status(cluster.wait_leader())["commit"] == 51


def test_the_check_fails_if_entries_cannot_be_read_back(
    make_cluster: Callable[..., Cluster]
) -> None:
    cluster = make_cluster(1, ring_size="2MiB", retain="2MiB")
    result = cluster.baton("--timeout=30s", "bench", "--check", "--size=1MiB", "--entries=150",
                           "--seconds=60", status=1)
    assert result.stdout == "" and "trimmed" in result.stderr


@pytest.mark.parametrize("flags", ["--check --size=7", "--clients=65", "--rate=0", "--entries=0"])
def test_bad_flags_are_named(flags: str) -> None:
    assert flags.split()[0].split("=")[0] in run(BATON, "bench", *flags.split(), status=2).stderr


def test_a_part_of_the_benchmark_merges_with_an_earlier_one(tmp_path: Path) -> None:
    (tmp_path / "parts").mkdir()
    peer = {"system": "libraft", "case": "pipelined", "per_s": 1e12, "settings": {}}
    (tmp_path / "parts" / "libraft.json").write_text(json.dumps(
        {"part": "libraft", "run": {"began": "before"}, "took_s": 1, "stolen_s": 0,
         "failure": None, "rows": [peer]}))
    output = run(sys.executable, "-B", "tests/bench/main.py", "shm", "--seconds=0.01", "--rounds=1",
                 "--set=timeout=500ms", "--no-plots", "--output", tmp_path, cwd=ROOT,
                 env={**os.environ, "PYTHONPATH": "tests/cluster:tests/rdma",
                      "BATON_BUILD": str(BUILD)}).stdout
    report = json.loads((tmp_path / "report.json").read_text())
    ours = [row for row in report["rows"] if row["system"] == "Baton shm"]
    assert [row["checked"] == row["entries"] > 0 for row in ours] == [True, True]
    verdicts = [verdict["verdict"] for verdict in report["verdicts"]]
    assert verdicts == ["not run", "MISSED", *30 * ["not run"]]
    assert "not with the default retain, timeout (from different runs)" in output
    assert "| Baton shm | single |" in (tmp_path / "report.md").read_text()
