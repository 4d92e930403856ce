/* Dials peers, accepts those at known addresses, and sees each handshake to its end. */
#ifndef BATON_DAEMON_PEERS_CONNECTOR_H
#define BATON_DAEMON_PEERS_CONNECTOR_H

#include <sys/queue.h>

#include "daemon/peers/agreement.h"
#include "daemon/peers/handshake.h"
#include "net/directory.h"

struct connector {
    uv_loop_t *loop;
    const struct place *place;
    struct directory *directory;
    struct agreement *agreement;
    struct identity identity;

    void *context;
    /* Both welcomed the other, and `theirs` is the peer's list. The callee takes the connection
     * over. */
    void (*met)(void *context, int peer, struct peer_connection *connection,
                const struct configuration *theirs);
    /* The same, but no session follows: one is behind, or the call came from the lower index. */
    void (*compared)(void *context, const struct peer_handshake *handshake);
    /* This member has been given the secret, so calls that were refused may now succeed. */
    void (*got_secret)(void *context);
    /* The secrets or the hellos showed a mismatch, which the connector has logged. */
    void (*refused)(void *context, const struct peer_handshake *handshake, const char *why);
    /* `why` is NULL if the peer answered and was refused, which the connector has logged. */
    void (*dial_failed)(void *context, int peer, const char *why);

    TAILQ_HEAD(, attempt) attempts; /* oldest first */
    size_t accepted_count;
};

void connector_accept(struct connector *connector, int fd, const struct sockaddr *from);

/* Ends in one call of met(), compared() or dial_failed(), perhaps before it returns. */
void connector_dial(struct connector *connector, int peer, const struct sockaddr_storage *to);

/* Gives up any call to that peer, with no callback. NO_MEMBER ends every attempt, either way. */
void connector_cancel(struct connector *connector, int peer);

#endif
