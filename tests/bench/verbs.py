"""Baton on verbs, in the lab's three guests or on the machines that $BATON_RDMA_HOSTS names."""

import json
import os
from functools import partial
from typing import Callable, Sequence

import callgrind
from lab import build, open_hosts
from lab.cluster import PORT, Member, write_hosts_file
from lab.guests import Guest, boot_guests
from lab.host import Host, wait_until
from limits import BARE
from programs import BATOND, run
from rig import DRIVERS, Rig, Row, Settings
from systems import SLEEP_OR_SPIN

VERBS = "Baton verbs"
BARE_PORT = PORT + 10

# Emulation slows a commit by hundreds of times. With the default heartbeat, every commit would
# carry a write of the commit slot, as on an adapter one in a hundred does.
SETTINGS = {"heartbeat": "1s", "timeout": "20s"}


def daemon(folder: str) -> list[str]:
    return build.program("batond")


class Trio:
    """Member 0 leads, and its host has the client. `leader` makes its command from the folder."""

    def __init__(self, hosts: Sequence[Host], settings: Settings,
                 leader: Callable[[str], list[str]] = daemon) -> None:
        self.host = hosts[0]
        self.folder, runtime, _ = write_hosts_file(hosts, settings)
        self.leader = Member(0, self.host, self.folder, runtime)
        self.daemons = []
        for host in hosts:
            host.run(f"sed -i 's|^data_dir.*|data_dir = {runtime}/data|' {self.folder}/hosts.conf")
            self.daemons.append(host.start([
                *(leader if host is self.host else daemon)(self.folder),
                "-c", f"{self.folder}/hosts.conf"]))
        # Asking for the status would take the processor from a daemon that starts slowly.
        while "fabric verbs" not in self.daemons[0].read_line(300):
            pass
        wait_until(self._leads, "member 0 to lead both others", 180)

    def _leads(self) -> bool:
        for process in self.daemons:
            assert process.running(), f"a member ended: {process.output()}"
        failed, output = self.host.attempt(self.leader.command("--json", "status"))
        status = {} if failed else json.loads(output)
        if status.get("leader") not in (None, 0):
            self.host.attempt(self.leader.command("transfer", "0"))
        writers = [member["writer"] for member in status.get("members", [])]
        return writers == [0] * len(self.daemons)

    def bench(self, *flags: str, **settings: object) -> Row:
        words = [f"--{key}={value}" for key, value in settings.items()]
        return dict(json.loads(self.leader.baton("--json", "bench", *flags, *words)))


def run_bare(hosts: Sequence[Host], **settings: object) -> Row:
    words = [f"{key}={value}" for key, value in settings.items()]
    return dict(json.loads(hosts[0].run([
        str(DRIVERS / "bare_verbs"), f"port={BARE_PORT}", f"first={hosts[1].address}",
        f"second={hosts[2].address}", *words])))


def latency(rig: Rig, hosts: Sequence[Host]) -> None:
    for host in hosts[1:]:
        peer = host.start([str(DRIVERS / "bare_verbs"), f"port={BARE_PORT}",
                           f"listen={host.address}"])
        assert peer.read_line() == "ready", peer.output()
    bare = partial(run_bare, hosts)
    rig.note(BARE, "verbs, two writes", rig.best(bare, "p50_us", SLEEP_OR_SPIN))
    rig.note(BARE, "verbs, two writes for a client",
             rig.best(partial(bare, client=1), "p50_us", SLEEP_OR_SPIN))
    trio = Trio(hosts, {**SETTINGS, **rig.settings})
    rig.note(VERBS, "single", rig.best(partial(trio.bench, "--check"), "p50_us", [{}]))


def work_requests(rig: Rig, hosts: Sequence[Host]) -> None:
    trio = Trio(hosts, {**SETTINGS, **rig.settings}, lambda folder: [
        "env", f"LD_PRELOAD={DRIVERS}/count_writes.so", f"BATON_WRITE_COUNTS={folder}/counts",
        *daemon(folder)])

    def counts() -> list[int]:
        return [int(n) for n in trio.host.run(f"od -An -v -tu8 {trio.folder}/counts").split()]

    for case, depth in (("work requests, single", 1), ("work requests, pipelined", 256)):
        before = counts()
        entries = trio.bench("--check", depth=depth, seconds=rig.seconds)["entries"]
        batches, records, slots = (now - was for now, was in zip(counts(), before))
        rig.note(VERBS, case, {"record_writes_per_batch": records / batches,
                               "slot_writes_per_batch": slots / batches,
                               "entries_per_batch": entries * (len(hosts) - 1) / batches})


def instructions(rig: Rig, hosts: Sequence[Host]) -> None:
    # Under emulation valgrind would read debugging information for minutes. Symbols are enough.
    plain = DRIVERS / "batond"
    run("objcopy", "--strip-debug", BATOND, plain)
    if isinstance(hosts[0], Guest):
        hosts[0].run("test ! -d /usr/lib/debug || mount -t tmpfs tmpfs /usr/lib/debug")
    trio = Trio(hosts, {**rig.settings, **callgrind.SETTINGS},
                lambda folder: [*callgrind.wrapper(folder), str(plain)])
    before = trio.bench(entries=20, seconds=30)["entries"]
    trio.host.run(callgrind.order(trio.folder, trio.daemons[0].pid, "zero"))
    commits = trio.bench(entries=1000, seconds=10)["entries"]
    trio.host.run(callgrind.order(trio.folder, trio.daemons[0].pid, "dump"))
    found = trio.host.run(f"{trio.leader.command('read')} | uniq --count").split()
    assert found == [str(before + commits), "x" * 64], f"the log has: {found[:6]}"
    profile = trio.host.run(f"cat {trio.folder}/profile.1")
    (rig.output / "callgrind.verbs").write_text(profile)
    rig.note(VERBS, "instructions", callgrind.summarise(profile, commits))


def in_lab(rig: Rig, measures: Sequence[Callable[[Rig, Sequence[Host]], None]]) -> None:
    real = bool(os.environ.get("BATON_RDMA_HOSTS"))
    with open_hosts() if real else boot_guests(cpus=rig.lab_cpus) as hosts:
        for measure in measures:
            measure(rig, hosts)
            for host in hosts:
                host.tidy()
    for row in rig.rows:
        row["emulated"] = not real
