/* Rules 1 to 9: a condition and a step for each. A BREAK_ switch spoils one of them. */

#define SEEN(m) PREFIX(ring[m], tail[m])
#define LEADS(m, epoch) (role[m] == LEADER && promise[m] == (epoch))
#define MAY_WRITE(m, peer) (role[m] == LEADER && (grants[peer] & BIT(promise[m])) != 0)

inline scan(m)
{
    tail[m] = LENGTH(ring[m])
}

inline step_down(m)
{
    role[m] = FOLLOWER;
    votes[m] = 0;
    commit[m] = 0;
    for (j : 0 .. MEMBERS - 1) {
        held[LINK(m, j)] = 0
    }
    stale_reader = (stale_reader == m -> NOBODY : stale_reader)
}

inline withdraw(m)
{
    step_down(m);
    grants[m] = 0;
    scan(m)
}

/* Requests that their receivers would all refuse make no difference, and only add states. */
#define WOULD_VOTE(m, from) (m != from && promise[m] < ballot_epoch[from])
#define IS_ASKED(m, from) (named_tail[LINK(from, m)] != 0)
inline drop_dead_requests(m)
{
    for (j : 0 .. MEMBERS - 1) {
        if
        :: promise[m] > LAST_EPOCH(request[j]) -> named_tail[LINK(j, m)] = 0
        :: else
        fi;
        request[j] = (THOSE(IS_ASKED, j) != 0 || role[j] == LEADER -> request[j] : 0);
        if
        :: THOSE(WOULD_VOTE, j) == 0 -> ballot_epoch[j] = 0; ballot_rank[j] = 0
        :: else
        fi
    }
}

/* Rule 7. The ceiling's sync ends just in time: one that ended sooner would only forbid more. */
inline raise_promise(m, epoch)
{
    ceiling[m] = (epoch > ceiling[m] -> epoch + GAP : ceiling[m]);
    promise[m] = MAX(promise[m], epoch)
}

inline make_promise(m, epoch)
{
    raise_promise(m, epoch);
    promisers = MAX(promisers, m + 1)
}

/* Rule 1. A leader may campaign too, as one that meets a higher promise does. */
#define MAY_CAMPAIGN(m, epoch)                                                                     \
    (standing[m] == SOUND && epoch > promise[m] && LENGTH(ring[m]) < RECORDS && IN_TURN(m) &&      \
     (owner[epoch] == NOBODY || owner[epoch] == m))
inline campaign(m, epoch)
{
    printf("%d campaigns in epoch %d\n", m, epoch);
    withdraw(m);
    make_promise(m, epoch);
    owner[epoch] = m;
    role[m] = CANDIDATE;
    votes[m] = BIT(m);
    ballot_epoch[m] = epoch;
    ballot_rank[m] = RANK(SEEN(m));
    drop_dead_requests(m)
}

/* Rule 2. */
#ifdef BREAK_RECOVERING_VOTES
#define HAS_VOTE(m) (standing[m] != BLANK)
#else
#define HAS_VOTE(m) (standing[m] == SOUND)
#endif
#define MAY_VOTE(m, peer)                                                                          \
    (HAS_VOTE(m) && ballot_epoch[peer] > promise[m] && RANK(SEEN(m)) <= ballot_rank[peer] &&       \
     IN_TURN(m))
inline vote(m, peer)
{
    printf("%d takes the vote request of %d for epoch %d\n", m, peer, ballot_epoch[peer]);
#ifdef BREAK_VOTE_BEFORE_REVOKE
    step_down(m);
    scan(m);
#else
    withdraw(m);
#endif
    if
    :: RANK(SEEN(m)) <= ballot_rank[peer] ->
        make_promise(m, ballot_epoch[peer]);
        if
        :: role[peer] == CANDIDATE && promise[peer] == promise[m] ->
            votes[peer] = votes[peer] | BIT(m)
        :: else
        fi
    :: else
    fi;
    drop_dead_requests(m)
}

