/* Two buffers of the stored log: a client is served from one while the disk fills the other. */
#ifndef BATON_MEMBER_DISK_READAHEAD_H
#define BATON_MEMBER_DISK_READAHEAD_H

#include "member/disk/reader.h"

struct readahead {
    struct log_reader readers[2];
    uint64_t taken; /* the client has had all before this position */
    uint64_t limit; /* and nothing is read ahead beyond this one */
};

static inline bool readahead_is_busy(const struct readahead *ahead)
{
    return ahead->readers[0].job.busy || ahead->readers[1].job.busy;
}

/* Forgets what it holds, and reads that into the first buffer. It must not be busy. */
void readahead_start(struct readahead *ahead, struct read_order order);

/* Records that include the one at `position`, or none. */
struct cursor readahead_records(const struct readahead *ahead, uint64_t position);

/* Reads on, if a buffer is free and would be filled. */
void readahead_tend(struct readahead *ahead);

#endif
