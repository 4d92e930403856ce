"""Appends that meet a fault get in once, and conditions and batches hold, with real daemons."""

import contextlib
import json
import os
import shutil
import signal
import subprocess

import pytest

from programs import BUILD, PATIENCE, tethered
from workload import audit, under_load

LONG = f"--timeout={PATIENCE:g}s"
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}


def entries(cluster):
    return [json.loads(line) for line in cluster.read("--json")]


def answer(process, line):
    print(line, file=process.stdin, flush=True)
    return process.stdout.readline().strip()


def test_eight_producers_through_a_hundred_leader_kills(make_cluster):
    # Waiting for disks keeps appends in flight for long enough that kills meet them.
    cluster = make_cluster(ring_size="2MiB", durability="disk", poll="event", timeout="60s")
    with contextlib.ExitStack() as stack:
        loads = [
            stack.enter_context(under_load(cluster, f"p{i}", node, per_second=200, padding=20))
            for i, node in enumerate([None] * 5 + [0, 1, 2])
        ]
        epoch = 0
        for kill in range(100):
            # The other kills may come while the previous leader is still rejoining.
            if kill % 5 == 0:
                cluster.wait(lambda: settled_view(cluster), "a leader with sound followers")
            load = loads[kill % len(loads)]
            load.wait_progress(epoch + 1)
            epoch = load.outcomes[-1].epoch
            leader = cluster.members[epoch % 16]
            leader.kill()
            leader.start()
        for load in loads:
            load.wait_progress(epoch + 1)
    assert not [outcome for load in loads for outcome in load.failures()]
    audit(cluster, loads)

    written_in = [entry["epoch"] for entry in entries(cluster)]
    assert len(set(written_in)) > 100
    found_again = [o for load in loads for o in load.outcomes if o.epoch != written_in[o.at - 1]]
    assert found_again, "no kill fell between an entry's write and its answer"


def settled_view(cluster):
    view = cluster.status()
    if view and view["leader"] == view["node"]:
        if all(row["writer"] == view["leader"] for row in view["members"]):
            return view
    return None


@pytest.mark.parametrize("power_loss", [False, True], ids=["killed", "power loss"])
def test_a_retry_across_a_restart_of_every_member(make_cluster, power_loss):
    cluster = make_cluster(ring_size="2MiB", durability="disk", timeout="60s")
    leader = cluster.wait_leader()
    appending = cluster.spawn(LONG, "--json", "append", **PIPES)
    old_epoch = json.loads(answer(appending, "before"))["epoch"]

    # The entry gets into the log, but no follower says that it has synced it.
    for follower in cluster.followers():
        follower.freeze()
    print("doubtful", file=appending.stdin, flush=True)
    cluster.wait(lambda: (view := cluster.status(leader)) and view["members"][leader]["last"] == 2,
                 "the leader to take the entry")
    appending.send_signal(signal.SIGSTOP)
    for member in cluster.members:
        member.kill()
    cluster.start()
    assert cluster.read() == ["before", "doubtful"]
    if power_loss:
        for member in cluster.members:
            member.kill()
            shutil.rmtree(member.runtime_dir)
        cluster.start()

    appending.send_signal(signal.SIGCONT)
    receipt = json.loads(appending.stdout.readline())
    assert receipt["index"] == 2 and receipt["epoch"] > old_epoch
    assert json.loads(answer(appending, "after"))["index"] == 3
    assert cluster.read() == ["before", "doubtful", "after"]


@pytest.mark.parametrize("whole_host", [False, True], ids=["client", "client and its leader"])
def test_a_client_frozen_across_a_failover_is_fenced_off(cluster, whole_host):
    old = cluster.members[cluster.wait_leader()]
    epoch = cluster.status()["epoch"]
    fenced = cluster.spawn(LONG, "append", "--if-epoch", epoch, stderr=subprocess.PIPE, **PIPES)
    assert answer(fenced, "in time") == "1"

    fenced.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, fenced.pid, os.WSTOPPED | os.WNOWAIT)
    print("too late\nand this", file=fenced.stdin, flush=True)
    old.freeze() if whole_host else old.kill()
    cluster.wait_leader()
    cluster.append("successor")
    new_epoch = cluster.status()["epoch"]
    if whole_host:
        old.thaw()
    fenced.send_signal(signal.SIGCONT)

    output, errors = fenced.communicate(timeout=PATIENCE)
    assert (fenced.returncode, output) == (1, ""), errors
    assert f"line 2: wrong epoch: not appended, since the epoch is {new_epoch}" in errors
    assert "line 3: not appended" in errors
    assert cluster.read() == ["in time", "successor"]


def test_conditions_and_batches_on_the_command_line(make_cluster, tmp_path):
    cluster = make_cluster(1)
    epoch = cluster.status()["epoch"]

    def append(*words, **options):
        result = cluster.baton(LONG, "append", *words, **options)
        return result.stdout.split(), result.stderr

    assert append("--if-last", 0, "--if-epoch", epoch, "a", "b") == (["1", "2"], "")
    indexes, errors = append("--if-last", 1, "x", "y", status=1)
    assert not indexes and "ends at index 2" in errors and "argument 2: not appended" in errors
    assert append("--atomic", "--if-last", 2, input="c\n\nd") == (["3", "4", "5"], "")
    assert append("--atomic", input="") == ([], "")
    assert "wrong epoch" in append("--atomic", "--if-epoch", epoch + 1, "x", "y", status=1)[1]
    assert "nothing was appended" in append("--atomic", "x", "--file", tmp_path, status=1)[1]
    assert "at most 8192" in append("--atomic", input="x\n" * 8193, status=1)[1]
    assert "too large" in append("--atomic", input="x" * (1 << 20), status=1)[1]
    assert len(append("--atomic", input="e\n" * 8192)[0]) == 8192
    assert cluster.read() == ["a", "b", "c", "", "d"] + ["e"] * 8192
    assert cluster.read("--from", 4, "--count", 2) == ["", "d"]


def test_the_example_store_counts_exactly_through_failovers(cluster):
    command = tethered([BUILD / "examples" / "kv"])
    environment = {**os.environ, "BATON_HOSTS": str(cluster.hosts_file)}
    with contextlib.ExitStack() as stack:
        stores = [stack.enter_context(subprocess.Popen(command, env=environment, **PIPES))
                  for _ in range(2)]
        assert answer(stores[0], "get colour") == "(none)"
        assert answer(stores[1], "set colour sky blue") == "sky blue"
        assert answer(stores[0], "get colour") == "sky blue"
        assert answer(stores[0], "paint it").startswith("try:")
        assert answer(stores[0], "set big 9223372036854775807") == "9223372036854775807"
        for mistake in ("add colour 1", "add n one", "add big 1"):
            assert answer(stores[0], mistake).startswith("not added")
        assert answer(stores[1], "get colour") == "sky blue"

        sums = []
        for _ in range(3):
            leader = cluster.members[cluster.wait_settled()]
            for store in stores:
                store.stdin.write("add n 1\n" * 200)
            sums += [store.stdout.readline() for store in stores]
            leader.kill()
            sums += [store.stdout.readline() for store in stores for _ in range(199)]
            leader.start()
        assert sorted(map(int, sums)) == list(range(1, 1201))
        assert [answer(store, "get n") for store in stores] == ["1200", "1200"]
    assert [store.returncode for store in stores] == [0, 0]
