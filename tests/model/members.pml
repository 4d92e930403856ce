/*
 * Rule 11 among four hosts, with the wipes and power losses of rules 8 and 9. It takes for granted
 * what baton.pml shows: an election is one step, and so is a grant with the writes under it.
 */

#define HOSTS 4

/* Bounds, each of which -D can set. */
#ifndef VOTERS
#define VOTERS 3 /* at the start, as is the next. Other hosts are blank, and can be added */
#endif
#ifndef LEARNERS
#define LEARNERS 0
#endif
#ifndef EPOCHS
#define EPOCHS 2
#endif
#ifndef RECORDS
#define RECORDS 3 /* in all logs together, beyond the first epoch's start */
#endif
#ifndef FAULTS
#define FAULTS 0
#endif

#define BIT(i) (1 << (i))
#define HAS(set, i) (((set) >> (i) & 1) != 0)
#define COUNT(set) (((set) & 1) + ((set) >> 1 & 1) + ((set) >> 2 & 1) + ((set) >> 3 & 1))
#define THOSE(test, x) (test(0, x) | test(1, x) << 1 | test(2, x) << 2 | test(3, x) << 3)
#define STEP(condition, action) d_step { condition -> action; skip }
#define CHECK(property, condition) if :: !(condition) -> assert(property) :: else fi

hidden byte committed_prefixes_agree, no_acknowledged_entry_lost; /* always false */
hidden byte i, j;

/* All records form a tree, numbered as they are written. A log is named by its last record. */
#define EMPTY 0
#define FIRST 1
#define TREE (RECORDS + 2)
byte newest = FIRST;
short path[TREE]; /* a bit for the record itself, and for each before it */
byte epoch_of[TREE];
byte list_at[TREE];     /* the record that has the latest list in that log */
byte list_before[TREE]; /* of a record with a list, as are the next three */
byte version[TREE];
byte members[TREE];
byte voters[TREE];
#define EXTENDS(log, prefix) HAS(path[log], prefix)
/* Within an epoch, records are numbered in the order of the log. */
#define RANK(log) (16 * epoch_of[log] + (log))

mtype = { BLANK, RECOVERING, SOUND, STOPPED };
mtype standing[HOSTS] = BLANK;
byte promise[HOSTS];
byte log[HOSTS];
byte settled[HOSTS] = FIRST; /* the newest list that it knows to be committed */
byte leads[HOSTS];           /* 1 as a leader, and 2 once its epoch-start record has committed */

byte last_epoch = 1;
byte acknowledged = FIRST;
byte faults;

#define IN_DOUBT(m) (version[list_at[log[m]]] > version[settled[m]])
#define LATEST(m) (IN_DOUBT(m) -> list_at[log[m]] : settled[m])
#ifdef BREAK_LEARNERS_COUNT
#define COUNTED(m) members[LATEST(m)]
#else
#define COUNTED(m) voters[LATEST(m)]
#endif
#define IS_MAJORITY(set, m) (2 * COUNT((set) & COUNTED(m)) > COUNT(voters[LATEST(m)]))
#define TALKS_TO(m, peer) (m != peer && HAS(members[settled[m]], peer) && standing[peer] != STOPPED)

/* A member stops once it knows of its removal. One that is blank just waits to be added. */
inline settle(m, list)
{
    if
    :: version[list] <= version[settled[m]]
    :: version[list] > version[settled[m]] && (HAS(members[list], m) || standing[m] == BLANK) ->
        settled[m] = list
    :: else ->
        standing[m] = STOPPED;
        settled[m] = list;
        leads[m] = 0;
        promise[m] = 0;
        log[m] = EMPTY
    fi
}

inline append(m)
{
    newest++;
    path[newest] = path[log[m]] | BIT(newest);
    epoch_of[newest] = promise[m];
    list_at[newest] = list_at[log[m]];
    log[m] = newest
}

/* A voter answers by its standing and its log alone. The candidate decides whose votes count. */
#define WOULD_VOTE(peer, m) (standing[peer] == SOUND && RANK(log[peer]) <= RANK(log[m]))
#define MAY_CAMPAIGN(m) (standing[m] == SOUND && HAS(voters[LATEST(m)] | members[settled[m]], m))
#define COULD_WIN(m) (MAY_CAMPAIGN(m) && IS_MAJORITY(THOSE(WOULD_VOTE, m), m))
#define MAY_ELECT(m, by)                                                                           \
    (MAY_CAMPAIGN(m) && HAS(by, m) && ((by) & ~THOSE(WOULD_VOTE, m)) == 0 &&                       \
     IS_MAJORITY(by, m) && last_epoch < EPOCHS && newest <= RECORDS)
