"""Whole clusters that a released version left behind, as tests/compat/ keeps them."""

import json
import mmap
import shutil
import tarfile
from pathlib import Path
from typing import Any, Callable

import pytest

from backups import back_up, full_log
from disks import SMALL_RING
from programs import ROOT
from scratch import Cluster

COMPAT = ROOT / "tests" / "compat"
STORED = sorted(str(path.parent.relative_to(COMPAT)) for path in COMPAT.glob("*/*/facts.json"))
SETTINGS = {"ring_size": SMALL_RING}

Facts = dict[str, Any]

BACKUP = "log.backup"
# A ring names its owner there: the boot, and then the process.
RING_OWNER = slice(24, 80)


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = entry.mtime = 0
    entry.uname = entry.gname = ""
    return entry


def _set_owner(ring: Path, boot_id: bytes) -> None:
    with ring.open("r+b") as file:
        file.seek(RING_OWNER.start)
        file.write(boot_id.ljust(RING_OWNER.stop - RING_OWNER.start, b"\0"))


def entries_of(cluster: Cluster, *arguments: object) -> list[Any]:
    return list(map(json.loads, full_log(cluster, *arguments)))


def take_stock(cluster: Cluster) -> Facts:
    """What the running cluster holds, which a backup made now holds too."""
    back_up(cluster, cluster.folder / BACKUP)
    return {"entries": entries_of(cluster),
            "epoch": cluster.wait_status(cluster.wait_leader())["epoch"]}


def store(cluster: Cluster, facts: Facts, folder: Path) -> None:
    """Keeps the folders of a cluster that no longer runs, and the rings that it left."""
    folder.mkdir()
    shutil.copyfile(cluster.folder / BACKUP, folder / BACKUP)
    with tarfile.open(folder / "members.tar.xz", "w:xz") as archive:
        for path in sorted(cluster.data_dir.glob("node-*/*")):
            if path.name != "lock":
                archive.add(path, f"data/{path.parent.name}/{path.name}", filter=anonymous)
        for path in sorted(cluster.runtime_dir.glob("node-*/ring")):
            _set_owner(path, b"")
            archive.add(path, f"runtime/{path.parent.name}/ring", filter=anonymous)
    (folder / "entries.jsonl").write_text(
        "".join(f"{json.dumps(entry)}\n" for entry in facts.pop("entries")))
    (folder / "facts.json").write_text(json.dumps({
        **facts, "first_port": cluster.members[0].port, "size": len(cluster.members),
        "removed": sorted(cluster.removed), "page_bytes": mmap.PAGESIZE}) + "\n")


def facts_of(name: str) -> Facts:
    lines = (COMPAT / name / "entries.jsonl").read_text().splitlines()
    return {**json.loads((COMPAT / name / "facts.json").read_text()),
            "entries": list(map(json.loads, lines))}


def unpack(make_cluster: Callable[..., Cluster], name: str, rings: bool = True) -> Cluster:
    """Not yet started. Its hosts file names no durability."""
    facts = facts_of(name)
    cluster = make_cluster(facts["size"], start=False, first_port=facts["first_port"],
                           durability=None, **SETTINGS)
    cluster.removed = frozenset(facts["removed"])
    cluster.configure()
    cluster.data_dir.mkdir(mode=0o700)
    with tarfile.open(COMPAT / name / "members.tar.xz") as archive:
        for entry in archive:
            kind, member, file = entry.name.split("/")
            content = archive.extractfile(entry)
            assert content is not None
            if kind == "data":
                _put(cluster.data_dir / member / file, content.read())
            elif rings:
                _put_ring(cluster.runtime_dir / member / file, content.read(), facts)
    return cluster


def _put(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.touch(mode=0o600)
    path.write_bytes(content)


def _put_ring(path: Path, content: bytes, facts: Facts) -> None:
    """As if it had been left since this host booted."""
    if facts["page_bytes"] != mmap.PAGESIZE:
        pytest.skip(f"the rings were made for pages of {facts['page_bytes']} bytes")
    _put(path, content)
    _set_owner(path, Path("/proc/sys/kernel/random/boot_id").read_bytes())
