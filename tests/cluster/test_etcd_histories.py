"""Histories of real gRPC clients under faults, and doctored ones that the checks must refuse."""

import itertools

import pytest

from etcd_faults import ROLES, TIMEOUT, Stage
from etcd_history import (Answer, Call, History, Hold, Lease, Notice, Pair, Request, Step, Watch,
                          check)


def test_histories_hold_through_kills_freezes_and_partitions(on_network):
    network = on_network(TIMEOUT)
    faults = itertools.product(["kill", "freeze", "isolate"], ROLES)
    figures = check(Stage(network.cluster, network, seed=1).record(faults, longest=0.2))
    del figures["applied unanswered"]  # which takes luck
    assert all(figures.values()), figures


# A true history, in which revision N is made at about second N.

A2, A3 = Pair(b"a", 2, b"x", 2, 1), Pair(b"a", 3, b"y", 2, 2)
B4, C4 = Pair(b"b", 4, b"z", 4, 1, lease=7), Pair(b"c", 4, b"w", 4, 1, lease=7)
FIRST, SECOND = b"lock/a/1", b"lock/a/2"
LEDGER = [A2, A3, B4, C4, Pair(b"a", 5), Pair(b"b", 6), Pair(b"c", 6),
          Pair(FIRST, 7, b"", 7, 1, 1), Pair(SECOND, 8, b"", 8, 1, 2), Pair(FIRST, 9)]
GET = Request((Step("get", b"a"),))
PUT = Call(Request((Step("put", b"a", b"x"),)), 1.9, 2.1, Answer(2, True, (None,)))
SWAP = Call(Request((Step("put", b"a", b"y"),), (b"a", 2), GET.then), 2.9, 3.1,
            Answer(3, True, (A2,)))
READ = Call(GET, 3.2, 3.3, Answer(3, True, (A3,)))
LEASED = Call(Request((Step("put", b"b", b"z", 7), Step("put", b"c", b"w", 7))), 3.9, 4.1, None)
DELETE = Call(Request((Step("delete", b"a"),)), 3.5, 3.6, None)
NEVER_APPLIED = Call(Request((Step("put", b"a", b"v"),)), 1.0, 1.1, None)
NOTICES = [Notice(3.15, 3, (A2, A3)), Notice(3.5, 3), Notice(4.2, 4, (B4, C4)),
           Notice(6.1, 6, tuple(LEDGER[4:7])), Notice(9.1, 9, tuple(LEDGER[7:]))]
HOLDS = [Hold(FIRST, 7, 7.1, 8.9), Hold(SECOND, 9, 9.2, 9.5)]


def history(calls=None, notices=NOTICES, **parts):
    """`calls` maps true calls to those that take their place."""
    true_calls = [PUT, SWAP, READ, LEASED, DELETE, NEVER_APPLIED]
    return History(**{
        "calls": [new for call in true_calls for new in (calls or {}).get(call, [call])],
        "watches": [Watch(b"", 2, 9, notices)],
        "leases": [Lease(5.9, keys=(b"b", b"c"))],
        "holds": HOLDS,
        "ledger": LEDGER,
        "final_keys": {SECOND: LEDGER[8]},
        **parts})


def answered(call, *answer):
    return history({call: [call._replace(answer=Answer(*answer))]})


def told(place, *notices):
    return history(notices=[*NOTICES[:place], *notices, *NOTICES[place + 1:]])


def test_a_true_history_passes():
    assert check(history()) == {
        "answered calls": 3, "unknown outcomes": 3, "applied unanswered": 2, "watched events": 10,
        "progress notices": 1, "ended leases": 1, "least margin": pytest.approx(0.2),
        "held locks": 2}


@pytest.mark.parametrize("read", [
    Call(GET, 3.0, 3.3, Answer(2, True, (A2,))),
    Call(GET._replace(serializable=True), 3.2, 3.3, Answer(2, True, (A2,))),
], ids=["concurrent", "serializable"])
def test_some_reads_may_miss_a_write(read):
    assert check(history({READ: [read]}))["answered calls"] == 3


