/*
 * The key store: keys, leases and locks as a deterministic function of its commands.
 * docs/internals/machines.md has the design, and common/wire/kv.h the commands and queries.
 *
 * It shares a thread with commits, so no call takes long. Those with a `budget` do at most about
 * that much work, lower it by what they did, and are called again until they are done. A unit is
 * a key visited, or 256 bytes copied. They make progress with any budget above zero. Between two
 * such calls, any other may come.
 *
 * `now_ns` is this member's own clock. It decides what the leader proposes and how long unreadable
 * history stays in memory, and never an outcome. Running out of memory aborts the process: a crash
 * is survived, and a member that had skipped a command would not be.
 */
#ifndef BATON_KV_STORE_H
#define BATON_KV_STORE_H

#include <stdbool.h>
#include <stddef.h>

#include "common/base/ring.h"
#include "common/wire/kv.h"

struct kv;
struct kv_search;

struct kv_settings {
    uint64_t limit_bytes;
    uint64_t history_bytes; /* the most to keep unless a client compacts; zero for the default */
    uint32_t max_producers; /* that are remembered; zero for the default */
    uint32_t page_bytes;    /* at which an answer stops growing; zero for the default */
    uint64_t seed;          /* for hash tables. Clients must not know it */
};

/* An empty store, at revision 1. */
struct kv *kv_new(const struct kv_settings *settings);

/* True once all is freed. No other call may follow the first, and no search may be left. */
bool kv_free(struct kv *kv, uint64_t *budget);

int64_t kv_revision(const struct kv *kv);
struct kv_summary kv_summarise(const struct kv *kv);

/* Applying */

/* Whether a client's command may go into the log. It needs no store. `bytes` is aligned. */
enum kv_code kv_check(const uint8_t *bytes, size_t length);

/* At most so much can a checked command add, if no value that it keeps is longer than that. */
uint64_t kv_cost(const uint8_t *bytes, size_t length, uint64_t kept_bytes);

/* A command in the log. Its bytes are aligned, and stay until it has been applied. */
struct kv_input {
    const uint8_t *bytes;
    size_t length;
    uint64_t position; /* where it ends */
    uint64_t producer; /* zero is never matched */
    uint64_t sequence;
};

/*
 * Exactly once. For each producer the store keeps the outcomes that may be asked for again: its
 * latest command's, and those of the `unanswered` before it. It forgets the idlest producers first.
 */
enum kv_fate {
    KV_DONE,         /* now, or by an earlier attempt whose outcome this is */
    KV_OUT_OF_ORDER, /* it was sent behind one that has not been applied, so it has not either */
    KV_FORGOTTEN,    /* not now, but an attempt after position `since` may have been */
};

struct kv_outcome {
    enum kv_fate fate;
    struct kv_verdict verdict;
    int64_t revision; /* the store's, after it */
    uint64_t amount;  /* keys deleted; for a grant or a renewal, the lease's time in ns */
};

/* One at a time. Until it is done, queries see nothing of it, or wait. Any bytes are safe. */
void kv_begin(struct kv *kv, const struct kv_input *input);
bool kv_apply(struct kv *kv, uint64_t now_ns, uint64_t *budget, struct kv_outcome *outcome);

/* Frees history that nobody can read any more. Gives when to call again, or UINT64_MAX. */
uint64_t kv_tidy(struct kv *kv, uint64_t now_ns, uint64_t *budget);

/* Queries */

/* Copies an untrusted query. A bad one is answered with its code. */
struct kv_search *kv_search_new(struct slice query);
void kv_search_free(struct kv_search *search);

enum kv_progress {
    KV_SEARCHING, /* the budget ran out */
    KV_WAITING,   /* until the store changes */
    KV_ANSWERED,
};

/* A search stays with one store. One that waits costs next to nothing until the store changes. */
enum kv_progress kv_search_run(struct kv *kv, struct kv_search *search, uint64_t now_ns,
                               uint64_t *budget);

/*
 * A kv_answer and what follows it: at most KV_MAX_ANSWER_BYTES. A watch that waits has one too,
 * with no items, which says how far it has come.
 */
struct slice kv_search_answer(const struct kv_search *search);

/* Snapshots */

/* About what one would take now. Unlike the store's size, it counts the deletions that are left. */
uint64_t kv_state_bytes(const struct kv *kv);

/* Between commands, and quick. The store goes on applying while the frozen state is saved. */
void kv_freeze(struct kv *kv);

/* Adds the next bytes to `buffer`, and to `*length`, up to `capacity`. True after the last. */
bool kv_save(struct kv *kv, uint8_t *buffer, size_t capacity, size_t *length, uint64_t *budget);

/* Ends a freeze, whether or not all has been saved. */
void kv_thaw(struct kv *kv);

/*
 * For a new store: takes a snapshot in pieces, cut anywhere, and then its end. Its work follows the
 * piece's length. False if the bytes are no snapshot that this version can read.
 */
bool kv_restore(struct kv *kv, const uint8_t *bytes, size_t length, uint64_t now_ns);
bool kv_end_restore(struct kv *kv, uint64_t now_ns);

/* Leading */

struct kv_term {
    uint64_t era;     /* of the log's latest recovery, or zero */
    uint64_t wall_us; /* since 1970. After a recovery, revisions go on from the time */
};

/* This member leads in a new epoch, and has applied all the commands of earlier ones. */
void kv_begin_leading(struct kv *kv, struct kv_term term, uint64_t now_ns);

/*
 * The rest is only for such a leader. Until it is ready, which takes some duties, it must let no
 * client's command into the log, and answer nothing from the store.
 */
bool kv_is_ready(const struct kv *kv);

/* A command that the leader must now append, with no producer. False if there is none. */
bool kv_take_duty(struct kv *kv, uint64_t now_ns, struct kv_order *duty);

/* When there will be one, unless a command is applied first; or UINT64_MAX. */
uint64_t kv_duty_due_ns(const struct kv *kv);

/*
 * Gives the lease's time if the renewal needs no record, and then it holds once a majority has
 * confirmed this leader. Otherwise it gives zero, and the answer is the outcome of `renewal`.
 */
uint64_t kv_renew(struct kv *kv, int64_t id, uint64_t now_ns, struct kv_order *renewal);

/* False if there is no such lease. */
bool kv_time_left(const struct kv *kv, int64_t id, uint64_t now_ns, uint64_t *left_ns);

/* Its holder has died, so ending it is a duty now. Fine if there is no such lease. */
void kv_abandon(struct kv *kv, int64_t id);

#endif
