/*
 * A follower passes its clients' requests to the leader through a tunnel: a stream of bytes, cut
 * into messages. The leader serves that stream as one more session.
 */
#ifndef BATON_MEMBER_CLIENTS_FORWARD_H
#define BATON_MEMBER_CLIENTS_FORWARD_H

#include "member/clients/detour.h"
#include "member/clients/pending.h"

struct tunnel;

struct forwarder {
    struct context *context;
    struct member_sessions *sessions;
    struct detours *detours;
    const struct handover *handover;
    uint16_t busy;      /* the tunnels with something to send or to serve */
    uint16_t congested; /* those that found their link full, and nothing will say when it is not */
    struct tunnel *tunnels[MAX_MEMBERS];
};

/* A link has come up or gone down. Opening gives false if there is no memory. */
bool forward_open(struct forwarder *forwarder, int peer);
void forward_close(struct forwarder *forwarder, int peer);

/* Answers everything forwarded to that peer, or through it, with REPLY_UNKNOWN. */
void forward_give_up(struct forwarder *forwarder, int peer);

/* Passes a request to the leader of `epoch`. False if it has to wait. */
bool forward_request(struct forwarder *forwarder, struct member_session *session, uint64_t epoch,
                     struct request request, struct slice payload);

void forward_receive_requests(struct forwarder *forwarder, int peer, const void *bytes,
                              size_t length);
void forward_receive_replies(struct forwarder *forwarder, int peer, const void *bytes,
                             size_t length);

/*
 * Appends with opaque ids have no sequence to keep them behind one that was turned back. So the
 * leader remembers its origin, and the client's session takes a new one when it resumes.
 */
void forward_turn_back(struct forwarder *forwarder, int peer, const struct request *request);
bool forward_was_turned_back(const struct forwarder *forwarder, int peer,
                             const struct request *request);

/* These two are for a busy tunnel: what its peer has forwarded; and sending, if there is anything.
 */
struct member_session *forward_session(const struct forwarder *forwarder, int peer);
bool forward_pump(struct forwarder *forwarder, int peer);

#endif
