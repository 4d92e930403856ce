"""Logins and roles at the Redis port. A local admin that logs in has only its user's role."""

import re
import time

import pytest

from logins import ROLES, add_roles, add_user, dial, logged_in
from monitoring import metrics
from programs import ROOT
from resp import OK, PONG, QUEUED, Client, encode, is_error, pairs
from scratch import write_secret
from users import needs_root

ANYBODY = "none"

# The least role for each command, with arguments on which it does no harm.
COMMANDS = {
    "auth": (ANYBODY, "a b c"),
    "hello": (ANYBODY, "9"),
    "quit": (ANYBODY, ""),
    "xadd": ("write", "log * data x"),
    "baton.xadd": ("write", "log * data x"),
    "xtrim": ("admin", "log MAXLEN 100"),
    "baton.transfer": ("admin", "0"),
    "baton.member add": ("admin", "no:such:address"),
    "baton.member remove": ("admin", "0"),
    **{name: ("read", arguments) for arguments, names in {
        "": "multi, exec, discard, ping, info, role, dbsize, acl whoami, client id, "
            "client getname, command docs, slowlog get, slowlog len, latency latest, "
            "latency histogram, sentinel masters, unsubscribe, punsubscribe, baton.status, "
            "baton.clusterid, baton.member list",
        "log": "echo, xlen, xinfo stream, xinfo groups, type, exists, ttl, pttl, keys, "
               "memory usage, client setname, config get, subscribe, psubscribe, "
               "sentinel get-master-addr-by-name, sentinel master, sentinel replicas, "
               "sentinel slaves, sentinel sentinels",
        "0": "select, scan",
        "log - +": "xrange, xrevrange",
        "STREAMS log 0": "xread",
        "log group": "xinfo consumers",
        "lib-name x": "client setinfo",
    }.items() for name in names.split(", ")},
}

TRIMS = [f"{name} log {rule} * data x".split() for name in ("XADD", "BATON.XADD")
         for rule in ("MAXLEN 0", "MAXLEN ~ 0", "minid 2", "NOMKSTREAM MINID ~ 2 LIMIT 0")]


@pytest.fixture
def lone(make_cluster):
    return make_cluster(1, ring_size="2MiB")


def add(text):
    return ["XADD", "log", "*", "data", text]


def test_the_table_has_every_command():
    source = "".join(path.read_text() for path in (ROOT / "ports" / "redis").glob("*.c"))
    tables = "".join(re.findall(r"struct command \w+\[\] = \{(.*?)\{0\},\s*\};", source, re.DOTALL))
    rows = re.findall(r'\{"([^"]+)",\s*(?:NULL|"([^"]+)")', tables)
    assert len(rows) == tables.count("{")
    assert sorted(" ".join(row).strip() for row in rows) == sorted(COMMANDS)


@pytest.mark.parametrize("role", [pytest.param(ANYBODY, marks=needs_root), *ROLES])
def test_every_command_for_every_role(lone, role):
    member = lone.members[0]
    password = None if role == ANYBODY else add_user(lone, "ada", role)
    rank = (ANYBODY, *ROLES).index
    for name, (needed, arguments) in COMMANDS.items():
        client = logged_in(Client(member), "ada", password) if password else Client(dial(member))
        reply = client(*name.split(), *arguments.split())
        if rank(role) >= rank(needed):
            assert not is_error(reply, ("NOAUTH", "NOPERM", "ERR wrong number")), name
        elif role == ANYBODY:
            assert is_error(reply, "NOAUTH"), name
        else:
            assert is_error(reply, "NOPERM") and reply.text.endswith(f"the role {needed}"), name
        client.close()
    assert len(lone.read()) == (2 if rank(role) >= rank("write") else 0)


