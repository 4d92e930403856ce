/* Decides when the ring is copied to the segments, and synced. */
#ifndef BATON_MEMBER_DISK_COPY_H
#define BATON_MEMBER_DISK_COPY_H

#include "member/disk/state.h"
#include "member/meter.h"

struct copier {
    struct context *context;
    struct disk *disk;
    struct state *state;
    struct meter *meter;
    struct disk_job job;
    struct disk_job aside_job;
    uint64_t marked; /* the store's mark is at least here */
    uint64_t copied_ns;
    uint64_t synced_ns;
    bool is_last;         /* the latest job was for a clean stop */
    bool is_sealed;       /* and has synced everything, and left the mark at the tail */
    bool trim_held;       /* a reader of the raw log stopped the latest trim short, */
    struct log_hold held; /* with this */
    struct log_point retain_from;
    uint64_t retractions; /* the log's count when that was found */
    uint64_t scan_ns;     /* when a client that reads on through the segments last got a buffer */
    unsigned copies_since_scan;
    uint64_t due_ns; /* for copier_tend(), while a copy waits for that client */
};

/* Submits a job if one is due. Trims spare what `hold` asks for, unless the disk is full. */
void copier_tend(struct copier *copier, struct log_hold hold);

/* A client that reads on through the segments has got another buffer. */
void copier_note_scan(struct copier *copier);

/* The oldest entry that `retain` wants kept, if that calls for a trim; and else zero. */
uint64_t copier_retains_from(const struct copier *copier);

void copier_close(struct copier *copier);

#endif
