/* For commands that poll for something. */
#ifndef BATON_CLI_WAITING_H
#define BATON_CLI_WAITING_H

#include "cli/command.h"
#include "common/base/clock.h"

static inline void pause_for(uint64_t ns)
{
    struct timespec pause = clock_timespec(ns);
    nanosleep(&pause, NULL);
}

/* When the timeout ends, if it starts now. */
static inline uint64_t deadline_of(const struct invocation *invocation)
{
    uint64_t now_ns = clock_now_ns();
    return now_ns + min_u64(invocation->options.timeout_ns, UINT64_MAX - now_ns);
}

#define EVERY_MEMBER (-1)

typedef bool member_test(const struct baton_status *status, const struct baton_member *member);

/*
 * Members that have only just started look unreachable until they connect. This gives member
 * `only`, or EVERY_MEMBER, a short while to be ready. It fails only if there is no status.
 */
enum baton_code await_members(const struct invocation *invocation, struct baton *client,
                              member_test *is_ready, int only);

#endif
