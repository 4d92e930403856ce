"""A TCP client on a member's host is judged by its user, as at the Unix socket."""

import contextlib
import os
import shutil
import socket
import struct

import pytest

from islands import Islands, address
from logins import add_user
from programs import BATON, BATOND, PATIENCE, run
from resp import OK, PONG, Client, client_port, is_error
from scratch import write_secret
from users import (CLIENT, DAEMON, GROUP, STRANGER, acting_as, as_user, baton_as,
                   lend_to_daemon_user, needs_root, start_as_daemon_user)

SECRET = "the secret of these tests"
APPEND = ["XADD", "log", "*", "data", "x"]


def client_of(user, member):
    with acting_as(user):
        return Client(member)


def give_secret(cluster):
    path = write_secret(cluster.folder / "secret", SECRET)
    cluster.configure(secret_file=path)
    return path


def first_reply(user, host, port):
    with acting_as(user):
        connection = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    with connection:
        connection.settimeout(PATIENCE)
        connection.connect((host, port))
        connection.sendall(b"PING\r\n")
        return connection.recv(4096).decode()


@needs_root
@pytest.mark.parametrize("listed, dialled", [
    ("127.0.0.1", "127.0.0.1"), ("127.0.0.1", "::ffff:127.0.0.1"), ("127.0.0.9", "127.0.0.9")])
def test_only_the_daemons_user_and_root_get_in(make_cluster, listed, dialled):
    cluster = make_cluster(1, start=False)
    cluster.hosts_file.write_text(cluster.hosts_text().replace("127.0.0.1", listed))
    lend_to_daemon_user(cluster)
    member = cluster.members[0]
    start_as_daemon_user(cluster, member)
    cluster.wait_settled()
    for user in (0, DAEMON):
        assert first_reply(user, dialled, client_port(member)) == "+PONG\r\n"
    assert first_reply(STRANGER, dialled, client_port(member)).startswith("-NOAUTH")
    member.wait_log(f"refused user {STRANGER} at ")

    assert baton_as(cluster, as_user(DAEMON), "--network", "append", "a").stdout == "1\n"
    errors = baton_as(cluster, as_user(STRANGER), "--network", "trim", 2, status=1).stderr
    assert "access denied" in errors
    assert cluster.read() == ["a"]


@needs_root
@pytest.mark.parametrize("own", ["10.74.70.1", "::1", "fd00::1", "fe80::1%eth0"])
def test_an_address_on_an_interface_counts_as_this_host(make_cluster, own):
    cluster = make_cluster(1, start=False, fabric="shm")
    member = cluster.members[0]
    listed = f"[{own}]" if ":" in own else own
    cluster.hosts_file.write_text(cluster.hosts_text().replace("127.0.0.1", listed))
    interface = "lo" if own == "::1" else "eth0"
    setup = ("PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && ip link add eth0 up type veth && "
             f"ip link set veth0 up && ip address replace {own.split('%')[0]} dev {interface} "
             f"{'nodad' if ':' in own else ''} && exec \"$@\"")
    member.start(["unshare", "--net", "sh", "-c", setup, "sh"])
    cluster.wait_settled()

    def ping(user):
        return run("nsenter", "-t", member.pid, "-n", *as_user(user), "redis-cli", "-h", own,
                   "-p", client_port(member), "PING", status=None).stdout

    assert ping(0) == "PONG\n"
    assert ping(STRANGER).startswith("NOAUTH")


@needs_root
@pytest.mark.parametrize("reset", [False, True])
def test_a_client_that_has_gone_is_not_taken_for_root(make_cluster, reset):
    cluster = make_cluster(1)
    member = cluster.members[0]
    member.freeze()
    client = client_of(STRANGER, member)
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
    client.send(*APPEND)
    client.close()
    member.thaw()
    if not reset:
        member.wait_log("it has not logged in")
    assert Client(member)(*APPEND) == "1-0"


def test_a_client_that_has_only_finished_sending_is_served(make_cluster):
    member = make_cluster(1).members[0]
    member.freeze()
    client = Client(member)
    client.send(*APPEND)
    client.socket.shutdown(socket.SHUT_WR)
    member.thaw()
    assert client.receive() == "1-0"


