"""What clients of etcd's API sent and were told, and the checks of that record.

Revisions name the order of all changes, so no search is needed. The **ledger** is every event, read
at the end. It is not trusted: each change in it needs a call of its own that would have made it,
and replaying it must give every answer and the final keys. Times are time.monotonic().
"""

import bisect
import itertools
import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Iterator, NamedTuple, Optional

LOCKS = b"lock/"


class Pair(NamedTuple):
    """A key. As an event, one with version 0 is a deletion."""

    key: bytes
    modified: int
    value: bytes = b""
    created: int = 0
    version: int = 0
    lease: int = 0


Keys = dict[bytes, Pair]
Events = tuple[Pair, ...]


class Step(NamedTuple):
    kind: str  # "put", whose value no other has, "get" or "delete"
    key: bytes
    value: bytes = b""
    lease: int = 0


class Request(NamedTuple):
    """Any call as a transaction, whose steps have different keys."""

    then: tuple[Step, ...]
    if_modified: Optional[tuple[bytes, int]] = None
    otherwise: tuple[Step, ...] = ()
    serializable: bool = False


class Answer(NamedTuple):
    revision: int
    succeeded: bool
    found: tuple[Optional[Pair], ...]  # each step's key, as it was before


class Call(NamedTuple):
    request: Request
    sent: float
    ended: float
    answer: Optional[Answer]  # None if the outcome is unknown


class Notice(NamedTuple):
    """A watch's answer. Without events, it reports progress up to `revision`."""

    arrived: float
    revision: int
    events: Events = ()


@dataclass
class Watch:
    """One watcher, over all its streams. It must get from `first` to at least `goal`."""

    prefix: bytes
    first: int
    goal: int = 0
    notices: list[Notice] = field(default_factory=list)


@dataclass
class Lease:
    certain_until: float  # the ttl from when its grant or last answered renewal was sent
    denied: float = math.inf  # when a member first said that it was gone
    keys: tuple[bytes, ...] = ()  # that only its end deletes


class Hold(NamedTuple):
    """A lock, from its grant until Unlock was sent or the lease was no longer certain."""

    key: bytes
    revision: int
    granted: float
    until: float


@dataclass
class History:
    """From an empty store on."""

    calls: list[Call] = field(default_factory=list)
    watches: list[Watch] = field(default_factory=list)
    leases: list[Lease] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)
    ledger: list[Pair] = field(default_factory=list)
    final_keys: Keys = field(default_factory=dict)


class Timeline:
    """When the clients first knew that each revision existed."""

    def __init__(self, history: History) -> None:
        sightings = sorted([
            *((call.ended, call.answer.revision) for call in history.calls if call.answer),
            *((n.arrived, n.revision) for watch in history.watches for n in watch.notices),
            *((hold.granted, hold.revision) for hold in history.holds)])
        self._times = [time for time, _ in sightings]
        self._highest = list(itertools.accumulate((revision for _, revision in sightings), max))

    def first_known(self, revision: int) -> float:
        place = bisect.bisect_left(self._highest, revision)
        return self._times[place] if place < len(self._times) else math.inf


def run_request(request: Request, keys: Keys, revision: int) -> tuple[Answer, Events]:
    """What a store with those keys, at that revision, must answer and do."""
    succeeded = True
    if request.if_modified:
        key, modified = request.if_modified
        succeeded = modified == (keys[key].modified if key in keys else 0)
    steps = request.then if succeeded else request.otherwise
    events = []
    for step in steps:
        old = keys.get(step.key)
        if step.kind == "put":
            created, version = (old.created, old.version + 1) if old else (revision + 1, 1)
            events.append(Pair(step.key, revision + 1, step.value, created, version, step.lease))
        elif step.kind == "delete" and old:
            events.append(Pair(step.key, revision + 1))
    found = tuple(keys.get(step.key) for step in steps)
    return Answer(revision + bool(events), succeeded, found), tuple(events)


def _replay(ledger: list[Pair]) -> Iterator[tuple[int, Events, Keys, Keys]]:
    """Each revision, with its events and the keys before and after them."""
    keys: Keys = {}
    by_revision = itertools.groupby(ledger, lambda event: event.modified)
    for due, (revision, group) in enumerate(by_revision, ledger[0].modified):
        assert revision == due, f"the ledger has revision {revision} where {due} is due"
        events, before = tuple(group), keys
        changed = {**before, **{event.key: event for event in events}}
        keys = {key: pair for key, pair in changed.items() if pair.version}
        yield revision, events, before, keys


def _is_write(request: Request, answer: Answer) -> bool:
    steps = request.then if answer.succeeded else request.otherwise
    return any(step.kind == "put" or step.kind == "delete" and found
               for step, found in zip(steps, answer.found))


def _needs_no_call(events: Events, before: Keys) -> bool:
    """Whether it is the Lock service's work, or the end of one lease with all its keys."""
    if all(event.key.startswith(LOCKS) for event in events):
        return True
    lease = before[events[0].key].lease if events[0].key in before else 0
    leased = [Pair(key, events[0].modified) for key in sorted(before) if before[key].lease == lease]
    return lease != 0 and sorted(events) == leased


def _take_unknown(unknown: list[Call], events: Events, before: Keys) -> Call:
    """The earliest that fits. Only lone deletions of one key are alike, so no choice is better."""
    revision = events[0].modified
    for place, call in enumerate(unknown):
        if run_request(call.request, before, revision - 1)[1] == events:
            return unknown.pop(place)
    raise AssertionError(f"no call is left that would have made {events}")


def _check_read(call: Call, keys: Keys, revision: int, timeline: Timeline) -> None:
    due = run_request(call.request, keys, revision)[0]
    assert call.answer == due, f"a wrong answer: {call} should have had {due}"
    assert call.request.serializable or call.sent <= timeline.first_known(revision + 1), (
        f"a stale answer: revision {revision + 1} was known before {call}")


