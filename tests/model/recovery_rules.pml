/* The rules of recovery.pml: a condition and a step for each. A BREAK_ switch spoils one. */

#define WITHOUT_NOTICE(log) (kind[log] == NOTICE -> parent[log] : (log))
/* Within an epoch, records are numbered in the order of the log. */
#define ORDER(log) (16 * epoch_of[log] + (log))
#ifdef BREAK_NOTICE_RANKS
#define RANK(log) ORDER(log)
#else
#define RANK(log) ORDER(WITHOUT_NOTICE(log))
#endif
#define CONFIRMED_NOTICE(m) last_notice[WITHOUT_NOTICE(log[m])]

#define IS_ESTABLISHED(m) (epoch_of[commit[m]] == promise[m])
#define WRITES_TO(m, peer)                                                                         \
    (role[m] == LEADER && role[peer] == FOLLOWER && promise[peer] == promise[m])

inline withdraw(m)
{
    for (k : 0 .. MEMBERS - 1) {
        role[k] = (WRITES_TO(m, k) -> IDLE : role[k])
    }
    role[m] = IDLE
}

inline append(m, what)
{
    newest++;
    printf("%d appends record %d, %e, behind %d\n", m, newest, what, log[m]);
    kind[newest] = what;
    epoch_of[newest] = promise[m];
    parent[newest] = log[m];
    path[newest] = path[log[m]] | BIT(newest);
    voters[newest] = voters[log[m]];
    last_notice[newest] = (what == NOTICE -> newest : last_notice[log[m]]);
    last_removal[newest] = (what == REMOVAL -> newest : last_removal[log[m]]);
    last_used[newest] = (what == ENTRY -> last_notice[newest] : last_used[log[m]]);
    entries = entries + (what == ENTRY);
    log[m] = newest
}

/* Rule 8. The goal may be a notice, and then it takes the confirmation behind it too. */
#ifdef BREAK_SOUND_AT_NOTICE
#define REACHES_GOAL(m) (goal[m] != 0 && EXTENDS(log[m], goal[m] - 1))
#else
#define REACHES_GOAL(m) (goal[m] != 0 && EXTENDS(WITHOUT_NOTICE(log[m]), goal[m] - 1))
#endif
inline set_goal(m)
{
    goal[m] = (standing[m] == SOUND -> 0 : theirs + 1)
}

/* Rule 12: how m takes the log `theirs`. */
#define IS_NEW_TO(m) (!EXTENDS(WITHOUT_NOTICE(log[m]), last_notice[theirs]))
#define IS_RIVAL_OF(m) (IS_NEW_TO(m) && !EXTENDS(theirs, last_used[log[m]]))
#define CONTRADICTS(m)                                                                             \
    (!(EXTENDS(theirs, commit[m]) && EXTENDS(theirs, last_used[log[m]])) && !IS_NEW_TO(m))

#ifdef BREAK_VOTE_AGAINST_COMMIT
#define DISPUTES(m) false
#else
#define DISPUTES(m) (IS_RIVAL_OF(m) || CONTRADICTS(m))
#endif

/*
 * Rule 10. A member can keep a committed record and lose the later epoch that committed it. So a
 * candidate with the log `base` and the commit `point` outweighs the rank of a log that lacks that
 * commit, if it has the same recoveries and all that m knows to be committed.
 */
#ifdef BREAK_RANK_ALONE_DECIDES
#define IS_OUTWEIGHED(m, base, point) false
#else
#define IS_OUTWEIGHED(m, base, point)                                                              \
    (!EXTENDS(log[m], point) && CONFIRMED_NOTICE(m) == last_notice[base] &&                        \
     EXTENDS(base, commit[m]) && EXTENDS(base, last_used[log[m]]))
#endif
#define OUTRANKS(m, base, point) (RANK(log[m]) > RANK(base) && !IS_OUTWEIGHED(m, base, point))
#define IS_AHEAD_OF(m, candidate)                                                                  \
    (recovers -> OUTRANKS(m, theirs, commit[candidate]) : RANK(log[m]) > RANK(theirs))

/* Rules 1, 2 and 10: leaves in `ayes` those of the set that would vote for m. */
inline count_votes(m, set)
{
#ifdef BREAK_CAMPAIGN_KEEPS_NOTICE
    theirs = log[m];
#else
    theirs = WITHOUT_NOTICE(log[m]);
#endif
    ayes = 0;
    for (j : 0 .. MEMBERS - 1) {
        if
        :: HAS(set, j) && (standing[j] == SOUND || recovers && standing[j] != FORKED) &&
           (j == m || !IS_AHEAD_OF(j, m) && !DISPUTES(j)) -> ayes = ayes | BIT(j)
        :: else
        fi
    }
}

