"""`baton kv`, and appends that a lock's token fences."""

import base64
import contextlib
import random

from keys import LONG, Watch, kv, kv_error, kv_json, put, summary
from redis_log import add, fenced
from resp import Client, Error, is_error

MIB = 1 << 20
MAX_COMMAND = 3 * MIB // 2


def test_keys_are_put_read_and_deleted(cluster):
    assert "no such key" in kv_error(cluster, "get", "a/1")
    assert kv(cluster, "get", "", "--prefix") == ""
    first = put(cluster, "a/1", "one")
    assert kv_json(cluster, "put", "a/2", "twö") == [{"revision": first + 1}]
    kv(cluster, "put", "b", input=b"\xff\0\n")
    put(cluster, "a/1", "")
    assert kv(cluster, "get", "a/2") == "twö\n"
    assert kv(cluster, "get", "a/1") == "\n"
    assert kv(cluster, "get", "b", "--raw", text=False) == b"\xff\0\n"
    assert kv_json(cluster, "get", "b") == [{
        "key": "b", "value_base64": base64.b64encode(b"\xff\0\n").decode(),
        "created": first + 2, "modified": first + 2, "version": 1}]
    assert kv(cluster, "get", "a/", "--prefix", "--revision", first + 1) == "a/1\tone\na/2\ttwö\n"
    assert kv(cluster, "get", "", "--prefix", "--keys-only", "--count", 2) == "a/1\na/2\n"
    assert kv(cluster, "get", "a/2", "--end", "c", "--keys-only") == "a/2\nb\n"

    assert kv(cluster, "del", "a/") == "0\n"
    assert kv_json(cluster, "del", "a/", "--prefix") == [{"deleted": 2, "revision": first + 4}]
    assert kv(cluster, "watch", "a/1", "--revision", first, "--count", 3) == (
        f"{first}\tput\ta/1\tone\n{first + 3}\tput\ta/1\t\n{first + 4}\tdel\ta/1\n")
    kv(cluster, "compact", first + 4)
    for action in ("get", "watch"):
        assert f"kept is {first + 4}" in kv_error(cluster, action, "b", "--revision", first + 3)
    assert "future revision" in kv_error(cluster, "compact", first + 5)
    report = summary(cluster)
    assert (report["revision"], report["oldest"], report["keys"]) == (first + 4, first + 4, 1)
    assert "2.0 GiB" in kv(cluster, "status")
    assert cluster.append("the first entry") == [1]


def test_bad_usage_changes_nothing(make_cluster):
    cluster = make_cluster(1)
    for arguments, words in [
        ([], "needs an action"), (["set", "a"], "no action set"), (["get"], "takes KEY"),
        (["put", "a", "b", "c"], "takes KEY [VALUE]"), (["put", "", "b"], "cannot be empty"),
        (["del", "a", "--revision", 1], "no option --revision"), (["del", ""], "cannot be empty"),
        (["put", "a", "b", "--ttl", "9ms"], "from 10 ms"), (["compact", 0], "whole number"),
        (["put", "", "b", "--ttl", "60s"], "cannot be empty"), (["watch", ""], "cannot be empty"),
        (["del", "a", "--end", ""], "--end takes a key"),
        (["get", "a", "--raw", "--json"], "--raw"),
    ]:
        assert words in kv_error(cluster, *arguments, status=2)
    report = summary(cluster)
    assert (report["revision"], report["leases"]) == (1, 0)


def test_a_key_with_a_ttl_goes_by_itself(cluster, tmp_path):
    (lasting,) = kv_json(cluster, "put", "lasting", "1", "--ttl", "600s")
    first = put(cluster, "brief", "1", "--ttl", "400ms")
    events = Watch(cluster, tmp_path / "events", "brief", "--revision", first).events(2)
    assert events[1] == {"revision": first + 1, "event": "del", "key": "brief"}
    assert kv_json(cluster, "get", "lasting")[0]["lease"] == lasting["lease"]


