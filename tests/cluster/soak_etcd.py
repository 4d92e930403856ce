"""Checks histories of gRPC clients under random faults. Run by scripts/soak-etcd."""

import argparse
import contextlib
import itertools
import math
import random
import signal
import sys
import time
from collections import Counter
from typing import Iterator

import pytest

from etcd_faults import NETWORK_FAULTS, PROCESS_FAULTS, ROLES, SETTINGS, Stage
from etcd_history import check
from islands import Islands
from scratch import Cluster

# Each round has a new cluster, which bounds the history that is held and the store's own.
ROUND_SECONDS = 30
LONGEST_FAULT = 2.5  # beyond a lease's ttl, and the time after which a member admits to no leader
# The seed picks one.
SETUPS = [("ofi", "memory"), ("shm", "memory"), ("ofi", "disk"), ("shm", "disk")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/soak-etcd",
        description="Kills, freezes and partitions three members while gRPC clients use keys, "
        "watches, leases and locks, and checks all that they were told. $BATON_BUILD names a build "
        "to use instead of build/release.")
    parser.add_argument("--rounds", type=int, default=6,
                        help=f"each takes about {ROUND_SECONDS} s, with the next seed (default: 6)")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000),
                        help="picks the faults and calls, but not their timing (default: random)")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def draw_faults(seed: int, fabric: str, struck: Counter[str]) -> Iterator[tuple[str, str]]:
    kinds = PROCESS_FAULTS + (NETWORK_FAULTS if fabric == "ofi" else ())
    faults = list(itertools.product(kinds, ROLES))
    chance = random.Random(seed)
    end = time.monotonic() + ROUND_SECONDS
    while time.monotonic() < end:
        kind, role = chance.choice(faults)
        struck[kind] += 1
        yield kind, role


def run_round(seed: int, struck: Counter[str]) -> dict[str, float]:
    fabric, durability = SETUPS[seed % len(SETUPS)]
    print(f"Seed {seed}, on {fabric} with durability = {durability}", flush=True)
    with contextlib.ExitStack() as cleanup:
        cluster = cleanup.enter_context(
            contextlib.closing(Cluster(3, None, None, durability=durability, **SETTINGS)))
        try:
            network = None
            if fabric == "ofi":
                network = cleanup.enter_context(contextlib.closing(Islands(cluster)))
            cluster.start()
            faults = draw_faults(seed, fabric, struck)
            figures = check(Stage(cluster, network, seed).record(faults, LONGEST_FAULT))
        except AssertionError:
            print(cluster.describe())
            raise
    return figures


def show(figures: dict[str, float]) -> str:
    counts = ", ".join(f"{count:,} {name}" for name, count in figures.items()
                       if name != "least margin")
    return f"  {counts}\n  every lease outlasted its ttl by {figures['least margin']:.3f} s or more"


def main() -> None:
    arguments = parse_arguments()
    struck: Counter[str] = Counter()
    totals = {"least margin": math.inf}
    for seed in range(arguments.seed, arguments.seed + arguments.rounds):
        figures = run_round(seed, struck)
        print(show(figures), flush=True)
        for name, figure in figures.items():
            so_far = totals.get(name, 0)
            totals[name] = min(so_far, figure) if name == "least margin" else so_far + figure
    kinds = ", ".join(f"{count} {kind}" for kind, count in struck.most_common())
    print(f"\nPASSED, through {struck.total()} faults: {kinds}\n{show(totals)}")


if __name__ == "__main__":
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        main()
    except (AssertionError, pytest.skip.Exception) as failure:
        sys.exit(f"\nFAILED: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
