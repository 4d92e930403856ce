"""Taking, holding up and restoring backups."""

import contextlib
import ctypes
import json
import os
import pty
import shutil
import struct
import subprocess
import termios
from pathlib import Path
from typing import Any, Iterator

from member import Member
from programs import PATIENCE
from resp import Client
from scratch import Cluster

LONG = "--timeout=30s"
QUICK = {"timeout": "150ms", "ring_size": "2MiB"}  # a recovery can take four timeouts
SOURCE_OFFSET = 184  # where the header names the member that it came from


def back_up(cluster: Cluster, path: Path, *arguments: object) -> Any:
    return cluster.baton_json(LONG, "backup", path, *arguments)


def checksum(data: bytes, seed: int = 0) -> bytes:
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
    function.restype = ctypes.c_uint64
    length = ctypes.c_size_t(len(data))
    return struct.pack("<Q", function(bytes(data), length, ctypes.c_uint64(seed)))


def full_log(cluster: Cluster, *arguments: object) -> list[str]:
    """Everything that a reader sees of each entry, as lines of JSON."""
    return cluster.read("--json", *arguments)


def xadd_once(cluster: Cluster, name: str) -> str:
    """Appends a field list unless one of that name has been, and gives its stream id."""
    with contextlib.closing(Client(cluster.members[cluster.wait_leader()])) as client:
        stream_id = client("XADD", "log", "IDMP", "sensor", name, "*", "colour", "red", "size", "9")
    assert isinstance(stream_id, str), stream_id
    return stream_id


def wipe(*members: Member) -> None:
    """Kills the daemons and deletes their data. Their rings stay, and must not be believed."""
    for member in members:
        if member.running:
            member.kill()
        shutil.rmtree(member.data_dir)


def recover(cluster: Cluster) -> None:
    """Starts restored members, and has them go on from the best log."""
    for member in cluster.members:
        member.start()
    for member in cluster.members:
        cluster.wait(
            lambda: {row["role"] for row in cluster.wait_status(member.index)["members"]}
            == {"recovering"}, f"member {member.index} to meet the others")
    cluster.baton(LONG, "recover", "--yes")
    cluster.wait_settled()


def snapshot(folder: Path) -> dict[str, bytes]:
    """A folder's files, but for locks, which name the last process that held them."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*")
            if path.is_file() and path.name != "lock"}


def drafts(path: Path) -> list[Path]:
    return list(path.parent.glob(f"{path.name}.partial-*"))


class HeldBackup:
    """A backup that has its header and no record yet: it is stuck on a stopped terminal."""

    def __init__(self, cluster: Cluster, path: Path, *arguments: object) -> None:
        self._screen, self._terminal = pty.openpty()
        termios.tcflow(self._terminal, termios.TCOOFF)
        self.process = cluster.spawn("--json", LONG, "backup", path, *arguments,
                                     stdout=subprocess.PIPE, stderr=self._terminal)
        cluster.wait(lambda: any(draft.stat().st_size for draft in drafts(path)), "the header")
        (self.source,) = struct.unpack_from("<Q", drafts(path)[0].read_bytes(), SOURCE_OFFSET)

    def finish(self) -> tuple[Any, str]:
        """Gives its report, and what it showed on the terminal."""
        termios.tcflow(self._terminal, termios.TCOON)
        output, _ = self.process.communicate(timeout=2 * PATIENCE)
        os.write(self._terminal, b"\0")
        shown = b""
        while not shown.endswith(b"\0"):
            shown += os.read(self._screen, 4096)
        assert self.process.returncode == 0, shown
        return json.loads(output), shown.decode()

    def close(self) -> None:
        os.close(self._screen)
        os.close(self._terminal)


@contextlib.contextmanager
def held_backup(cluster: Cluster, path: Path, *arguments: object) -> Iterator[HeldBackup]:
    with contextlib.closing(HeldBackup(cluster, path, *arguments)) as held:
        yield held