def test_no_spelling_of_a_trim_gets_past_a_writer(lone):
    passwords = add_roles(lone)
    lone.append("a", "b", "c")
    client = logged_in(Client(lone.members[0]), "write", passwords["write"])
    for trim in [["XTRIM", "log", "MAXLEN", 0], *TRIMS]:
        assert is_error(client(*trim), "NOPERM"), trim
        _, queued, denied, outcome = client.pipeline([["MULTI"], add("x"), trim, ["EXEC"]])
        assert queued == QUEUED and is_error(denied, "NOPERM") and is_error(outcome, "EXECABORT")
    assert lone.read() == ["a", "b", "c"]
    before = metrics(lone.members[0])["requests_denied_total"]
    first, denied, last = client.pipeline([add("d"), TRIMS[0], add("e")])
    assert (first, last) == ("4-0", "5-0") and is_error(denied, "NOPERM")
    assert metrics(lone.members[0])["requests_denied_total"] == before + 1
    lone.members[0].wait_log("user 'write' at 127.0.0.1")
    assert lone.read() == list("abcde")


def test_a_command_has_one_user_from_start_to_end(lone):
    passwords = add_roles(lone)
    admin, reader = (["AUTH", role, passwords[role]] for role in ("admin", "read"))
    lone.append("a", "b")
    client = Client(lone.members[0])
    for login in (reader, ["HELLO", 2, *reader]):
        *_, refused, outcome = client.pipeline([admin, ["MULTI"], TRIMS[0], login, ["EXEC"]])
        assert "inside a transaction" in refused.text and is_error(outcome, "EXECABORT")
    assert lone.read() == ["a", "b"] and client("ACL", "WHOAMI") == "admin"

    trimming = ["XADD", "log", "MAXLEN", 2, "*", "data", "d"]
    *done, denied = client.pipeline([add("c"), trimming, reader, ["XLEN", "log"], add("e")])
    assert done == ["3-0", "4-0", OK, 2] and is_error(denied, "NOPERM")
    lone.members[0].wait_log("user 'admin' at 127.0.0.1")


@needs_root
def test_only_a_users_password_logs_in(make_cluster, tmp_path):
    secret = "the secret of these tests"
    cluster = make_cluster(1, secret_file=write_secret(tmp_path / "secret", secret))
    member = cluster.members[0]
    ada, default = add_user(cluster, "ada", "write"), add_user(cluster, "default", "read")
    wrong = [["AUTH", secret], ["AUTH", "ada", ""], ["AUTH", ada], ["AUTH", ada, "ada"],
             ["AUTH", b"ada\0", ada], ["HELLO", 3, "AUTH", "ada", default]]
    # As different users of this host, whose pauses do not add up.
    clients = [Client(dial(member, 60000 + number)) for number in range(len(wrong))]
    for client, command in zip(clients, wrong):
        client.socket.sendall(encode(*command) + encode("PING"))
    for client in clients:
        assert is_error(client.receive(), "WRONGPASS") and is_error(client.receive(), "NOAUTH")

    client = Client(dial(member))
    assert is_error(client("HELLO", 3), "NOAUTH")
    assert client.pipeline([["AUTH", default], ["ACL", "WHOAMI"]]) == [OK, "default"]
    assert pairs(client("HELLO", 3, "AUTH", "ada", ada))["proto"] == 3
    assert client(*add("x" * 100_000)) == "1-0"
    assert "request is too large" in Client(dial(member))(*add("x" * 100_000)).text
    member.wait_log("failed to log in: a wrong password for the user 'ada'")
    assert not any(word in member.log() for word in (secret, ada, default))


def test_a_wrong_login_is_answered_late_and_holds_up_what_is_behind_it(lone):
    member = lone.members[0]
    client, other = Client(member), Client(member)
    for pause in (0.05, 0.1, 0.2):
        began = time.monotonic()
        assert is_error(client("AUTH", "guess"), "WRONGPASS")
        assert time.monotonic() - began > pause - 0.01
    began = time.monotonic()
    client.socket.sendall(encode("AUTH", "guess") + encode(*add("behind")))
    lone.wait(lambda: other("XLEN", "log") == 1, "the local admin's append")
    assert time.monotonic() - began > 0.39
    assert is_error(client.receive(), "WRONGPASS") and client.receive() == "1-0"


