"""Sends the same random calls to Baton and to Debian's etcd. Run by scripts/etcd-compare.

etcd_calls.py makes the calls, and etcd_differences.py says how the answers may differ.
"""

import argparse
import contextlib
import random
import signal
import sys
import time
from collections import Counter
from typing import Any, Callable, Iterator, Sequence

import grpc  # type: ignore[import]

import etcd_differences as differences
from etcd_calls import LEAST, NAMES, UNKNOWN_LEASE, Calls, Fields
from etcd_client import Client, endpoint, request_for, status_of
from etcd_differences import REFUSALS, RULE, Refusal, Tally, agree, hide_identity, parts
from etcd_server import running_etcd
from etcd_watches import FENCE_KEY, Watches, await_catching_up
from programs import PATIENCE
from scratch import Cluster

MOST_WATCHES = 6  # on one stream, after a round of cancels
# etcd sends a watch from the past at most 1,000 revisions at a time.
MOST_HISTORY = 800
SESSION_TTL = 60  # of the lease that a contender without one is given


def ask(client: Client, method: str, request: Any) -> Any:
    """The answer, which is the first one of a stream, or the status of a failure."""
    try:
        if method not in ("LeaseKeepAlive", "Observe", "Watch"):
            return hide_identity(client.call(method, request))
        with client.stream(method) as stream:
            stream.send(request)
            stream.finish_sending()
            return hide_identity(stream.receive())
    except grpc.RpcError as error:
        return status_of(error)


def failed(answer: Any) -> bool:
    return isinstance(answer, tuple)


def may_be_stale(method: str, request: Any) -> bool:
    return method in ("Range", "Txn") and all(
        read.serializable for read in parts(request, "RangeRequest")) and not any(
        step.HasField("request_put") or step.HasField("request_delete_range")
        for step in parts(request, "RequestOp"))


