"""Members of other clusters, removed members and folders that were put back change nothing."""

import contextlib
import shutil

import pytest

from backups import LONG, QUICK, back_up, recover, snapshot, wipe
from disks import findings, lose_power, wait_trouble, wait_verified
from monitoring import wait_answer
from resp import Client
from scratch import write_secret
from workload import common_log


def copy_folder(member):
    copy = member.data_dir.with_name("copy")
    shutil.copytree(member.data_dir, copy)
    return copy


def put_back(member, copy):
    shutil.rmtree(member.data_dir)
    copy.rename(member.data_dir)


def roles(cluster, node):
    return [row["role"] for row in cluster.wait_status(node)["members"]]


@pytest.mark.parametrize(
    "durability, secrets", [("memory", False), ("disk", False), ("disk", True)])
def test_a_stray_member_of_a_restored_cluster_changes_nothing(
        make_cluster, tmp_path, durability, secrets):
    theirs = write_secret(tmp_path / "theirs", "the secret of another one") if secrets else None
    ours = write_secret(tmp_path / "ours", "the secret of this cluster") if secrets else None
    other = make_cluster(durability=durability, secret_file=theirs, **QUICK)
    other.append("theirs")
    back_up(other, tmp_path / "backup")
    wipe(*other.members)
    other.baton("restore", tmp_path / "backup", "--node", 0)
    recover(other)
    stray = other.members[2]
    text = other.hosts_file.read_text()
    other.remove_member(2)
    shutil.rmtree(stray.data_dir)
    other.hosts_file.write_text(text)
    stray.start()
    stray.wait_log("waiting for `baton member add`")
    other.stop()

    cluster = make_cluster(2, durability=durability, secret_file=ours, **QUICK)
    cluster.baton(LONG, "append", "--sync", "ours")
    newcomer = cluster.add_member(start=False)
    stray.data_dir.rename(newcomer.data_dir)
    newcomer.start()
    if not secrets:
        newcomer.wait_log("have different secrets")
        newcomer.stop()
        (newcomer.data_dir / "secret").unlink()
        newcomer.start()
    cluster.wait_voter(2)
    assert common_log(cluster) == ["ours"]
    assert not any(any(member.data_dir.glob("old-*")) for member in cluster.members)


@pytest.mark.parametrize("same_secret", [False, True])
def test_a_folder_of_an_earlier_cluster_on_the_same_hosts_is_refused(
        make_cluster, tmp_path, same_secret):
    secret = write_secret(tmp_path / "secret", "the secret of both clusters")
    cluster = make_cluster(secret_file=secret if same_secret else None)
    cluster.append("earlier")
    cluster.wait_commit(1)
    cluster.stop()
    stranger = cluster.members[2]
    copy = copy_folder(stranger)
    wipe(*cluster.members)
    cluster.start()
    cluster.append("ours")
    stranger.stop()
    put_back(stranger, copy)
    stranger.start()

    advice = "stop that member and move its folder away"
    wait_trouble(cluster, cluster.members[0], advice)
    wait_answer(stranger, "/ready", 503, advice)
    assert advice in cluster.baton("--timeout=1s", "verify", "--node", 0, status=1).stderr
    assert advice in stranger.log() and cluster.read("--node", 0) == ["ours"]


def test_removed_members_that_are_recovered_do_not_overrule_the_cluster(make_cluster):
    cluster = make_cluster(**QUICK)
    cluster.baton(LONG, "append", "--sync", "a")
    wait_verified(cluster)
    old_file = cluster.folder / "old.conf"
    shutil.copy(cluster.hosts_file, old_file)
    removed = cluster.members[1:]
    for member in removed:
        lose_power(member)
        copy = member.data_dir.with_name(f"copy-{member.index}")
        shutil.copytree(member.data_dir, copy)
        member.start()
        cluster.wait_settled()
    for member in removed:
        cluster.add_member()
        cluster.remove_member(member.index)
    cluster.baton(LONG, "append", "--sync", "b")
    real = cluster.listed()
    for member in real:
        member.freeze()

    for member in removed:
        shutil.rmtree(member.data_dir)
        member.data_dir.with_name(f"copy-{member.index}").rename(member.data_dir)
        shutil.rmtree(member.runtime_dir)
        member.hosts_file = old_file
        member.start()
    for member in removed:
        member.wait_log("no leader, with members 1, 2 alive")
    cluster.baton("-c", old_file, "--timeout=3s", "recover", "--yes", "--node", 1)
    for member in real:
        member.thaw()
    for member in removed:
        assert member.wait_exit() == 0 and "has been removed" in member.log()
    assert cluster.append("c") == [3]
    assert common_log(cluster) == ["a", "b", "c"]


