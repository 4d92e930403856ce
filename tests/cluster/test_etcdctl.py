"""Debian's etcdctl, unchanged, on Baton."""

import base64
import contextlib
import json
import re
import select
import signal
import subprocess

import pytest

from etcd_client import endpoint
from locks import queue_of, value_of, wait_gone, wait_queue
from monitoring import need_program
from programs import PATIENCE, run, tethered

FIRST_MEMBER_ID = 0xba7000
BUSY = 75


class Etcdctl:
    """Through a follower if there is one, unless `at` names members."""

    def __init__(self, cluster, cleanup):
        self.cluster, self._cleanup = cluster, cleanup
        self._usual = (cluster.followers() or cluster.members)[:1]

    def _command(self, at, arguments):
        return [need_program("etcdctl"), "--endpoints", ",".join(map(endpoint, at or self._usual)),
                f"--dial-timeout={PATIENCE}s", f"--command-timeout={PATIENCE}s", *arguments]

    def run(self, *arguments, at=None, **options):
        return run(*self._command(at, arguments), **options)

    def __call__(self, *arguments, **options):
        return self.run(*arguments, **options).stdout.splitlines()

    def json(self, *arguments, **options):
        return json.loads(self.run("-w", "json", *arguments, **options).stdout)

    def refusal(self, *arguments):
        result = self.run(*arguments, status=None)
        assert result.returncode != 0, result.stdout
        return result.stderr.splitlines()[-1]

    def spawn(self, *arguments):
        process = self._cleanup.enter_context(subprocess.Popen(
            tethered(self._command(None, arguments)), stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE, bufsize=0))
        self._cleanup.callback(process.kill)
        return process


def has_spoken(process, timeout=0):
    return bool(select.select([process.stdout], [], [], timeout)[0])


def next_lines(process, count):
    lines = []
    while len(lines) < count:
        assert has_spoken(process, PATIENCE), f"it has said only {lines}"
        lines.append(process.stdout.readline().decode().rstrip("\n"))
    return lines


def interrupt(process):
    """etcdctl prints that it holds a lock, or leads, after it has begun to catch the signal."""
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) == 0


@pytest.fixture
def etcdctl(cluster):
    with contextlib.ExitStack() as cleanup:
        yield Etcdctl(cluster, cleanup)


def test_put_get_del_and_compaction(etcdctl):
    assert etcdctl("put", "a/1", "one") == ["OK"]
    assert etcdctl("put", "a/1", "uno", "--prev-kv") == ["OK", "a/1", "one"]
    assert etcdctl("put", "a/2", input="two") == ["OK"]
    assert etcdctl("get", "a/", "--prefix") == ["a/1", "uno", "a/2", "two"]
    assert etcdctl("get", "a/", "--prefix", "--sort-by=VALUE", "--limit=1") == ["a/2", "two"]
    assert etcdctl("get", "a/1", "--rev=2") == ["a/1", "one"]
    assert etcdctl("del", "a/", "--prefix", "--prev-kv") == ["2", "a/1", "uno", "a/2", "two"]
    assert etcdctl("get", "", "--from-key") == []

    assert etcdctl("compaction", "4", "--physical") == ["compacted revision 4"]
    assert etcdctl("get", "a/2", "--rev=4") == ["a/2", "two"]
    assert etcdctl.refusal("get", "a/1", "--rev=3") == (
        "Error: etcdserver: mvcc: required revision has been compacted")


def test_txn_takes_either_branch(etcdctl):
    script = 'create("a") = "0"\n\nput a first\n\nget a\ndel a\n\n'
    assert etcdctl("txn", input=script) == ["SUCCESS", "", "OK"]
    assert etcdctl("txn", input=script) == ["FAILURE", "", "a", "first", "", "1"]