#ifdef BREAK_RECOVERY_IGNORES_THE_LIVING
#define WINS(m, set) (HAS(ayes, m) && IS_MAJORITY(ayes, voters[log[m]]))
#else
#define WINS(m, set) (ayes == (set) && HAS(set, m) && IS_MAJORITY(ayes, voters[log[m]]))
#endif

/* Rule 3. */
inline lead(m)
{
    printf("%d leads in epoch %d\n", m, epoch);
    note_election(m);
    led = led | BIT(epoch);
    for (j : 0 .. MEMBERS - 1) {
        if
        :: HAS(ayes, j) -> withdraw(j); promise[j] = epoch; invited[j] = (standing[j] == BLANK)
        :: else
        fi
    }
    role[m] = LEADER;
    log[m] = theirs;
    i = (recovers -> NOTICE : START);
    append(m, i);
    out_of_reach[newest] = acknowledged & ~in_reach;
    theirs = newest;
    set_goal(m)
}

/* Of a campaign that fails nothing matters but higher promises, and those only forbid. */
#define OFFERS(m, set) (HAS(set, m) -> HELD_BY(m) : 0)
inline campaign(m, set, skipped_epochs)
{
    count_votes(m, set);
    if
    :: WINS(m, set) ->
        printf("%d wins among the set %d; for a recovery: %d\n", m, set, recovers);
        in_reach = (recovers -> OFFERS(0, set) | OFFERS(1, set) | OFFERS(2, set) : acknowledged);
        check_loss(in_reach, theirs);
        epoch = 0;
        for (j : 0 .. MEMBERS - 1) {
            epoch = (HAS(ayes, j) -> MAX(epoch, promise[j]) : epoch)
        }
        epoch = epoch + 1 + skipped_epochs;
        do
        :: HAS(led, epoch) -> epoch++
        :: else -> break
        od;
        /* A third vote adds nothing to what two can do, unless it lets a blank member grant. */
        if
        :: epoch <= EPOCHS && (ayes != EVERYBODY || pastless != 0) -> lead(m)
        :: else
        fi
    :: else
    fi
}

/* Rule 9, which baton.pml has in full. */
inline hear_everybody(m)
{
    printf("%d has heard everybody\n", m);
    withdraw(m);
    for (j : 0 .. MEMBERS - 1) {
        promise[m] = MAX(promise[m], promise[j])
    }
    invited[m] = false;
    goal[m] = 0;
    standing[m] = RECOVERING
}

/* A commit slot or a checkpoint may name a point beyond the tail. A campaign cuts a bare notice. */
inline believe_commit(m, point)
{
    find_common(point, log[m]);
#ifdef BREAK_COMMIT_RESTS_ON_NOTICE
    commit[m] = common;
#else
    commit[m] = WITHOUT_NOTICE(common);
#endif
    CHECK(known_commits_stay, EXTENDS(WITHOUT_NOTICE(log[m]), commit[m]))
}

inline read_commit_slot(m, leader)
{
    if
    :: TOLD && WRITES_TO(leader, m) && commit[leader] > commit[m] ->
        believe_commit(m, commit[leader])
    :: else
    fi
}

/* Rules 4 and 10. */
#ifdef BREAK_BLANK_GRANTS_TO_ANYBODY
#define KNOWS_PROMISES(m, leader) true
#else
#define KNOWS_PROMISES(m, leader)                                                                  \
    (standing[m] != BLANK || invited[m] && promise[m] == promise[leader])
#endif
#ifdef BREAK_RANK_ALONE_GRANTS
#define WITHHOLDS_GRANT(m, base, point) (RANK(log[m]) > RANK(base))
#else
#define WITHHOLDS_GRANT(m, base, point) OUTRANKS(m, base, point)
#endif
#define INHERITED(leader) parent[last_notice[log[leader]]]
#ifdef BREAK_BETTER_LOG_GRANTS
#define OUTRANKS_RECOVERY(m, leader) false
#else
#define OUTRANKS_RECOVERY(m, leader)                                                               \
    (epoch_of[last_notice[log[leader]]] == promise[leader] && !IS_ESTABLISHED(leader) &&           \
     epoch_of[log[m]] != promise[leader] && WITHHOLDS_GRANT(m, INHERITED(leader), commit[leader]))
