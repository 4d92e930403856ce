#include "ports/native/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/wire/network.h"

#define SHARED_REQUEST_BYTES (24 * MIB) /* for all connections together, as are the next three */
#define SHARED_REPLY_BYTES (24 * MIB)
#define SHARED_READ_BYTES (16 * MIB) /* that reads may bring without asking */
#define SHARED_USED_BYTES (4 * MIB)  /* of used pages, for each direction */
#define MAX_USED_BYTES (128 * KIB)   /* which leaves room in the queue for the largest reply */

#define MAX_READ_BYTES (256 * KIB)

/* An appender that keeps the limits of common/wire/session.h never has this much unsent. */
#define BACKLOG_BYTES (SESSION_QUEUE_BYTES / 4 * 3)

#define REQUEST_STALL_NS (2 * SECOND)
#define REPLY_STALL_NS (200 * MILLISECOND)
#define ENDED_STALL_NS (2 * SECOND)

static void count_requests(struct session_memory *memory)
{
    uint64_t consumed = atomic_load(&memory->link->page->requests.consumed);
    uint64_t held = memory->admitted - consumed;
    if (consumed != memory->requests_consumed || memory->request_bytes <= NETWORK_ASSURED_BYTES)
        memory->requests_moved_ns = clock_now_ns();
    memory->requests_consumed = consumed;
    memory->pool->request_bytes += held - memory->request_bytes;
    memory->request_bytes = held;
}

bool memory_admit(struct session_memory *memory, uint64_t end)
{
    struct memory_pool *pool = memory->pool;
    if (end <= memory->admitted)
        return true;
    count_requests(memory);
    uint64_t held = end - memory->requests_consumed;
    if (held > SESSION_QUEUE_BYTES)
        return false;
    if (held > NETWORK_ASSURED_BYTES) {
        pool->short_of_room |= pool->request_bytes >= SHARED_REQUEST_BYTES;
        if (pool->short_of_room)
            return false;
    }
    memory->admitted = end;
    count_requests(memory);
    return true;
}

/* Frees the whole pages from `from` to `to` if they make `step` bytes. Gives how far it got. */
static uint64_t free_pages(const struct ring *ring, uint64_t from, uint64_t to, uint64_t step)
{
    /* A kernel's pages may be larger than the session's own, by which the queues are offset. */
    uint64_t page = (uint64_t)getpagesize();
    uint64_t skew = (uintptr_t)ring->bytes % page;
    uint64_t first = (from + skew + page - 1) / page * page;
    uint64_t last = (to + skew) / page * page;
    if (last <= first || last - first < step)
        return from;
    struct slice slice = ring_slice(ring, first - skew, last - first);
    for (int i = 0; i < 2; i++) {
        uint64_t lead = -(uintptr_t)slice.part[i] % page;
        if (slice.length[i] >= lead + page)
            (void)madvise((void *)(slice.part[i] + lead), (slice.length[i] - lead) / page * page,
                          MADV_DONTNEED);
    }
    return last - skew;
}

static void settle_requests(struct session_memory *memory, uint64_t step)
{
    const struct queue *queue = &memory->link->requests;
    count_requests(memory);
    /* Pages more than a lap behind are in use again. */
    uint64_t lap_start = queue->position - min_u64(queue->position, queue->ring.size);
    memory->requests_freed = free_pages(&queue->ring, max_u64(memory->requests_freed, lap_start),
                                        memory->requests_consumed, step);
}

/* A read may bring an equal share at any time. Room for an entry that is larger is lent in turn. */
static void allow_reads(struct session_memory *memory)
{
    struct memory_pool *pool = memory->pool;
    struct session_page *page = memory->link->page;
    uint64_t share = min_u64(SHARED_READ_BYTES / pool->connections->count, MAX_READ_BYTES);
    uint64_t wants = atomic_load(&page->read_wants);
    if (wants != memory->lent_bytes) {
        if (wants > share && pool->reply_bytes >= SHARED_REPLY_BYTES)
            pool->short_of_reply_room = true;
        memory->lent_bytes = wants > share && pool->short_of_reply_room ? 0 : wants;
    }
    memory->awaits_loan = wants != memory->lent_bytes;
    uint64_t allowance = max_u64(share, memory->lent_bytes);
    if (atomic_exchange(&page->read_allowance, allowance) < wants && allowance >= wants)
        link_publish(memory->link);
}

/* The member may write to whatever has been released, so pages are freed first. */
static void settle_replies(struct session_memory *memory, uint64_t done, uint64_t step)
{
    struct queue *queue = &memory->link->replies;
    uint64_t unsent = queue->position + queue_waiting(queue) - done;
    if (memory->unsent_bytes == 0 && unsent > 0)
        memory->replies_moved_ns = clock_now_ns();
    memory->unsent_bytes = unsent;
    uint64_t held = max_u64(unsent, memory->lent_bytes);
    memory->pool->reply_bytes += held - memory->reply_bytes;
    memory->reply_bytes = held;

    uint64_t freed = free_pages(&queue->ring, queue->position, done, step);
    if (freed != queue->position) {
        queue->position = freed;
        queue_release(queue);
    }
}

void memory_settle(struct session_memory *memory, uint64_t replies_done, bool thorough)
{
    uint64_t share = SHARED_USED_BYTES / memory->pool->connections->count;
    uint64_t step = thorough ? 0 : min_u64(share, MAX_USED_BYTES);
    settle_requests(memory, step);
    allow_reads(memory);
    settle_replies(memory, replies_done, step);
}

void memory_forget(struct session_memory *memory)
{
    memory->pool->request_bytes -= memory->request_bytes;
    memory->pool->reply_bytes -= memory->reply_bytes;
}

/*
 * If the member can see its oldest request whole, it is the cluster that is slow, and closing it
 * would not help. The member sees nothing of a frame that is unfinished.
 */
static bool owes_bytes(const struct session_memory *memory)
{
    const struct queue *queue = &memory->link->requests;
    uint64_t arrived = atomic_load(&queue->counters->produced) - memory->requests_consumed;
    struct request oldest;
    if (arrived < sizeof oldest)
        return true;
    ring_read(&queue->ring, memory->requests_consumed, &oldest, sizeof oldest);
    return arrived < sizeof oldest + align8(oldest.length);
}

const char *memory_objection(const struct session_memory *memory, uint64_t now_ns)
{
    const struct memory_pool *pool = memory->pool;
    if (pool->short_of_room && memory->request_bytes > NETWORK_ASSURED_BYTES &&
        now_ns >= memory->requests_moved_ns + REQUEST_STALL_NS && owes_bytes(memory))
        return "it does not finish its request, and others need the room";
    /* Its requests are whole, but the member takes none while there is no room for their replies.
     */
    if (pool->short_of_room && memory->request_bytes > NETWORK_ASSURED_BYTES &&
        memory->unsent_bytes > BACKLOG_BYTES)
        return "it does not read its replies, and others need the room of its requests";
    bool replies_press = pool->short_of_reply_room || pool->reply_bytes > SHARED_REPLY_BYTES;
    if (replies_press && memory->unsent_bytes > NETWORK_ASSURED_BYTES &&
        now_ns >= memory->replies_moved_ns + REPLY_STALL_NS)
        return "it does not read its replies, and others need the room";
    if (memory->link->state == LINK_ENDED && now_ns >= memory->replies_moved_ns + ENDED_STALL_NS)
        return "it does not read its last replies";
    return NULL;
}