inline elect(m, by)
{
    last_epoch++;
    printf("%d is elected in epoch %d by the set %d\n", m, last_epoch, by);
    for (i : 0 .. HOSTS - 1) {
        promise[i] = (HAS(by, i) -> last_epoch : promise[i]);
        leads[i] = (HAS(by, i) -> 0 : leads[i])
    }
    leads[m] = 1;
    append(m)
}

#if defined(BREAK_CHANGE_BEFORE_EPOCH_START)
#define MAY_CHANGE(m) (leads[m] > 0 && !IN_DOUBT(m) && newest <= RECORDS)
#elif defined(BREAK_TWO_CHANGES_IN_DOUBT)
#define MAY_CHANGE(m) (leads[m] == 2 && newest <= RECORDS)
#else
#define MAY_CHANGE(m) (leads[m] == 2 && !IN_DOUBT(m) && newest <= RECORDS)
#endif
inline change(m, new_members, new_voters)
{
    i = LATEST(m);
    append(m);
    list_at[newest] = newest;
    list_before[newest] = settled[m];
    version[newest] = version[i] + 1;
    members[newest] = new_members;
    voters[newest] = new_voters;
    printf("%d proposes members %d and voters %d\n", m, members[newest], voters[newest])
}

#define IS_LEARNER(m, peer) HAS(members[LATEST(m)] & ~voters[LATEST(m)], peer)
#define MAY_ADD(m, peer) (MAY_CHANGE(m) && !HAS(members[LATEST(m)], peer))
#define MAY_PROMOTE(m, peer) (MAY_CHANGE(m) && IS_LEARNER(m, peer) && standing[peer] == SOUND)
#define MAY_REMOVE(m, peer) (MAY_CHANGE(m) && HAS(members[LATEST(m)], peer))

/* A grant cuts what differs, and then each step lands one more record. */
#define MAY_FEED(m, peer)                                                                          \
    (leads[m] > 0 && TALKS_TO(m, peer) && standing[peer] != BLANK &&                               \
     promise[peer] <= promise[m] &&                                                                \
     (standing[peer] == SOUND || version[settled[peer]] >= version[settled[m]]))
inline feed(m, peer)
{
    printf("%d feeds %d\n", m, peer);
    leads[peer] = 0;
    if
    :: promise[peer] < promise[m] || !EXTENDS(log[m], log[peer]) ->
        promise[peer] = promise[m];
        for (j : 0 .. TREE - 1) {
            i = (EXTENDS(log[m], j) && EXTENDS(log[peer], j) -> j : i)
        }
        log[peer] = i
    :: promise[peer] == promise[m] && log[peer] == log[m] -> standing[peer] = SOUND
    :: else ->
        do
        :: log[peer]++;
           if
           :: EXTENDS(log[m], log[peer]) -> break
           :: else
           fi
        od;
        settle(peer, list_before[list_at[log[peer]]])
    fi
}

#define HOLDS(peer, m) (promise[peer] == promise[m] && EXTENDS(log[peer], i))
#define IS_LATER_LEADER_WITHOUT(peer, m)                                                           \
    (leads[peer] > 0 && promise[peer] > promise[m] && !EXTENDS(log[peer], i))
inline commit(m)
{
    j = EMPTY;
    for (i : FIRST .. newest) {
        j = (EXTENDS(log[m], i) && epoch_of[i] == promise[m] && IS_MAJORITY(THOSE(HOLDS, m), m)
             -> i : j)
    }
    i = j;
    if
    :: i != EMPTY ->
        printf("%d commits record %d\n", m, i);
        CHECK(committed_prefixes_agree, EXTENDS(i, acknowledged) || EXTENDS(acknowledged, i));
        CHECK(no_acknowledged_entry_lost, THOSE(IS_LATER_LEADER_WITHOUT, m) == 0);
        acknowledged = (EXTENDS(i, acknowledged) -> i : acknowledged);
        leads[m] = 2;
        settle(m, list_at[i])
    :: else
    fi
}