#endif
#define MAY_GRANT(m, leader)                                                                       \
    (role[leader] == LEADER && !WRITES_TO(leader, m) && promise[m] <= promise[leader] &&           \
     standing[m] != FORKED && KNOWS_PROMISES(m, leader) && !OUTRANKS_RECOVERY(m, leader))

/* It is sound no more if it cuts what it may have acknowledged, or the recovery that excused it. */
#ifdef BREAK_RETRACT_WHILE_SOUND
#define RETRACTS(m) false
#else
#define RETRACTS(m) (IS_NEW_TO(m) && !EXTENDS(common, WITHOUT_NOTICE(log[m])))
#endif
#ifdef BREAK_UNDO_RECOVERY_WHILE_SOUND
#define UNDOES_RECOVERY(m) false
#else
#define UNDOES_RECOVERY(m) (!EXTENDS(common, CONFIRMED_NOTICE(m)))
#endif
inline follow(m, leader)
{
    find_common(log[m], theirs);
    printf("%d follows %d from record %d\n", m, leader, common);
    in_reach = HELD_BY(m);
    check_loss(in_reach, theirs);
    CHECK(known_commits_stay, EXTENDS(common, commit[m]) || !EXTENDS(common, last_notice[theirs]));
    if
    :: standing[m] == SOUND && (RETRACTS(m) || UNDOES_RECOVERY(m)) -> standing[m] = RECOVERING
    :: else
    fi;
    log[m] = common;
    commit[m] = (EXTENDS(common, commit[m]) -> commit[m] : common);
    role[m] = FOLLOWER;
    set_goal(m);
    read_commit_slot(m, leader)
}

/* Rule 12. Only a leader that has committed is the cluster's word against this member's. */
#ifdef BREAK_FORK_FOLLOWS
#define REFUSES(m, leader) ((CONTRADICTS(m) || IS_RIVAL_OF(m)) && !IS_ESTABLISHED(leader))
#else
#define REFUSES(m, leader) (CONTRADICTS(m) || IS_RIVAL_OF(m) && !IS_ESTABLISHED(leader))
#endif
inline grant(m, leader)
{
    withdraw(m);
    invited[m] = invited[m] && promise[m] == promise[leader];
    promise[m] = promise[leader];
    goal[m] = 0;
    theirs = log[leader];
    if
    :: REFUSES(m, leader) ->
        printf("%d disputes the log of %d\n", m, leader);
        CHECK(no_fork_without_a_wipe, may_fork);
        standing[m] = (IS_ESTABLISHED(leader) -> FORKED : standing[m])
    :: else -> follow(m, leader)
    fi
}

#define MAY_LAND(m, peer) (WRITES_TO(m, peer) && log[peer] != log[m])
inline land(m, peer)
{
    i = log[m];
    do
    :: parent[i] != log[peer] -> i = parent[i]
    :: else -> break
    od;
    printf("record %d lands on %d\n", i, peer);
    log[peer] = i;
    read_commit_slot(peer, m)
}

/* Rule 5, for the record `i`. A member's word counts only under the leader's current grant. */
#define ANSWERS_TO(peer, m) (role[peer] != IDLE && promise[peer] == promise[m])
#define HOLDS(peer, m) (ANSWERS_TO(peer, m) && EXTENDS(log[peer], i))
#define HAS_SYNCED(peer, m) (HOLDS(peer, m) && EXTENDS(disk[peer], i))
#define MAJORITY_HAS_SYNCED(m) IS_MAJORITY(THOSE(HAS_SYNCED, m), voters[log[m]])

/* An entry behind a recovery is the sign that it has committed. */
#define AWAITS_RECOVERY(m)                                                                         \
    (!EXTENDS(WITHOUT_NOTICE(commit[m]), last_notice[log[m]]) &&                                   \
     last_used[log[m]] != last_notice[log[m]])
#define IN_DOUBT(m) (!EXTENDS(commit[m], last_removal[log[m]]))

/* Syncs that nobody waits for show only at a power loss, which chooses how far they got. */
#define IS_AWAITED(m) (DURABLE || AWAITS_RECOVERY(m) || IN_DOUBT(m) || exposed != 0)
#define MAY_SYNC(m)                                                                                \
    (!HAS(full_disks, m) &&                                                                        \
     (REACHES_GOAL(m) || disk[m] != log[m] && role[m] != IDLE && IS_AWAITED(m)))
