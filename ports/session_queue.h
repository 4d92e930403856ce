/*
 * The one queue between the main thread, which has the clients' connections, and the protocol
 * thread, which has the member. It carries the sessions' openings, doorbells and ends.
 *
 * What waits in it is the session itself, at most once in each direction, with the set of events
 * since it was last taken. So it is never full, and needs no lock. Only a post to an empty
 * direction wakes the other thread. A port uses it through ports/port_session.h.
 */
#ifndef BATON_PORTS_SESSION_QUEUE_H
#define BATON_PORTS_SESSION_QUEUE_H

#include <sys/queue.h>
#include <uv.h>

#include "common/base/thread.h"
#include "common/wire/session.h"
#include "net/caller.h"
#include "net/capacity.h"
#include "ports/death_watch.h"

/* Events that are taken together happened in this order. */
enum session_event {
    SESSION_OPEN = 1 << 0,     /* to the member */
    SESSION_DOORBELL = 1 << 1, /* either way */
    SESSION_CLOSE = 1 << 2,    /* either way. From the main thread, it is the last */
    SESSION_BIND = 1 << 3,     /* from the member, once: a local client has bound a lease */
    SESSION_RELEASE = 1 << 4,  /* from the member, and its last: the main thread frees all */
};

/* Each has room of its own. */
enum session_kind {
    SESSION_OF_PORT, /* shared by a port's connections, which log their own requests */
    SESSION_LOCAL,
    SESSION_REMOTE,
    SESSION_RESERVED, /* an operator's, for which its own kind had no room */
    SESSION_KINDS
};

struct session_client {
    uint8_t *memory; /* a mapping of SESSION_BYTES */
    /*
     * -1 for a port. Another process rings on this instead, and ends the session by closing it,
     * so the queue carries only SESSION_OPEN, SESSION_BIND and SESSION_RELEASE.
     */
    int socket;
    struct caller caller;
    enum session_kind kind;
};

enum session_direction {
    TO_MEMBER,
    TO_PORT,
    SESSION_DIRECTIONS
};

struct queued_session {
    struct session_client client; /* never changes */
    struct {
        atomic_uint events;          /* nonzero while it is in the queue */
        struct queued_session *next; /* the receiver's for that time, and else the sender's */
    } posted[SESSION_DIRECTIONS];

    void *attachment; /* the protocol thread's; the rest is the main thread's */
    void (*on_events)(void *context, unsigned events);
    void *context;
    struct death_watch death_watch;
    bool makes_way; /* it has been told to end */
    LIST_ENTRY(queued_session) siblings;
};

struct session_list {
    alignas(128) _Atomic(struct queued_session *) newest;
    struct queued_session *batch; /* the receiver's: taken off `newest`, with the oldest first */
};

struct session_queue {
    struct session_list lists[SESSION_DIRECTIONS];
    alignas(128) struct waker *wake_member;
    /* An eventfd. With a uv_async_t, a loop that preempts its waker spins for tens of microseconds.
     */
    int wake_ports;
    uv_poll_t poll;
    LIST_HEAD(, queued_session) sessions; /* the newest first */
    size_t counts[SESSION_KINDS];
    size_t limits[SESSION_KINDS];
};

/* For the main thread. `queue` must outlast the loop. */
int session_queue_open(struct session_queue *queue, uv_loop_t *loop, struct waker *wake_member,
                       struct error *error);

/* Until this, it has room for no client's session. */
void session_queue_set_capacity(struct session_queue *queue, const struct capacity *capacity);

size_t session_queue_free_places(const struct session_queue *queue, enum session_kind kind);

/* Fails if there is no room for that kind. For an operator, it may change it to the reserve. */
int session_queue_find_room(const struct session_queue *queue, enum session_kind *kind,
                            bool is_operator, struct error *error);

/* Once the protocol thread has ended, and the ports have closed. Frees what is left. */
void session_queue_close(struct session_queue *queue);

/*
 * Opens a session that there is room for, or gives NULL. It takes over the client's memory either
 * way, and its socket on success. on_events() may be NULL, and is not called after a close.
 */
struct queued_session *session_queue_add(struct session_queue *queue,
                                         const struct session_client *client,
                                         void (*on_events)(void *context, unsigned events),
                                         void *context, struct error *error);
void session_queue_to_member(struct session_queue *queue, struct queued_session *session,
                             enum session_event event);

/* For the protocol thread, which must answer a SESSION_CLOSE with a SESSION_RELEASE. */
void session_queue_to_port(struct session_queue *queue, struct queued_session *session,
                           enum session_event event);

/* Gives the session that has waited longest, or NULL. */
struct queued_session *session_queue_take(struct session_queue *queue, unsigned *events);

static inline bool session_queue_has_events(const struct session_queue *queue)
{
    const struct session_list *list = &queue->lists[TO_MEMBER];
    return list->batch != NULL || atomic_load_explicit(&list->newest, memory_order_relaxed) != NULL;
}

#endif
