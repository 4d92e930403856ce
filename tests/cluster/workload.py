"""A steady load on a scratch cluster (see load.c), and the audit of the log that it leaves."""

import contextlib
from typing import Any, Iterator, NamedTuple, Optional, Sequence

from driver import Driver

Cluster = Driver[Any]

PADDING = 4000  # makes entries of 2 kB on average
LAP = 1100  # of those, a little more than fill the smallest ring
OVER_THE_NETWORK = -2  # in place of a node: any member, but never through its Unix socket


class Outcome(NamedTuple):
    entry: str
    verdict: str  # acknowledged, refused or unknown
    at: int
    epoch: int


class Load:
    """Appends `per_second` entries, of up to `padding` bytes beside a name, through `node`."""

    def __init__(
        self,
        cluster: Cluster,
        name: str,
        node: Optional[int] = None,
        per_second: int = 2000,
        most: int = 1_000_000,
        padding: int = 200,
        timeout_ms: Optional[int] = None,
    ) -> None:
        self.name = name
        self.outcomes: list[Outcome] = []
        self._cluster = cluster
        self._unfinished_line = ""
        timeout_ms = timeout_ms or int(1000 * cluster.patience)
        self._job = cluster.start_load(name, node, [per_second, most, padding, timeout_ms])

    def _catch_up(self) -> None:
        text = self._unfinished_line + self._job.fresh_output()
        *lines, self._unfinished_line = text.split("\n")
        for line in lines:
            number, verdict, index, epoch, length = line.split()
            entry = f"{self.name}-{number}-".ljust(int(length), ".")
            self.outcomes.append(Outcome(entry, verdict, int(index), int(epoch)))

    def wait_progress(self, epoch: int = 0, count: int = 1) -> int:
        """Waits for `count` more acknowledgements, from `epoch` or later. Gives the last index."""
        self._catch_up()
        known = len(self.outcomes)

        def progress() -> Optional[int]:
            assert self._job.running(), f"the load {self.name} ended early"
            self._catch_up()
            fresh = [new.at for new in self.outcomes[known:] if new.at and new.epoch >= epoch]
            return fresh[-1] if len(fresh) >= count else None

        return self._cluster.wait(progress, f"the load {self.name} to be acknowledged")

    def finish(self) -> None:
        """Lets it run to its last entry."""
        assert self._job.wait(2 * self._cluster.patience) == 0, f"the load {self.name} failed"
        self._catch_up()

    def stop(self) -> None:
        self._job.terminate()
        self.finish()

    def close(self) -> None:
        self._job.close()

    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.verdict != "acknowledged"]


@contextlib.contextmanager
def under_load(
    cluster: Cluster, name: str, node: Optional[int] = None, per_second: int = 2000, **options: int
) -> Iterator[Load]:
    """Keeps a load going for the length of the block, and then collects its last outcomes."""
    per_second = min(per_second, cluster.most_per_second)
    with contextlib.closing(Load(cluster, name, node, per_second, **options)) as load:
        load.wait_progress()
        yield load
        load.stop()


def fill(cluster: Cluster, name: str, count: int, padding: int, node: Optional[int] = None) -> Load:
    """Appends `count` entries as fast as they are taken. None may fail."""
    with contextlib.closing(Load(cluster, name, node, 10**7, count, padding)) as load:
        load.finish()
    assert len(load.outcomes) == count and not load.failures()
    return load


def common_log(cluster: Cluster) -> list[str]:
    """The log, once each awake member's own copy has been found identical to it."""
    log = cluster.read()
    cluster.wait_commit(len(log))
    for member in cluster.awake():
        copy = cluster.read("--stale", node=member.index)
        differences = (i + 1 for i, pair in enumerate(zip(copy, log)) if pair[0] != pair[1])
        assert next(differences, None) is None, f"member {member.index}'s log differs"
        assert len(copy) == len(log), f"member {member.index}'s log has another length"
    return log


def audit(cluster: Cluster, loads: Sequence[Load]) -> None:
    """Checks every member's log against what the loads, its only writers, were told."""
    log = common_log(cluster)
    places = {entry: index for index, entry in enumerate(log, 1)}
    assert len(places) == len(log), "an entry is in the log twice"
    for load in loads:
        previous = 0
        for outcome in load.outcomes:
            place = places.pop(outcome.entry, None)
            if outcome.verdict == "acknowledged":
                assert place == outcome.at, f"{outcome} is at {place}"
            elif outcome.verdict == "refused":
                assert place is None, f"{outcome} is at {place}"
            if place is not None:
                assert place > previous, f"{outcome} overtook an earlier entry"
                previous = place
    assert not places, "the log holds entries that nobody appended"
