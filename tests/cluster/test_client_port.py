"""The client port tells its protocols apart by their first bytes, however those arrive."""

import socket

import pytest

from network_client import CHALLENGE, COMMAND, HEADER
from resp import PONG, Client, encode, is_error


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
    client = trickle(member, COMMAND)
    assert HEADER.unpack(client.stream.read(HEADER.size))[0] == CHALLENGE


def test_a_command_that_begins_like_it_goes_to_redis(member):
    client = trickle(member, encode("BATON.SESSIOM"))
    assert is_error(client.receive(), "ERR unknown command 'BATON.SESSIOM'")
    client.socket.sendall(b"PING\n")  # shorter than what the listener last waited for
    assert client.receive() == PONG


def test_a_client_that_ends_within_the_opening_is_closed(member):
    client = trickle(member, COMMAND[:10])
    client.socket.shutdown(socket.SHUT_WR)
    assert client.stream.read() == b""


def test_the_native_opening_must_come_first_and_alone(member):
    first, second = Client(member).pipeline([["BATON.SESSION"], ["PING"]])
    assert is_error(first, "ERR BATON.SESSION is for libbaton") and second == PONG
    client = Client(member)
    assert client("PING") == PONG
    assert is_error(client("BATON.SESSION"), "ERR BATON.SESSION is for libbaton")
