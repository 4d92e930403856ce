"""Every request, in libbaton's protocol, from every kind of caller."""

import contextlib
import os
import re
import socket
import struct
from typing import NamedTuple, Optional

import pytest

import raw_session
from handshake import agreed_secret, take_answer, take_rest
from logins import add_user, dial
from network_client import DATA, REPLY, Login, NetworkClient, by_password, by_secret, frame
from programs import PATIENCE, ROOT
from users import CLIENT, GROUP, STRANGER, acting_as, needs_root

READ, WRITE, ADMIN = 1, 2, 3


def enumeration(header, name):
    text = re.sub(r"/\*.*?\*/", "", (ROOT / "common/wire" / header).read_text(), flags=re.S)
    items = re.search(rf"enum {name} {{(.*?)}}", text, re.S)[1].split(",")
    pairs = (item.split("=") for item in items if item.strip())
    return {name.strip(): int(number) for name, number in pairs}


KINDS = enumeration("request.h", "request_kind")
STATUS = enumeration("request.h", "reply_status")
# Each of these goes in the first field of its request's body.
VARIANTS = {
    "REQUEST_BARRIER": enumeration("request.h", "barrier_question"),
    "REQUEST_KEYS": enumeration("request.h", "keys_question"),
    "REQUEST_LOOKUP": enumeration("request.h", "lookup_subject"),
    "REQUEST_MACHINE": enumeration("machine.h", "machine_step"),
}
RESUME, NO_WAIT, HELD = 1 << 0, 1 << 2, 1 << 10
FREEZE = 2


class Case(NamedTuple):
    role: int
    kind: str
    variant: Optional[str] = None
    body: tuple[int, ...] = ()
    payload: bytes = b""
    flags: int = 0
    has_effect: bool = False

    def encode(self):
        number = KINDS[self.kind]
        flags = self.flags | RESUME * (number < KINDS["REQUEST_STATUS"])
        body = (VARIANTS[self.kind][self.variant], *self.body) if self.variant else self.body
        head = struct.pack(f"<IBxH16x{len(body)}Q", len(self.payload), number, flags, *body)
        return head.ljust(64, b"\0") + self.payload + bytes(-len(self.payload) % 8)


