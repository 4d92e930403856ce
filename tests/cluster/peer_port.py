"""Speaks to a member's port for peers, as another member would, or would not."""

import socket
import struct
from typing import Optional

from handshake import NO_KEY, PEER_OPENING, offer, secure_answer, secure_call, take
from keyed_tls import Channel
from member import Member
from programs import PATIENCE
from scratch import Cluster

HELLO, WELCOME, SETUP, KEYRING, REPORT, KEY = range(1, 7)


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
    connection = socket.create_connection(("127.0.0.1", member.port), PATIENCE, (source, 0))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def call_as(sender: int, member: Member, key: bytes = NO_KEY, source: str = "127.0.0.1") -> Channel:
    """Secure, and ready for the hello. Members need no key until they have all met."""
    return secure_call(call(member, source), offer(PEER_OPENING, [key], sender, member.index), key)


def pick_up(server: socket.socket) -> socket.socket:
    server.settimeout(PATIENCE)
    connection = server.accept()[0]
    connection.settimeout(PATIENCE)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def answer(server: socket.socket, key: bytes = NO_KEY) -> Channel:
    return secure_answer(pick_up(server), key)


def read_frame(channel: Channel) -> tuple[Optional[int], bytes]:
    """The next frame's kind and payload, or no kind once the daemon has closed the connection."""
    header = take(channel, 8)
    if len(header) < 8:
        return None, b""
    length, kind, _ = struct.unpack("<IHH", header)
    return kind, take(channel, length)


def next_frame(channel: Channel) -> Optional[int]:
    return read_frame(channel)[0]


def frames_until_closed(channel: Channel) -> list[Optional[int]]:
    return list(iter(lambda: next_frame(channel), None))


def meet(channel: Channel, greeting: bytes) -> bytes:
    """Gives the fabric's first set-up frame."""
    channel.sendall(greeting + frame(WELCOME))
    assert [next_frame(channel) for _ in range(3)] == [HELLO, WELCOME, REPORT]
    kind, setup = read_frame(channel)
    assert kind == SETUP
    return setup


def start_alone(member: Member) -> Member:
    started = member.log().count("ready for peers")
    member.start()
    member.wait_log("ready for peers", started + 1)
    return member
