"""Fills a scratch log on disk, and measures restarts, memory and reads. Run by scripts/soak-log."""

import argparse
import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable, NamedTuple

from member import Member
from scratch import Cluster

MIB = 1 << 20
GIB = 1 << 30
ENTRY_BYTES = 1024
RECORD_BYTES = ENTRY_BYTES + 48
SPARE_BYTES = 2 * GIB
RESTARTS = 3

RESTART_LIMIT_S = 1.0
MEMORY_LIMIT_BYTES = 64 * MIB


class Memory(NamedTuple):
    """Resident bytes."""

    own: int  # RssAnon and RssFile
    shared: int  # other than rings: clients' queues, and the fabric's inboxes and heartbeats

    def total(self) -> int:
        return self.own + self.shared

    def __str__(self) -> str:
        return f"{self.own / MIB:.1f} MiB anonymous and file, {self.shared / MIB:.1f} MiB shared"


def memory_of(member: Member) -> Memory:
    status = Path(f"/proc/{member.pid}/status").read_text()
    kib = {name: int(size) for name, size in re.findall(r"^Rss(\w+):\s+(\d+)", status, re.M)}
    maps = Path(f"/proc/{member.pid}/smaps").read_text()
    rings = re.findall(r"/node-\d+/ring\S*(?: \(deleted\))?\n(?:.*\n)*?Rss:\s+(\d+)", maps)
    assert rings, f"member {member.index} has no ring mapped"
    shared = max(0, kib["Shmem"] - sum(map(int, rings)))
    return Memory(1024 * (kib["Anon"] + kib["File"]), 1024 * shared)


def evict(member: Member) -> None:
    """Drops the member's files from the page cache, but for pages that are not written yet."""
    for path in member.data_dir.iterdir():
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def show(what: str, figure: object) -> None:
    print(f"{what:<34}{figure}", flush=True)


def show_restarts(when: str, restart: Callable[[], float]) -> None:
    times = [f"{1000 * restart():.0f}" for _ in range(RESTARTS)]
    show(f"restart {when}", f"{', '.join(times)} ms")


class Soak:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.peak = Memory(0, 0)
        self.slowest_restart = 0.0

    def sample(self) -> Memory:
        """The memory of the member that uses most."""
        memory = max(map(memory_of, self.cluster.members), key=Memory.total)
        self.peak = max(self.peak, memory, key=Memory.total)
        return memory

    def commit(self) -> int:
        return int(self.cluster.baton_json("--timeout=30s", "status", "--wait")["commit"])

    def load(self, seconds: float) -> "subprocess.Popen[bytes]":
        words = f"--timeout=60s bench --size={ENTRY_BYTES} --depth=1024 --seconds={seconds}"
        quiet = subprocess.DEVNULL
        return self.cluster.spawn(*words.split(), stdout=quiet, stderr=quiet)

    def load_until(self, index: int, deadline: float) -> "subprocess.Popen[bytes]":
        """Gives the load, still running."""
        load = self.load(round(max(1, deadline - time.monotonic())))
        while (commit := self.commit()) < index:
            assert load.poll() is None, f"the load failed or ran out of time at entry {commit}"
            self.sample()
            time.sleep(0.05)
        return load

    def fill(self, size: int, minutes: float) -> None:
        began = time.monotonic()
        load = self.load_until(size // RECORD_BYTES + 1, began + 60 * minutes)
        load.kill()
        load.wait()
        seconds = time.monotonic() - began
        commit = self.commit()
        self.cluster.wait_commit(commit)
        files = list(self.cluster.members[0].data_dir.glob("segment-*"))
        stored = sum(path.stat().st_size for path in files)
        show("log", f"{stored / GIB:.2f} GiB, {commit} entries, {len(files)} segments")
        show("filled in", f"{seconds:.0f} s")
        show("memory while filling, peak", self.peak)

    def restart(self, member: Member) -> float:
        """The seconds from exec until `baton status` has had an answer."""
        evict(member)
        began = time.monotonic()
        member.start()
        while self.cluster.status(member.index) is None:
            member.check_alive()
            assert time.monotonic() - began < 60, "the member did not start in a minute"
        seconds = time.monotonic() - began
        self.slowest_restart = max(self.slowest_restart, seconds)
        self.cluster.wait_settled()
        return seconds

    def restart_after_stop(self) -> float:
        member = self.cluster.members[self.cluster.wait_leader()]
        member.stop()
        return self.restart(member)

    def restart_after_kill(self) -> float:
        load = self.load_until(self.commit() + 50_000, time.monotonic() + 60)
        member = self.cluster.members[self.cluster.wait_leader()]
        member.kill()
        load.kill()
        load.wait()
        return self.restart(member)

    def read(self, index: int) -> float:
        member = self.cluster.members[0]
        evict(member)
        began = time.monotonic()
        entry = self.cluster.baton_json("read", "--node=0", "--from", index, "--count=1")
        seconds = time.monotonic() - began
        assert entry["index"] == index
        return seconds

    def measure(self) -> None:
        show_restarts("after a clean stop", self.restart_after_stop)
        show_restarts("after SIGKILL under load", self.restart_after_kill)
        show("memory after a restart", self.sample())
        last = self.commit()
        for name, index in (("start", 1), ("middle", last // 2), ("end", last)):
            show(f"read one entry at the {name}", f"{1000 * self.read(index):.0f} ms")
        show("memory after the reads", self.sample())

    def judge(self) -> None:
        assert self.slowest_restart <= RESTART_LIMIT_S, "a restart took more than a second"
        assert self.peak.total() <= MEMORY_LIMIT_BYTES, "memory beside the ring passed 64 MiB"


def parse_size(text: str) -> int:
    found = re.fullmatch(r"([1-9]\d*) ?(MiB|GiB)", text)
    if not found:
        raise argparse.ArgumentTypeError("give a size such as 500MiB or 10GiB")
    return int(found[1]) * (MIB if found[2] == "MiB" else GIB)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/soak-log",
        description="Fills a scratch log under $TMPDIR (default: /var/tmp), and measures restarts, "
        "memory and reads. Fails if a restart takes over 1 s, or a member uses over 64 MiB "
        "beside the rings. $BATON_BUILD names a build to use instead of build/release.",
    )
    parser.add_argument("size", nargs="?", type=parse_size, default="10GiB", help="default: 10GiB")
    parser.add_argument("--members", type=int, choices=(1, 3, 5), default=1,
                        help="each stores the whole log (default: 1)")
    parser.add_argument("--minutes", type=float, default=15,
                        help="the longest that filling may take (default: 15)")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    # Unlike /tmp, this is seldom a tmpfs.
    folder = os.environ.setdefault("TMPDIR", "/var/tmp")
    needed = arguments.members * (arguments.size + SPARE_BYTES)
    if not os.path.isdir(folder) or shutil.disk_usage(folder).free < needed:
        sys.exit(f"soak-log: {folder} must be a folder with {needed / GIB:.1f} GiB free")
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with contextlib.closing(Cluster(arguments.members, retain="all")) as cluster:
            cluster.start()
            soak = Soak(cluster)
            show_restarts("with an empty log", soak.restart_after_stop)
            soak.fill(arguments.size, arguments.minutes)
            soak.measure()
            soak.judge()
    except AssertionError as failure:
        sys.exit(f"soak-log: {failure}")
    except KeyboardInterrupt:
        sys.exit("soak-log: interrupted")
    print("Within the limits.")


if __name__ == "__main__":
    main()
