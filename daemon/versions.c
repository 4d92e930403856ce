#include "daemon/versions.h"

#include <inttypes.h>

#include "common/wire/member.h"
#include "consensus/keep.h"
#include "consensus/producers.h"

/* Every version of these begins with its number, in four bytes. */
static int check_layout(const char *what, struct store_history layout, uint32_t known,
                        struct error *error)
{
    uint32_t version = 0;
    if (layout.length >= sizeof version)
        memcpy(&version, layout.bytes, sizeof version);
    if (version <= known)
        return 0;
    return error_set(error,
                     "its %s is in format %" PRIu32 ", and this Baton reads only up to format "
                     "%" PRIu32 ": run a newer Baton",
                     what, version, known);
}

int versions_check_store(const struct store_found *found, struct error *error)
{
    if (found->has_state && found->state.standing > STANDING_FORKED)
        return error_set(error, "its state was written by a newer version of Baton: run that one");
    if (check_layout("checkpoint", found->history, CHECKPOINT_VERSION, error) != 0)
        return -1;
    return check_layout("table of producers", found->producers, PRODUCERS_VERSION, error);
}

int versions_check_ring(const struct region *region, struct error *error)
{
    uint64_t version = keep_version(region->keep);
    if (version <= KEEP_VERSION)
        return 0;
    return error_set(error,
                     "the notes in %s are in format %" PRIu64 ", and this Baton reads only up to "
                     "format %d. That ring may hold acknowledged entries: run a newer Baton",
                     region->path, version, KEEP_VERSION);
}