def test_a_restored_cluster_refuses_a_member_of_the_old_one(make_cluster, tmp_path):
    secret = write_secret(tmp_path / "secret", "the secret of both clusters")
    cluster = make_cluster(durability="disk", secret_file=secret, **QUICK)
    cluster.append("a")
    back_up(cluster, tmp_path / "backup")
    cluster.append("left behind")
    cluster.wait_commit(2)
    leftover = cluster.members[2]
    lose_power(*cluster.members)
    copy = copy_folder(leftover)
    wipe(*cluster.members)
    cluster.baton("restore", tmp_path / "backup", "--node", 0)
    recover(cluster)
    leftover.stop()
    put_back(leftover, copy)
    leftover.start()
    wait_answer(leftover, "/ready", 503, "their logs have forked")
    assert "forked" in cluster.baton("read", "--stale", "--node", 2, status=1).stderr
    assert cluster.append("b", node=0) == [2] and roles(cluster, 0)[2] == "unreachable"
    assert any(b"left behind" in data for data in snapshot(leftover.data_dir).values())


def pay_without(cluster, absent):
    absent.stop()
    assert cluster.append("paid") == [2]
    cluster.wait_commit(2)
    cluster.stop()


def test_a_folder_that_was_put_back_has_no_vote(make_cluster):
    cluster = make_cluster(durability="disk", **QUICK)
    payer, witness, member = cluster.members
    cluster.append("a")
    member.stop()
    copy = copy_folder(member)
    cluster.start()
    cluster.transfer(2)
    pay_without(cluster, witness)
    put_back(member, copy)
    shutil.rmtree(member.runtime_dir)
    witness.start()
    member.start()
    member.wait_log("put back to an earlier copy")
    wait_trouble(cluster, witness, "waits for member 0")
    assert "not appended" in cluster.baton("--timeout=1s", "append", "other", status=1).stderr
    cluster.start()
    assert common_log(cluster) == ["a", "paid"]


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_its_host_notices_a_folder_that_was_put_back(make_cluster, end):
    cluster = make_cluster(durability="disk", **QUICK)
    payer, uninformed, member = cluster.members
    cluster.append("a")
    uninformed.stop()
    member.stop()
    copy = copy_folder(member)
    member.start()
    cluster.wait_leader()
    assert cluster.append("paid") == [2]
    payer.kill()
    getattr(member, end)()
    put_back(member, copy)
    member.start()
    uninformed.start()
    wait_trouble(cluster, uninformed, "waits for member 0")
    cluster.start()
    assert common_log(cluster) == ["a", "paid"]


def test_a_copy_of_a_running_member_is_behind_once_it_has_stopped(make_cluster):
    cluster = make_cluster(1, durability="disk")
    member, = cluster.members
    cluster.append("a")
    member.freeze()
    copy = copy_folder(member)
    member.thaw()
    assert cluster.append("paid") == [2]
    member.stop()
    put_back(member, copy)
    member.start()
    member.wait_log("put back to an earlier copy")
    wait_trouble(cluster, member, "`baton recover`")


def test_a_fork_that_nothing_could_prevent_is_not_served(make_cluster, tmp_path):
    cluster = make_cluster(durability="disk", **QUICK)
    payer, uninformed, member = cluster.members
    cluster.append("a")
    cluster.wait_commit(1)
    uninformed.stop()
    member.stop()
    copy = copy_folder(member)
    member.start()
    cluster.wait_leader()
    assert cluster.append("paid") == [2]
    cluster.wait_commit(2)
    cluster.stop()
    put_back(member, copy)
    shutil.rmtree(member.runtime_dir)
    member.start()
    uninformed.start()
    cluster.wait_leader()
    assert cluster.append("other") == [2]
    # With a later epoch than theirs, the payer would unseat their leader and leave none.
    for successor in [member, uninformed] * 5:
        cluster.transfer(successor.index)

    for _ in range(2):
        payer.start()
        wait_answer(payer, "/ready", 503, "forked")
        wait_trouble(cluster, member, "move its data folder away")
        assert roles(cluster, 2)[0] == "forked" and findings(cluster)[0] == "differs"
        assert "forked" in cluster.baton("verify", status=1).stderr
        assert "log forked" in cluster.baton("read", "--stale", "--node", 0, status=1).stderr
        with contextlib.closing(Client(payer)) as client:
            assert "paid" not in str(client("XREAD", "STREAMS", "log", "0"))
        assert cluster.read() == ["a", "other"]
        assert back_up(cluster, tmp_path / "paid", "--stale", "--node", 0)["last"] == 2
        payer.stop()
    assert any(b"paid" in data for data in snapshot(payer.data_dir).values())
    assert b"paid" in (tmp_path / "paid").read_bytes()
    wipe(payer)
    cluster.start()
    assert common_log(cluster) == ["a", "other"]
