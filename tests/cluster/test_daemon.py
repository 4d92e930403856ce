"""The batond process: its command line, folders, signals and log."""

import fcntl
import json
import os
import re
import shutil
import signal
import socket
import stat
from pathlib import Path
from typing import Callable

import pytest

from disks import wait_verified
from programs import BATOND, run
from scratch import Cluster
from workload import audit, fill

MakeCluster = Callable[..., Cluster]


def refusal(cluster: Cluster, *arguments: object, status: int) -> str:
    return str(run(BATOND, "-c", cluster.hosts_file, *arguments, status=status).stderr)


def test_help_and_version() -> None:
    assert run(BATOND, "--help").stdout.startswith("Usage: batond [-c FILE]")
    assert re.fullmatch(r"batond \d+\.\d+\.\d+\n", run(BATOND, "--version").stdout)


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["--frobnicate"], "unknown option --frobnicate"),
        (["--ind", "1", "--check"], "unknown option --ind"),
        (["--che"], "unknown option --che"),
        (["-xh"], "unknown option -x"),
        (["--index"], "--index needs a value"),
        (["--index", "-1"], "from 0 to 14, not '-1'"),
        (["--index", "1x"], "from 0 to 14, not '1x'"),
        (["--index", "3"], "has no member 3"),
        (["--index", "3", "--check"], "has no member 3"),
        (["--json"], "--json goes with --check"),
        (["hosts.conf"], "unexpected argument 'hosts.conf'"),
        ([], "--index"),
    ],
)
def test_bad_usage_touches_nothing(
    make_cluster: MakeCluster, arguments: list[str], message: str
) -> None:
    cluster = make_cluster(start=False)
    assert message in refusal(cluster, *arguments, status=2)
    assert not cluster.data_dir.exists()


