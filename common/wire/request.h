/* What a client can ask of a member, and the replies. session.h says how they travel. */
#ifndef BATON_COMMON_WIRE_REQUEST_H
#define BATON_COMMON_WIRE_REQUEST_H

#include "common/base/bounds.h"
#include "common/wire/gaps.h"
#include "common/wire/kv.h"
#include "common/wire/lineage.h"
#include "common/wire/machine.h"
#include "common/wire/record.h"

/* A recovery can give an index to another entry, so the epoch says in whose log it committed. */
struct known_commit {
    uint64_t index;
    uint32_t epoch;    /* its low bits */
    uint64_t position; /* dates a command, which takes no index */
};

/*
 * Exactly once. An append may be sent again, to any member, with the same producer and sequence.
 * If an earlier attempt is in the log, the answer is its index, before any condition is tested.
 *
 * `unanswered` says how many of the producer's earlier appends still lack their final answer. With
 * none, any higher sequence is taken, and those skipped can no longer get in. Otherwise it must be
 * the next after the producer's last in the log, or the answer is REPLY_RETRY. So an append that
 * was refused keeps out all that were in flight behind it, until they are sent with a new count.
 *
 * `since` and `since_epoch` are a known_commit from before the first attempt was sent. Members
 * forget, and this tells whether an attempt could be among what was forgotten. If so the answer is
 * REPLY_FORGOTTEN. A client that knows that no other attempt can have got in takes the reply's
 * value and epoch instead, and tries again; for any other, the outcome stays unknown. The same goes
 * for a known_commit that this log has yet to reach, such as one of an earlier cluster.
 */
enum request_kind {
    /* Leader requests: any member takes them, and answers them in the order they were sent. */
    REQUEST_APPEND = 1,   /* payload: the entry. Reply value: its index, or a batch's first */
    REQUEST_BARRIER = 2,  /* reply value: the answer to its question, confirmed by a majority */
    REQUEST_TRANSFER = 3, /* reply value: the epoch in which that member leads */
    REQUEST_TRIM = 4,     /* reply value: the oldest index before */
    /*
     * Payload: an address. Reply value: its index, once it is a learner in a committed list. One
     * that is listed already gets the same answer, so both these requests may be sent again.
     */
    REQUEST_ADD_MEMBER = 5,
    /* A leader that is asked to remove itself hands over, and says to retry. */
    REQUEST_REMOVE_MEMBER = 6,
    /*
     * Payload: a command for the key store. It is applied once, by the same rules as an append,
     * with sequences of its own and a position as `since`. The reply has its verdict and amount,
     * and as value the revision after it. In a reply for several, each has the next revision.
     */
    REQUEST_COMMAND = 7,
    REQUEST_KEYS = 8,    /* asks the leader a keys_question */
    REQUEST_MACHINE = 9, /* see enum machine_step */
    /*
     * Payload: a `struct user`. Adds it, or removes the one with its name if it has no role. Reply
     * value: a position that has the change, or a user_refusal with such a position as amount.
     */
    REQUEST_USER = 10,

    /* Local requests: answered by the member itself, perhaps ahead of earlier leader requests. */
    REQUEST_STATUS = 16, /* reply payload: a status_report */
    /*
     * Gives entries from the member's own committed copy, at
     * least one, and waits until there is one. A newer read replaces a waiting one, which then
     * gets no reply. Reply payload: `count` times an entry_header and its bytes, padded to eight;
     * at most READ_REPLY_BYTES, and at most `max_entries`. Reply value:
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
     * A recovery has worked once there is a leader. Reply
     * value: the member whose log is taken. REPLY_INVALID: there is a leader, or can be one without
     * it. REPLY_UNAVAILABLE: this member cannot reach a majority. REPLY_DAMAGED: that log
     * lacks the machines' snapshots, which a shorter one has.
     */
    REQUEST_RECOVER = 19,
    /*
     * Has the member suffer an injection, once it has
     * answered. REPLY_INVALID: its hosts file does not allow that.
     */
    REQUEST_FAULT = 20,
    /*
     * Payload: a lookup_terms, and then any query. The member waits until it has got so far, and a
     * newer lookup replaces one that waits. It fails with REPLY_OUTDATED, REPLY_FORKED or
     * REPLY_INVALID.
     */
    REQUEST_LOOKUP = 21,
    /*
     * Reply value: a generation of the secret. With `rotate` it is the one that is to come, and
     * else the newest with which all members are done. REPLY_UNAVAILABLE: the members in `value`
     * are awaited.
     */
    REQUEST_SECRET = 22,
    /* One step of a backup: see common/wire/backup.h. A newer one replaces one that waits. */
    REQUEST_BACKUP = 24,
};

enum barrier_question {
    BARRIER_COMMIT = 0,        /* the commit index */
    BARRIER_OLDEST = 1,        /* the oldest index that is kept */
    BARRIER_CONFIGURATION = 2, /* the version of the committed list of members */
    BARRIER_RESERVE = 3,       /* a verdict on the reservation that it carries (reservation.h) */
    BARRIER_ERA = 4,           /* the first index in the era of `index`, or zero for era zero */
};