def _check_write(call: Call, events: Events, before: Keys, timeline: Timeline) -> None:
    revision = events[0].modified
    answer, made = run_request(call.request, before, revision - 1)
    assert made == events, f"a lost write: {call} makes {made}, but the ledger has {events}"
    assert call.answer in (None, answer), f"a wrong answer: {call} should have had {answer}"
    assert call.sent <= timeline.first_known(revision), (
        f"out of order: revision {revision} was known before {call}")


def check_calls(history: History) -> int:
    """That they are linearizable. Gives how many of unknown outcome were applied."""
    timeline = Timeline(history)
    unknown = sorted((call for call in history.calls if not call.answer), key=lambda c: c.sent)
    unknown_at_first = len(unknown)
    reads: defaultdict[int, list[Call]] = defaultdict(list)
    writes: defaultdict[int, list[Call]] = defaultdict(list)
    for call in history.calls:
        if call.answer:
            kind = writes if _is_write(call.request, call.answer) else reads
            kind[call.answer.revision].append(call)

    for revision, events, before, keys in _replay(history.ledger):
        makers = writes.pop(revision, [])
        assert len(makers) <= 1, f"revision {revision} was given out twice: {makers}"
        if makers or not _needs_no_call(events, before):
            maker = makers[0] if makers else _take_unknown(unknown, events, before)
            _check_write(maker, events, before, timeline)
        for call in reads.pop(revision, []):
            _check_read(call, keys, revision, timeline)
    assert not reads and not writes, f"the ledger lacks revisions {sorted([*reads, *writes])}"
    assert keys == history.final_keys, f"the ledger leaves {keys}, not {history.final_keys}"
    return unknown_at_first - len(unknown)


def _check_watch(watch: Watch, ledger: list[Pair]) -> None:
    events = [event for event in ledger if event.key.startswith(watch.prefix)]
    revisions = [event.modified for event in events]
    reached = watch.first - 1
    for notice in watch.notices:
        what = f"the watch of {watch.prefix!r} was at {reached} and got {notice}"
        # A client resumes from the progress that it was told of, and would get events again.
        assert notice.revision >= reached, f"it goes back: {what}"
        assert notice.revision <= ledger[-1].modified, f"beyond the ledger: {what}"
        start, end = (bisect.bisect_right(revisions, edge) for edge in (reached, notice.revision))
        due = tuple(events[start:end])
        assert notice.events == due, f"wrong events: {what}, where {due} were due"
        reached = notice.revision
    assert reached >= watch.goal, f"the watch of {watch.prefix!r} stopped short, at {reached}"


def check_watches(history: History) -> None:
    """That each got every event once, in order, with revisions whole and progress true."""
    for watch in history.watches:
        _check_watch(watch, history.ledger)


def check_leases(history: History) -> float:
    """That none ended early. Gives the fewest seconds by which one outlasted its promise."""
    timeline = Timeline(history)
    deleted = {event.key: event.modified for event in history.ledger if not event.version}
    least = math.inf
    for lease in history.leases:
        gone = min([lease.denied,
                    *(timeline.first_known(deleted[key]) for key in lease.keys if key in deleted)])
        margin = gone - lease.certain_until
        assert margin >= 0, f"a lease ended {-margin:.3f} s early: {lease}"
        least = min(least, margin)
    return least


def _lock_name(key: bytes) -> bytes:
    return key.rpartition(b"/")[0]


def _check_turns(history: History) -> None:
    granted_at = defaultdict(list)
    for hold in history.holds:
        granted_at[hold.revision].append(hold)
    for revision, _, _, keys in _replay(history.ledger):
        for hold in granted_at.pop(revision, []):
            queue = sorted((pair.created, key) for key, pair in keys.items()
                           if _lock_name(key) == _lock_name(hold.key))
            assert queue and queue[0][1] == hold.key, f"out of turn: {hold} in the queue {queue}"
    assert not granted_at, f"the ledger lacks revisions {sorted(granted_at)}"


def check_locks(history: History) -> None:
    """That each holder was alone and first in its queue, and kept its key."""
    timeline = Timeline(history)
    deletions = defaultdict(list)
    for event in history.ledger:
        if not event.version:
            deletions[event.key].append(event.modified)
    latest: dict[bytes, Hold] = {}
    for hold in sorted(history.holds, key=lambda hold: hold.granted):
        if hold.until <= hold.granted:  # the grant came too late to be of use
            continue
        last = latest.get(_lock_name(hold.key))
        assert not last or last.until <= hold.granted, f"two holders: {last} and {hold}"
        latest[_lock_name(hold.key)] = hold
        assert all(timeline.first_known(revision) >= hold.until
                   for revision in deletions[hold.key] if revision > hold.revision), (
            f"a holder's key was taken: {hold}, by one of revisions {deletions[hold.key]}")
    _check_turns(history)


def check(history: History) -> dict[str, float]:
    """Raises AssertionError at the first fault. Gives figures on what there was to check."""
    applied = check_calls(history)
    check_watches(history)
    margin = check_leases(history)
    check_locks(history)
    notices = [notice for watch in history.watches for notice in watch.notices]
    return {
        "answered calls": sum(call.answer is not None for call in history.calls),
        "unknown outcomes": sum(call.answer is None for call in history.calls),
        "applied unanswered": applied,
        "watched events": sum(len(notice.events) for notice in notices),
        "progress notices": sum(not notice.events for notice in notices),
        "ended leases": sum(bool(lease.keys) for lease in history.leases),
        "least margin": margin,
        "held locks": len(history.holds),
    }
