/* Goes through the committed log record by record: in the ring if it is there, or else on disk. */
#ifndef BATON_MEMBER_MACHINES_PLAYBACK_H
#define BATON_MEMBER_MACHINES_PLAYBACK_H

#include "member/disk/reader.h"

struct playback {
    struct context *context;
    struct log_reader reader; /* its buffer also takes the copies from the ring */
    struct cursor records;    /* in that buffer; `at` is where the playback stands */
    bool wants_read;          /* the one under way is for that place */
    bool is_damaged;          /* as the latest read of that place has found */
    bool stays_damaged;       /* and no peer has mended it in good time */
    struct damage_wait damage;
    uint64_t retry_at_ns;
    unsigned work; /* that waits for it */
};

static inline struct log_point playback_at(const struct playback *playback)
{
    return playback->records.at;
}

void playback_init(struct playback *playback, struct repair *repair, uint8_t *buffer,
                   unsigned work);

/* To a committed point. */
void playback_move(struct playback *playback, struct log_point to);

/*
 * Loads the next record into `records`, where it stays until cursor_advance(). Copying lowers the
 * budget. False if there is none for now: `work` is made ready when the disk has brought more.
 */
bool playback_load(struct playback *playback, uint64_t *budget);

#endif
