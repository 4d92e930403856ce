"""Runs the chosen parts one after another, and writes the report. Started by tests/bench/run."""

import argparse
import datetime
import json
import os
import platform
import re
import shlex
import signal
import subprocess
import sys
import textwrap
import time
from functools import partial
from pathlib import Path
from typing import Callable

import callgrind
import crowds
import encrypted
import etcd
import laggard
import limits
import overwrites
import own
import peers
import report
import saturation
import snapshots
import stock
import store
import verbs
from lab.errors import LabError, Unavailable
from programs import ROOT
from rig import Rig, Row
from servers import UNPACKED

Parts = dict[str, Callable[[Rig], None]]

# What is compared runs back to back.
FOR_TARGETS: Parts = {
    "shm": own.ON_SHM.measure,
    "libraft": peers.LIBRAFT.measure,
    "shm-growing": own.GROWING.measure,
    "ofi": own.ON_OFI.measure,
    "large": own.large_entries,
    "bare": limits.measure,
    "round-trip": own.beside_round_trip,
    "disk": own.ON_DISK.measure,
    "libraft-disk": peers.LIBRAFT_DISK.measure,
    "redis-port": own.redis_port,
    "encrypted": encrypted.measure,
    "redis": peers.REDIS.measure,
    "failover": own.failover,
    "etcd-failover": etcd.failover,
    "handles": crowds.handles,
    "readers": crowds.readers,
    "reader-delay": crowds.reader_delay,
    "old-reader": crowds.old_reader,
    "laggard": laggard.measure,
    "idle": own.idle,
    "verbs": partial(verbs.in_lab, measures=[verbs.latency, verbs.work_requests]),
    "verbs-instructions": partial(verbs.in_lab, measures=[verbs.instructions]),
}
OTHERS: Parts = {
    "shm-instructions": callgrind.on_shm,
    "etcd": etcd.ETCD.measure,
    "nats": peers.NATS.measure,
}
SWEEPS: Parts = {
    "shm-sweep": own.ON_SHM.sweep,
    "shm-shapes": own.shapes,
    "ofi-sweep": own.ON_OFI.sweep,
    "libraft-sweep": peers.LIBRAFT.sweep,
    "redis-sweep": peers.REDIS.sweep,
    "etcd-sweep": etcd.ETCD.sweep,
    "nats-sweep": peers.NATS.sweep,
}
MACHINES: Parts = {
    "puts": store.puts,
    "puts-disk": store.on_disk,
    "locks": store.handover,
    "keys-memory": store.memory,
    "wiped-member": store.wiped_member,
    "keys-snapshot": snapshots.of_the_store,
    "machine-snapshot": snapshots.of_a_machine,
}
OVERWRITES: Parts = {
    "overwrites-alone": overwrites.alone,
    "overwrites-entries": overwrites.among_entries,
}
ETCD_API: Parts = {
    "api-puts": stock.puts,
    "api-failover": stock.failover,
    "api-watchers": stock.watchers,
}
PARTS: Parts = {**FOR_TARGETS, **OTHERS, **SWEEPS, **MACHINES, **OVERWRITES, **ETCD_API,
                "saturation": saturation.saturate}
GROUPS: dict[str, list[str]] = {
    "targets": list(FOR_TARGETS), "others": list(OTHERS), "sweeps": list(SWEEPS),
    "machines": list(MACHINES), "overwrites": list(OVERWRITES), "etcd-api": list(ETCD_API),
    "all": list(PARTS), "report": []}
DEFAULT = ["targets", "others", "sweeps"]


def positive(text: str) -> float:
    if not 0 < float(text) <= 86400:
        raise argparse.ArgumentTypeError("must be above 0 and at most 86400")
    return float(text)


def setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or key in ("data_dir", "runtime_dir"):
        raise argparse.ArgumentTypeError("must be KEY=VALUE, for a key other than the folders")
    return key, value