#define MAY_APPEND(m) (role[m] == LEADER && tail[m] < RECORDS)
inline append(m)
{
    printf("%d appends to log %o\n", m, ring[m]);
    ring[m] = ring[m] | promise[m] << 3 * tail[m];
    tail[m]++
}

/* Rule 3. */
#define MAY_LEAD(m) (role[m] == CANDIDATE && IS_MAJORITY(votes[m], m))
inline lead(m)
{
    printf("%d leads in epoch %d\n", m, promise[m]);
    CHECK(one_leader_per_epoch, (led & BIT(promise[m])) == 0);
    led = led | BIT(promise[m]);
    role[m] = LEADER;
    votes[m] = 0;
    append(m);
    request[m] = ring[m];
    for (i : 0 .. MEMBERS - 1) {
        named_tail[LINK(m, i)] = (i != m && promise[i] <= promise[m] -> tail[m] : 0)
    }
}

/* Rule 4. Like the code, this goes back from the tail, and stops at the first shared epoch. */
inline cut_what_differs(m, leader_log)
{
    do
    :: tail[m] > 0 && LAST_EPOCH(ring[m]) != LAST_EPOCH(leader_log) &&
       LAST_EPOCH(ring[m]) != RECORD(leader_log, tail[m] - 1) ->
        tail[m]--;
        ring[m] = SEEN(m)
    :: else -> break
    od;
    synced[m] = MIN(synced[m], tail[m])
}

/* Rule 8. */
#ifdef BREAK_RECOVERY_ENDS_EARLY
#define RECOVERY_GOAL(m, peer) 1
#else
#define RECOVERY_GOAL(m, peer) named_tail[LINK(peer, m)]
#endif

#define MAY_GRANT(m, peer)                                                                         \
    (IS_ASKED(m, peer) && standing[m] != BLANK && LAST_EPOCH(request[peer]) >= promise[m] &&       \
     IN_TURN(m))
inline grant(m, peer)
{
    printf("%d grants to %d in epoch %d\n", m, peer, LAST_EPOCH(request[peer]));
#ifdef BREAK_GRANT_WITHOUT_REVOKE
    step_down(m);
    scan(m);
#else
    withdraw(m);
#endif
    make_promise(m, LAST_EPOCH(request[peer]));
    cut_what_differs(m, request[peer]);
    grants[m] = grants[m] | BIT(promise[m]);
    goal[m] = (standing[m] == RECOVERING -> RECOVERY_GOAL(m, peer) : 0);
    if
    :: LEADS(peer, promise[m]) -> held[LINK(peer, m)] = (DURABLE -> synced[m] : tail[m])
    :: else
    fi;
    drop_dead_requests(m)
}

/* A one-sided write: the ring's owner takes no step, and its tail does not move. */
#define MAY_LAND(m, peer) (MAY_WRITE(m, peer) && LENGTH(ring[peer]) < tail[m])
inline land(m, peer)
{
    printf("a write by %d lands on %d\n", m, peer);
    i = LENGTH(ring[peer]);
    ring[peer] = ring[peer] | RECORD(ring[m], i) << 3 * i;
    held[LINK(m, peer)] = (DURABLE -> held[LINK(m, peer)] : i + 1)
}

inline sync(m)
{
    scan(m);
    disk[m] = ring[m];
    synced[m] = tail[m]
}

/* Syncs that nobody waits for show only at a power loss, which chooses how far they got. */
#define MAY_SYNC(m) (DURABLE && disk[m] != ring[m] || goal[m] != 0 && LENGTH(ring[m]) >= goal[m])
inline sync_and_report(m)
{
    printf("%d syncs log %o\n", m, ring[m]);
    sync(m);
    for (j : 0 .. MEMBERS - 1) {
        if
        :: DURABLE && MAY_WRITE(j, m) -> held[LINK(j, m)] = synced[m]
        :: else
        fi
    }
    /* Rule 8. */
    if
    :: goal[m] != 0 && synced[m] >= goal[m] -> standing[m] = SOUND; goal[m] = 0
    :: else
    fi
}

