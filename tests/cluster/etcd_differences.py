"""The ways in which Baton's answers may differ from those of Debian's etcd 3.4.

Each rule has a name, under which a run counts it. Those that take a further call of etcd's are in
etcd_compare.py and etcd_watches.py, marked RULE. docs/start/from-etcd.md tells users of them.
"""

from collections import Counter
from typing import Any, Callable, Iterator, NamedTuple, Optional

from etcd_calls import CENTURY, COMPARED_FIELDS, ETCD_LONGEST_TTL, REVISION_FILTERS
from etcd_client import message

Status = tuple[str, str]
Tally = Counter[tuple[str, str]]  # by heading and name

RULE = "Tolerated differences"

DUPLICATE = ("INVALID_ARGUMENT", "etcdserver: duplicate key given in txn request")
TOO_MANY_OPS = ("INVALID_ARGUMENT", "etcdserver: too many operations in txn request")
TOO_LARGE = ("INVALID_ARGUMENT", "etcdserver: request is too large")
NOT_LEADER = ("UNKNOWN", "election: not leader")
NO_KEY_GIVEN = ("INVALID_ARGUMENT", "etcdserver: key is not provided")
IN_BATONS_WORDS = ("INVALID_ARGUMENT", "baton: ")

SORTED_FIELDS = ("key", "version", "create_revision", "mod_revision", "value")  # by target
DESCEND = 2


def agree(ours: Any, theirs: Any, what: object) -> None:
    assert ours == theirs, (f"they differ on {str(what)[:3000]}\n== Baton\n{str(ours)[:3000]}\n"
                            f"== etcd\n{str(theirs)[:3000]}")


def parts(whole: Any, kind: str) -> Iterator[Any]:
    """The messages of a kind in a message, itself included."""
    if whole.DESCRIPTOR.name == kind:
        yield whole
    for field, value in whole.ListFields():
        if field.message_type and field.message_type.name != "KeyValue":
            for part in value if field.label == field.LABEL_REPEATED else [value]:
                yield from parts(part, kind)


def copy_of(original: Any) -> Any:
    return type(original).FromString(original.SerializeToString())


def hide_identity(answer: Any) -> Any:
    """Each cluster has its own ids and terms, so only whether they are given is compared."""
    if not isinstance(answer, tuple):
        for header in parts(answer, "ResponseHeader"):
            for field in ("cluster_id", "member_id", "raft_term"):
                setattr(header, field, int(getattr(header, field) != 0))
    return answer


# What Baton refuses and etcd takes

def _puts_and_deletes(txn: Any) -> Iterator[tuple[Any, Any, Any, Any]]:
    """Each pair that one path can reach, with the steps of their common list that hold them."""
    for inner in parts(txn, "TxnRequest"):
        for steps in (inner.success, inner.failure):
            puts = [(i, put) for i, step in enumerate(steps) for put in parts(step, "PutRequest")]
            for j, step in enumerate(steps if puts else []):
                for delete in parts(step, "DeleteRangeRequest"):
                    yield from ((put, delete, (i, steps[i]), (j, step))
                                for i, put in puts if i != j)


def _put_under_an_endless_delete(txn: Any) -> bool:
    return any(delete.range_end == b"\0" and delete.key <= put.key
               for put, delete, _, _ in _puts_and_deletes(txn))


def _nested_delete_behind_a_nested_put(txn: Any) -> bool:
    return any(i < j and first.HasField("request_txn") and second.HasField("request_txn")
               and delete.key <= put.key < (delete.range_end or delete.key + b"\0")
               for put, delete, (i, first), (j, second) in _puts_and_deletes(txn))


def _value_beside_its_target(txn: Any) -> bool:
    return any(getattr(comparison, field) and comparison.target != target
               for comparison in parts(txn, "Compare")
               for target, field in enumerate(COMPARED_FIELDS))


