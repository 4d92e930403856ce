"""What can happen to a member's storage: power loss, damage, and slow, failing or small disks."""

import contextlib
import functools
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any, Iterator, Sequence

import pytest

from member import Member
from programs import run, tethered
from scratch import Cluster

SMALL_RING = "2MiB"
SEGMENT_BYTES = 16 << 20


def lose_power(*members: Member) -> None:
    """Kills the daemons and deletes their rings. What they wrote stays, even if never synced."""
    for member in members:
        member.freeze()
    for member in members:
        member.kill()
        shutil.rmtree(member.runtime_dir)


def findings(cluster: Cluster, *arguments: object) -> list[str]:
    """What `baton verify` says of each member, or nothing if it gave no verdicts."""
    output = cluster.baton("verify", *arguments, status=None).stdout
    return [row.split()[1] for row in output.splitlines()[3:]]


def wait_verified(cluster: Cluster) -> None:
    cluster.wait(lambda: set(findings(cluster)) == {"good"}, "every member's log to be good")


def wait_trouble(cluster: Cluster, member: Member, text: str) -> Any:
    """Waits until that member's status names a trouble with `text` in it, and gives the status."""

    def troubled() -> Any:
        view = cluster.status(member.index)
        return view if view and text in view.get("trouble", "") else None

    return cluster.wait(troubled, f"member {member.index} to say {text!r}")


def segments(member: Member) -> list[Path]:
    """Oldest first."""
    return sorted(member.data_dir.glob("segment-*"))


class Spot:
    """The place on a member's disk where `text`, which is part of one entry, is stored."""

    def __init__(self, member: Member, text: str) -> None:
        self._text = text.encode()
        found = ((path, path.read_bytes().find(self._text)) for path in segments(member))
        ((self.path, self.offset),) = [pair for pair in found if pair[1] >= 0]

    def damage(self) -> "Spot":
        with self.path.open("r+b") as file:
            os.pwrite(file.fileno(), bytes([self._text[0] ^ 1]), self.offset)
        return self

    def is_intact(self) -> bool:
        with self.path.open("rb") as file:
            return os.pread(file.fileno(), len(self._text), self.offset) == self._text


def build_shim(folder: Path) -> Path:
    library = folder / "disk_shim.so"
    source = Path(__file__).with_name("disk_shim.c")
    run("cc", "-D_GNU_SOURCE", "-Wall", "-Werror", "-shared", "-fPIC", source, "-o", library)
    return library


class FaultyDisk:
    """Starts a member with disk_shim.c preloaded, and steers that."""

    def __init__(self, cluster: Cluster, member: Member, shim: Path) -> None:
        self._cluster = cluster
        self._folder = cluster.folder / f"shim-{member.index}"
        self._folder.mkdir()
        # AddressSanitizer would refuse to run behind another preloaded library.
        options = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        member.start(
            ["env", f"LD_PRELOAD={shim}", f"DISK_SHIM={self._folder}", f"ASAN_OPTIONS={options}"]
        )

    @contextlib.contextmanager
    def holding(self, calls: str) -> Iterator[None]:
        """Makes "syncs", "writes" or "statvfs" hang for the length of the block."""
        order = self._folder / f"hold-{calls}"
        order.touch()
        try:
            yield
        finally:
            order.unlink()

    def wait_held(self) -> None:
        self._cluster.wait((self._folder / "held").exists, "the member to wait for its disk")

    def fail_next_sync(self) -> None:
        (self._folder / "fail-sync").touch()

    def was_retried(self) -> bool:
        return (self._folder / "retried").exists()


@functools.cache
def _why_no_mounts() -> str:
    probe = run("unshare", "-rm", "mount", "-t", "tmpfs", "none", "/tmp", status=None)
    return "" if probe.returncode == 0 else f"no tmpfs in a mount namespace: {probe.stderr}"


class SmallDisks:
    """Starts the cluster in a mount namespace where each of `members` has a tmpfs for its data."""

    def __init__(self, cluster: Cluster, members: Sequence[Member], size: int) -> None:
        if _why_no_mounts():
            assert os.environ.get("CI") != "true", _why_no_mounts()
            pytest.skip(_why_no_mounts())
        # The holder keeps the namespace, and so the files, while members come and go.
        self._holder = subprocess.Popen(
            tethered(["unshare", "-rm", "sh", "-c", "echo && exec cat"]),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout is not None and self._holder.stdout.readline()
        self.enter = ["nsenter", "-t", self._holder.pid, "-U", "-m", "--preserve-credentials"]
        for member in members:
            member.data_dir.mkdir(parents=True)
            options = f"size={size},mode=700"
            run(*self.enter, "mount", "-t", "tmpfs", "-o", options, "none", member.data_dir)
        for member in cluster.members:
            self.start(member)
        cluster.wait_settled()

    def start(self, member: Member) -> None:
        member.start(self.enter)

    def fill_up(self, member: Member) -> None:
        """Another program takes all the room that is left."""
        script = 'exec cat /dev/zero >> "$0"'
        result = run(*self.enter, "sh", "-c", script, member.data_dir / "filler", status=1)
        assert "No space" in result.stderr

    def resize(self, member: Member, size: int) -> None:
        run(*self.enter, "mount", "--options-mode=ignore", "-o", f"remount,size={size}",
            member.data_dir)

    def close(self) -> None:
        self._holder.communicate()
