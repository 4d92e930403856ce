/* Jobs for the disk thread, and how the disk is doing. */
#ifndef BATON_MEMBER_DISK_DISK_H
#define BATON_MEMBER_DISK_DISK_H

#include "consensus/persist.h"
#include "member/context.h"

struct copy_order {
    struct log_copy log;
    uint64_t retain_bytes;
    bool was_full;
    bool uses_reserve;
    bool reserve_is_free; /* the ring no longer counts on it, so the records may take it now */
    bool wants_headroom;  /* for the history, without which no record can be saved */
    bool is_leisurely;    /* nobody waits for it */

    /* Results. */
    bool has_headroom;
    uint64_t mark;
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
    struct log_hold trim;   /* for when there is no room without it */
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
    void (*done)(void *owner);
    void *owner;
};

struct disk {
    struct context *context;
    struct store *store;
    size_t outstanding;
    uint64_t stuck_ns; /* heartbeats that have passed with jobs outstanding and none finishing */
    uint64_t read_ns;  /* when a read last finished */
    bool is_full;
};

void disk_submit(struct disk *disk, struct disk_job *job, enum job_kind kind,
                 void (*done)(void *owner), void *owner);
void disk_finish(struct disk *disk, struct disk_job *job);
void disk_tick(struct disk *disk);

/* For a finished job that needed room. */
void disk_note_fullness(struct disk *disk, const struct disk_job *job);

static inline bool disk_seems_hung(const struct disk *disk)
{
    return disk->stuck_ns >= context_patience_ns(disk->context) / 2;
}

#endif
