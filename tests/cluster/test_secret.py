"""Peers and libbaton prove a key, by TLS, before they say or hear anything else."""

import contextlib
import re
import socket

import pytest

from handshake import (NO_KEY, PEER_OPENING, agreed_secret, choose, clients_key, members_key, offer,
                       secret_of_text, take_answer, take_rest)
from keyed_tls import Channel
from network_client import APPEND, DATA, Login, NetworkClient, by_secret, request
from network_client import frame as native_frame
from peer_port import (HELLO, WELCOME, answer, call, call_as, frame, frames_until_closed, hello,
                       meet, next_frame, pick_up, start_alone)
from programs import wait_until
from scratch import write_secret

SECRET = "the secret of these tests"
OTHER = "the secret of somebody else"
KEY = members_key(secret_of_text(SECRET))
OTHER_KEY = members_key(secret_of_text(OTHER))
LOGIN = by_secret(secret_of_text(SECRET))
OFFER = offer(PEER_OPENING, [KEY], 1, 0)
NO_PROOF = "it does not prove the key that was agreed on"
ALERT_BYTES = 24  # at most, as a record


def set_secret(cluster, text):
    path = write_secret(cluster.folder / "secret", f"{text}\n")
    cluster.configure(secret_file=path if text else None)


def lone_member(make_cluster, index, size=2):
    cluster = make_cluster(size, start=False)
    set_secret(cluster, SECRET)
    return cluster, cluster.members[index]


def answer_to(member, offered, source="127.0.0.1"):
    with call(member, source) as connection:
        connection.sendall(offered)
        return take_answer(connection)


def start_listening(member, sources=("127.0.0.1",)):
    """Returns once it has resolved the others' addresses, before which it takes no call."""
    start_alone(member)
    wait_until(lambda: all(answer_to(member, OFFER, each) for each in sources), "it to take calls")


def begin_tls(connection, offered, key):
    connection.sendall(offered)
    assert take_answer(connection) == "+0"
    return Channel(connection, key)


def record(connection, offered, key, speech):
    """Says `speech` under TLS. Gives the channel, and every byte that went out after the offer."""
    channel = begin_tls(connection, offered, key)
    connection.sendall(first := channel.first_flight())
    assert channel.shake_hands(finish=False)
    connection.sendall(rest := channel.unsent() + channel.seal(speech))
    return channel, first + rest


def test_the_secret_file_is_set_changed_and_unset_one_member_at_a_time(cluster):
    entries = []
    secret = agreed_secret(cluster.members[0])
    for text in (SECRET, OTHER, None):
        set_secret(cluster, text)
        for member in cluster.members:
            member.stop()
            start_alone(member)
            entries.append(f"entry {len(entries)}")
            cluster.append(entries[-1], node=member.index)
        cluster.wait_settled()
        before, secret = secret, secret_of_text(text or OTHER)
        for member in cluster.members:
            assert agreed_secret(member, before if text else NO_KEY) == secret
    assert cluster.read() == entries


@pytest.mark.parametrize("secrets, reason", [
    ((SECRET, None), "member 0 has a secret, but member 1 has none"),
    ((None, SECRET), "member 1 has a secret, but member 0 has none"),
    ((SECRET, OTHER), "members 1 and 0 have different secrets"),
], ids=["listener only", "caller only", "different"])
def test_both_sides_say_why_they_refuse(make_cluster, secrets, reason):
    cluster = make_cluster(2, start=False)
    for member, secret in zip(cluster.members, secrets):
        set_secret(cluster, secret)
        start_alone(member)
    for member in cluster.members:
        # One with no secret_file has this advice only from the other.
        cluster.wait(lambda: re.search(f"{reason}.* set secret_file on every host", member.log()),
                     "the reason and its remedy")
        assert "met member" not in member.log()
        assert SECRET not in member.log()


