/* What a handle remembers about reaching one member, between connections. */
#ifndef BATON_CLIENT_REMOTE_ENDPOINT_H
#define BATON_CLIENT_REMOTE_ENDPOINT_H

#include "client/directory.h"
#include "common/config/address.h"

#define ENDPOINT_ADDRESSES 4 /* for each place */

/* Starts zeroed. */
struct endpoint {
    struct config_member places[MEMBER_PLACES];
    size_t place_count;
    struct sockaddr_storage addresses[MEMBER_PLACES * ENDPOINT_ADDRESSES]; /* of its client port */
    size_t count;
    size_t next; /* the one that worked last, or is to be tried */
    uint64_t resolve_at_ns;
    uint64_t dial_at_ns;
    uint64_t pause_ns;
    bool here;                 /* its Unix socket has answered, so the network leads nowhere else */
    uint64_t foreign_until_ns; /* that socket was another cluster's, and is left alone till then */
};

/* Other places than before hold from the next dial. */
void endpoint_set_places(struct endpoint *endpoint, const struct config_member *places,
                         size_t count);

/* Asks the resolver, which may block, only if the last answer is old. */
int endpoint_resolve(struct endpoint *endpoint, uint64_t now_ns, struct error *error);

/* Notes a dial, and puts the next one off for longer than the last. */
void endpoint_back_off(struct endpoint *endpoint, uint64_t now_ns);

#endif
