#!/usr/bin/python3
"""Shows that the simulator's checks can fail.

Breaks one rule at a time in a scratch copy of the source, and demands that the simulator finds a
violation that has to do with it. Names given as arguments pick some of the mutations.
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
FOLDERS = ["common", "consensus", "member", "election", "fabric", "storage", "tests/sim"]
SOURCES = ["common/base/error.c", "common/wire/configuration.c", "common/base/text.c", "consensus/*.c",
           "member/*.c", "election/*.c", "storage/*.c", "tests/sim/*.c"]
COMPILE = [os.environ.get("CC", "cc"), "-std=c11", "-D_GNU_SOURCE", "-O2", "-w", "-I."]
MAX_SEEDS = 3000
MAX_PASSED_OVER = 10


class Edit(NamedTuple):
    path: str
    old: str
    new: str


class Mutation(NamedTuple):
    symptom: str  # a pattern for the violations that have to do with it
    edits: list[Edit]
    scenario: str = ""  # where chance would take long


LOSS = "no acknowledged entry lost|committed prefixes differ|no majority of its voters holds"
TABLE = "not what its log adds up to"
REACHABLE = "though a recovery could reach it"
STALE_LOG = "committed prefixes differ|not a prefix|no leader wrote there|not in its log"

MUTATIONS = {
    "vote-before-revoke": Mutation("one writer per ring", [
        Edit("consensus/vote.c",
             '        replica_withdraw(replica, "another member is campaigning");',
             '        replica->role == ROLE_FOLLOWER ? (void)replica_follow(replica)'
             ' : replica_withdraw(replica, "");'),
        Edit("consensus/vote.c",
             '        NOTE(replica, "voted for member',
             '        follow_revoke(replica), NOTE(replica, "voted for member'),
    ]),
    "recovering-member-votes": Mutation(LOSS, [
        Edit("consensus/vote.c",
             "replica->standing != STANDING_SOUND && !recovers",
             "replica->standing == STANDING_BLANK && !recovers"),
        Edit("election/election.c",
             "voter->standing == STANDING_SOUND", "voter->standing != STANDING_BLANK"),
    ]),
    "commit-by-older-epoch": Mutation("older epoch's record", [
        Edit("consensus/commit.c",
             "    if (held <= replica->epoch_start.position ||",
             "    if (held < replica->epoch_start.position ||"),
    ]),
    "forgotten-promise": Mutation("forgotten a promise", [
        Edit("member/boot.c",
             "state.clean ? state.promise : state.ceiling", "state.promise"),
    ]),
    "no-chain-in-checksum": Mutation("no leader wrote there|not a prefix", [
        Edit("common/wire/record.c", "checksum_of_parts(covered, at.chain)",
             "checksum_of_parts(covered, 0)"),
        Edit("common/wire/record.c", "covered.length[0], at.chain)", "covered.length[0], 0)"),
        Edit("common/wire/record.c", "size, at.chain, record", "size, 0, record"),
    ]),
    "stale-tail-at-grant": Mutation("beyond the tail", [
        Edit("consensus/follow.c", "    log_wipe_beyond_tail(log);\n",
             "    ring_zero(&log->ring, log->tail.position,"
             " min_u64(8, log_window_end(log) - log->tail.position));\n"),
    ]),
    "cut-misses-disk": Mutation(STALE_LOG, [
        Edit("storage/drop.c",
             "    return change_end(store, cut_files(store, to));",
             "    if (to.position < store->newest.start.position)\n"
             "        return change_end(store, cut_files(store, to));\n"
             "    store->tail = store->promised = to;\n"
             "    store->mark = to.position < store->mark.position ? to : store->mark;\n"
             "    return STORE_OK;"),
    ]),
    "copy-in-flight-survives-cut": Mutation("stored point is not in its log", [
        Edit("consensus/log.c", "    assert(stored.position >=", "    (void)(stored.position >="),
        Edit("consensus/log.c",
             "    history_cut(&log->history, to.position);\n",
             "    history_cut(&log->history, to.position);\n    log->cuts--;\n"),
    ]),
    "read-without-quorum": Mutation("reads are linearizable", [
        Edit("consensus/commit.c", "is_majority(confirmed, replica_voters(replica))", "true"),
    ], "deposed-read"),
    "source-overwritten-in-flight": Mutation("source of a write", [
        Edit("consensus/replicate.c",
             "    drop_overtaken_followers(replica, log->tail.position + size);\n", ""),
    ]),
    "blank-member-is-sound": Mutation(LOSS, [
        Edit("election/election.c", "            return STANDING_RECOVERING;",
             "            return STANDING_SOUND;"),
    ]),
    "unsynced-counts-on-disk": Mutation(LOSS, [
        Edit("consensus/replica.h", "!replica->durable && replica->can_save_ring &&", ""),
    ]),
    "producers-survive-cut": Mutation(TABLE, [
        Edit("consensus/log.c", "    producers_cut(&log->producers, to.index);\n", ""),
    ]),
    "forgotten-producer-is-new": Mutation("committed twice", [
        Edit("consensus/producers.c", "claim, table->horizon[false])", "claim, 0)"),
    ]),
    "forgotten-opaque-producer-is-new": Mutation("committed twice", [
        Edit("consensus/producers.c", ": table->horizon[true])", ": 0)"),
    ]),
    "forgotten-id-is-new": Mutation("committed twice", [
        Edit("consensus/producers_table.c",
             "max_u64(producer->lost_index, run->index + run->count - 1)", "producer->lost_index"),
    ]),
    "returning-producer-lost-nothing": Mutation("committed twice", [
        Edit("consensus/producers_table.c", "opaque ? table->horizon[opaque] : 0", "0"),
    ]),
    "since-outlives-recovery": Mutation("committed twice", [
        Edit("consensus/producers.c", "since_in(history, claim) >=", "claim->since >="),
    ], "indexes-used-again"),
    "partial-table-knows-all": Mutation("committed twice", [
        Edit("consensus/producers.c", "if (producers->origin.partial)", "if (false)"),
    ], "table-away"),
    "uncommitted-entries-settle": Mutation("forgotten producers", [
        Edit("consensus/producers.c", "min_u64(committed, last)", "last"),
    ]),
    "fetched-table-skips-journal": Mutation(TABLE, [
        Edit("consensus/producers_saved.c", "    producers_rebuild(producers);\n", ""),
    ]),
    "table-given-up-too-soon": Mutation("all have forgotten producers", [
        Edit("member/producer_sync.c", "(others & ~sync->no_better) == 0",
             "untried_peers(node) == 0"),
    ], "table-away"),
    "full-disk-drops-table": Mutation("forgotten producers", [
        Edit("member/disk.c", "    if (!due || ", "    if (!due || disk->full || "),
    ], "full-disk-producers"),
    "table-never-fetched": Mutation("tables of producers stay different", [
        Edit("member/producer_sync.c", "        adopt(node);", "        ;"),
    ]),
    "restart-forgets-producers": Mutation(TABLE, [
        Edit("member/replay.c", "if (record_has_entries(record))", "if (false)"),
    ]),
    "trim-before-saving-producers": Mutation("forgotten producers", [
        Edit("member/disk.c", "copy->trim_last = trimmed;", ""),
    ], "killed-trimming"),
    "any-sequence-is-next": Mutation("overtook|out of order", [
        Edit("consensus/producers.c", "claim->sequence - 1 == last", "true"),
    ]),
    "restart-disowns-saved-producers": Mutation("forgotten producers", [
        Edit("member/replay.c", "        store_up_to(log, store, saved, buffer);\n", ""),
    ], "killed-saving-producers"),
    "change-before-epoch-start": Mutation(LOSS, [
        Edit("consensus/change.c", "!replica_established(replica) ||",
             "replica->role != ROLE_LEADER ||"),
    ], "two-leaders"),
    "two-changes-in-doubt": Mutation("for committed that is not", [
        Edit("consensus/change.c", " membership_is_in_doubt(membership) ||", ""),
        Edit("consensus/commit.c", "membership_is_in_doubt(membership) ?", "false ?"),
        Edit("consensus/change.c", "max_u64(membership->end, ", "max_u64(0, "),
        Edit("consensus/change.c", "!membership_is_in_doubt(membership) && ", ""),
    ]),
    "learner-counted": Mutation("no majority of its voters holds", [
        Edit("consensus/commit.c", "(voter, replica_voters(replica))",
             "(voter, replica->log.history.membership.latest.members)"),
        Edit("consensus/commit.c", "[tally.count / 2]",
             "[__builtin_popcount(replica_voters(replica)) / 2]"),
    ]),
    "change-survives-cut": Mutation("another list of members|for committed that is not", [
        Edit("consensus/history.c", "    membership_cut(&history->membership, position);\n", ""),
    ]),
    "checkpoint-without-list": Mutation("not saved the list", [
        Edit("consensus/follow.c", "MATCH_NONE && base->first.position > 0", "MATCH_NONE && false"),
    ], "checkpoint-skips-change"),
    "blank-ignores-unknown-members": Mutation("no longer blank", [
        Edit("election/election.c", " || !knows_every_member(view)", ""),
    ], "wiped-in-doubt"),
    "leader-waits-for-blank-majority": Mutation("no progress", [
        Edit("member/steer.c", "stalled && is_denied_a_majority(node)", "false"),
    ], "most-wiped-in-doubt"),
    "blank-trusts-an-old-list": Mutation("no longer blank", [
        Edit("member/members.c", "    hear_newcomers_first(node, configuration);\n", ""),
    ], "wiped-meets-removed"),
    "recovery-judged-by-own-list": Mutation("healed cluster does not append", [
        Edit("election/election.c", "(votes, election_in_doubt(election), candidate->voters)",
             "(sound, 0, election->liveness.voters)"),
    ], "recovery-in-doubt"),
    "removed-member-never-leads": Mutation("removed member has the best log", [
        Edit("consensus/vote.c", "        !(recovers || replica_may_lead(replica)))",
             "        !has_member(replica_voters(replica), replica->self))"),
    ], "removed-best-log"),
    "laggard-counted-for-removal": Mutation("under which it cannot commit", [
        Edit("member/changes.c", "!majority_keeps_up(", "!has_live_majority("),
    ], "laggard-needed"),
    "last-voter-unsynced": Mutation("healed cluster does not append", [
        Edit("consensus/commit.c", "membership_is_in_doubt(membership) ?", "false ?"),
    ], "last-voter-loses-power"),
    "removal-unsynced": Mutation("majority of the new list cannot recover", [
        Edit("consensus/commit.c", "membership_is_in_doubt(membership) ?", "false ?"),
    ], "removal-then-blackout"),

    "recovery-by-bare-majority": Mutation(REACHABLE, [
        Edit("consensus/vote.c", "replica->awaited = recovers ?", "replica->awaited = false ?"),
    ], "poor-log-stands"),
    "notice-has-rank": Mutation(REACHABLE + "|recovery that has not committed", [
        Edit("consensus/log.c", "last.recovery.epoch != last.epoch ||", "true ||"),
    ], "recovery-cut-short"),
    "epoch-follows-notice": Mutation("recovery that has not committed", [
        Edit("consensus/vote.c", "    drop_unconfirmed_notice(log);\n", ""),
    ]),
    "recovery-confirmed-unsynced": Mutation("no majority has synced", [
        Edit("consensus/recover.c", "replica_majority_synced(replica) < log->tail.position",
             "false"),
    ]),
    "entries-before-recovery-commits": Mutation("recovery (that has not|has) committed", [
        Edit("consensus/replicate.c", "log->commit.position >= replica->entries_from", "true"),
    ]),
    "uncommitted-recovery-cuts": Mutation(REACHABLE + "|takes its log for forked", [
        Edit("consensus/follow.c", "if (outranks_recovery(replica, request))", "if (false)"),
        # Or the commit that it knows of would protect it.
        Edit("member/jobs.c", "        store_note_commit(store, copy->commit);\n", ""),
    ], "better-log-returns"),
    "set-aside-while-sound": Mutation("is still sound", [
        Edit("consensus/follow.c", "!standing_admits_loss(replica) ||", "log->copying ||"),
    ], "left-out"),
    "undone-recovery-leaves-sound": Mutation("is still sound", [
        Edit("consensus/follow.c", "!retracts && dropped_from < recovery_end(&own)", "false"),
    ], "recovery-undone"),
    "commit-rests-on-notice": Mutation("rests on the notice", [
        Edit("consensus/log.c", "uint64_t end = log_rank(log).tail;",
             "uint64_t end = log->tail.position;"),
    ]),
    "power-loss-forgets-commit": Mutation("given up what it knew", [
        Edit("member/jobs.c", "        store_note_commit(store, copy->commit);\n", ""),
    ], "put-back-unseen"),
    "end-is-deleted": Mutation("not set aside just", [
        Edit("consensus/log.c", "!log->keep.base_owed && position <", "false && position <"),
    ], "left-out"),
    "whole-log-set-aside": Mutation("not set aside just", [
        Edit("consensus/follow.c", "log_set_aside(log, found->differs_from,",
             "found->match = MATCH_NONE, log_set_aside(log, 0,"),
        Edit("consensus/follow.c", "const struct comparison *found)\n{\n    struct log *log",
             "struct comparison *found)\n{\n    struct log *log"),
    ], "left-out"),
    "stale-recovery-counts": Mutation("given way|no recovery explains", [
        Edit("consensus/outline.c", "may_lack && is_stale(log, &theirs->recovery)", "false"),
    ], "removed-recover"),
    "vote-ignores-commits": Mutation("given way", [
        Edit("consensus/vote.c", "if (is_disputed(&replica->log, request))", "if (false)"),
    ], "removed-recover"),
    "list-from-stale-recovery": Mutation("given way|no recovery explains", [
        Edit("consensus/identity.c", "theirs->era_after >= ours->version", "true"),
    ], "removed-count-on"),
    "list-from-another-cluster": Mutation("for committed that is not|stops as removed", [
        Edit("consensus/identity.c", "peer.cluster_id != own.cluster_id",
             "peer.cluster_id != own.cluster_id && peer.cluster_id == 0"),
    ]),
    "list-from-peer-without-id": Mutation("for committed that is not|stops as removed", [
        Edit("consensus/identity.c", "peer.cluster_id != own.cluster_id",
             "peer.cluster_id != own.cluster_id && peer.cluster_id != 0"),
    ]),
    "fork-is-served": Mutation("goes on serving", [
        Edit("consensus/follow.c", "standing_fork(replica, peer, found->common.index);", ";"),
    ], "put-back-unseen"),
    "fork-is-overwritten": Mutation("given up what it knew", [
        Edit("consensus/outline.c", "lacks ? ACCORD_NONE", "lacks ? ACCORD_RECOVERED"),
    ], "put-back-unseen"),
    "peers-forget-runs": Mutation("it is not blank|" + LOSS, [
        Edit("consensus/runs.c", "if (run.since != 0 &&", "if (false &&"),
    ], "put-back-peer"),
    "runs-have-no-ids": Mutation("it is not blank|" + LOSS, [
        Edit("consensus/runs.c", "id == sighting.id", "true"),
    ], "put-back-peer"),
    "ring-forgets-runs": Mutation("it is not blank|" + LOSS, [
        Edit("consensus/standing.c", "    keep->last_run = replica->saved_run;\n", ""),
    ], "put-back-ring"),
    "damage-is-a-tear": Mutation(LOSS, [
        Edit("storage/open.c", "    TRY(note_doubt(store, tail));\n", ""),
    ], "last-write-damaged"),
    "vote-in-doubt-counts": Mutation(LOSS, [
        Edit("consensus/vote.c", "is_quorum(replica->votes, in_doubt,",
             "is_quorum(replica->votes, 0,"),
        Edit("election/election.c", "is_quorum(voters, election_in_doubt(election),",
             "is_quorum(voters, 0,"),
    ], "last-write-damaged"),
    "no-reserve": Mutation("more than it can save", [
        Edit("member/disk.c", ".uses_reserve = disk->sealing,", ""),
        Edit("member/steer.c", "disk->copy_job.copy.uses_reserve && ", ""),
    ], "full-stop"),
    "ring-counts-without-reserve": Mutation("more than it can save", [
        Edit("member/disk.c", "disk->has_reserve && disk->saved.ring_only &&", ""),
    ], "full-stop"),
    "level-raised-by-majority": Mutation("feature level", [
        Edit("member/steer.c", "view->beats[member].level) : 0",
             "view->beats[member].level) : level"),
    ]),
    "old-release-opens-log": Mutation("feature level that it does not know", [
        Edit("member/boot.c", "level <= node->replica.highest_level", "true"),
    ]),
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


def simulate(tree: Path, mutation: Mutation, first: int, count: int) -> re.Match[str] | None:
    """The first violation in those seeds."""
    scenario = ["-s", mutation.scenario] if mutation.scenario else []
    run = subprocess.run(["./sim", *scenario, str(first), str(count)], cwd=tree,
                         capture_output=True, text=True)
    return re.search(r"^VIOLATION in seed (\d+): .*", run.stdout, re.MULTILINE)


def is_caught(base: Path, name: str) -> bool:
    mutation = MUTATIONS[name]
    tree = base.with_name(name)
    shutil.copytree(base, tree)
    edited = {apply(tree, edit) for edit in mutation.edits}
    has_header = any(path.suffix == ".h" for path in edited)
    build_simulator(tree, list(tree.glob("consensus/*.c") if has_header else edited))
    seed = 0
    passed_over: list[str] = []
    while len(passed_over) < MAX_PASSED_OVER:
        found = simulate(tree, mutation, seed + 1, MAX_SEEDS - seed)
        if found is None:
            break
        seed = int(found[1])
        if re.search(mutation.symptom, found[0]):
            if simulate(base, mutation, seed, 1):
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
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        base = Path(scratch) / "base"
        make_base(base)
        caught = list(pool.map(lambda name: is_caught(base, name), names))
    print(f"mutations: {sum(caught)} passed, {len(caught) - sum(caught)} failed")
    return 0 if all(caught) else 1


if __name__ == "__main__":
    sys.exit(main())
