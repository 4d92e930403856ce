/*
 * A session with a member over the network. It stands in for the member behind a private page and
 * private queues, so that the rest of the library treats it like any other link.
 */
#ifndef BATON_CLIENT_REMOTE_REMOTE_H
#define BATON_CLIENT_REMOTE_REMOTE_H

#include "client/directory.h"
#include "client/remote/keys.h"
#include "client/remote/request_sender.h"
#include "fabric/verbs/datagram_port.h"
#include "fabric/verbs/events.h"
#include "net/network_output.h"

enum remote_stage {
    REMOTE_CONNECTING,
    REMOTE_SECURING,
    REMOTE_AWAITING_WELCOME,
    REMOTE_OPEN,
    REMOTE_OVER, /* `why` says why */
};

enum remote_datagrams {
    DATAGRAMS_NEVER,
    DATAGRAMS_POSSIBLE,
    DATAGRAMS_ASKED,
    DATAGRAMS_OFFERED,
    DATAGRAMS_OPEN,
};

/* Opening a device is slow, so all of a handle's sessions share one, which outlasts them. */
struct remote_device {
    struct verbs_route route;
    unsigned ports;           /* that are open on it */
    enum verbs_health health; /* unless it is sound, they must close */
    uint64_t inspect_at_ns;
    uint64_t search_at_ns;
};

struct remote {
    const struct config *config;
    const struct identification *identification;
    int member;
    enum remote_stage stage;
    bool is_operators;
    bool denied;
    char why[384];

    int events; /* an epoll descriptor, readable when remote_serve() has work */
    struct net_socket socket;
    uint32_t watched;
    struct endpoint *endpoint;
    size_t untried; /* of its addresses */
    struct network_parser parser;
    struct network_output output;
    struct handshake handshake;
    struct error key_trouble;            /* which says more than a denial, unless it is empty */
    struct configuration_digest members; /* as it showed them in its welcome */

    struct session_page *page; /* the start of SESSION_BYTES */
    struct queue requests;     /* the member's ends of the queues */
    struct queue replies;
    uint64_t whole_replies; /* what has been published of them */
    uint64_t farewell;
    struct request_sender sender;

    uint64_t dialled_ns;
    uint64_t round_trip_ns; /* as the kernel measured it during the handshake */
    uint64_t pulse_ns;      /* when the pulse last moved */
    uint64_t pinged_ns;
    uint64_t doubted_ns; /* the first ping since then, or zero */
    bool ping_wanted;
    bool ping_unanswered;

    enum remote_datagrams datagrams;
    struct network_offer offer;
    struct datagram_key key;
    struct remote_device *device;
    struct datagram_port *port;
    struct datagram_peer peer;
    bool reply_missing; /* the member has yet to be told */
};

/* Starts to connect. NULL if memory is short; after any other failure it is REMOTE_OVER. */
struct remote *remote_dial(const struct config *config, const struct identification *identification,
                           int member, struct endpoint *endpoint, struct remote_device *device);
void remote_close(struct remote *remote);

/* Takes what has come, and sends what is due. None of these waits. */
void remote_serve(struct remote *remote);
void remote_send(struct remote *remote);

/* Keeps the timers. Only a member that is `watched` is asked often whether it lives. */
void remote_tend(struct remote *remote, uint64_t now_ns, bool watched);

/* Whether it has been asked for a pulse, and has shown none for that long. */
bool remote_is_silent(const struct remote *remote, uint64_t now_ns, uint64_t silence_ns);

/* Ends it, and keeps the first reason. Returns false. */
bool remote_fail(struct remote *remote, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The rest is for this folder. */

/* receive.c */
void remote_receive(struct remote *remote);
enum stream_fate remote_take_replies(struct remote *remote, struct stream_piece piece);

/* datagrams.c */
void remote_open_datagrams(struct remote *remote);
void remote_close_datagrams(struct remote *remote);
void remote_inspect_device(struct remote *remote, uint64_t now_ns);
void remote_receive_datagrams(struct remote *remote);
void remote_send_datagram(struct remote *remote, struct stream_span span);
void remote_report_missing_reply(struct remote *remote);

#endif
