"""Peers prove the secret to each other before they say anything else."""

import contextlib
import hashlib
import hmac
import os
import socket
import struct

import pytest

from peer_port import (
    CHALLENGE, HELLO, PROOF, REFUSAL, SETUP, WELCOME,
    call, frame, frames_until_closed, hello, next_frame, read_frame, start_alone,
)
from programs import PATIENCE, wait_until
from scratch import write_secret

SECRET = "the secret of these tests"
OTHER = "the secret of somebody else"


def set_secret(cluster, text):
    path = write_secret(cluster.folder / "secret", f"{text}\n")
    cluster.configure(secret_file=path if text else None)


def lone_member(make_cluster, index, size=2):
    cluster = make_cluster(size, start=False)
    set_secret(cluster, SECRET)
    return cluster, cluster.members[index]


def start_listening(member, sources=("127.0.0.1",)):
    """Returns once it has resolved the others' addresses, before which it takes no call."""

    def answers(source):
        with call(member, source) as connection:
            connection.sendall(frame(CHALLENGE, b"BTNP" + bytes(4)))
            return frames_until_closed(connection)

    start_alone(member)
    wait_until(lambda: all(map(answers, sources)), "it to take calls")


class Peer:
    """One side of daemon/peers/handshake.h, a step at a time."""

    def __init__(self, connection, sender, receiver, nonce=None):
        self.connection = connection
        self.connection.settimeout(PATIENCE)
        self.calls = sender > receiver
        self.challenges = [b"", b""]
        self.hellos = [bytes(32), bytes(32)]
        self.challenges[self.calls] = (
            b"BTNP" + struct.pack("<III", 1, sender, receiver) + (nonce or os.urandom(32))
        )

    def send(self, kind, payload):
        self.connection.sendall(frame(kind, payload))

    def expect(self, kind):
        got, payload = read_frame(self.connection)
        assert got == kind
        return payload

    def proof(self, purpose, secret=SECRET):
        text = f"peer {purpose}\0".encode() + b"".join(self.challenges + self.hellos)
        return hmac.digest(hashlib.sha256(secret.encode()).digest(), text, "sha256")

    def swap_challenges(self):
        self.send(CHALLENGE, self.challenges[self.calls])
        self.challenges[not self.calls] = self.expect(CHALLENGE)

    def swap_proofs(self):
        ours, theirs = ("caller", "listener") if self.calls else ("listener", "caller")
        self.send(PROOF, self.proof(f"{ours} proof"))
        assert self.expect(PROOF) == self.proof(f"{theirs} proof")

    def swap_hellos(self, greeting):
        self.connection.sendall(greeting)
        self.hellos[self.calls] = hashlib.sha256(greeting[8:]).digest()
        self.hellos[not self.calls] = hashlib.sha256(self.expect(HELLO)).digest()

    def finish(self, greeting):
        ours, theirs = ("caller", "listener") if self.calls else ("listener", "caller")
        self.swap_hellos(greeting)
        assert self.expect(WELCOME) == self.proof(f"{theirs} welcome")
        self.send(WELCOME, self.proof(f"{ours} welcome"))
        self.expect(SETUP)


def test_the_secret_is_set_rotated_and_removed_one_member_at_a_time(cluster):
    entries = []
    for secret in (SECRET, OTHER, None):
        set_secret(cluster, secret)
        for member in cluster.members:
            member.stop()
            start_alone(member)
            # The majority is the two that have not restarted yet, and then the two that have.
            entries.append(f"entry {len(entries)}")
            cluster.append(entries[-1], node=2 if member.index == 0 else 0)
        cluster.wait_settled()
    assert cluster.read() == entries


@pytest.mark.parametrize("secrets, reasons", [
    ((SECRET, None), ("a secret here but none there", "a secret there but none here")),
    ((None, SECRET), ("a secret there but none here", "a secret here but none there")),
    ((SECRET, OTHER), ("the secret here differs from the one there",) * 2),
], ids=["listener only", "caller only", "different"])
def test_both_sides_say_why_they_refuse(make_cluster, secrets, reasons):
    cluster = make_cluster(2, start=False)
    for member, secret in zip(cluster.members, secrets):
        set_secret(cluster, secret)
        start_alone(member)
    for member, reason in zip(cluster.members, reasons):
        member.wait_log(f"{reason}; set secret_file on every host")
        assert "met member" not in member.log()
        assert SECRET not in member.log()


