/*
 * libbaton: append to a Baton log, read it, and learn who leads.
 *
 * Threads. A handle may be used by one thread at a time. Handles share nothing, so give each
 * thread its own. A child must not use a handle that it inherited through fork(). The library
 * never exits, prints, raises a signal or installs a handler. Its own threads take no signals. Each
 * lease and each lock has one until it is closed. Others look up members' host names, and end with
 * the answer: numeric addresses need none.
 *
 * Time. A call blocks for no longer than its `wait_ns` or, if it has none, than the handle's
 * timeout for each request that it waits for. A signal does not cut a wait short. Only looking up
 * the name of a member on this host can take longer, if its own hosts file spells that otherwise.
 *
 * Growth. You allocate option structs: zero them and set `size` to their sizeof, as the _INIT
 * macros do. Zero is every field's default, and NULL stands for all defaults. The library
 * allocates results, which last until the next call on the same handle. Later versions may add
 * fields at the end of either, and may add flags, roles and failure codes.
 */
#ifndef BATON_H
#define BATON_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BATON_API __attribute__((visibility("default")))

#define BATON_MAX_ENTRY_BYTES 1048576
#define BATON_MAX_IN_FLIGHT 4096 /* appends submitted on one handle and not yet collected */
#define BATON_MAX_BATCH_ENTRIES 8192
#define BATON_FOREVER UINT64_MAX /* as a wait or a timeout */
#define BATON_NOBODY (-1)        /* in place of a member's index */

/*
 * BATON_OUTCOME_UNKNOWN is the only failure after which an entry may be in the log, or may still
 * get there. After any other, it is not and never will be. BATON_FORKED comes without waiting for
 * the timeout, if the only members that the handle can use have forked.
 */
#define BATON_CODES(X)                                        \
    X(BATON_OK, 0, "done")                                    \
    X(BATON_AGAIN, 1, "not yet")                              \
    X(BATON_END, 2, "nothing more")                           \
    X(BATON_NOT_APPENDED, 3, "not appended")                  \
    X(BATON_OUTCOME_UNKNOWN, 4, "outcome unknown")            \
    X(BATON_TOO_LARGE, 5, "entry too large")                  \
    X(BATON_INVALID, 6, "invalid argument")                   \
    X(BATON_BAD_CONFIG, 7, "bad hosts file")                  \
    X(BATON_UNREACHABLE, 8, "no member answers")              \
    X(BATON_NO_LEADER, 9, "no leader")                        \
    X(BATON_TIMED_OUT, 10, "timed out")                       \
    X(BATON_UNAVAILABLE, 11, "member unavailable")            \
    X(BATON_TRIMMED, 12, "entry trimmed")                     \
    X(BATON_DAMAGED, 13, "entry damaged")                     \
    X(BATON_NO_RESOURCES, 14, "out of memory or descriptors") \
    X(BATON_NOT_NEEDED, 15, "not needed")                     \
    X(BATON_NO_MAJORITY, 16, "no majority")                   \
    X(BATON_LOG_REPLACED, 17, "log replaced")                 \
    X(BATON_WRONG_EPOCH, 18, "wrong epoch")                   \
    X(BATON_WRONG_LAST, 19, "wrong last index")               \
    X(BATON_DENIED, 20, "access denied")                      \
    X(BATON_REFUSED, 21, "change refused")                    \
    X(BATON_FORKED, 22, "log forked")                         \
    X(BATON_NOT_FOUND, 23, "not found")                       \
    X(BATON_COMPACTED, 24, "revision compacted")              \
    X(BATON_FUTURE_REVISION, 25, "future revision")           \
    X(BATON_STORE_FULL, 26, "key store full")                 \
    X(BATON_NO_LEASE, 27, "no such lease")                    \
    X(BATON_EXISTS, 28, "exists already")                     \
    X(BATON_NOT_HOLDER, 29, "lock not held")                  \
    X(BATON_OLD_MEMBERS, 30, "upgrade not finished")          \
    X(BATON_MACHINE_FAILED, 31, "machine failed")             \
    X(BATON_NO_RESULT, 32, "committed, but with no result")

enum baton_code {
#define BATON_CODE_VALUE(name, value, text) name = (value),
    BATON_CODES(BATON_CODE_VALUE)
#undef BATON_CODE_VALUE
};

BATON_API const char *baton_code_text(enum baton_code code);
BATON_API const char *baton_version(void);

/* Handles */

struct baton;

#define BATON_OPEN_PINNED 1U  /* talk to `node` only, not to the best member */
#define BATON_OPEN_NETWORK 2U /* use the network even for members on this host */
/* For a short task of an operator's: at a member with too many clients, take a reserved session. */
#define BATON_OPEN_OPERATOR 4U

struct baton_options {
    size_t size;
    const char *hosts_file; /* default: $BATON_HOSTS, ./hosts.conf, /etc/baton/hosts.conf */
    uint64_t timeout_ns;    /* for each request, retries included; default: five seconds */
    uint32_t flags;
    int32_t node;
    /* With a user, the handle has that user's role, and uses the network even on a member's host.
     */
    const char *user;     /* default: $BATON_USER. An empty name means none */
    const char *password; /* default: $BATON_PASSWORD */
};
#define BATON_OPTIONS_INIT                                      \
    {                                                           \
        sizeof(struct baton_options), NULL, 0, 0, 0, NULL, NULL \
    }

/*
 * Connects, and fails as soon as it finds that no member runs. It needs no leader. Close the
 * handle even after a failure, when it is good only for baton_message().
 */
BATON_API enum baton_code baton_open(const struct baton_options *options, struct baton **client);

/* Does not wait: the outcome of an append that was not collected is unknown. Takes NULL. */
BATON_API void baton_close(struct baton *client);

/* The latest failure on this handle, in words for a person. Takes NULL. */
BATON_API const char *baton_message(const struct baton *client);

/*
 * Appending. An entry that meets a failover, or the death of the handle's member, is sent again
 * until the timeout, and gets into the log once at most.
 */

