"""Certificates that the openssl command makes while a test runs, and clients that use them."""

import socket
import ssl
from pathlib import Path
from typing import NamedTuple, Optional

from islands import address
from member import Member
from programs import PATIENCE, run
from resp import Client, client_port
from scratch import Cluster

NAMES = "subjectAltName=" + ",".join(f"IP:{ip}" for ip in ["127.0.0.1", *map(address, range(3))])
ELLIPTIC = ("ec", "-pkeyopt", "ec_paramgen_curve:P-256")


class Pair(NamedTuple):
    cert: Path
    key: Path


def issue(folder: Path, name: str, issuer: Optional[Pair] = None, subject: Optional[str] = None,
          days: int = 365, is_authority: bool = False, key: tuple[str, ...] = ELLIPTIC) -> Pair:
    """Without an issuer it is a root. Each serves both a member and a client."""
    made = Pair(folder / f"{name}.crt", folder / f"{name}.key")
    signer = [] if issuer is None else ["-CA", issuer.cert, "-CAkey", issuer.key]
    signs = is_authority or issuer is None
    usage = "keyUsage=digitalSignature" + ",keyCertSign" * signs
    run("openssl", "req", "-x509", "-config", "/dev/null", "-newkey", *key, "-noenc", *signer,
        "-subj", subject or f"/CN={name}", "-days", days, "-addext", NAMES, "-addext", usage,
        "-addext", f"basicConstraints=critical,CA:{str(signs).upper()}",
        "-out", made.cert, "-keyout", made.key)
    return made


def expire(pair: Pair, issuer: Pair) -> None:
    """Signs it again, with an end that has passed."""
    request = run("openssl", "x509", "-x509toreq", "-in", pair.cert, "-key", pair.key).stdout
    run("openssl", "x509", "-req", "-CA", issuer.cert, "-CAkey", issuer.key, "-days", -1,
        "-out", pair.cert, input=request)


def certify(cluster: Cluster, key: tuple[str, ...] = ELLIPTIC) -> Pair:
    """Sets tls_cert, tls_key and tls_ca, by relative paths. Gives the authority."""
    authority = issue(cluster.folder, "authority")
    issue(cluster.folder, "member", authority, key=key)
    cluster.configure(tls_cert="member.crt", tls_key="member.key", tls_ca="authority.crt")
    return authority


def trusting(authority: Pair, identity: Optional[Pair] = None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=authority.cert)
    if identity is not None:
        context.load_cert_chain(*identity)
    return context


def encrypt(connection: socket.socket, context: ssl.SSLContext) -> ssl.SSLSocket:
    connection.settimeout(PATIENCE)
    return context.wrap_socket(connection, server_hostname="127.0.0.1")


def tls_client(member: Member, context: ssl.SSLContext) -> Client:
    return Client(encrypt(socket.create_connection(("127.0.0.1", client_port(member))), context))


class Handshake:
    """A client whose bytes the test sends as it likes."""

    def __init__(self, context: ssl.SSLContext) -> None:
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self.incoming, self.outgoing, server_hostname="127.0.0.1")
        self._step()
        self.hello = self.outgoing.read()

    def _step(self) -> bool:
        try:
            self.tls.do_handshake()
        except ssl.SSLWantReadError:
            return False
        return True

    def _fill(self, connection: socket.socket) -> None:
        data = connection.recv(1 << 16)
        assert data, "the member has closed the connection"
        self.incoming.write(data)

    def finish(self, connection: socket.socket) -> bytes:
        """Sends the hello, and gives the bytes that would end the handshake."""
        connection.sendall(self.hello)
        while not self._step():
            self._fill(connection)
        return self.outgoing.read()

    def seal(self, data: bytes) -> bytes:
        self.tls.write(data)
        return self.outgoing.read()

    def read_lines(self, connection: socket.socket, count: int) -> list[bytes]:
        data = b""
        while data.count(b"\n") < count:
            try:
                data += self.tls.read(1 << 16)
            except ssl.SSLWantReadError:
                self._fill(connection)
        return data.splitlines()
