"""Users are kept in the log, and outlive all that entries do."""

import contextlib
import os
import re
import struct
from pathlib import Path
from types import SimpleNamespace

import pytest

from backups import LONG, QUICK, back_up, checksum, recover, wipe
from disks import SmallDisks, Spot, segments
from logins import logged_in
from machines import MIB, listed
from network_client import NetworkClient, by_password, request as network_request
from raw_session import (PAGE_BYTES, QUEUE_BYTES, REPLIES_PRODUCED, REPLY_BYTES, request,
                         session_with)
from resp import OK as LOGGED_IN, Client, client_port

USERS = "baton.users"
MACHINE, USER, LOOKUP, BACKUP = 9, 10, 21, 24
REGISTER, BEGIN, CHUNK, CLOSE = 2, 4, 5, 6
OK, INVALID, REFUSED = 0, 4, 11
BRIEF = "--timeout=500ms"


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


def run_as(cluster, user, *words, status=0):
    return cluster.baton(LONG, "--user", user["name"], *words, status=status,
                         env={**os.environ, "BATON_PASSWORD": user["password"]})


def test_a_change_holds_on_every_member_when_the_command_returns(cluster):
    for round_number in range(3):
        user = add(cluster, "al", "write")
        for member in cluster.members:
            run_as(cluster, user, "--node", member.index, "append", f"round {round_number}")
        assert "role admin" in run_as(cluster, user, "user", "list", status=1).stderr
        cluster.baton(LONG, "user", "remove", "al")
        for member in cluster.members:
            assert "access denied" in run_as(cluster, user, "--node", member.index, "status",
                                             status=1).stderr


def test_a_member_lets_its_users_in_after_a_restart_with_no_leader(cluster):
    user = add(cluster, "al")
    cluster.stop()
    cluster.members[1].start()
    cluster.wait_status(1)
    cluster.wait(lambda: run_as(cluster, user, "--node", 1, "status", status=None).stdout,
                 "the user to get in")


def ask(cluster, session, kind, payload=b"", *body):
    """Gives the reply's status and payload. The body is up to three numbers."""
    start = session.get(REPLIES_PRODUCED)
    head = request(kind, len(payload))[:24] + struct.pack(f"<{len(body)}Q", *body)
    session.publish(head.ljust(64, b"\0") + payload + bytes(-len(payload) % 8))
    cluster.wait(lambda: session.get(REPLIES_PRODUCED) > start, "the reply")
    at = PAGE_BYTES + QUEUE_BYTES + start
    length, status = struct.unpack_from("<I2xH", session.memory, at)
    return status, session.memory[at + REPLY_BYTES:at + REPLY_BYTES + length]


def user_record(name, role, hashes=b"h" * 64):
    return struct.pack("<64s64sB7x", name, hashes, role)


def test_a_bad_change_is_refused_and_a_repeated_one_is_not(make_cluster):
    cluster = make_cluster(1)
    add(cluster, "first")
    with session_with(cluster.members[0]) as session:
        for payload in (b"", user_record(b"al", 1)[:-8], user_record(b"al", 1) + bytes(8),
                        user_record(b"", 1), user_record(b"a" * 64, 1), user_record(b"a\nb", 1),
                        user_record(b"al", 4)):
            assert ask(cluster, session, USER, payload)[0] == INVALID
        for _ in range(2):
            assert ask(cluster, session, USER, user_record(b"al", 2))[0] == OK
        for payload in (user_record(b"al", 3), user_record(b"al", 2, b"other")):
            assert ask(cluster, session, USER, payload)[0] == REFUSED
        for number in range(253):
            assert ask(cluster, session, USER, user_record(b"u%d" % number, 1))[0] == OK
    assert "at most 255 users" in refusal(cluster, "user", "add", "bo", "--role=read")
    cluster.stop()
    cluster.start()
    users = users_of(cluster)
    assert len(users) == 255 and users["al"] == "write"


def registry_of(cluster, session):
    """Each machine's id, next index, first point, snapshot id and snapshot end, by name."""
    _, report = ask(cluster, session, LOOKUP, bytes(32), 2)
    (count,) = struct.unpack_from("<I", report, 56)
    rows = struct.iter_unpack("<QQ24sQ8xQ24x64s", report[64:64 + 152 * count])
    return {row[-1].rstrip(b"\0").decode(): row[:-1] for row in rows}


