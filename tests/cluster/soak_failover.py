"""Many failovers between three members on this host. Run by scripts/soak-failover."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import leaks
from failovers import (MEMBERS, SETTINGS, VICTIM, conclude, local_rig, measure_here, parse_options,
                       show_growth, show_result, soak_live)
from leaks import Holdings
from scratch import Cluster

SURVIVORS = [member for member in MEMBERS if member != VICTIM]


def soak_with_signals(cluster: Cluster, rounds: int) -> list[str]:
    """On a scratch cluster, where SIGKILL and SIGSTOP can catch the leader in mid-write."""
    samples: dict[int, list[Holdings]] = {member: [] for member in SURVIVORS}
    start = time.monotonic()
    with tempfile.TemporaryDirectory(dir=cluster.folder) as folder:
        test = cluster.spawn("--json", "failover-test", "--fault", "kill,freeze",
                             "--rounds", rounds, "--victim", VICTIM, "--pause", "20ms", text=True,
                             stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                             env={**os.environ, "TMPDIR": folder})
        assert test.stdout is not None and test.stderr is not None
        lines = []
        for line in test.stderr:
            lines.append(line)
            for member in SURVIVORS if line.startswith("round") else ():
                # By the time the last rounds are read here, the daemons may be gone.
                with contextlib.suppress(OSError, KeyError, StopIteration,
                                         subprocess.CalledProcessError):
                    lock = next(Path(folder).glob(f"*/node-{member}/lock"))
                    samples[member].append(measure_here(int(lock.read_text())))
        if test.wait() != 0:
            for log in sorted(Path(folder).glob("*/node-*/batond.log")):
                lines += [f"== {log}\n", *log.read_text().splitlines(keepends=True)[-40:]]
            raise AssertionError("".join(lines[-150:]))
    show_result(f"by signals to member {VICTIM}", json.load(test.stdout), time.monotonic() - start)
    quarter = rounds // 4
    assert all(len(taken) > 3 * quarter for taken in samples.values()), "too few measurements"
    # The samples fall anywhere in a round, with links up or down, so only a clear rise counts.
    return show_growth({m: leaks.most(taken[quarter:2 * quarter]) for m, taken in samples.items()},
                       {m: leaks.least(taken[3 * quarter:-1]) for m, taken in samples.items()})


def main() -> None:
    fabric = sys.argv.pop(1)
    rounds = parse_options(1000 if fabric == "shm" else 100).rounds
    with contextlib.closing(Cluster(len(MEMBERS), fabric=fabric, **SETTINGS)) as cluster:
        cluster.start()
        try:
            found = soak_live(local_rig(cluster), rounds, warm_up=30)
        except AssertionError:
            print(cluster.describe())
            raise
        cluster.stop()
        found += soak_with_signals(cluster, max(rounds // 5, 40))
    conclude(found)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
