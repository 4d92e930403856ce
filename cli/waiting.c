#include "cli/waiting.h"

#include "cli/members.h"

#define CONNECTING_NS (2 * SECOND)
#define POLL_NS (5 * MILLISECOND)

enum baton_code await_members(const struct invocation *invocation, struct baton *client,
                              member_test *is_ready, int only)
{
    /* A member that is really down must leave the command time for its own work. */
    uint64_t deadline_ns =
        clock_now_ns() + min_u64(CONNECTING_NS, invocation->options.timeout_ns / 2);
    for (;;) {
        const struct baton_status *status;
        enum baton_code code = baton_get_status(client, &status);
        if (code != BATON_OK)
            return code;
        bool ready = true;
        for (size_t i = 0; ready && i < status->member_count; i++) {
            const struct baton_member *member = status->members[i];
            if (only == EVERY_MEMBER || only == member->index)
                ready = is_ready(status, member);
        }
        if (ready || status_is_of_a_fork(status) || clock_now_ns() >= deadline_ns)
            return BATON_OK;
        pause_for(POLL_NS);
    }
}
