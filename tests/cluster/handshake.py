"""net/handshake.h by hand, and the keys that it is run with."""

import contextlib
import hashlib
import hmac
import socket
import struct
from typing import Sequence

from keyed_tls import Channel
from member import Member
from programs import wait_until

PEER_OPENING, CLIENT_OPENING = b"BTNP", b"BTNN"
VERSION = 3
OFFER = struct.Struct("<4sIBBB5x64s80s")
NO_KEY = bytes(32)
AGREED = 2


def derive(secret: bytes, purpose: str) -> bytes:
    return hmac.digest(secret, purpose.encode(), "sha256")


def key_id(key: bytes) -> bytes:
    return derive(key, "baton: id")[:8]


def secret_of_text(text: str) -> bytes:
    """For a secret_file of one line, or a password."""
    return hashlib.sha256(text.encode()).digest()


def members_key(secret: bytes) -> bytes:
    return derive(secret, "baton: members")


def clients_key(secret: bytes) -> bytes:
    return derive(secret, "baton: clients")


def users_key(password: str) -> bytes:
    return derive(secret_of_text(password), "baton user: tls")


def agreed_secret(member: Member, other_than: bytes = NO_KEY) -> bytes:
    """Waits until the member has saved a secret that all have agreed on, and no other."""

    def saved() -> bytes:
        path = member.data_dir / "secret"
        lines = path.read_text().splitlines() if path.exists() else []
        keys = [line.split() for line in lines if line.startswith("baton-secret ")]
        if len(keys) != 1 or not int(keys[0][3]) & AGREED or keys[0][1] == other_than.hex():
            return b""
        return bytes.fromhex(keys[0][1])

    return wait_until(saved, f"member {member.index} to save the agreed secret")


def offer(opening: bytes, keys: Sequence[bytes], sender: int = 0, receiver: int = 0,
          user: str = "", version: int = VERSION) -> bytes:
    return OFFER.pack(opening, version, sender, receiver, len(keys), user.encode(),
                      b"".join(map(key_id, keys)))


def take(stream: socket.socket | Channel, length: int) -> bytes:
    """Fewer bytes only if the connection has ended."""
    data = bytearray()
    with contextlib.suppress(ConnectionResetError):
        while len(data) < length and (more := stream.recv(length - len(data))):
            data += more
    return bytes(data)


def take_rest(stream: socket.socket | Channel) -> bytes:
    return take(stream, 1 << 20)


def take_answer(connection: socket.socket) -> str:
    """The listener's line, such as "+0". Empty if it hangs up instead."""
    line = b""
    while not line.endswith(b"\r\n") and (byte := take(connection, 1)):
        line += byte
    return line.decode().removesuffix("\r\n")


def secure_call(connection: socket.socket, offered: bytes, key: bytes) -> Channel:
    """For an offer that begins with `key`, which the listener must take."""
    connection.sendall(offered)
    answer = take_answer(connection)
    assert answer == "+0", answer
    channel = Channel(connection, key)
    assert channel.shake_hands()
    return channel


def choose(connection: socket.socket, key: bytes) -> None:
    """As a listener, reads an offer and names `key` in it."""
    ids = OFFER.unpack(take(connection, OFFER.size))[-1]
    connection.sendall(b"+%d\r\n" % (ids.index(key_id(key)) // 8))


def secure_answer(connection: socket.socket, key: bytes) -> Channel:
    choose(connection, key)
    channel = Channel(connection, key, calls=False)
    assert channel.shake_hands()
    return channel
