/* Keeps this member's key store: restores its snapshot, and applies the commands that commit. */
#ifndef BATON_MEMBER_MACHINES_APPLIER_H
#define BATON_MEMBER_MACHINES_APPLIER_H

#include "member/machines/outcomes.h"
#include "member/machines/playback.h"

/* So much of each kind of the key store's work is done in a step: some tens of microseconds. */
#define KEYS_BUDGET 256

enum applier_stage {
    APPLIER_UNUSED, /* the store is not registered, and so is empty */
    APPLIER_RESTORING,
    APPLIER_APPLYING,
    APPLIER_STRANDED, /* this log lacks its snapshot */
};

struct applier {
    struct context *context;
    struct playback playback;
    struct kv *kv;
    uint64_t generation; /* counts the stores: what was begun with one is void with the next */
    uint64_t changes;    /* rises whenever a lookup might get another answer */
    enum applier_stage stage;
    struct machine source; /* as the registry had it when this store was begun */
    uint64_t restored_bytes;
    uint64_t command_bytes; /* that it has been through, in all */
    uint64_t retractions;
    uint64_t history_changes; /* with the next: as of the latest review */
    uint64_t reviewed_commit;

    uint8_t *parts; /* of a command that takes several records */
    size_t parts_length;
    bool is_busy;   /* with the command that ends in the record at hand */
    bool is_change; /* which then times no lease */
    uint64_t busy_since_ns;

    struct kv *discarded; /* is being freed */
    uint64_t tidy_ns;
    struct outcomes outcomes;
};

/* False without the memory. */
bool applier_open(struct applier *applier);
void applier_close(struct applier *applier);

/* Does a step's share. True if there is more to do at once. */
bool applier_tend(struct applier *applier);

/* Whether the log or its registry has changed since the store was last held against them. */
bool applier_is_outdated(const struct applier *applier);

/* Whether the store is that of this log, and has every command up to that position. */
bool applier_has(const struct applier *applier, uint64_t position);

/* Whether this log lacks the latest snapshot that it names. One that catches up may name more. */
bool applier_is_stranded(const struct applier *applier);

/* Whether it lies between two commands, at a point from which another member could go on. */
static inline bool applier_is_between_commands(const struct applier *applier)
{
    return !applier->is_busy && applier->parts_length == 0;
}

/* Changes whenever applier_has() may. */
static inline uint64_t applier_progress(const struct applier *applier)
{
    return applier->changes + applier->context->log->commit.position +
           playback_at(&applier->playback).position;
}

static inline bool applier_has_work(const struct applier *applier)
{
    return applier->stage != APPLIER_UNUSED &&
           playback_at(&applier->playback).position < applier->context->log->commands_end;
}

/* What it has yet to read. */
struct log_hold applier_hold(const struct applier *applier);

#endif