def table(successor, spare_port):
    """In an order in which each change has something to change."""
    put = struct.pack("<H14xB3xII4x8x8s", 1, 1, 1, 1, b"kv")
    user = struct.pack("<64s64sB7x", b"eve", b"h" * 64, ADMIN)
    describe, records = struct.pack("<Q56x", 1), struct.pack("<Q56x", 3)
    return [
        Case(READ, "REQUEST_STATUS"),
        Case(WRITE, "REQUEST_APPEND", payload=b"an entry", has_effect=True),
        Case(READ, "REQUEST_READ", body=(1,), flags=NO_WAIT),
        Case(WRITE, "REQUEST_READ", body=(1,), flags=NO_WAIT | HELD),
        Case(READ, "REQUEST_BARRIER", "BARRIER_COMMIT"),
        Case(READ, "REQUEST_BARRIER", "BARRIER_OLDEST"),
        Case(READ, "REQUEST_BARRIER", "BARRIER_CONFIGURATION"),
        Case(READ, "REQUEST_BARRIER", "BARRIER_ERA", (1,)),
        Case(WRITE, "REQUEST_BARRIER", "BARRIER_RESERVE", payload=bytes(16)),
        Case(WRITE, "REQUEST_COMMAND", payload=put, has_effect=True),
        Case(READ, "REQUEST_KEYS", "KEYS_SYNC"),
        Case(READ, "REQUEST_KEYS", "KEYS_TIME_LEFT", (7,)),
        Case(WRITE, "REQUEST_KEYS", "KEYS_RENEW", (7,)),
        Case(READ, "REQUEST_LOOKUP", "LOOKUP_KEYS", payload=bytes(32)),
        Case(READ, "REQUEST_LOOKUP", "LOOKUP_MACHINES", payload=bytes(32)),
        Case(ADMIN, "REQUEST_LOOKUP", "LOOKUP_USERS", payload=bytes(32)),
        Case(READ, "REQUEST_MACHINE", "MACHINE_SYNC"),
        Case(WRITE, "REQUEST_MACHINE", "MACHINE_REGISTER", payload=b"counter", has_effect=True),
        Case(WRITE, "REQUEST_MACHINE", "MACHINE_BEGIN", (7,), bytes(24)),
        Case(WRITE, "REQUEST_MACHINE", "MACHINE_CHUNK", (7,), b"state"),
        Case(WRITE, "REQUEST_MACHINE", "MACHINE_CLOSE", (7,), bytes(24)),
        Case(ADMIN, "REQUEST_MACHINE", "MACHINE_DROP", payload=b"counter", has_effect=True),
        Case(ADMIN, "REQUEST_BACKUP", payload=describe),
        Case(WRITE, "REQUEST_BACKUP", body=(7,), payload=records),
        Case(ADMIN, "REQUEST_VERIFY"),
        Case(ADMIN, "REQUEST_RECOVER", body=(0,)),
        Case(ADMIN, "REQUEST_RECOVER", body=(1,)),
        Case(ADMIN, "REQUEST_TRIM", body=(3,), has_effect=True),
        Case(ADMIN, "REQUEST_USER", payload=user, has_effect=True),
        Case(ADMIN, "REQUEST_FAULT", body=(1000, 0, FREEZE), has_effect=True),
        Case(ADMIN, "REQUEST_TRANSFER", body=(successor,), has_effect=True),
        Case(ADMIN, "REQUEST_ADD_MEMBER", body=(2, 0, spare_port), payload=b"127.0.0.1",
             has_effect=True),
        Case(ADMIN, "REQUEST_REMOVE_MEMBER", body=(2,), has_effect=True),
        Case(ADMIN, "REQUEST_SECRET", body=(0,)),
        Case(ADMIN, "REQUEST_SECRET", body=(1,), has_effect=True),
    ]


def test_the_table_has_every_kind_and_variant():
    wanted = {(kind, variant) for kind in KINDS for variant in VARIANTS.get(kind, [None])}
    assert {(case.kind, case.variant) for case in table(0, 0)} == wanted


def over_tcp(client):
    def ask(request):
        client.send(request)
        return client.take_reply()

    return ask


def at_socket(cluster, session):
    def ask(request):
        start = session.get(raw_session.REPLIES_PRODUCED)
        session.publish(request)
        cluster.wait(lambda: session.get(raw_session.REPLIES_PRODUCED) > start, "the reply")
        at = raw_session.PAGE_BYTES + raw_session.QUEUE_BYTES + start
        _, _, status, _, value, _, _ = REPLY.unpack_from(session.memory, at)
        return status, value

    return ask


def insist(cluster, ask, case):
    """Gives the first status and value that are final."""

    def answer():
        reply = ask(case.encode())
        return reply[0] not in (STATUS["REPLY_RETRY"], STATUS["REPLY_UNKNOWN"]) and reply

    return cluster.wait(answer, f"an answer to {case}")


@contextlib.contextmanager
def in_the_group():
    os.setegid(GROUP)
    try:
        with acting_as(CLIENT):
            yield
    finally:
        os.setegid(0)


def stranger_at(member):
    return contextlib.closing(NetworkClient(member, connection=dial(member)))


def open_callers(stack, cluster, member, logins):
    """Each one's name, role and way to ask."""
    for name, (role, login) in logins.items():
        yield name, role, over_tcp(stack.enter_context(stranger_at(member)).enter(login))
    for name, role, login in [("root", ADMIN, Login()), ("root as reader", *logins["read"])]:
        client = stack.enter_context(contextlib.closing(NetworkClient(member)))
        yield name, role, over_tcp(client.enter(login))
    for name, who in [("root's socket", contextlib.nullcontext), ("group's socket", in_the_group)]:
        with who():
            session = stack.enter_context(raw_session.session_with(member))
        yield name, ADMIN, at_socket(cluster, session)


