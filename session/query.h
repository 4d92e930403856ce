/* A request that the member answers itself, such as a read. A session has one at a time. */
#ifndef BATON_SESSION_QUERY_H
#define BATON_SESSION_QUERY_H

#include "session/link.h"

enum query_state {
    QUERY_NONE,
    QUERY_WANTED, /* also after a change of member, if it may move */
    QUERY_SENT,
    QUERY_ANSWERED,
    QUERY_LOST, /* its link was closed, and it may not move */
};

struct query {
    enum query_state state;
    struct request request;
    const void *payload;
    struct reply reply;
    int member;   /* who answered */
    void *answer; /* a private, checked copy of the reply's payload */
    uint64_t
        unwanted;  /* in a copy from the ring: the entries before the first that was asked for */
    bool replaces; /* a read that was sent, whose reply may still come first */
    struct failure loss;
};

/*
 * `payload` must stay until it is over, and `answer` has room for the largest reply of that kind.
 * Only a read or a lookup may be started while another is unanswered, which it then replaces.
 */
void query_start(struct query *query, struct request request, const void *payload, void *answer);

/* The caller has made sure that there is room. */
void query_send(struct query *query, struct link *link);

/* Whether it may be given up at one member and repeated at another: it sets no work going. */
static inline bool query_may_move(const struct query *query)
{
    return query->request.kind == REQUEST_STATUS || query->request.kind == REQUEST_READ ||
           query->request.kind == REQUEST_LOOKUP;
}

/* The current link is gone. */
void query_lose(struct query *query, struct failure failure);

/* False if the reply makes no sense. */
bool query_take_reply(struct query *query, struct link *link, const struct reply *reply,
                      struct slice payload);

/* Copies and checks the answer to a status request. */
bool query_read_status(struct status_report *report, const struct reply *reply,
                       struct slice payload);

#endif