enum keys_question {
    KEYS_SYNC = 0, /* reply value: a position that is behind every acknowledged command */
    /* These two have a verdict, which is KV_OK or KV_NO_LEASE, and an amount in ns. */
    KEYS_RENEW = 1,     /* the lease's time, which counts from when the request was first sent */
    KEYS_TIME_LEFT = 2, /* about what is left of it */
};

enum lookup_subject {
    LOOKUP_KEYS = 1,     /* a kv_query follows. Reply payload: its kv_answer */
    LOOKUP_MACHINES = 2, /* reply payload: a machines_report */
    LOOKUP_USERS = 3,    /* reply payload: a users_report */
};

/* With zeros, the member answers from whatever it has. */
struct lookup_terms {
    struct lineage lineage; /* that came with the next two */
    uint64_t position;      /* it must have committed and applied the log up to here */
    int64_t revision;       /* and have this revision */
};

/* Begins an append's payload under REQUEST_IF_LOCK. The name follows, padded to eight. */
struct lock_fence {
    int64_t token;
    uint64_t name_length;
};

#define MAX_LOCK_NAME_BYTES 1024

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
    CHANGE_ADDRESS_TAKEN = 6,  /* under another index */
    CHANGE_OTHER_HOST = 7,     /* the fabric joins only members on one host */
    CHANGE_PORTS_OVERLAP = 16, /* plus the index of the member whose ports they are */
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
    REQUEST_IF_LAST = 1 << 3, /* only if the log's last index is `if_last` */
    REQUEST_FIELDS = 1 << 4,  /* the entry has ENTRY_FIELDS */
    /* The payload is 1 to MAX_BATCH_ENTRIES batch items. They share one sequence and one fate. */
    REQUEST_BATCH = 1 << 5,
    /*
     * `producer` and `sequence` are hashes of a Redis client's names for itself and the entry. They
     * come in any order, and `unanswered` plays no part.
     */
    REQUEST_OPAQUE_ID = 1 << 6,
    /* `since` or `if_last` means the entry with `if_era`. If another has that index, it says
     * nothing. */
    REQUEST_IF_ERA = 1 << 7,

    REQUEST_HAS_RING = 1 << 8, /* read: the client maps the ring, so REPLY_READ_IN_RING will do */
    REQUEST_IF_LOCK = 1 << 9,  /* append: only while a token holds a lock */
    REQUEST_HELD = 1 << 10,    /* read: trimmed entries too, for as long as the log has them */
};

struct append_body {
    union {
        uint64_t since;
        uint64_t if_last; /* instead, with REQUEST_IF_LAST; it then dates the append too */
    };
    union {
        uint64_t if_epoch;   /* only in this epoch, unless zero */
        uint64_t machine_id; /* instead, in a proposal: a restore can give its number to another */
    };
    uint16_t unanswered;
    uint16_t machine; /* unless zero, the number of the one to which it is proposed */
    union {
        uint32_t since_epoch; /* with zero, `since` is taken at its word */
        uint32_t if_era;      /* instead, with REQUEST_IF_ERA: an era's low half */
    };
};

struct barrier_body {
    uint64_t question;
    union {
        uint64_t epoch; /* BARRIER_RESERVE: in which it is wanted */
        uint64_t index; /* BARRIER_ERA */
    };
};

struct keys_body {
    uint64_t question;
    int64_t lease;
};

struct lookup_body {
    uint64_t subject;
};

struct transfer_body {
    uint64_t member;
};

struct trim_body {
    uint64_t oldest_index; /* to keep */
};

/* For adding a member, and for removing one. */
struct change_body {
    uint64_t member; /* ANY_INDEX lets the leader choose one for a newcomer */
    uint64_t reserved;
    uint32_t port; /* a newcomer's */
};

struct read_body {
    uint64_t first;
    uint64_t reserved;
    uint32_t max_entries; /* zero for no limit */
};

struct recover_body {
    uint64_t start;      /* 1 starts it, and 0 only asks whose log would be taken */
    uint64_t shown_last; /* of that log, as the asker saw it. Zero: as the member sees it */
};

struct fault_body {
    uint64_t duration_ns;
    uint64_t reserved;
    uint32_t injection;
};

/* The change is made only if the users are as they were at that commit. Zeros ask for no check. */
struct user_body {
    uint64_t since; /* a position */
    uint64_t era;
};

struct backup_body {
    uint64_t snapshot_id; /* unless zero, only the chunks of that snapshot are wanted */
};

struct secret_body {
    uint64_t rotate;
    uint64_t ends_sessions; /* those that were opened with the old secret */
};