#define BATON_APPEND_SYNC 1U     /* answer only once a majority has the entry on disk */
#define BATON_APPEND_MORE 2U     /* baton_submit() may keep it back, to send several at once */
#define BATON_APPEND_IF_LAST 4U  /* `if_last` applies */
#define BATON_APPEND_IF_EPOCH 8U /* `if_epoch` applies even if it is zero, which no leader has */

#define BATON_NO_EPOCH UINT64_MAX /* no leader has it either, so as `if_epoch` it always fails */

struct baton_append_options {
    size_t size;
    uint64_t flags;
    uint64_t if_epoch; /* unless zero: only in this epoch, or else BATON_WRONG_EPOCH */
    uint64_t if_last;  /* only right behind this index (0: in an empty log), or BATON_WRONG_LAST */
    /* Unless NULL: only while the token holds that lock, which zero never does. */
    const char *if_lock;
    int64_t if_token; /* or else BATON_NOT_HOLDER */
};
#define BATON_APPEND_OPTIONS_INIT                             \
    {                                                         \
        sizeof(struct baton_append_options), 0, 0, 0, NULL, 0 \
    }

struct baton_receipt {
    void *context;  /* as submitted */
    uint64_t index; /* a batch's first; zero after a failure */
    uint64_t epoch; /* of the leader that acknowledged it or found a condition false; or zero */
    uint64_t producer;
    uint64_t sequence;
    uint64_t last; /* after BATON_WRONG_LAST: an index that the log had reached instead */
    /* A change to keys has these in place of an index. They are as in a baton_kv_result. */
    int64_t revision;
    uint64_t deleted;
    int succeeded;
};

/* One entry of a batch. Unlike the other structs, it will never grow. */
struct baton_item {
    const void *data;
    size_t length;
};

/* Appends one entry, behind any that were submitted, and waits for it. `index` may be NULL. */
BATON_API enum baton_code baton_append(struct baton *client, const void *data, size_t length,
                                       const struct baton_append_options *options, uint64_t *index);

/*
 * Copies an entry into the pipeline, without waiting. On BATON_OK it will have exactly one
 * receipt; otherwise it was not taken. BATON_AGAIN says that the pipeline is full: collect first.
 *
 * Entries reach the log in the order they were submitted. When one fails, other than by its size,
 * each that you submit before you collect that failure ends in BATON_NOT_APPENDED or
 * BATON_OUTCOME_UNKNOWN.
 */
BATON_API enum baton_code baton_submit(struct baton *client, const void *data, size_t length,
                                       const struct baton_append_options *options, void *context);

/*
 * The same two for a batch: 1 to BATON_MAX_BATCH_ENTRIES entries that get consecutive indexes, or
 * none of which is appended. They share one sequence number and one receipt. Each counts as its
 * length, rounded up to eight, and eight bytes more; together they must fit BATON_MAX_ENTRY_BYTES.
 */
BATON_API enum baton_code baton_append_batch(struct baton *client, const struct baton_item *items,
                                             size_t count,
                                             const struct baton_append_options *options,
                                             uint64_t *first_index);
BATON_API enum baton_code baton_submit_batch(struct baton *client, const struct baton_item *items,
                                             size_t count,
                                             const struct baton_append_options *options,
                                             void *context);

/*
 * The receipt of the latest append that was collected or waited for. It is all zero before the
 * first, and after a blocking append that was refused for its arguments.
 */
BATON_API const struct baton_receipt *baton_latest_receipt(const struct baton *client);

/*
 * Sends what BATON_APPEND_MORE kept back. So do a submit without that flag, every call that
 * waits, and a baton_collect() that has no receipt at hand.
 */
BATON_API void baton_flush(struct baton *client);

/*
 * Returns the outcome of the oldest uncollected append, and gives its receipt unless `receipt` is
 * NULL. There is no receipt with BATON_AGAIN (`wait_ns` passed first) or BATON_END (nothing is in
 * flight). Retries and failover happen only inside calls, so keep collecting.
 */
BATON_API enum baton_code baton_collect(struct baton *client, uint64_t wait_ns,
                                        const struct baton_receipt **receipt);

/*
 * A descriptor for your event loop, or -1 if none can be made. It stays the same for the handle's
 * life; never read or close it. Before each sleep, call baton_collect() with no wait until it says
 * BATON_AGAIN or BATON_END. The descriptor then turns readable when another call is due.
 */
BATON_API int baton_fd(struct baton *client);

/* The cluster */

enum baton_role {
    BATON_ROLE_UNREACHABLE = 0,
    BATON_ROLE_LEADER = 1,
    BATON_ROLE_FOLLOWER = 2,
    BATON_ROLE_CANDIDATE = 3,
    BATON_ROLE_LEARNER = 4,
    BATON_ROLE_RECOVERING = 5,
    BATON_ROLE_BLANK = 6,
    BATON_ROLE_FORKED = 7, /* the cluster contradicts its log, so it serves nothing */
};

struct baton_member {
    int index;
    const char *address; /* as the cluster's list has it */
    int port;
    enum baton_role role;
    int writer; /* who may write this member's ring, or BATON_NOBODY */
    uint64_t commit;
    uint64_t last;    /* the newest entry in its log, committed or not */
    int voter;        /* zero for a learner, whatever its role */
    uint64_t log_end; /* the bytes ever in its log, so it also rises with keys; zero if unknown */
};

struct baton_status {
    int node;   /* the member whose view this is */
    int leader; /* or BATON_NOBODY */
    uint64_t epoch;
    uint64_t commit; /* the newest committed entry's index */
    uint64_t oldest; /* the oldest kept entry's */
    const char *fabric;
    const char *durability;
    const char *trouble; /* why there is no leader, or what ails this member; or empty */
    size_t member_count;
    const struct baton_member *const *members;
    const char *fabric_details; /* this member's device and its settings, for a person */
    uint32_t level;             /* the feature level in force */
    uint64_t log_bytes; /* the size of this member's log; zero if its release does not tell */
    const char *holder; /* the machine that holds the log's start; empty if the kept entries do */
    uint64_t held_from; /* the oldest entry that it keeps on disk, even if that is trimmed */
};