inline sync(m)
{
    printf("%d syncs up to record %d\n", m, log[m]);
    disk[m] = log[m];
    i = log[m];
    if
    :: epoch_of[i] == promise[m] && MAJORITY_HAS_SYNCED(m) -> note_majority_sync(i)
    :: else
    fi;
    if
    :: REACHES_GOAL(m) ->
        printf("%d is sound\n", m);
        standing[m] = SOUND;
        goal[m] = 0;
        invited[m] = false;
        pastless = pastless & ~BIT(m)
    :: else
    fi
}

/* Rule 10. */
#define MAY_CONFIRM(m) (role[m] == LEADER && kind[log[m]] == NOTICE)
inline confirm(m)
{
    i = log[m];
    if
    :: MAJORITY_HAS_SYNCED(m) -> note_majority_sync(i); append(m, CONFIRMATION)
#ifdef BREAK_CONFIRM_AT_ONCE
    :: else -> append(m, CONFIRMATION)
#else
    :: else
#endif
    fi
}

#ifdef BREAK_ENTRY_BEFORE_RECOVERY_COMMITS
#define MAY_APPEND(m) (role[m] == LEADER && entries < ENTRIES && kind[log[m]] != NOTICE)
#else
#define MAY_APPEND(m) (role[m] == LEADER && entries < ENTRIES && !AWAITS_RECOVERY(m))
#endif

/* Rules 10 and 11: whether a commit up to `i` takes a sync. */
#ifdef BREAK_RECOVERY_COMMITS_UNSYNCED
#define COMMITS_RECOVERY(m) false
#else
#define COMMITS_RECOVERY(m) AWAITS_RECOVERY(m)
#endif
#if defined(BREAK_REMOVAL_COMMITS_UNSYNCED)
#define COMMITS_REMOVAL(m) false
#elif defined(BREAK_REMOVAL_SYNCS_NO_EPOCH_START)
#define HAS_SYNCED_REMOVAL(peer, m) (HOLDS(peer, m) && EXTENDS(disk[peer], last_removal[i]))
#define COMMITS_REMOVAL(m) (!IS_MAJORITY(THOSE(HAS_SYNCED_REMOVAL, m), voters[log[m]]))
#else
#define COMMITS_REMOVAL(m) (!EXTENDS(commit[m], last_removal[i]))
#endif
#define TAKES_SYNC(m) (DURABLE || COMMITS_RECOVERY(m) || COMMITS_REMOVAL(m))

/* Rule 5, by one record of its own epoch at a time. A notice commits with its confirmation. */
#define MAY_COMMIT(m) (role[m] == LEADER && commit[m] != log[m] && kind[log[m]] != NOTICE)
inline advance_commit(m)
{
    i = log[m];
    do
    :: parent[i] != commit[m] && epoch_of[parent[i]] == promise[m] && kind[parent[i]] != NOTICE ->
        i = parent[i]
    :: else -> break
    od;
    synced = MAJORITY_HAS_SYNCED(m);
    if
    :: synced || !TAKES_SYNC(m) && IS_MAJORITY(THOSE(HOLDS, m), voters[log[m]]) ->
        printf("%d commits record %d\n", m, i);
        commit[m] = i;
        note_commit(i, synced);
        for (k : 0 .. MEMBERS - 1) {
            read_commit_slot(k, m)
        }
    :: else
    fi
}

/* Rule 11. A beat shows a full disk long before its member falls behind. */
#define IS_SOUND_FOLLOWER(peer, m) (ANSWERS_TO(peer, m) && standing[peer] == SOUND)
#ifdef BREAK_REMOVAL_COUNTS_LAGGARDS
#define KEEP_UP(m) THOSE(IS_SOUND_FOLLOWER, m)
#else
#define KEEP_UP(m) (THOSE(IS_SOUND_FOLLOWER, m) & ~full_disks)
#endif
#define MAY_REMOVE(m, peer)                                                                        \
    (removals < REMOVALS && role[m] == LEADER && IS_ESTABLISHED(m) && !IN_DOUBT(m) &&              \
     HAS(voters[log[m]], peer) && IS_MAJORITY(KEEP_UP(m) | BIT(m), voters[log[m]] & ~BIT(peer)))
inline remove(m, peer)
{
    removals++;
    append(m, REMOVAL);
    voters[newest] = voters[newest] & ~BIT(peer);
    printf("that leaves the voters %d\n", voters[newest]);
    CHECK(removal_stalls_nothing, HAS(full_disks, m) || IS_MAJORITY(~full_disks, voters[newest]))
}
