"""The twelve targets, each judged from the rows that it names."""

from contextlib import suppress
from statistics import median
from typing import Callable, NamedTuple

from rig import Row

SHM = "Baton shm"
TEN_MINUTES_S = 600

# A batch that crosses the ring's end takes a second write, once a lap.
MOST_WRITES_PER_BATCH = 1.02

# Clients come and go in the saturation, and each maps about 4 MiB of queues into a member.
MOST_PRIVATE_GROWTH_KIB = 1024
MOST_RESIDENT_GROWTH_KIB = 16 * 1024


class Claim(NamedTuple):
    holds: bool
    text: str


def number(value: float) -> str:
    """Three digits, and no exponent."""
    return f"{float(f'{value:.3g}'):,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def at_least(value: float, bound: float, text: str) -> Claim:
    return Claim(value >= bound, f"{text.format(number(value))} [at least {bound:g}]")


def at_most(value: float, bound: float, text: str) -> Claim:
    return Claim(value <= bound, f"{text.format(number(value))} [at most {bound:g}]")


def quicker(ours: Row, theirs: Row, factor: float, key: str = "p50_us") -> Claim:
    return at_least(theirs[key] / ours[key], factor, f"p50 {number(ours[key])} µs is {{}}× below "
                    f"{theirs['system']}'s {number(theirs[key])} µs")


def faster(ours: Row, theirs: Row, factor: float) -> Claim:
    return at_least(ours["per_s"] / theirs["per_s"], factor, f"{number(ours['per_s'])}/s is {{}}× "
                    f"{theirs['system']}'s {number(theirs['per_s'])}/s")


Find = Callable[[str, str], Row]


def shm_single(find: Find) -> list[Claim]:
    ours = find(SHM, "single")
    return [quicker(ours, find("libraft", "single"), 100),
            at_most(median(ours["p99_over_p50"]), 3, "p99 is {}× p50")]


def shm_pipelined(find: Find) -> list[Claim]:
    """libraft's log grows, so the like of it is shown beside the figure that is judged."""
    theirs = find("libraft", "pipelined")
    claims = [faster(find(SHM, "pipelined"), theirs, 7)]
    with suppress(Missing):
        ratio = find(f"{SHM}, growing log", "pipelined")["per_s"] / theirs["per_s"]
        claims.append(Claim(text=f"{number(ratio)}× with a growing log", holds=True))
    return claims


def versus(find: Find, ours: str, theirs: str, latency: float, rate: float) -> list[Claim]:
    return [quicker(find(ours, "single"), find(theirs, "single"), latency),
            faster(find(ours, "pipelined"), find(theirs, "pipelined"), rate)]


def verbs_single(find: Find) -> list[Claim]:
    ours, bare = find("Baton verbs", "single"), find("bare", "verbs, two writes")
    return [at_most(ours["p50_us"] / bare["p50_us"], 1.25,
                    f"{'emulated ' if ours['emulated'] else ''}p50 {number(ours['p50_us'])} µs is "
                    f"{{}}× the bare loop's {number(bare['p50_us'])} µs")]


def verbs_work(find: Find) -> list[Claim]:
    rows = [find("Baton verbs", f"work requests, {case}") for case in ("single", "pipelined")]
    return [at_most(max(row["record_writes_per_batch"] for row in rows), MOST_WRITES_PER_BATCH,
                    "{} requests per follower per batch, beside "
                    f"{number(rows[0]['slot_writes_per_batch'])} timed writes of the commit slot"),
            at_least(rows[1]["entries_per_batch"], 8, "{} entries a batch when pipelined"),
            at_most(find("Baton verbs", "instructions")["instructions"], 1000, "{} instructions")]


def large(find: Find) -> list[Claim]:
    """Baton has every core, so the bare loop may have two as well."""
    bare = (find("bare", case) for case in ("64 KiB copies", "64 KiB copies, two threads"))
    return [faster(find(SHM, "64 KiB"), max(bare, key=lambda row: float(row["per_s"])), 0.5)]


def redis_port(find: Find) -> list[Claim]:
    """First by redis-benchmark, and then by the driver that Redis itself gets."""
    return [faster(find("Baton Redis port", case), find("Redis with WAIT", "pipelined"), 1)
            for case in ("redis-benchmark", "pipelined")]


def killed(find: Find) -> list[Claim]:
    ours, etcd = find(SHM, "kill"), find("etcd", "kill")
    return [at_most(ours["gap_p50_us"] / ours["timeout_us"], 0.01, "{} of the timeout"),
            quicker(ours, {**etcd, "system": "tuned etcd"}, 100, "gap_p50_us")]


def frozen(find: Find) -> list[Claim]:
    ours = find(SHM, "freeze")
    return [at_most(ours["gap_p50_us"] / ours["timeout_us"], 1.2,
                    f"p50 {number(ours['gap_p50_us'] / 1000)} ms is {{}}× the timeout")]


def saturated(find: Find) -> list[Claim]:
    ours = find(SHM, "saturation")
    return [at_least(ours["seconds"], TEN_MINUTES_S,
                     f"{{}} s, with {number(ours['checked'])} entries read back "
                     f"and {number(ours['unchecked'])} more sent"),
            at_least(ours["loaded_percent"], 95, "appending {}% of the time"),
            at_least(ours["late_per_s"] / ours["early_per_s"], 0.5,
                     f"{number(ours['late_per_s'])}/s at the end, {{}}× the earlier rate"),
            at_most(ours["elections"], 0, "{} elections"),
            at_most(ours["private_growth_kib"], MOST_PRIVATE_GROWTH_KIB,
                    "private memory grew {} KiB"),
            at_most(ours["resident_growth_kib"], MOST_RESIDENT_GROWTH_KIB, "resident {} KiB")]


TARGETS: dict[str, Callable[[Find], list[Claim]]] = {
    "shm, one outstanding": shm_single,
    "shm, pipelined": shm_pipelined,
    "shm, 64 KiB": large,
    "verbs, one outstanding": verbs_single,
    "verbs, leader's work": verbs_work,
    "ofi/tcp": lambda find: versus(find, "Baton ofi/tcp", "libraft", 1.5, 2.5),
    "durability = disk": lambda find: versus(find, "Baton disk", "libraft disk", 1, 2),
    "Redis port": redis_port,
    "killed leader": killed,
    "frozen leader": frozen,
    "idle member": lambda find: [at_most(find(SHM, "idle")["busiest_percent"], 2, "{}% of a core")],
    "ten minutes saturated": saturated,
}


class Missing(Exception):
    pass


def judge(target: str, rows: list[Row]) -> Row:
    """A ratio holds only for one state of the machine, so a verdict says if it mixes runs."""
    runs = set()
    changed: set[str] = set()

    def find(system: str, case: str) -> Row:
        for row in rows:
            if (row["system"], row["case"]) == (system, case):
                runs.add(row["run"])
                changed.update(row.get("changed", {}))
                return row
        raise Missing(f"no figure for {system}, {case}")

    try:
        claims = TARGETS[target](find)
    except Missing as missing:
        return {"target": target, "verdict": "not run", "text": str(missing)}
    texts = [claim.text if claim.holds else f"{claim.text} MISSED" for claim in claims]
    if changed:
        texts.append(f"not with the default {', '.join(sorted(changed))}")
    return {"target": target, "verdict": "met" if all(c.holds for c in claims) else "MISSED",
            "text": "; ".join(texts) + (" (from different runs)" if len(runs) > 1 else "")}
