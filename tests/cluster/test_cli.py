"""Every command and option of `baton`, as a user types them."""

import base64
import fcntl
import json
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Callable

import pytest

from programs import BATON, BATOND, BUILD, PATIENCE, ROOT, run
from scratch import Cluster

MakeCluster = Callable[..., Cluster]

COMMANDS = ["status", "append", "read", "transfer", "trim", "verify", "backup", "restore",
            "recover", "local", "bench", "lead", "doctor", "failover-test", "member",
            "kv", "lock", "holder", "machine", "user", "secret"]
MIB = 1 << 20
LONG = f"--timeout={PATIENCE:g}s"


def objects(output: str) -> list[Any]:
    return [json.loads(line) for line in output.split("\n")[:-1]]


class Background:
    """A running `baton` whose input is a pipe, and whose output can be awaited."""

    def __init__(self, cluster: Cluster, *arguments: object) -> None:
        self._cluster = cluster
        self._output = cluster.folder / "background.out"
        self._errors = cluster.folder / "background.err"
        with self._output.open("w") as output, self._errors.open("w") as errors:
            self.process = cluster.spawn(
                *arguments, stdin=subprocess.PIPE, stdout=output, stderr=errors, bufsize=0
            )

    def type(self, text: str) -> None:
        self.process.stdin.write(text.encode())

    def output(self) -> str:
        return self._output.read_text()

    def wait_output(self, text: str) -> None:
        self._cluster.wait(lambda: text in self.output(), f"baton to print {text!r}")

    def finish(self, status: int) -> str:
        """Gives its standard error."""
        self.process.stdin.close()
        assert self.process.wait(2 * PATIENCE) == status, self._errors.read_text()
        return self._errors.read_text()


def lose_majority(cluster: Cluster) -> None:
    """Leaves one member, which knows that it has no leader."""
    survivor = cluster.followers()[0]
    for member in cluster.members:
        if member is not survivor:
            member.kill()
    cluster.wait(lambda: (cluster.status() or {}).get("trouble"), "the survivor to notice")


# Usage


def test_help_and_version() -> None:
    assert re.fullmatch(r"baton \d+\.\d+\.\d+\n", run(BATON, "--version").stdout)
    assert re.findall(r"^  ([a-z][a-z-]*) ", run(BATON, "-h").stdout, re.MULTILINE) == COMMANDS
    assert "Usage" in run(BATON, status=2).stderr
    manual = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    for command in COMMANDS:
        text = run(BATON, command, "--help").stdout
        assert text.startswith(f"Usage: baton {command} ")
        assert all(flag in manual for flag in re.findall(r"--[a-z]+", text))


@pytest.mark.parametrize("words, complaint", [
    ("dance", "no command dance"),
    ("status --follow", "no option --follow"),
    ("read --fol", "no option --fol"),
    ("status now", "too many: now"),
    ("status --wait=1", "no value goes with --wait"),
    ("read --from", "must follow --from"),
    ("read --from 0", "--from must be"),
    ("read --count -1", "--count must be"),
    ("read --count 99999999999999999999", "--count must be"),
    ("append --if-epoch 0 a", "--if-epoch must be"),
    ("append --if-last x a", "--if-last must be"),
    ("lead", "missing: -- CMD"),
    ("lead -- no-such-program", "no such program"),
    ("lead --grace soon -- true", "--grace"),
    ("--node 7 lead -- true", "no member 7"),
    ("--timeout soon status", "--timeout"),
    ("--timeout 0s status", "--timeout"),
    ("--node 7 status", "no member 7"),
    ("--node 7 local up", "no member 7"),
    ("transfer", "missing: N"),
    ("transfer 15", "from 0 to 14"),
    ("trim 1x", "whole number"),
    ("local sideways", "up or down"),
    ("bench --depth 0", "--depth"),
    ("bench --size 2MiB", "--size"),
    ("bench --seconds nan", "--seconds"),
    ("status -c /dev/null/hosts.conf", "/dev/null/hosts.conf"),
])
def test_bad_usage(make_cluster: MakeCluster, words: str, complaint: str) -> None:
    result = make_cluster(start=False).baton(*words.split(), status=2)
    assert complaint in result.stderr and result.stdout == ""