def _unknown_enum_value(request: Any) -> bool:
    return (any(c.result not in range(4) or c.target not in range(5)
                for c in parts(request, "Compare"))
            or any(r.sort_order not in range(3) or r.sort_target not in range(5)
                   for r in parts(request, "RangeRequest")))


def _size(txn: Any) -> int:
    return 1 + sum(len(inner.compare) + len(inner.success) + len(inner.failure)
                   for inner in parts(txn, "TxnRequest"))


def _depth(txn: Any) -> int:
    return 1 + max((_depth(step.request_txn) for step in [*txn.success, *txn.failure]
                    if step.HasField("request_txn")), default=0)


class Refusal(NamedTuple):
    name: str
    methods: tuple[str, ...]
    applies: Callable[[Any], bool]
    status: Status  # its text is how Baton's starts

    def explains(self, answer: Any) -> bool:
        return (isinstance(answer, tuple) and answer[0] == self.status[0]
                and answer[1].startswith(self.status[1]))


UNKNOWN_ENUM = Refusal("refused: an unknown enum value", ("Txn", "Range"), _unknown_enum_value,
                       IN_BATONS_WORDS)
REFUSALS = [
    Refusal("refused: a put under a delete with no end", ("Txn",), _put_under_an_endless_delete,
            DUPLICATE),
    Refusal("refused: a nested delete behind a nested put", ("Txn",),
            _nested_delete_behind_a_nested_put, DUPLICATE),
    Refusal("refused: a comparison's value is not in its target's field", ("Txn",),
            _value_beside_its_target, IN_BATONS_WORDS),
    UNKNOWN_ENUM,
    Refusal("refused: over 1,024 operations in all", ("Txn",), lambda txn: _size(txn) > 1024,
            TOO_MANY_OPS),
    Refusal("refused: over 16 levels of transactions", ("Txn",), lambda txn: _depth(txn) > 16,
            TOO_MANY_OPS),
    Refusal("refused: a key of over 128 KiB", ("Put",), lambda put: len(put.key) > 128 << 10,
            TOO_LARGE),
    Refusal("refused: a lock or election with an empty name", ("Lock", "Campaign", "Leader"),
            lambda asked: not asked.name, NO_KEY_GIVEN),
    Refusal("refused: a Proclaim with revision 0, by which etcd creates the key", ("Proclaim",),
            lambda asked: bool(asked.leader.key and asked.leader.rev == 0), NOT_LEADER),
]


def never_run(txn: Any) -> Any:
    """A transaction in which etcd checks this one, and does not run it."""
    return message("TxnRequest", failure=[{"request_txn": txn}])


# What Baton takes and etcd refuses

def has_room_only_in_baton(txn: Any) -> bool:
    """etcd takes the length of a transaction's longest list off the 128 of those within it."""
    return _depth(txn) > 1 and all(
        max(len(inner.compare), len(inner.success), len(inner.failure)) <= 128
        for inner in parts(txn, "TxnRequest"))


def without_negative_revisions(txn: Any, tally: Tally) -> Any:
    """etcd documents that they mean the present, but in a transaction calls them compacted."""
    txn = copy_of(txn)
    for read in parts(txn, "RangeRequest"):
        if read.revision < 0:
            read.revision = 0
            tally[RULE, "a negative revision means the present in a transaction too"] += 1
    return txn


# Sorting

def whole_range(request: Any) -> Optional[Any]:
    """For a range whose order may differ, the request that shows all that was to be sorted."""
    if request.sort_target == 0:
        return None
    whole = copy_of(request)
    whole.limit, whole.keys_only = 0, False
    return whole


def with_whole_ranges(txn: Any) -> Any:
    """Each such range becomes a transaction that reads it as it was asked, and then whole."""
    txn = copy_of(txn)
    for step in list(parts(txn, "RequestOp")):
        whole = whole_range(step.request_range)
        if whole:
            reads = [{"request_range": copy_of(step.request_range)}, {"request_range": whole}]
            step.request_txn.CopyFrom(message("TxnRequest", success=reads))
    return txn


