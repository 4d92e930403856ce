/*
 * How libbaton talks to a member on the same host.
 *
 * The client connects to the member's Unix stream socket and receives a session_hello with a
 * sealed memfd of SESSION_BYTES: a session_page, the request queue, then the reply queue. From
 * then on the socket is a doorbell (any byte means "look at the memory"), and closing it ends the
 * session. To sleep, a side sets its `asleep` flag, issues a full fence, looks at its queue once
 * more and then waits on the socket. After publishing, a side issues a full fence and, if the
 * other's flag is set, clears it and sends a byte. A client's byte may say where it runs.
 *
 * A frame is a header, then `length` bytes padded to a multiple of eight, published whole.
 */
#ifndef BATON_COMMON_SESSION_H
#define BATON_COMMON_SESSION_H

#include "common/batch.h"
#include "common/bounds.h"
#include "common/gaps.h"
#include "common/lineage.h"
#include "common/queue.h"
#include "common/roster.h"

#define SESSION_SOCKET_NAME "socket" /* in runtime_dir/node-N */
#define SESSION_MAGIC 0x534e5442u    /* "BTNS" */
#define SESSION_VERSION 2

#define SESSION_PAGE_BYTES (4 * KIB)
#define SESSION_QUEUE_BYTES (2 * MIB)
#define SESSION_BYTES (SESSION_PAGE_BYTES + 2 * SESSION_QUEUE_BYTES)

/*
 * A client keeps at most this many leader requests unanswered, and one read and two statuses, so
 * its replies always fit. The member closes a session whose replies do not.
 */
#define SESSION_MAX_IN_FLIGHT 8192

struct session_page {
    struct queue_counters requests;
    struct queue_counters replies;
    alignas(128) _Atomic uint32_t member_asleep;
    alignas(128) _Atomic uint32_t client_asleep;
    /*
     * The epoch of the leader to which this member can pass requests, or zero. Its low four bits
     * are the leader's index. A change rings the doorbell.
     */
    alignas(128) _Atomic uint64_t leader_epoch;
    /* Advances every heartbeat while the member's protocol thread runs. */
    _Atomic uint64_t pulse;
    /* An index that is known to be committed. Refreshed with the pulse; a recovery can lower it. */
    _Atomic uint64_t commit;
    /* The member is stopping, and will do none of the requests that it has not answered. */
    _Atomic uint32_t farewell;
    /* The version of its committed list of members, which a status gives. A change rings. */
    _Atomic uint32_t roster_version;
    _Atomic uint32_t commit_epoch; /* see struct known_commit */
    /* It shows no leader because logs have forked, which lasts until an operator acts. */
    _Atomic uint32_t forked;
    /*
     * For a client that must bound its memory: unless zero, the most payload in a read's reply.
     * A read whose first entry is larger waits, and the member shows the size in `read_wants` and
     * rings. That is zero again by the time of the reply. Ring after raising the allowance.
     */
    alignas(128) _Atomic uint64_t read_allowance;
    _Atomic uint64_t read_wants;
};

/* A recovery can give an index to another entry, so the epoch says in whose log it committed. */
struct known_commit {
    uint64_t index;
    uint32_t epoch; /* its low bits */
};

/* In this order an index may be read with an older epoch, which is safe, but never with a newer. */
static inline void page_show_commit(struct session_page *page, struct known_commit commit)
{
    atomic_store_explicit(&page->commit, commit.index, memory_order_relaxed);
    atomic_store_explicit(&page->commit_epoch, commit.epoch, memory_order_release);
}

static inline struct known_commit page_commit(const struct session_page *page)
{
    uint32_t epoch = atomic_load_explicit(&page->commit_epoch, memory_order_acquire);
    return (struct known_commit){atomic_load_explicit(&page->commit, memory_order_relaxed), epoch};
}

