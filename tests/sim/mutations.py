#!/usr/bin/python3
"""Shows that the simulator's checks can fail.

The source marks the points at which a rule can be broken, as MUTATED("name"). This switches them on
one at a time, and demands that the simulator finds a violation that has to do with each. Names
given as arguments pick some of the mutations.
"""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Iterator, NamedTuple

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ["common/base/error.c", "common/base/text.c", "common/base/thread.c",
           "common/wire/access.c", "common/wire/configuration.c", "common/wire/kv_encode.c",
           "common/wire/machine.c", "common/wire/record.c", "common/wire/users.c", "consensus/*.c",
           "election/*.c", "kv/*.c", "member/**/*.c", "session/*.c", "storage/*.c", "tests/sim/*.c"]
LEFT_OUT = ["storage/folder.c", "storage/logind.c", "tests/sim/conformance_test.c"]
COMPILE = [os.environ.get("CC", "cc"), "-std=c11", "-D_GNU_SOURCE", "-DBATON_MUTATIONS", "-O2",
           "-w", "-I.", "-Iinclude"]
MAX_SEEDS = 3000
MAX_PASSED_OVER = 10


class Mutation(NamedTuple):
    symptom: str  # a pattern for the violations that have to do with it
    scenario: str = ""  # where chance would take long
    points: str = ""  # unless it is the one with the mutation's own name


LOSS = "no acknowledged entry lost|committed prefixes differ|no majority of its voters holds"
TABLE = "not what its log adds up to"
REACHABLE = "though a recovery could reach it"
NEEDED = "what a machine needs"
OTHER_STORE = "histories are linearizable|key store (is not|does not catch up)|a watch "
EARLY = "lease has ended early"
STALE_LOG = "committed prefixes differ|not a prefix|no leader wrote there|not in its log"

