/*
 * One connection's HTTP requests, one at a time, between libmicrohttpd and their calls. The library
 * gives no way to answer within a body, so a call gets its requests once all of that has come.
 */
#ifndef BATON_PORTS_ETCD_EXCHANGE_H
#define BATON_PORTS_ETCD_EXCHANGE_H

#include <microhttpd.h>

#include "ports/etcd/call.h"

/* Its owner fills in the first three fields, and zeroes the rest. */
struct exchange {
    struct client *client;
    struct task *run; /* of the library */
    struct MHD_Connection *http;

    bool is_suspended;
    bool has_left;

    /* Of the current request. */
    bool has_begun;
    struct call *call; /* NULL for /version, and if it is refused */
    struct task parse; /* apart from the library, which would have all bodies parsed in one go */
    struct status refusal;
    const char *allowed_verbs; /* if that is for its verb */
    bool is_concluded;
};

/* The library's handler. It comes for the headers, for each piece of the body, and at its end. */
enum MHD_Result exchange_serve(struct exchange *exchange, const char *verb, const char *path,
                               const char *piece, size_t *piece_length);

/* The client will send no more. */
void exchange_note_leaving(struct exchange *exchange);

/* The current request, if there is one, has been answered or never will be. */
void exchange_end(struct exchange *exchange);

#endif
