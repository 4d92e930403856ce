/* The protocol thread's side of client sessions: doorbells, arrivals and departures. */
#ifndef BATON_DAEMON_SESSIONS_H
#define BATON_DAEMON_SESSIONS_H

#include "daemon/client.h"
#include "daemon/crowding.h"
#include "daemon/mailbox.h"
#include "daemon/poller.h"

struct sessions {
    struct mailbox *outbox;
    struct poller *poller; /* tags each socket with its client */
    struct member *node;
    bool spins; /* between requests, and so needs another processor than its client */
    struct crowding crowding;
    struct client_list attached;
    /* Kept until sessions_settle(), since a batch from the poller may still name them. */
    struct client_list ended;
    struct trim_tally trims[1 + MAX_MEMBERS]; /* made as leader: for `retain`, then each member */
    bool has_tallies; /* of those or of a client, that are yet to be logged */
};

void sessions_attach(struct sessions *sessions, struct client *client);
void sessions_readable(struct sessions *sessions, struct client *client);

/* These four are called from inside the node. */
void sessions_ring(struct client *client);
void sessions_expel(struct sessions *sessions, struct client *client, const char *why);
void sessions_note_request(struct sessions *sessions, struct client *client,
                           const struct request *request, struct slice payload);
void sessions_note_trim(struct sessions *sessions, int via, uint64_t oldest_index);

/* As audit_flush_trims(), for every source. */
void sessions_flush_tallies(struct sessions *sessions, bool last);

/* Gives the clients whose sessions have ended back to the libuv thread. */
void sessions_settle(struct sessions *sessions);

void sessions_end_all(struct sessions *sessions);

#endif