/* The one form of a request, from a client's call to the leader. `kind` says which body it has. */
struct request {
    uint32_t length;
    uint8_t kind;
    uint8_t user; /* as in struct rights. A member sets it, unless a port or a peer has */
    uint16_t flags;
    uint64_t producer; /* append: random, one for each client handle. Zero is never matched */
    uint64_t sequence; /* append: counts that producer's entries from 1. Else: echoed as `tag` */
    union {
        struct append_body append; /* a command's too */
        struct keys_body keys;
        struct machine_body machine;
        struct lookup_body lookup;
        struct barrier_body barrier;
        struct transfer_body transfer;
        struct trim_body trim;
        struct change_body change;
        struct read_body read;
        struct recover_body recover;
        struct fault_body fault;
        struct secret_body secret;
        struct user_body user_change;
        struct backup_body backup;
    };
    uint64_t epoch;  /* between members only: the epoch whose leader this is meant for */
    uint64_t origin; /* the user's mark, and between members which session asked */
};

/* An origin has a session's number, then a user's mark, and in its top byte a member. */
#define ORIGIN_MARK_SHIFT 40

static inline uint64_t origin_with_mark(uint16_t mark)
{
    return (uint64_t)mark << ORIGIN_MARK_SHIFT;
}

static inline uint64_t origin_without_mark(uint64_t origin)
{
    return origin & ~origin_with_mark(UINT16_MAX);
}

_Static_assert(sizeof(struct request) == 64, "a body has 24 bytes on the wire");

static inline uint64_t append_epoch(const struct append_body *append)
{
    return append->machine == 0 ? append->if_epoch : 0;
}

static inline bool append_is_conditional(const struct request *request)
{
    return append_epoch(&request->append) != 0 ||
           (request->flags & (REQUEST_IF_LAST | REQUEST_IF_LOCK)) != 0;
}

static inline bool request_drops_machine(const struct request *request)
{
    return request->kind == REQUEST_MACHINE && request->machine.step == MACHINE_DROP;
}

/* Full disks can leave a cluster with no leader. These need none, unless they are a user's. */
static inline bool request_makes_room(const struct request *request)
{
    return request->kind == REQUEST_TRIM || request_drops_machine(request);
}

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
    REPLY_REFUSED = 11,    /* value: a change_refusal or a machine_refusal. Recover: unlisted */
    REPLY_REPLACED = 12,   /* read: the log does not have the entry in `after`, and never will */
    REPLY_OUTDATED = 13,   /* read: the log has another lineage by now, so ask the leader again */
    REPLY_FORKED = 14,     /* read: this member's log and another's contradict each other */
    REPLY_FENCED = 15,     /* this attempt was not appended: the token does not hold the lock */
    REPLY_DENIED = 16,     /* not done, and replaces none. Value: the role it needs; 0: user gone */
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
    REPLY_READ_IN_RING = 7, /* as REPLY_READ with entries, but the payload is a ring_extent */
    REPLY_LOOKUP = 8,
    REPLY_SECRET = 9,
    REPLY_BACKUP = 12,
};

/* The kind of reply that a request of that kind gets, when it is refused. */
static inline enum reply_kind reply_kind_for(uint8_t request_kind)
{
    switch (request_kind) {
    case REQUEST_STATUS:
        return REPLY_STATUS;
    case REQUEST_READ:
        return REPLY_READ;
    case REQUEST_VERIFY:
        return REPLY_VERIFY;
    case REQUEST_RECOVER:
        return REPLY_RECOVER;
    case REQUEST_FAULT:
        return REPLY_FAULT;
    case REQUEST_LOOKUP:
        return REPLY_LOOKUP;
    case REQUEST_SECRET:
        return REPLY_SECRET;
    case REQUEST_BACKUP:
        return REPLY_BACKUP;
    default:
        return REPLY_LEADER;
    }
}

struct reply {
    uint32_t length;
    uint16_t kind;
    uint16_t status;
    uint32_t count;
    union {
        struct gaps gaps; /* of each append that succeeded with REQUEST_OPAQUE_ID, or zero */
        struct kv_verdict verdict;
    };
    uint64_t value;
    uint64_t epoch; /* leader replies: the epoch of the leader */
    uint64_t tag;   /* reads and lookups: the request's sequence. Between members: its origin */

    /* In reads and in a leader's own replies. */
    union {
        uint64_t era;    /* of the entries that `value` names, if it is an index */
        uint64_t amount; /* instead, with a verdict */
    };
    struct lineage lineage;
};

struct entry_header {
    uint32_t length;
    uint32_t flags; /* of entry_flag */
    uint64_t epoch;
    uint64_t producer;
    uint64_t sequence;
};

/*
 * Committed records, of at most READ_REPLY_BYTES, whose last entries are those of the reply. They
 * may be overwritten at any time. A copy is good if its checksums lead from one point to the other.
 */
struct ring_extent {
    struct log_point from;
    struct log_point to;
};

#define READ_REPLY_BYTES (MAX_ENTRY_BYTES + 4 * KIB)

#endif