def test_a_snapshot_is_fetched_without_the_users_that_lie_within_it(make_cluster):
    cluster = make_cluster(1, retain="16MiB")
    add(cluster, "first")
    cluster.baton(LONG, "kv", "put", "key", "value")
    with session_with(cluster.members[0]) as session:
        for number in range(15):
            status, _ = ask(cluster, session, MACHINE, b"m%d" % number, REGISTER)
            assert status == (OK if number < 14 else REFUSED)
        for _ in range(17):
            cluster.baton(LONG, "append", "--file", "-", input=bytes(MIB))
        order = struct.pack("<QQQ", registry_of(cluster, session)["m0"][0], 18, 0)
        users_id = registry_of(cluster, session)[USERS][3]
        assert ask(cluster, session, MACHINE, order, BEGIN, users_id)[0] == INVALID
        assert ask(cluster, session, MACHINE, order, BEGIN, 7)[0] == OK
        assert ask(cluster, session, USER, user_record(b"al", 1))[0] == OK
        cluster.append("an entry")
        assert ask(cluster, session, MACHINE, b"my state", CHUNK, 7, 0)[0] == OK
        assert ask(cluster, session, MACHINE, order, CLOSE, 7, 8)[0] == OK

        def fetch(name, snapshot_id, beyond=0):
            _, _, first, _, end = registry_of(cluster, session)[name]
            order = struct.pack("<Q8x24sQ16x", 3, first, end + beyond)
            return ask(cluster, session, BACKUP, order, snapshot_id)

        assert b"h" * 64 in fetch("m0", 0)[1]
        status, piece = fetch("m0", 7)
        assert (status, piece[32 + 48:]) == (OK, b"my state")
        for status, piece in (fetch("m0", 7, beyond=8), fetch(USERS, users_id),
                              fetch("m0", users_id)):
            assert status != OK and piece == b""


def grow(cluster, mebibytes):
    for _ in range(mebibytes):
        cluster.baton(LONG, "append", "--sync", "--file", "-", input=bytes(MIB))


def test_a_chunk_that_looks_like_a_record_cannot_fake_damage(make_cluster):
    cluster = make_cluster(1, retain="32MiB", **QUICK)
    body = struct.pack("<IBBHQQQQ8s", 8, 9, 0, 0, 1 << 40, 17, 7, 0, b"a record")
    chunk = checksum(body, seed=5) + body + b"z" * 200
    with session_with(cluster.members[0]) as session:
        assert ask(cluster, session, MACHINE, b"m", REGISTER)[0] == OK
        grow(cluster, 17)
        order = struct.pack("<QQQ", registry_of(cluster, session)["m"][0], 18, 0)
        assert ask(cluster, session, MACHINE, order, BEGIN, 7)[0] == OK
        assert ask(cluster, session, MACHINE, chunk, CHUNK, 7, 0)[0] == OK
        assert ask(cluster, session, MACHINE, order, CLOSE, 7, len(chunk))[0] == OK
        grow(cluster, 4)  # so that it is read from the disk
        end = registry_of(cluster, session)["m"][4]

        def fetch(point):
            return ask(cluster, session, BACKUP, struct.pack("<Q8x24sQ16x", 3, point, end), 7)

        status, piece = fetch(struct.pack("<QQQ", end - len(chunk), 17, 5))
        assert status == OK and fetch(piece[:24])[0] == INVALID
    assert "damage" not in cluster.members[0].log()


def test_a_damaged_table_is_neither_empty_nor_given_up_while_a_member_may_have_it(make_cluster):
    cluster = make_cluster(**QUICK)
    add(cluster, "intruder", "admin")
    grow(cluster, 4)
    cluster.stop()
    for member in cluster.members[:2]:
        Spot(member, "intruder").damage()
        member.start()
    cluster.wait_leader()
    for words in (["list"], ["remove", "intruder"]):
        assert "the record of the users cannot be read" in refusal(cluster, "user", *words)
    grow(cluster, 17)
    cluster.members[2].start()
    cluster.wait(lambda: "intruder" in cluster.baton("user", "list", status=None).stdout,
                 "the table to be mended")


def fill_up(cluster, disks, *members):
    for member in members:
        disks.fill_up(member)
    cluster.baton("--timeout=200ms", "append", "--sync", "--file", "-", input=bytes(MIB),
                  status=None)
    for member in members:
        member.wait_log("the disk is full")


