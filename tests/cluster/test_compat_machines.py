"""Keys, leases, snapshots and carried entries that an earlier version wrote must open whole."""

import json
import tarfile

import pytest

from applications import environment
from backups import QUICK, recover, xadd_once
from disks import wait_verified
from keys import kv_json, put, summary
from machines import EXAMPLE, listed
from programs import run
from stored import BACKUP, COMPAT, entries_of

SETS = sorted({"level-2", *(path.parent.name for path in COMPAT.glob("*/machines.json"))})


def unpack(name, folder, wanted):
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tarfile.open(COMPAT / name / "machines.tar.xz") as archive:
        for entry in archive:
            if wanted(entry.name):
                (folder / entry.name).write_bytes(archive.extractfile(entry).read())
    return json.loads((COMPAT / name / "machines.json").read_text())


def expect_whole(cluster, facts):
    for found, wanted in ((entries_of(cluster), facts["entries"]),
                          (kv_json(cluster, "get", "", "--prefix"), facts["keys"])):
        assert len(found) == len(wanted) > 2
        assert all(old.items() <= new.items() for old, new in zip(wanted, found))
    assert sorted(listed(cluster)) == facts["machines"] and summary(cluster)["leases"] == 1
    assert xadd_once(cluster, "carried") == facts["id"]
    visits = run(EXAMPLE, input="add visits 1\n", env=environment(cluster)).stdout
    assert int(visits) == facts["visits"] + 1
    wait_verified(cluster)


@pytest.mark.parametrize("name", SETS)
def test_an_old_data_folder_opens_whole(make_cluster, name):
    cluster = make_cluster(1, start=False, retain=None)
    facts = unpack(name, cluster.members[0].data_dir, lambda file: file != BACKUP)
    cluster.start()
    expect_whole(cluster, facts)
    assert put(cluster, "new", "key") == facts["revision"] + 1


@pytest.mark.parametrize("name", SETS)
def test_an_old_backup_restores_whole(make_cluster, name):
    cluster = make_cluster(3, start=False, retain=None, **QUICK)
    facts = unpack(name, cluster.folder, lambda file: file == BACKUP)
    cluster.baton("restore", cluster.folder / BACKUP, "--node", 0)
    recover(cluster)
    expect_whole(cluster, facts)
    assert put(cluster, "new", "key") > facts["revision"] + 1
