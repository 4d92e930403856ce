/* A peer's ring file as a writer maps it: the guard page and the granted region, never page 0. */
#ifndef BATON_FABRIC_SHM_TARGET_H
#define BATON_FABRIC_SHM_TARGET_H

#include <string.h>
#include <sys/types.h>

#include "common/wire/remote.h"
#include "fabric/shm/guard.h"

struct target {
    struct guard *guard; /* NULL while unmapped */
    uint8_t *granted;
    uint64_t granted_bytes;
    ino_t inode;
};

/* Maps the file at `path`, unless it is the one mapped already. A failure changes nothing. */
int target_map(struct target *target, const char *path, struct error *error);
void target_unmap(struct target *target);

/* Gives NULL if the write is complete, or else why it failed. */
static inline const char *target_write(const struct target *target, uint64_t key,
                                       const struct piece *pieces, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (pieces[i].offset > target->granted_bytes ||
            pieces[i].length > target->granted_bytes - pieces[i].offset)
            return "the write lies outside the granted region";

    if (guard_enter(target->guard, key)) {
        for (size_t i = 0; i < count; i++)
            memcpy(target->granted + pieces[i].offset, pieces[i].source, pieces[i].length);
        if (guard_leave(target->guard, key))
            return NULL;
    }
    return crash_mark_is_set(&target->guard->crash_mark) ? "the ring's owner is gone"
                                                         : "the grant was revoked";
}

#endif
