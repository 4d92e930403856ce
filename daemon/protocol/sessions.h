/* The protocol thread's end of the clients' sessions: arrivals, doorbells and departures. */
#ifndef BATON_DAEMON_PROTOCOL_SESSIONS_H
#define BATON_DAEMON_PROTOCOL_SESSIONS_H

#include "daemon/protocol/affinity.h"
#include "daemon/protocol/poller.h"
#include "member/member.h"
#include "ports/audit.h"
#include "ports/session_queue.h"

struct client;

struct sessions {
    struct session_queue *queue;
    struct poller *poller; /* tags each socket with its client */
    struct member *member;
    bool spins; /* between requests, and so needs another processor than its client */
    struct contention contention;
    LIST_HEAD(, client) attached;
    bool has_tallies; /* some client has asked for trims that are yet to be logged */
    struct trim_tally trims[1 + MAX_MEMBERS]; /* made as leader: for `retain`, then each member */
};

/* Takes a bounded share of what waits in the queue. */
void sessions_take_events(struct sessions *sessions);

/* For a tag from the poller, before the member's next step, which may free that client. */
void sessions_readable(struct sessions *sessions, struct client *client);

/* Whether some client's next request, or its death, will be heard of only through its socket. */
bool sessions_await_sockets(const struct sessions *sessions);

/* These four are called from inside the member. */
void sessions_ring(struct sessions *sessions, struct client *client);
void sessions_expel(struct sessions *sessions, struct client *client, const char *why);
void sessions_audit(struct sessions *sessions, struct client *client, const struct request *request,
                    struct slice payload);
void sessions_audit_denial(const struct client *client, const struct request *request);
void sessions_audit_trim(struct sessions *sessions, int via, uint64_t oldest_index);

/* Logs the trims that were counted, where their time has come or this is the `last` chance. */
void sessions_flush_audit(struct sessions *sessions, bool last);

void sessions_end_all(struct sessions *sessions);

#endif
