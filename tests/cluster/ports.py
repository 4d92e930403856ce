"""Loopback ports that are free, and that no concurrent test run will take."""

import random
import socket
from pathlib import Path

LOWEST_PORT = 12000
PORTS_PER_MEMBER = 4
BLOCK_PORTS = 16 * PORTS_PER_MEMBER


class PortBlock:
    """Ports for the largest cluster, held until close() or the end of this process.

    They lie below the ephemeral range, so no outgoing connection takes one while its member is
    down. The claim is an abstract Unix socket: like a port, it belongs to the network namespace,
    is open to every user and leaves nothing behind.
    """

    def __init__(self) -> None:
        ephemeral = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
        starts = list(range(LOWEST_PORT, ephemeral - BLOCK_PORTS, BLOCK_PORTS))
        random.SystemRandom().shuffle(starts)
        for self._first in starts:
            self._claim = socket.socket(socket.AF_UNIX)
            try:
                self._claim.bind(f"\0baton-test-ports-{self._first}")
                self._probe()
                return
            except OSError:
                self._claim.close()
        raise RuntimeError(
            f"no {BLOCK_PORTS} ports in a row are free from {LOWEST_PORT} up to {ephemeral}, "
            "where net.ipv4.ip_local_port_range starts"
        )

    def _probe(self) -> None:
        for port in range(self._first, self._first + BLOCK_PORTS):
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))

    def member_port(self, index: int) -> int:
        assert index * PORTS_PER_MEMBER < BLOCK_PORTS, "the block has no more ports"
        return self._first + index * PORTS_PER_MEMBER

    def close(self) -> None:
        self._claim.close()
