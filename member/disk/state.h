/* Keeps the saved state current, and with it the reserve: room to save the ring at a stop. */
#ifndef BATON_MEMBER_DISK_STATE_H
#define BATON_MEMBER_DISK_STATE_H

#include "member/disk/disk.h"

struct state {
    struct context *context;
    struct disk *disk;
    struct disk_job job;
    struct disk_job reserve_job;
    size_t history_length;  /* in the latest copy that had one */
    uint64_t reserve_at_ns; /* when to try for it again */
};

/* At the start. It blocks on the store. */
int state_take_reserve(struct state *state, struct error *error);

/* A copy saves a history of that length; and has found whether that has room to grow. */
void state_expect_history(struct state *state, size_t length);
void state_take_headroom(struct state *state, bool held);

/* Submits the jobs that are due. */
void state_save(struct state *state);

#endif