def test_keys_and_their_revisions_are_shared_with_baton_kv(etcdctl, cluster):
    etcdctl("put", "theirs", "1")
    assert value_of(cluster, "theirs") == "1"
    cluster.baton("kv", "put", "ours", "2")
    (seen,) = etcdctl.json("get", "ours")["kvs"]
    assert base64.b64decode(seen["value"]) == b"2"
    assert seen["mod_revision"] == int(cluster.baton_json("kv", "get", "ours")["modified"]) == 3


def test_watch_gives_the_past_and_then_what_happens(etcdctl, cluster):
    etcdctl("put", "w/a", "1")
    watcher = etcdctl.spawn("watch", "w/", "--prefix", "--rev=1", "--prev-kv")
    assert next_lines(watcher, 3) == ["PUT", "w/a", "1"]
    cluster.baton("kv", "put", "elsewhere", "x")
    cluster.baton("kv", "put", "w/a", "2")
    assert next_lines(watcher, 5) == ["PUT", "w/a", "1", "w/a", "2"]
    etcdctl("del", "w/a")
    assert next_lines(watcher, 5) == ["DELETE", "w/a", "2", "w/a", ""]


def grant(etcdctl, ttl):
    (line,) = etcdctl("lease", "grant", ttl)
    return re.fullmatch(rf"lease ([0-9a-f]{{16}}) granted with TTL\({ttl}s\)", line)[1]


def test_a_lease_is_granted_renewed_shown_and_revoked(etcdctl):
    lease = grant(etcdctl, 600)
    etcdctl("put", "a", "1", "--lease", lease)
    assert etcdctl("lease", "keep-alive", "--once", lease) == [
        f"lease {lease} keepalived with TTL(600)"]
    assert re.fullmatch(
        rf"lease {lease} granted with TTL\(600s\), remaining\((5\d\d|600)s\), "
        r"attached keys\(\[a]\)", *etcdctl("lease", "timetolive", "--keys", lease))
    assert etcdctl("lease", "list") == ["found 1 leases", lease]
    assert etcdctl("lease", "revoke", lease) == [f"lease {lease} revoked"]
    assert etcdctl("get", "a") == []
    assert etcdctl("lease", "timetolive", lease) == [f"lease {lease} already expired"]
    assert "etcdserver: requested lease not found" in etcdctl.refusal("lease", "revoke", lease)


def test_keep_alive_holds_a_key_while_a_younger_lease_runs_out(etcdctl, cluster):
    kept = grant(etcdctl, 2)
    keeper = etcdctl.spawn("lease", "keep-alive", kept)
    etcdctl("put", "kept", "1", "--lease", kept)
    etcdctl("put", "left", "1", "--lease", grant(etcdctl, 2))
    wait_gone(cluster, "left")
    assert value_of(cluster, "kept") == "1"
    assert next_lines(keeper, 2) == [f"lease {kept} keepalived with TTL(2)"] * 2


def test_lock_excludes_another_etcdctl_and_baton_lock(etcdctl, cluster):
    holder = etcdctl.spawn("lock", "job")
    assert next_lines(holder, 1) == [queue_key(cluster, "job", 1)]
    cluster.baton("lock", "job", "--no-wait", "--", "true", status=BUSY)
    second = etcdctl.spawn("lock", "job")
    second_key = queue_key(cluster, "job", 2)
    third = cluster.spawn("lock", "job", "--", "echo", "held", stdout=subprocess.PIPE, bufsize=0)
    wait_queue(cluster, "job", 3)
    assert not has_spoken(second)
    interrupt(holder)
    assert next_lines(second, 1) == [second_key]
    assert not has_spoken(third)
    interrupt(second)
    assert next_lines(third, 1) == ["held"]


def queue_key(cluster, name, place):
    wait_queue(cluster, name, place)
    return queue_of(cluster, name)[-1]["key"]


