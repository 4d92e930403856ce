/*
 * A member's heartbeat region: every peer may read it, and none may write it.
 *
 * Beside the beat lies a robust mutex that the protocol thread holds for life. The kernel marks
 * it as that thread dies, long before the process's sockets close.
 */
#ifndef BATON_FABRIC_BEACON_H
#define BATON_FABRIC_BEACON_H

#include <pthread.h>
#include <stdbool.h>

#include "common/base/error.h"
#include "fabric/fabric.h"

#define BEACON_FILE_BYTES 4096

struct beacon {
    uint8_t beat[FABRIC_BEAT_BYTES];
    pthread_mutex_t crash_mark;
};

/* Makes a new file at `path`, maps it, and takes the mutex on the calling thread. */
struct beacon *beacon_open(const char *path, struct error *error);

/* Whether the owner is gone. Works on a mapping of a peer's beacon, and on a copy of one. */
bool beacon_crashed(const struct beacon *beacon);

/* Makes beacon_crashed() true for peers, unmaps the file and removes it. */
void beacon_close(struct beacon *beacon, const char *path);

#endif
