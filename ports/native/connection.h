/* One client of the native port. */
#ifndef BATON_PORTS_NATIVE_CONNECTION_H
#define BATON_PORTS_NATIVE_CONNECTION_H

#include "net/handshake.h"
#include "net/network_output.h"
#include "ports/gate.h"
#include "ports/native/datagrams.h"
#include "ports/port.h"
#include "ports/port_session.h"

struct native_connection {
    const struct port_host *host;
    struct net_connection *net;
    struct caller caller;
    struct handshake handshake;
    struct secret key; /* that was chosen in it */
    struct login login;
    const char *denial;          /* unless NULL, it only waits to be told this */
    struct port_session session; /* closed until it has been let in */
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

/* login.c, input.c and output.c. False means that it is to be closed. */
bool native_secure(struct native_connection *connection);
bool native_enter(struct native_connection *connection, const struct network_entry *entry);
void native_deny(struct native_connection *connection);
bool native_read(struct native_connection *connection);
bool native_write(struct native_connection *connection);

#endif
