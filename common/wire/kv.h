/*
 * The key store's commands, which are a stored format, and its queries.
 *
 * The data model is etcd's. Keys are ordered as bytes, and are never empty. A range is `key` up to
 * but not including `end`: an empty end means that key alone, and one zero byte means no end.
 *
 * A command's outcome has a fixed size. All else that a transaction would answer follows from the
 * command and the store's history, so a client that wants it asks any member, by queries.
 */
#ifndef BATON_COMMON_WIRE_KV_H
#define BATON_COMMON_WIRE_KV_H

#include "common/base/bounds.h"

/* kv_code_text() spells these limits out. */
#define KV_MAX_DATA_BYTES (3 * MIB / 2) /* of all keys, ends and values in one command */
#define KV_MAX_COMMAND_BYTES (KV_MAX_DATA_BYTES + 64 * KIB)
#define KV_MAX_KEY_BYTES (128 * KIB)
#define KV_MAX_BRANCH_OPS 128 /* in each of a transaction's three lists */
#define KV_MAX_OPS 1024       /* in a command, nested ones and comparisons included */
#define KV_MAX_DEPTH 16
#define KV_MAX_ANSWER_BYTES (KV_MAX_COMMAND_BYTES + 256 * KIB)

#define KV_MIN_TTL_NS (10 * MILLISECOND)
#define KV_MAX_TTL_NS (SECOND * 86400 * 365 * 100)

/* A lease ends no sooner than its time if no clock runs this much faster than its holder's. */
#define KV_CLOCK_DRIFT_PERCENT 10

/* After a recovery, a lock is free only once its contender's ttl, and at least this, is over. */
#define KV_LEAST_RECOVERY_WAIT_NS (2 * SECOND)

/* How long anybody else must wait for a holder's ttl to be over. */
static inline uint64_t kv_padded_ns(uint64_t ttl_ns)
{
    return ttl_ns + (ttl_ns + 99) / 100 * KV_CLOCK_DRIFT_PERCENT;
}

enum kv_code {
    KV_OK = 0,
    KV_MALFORMED = 1,
    KV_EMPTY_KEY = 2,
    KV_TOO_LARGE = 3,     /* a key, or all the data */
    KV_TOO_MANY_OPS = 4,  /* or nested too deeply */
    KV_DUPLICATE_KEY = 5, /* a transaction could put one key twice, or put and delete it */
    KV_FULL = 6,
    KV_NO_LEASE = 7,
    KV_LEASE_EXISTS = 8,
    KV_BAD_TTL = 9,
    KV_NO_KEY = 10, /* whose value or lease a put was to keep */
    KV_COMPACTED = 11,
    KV_FUTURE_REVISION = 12,
};

/* Commands */

enum kv_command_kind {
    KV_CHANGE = 1,  /* followed by one kv_op: a put, a delete or a transaction */
    KV_COMPACT = 2, /* this and the rest are followed by a kv_arguments. Number: the revision */
    KV_GRANT = 3,   /* number: the lease's id, which is not zero. Amount: its time, in ns */
    KV_REVOKE = 4,  /* number: the lease's id */
    /* Only a leader writes these, and kv/ alone knows their arguments. */
    KV_RENEW = 16,
    KV_EXPIRE = 17,
    KV_CLOCK = 18,
    KV_FORGET = 19,
    KV_JUMP = 20,
};

#define KV_STORE_IS_FULL 1U

/* A client sets `kind`, and leaves the rest zero for the leader to fill in. */
struct kv_command {
    uint16_t kind;
    uint8_t flags;
    uint8_t user; /* these three are as in the request (common/wire/request.h) */
    uint32_t unanswered;
    uint64_t since;
};

struct kv_arguments {
    int64_t number;
    uint64_t amount;
};

/* A whole command of any kind but KV_CHANGE. */
struct kv_order {
    struct kv_command command;
    struct kv_arguments arguments;
};

enum kv_op_kind {
    KV_OP_PUT = 1,     /* other: the value. Number: the lease, or zero */
    KV_OP_DELETE = 2,  /* other: the end */
    KV_OP_RANGE = 3,   /* other: the end. Number: the revision, or zero. It is only checked */
    KV_OP_TXN = 4,     /* followed by its comparisons, and then the ops of its two branches */
    KV_OP_COMPARE = 5, /* other: the end, and then the value of `value_length` bytes */
};

enum kv_op_flag {
    KV_KEEP_VALUE = 1 << 0, /* put: as etcd's ignore_value */
    KV_KEEP_LEASE = 1 << 1,
    /* On the first op: the client will ask for details, so members keep what that takes a while. */
    KV_WANTS_DETAILS = 1 << 2,
};

enum kv_target {
    KV_VERSION = 0,
    KV_CREATED = 1,
    KV_MODIFIED = 2,
    KV_VALUE = 3,
    KV_LEASE = 4,
};

enum kv_relation {
    KV_EQUAL = 0,
    KV_GREATER = 1,
    KV_LESS = 2,
    KV_NOT_EQUAL = 3,
};

/*
 * Followed by the key and the other bytes, together padded to a multiple of eight. A command's ops
 * are numbered from zero in the order in which they lie, whether they run or not.
 */
