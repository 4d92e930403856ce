/* The store's state, and the calls between the files of kv/ that work on the whole of it. */
#ifndef BATON_KV_STATE_H
#define BATON_KV_STATE_H

#include "kv/events.h"
#include "kv/leases.h"
#include "kv/outcomes.h"
#include "kv/path.h"
#include "kv/store.h"

/* No jump goes further, so counting on from one never overflows. */
#define MAX_JUMP_REVISION ((int64_t)1 << 62)

#define HOLD_SECONDS 6

/* A command changes these as it goes, and queries see the copy from its end. */
struct totals {
    int64_t revision;
    int64_t compacted;
    int64_t jumped; /* the revision of the latest jump, or zero */
    uint64_t events_end;
    uint64_t keys;
    uint64_t leases;
    uint64_t live_bytes;
    uint64_t superseded_bytes; /* of versions that can still be read in the past */
    uint64_t residue_bytes;    /* of the deletions at `compacted`, which only watches see */
};

/* The oldest revision that a reader has needed in one second of this member's clock. */
struct hold {
    int64_t revision;
    uint64_t until_ns;
};

struct compaction {
    uint64_t accounted; /* the first event after the compacted revision */
    bool is_left_to_client;

    /* The rest is this member's own. */
    uint64_t client_seen_ns;
    int64_t floor;          /* memory has every revision from this on */
    uint64_t swept;         /* the first event whose older version has not been freed */
    uint64_t unswept_bytes; /* compacted, and not yet freed */
    struct hold holds[HOLD_SECONDS];
};

struct lease_clock {
    uint64_t reading_ns;
    uint64_t read_at_ns; /* when this member learnt of that, on its own clock */
};

enum phase {
    PHASE_IDLE,
    PHASE_SETTLED, /* by an earlier attempt, or by its place among its producer's */
    PHASE_REFUSED, /* for its bytes */
    PHASE_STARTING,
    PHASE_WORKING,
};

/* The command that is being applied. */
struct job {
    enum phase phase;
    struct kv_input input;
    struct kv_order order; /* of a KV_CHANGE, only the command */
    struct kv_outcome outcome;
    int64_t next; /* an op's number, or a lease's id */
    bool has_walked_leases;
    struct bookmark bookmark;
    struct path path;
    struct plan plan;
};

struct leadership {
    struct kv_term term;
    bool must_mark;
    uint16_t timing_duty; /* the KV_JUMP or KV_CLOCK that is in flight, or zero */
    bool is_forgetting;   /* a KV_FORGET is */
    uint64_t clock_interval_ns;
    uint64_t kept_bytes; /* what its latest KV_FORGET asked for */
};

struct kv {
    struct kv_settings settings;
    struct totals working;
    struct totals visible;
    struct keys keys;
    struct events events;
    struct compaction compaction;
    struct leases leases;
    struct lease_clock clock;
    uint64_t stamps; /* given to leases so far */
    uint64_t era;
    struct outcomes outcomes;
    struct leadership leadership;
    uint64_t freezes;
    struct saving *saving;
    int64_t frozen_compacted; /* while there is that */
    struct restoring *restoring;
    struct job job;
};

/* What it counts against the limit. */
static inline uint64_t version_bytes(const struct version *version)
{
    if (!version_exists(version))
        return 0;
    return VERSION_OVERHEAD_BYTES + (uint64_t)version->key->length + version->length;
}

/* The oldest revision at which a read that has begun can go on. */
static inline int64_t oldest_in_memory(const struct kv *kv)
{
    return kv->compaction.floor > kv->visible.jumped ? kv->compaction.floor : kv->visible.jumped;
}

static inline void publish(struct kv *kv)
{
    kv->working.events_end = kv->events.end;
    kv->working.leases = kv->leases.count;
    kv->visible = kv->working;
}

/* The functions below that take a budget work on the job, and are true once it is done. */

/* change.c */

/* As kv_keys_write(), and keeps the totals and the leases' keys. It adds no event. */
struct version *kv_write(struct kv *kv, struct key *key, const struct version *fields,
                         struct bytes value);

/* In the revision that the job makes. */
void kv_delete(struct kv *kv, struct key *key, uint32_t op);

bool kv_apply_change(struct kv *kv, uint64_t now_ns, uint64_t *budget);

/* compact.c */

/* Asks that memory keep that revision for a few seconds, even if it is compacted. */
void kv_hold(struct kv *kv, int64_t revision, uint64_t now_ns);

/* Counts the first event that is not accounted for as compacted. */
void kv_account_event(struct kv *kv);

bool kv_compact_to(struct kv *kv, int64_t revision, uint64_t *budget);
bool kv_apply_compact(struct kv *kv, uint64_t now_ns, uint64_t *budget);
bool kv_apply_forget(struct kv *kv, uint64_t *budget);

/* expiry.c */

/* KV_CLOCK's number, in a leader's first. Its amount is the time since the one before. */
#define CLOCK_MARKS 1

void kv_apply_grant(struct kv *kv, uint64_t now_ns);
void kv_apply_renew(struct kv *kv, uint64_t now_ns);
bool kv_apply_revoke(struct kv *kv, uint64_t *budget); /* and KV_EXPIRE */
bool kv_apply_clock(struct kv *kv, uint64_t now_ns, uint64_t *budget);
bool kv_void_leases(struct kv *kv, uint64_t *budget);

/* save.c and restore.c */

/* Must come before any change to a lease's terms, and before its end. */
void kv_preserve_lease(struct kv *kv, struct lease *lease);

void kv_drop_restoring(struct kv *kv);

#endif
