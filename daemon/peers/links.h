/* The protocol thread's side of the TCP sessions with peers. */
#ifndef BATON_DAEMON_PEERS_LINKS_H
#define BATON_DAEMON_PEERS_LINKS_H

#include "daemon/mailbox.h"

struct links {
    struct mailbox *outbox;
    struct member *member;
    struct fabric *fabric;
    uint64_t sessions[MAX_MEMBERS]; /* zero where there is none */
    uint32_t dropped;               /* a bit for each peer whose session links_settle() must end */
};

/* Takes any mail that is for the protocol thread. */
void links_receive(struct links *links, const struct mail *mail);

/* These two are called from inside the member or the fabric, so they call neither. */
void links_send_setup(struct links *links, int peer, const void *bytes, size_t length);
void links_drop(struct links *links, int peer);

void links_settle(struct links *links);

#endif
