/* Work for the disk thread: what a job is, and when the node makes one. */
#ifndef BATON_MEMBER_DISK_H
#define BATON_MEMBER_DISK_H

#include "consensus/replica.h"
#include "member/member.h"

/* Brings the segments in line with the log. Its parts are done in this order. */
struct copy_order {
    bool restart;
    struct log_point from; /* whatever the segments hold beyond this is cut */
    void *history;         /* NULL if the saved one is current */
    size_t history_length;
    uint64_t trim_index;
    struct slice records;
    struct log_point end;
    struct log_point commit;
    unsigned syncs;
    void *producers; /* NULL unless the table is to be saved */
    size_t producers_length;
    struct log_point producers_at;
    bool trim_last; /* the trim would spoil the saved table, so the new one goes first */
    uint64_t retain_bytes;
    bool was_full;
    bool uses_reserve;
    bool reserve_is_free; /* the ring no longer counts on it, so the records may take it now */
    bool wants_headroom;  /* for the history, without which no record can be saved */

    /* Results. */
    bool history_saved;
    bool has_headroom;
    bool producers_saved;
    struct log_point first;
    struct log_point retain_from;
};

struct read_order {
    uint64_t seek_index; /* if nonzero, `from` is first moved to just before this entry */
    struct log_point from;
    uint64_t limit;
    uint64_t usual_bytes; /* if nonzero, read more than this only for one large record */
    uint8_t *buffer;
    size_t capacity;
    struct log_point end; /* result; on damage, `from` is where it starts */
};

struct patch_order {
    struct log_point at;
    const void *records;
    size_t length;
};

struct aside_order {
    struct aside what;
    uint64_t trim_index;    /* for when there is no room without it */
    struct log_point first; /* result */
};

struct reserve_order {
    uint64_t bytes;
    size_t history_length;
};

enum job_kind {
    JOB_COPY,
    JOB_STATE,
    JOB_READ,
    JOB_PATCH,
    JOB_SET_ASIDE,
    JOB_RESERVE,
};

/* From submission until `done`, a job and all it points to belong to the disk thread. */
struct disk_job {
    enum job_kind kind;
    struct store *store;
    union {
        struct copy_order copy;
        struct store_state state;
        struct read_order read;
        struct patch_order patch;
        struct aside_order aside;
        struct reserve_order reserve;
    };
    enum store_result result;
    struct error error;

    bool busy;
    void (*done)(struct member *node, struct disk_job *job);
};

/* Tells one version of the history from another. */
struct history_stamp {
    uint64_t changes;
    uint64_t oldest_index;
    uint64_t commit;
};

struct disk {
    struct store *store;
    size_t outstanding;
    uint64_t stuck_ns; /* heartbeats that have passed with jobs outstanding and none finishing */
    bool full;

    struct disk_job state_job;
    struct store_state saved;
    struct store_state wanted;

    struct disk_job copy_job;
    struct history_stamp copy_history;
    struct history_stamp saved_history;
    struct log_point producers_from; /* a restart would read on from here to rebuild the table */
    uint64_t marked;                 /* the store's mark is at least here */
    uint64_t copied_ns;
    uint64_t synced_ns;
    bool sealing; /* a clean stop: sync everything, and leave the mark at the tail */
    bool sealed;
    bool producers_owed; /* a restart would not get the table that is in use */
    struct log_point retain_from;
    bool trim_held;              /* a backup stopped the latest trim short */
    uint64_t asked_oldest_index; /* by a trim that may be unable to commit; for a while */
    uint64_t asked_until_ns;

    struct disk_job aside_job;
    struct disk_job reserve_job;
    bool has_reserve;
    bool knows_headroom;    /* a copy has looked whether the history has room to grow */
    size_t history_length;  /* in the latest copy that had one */
    uint64_t reserve_at_ns; /* when to try for it again */

    struct disk_job feed_jobs[MEMBER_FEED_BUFFERS];
};

void job_submit(struct member *node, struct disk_job *job, enum job_kind kind,
                void (*done)(struct member *node, struct disk_job *job));

/* Puts a state into effect, now that it is durable. */
void disk_take_state(struct member *node, const struct store_state *state);

struct claims disk_claims_in(const struct store_state *state);

/* Rule 8: the room that a clean stop may need, and whether the store now holds it. */
uint64_t disk_reserve_bytes(const struct member *node);
void disk_take_reserve(struct member *node, bool held);

/* Committed records have left the log. */
void disk_reset(struct member *node);

/* Each submits a job if one is due: for the ring's new records, the wanted state, the reserve. */
void disk_schedule(struct member *node);
void disk_schedule_state(struct member *node);
void disk_schedule_reserve(struct member *node);

/*
 * A trim needs a commit, and a commit needs room. So a trim is also shown in this member's beat as
 * soon as it is asked for, and members whose disks are full act on it at once.
 */
void disk_ask_trim(struct member *node, uint64_t oldest_index);
uint64_t disk_oldest_wanted(const struct member *node);

/* Reads records for a follower that is behind. */
void disk_fetch(void *context, size_t feed, struct log_point from, uint64_t limit);

/* Rule 7: a ceiling that leaves room for many elections above `promise`. */
uint64_t disk_ceiling_for(uint64_t ceiling, uint64_t promise);

#endif
