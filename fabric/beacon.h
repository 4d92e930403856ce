/*
 * A member's heartbeat region, which every peer may read and none may write, and the crash mark
 * that its protocol thread holds for life.
 */
#ifndef BATON_FABRIC_BEACON_H
#define BATON_FABRIC_BEACON_H

#include "fabric/crash_mark.h"
#include "fabric/fabric.h"

#define BEACON_FILE_BYTES 4096

struct beacon {
    uint8_t beat[FABRIC_BEAT_BYTES];
    pthread_mutex_t crash_mark;
};

/* Makes a new file at `path`, maps it, and takes the mutex on the calling thread. */
struct beacon *beacon_open(const char *path, struct error *error);

/* Whether the owner is gone. Works on a mapping of a peer's beacon, and on a copy of one. */
static inline bool beacon_crashed(const struct beacon *beacon)
{
    return crash_mark_is_set(&beacon->crash_mark);
}

/* Makes an event of a copy. Its data is put in `beat`, so that the next read may be posted. */
void beacon_report(const struct beacon *copy, uint8_t beat[FABRIC_BEAT_BYTES],
                   struct fabric_event *event);

/* Makes beacon_crashed() true for peers, unmaps the file and removes it. */
void beacon_close(struct beacon *beacon, const char *path);

#endif
