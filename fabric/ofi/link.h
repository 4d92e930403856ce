/*
 * Everything between this member and one peer.
 *
 * Each end sends a hello over the set-up channel. The lower index then calls for the control
 * connection, and each calls for a spare: the connection on which it will next grant its ring.
 */
#ifndef BATON_FABRIC_OFI_LINK_H
#define BATON_FABRIC_OFI_LINK_H

#include "fabric/ofi/control.h"
#include "fabric/ofi/listener.h"
#include "fabric/ofi/writer.h"
#include "fabric/open.h"

/* This member's side of every link. */
struct ofi_local {
    struct fabric_options options;
    struct ofi_provider provider;
    struct ofi_listener listener;
    struct ofi_sources sources;
    struct ofi_memory beacon;
};

struct ofi_link_buffers {
    struct ofi_control_buffers control;
    struct ofi_writer_buffers writer;
};

enum ofi_link_state {
    OFI_LINK_IDLE,
    OFI_LINK_JOINING, /* our hello is sent */
    OFI_LINK_UP,
    OFI_LINK_DOWN, /* and reported so */
};

struct ofi_link {
    int peer;
    struct ofi_local *local;
    struct ofi_link_buffers *buffers;
    enum ofi_link_state state;
    struct error why; /* empty until it fails */

    uint8_t token[OFI_TOKEN_BYTES]; /* what the peer's calls must show */
    bool has_hello;
    struct ofi_hello hello; /* the peer's, as is the next */
    struct sockaddr_storage address;
    uint64_t called_ns;

    struct ofi_control control;
    uint8_t beat[FABRIC_BEAT_BYTES];
    struct ofi_writer writer;

    struct ofi_connection spare;
    struct ofi_connection granted; /* open while the peer may write our ring, as is the next */
    struct ofi_memory ring;
};

void ofi_link_init(struct ofi_link *link, int peer, struct ofi_local *local,
                   struct ofi_link_buffers *buffers);
void ofi_link_close(struct ofi_link *link);

/* Only the first reason is kept. */
void ofi_link_fail(struct ofi_link *link, const char *why);
bool ofi_link_works(const struct ofi_link *link);

/* These two come in either order. */
void ofi_link_begin(struct ofi_link *link);
void ofi_link_take_hello(struct ofi_link *link, const void *bytes, size_t length);

/* False if the call is not the peer's, or cannot be taken. The caller then refuses it. */
bool ofi_link_answer(struct ofi_link *link, const struct ofi_call *request, struct fi_info *info);

/* Fails a link whose first calls go unanswered for too long, and says whether it did. */
bool ofi_link_expire(struct ofi_link *link, uint64_t now_ns);

/* Takes in an event from the provider, if it is of one of this link's connections. */
bool ofi_link_note_connection(struct ofi_link *link, const struct fid *endpoint, int failure);
void ofi_link_note_completion(struct ofi_link *link, struct ofi_work work, size_t length,
                              int failure);

/* The caller has revoked any earlier grant. */
bool ofi_link_grant(struct ofi_link *link, const struct ticket *request, struct ticket *answer);
void ofi_link_revoke(struct ofi_link *link);

bool ofi_link_has_event(const struct ofi_link *link);
bool ofi_link_next(struct ofi_link *link, struct fabric_event *event);

#endif