def test_a_flood_of_wrong_logins_neither_fills_the_log_nor_stalls_appends(lone):
    member = lone.members[0]
    password = add_user(lone, "ada", "write")
    writer = logged_in(Client(member), "ada", password)
    lines = member.log().count("\n")
    flood = []
    for number in range(500):
        flood.append(Client(member))
        flood[-1].socket.sendall(encode("AUTH", "ada", "guess") * 20)
        assert writer(*add("x")) == f"{number + 1}-0"
    lone.wait(lambda: metrics(member)["login_failures_total"] >= 500, "the failures")
    assert logged_in(Client(member), "ada", password)("PING") == PONG
    assert 1 <= member.log().count("\n") - lines <= 12


@needs_root
def test_a_flood_of_refused_commands_pushes_no_line_out_of_the_log(lone):
    member = lone.members[0]
    reader = logged_in(Client(member), "ada", add_user(lone, "ada", "read"))
    for client, error in [(reader, "NOPERM"), (Client(dial(member)), "NOAUTH")]:
        for _ in range(10):
            assert is_error(client.pipeline([add("x")] * 1000)[-1], error)
    assert metrics(member)["requests_denied_total"] == 10_000
    member.stop()
    assert "may not append" in member.log() and "lines were lost" not in member.log()


@pytest.mark.threads
def test_a_removed_users_connections_end_on_every_member(cluster):
    password, other = add_user(cluster, "ada", "write"), add_user(cluster, "bob", "read")
    follower = cluster.followers()[0]
    cluster.wait(lambda: Client(follower)("AUTH", "bob", other) == OK, "the users to spread")
    idle, blocked, subscriber, queuing = (logged_in(Client(follower), "ada", password)
                                          for _ in range(4))
    stays = logged_in(Client(follower), "bob", other)
    blocked.socket.sendall(encode("XREAD", "BLOCK", 0, "STREAMS", "log", "$") + encode(*add("x")))
    assert subscriber("SUBSCRIBE", "+switch-master")[0] == "subscribe"
    assert queuing.pipeline([["MULTI"], add("x")]) == [OK, QUEUED]
    cluster.wait(lambda: stays.info("blocked_clients") == 1, "the reader to block")

    cluster.baton("user", "remove", "ada")
    assert all(client.is_closed() for client in (idle, blocked, subscriber, queuing))
    assert cluster.append("a") == [1] and stays("XLEN", "log") == 1
    assert is_error(stays("AUTH", "ada", password), "WRONGPASS")


def test_a_login_waits_a_moment_for_a_member_that_does_not_know_the_users(make_cluster):
    cluster = make_cluster(2, start=False, ring_size="2MiB")
    member = cluster.members[0]
    member.start()
    member.wait_log("ready for peers")
    client = Client(member)
    client.socket.sendall(encode("AUTH", "ada", "early") + encode("PING"))
    assert is_error(client.receive(), "LOADING") and client.is_closed()
    assert metrics(member)["login_failures_total"] == 0

    cluster.start()
    login = ["AUTH", "ada", add_user(cluster, "ada", "read")]
    cluster.stop()
    member.start()
    member.wait_log("ready for peers", 2)
    assert Client(member).pipeline([login, ["ACL", "WHOAMI"]]) == [OK, "ada"]


def test_one_user_cannot_take_every_connection(make_cluster):
    cluster = make_cluster(1, start=False)
    member = cluster.members[0]
    member.start(["prlimit", "--nofile=512"])
    cluster.wait_settled()
    passwords = add_roles(cluster)
    most = Client(member).info("maxclients")
    held = []
    while (reply := (client := Client(member))("AUTH", "write", passwords["write"])) == OK:
        held.append(client)
    assert reply.text == "ERR max number of clients reached" and client.is_closed()
    assert most // 2 - 1 <= len(held) <= most // 2 + 1
    assert held[0]("AUTH", "write", passwords["write"]) == OK
    assert logged_in(Client(member), "read", passwords["read"])("PING") == PONG
    held.pop().close()
    cluster.wait(lambda: Client(member)("AUTH", "write", passwords["write"]) == OK, "a place")
