"""The shared library, used by C programs that are built as an application would be."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from applications import LIBRARIES, compile_program, environment, manual_examples
from programs import PATIENCE, ROOT, run, tethered
from scratch import Cluster


@pytest.fixture(scope="module")
def user(tmp_path_factory: pytest.TempPathFactory) -> Path:
    source = Path(__file__).with_name("library_user.c")
    return compile_program(source, tmp_path_factory.mktemp("user"))


def symbols(which: str) -> set[str]:
    lines = run("nm", "--dynamic", which, LIBRARIES / "libbaton.so").stdout.splitlines()
    return {line.split()[-1].split("@")[0] for line in lines if line.split()[-2] != "A"}


def test_it_exports_exactly_what_the_header_declares() -> None:
    header = (ROOT / "include" / "baton.h").read_text()
    declared = set(re.findall(r"^BATON_API [^(]*\b(baton_\w+)\(", header, re.MULTILINE))
    assert "baton_open" in declared
    assert symbols("--defined-only") == declared


def test_it_cannot_exit_print_or_take_over_signals() -> None:
    imported = symbols("--undefined-only")
    assert "mmap" in imported
    assert not imported & {"exit", "_exit", "stdout", "stderr", "printf", "puts", "perror",
                           "__printf_chk", "putchar", "syslog", "err", "errx", "warn", "warnx",
                           "signal", "__sysv_signal", "sigaction", "raise", "kill", "alarm",
                           "fork", "abort", "__assert_fail"}


def test_the_examples_in_the_manual_work(cluster: Cluster, tmp_path: Path) -> None:
    outputs = [run(program, env=environment(cluster)).stdout
               for program in manual_examples("library.md", tmp_path)]
    assert outputs == ["1: hello\n", "all committed\n", "took over at entry 10001\n"]
    assert cluster.read() == ["hello"] + ["tick"] * 10000 + ["mine"]


@pytest.mark.parametrize("trial", ["sizes", "cluster-calls", "reopening"])
def test_a_program_that_checks_itself(cluster: Cluster, user: Path, trial: str) -> None:
    result = run(user, trial, env=environment(cluster))
    assert result.stdout + result.stderr == ""


def test_only_a_leaders_fence_lets_an_append_in(make_cluster, user: Path) -> None:
    cluster = make_cluster(timeout="30s")
    cluster.transfer(0)
    cluster.members[2].stop()
    cluster.wait_settled()
    run(user, "fences", env=environment(cluster))
    assert cluster.read() == ["a", "a"]


def test_each_thread_is_a_producer_with_its_own_order(cluster: Cluster, user: Path) -> None:
    run(user, "threads", env=environment(cluster))
    by_producer = defaultdict(list)
    for entry in map(json.loads, cluster.read("--json")):
        by_producer[entry["producer"]].append((entry["sequence"], entry["data"]))
    assert list(by_producer.values()) == [[(i, str(i)) for i in range(1, 501)]] * 4


def test_a_follower_in_an_event_loop_outlives_leaders(cluster: Cluster, user: Path) -> None:
    output = cluster.folder / "followed"
    with output.open("w") as sink:
        follower = subprocess.Popen(
            tethered([user, "following"]), stdout=sink, env=environment(cluster)
        )
    expected = []

    def append_and_see(text: str) -> None:
        expected.extend(f"{index} {text}" for index in cluster.append(text, text))
        cluster.wait(lambda: output.read_text().splitlines() == expected, "the follower")

    try:
        append_and_see("at first")
        killed = cluster.members[cluster.wait_leader()]
        killed.kill()
        append_and_see("after a kill")
        killed.start()
        cluster.members[cluster.wait_settled()].freeze()
        cluster.wait_leader()
        append_and_see("after a freeze")
        cluster.append("")
        assert follower.wait(PATIENCE) == 0
    finally:
        follower.kill()
        follower.wait()
