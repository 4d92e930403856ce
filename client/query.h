/* A request that the member answers itself, a status or a read. A handle has one at a time. */
#ifndef BATON_CLIENT_QUERY_H
#define BATON_CLIENT_QUERY_H

#include "client/link.h"

enum query_state {
    QUERY_NONE,
    QUERY_WANTED, /* also after a change of member: queries are safe to repeat */
    QUERY_SENT,
    QUERY_ANSWERED,
};

struct query {
    enum query_state state;
    struct request request;
    struct reply reply;
    int member;    /* who answered */
    void *payload; /* a private, checked copy of the reply's */
};

/* `payload` has room for a status_report, or for READ_REPLY_BYTES. */
void query_start(struct query *query, enum request_kind kind, uint16_t flags, uint64_t argument,
                 void *payload);

/* The caller has made sure that there is room. */
void query_send(struct query *query, struct link *link);

/* False if the reply makes no sense. */
bool query_take_reply(struct query *query, const struct link *link, const struct reply *reply,
                      struct slice payload);

#endif