BATON_API const char *baton_role_text(enum baton_role role);

/* One member's view of the cluster. It needs no leader. */
BATON_API enum baton_code baton_get_status(struct baton *client,
                                           const struct baton_status **status);

/* Gives an index at or above that of every entry acknowledged before this call. */
BATON_API enum baton_code baton_barrier(struct baton *client, uint64_t *commit);

/* Hands leadership to `node`, and gives the epoch in which it leads unless `epoch` is NULL. */
BATON_API enum baton_code baton_transfer(struct baton *client, int node, uint64_t *epoch);

/* Drops the entries before `oldest`, on every member. Beyond the next index it is BATON_INVALID. */
BATON_API enum baton_code baton_trim(struct baton *client, uint64_t oldest);

/*
 * Members. A change returns once it is committed. BATON_REFUSED and BATON_NO_MAJORITY say that it
 * was not made, and the message says why. After BATON_OUTCOME_UNKNOWN it is safe to repeat.
 */

#define BATON_ANY_INDEX (-1)

/* As baton_get_status(), but it shows every change made before this call, and needs a leader. */
BATON_API enum baton_code baton_list_members(struct baton *client,
                                             const struct baton_status **status);

/*
 * Adds a learner, which the leader makes a voter once it has caught up. `address` is written as in
 * the hosts file. Gives its index unless `added` is NULL, also if it was a member already.
 */
BATON_API enum baton_code baton_add_member(struct baton *client, const char *address, int index,
                                           int *added);

/* A leader hands over before its own removal. The handle must not be pinned to that member. */
BATON_API enum baton_code baton_remove_member(struct baton *client, int index);

/* Checking and recovering */

enum baton_finding {
    BATON_FINDING_UNREACHABLE = 0,
    BATON_FINDING_GOOD = 1,
    BATON_FINDING_DAMAGED = 2, /* after `checked`, and no peer sent a good copy */
    BATON_FINDING_DIFFERS = 3, /* its log is whole, but is not the asking member's */
    BATON_FINDING_BEHIND = 4,  /* good as far as it goes, but it did not reach `through` in time */
    BATON_FINDING_BUSY = 5,    /* with a check that another member asked for */
};

struct baton_verdict {
    int index;
    enum baton_finding finding;
    uint64_t first;   /* the oldest entry that it stores */
    uint64_t checked; /* the last entry found good */
    uint64_t mended;  /* damaged places that it fetched again meanwhile */
};

struct baton_verification {
    int node;         /* the member whose log the others were compared with */
    uint64_t through; /* the entry up to which they were */
    size_t member_count;
    const struct baton_verdict *const *members;
};

BATON_API const char *baton_finding_text(enum baton_finding finding);

/*
 * Has every reachable member read its stored log back, and mend what it can. If there is a leader,
 * that covers every entry acknowledged before this call. BATON_OK says only that there are
 * verdicts. The pass may take `wait_ns`; the handle's timeout limits only a member's silence.
 */
BATON_API enum baton_code baton_verify(struct baton *client, uint64_t wait_ns,
                                       const struct baton_verification **verification);

/*
 * Changes nothing, and gives the member whose log baton_recover() would take, unless `source` is
 * NULL. Both fail with BATON_NOT_NEEDED if the cluster has a leader or can elect one, and with
 * BATON_NO_MAJORITY if too few members are reachable.
 */
BATON_API enum baton_code baton_plan_recovery(struct baton *client, int *source);

/*
 * Makes the best reachable log the cluster's. Acknowledged entries that it lacks are lost. Returns
 * once that has begun; it has worked when baton_get_status() shows a leader. It lapses if damage
 * makes that log shorter than this handle's latest status showed it.
 */
BATON_API enum baton_code baton_recover(struct baton *client, int *source);

/* Testing failover */

enum baton_fault {
    BATON_FAULT_NONE = 0,   /* does nothing, but fails as the others would */
    BATON_FAULT_KILL = 1,   /* the member dies as by SIGKILL, and is started again after the time */
    BATON_FAULT_FREEZE = 2, /* it stands still for that time */
    BATON_FAULT_ISOLATE = 3, /* it drops its links to the other members for that time */
};

/*
 * Has the member that the handle is pinned to suffer a fault, which begins as this returns. It is
 * BATON_INVALID unless that member's hosts file says `allow_faults = yes`.
 */
BATON_API enum baton_code baton_inject_fault(struct baton *client, enum baton_fault fault,
                                             uint64_t duration_ns);

/* Reading. A reader is a handle of its own. */

struct baton_reader;

#define BATON_READ_FOLLOW 1U /* wait for new entries rather than end */
#define BATON_READ_STALE 2U  /* read a member's own committed copy, without asking a majority */

struct baton_read_options {
    size_t size;
    uint64_t from; /* the first index wanted; default: the oldest kept */
    uint64_t flags;
};
#define BATON_READ_OPTIONS_INIT                 \
    {                                           \
        sizeof(struct baton_read_options), 0, 0 \
    }

#define BATON_ENTRY_FIELDS 1U /* it came as a Redis field list: see baton_entry_field() */

struct baton_entry {
    uint64_t index;
    uint64_t epoch;
    uint64_t producer;
    uint64_t sequence;
    const void *data;
    size_t length;
    uint64_t flags;
};

/* These three are as baton_open(), baton_close() and baton_message(). */
BATON_API enum baton_code baton_reader_open(const struct baton_options *options,
                                            const struct baton_read_options *read_options,
                                            struct baton_reader **reader);
BATON_API void baton_reader_close(struct baton_reader *reader);
BATON_API const char *baton_reader_message(const struct baton_reader *reader);

