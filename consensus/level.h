/*
 * Rule 14: feature levels, by which an upgrade goes one member at a time.
 *
 * A release that adds a kind of record raises HIGHEST_LEVEL, and writes that kind only once
 * history_level() has reached it. Until then the release before can be put back.
 */
#ifndef BATON_CONSENSUS_LEVEL_H
#define BATON_CONSENSUS_LEVEL_H

#include <stdbool.h>
#include <stdint.h>

#define FIRST_LEVEL 1    /* in force in a log that names none */
#define MACHINES_LEVEL 2 /* the registry, snapshots, proposals and the key store's commands */

/* A test of upgrades builds with a lower one. */
#ifndef HIGHEST_LEVEL
#define HIGHEST_LEVEL 2
#endif

/* Those at which a member can run: from the one in force in its log to the highest it knows. */
struct levels {
    uint32_t lowest;
    uint32_t highest;
};

static inline bool levels_overlap(struct levels one, struct levels other)
{
    return one.lowest <= other.highest && other.lowest <= one.highest;
}

#endif