def resort(request: Any, answer: Any, whole: Any, tally: Tally) -> None:
    """Gives etcd's answer the keys that Baton must give."""
    rank = {kv.key: getattr(kv, SORTED_FIELDS[request.sort_target]) for kv in whole.kvs}
    by_key = {kv.key: kv for kv in whole.kvs}
    keys = sorted(sorted(rank), key=rank.__getitem__, reverse=request.sort_order == DESCEND)
    kvs = [by_key[key] for key in keys[:len(answer.kvs)]]
    if [kv.key for kv in kvs] == [kv.key for kv in answer.kvs]:
        return
    if [rank[kv.key] for kv in kvs] == [rank[kv.key] for kv in answer.kvs]:
        tally[RULE, "ties in a sort come in key order"] += 1
    elif (request.sort_order == 0 and request.limit > 0
          and not any(getattr(request, name) for name in REVISION_FILTERS)):
        tally[RULE, "a sort target with no order and a limit sorts the whole range"] += 1
    else:
        return
    del answer.kvs[:]
    answer.kvs.extend(kvs)
    for kv in answer.kvs if request.keys_only else []:
        kv.value = b""


def resort_txn(txn: Any, answer: Any, tally: Tally) -> None:
    """Turns etcd's answer to with_whole_ranges(txn) into what Baton must answer to `txn`."""
    for step, result in zip(txn.success if answer.succeeded else txn.failure, answer.responses):
        if step.HasField("request_txn"):
            resort_txn(step.request_txn, result.response_txn, tally)
        elif whole_range(step.request_range):
            asked, whole = (copy_of(read.response_range) for read in result.response_txn.responses)
            resort(step.request_range, asked, whole, tally)
            result.response_range.CopyFrom(asked)


# Leases

def within_a_century(grant: Any, tally: Tally) -> Any:
    if not CENTURY < grant.TTL <= ETCD_LONGEST_TTL:
        return grant
    tally[RULE, "a lease is granted for at most 100 years"] += 1
    return message("LeaseGrantRequest", ID=grant.ID, TTL=CENTURY)


def sort_alike(ours: Any, theirs: Any, tally: Tally) -> None:
    """etcd lists a lease's keys in no order, and leases by their expiry."""
    if ours != theirs:
        for listed in (ours, theirs):
            listed.sort(key=lambda item: getattr(item, "ID", item))
        tally[RULE, "the order of leases, and of a lease's keys"] += 1


def allow_for_clocks(ours: Any, theirs: Any, most_elapsed: float, tally: Tally) -> None:
    """The two servers were asked at different moments how long a lease has left."""
    if ours.TTL != theirs.TTL and -1 - most_elapsed <= ours.TTL - theirs.grantedTTL <= 0:
        theirs.TTL = ours.TTL
        tally[RULE, "a lease's remaining seconds, within the time since its renewal"] += 1


# Watches

def allow_for_lag(ours: Any, theirs: Any, tally: Tally) -> None:
    """For answers that a member gives without asking the leader for the latest revision."""
    if 0 < ours.header.revision < theirs.header.revision:
        ours.header.revision = theirs.header.revision
        tally[RULE, "a follower's revision lags in the notice of a refused or cancelled watch"] += 1


def allow_for_compacted_notice(ours: Any, theirs: Any, tally: Tally) -> None:
    if theirs.header.revision == 0 and ours.header.revision >= ours.compact_revision:
        ours.header.revision = 0
        tally[RULE, "the notice of a compacted watch has a revision in its header"] += 1


def allow_for_lost_deletes(ours: list[Any], theirs: list[Any], compacted: int,
                           tally: Tally) -> list[Any]:
    """etcd 3.4 drops the deletes of the compacted revision. Gives ours without those."""
    kept = [item for item in ours
            if not (item.DESCRIPTOR.name == "Event" and item.type == item.DELETE
                    and item.kv.mod_revision == compacted and item not in theirs)]
    if len(kept) < len(ours):
        tally[RULE, "a watch from the compacted revision gets that revision's deletes"] += 1
    return kept