MUTATIONS = {
    "vote-before-revoke": Mutation("one writer per ring"),
    "recovering-member-votes": Mutation(LOSS, "poor-log-stands"),
    "failed-adapter-leaves-sound": Mutation(LOSS, "adapter-fails"),
    "restart-forgets-failed-adapter": Mutation(LOSS, "adapter-fails-then-kill"),
    "restart-ignores-open-grant": Mutation(LOSS, "adapter-fails-then-kill"),
    "failed-adapter-leaves-leftovers": Mutation(STALE_LOG, "adapter-leaves-hole"),
    "commit-by-older-epoch": Mutation("older epoch's record"),
    "forgotten-promise": Mutation("forgotten a promise"),
    "no-chain-in-checksum": Mutation("no leader wrote there", "stray-record"),
    "stale-tail-at-grant": Mutation("beyond the tail"),
    "sequel-ignores-condition": Mutation("against its condition"),
    "cut-misses-disk": Mutation(STALE_LOG),
    "copy-in-flight-survives-cut": Mutation("stored point is not in its log"),
    "read-without-quorum": Mutation("reads are linearizable", "deposed-read"),
    "source-overwritten-in-flight": Mutation("source of a write"),
    "blank-member-is-sound": Mutation(LOSS),
    "unsynced-counts-on-disk": Mutation(LOSS),
    "producers-survive-cut": Mutation(TABLE),
    "forgotten-producer-is-new": Mutation("committed twice"),
    "forgotten-opaque-producer-is-new": Mutation("committed twice"),
    "hog-forgets-without-trace": Mutation("committed twice"),
    "forgotten-id-is-new": Mutation("committed twice"),
    "returning-producer-lost-nothing": Mutation("committed twice"),
    "since-outlives-recovery": Mutation("committed twice", "indexes-used-again"),
    "partial-table-knows-all": Mutation("committed twice", "table-away"),
    "uncommitted-entries-settle": Mutation("forgotten producers", "journal-cut"),
    "fetched-table-skips-journal": Mutation(TABLE),
    "opaque-append-overtakes": Mutation("has overtaken", "opaque-order"),
    "table-given-up-too-soon": Mutation("all have forgotten producers", "table-away"),
    "full-disk-drops-table": Mutation("forgotten producers", "full-disk-producers"),
    "table-never-fetched": Mutation("tables of producers stay different"),
    "restart-forgets-producers": Mutation(TABLE),
    "trim-before-saving-producers": Mutation("forgotten producers", "killed-trimming"),
    "any-sequence-is-next": Mutation("overtook|out of order"),
    "restart-disowns-saved-producers": Mutation("forgotten producers", "killed-saving-producers"),
    "change-before-epoch-start": Mutation(LOSS, "two-leaders"),
    "two-changes-in-doubt": Mutation(
        "for committed that is not", points="changes-overlap change-commits-unsynced"),
    "learner-counted": Mutation("no majority of its voters holds"),
    "change-survives-cut": Mutation("another list of members|for committed that is not"),
    "checkpoint-without-list": Mutation("not saved the list", "checkpoint-skips-change"),
    "blank-ignores-unknown-members": Mutation("no longer blank", "wiped-in-doubt"),
    "blank-skips-sightings": Mutation("no longer blank", "wiped-gets-only-beats"),
    "leader-waits-for-blank-majority": Mutation("no progress", "most-wiped-in-doubt"),
    "leader-waits-for-better-log": Mutation("no progress", "better-log-returns-late"),
    "blank-trusts-an-old-list": Mutation("no longer blank", "wiped-meets-removed"),
    "recovery-judged-by-own-list": Mutation("healed cluster does not append", "recovery-in-doubt"),
    "removed-member-never-leads": Mutation("removed member has the best log", "removed-best-log"),
    "learner-never-leads": Mutation("learner has the best log", "learner-best-log"),
    "laggard-counted-for-removal": Mutation("under which it cannot commit", "laggard-needed"),
    "last-voter-unsynced": Mutation(
        "healed cluster does not append", "last-voter-loses-power",
        points="change-commits-unsynced"),
    "removal-unsynced": Mutation(
        "majority of the new list cannot recover", "removal-then-blackout",
        points="change-commits-unsynced"),
    "recovery-by-bare-majority": Mutation(REACHABLE, "poor-log-stands"),
    "notice-has-rank": Mutation(
        REACHABLE + "|recovery that has not committed", "recovery-cut-short"),
    "epoch-follows-notice": Mutation("recovery that has not committed"),
    "recovery-confirmed-unsynced": Mutation("no majority has synced"),
    "entries-before-recovery-commits": Mutation("recovery (that has not|has) committed"),
    # With the second point too, or the commit that it knows of would protect the member.
    "uncommitted-recovery-cuts": Mutation(
        REACHABLE + "|takes its log for forked", "better-log-returns",
        points="uncommitted-recovery-cuts power-loss-forgets-commit"),
    "set-aside-while-sound": Mutation("is still sound", "left-out"),
    "undone-recovery-leaves-sound": Mutation("is still sound", "recovery-undone"),
    "commit-rests-on-notice": Mutation("rests on the notice"),
    "power-loss-forgets-commit": Mutation("given up what it knew", "put-back-unseen"),
    "end-is-deleted": Mutation("not set aside just", "left-out"),
    "whole-log-set-aside": Mutation("not set aside just", "left-out"),
    "stale-recovery-counts": Mutation("given way|no recovery explains", "removed-recover"),
    "vote-ignores-commits": Mutation("given way", "removed-recover"),
    "list-from-stale-recovery": Mutation("given way|no recovery explains", "removed-count-on"),
    "list-from-another-cluster": Mutation("for committed that is not|stops as removed"),
    "list-from-peer-without-id": Mutation("for committed that is not|stops as removed"),
    "fork-is-served": Mutation("goes on serving", "put-back-unseen"),
    "fork-is-overwritten": Mutation("given up what it knew", "put-back-unseen"),
    "peers-forget-runs": Mutation("it is not blank|" + LOSS, "put-back-peer"),
    "runs-have-no-ids": Mutation("it is not blank|" + LOSS, "put-back-peer"),
    "ring-forgets-runs": Mutation("it is not blank|" + LOSS, "put-back-ring"),
    "damage-is-a-tear": Mutation(LOSS, "last-write-damaged"),
    "vote-in-doubt-counts": Mutation(LOSS, "last-write-damaged"),
    "any-cut-ends-scrub": Mutation("is not mended", "damaged-and-cut"),
    "replay-forgets-damage": Mutation("is not mended", "replay-meets-damage"),
    "old-refusals-count": Mutation("that a peer has", "good-copy-comes-late"),
    "order-accepts-any-damage": Mutation("no recovery explains", "recovery-accepts-damage"),
    "bad-once-is-bad": Mutation("no recovery explains", "bad-for-a-moment"),
    "no-reserve": Mutation("more than it can save", "full-stop"),
    "ring-counts-without-reserve": Mutation("more than it can save", "full-stop"),
    "level-raised-by-majority": Mutation("feature level"),
    "restart-forgets-level": Mutation("forgotten the feature level"),
    "old-release-opens-log": Mutation("feature level that it does not know"),
    # The session engine. The fourth is a rule of the library's alone, and the fifth of a port's.
    "lost-link-leaves-no-doubt": Mutation("reported as not appended|committed twice"),
    "doubtful-append-is-redated": Mutation("committed twice"),
    "unanswered-not-counted": Mutation("overtook|out of order"),
    "failure-spares-those-behind": Mutation("behind one that failed"),
    "timeout-in-flight-leaves-no-doubt": Mutation("reported as not appended"),
    # The member, on a detour.
    "broken-detour-leaves-no-doubt": Mutation("reported as not appended|committed twice", "detour"),

    # Machines and their snapshots.
    "trim-ignores-machines": Mutation(NEEDED),
    "unsynced-snapshot-frees-log": Mutation(NEEDED),
    "registry-survives-cut": Mutation("another registry|not whole|" + NEEDED, "deposed-renewal"),
    "follower-stays-stranded": Mutation(NEEDED, "snapshot-left-out"),
    "first-recovery-leaves-stranded": Mutation(NEEDED, "spared-follower"),
    "recovery-spares-nobody": Mutation("could do without it", "spared-follower"),
    "recovery-waits-for-the-spared": Mutation("does not recover", "needed-follower"),
    "recovery-counts-on-refusers": Mutation("does not recover", "helpless-follower"),
    "lost-registry-counts-as-empty": Mutation("without a word", "no-registry"),
    "snapshot-of-lost-entries": Mutation("entries that the log has lost", "restored"),
    "snapshot-not-frozen": Mutation(OTHER_STORE),
    "snapshot-forgets-producers": Mutation(OTHER_STORE),
    "restore-skips-commands": Mutation(OTHER_STORE),
    "store-survives-recovery": Mutation(OTHER_STORE, "snapshot-left-out"),
    "torn-command-goes-on": Mutation(OTHER_STORE + "|takes no commands", "torn-command"),
    "full-disk-keeps-dropped-machine": Mutation("from being dropped", "dead-machine"),
    "partial-log-is-recovered": Mutation(NEEDED, "partial-source"),
    "skipping-ahead-trims": Mutation("nobody has trimmed", "carried"),
    "lacking-entries-count-as-trimmed": Mutation(NEEDED + "|nobody has trimmed", "carried-full"),
    "carried-entries-called-trimmed": Mutation("nobody has trimmed", "carried"),
    "trimmed-before-registry-commits": Mutation("nobody has trimmed", "carried-leader"),
    "carrying-feeds-itself": Mutation("LEDGER_RECORDS|catches up"),
    "carrying-forgets-eras": Mutation("another era", "three-eras"),

    # Users.
    "outdated-users-are-shown": Mutation("outdated users", "users-outdated"),
    "late-user-change-counts": Mutation("removed user back", "users-repeated"),

    # Keys, leases and locks.
    "command-applied-twice": Mutation("exactly once: a command"),
    "forgotten-command-is-new": Mutation("exactly once: a command"),
    "command-order-ignored": Mutation("a command overtook"),
    "lookup-is-stale": Mutation("read of keys missed"),
    "lookup-without-registry": Mutation("read of keys missed"),
    "watch-skips-event": Mutation("watch skipped"),
    "watch-repeats-event": Mutation("watch repeated"),
    "jump-seems-long-ago": Mutation("longer ago than it is", "restored"),
    "lease-ends-early": Mutation(EARLY),
    "lease-timed-from-step": Mutation(EARLY, "slow-steps"),
    "renewal-ignores-mark": Mutation(EARLY),
    "renewal-unconfirmed": Mutation(EARLY, "deposed-renewal"),
    "expiry-ignores-stamp": Mutation(EARLY, "slow-renewals"),
    "failover-renews-leases": Mutation("keep a lease alive", "leaders-die"),
    "no-revision-jump": Mutation("tokens only rise", "restored"),
    "void-token-holds": Mutation("old holder|another holder", "restored"),
    "fence-ignores-uncommitted": Mutation("old holder", "slow-renewals"),
}

