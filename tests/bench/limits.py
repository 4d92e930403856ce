"""What the machine can do with no log in the way. drivers/bare.c describes each loop."""

from functools import partial

from rig import KIB, MIB, TMPFS, Rig, drive, scratch

BARE = "bare"


def measure(rig: Rig) -> None:
    load = partial(drive, "bare")
    rig.note(BARE, "TCP round trip, sleeping", rig.once(load, {"kind": "tcp"}))
    rig.note(BARE, "TCP round trip, spinning", rig.once(load, {"kind": "tcp", "spin": 1}))
    rig.note(BARE, "death of a sleeping process", rig.median(partial(drive, "death"), "p50_us", {}))
    rig.note(BARE, "death of a spinning process",
             rig.median(partial(drive, "death"), "p50_us", {"spin": 1}))
    with scratch(rig.disk) as folder:
        rig.note(BARE, "write and fdatasync",
                 rig.once(partial(load, folder=folder), {"kind": "sync"}))
        rig.note(BARE, "three logs, a sync each", rig.median(
            partial(load, folder=folder), "p50_us", {"kind": "sync", "clients": 3}))
        rig.note(BARE, "three logs, 1 MiB a sync", rig.median(
            partial(load, folder=folder, entries=1024), "per_s",
            {"kind": "log", "size": MIB, "clients": 3}))
    copies = partial(load, kind="copies", folder=TMPFS)
    rig.note(BARE, "64 KiB copies", rig.median(copies, "per_s", {"size": 64 * KIB}))
    rig.note(BARE, "64 KiB copies, two threads",
             rig.median(copies, "per_s", {"size": 64 * KIB, "clients": 2}))
