"""The same watches on Baton and on etcd, and the comparison of all that they deliver."""

import time
from collections import defaultdict
from typing import Any, Callable

from etcd_calls import Fields
from etcd_client import Client, Stream
from etcd_differences import (RULE, Tally, agree, allow_for_compacted_notice, allow_for_lag,
                              allow_for_lost_deletes, hide_identity)
from programs import PATIENCE

FENCE_KEY = b"fence"
FENCE_ID = 1_000_000
NO_ID = -1
NO_PUTS = 0


def _sees(watch: Fields, fence: int) -> bool:
    """Whether it is sent the put of FENCE_KEY at that revision."""
    end = watch.get("range_end", b"")
    return bool(watch["key"] <= FENCE_KEY and (FENCE_KEY < end or end == b"\0")
                and NO_PUTS not in watch.get("filters", [])
                and watch.get("start_revision", 0) <= fence)


class Transcript:
    """What one stream has delivered to each watch: events one by one, and its cancellation."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.items: dict[int, list[Any]] = defaultdict(list)

    def read_until(self, wanted: Callable[[Any], bool]) -> Any:
        deadline = time.monotonic() + PATIENCE  # progress notices would keep receive() going
        while True:
            assert time.monotonic() < deadline, "a watch stream goes on without what is awaited"
            answer = hide_identity(self.stream.receive())
            if answer.canceled and not answer.created:
                self.items[answer.watch_id].append(answer)
            elif answer.events:
                self._note_events(answer)
            if wanted(answer):
                return answer

    def _note_events(self, answer: Any) -> None:
        assert answer.header.revision >= answer.events[-1].kv.mod_revision, answer
        self.items[answer.watch_id] += answer.events

    def create(self, watch: Fields) -> Any:
        self.stream.send(create_request=watch)
        return self.read_until(lambda answer: bool(answer.created))

    def await_revision(self, watch_id: int, revision: int) -> None:
        events = self.items[watch_id]

        def reached(_: object = None) -> bool:
            return bool(events and events[-1].kv.mod_revision >= revision)

        if not reached():
            self.read_until(reached)

    def await_notice(self, watch_id: int) -> None:
        if not self.items[watch_id]:
            self.read_until(lambda _: bool(self.items[watch_id]))

    def await_requests(self) -> None:
        """Returns once all earlier requests have had their answers, since this one is refused."""
        self.create({"key": b"b", "range_end": b"a"})

    def progress(self) -> Any:
        self.stream.send(progress_request={})
        return self.read_until(lambda answer: answer.watch_id == NO_ID and not answer.created)


class Watches:
    """A stream on one of Baton's members, and its twin on etcd."""

    def __init__(self, baton: Client, etcd: Client, tally: Tally) -> None:
        self.ours, self.theirs = Transcript(baton.watch()), Transcript(etcd.watch())
        self.tally = tally
        self.open: dict[int, Fields] = {}
        for side in (self.ours, self.theirs):
            side.create({"key": FENCE_KEY, "watch_id": FENCE_ID})

    def create(self, watch: Fields, compacted: int) -> None:
        ours, theirs = self.ours.create(watch), self.theirs.create(watch)
        if theirs.canceled:
            allow_for_lag(ours, theirs, self.tally)
            self.tally["Errors", f"Watch: {theirs.cancel_reason}"] += 1
        agree(ours, theirs, f"the watch {watch}")
        if theirs.canceled:
            return
        if 0 != watch.get("start_revision", 0) < compacted:
            self._compare_loss(theirs.watch_id, watch)
        else:
            self.open[theirs.watch_id] = watch

    def _compare_loss(self, watch_id: int, watch: Fields) -> None:
        for side in (self.ours, self.theirs):
            side.await_notice(watch_id)
        ours, theirs = self.ours.items.pop(watch_id), self.theirs.items.pop(watch_id)
        assert hasattr(ours[0], "canceled"), f"the compacted watch {watch} was sent {ours[0]}"
        allow_for_compacted_notice(ours[0], theirs[0], self.tally)
        agree(ours, theirs, f"the compacted watch {watch}")
        self.tally["Errors", "Watch: compacted"] += 1

        self.theirs.stream.send(cancel_request={"watch_id": watch_id})
        self.theirs.await_requests()
        if self.theirs.items.pop(watch_id, None):
            self.tally[RULE, "a compacted watch's id is free without a cancel"] += 1

    def cancel(self, watch_id: int) -> None:
        """Only after compare(), since etcd drops what the watch has not yet been sent."""
        for side in (self.ours, self.theirs):
            side.stream.send(cancel_request={"watch_id": watch_id})
            side.await_requests()
        ours, theirs = self.ours.items.pop(watch_id, []), self.theirs.items.pop(watch_id, [])
        if ours and theirs:
            allow_for_lag(ours[-1], theirs[-1], self.tally)
        agree(ours, theirs, f"the cancel of watch {watch_id}")
        self.open.pop(watch_id, None)

    def compare(self, fence: int, compacted: int) -> None:
        """Baton's progress notice promises all earlier events. etcd 3.4's does not, but the put
        of FENCE_KEY at the revision `fence` does, once its watches have caught up."""
        for watch_id in [FENCE_ID, *(n for n, watch in self.open.items() if _sees(watch, fence))]:
            self.theirs.await_revision(watch_id, fence)
        if all(watch.get("start_revision", 0) <= fence for watch in self.open.values()):
            agree(self.ours.progress(), self.theirs.progress(), "a progress request")
            self.tally["Watch events", "progress"] += 1
        else:
            self.tally[RULE, "progress is not told while a watch starts in the future"] += 1
            self._await_as_much_as_etcd()
        for watch_id in sorted({*self.ours.items, *self.theirs.items}):
            self._compare_events(watch_id, compacted)

    def _await_as_much_as_etcd(self) -> None:
        for watch_id, events in self.theirs.items.items():
            if events:
                self.ours.await_revision(watch_id, events[-1].kv.mod_revision)

    def _compare_events(self, watch_id: int, compacted: int) -> None:
        ours, theirs = self.ours.items.pop(watch_id, []), self.theirs.items.pop(watch_id, [])
        watch = self.open.get(watch_id, {})
        if watch.get("start_revision") == compacted:
            ours = allow_for_lost_deletes(ours, theirs, compacted, self.tally)
        for place in range(max(len(ours), len(theirs))):
            agree(ours[place:place + 1], theirs[place:place + 1],
                  f"event {place} of watch {watch_id}, {watch}, compacted at {compacted}")
        for event in theirs if watch_id != FENCE_ID else []:
            kind = "delete" if event.type == event.DELETE else "put"
            self.tally["Watch events", kind + " with prev_kv" * event.HasField("prev_kv")] += 1

    def close(self) -> None:
        self.ours.stream.close()
        self.theirs.stream.close()


def await_catching_up(etcd: Client, fence: int) -> None:
    """etcd serves all watches from the past together, ten times a second, and so also this one."""
    with etcd.watch() as stream:
        stream.send(create_request={"key": FENCE_KEY, "start_revision": fence})
        Transcript(stream).read_until(lambda answer: bool(answer.events))
