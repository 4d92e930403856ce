/*
 * Rule 13: telling that a data folder has been put back to an earlier copy of itself.
 *
 * A member counts its runs, and draws an id for each, since a folder that was put back counts the
 * same numbers again. Its ring and its peers remember the latest that they saw.
 */
#ifndef BATON_CONSENSUS_RUNS_H
#define BATON_CONSENSUS_RUNS_H

#include "common/wire/state.h"

static inline struct sighting runs_current(const struct runs *runs)
{
    return (struct sighting){runs->count, runs->ids[runs->count % RUNS_RECALLED], 0};
}

void runs_begin_next(struct runs *runs, uint64_t random);

/* Whether this folder went through that run. If not, it lacks what was done in it. */
bool runs_recall(const struct runs *runs, struct sighting sighting);

/* For a member that claims nothing of its past: goes on above `count`, and recalls all up to it. */
void runs_pass(struct runs *runs, uint64_t count, uint64_t random);

/* The latest run of whoever holds that seat in the list. */
struct sighting runs_of_peer(const struct runs *runs, const struct configuration *configuration,
                             int peer);

/* The peer must have taken in runs_of_peer() first, or that evidence would be lost. */
void runs_see_peer(struct runs *runs, const struct configuration *configuration, int peer,
                   struct sighting run);

#endif
