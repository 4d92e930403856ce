/*
 * A client's socket and shared memory. The libuv thread makes and frees them, since that is slow;
 * in between they belong to the protocol thread.
 */
#ifndef BATON_DAEMON_CLIENT_H
#define BATON_DAEMON_CLIENT_H

#include <sys/queue.h>

#include "member/member.h"
#include "ports/audit.h"

struct client {
    int socket;
    struct caller caller;
    bool shared; /* by the Redis port's connections, which log their own requests */
    struct trim_tally trims;
    uint8_t *memory; /* SESSION_BYTES */
    struct member_session *session;
    LIST_ENTRY(client) siblings; /* in one of the protocol thread's lists */
    LIST_ENTRY(client) admitted; /* in the libuv thread's list */
};

LIST_HEAD(client_list, client);

#endif
