"""What earlier versions wrote must open whole, and what newer ones wrote must stay untouched."""

import json
import re
import shutil
import struct
import tarfile
from pathlib import Path
from typing import Callable

import pytest

from applications import compile_program, environment
from backups import QUICK, checksum, full_log, recover, snapshot, xadd_once
from disks import SMALL_RING, wait_verified
from keys import kv, put
from programs import BATOND, ROOT, exported_symbols, run
from scratch import Cluster
from stored import COMPAT

MakeCluster = Callable[..., Cluster]

SETS = sorted({"format-1", *(path.parent.name for path in COMPAT.glob("*/facts.json"))})

ENVELOPE_BYTES = 32
ENVELOPE_VERSION = 12
NEWER = 1000
NAMED = f"format {NEWER}"


def unpack_folder(cluster: Cluster, name: str) -> Path:
    folder = cluster.members[0].data_dir
    folder.mkdir(mode=0o700, parents=True)
    with tarfile.open(COMPAT / name / "node-0.tar.gz") as archive:
        for entry in archive:
            (folder / entry.name).write_bytes(archive.extractfile(entry).read())
    return folder


def expect_whole(cluster: Cluster, name: str) -> None:
    facts = json.loads((COMPAT / name / "facts.json").read_text())
    wanted = list(map(json.loads, (COMPAT / name / "entries.jsonl").read_text().splitlines()))
    found = list(map(json.loads, full_log(cluster)))
    assert len(found) == len(wanted) > 10
    for entry, old in zip(found, wanted):
        assert old.items() <= entry.items()
    assert {id_name: xadd_once(cluster, id_name) for id_name in facts["ids"]} == facts["ids"]
    receipt = cluster.baton_json("append", "new")
    assert receipt["index"] == wanted[-1]["index"] + 1 and receipt["epoch"] > facts["epoch"]
    assert len(cluster.wait_status(0)["members"]) == len(cluster.members)
    put(cluster, "key", "new")
    assert kv(cluster, "get", "key") == "new\n"
    wait_verified(cluster)


@pytest.mark.parametrize("name", SETS)
def test_an_old_data_folder_opens_whole(make_cluster: MakeCluster, name: str) -> None:
    cluster = make_cluster(1, start=False)
    unpack_folder(cluster, name)
    cluster.start()
    expect_whole(cluster, name)


@pytest.mark.parametrize("name", SETS)
def test_an_old_backup_restores_whole(make_cluster: MakeCluster, name: str) -> None:
    cluster = make_cluster(3, start=False, **QUICK)
    cluster.baton("restore", COMPAT / name / "log.backup", "--node", 0)
    recover(cluster)
    expect_whole(cluster, name)


def test_the_exported_symbols_only_grow() -> None:
    listed, exported = set((COMPAT / "symbols.txt").read_text().split()), exported_symbols()
    assert not listed - exported, "programs that use these would no longer start"
    assert not exported - listed, "add these to tests/compat/symbols.txt"


def test_the_debian_package_knows_which_release_brought_each_symbol() -> None:
    listing = (ROOT / "packaging" / "debian" / "libbaton0.symbols").read_text()
    releases = dict(re.findall(r"\(symver\)(\S+) (\S+)", listing))
    assert set(releases) == {symbol.partition("@")[2] for symbol in exported_symbols()}
    assert len(set(releases.values())) == len(releases), "new symbols need a new version"


@pytest.mark.parametrize("header", ["its own", "today's"])
def test_a_program_of_the_first_release_runs(
    make_cluster: MakeCluster, tmp_path: Path, header: str
) -> None:
    source = COMPAT / "api-1" / "program.c"
    declared = re.findall(r"^BATON_API [^(]*\b(baton_\w+\()",
                          source.with_name("baton.h").read_text(), re.MULTILINE)
    assert declared and [call for call in declared if call not in source.read_text()] == []
    if header == "today's":
        source = Path(shutil.copy(source, tmp_path))
    cluster = make_cluster(durability="disk", timeout="30s")
    spare = f"127.0.0.1:{cluster.members[-1].port + 4}"
    # It fills option structs in by position, and they have grown since.
    program = compile_program(source, tmp_path, "-Wno-missing-field-initializers")
    run(program, spare, env=environment(cluster))


def make_newer(path: Path, magic: bytes, offset: int) -> None:
    """Sets the version at `offset` from each envelope, and puts its checksum right."""
    data = bytearray(path.read_bytes())
    at = data.index(magic) - 8
    while at >= 0:
        struct.pack_into("<I", data, at + offset, NEWER)
        end = at + ENVELOPE_BYTES + struct.unpack_from("<Q", data, at + 16)[0]
        data[at:at + 8] = checksum(data[at + 8:end])
        at = data.find(magic, end) - 8
    path.write_bytes(data)


@pytest.mark.parametrize("pattern, magic, offset, words", [
    ("state", b"BTST", ENVELOPE_VERSION, f"state is in {NAMED}"),
    ("state", b"BTST", ENVELOPE_BYTES + 44, "state was written by a newer version"),
    ("manifest", b"BTMF", ENVELOPE_VERSION, f"manifest is in {NAMED}"),
    ("segment-*", b"BTMK", ENVELOPE_VERSION, NAMED),
    ("history-*", b"BTHI", ENVELOPE_VERSION, NAMED),
    ("history-*", b"BTHI", ENVELOPE_BYTES, f"checkpoint is in {NAMED}"),
    ("producers", b"BTPR", ENVELOPE_VERSION, f"producers is in {NAMED}"),
    ("producers", b"BTPR", ENVELOPE_BYTES, f"table of producers is in {NAMED}"),
])
def test_a_newer_data_folder_is_refused_untouched(
    make_cluster: MakeCluster, pattern: str, magic: bytes, offset: int, words: str
) -> None:
    cluster = make_cluster(1, start=False, ring_size=SMALL_RING)
    folder = unpack_folder(cluster, "format-1")
    (folder / "draft").write_text("a start-up that goes ahead removes this")
    make_newer(max(folder.glob(pattern)), magic, offset)
    before = snapshot(folder)
    assert words in run(BATOND, "-c", cluster.hosts_file, status=1).stderr
    assert snapshot(folder) == before


@pytest.mark.parametrize("offset, words", [(8, f"ring format version {NEWER}"), (2048 + 8, NAMED)])
def test_a_newer_ring_is_refused_and_keeps_its_entries(
    make_cluster: MakeCluster, offset: int, words: str
) -> None:
    cluster = make_cluster(1, ring_size=SMALL_RING)
    (member,) = cluster.members
    cluster.append("acknowledged")
    member.kill()
    ring = member.runtime_dir / "ring"
    ours = ring.read_bytes()
    newer = ours[:offset] + struct.pack("<I", NEWER) + ours[offset + 4:]
    ring.write_bytes(newer)
    before = snapshot(member.data_dir)
    assert words in run(BATOND, "-c", cluster.hosts_file, status=1).stderr
    untouched = ring.read_bytes()[2048:] == newer[2048:] and snapshot(member.data_dir) == before
    assert untouched

    ring.write_bytes(ours)
    cluster.start()
    assert cluster.read() == ["acknowledged"]


def test_a_newer_backup_is_refused(make_cluster: MakeCluster, tmp_path: Path) -> None:
    cluster = make_cluster(1, start=False)
    file = tmp_path / "newer"
    file.write_bytes((COMPAT / "format-1" / "log.backup").read_bytes())
    make_newer(file, b"BTBK", ENVELOPE_VERSION)
    assert f"is in backup {NAMED}" in cluster.baton("restore", file, status=1).stderr
    assert not cluster.data_dir.exists()
