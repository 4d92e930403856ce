"""Random requests of etcd's API, as dictionaries of their fields."""

import random
from typing import Any, Callable, Sequence, TypeVar

from etcd_client import Client

Fields = dict[str, Any]
T = TypeVar("T")

MOST, LEAST = 2**63 - 1, -2**63
HOUR = 3600
CENTURY = 100 * 365 * 24 * HOUR
ETCD_LONGEST_TTL = 9_000_000_000

# Few enough to collide, and enough for Go's sort to be unstable, which takes more than 12.
KEYS = [b"\0", b"\0\0", b"a", b"a\0", b"a/", b"a\xff", b"b", b"b" * 600, b"c", b"\x80", b"\xff",
        b"\xff\xff", *(b"a/%d" % n for n in range(12)), *(b"k%02d" % n for n in range(20))]
VALUES = [b"", b"\0", b"0", b"1", b"10", b"2", b"x", b"x\0", b"\xff"]
# No key above lies under one of these, so only contenders are in their queues.
NAMES = [b"lock", b"vote", b"l\0\xff"]
LEASES = [1, 2, 3, 10, 255, 0xabcdef, 2**32, MOST, -1, -255, LEAST]
UNKNOWN_LEASE = 404

COMPARED_FIELDS = ("version", "create_revision", "mod_revision", "value", "lease")  # by target
REVISION_FILTERS = ("min_mod_revision", "max_mod_revision", "min_create_revision",
                    "max_create_revision")
UNKNOWN_ENUM_VALUES = (5, 99, -1)


