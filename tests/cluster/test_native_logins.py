"""Users over libbaton's protocol: their removal, their share, wrong passwords and the audit."""

import contextlib
import os
import re
import subprocess
import time

import pytest

import logins
from handshake import take_answer
from monitoring import wait_metric
from network_client import APPEND, AS_OPERATOR, NetworkClient, by_password, request
from programs import PATIENCE
from remote_clients import PATIENTLY

WRONG = "the user or the password is wrong"
FIRST_PAUSE = 0.05


@pytest.fixture
def connect():
    with contextlib.ExitStack() as undo:
        yield lambda member: undo.enter_context(contextlib.closing(NetworkClient(member)))


def add_user(cluster, name, role):
    return by_password(name, logins.add_user(cluster, name, role))


def environment_of(login):
    return {**os.environ, "BATON_PASSWORD": login.password}


def baton_with(cluster, login, *arguments, **options):
    return cluster.baton(*PATIENTLY, "--user", login.user, *arguments, env=environment_of(login),
                         **options)


def test_removing_a_user_ends_its_sessions_on_every_member(cluster, connect):
    gone, kept = add_user(cluster, "gone", "write"), add_user(cluster, "kept", "write")
    ended = [connect(member).enter(gone) for member in cluster.members]
    lasting = [connect(member).enter(kept) for member in cluster.members]
    greeting = connect(cluster.members[0])
    assert greeting.secure(gone) is None
    assert baton_with(cluster, gone, "append", "before").stdout == "1\n"

    cluster.baton(*PATIENTLY, "user", "remove", "gone")
    for index, client in enumerate(lasting, 2):
        client.send(request(APPEND, b"after"))
        assert client.take_reply() == (0, index)
    for member, client in zip(cluster.members, ended):
        client.await_end()
        member.wait_log("its user has been removed")
    greeting.tls.sendall(gone.entry(0))
    assert WRONG.encode() in greeting.take_frame()[1]

    for _ in ("removed", "added again"):
        errors = baton_with(cluster, gone, "append", "denied", status=1).stderr
        assert "access denied" in errors and WRONG in errors
        cluster.baton(*PATIENTLY, "user", "add", "gone", "--role=write", status=None)
    assert cluster.read() == ["before"] + ["after"] * 3


def test_a_running_client_is_told_that_its_user_is_gone(make_cluster):
    cluster = make_cluster(1)
    login = add_user(cluster, "gone", "read")
    follower = cluster.spawn("--timeout=10s", "--user=gone", "read", "--follow", "--from", 1,
                             env=environment_of(login), text=True, stdout=subprocess.PIPE,
                             stderr=subprocess.PIPE)
    cluster.append("before")
    assert follower.stdout.readline() == "before\n"
    cluster.baton(*PATIENTLY, "user", "remove", "gone")
    cluster.append("after")
    output, errors = follower.communicate(timeout=PATIENCE)
    assert (follower.returncode, output) == (1, "")
    assert "access denied" in errors and WRONG in errors


def test_one_user_cannot_take_every_remote_session(make_cluster, connect):
    cluster = make_cluster(1, start=False)
    member = cluster.members[0]
    member.start(["prlimit", "--nofile=640:640"])
    cluster.wait_settled()
    places = int(re.search(r"(\d+) remote library sessions", member.log())[1])
    greedy, other = add_user(cluster, "greedy", "write"), add_user(cluster, "other", "read")

    # Only an admin's word that it is an operator counts.
    refusals = [connect(member).knock(greedy, AS_OPERATOR * (n % 2)) for n in range(places)]
    share = (places + 1) // 2
    assert refusals[:share] == [None] * share
    assert set(refusals[share:]) == {(False, "too many clients of this user")}
    assert connect(member).knock(other) is None
    assert cluster.baton("--network", "append", "a").stdout == "1\n"


def test_wrong_passwords_are_slowed_and_audited_and_stop_nothing(make_cluster, connect):
    cluster = make_cluster(1)
    member = cluster.members[0]
    login = add_user(cluster, "ada", "write")
    attempts = [(by_password("ada", "a guess"), "a wrong password for the user 'ada'"),
                (login._replace(password="a guess"), "a wrong password for the user 'ada'"),
                (by_password("a-guess", login.password), "there is no such user")]
    for number, (wrong, why) in enumerate(attempts):
        client, began = connect(member), time.monotonic()
        assert client.knock(wrong) == (True, WRONG)
        # The member's clock counts whole milliseconds, and may be a tick behind.
        assert time.monotonic() - began > FIRST_PAUSE * 2**number - 0.01
        member.wait_log(f" at 127.0.0.1:{client.socket.getsockname()[1]} failed to log in: {why}\n")

    lines = member.log().count("\n")
    steady, flood = connect(member).enter(login), []
    for index in range(1, 301):
        flood.append(connect(member).socket)
        flood[-1].sendall(by_password("ada", f"guess {index}").offer())
        steady.send(request(APPEND, b"goes on"))
        assert steady.take_reply() == (0, index)
    assert baton_with(cluster, login, "append", "a newcomer").stdout == "301\n"
    assert {take_answer(each) for each in flood} == {f"-DENIED {WRONG}"}
    wait_metric(member, "login_failures_total", len(attempts) + len(flood))
    member.stop()
    assert member.log().count("\n") < lines + 20
    assert "guess" not in member.log() and login.password not in member.log()


def test_the_audit_names_the_user_and_its_address(cluster):
    admin, writer = add_user(cluster, "ada", "admin"), add_user(cluster, "wes", "write")
    cluster.append("a", "b")
    asked, newcomer = cluster.followers()[0], cluster.prepare_member()
    for command, deed in [
        (["trim", 2], "trim the log before entry 2"),
        (["secret", "rotate"], "rotate the secret"),
        (["member", "add", newcomer.address], f"add a member at 127.0.0.1, port {newcomer.port}"),
        (["member", "remove", 3], "remove member 3"),
        (["user", "add", "bo", "--role=read"], "add the user 'bo', with the role read"),
        (["user", "remove", "bo"], "remove the user 'bo'"),
        (["transfer", asked.index], f"hand leadership to member {asked.index}"),
    ]:
        errors = baton_with(cluster, writer, "--node", asked.index, *command, status=1).stderr
        assert "access denied" in errors
        baton_with(cluster, admin, "--node", asked.index, *command)
        asked.wait_log(f" asks to {deed}\n")
        assert re.search(rf"user 'ada' at 127\.0\.0\.1:\d+ asks to {deed}\n", asked.log())
    assert re.search(r"user 'wes' at 127\.0\.0\.1\S* may not trim the log", asked.log())
    assert not re.search("'wes' .* asks to", asked.log())