/*
 * Gives the next entry, with no gap or repeat even if the member changes, or BATON_AGAIN if
 * `wait_ns` passes first. Unless it follows, a reader says BATON_END after the entries that were
 * committed at the first call; unless it is stale, those include all that were acknowledged.
 * After BATON_END or a failure, another call starts afresh from the same index. It fails once it
 * has had no member for the timeout or, unless it is stale, no leader: even while it follows.
 *
 * BATON_LOG_REPLACED says that the entry that it goes on from is no longer in the log: a recovery
 * or a restore lost it, or the cluster is a new one. Only a new reader gets past it.
 */
BATON_API enum baton_code baton_reader_next(struct baton_reader *reader, uint64_t wait_ns,
                                            const struct baton_entry **entry);

/*
 * Steps through an entry's names and values; `*cursor` starts at zero. An entry without
 * BATON_ENTRY_FIELDS has one field, named "data". Says BATON_END after the last, and BATON_INVALID
 * if the list is malformed.
 */
BATON_API enum baton_code baton_entry_field(const struct baton_entry *entry, size_t *cursor,
                                            struct baton_item *name, struct baton_item *value);

#define BATON_POSITION_BYTES 96 /* holds any position and its zero byte */

/*
 * Names the last entry given, or else the one that it resumes behind; NULL if there is neither.
 * Store it with your results: unlike an index, it can never come to mean another entry.
 */
BATON_API const char *baton_reader_position(struct baton_reader *reader);

/* Has a new reader, with no `from`, go on behind a position. Call it before the first read. */
BATON_API enum baton_code baton_reader_resume(struct baton_reader *reader, const char *position);

/* After BATON_TRIMMED: the oldest index that is still kept. */
BATON_API uint64_t baton_reader_oldest(const struct baton_reader *reader);

/* As baton_fd(). Before each sleep, call baton_reader_next() until it says BATON_AGAIN. */
BATON_API int baton_reader_fd(struct baton_reader *reader);

/* Leadership. A watcher is a handle of its own. */

struct baton_watcher;

/* The leader is the pinned member or, without one, is on this host. A majority has confirmed it. */
#define BATON_LEADS_HERE 1U
/* No member serves: each is dead or forked, or has been silent for the hosts file's `timeout`. */
#define BATON_NO_CONTACT 2U

struct baton_leadership {
    int leader;     /* or BATON_NOBODY */
    uint64_t epoch; /* zero without a leader */
    uint64_t flags;
    uint64_t commit; /* with BATON_LEADS_HERE: no entry of an earlier epoch lies beyond it */
    uint64_t fence;  /* for `if_epoch`: with BATON_LEADS_HERE the epoch, or else BATON_NO_EPOCH */
};

/* As baton_open(), baton_close() and baton_message(), but it opens even if no member runs. */
BATON_API enum baton_code baton_watcher_open(const struct baton_options *options,
                                             struct baton_watcher **watcher);
BATON_API void baton_watcher_close(struct baton_watcher *watcher);
BATON_API const char *baton_watcher_message(const struct baton_watcher *watcher);

/*
 * Gives the present state: first as it is, and then whenever it differs from the last one given.
 * BATON_AGAIN says that `wait_ns` passed first. With BATON_NO_CONTACT, the message says why.
 *
 * States that pass between two calls are missed, and any may be out of date by the time you act on
 * it. So fence what you do as leader with `fence`. Every watcher of one member gets the same, so
 * that does not keep two of them apart.
 */
BATON_API enum baton_code baton_watcher_next(struct baton_watcher *watcher, uint64_t wait_ns,
                                             const struct baton_leadership **leadership);

/* As baton_fd(). Before each sleep, call baton_watcher_next() until it says BATON_AGAIN. */
BATON_API int baton_watcher_fd(struct baton_watcher *watcher);

/*
 * Keys. They are ordered as bytes, and are never empty. Every change makes one revision, and
 * earlier revisions can be read until they are compacted. A change is applied once at most, as an
 * append is. Only after BATON_OUTCOME_UNKNOWN may one that failed have been applied; one that ran
 * out of time otherwise is BATON_NOT_APPENDED. Reads see every change acknowledged before them.
 */

#define BATON_MAX_KEY_BYTES 131072
#define BATON_MAX_COMMAND_BYTES 1572864 /* all the keys, ends and values of one change */

/* A string as a key or a value, without its zero byte. */
static inline struct baton_item baton_text(const char *text)
{
    struct baton_item item = {text, __builtin_strlen(text)};
    return item;
}

#define BATON_KV_PREFIX 0x1U     /* every key that begins with the one given, which may be empty */
#define BATON_KV_PREVIOUS 0x2U   /* put, delete and watch: give what was there before */
#define BATON_KV_KEEP_VALUE 0x4U /* put: leave the value as it is, or BATON_NOT_FOUND */
#define BATON_KV_KEEP_LEASE 0x8U /* the same for the lease */
#define BATON_KV_MORE 0x10U      /* submitting: as BATON_APPEND_MORE */
#define BATON_KV_STALE 0x20U     /* read a member's own copy, without asking a majority */
#define BATON_KV_KEYS_ONLY 0x40U
#define BATON_KV_COUNT 0x80U       /* range: count its keys, whatever the limit and the filters */
#define BATON_KV_COUNT_ONLY 0x100U /* and give none of them */
#define BATON_KV_DESCENDING 0x200U
#define BATON_KV_NO_PUTS 0x400U /* watch */
#define BATON_KV_NO_DELETES 0x800U

enum baton_kv_field {
    BATON_KV_KEY = 0,
    BATON_KV_VERSION = 1,
    BATON_KV_CREATED = 2,
    BATON_KV_MODIFIED = 3,
    BATON_KV_VALUE = 4,
    BATON_KV_LEASE = 5,
};

