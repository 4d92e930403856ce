"""What readers make of field lists, of a member without a quorum, and of a recovery."""

import json
import os
import struct
import subprocess

from disks import lose_power
from programs import BUILD, PATIENCE, tethered
from raw_session import APPEND, request, session_with

LONG = f"--timeout={PATIENCE:g}s"
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
REQUEST_FIELDS = 1 << 4


def test_a_field_list_is_shown_by_name(make_cluster):
    cluster = make_cluster(1)
    strings = [b"colour", b"red", b"", b"\xff"]
    fields = b"".join(struct.pack("<I", len(string)) + string for string in strings)
    with session_with(cluster.members[0]) as session:
        for payload in (fields, b"torn"):
            padding = bytes(-len(payload) % 8)
            session.publish(request(APPEND, len(payload), REQUEST_FIELDS) + payload + padding)
        cluster.wait(lambda: session.statuses() == [0, 0], "both to be appended")
    assert cluster.baton("read", text=False).stdout == b"colour=red =\xff\ntorn\n"
    whole, torn = map(json.loads, cluster.read("--json"))
    assert whole["fields"] == [{"name": "colour", "value": "red"},
                               {"name": "", "value_base64": "/w=="}]
    assert "data" not in whole and torn["data"] == "torn"


def test_only_a_stale_follower_outlasts_the_quorum(cluster):
    cluster.append("a")
    survivor = cluster.followers()[0]
    words = ["read", "--follow", "--count", 2, "--node", survivor.index, "--timeout", "2s"]
    stale, fresh = cluster.spawn(*words, "--stale", **PIPES), cluster.spawn(*words, **PIPES)
    assert stale.stdout.readline() == fresh.stdout.readline() == "a\n"
    others = [member for member in cluster.members if member is not survivor]
    for member in others:
        member.freeze()
    assert "no leader" in fresh.communicate(timeout=PATIENCE)[1] and fresh.returncode == 1
    for member in others:
        member.thaw()
    cluster.append("b")
    assert stale.communicate(timeout=PATIENCE) == ("b\n", "")


def lose_power_and_recover(cluster):
    lose_power(*cluster.members)
    cluster.members[0].start()
    cluster.wait(lambda: "recover" in (cluster.status() or {}).get("trouble", ""), "it to wait")
    cluster.baton(LONG, "recover", "--yes")


def test_a_waiting_follower_learns_of_a_recovery_with_no_new_entry(make_cluster):
    cluster = make_cluster(1)
    cluster.baton(LONG, "append", "--sync", "a")
    reader = cluster.spawn(LONG, "read", "--follow", **PIPES)
    assert reader.stdout.readline() == "a\n"
    lose_power_and_recover(cluster)
    assert "log replaced" in reader.communicate(timeout=PATIENCE)[1]


def test_the_example_store_does_not_answer_from_a_replaced_log(make_cluster):
    cluster = make_cluster(1)
    environment = {**os.environ, "BATON_HOSTS": str(cluster.hosts_file)}
    with subprocess.Popen(tethered([BUILD / "examples" / "kv"]), env=environment,
                          stdin=subprocess.PIPE, **PIPES) as store:
        print("set colour red", file=store.stdin, flush=True)
        assert store.stdout.readline() == "red\n"
        lose_power_and_recover(cluster)
        output, errors = store.communicate("get colour\n", timeout=PATIENCE)
    assert (store.returncode, output) == (1, "") and "log replaced" in errors