/*
 * Exactly once. An append may be sent again, to any member, with the same producer and sequence.
 * If an earlier attempt is in the log, the answer is its index, before any condition is tested.
 *
 * `count` says how many of the producer's earlier appends still lack their final answer. With
 * none, any higher sequence is taken, and those skipped can no longer get in. Otherwise it must be
 * the next after the producer's last in the log, or the answer is REPLY_RETRY. So an append that
 * was refused keeps out all that were in flight behind it, until they are sent with a new count.
 *
 * `argument` and `since_epoch` are a known_commit from before the first attempt was sent. Members
 * forget, and this tells whether an attempt could be among what was forgotten. If so the answer is
 * REPLY_FORGOTTEN. A client that knows that no other attempt can have got in takes the reply's
 * value and epoch instead, and tries again; for any other, the outcome stays unknown. The same goes
 * for a known_commit that this log has yet to reach, such as one of an earlier cluster.
 */
enum request_kind {
    /* Leader requests: any member takes them, and answers them in the order they were sent. */
    REQUEST_APPEND = 1,   /* payload: the entry. Reply value: its index, or a batch's first */
    REQUEST_BARRIER = 2,  /* reply value: the commit index, confirmed by a majority */
    REQUEST_TRANSFER = 3, /* argument: a member. Reply value: the epoch in which it leads */
    REQUEST_TRIM = 4,     /* argument: the oldest index to keep. Reply value: the oldest before */
    /*
     * Payload: an address. `count`: its port. `argument`: the index that it is to have, or
     * ANY_INDEX. Reply value: its index, once it is a learner in a committed list. One that is
     * listed already gets the same answer, so both these requests may be sent again.
     */
    REQUEST_ADD_MEMBER = 5,
    /* argument: a member. A leader that is asked to remove itself hands over, and says to retry. */
    REQUEST_REMOVE_MEMBER = 6,

    /* Local requests: answered by the member itself, perhaps ahead of earlier leader requests. */
    REQUEST_STATUS = 16, /* reply payload: a status_report */
    /*
     * argument: the first index wanted. Gives entries from the member's own committed copy, at
     * least one, and waits until there is one. A newer read replaces a waiting one, which then
     * gets no reply. Reply payload: `count` times an entry_header and its bytes, padded to eight;
     * at most READ_REPLY_BYTES, and at most the request's `count` unless that is zero. Reply value:
     * the index of the first. All have one era. The request's payload, if any, is a read_terms.
     */
    REQUEST_READ = 17,
    /*
     * Has every reachable member check its stored log, mend what it can, and compare it with what
     * this member knows to be committed. Takes as long as reading the log. Reply payload: a
     * verify_report; or REPLY_UNAVAILABLE if this member is already doing one for somebody else.
     */
    REQUEST_VERIFY = 18,
    /*
     * argument: 0 only asks, 1 starts a recovery, which has worked once there is a leader. Reply
     * value: the member whose log is taken. REPLY_INVALID: there is a leader, or can be one without
     * it. REPLY_UNAVAILABLE: this member cannot reach a majority.
     */
    REQUEST_RECOVER = 19,
    /*
     * Has the member suffer the injection in `count` for `argument` nanoseconds, once it has
     * answered. REPLY_INVALID: its hosts file does not allow that.
     */
    REQUEST_FAULT = 20,
    /* One step of a backup: see common/backup.h. A newer one replaces one that waits. */
    REQUEST_BACKUP = 24,
};

/* As a barrier's `argument`: the reply's value is the oldest index that is kept instead. */
#define BARRIER_OLDEST 1
/* Likewise: the version of the committed list of members. */
#define BARRIER_ROSTER 2
/* Likewise: a verdict, on the reservation that it carries (common/reservation.h). */
#define BARRIER_RESERVE 3
/* Likewise: the first index in the era of the index in `sequence`, or zero for era zero. */
#define BARRIER_ERA 4

/* Which log a read is meant for. A member that is behind waits until it can tell. */
struct read_terms {
    /* Unless zero, what a barrier gave. With it, even REQUEST_NO_WAIT waits for a verdict. */
    struct lineage lineage;
    struct entry_id after; /* the last that the client has read */
};

