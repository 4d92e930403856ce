/*
 * All that is kept for one peer: its queue pairs, their buffers, and the events still to report.
 * A link comes up by what its ends tell each other over the set-up channel:
 *
 *     HELLO        both ways, and enough for each to work out the method
 *     INVITATION   under rdma_cm, to the lower index, which then calls
 *     NO_CALL      back, if that call fails: both ends go on by tcp if they may
 *     READY        both ways, once the control queue pair is connected
 *     PROVED       both ways, once a read of several packets is complete
 */
#ifndef BATON_FABRIC_VERBS_LINK_H
#define BATON_FABRIC_VERBS_LINK_H

#include "fabric/open.h"
#include "fabric/verbs/control.h"
#include "fabric/verbs/grant.h"
#include "fabric/verbs/manager.h"
#include "fabric/verbs/resolver.h"
#include "fabric/verbs/writer.h"

/* This member's end of every link: its route, its device, and its port at the manager. */
struct verbs_local {
    struct fabric_options options;
    struct verbs_memory memory;
    int epoll_fd;

    struct verbs_route route; /* as last found */
    struct verbs_adapter adapter;
    struct verbs_manager manager;
    struct error no_manager; /* why it is closed, or else empty */
};

enum verbs_link_state {
    VERBS_LINK_IDLE,
    VERBS_LINK_GREETING,  /* awaits the peer's hello */
    VERBS_LINK_CALLING,   /* awaits the outcome of the call through the connection manager */
    VERBS_LINK_RESOLVING, /* awaits the peer's Ethernet address */
    VERBS_LINK_WAITING,   /* awaits its word that it is ready */
    VERBS_LINK_PROVING,   /* each end reads from the other, to prove that full-sized packets pass */
    VERBS_LINK_UP,
    VERBS_LINK_FAILED, /* not yet reported */
    VERBS_LINK_DOWN,
};

struct verbs_link {
    enum verbs_link_state state;
    int peer;
    const struct verbs_local *local;
    void *buffers;
    size_t buffer_bytes;
    struct ibv_mr *registered; /* those buffers */
    struct verbs_path path;
    struct verbs_hello hello; /* the peer's, which may come before our own connect() */
    bool has_hello;
    uint32_t methods; /* by which this end can and may connect, as offered in our own */
    bool by_manager;
    struct verbs_call call;
    struct verbs_resolver resolver;
    bool peer_ready;
    bool proved;
    bool peer_proved;

    struct verbs_control control;
    struct verbs_writer writer;
    struct verbs_grant grant;
    struct verbs_pair spare; /* made ahead of the next ask() or grant(), which a failover awaits */

    uint8_t beat[FABRIC_BEAT_BYTES];
    struct error why;
};

/* As in struct fabric_ops, the first only on an idle link. The caller fails it if these do. */
int verbs_link_connect(struct verbs_link *link, struct error *error);
int verbs_link_setup(struct verbs_link *link, const void *bytes, size_t length,
                     struct error *error);

/* For an event that the link's call owns. */
void verbs_link_hear(struct verbs_link *link, const struct verbs_cm_event *cm_event);

/* Gives up a call that is overdue, and takes the resolver's result. */
void verbs_link_check(struct verbs_link *link, uint64_t now_ns);

/* Marks the link for a FABRIC_LINK_DOWN, unless it has failed already. */
void verbs_link_fail(struct verbs_link *link, const char *why);

/* Gives back all that belongs to the device. The data of the last event stays good. */
void verbs_link_detach(struct verbs_link *link);

/* Makes it idle again, whatever its state. */
void verbs_link_close(struct verbs_link *link);

/* Makes `spare` if need be. False unless the link is up, and stays so. */
bool verbs_link_have_spare(struct verbs_link *link);

void verbs_link_complete(struct verbs_link *link, const struct ibv_wc *completion);

bool verbs_link_has_event(const struct verbs_link *link);
bool verbs_link_next(struct verbs_link *link, struct fabric_event *event);

#endif
