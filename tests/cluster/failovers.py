"""Many failovers, which must lose nothing and leak nothing. The soaks and their short tests use it.

A killed process hides its leaks. So first nobody is killed, and then only one member ever is.
"""

import argparse
import json
import sys
import time
from typing import Any, Callable, NamedTuple

import leaks
from leaks import Holdings
from programs import PATIENCE
from scratch import Cluster

VICTIM = 0
MEMBERS = range(3)
GENTLE_FAULTS = "freeze,transfer,isolate"
SAMPLES = 3
ATTEMPTS = 3
SECONDS_PER_ROUND = 20  # only bounds how long a failure takes

# A log that is trimmed, at the default timings.
SETTINGS = {"timeout": "50ms", "retain": "32MiB", "ring_size": "4MiB", "allow_faults": "yes"}


class Rig(NamedTuple):
    """A running cluster of three."""

    baton: Callable[[list[str], float], str]  # takes arguments and a timeout; gives the output
    measure: Callable[[int], Holdings]
    load: list[str]  # options for failover-test
    rouse: Callable[[], None] = lambda: None  # has the members make what they make on demand


def show_result(title: str, result: dict[str, Any], seconds: float) -> None:
    counts = ("acknowledged", "unknown", "refused", "lost", "duplicated", "reordered", "phantom",
              "unchecked")
    print(f"\n{result['rounds']} failovers in {seconds:.0f} s, {title}")
    print("  " + ", ".join(f"{result[count]} {count}" for count in counts))
    for fault, gaps in result["faults"].items():
        print(f"  {fault}: {gaps['rounds']} times, median gap {gaps['gap_p50_us'] / 1000:.2f} ms, "
              f"longest {gaps['gap_max_us'] / 1000:.2f} ms", flush=True)


def show_growth(before: dict[int, Holdings], after: dict[int, Holdings]) -> list[str]:
    for member in before:
        print(f"  member {member}: {leaks.describe(before[member], after[member])}", flush=True)
    return find_leaks(before, after)


def find_leaks(before: dict[int, Holdings], after: dict[int, Holdings]) -> list[str]:
    return [f"member {member} leaks {name}"
            for member in before for name in leaks.grown(before[member], after[member])]


def fail_over(rig: Rig, faults: str, rounds: int, *options: str) -> dict[str, Any]:
    arguments = ["--json", "failover-test", "--live", "--fault", faults, "--rounds", str(rounds)]
    output = rig.baton([*arguments, *rig.load, *options], 2 * PATIENCE + rounds * SECONDS_PER_ROUND)
    result: dict[str, Any] = json.loads(output.splitlines()[-1])
    assert result["rounds"] == rounds and result["failure"] is None, output
    return result


def measure_all(rig: Rig) -> dict[int, Holdings]:
    return {member: rig.measure(member) for member in MEMBERS}


def measure_at_rest(rig: Rig) -> dict[int, Holdings]:
    """What a member holds depends on its role, and on whom it has followed. This evens that out."""
    rig.rouse()
    for _ in range(ATTEMPTS):
        fail_over(rig, "transfer", len(MEMBERS))
        fail_over(rig, "transfer", 1, "--victim", str(VICTIM))
        samples = [measure_all(rig) for _ in range(SAMPLES)]
        if json.loads(rig.baton(["--json", "status"], PATIENCE))["leader"] == VICTIM + 1:
            return {m: leaks.least([sample[m] for sample in samples]) for m in MEMBERS}
    raise AssertionError("the leader keeps changing by itself: is this host too busy?")


def check_holdings(rig: Rig, before: dict[int, Holdings]) -> list[str]:
    """The last client's session may take a moment to go, but a leak never does."""
    for _ in range(ATTEMPTS):
        after = measure_at_rest(rig)
        if not find_leaks(before, after):
            break
    return show_growth(before, after)


def soak_live(rig: Rig, rounds: int, warm_up: int) -> list[str]:
    """Gives what leaked. Any loss raises an exception."""
    kills = rounds // 4
    fail_over(rig, "kill", 1, "--victim", str(VICTIM))
    fail_over(rig, GENTLE_FAULTS, warm_up)
    before = measure_at_rest(rig)

    start = time.monotonic()
    result = fail_over(rig, GENTLE_FAULTS, rounds - kills)
    show_result("which every daemon lived through", result, time.monotonic() - start)
    found = check_holdings(rig, before)

    start = time.monotonic()
    result = fail_over(rig, "kill", kills, "--victim", str(VICTIM))
    show_result(f"by killing member {VICTIM}", result, time.monotonic() - start)
    # Its memory is new, but an injected kill keeps the process, and must pass nothing else on.
    before[VICTIM] = {name: held for name, held in before[VICTIM].items()
                      if name not in leaks.MEMORY}
    return found + check_holdings(rig, before)


def measure_here(pid: int) -> Holdings:
    holdings = leaks.measure(pid)
    return {"descriptors": holdings["descriptors"]} if leaks.is_sanitized(pid) else holdings


def local_rig(cluster: Cluster) -> Rig:
    return Rig(lambda arguments, timeout: str(cluster.baton(*arguments, timeout=timeout).stdout),
               lambda member: measure_here(cluster.members[member].pid), ["--pause", "20ms"])


def parse_options(rounds: int, connect: bool = False) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/soak-failover FABRIC")
    parser.add_argument("--rounds", type=int, default=rounds)
    if connect:
        parser.add_argument("--connect", choices=["auto", "rdma_cm", "tcp"], default="auto")
    options = parser.parse_args()
    if options.rounds < 4:
        parser.error("--rounds must be at least 4")
    return options


def conclude(found: list[str]) -> None:
    if found:
        sys.exit(f"\nFAILED: {'; '.join(sorted(set(found)))}")
    print("\nPASSED: nothing was lost, and nothing leaked")
