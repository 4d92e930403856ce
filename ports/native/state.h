/* What the files of this folder share. A visitor is one client's connection. */
#ifndef BATON_PORTS_NATIVE_STATE_H
#define BATON_PORTS_NATIVE_STATE_H

#include <sys/queue.h>

#include "fabric/verbs/datagram_port.h"
#include "member/member.h"
#include "net/handshake.h"
#include "net/network_output.h"
#include "ports/native/bridge.h"
#include "ports/native/reply_sender.h"
#include "ports/port_session.h"

/* The rest of the node's sessions are kept for clients on this host. */
#define BRIDGE_MAX_VISITORS (MEMBER_MAX_SESSIONS - 16)

/* A member's end of one session's datagrams. */
struct visitor_datagrams {
    bool offer_wanted;
    bool offered;
    struct datagram_key key;
    struct datagram_peer peer; /* known from its first probe, as is the next */
    uint64_t piece_bytes;
    bool report_owed;
    uint8_t report_flags;
    bool stirred; /* by the batch of arrivals being taken */
    SLIST_ENTRY(visitor) stirred_next;
};

struct visitor {
    struct bridge *bridge;
    struct caller caller;
    uint32_t number; /* its place in the bridge's table */
    int socket;
    uv_poll_t poll;
    int watched;
    uint64_t arrived_ns;
    struct handshake handshake;
    struct port_session *session; /* NULL until it has been let in */

    struct network_parser parser;
    bool paused; /* at the start of a DATA frame, for which there is no room yet */
    uint64_t admitted;

    struct network_output output;
    struct reply_sender sender;
    struct network_notice noticed;
    bool notice_owed;
    bool pulse_owed; /* only if it has moved */
    bool more_output;

    /* Memory: what it holds, when that last moved on, and how far pages have been given back. */
    uint64_t request_bytes;
    uint64_t reply_bytes; /* the larger of the next two */
    uint64_t unsent_bytes;
    uint64_t lent_bytes; /* for an entry that its read is about to bring */
    bool awaits_loan;
    uint64_t requests_consumed;
    uint64_t requests_moved_ns;
    uint64_t replies_moved_ns;
    uint64_t requests_freed;

    bool pending;
    TAILQ_ENTRY(visitor) pending_next;
    struct visitor_datagrams datagrams;
};

struct bridge {
    uv_loop_t *loop;
    const struct place *place;
    const struct directory *directory;
    struct session_queue *sessions;
    struct visitor *visitors[BRIDGE_MAX_VISITORS];
    size_t visitor_count;
    uv_timer_t sweep;
    int open_handles;

    /* Visitors that wait for something that brings no event: room, a send credit or a deadline. */
    TAILQ_HEAD(, visitor) pending;
    size_t pending_count;
    bool newest_first; /* in the latest tick */
    uv_timer_t tick;

    uint64_t request_bytes;
    uint64_t reply_bytes;
    bool short_of_room; /* somebody has waited for it since the last tick, and goes first */
    bool short_of_reply_room;

    struct datagram_port *port; /* NULL until a client asks */
    uv_poll_t port_poll;
    uint64_t open_port_at_ns;
    uint32_t datagram_peers;
    SLIST_HEAD(, visitor) stirred;

    uint8_t scratch[64 * KIB];
};

/* bridge.c */
void bridge_set_pending(struct visitor *visitor, bool pending);
void bridge_handle_closed(uv_handle_t *handle);

/* visitor.c. Each of these but the first may leave the visitor closed. */
void visitor_refuse(int socket, bool denied, const char *why);
void visitor_open(struct bridge *bridge, uint32_t number, int socket, const struct caller *caller);
void visitor_serve(struct visitor *visitor, bool readable);
void visitor_on_news(void *visitor);
void visitor_close(struct visitor *visitor);
void visitor_expel(struct visitor *visitor, const char *why);

/* greeting.c. False, here and below, means that it is to be closed. */
void visitor_challenge(struct visitor *visitor);
bool visitor_take_proof(struct visitor *visitor, const struct network_proof *proof);

/* input.c and output.c */
bool visitor_read(struct visitor *visitor);
bool visitor_write(struct visitor *visitor);

/* memory.c */

/* Whether the request stream may grow to `end` now. If so, the room is set aside. */
bool memory_admit(struct visitor *visitor, uint64_t end);

/* Counts what it holds, and gives back pages that have been used: all of them if `thorough`. */
void memory_settle(struct visitor *visitor, bool thorough);
void memory_forget(struct visitor *visitor);

/* Why it must go for the sake of the others, or NULL. */
const char *memory_objection(const struct visitor *visitor, uint64_t now_ns);

/* datagrams.c */
bool datagrams_offer(struct visitor *visitor, struct network_offer *offer);
bool datagrams_send(struct visitor *visitor, struct stream_span span);
void datagrams_forget(struct visitor *visitor);
void datagrams_inspect(struct bridge *bridge);
void datagrams_close(struct bridge *bridge);

#endif
