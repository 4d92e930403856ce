/*
 * The libuv thread's side of the TCP sessions with peers: it keeps one with each, and relays the
 * fabric's set-up bytes. Of two members, the one with the higher index dials. The other dials too
 * if no call comes, but only to exchange hellos: either may have a list that lacks the other.
 */
#ifndef BATON_DAEMON_PEERS_PEERS_H
#define BATON_DAEMON_PEERS_PEERS_H

#include "daemon/mailbox.h"
#include "daemon/peers/connector.h"

struct peer {
    struct peers *peers;
    int index;
    uv_timer_t timer;
    struct peer_connection *connection; /* NULL between sessions */
    bool dialing;
    bool behind; /* the last dial ended in HANDSHAKE_BEHIND */
    uint64_t session;
    uint64_t met_ms;
    uint64_t pause_ms; /* before the next dial */
    uint64_t quiet_until_ms;
};

struct peers {
    struct connector connector;
    struct mailbox *protocol;
    uint64_t sessions_begun;
    uint64_t isolated_until_ms;
    struct peer members[MAX_MEMBERS];
};

/* It seeks nobody until the first MAIL_IDENTITY has brought a list. */
void peers_start(struct peers *peers, struct agreement *agreement, const struct place *place,
                 struct mailbox *protocol);
void peers_stop(struct peers *peers);

/* Takes a connection to the port for peers. */
void peers_accept(struct peers *peers, int fd, const struct sockaddr *from);

/* Takes a MAIL_SETUP, MAIL_PARTED, MAIL_IDENTITY or MAIL_ISOLATE. */
void peers_receive(struct peers *peers, const struct mail *mail);

#endif
