"""etcd's API on Baton and on etcd, with their defaults, through etcd's own Go client."""

import contextlib
import random
from statistics import median
from typing import Callable, ContextManager

import trios
from rig import Rig, Row, Settings, drive, middle_of
from servers import THREE
from trios import Trio

BATON = "Baton etcd API"
ETCD = "untuned etcd"

CALLERS = 128
CROWD = {"count": 10_000, "clients": 100, "ttl": 10, "rate": 100}

# etcd holds a put that it has passed to a dead leader for 7 s. A caller that gives up sooner sees
# the new leader this late at most.
PUT_TIMEOUT = "50ms"

# Whether the client has only the leader's endpoint, and its settings.
PUTS: dict[str, tuple[bool, Settings]] = {
    "one caller": (False, {}),
    "one caller, at the leader": (True, {}),
    f"{CALLERS} callers": (False, {"callers": CALLERS}),
    f"{CALLERS} callers, at the leader": (True, {"callers": CALLERS}),
    f"{CALLERS} callers, a client each": (False, {"callers": CALLERS, "clients": CALLERS}),
}


def systems(rig: Rig) -> dict[str, Callable[[], ContextManager[Trio]]]:
    return {BATON: lambda: trios.of_baton(rig.disk, **rig.settings),
            ETCD: lambda: trios.of_etcd(rig.disk)}


def client(trio: Trio, do: str, at_leader: bool = False, **settings: object) -> Row:
    endpoints = [trio.endpoints()[trio.leader()]] if at_leader else trio.endpoints()
    return drive("go_client", do=do, endpoints=",".join(endpoints),
                 servers=",".join(str(trio.pid(index)) for index in THREE), **settings)


def in_turns(rig: Rig, measure: Callable[[Trio], Row]) -> dict[str, list[Row]]:
    """Each system's rounds. Each is on a new cluster, and no other runs meanwhile."""
    rounds: dict[str, list[Row]] = {}
    for _ in range(rig.rounds):
        for system, start in systems(rig).items():
            with start() as trio:
                rounds.setdefault(system, []).append(measure(trio))
    return rounds


def medians(rounds: list[Row]) -> Row:
    return {figure: median(row[figure] for row in rounds) for figure in rounds[0]}


def puts(rig: Rig) -> None:
    def every_case(trio: Trio) -> Row:
        return {case: client(trio, "puts", at_leader, seconds=2.5 * rig.seconds, **settings)
                for case, (at_leader, settings) in PUTS.items()}

    for system, rounds in in_turns(rig, every_case).items():
        for case, (_, settings) in PUTS.items():
            rows = [each[case] for each in rounds]
            middle = middle_of(rows, "per_s" if settings else "p50_us")
            rig.note(system, case, {**middle, "settings": settings})
            rig.note(system, f"CPU per put, {case}", medians(
                [{key: row[key] for key in ("cpu_us", "client_cpu_us")} for row in rows]))


def kill_leader(trio: Trio, after_s: float) -> Row:
    leader = trio.leader()
    row = client(trio, "failover", victim=trio.pid(leader), seconds=after_s, timeout=PUT_TIMEOUT)
    trio.reap(leader)
    trio.start(leader)
    trio.leader()
    return row


def failover(rig: Rig) -> None:
    """The kill comes at any point of etcd's heartbeat, which takes 0.1 s."""
    chance = random.Random(1)
    with contextlib.ExitStack() as stack:
        running = {system: stack.enter_context(start()) for system, start in systems(rig).items()}
        turns = [[kill_leader(trio, rig.seconds / 2 + chance.uniform(0, 0.1))
                  for trio in running.values()] for _ in range(4 * rig.rounds + 1)]
    for system, kills in zip(running, zip(*turns)):
        gaps = [kill["gap_us"] for kill in kills]
        rig.note(system, "kill", {
            "gap_p50_us": median(gaps), "gap_min_us": min(gaps), "gap_max_us": max(gaps),
            "faults": len(gaps), "failed_puts_p50": median(kill["failed"] for kill in kills)})


def watchers(rig: Rig) -> None:
    """By default for 10 s, in which every lease is renewed three times."""
    def crowd(trio: Trio) -> Row:
        return client(trio, "watchers", False, seconds=12.5 * rig.seconds, **CROWD)

    for system, rounds in in_turns(rig, crowd).items():
        rig.note(system, "watchers and leases", medians(rounds))
