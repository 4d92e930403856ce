"""What other users of a member's host can reach: nothing, or with `group`, what a client needs."""

import grp
import os
import stat

from disks import wait_verified
from peer_port import start_alone
from programs import run
from scratch import write_secret
from users import (CLIENT, DAEMON, GROUP, STRANGER, as_user, baton_as, lend_to_daemon_user,
                   needs_root, start_as_daemon_user)


def paths_of(member):
    folders = (member.data_dir, member.runtime_dir)
    return [path for folder in folders for path in (folder, *folder.rglob("*"))]


def wider_than_private(member):
    modes = {path.name: stat.S_IMODE(path.lstat().st_mode) for path in paths_of(member)}
    return {name: mode for name, mode in modes.items() if mode & 0o077}


def within_reach(user, paths):
    """Those that the user may read or write, knowing their names."""
    script = 'for path; do if test -r "$path" -o -w "$path"; then echo "$path"; fi; done'
    return run(*user, "sh", "-c", script, "sh", *paths).stdout.split()


def own_group():
    try:
        return grp.getgrgid(os.getegid()).gr_name
    except KeyError:
        return os.getegid()


def refusal(member):
    assert member.wait_exit() == 1
    return member.log().splitlines()[-1]


def test_modes_follow_the_hosts_file_whatever_they_were(make_cluster):
    cluster = make_cluster(2, start=False)
    for member in cluster.members:
        member.start(umask=0)
    cluster.wait_settled()
    cluster.append("a")
    wait_verified(cluster)  # by then the members have made all their files
    member = cluster.members[0]
    assert wider_than_private(member) == {}

    shared = {"node-0": 0o710, "socket": 0o660, "client-key": 0o640}
    for group, expected in ((own_group(), shared), (None, {})):
        member.kill()
        for path in paths_of(member):
            path.chmod(0o775)
        cluster.configure(group=group)
        cluster.start()
        wait_verified(cluster)
        assert wider_than_private(member) == expected
    assert cluster.read() == ["a"]


def test_a_group_that_cannot_work_is_named(make_cluster):
    cluster = make_cluster(1, start=False)
    member = cluster.members[0]
    for unknown in ("no-such-baton-group", 1 << 32):
        cluster.configure(group=unknown)
        member.start()
        assert f"this host has no group {unknown}; make it with groupadd" in refusal(member)
        assert not member.data_dir.exists()

    cluster.configure(group=os.getegid())
    cluster.runtime_dir.chmod(0o770)
    member.start()
    assert f"run chmod g-w on {cluster.runtime_dir}" in refusal(member)

    cluster.runtime_dir.chmod(0o700)
    start_alone(member)
    assert f"the group's users cannot pass through {cluster.runtime_dir} to" in member.log()
    assert stat.S_IMODE(cluster.runtime_dir.stat().st_mode) == 0o700


@needs_root
def test_the_group_reaches_the_socket_and_its_key_and_nothing_else(make_cluster):
    cluster = make_cluster(2, start=False, group=GROUP)
    secret = write_secret(cluster.folder / "secret", "what local clients need not know")
    os.chown(secret, DAEMON, DAEMON)
    cluster.configure(secret_file=secret)
    lend_to_daemon_user(cluster)
    member = cluster.members[0]
    start_as_daemon_user(cluster, member)
    assert f"user {DAEMON}, who is not in the group {GROUP}; add that user" in refusal(member)

    for each in cluster.members:
        start_as_daemon_user(cluster, each, GROUP)
    cluster.wait_settled()
    client, stranger = as_user(CLIENT, GROUP), as_user(STRANGER)
    assert baton_as(cluster, client, "--timeout", "30s", "append", "a").stdout == "1\n"
    assert baton_as(cluster, stranger, "--timeout", "200ms", "append", "b", status=None).returncode
    assert cluster.read() == ["a"]

    wait_verified(cluster)
    cluster.data_dir.chmod(0o755)
    paths = paths_of(member)
    assert len(within_reach(as_user(DAEMON), paths)) == len(paths) > 6
    assert sorted(within_reach(client, paths)) == [
        str(member.runtime_dir / name) for name in ("client-key", "socket")]
    assert within_reach(stranger, paths) == []

    member.kill()
    cluster.configure(group=None)
    start_as_daemon_user(cluster, member, GROUP)
    cluster.wait_settled()
    assert within_reach(client, paths_of(member)) == []


@needs_root
def test_what_another_user_prepared_is_refused(make_cluster):
    cluster = make_cluster(1, start=False)
    lend_to_daemon_user(cluster)
    member = cluster.members[0]
    cluster.runtime_dir.chmod(0o1777)
    bait = cluster.folder / "bait"
    bait.mkdir()
    os.chown(bait, DAEMON, DAEMON)
    for command in (["mkdir", "-m", "777"], ["ln", "-s", bait]):
        run(*as_user(STRANGER), *command, member.runtime_dir)
        start_as_daemon_user(cluster, member)
        assert f"{member.runtime_dir} belongs to user {STRANGER}" in refusal(member)
        assert list(member.runtime_dir.iterdir()) == []
        run(*as_user(STRANGER), "rm", "-d", member.runtime_dir)

    member.runtime_dir.mkdir()
    os.chown(member.runtime_dir, DAEMON, STRANGER)
    member.runtime_dir.chmod(0o770)
    run(*as_user(STRANGER), "touch", member.runtime_dir / "ring")
    start_as_daemon_user(cluster, member)
    assert f"ring belongs to user {STRANGER}" in refusal(member)
