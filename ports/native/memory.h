/*
 * Bounds the memory that connections hold. A session's queues are 4 MiB once they have been gone
 * through, so used pages go back to the kernel. Requests wait in the socket until there is room for
 * them, and large entries wait in the log. Whoever sits on room that others wait for is closed.
 */
#ifndef BATON_PORTS_NATIVE_MEMORY_H
#define BATON_PORTS_NATIVE_MEMORY_H

#include "net/connection.h"
#include "session/link.h"

/* What all connections hold together. */
struct memory_pool {
    const struct net_quota *connections; /* among which it is shared */
    uint64_t request_bytes;
    uint64_t reply_bytes;
    bool short_of_room; /* somebody has waited for it in this round, and goes first */
    bool short_of_reply_room;
};

/* What one holds, when that last moved on, and how far pages have been given back. */
struct session_memory {
    struct memory_pool *pool;
    struct link *link;
    uint64_t admitted;
    uint64_t request_bytes;
    uint64_t reply_bytes; /* the larger of the next two */
    uint64_t unsent_bytes;
    uint64_t lent_bytes; /* for an entry that its read is about to bring */
    bool awaits_loan;
    uint64_t requests_consumed;
    uint64_t requests_moved_ns;
    uint64_t replies_moved_ns; /* its owner sets this when the socket takes some */
    uint64_t requests_freed;
};

/* Those that wait for room are about to ask again. */
static inline void memory_begin_round(struct memory_pool *pool)
{
    pool->short_of_room = pool->short_of_reply_room = false;
}

/* Whether the request stream may grow to `end` now. If so, the room is set aside. */
bool memory_admit(struct session_memory *memory, uint64_t end);

/*
 * Counts what it holds, and gives back pages that have been used: all of them if `thorough`.
 * No reply before the position `replies_done` is needed any more.
 */
void memory_settle(struct session_memory *memory, uint64_t replies_done, bool thorough);
void memory_forget(struct session_memory *memory);

/* Why it must go for the sake of the others, or NULL. */
const char *memory_objection(const struct session_memory *memory, uint64_t now_ns);

#endif
