/* A leader saves its key store into the log, a chunk at a time. */
#ifndef BATON_MEMBER_MACHINES_SAVER_H
#define BATON_MEMBER_MACHINES_SAVER_H

#include "member/machines/commands.h"

#define SAVER_CHUNK_BYTES (32 * KIB)

struct saver {
    struct commands *commands;
    bool is_saving;
    bool has_all; /* the store has given its last byte */
    uint64_t generation;
    struct draft_snapshot draft;
    uint64_t due_ns; /* for saver_tend() */
    uint8_t *chunk;
    size_t length;
};

/* After the applier, on any member. True if there is more to do at once. */
bool saver_tend(struct saver *saver);

#endif
