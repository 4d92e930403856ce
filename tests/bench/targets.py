"""The targets, each judged from the rows that it names."""

from statistics import median
from typing import Callable, NamedTuple

from rig import Row

SHM = "Baton shm"
SAME_API = ("Baton etcd API", "untuned etcd")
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
    paired = find(SHM, "beside a bare round trip, median")
    return [at_most(paired["ratio"], 2.5, f"p50 {number(paired['p50_us'])} µs is {{}}× the bare "
                    f"round trip's {number(paired['bare_p50_us'])} µs"),
            at_most(median(find(SHM, "single")["p99_over_p50"]), 3, "p99 is {}× p50")]


def versus(find: Find, ours: str, theirs: str, latency: float, rate: float) -> list[Claim]:
    return [quicker(find(ours, "single"), find(theirs, "single"), latency),
            faster(find(ours, "pipelined"), find(theirs, "pipelined"), rate)]


def verbs_single(find: Find) -> list[Claim]:
    ours, bare = find("Baton verbs", "single"), find("bare", "verbs, two writes for a client")
    return [at_most(ours["p50_us"] / bare["p50_us"], 1.25,
                    f"{'emulated ' if ours['emulated'] else ''}p50 {number(ours['p50_us'])} µs is "
                    f"{{}}× the bare loop's {number(bare['p50_us'])} µs")]


def verbs_work(find: Find) -> list[Claim]:
    rows = [find("Baton verbs", f"work requests, {case}") for case in ("single", "pipelined")]
    return [at_most(max(row["record_writes_per_batch"] for row in rows), MOST_WRITES_PER_BATCH,
                    "{} requests per follower per batch, beside "
                    f"{number(rows[0]['slot_writes_per_batch'])} timed writes of the commit slot"),
            at_least(rows[1]["entries_per_batch"], 8, "{} entries a batch when pipelined"),
            at_most(find("Baton verbs", "instructions")["instructions"], 1500, "{} instructions")]


def large(find: Find) -> list[Claim]:
    """Baton has every core, so the bare loop may have two as well."""
    bare = (find("bare", case) for case in ("64 KiB copies", "64 KiB copies, two threads"))
    return [faster(find(SHM, "64 KiB"), max(bare, key=lambda row: float(row["per_s"])), 0.5)]


def redis_port(find: Find) -> list[Claim]:
    """First by redis-benchmark, and then by the driver that Redis itself gets."""
    return [faster(find("Baton Redis port", case), find("Redis with WAIT", "pipelined"), 1)
            for case in ("redis-benchmark", "pipelined")]


def encrypted(find: Find) -> list[Claim]:
    rows = (find(system, case) for system in (SHM, "Baton disk")
            for case in ("Redis over TLS", "libbaton over TCP"))
    return [at_most(row["ratio"], 1.15, f"{row['system']}, {row['case']}: p50 "
                    f"{number(row['p50_us'])} µs is {{}}× a plain Redis client's "
                    f"{number(row['plain_p50_us'])} µs") for row in rows]


def killed(find: Find, case: str, death: str, factor: float) -> list[Claim]:
    ours = find(SHM, case)["gap_p50_us"]
    bare = find("bare", f"death of a {death} process")["p50_us"]
    return [at_most(ours / bare, factor, f"p50 {number(ours)} µs is {{}}× the bare "
                    f"{number(bare)} µs to learn of a death")]


def beside_handles(find: Find) -> list[Claim]:
    none, usual, many = (find(SHM, f"single by idle handles/{n}") for n in (0, 100, 1000))
    return [at_most(many["p50_us"] / none["p50_us"], 1.2, "p50 is {}× that with none"),
            at_most(many["resident_kib"] / usual["resident_kib"], 10, "{}× the memory for 100")]


def beside_readers(find: Find) -> list[Claim]:
    none, usual, many = (find(SHM, f"single by readers/{n}") for n in (0, 100, 1000))
    return [at_least(100 * usual["per_s"] / none["per_s"], 20,
                     f"{number(usual['per_s'])}/s is {{}}% of the rate with none"),
            at_most(usual["per_s"] / many["per_s"], 10, "1,000 make an entry take {}× as long"),
            at_most(many["resident_kib"] / usual["resident_kib"], 10, "and {}× the memory")]


def on_a_follower(find: Find) -> list[Claim]:
    claims = []
    for suffix in ("", ", heartbeat 50 ms"):
        near, far = (find(SHM, f"reader on the {place}{suffix}")["delay_p50_us"]
                     for place in ("leader", "follower"))
        claims.append(at_most(far / near, 1.5,
                              f"{number(far)} µs is {{}}× the leader's {number(near)} µs{suffix}"))
    return claims


def paused(find: Find) -> list[Claim]:
    ours = find(SHM, "paused follower")
    return [at_most(ours["ready_s"], 5, "ready for good after {} s"),
            at_most(ours["lapses"], 0, "{} lapses")]


def from_the_start(find: Find) -> list[Claim]:
    return [at_least(find(SHM, f"reader from index 1, {case}")["read_over_written"], 2,
                     f"{{}}× the writer's rate, {case}")
            for case in ("single", "pipelined", "pipelined, tenfold log")]