struct kv_op {
    uint8_t kind;
    uint8_t flags;
    uint8_t target; /* a comparison's, as is the next */
    uint8_t relation;
    uint32_t key_length;
    uint32_t other_length;
    uint32_t value_length; /* a comparison's. It is part of `other_length` */
    union {
        int64_t number;
        struct {
            uint16_t comparisons;
            uint16_t successes;
            uint16_t failures;
            uint16_t reserved;
        } txn;
    };
};

_Static_assert(sizeof(struct kv_order) == 32 && sizeof(struct kv_op) == 24, "a stored format");

enum kv_verdict_flag {
    KV_SUCCEEDED = 1 << 0, /* the outermost transaction's comparisons held, or there was none */
    KV_WROTE = 1 << 1,     /* it made a revision, and so saw the one before */
};

/* Unless the code is KV_OK, the command has changed nothing. */
struct kv_verdict {
    uint16_t code;
    uint16_t flags;
};

/* Queries */

enum kv_query_kind {
    /*
     * The keys of a range, in order, as of `revision`, or the latest if that is zero. With KV_MORE
     * in the answer, ask again from just behind its last key, at the answer's revision.
     */
    KV_QUERY_RANGE = 1,
    /*
     * Followed by one transaction in place of the range. Judges it against `revision`, or the
     * latest, and changes nothing. The answer's `count` bytes follow it, one for each op: KV_RUNS,
     * with KV_HOLDS for a transaction whose comparisons hold; or zero.
     */
    KV_QUERY_PATH = 2,
    /*
     * The changes to a range in their order, from `step` of `revision` on; or from the next
     * revision, if that is zero. Unless KV_NO_WAIT, it waits until it has one, but never when the
     * revision was zero. Ask again with the answer's `revision` and `step`. If a change and its
     * previous item are too large for one answer, the change comes first in the next.
     */
    KV_QUERY_WATCH = 3,
    /*
     * The key is a lock's name. Gives the oldest key under NAME/, or none if a recovery has voided
     * its token. Unless `number` is zero, that is a contender's token, and the query waits until
     * this holds the lock (and is given), or is gone or void (and nothing is). With a holder, the
     * answer's total is how many ns at least have passed since the latest recovery, or UINT64_MAX.
     * With KV_NO_WAIT, a contender that would have to wait is given the one just before it.
     */
    KV_QUERY_HOLDER = 4,
    /*
     * The lease with id `number`: its keys in order from `key` on, in pages as for a range. The
     * answer's total is its time in ns.
     */
    KV_QUERY_LEASE = 5,
    /* The ids from `number` on, each as an item's lease, in pages. */
    KV_QUERY_LEASES = 6,
    /* The answer is followed by a kv_summary. */
    KV_QUERY_SUMMARY = 7,
};

enum kv_query_flag {
    KV_KEYS_ONLY = 1 << 0,
    KV_COUNT = 1 << 1,      /* range: the answer's total counts the whole range */
    KV_COUNT_ONLY = 1 << 2, /* and no items are given */
    /*
     * Range and path: this goes on with a read, or asks for a command's details. It is answered
     * for as long as the member has that revision, even if a compaction has passed it.
     */
    KV_CONTINUES = 1 << 3,
    KV_AT_STEP = 1 << 4,  /* range: of `revision`, it sees only what the ops before `step` did */
    KV_PREVIOUS = 1 << 5, /* watch: an item for what was there before precedes each change */
    KV_NO_PUTS = 1 << 6,
    KV_NO_DELETES = 1 << 7,
    KV_NO_WAIT = 1 << 8,
    /*
     * Watch: it also answers with no change, once it has come far or a compaction has passed its
     * start. The member keeps the place of each answer for a while, for a query with KV_CONTINUES.
     */
    KV_PROGRESS = 1 << 9,
};

/* Followed by the key and the end, together padded to a multiple of eight. */
struct kv_query {
    uint16_t kind;
    uint16_t flags;
    uint32_t key_length;
    uint32_t end_length;
    uint32_t limit; /* of items; zero for as many as make a good page */
    int64_t revision;
    uint64_t step;
    int64_t number;
};

#define KV_RUNS 1U
#define KV_HOLDS 2U

#define KV_MORE 1U /* a watch's revision has more changes, or a range more keys */

/* Followed by `count` items. */
struct kv_answer {
    uint16_t code;
    uint16_t flags;
    uint32_t count;
    int64_t revision; /* that was read; for a watch, the next to ask for */
    uint64_t step;
    int64_t latest;
    int64_t compacted; /* the oldest revision that can be read, or zero */
    uint64_t total;
};

enum kv_item_flag {
    KV_IS_DELETION = 1 << 0, /* only its key and `modified` are set */
    KV_IS_PREVIOUS = 1 << 1,
};

/* Followed by the key and the value, together padded to a multiple of eight. */
struct kv_item {
    uint32_t key_length;
    uint32_t value_length;
    uint32_t flags;
    uint32_t reserved;
    int64_t created;
    int64_t modified;
    int64_t version;
    int64_t lease;
};

struct kv_summary {
    uint64_t keys;
    uint64_t leases;
    uint64_t bytes;      /* what counts against the limit */
    uint64_t live_bytes; /* the part of that which no compaction would free */
    uint64_t limit_bytes;
};

#endif
