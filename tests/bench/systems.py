"""The measurements that every replicated log gets alike."""

from dataclasses import dataclass
from typing import Callable, ContextManager, Sequence

from rig import KIB, MIB, Load, Rig, Row, Settings

SIZES = [64, KIB, 4 * KIB, 16 * KIB, 64 * KIB, 256 * KIB, MIB]
RATES = [1_000, 10_000, 30_000, 100_000, 300_000, 1_000_000, 3_000_000]
BYTES_IN_FLIGHT = 4 * MIB

# A client that spins saves its own wake-up, but takes a core from the members.
SLEEP_OR_SPIN: list[Settings] = [{}, {"spin": 1}]


@dataclass
class System:
    """`singles` and `pipelines` are the client's settings to choose the best from."""

    name: str
    start: Callable[[Rig], ContextManager[Load]]
    singles: Sequence[Settings]
    pipelines: Sequence[Settings]

    def measure(self, rig: Rig) -> None:
        with self.start(rig) as load:
            rig.note(self.name, "single", rig.best(load, "p50_us", self.singles))
            rig.note(self.name, "pipelined", rig.best(load, "per_s", self.pipelines))

    def sweep(self, rig: Rig) -> None:
        with self.start(rig) as load:
            load(seconds=rig.seconds / 3)
            self._sweep_rates(rig, load)
            for size in SIZES:
                depth = min(1024, BYTES_IN_FLIGHT // size)
                rig.note(self.name, f"single by size/{size}", rig.once(load, {"size": size}))
                rig.note(self.name, f"pipelined by size/{size}",
                         rig.once(load, {"size": size, "depth": depth, "batch": depth // 4}))

    def _sweep_rates(self, rig: Rig, load: Load) -> None:
        """A batch is whatever is due, so no entry waits for one to fill."""
        for rate in RATES:
            settings = {"rate": rate, "depth": 4096, "batch": 1024}
            seconds = rig.seconds * max(1.5, 12_500 / rate)  # by default, ten entries beyond p99.9
            row: Row = {**load(seconds=seconds, **settings), "settings": settings}
            row["overloaded"] = row["unsent"] > 0 or row["per_s"] < 0.8 * rate
            rig.note(self.name, f"fixed rate/{rate}", row)
            if row["overloaded"]:
                break


def windows(*pairs: tuple[int, int], **more: object) -> list[Settings]:
    return [{"depth": depth, "batch": batch, **more} for depth, batch in pairs]