def from_inside(member):
    """Its small disk is mounted only where it runs."""
    return SimpleNamespace(data_dir=Path(f"/proc/{member.pid}/root{member.data_dir}"))


def test_the_users_do_not_keep_a_trim_from_freeing_a_full_disk(make_cluster):
    cluster = make_cluster(1, start=False, **QUICK)
    with contextlib.closing(SmallDisks(cluster, cluster.members, 100 * MIB)) as disks:
        add(cluster, "app")
        grow(cluster, 50)
        fill_up(cluster, disks, *cluster.members)
        cluster.baton(LONG, "trim", 51)
        grow(cluster, 3)
        cluster.stop()


def test_a_leader_that_has_lost_the_table_serves_the_users_of_those_that_have_it(make_cluster):
    cluster = make_cluster(**QUICK)
    user = add(cluster, "survivor", "write")
    grow(cluster, 4)
    cluster.wait_commit(4)
    asked, blind = cluster.followers()
    for member in cluster.members:
        cluster.wait(lambda: b"survivor" in segments(member)[0].read_bytes(), "the table on disk")
        Spot(member, "survivor").damage()
    blind.stop()
    blind.start()
    blind.wait_log("the record of the users is damaged")
    cluster.wait_settled()
    cluster.transfer(blind.index)
    assert run_as(cluster, user, "--node", asked.index, "append", "served").stdout == "5\n"


def test_a_new_table_frees_the_full_disk_that_a_damaged_one_held(make_cluster):
    cluster = make_cluster(1, start=False, **QUICK)
    member = cluster.members[0]
    with contextlib.closing(SmallDisks(cluster, cluster.members, 100 * MIB)) as disks:
        add(cluster, "forgotten")
        grow(cluster, 4)
        Spot(from_inside(member), "forgotten").damage()
        member.stop()
        disks.start(member)
        member.wait_log("the record of the users is damaged")
        grow(cluster, 46)
        fill_up(cluster, disks, member)
        cluster.baton(LONG, "trim", 51)
        add(cluster, "new")
        grow(cluster, 3)
        cluster.stop()


def oldest_segment(member):
    return segments(from_inside(member))[0].name


def register(cluster, name):
    """A machine with no replica, which so holds the whole log."""
    with session_with(cluster.members[cluster.wait_leader()]) as session:
        assert ask(cluster, session, MACHINE, name.encode(), REGISTER)[0] == OK


def grow_and_add_admin(cluster):
    """In that order, so that the table of users does not hold the first segment."""
    grow(cluster, 24)
    return add(cluster, "ops", "admin")


def wait_let_in(cluster, member, user):
    with contextlib.closing(Client(member)) as client:
        cluster.wait(lambda: client("AUTH", user["name"], user["password"]) == LOGGED_IN,
                     f"member {member.index} to let its users in")


@pytest.mark.parametrize("words", [("trim", 25), ("machine", "drop", "idle")], ids=["trim", "drop"])
def test_a_full_disk_that_missed_a_removal_frees_nothing_for_that_user(make_cluster, words):
    cluster = make_cluster(start=False, **QUICK)
    member = cluster.members[2]
    with contextlib.closing(SmallDisks(cluster, [member], 100 * MIB)) as disks:
        if "drop" in words:
            register(cluster, "idle")
        admin = grow_and_add_admin(cluster)
        if "drop" in words:
            cluster.baton(LONG, "trim", 25)
        cluster.wait_commit(24)
        fill_up(cluster, disks, member)
        member.kill()
        cluster.baton(LONG, "user", "remove", "ops")
        cluster.stop()
        disks.start(member)
        member.wait_log("the disk is full", 2)
        oldest = oldest_segment(member)
        wait_let_in(cluster, member, admin)
        assert "no leader" in run_as(cluster, admin, BRIEF, *words, status=1).stderr
        assert oldest_segment(member) == oldest

        cluster.baton(BRIEF, *words, status=1)
        cluster.wait(lambda: oldest_segment(member) != oldest, "the host's admin to free the disk")
        member.kill()


