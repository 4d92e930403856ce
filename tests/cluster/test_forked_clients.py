"""A client of a member whose log has forked is told so at once, or goes to another member."""

import shutil
import subprocess

import pytest

from backups import QUICK
from monitoring import wait_answer
from programs import BATON, tethered
from resp import NO_ARRAY, Client, is_error

# A command that waited for this would outlast the tests' patience.
FOR_EVER = "--timeout=1h"


def change_leaders(cluster, members):
    for member in members * 5:
        cluster.transfer(member.index)


def fork(cluster, later):
    """Member 0 gets "paid" as entry 2, and the others "other". One side has the `later` epoch."""
    payer, uninformed, member = cluster.members
    cluster.append("a")
    cluster.wait_commit(1)
    uninformed.stop()
    member.stop()
    copy = shutil.copytree(member.data_dir, member.data_dir.with_name("copy"))
    member.start()
    cluster.wait_leader()
    assert cluster.append("paid") == [2]
    cluster.wait_commit(2)
    if later == "paid":
        change_leaders(cluster, [payer, member])
    cluster.stop()
    shutil.rmtree(member.data_dir)
    copy.rename(member.data_dir)
    shutil.rmtree(member.runtime_dir)
    member.start()
    uninformed.start()
    cluster.wait_leader()
    assert cluster.append("other") == [2]
    if later == "other":
        change_leaders(cluster, [member, uninformed])


@pytest.fixture
def forked(make_cluster):
    cluster = make_cluster(durability="disk", **QUICK)
    fork(cluster, later="other")
    cluster.members[0].start()
    wait_answer(cluster.members[0], "/ready", 503, "this member's log has forked")
    wait_answer(cluster.members[2], "/ready", 200, "")
    return cluster


def commands(cluster):
    return [["append", "x"], ["append", "--atomic", "x", "y"], ["read"], ["read", "--follow"],
            ["read", "--stale"], ["read", "--stale", "--from", 9], ["trim", 2], ["transfer", 1],
            ["member", "add", "127.0.0.1:9"], ["member", "remove", 1], ["verify"],
            ["backup", cluster.folder / "backup"]]


@pytest.mark.parametrize("way", [[], ["--network"]], ids=["socket", "network"])
def test_every_command_names_the_fork(forked, way):
    pinned = [FOR_EVER, *way, "--node", 0]
    for command in [*commands(forked), ["status", "--wait"]]:
        assert "forked" in forked.baton(*pinned, *command, status=1).stderr, command
    assert "forked" in forked.baton(*pinned, "member", "list").stderr
    lead = tethered([BATON, "-c", forked.hosts_file, *way, "--node=0", "lead", "true"])
    with subprocess.Popen(lead, stderr=subprocess.PIPE, text=True) as process:
        said = process.stderr.readline()
        process.terminate()
    assert "forked" in said

    assert forked.baton(*way, "append", "b").stdout == "3\n"
    assert forked.read(*way) == ["a", "other", "b"]


def test_a_handle_with_no_other_member_names_the_fork(forked):
    for member in forked.members[1:]:
        member.kill()
    stale_backup = ["backup", "--stale", forked.folder / "backup"]
    for command in (["append", "x"], ["read"], ["read", "--stale"], ["trim", 2], stale_backup):
        assert "forked" in forked.baton(FOR_EVER, *command, status=1).stderr, command
    forked.baton("--node", 0, *stale_backup)
    assert b"paid" in (forked.folder / "backup").read_bytes()


def test_every_redis_command_names_the_fork(forked):
    client = Client(forked.members[0])
    for command in ["XADD log * data x", "XADD log IDMP p 1 * data x", "XADD log MINID 2 * data x",
                    "XREAD STREAMS log 0", "XREAD BLOCK 0 STREAMS log $", "XRANGE log - +",
                    "XREVRANGE log + -", "XLEN log", "XINFO STREAM log", "XTRIM log MAXLEN 0",
                    "BATON.CLUSTERID", "BATON.TRANSFER 1", "BATON.MEMBER LIST",
                    "BATON.MEMBER ADD 127.0.0.1:9", "BATON.MEMBER REMOVE 1"]:
        assert is_error(client(*command.split()), "FORKED"), command
    batch = [["MULTI"], *[["XADD", "log", "*", "data", "x"]] * 2, ["EXEC"]]
    assert is_error(client.pipeline(batch)[-1], "FORKED")
    assert client("SENTINEL", "get-master-addr-by-name", "log") == NO_ARRAY
    assert forked.read() == ["a", "other"]


def test_a_fork_that_leaves_no_leader_is_named_on_every_member(make_cluster):
    cluster = make_cluster(durability="disk", **QUICK)
    fork(cluster, later="paid")
    payer, uninformed, put_back = cluster.members
    cluster.wait_commit(2)
    cluster.stop()
    # Only once this member knows that it has no vote, or it would give one side a majority.
    payer.start()
    put_back.start()
    put_back.wait_log("put back to an earlier copy")
    uninformed.start()
    for member in cluster.members:
        wait_answer(member, "/ready", 503, "have forked")
    for member in cluster.members:
        assert is_error(Client(member)("XADD", "log", "*", "data", "x"), "FORKED")
        for command in (["append", "x"], ["read"]):
            result = cluster.baton(FOR_EVER, "--node", member.index, *command, status=1)
            assert "forked" in result.stderr
    assert "forked" in cluster.baton(FOR_EVER, "append", "x", status=1).stderr
