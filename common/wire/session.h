/*
 * How libbaton talks to a member on the same host.
 *
 * The client connects to the member's Unix stream socket and receives a session_hello with a
 * sealed memfd of SESSION_BYTES: a session_page, the request queue, then the reply queue. A
 * reader also keeps the second descriptor, which is the member's ring file. From
 * then on the socket is a doorbell (any byte means "look at the memory"), and closing it ends the
 * session. To sleep, a side sets its `asleep` flag, issues a full fence, looks at its queue once
 * more and then waits on the socket. After publishing, a side issues a full fence and, if the
 * other's flag is set, clears it and sends a byte. A client's byte may say where it runs.
 *
 * A frame is a header, then `length` bytes padded to a multiple of eight, published whole.
 */
#ifndef BATON_COMMON_WIRE_SESSION_H
#define BATON_COMMON_WIRE_SESSION_H

#include "common/base/queue.h"
#include "common/wire/report.h"
#include "common/wire/request.h"

#define SESSION_SOCKET_NAME "socket" /* in runtime_dir/node-N */
#define SESSION_MAGIC 0x534e5442u    /* "BTNS" */
#define SESSION_VERSION 2

#define SESSION_PAGE_BYTES (4 * KIB)
#define SESSION_QUEUE_BYTES (2 * MIB)
#define SESSION_BYTES (SESSION_PAGE_BYTES + 2 * SESSION_QUEUE_BYTES)

/*
 * A client keeps at most this many leader requests unanswered, and one read and two statuses, so
 * its replies always fit. The member closes a session whose replies do not.
 */
#define SESSION_MAX_IN_FLIGHT 8192

struct session_page {
    struct queue_counters requests;
    struct queue_counters replies;
    alignas(128) _Atomic uint32_t member_asleep;
    alignas(128) _Atomic uint32_t client_asleep;
    /*
     * The epoch of the leader to which this member can pass requests, or zero. Its low four bits
     * are the leader's index. A change rings the doorbell.
     */
    alignas(128) _Atomic uint64_t leader_epoch;
    /* Advances every heartbeat while the member's protocol thread runs. */
    _Atomic uint64_t pulse;
    /* An index that is known to be committed. Refreshed with the pulse; a recovery can lower it. */
    _Atomic uint64_t commit;
    /* The member is stopping, and will do none of the requests that it has not answered. */
    _Atomic uint32_t farewell;
    /* The version of its committed list of members, which a status gives. A change rings. */
    _Atomic uint32_t configuration_version;
    _Atomic uint32_t commit_epoch; /* see struct known_commit */
    /* It shows no leader because logs have forked, which lasts until an operator acts. */
    _Atomic uint32_t forked;
    _Atomic uint64_t commit_position;
    /*
     * For a client that must bound its memory: unless zero, the most payload in a read's reply.
     * A read whose first entry is larger waits, and the member shows the size in `read_wants` and
     * rings. That is zero again by the time of the reply. Ring after raising the allowance.
     */
    alignas(128) _Atomic uint64_t read_allowance;
    _Atomic uint64_t read_wants;
    /*
     * Set by a client that has no other member to turn to. While the member's own link to the
     * leader fails, it then serves the client through another, and goes on showing the leader.
     */
    _Atomic uint32_t cannot_move;
    /*
     * A local client binds a lease to its process: it takes the crash mark (fabric/binding.h), sets
     * the id and rings. If the mark then shows its death, the member ends that lease.
     */
    alignas(128) uint64_t crash_mark[8];
    _Atomic int64_t bound_lease;
};

/* In this order an index may be read with an older epoch, which is safe, but never with a newer. */
static inline void page_show_commit(struct session_page *page, struct known_commit commit)
{
    atomic_store_explicit(&page->commit, commit.index, memory_order_relaxed);
    atomic_store_explicit(&page->commit_position, commit.position, memory_order_relaxed);
    atomic_store_explicit(&page->commit_epoch, commit.epoch, memory_order_release);
}

static inline struct known_commit page_commit(const struct session_page *page)
{
    uint32_t epoch = atomic_load_explicit(&page->commit_epoch, memory_order_acquire);
    return (struct known_commit){
        atomic_load_explicit(&page->commit, memory_order_relaxed), epoch,
        atomic_load_explicit(&page->commit_position, memory_order_relaxed)};
}

/* The doorbell of a client on that processor, which its member then avoids. It is never zero. */
static inline uint8_t doorbell_from(int cpu)
{
    return (uint8_t)((unsigned)cpu % UINT8_MAX + 1);
}

#endif
