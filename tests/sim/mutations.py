#!/usr/bin/python3
"""Shows that the simulator's checks can fail.

Breaks one rule at a time in a scratch copy of the source, and demands that the simulator finds a
violation. Names given as arguments pick some of the mutations.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = ["common", "consensus", "daemon/node", "election", "fabric", "storage", "tests/sim"]
SOURCES = ["common/error.c", "common/text.c", "consensus/*.c", "daemon/node/*.c", "election/*.c",
           "storage/*.c", "tests/sim/*.c"]
COMPILE = [os.environ.get("CC", "cc"), "-std=c11", "-D_GNU_SOURCE", "-O2", "-w", "-I."]
MAX_SEEDS = 50000


class Edit(NamedTuple):
    path: str
    old: str
    new: str


MUTATIONS = {
    "vote-before-revoke": [
        Edit("consensus/vote.c",
             '        replica_withdraw(replica, "another member is campaigning");',
             '        replica->role == ROLE_FOLLOWER ? (void)replica_follow(replica)'
             ' : replica_withdraw(replica, "");'),
        Edit("consensus/vote.c",
             '        NOTE(replica, "voted for member',
             '        follow_revoke(replica), NOTE(replica, "voted for member'),
    ],
    "recovering-member-votes": [
        Edit("consensus/vote.c",
             "    if (replica->standing != STANDING_SOUND)\n",
             "    if (replica->standing == STANDING_BLANK)\n"),
        Edit("election/election.c",
             "voter->standing == STANDING_SOUND", "voter->standing != STANDING_BLANK"),
    ],
    "commit-by-older-epoch": [
        Edit("consensus/commit.c",
             "    if (held <= replica->epoch_start.position ||",
             "    if (held < replica->epoch_start.position ||"),
    ],
    "forgotten-promise": [
        Edit("daemon/node/boot.c",
             "state.clean ? state.promise : state.ceiling", "state.promise"),
    ],
    "no-chain-in-checksum": [
        Edit("consensus/record.c", "checksum_of_parts(covered, at.chain)",
             "checksum_of_parts(covered, 0)"),
        Edit("consensus/record.c", "covered.length[0], at.chain)", "covered.length[0], 0)"),
    ],
    "stale-tail-at-grant": [
        Edit("consensus/follow.c", "    log_wipe_beyond_tail(log);\n",
             "    ring_zero(&log->ring, log->tail.position,"
             " min_u64(8, log_window_end(log) - log->tail.position));\n"),
    ],
    "cut-misses-disk": [
        Edit("storage/drop.c",
             "    return change_end(store, cut_files(store, to));",
             "    if (to.position < store->newest.start.position)\n"
             "        return change_end(store, cut_files(store, to));\n"
             "    store->tail = store->promised = to;\n"
             "    store->mark = to.position < store->mark.position ? to : store->mark;\n"
             "    return STORE_OK;"),
    ],
    "copy-in-flight-survives-cut": [
        Edit("consensus/log.c",
             "    history_cut(&log->history, to.position);\n",
             "    history_cut(&log->history, to.position);\n    log->cuts--;\n"),
    ],
    "read-without-quorum": [
        Edit("consensus/commit.c", "is_majority(confirmed, replica->members)", "true"),
    ],
    "source-overwritten-in-flight": [
        Edit("consensus/replicate.c",
             "    drop_overtaken_followers(replica, log->tail.position + size);\n", ""),
    ],
    "blank-member-is-sound": [
        Edit("election/election.c", "            return STANDING_RECOVERING;",
             "            return STANDING_SOUND;"),
    ],
    "unsynced-counts-on-disk": [
        Edit("consensus/commit.c", "majority_position(replica, replica->durable)",
             "majority_position(replica, false)"),
    ],
    "producers-survive-cut": [
        Edit("consensus/log.c", "    producers_cut(&log->producers, to.index);\n", ""),
    ],
    "forgotten-producer-is-new": [
        Edit("consensus/producers.c", "claim->since >= producers->horizon", "true"),
    ],
    "restart-forgets-producers": [
        Edit("daemon/node/replay.c", "if (record_has_entries(record))", "if (false)"),
    ],
    "trim-before-saving-producers": [
        Edit("daemon/node/disk.c", "copy->trim_last = trimmed;", ""),
    ],
    "any-sequence-is-next": [
        Edit("consensus/producers.c", "claim->sequence - 1 == last", "true"),
    ],
}


# Where the rarest were last caught. Any change to the simulator moves them, which only costs a
# search from the first seed; put in what that finds.
LIKELY_SEEDS = {
    "commit-by-older-epoch": 16091,
    "read-without-quorum": 5877,
    "source-overwritten-in-flight": 4077,
    "stale-tail-at-grant": 1462,
}


def build_simulator(tree: Path, sources: list[Path]) -> None:
    for source in sources:
        subprocess.run([*COMPILE, "-c", source, "-o", source.with_suffix(".o")], cwd=tree,
                       check=True)
    subprocess.run([*COMPILE, *tree.rglob("*.o"), "-o", "sim"], cwd=tree, check=True)


def make_base(tree: Path) -> None:
    for folder in FOLDERS:
        (tree / folder).mkdir(parents=True, exist_ok=True)
        for source in (ROOT / folder).glob("*.[ch]"):
            shutil.copy(source, tree / folder)
    (tree / "tests/sim/conformance_test.c").unlink()
    build_simulator(tree, [source for pattern in SOURCES for source in tree.glob(pattern)])


def apply(tree: Path, edit: Edit) -> Path:
    path = tree / edit.path
    text = path.read_text()
    if text.count(edit.old) != 1:
        sys.exit(f"{edit.path} no longer has this exactly once, so update the mutation:\n"
                 f"{edit.old}")
    path.write_text(text.replace(edit.old, edit.new))
    return path


def find_unsafety(tree: Path, seed: int, last: int) -> str:
    """The first violation of safety. A mere lack of progress is passed over."""
    while seed <= last:
        run = subprocess.run(["./sim", str(seed), str(last + 1 - seed)], cwd=tree,
                             capture_output=True, text=True)
        found = re.search(r"^VIOLATION in seed (\d+): .*", run.stdout, re.MULTILINE)
        if found is None or "no progress" not in found[0]:
            return found[0] if found else ""
        seed = int(found[1]) + 1
    return ""


def is_caught(base: Path, name: str) -> bool:
    tree = base.with_name(name)
    shutil.copytree(base, tree)
    build_simulator(tree, [apply(tree, edit) for edit in MUTATIONS[name]])
    likely = LIKELY_SEEDS.get(name, 1)
    violation = find_unsafety(tree, likely, likely) or find_unsafety(tree, 1, MAX_SEEDS)
    for seed in re.findall(r"^VIOLATION in seed (\d+)", violation):
        if find_unsafety(base, int(seed), int(seed)):
            sys.exit(f"{name}: seed {seed} fails without the mutation too")
    print(f"{name}: {violation or f'NOT CAUGHT in {MAX_SEEDS} seeds'}", flush=True)
    return bool(violation)


def main() -> int:
    names = sys.argv[1:] or list(MUTATIONS)
    unknown = [name for name in names if name not in MUTATIONS]
    if unknown:
        sys.exit(f"no mutation is called {unknown[0]}; there are: {', '.join(MUTATIONS)}")
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        base = Path(scratch) / "base"
        make_base(base)
        caught = list(pool.map(lambda name: is_caught(base, name), names))
    print(f"mutations: {sum(caught)} passed, {len(caught) - sum(caught)} failed")
    return 0 if all(caught) else 1


if __name__ == "__main__":
    sys.exit(main())