def test_a_caller_without_the_secret_gets_nothing_and_displaces_nobody(make_cluster):
    cluster, member = lone_member(make_cluster, 0, size=3)
    start_listening(member)
    greeting = hello(cluster, 1, 0)
    nonce = os.urandom(32)
    with call(member) as live:
        real = Peer(live, 1, 0, nonce)
        real.swap_challenges()
        old_proof = real.proof("caller proof")
        real.swap_proofs()
        real.finish(greeting)

        attempts = [
            lambda peer: frame(PROOF, peer.proof("caller proof", OTHER)),
            lambda peer: frame(PROOF, old_proof),
            lambda peer: frame(PROOF, peer.proof("listener proof")),
            lambda peer: frame(PROOF, peer.proof("caller proof")[:-1]),
            lambda peer: frame(PROOF),
            lambda peer: b"",
        ]
        for attempt in attempts * 10:
            with call(member) as connection:
                peer = Peer(connection, 1, 0, nonce)
                peer.swap_challenges()
                connection.sendall(attempt(peer) + greeting + frame(WELCOME))
                assert frames_until_closed(connection) in ([], [REFUSAL])

        for source, opening, answer in [
            ("127.0.0.1", greeting + frame(WELCOME), [REFUSAL]),
            ("127.0.0.3", frame(CHALLENGE, real.challenges[1]), []),
            ("127.0.0.1", frame(CHALLENGE, b"BTNP" + struct.pack("<III32x", 1, 2, 1)), [REFUSAL]),
        ]:
            with call(member, source) as connection:
                connection.sendall(opening)
                assert frames_until_closed(connection) == answer
        member.wait_log("the call reached another member")
        assert 0 < member.log().count("the secret here differs") < 10
        assert "lost the connection" not in member.log()


def test_a_welcome_must_cover_both_hellos(make_cluster):
    cluster, member = lone_member(make_cluster, 0)
    start_listening(member)
    for flaw in ("its hello", "our hello", "reflected", "first proof", "empty"):
        with call(member) as connection:
            peer = Peer(connection, 1, 0)
            peer.swap_challenges()
            first_proof = peer.proof("caller proof")
            peer.swap_proofs()
            peer.swap_hellos(hello(cluster, 1, 0))
            theirs = peer.expect(WELCOME)
            if flaw.endswith("hello"):
                peer.hellos[flaw == "our hello"] = hashlib.sha256(b"altered").digest()
            welcomes = {"reflected": theirs, "first proof": first_proof, "empty": b""}
            peer.send(WELCOME, welcomes.get(flaw, peer.proof("caller welcome")))
            assert SETUP not in frames_until_closed(connection)
    member.wait_log("the handshake was altered on its way")
    assert "met member" not in member.log()


@pytest.mark.parametrize("flaw", ["other secret", "reflected", "replayed", "skipped"])
def test_a_listener_without_the_secret_gets_no_hello(make_cluster, flaw):
    cluster, member = lone_member(make_cluster, 1)
    greeting = hello(cluster, 0, 1)
    nonce = os.urandom(32)
    with socket.create_server(("127.0.0.1", cluster.members[0].port)) as server:
        server.settimeout(PATIENCE)
        start_alone(member)
        with server.accept()[0] as connection:
            real = Peer(connection, 0, 1, nonce)
            real.swap_challenges()
            old_proof = real.proof("listener proof")
            real.swap_proofs()
            real.finish(greeting)
        with server.accept()[0] as connection:
            peer = Peer(connection, 0, 1, nonce)
            peer.swap_challenges()
            answers = {
                "other secret": frame(PROOF, peer.proof("listener proof", OTHER)),
                "reflected": frame(PROOF, peer.expect(PROOF)),
                "replayed": frame(PROOF, old_proof),
                "skipped": b"",
            }
            connection.sendall(answers[flaw] + greeting + frame(WELCOME))
            assert next_frame(connection) is None


@pytest.mark.parametrize("source", ["127.0.0.1", "127.0.0.2"], ids=["same host", "other host"])
def test_a_flood_does_not_push_out_a_member_in_mid_handshake(make_cluster, source):
    cluster, member = lone_member(make_cluster, 0, size=3)
    text = cluster.hosts_file.read_text()
    port = cluster.members[2].port
    cluster.hosts_file.write_text(text.replace(f"127.0.0.1:{port}", f"127.0.0.2:{port}"))
    start_listening(member, ["127.0.0.1", source])
    with contextlib.ExitStack() as stack:
        peer = Peer(stack.enter_context(call(member)), 1, 0)
        peer.swap_challenges()
        if source == "127.0.0.1":
            peer.swap_proofs()
        for _ in range(100):
            stack.enter_context(call(member, source))
        member.wait_log("too many connections are waiting")
        if source != "127.0.0.1":
            peer.swap_proofs()
        peer.finish(hello(cluster, 1, 0))


def test_a_newer_challenge_is_refused_by_name(make_cluster):
    _, member = lone_member(make_cluster, 0)
    start_listening(member)
    with call(member) as connection:
        connection.sendall(frame(CHALLENGE, b"BTNP" + struct.pack("<I", 2) + bytes(100)))
        assert frames_until_closed(connection)[-1] == REFUSAL
    member.wait_log("run the same version of Baton")