class Comparison:
    def __init__(self, members: Sequence[Client], etcd: Client, seed: int) -> None:
        self.members, self.etcd = members, etcd
        self.baton = members[0]  # for the call in hand
        self.calls = Calls(seed, etcd)
        self.tally: Tally = Counter()
        self.made = 0
        self.watches = [Watches(member, etcd, self.tally) for member in members]
        self.watches_are_behind = False
        self.renewed: dict[int, float] = {}

    def run(self, count: int) -> None:
        actions, weights = zip(*self._actions())
        # On a store that has all its history, the two differ on revisions of 0 and less.
        self._compact({"revision": self._put_fence()})
        while self.made < count:
            self.baton = self.calls.pick(self.members)
            self.calls.random.choices(actions, weights)[0]()
            if self.calls.revision - self.calls.compacted > MOST_HISTORY:
                self._compact({"revision": self.calls.revision - MOST_HISTORY // 4})
        self._compare_watches()
        self.both("Range", key=b"\0", range_end=b"\0")

    def _actions(self) -> list[tuple[Callable[[], Any], float]]:
        calls, both = self.calls, self.both
        return [
            (lambda: both("Put", **calls.put()), 24),
            (lambda: both("Range", **calls.range()), 22),
            (lambda: both("DeleteRange", **calls.delete()), 4),
            (lambda: both("Txn", **calls.txn()), 22),
            (lambda: both("Txn", **calls.crowded_txn()), 4),
            (lambda: both("Txn", **calls.large_txn()), 0.3),
            (lambda: both("Txn", **calls.ill_typed_txn()), 0.5),
            (lambda: both("Range", **calls.ill_typed_range()), 0.2),
            (self._put_large, 0.05),
            (lambda: self._compact(calls.compaction()), 0.4),
            (lambda: both("LeaseGrant", **calls.grant()), 2.5),
            (self._grant_briefly, 0.3),
            (lambda: both("LeaseRevoke", ID=calls.lease()), 1),
            (lambda: both("LeaseKeepAlive", ID=calls.lease()), 1.5),
            (lambda: both("LeaseTimeToLive", ID=calls.lease(), keys=calls.chance(0.7)), 2),
            (lambda: both("LeaseLeases"), 0.7),
            (self._watch, 3),
            (self._watch_wrongly, 0.1),
            (self._cancel_watches, 0.3),
            (lambda: self._contend("Lock", calls.contender()), 1.5),
            (lambda: both("Unlock", key=calls.leader_key()["key"]), 1.2),
            (lambda: self._contend("Campaign", {**calls.contender(), "value": calls.value()}), 1.5),
            (lambda: both("Proclaim", **self._leader(), value=calls.value()), 1.2),
            (lambda: both("Resign", **self._leader()), 1.2),
            (self._ask_for_leader, 1),
        ]

    # One call

    def both(self, method: str, /, **fields: Any) -> Any:
        """Makes the call of both, demands that they agree, and gives the answer."""
        request = request_for(method, **fields)
        began = time.monotonic()
        ours = ask(self.baton, method, request)
        refusals = [rule for rule in REFUSALS if method in rule.methods and rule.applies(request)]
        if refusals:
            self._check_refusal(method, request, ours, refusals)
        else:
            theirs = self._expected(method, request, ours)
            if ours != theirs and may_be_stale(method, request):
                ours = self._ask_until(method, request, theirs)
            agree(ours, theirs, f"{method}\n{request}")
        self._note(method, request, ours, began)
        return ours

    def _check_refusal(self, method: str, request: Any, ours: Any, rules: list[Refusal]) -> None:
        """etcd must not run what Baton refuses, but may have its own reason to refuse it."""
        if method == "Txn" and failed(ours) and ours == ask(self.etcd, method,
                                                            differences.never_run(request)):
            return
        rule = next((rule for rule in rules if rule.explains(ours)), None)
        assert rule, f"{method}\n{str(request)[:3000]}\nshould be {rules[0].name}, but gave {ours}"
        self.tally[RULE, rule.name] += 1

    def _expected(self, method: str, request: Any, ours: Any) -> Any:
        """etcd's answer, under the rules."""
        if method == "Txn":
            return self._expected_of_txn(request, ours)
        theirs = ask(self.etcd, method, self._for_etcd(method, request))
        if failed(ours) or failed(theirs):
            return theirs
        if method == "Range" and (whole := differences.whole_range(request)):
            differences.resort(request, theirs, self.etcd.call(method, whole), self.tally)
        elif method == "LeaseLeases":
            differences.sort_alike(ours.leases, theirs.leases, self.tally)
        elif method == "LeaseTimeToLive" and request.ID in self.renewed:
            differences.sort_alike(ours.keys, theirs.keys, self.tally)
            elapsed = time.monotonic() - self.renewed[request.ID]
            differences.allow_for_clocks(ours, theirs, elapsed, self.tally)
        elif method in ("Lock", "Campaign"):
            self._write_again(theirs)
        return theirs

    def _for_etcd(self, method: str, request: Any) -> Any:
        if method == "LeaseGrant":
            return differences.within_a_century(request, self.tally)
        if method in ("Proclaim", "Resign") and request.HasField("leader"):
            return request if request.leader.lease else self._with_own_lease(request)
        return request

    def _with_own_lease(self, request: Any) -> Any:
        self.tally[RULE, "a Proclaim or Resign without a lease is not granted a new one"] += 1
        found = self.etcd.call("Range", key=request.leader.key).kvs
        request = differences.copy_of(request)
        request.leader.lease = found[0].lease if found else UNKNOWN_LEASE
        return request

    def _expected_of_txn(self, txn: Any, ours: Any) -> Any:
        txn = differences.without_negative_revisions(txn, self.tally)
        theirs = ask(self.etcd, "Txn", differences.with_whole_ranges(txn))
        if theirs == differences.TOO_MANY_OPS and differences.has_room_only_in_baton(txn):
            self.tally[RULE, "a nested transaction has 128 operations in each list"] += 1
            (step,) = txn.success
            inner = ask(self.etcd, "Txn", step.request_txn)
            theirs = type(inner)(header=inner.header, succeeded=True)
            inner.header.Clear()
            theirs.responses.add(response_txn=inner)
        elif not failed(theirs):
            differences.resort_txn(txn, theirs, self.tally)
        return theirs

    def _write_again(self, theirs: Any) -> None:
        """Has etcd write the key of a contender that was there already, as Baton does."""
        key = theirs.leader.key if hasattr(theirs, "leader") else theirs.key
        found = self.etcd.call("Range", key=key)
        if found.kvs[0].create_revision > self.calls.revision:
            return
        self.tally[RULE, "a repeated Lock or Campaign writes its key again"] += 1
        if found.header.revision == self.calls.revision:
            self.etcd.call("Put", key=key, ignore_value=True, ignore_lease=True)
        theirs.header.revision += 1

    def _ask_until(self, method: str, request: Any, expected: Any) -> Any:
        self.tally[RULE, "a serializable read is right once its member has caught up"] += 1
        deadline = time.monotonic() + PATIENCE / 10
        while True:
            ours = ask(self.baton, method, request)
            if ours == expected or time.monotonic() > deadline:
                return ours

    def _count(self, kind: str) -> None:
        self.made += 1
        self.tally["Calls", kind] += 1

    def _note(self, method: str, request: Any, answer: Any, began: float) -> None:
        self._count(method)
        if failed(answer):
            self.tally["Errors", f"{method}: {answer[0]}, {answer[1]}"] += 1
            return
        self.calls.revision = answer.header.revision
        if method == "Txn":
            self.tally["Transactions", "succeeded" if answer.succeeded else "failed"] += 1
            self.tally["Transactions", "nested"] += len(list(parts(answer, "TxnResponse"))) - 1
        elif method == "Compact":
            self.calls.compacted = request.revision
        elif method in ("LeaseGrant", "LeaseKeepAlive") and answer.TTL > 0:
            self.renewed[answer.ID] = began
        elif method == "LeaseRevoke":
            self.renewed.pop(request.ID, None)
        self.calls.leases = list(self.renewed)

    # What takes several calls

    def _put_large(self) -> None:
        put = self.calls.large_put()
        if not failed(self.both("Put", **put)):
            self.both("DeleteRange", key=put["key"], prev_kv=True)

    def _compact(self, compaction: Fields) -> None:
        self._compare_watches()  # or it would be a race which events and prev_kvs they still get
        self.both("Compact", **compaction)

    def _grant_briefly(self) -> None:
        """A lease with the least ttl, or an id of the server's choice. It is gone on return."""
        grant = request_for("LeaseGrant", ID=self.calls.pick([0, UNKNOWN_LEASE + 1]),
                            TTL=self.calls.pick([LEAST, -1, 0, 1, 2, 60]))
        ours = ask(self.baton, "LeaseGrant", grant)
        assert not failed(ours) and ours.ID > 0, f"{grant} gave {ours}"
        grant.ID = grant.ID or ours.ID
        agree(ours, ask(self.etcd, "LeaseGrant", grant), f"LeaseGrant\n{grant}")
        self._count("LeaseGrant")
        for client in (self.baton, self.etcd):
            ask(client, "LeaseRevoke", request_for("LeaseRevoke", ID=grant.ID))  # or it has run out

    def _contend(self, method: str, contender: Fields) -> None:
        if contender["lease"] != 0:
            self.both(method, **contender)
            return
        # Each server would grant a lease with an id of its own, so etcd is given Baton's.
        ours = ask(self.baton, method, request_for(method, **contender))
        assert not failed(ours), f"{method} {contender} gave {ours}"
        lease = int((ours.key if method == "Lock" else ours.leader.key).rsplit(b"/")[-1], 16)
        self.etcd.call("LeaseGrant", ID=lease, TTL=SESSION_TTL)
        agree(ours, ask(self.etcd, method, request_for(method, **{**contender, "lease": lease})),
              f"{method} {contender}")
        agree(self.baton.call("LeaseTimeToLive", ID=lease).grantedTTL, SESSION_TTL, "its ttl")
        self._count(f"{method} without a lease")
        self.both("LeaseRevoke", ID=lease)

    def _leader(self) -> Fields:
        return {} if self.calls.chance(0.05) else {"leader": self.calls.leader_key()}

    def _ask_for_leader(self) -> None:
        name = self.calls.pick([*NAMES, b""])
        if not failed(self.both("Leader", name=name)):
            self.both("Observe", name=name)

    def _watch(self) -> None:
        watch = self.calls.watch()
        self.calls.pick(self.watches).create(watch, self.calls.compacted)
        start = watch.get("start_revision", 0)
        self.watches_are_behind |= self.calls.compacted <= start <= self.calls.revision
        self._count("Watch: create")

    def _watch_wrongly(self) -> None:
        """etcd takes both. Each has a stream of its own, which an unknown filter ends."""
        if self.calls.chance(0.5):
            create = request_for("Watch", create_request={"key": b"a", "filters": [7]})
            self._check_refusal("Watch", create, ask(self.baton, "Watch", create),
                                [differences.UNKNOWN_ENUM])
        else:
            create = request_for("Watch", create_request={"key": b"a", "watch_id": -1})
            agree(ask(self.baton, "Watch", create).cancel_reason,
                  "baton: a watch's id cannot be -1", create)
            self.tally[RULE, "refused: a watch with the id -1"] += 1
        self._count("Watch: create")

    def _cancel_watches(self) -> None:
        self._compare_watches()
        for watches in self.watches:
            surplus = max(0, len(watches.open) - self.calls.random.randrange(MOST_WATCHES + 1))
            doomed = self.calls.random.sample(list(watches.open), surplus)
            for watch_id in [*doomed, self.calls.pick([0, 1, 7, -1, 12345])]:
                watches.cancel(watch_id)
                self._count("Watch: cancel")

    def _compare_watches(self) -> None:
        if self.watches_are_behind:
            await_catching_up(self.etcd, self._put_fence())
        self.watches_are_behind = False
        fence = self._put_fence()
        for watches in self.watches:
            watches.compare(fence, self.calls.compacted)

    def _put_fence(self) -> int:
        return int(self.both("Put", key=FENCE_KEY).header.revision)

    def close(self) -> None:
        for watches in self.watches:
            watches.close()


def report(tally: Tally) -> Iterator[str]:
    for heading in sorted({heading for heading, _ in tally}):
        rows = sorted((name, count) for (under, name), count in tally.items() if under == heading)
        yield f"{heading}: {sum(count for _, count in rows):,}"
        yield from (f"{count:9,}  {name}" for name, count in rows)


def compare(members: Sequence[str], etcd: str, count: int, seed: int) -> Tally:
    """Takes the endpoints of servers that are empty. Prints what occurred, also on a failure."""
    with contextlib.ExitStack() as cleanup:
        control, *clients = (cleanup.enter_context(Client(where)) for where in [etcd, *members])
        comparison = cleanup.enter_context(contextlib.closing(Comparison(clients, control, seed)))
        try:
            comparison.run(count)
        except AssertionError as failure:
            raise AssertionError(f"after {comparison.made} calls of seed {seed}: {failure}")
        finally:
            print(*report(comparison.tally), sep="\n")
    return comparison.tally


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/etcd-compare",
        description="Sends the same random calls to three members of Baton and to Debian's etcd. "
        "Fails at the first difference that no rule allows, and prints how often each applied. "
        "$BATON_BUILD names a build to use instead of build/release.")
    parser.add_argument("calls", nargs="?", type=int, default=100_000, help="default: 100000")
    parser.add_argument("seed", nargs="?", type=int, default=random.randrange(10**6),
                        help="default: a random one")
    arguments = parser.parse_args()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    print(f"Seed {arguments.seed}", flush=True)
    try:
        with contextlib.closing(Cluster(3)) as cluster, running_etcd() as etcd:
            cluster.start()
            compare(list(map(endpoint, cluster.members)), etcd, arguments.calls, arguments.seed)
    except AssertionError as failure:
        sys.exit(f"etcd-compare: {failure}")
    except KeyboardInterrupt:
        sys.exit("etcd-compare: interrupted")
    print("They agree, but for the tolerated differences.")


if __name__ == "__main__":
    main()
