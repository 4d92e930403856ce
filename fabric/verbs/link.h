/* All that is kept for one peer: its queue pairs, their buffers, and the events still to report. */
#ifndef BATON_FABRIC_VERBS_LINK_H
#define BATON_FABRIC_VERBS_LINK_H

#include "fabric/verbs/call.h"
#include "fabric/verbs/control.h"
#include "fabric/verbs/grant.h"
#include "fabric/verbs/local.h"
#include "fabric/verbs/resolver.h"
#include "fabric/verbs/writer.h"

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
    uint32_t methods; /* as offered in our own */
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

/* Gives an idle link its buffers and a bound control queue pair. */
int verbs_link_open(struct verbs_link *link, struct error *error);

/* Send over the set-up channel: a whole message, or a bare header. */
void verbs_link_tell(const struct verbs_link *link, const void *message, size_t length);
void verbs_link_signal(const struct verbs_link *link, enum verbs_wire_kind kind);

/* Marks the link for a FABRIC_LINK_DOWN, unless it has failed already. */
void verbs_link_fail(struct verbs_link *link, const char *why);

/* Gives back all that belongs to the device. The data of the last event stays good. */
void verbs_link_detach(struct verbs_link *link);

/* Makes it idle again, whatever its state. */
void verbs_link_close(struct verbs_link *link);

/* As in struct fabric_ops, but there must be no earlier grant, nor completions left from one. */
bool verbs_link_ask(struct verbs_link *link, struct ticket *request);
bool verbs_link_grant(struct verbs_link *link, const struct ticket *request, struct ticket *answer);

void verbs_link_revoke(struct verbs_link *link);

/* Also does the work that was put off to keep it out of a failover. */
void verbs_link_read_beat(struct verbs_link *link);

void verbs_link_complete(struct verbs_link *link, const struct ibv_wc *completion);

bool verbs_link_has_event(const struct verbs_link *link);
bool verbs_link_next(struct verbs_link *link, struct fabric_event *event);

#endif