/* Rule 5, for the position `i`. */
#define HOLDS(peer, m) ((peer == m -> (DURABLE -> synced[m] : tail[m]) : held[LINK(m, peer)]) >= i)
#ifdef BREAK_COMMIT_OLDER_EPOCH
#define ENDS_OWN_RECORD(m) true
#else
#define ENDS_OWN_RECORD(m) (RECORD(ring[m], i - 1) == promise[m])
#endif
#define MAY_COMMIT(m) (role[m] == LEADER && commit[m] < tail[m])
inline advance_commit(m)
{
    printf("%d commits what it can\n", m);
    for (i : commit[m] + 1 .. tail[m]) {
        holders = THOSE(HOLDS, m);
        commit[m] = (IS_MAJORITY(holders, m) && ENDS_OWN_RECORD(m) -> i : commit[m])
    }
    if
    :: commit[m] > 0 ->
        i = MIN(commit[m], LENGTH(acknowledged));
        CHECK(committed_prefixes_agree, PREFIX(ring[m], i) == PREFIX(acknowledged, i));
        acknowledged = MAX(acknowledged, PREFIX(ring[m], commit[m]));
        acknowledged_in = MAX(acknowledged_in, promise[m])
    :: else
    fi
}

/*
 * Rule 6. Only a read that notes less than has been acknowledged can do harm, so only such a one
 * is followed: it must never gather its majority. Among three, one peer's grant makes that.
 */
#define MAY_BEGIN_STALE_READ(m)                                                                    \
    (role[m] == LEADER && LAST_EPOCH(PREFIX(ring[m], commit[m])) == promise[m] &&                  \
     commit[m] < LENGTH(acknowledged) && stale_reader == NOBODY)
#ifdef BREAK_READ_WITHOUT_QUORUM
#define MAY_ANSWER_READ(m, peer) (stale_reader == m)
#else
#define MAY_ANSWER_READ(m, peer)                                                                   \
    (stale_reader == m && MAY_WRITE(m, peer) && IS_MAJORITY(BIT(m) | BIT(peer), m))
#endif

/* Rule 9. A beat shows the scanned tail, so an open grant stands for what may lie beyond it. */
#define MAY_HEAR(m, peer) (standing[m] == BLANK && (heard[m] & BIT(peer)) == 0)
#ifdef BREAK_BLANK_WAITS_FOR_MAJORITY
#define HAS_HEARD_ENOUGH(m) IS_MAJORITY(heard[m] | BIT(m), m)
#else
#define HAS_HEARD_ENOUGH(m) ((heard[m] | BIT(m)) == MEMBER_LIST(m))
#endif
/* One round of beats is no snapshot, so it takes two to conclude that this is a first start. */
#ifdef BREAK_BLANK_HEARS_ONCE
#define MUST_HEAR_AGAIN(m) false
#else
#define MUST_HEAR_AGAIN(m) (!saw_past[m] && (heard[m] & BIT(m)) == 0)
#endif
inline hear(m, peer)
{
    printf("%d hears %d, which is %e\n", m, peer, standing[peer]);
    heard[m] = heard[m] | BIT(peer);
    raise_promise(m, promise[peer]);
    saw_past[m] = saw_past[m] || tail[peer] != 0 || grants[peer] != 0 ||
                  standing[peer] == RECOVERING;
    if
    :: HAS_HEARD_ENOUGH(m) && MUST_HEAR_AGAIN(m) ->
        heard[m] = BIT(m)
    :: HAS_HEARD_ENOUGH(m) && !MUST_HEAR_AGAIN(m) ->
        standing[m] = (saw_past[m] -> RECOVERING : SOUND);
        heard[m] = 0;
        saw_past[m] = false
    :: else
    fi;
    drop_dead_requests(m)
}
