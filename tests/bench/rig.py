"""What every part is given: the options, scratch space, and the ways of repeating a load."""

import contextlib
import json
import shutil
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence

from programs import BUILD, run

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30
TMPFS = Path("/dev/shm")
DRIVERS = BUILD / "tests" / "bench" / "drivers"

# The figures of a load that say little beside its latency and rate.
DETAILS = {"entries", "p999_us", "max_us", "size", "depth", "seconds", "clients", "rate", "unsent",
           "checked"}

# One measurement. It has a "system" and a "case", which together name it, and its figures.
Row = dict[str, Any]
Settings = dict[str, Any]
# Takes size, depth, batch, clients, rate, spin and seconds, and gives `baton bench`'s JSON.
Load = Callable[..., Row]


@dataclass
class Rig:
    seconds: float
    rounds: int
    disk: Path
    saturate_seconds: float
    lab_cpus: int
    settings: Settings  # for Baton's hosts file
    output: Path
    rows: list[Row] = field(default_factory=list)

    def note(self, system: str, case: str, figures: Row) -> None:
        changed = self.settings if system.startswith("Baton") else {}
        self.rows.append({"system": system, "case": case, **figures,
                          "changed": {**figures.get("changed", {}), **changed}})
        shown = ", ".join(f"{key} {value:,.2f}" for key, value in figures.items()
                          if key not in DETAILS and isinstance(value, (int, float)))
        print(f"  {system}, {case}{': ' if shown else ''}{shown}", flush=True)

    def longer(self, factor: float) -> "Rig":
        return replace(self, seconds=factor * self.seconds)

    def in_turns(self, load: Load, figure: str, choices: Sequence[Settings]) -> list[Row]:
        """Each choice's median round. They take turns, so a change in the machine hits all."""
        turns = [[load(seconds=self.seconds, **settings) for settings in choices]
                 for _ in range(self.rounds)]
        return [{**middle_of(rounds, figure), "settings": settings}
                for settings, rounds in zip(choices, zip(*turns))]

    def median(self, load: Load, figure: str, settings: Settings) -> Row:
        return self.in_turns(load, figure, [settings])[0]

    def best(self, load: Load, figure: str, choices: Sequence[Settings]) -> Row:
        """Tries each choice briefly, which also warms up, and measures the winner afresh."""
        sign = -1 if figure == "per_s" else 1
        trials = [sign * load(seconds=self.seconds / 3, **choice)[figure] for choice in choices]
        return self.median(load, figure, choices[trials.index(min(trials))])

    def once(self, load: Load, settings: Settings) -> Row:
        """One point of a sweep."""
        return {**load(seconds=self.seconds / 2, **settings), "settings": settings}


def middle_of(rounds: Sequence[Row], figure: str) -> Row:
    """The round whose `figure` is the median, with that figure of every round."""
    middle = sorted(rounds, key=lambda row: float(row[figure]))[len(rounds) // 2]
    return {**middle, "rounds": [row[figure] for row in rounds],
            "p99_over_p50": [row["p99_us"] / row["p50_us"] for row in rounds if row["p50_us"]]}


def most_bytes() -> int:
    """Ends a round before the members' logs, which are kept until read back, fill the memory."""
    return min(2 * GIB, shutil.disk_usage(TMPFS).free // 10)


def most_entries(size: int, room: int = 0) -> int:
    return max(1, (room or most_bytes()) // (size + 64))


@contextlib.contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="baton-bench-", dir=parent) as folder:
        if parent != TMPFS:
            kind = run("stat", "--file-system", "--format=%T", folder).stdout.strip()
            assert kind != "tmpfs", f"{parent} is on tmpfs: name a disk's folder with --disk"
            run("sync", "--file-system", folder)  # or the first sync would pay for older writes
        yield Path(folder)


def drive(name: str, patience: float = 120, /, **settings: object) -> Row:
    """Runs one of the programs in drivers/."""
    settings.setdefault("entries", most_entries(int(str(settings.get("size", 64)))))
    words = [f"{key}={value}" for key, value in settings.items()]
    patience += 10 * float(str(settings.get("seconds", 0)))
    return dict(json.loads(run(DRIVERS / name, *words, timeout=patience).stdout))
