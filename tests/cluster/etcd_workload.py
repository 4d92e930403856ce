"""gRPC clients at every member, each in a thread, that record an etcd_history.History."""

import concurrent.futures
import contextlib
import functools
import itertools
import random
import threading
import time
from collections import Counter
from typing import Any, Callable, Iterable, Optional, Sequence

import grpc  # type: ignore[import]

from etcd_client import Client, Metadata, Stream, status_of
from etcd_history import (LOCKS, Answer, Call, History, Hold, Lease, Notice, Pair, Request, Step,
                          Watch)
from programs import PATIENCE, wait_until

KEYS = [b"key/%d" % number for number in range(5)]
EVERYTHING: dict[str, Any] = {"key": b"\0", "range_end": b"\0"}
REQUIRE_LEADER = [("hasleader", "true")]
TTL = 1
PAUSE = 0.005  # between a client's calls, which bounds the history's size
RECONNECT_PAUSE = 0.1
# The short ones leave calls behind, to be applied after their clients have gone on.
TIMEOUTS = (0.05, 0.2, 0.8)
UNKNOWN_OUTCOME = ("UNAVAILABLE", "DEADLINE_EXCEEDED")
# A call that gets one of these has changed nothing.
NO_LEADER = ("UNAVAILABLE", "etcdserver: no leader")
NO_LEASE = ("NOT_FOUND", "etcdserver: requested lease not found")
# What a Lock call gets if its lease is gone before it joins the queue, or its key afterwards.
LOCK_EXPIRED = (("UNKNOWN", NO_LEASE[1]), ("UNKNOWN", "mutex: session is expired"))

# For each kind of step: its method, and its name in a transaction.
METHODS = {"put": ("Put", "put"), "get": ("Range", "range"),
           "delete": ("DeleteRange", "delete_range")}


def pair_of(kv: Any) -> Pair:
    return Pair(kv.key, kv.mod_revision, kv.value, kv.create_revision, kv.version, kv.lease)


def prefix_range(prefix: bytes) -> dict[str, Any]:
    if not prefix:
        return EVERYTHING
    return {"key": prefix, "range_end": prefix[:-1] + bytes([prefix[-1] + 1])}


def _fields(step: Step, serializable: bool = False) -> dict[str, Any]:
    if step.kind == "get":
        return {"key": step.key, "serializable": serializable}
    value = {"value": step.value, "lease": step.lease} if step.kind == "put" else {}
    return {"key": step.key, "prev_kv": True, **value}


def _found(step: Step, response: Any) -> Optional[Pair]:
    if step.kind == "put":
        return pair_of(response.prev_kv) if response.HasField("prev_kv") else None
    return next(map(pair_of, response.kvs if step.kind == "get" else response.prev_kvs), None)


def _operations(steps: Iterable[Step]) -> list[dict[str, Any]]:
    return [{f"request_{METHODS[step.kind][1]}": _fields(step)} for step in steps]


def _send(client: Client, request: Request, timeout: float) -> Answer:
    if len(request.then) == 1 and not request.if_modified:
        (step,) = request.then
        response = client.call(METHODS[step.kind][0], timeout=timeout,
                               **_fields(step, request.serializable))
        return Answer(response.header.revision, True, (_found(step, response),))
    compare = [{"key": key, "target": "MOD", "mod_revision": modified}
               for key, modified in filter(None, [request.if_modified])]
    response = client.call("Txn", timeout=timeout, compare=compare,
                           success=_operations(request.then),
                           failure=_operations(request.otherwise))
    steps = request.then if response.succeeded else request.otherwise
    found = (_found(step, getattr(part, f"response_{METHODS[step.kind][1]}"))
             for step, part in zip(steps, response.responses, strict=True))
    return Answer(response.header.revision, response.succeeded, tuple(found))


def _notice(response: Any) -> Notice:
    assert not response.canceled, f"a watch was cancelled: {response}"
    events = tuple(pair_of(event.kv) for event in response.events)
    revision = events[-1].modified if events else response.header.revision
    return Notice(time.monotonic(), revision, events)


def _reached(watch: Watch) -> int:
    return watch.notices[-1].revision if watch.notices else watch.first - 1


def _resume(stream: Stream, watch: Watch) -> None:
    stream.send(create_request={**prefix_range(watch.prefix),
                                "start_revision": _reached(watch) + 1})


