/* For commands that poll for something. */
#ifndef BATON_CLIENT_CLI_WAITING_H
#define BATON_CLIENT_CLI_WAITING_H

#include "client/cli/command.h"
#include "common/clock.h"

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

#endif