def test_a_wrong_hosts_file_is_named_by_line(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(1, start=False, durability="forever")
    line = cluster.hosts_file.read_text().splitlines().index("durability = forever") + 1
    assert f"hosts.conf, line {line}:" in refusal(cluster, status=2)


def test_check_reports_what_it_understood(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(2, start=False, heartbeat="1.5 ms", ring_size="4096KiB")
    command = [BATOND, "-c", cluster.hosts_file, "--check", "--json"]
    ambiguous = run(*command)
    report = json.loads(ambiguous.stdout)
    assert report["index"] is None and "--index" in ambiguous.stderr
    assert report["members"] == [
        {"index": member.index, "address": "127.0.0.1", "port": member.port}
        for member in cluster.members
    ]
    expected = {"fabric": "shm", "heartbeat": "1500us", "ring_size": "4MiB", "poll": "adaptive"}
    assert expected.items() <= report["settings"].items()
    assert json.loads(run(*command, "--index", 1).stdout) == {**report, "index": 1}
    assert not cluster.data_dir.exists()


def test_checked_text_is_an_equal_hosts_file_on_any_host(tmp_path: Path) -> None:
    original, spelled_out = tmp_path / "a.conf", tmp_path / "b.conf"
    original.write_text("192.0.2.1\n4 = [2001:db8::1]:7000\n[verbs]\ngid_index = 3\n"
                        "pkey = 32769\nservice_level = 0\ntraffic_class = 106\n")
    spelled_out.write_text(run(BATOND, "-c", original, "--check").stdout)
    a, b = (run(BATOND, "-c", path, "--check", "--json") for path in (original, spelled_out))
    assert a.stdout == b.stdout
    expected = {"pkey": "0x8001", "service_level": 0, "traffic_class": 106}
    assert expected.items() <= json.loads(a.stdout)["settings"]["verbs"].items()
    assert json.loads(a.stdout)["index"] is None and "192.0.2.1" in a.stderr


def test_a_second_daemon_is_refused(make_cluster: MakeCluster, tmp_path: Path) -> None:
    cluster = make_cluster(1)
    first = cluster.members[0]
    assert cluster.append("a") == [1]
    holder = f"is in use by another batond (pid {first.pid})"
    assert f"{first.data_dir} {holder}" in refusal(cluster, status=1)

    other = tmp_path / "other.conf"
    other.write_text(cluster.hosts_file.read_text().replace(str(cluster.data_dir), str(tmp_path)))
    assert f"{first.runtime_dir} {holder}" in run(BATOND, "-c", other, status=1).stderr
    assert cluster.append("b") == [2]


def test_the_logs_list_of_members_overrides_the_file(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(3)
    cluster.append("a")
    cluster.stop()
    lines = cluster.hosts_file.read_text().splitlines()
    others = [f":{member.port}" for member in cluster.members[1:]]
    first = cluster.members[0]
    first.hosts_file = cluster.hosts_file.with_name("alone.conf")
    kept = [line for line in lines if not line.endswith(tuple(others))]
    first.hosts_file.write_text("\n".join(kept))
    first.start()
    first.wait_log(f"still waiting for member 2 (127.0.0.1, port {cluster.members[2].port})")
    assert cluster.status(node=0)["leader"] is None
    cluster.start()
    assert cluster.append("b", node=0) == [2]
    assert cluster.read() == ["a", "b"]


def test_a_closed_terminal_does_not_end_the_daemon(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(1)
    cluster.members[0].signal(signal.SIGHUP)
    assert cluster.append("a") == [1]


def test_a_taken_port_is_named(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(1, start=False)
    port = cluster.members[0].port
    with socket.create_server(("127.0.0.1", port)):
        assert f"127.0.0.1:{port}: Address already in use" in refusal(cluster, status=1)


def test_an_unsafe_folder_is_refused(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(1, start=False)
    cluster.runtime_dir.chmod(0o777)
    assert "any user could replace" in refusal(cluster, status=1)
    assert not list(cluster.runtime_dir.iterdir())


def test_all_it_makes_is_private(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(1, start=False)
    cluster.members[0].start(umask=0)
    cluster.wait_settled()
    wait_verified(cluster)  # by then it has made all its files
    made = [*cluster.data_dir.rglob("*"), *cluster.runtime_dir.rglob("*")]
    assert {"lock", "ring", "socket"} <= {path.name for path in made}
    assert not [path for path in made if stat.S_IMODE(path.stat().st_mode) & 0o077]


def test_one_long_path_may_serve_as_both_folders(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(2, start=False)
    cluster.data_dir = cluster.runtime_dir = cluster.runtime_dir / ("long" * 40)
    cluster.configure()
    cluster.start()
    assert cluster.append("a") == [1]


@pytest.mark.threads
def test_a_clean_stop_keeps_the_log_and_needs_no_ring(cluster: Cluster) -> None:
    loads = [fill(cluster, "before", 1000, 100)]
    cluster.members[0].signal(signal.SIGINT)
    assert cluster.members[0].wait_exit() == 0
    cluster.stop()
    for member in cluster.members:
        left = sorted(path.name for path in member.runtime_dir.iterdir())
        assert left == ["client-key", "last-run", "lock"]
        assert member.log().endswith("stopped cleanly\n")
    cluster.start()
    loads.append(fill(cluster, "after", 10, 100))
    audit(cluster, loads)


def test_a_second_signal_exits_at_once_and_keeps_the_ring(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(1)
    member = cluster.members[0]
    cluster.append("a")
    member.freeze()
    member.signal(signal.SIGTERM)
    member.signal(signal.SIGINT)
    member.thaw()
    assert member.wait_exit() == 1
    assert (member.runtime_dir / "ring").exists()
    cluster.start()
    assert cluster.read() == ["a"]


def test_a_failed_disk_ends_the_member_and_keeps_its_ring(cluster: Cluster) -> None:
    leader = cluster.wait_leader()
    member = cluster.followers()[0]
    wait_verified(cluster)
    shutil.rmtree(member.data_dir)
    # A segment is ended by the first copy after it is full, and one copy may take a whole ring.
    # So this is more than a segment and two rings, and the next segment cannot be made.
    fill(cluster, "a", 28_000, 4000, node=leader)
    assert member.wait_exit() == 1
    assert "failed: " in member.log().splitlines()[-1]
    assert (member.runtime_dir / "ring").exists()
    assert not (member.runtime_dir / "socket").exists()
    assert cluster.append("b") == [28_001]


def test_a_new_ring_size_waits_for_a_clean_stop(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(ring_size="2MiB")
    member = cluster.members[0]
    ring = member.runtime_dir / "ring"
    small = ring.stat().st_size
    loads = [fill(cluster, "a", 1500, 4000)]
    member.kill()
    cluster.configure(ring_size="5MiB")
    cluster.start()
    member.wait_log("takes effect after a clean stop")
    assert ring.stat().st_size == small

    member.stop()
    cluster.start()
    assert ring.stat().st_size == small + (2 << 20)
    for leader in (0, 1):
        cluster.baton("transfer", leader)
        loads.append(fill(cluster, f"under{leader}", 4000, 4000))
    audit(cluster, loads)


def test_each_event_is_one_timestamped_line(cluster: Cluster) -> None:
    cluster.stop()
    for member in cluster.members:
        for line in member.log().splitlines():
            assert re.fullmatch(rf"\d{{4}}-\d\d-\d\dT[\d:.]{{15}}Z \[{member.index}\] \S.*", line)


@pytest.mark.parametrize("reader", ["stalled", "gone"])
def test_a_log_that_nobody_reads_holds_up_nothing(make_cluster: MakeCluster, reader: str) -> None:
    cluster = make_cluster(2, start=False)
    member = cluster.members[0]
    read_end, write_end = os.pipe()
    with open(read_end, "rb") as unread, open(write_end, "wb", buffering=0) as pipe:
        pipe.write(bytes(fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)))
        if reader == "gone":
            unread.close()
        member.start(stderr=pipe)
        cluster.start()
        assert cluster.append("a", node=0) == [1]
        member.signal(signal.SIGTERM)
        assert member.wait_exit() == 0