class _User:
    """One thread's connections. It stays at `home`, or else moves when a call fails."""

    def __init__(self, endpoints: Sequence[str], metadata: Metadata, history: History, name: str,
                 home: Optional[int]) -> None:
        self.changes = 0
        self.home = home
        self._endpoints, self._metadata, self._history = endpoints, metadata, history
        self._clients: dict[int, Client] = {}
        self._random = random.Random(name)
        self._place = self._random.randrange(len(endpoints)) if home is None else home
        self._values = (f"{name}-{number}".encode() for number in itertools.count())
        self._last_seen: dict[bytes, int] = {}
        self._failure = ("", "")

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def _move(self) -> None:
        if self.home is None:
            self._place += self._random.randrange(1, len(self._endpoints))
            self._place %= len(self._endpoints)

    def _try(self, action: Callable[[Client, float], Any], lease: Optional[Lease] = None) -> Any:
        """Gives the action a client and a timeout. None means that it failed, as it may."""
        if self._place not in self._clients:
            self._clients[self._place] = Client(self._endpoints[self._place], None, self._metadata)
        try:
            return action(self._clients[self._place], self._random.choice(TIMEOUTS))
        except grpc.RpcError as error:
            self._failure = status_of(error)
        if lease and self._failure in (NO_LEASE, *LOCK_EXPIRED):
            lease.denied = min(lease.denied, time.monotonic())
        else:
            assert self._failure[0] in UNKNOWN_OUTCOME, f"a call failed with {self._failure}"
        if self._failure[0] == "UNAVAILABLE":
            # A channel of grpcio's whose calls all fail at once takes many seconds to reconnect.
            self._clients.pop(self._place).close()
            time.sleep(RECONNECT_PAUSE)
        self._move()
        return None

    def _call(self, method: str, lease: Optional[Lease] = None, /, **fields: Any) -> Any:
        return self._try(lambda client, timeout: client.call(method, timeout=timeout, **fields),
                         lease)

    # Keys

    def _record(self, request: Request, lease: Optional[Lease] = None) -> Optional[Answer]:
        sent = time.monotonic()
        answer: Optional[Answer] = self._try(
            lambda client, timeout: _send(client, request, timeout), lease)
        if answer or self._failure not in (NO_LEADER, NO_LEASE):
            self._history.calls.append(Call(request, sent, time.monotonic(), answer))
        return answer

    def _put(self, key: bytes, lease: int = 0) -> Step:
        return Step("put", key, next(self._values), lease)

    def read(self) -> None:
        one, other = (Step("get", key) for key in self._random.sample(KEYS, 2))
        self._record(self._random.choice([
            Request((one,)), Request((one, other)), Request((one,), serializable=True)]))

    def write(self) -> None:
        key, other = self._random.sample(KEYS, 2)
        swap = Request((self._put(key),), (key, self._last_seen.get(key, 0)), (Step("get", key),))
        request = self._random.choice([
            Request((self._put(key),)), Request((Step("delete", key),)), swap,
            swap._replace(then=(self._put(key), self._put(other))),
            Request((Step("delete", other), self._put(key)))])
        if answer := self._record(request):
            self.changes += 1
            if not answer.succeeded:
                found = answer.found[0]
                self._last_seen[key] = found.modified if found else 0
                self._record(request._replace(if_modified=(key, self._last_seen[key])))
        self.read()
        if self._random.random() < 0.1:
            self._move()

    # Leases and locks

    def _grant(self) -> tuple[int, Optional[Lease]]:
        sent = time.monotonic()
        granted = self._call("LeaseGrant", TTL=TTL)
        if not granted:
            return 0, None
        lease = Lease(sent + granted.TTL)
        self._history.leases.append(lease)
        return granted.ID, lease

    def _renew(self, number: int, lease: Lease) -> None:
        def renew(client: Client, timeout: float) -> Any:
            with client.stream("LeaseKeepAlive") as stream:
                stream.send(ID=number)
                return stream.poll(timeout)

        sent = time.monotonic()
        answer = self._try(renew, lease)
        if answer and answer.TTL > 0:
            lease.certain_until = sent + answer.TTL
        elif answer:
            lease.denied = min(lease.denied, time.monotonic())
        self._move()

    def keep_a_lease(self, enough: threading.Event) -> None:
        """Renews it a few times, some of them about when it is due, and lets it run out."""
        number, lease = self._grant()
        if not lease:
            return
        keys = (b"leased/%x/a" % number, b"leased/%x/b" % number)
        if self._record(Request(tuple(self._put(key, number) for key in keys)), lease):
            lease.keys = keys
        for _ in range(self._random.randrange(5)):
            if enough.wait(TTL * self._random.choice([0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1.1])):
                return
            self._renew(number, lease)

    def take_a_lock(self, enough: threading.Event) -> None:
        """As etcd's clients do, it asks again with the same lease when a Lock call fails."""
        number, lease = self._grant()
        while lease and time.monotonic() < lease.denied and not enough.is_set():
            if held := self._call("Lock", lease, name=LOCKS + b"a", lease=number):
                granted = time.monotonic()
                enough.wait(self._random.choice([0.005, 0.02, 0.15]))
                until = min(time.monotonic(), lease.certain_until)
                self._history.holds.append(Hold(held.key, held.header.revision, granted, until))
                self._call("Unlock", key=held.key)
                return
            self._renew(number, lease)

    # Watches

    def _listen(self, client: Client, watch: Watch) -> None:
        """One stream's life. It asks for progress at once, while it may still be behind."""
        end = time.monotonic() + self._random.uniform(0.1, 1.5)
        with client.watch() as stream:
            _resume(stream, watch)
            asked = 0.0
            while (now := time.monotonic()) < end and not 0 < watch.goal <= _reached(watch):
                if now > asked + 0.03:
                    stream.send(progress_request={})
                    asked = now
                response = stream.poll(0.03)
                if response and not response.created:
                    watch.notices.append(_notice(response))

    def follow(self, watch: Watch) -> None:
        self._try(lambda client, _: self._listen(client, watch))
        self._move()
        time.sleep(self._random.choice([0, 0, 0.2]))  # to have something to catch up on


