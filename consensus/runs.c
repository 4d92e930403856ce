#include "consensus/runs.h"

#include <string.h>

#include "common/base/mutation.h"

void runs_begin_next(struct runs *runs, uint64_t random)
{
    runs->ids[++runs->count % RUNS_RECALLED] = (uint32_t)random | 1;
}

bool runs_recall(const struct runs *runs, struct sighting sighting)
{
    if (sighting.count > runs->count)
        return false;
    uint32_t id = runs->ids[sighting.count % RUNS_RECALLED];
    return sighting.count == 0 || runs->count - sighting.count >= RUNS_RECALLED || id == 0 ||
           id == sighting.id || MUTATED("runs-have-no-ids");
}

void runs_pass(struct runs *runs, uint64_t count, uint64_t random)
{
    runs->count = max_u64(runs->count, count);
    memset(runs->ids, 0, sizeof runs->ids);
    runs_begin_next(runs, random);
}

struct sighting runs_of_peer(const struct runs *runs, const struct configuration *configuration,
                             int peer)
{
    struct sighting sighting = runs->peers[peer];
    return sighting.since == configuration->seats[peer].since ? sighting : (struct sighting){0};
}

void runs_see_peer(struct runs *runs, const struct configuration *configuration, int peer,
                   struct sighting run)
{
    run.since = configuration->seats[peer].since;
    if (run.since != 0 && run.count > runs_of_peer(runs, configuration, peer).count &&
        !MUTATED("peers-forget-runs"))
        runs->peers[peer] = run;
}
