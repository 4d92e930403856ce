/* One client of the native port. */
#ifndef BATON_PORTS_NATIVE_CONNECTION_H
#define BATON_PORTS_NATIVE_CONNECTION_H

#include "net/handshake.h"
#include "net/network_output.h"
#include "ports/native/datagrams.h"

/* What the connections share. */
struct native_server {
    struct port_host host;
    struct net_quota quota;
    struct memory_pool memory;
    struct datagram_server datagrams;
    TAILQ_HEAD(, native_connection) connections;

    /* Those that wait for something that brings no event: room, a send credit or a deadline. */
    TAILQ_HEAD(, native_connection) line;
    bool newest_first; /* in the latest tick */
    uv_timer_t tick;

    uint8_t scratch[64 * KIB];
};

struct native_connection {
    struct native_server *server;
    struct net_connection *net;
    struct caller caller;
    struct handshake handshake;
    struct port_session *session; /* NULL until it has been let in */
    struct session_memory memory;
    struct datagram_end datagrams;

    struct network_parser parser;
    bool paused;   /* at the start of a DATA frame, for which there is no room yet */
    bool got_room; /* in this turn, so if it has to wait again, it does so behind the others */

    struct network_output output;
    struct reply_sender sender;
    struct network_notice noticed;
    bool notice_owed;
    bool pulse_owed; /* only if it has moved */
    bool offer_owed;
    bool more_output;

    bool in_line;
    TAILQ_ENTRY(native_connection) line_siblings;
    TAILQ_ENTRY(native_connection) siblings;
};

/* No reply before this position is needed any more. */
static inline uint64_t native_replies_done(const struct native_connection *connection)
{
    const struct network_output *output = &connection->output;
    return output->position < output->end ? output->position : connection->sender.settled;
}

/* Each of these may close it. The structure lasts until the loop's current callback returns. */
void native_connection_open(struct native_server *server, const struct newcomer *newcomer);
void native_connection_on_news(void *connection);
void native_connection_sweep(struct native_connection *connection, uint64_t now_ns);
void native_connection_close(void *owner);

/* handshake.c. False, here and below, means that it is to be closed. */
void native_refuse(struct net_connection *net, bool denied, const char *why);
void native_challenge(struct native_connection *connection);
bool native_take_proof(struct native_connection *connection, const struct network_proof *proof);

/* input.c and output.c */
bool native_read(struct native_connection *connection);
bool native_write(struct native_connection *connection);

#endif
