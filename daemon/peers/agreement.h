/*
 * How the members agree on a secret, and change it, by the rules of net/keyring.h. Each tells its
 * peers what it has saved, and passes a drawn secret on to those that lack it. This goes over the
 * peers' connections, since neither the log nor the fabric is encrypted.
 */
#ifndef BATON_DAEMON_PEERS_AGREEMENT_H
#define BATON_DAEMON_PEERS_AGREEMENT_H

#include <stdatomic.h>

#include "daemon/files/keyring_file.h"
#include "daemon/peers/connection.h"
#include "net/directory.h"

#define INVITATION_MINUTES 10

/* For the protocol thread, which answers clients from it. */
struct secret_state {
    uint32_t generation;
    uint32_t awaited; /* the members that are not known to have that one, and no other */
};

struct invitation {
    struct seat seat;
    uint64_t until_ms;
};

/* The owner fills in the first five, and zeroes the rest. */
struct agreement {
    struct keyring_file *file;
    struct directory *directory;
    _Atomic struct secret_state *state;
    void (*changed)(void *context); /* the keyring may have, in force or on disk */
    void *context;

    struct peer_connection *connections[MAX_MEMBERS];
    struct keyring_report reports[MAX_MEMBERS]; /* with no keys until one has come */
    uint64_t passed_ids[MAX_MEMBERS];           /* of the key last sent on that connection */
    struct keyring_report told;
    struct keyring_report logged;
    struct invitation invitations[MAX_MEMBERS];
};

/* `connection` is NULL once it has ended. */
void agreement_set_connection(struct agreement *agreement, int peer,
                              struct peer_connection *connection);

/* Takes a FRAME_REPORT or a FRAME_KEY. */
void agreement_receive(struct agreement *agreement, int peer, uint16_t kind, const void *bytes,
                       size_t length);

/* Call it when the list of members or the keyring has changed, and after a save. */
void agreement_review(struct agreement *agreement);

/* Does nothing unless that generation is the next, and the last change has ended here. */
void agreement_rotate(struct agreement *agreement, uint64_t generation, bool ends_sessions);

/* Where the members drew the secret, that one may now fetch it from here: once, and soon. */
void agreement_invite(struct agreement *agreement, int member, const struct seat *seat);

/* For a caller that has no secret, and says that it is that member. Giving ends its invitation. */
bool agreement_may_give(const struct agreement *agreement, int member,
                        struct peer_connection *connection, const struct sockaddr *from);
void agreement_give(struct agreement *agreement, int member, struct peer_connection *connection);

/* Takes a FRAME_KEYRING. False if it is garbled, or this member has a secret. */
bool agreement_take_keyring(struct agreement *agreement, int peer, const void *bytes,
                            size_t length);

#endif