def test_a_caller_without_the_key_gets_no_hello_and_displaces_nobody(make_cluster):
    cluster, member = lone_member(make_cluster, 0, size=3)
    start_listening(member)
    greeting = hello(cluster, 1, 0)
    with call_as(1, member, KEY) as live:
        meet(live, greeting)
        for key in [OTHER_KEY, NO_KEY, LOGIN.key, secret_of_text(SECRET)] * 10:
            assert answer_to(member, offer(PEER_OPENING, [key], 1, 0)).startswith("-DENIED ")
            # The right key's id is no secret.
            with call(member) as connection:
                connection.sendall(begin_tls(connection, OFFER, key).first_flight())
                assert len(take_rest(connection)) <= ALERT_BYTES

        assert answer_to(member, OFFER, "127.0.0.3") == ""
        assert answer_to(member, offer(PEER_OPENING, [KEY], 2, 1)).startswith(
            "-DENIED the call reached another member")
        member.wait_log("the call reached another member")
        for reason in ("have different secrets", NO_PROOF):
            assert 0 < member.log().count(reason) < 10
        assert member.log().count("met member") == 1 and "lost the connection" not in member.log()


def test_a_key_for_clients_makes_no_member_and_a_key_for_members_no_client(make_cluster):
    cluster = make_cluster(2)
    first, second = cluster.members
    secret = agreed_secret(second)
    published = (second.runtime_dir / "client-key").read_text()
    assert clients_key(secret).hex() in published and secret.hex() not in published
    for key in (clients_key(secret), members_key(clients_key(secret))):
        assert "different secrets" in answer_to(first, offer(PEER_OPENING, [key], 1, 0))
    with contextlib.closing(NetworkClient(first)) as client:
        assert not begin_tls(client.socket, by_secret(secret).offer(),
                             members_key(secret)).shake_hands()

    second.stop()
    (second.data_dir / "secret").write_text(published)
    second.start()
    assert second.wait_exit() != 0
    assert "holds a key for clients: a member needs the file named secret" in second.log()


def test_a_replayed_call_meets_nobody(make_cluster):
    cluster, member = lone_member(make_cluster, 0)
    start_listening(member)
    with call(member) as connection:
        live, recording = record(connection, OFFER, KEY, hello(cluster, 1, 0) + frame(WELCOME))
        assert next_frame(live) == HELLO
        member.wait_log("met member 1")
        with call(member) as again:
            again.sendall(OFFER + recording)
            assert take_answer(again) == "+0"
            take_rest(again)
        member.wait_log(NO_PROOF)
        assert member.log().count("met member") == 1 and "lost the connection" not in member.log()


def test_a_replayed_session_appends_nothing(make_cluster):
    cluster, member = lone_member(make_cluster, 0, size=1)
    cluster.start()
    speech = LOGIN.entry(0) + native_frame(DATA, request(APPEND, b"once"))
    with contextlib.closing(NetworkClient(member)) as client:
        _, recording = record(client.socket, LOGIN.offer(), LOGIN.key, speech)
        cluster.wait_commit(1)
    with contextlib.closing(NetworkClient(member)) as again:
        again.socket.sendall(LOGIN.offer() + recording)
        assert take_answer(again.socket) == "+0"
        take_rest(again.socket)
    member.wait_log(f"failed to log in: {NO_PROOF}")
    assert cluster.append("next") == [2]


def smuggle(connection, offered, key, plain, place):
    """Puts plain bytes into the same packet as a part of a sound handshake. Gives what it hears."""
    connection.sendall(offered + plain * (place == "offer"))
    assert take_answer(connection) == "+0"
    channel = Channel(connection, key)
    with contextlib.suppress(ConnectionError):
        connection.sendall(channel.first_flight() + plain * (place == "first flight"))
        if channel.shake_hands(finish=False):
            connection.sendall(channel.unsent() + plain * (place == "last flight"))
    return take_rest(channel)


