"""Loopback ports that are free, and that no concurrent test run will take."""

import random
import socket
from functools import partial
from pathlib import Path
from typing import Optional

from programs import PATIENCE, wait_until

PORTS_PER_MEMBER = 4
BLOCK_PORTS = 16 * PORTS_PER_MEMBER
# For stored clusters, whose logs name their members' ports. No other gets these blocks.
FIXED_BLOCKS = range(12000, 12000 + 8 * BLOCK_PORTS, BLOCK_PORTS)
LOWEST_PORT = FIXED_BLOCKS.stop


class PortBlock:
    """Ports for the largest cluster, held until close() or the end of this process.

    They lie below the ephemeral range, so no outgoing connection takes one while its member is
    down. The claim is an abstract Unix socket: like a port, it belongs to the network namespace,
    is open to every user and leaves nothing behind.
    """

    def __init__(self, first: Optional[int] = None) -> None:
        """With `first`, one of FIXED_BLOCKS, it waits for whoever holds that block."""
        if first is None:
            self._take_any()
        else:
            wait_until(partial(self._take, first), f"the ports from {first} on", 10 * PATIENCE)

    def _take(self, first: int) -> bool:
        self._first = first
        self._claim = socket.socket(socket.AF_UNIX)
        try:
            self._claim.bind(f"\0baton-test-ports-{first}")
        except OSError:
            self._claim.close()
            return False
        return True

    def _take_any(self) -> None:
        ephemeral = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
        starts = list(range(LOWEST_PORT, ephemeral - BLOCK_PORTS, BLOCK_PORTS))
        random.SystemRandom().shuffle(starts)
        for first in starts:
            if self._take(first) and self._is_unused():
                return
            self.close()
        raise RuntimeError(
            f"no {BLOCK_PORTS} ports in a row are free from {LOWEST_PORT} up to {ephemeral}, "
            "where net.ipv4.ip_local_port_range starts"
        )

    def _is_unused(self) -> bool:
        try:
            for port in range(self._first, self._first + BLOCK_PORTS):
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", port))
        except OSError:
            return False
        return True

    def member_port(self, index: int) -> int:
        assert index * PORTS_PER_MEMBER < BLOCK_PORTS, "the block has no more ports"
        return self._first + index * PORTS_PER_MEMBER

    def close(self) -> None:
        self._claim.close()