/* A flag or a field that means nothing to a call is BATON_INVALID. */
struct baton_kv_options {
    size_t size;
    uint64_t flags;
    int64_t lease;         /* put: the key is deleted when that lease ends */
    struct baton_item end; /* a range, up to but not including this. One zero byte: no end */
    int64_t revision;      /* to read at, or to watch from; default: the latest, or the next */
    /* The rest is for ranges. */
    uint64_t limit;
    uint64_t sort_by; /* a baton_kv_field. Ties go by key */
    int64_t min_created;
    int64_t max_created;
    int64_t min_modified;
    int64_t max_modified;
};
#define BATON_KV_OPTIONS_INIT                                                 \
    {                                                                         \
        sizeof(struct baton_kv_options), 0, 0, {NULL, 0}, 0, 0, 0, 0, 0, 0, 0 \
    }

struct baton_kv {
    struct baton_item key;
    struct baton_item value;
    int64_t created;  /* the revision of the put that made it */
    int64_t modified; /* and of the latest */
    int64_t version;  /* how many puts it has had since it was made */
    int64_t lease;    /* or zero */
};

struct baton_kv_result {
    int64_t revision; /* the store's after a change, or the one that was read */
    uint64_t count;   /* of the keys deleted; or of those in the range, if that was asked for */
    int succeeded;    /* a transaction's comparisons held */
    int more;         /* the limit left keys out */
    size_t key_count;
    const struct baton_kv *const *keys; /* those read or, with BATON_KV_PREVIOUS, changed */
};

/* Both wait, behind whatever was submitted. `result` may be NULL. */
BATON_API enum baton_code baton_kv_put(struct baton *client, struct baton_item key,
                                       struct baton_item value,
                                       const struct baton_kv_options *options,
                                       const struct baton_kv_result **result);
BATON_API enum baton_code baton_kv_delete(struct baton *client, struct baton_item key,
                                          const struct baton_kv_options *options,
                                          const struct baton_kv_result **result);

/*
 * As baton_submit(), and baton_collect() gives the outcomes, without BATON_KV_PREVIOUS. Changes are
 * applied in the order they were submitted, but in no set order with appends. One that the store
 * refuses, as with BATON_NO_LEASE or BATON_STORE_FULL, does not fail those behind it.
 */
BATON_API enum baton_code baton_kv_submit_put(struct baton *client, struct baton_item key,
                                              struct baton_item value,
                                              const struct baton_kv_options *options,
                                              void *context);
BATON_API enum baton_code baton_kv_submit_delete(struct baton *client, struct baton_item key,
                                                 const struct baton_kv_options *options,
                                                 void *context);

/* Gives one key, or BATON_NOT_FOUND. */
BATON_API enum baton_code baton_kv_get(struct baton *client, struct baton_item key,
                                       const struct baton_kv_options *options,
                                       const struct baton_kv **found);

struct baton_kv_range;

/*
 * Reads a range at one revision, a page at a time. In any order but ascending by key, it holds all
 * its keys in memory, or twice its limit. It is part of `client`, which has its messages, stays
 * free for other calls, and must outlive it. After a failure `*range` is NULL, which close takes.
 */
BATON_API enum baton_code baton_kv_range_open(struct baton *client, struct baton_item key,
                                              const struct baton_kv_options *options,
                                              struct baton_kv_range **range);
BATON_API void baton_kv_range_close(struct baton_kv_range *range);

/* Gives the next key, or BATON_END. If you dawdle, it can meet BATON_COMPACTED. */
BATON_API enum baton_code baton_kv_range_next(struct baton_kv_range *range,
                                              const struct baton_kv **found);

/* Its revision and count, and after BATON_END also `more`. It has no keys. */
BATON_API const struct baton_kv_result *baton_kv_range_result(const struct baton_kv_range *range);

/* Gives up the revisions before this one. BATON_COMPACTED says that they are gone already. */
BATON_API enum baton_code baton_kv_compact(struct baton *client, int64_t revision);

struct baton_kv_summary {
    int64_t revision;
    int64_t oldest; /* revision that can be read */
    uint64_t keys;
    uint64_t leases;
    uint64_t bytes;      /* that count against the limit */
    uint64_t live_bytes; /* the part of them that no compaction would free */
    uint64_t limit_bytes;
};

BATON_API enum baton_code baton_kv_get_summary(struct baton *client,
                                               const struct baton_kv_options *options,
                                               const struct baton_kv_summary **summary);

/*
 * Transactions. Add comparisons, then the steps to take if they all hold, and then, behind
 * baton_txn_else(), those to take otherwise. The calls copy their arguments. Those that add a step
 * give its number. A mistake, or NULL from baton_txn_new(), is reported by the commit.
 */

struct baton_txn;

enum baton_relation {
    BATON_EQUAL = 0,
    BATON_GREATER = 1,
    BATON_LESS = 2,
    BATON_NOT_EQUAL = 3,
};

BATON_API struct baton_txn *baton_txn_new(void);
BATON_API void baton_txn_clear(struct baton_txn *txn);
BATON_API void baton_txn_free(struct baton_txn *txn);

/* Over a range, it must hold for every key. A missing key's numbers are zero; it has no value. */
BATON_API void baton_txn_if(struct baton_txn *txn, struct baton_item key, enum baton_kv_field field,
                            enum baton_relation relation, int64_t number,
                            const struct baton_kv_options *options);
BATON_API void baton_txn_if_value(struct baton_txn *txn, struct baton_item key,
                                  enum baton_relation relation, struct baton_item value,
                                  const struct baton_kv_options *options);

BATON_API int baton_txn_put(struct baton_txn *txn, struct baton_item key, struct baton_item value,
                            const struct baton_kv_options *options);
BATON_API int baton_txn_delete(struct baton_txn *txn, struct baton_item key,
                               const struct baton_kv_options *options);
BATON_API int baton_txn_get(struct baton_txn *txn, struct baton_item key,
                            const struct baton_kv_options *options); /* or a range */
BATON_API void baton_txn_else(struct baton_txn *txn);