def parse_options() -> argparse.Namespace:
    groups = "\n".join(textwrap.fill(f"  {name:<11} {' '.join(GROUPS[name])}", 96,
                                     subsequent_indent=14 * " ", break_on_hyphens=False)
                       for name in (*DEFAULT, "machines", "overwrites", "etcd-api"))
    parser = argparse.ArgumentParser(
        "tests/bench/run", formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Measures Baton beside its peers and this machine's bare limits. A part's "
        "result replaces its\nearlier one in the output folder, and the report is made from all "
        "that are there.",
        epilog=f"Groups and their parts. The first three are the default:\n{groups}\n"
        "  saturation  ten minutes of full load\n  all         all of the above\n"
        "  report      measures nothing")
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", default=DEFAULT, help="a part or a group")
    add("--skip", action="append", default=[], metavar="PART", help="leave out a part or a group")
    add("--output", type=Path, default=ROOT / "build" / "bench", help="(default: build/bench)")
    add("--seconds", type=positive, default=0.8, help="of a round; other times scale with it (0.8)")
    add("--rounds", type=int, default=3, choices=range(1, 100), metavar="N",
        help="of which the median is taken; the failovers' count scales with it (3)")
    add("--saturate-seconds", type=positive, default=600, metavar="S", help="(600)")
    add("--disk", type=Path, default=Path("/var/tmp"), help="a folder on disk (/var/tmp)")
    add("--set", type=setting, action="append", default=[], metavar="KEY=VALUE",
        help="a [cluster] setting for Baton, in place of its default")
    add("--lab-cpus", type=int, default=1, choices=range(1, 9), metavar="N", help="per guest (1)")
    add("--no-plots", action="store_true")
    options = parser.parse_intermixed_args()
    for name in (*options.parts, *options.skip):
        if name not in PARTS and name not in GROUPS:
            parser.error(f'there is no part "{name}": see --help')
    return options


def expand(names: list[str]) -> list[str]:
    return list(dict.fromkeys(part for name in names for part in GROUPS.get(name, [name])))


def describe_run() -> Row:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = UNPACKED / "versions"
    return {
        "began": datetime.datetime.now().isoformat(" ", "milliseconds"),
        "command": shlex.join(["tests/bench/run", *sys.argv[1:]]),
        "commit": subprocess.getoutput(
            f"git -C {shlex.quote(str(ROOT))} describe --always --dirty 2>/dev/null"),
        "machine": f"{len(os.sched_getaffinity(0))} × {model[1] if model else platform.machine()}",
        "kernel": platform.release(),
        "load average before": round(os.getloadavg()[0], 2),
        "peers": ", ".join(versions.read_text().expandtabs(1).splitlines())
        if versions.exists() else "",
    }


def stolen_seconds() -> float:
    """For each processor, how long a virtual machine has wanted it and its host ran another."""
    ticks = int(Path("/proc/stat").read_text().split()[8])
    return ticks / os.sysconf("SC_CLK_TCK") / (os.cpu_count() or 1)


def run_part(name: str, options: argparse.Namespace, run: Row) -> bool:
    """A part that fails leaves no figure, old or new, and the others still run."""
    print(f"== {name}", flush=True)
    rig = Rig(options.seconds, options.rounds, options.disk, options.saturate_seconds,
              options.lab_cpus, dict(options.set), options.output)
    began, stolen, failure = time.monotonic(), stolen_seconds(), None
    try:
        PARTS[name](rig)
    except (AssertionError, OSError, subprocess.SubprocessError, LabError, Unavailable) as problem:
        failure = str(problem) or repr(problem)
        print(f"  FAILED: {failure}", flush=True)
    result = {"part": name, "run": run, "took_s": time.monotonic() - began, "failure": failure,
              "stolen_s": stolen_seconds() - stolen, "rows": [] if failure else rig.rows}
    (options.output / "parts" / f"{name}.json").write_text(json.dumps(result) + "\n")
    return failure is None


def main() -> None:
    options = parse_options()
    (options.output / "parts").mkdir(parents=True, exist_ok=True)
    began, run = time.monotonic(), describe_run()
    names = [name for name in expand(options.parts) if name not in expand(options.skip)]
    failed = [name for name in names if not run_part(name, options, run)]
    print()
    for verdict in report.write(options.output, PARTS, not options.no_plots):
        print("{verdict:<8} {target}: {text}".format(**verdict))
    print(f"\nWrote {options.output / 'report.md'}, after {time.monotonic() - began:.0f} s")
    if failed:
        sys.exit(f"These parts failed: {' '.join(failed)}")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
