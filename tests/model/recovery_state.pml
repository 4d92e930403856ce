/* The bounds and the state of recovery.pml. */

#define MEMBERS 3

/* Bounds, each of which -D can set. They count over a whole run. */
#ifndef EPOCHS
#define EPOCHS 2 /* one election more is judged, but not followed */
#endif
#ifndef ENTRIES
#define ENTRIES 1
#endif
#ifndef REMOVALS
#define REMOVALS 0
#endif
#ifndef POWER_LOSSES
#define POWER_LOSSES 0
#endif
#ifndef WIPES
#define WIPES 0
#endif

#ifndef TOLD
#define TOLD 1 /* followers and checkpoints have each commit at once; with 0, never */
#endif
#ifndef DURABLE
#define DURABLE 0 /* 1 is `durability = disk` */
#endif

#define BIT(i) (1 << (i))
#define HAS(set, i) (((set) >> (i) & 1) != 0)
#define MAX(a, b) ((a) > (b) -> (a) : (b))
#define EVERYBODY 7
#define COUNT(set) (59796 >> 2 * (set) & 3) /* a table, in base four */
#define IS_MAJORITY(set, list) (2 * COUNT((set) & (list)) > COUNT(list))
#define THOSE(test, x) (test(0, x) | test(1, x) << 1 | test(2, x) << 2)
#define STEP(condition, action) d_step { condition -> action; skip }

mtype = { START, NOTICE, CONFIRMATION, ENTRY, REMOVAL };
mtype = { BLANK, RECOVERING, SOUND, FORKED, IDLE, FOLLOWER, LEADER };

/*
 * All records form a tree, numbered as they are written. A log is named by its last record. Every
 * log has the first, which so also stands for "none" in the three arrays that name a record.
 */
#define FIRST 0
#define TREE (2 * EPOCHS - 1 + ENTRIES + REMOVALS)
#if TREE > 15
#error "a set of records must fit a short"
#endif
byte newest = FIRST;
mtype kind[TREE] = START;
byte epoch_of[TREE] = 1;
byte parent[TREE];
short path[TREE] = BIT(FIRST); /* a bit for the record itself, and for each before it */
byte voters[TREE] = EVERYBODY;
byte last_notice[TREE];
byte last_removal[TREE];
byte last_used[TREE]; /* the latest notice that has an entry behind it */

#define EXTENDS(log, prefix) HAS(path[log], prefix)

mtype standing[MEMBERS] = SOUND;
mtype role[MEMBERS] = { LEADER, FOLLOWER, FOLLOWER }; /* a follower has granted to its promise */
byte promise[MEMBERS] = 1;
byte log[MEMBERS];
byte disk[MEMBERS];    /* the log as of the last sync: a cut reaches it only with the next */
byte commit[MEMBERS];  /* what it knows to be committed */
byte goal[MEMBERS];    /* rule 8: one more than the record to sync, or zero */
bool invited[MEMBERS]; /* its promise is a vote in a recovery */
byte full_disks;       /* those whose disk takes no more */

/* What no member knows: it is kept for the properties and the bounds. */
byte led = BIT(1);         /* a bit for each epoch */
short acknowledged;        /* the entries and removals that a leader has committed */
short contested;           /* those of them that had a rival of higher rank */
short exposed;             /* those of these that do not yet count as acknowledged */
short recovered;           /* the notices that a majority has synced while their epoch lasted */
short out_of_reach[TREE];  /* of a notice: what was acknowledged, and no reachable member had */
byte committed_list;       /* the latest removal to have committed */
byte pastless;             /* those that were wiped, and have not been sound since */
bool may_fork;             /* a recovery has needed one's vote, and missed what it forgot */
byte entries, removals, power_losses, wipes;

hidden byte i, j, k, common, epoch, ayes, theirs, recovers, synced; /* scratch, within one step */
hidden short lost, in_reach;

inline find_common(one, other)
{
    common = one;
    do
    :: !EXTENDS(other, common) -> common = parent[common]
    :: else -> break
    od
}
