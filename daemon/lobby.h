/* Connections between peers until their handshake ends. Only known addresses get this far. */
#ifndef BATON_DAEMON_LOBBY_H
#define BATON_DAEMON_LOBBY_H

#include <sys/queue.h>

#include "daemon/directory.h"
#include "daemon/handshake.h"

struct meeting;
TAILQ_HEAD(meeting_list, meeting);

struct lobby {
    uv_loop_t *loop;
    const struct place *place;
    struct directory *directory;
    struct identity identity;

    void *context;
    /* Both welcomed the other, and `theirs` is the peer's list. The callee takes the wire over. */
    void (*met)(void *context, int peer, struct wire *wire, const struct configuration *theirs);
    /* The same, but no session follows: one is behind, or the call came from the lower index. */
    void (*greeted)(void *context, const struct handshake *handshake);
    /* The hellos showed a mismatch, which the lobby has logged. */
    void (*refused)(void *context, const struct handshake *handshake, const char *why);
    /* `why` is NULL if the peer answered and was refused, which the lobby has logged. */
    void (*dial_failed)(void *context, int peer, const char *why);

    struct meeting_list dialed;
    struct meeting_list accepted; /* oldest first */
    size_t accepted_count;
};

/* The caller has filled in all but the lists. */
void lobby_open(struct lobby *lobby);
void lobby_close(struct lobby *lobby);

void lobby_accept(struct lobby *lobby, int fd, const struct sockaddr *from);

/* Ends in one call of met(), greeted() or dial_failed(), perhaps before it returns. */
void lobby_dial(struct lobby *lobby, int peer, const struct sockaddr_storage *to);

/* Gives up any call to that peer, with no callback. */
void lobby_cancel(struct lobby *lobby, int peer);

#endif
