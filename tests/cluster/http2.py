"""Just enough of HTTP/2 to send what no gRPC library would."""

import socket
import struct
from typing import Iterator, NamedTuple

from member import Member
from programs import PATIENCE
from resp import client_port

DATA, HEADERS, RESET, SETTINGS, PING, GOAWAY, WINDOW = 0, 1, 3, 4, 6, 7, 8
END_STREAM, END_HEADERS = 1, 4
CANCEL, CALM_DOWN = 8, 11
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


class Frame(NamedTuple):
    kind: int
    flags: int
    stream: int
    payload: bytes


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def headers(stream: int, path: str, **more: str) -> bytes:
    fields = {":method": "POST", ":scheme": "http", ":authority": "baton", ":path": path,
              "content-type": "application/grpc", **more}
    block = b"".join(bytes([0, len(name)]) + name.encode() + bytes([len(value)]) + value.encode()
                     for name, value in fields.items())
    return frame(HEADERS, END_HEADERS, stream, block)


def data(stream: int, message: bytes, flags: int = 0) -> bytes:
    return frame(DATA, flags, stream, struct.pack(">BI", 0, len(message)) + message)


def reset(stream: int) -> bytes:
    return frame(RESET, 0, stream, struct.pack(">I", CANCEL))


def connect(member: Member) -> socket.socket:
    """It never opens a window further, so at most 64 KiB of responses ever come."""
    connection = socket.create_connection(("127.0.0.1", client_port(member)), PATIENCE)
    connection.sendall(PREFACE + frame(SETTINGS, 0, 0))
    return connection


def frames(connection: socket.socket) -> Iterator[Frame]:
    """Until the member closes the connection."""
    with connection.makefile("rb") as stream:
        while len(head := stream.read(9)) == 9:
            kind, flags, number = struct.unpack(">BBI", head[3:])
            yield Frame(kind, flags, number, stream.read(int.from_bytes(head[:3], "big")))
