/* What every part of a member is given: the core, the host, the time, and a way to ask for a turn.
 */
#ifndef BATON_MEMBER_CONTEXT_H
#define BATON_MEMBER_CONTEXT_H

#include "common/base/mutation.h"
#include "consensus/replica.h"
#include "member/member.h"

/* A step runs only the work that has been marked as ready, in this order. */
enum work {
    WORK_PROGRESS = 1 << 0, /* a disk has got further, here or on a follower */
    WORK_ROLE = 1 << 1,     /* there is news of peers or of this member: elect, lead or stop */
    WORK_REPAIR = 1 << 2,
    WORK_VERIFY = 1 << 3,
    WORK_ANSWERS = 1 << 4,
    WORK_KEYS = 1 << 5,
    WORK_READS = 1 << 6,
    WORK_BACKUPS = 1 << 7,
    WORK_COPY = 1 << 8,
    WORK_USERS = 1 << 9, /* runs with WORK_KEYS, which must be marked too */
};

enum stop_stage {
    STOP_NOT_ASKED,
    STOP_LEAVING, /* handing over, and answering what is in flight */
    STOP_SEALING, /* has withdrawn for good, and is syncing */
};

/* A follower through which that epoch's leader is reached; or NO_MEMBER and zero. */
struct detour_way {
    int via;
    uint64_t epoch;
};

struct context {
    uint64_t now_ns;
    unsigned ready;
    struct replica *replica;
    const struct log *log;
    const struct cluster_view *view;
    struct fabric *fabric;
    const struct outcomes *outcomes;

    /* As of the latest WORK_ROLE. */
    uint64_t leader_epoch; /* of the leader to which requests can go now, or zero */
    bool is_halted;        /* there is none, because logs have forked */
    struct detour_way detour;
    enum stop_stage stop;

    enum member_life life;
    struct member_settings settings;
    struct member_host host;
    struct error failure;
};

static inline void context_ready(struct context *context, unsigned work)
{
    context->ready |= work;
}

static inline uint64_t context_patience_ns(const struct context *context)
{
    return patience_ns(context->settings.timeout_ns);
}

/*
 * For the start of a lease's time. This member may have stood still since its step began, and then
 * `now_ns` is from before the holder even asked.
 */
static inline uint64_t context_fresh_now_ns(const struct context *context)
{
    return MUTATED("lease-timed-from-step") ? context->now_ns
                                            : context->host.now_ns(context->host.context);
}

static inline bool context_send(const struct context *context, int peer, const void *bytes,
                                size_t length)
{
    return context->fabric->ops->send(context->fabric, peer, bytes, length);
}

/* A line for the host's log. `context` is one of the above. */
void context_note(void *context, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Ends the member for good: it takes no further part, and keeps its ring for the next run. */
void context_fail(struct context *context, const char *what, const char *why);

#endif
