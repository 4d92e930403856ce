#include "fabric/beacon.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/base/invariant.h"
#include "fabric/tmpfs.h"

static_assert(sizeof(struct beacon) <= BEACON_FILE_BYTES, "a beacon fits its file");

struct beacon *beacon_open(const char *path, struct error *error)
{
    struct beacon *beacon = tmpfs_create_mapped(path, BEACON_FILE_BYTES, error);
    if (beacon && crash_mark_arm(&beacon->crash_mark, error) < 0) {
        munmap(beacon, BEACON_FILE_BYTES);
        unlink(path);
        return NULL;
    }
    return beacon;
}

void beacon_report(const struct beacon *copy, uint8_t beat[FABRIC_BEAT_BYTES],
                   struct fabric_event *event)
{
    if (beacon_crashed(copy)) {
        event->kind = FABRIC_CRASHED;
        return;
    }
    event->kind = FABRIC_BEAT;
    event->data = memcpy(beat, copy->beat, FABRIC_BEAT_BYTES);
    event->length = FABRIC_BEAT_BYTES;
}

void beacon_close(struct beacon *beacon, const char *path)
{
    /* Removed first: once the mark shows, the path may be a successor's. */
    unlink(path);
    crash_mark_set(&beacon->crash_mark);
    munmap(beacon, BEACON_FILE_BYTES);
}