@pytest.mark.parametrize("has_key", [True, False])
def test_plain_bytes_are_never_taken_as_if_they_came_under_tls(make_cluster, has_key):
    pair, single = make_cluster(2, start=False), make_cluster(1, start=False)
    for cluster in (pair, single):
        set_secret(cluster, SECRET if has_key else None)
    key, login = (KEY, LOGIN) if has_key else (NO_KEY, Login())
    start_listening(pair.members[0])
    single.start()
    for place in ("offer", "first flight", "last flight"):
        with call(pair.members[0]) as connection:
            plain = hello(pair, 1, 0) + frame(WELCOME)
            assert smuggle(connection, offer(PEER_OPENING, [key], 1, 0), key, plain, place) == b""
        with contextlib.closing(NetworkClient(single.members[0])) as client:
            plain = login.entry(0) + native_frame(DATA, request(APPEND, b"smuggled"))
            assert smuggle(client.socket, login.offer(), login.key, plain, place) == b""
    assert "met member" not in pair.members[0].log()
    assert single.append("first") == [1]


class Recorder:
    """A socket that keeps what was sent on it."""

    def __init__(self, connection):
        self.recv, self._send, self.sent = connection.recv, connection.sendall, b""

    def sendall(self, data):
        self.sent += data
        self._send(data)


@pytest.mark.parametrize("flaw", ["other key", "no key", "reflected", "replayed", "plain"])
def test_a_listener_without_the_key_gets_no_hello(make_cluster, flaw):
    cluster, member = lone_member(make_cluster, 1)
    greeting = hello(cluster, 0, 1) + frame(WELCOME)
    with socket.create_server(("127.0.0.1", cluster.members[0].port)) as server:
        start_alone(member)
        with pick_up(server) as connection:
            choose(connection, KEY)
            real = Channel(recorder := Recorder(connection), KEY, calls=False)
            assert real.shake_hands() and next_frame(real) == HELLO

        with pick_up(server) as connection:
            choose(connection, KEY)
            if flaw.endswith("key"):
                impostor = Channel(connection, NO_KEY if flaw == "no key" else OTHER_KEY, False)
                assert not impostor.shake_hands()
            else:
                first_flight = connection.recv(4096)
                connection.sendall(
                    {"reflected": first_flight, "replayed": recorder.sent, "plain": greeting}[flaw])
            assert len(take_rest(connection)) <= ALERT_BYTES
        member.wait_log(NO_PROOF)
        with answer(server, KEY) as later:
            assert "met member" not in member.log()
            meet(later, hello(cluster, 0, 1))


def test_a_call_begun_without_a_key_is_worth_nothing_once_there_is_a_secret(make_cluster):
    cluster = make_cluster(2, start=False)
    member = cluster.members[0]
    start_listening(member)
    with call_as(1, member) as early:
        cluster.members[1].start()
        agreed_secret(member)
        early.sendall(hello(cluster, 1, 0) + frame(WELCOME))
        assert frames_until_closed(early) in ([], [HELLO], [HELLO, WELCOME])
    assert member.log().count("met member") == 1 and "lost the connection" not in member.log()


@pytest.mark.parametrize("source", ["127.0.0.1", "127.0.0.2"], ids=["same host", "other host"])
def test_a_flood_does_not_push_out_a_member_in_mid_handshake(make_cluster, source):
    cluster, member = lone_member(make_cluster, 0, size=3)
    text = cluster.hosts_file.read_text()
    port = cluster.members[2].port
    cluster.hosts_file.write_text(text.replace(f"127.0.0.1:{port}", f"127.0.0.2:{port}"))
    start_listening(member, ["127.0.0.1", source])
    with contextlib.ExitStack() as stack:
        channel = begin_tls(stack.enter_context(call(member)), OFFER, KEY)
        if source == "127.0.0.1":
            assert channel.shake_hands()
            assert answer_to(member, OFFER) == "+0"  # by now it has seen the end of TLS
        for _ in range(100):
            stack.enter_context(call(member, source))
        member.wait_log("too many connections are waiting")
        assert channel.shake_hands()
        meet(channel, hello(cluster, 1, 0))


def test_another_version_is_refused_by_name(make_cluster):
    _, member = lone_member(make_cluster, 0)
    start_listening(member)
    reason = "the two speak different versions of Baton's protocol"
    assert answer_to(member, offer(PEER_OPENING, [KEY], 1, 0, version=4)[:8]) == f"-ERR {reason}"
    member.wait_log(reason)
