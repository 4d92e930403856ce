"""A reader that resumes after a recovery, a restore or a fresh start goes on, or is told."""

import json
import os
import signal
import subprocess
import sys

import pytest

from backups import LONG, back_up, recover, wipe
from disks import lose_power
from programs import BUILD, PATIENCE, ROOT, tethered
from resp import Client, client_port, is_error
from test_redis_clients import needs_redis_py, running
from test_redis_log import add

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
WAYS = [[], ["--network"], ["--stale"], ["--network", "--stale"]]
REPLACED = "REPLACED log replaced"


def positions(cluster):
    return [json.loads(line)["position"] for line in cluster.read("--json")]


def back_up_and_go_on(cluster):
    """The backup has a and b, and the log also c and d."""
    cluster.append("a", "b")
    back_up(cluster, cluster.folder / "backup")
    cluster.append("c", "d")
    cluster.wait_commit(4)


def restore(cluster):
    wipe(*cluster.members)
    cluster.baton("restore", cluster.folder / "backup")
    recover(cluster)


def start_afresh(cluster):
    lose_power(*cluster.members)
    wipe(*cluster.members)
    cluster.start()


def follow(cluster, lines, *options):
    """Readers of every kind, which have each printed `lines`."""
    readers = [cluster.spawn(LONG, "read", "--follow", *options, *way, **PIPES) for way in WAYS]
    for reader in readers:
        assert [reader.stdout.readline() for _ in lines] == [f"{line}\n" for line in lines]
    return readers


def expect_replaced(readers):
    for reader in readers:
        output, errors = reader.communicate(timeout=PATIENCE)
        assert (reader.returncode, output) == (1, "") and "log replaced" in errors, reader.args


def expect_refused(cluster, position):
    expect_replaced([cluster.spawn(LONG, "read", "--after", position, *way, *waiting, **PIPES)
                     for way in WAYS for waiting in ([], ["--follow"])])


@pytest.mark.parametrize("replace", [restore, start_afresh])
@pytest.mark.parametrize("newer", [0, 5])
def test_a_follower_stops_if_its_entry_is_lost(cluster, replace, newer):
    back_up_and_go_on(cluster)
    readers = follow(cluster, "abcd")
    replace(cluster)
    if newer:
        cluster.append(*["new"] * newer)
    expect_replaced(readers)


def test_a_follower_goes_on_if_its_entry_survives(cluster):
    cluster.append("a", "b")
    back_up(cluster, cluster.folder / "backup")
    readers = follow(cluster, "ab", "--count", 4)
    for entry in "cd":
        restore(cluster)
        cluster.append(entry)
        assert [reader.stdout.readline() for reader in readers] == [f"{entry}\n"] * len(WAYS)
        back_up(cluster, cluster.folder / "backup")
    assert [reader.wait(PATIENCE) for reader in readers] == [0] * len(WAYS)


def test_a_position_holds_only_while_its_entry_does(cluster):
    back_up_and_go_on(cluster)
    _, b, c, d = positions(cluster)
    assert cluster.read("--after", c) == ["d"] and cluster.read("--after", d) == []
    restore(cluster)
    for newer in ([], ["x", "y"], ["x", "y", "z"]):
        for entry in newer[len(cluster.read()) - 2:]:
            cluster.append(entry)
        cluster.wait_commit(2 + len(newer))
        expect_refused(cluster, d)
        assert [cluster.read("--after", b, *way) for way in WAYS] == [newer] * len(WAYS)
    after_restore = positions(cluster)
    assert after_restore[1] == b and cluster.read("--after", after_restore[3]) == ["z"]
    cluster.baton(LONG, "trim", 5)
    assert cluster.read("--after", after_restore[3]) == ["z"]
    assert "oldest kept is 5" in cluster.baton("read", "--after", b, status=1).stderr
    start_afresh(cluster)
    cluster.append(*"abcdef")
    cluster.wait_commit(6)
    expect_refused(cluster, b)


def test_a_bad_position_is_a_usage_error(make_cluster):
    cluster = make_cluster(1)
    cluster.append("a")
    (good,) = positions(cluster)
    for bad in ("1", "1-0", good[:-1], ""):
        assert "is not a position" in cluster.baton("read", "--after", bad, status=2).stderr
    assert "not both" in cluster.baton("read", "--after", good, "--from", 1, status=2).stderr


def test_a_member_that_only_lags_gives_no_error(cluster):
    cluster.append("a")
    cluster.wait_commit(1)
    laggard = cluster.followers()[0]
    laggard.stop()
    cluster.append("b", "c")
    _, b, _ = positions(cluster)
    cluster.stop()
    laggard.start()
    cluster.wait_status(laggard.index)
    assert cluster.read("--stale", "--after", b, node=laggard.index) == []
    readers = [cluster.spawn(LONG, "--node", laggard.index, "read", "--follow", "--count", 1,
                             "--after", b, *way, **PIPES) for way in WAYS]
    cluster.start()
    assert [reader.communicate(timeout=PATIENCE) for reader in readers] == [("c\n", "")] * len(WAYS)


def test_an_id_beyond_the_end_of_a_new_cluster_is_refused(make_cluster):
    cluster = make_cluster(1)
    client = Client(cluster.members[0])
    assert client.pipeline([add("a"), add("b")]) == ["1-0", "2-0"]
    first = client("BATON.CLUSTERID")
    start_afresh(cluster)
    client = Client(cluster.members[0])
    assert is_error(client("XREAD", "BLOCK", 0, "STREAMS", "log", "2-0"), REPLACED)
    assert client("XRANGE", "log", "2-0", "+") == []
    assert len(first) == 16 and client("BATON.CLUSTERID") != first


@needs_redis_py
@pytest.mark.parametrize("replace", [start_afresh])
def test_the_example_consumer_stops_at_a_replaced_log(cluster, tmp_path, replace):
    back_up_and_go_on(cluster)
    command = [sys.executable, ROOT / "examples" / "consumer.py",
               *(f"127.0.0.1:{client_port(member)}" for member in cluster.members)]
    printed, errors = tmp_path / "entries", tmp_path / "errors"
    with errors.open("w") as file, running(command, printed, stderr=file) as consumer:
        cluster.wait(lambda: "4-0 d\n" in printed.read_text(), "it to print all")
        consumer.send_signal(signal.SIGSTOP)
        replace(cluster)
        cluster.append(*["new"] * 6)
        consumer.send_signal(signal.SIGCONT)
        assert consumer.wait(PATIENCE) == 1
    assert REPLACED in errors.read_text() and "new" not in printed.read_text()


@pytest.mark.parametrize("replace", [restore, start_afresh])
def test_the_example_store_does_not_answer_from_a_replaced_log(make_cluster, replace):
    cluster = make_cluster(1)
    back_up_and_go_on(cluster)
    environment = {**os.environ, "BATON_HOSTS": str(cluster.hosts_file)}
    with subprocess.Popen(tethered([BUILD / "examples" / "kv"]), env=environment,
                          stdin=subprocess.PIPE, **PIPES) as store:
        print("set colour red", file=store.stdin, flush=True)
        assert store.stdout.readline() == "red\n"
        replace(cluster)
        cluster.append(*["set colour blue"] * 5)
        output, errors = store.communicate("get colour\n", timeout=PATIENCE)
    assert (store.returncode, output) == (1, "") and "log replaced" in errors