def try_without_login(stack, member, logins, request):
    """Gives the connections that have yet to hear their refusal, which is held back."""
    data, (_, admin) = frame(DATA, request), logins["admin"]
    with stranger_at(member) as early:  # a user's key is only a hash, as in a backup
        assert early.secure(admin) is None
        early.tls.sendall(data)
        assert early.take_frame() is None
    guesser, nobody = (stack.enter_context(stranger_at(member)) for _ in range(2))
    assert guesser.secure(admin) is None
    guesser.tls.sendall(admin._replace(password="a guess").entry(member.index) + data)
    nobody.socket.sendall(Login().offer() + Login().entry(member.index) + data)
    return guesser, nobody


def expect_refusals(guesser, nobody):
    assert guesser.take_frame()[1][4:].startswith(b"the user or the password is wrong")
    assert guesser.take_frame() is None
    assert take_answer(nobody.socket).startswith("-DENIED it wants a user and password")
    assert take_rest(nobody.socket) == b""


def state_of(cluster, admins):
    """Every change but a fault and a rotation is in the log, as is a new leader."""
    position = insist(cluster, admins[0], Case(READ, "REQUEST_MACHINE", "MACHINE_SYNC"))
    logs = "".join(member.log() for member in cluster.members)
    return position, "injected fault" in logs, "there is a new secret" in logs


@pytest.fixture
def pair(make_cluster):
    """Member 0 leads, and `logins` has a user for each role and the secret."""
    cluster = make_cluster(2, start=False, group=GROUP, allow_faults="yes", timeout="10s")
    cluster.runtime_dir.chmod(0o755)
    cluster.start()
    cluster.transfer(0)
    cluster.append("a", "b", "c")
    cluster.logins = {"secret": (ADMIN, by_secret(agreed_secret(cluster.members[0])))}
    for role, name in [(READ, "read"), (WRITE, "write"), (ADMIN, "admin")]:
        cluster.logins[name] = role, by_password(name, add_user(cluster, name, name))
    return cluster


@needs_root
def test_each_request_is_served_for_its_role_and_otherwise_changes_nothing(pair):
    spare = pair.prepare_member()
    with contextlib.ExitStack() as stack:
        callers = [(f"{name} at member {member.index}", role, ask) for member in pair.members[:2]
                   for name, role, ask in open_callers(stack, pair, member, pair.logins)]
        admins = [ask for _, role, ask in callers if role == ADMIN]
        held_back = []
        for case in table(successor=1, spare_port=spare.port):
            before = state_of(pair, admins)
            for member in pair.members[:2]:
                held_back.append(try_without_login(stack, member, pair.logins, case.encode()))
            for name, role, ask in callers:
                if role < case.role:
                    assert ask(case.encode()) == (STATUS["REPLY_DENIED"], case.role), (name, case)
            assert state_of(pair, admins) == before, case

            for name, role, ask in callers:
                if role >= case.role:
                    assert insist(pair, ask, case)[0] != STATUS["REPLY_DENIED"], (name, case)
            if case.has_effect:
                pair.wait(lambda: state_of(pair, admins) != before, f"the effect of {case}")
        for each in held_back:
            expect_refusals(*each)
    pair.stop()
    asking = re.findall(r"user '(\w+)' .* asks to", "".join(m.log() for m in pair.members))
    assert set(asking) == {"admin"}


@needs_root
def test_another_user_gets_no_session_at_the_socket(pair):
    for member in pair.members:
        with acting_as(STRANGER), socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(PATIENCE)
            with pytest.raises(PermissionError):
                connection.connect(str(member.runtime_dir / "socket"))
