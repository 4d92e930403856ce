"""Everything that crosses the switch of islands.py, as TCP streams."""

import socket
import struct
from collections import defaultdict
from typing import NamedTuple

from islands import Islands

EVERY_PROTOCOL, IPV4 = 0x0003, 0x0800
SO_RCVBUFFORCE, SOL_PACKET, PACKET_STATISTICS, PACKET_IGNORE_OUTGOING = 33, 263, 6, 23
BUFFER_BYTES = 128 << 20
SYN = 2


class Stream(NamedTuple):
    """One direction of a connection."""

    source_port: int
    target_port: int
    data: bytes


class Capture:
    """The kernel keeps the packets until finish(). That much room needs Islands(as_root=True)."""

    def __init__(self, islands: Islands) -> None:
        self._socket = islands.switch.make_socket(socket.AF_PACKET, socket.SOCK_DGRAM,
                                                  socket.htons(EVERY_PROTOCOL))
        self._socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, BUFFER_BYTES)
        self._socket.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)

    def finish(self) -> list[Stream]:
        count, lost = struct.unpack("II", self._socket.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))
        assert lost == 0
        starts: dict[tuple[bytes, int, int], int] = {}
        pieces: dict[tuple[int, int, int], dict[int, bytes]] = defaultdict(dict)
        for _ in range(count):
            packet, (_, protocol, *_) = self._socket.recvfrom(1 << 17)
            if protocol != IPV4 or packet[9] != socket.IPPROTO_TCP:
                continue
            segment = packet[(packet[0] & 15) * 4:int.from_bytes(packet[2:4], "big")]
            source, target, sequence, words, flags = struct.unpack_from("!HHI4xBB", segment)
            way = packet[12:20], source, target
            if flags & SYN:
                starts[way] = sequence + 1
            elif data := segment[(words >> 4) * 4:]:
                found = pieces[source, target, starts[way]]
                offset = (sequence - starts[way]) % 2**32
                found[offset] = max(data, found.get(offset, b""), key=len)
        return [Stream(source, target, _join(found))
                for (source, target, _), found in pieces.items()]

    def close(self) -> None:
        self._socket.close()


def _join(pieces: dict[int, bytes]) -> bytes:
    data = bytearray()
    for offset, piece in sorted(pieces.items()):
        assert offset <= len(data), "a packet is missing"
        data[offset:offset + len(piece)] = piece
    return bytes(data)