@needs_root
def test_the_groups_users_get_in(make_cluster):
    cluster = make_cluster(1, start=False, group="apps")
    by_primary_group, unknown = CLIENT + 100, CLIENT + 101
    etc = cluster.folder / "etc"
    etc.mkdir()
    shutil.copy("/etc/ld.so.cache", etc)
    (etc / "group").write_text(f"apps:x:{GROUP}:client\n")
    (etc / "passwd").write_text(f"client:x:{CLIENT}:1::/:\nstranger:x:{STRANGER}:1::/:\n"
                                f"primary:x:{by_primary_group}:{GROUP}::/:\n")
    member = cluster.members[0]
    setup = f'mount -n --bind {etc} /etc && exec "$@"'
    member.start(["unshare", "--mount", "sh", "-c", setup, "sh"])
    cluster.wait_settled()

    member.freeze()  # so that all arrive while the first is looked up
    users = [STRANGER, CLIENT, unknown, by_primary_group] * 5
    clients = [client_of(user, member) for user in users]
    for client in clients:
        client.send(*APPEND)
    member.thaw()
    for user, client in zip(users, clients):
        if user in (CLIENT, by_primary_group):
            assert client.receive().endswith("-0")
        else:
            assert is_error(client.receive(), "NOAUTH")
    assert len(cluster.read()) == 10

    shutil.copy(BATON, cluster.folder)
    for path in (cluster.folder, cluster.hosts_file):
        path.chmod(0o755)
    assert baton_as(cluster, as_user(CLIENT), "--network", "append", "a").stdout == "11\n"


@needs_root
def test_other_users_need_a_password_or_in_libbaton_the_secret(make_cluster):
    cluster = make_cluster(1, start=False)
    secret = give_secret(cluster)
    lend_to_daemon_user(cluster)
    os.chown(secret, DAEMON, GROUP)
    secret.chmod(0o640)
    member = cluster.members[0]
    start_as_daemon_user(cluster, member)
    cluster.wait_settled()

    assert client_of(DAEMON, member)("PING") == PONG
    stranger = client_of(STRANGER, member)
    assert is_error(stranger("AUTH", SECRET), "WRONGPASS")
    login = ["AUTH", "ada", add_user(cluster, "ada", "write")]
    assert stranger.pipeline([login, APPEND]) == [OK, "1-0"]
    assert baton_as(cluster, as_user(STRANGER, GROUP), "--network", "append", "b").stdout == "2\n"

    cluster.configure(secret_file=None)
    assert baton_as(cluster, as_user(DAEMON), "--network", "append", "c").stdout == "3\n"
    errors = baton_as(cluster, as_user(STRANGER), "--network", "append", "d", status=1).stderr
    assert "access denied" in errors


def test_on_another_members_host_even_root_must_log_in(make_cluster):
    cluster = make_cluster(2, start=False)
    with contextlib.closing(Islands(cluster)) as islands:
        command = ["redis-cli", "-h", address(0), "-p", client_port(cluster.members[0]), "PING"]
        assert run(*islands.hosts[0].enter, *command).stdout == "PONG\n"
        assert run(*islands.hosts[1].enter, *command, status=None).stdout.startswith("NOAUTH")
        cluster.stop()


def test_a_secret_saved_on_windows_serves_members(make_cluster):
    cluster = make_cluster(2, start=False)
    secret = write_secret(cluster.folder / "secret", f"{SECRET}\n")
    cluster.configure(secret_file=secret)
    with contextlib.closing(Islands(cluster)) as islands:
        cluster.members[1].stop()
        secret.write_bytes(f"{SECRET}\r\n".encode("utf-8-sig"))
        cluster.members[1].start(islands.hosts[1].enter)
        cluster.wait_settled()
        cluster.stop()
        secret.write_bytes(f"{SECRET}\r\n".encode("utf-16"))
        refusal = run(*islands.hosts[0].enter, BATOND, "-c", cluster.hosts_file, status=2)
        assert "is UTF-16" in refusal.stderr
