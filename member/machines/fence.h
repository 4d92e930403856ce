/* Judges a fenced append in the log's order: by the store that all commands before it make. */
#ifndef BATON_MEMBER_MACHINES_FENCE_H
#define BATON_MEMBER_MACHINES_FENCE_H

#include "member/machines/commands.h"

#define MAX_FENCE_BYTES (sizeof(struct lock_fence) + MAX_LOCK_NAME_BYTES)

struct holder_query {
    struct kv_query query;
    uint8_t name[MAX_LOCK_NAME_BYTES];
};

struct fence {
    struct commands *commands;
    /* The latest lock that was asked about, with its holder as of so many changes. */
    struct holder_query asked;
    struct kv_search *search; /* until that is known */
    uint64_t generation;
    uint64_t changes;
    int64_t holder;
};

enum fence_verdict {
    FENCE_MALFORMED,
    FENCE_WAIT,
    FENCE_OPEN,
    FENCE_SHUT,
};

/* How much of an untrusted payload its lock_fence takes, or zero if it has none. */
size_t fence_bytes(struct slice payload);

/* For a leader. Takes the fence off the payload. */
enum fence_verdict fence_judge(struct fence *fence, struct slice *payload);

void fence_close(struct fence *fence);

#endif
