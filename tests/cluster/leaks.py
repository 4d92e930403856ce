"""What a daemon holds, and whether that has grown."""

import re
import subprocess
from pathlib import Path
from typing import Callable

Holdings = dict[str, int]

RDMA_KINDS = ("qp", "cq", "mr", "pd", "cm_id")

# Whatever is not named here may not grow at all. The allocator takes memory in steps. Buffers of
# fixed size turn resident only as they fill, and storage opens a few files only when it needs them.
SLACK = {"heap KiB": 512, "resident KiB": 4096, "data files": 3}
MEMORY = ("heap KiB", "resident KiB")

DATA_FILE = re.compile(r"(?!/dev/shm/).*/node-\d+/")


def run_here(script: str) -> str:
    return subprocess.run(["sh", "-c", script], check=True, capture_output=True, text=True).stdout


def measure(pid: int, shell: Callable[[str], str] = run_here, rdma: bool = False) -> Holdings:
    """`shell` runs a script on the daemon's host. RDMA objects are counted for that whole host.

    The mappings are those of files, such as rings and queues. Anonymous ones count as heap.
    """
    script = f"cd /proc/{pid} && cat status && echo maps: $(grep -c / maps) && "
    script += "echo fd: $(readlink fd/* | tr -d ' ')"
    if rdma:
        script += " && echo rdma: $(PATH=$PATH:/usr/sbin:/sbin rdma resource show)"
    lines = (line.split(":", 1) for line in shell(script).splitlines())
    fields = {key: value.split() for key, value in lines}
    data_files = sum(bool(DATA_FILE.match(target)) for target in fields["fd"])
    holdings = {"descriptors": len(fields["fd"]) - data_files, "data files": data_files}
    for name, key in [("mappings", "maps"), ("threads", "Threads"), ("heap KiB", "VmData"),
                      ("resident KiB", "RssAnon")]:
        holdings[name] = int(fields[key][0])
    for kind in RDMA_KINDS if rdma else ():
        holdings[kind] = int(fields["rdma"][fields["rdma"].index(kind) + 1])
    return holdings


def is_sanitized(pid: int) -> bool:
    """A sanitizer keeps freed memory mapped. It looks for lost memory itself, at a clean stop."""
    return "san.so" in Path(f"/proc/{pid}/maps").read_text()


def least(samples: list[Holdings]) -> Holdings:
    """What was held all through, without what a reconnection or a client needed for a moment."""
    return {name: min(sample[name] for sample in samples) for name in samples[0]}


def most(samples: list[Holdings]) -> Holdings:
    return {name: max(sample[name] for sample in samples) for name in samples[0]}


def grown(before: Holdings, after: Holdings) -> list[str]:
    return [name for name in before if after[name] > before[name] + SLACK.get(name, 0)]


def describe(before: Holdings, after: Holdings) -> str:
    return ", ".join(f"{name} {before[name]} -> {after[name]}" for name in before)
