"""Users, and clients of the Redis and HTTP ports that are nobody until they log in."""

import base64
import socket
from typing import Optional

from driver import Driver
from member import Member
from programs import PATIENCE
from resp import OK, Client, client_port
from users import STRANGER, acting_as

ROLES = ("read", "write", "admin")


def add_user(cluster: Driver[Member], name: str, role: str) -> str:
    """Gives the password."""
    return str(cluster.baton_json("user", "add", name, "--role", role)["password"])


def add_roles(cluster: Driver[Member]) -> dict[str, str]:
    """A user for each role, by that name."""
    return {role: add_user(cluster, role, role) for role in ROLES}


def dial(member: Member, user: int = STRANGER) -> socket.socket:
    """The client port, as a user of this host who is no admin. It needs root."""
    with acting_as(user):
        connection = socket.socket()
    connection.settimeout(PATIENCE)
    connection.connect(("127.0.0.1", client_port(member)))
    return connection


def logged_in(client: Client, name: str, password: str) -> Client:
    assert client("AUTH", name, password) == OK
    return client


def http_request(path: str, name: Optional[str] = None, password: str = "",
                 method: str = "GET") -> bytes:
    coded = base64.b64encode(f"{name}:{password}".encode()).decode()
    login = "" if name is None else f"Authorization: Basic {coded}\r\n"
    return f"{method} {path} HTTP/1.1\r\nHost: baton\r\n{login}\r\n".encode()


def http_reply(connection: socket.socket, request: bytes) -> tuple[int, str]:
    """The status, and all that came back. Closes the connection."""
    with connection, connection.makefile("rb") as stream:
        connection.settimeout(PATIENCE)
        connection.sendall(request)
        reply = stream.read().decode()
    return int(reply.split()[1]), reply
