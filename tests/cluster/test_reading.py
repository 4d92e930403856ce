"""What readers make of field lists, and of a member without a quorum."""

import json
import struct
import subprocess

from programs import PATIENCE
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
