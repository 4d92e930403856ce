"""A plain client of the Redis protocol, which hides no difference between two replies."""

import socket
from typing import Any, NamedTuple, Optional, Sequence

from member import Member
from programs import PATIENCE


class Error(NamedTuple):
    text: str


class Marked(NamedTuple):
    """A reply other than a string, an integer, an array or an error, with its type's byte."""

    kind: str
    value: Any


OK = Marked("+", "OK")
QUEUED = Marked("+", "QUEUED")
PONG = Marked("+", "PONG")
NO_ARRAY = Marked("*", None)


def client_port(member: Member) -> int:
    return member.port + 1


def encode(*words: object) -> bytes:
    parts = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%s\r\n" % (len(p), p) for p in parts)


def is_error(reply: object, start: str | tuple[str, ...]) -> bool:
    return isinstance(reply, Error) and reply.text.startswith(start)


def pairs(reply: Any) -> dict[str, Any]:
    """A map in either version of the protocol."""
    items = reply.value if isinstance(reply, Marked) else reply
    return dict(zip(items[::2], items[1::2]))


def payloads(entries: Sequence[Any]) -> list[str]:
    return [fields[1] for _, fields in entries]


class Client:
    """Connects to a member or to a port on loopback, or takes a socket that is connected.

    Strings come back decoded as Latin-1.
    """

    def __init__(self, where: Member | int | socket.socket,
                 receive_bytes: Optional[int] = None) -> None:
        self.socket = where if isinstance(where, socket.socket) else socket.socket()
        self.socket.settimeout(PATIENCE)
        if receive_bytes is not None:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_bytes)
        if not isinstance(where, socket.socket):
            port = where if isinstance(where, int) else client_port(where)
            self.socket.connect(("127.0.0.1", port))
        self.stream = self.socket.makefile("rb")

    def __call__(self, *words: object) -> Any:
        self.send(*words)
        return self.receive()

    def send(self, *words: object) -> None:
        self.socket.sendall(encode(*words))

    def pipeline(self, commands: Sequence[Sequence[object]]) -> list[Any]:
        """Sends everything before it reads anything."""
        self.socket.sendall(b"".join(encode(*command) for command in commands))
        return [self.receive() for _ in commands]

    def receive(self) -> Any:
        line = self.stream.readline()
        if not line.endswith(b"\r\n"):
            raise EOFError("the connection was closed")
        kind, text = chr(line[0]), line[1:-2].decode("latin-1")
        if kind in "$*" and text == "-1":
            return Marked(kind, None)
        if kind in "$=":
            string = self.stream.read(int(text) + 2)[:-2].decode("latin-1")
            return string if kind == "$" else Marked(kind, string)
        if kind in "*%>":
            items = [self.receive() for _ in range(int(text) * (2 if kind == "%" else 1))]
            return items if kind == "*" else Marked(kind, items)
        if kind == ":":
            return int(text)
        return Error(text) if kind == "-" else Marked(kind, text)

    def is_closed(self) -> bool:
        """Waits for the next byte or the end."""
        try:
            return self.stream.read(1) == b""
        except ConnectionResetError:
            return True

    def info(self, name: str) -> int:
        return int(self("INFO").split(f"{name}:")[1].split()[0])

    def close(self) -> None:
        self.stream.close()
        self.socket.close()

    def __del__(self) -> None:
        self.socket.close()
