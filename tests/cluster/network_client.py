"""The client's side of common/wire/network.h by hand, for tests that must misbehave in detail."""

import socket
import struct
from typing import NamedTuple, Optional

from handshake import CLIENT_OPENING, NO_KEY, clients_key, offer, take, take_answer, users_key
from keyed_tls import Channel
from member import Member
from programs import PATIENCE

ENTRY, WELCOME, REFUSAL, DATA, NOTICE, PING = range(2, 8)
APPEND, READ = 1, 17
AS_OPERATOR = 1

HEADER = struct.Struct("<HHIQ")
REQUEST = struct.Struct("<IHHQQQQIIQQ")
REPLY = struct.Struct("<IHHQQQQ24x")


def request(kind: int, payload: bytes = b"", argument: int = 0) -> bytes:
    header = REQUEST.pack(len(payload), kind, 0, 0, 0, argument, 0, 0, 0, 0, 0)
    return header + payload + bytes(-len(payload) % 8)


def frame(kind: int, body: bytes = b"", position: int = 0) -> bytes:
    return HEADER.pack(kind, 0, len(body), position) + body


class Login(NamedTuple):
    """The default is none at all, which does for the daemon's own user on its host."""

    key: bytes = NO_KEY
    user: str = ""
    password: str = ""

    def offer(self) -> bytes:
        keys = [self.key] if self.user or self.key == NO_KEY else [self.key, NO_KEY]
        return offer(CLIENT_OPENING, keys, user=self.user)

    def entry(self, member: int, flags: int = 0) -> bytes:
        return frame(ENTRY, struct.pack("<II128s", member, flags, self.password.encode()))


def by_secret(secret: bytes) -> Login:
    """For handshake.agreed_secret() or secret_of_text()."""
    return Login(clients_key(secret))


def by_password(user: str, password: str) -> Login:
    return Login(users_key(password), user, password)


class Refusal(NamedTuple):
    denied: bool  # for access, so that trying again will not help
    text: str


class NetworkClient:
    """Connects, or takes a `connection`, and says nothing yet.

    With `narrow`, the kernel holds few replies for it. Once it is secure, `tls` is its stream.
    """

    tls: Channel

    def __init__(self, member: Member, narrow: bool = False,
                 connection: Optional[socket.socket] = None) -> None:
        self.index = member.index
        self.position = 0
        self.socket = connection or socket.socket()
        self.socket.settimeout(PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if narrow:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1024)
        if connection is None:
            self.socket.connect(("127.0.0.1", member.port + 1))

    def secure(self, login: Login = Login()) -> Optional[Refusal]:
        """The offer and TLS."""
        self.socket.sendall(login.offer())
        answer = take_answer(self.socket)
        if answer.startswith("-"):
            return Refusal(answer.startswith("-DENIED "), answer.partition(" ")[2])
        self.tls = Channel(self.socket, {"+0": login.key, "+1": NO_KEY}[answer])
        assert self.tls.shake_hands()
        return None

    def knock(self, login: Login = Login(), flags: int = 0) -> Optional[Refusal]:
        """The whole login. Gives None if it is welcome."""
        if refusal := self.secure(login):
            return refusal
        self.tls.sendall(login.entry(self.index, flags))
        found = self.take_frame()
        assert found is not None and found[0] in (WELCOME, REFUSAL), found
        kind, body = found
        if kind == WELCOME:
            return None
        return Refusal(any(body[:4]), body[4:].rstrip(b"\0").decode())

    def enter(self, login: Login = Login()) -> "NetworkClient":
        """Returns once the member knows of a leader."""
        refusal = self.knock(login)
        assert refusal is None, refusal
        while self.expect(NOTICE)[:8] == bytes(8):
            pass
        return self

    def send(self, requests: bytes) -> None:
        self.tls.sendall(frame(DATA, requests, self.position))
        self.position += len(requests)

    def take_frame(self) -> Optional[tuple[int, bytes]]:
        """None once the member has closed the connection."""
        header = take(self.tls, HEADER.size)
        if len(header) < HEADER.size:
            return None
        kind, _, length, _ = HEADER.unpack(header)
        return kind, take(self.tls, length)

    def expect(self, kind: int) -> bytes:
        """The body of the next frame, passing over notices unless one is wanted."""
        while (found := self.take_frame()) is not None and found[0] == NOTICE != kind:
            pass
        assert found is not None and found[0] == kind, found
        return found[1]

    def take_reply(self) -> tuple[int, int]:
        """The status and value of the only reply that is due."""
        data = self.expect(DATA)
        length, _, status, _, value, _, _ = REPLY.unpack_from(data)
        left = REPLY.size + length - len(data)
        while left > 0:
            left -= len(self.expect(DATA))
        return status, value

    def await_end(self) -> None:
        while self.take_frame() is not None:
            pass

    def close(self) -> None:
        self.socket.close()