/* A nested one, as a step. Its comparisons too see the store as it was before the first step. */
BATON_API int baton_txn_begin(struct baton_txn *txn);
BATON_API void baton_txn_end(struct baton_txn *txn);

/*
 * BATON_OK, whether or not the comparisons held. One with no put or delete is a read: it writes
 * nothing to the log, and may have BATON_KV_STALE in `flags`. It can be committed again.
 */
BATON_API enum baton_code baton_txn_commit(struct baton *client, struct baton_txn *txn,
                                           uint64_t flags, const struct baton_kv_result **result);

/* NULL unless that step ran in the latest commit. It lasts until `txn` is next changed or used. */
BATON_API const struct baton_kv_result *baton_txn_result(const struct baton_txn *txn, int step);

/* As baton_kv_submit_put(), for one that is not a read. Its steps get no results. */
BATON_API enum baton_code baton_txn_submit(struct baton *client, const struct baton_txn *txn,
                                           uint64_t flags, void *context);

/* Leases that are only an id: they belong to no process, and last for as long as anyone renews. */

struct baton_kv_lease {
    int64_t id;
    uint64_t ttl_ns;
    uint64_t left_ns; /* about */
    size_t key_count;
    const struct baton_kv *const *keys; /* without their values */
};

/* With BATON_OK from either, it lasts for at least its time from when the call began. */
BATON_API enum baton_code baton_kv_grant(struct baton *client, uint64_t ttl_ns, int64_t *lease);
BATON_API enum baton_code baton_kv_renew(struct baton *client, int64_t lease);

/* Ends it now, and deletes its keys in one revision. */
BATON_API enum baton_code baton_kv_revoke(struct baton *client, int64_t lease);

BATON_API enum baton_code baton_kv_get_lease(struct baton *client, int64_t lease, int with_keys,
                                             const struct baton_kv_lease **found);
BATON_API enum baton_code baton_kv_list_leases(struct baton *client, const int64_t **leases,
                                               size_t *count);

/* Watching keys. A watch is a handle of its own. */

struct baton_kv_watch;

struct baton_kv_event {
    const struct baton_kv *key;      /* `modified` is the change's revision */
    const struct baton_kv *previous; /* with BATON_KV_PREVIOUS, if there was one; or NULL */
    int deleted;                     /* then `key` has only its name and `modified` */
};

/*
 * As baton_open(), baton_close() and baton_message(). Without a revision, the watch has every
 * change that is made after it opens.
 */
BATON_API enum baton_code baton_kv_watch_open(const struct baton_options *options,
                                              struct baton_item key,
                                              const struct baton_kv_options *watch_options,
                                              struct baton_kv_watch **watch);
BATON_API void baton_kv_watch_close(struct baton_kv_watch *watch);
BATON_API const char *baton_kv_watch_message(const struct baton_kv_watch *watch);

/*
 * Gives the next change, with no gap or repeat even if the member changes, or BATON_AGAIN if
 * `wait_ns` passes first. It fails as a reader that follows does, and another call goes on from the
 * same place. But only a new watch gets past BATON_COMPACTED, which also follows a recovery or a
 * restore, or past BATON_LOG_REPLACED, which says that the cluster is a new one.
 */
BATON_API enum baton_code baton_kv_watch_next(struct baton_kv_watch *watch, uint64_t wait_ns,
                                              const struct baton_kv_event **event);

/* It has given every change up to this revision, which also rises while only other keys change. */
BATON_API int64_t baton_kv_watch_progress(const struct baton_kv_watch *watch);

/* After BATON_COMPACTED: the oldest revision that is still kept. */
BATON_API int64_t baton_kv_watch_oldest(const struct baton_kv_watch *watch);

/* As baton_fd(). Before each sleep, call baton_kv_watch_next() until it says BATON_AGAIN. */
BATON_API int baton_kv_watch_fd(struct baton_kv_watch *watch);

/*
 * Leases that are kept alive. Each is a handle of its own, with a thread that renews it four times
 * in its ttl, through failovers. On a member's host it is also bound to the process, and ends as
 * soon as that exits, is killed or calls exec. A forked child neither keeps nor ends it.
 */

struct baton_lease;

/* It ends only by its time or a revoke, for a holder whose work can outlive its process. */
#define BATON_LEASE_UNBOUND 1U

struct baton_lease_options {
    size_t size;
    uint64_t ttl_ns; /* from 10 ms up; default: two seconds */
    uint64_t flags;
};
#define BATON_LEASE_OPTIONS_INIT                 \
    {                                            \
        sizeof(struct baton_lease_options), 0, 0 \
    }

/* As baton_open(), baton_close() and baton_message(), but they wait to grant and to revoke it. */
BATON_API enum baton_code baton_lease_open(const struct baton_options *options,
                                           const struct baton_lease_options *lease_options,
                                           struct baton_lease **lease);
BATON_API void baton_lease_close(struct baton_lease *lease);
BATON_API const char *baton_lease_message(const struct baton_lease *lease);

/* For putting keys under it, through any handle. */
BATON_API int64_t baton_lease_id(const struct baton_lease *lease);

/*
 * Gives how long it is certain to last unless somebody revokes it, if `left_ns` is not NULL. Once
 * that has been zero it is BATON_NO_LEASE for good. It asks no member, and so never waits.
 */
BATON_API enum baton_code baton_lease_check(struct baton_lease *lease, uint64_t *left_ns);

/* A descriptor that turns readable when it may be lost. Never read or close it. */
BATON_API int baton_lease_fd(const struct baton_lease *lease);

/*
 * Locks and elections. A lock is a handle of its own, with such a lease for each time that it is
 * acquired. Contenders hold it in the order in which they came, and each has a higher token than
 * all before. To hold an election, give each a value, such as its address.
 */

struct baton_lock;

#define BATON_MAX_LOCK_VALUE_BYTES 65536

