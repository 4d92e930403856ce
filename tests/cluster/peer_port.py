"""Speaks to a member's port for peers, as another member would, or would not."""

import socket
import struct
from typing import Optional

from member import Member
from programs import PATIENCE
from scratch import Cluster

HELLO, WELCOME, SETUP, CHALLENGE, PROOF, REFUSAL = range(1, 7)


def frame(kind: int, payload: bytes = b"") -> bytes:
    return struct.pack("<IHH", len(payload), kind, 0) + payload


def roster(cluster: Cluster) -> bytes:
    everybody = sum(1 << member.index for member in cluster.members)
    encoded = struct.pack("<QIHH", 0, 0, everybody, everybody)
    for member, line in zip(cluster.members, cluster.hosts_file.read_text().splitlines()):
        address = line.split()[-1].rpartition(":")[0].encode()
        encoded += struct.pack("<IHBB", 0, member.port, 0, len(address)) + address
    return encoded


def hello(cluster: Cluster, sender: int, receiver: int, version: int = 2) -> bytes:
    """From a member with no past, whose list is the hosts file's."""
    fields = [b"log", b"shm", b"memory", b"5000000", b"500000000", roster(cluster)]
    payload = b"BTNP" + struct.pack("<IIIQQII", version, sender, receiver, 0, 0, 1, 1)
    for tag, value in enumerate(fields):
        payload += struct.pack("<HH", tag, len(value)) + value
    return frame(HELLO, payload)


def call(member: Member, source: str = "127.0.0.1") -> socket.socket:
    return socket.create_connection(("127.0.0.1", member.port), PATIENCE, (source, 0))


def read_frame(connection: socket.socket) -> tuple[Optional[int], bytes]:
    """The next frame's kind and payload, or no kind once the daemon has closed the connection."""

    def receive(count: int) -> bytes:
        data = b""
        while len(data) < count:
            part = connection.recv(count - len(data))
            if not part:
                raise ConnectionResetError
            data += part
        return data

    try:
        length, kind, _ = struct.unpack("<IHH", receive(8))
        return int(kind), receive(length)
    except ConnectionResetError:
        return None, b""


def next_frame(connection: socket.socket) -> Optional[int]:
    return read_frame(connection)[0]


def frames_until_closed(connection: socket.socket) -> list[Optional[int]]:
    return list(iter(lambda: next_frame(connection), None))


def meet(connection: socket.socket, greeting: bytes) -> None:
    connection.sendall(greeting + frame(WELCOME))
    assert [next_frame(connection) for _ in range(3)] == [HELLO, WELCOME, SETUP]


def start_alone(member: Member) -> Member:
    started = member.log().count("ready for peers")
    member.start()
    member.wait_log("ready for peers", started + 1)
    return member