#define ANY_INDEX MAX_MEMBERS

enum change_refusal {
    CHANGE_NOT_LISTED = 1,
    CHANGE_LAST_VOTER = 2,
    CHANGE_NO_MAJORITY = 3, /* too few of the voters that would remain are alive and sound */
    CHANGE_FULL = 4,
    CHANGE_INDEX_TAKEN = 5,
    CHANGE_ADDRESS_TAKEN = 6, /* under another index */
};

enum injection {
    INJECT_NONE = 0, /* only asks whether faults are allowed */
    INJECT_KILL = 1,
    INJECT_FREEZE = 2,
    INJECT_ISOLATE = 3,
};

enum request_flag {
    /*
     * Once a leader request ends in REPLY_RETRY or REPLY_UNKNOWN, the member answers all that it
     * has not yet taken with REPLY_RETRY, so that no append overtakes one that failed. The client
     * waits for those answers, and sets this flag on the first request of its next attempt.
     */
    REQUEST_RESUME = 1 << 0,
    REQUEST_SYNC = 1 << 1,    /* append: answer once a majority has it on disk */
    REQUEST_NO_WAIT = 1 << 2, /* read: answer with no entries rather than wait for a commit */

    /* The rest are for appends. */
    REQUEST_IF_LAST = 1 << 3, /* only if the log's last index is `argument` */
    REQUEST_FIELDS = 1 << 4,  /* the entry has ENTRY_FIELDS */
    /* The payload is 1 to MAX_BATCH_ENTRIES batch items. They share one sequence and one fate. */
    REQUEST_BATCH = 1 << 5,
    /*
     * `producer` and `sequence` are hashes of a Redis client's names for itself and the entry. They
     * come in any order, and `count` plays no part.
     */
    REQUEST_OPAQUE_ID = 1 << 6,
    /* `argument` means the entry with `if_era`. If another has that index, it says nothing. */
    REQUEST_IF_ERA = 1 << 7,
};

/* The doorbell of a client on that processor, which its member then avoids. It is never zero. */
static inline uint8_t doorbell_from(int cpu)
{
    return (uint8_t)((unsigned)cpu % UINT8_MAX + 1);
}

struct request {
    uint32_t length;
    uint16_t kind;
    uint16_t flags;
    uint64_t producer; /* append: random, one for each client handle. Zero is never matched */
    uint64_t sequence; /* append: counts that producer's entries from 1. Read: echoed as `tag` */
    uint64_t argument;
    uint64_t if_epoch; /* append: only in this epoch, unless zero */
    uint32_t count;
    union {
        uint32_t since_epoch; /* append: see above. With zero, `argument` is taken at its word */
        uint32_t if_era;      /* instead, with REQUEST_IF_ERA: an era's low half */
    };
    uint64_t epoch;  /* between members only: the epoch whose leader this is meant for */
    uint64_t origin; /* between members only: which session asked */
};

enum reply_status {
    REPLY_OK = 0,
    REPLY_RETRY = 1,       /* this attempt was not done, and never will be */
    REPLY_UNKNOWN = 2,     /* the leader was lost: it may or may not have been done */
    REPLY_TOO_LARGE = 3,   /* not done. Value: the limit in bytes */
    REPLY_INVALID = 4,     /* not done: unknown kind or flag, or an argument out of range */
    REPLY_UNAVAILABLE = 5, /* transfer: that member is dead or unsound, or ran out of time */
    REPLY_TRIMMED = 6,     /* read. Value: the oldest index */
    REPLY_DAMAGED = 7,     /* read: this member's copy is damaged. Value: the entry's index */
    REPLY_WRONG_EPOCH = 8, /* this attempt was not appended. Value: the leader's epoch */
    REPLY_WRONG_LAST = 9,  /* nor this. Value: the log's last index, committed or not */
    REPLY_FORGOTTEN = 10,  /* nor this, but an earlier one may have been. Value: the commit index */
    REPLY_REFUSED = 11,    /* a change: the value is a change_refusal. Recover: it is unlisted */
    REPLY_REPLACED = 12,   /* read: the log does not have the entry in `after`, and never will */
    REPLY_OUTDATED = 13,   /* read: the log has another lineage by now, so ask the leader again */
    REPLY_FORKED = 14,     /* read: this member's log and another's contradict each other */
};