struct baton_lock_options {
    size_t size;
    uint64_t ttl_ns; /* these two are as for a lease */
    uint64_t flags;
    const void *value;
    size_t value_length;
};
#define BATON_LOCK_OPTIONS_INIT                          \
    {                                                    \
        sizeof(struct baton_lock_options), 0, 0, NULL, 0 \
    }

/* As baton_open(), baton_close() and baton_message(). Opening does not acquire; closing releases.
 */
BATON_API enum baton_code baton_lock_open(const struct baton_options *options, const char *name,
                                          const struct baton_lock_options *lock_options,
                                          struct baton_lock **lock);
BATON_API void baton_lock_close(struct baton_lock *lock);
BATON_API const char *baton_lock_message(const struct baton_lock *lock);

/*
 * Joins the queue, and gives the token unless that is NULL. BATON_AGAIN says that `wait_ns` passed
 * first, and the message says why. The handle then keeps its place: call again, or release it. It
 * waits through outages, and joins again if its place is lost. After the loss of a lock that it
 * held, this releases that first.
 */
BATON_API enum baton_code baton_lock_acquire(struct baton_lock *lock, uint64_t wait_ns,
                                             int64_t *token);

/* The same, but if another is ahead it says BATON_NOT_HOLDER. Any failure leaves the queue. */
BATON_API enum baton_code baton_lock_try(struct baton_lock *lock, int64_t *token);

/*
 * As baton_lease_check(), but with BATON_NOT_HOLDER, also once its key has been deleted. A process
 * can stall right after any check, so fence what you do with the token.
 */
BATON_API enum baton_code baton_lock_check(struct baton_lock *lock, uint64_t *left_ns);

/* Changes the value, and keeps the token or the place in the queue. */
BATON_API enum baton_code baton_lock_set_value(struct baton_lock *lock, const void *value,
                                               size_t length);

/* Gives up the lock, or the place in the queue. Even after a failure it ends within its ttl. */
BATON_API enum baton_code baton_lock_release(struct baton_lock *lock);

/* The id of the lease by which it holds, or else zero. Keys under that go with the lock. */
BATON_API int64_t baton_lock_lease(struct baton_lock *lock);

/*
 * A descriptor for your event loop; never read or close it. After BATON_AGAIN it turns readable
 * when baton_lock_acquire() is due again, and after BATON_OK when the lock may be lost.
 */
BATON_API int baton_lock_fd(const struct baton_lock *lock);

struct baton_holder {
    int64_t token; /* zero if nobody holds the lock */
    int64_t lease;
    const void *value;
    size_t value_length;
};

/* Who holds a lock, as of a moment during this call. */
BATON_API enum baton_code baton_get_holder(struct baton *client, const char *name,
                                           const struct baton_holder **holder);

/* An observer is a handle of its own, which follows one lock's holder. */
struct baton_observer;

/* As baton_open(), baton_close() and baton_message(). */
BATON_API enum baton_code baton_observer_open(const struct baton_options *options, const char *name,
                                              struct baton_observer **observer);
BATON_API void baton_observer_close(struct baton_observer *observer);
BATON_API const char *baton_observer_message(const struct baton_observer *observer);

/*
 * Gives the holder: first as it is, and then whenever it or its value has changed. Those that pass
 * between two calls are missed. BATON_AGAIN says that `wait_ns` passed first. It fails once it has
 * had no leader for the timeout, and another call then goes on.
 */
BATON_API enum baton_code baton_observer_next(struct baton_observer *observer, uint64_t wait_ns,
                                              const struct baton_holder **holder);

/* As baton_fd(). Before each sleep, call baton_observer_next() until it says BATON_AGAIN. */
BATON_API int baton_observer_fd(struct baton_observer *observer);

/*
 * Machines. A machine is your state, as a deterministic function of the entries that are proposed
 * to it. Each process that opens its name has a replica, which is a handle of its own.
 *
 * Three codes are final, and every later call gives them again. BATON_MACHINE_FAILED: `apply` or
 * `restore` failed. BATON_NOT_FOUND: the machine was dropped. BATON_LOG_REPLACED: a recovery or a
 * restore has lost what the state was made from, or may have. To go on, open a new replica with an
 * initial state. Another failure can leave the state half restored until a call succeeds.
 */

struct baton_machine;

#define BATON_MAX_MACHINES 17 /* in one cluster, of which three are Baton's own */
#define BATON_KEY_STORE_NAME "baton.kv"
#define BATON_CARRIED_NAME "baton.entries" /* kept entries, copied forward in the log */
#define BATON_USERS_NAME "baton.users"

/* It applies every entry since it was registered, and not only its own proposals. */
#define BATON_MACHINE_ALL_ENTRIES 1U

/*
 * Those callbacks that give an int give zero for success. None may call its replica. All but `save`
 * run on the caller's thread, inside its calls on the replica.
 */
struct baton_machine_options {
    size_t size;
    const char *name; /* 1 to 63 letters, digits, dots, hyphens and underscores */
    void *context;
    uint64_t flags; /* the same for every replica */

    /* `result` is as it was given here with the proposal, or else NULL. */
    int (*apply)(void *context, const struct baton_entry *entry, void *result);
    /* Quickly gives a view of the state that later applies leave alone, or NULL if it cannot. */
    void *(*freeze)(void *context);
    /* Runs on a thread of the library's. It must return once writes fail. */
    int (*save)(void *view, FILE *out);
    /* Follows each freeze, and comes before the next freeze or restore. May be NULL. */
    void (*release)(void *view);
    /* Replaces all the state with what `save` wrote. A read can fail: then it is called again. */
    int (*restore)(void *context, FILE *in);
};
#define BATON_MACHINE_OPTIONS_INIT                                                        \
    {                                                                                     \
        sizeof(struct baton_machine_options), NULL, NULL, 0, NULL, NULL, NULL, NULL, NULL \
    }

/*
 * Registers the name if it is new, restores the newest snapshot if there is one, and applies all
 * that was acknowledged before this call. The state must be the initial one. Close the replica even
 * after a failure, when it is good only for baton_machine_message().
 */
