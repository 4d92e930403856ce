/* One connected endpoint, and the labels by which its completions find their way back. */
#ifndef BATON_FABRIC_OFI_CONNECTION_H
#define BATON_FABRIC_OFI_CONNECTION_H

#include <rdma/fi_endpoint.h>

#include "fabric/ofi/provider.h"

/* All zero when closed. */
struct ofi_connection {
    struct fid_ep *endpoint;
    uint64_t number;        /* never zero, and never used twice in this process */
    uint64_t caller_number; /* of one that was answered: what the caller knows it by */
    uint64_t landed;        /* as the provider's */
    bool connected;
    int failure; /* the first, as a positive libfabric error number */
};

enum ofi_work_kind {
    OFI_WORK_SEND,
    OFI_WORK_RECEIVE,
    OFI_WORK_READ,
    OFI_WORK_WRITE
};

/*
 * An operation's context is this label, not a pointer: a closed endpoint may leave completions
 * behind, and by `connection` none is taken for its successor's.
 */
struct ofi_work {
    uint64_t connection;
    int peer;
    enum ofi_work_kind kind;
    unsigned slot; /* below 256 */
};

static inline void *ofi_work_pack(struct ofi_work work)
{
    return (void *)(uintptr_t)(work.connection << 16 | (uint64_t)work.peer << 12 |
                               (uint64_t)work.kind << 8 | work.slot);
}

static inline struct ofi_work ofi_work_unpack(const void *context)
{
    uint64_t bits = (uintptr_t)context;
    return (struct ofi_work){bits >> 16, (int)(bits >> 12 & 15),
                             (enum ofi_work_kind)(bits >> 8 & 15), (unsigned)(bits & 255)};
}

/* `info` is the provider's, or that of a call to be answered. These three set `failure`. */
void ofi_connection_open(struct ofi_connection *connection, struct ofi_provider *provider,
                         struct fi_info *info);
void ofi_connection_call(struct ofi_connection *connection, const struct sockaddr_storage *address,
                         struct ofi_call call);
void ofi_connection_answer(struct ofi_connection *connection, const struct ofi_call *call);

/* Notes the outcome of a call to libfabric, and says whether the connection is still sound. */
bool ofi_connection_check(struct ofi_connection *connection, long result);

/* On return the provider neither reads nor writes any memory for this connection. */
void ofi_connection_close(struct ofi_connection *connection);

/* Moves it out of `place`, which is left closed. */
struct ofi_connection ofi_connection_take(struct ofi_connection *place);

const char *ofi_connection_why(const struct ofi_connection *connection);

#endif
