"""What may have happened to a cluster before its upgrade.

Each history takes three new members under `durability = memory`, leaves none running, and gives
the facts that a later version must find.
"""

import contextlib
import shutil
from typing import Iterator, Sequence

from backups import LONG, back_up, recover, xadd_once
from disks import FaultyDisk, build_shim, lose_power
from member import Member
from scratch import Cluster
from stored import Facts, entries_of, take_stock


def begin(cluster: Cluster) -> dict[str, str]:
    """Writes every kind of record, and gives the stream id that each idempotent XADD got."""
    cluster.start()
    ids = {"trimmed": xadd_once(cluster, "trimmed")}
    cluster.baton(LONG, "append", "--atomic", "trimmed too", "the oldest kept", "", "batch's last")
    cluster.baton(LONG, "trim", 3)
    ids["kept"] = xadd_once(cluster, "kept")
    cluster.transfer(cluster.followers()[0].index)
    cluster.append(*("x" * length for length in range(10)))
    cluster.baton(LONG, "append", "--sync", "--file", "-", input=bytes(range(256)))
    return ids


def end(cluster: Cluster, ids: dict[str, str]) -> Facts:
    ids["late"] = xadd_once(cluster, "late")
    cluster.wait_commit(cluster.append("the last")[0])
    return {"ids": ids, **take_stock(cluster)}


def stop_and_reboot(cluster: Cluster) -> None:
    cluster.stop()
    for member in cluster.members:
        shutil.rmtree(member.runtime_dir, ignore_errors=True)


def recover_among(cluster: Cluster, members: Sequence[Member]) -> None:
    for member in members:
        member.start()
    cluster.wait(lambda: str(cluster.baton(LONG, "recover", status=1).stdout), "a recovery's plan")
    cluster.baton(LONG, "recover", "--yes")
    cluster.wait_settled()


def start_on_faulty_disks(cluster: Cluster, members: Sequence[Member]) -> list[FaultyDisk]:
    shim = build_shim(cluster.folder)
    return [FaultyDisk(cluster, member, shim) for member in members]


@contextlib.contextmanager
def writes_held(cluster: Cluster, disks: Sequence[FaultyDisk]) -> Iterator[None]:
    """What is appended meanwhile reaches only the rings of those disks' members."""
    cluster.baton(LONG, "verify")  # which ends once each member has stored all
    with contextlib.ExitStack() as stack:
        for disk in disks:
            stack.enter_context(disk.holding("writes"))
        yield


def stopped(cluster: Cluster) -> Facts:
    facts = end(cluster, begin(cluster))
    stop_and_reboot(cluster)
    return facts


def killed(cluster: Cluster) -> Facts:
    """Its newest entries are in the rings alone, and its backup ends before them."""
    disks = start_on_faulty_disks(cluster, cluster.members)
    facts = end(cluster, begin(cluster))
    with writes_held(cluster, disks):
        first = cluster.append("only in the rings", "and this")[0]
        facts["only_in_rings"] = entries_of(cluster, "--from", first)
        for member in cluster.members:
            member.freeze()
        for member in cluster.members:
            member.kill()
    return facts


def power_cut(cluster: Cluster) -> Facts:
    cluster.configure(durability="disk")
    facts = end(cluster, begin(cluster))
    lose_power(*cluster.members)
    return facts


def recovered(cluster: Cluster) -> Facts:
    """Member 3 replaced 1 before the recovery, and 4 replaced 0 after it."""
    ids = begin(cluster)
    cluster.add_member()
    cluster.remove_member(1)
    cluster.baton(LONG, "append", "--sync", "before the recovery")
    lose_power(*cluster.listed())
    recover_among(cluster, cluster.listed())
    cluster.append("after the recovery")
    cluster.add_member()
    cluster.remove_member(0)
    facts = end(cluster, ids)
    stop_and_reboot(cluster)
    assert any(any(member.data_dir.glob("old-*")) for member in cluster.listed())
    return facts


def left_out(cluster: Cluster) -> Facts:
    """Member 2 has yet to hear of a recovery, which gave its last committed indexes away."""
    *others, absent = cluster.members
    disks = start_on_faulty_disks(cluster, others)
    ids = begin(cluster)
    with writes_held(cluster, disks):
        lost = cluster.append("lost in the recovery", "and this")
        cluster.wait_commit(lost[-1])
        absent.stop()
        lose_power(*others)
    recover_among(cluster, others)
    assert cluster.append("in its place") == lost[:1]
    facts = end(cluster, ids)
    stop_and_reboot(cluster)
    return facts


def restored(cluster: Cluster) -> Facts:
    """From the backup of two members at other addresses."""
    file = cluster.folder / "earlier.backup"
    with contextlib.closing(Cluster(2)) as earlier:
        ids = begin(earlier)
        back_up(earlier, file)
    cluster.baton("restore", file, "--node", 1)
    recover(cluster)
    cluster.append("after the restore")
    facts = end(cluster, ids)
    stop_and_reboot(cluster)
    return facts


# Each gets the block of ports that its place here gives it.
HISTORIES = {"stopped": stopped, "killed": killed, "power-cut": power_cut, "recovered": recovered,
             "left-out": left_out, "restored": restored}