@pytest.mark.parametrize("words", [
    "status", "append a", "read", "transfer 1", "trim 1", "verify", "recover --yes", "bench"
])
def test_with_no_daemon_it_says_what_it_tried(make_cluster: MakeCluster, words: str) -> None:
    cluster = make_cluster(start=False)
    errors = cluster.baton(*words.split(), status=1).stderr
    assert all(f"{member.runtime_dir}/socket" in errors for member in cluster.members)
    assert "baton local up" in errors


def test_a_frozen_daemon_is_not_taken_for_a_stopped_one(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(1)
    cluster.members[0].freeze()
    errors = cluster.baton("--timeout=100ms", "status", status=1).stderr
    assert "is running" in errors and "Start this host's members" not in errors


def test_nor_is_one_of_an_earlier_release(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(1, start=False)
    folder = cluster.members[0].runtime_dir
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "socket"))
        listener.listen()
        listener.settimeout(PATIENCE)

        def greet() -> None:
            with listener.accept()[0] as session:
                session.sendall(b"BTNS" + struct.pack("<III", 1, 0, 0))

        with ThreadPoolExecutor() as pool:
            pool.submit(greet)
            errors = cluster.baton("status", status=1).stderr
    assert "different releases" in errors and "Start this host's members" not in errors


def test_the_example_in_the_manual_works(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(start=False)
    script = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/start/tour.md").read_text(), re.DOTALL)
    environment = {**os.environ, "BATON_HOSTS": str(cluster.hosts_file)}
    environment["PATH"] = f"{BUILD}:{environment['PATH']}"
    output = run("sh", "-ec", "".join(script), env=environment).stdout
    assert "\n1\n2\n3\n4\n5\ntwo\n3\n{" in output


# status


def test_status(cluster: Cluster) -> None:
    leader = cluster.wait_leader()
    cluster.append("a", "b")
    cluster.wait_commit(2)
    status = cluster.baton_json("status", "--node", leader)
    assert status["leader"] == status["node"] == leader and "trouble" not in status
    assert (status["commit"], status["fabric"], status["durability"]) == (2, "shm", "memory")
    assert [(row["index"], row["address"], row["port"], row["role"], row["writer"])
            for row in status["members"]] == [
        (m.index, "127.0.0.1", m.port, "leader" if m.index == leader else "follower", leader)
        for m in cluster.members
    ]
    table = cluster.baton("status").stdout
    assert table.startswith(f"leader {leader}, epoch {status['epoch']}, commit 2")
    port = cluster.members[leader].port
    assert re.search(rf"^{leader} +127.0.0.1:{port} +leader +2 +{leader} +0$", table, re.MULTILINE)


def test_status_waits_for_daemons_that_have_not_started(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(start=False)
    waiting = Background(cluster, "--json", LONG, "status", "--wait")
    cluster.baton("status", "--wait", "--timeout", "100ms", status=1)
    cluster.start()
    waiting.finish(0)
    assert json.loads(waiting.output())["leader"] is not None


def test_status_watches_a_handover(cluster: Cluster) -> None:
    successor = cluster.followers()[0].index
    watching = Background(cluster, "status", "--watch")
    watching.wait_output(f"leader {cluster.wait_leader()},")
    cluster.baton("transfer", successor)
    watching.wait_output(f"leader {successor},")


def test_without_a_majority(cluster: Cluster) -> None:
    cluster.append("kept")
    cluster.wait_commit(1)
    following = Background(cluster, "read", "--follow", "--timeout", "2s")
    following.wait_output("kept\n")
    lose_majority(cluster)

    status = cluster.baton_json("status")
    assert status["leader"] is None
    assert f"trouble: {status['trouble']}" in cluster.baton("status").stdout
    briefly = ["--timeout", "1s"]
    assert "no leader" in cluster.baton(*briefly, "status", "--wait", status=1).stderr
    assert "no leader" in cluster.baton(*briefly, "read", status=1).stderr
    assert "argument 1: not appended" in cluster.baton(*briefly, "append", "x", status=1).stderr
    assert cluster.read("--stale") == ["kept"]
    assert "no leader" in following.finish(1)

    cluster.start()
    assert cluster.read() == ["kept"]


# append and read


def test_arguments_and_files_keep_their_order(cluster: Cluster, tmp_path: Path) -> None:
    (tmp_path / "two").write_text("line\nline\n")
    result = cluster.baton(
        "append", "one", "--file", tmp_path / "two", "", "--sync", "--file=-", "--", "--json",
        input="from\ninput",
    )
    assert result.stdout == "1\n2\n3\n4\n5\n"
    assert [entry["data"] for entry in objects(cluster.baton("read", "--json").stdout)] == [
        "one", "line\nline\n", "", "from\ninput", "--json"
    ]
    epoch = cluster.baton_json("status")["epoch"]
    assert cluster.baton_json("append", "six") == {"index": 6, "epoch": epoch}


def test_any_bytes_come_back(cluster: Cluster) -> None:
    texts = [b"", b"a\0b\r", "é\u2028€".encode()]
    binaries = [b"\xff", b"\xc0\x80", b"\xed\xa0\x80", bytes(set(range(256)) - {10})]
    lines = b"\n".join(texts + binaries)
    cluster.baton("append", input=lines)
    assert cluster.baton("read", text=False).stdout == lines + b"\n"

    entries = objects(cluster.baton("read", "--json", encoding="utf-8").stdout)
    assert [entry["data"].encode() for entry in entries[:3]] == texts
    assert [base64.b64decode(entry["data_base64"]) for entry in entries[3:]] == binaries
    assert [(e["index"], e["sequence"], len(e)) for e in entries] == [
        (i, i, 6) for i in range(1, 8)
    ]
    (producer,) = {entry["producer"] for entry in entries}
    assert re.fullmatch("[0-9a-f]{16}", producer)


def test_many_lines_through_a_follower(cluster: Cluster) -> None:
    lines = [f"entry {i}" for i in range(50000)]
    follower = cluster.followers()[0].index
    assert cluster.append(*lines, node=follower) == list(range(1, 50001))
    assert cluster.read(node=follower) == lines


def test_slow_input_gets_each_index_at_once_even_after_a_failover(cluster: Cluster) -> None:
    appending = Background(cluster, LONG, "append")
    appending.type("a\nb")
    appending.wait_output("1\n")
    cluster.members[cluster.wait_leader()].kill()
    cluster.wait_leader()
    appending.type("c\n")
    appending.wait_output("1\n2\n")
    assert appending.finish(0) == ""
    assert cluster.read() == ["a", "bc"]


def test_oversized_lines_are_named_and_the_rest_go_on(cluster: Cluster) -> None:
    lines = ["a", "x" * (MIB + 1), "y" * MIB, "x" * (3 * MIB), "b", "x" * (2 * MIB)]
    result = cluster.baton("append", input="\n".join(lines), status=1)
    assert result.stdout == "1\n2\n3\n"
    assert re.findall(r"line (\d): not appended: .* 1048576", result.stderr) == ["2", "4", "6"]
    assert cluster.read() == ["a", "y" * MIB, "b"]


def test_bad_files_are_named_and_the_rest_go_on(cluster: Cluster, tmp_path: Path) -> None:
    (tmp_path / "huge").write_bytes(bytes(MIB + 1))
    bad = [tmp_path / "huge", tmp_path / "missing", tmp_path]
    result = cluster.baton("append", "a", *(f"--file={path}" for path in bad), "b", status=1)
    assert all(f"{path}: not appended" in result.stderr for path in bad)
    assert cluster.read() == ["a", "b"]


def test_an_unknown_outcome_names_its_lines_and_stops(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(1, timeout="20s")
    appending = Background(cluster, "--timeout", "2s", "append")
    appending.type("a\n")
    appending.wait_output("1\n")
    cluster.members[0].freeze()
    appending.type("b\nc\n")
    appending.process.wait(PATIENCE)
    errors = appending.finish(3)
    assert "lines 2 to 3: outcome unknown" in errors and "nothing after line 3" in errors


def test_lost_output_is_a_failure(cluster: Cluster) -> None:
    with open("/dev/full", "w") as full:
        for words in (["append", "a"], ["read"], ["read", "--follow"], ["status", "--watch"]):
            assert "standard output" in cluster.baton(*words, stdout=full, status=1).stderr


@pytest.mark.parametrize("words", ["read --follow", "status --watch"])
def test_an_idle_command_ends_when_its_pipe_closes(make_cluster: MakeCluster, words: str) -> None:
    cluster = make_cluster(1)
    cluster.append("a")
    process = cluster.spawn(LONG, *words.split(), stdout=subprocess.PIPE)
    assert process.stdout.readline()
    process.stdout.close()
    assert process.wait(PATIENCE) == -signal.SIGPIPE


@pytest.mark.parametrize("words", ["append", "append --file -"])
def test_closed_input_is_a_failure(make_cluster: MakeCluster, words: str) -> None:
    cluster = make_cluster(1)
    command = [BATON, "-c", cluster.hosts_file, *words.split()]
    assert "cannot read" in run("sh", "-c", 'exec "$@" <&-', "sh", *command, status=1).stderr
    assert cluster.read() == []


def test_ranges(cluster: Cluster) -> None:
    assert cluster.read() == cluster.read("--stale") == []
    cluster.append(*"abcde")
    assert cluster.read("--from", 4) == ["d", "e"]
    assert cluster.read("--from", 2, "--count", 2) == ["b", "c"]
    assert cluster.read("--count", 9) == list("abcde")
    assert cluster.read("--from", 6) == cluster.read("--count", 0) == []


@pytest.mark.parametrize("flags", [[], ["--stale"]])
def test_following(cluster: Cluster, flags: list[str]) -> None:
    cluster.append("a")
    following = Background(cluster, LONG, "read", "--follow", "--count", 3, *flags)
    following.wait_output("a\n")
    cluster.append("b")
    following.wait_output("a\nb\n")
    cluster.members[cluster.wait_leader()].stop()
    cluster.append("c", "d")
    following.finish(0)
    assert following.output() == "a\nb\nc\n"


# transfer, trim and bench


def test_transfer(cluster: Cluster) -> None:
    successor, other = cluster.followers()
    result = cluster.baton_json("transfer", successor.index)
    status = cluster.baton_json("status", "--node", successor.index)
    assert result == {"leader": successor.index, "epoch": status["epoch"]}
    assert status["leader"] == successor.index
    assert f"epoch {status['epoch']}" in cluster.baton("transfer", successor.index).stdout

    assert "no member 9" in cluster.baton("transfer", 9, status=2).stderr
    other.kill()
    assert f"member {other.index} is down" in cluster.baton(
        LONG, "transfer", other.index, status=1
    ).stderr


@pytest.mark.parametrize("command", ["transfer", "verify"])
def test_a_member_that_is_starting_is_waited_for(cluster: Cluster, command: str) -> None:
    late = cluster.followers()[0]
    late.stop()
    cluster.wait_leader()
    late.start()
    cluster.baton(LONG, command, *([late.index] if command == "transfer" else []))


def test_trim(cluster: Cluster) -> None:
    cluster.append(*"abcde")
    assert cluster.baton_json("trim", 3) == {"trimmed_before": 3}
    cluster.wait(lambda: cluster.baton_json("status")["oldest"] == 3, "the trim to act")
    assert cluster.read() == ["c", "d", "e"]
    assert "oldest kept is 3" in cluster.baton("read", "--from", 2, status=1).stderr
    assert "7 is outside the log" in cluster.baton("trim", 7, status=2).stderr
    assert cluster.append("f") == [6]


@pytest.mark.parametrize("size, depth", [(64, 1), (0, 4096), (300000, 16)])
def test_bench_counts_what_it_appends(cluster: Cluster, size: int, depth: int) -> None:
    result = cluster.baton_json(LONG, "bench", "--size", size, "--depth", depth, "--seconds", 0.05)
    assert result["seconds"] >= 0.05
    assert result["per_s"] == pytest.approx(result["entries"] / result["seconds"])
    assert 0 < result["p50_us"] <= result["p99_us"] <= result["p999_us"] <= result["max_us"]
    assert cluster.read("--from", result["entries"]) == ["x" * size]


def test_bench_for_a_person(cluster: Cluster) -> None:
    assert re.match(r"\d+ entries of 64 bytes", cluster.baton("bench", "--seconds", 0.01).stdout)


# local


def local(cluster: Cluster, *words: object) -> list[tuple[int, str]]:
    lines = objects(cluster.baton("--json", LONG, "local", *words).stdout)
    return [(line["index"], line["state"]) for line in lines]


def test_local_up_and_down(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(start=False)
    assert local(cluster, "down") == [(i, "not running") for i in range(3)]
    assert local(cluster, "up", "--node", 1) == [(1, "started")]
    assert local(cluster, "up") == [(0, "started"), (1, "already running"), (2, "started")]
    assert all((member.data_dir / "batond.log").exists() for member in cluster.members)
    assert cluster.append("kept") == [1]

    leader = cluster.baton_json("status")["leader"]
    order = sorted(range(3), key=lambda index: index == leader)
    assert local(cluster, "down") == [(i, "stopped") for i in order]
    cluster.baton("status", status=1)
    cluster.start()
    assert cluster.read() == ["kept"]


def test_local_down_stops_a_frozen_daemon_that_it_did_not_start(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(1)
    cluster.members[0].freeze()
    assert local(cluster, "down") == [(0, "stopped")]
    assert cluster.members[0].wait_exit() == 0


def test_local_down_finds_a_daemon_whose_socket_is_gone(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(1)
    shutil.rmtree(cluster.members[0].runtime_dir)
    assert local(cluster, "down") == [(0, "stopped")]
    assert cluster.members[0].wait_exit() == 0


def test_local_down_spares_a_process_that_took_an_old_pid(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(1, start=False)
    bystander = cluster.spawn("--timeout=600s", "status", "--wait")
    cluster.members[0].data_dir.mkdir(parents=True)
    with (cluster.members[0].data_dir / "lock").open("w") as lock:
        print(bystander.pid, file=lock, flush=True)
        assert local(cluster, "down") == [(0, "not running")]
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "is locked" in cluster.baton("local", "down", status=1).stderr
    assert bystander.poll() is None


def test_local_up_shows_why_a_daemon_exited(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(1, start=False)
    port = cluster.members[0].port
    with socket.create_server(("127.0.0.1", port)):
        errors = cluster.baton(LONG, "local", "up", status=1).stderr
    assert "exited with status 1" in errors and str(port) in errors


def test_local_finds_batond_on_the_path(make_cluster: MakeCluster, tmp_path: Path) -> None:
    cluster = make_cluster(1, start=False)
    command = [shutil.copy(BATON, tmp_path), "-c", cluster.hosts_file, LONG, "local", "up"]
    assert "cannot run batond" in run("env", f"PATH={tmp_path}", *command, status=1).stderr
    run("env", f"PATH={BATOND.parent}", *command)
    assert local(cluster, "down") == [(0, "stopped")]


def test_a_socket_path_may_be_longer_than_a_socket_address(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(1, start=False)
    cluster.runtime_dir /= "long" * 30
    cluster.configure()
    local(cluster, "up")
    assert cluster.append("a") == [1]
    assert local(cluster, "down") == [(0, "stopped")]
