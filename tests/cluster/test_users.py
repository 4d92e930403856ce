"""Users are kept in the log, and outlive all that entries do."""

import re

from backups import LONG, QUICK, back_up, recover, wipe
from disks import segments
from machines import MIB, listed

USERS = "baton.users"


def add(cluster, name, role="read", *options):
    return cluster.baton_json(LONG, *options, "user", "add", name, "--role", role)


def users_of(cluster, *options):
    return {user["name"]: user["role"]
            for user in cluster.baton_json(LONG, *options, "user", "list")["users"]}


def expect(cluster, users):
    """Each member answers from its own copy."""
    for member in cluster.awake():
        assert users_of(cluster, "--node", member.index) == users


def refusal(cluster, *words, status=1):
    return cluster.baton(LONG, *words, status=status).stderr


def test_users_are_added_listed_and_removed(cluster):
    leader, follower = cluster.members[cluster.wait_leader()], cluster.followers()[0]
    assert users_of(cluster) == {} and listed(cluster) == {}
    added = add(cluster, "zoe@example.org", "admin", "--node", follower.index)
    password = added.pop("password")
    assert re.fullmatch("[0-9a-f]{48}", password)
    assert added == {"name": "zoe@example.org", "role": "admin"}
    leader.wait_log("adding the user zoe@example.org as admin, as asked through member "
                    f"{follower.index}")
    shown = cluster.baton(LONG, "user", "add", "al", "--role", "write").stdout.splitlines()
    assert re.fullmatch("[0-9a-f]{48}", shown[-1]) and shown[-1] != password
    assert cluster.baton(LONG, "user", "list").stdout.split() == [
        "USER", "ROLE", "al", "write", "zoe@example.org", "admin"]
    expect(cluster, {"al": "write", "zoe@example.org": "admin"})

    assert "there is a user al" in refusal(cluster, "user", "add", "al", "--role", "read")
    assert "there is no user bo" in refusal(cluster, "user", "remove", "bo")
    assert "a user's name has" in refusal(cluster, "user", "add", "a b", "--role=read", status=2)
    assert "needs --role" in refusal(cluster, "user", "add", "bo", status=2)
    assert "not root" in refusal(cluster, "user", "add", "bo", "--role=root", status=2)
    assert "baton user remove" in refusal(cluster, "machine", "drop", USERS)
    assert listed(cluster)[USERS]["covers"] is None

    assert cluster.baton_json(LONG, "user", "remove", "al") == {"removed": "al"}
    leader.wait_log("removing the user al, as asked through member")
    expect(cluster, {"zoe@example.org": "admin"})
    cluster.baton(LONG, "user", "remove", "zoe@example.org")
    assert users_of(cluster) == {} and listed(cluster) == {}
    cluster.stop()
    for member in cluster.members:
        assert password not in member.log()
        assert not any(password.encode() in path.read_bytes() for path in segments(member))


def test_users_outlive_a_failover_a_restart_and_a_recovery(make_cluster):
    cluster = make_cluster(**QUICK)
    add(cluster, "early")
    add(cluster, "gone")
    old = cluster.members[cluster.wait_leader()]
    old.kill()
    cluster.baton(LONG, "user", "remove", "gone")
    add(cluster, "late", "write")
    cluster.start()
    users = {"early": "read", "late": "write"}
    expect(cluster, users)

    cluster.stop()
    cluster.start()
    expect(cluster, users)

    cluster.stop()
    wipe(*cluster.members[:2])
    for member in cluster.members:
        member.start()
    cluster.wait(lambda: "baton recover" in cluster.wait_status(2)["trouble"], "the advice")
    cluster.baton(LONG, "recover", "--yes")
    cluster.wait_settled()
    expect(cluster, users)


def test_users_hold_no_log_and_reach_a_wiped_member_and_a_backup(make_cluster, tmp_path):
    cluster = make_cluster(retain="32MiB", **QUICK)
    add(cluster, "old", "admin")
    first = [segments(member)[0] for member in cluster.members]
    for _ in range(70):
        cluster.baton(LONG, "append", "--file", "-", input=bytes(MIB))
    cluster.wait(lambda: not any(path.exists() for path in first), "the first segments to go")
    wipe(cluster.followers()[0])
    cluster.start()
    expect(cluster, {"old": "admin"})

    cluster.baton(LONG, "trim", 71)
    path = tmp_path / "backup"
    assert back_up(cluster, path)["users"] is True
    add(cluster, "new")
    wipe(*cluster.members)
    for member in cluster.members:
        cluster.baton(LONG, "restore", path, "--node", member.index)
    recover(cluster)
    expect(cluster, {"old": "admin"})
