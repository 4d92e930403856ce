/*
 * What carries one link: a member's Unix socket and the memory that came through it. For a member
 * on another host, client/remote/ plays the member's side.
 */
#ifndef BATON_CLIENT_TRANSPORT_H
#define BATON_CLIENT_TRANSPORT_H

#include "client/directory.h"
#include "client/remote/keys.h"
#include "session/route.h"

struct transport {
    struct link link; /* first, so that its callbacks can find the rest */
    struct dialer *dialer;
    struct remote_device *device;
    int socket;            /* or whatever else turns readable when there is news */
    struct remote *remote; /* NULL unless it runs over the network */
    bool wants_ring;       /* it is a reader's */
    bool is_operators;     /* it asks for a reserved session, if there is no other */
    struct ring ring_file; /* the mapping that holds the link's ring */
    bool denied;           /* its latest call ended because this client is not let in */
    bool foreign;          /* or because its socket is another cluster's */
    struct configuration_digest members; /* as its member showed them when it greeted */
    char why_down[384];
    bool tried_network; /* which is then what `why_down` is about */
    bool holds_mark;    /* the crash mark in its page */
    struct endpoint endpoint;
};

static inline struct transport *transport_of(struct link *link)
{
    return (struct transport *)link;
}

/* One for the same member that is down, and keeps what is known of the way there. */
struct transport transport_renewed(const struct transport *transport);

/* Both start to open the link, without waiting. On failure it stays down. */
void transport_dial(struct transport *transport, const struct config *config);

/*
 * Unless `forced`, this leaves alone a member that is known to be on this host. While its endpoint
 * awaits a name, call it again.
 */
void transport_dial_network(struct transport *transport, const struct config *config,
                            const struct identification *identification, bool forced,
                            uint64_t now_ns);

/* Keeps the timers of one over the network. */
void transport_tend(struct transport *transport, uint64_t now_ns, bool watched);

/* Takes what has come on the socket: the hello, doorbells or the end. */
void transport_listen(struct transport *transport, const struct directory *directory, bool hung_up);

void transport_close(struct transport *transport, const char *why);

/* For one that was just closed, since it led to another cluster: leaves it alone for a while. */
void transport_shun(struct transport *transport);

/* Ends one over the network whose silence is too long for a lost packet or an election. */
void transport_end_if_cut_off(struct transport *transport, const struct route *route,
                              uint64_t now_ns);

/*
 * If the link is a local one, has its member end `lease` when the calling thread dies. From then on
 * only that thread may close it.
 */
void transport_bind(struct transport *transport, int64_t lease);

/* For its link_ops. */
void transport_ring(struct link *link);
bool transport_is_silent(const struct link *link, uint64_t now_ns, uint64_t silence_ns);

#endif
