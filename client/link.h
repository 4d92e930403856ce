/*
 * One session with one member: the client's side of common/wire/session.h. For a member on another
 * host, client/remote/ plays the member's side.
 */
#ifndef BATON_CLIENT_LINK_H
#define BATON_CLIENT_LINK_H

#include "client/remote/whereabouts.h"
#include "common/config/config.h"
#include "common/wire/configuration_digest.h"
#include "common/wire/session.h"

enum link_state {
    LINK_DOWN,
    LINK_GREETING, /* connected, and waiting for the hello */
    LINK_UP,
    LINK_ENDED, /* the member closed it, but its last replies can still be taken */
};

struct link {
    enum link_state state;
    int member;
    int socket;                          /* or whatever else turns readable when there is news */
    struct remote *remote;               /* NULL unless the session runs over the network */
    bool denied;                         /* it is down because this client is not let in */
    bool foreign;                        /* or because its socket is another cluster's */
    struct configuration_digest members; /* as its member showed them when it greeted */
    struct session_page *page;
    struct queue requests;
    struct queue replies;
    bool needs_resume; /* the member refuses leader requests until one has REQUEST_RESUME */
    bool owes_list;    /* its next status reply is for follow.c */
    uint32_t asked_version;

    /* As of the last link_observe(). */
    uint64_t epoch;
    uint64_t pulse;
    uint64_t pulse_changed_ns;
    bool silent;

    char why_down[384];
    bool tried_network; /* which is then what `why_down` is about */
    struct whereabouts whereabouts;
};

/* Both start a session without waiting. On failure the link stays down. */
void link_dial(struct link *link, const struct config *config);

/* Unless `forced`, this leaves alone a member that is known to be on this host. */
void link_dial_network(struct link *link, const struct config *config, bool forced,
                       uint64_t now_ns);

/* Keeps the timers of a link over the network. */
void link_tend(struct link *link, uint64_t now_ns, bool watched);

/* Takes what has come on the socket: the hello, doorbells or the end. */
void link_listen(struct link *link, const struct directory *directory, bool hung_up);

void link_close(struct link *link, const char *why);

/* For a link that was just closed, since it led to another cluster: leaves it alone for a while. */
void link_shun(struct link *link);

/* Samples an open session's epoch and pulse. It is silent once the pulse has stood that long. */
void link_observe(struct link *link, uint64_t now_ns, uint64_t silence_ns);

/* Ends a session over the network whose silence is too long for a lost packet or an election. */
void link_end_if_cut_off(struct link *link, uint64_t now_ns, uint64_t silence_ns);

void link_ring_doorbell(struct link *link);

static inline void link_queue_ends(struct session_page *page, struct queue *requests,
                                   struct queue *replies)
{
    uint8_t *queues = (uint8_t *)page + SESSION_PAGE_BYTES;
    *requests = queue_end(&page->requests, queues, SESSION_QUEUE_BYTES);
    *replies = queue_end(&page->replies, queues + SESSION_QUEUE_BYTES, SESSION_QUEUE_BYTES);
}

static inline uint64_t request_bytes(uint64_t payload_length)
{
    return sizeof(struct request) + align8(payload_length);
}

static inline bool link_member_sleeps(const struct link *link)
{
    return atomic_load_explicit(&link->page->member_asleep, memory_order_relaxed) != 0;
}

static inline uint64_t link_leader_epoch(const struct link *link)
{
    return atomic_load_explicit(&link->page->leader_epoch, memory_order_acquire);
}

static inline uint32_t link_configuration_version(const struct link *link)
{
    return atomic_load_explicit(&link->page->configuration_version, memory_order_relaxed);
}

/* Whether a fork halts its member. The page shows that before the first reply. */
static inline bool link_is_forked(const struct link *link)
{
    return link->state == LINK_UP &&
           atomic_load_explicit(&link->page->forked, memory_order_relaxed) != 0;
}

/* Whether it has lately failed as a way to the leader that it shows. A new one clears it. */
static inline bool link_is_distrusted(const struct link *link)
{
    return link->whereabouts.failed_epoch != 0 &&
           link->whereabouts.failed_epoch == link_leader_epoch(link);
}

static inline bool link_said_farewell(const struct link *link)
{
    return atomic_load_explicit(&link->page->farewell, memory_order_acquire) != 0;
}

/* The fence pairs with the member's: either it sees these requests, or we see that it sleeps. */
static inline void link_publish(struct link *link)
{
    queue_publish(&link->requests);
    atomic_thread_fence(memory_order_seq_cst);
    if (link_member_sleeps(link))
        link_ring_doorbell(link);
}

#endif