enum reply_kind {
    /* Answers the `count` oldest unanswered leader requests. If several, they have consecutive
     * indexes. */
    REPLY_LEADER = 1,
    REPLY_STATUS = 2,
    REPLY_READ = 3,
    REPLY_VERIFY = 4,
    REPLY_RECOVER = 5,
    REPLY_FAULT = 6,
    REPLY_BACKUP = 12,
};

struct reply {
    uint32_t length;
    uint16_t kind;
    uint16_t status;
    uint32_t count;
    struct gaps gaps; /* of each append that succeeded with REQUEST_OPAQUE_ID; otherwise zero */
    uint64_t value;
    uint64_t epoch; /* leader replies: the epoch of the leader */
    uint64_t tag;   /* reads: the request's sequence. Between members: its origin */

    /* In reads and in a leader's own replies. */
    uint64_t era; /* of the entries that `value` names, if it is an index */
    struct lineage lineage;
};

struct entry_header {
    uint32_t length;
    uint32_t flags; /* of entry_flag */
    uint64_t epoch;
    uint64_t producer;
    uint64_t sequence;
};

#define READ_REPLY_BYTES (MAX_ENTRY_BYTES + 4 * KIB)

enum member_role {
    MEMBER_UNREACHABLE = 0,
    MEMBER_LEADER = 1,
    MEMBER_FOLLOWER = 2,
    MEMBER_CANDIDATE = 3,
    MEMBER_LEARNER = 4,
    MEMBER_RECOVERING = 5,
    MEMBER_BLANK = 6,
    MEMBER_FORKED = 7,
};

/* A member as the answering member last saw it, at most a heartbeat or so ago. */
struct member_report {
    int32_t index;
    int32_t role;
    int32_t writer; /* who may write its ring (a leader: itself), or NO_MEMBER */
    uint32_t reserved;
    uint64_t commit; /* an entry index, as is the next */
    uint64_t last;   /* in its log, committed or not */
};

struct status_report {
    int32_t self;
    int32_t leader; /* or NO_MEMBER */
    uint64_t epoch;
    uint64_t commit; /* entry indexes, as the answering member knows them */
    uint64_t oldest;
    uint32_t member_count;
    uint32_t level; /* the feature level in force */
    char fabric[16];
    char fabric_details[256]; /* its device and settings, for a person */
    char durability[16];
    char trouble[512]; /* why there is no leader, or what ails this member; or empty */
    struct member_report members[MAX_MEMBERS];
    struct roster roster; /* committed, with a row above for each of its members */
};

enum verify_state {
    VERIFY_UNREACHABLE = 0,
    VERIFY_GOOD = 1,
    VERIFY_DAMAGED = 2, /* after `checked`, and no peer had a good copy in time */
    VERIFY_DIFFERS = 3, /* its log is whole, but is another one */
    VERIFY_BEHIND = 4,  /* good as far as it goes, but it did not reach `through` in time */
    VERIFY_BUSY = 5,    /* with another member's request */
};

struct member_verdict {
    int32_t index;
    int32_t state;
    uint64_t first;   /* the oldest entry that it stores */
    uint64_t checked; /* the last entry found good */
    uint64_t mended;  /* damaged places that it fetched again from peers meanwhile */
};

struct verify_report {
    uint64_t through; /* the entry up to which the logs were compared */
    uint32_t member_count;
    uint32_t reserved;
    struct member_verdict members[MAX_MEMBERS];
};

#endif
