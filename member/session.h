/*
 * Sessions: queues of requests and replies. A client on this host has one, and so has each peer,
 * for the requests that it forwards.
 */
#ifndef BATON_MEMBER_SESSION_H
#define BATON_MEMBER_SESSION_H

#include "member/backup.h"
#include "member/reads.h"

#define SESSION_PENDING 256

/* A run of requests taken by this member, whose one answer is not yet known or not yet sent. */
struct pending {
    uint16_t kind;   /* of request; zero for an answer that is settled and waits its turn */
    uint16_t status; /* of that answer */
    uint16_t flags;
    uint32_t count;
    struct gaps gaps;
    uint64_t origin;
    uint64_t epoch;
    uint64_t value;       /* the first index, or the successor in a transfer */
    uint64_t until;       /* the log position to commit, or the read round to confirm */
    uint64_t deadline_ns; /* once the epoch is over: when to stop waiting for the outcome */
};

struct member_session {
    struct queue requests;
    struct queue replies;
    struct session_page *page; /* NULL in a peer's session */
    void *client;
    int via;            /* the member whose clients ask through it */
    uint64_t noted;     /* the end of the last request that the host was told of */
    uint64_t seen;      /* how far the requests had been published when last looked at */
    bool unpublished;   /* there are new replies */
    bool refusing;      /* see REQUEST_RESUME */
    const char *broken; /* how the other end broke the rules */

    /* Requests passed on to a leader. A session has these or pending ones, never both. */
    uint64_t origin;
    uint64_t forwarded;
    uint64_t forwarded_epoch;

    struct read_request read;
    struct backup_request backup;

    uint64_t pending_head;
    uint64_t pending_tail;
    struct pending pending[SESSION_PENDING];
};

static inline bool session_has_pending(const struct member_session *session)
{
    return session->pending_head != session->pending_tail;
}

/* Takes requests from every client. True if there were any. */
bool sessions_take(struct member *node);

/* Sends every client the answers that are ready. True if there were any. */
bool sessions_answer(struct member *node);

/* Tells clients of the leader and of this member's pulse. */
void sessions_show(struct member *node, bool ring_doorbells);

bool sessions_await_answers(const struct member *node);

/* Asks clients to ring. False if one has published since it was last looked at. */
bool sessions_rest(struct member *node);
void sessions_wake(struct member *node);

void session_reply(struct member_session *session, const struct reply *reply, const void *payload);

/* Answers leader requests, and keeps later ones from overtaking any that failed. */
void session_answer(struct member_session *session, const struct reply *reply);

/* requests.c */
bool requests_take(struct member *node, struct member_session *session);

/* Proposes a trim, and tells the host. False if there is no room for it. */
bool requests_trim(struct member *node, int via, uint64_t oldest_index);

/* pending.c */
bool pending_settle(struct member *node, struct member_session *session);

#endif
