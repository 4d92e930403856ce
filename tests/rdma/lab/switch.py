"""The guests' Ethernet switch, which can be told to drop packets.

QEMU connects to a Unix socket for each guest, and puts a big-endian length before each frame.
"""

import random
import selectors
import socket
import threading
from collections.abc import Sequence
from pathlib import Path

LENGTH_BYTES = 4
ETHERNET_HEADER_BYTES = 14
ARP = b"\x08\x06"

# A guest that takes no frames, as when its interface is down, loses those beyond this.
BACKLOG_BYTES = 4 << 20


def hardware_address(index: int) -> bytes:
    return bytes([0x52, 0x54, 0, 0, 0, index + 1])


class _Port:
    def __init__(self, index: int, connection: socket.socket) -> None:
        self.index = index
        self.connection = connection
        self.incoming = b""
        self.outgoing = bytearray()

    def frames(self) -> list[bytes]:
        """The whole frames that have come, each with its length. EOFError once QEMU is gone."""
        if not (fresh := self.connection.recv(1 << 18)):
            raise EOFError
        data, start, found = self.incoming + fresh, 0, []
        while (body := start + LENGTH_BYTES) <= len(data):
            if (end := body + int.from_bytes(data[start:body], "big")) > len(data):
                break
            found.append(data[start:end])
            start = end
        self.incoming = data[start:]
        return found


class Switch:
    """Guests are known by their index. ARP always passes, so no sender is told of a fault."""

    def __init__(self, sockets: Sequence[Path]) -> None:
        self.dropped = 0
        self._largest: dict[tuple[int, int], int] = {}
        self._loss = 0.0
        self._random = random.Random(0)
        self._ports: dict[int, _Port] = {}
        self._indexes = {hardware_address(index): index for index in range(len(sockets))}
        self._selector = selectors.DefaultSelector()
        self._bell, ear = socket.socketpair()
        self._selector.register(ear, selectors.EVENT_READ)
        self._fixed = [ear]
        for index, path in enumerate(sockets):
            self._fixed.append(socket.create_server(str(path), family=socket.AF_UNIX))
            self._selector.register(self._fixed[-1], selectors.EVENT_READ, index)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def cut(self, source: int, target: int, above_bytes: int | None = None) -> None:
        """Silently drops the packets that go one way: all, or those above a size."""
        self._largest[source, target] = above_bytes or 0

    def lose(self, share: float) -> None:
        """Drops that share of all packets, at random. `dropped` counts them."""
        self._loss = share

    def heal(self) -> None:
        self._largest = {}
        self._loss = 0.0

    def close(self) -> None:
        self._bell.close()
        self._thread.join()
        for connection in self._fixed + [port.connection for port in self._ports.values()]:
            connection.close()
        self._selector.close()

    def _serve(self) -> None:
        while True:
            for key, events in self._selector.select():
                if key.data is None:
                    return
                if isinstance(key.data, int):
                    self._plug(key.data)
                elif events & selectors.EVENT_READ and key.data in self._ports.values():
                    self._take_frames(key.data)
            for port in list(self._ports.values()):
                if port.outgoing:
                    self._flush(port)

    def _plug(self, index: int) -> None:
        if index in self._ports:
            self._unplug(self._ports[index])
        connection, _ = self._fixed[1 + index].accept()
        connection.setblocking(False)
        self._ports[index] = _Port(index, connection)
        self._selector.register(connection, selectors.EVENT_READ, self._ports[index])

    def _unplug(self, port: _Port) -> None:
        self._selector.unregister(port.connection)
        port.connection.close()
        del self._ports[port.index]

    def _take_frames(self, source: _Port) -> None:
        try:
            frames = source.frames()
        except (EOFError, ConnectionError):
            self._unplug(source)
            return
        for frame in frames:
            addressee = self._indexes.get(frame[LENGTH_BYTES:LENGTH_BYTES + 6])
            for target in self._ports.values():
                if target is source or addressee not in (None, target.index):
                    continue
                if self._passes(frame, source, target):
                    target.outgoing += frame
                else:
                    self.dropped += 1

    def _passes(self, frame: bytes, source: _Port, target: _Port) -> bool:
        headers = LENGTH_BYTES + ETHERNET_HEADER_BYTES
        if len(target.outgoing) > BACKLOG_BYTES:
            return False
        if frame[headers - 2:headers] == ARP:
            return True
        largest = self._largest.get((source.index, target.index), len(frame))
        return len(frame) - headers <= largest and self._random.random() >= self._loss

    def _flush(self, port: _Port) -> None:
        try:
            del port.outgoing[:port.connection.send(port.outgoing)]
        except BlockingIOError:
            pass
        except ConnectionError:
            self._unplug(port)
            return
        wanted = selectors.EVENT_READ | (selectors.EVENT_WRITE if port.outgoing else 0)
        self._selector.modify(port.connection, wanted, port)
