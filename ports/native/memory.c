/*
 * Bounds the memory that visitors hold. A session's queues are 4 MiB once they have been gone
 * through, so used pages go back to the kernel. Requests wait in the socket until there is room for
 * them, and large entries wait in the log. Whoever sits on room that others wait for is closed.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "ports/native/state.h"

#define SHARED_REQUEST_BYTES (24 * MIB) /* for all visitors together, as are the next three */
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

static void count_requests(struct visitor *visitor)
{
    uint64_t consumed = atomic_load(&visitor->session->page->requests.consumed);
    uint64_t held = visitor->admitted - consumed;
    if (consumed != visitor->requests_consumed || visitor->request_bytes <= NETWORK_ASSURED_BYTES)
        visitor->requests_moved_ns = clock_now_ns();
    visitor->requests_consumed = consumed;
    visitor->bridge->request_bytes += held - visitor->request_bytes;
    visitor->request_bytes = held;
}

bool memory_admit(struct visitor *visitor, uint64_t end)
{
    struct bridge *bridge = visitor->bridge;
    if (end <= visitor->admitted)
        return true;
    count_requests(visitor);
    uint64_t held = end - visitor->requests_consumed;
    if (held > SESSION_QUEUE_BYTES)
        return false;
    if (held > NETWORK_ASSURED_BYTES) {
        bridge->short_of_room |= bridge->request_bytes >= SHARED_REQUEST_BYTES;
        if (bridge->short_of_room)
            return false;
    }
    visitor->admitted = end;
    count_requests(visitor);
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

static void settle_requests(struct visitor *visitor, uint64_t step)
{
    const struct queue *queue = &visitor->session->requests;
    count_requests(visitor);
    /* Pages more than a lap behind are in use again. */
    uint64_t lap_start = queue->position - min_u64(queue->position, queue->ring.size);
    visitor->requests_freed = free_pages(&queue->ring, max_u64(visitor->requests_freed, lap_start),
                                         visitor->requests_consumed, step);
}

/* A read may bring an equal share at any time. Room for an entry that is larger is lent in turn. */
static void allow_reads(struct visitor *visitor)
{
    struct bridge *bridge = visitor->bridge;
    struct session_page *page = visitor->session->page;
    uint64_t share = min_u64(SHARED_READ_BYTES / bridge->visitor_count, MAX_READ_BYTES);
    uint64_t wants = atomic_load(&page->read_wants);
    if (wants != visitor->lent_bytes) {
        if (wants > share && bridge->reply_bytes >= SHARED_REPLY_BYTES)
            bridge->short_of_reply_room = true;
        visitor->lent_bytes = wants > share && bridge->short_of_reply_room ? 0 : wants;
    }
    visitor->awaits_loan = wants != visitor->lent_bytes;
    uint64_t allowance = max_u64(share, visitor->lent_bytes);
    if (atomic_exchange(&page->read_allowance, allowance) < wants && allowance >= wants)
        port_session_publish(visitor->session);
}

/* The node may write to whatever has been released, so pages are freed first. */
static void settle_replies(struct visitor *visitor, uint64_t step)
{
    struct queue *queue = &visitor->session->replies;
    const struct network_output *output = &visitor->output;
    uint64_t done = output->position < output->end ? output->position : visitor->sender.settled;
    uint64_t unsent = queue->position + queue_waiting(queue) - done;
    if (visitor->unsent_bytes == 0 && unsent > 0)
        visitor->replies_moved_ns = clock_now_ns();
    visitor->unsent_bytes = unsent;
    uint64_t held = max_u64(unsent, visitor->lent_bytes);
    visitor->bridge->reply_bytes += held - visitor->reply_bytes;
    visitor->reply_bytes = held;

    uint64_t freed = free_pages(&queue->ring, queue->position, done, step);
    if (freed != queue->position) {
        queue->position = freed;
        queue_release(queue);
    }
}

void memory_settle(struct visitor *visitor, bool thorough)
{
    uint64_t share = SHARED_USED_BYTES / visitor->bridge->visitor_count;
    uint64_t step = thorough ? 0 : min_u64(share, MAX_USED_BYTES);
    settle_requests(visitor, step);
    allow_reads(visitor);
    settle_replies(visitor, step);
}

void memory_forget(struct visitor *visitor)
{
    visitor->bridge->request_bytes -= visitor->request_bytes;
    visitor->bridge->reply_bytes -= visitor->reply_bytes;
}

/*
 * If the node can see its oldest request whole, it is the cluster that is slow, and closing it
 * would not help. The node sees nothing of a frame that is unfinished.
 */
static bool owes_bytes(const struct visitor *visitor)
{
    const struct queue *queue = &visitor->session->requests;
    uint64_t arrived = atomic_load(&queue->counters->produced) - visitor->requests_consumed;
    struct request oldest;
    if (arrived < sizeof oldest)
        return true;
    ring_read(&queue->ring, visitor->requests_consumed, &oldest, sizeof oldest);
    return arrived < sizeof oldest + align8(oldest.length);
}

const char *memory_objection(const struct visitor *visitor, uint64_t now_ns)
{
    const struct bridge *bridge = visitor->bridge;
    if (bridge->short_of_room && visitor->request_bytes > NETWORK_ASSURED_BYTES &&
        now_ns >= visitor->requests_moved_ns + REQUEST_STALL_NS && owes_bytes(visitor))
        return "it does not finish its request, and others need the room";
    /* Its requests are whole, but the node takes none while there is no room for their replies. */
    if (bridge->short_of_room && visitor->request_bytes > NETWORK_ASSURED_BYTES &&
        visitor->unsent_bytes > BACKLOG_BYTES)
        return "it does not read its replies, and others need the room of its requests";
    bool replies_press = bridge->short_of_reply_room || bridge->reply_bytes > SHARED_REPLY_BYTES;
    if (replies_press && visitor->unsent_bytes > NETWORK_ASSURED_BYTES &&
        now_ns >= visitor->replies_moved_ns + REPLY_STALL_NS)
        return "it does not read its replies, and others need the room";
    if (visitor->session->ended && now_ns >= visitor->replies_moved_ns + ENDED_STALL_NS)
        return "it does not read its last replies";
    return NULL;
}
