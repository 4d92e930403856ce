/* What a member sends first on its Unix socket. common/session.h has the rest. */
#ifndef BATON_COMMON_SESSION_HELLO_H
#define BATON_COMMON_SESSION_HELLO_H

#include <sys/socket.h>

#include "common/roster_digest.h"
#include "common/session.h"

struct session_hello {
    uint32_t magic;
    uint32_t version;
    uint32_t member;
    uint32_t busy; /* nonzero, and no memfd: the member has all the sessions it can take */

    /* Two clusters can have one runtime_dir, so the client must make sure that this is its own. */
    struct sockaddr_storage address; /* with the port for peers */
    struct roster_digest members;    /* of its committed list, or a provisional one */
    char hosts_file[256];            /* for a message */
};

#endif