BATON_API enum baton_code baton_machine_open(const struct baton_options *options,
                                             const struct baton_machine_options *machine_options,
                                             struct baton_machine **machine);

/*
 * Gives a snapshot that is due or under way `wait_ns` to be finished, and then abandons it, and
 * waits for `save` to return. The outcome of a proposal that was not collected is unknown. Takes
 * NULL.
 */
BATON_API void baton_machine_close(struct baton_machine *machine, uint64_t wait_ns);
BATON_API const char *baton_machine_message(const struct baton_machine *machine);

/*
 * Appends a proposal, and applies the log up to it. Collect all that were submitted first.
 *
 *   BATON_OK               every replica applies it once, and `apply` got `result` for it here
 *   BATON_NO_RESULT        it is committed, so do not repeat it, but this replica gave no result:
 *                          it restored a snapshot that covers it, or failed on the way there
 *   BATON_OUTCOME_UNKNOWN  it may be applied, now or later, but once at most
 *   any other              no replica will ever apply it
 *
 * Once its outcome has been returned, `result` is never used again.
 */
BATON_API enum baton_code baton_machine_propose(struct baton_machine *machine, const void *data,
                                                size_t length,
                                                const struct baton_append_options *options,
                                                void *result);

/* Its two halves, as baton_submit() and baton_collect(). `*result` is set unless that is NULL. */
BATON_API enum baton_code baton_machine_submit(struct baton_machine *machine, const void *data,
                                               size_t length,
                                               const struct baton_append_options *options,
                                               void *result);
BATON_API enum baton_code baton_machine_collect(struct baton_machine *machine, uint64_t wait_ns,
                                                void **result);

/* Applies all that was acknowledged before this call, so that reading the state is linearizable. */
BATON_API enum baton_code baton_machine_sync(struct baton_machine *machine);

/*
 * Applies some of what has come, or says BATON_AGAIN if `wait_ns` passes first. Restoring a
 * snapshot, and asking the leader after a recovery, take as long as they need, here and in
 * baton_machine_collect(). Snapshots begin only inside calls, so keep one replica calling.
 */
BATON_API enum baton_code baton_machine_apply(struct baton_machine *machine, uint64_t wait_ns);

/*
 * As baton_fd(). Before each sleep, collect with no wait until that says BATON_AGAIN or BATON_END,
 * and then call baton_machine_apply() with no wait. Sleep only if that says BATON_AGAIN.
 */
BATON_API int baton_machine_fd(struct baton_machine *machine);

struct baton_machine_status {
    uint64_t applied;  /* the index up to which the state reflects the log */
    uint64_t saved;    /* how many snapshots this replica has finished */
    uint64_t restored; /* and how many it has restored */
    int saving;
    const char *trouble; /* why its latest snapshot failed, or empty */
};

/* Asks nobody, and applies nothing. NULL if the replica did not open. */
BATON_API const struct baton_machine_status *
baton_machine_get_status(struct baton_machine *machine);

struct baton_registration {
    const char *name;
    uint64_t flags;
    int has_snapshot;
    uint64_t snapshot_bytes;
    uint64_t covers;       /* it needs no entry up to this index. Zero for the key store */
    uint64_t held_entries; /* those that it does need */
    uint64_t held_bytes;   /* the log since its snapshot was begun, or since it was registered */
};

struct baton_registry {
    size_t count;
    const struct baton_registration *const *machines;
};

/* Shows every change made before this call. */
BATON_API enum baton_code baton_list_machines(struct baton *client,
                                              const struct baton_registry **registry);

/*
 * Forgets a machine and its snapshot, so that it holds the log no longer. Its replicas fail.
 * BATON_NOT_FOUND if there is none, and BATON_REFUSED for the key store unless that is stranded.
 */
BATON_API enum baton_code baton_drop_machine(struct baton *client, const char *name);

/*
 * Users. These calls need the role admin. A call that a handle's role does not allow fails with
 * BATON_DENIED, and has changed nothing.
 */

#define BATON_MAX_USERS 255
#define BATON_PASSWORD_BYTES 49 /* with its zero byte */

/* Each may do all that those before it may. */
enum baton_user_role {
    BATON_USER_READ = 1,
    BATON_USER_WRITE = 2,
    BATON_USER_ADMIN = 3,
};

BATON_API const char *baton_user_role_text(enum baton_user_role role);

/*
 * Draws a password, of which the cluster gets only hashes. A name has 1 to 63 letters, digits,
 * dots, hyphens, underscores and at signs. BATON_EXISTS if it is taken. After BATON_OUTCOME_UNKNOWN
 * the password is set too, and holds if the user was added.
 *
 * This and the next wait up to two seconds for every live member to put the change into effect.
 */
BATON_API enum baton_code baton_add_user(struct baton *client, const char *name,
                                         enum baton_user_role role,
                                         char password[BATON_PASSWORD_BYTES]);

/* Ends the user's connections too. BATON_NOT_FOUND if there is none. */
BATON_API enum baton_code baton_remove_user(struct baton *client, const char *name);

struct baton_user {
    const char *name;
    enum baton_user_role role;
};

struct baton_users {
    size_t count;
    const struct baton_user *const *users; /* by name */
};

/* Shows every change made before this call. */
BATON_API enum baton_code baton_list_users(struct baton *client, const struct baton_users **users);

/* Clients that came with the old secret must connect again, and be let in anew. */
#define BATON_ROTATE_END_SESSIONS 1U

/*
 * Has the members draw a new secret, and returns once all have dropped the old. It needs no leader,
 * but every member: BATON_UNAVAILABLE if one stays away, and nothing has changed. After
 * BATON_OUTCOME_UNKNOWN the change may end by itself. `generation` may be NULL.
 */
BATON_API enum baton_code baton_rotate_secret(struct baton *client, uint32_t flags,
                                              uint64_t *generation);

#ifdef __cplusplus
}
#endif

#endif
