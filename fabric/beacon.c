#include "fabric/beacon.h"

#include <sys/mman.h>
#include <unistd.h>

#include "common/base/invariant.h"
#include "fabric/life.h"
#include "fabric/tmpfs.h"

static_assert(sizeof(struct beacon) <= BEACON_FILE_BYTES, "a beacon fits its file");

struct beacon *beacon_open(const char *path, struct error *error)
{
    struct beacon *beacon = tmpfs_create_mapped(path, BEACON_FILE_BYTES, error);
    if (beacon && life_begin(&beacon->life, error) < 0) {
        munmap(beacon, BEACON_FILE_BYTES);
        unlink(path);
        return NULL;
    }
    return beacon;
}

bool beacon_crashed(const struct beacon *beacon)
{
    return life_ended(&beacon->life);
}

void beacon_close(struct beacon *beacon, const char *path)
{
    /* Removed first: once the mark shows, the path may be a successor's. */
    unlink(path);
    life_end(&beacon->life);
    munmap(beacon, BEACON_FILE_BYTES);
}