DOCTORED = {
    "a stale read": (answered(READ, 2, True, (A2,)), "a stale answer"),
    "a read behind a watcher": (
        history({READ: [READ._replace(sent=4.3, ended=4.4)]}), "a stale answer"),
    "an old value at a new revision": (answered(READ, 3, True, (A2,)), "a wrong answer"),
    "a wrong previous value": (answered(SWAP, 3, True, (None,)), "a wrong answer"),
    "a swap that should have succeeded": (
        history({SWAP: [SWAP, SWAP._replace(answer=Answer(2, False, (A2,)))]}), "a wrong answer"),
    "a swap that should have failed": (
        history({SWAP: [SWAP._replace(request=SWAP.request._replace(if_modified=(b"a", 1)))]}),
        "a lost write"),
    "a lost put": (
        history({NEVER_APPLIED: [Call(NEVER_APPLIED.request, 6.9, 7.1, Answer(7, True, (None,)))]}),
        "a lost write"),
    "a revision given twice": (answered(NEVER_APPLIED, 2, True, (None,)), "given out twice"),
    "a revision that never was": (
        history({READ: [READ, Call(GET, 10, 11, Answer(10, True, (None,)))]}), "lacks revisions"),
    "a write into the past": (
        history({SWAP: [SWAP._replace(sent=3.4, ended=3.5)]}), "out of order"),
    "an unanswered write into the past": (
        history({DELETE: [DELETE._replace(sent=6.2, ended=6.3)]}), "out of order"),
    "a deletion from nowhere": (history({DELETE: []}), "no call is left"),
    "a put applied twice": (
        history(ledger=[*LEDGER, Pair(b"a", 10, b"x", 10, 1)]), "no call is left"),
    "an unanswered put applied twice": (
        history(ledger=[*LEDGER, Pair(b"a", 10, b"v", 10, 1), Pair(b"a", 11, b"v", 10, 2)]),
        "no call is left .*modified=11"),
    "half a transaction": (history(ledger=[e for e in LEDGER if e != C4]), "no call is left"),
    "half a lease's end": (history(ledger=LEDGER[:6] + LEDGER[7:]), "no call is left"),
    "a gap in the ledger": (history(ledger=LEDGER[:4] + LEDGER[5:]), "where 5 is due"),
    "other keys at the end": (history(final_keys={}), "the ledger leaves"),

    "a lost event": (told(0, Notice(3.15, 3, (A3,))), "wrong events"),
    "a repeated event": (told(1, Notice(3.5, 3, (A3,))), "wrong events"),
    "swapped events": (told(2, Notice(4.2, 4, (C4, B4))), "wrong events"),
    "a split revision": (told(2, Notice(4.2, 4, (B4,)), Notice(4.2, 4, (C4,))), "wrong events"),
    "progress before its events": (told(1, Notice(4.1, 4)), "wrong events"),
    "progress that goes back": (told(1, Notice(3.5, 2)), "it goes back"),
    "progress into the future": (told(5, Notice(9.9, 10)), "beyond the ledger"),
    "a watch that falls silent": (told(4), "stopped short"),

    "a lease's keys go early": (history(leases=[Lease(6.2, keys=(b"b",))]), "0.100 s early"),
    "a lease is denied early": (history(leases=[Lease(5.9, denied=5.4)]), "0.500 s early"),

    "two holders": (history(holds=[HOLDS[0], Hold(SECOND, 8, 8.5, 9.5)]), "two holders"),
    "a grant out of turn": (history(holds=[Hold(SECOND, 8, 9.2, 9.5)]), "out of turn"),
    "a grant without a key": (history(holds=[Hold(FIRST, 6, 6.2, 6.3)]), "out of turn"),
    "a grant that never was": (history(holds=[Hold(SECOND, 10, 9.2, 9.5)]), "lacks revisions"),
    "a holder loses its key": (history(holds=[Hold(FIRST, 7, 7.1, 9.5)]), "key was taken"),
}


@pytest.mark.parametrize("name", DOCTORED)
def test_a_doctored_history_fails(name):
    doctored, complaint = DOCTORED[name]
    with pytest.raises(AssertionError, match=complaint):
        check(doctored)