# For those that chance is slow to catch. Each is only tried first, so a stale one just costs time.
LIKELY_SEEDS = {"carrying-feeds-itself": 723, "cut-misses-disk": 373, "forgotten-id-is-new": 256,
                "full-disk-drops-table": 300, "hog-forgets-without-trace": 415,
                "restart-forgets-level": 568}


def points_of(name: str) -> list[str]:
    return MUTATIONS[name].points.split() or [name]


def check_points(sources: list[Path]) -> None:
    """A point that no mutation uses would never be tried, and a missing one breaks nothing."""
    folders = {source.parent for source in sources}
    marked = {point for folder in folders for path in folder.rglob("*.[ch]")
              for point in re.findall(r'MUTATED\("([^"]+)"\)', path.read_text())}
    odd = marked ^ {point for name in MUTATIONS for point in points_of(name)}
    if odd:
        sys.exit(f"these points are only in the source, or only here: {', '.join(sorted(odd))}")


def build(sources: list[Path], scratch: Path, pool: ThreadPoolExecutor) -> Path:
    def compile_one(source: Path) -> Path:
        name = source.relative_to(ROOT)
        target = scratch / "-".join(name.with_suffix(".o").parts)
        subprocess.run([*COMPILE, "-c", name, "-o", target], cwd=ROOT, check=True)
        return target

    subprocess.run([*COMPILE, *pool.map(compile_one, sources), "-o", scratch / "sim"], check=True)
    return scratch / "sim"