/* Rule 9. */
#ifdef BREAK_BLANK_IGNORES_LEARNERS
#define MUST_HEAR(m) (voters[settled[m]] & ~BIT(m))
#define KNOWS_NO_MORE(peer, m) (version[settled[peer]] <= version[settled[m]])
#else
#define MUST_HEAR(m) (members[settled[m]] & ~BIT(m))
#define KNOWS_NO_MORE(peer, m)                                                                     \
    (version[settled[peer]] < version[settled[m]] ||                                               \
     settled[peer] == settled[m] && (members[LATEST(peer)] & ~members[settled[m]]) == 0)
#endif
#define IS_HEARD(peer, m) (standing[peer] != STOPPED && KNOWS_NO_MORE(peer, m))
#define MAY_REJOIN(m)                                                                              \
    (standing[m] == BLANK && HAS(members[settled[m]], m) &&                                        \
     (MUST_HEAR(m) & ~THOSE(IS_HEARD, m)) == 0)
inline rejoin(m)
{
    printf("%d has heard everybody\n", m);
    for (i : 0 .. HOSTS - 1) {
        promise[m] = (HAS(MUST_HEAR(m), i) && promise[i] > promise[m] -> promise[i] : promise[m])
    }
    standing[m] = RECOVERING
}

/* The hosts file that it then starts with is the first one, however stale. */
inline wipe(m)
{
    printf("%d is wiped\n", m);
    faults++;
    standing[m] = BLANK;
    promise[m] = 0;
    leads[m] = 0;
    log[m] = EMPTY;
    settled[m] = FIRST
}

/* At its worst: nothing was synced, so even the lists that it had learnt are gone. */
inline lose_power(m)
{
    printf("%d loses power\n", m);
    faults++;
    standing[m] = RECOVERING;
    leads[m] = 0;
    log[m] = FIRST;
    settled[m] = FIRST
}

#define ELECT(by) STEP(MAY_ELECT(m, by), elect(m, by))
proctype host(byte m)
{
    do
    :: ELECT(1) :: ELECT(2) :: ELECT(3) :: ELECT(4) :: ELECT(5)
    :: ELECT(6) :: ELECT(7) :: ELECT(8) :: ELECT(9) :: ELECT(10)
    :: ELECT(11) :: ELECT(12) :: ELECT(13) :: ELECT(14) :: ELECT(15)
    :: STEP(leads[m] > 0, commit(m))
    :: STEP(MAY_REJOIN(m), rejoin(m))
    :: STEP(faults < FAULTS && standing[m] != BLANK, wipe(m))
    :: STEP(faults < FAULTS && standing[m] == SOUND, lose_power(m))
    :: STEP(COULD_WIN(m) && !EXTENDS(log[m], acknowledged), assert(no_acknowledged_entry_lost))
    od
}

proctype link(byte m, peer)
{
    do
    :: STEP(MAY_FEED(m, peer), feed(m, peer))
    :: STEP(standing[peer] != STOPPED, settle(peer, settled[m]))
    :: STEP(MAY_ADD(m, peer), change(m, members[i] | BIT(peer), voters[i]))
    :: STEP(MAY_PROMOTE(m, peer), change(m, members[i], voters[i] | BIT(peer)))
    :: STEP(MAY_REMOVE(m, peer), change(m, members[i] & ~BIT(peer), voters[i] & ~BIT(peer)))
    od
}

/* Host 0 leads the first epoch, whose start every member holds. */
init
{
    byte m, peer;
    atomic {
        path[EMPTY] = BIT(EMPTY);
        path[FIRST] = BIT(EMPTY) | BIT(FIRST);
        epoch_of[FIRST] = 1;
        list_at[FIRST] = FIRST;
        version[FIRST] = 1;
        members[FIRST] = BIT(VOTERS + LEARNERS) - 1;
        voters[FIRST] = BIT(VOTERS) - 1;
        leads[0] = 2;
        for (m : 0 .. HOSTS - 1) {
            if
            :: m < VOTERS + LEARNERS -> standing[m] = SOUND; promise[m] = 1; log[m] = FIRST
            :: else
            fi;
            run host(m);
            for (peer : 0 .. HOSTS - 1) {
                if
                :: peer != m -> run link(m, peer)
                :: else
                fi
            }
        }
    }
}