def test_a_leader_frees_no_disk_for_a_user_until_a_majority_confirms_it(make_cluster):
    """For all that it knows, its silent followers have elected another, and removed the user."""
    cluster = make_cluster(start=False, fabric="ofi", ring_size="4MiB", heartbeat="20ms")
    with contextlib.closing(SmallDisks(cluster, cluster.members, 100 * MIB)) as disks:
        admin = grow_and_add_admin(cluster)
        fill_up(cluster, disks, *cluster.followers())  # first, so that it cannot hand over
        leader, followers = cluster.members[cluster.wait_leader()], cluster.followers()
        fill_up(cluster, disks, leader)
        oldest = oldest_segment(leader)
        for member in followers:
            member.freeze()
        # A full disk is tried once in each of the cluster's timeouts, and this lasts for two.
        assert run_as(cluster, admin, "--timeout=1s", "--node", leader.index, "trim", 25,
                      status=None).returncode != 0
        assert oldest_segment(leader) == oldest
        for member in followers:
            member.thaw()
        run_as(cluster, admin, "trim", 25)
        for member in cluster.members:
            member.wait_log("the disk has room again")
        cluster.stop()


@pytest.mark.parametrize("through", ["leader", "follower"])
def test_a_named_admin_frees_full_disks_on_which_nothing_commits(make_cluster, through):
    cluster = make_cluster(start=False, durability="disk", **QUICK)
    with contextlib.closing(SmallDisks(cluster, cluster.members, 100 * MIB)) as disks:
        register(cluster, "idle")
        admin = grow_and_add_admin(cluster)
        fill_up(cluster, disks, *cluster.followers())
        run_as(cluster, admin, BRIEF, "machine", "drop", "idle", status=3)
        # The next leader can commit neither that drop nor the start of its own epoch.
        cluster.members[cluster.wait_leader()].kill()
        where = ["--node", cluster.followers()[0].index] if through == "follower" else []
        run_as(cluster, admin, *where, "trim", 25)
        assert "idle" not in listed(cluster)
        grow(cluster, 3)
        cluster.stop()


def test_a_member_that_missed_a_removal_commits_nothing_for_that_user(cluster):
    """Its request waits at a frozen member, between those of a user that stays."""
    passwords = {name: add(cluster, name, "write")["password"] for name in ("gone", "stays")}
    follower = cluster.followers()[0]
    clients = [logged_in(Client(follower), name, passwords[name])
               for name in ("stays", "gone", "stays")]
    admin = add(cluster, "ops", "admin")["password"]
    native = NetworkClient(follower).enter(by_password("ops", admin))
    follower.freeze()
    for name in ("gone", "ops"):
        cluster.baton(LONG, "user", "remove", name)
    add(cluster, "gone", "write")  # with the same number, and another password
    for client, text in zip(clients, ("a", "late", "b")):
        client.send("XADD", "log", "*", "data", text)
    native.send(network_request(USER, user_record(b"back", 3)))
    follower.thaw()
    assert {clients[0].receive(), clients[2].receive()} == {"1-0", "2-0"}
    native.await_end()
    assert clients[0]("XADD", "log", "*", "data", "c") == "3-0"
    assert sorted(cluster.read()) == ["a", "b", "c"]
    expect(cluster, {"gone": "write", "stays": "write"})
    for client in (*clients, native):
        client.close()


def test_each_entry_of_one_step_counts_for_its_own_user(make_cluster):
    cluster = make_cluster(1)
    member = cluster.members[0]
    clients = {name: logged_in(Client(member), name, add(cluster, name, "write")["password"])
               for name in ("al", "bo")}
    for _ in range(10):
        member.freeze()
        for name, client in clients.items():
            client.send("XADD", "log", "*", "data", f"from {name}")
        member.thaw()
        assert all(client.receive().endswith("-0") for client in clients.values())
    cluster.stop()
    stored = segments(member)[0].read_bytes()
    user_before_payload = 48 - 13
    senders = {(found[0], stored[found.start() - user_before_payload])
               for found in re.finditer(b"from (?:al|bo)", stored)}
    assert len(senders) == len(dict(senders)) == len(set(dict(senders).values())) == 2
    for client in clients.values():
        client.close()


def test_the_leader_names_the_member_that_was_asked_and_not_the_relay(on_network):
    network = on_network(0.3)
    cluster = network.cluster
    leader = cluster.members[cluster.wait_leader()]
    member, relay = cluster.followers()
    with contextlib.closing(Client(network.connect(member.index, client_port(member)))) as client:
        client("XADD", "log", "*", "data", "a")
        network.cut(member.index, leader.index, None)
        network.cut(leader.index, member.index, None)
        member.wait_log(f"serving through member {relay.index}")
        assert client("XTRIM", "log", "MINID", "2") == 1
    leader.wait_log(f"as asked through member {member.index}")