def idle_on_ofi(find: Find) -> list[Claim]:
    rows = ((find("Baton ofi/tcp", f"idle, {size} members"), size, bound)
            for size, bound in ((3, 1), (15, 2)))
    return [at_most(row["mean_percent"], bound, f"of {size}, a mean of {{}}% of a core, and "
                    f"{number(row['busiest_percent'])}% at most") for row, size, bound in rows]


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
            at_most(ours["unready"], 0, f"{{}} members not ready in {ours['looks']} looks"),
            at_most(ours["private_growth_kib"], MOST_PRIVATE_GROWTH_KIB,
                    "private memory grew {} KiB"),
            at_most(ours["resident_growth_kib"], MOST_RESIDENT_GROWTH_KIB, "resident {} KiB")]


def puts(find: Find, shape: str) -> list[Claim]:
    single, pipelined = (f"{case}, {shape} bytes" for case in ("put", "pipelined puts"))
    return [quicker(find(SHM, single), find("etcd", single), 50),
            faster(find(SHM, pipelined), find("etcd", pipelined), 6)]


def lock_handover(find: Find) -> list[Claim]:
    ours, theirs = (find(system, "killed lock holder") for system in (SHM, "etcd"))
    bound = max(1000, theirs["handover_p50_us"] / 1000)
    return [at_most(ours["handover_p50_us"], bound,
                    f"p50 {{}} µs, and etcd's {number(theirs['handover_p50_us'])} µs")]


def beside_a_snapshot(find: Find, whose: str) -> Claim:
    quiet, saving = (find(SHM, f"beside {whose}, {case}")["p99_us"] for case in ("quiet", "saving"))
    return at_most(saving / quiet, 2, f"p99 {number(saving)} µs is {{}}× the {number(quiet)} µs "
                   "without a snapshot")


def large_machine(find: Find) -> list[Claim]:
    first, last = (find(SHM, f"machine's {case} restart") for case in ("first", "last"))
    return [beside_a_snapshot(find, "a machine"),
            at_most(last["took_s"] / first["took_s"], 1.5,
                    f"a restart takes {number(last['took_s'])} s, {{}}× as long as with "
                    f"{first['log_mib'] / last['log_mib']:.0%} of the log")]


def overwritten(find: Find) -> list[Claim]:
    """Bounded: the second half of the run peaks hardly above the first."""
    return [at_most(row[f"late_{figure}_mib"] / row[f"early_{figure}_mib"], 1.25,
                    f"{figure} {number(row[f'late_{figure}_mib'])} MiB, {{}}× the first half's")
            for row in (find(SHM, f"overwrites, {case} entries") for case in ("no", "with"))
            for figure in ("disk", "private")]


def below_etcd(find: Find, case: str, figure: str, unit: str, factor: float) -> Claim:
    ours, theirs = (find(system, case)[figure] for system in SAME_API)
    return at_least(theirs / ours, factor,
                    f"{number(ours)}{unit} is {{}}× below etcd's {number(theirs)}{unit}")


def api_puts(find: Find) -> list[Claim]:
    ours, theirs = (find(system, "128 callers") for system in SAME_API)
    return [below_etcd(find, "one caller", "p50_us", " µs", 1.5), faster(ours, theirs, 1.5)]


TARGETS: dict[str, Callable[[Find], list[Claim]]] = {
    "shm, one outstanding": shm_single,
    "shm, pipelined": lambda find: [
        faster(find(SHM, "pipelined"), find("libraft", "pipelined"), 12)],
    "shm, pipelined, growing log": lambda find: [
        faster(find(f"{SHM}, growing log", "pipelined"), find("libraft", "pipelined"), 8)],
    "shm, 64 KiB": large,
    "verbs, one outstanding": verbs_single,
    "verbs, leader's work": verbs_work,
    "ofi/tcp": lambda find: versus(find, "Baton ofi/tcp", "libraft", 3, 2.5),
    "durability = disk": lambda find: versus(find, "Baton disk", "libraft disk", 1.3, 4),
    "Redis port": redis_port,
    "encrypted clients": encrypted,
    "killed leader, light load": lambda find: killed(find, "kill, light load", "sleeping", 4),
    "killed leader, full load": lambda find: killed(find, "kill", "spinning", 8),
    "frozen leader": frozen,
    "idle member": lambda find: [at_most(find(SHM, "idle")["busiest_percent"], 2, "{}% of a core")],
    "idle members on ofi": idle_on_ofi,
    "1,000 idle handles": beside_handles,
    "100 readers": beside_readers,
    "reader on a follower": on_a_follower,
    "reader from index 1": from_the_start,
    "paused follower": paused,
    "ten minutes saturated": saturated,
    "puts, small store": lambda find: puts(find, "100,000 keys of 8 + 64"),
    "puts, large store": lambda find: puts(find, "1,000,000 keys of 32 + 256"),
    "killed lock holder": lock_handover,
    "memory for keys": lambda find: [at_most(
        find(SHM, "memory, 1,000,000 keys of 32 + 256 bytes")["filled_ratio"], 1.6,
        "{}× their bytes")],
    "key store's snapshot": lambda find: [beside_a_snapshot(find, "the key store")],
    "machine of 1 GiB": large_machine,
    "100 million overwrites": overwritten,
    "etcd's API, killed leader": lambda find: [below_etcd(find, "kill", "gap_p50_us", " µs", 100)],
    "etcd's API, CPU per put": lambda find: [
        below_etcd(find, "CPU per put, 128 callers", "cpu_us", " µs", 5)],
    "etcd's API, puts": api_puts,
    "etcd's API, watchers and leases": lambda find: [
        below_etcd(find, "watchers and leases", "memory_mib", " MiB", 1),
        below_etcd(find, "watchers and leases", "cpu_percent", "% of a core", 1)],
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