class Calls:
    """It looks into `etcd` to aim at what exists. The caller keeps the other fields up to date."""

    def __init__(self, seed: int, etcd: Client) -> None:
        self.random = random.Random(seed)
        self.etcd = etcd
        self.revision = 1
        self.compacted = 0
        self.leases: list[int] = []

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def pick(self, choices: Sequence[T]) -> T:
        return self.random.choice(choices)

    def _some(self, share: float, **makers: Callable[[], Any]) -> Fields:
        return {name: make() for name, make in makers.items() if self.chance(share)}

    def _flags(self, share: float, *names: str) -> Fields:
        return {name: True for name in names if self.chance(share)}

    # Fields

    def key(self) -> bytes:
        return b"" if self.chance(0.003) else self.pick(KEYS)

    def value(self) -> bytes:
        if self.chance(0.02):
            return self.random.randbytes(self.pick([100, 5000, 20_000]))
        return self.pick(VALUES)

    def span(self, wide: float) -> Fields:
        """A key, or with the chance `wide` a range, which may be empty, reversed or endless."""
        key = self.key()
        if not self.chance(wide):
            return {"key": key}
        first, last = sorted([key, self.key()])
        start, end = self.pick([(first, last), (first, last), (last, first), (key, key),
                                (key, key + b"\0"), (key, b"\0"), (b"\0", b"\0"), (b"a/", b"a0"),
                                (b"k", b"l")])
        return {"key": start, "range_end": end}

    def some_revision(self) -> int:
        if self.chance(0.1):
            return self.pick([0, -1, -7, 1, MOST, LEAST, self.revision + 1, self.revision + 9])
        if self.chance(0.15):
            return self.compacted + self.pick([-1, 0, 0, 1])
        return self.revision - self.random.randrange(self.pick([3, 30, 200]))

    def lease(self) -> int:
        if self.leases and self.chance(0.9):
            return self.pick(self.leases)
        return self.pick([*LEASES, 0, UNKNOWN_LEASE])

    # Keys

    def put(self) -> Fields:
        put: Fields = {"key": self.key(), **self._flags(0.3, "prev_kv"),
                       **self._flags(0.07, "ignore_value", "ignore_lease")}
        if self.chance(0.1 if "ignore_value" in put else 1):
            put["value"] = self.value()
        if self.chance(0.1 if "ignore_lease" in put else 0.25):
            put["lease"] = self.lease()
        return put

    def range(self) -> Fields:
        return {
            **self.span(0.8), **self._flags(0.12, "keys_only", "count_only", "serializable"),
            **self._some(0.25, revision=self.some_revision),
            **self._some(0.1, **dict.fromkeys(REVISION_FILTERS, self.some_revision)),
            **self._some(0.45, limit=lambda: self.pick([1, 1, 2, 3, 5, 13, 40, -1, MOST, LEAST]),
                         sort_order=lambda: self.random.randrange(3),
                         sort_target=lambda: self.random.randrange(5))}

    def delete(self) -> Fields:
        return {**self.span(0.1), **self._flags(0.5, "prev_kv")}

    def comparison(self) -> Fields:
        target = self.random.randrange(len(COMPARED_FIELDS))
        field = COMPARED_FIELDS[target]
        comparison = {**self.span(0.2), "target": target, "result": self.random.randrange(4)}
        found = self.etcd.call("Range", key=comparison["key"] or b"a", serializable=True).kvs
        if self.chance(0.05):
            return comparison
        if self.chance(0.02):
            return {**comparison, self.pick(COMPARED_FIELDS[:3]): 0}
        if found and self.chance(0.6):
            return {**comparison, field: getattr(found[0], field)}
        makers: dict[str, Callable[[], Any]] = {
            "version": lambda: self.pick([0, 0, 1, 2, 5, -1, MOST, LEAST]),
            "value": self.value, "lease": self.lease}
        return {**comparison, field: makers.get(field, self.some_revision)()}

    def _step(self, depth: int) -> Fields:
        if self.chance(0.002):
            return {}
        if depth < 4 and self.chance(0.2):
            return {"request_txn": self.txn(depth + 1)}
        kind, make = self.pick([("request_put", self.put), ("request_put", self.put),
                                ("request_range", self.range), ("request_range", self.range),
                                ("request_delete_range", self.delete)])
        return {kind: make()}

    def txn(self, depth: int = 1) -> Fields:
        def steps() -> list[Fields]:
            return [self._step(depth) for _ in range(self.pick([0, 1, 1, 2, 3, 4]))]

        return {"compare": [self.comparison() for _ in range(self.pick([0, 1, 1, 1, 2, 3]))],
                "success": steps(), "failure": steps()}

    def crowded_txn(self) -> Fields:
        """Puts and deletes of very few keys, at several levels and in both branches."""
        keys = self.random.sample(KEYS, 3)

        def step(depth: int) -> Fields:
            key = self.pick(keys)
            if depth < 3 and self.chance(0.5):
                return {"request_txn": txn(depth + 1)}
            if self.chance(0.55):
                return {"request_put": {"key": key, "value": self.value()}}
            end = self.pick([b"", b"", b"", b"\0", self.pick(keys)])
            return {"request_delete_range": {"key": key, "range_end": end, "prev_kv": True}}

        def txn(depth: int) -> Fields:
            return {"compare": [self.comparison()],
                    "success": [step(depth) for _ in range(self.pick([1, 2]))],
                    "failure": [step(depth) for _ in range(self.pick([0, 0, 1]))]}

        return txn(1)

    def large_txn(self) -> Fields:
        """At and just beyond the limits of both servers. It only reads."""
        read = {"request_range": {"key": self.pick(KEYS), "count_only": True}}
        shape, beyond = self.random.randrange(5), self.random.randrange(2)
        if shape == 0:
            return {"compare": [{"key": b"a"}] * (128 + beyond), "failure": [read]}
        if shape == 1:
            return {self.pick(["success", "failure"]): [read] * (128 + beyond)}
        if shape == 2:
            return {"success": [{"request_txn": {"success": [read] * self.pick([127, 128, 129])}}]}
        if shape == 3:
            return {"success": [{"request_txn": {"success": [read] * 92}}] * 11 + [read] * beyond}
        txn: Fields = {"success": [read]}
        for _ in range(15 + beyond):
            txn = {"success": [{"request_txn": txn}]}
        return txn

    def ill_typed_txn(self) -> Fields:
        comparison = {"key": self.pick(KEYS), "target": self.pick([0, 1, 2, 4])}
        unknown = self.pick(UNKNOWN_ENUM_VALUES)
        faults: list[Fields] = [{"value": b"x"}, {"target": 3, "version": 1},
                                {"target": 1, "mod_revision": -1}, {"target": unknown},
                                {"result": unknown}]
        txn: Fields = {"compare": [{**comparison, **self.pick(faults)}]}
        if self.chance(0.2):
            txn = {"failure": [{"request_range": self.ill_typed_range()}]}
        return txn if self.chance(0.5) else {"success": [{"request_txn": txn}]}

    def ill_typed_range(self) -> Fields:
        return {"key": self.pick(KEYS),
                self.pick(["sort_order", "sort_target"]): self.pick(UNKNOWN_ENUM_VALUES)}

    def large_put(self) -> Fields:
        key_bytes, value_bytes = self.pick([(128 << 10, 1), ((128 << 10) + 1, 1), (1, 1500 << 10),
                                            (1, 1600 << 10)])
        return {"key": b"z" * key_bytes, "value": b"v" * value_bytes}

    def compaction(self) -> Fields:
        return {"revision": self.some_revision(), **self._flags(0.5, "physical")}

    # Leases, watches and elections

    def grant(self) -> Fields:
        """No lease of these ends by itself during a run."""
        ttl = self.pick([CENTURY, CENTURY + 1, ETCD_LONGEST_TTL, ETCD_LONGEST_TTL + 1, MOST]
                        if self.chance(0.15) else [24 * HOUR, 100_000, 2**31])
        return {"ID": self.pick(LEASES), "TTL": ttl}

    def watch(self) -> Fields:
        return {**self.span(0.7), **({"key": b""} if self.chance(0.03) else {}),
                **self._flags(0.4, "prev_kv"), **self._flags(0.1, "fragment", "progress_notify"),
                **self._some(0.5, start_revision=self.some_revision),
                **self._some(0.3, watch_id=lambda: self.pick([1, 2, 3, 7, 50, MOST, -5]),
                             filters=lambda: self.pick([[0], [1], [0, 1], [1, 1], [0], [1]]))}

    def _holder(self, name: bytes) -> Fields:
        """As a LeaderKey, or empty."""
        found = self.etcd.call("Range", key=name + b"/", range_end=name + b"0", limit=1,
                               sort_target="CREATE", sort_order="ASCEND").kvs
        return next(({"name": name, "key": kv.key, "rev": kv.create_revision, "lease": kv.lease}
                     for kv in found), {})

    def contender(self) -> Fields:
        """One that will not have to wait."""
        name = self.pick(NAMES)
        if self.chance(0.1):
            return {"name": name, "lease": UNKNOWN_LEASE}
        if self.chance(0.03):
            return {"name": b"", "lease": UNKNOWN_LEASE}
        return {"name": name, "lease": self._holder(name).get("lease", self.lease())}

    def leader_key(self) -> Fields:
        name = self.pick(NAMES)
        stale: Fields = {"name": name, "key": name + b"/1", "rev": 1, "lease": 1}
        leader = self._holder(name) or stale
        if self.chance(0.25):
            field, wrong = self.pick([("rev", leader["rev"] + 1), ("rev", -1), ("key", b""),
                                      ("rev", 0), ("name", b"other"), ("lease", UNKNOWN_LEASE),
                                      ("lease", 0)])
            leader[field] = wrong
        return leader
