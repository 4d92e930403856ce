#include "fabric/beacon.h"

#include <sys/mman.h>
#include <unistd.h>

#include "common/base/invariant.h"
#include "fabric/crash_mark.h"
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

bool beacon_crashed(const struct beacon *beacon)
{
    return crash_mark_is_set(&beacon->crash_mark);
}

void beacon_close(struct beacon *beacon, const char *path)
{
    /* Removed first: once the mark shows, the path may be a successor's. */
    unlink(path);
    crash_mark_set(&beacon->crash_mark);
    munmap(beacon, BEACON_FILE_BYTES);
}
