"""The client port tells its protocols apart by their first bytes, however those arrive."""

import socket

import pytest

from resp import PONG, Client, is_error

OPENING = b"BTNN"


@pytest.fixture
def member(make_cluster):
    return make_cluster(1).members[0]


def trickle(member, data):
    """A round trip on another connection shows that the member has seen each byte by itself."""
    client, other = Client(member), Client(member)
    client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for byte in data:
        client.socket.sendall(bytes([byte]))
        assert other("PING") == PONG
    return client


def test_the_native_opening_may_come_byte_by_byte(member):
    client = trickle(member, OPENING + bytes(4))  # with a version that there never was
    assert "different versions of Baton's protocol" in client.receive().text


def test_a_command_that_begins_like_it_goes_to_redis(member):
    client = trickle(member, b"BTNM\r\n")
    assert is_error(client.receive(), "ERR unknown command 'BTNM'")
    client.socket.sendall(b"X\n")  # shorter than what the listener last waited for
    assert is_error(client.receive(), "ERR unknown command 'X'")


def test_a_client_that_ends_within_the_opening_is_closed(member):
    client = trickle(member, OPENING[:2])
    client.socket.shutdown(socket.SHUT_WR)
    assert client.stream.read() == b""


def test_the_native_opening_must_come_first(member):
    client = Client(member)
    assert client("PING") == PONG
    client.socket.sendall(OPENING + b"\r\n")
    assert is_error(client.receive(), "ERR unknown command 'BTNN'")
