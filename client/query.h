/* A request that the member answers itself, such as a read. A handle has one at a time. */
#ifndef BATON_CLIENT_QUERY_H
#define BATON_CLIENT_QUERY_H

#include "client/failure.h"
#include "client/link.h"

enum query_state {
    QUERY_NONE,
    QUERY_WANTED, /* also after a change of member, if it may move */
    QUERY_SENT,
    QUERY_ANSWERED,
    QUERY_LOST, /* its session ended, and it may not move */
};

struct query {
    enum query_state state;
    struct request request;
    const void *enclosure; /* the request's payload */
    struct reply reply;
    int member;    /* who answered */
    void *payload; /* a private, checked copy of the reply's */
    struct failure loss;
};

/* `payload` has room for the largest reply of that kind. */
void query_start(struct query *query, enum request_kind kind, uint16_t flags, uint64_t argument,
                 void *payload);

/* Gives the started query a payload, which must stay until it is over. */
void query_enclose(struct query *query, const void *bytes, uint32_t length);

/* The caller has made sure that there is room. */
void query_send(struct query *query, struct link *link);

/* Whether it may be given up at one member and repeated at another: it sets no work going. */
static inline bool query_may_move(const struct query *query)
{
    return query->request.kind == REQUEST_STATUS || query->request.kind == REQUEST_READ;
}

/* The current session is over. */
void query_lose(struct query *query, struct failure failure);

/* False if the reply makes no sense. */
bool query_take_reply(struct query *query, const struct link *link, const struct reply *reply,
                      struct slice payload);

/* Copies and checks the answer to a status request. */
bool query_read_status(struct status_report *report, const struct reply *reply,
                       struct slice payload);

#endif