def test_baton_lock_excludes_etcdctl(etcdctl, cluster):
    holder = cluster.spawn("lock", "job", "--ttl", "1m", "--", "sh", "-c",
                           "echo $BATON_TOKEN; read line", stdin=subprocess.PIPE,
                           stdout=subprocess.PIPE, bufsize=0)
    (token,) = next_lines(holder, 1)
    waiter = etcdctl.spawn("lock", "job", "--", "sh", "-c", "echo $ETCD_LOCK_REV")
    wait_queue(cluster, "job", 2)
    assert not has_spoken(waiter)
    holder.stdin.write(b"done\n")
    assert int(*next_lines(waiter, 1)) > int(token)
    assert waiter.wait(PATIENCE) == 0
    assert queue_of(cluster, "job") == []


def test_elect_passes_the_lead_on_and_shows_it_to_listeners(etcdctl, cluster):
    first = etcdctl.spawn("elect", "primary", "one")
    proclaimed = next_lines(first, 2)
    assert proclaimed == [queue_key(cluster, "primary", 1), "one"]
    listener = etcdctl.spawn("elect", "--listen", "primary")
    assert next_lines(listener, 2) == proclaimed
    second = etcdctl.spawn("elect", "primary", "two")
    successor = [queue_key(cluster, "primary", 2), "two"]
    assert cluster.baton("holder", "primary").stdout.split()[1] == "one"
    assert not has_spoken(second)
    interrupt(first)
    assert next_lines(second, 2) == next_lines(listener, 2) == successor


def test_members_and_their_state(etcdctl, cluster):
    everyone, leader = cluster.members, cluster.wait_leader()
    ids = [FIRST_MEMBER_ID + member.index for member in everyone]
    listed = etcdctl.json("member", "list")["members"]
    assert [(row["ID"], row["clientURLs"]) for row in listed] == [
        (number, [f"http://{endpoint(member)}"]) for number, member in zip(ids, everyone)]

    etcdctl("put", "a", "1")
    states = [row["Status"] for row in etcdctl.json("endpoint", "status", "--cluster")]
    assert [state["header"]["member_id"] for state in states] == ids
    assert {(state["leader"], state["raftTerm"], state["version"][:4]) for state in states} == {
        (ids[leader], cluster.wait_status(leader)["epoch"], "3.5.")}
    assert [row["health"] for row in etcdctl.json("endpoint", "health", at=everyone)] == [True] * 3
    assert etcdctl("alarm", "list") == []
    assert etcdctl("defrag", at=everyone) == [
        f"Finished defragmenting etcd member[{endpoint(member)}]" for member in everyone]


def test_hashkv_is_the_same_on_every_member_and_follows_the_keys(etcdctl, cluster):
    def agreed_hash(revision):
        rows = [row["HashKV"] for row in etcdctl.json("endpoint", "hashkv", at=cluster.members)]
        return all(row["header"]["revision"] == revision for row in rows) and {
            row["hash"] for row in rows}

    etcdctl("put", "a", "1")
    (before,) = cluster.wait(lambda: agreed_hash(2), "all to hash revision 2")
    etcdctl("put", "a", "2")
    (after,) = cluster.wait(lambda: agreed_hash(3), "all to hash revision 3")
    assert before != after


def test_move_leader(etcdctl, cluster):
    old, new = cluster.wait_leader(), cluster.followers()[0].index
    assert etcdctl("move-leader", f"{FIRST_MEMBER_ID + new:x}", at=cluster.members) == [
        f"Leadership transferred from {FIRST_MEMBER_ID + old:x} to {FIRST_MEMBER_ID + new:x}"]
    assert cluster.wait_leader() == new


def test_what_is_not_served_names_batons_way(etcdctl, cluster):
    saved = cluster.folder / "snapshot.db"
    assert "baton backup" in etcdctl.refusal("snapshot", "save", saved)
    assert not saved.exists()
    assert "baton user" in etcdctl.refusal("role", "grant-permission", "reader", "read", "a")
    assert "baton member add" in etcdctl.refusal("member", "add", "new",
                                                 "--peer-urls=http://127.0.0.1:1")
