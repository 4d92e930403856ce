/* The bounds, the state of three members and of what is in flight, and the words for both. */

#define MEMBERS 3

/* Bounds, each of which -D can set. */
#ifndef EPOCHS
#define EPOCHS 2 /* at most 7 */
#endif
#ifndef RECORDS
#define RECORDS 3 /* in one log; at most 4 */
#endif
#ifndef FAULTS
#define FAULTS 0 /* in one run, of the kinds that KILLS, POWER_LOSSES and WIPES allow */
#endif
#ifndef GAP
#define GAP 0 /* how far a ceiling is raised beyond the promise that needs it */
#endif
#ifndef DURABLE
#define DURABLE 0 /* 1 is `durability = disk` */
#endif

#define NOBODY MEMBERS
#define BIT(i) (1 << (i))
#define MIN(a, b) ((a) < (b) -> (a) : (b))
#define MAX(a, b) ((a) > (b) -> (a) : (b))

/* Every quorum goes through these two. members.pml has the lists that change. */
#define MEMBER_LIST(m) (BIT(MEMBERS) - 1)
#define IS_MAJORITY(set, m) (2 * COUNT((set) & MEMBER_LIST(m)) > COUNT(MEMBER_LIST(m)))
#define COUNT(set) (((set) & 1) + ((set) >> 1 & 1) + ((set) >> 2 & 1))
#define THOSE(test, x) (test(0, x) | test(1, x) << 1 | test(2, x) << 2)
#define ANY(test) (test(0) || test(1) || test(2))

/*
 * A log is a number in octal, oldest record lowest, with each record's epoch for a digit. An epoch
 * is led once, so the epoch and the position say which record it is.
 */
#define LENGTH(log) (((log) > 0) + ((log) > 7) + ((log) > 63) + ((log) > 511))
#define RECORD(log, i) ((log) >> 3 * (i) & 7)
#define PREFIX(log, length) ((log) & (BIT(3 * (length)) - 1))
#define LAST_EPOCH(log) ((log) >> 3 * (((log) > 7) + ((log) > 63) + ((log) > 511)))
#define EXTENDS(log, prefix) (PREFIX(log, LENGTH(prefix)) == (prefix))
#define RANK(log) (8 * LAST_EPOCH(log) + LENGTH(log)) /* orders logs as votes do */

mtype = { FOLLOWER, CANDIDATE, LEADER, BLANK, RECOVERING, SOUND };

/* On disk. */
#ifdef FIRST_START
mtype standing[MEMBERS] = BLANK;
#else
mtype standing[MEMBERS] = SOUND;
#endif
byte ceiling[MEMBERS];
short disk[MEMBERS]; /* the log as of the last sync: a cut reaches it only with the next */

/* In and beside the ring. */
short ring[MEMBERS];  /* the true log, with whatever has landed unseen */
byte promise[MEMBERS];
byte grants[MEMBERS]; /* a bit for each epoch whose leader's writes can land */

/* In the process. */
mtype role[MEMBERS] = FOLLOWER;
byte tail[MEMBERS];   /* how much of the ring its owner has scanned */
byte synced[MEMBERS]; /* how much of the ring's log the disk has too */
byte commit[MEMBERS]; /* a leader's, and zero until a record of its own epoch commits */
byte goal[MEMBERS];   /* rule 8: the tail to sync, or zero */
byte heard[MEMBERS];  /* rule 9: whose beat it has read; its own bit marks round two */
bool saw_past[MEMBERS];

/*
 * Requests stay in flight, and can arrive late and again, until either end restarts. An answer
 * is put where its asker will find it at once, and is late in that the asker may act at any time.
 */
#define LINK(from, to) (MEMBERS * (from) + (to))
byte ballot_epoch[MEMBERS];
byte ballot_rank[MEMBERS];
byte votes[MEMBERS];
short request[MEMBERS]; /* the log up to its epoch start: all that a grant request's spans say */
byte named_tail[MEMBERS * MEMBERS]; /* zero if no grant request is in flight on that link */
byte held[MEMBERS * MEMBERS];       /* completed writes, or reported syncs if DURABLE */

/* What no member knows: it is kept for the properties and the bounds. */
byte owner[EPOCHS + 1] = NOBODY; /* set at an epoch's first use, so all orders of owners occur */
byte led;                        /* a bit for each epoch */
short acknowledged;              /* the longest log that any leader has committed */
byte acknowledged_in;            /* the highest epoch with a commit */
byte stale_reader = NOBODY;
byte faults;
bool wiped;

/* Members start alike, so it is enough to see runs where their first promises go by index. */
byte promisers;
#define IN_TURN(m) ((m) <= promisers)

hidden byte i, j, holders; /* scratch, within one step */