class Workload:
    """Starts at once, on an empty store. finish() gives the history, and close() must follow."""

    def __init__(self, endpoints: Sequence[str], seed: int) -> None:
        self._endpoints, self._seed = endpoints, seed
        self._history = History()
        self._users: list[_User] = []
        self._enough, self._over = threading.Event(), threading.Event()
        self._working: list["concurrent.futures.Future[None]"] = []
        self._watching: list["concurrent.futures.Future[None]"] = []
        with contextlib.ExitStack() as self._undo:
            self._first = self._begin()
            self._start_users()
            self._undo = self._undo.pop_all()

    def _connect(self) -> list[Client]:
        return [self._undo.enter_context(Client(endpoint)) for endpoint in self._endpoints]

    def _begin(self) -> int:
        """Gives the first revision, once every member has it."""
        clients = self._connect()
        request, sent = Request((Step("put", b"first"),)), time.monotonic()
        answer = _send(clients[0], request, PATIENCE)
        self._history.calls.append(Call(request, sent, time.monotonic(), answer))
        for client in clients:
            client.call("Range", key=b"first")
        return answer.revision

    def _start(self, turn: Callable[[_User], None], stop: threading.Event,
               home: Optional[int] = None) -> "concurrent.futures.Future[None]":
        count = len(self._users)
        user = _User(self._endpoints, REQUIRE_LEADER if count % 3 == 0 else (), self._history,
                     f"{self._seed}-{count}", home)
        self._users.append(user)
        self._undo.callback(user.close)

        def repeat() -> None:
            while not stop.wait(PAUSE):
                turn(user)

        pool = self._undo.enter_context(concurrent.futures.ThreadPoolExecutor(1))
        self._undo.callback(stop.set)
        return pool.submit(repeat)

    def _start_users(self) -> None:
        enough = self._enough
        # A reader of its own keeps asking a deposed leader, while the writer there is stuck.
        for home in range(len(self._endpoints)):
            self._working += [self._start(turn, enough, home) for turn in (_User.write, _User.read)]
        for turn in (_User.write, *3 * [lambda user: user.keep_a_lease(enough)],
                     *3 * [lambda user: user.take_a_lock(enough)]):
            self._working.append(self._start(turn, enough))
        for prefix in b"", b"", KEYS[0], LOCKS:
            self._start_watcher(Watch(prefix, self._first))

    def _start_watcher(self, watch: Watch) -> None:
        self._history.watches.append(watch)
        self._watching.append(self._start(lambda user: user.follow(watch), self._over))

    def _wait(self, condition: Callable[[], bool], what: str) -> None:
        def checked() -> bool:
            for thread in self._working + self._watching:
                if thread.done():
                    thread.result()
            return condition()

        wait_until(checked, what)

    def _changes(self) -> Counter[Optional[int]]:
        counts: Counter[Optional[int]] = Counter()
        for user in self._users:
            counts[user.home] += user.changes
        return counts

    def wait_progress(self, members: Sequence[int], after: str, count: int = 5) -> None:
        """Waits until each of those members has answered that many more writes."""
        before = self._changes()
        self._wait(lambda: all(self._changes()[m] >= before[m] + count for m in members),
                   f"writes at members {members} after the {after}")

    def _read_events(self, client: Client, last: int) -> Watch:
        watch = Watch(b"", self._first, last)
        with client.watch() as stream:
            _resume(stream, watch)
            assert stream.receive().created
            while _reached(watch) < last:
                watch.notices.append(_notice(stream.receive()))
        return watch

    def finish(self) -> History:
        """Every member must be up. Each one's own events become one more watch to check."""
        history, clients = self._history, self._connect()
        read_all = functools.partial(clients[0].call, "Range", **EVERYTHING)
        self._enough.set()
        self._wait(lambda: all(thread.done() for thread in self._working), "the clients to stop")
        self._wait(lambda: not any(kv.lease for kv in read_all().kvs), "every lease to end")
        goal = read_all().header.revision
        for watch in history.watches:
            watch.goal = goal
        self._wait(lambda: all(_reached(watch) >= goal for watch in history.watches),
                   f"the watchers to reach revision {goal}")
        self._over.set()
        for thread in self._watching:
            thread.result()

        final = read_all()
        history.final_keys = {kv.key: pair_of(kv) for kv in final.kvs}
        history.watches += [self._read_events(client, final.header.revision) for client in clients]
        history.ledger = [event for notice in history.watches[-1].notices
                          for event in notice.events]
        return history

    def close(self) -> None:
        self._enough.set()
        self._over.set()
        self._undo.close()
