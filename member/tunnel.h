/*
 * Forwarding: a follower passes its clients' requests to the leader as a stream of bytes, cut into
 * messages. The leader serves that stream as one more session.
 */
#ifndef BATON_MEMBER_TUNNEL_H
#define BATON_MEMBER_TUNNEL_H

#include "member/session.h"

struct tunnel;

/* A link has come up or gone down. Opening gives false if there is no memory. */
bool tunnel_open(struct member *node, int peer);
void tunnel_close(struct member *node, int peer);

/* Answers everything forwarded to that peer with REPLY_UNKNOWN. */
void tunnel_give_up(struct member *node, int peer);

/* Passes a request to the leader of `epoch`. False if it has to wait. */
bool tunnel_forward(struct member *node, struct member_session *session, uint64_t epoch,
                    struct request request, struct slice payload);

void tunnel_receive_requests(struct member *node, int peer, const void *bytes, size_t length);
void tunnel_receive_replies(struct member *node, int peer, const void *bytes, size_t length);

/* Takes the requests that peers have forwarded. True if there were any. */
bool tunnels_take(struct member *node);

/* Sends requests and answers on their way. True if any went. */
bool tunnels_pump(struct member *node);

#endif
