#include "cli/bench/sender.h"

#include "common/base/bounds.h"

_Static_assert(WORKLOAD_MAX_DEPTH <= BATON_MAX_IN_FLIGHT, "a handle must take the deepest load");

static enum workload_answer submit(void *context, const void *entry, size_t size)
{
    static const struct baton_append_options batched = {.size = sizeof batched,
                                                        .flags = BATON_APPEND_MORE};
    struct sender *sender = context;
    enum baton_code code = baton_submit(sender->client, entry, size, &batched, NULL);
    if (code == BATON_OK || code == BATON_AGAIN)
        return code == BATON_OK ? WORKLOAD_TAKEN : WORKLOAD_FULL;
    sender->failure = code;
    return WORKLOAD_FAILED;
}

static void flush(void *context)
{
    baton_flush(((struct sender *)context)->client);
}

static int collect(void *context, uint64_t wait_ns, uint64_t in_flight)
{
    struct sender *sender = context;
    int count = 0;
    for (; count < (int)min_u64(in_flight, SENDER_GROUP); count++) {
        enum baton_code code = baton_collect(sender->client, count == 0 ? wait_ns : 0, NULL);
        if (code == BATON_AGAIN)
            break;
        if (code != BATON_OK) {
            sender->failure = code;
            return -1;
        }
    }
    return count;
}

const struct workload_ops sender_ops = {submit, flush, collect};