def simulate(sim: Path, name: str, first: int, count: int, on: bool) -> re.Match[str] | None:
    """The first violation in those seeds."""
    scenario = ["-s", MUTATIONS[name].scenario] if MUTATIONS[name].scenario else []
    chosen = "".join(f"[{point}]" for point in points_of(name) if on)
    run = subprocess.run([sim, *scenario, str(first), str(count)], capture_output=True, text=True,
                         env={**os.environ, "BATON_MUTATIONS": chosen})
    output = run.stdout.replace("an invariant failed", f"an invariant failed: {run.stderr.strip()}")
    return re.search(r"^VIOLATION in seed (\d+): .*", output, re.MULTILINE)


def violations(sim: Path, name: str) -> Iterator[re.Match[str]]:
    if name in LIKELY_SEEDS and (found := simulate(sim, name, LIKELY_SEEDS[name], 1, on=True)):
        yield found
    seed = 0
    while found := simulate(sim, name, seed + 1, MAX_SEEDS - seed, on=True):
        yield found
        seed = int(found[1])


def is_caught(sim: Path, name: str) -> bool:
    passed_over: list[str] = []
    for found in islice(violations(sim, name), MAX_PASSED_OVER):
        seed = int(found[1])
        if re.search(MUTATIONS[name].symptom, found[0]):
            if simulate(sim, name, seed, 1, on=False):
                sys.exit(f"{name}: seed {seed} fails without the mutation too")
            print(f"{name}: {found[0]}", flush=True)
            return True
        passed_over.append(found[0])
    print(f"{name}: NOT CAUGHT", *passed_over, sep="\n  passed over: ", flush=True)
    return False


def main() -> int:
    names = sys.argv[1:] or list(MUTATIONS)
    unknown = [name for name in names if name not in MUTATIONS]
    if unknown:
        sys.exit(f"no mutation is called {unknown[0]}; there are: {', '.join(MUTATIONS)}")
    sources = [source for pattern in SOURCES for source in sorted(ROOT.glob(pattern))
               if str(source.relative_to(ROOT)) not in LEFT_OUT]
    check_points(sources)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        sim = build(sources, Path(scratch), pool)
        caught = list(pool.map(lambda name: is_caught(sim, name), names))
    print(f"mutations: {sum(caught)} passed, {len(caught) - sum(caught)} failed")
    return 0 if all(caught) else 1


if __name__ == "__main__":
    sys.exit(main())