def test_the_largest_command_gets_in_by_every_way(make_cluster):
    cluster = make_cluster(ring_size="2MiB")
    leader, follower = cluster.wait_leader(), cluster.followers()[0].index
    ways = [["--node", node, *how] for node in (leader, follower) for how in ([], ["--network"])]
    for seed, way in enumerate(ways):
        value = random.Random(seed).randbytes(MAX_COMMAND - 1)
        kv(cluster, *way, "put", "k", input=value)
        assert kv(cluster, *way, "get", "k", "--raw", text=False) == value
    assert base64.b64decode(kv_json(cluster, "get", "k")[0]["value_base64"]) == value
    for member in cluster.followers():
        member.stop()
    assert b"1.5 MiB" in kv_error(cluster, "put", "k", input=value + b"!")


def test_a_full_store_takes_only_what_frees_it(make_cluster):
    cluster = make_cluster(kv_limit="4MiB")
    value = "v" * MIB
    statuses = [cluster.baton(LONG, "kv", "put", f"k{i}", input=value, status=None).returncode
                for i in range(6)]
    assert statuses == sorted(statuses) and 3 <= statuses.count(0) <= 4
    assert "kv_limit" in kv_error(cluster, "put", "more", input=value)
    assert cluster.append("entries are not keys") == [1]
    (deletion,) = kv_json(cluster, "del", "k", "--prefix")
    assert deletion["deleted"] == statuses.count(0)
    if summary(cluster)["oldest"] < deletion["revision"]:
        kv(cluster, "compact", deletion["revision"])
    kv(cluster, "put", "more", input=value)


def test_without_a_majority_only_stale_reads_work(cluster):
    put(cluster, "a", "1")
    for member in cluster.followers():
        member.stop()
    assert kv(cluster, "get", "a", "--stale") == "1\n"
    assert cluster.baton("--timeout=200ms", "kv", "get", "a", status=1).stdout == ""
    result = cluster.baton("--timeout=200ms", "kv", "put", "a", "2", status=None)
    assert ("not done" if result.returncode == 1 else "outcome unknown") in result.stderr
    assert result.returncode in (1, 3)


def test_only_the_holders_token_lets_an_append_in(cluster):
    def append(token, *arguments, status=0):
        return cluster.baton("append", "--if-lock", f"a:b:{token}", *arguments, status=status)

    holder, waiter = (put(cluster, f"a:b/{name}", "") for name in "yx")
    assert append(holder, "1", "2").stdout == "1\n2\n"
    assert "lock not held" in append(waiter, "no", status=1).stderr
    kv(cluster, "del", "a:b/y")
    assert "lock not held" in append(holder, "--atomic", "no", "no", status=1).stderr
    assert append(waiter, "--atomic", "3", "4").stdout == "3\n4\n"
    for bad in ("a", ":1", "a:", "a:0", "a" * 1025 + ":1"):
        assert "--if-lock" in cluster.baton("append", "--if-lock", bad, "no", status=2).stderr
    assert cluster.read() == list("1234")


def test_a_redis_client_is_fenced_too(cluster):
    holder, waiter = (put(cluster, f"jobs/{name}", "") for name in "yx")
    refused = Error("NOTHOLDER not appended: the token does not hold the lock")
    with contextlib.closing(Client(cluster.followers()[0])) as client:
        assert client(*fenced("a", "IFLOCK", "jobs", holder, "IDMP", "p", "1")) == "1-0"
        assert client(*fenced("a", "IFLOCK", "jobs", holder, "IDMP", "p", "1")) == "1-0"
        assert client.pipeline([fenced("no", "IFLOCK", "jobs", waiter)] * 20) == [refused] * 20
        for token, result in ((waiter, refused), (holder, ["2-0", "3-0", "4-0"])):
            for command in (["MULTI"], add("b"), fenced("c", "IFLOCK", "jobs", token), add("d")):
                client(*command)
            assert client("EXEC") == result
        mixed = [fenced("no", "IFLOCK", "jobs", token) for token in (holder, waiter)]
        assert is_error(client.pipeline([["MULTI"], *mixed, ["EXEC"]])[-1], "EXECABORT")
        for name, token in (("jobs", 0), ("jobs", "x"), ("", 1), ("j" * 1025, 1)):
            assert is_error(client(*fenced("no", "IFLOCK", name, token)), "ERR IFLOCK takes")
        assert client(*fenced("e" * MIB, "IFLOCK", "jobs", holder)) == "5-0"
    assert cluster.read() == [*"abcd", "e" * MIB]
