/* libfabric's objects: the provider's domain and two queues, registered memory, and endpoints. */
#ifndef BATON_FABRIC_OFI_PROVIDER_H
#define BATON_FABRIC_OFI_PROVIDER_H

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include "common/base/bounds.h"
#include "common/config/address.h"
#include "fabric/ofi/wire.h"

/* Messages that may be on their way to a peer; as many again may wait there for its process. */
#define OFI_MESSAGE_WINDOW 32

/* Writes with no token leave room for all those with one, as the contract promises. */
#define OFI_SILENT_WRITES 64
#define OFI_WRITE_QUEUE (OFI_SILENT_WRITES + MAX_WRITES_IN_FLIGHT * MAX_WRITE_PIECES)

/* When connections fail, everything posted on them completes at once. */
#define OFI_COMPLETIONS ((MAX_MEMBERS - 1) * (2 * OFI_MESSAGE_WINDOW + 1 + OFI_WRITE_QUEUE))

/* Loaded only when it is chosen, by ofi_fabric_load(). The rest of its interface is inline. */
struct ofi_library {
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
    __typeof__(fi_version) *version;
};

extern struct ofi_library ofi_library;

/* Gives 0 for a `result` of 0. Otherwise says "cannot `action`" and why, and gives -1. */
int ofi_check(long result, const char *action, struct error *error);

struct ofi_provider {
    struct fi_info *info; /* its source is this member's address, with no port */
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_eq *events; /* of connections: calls, answers and ends */
    struct fid_cq *completions;
    uint64_t landed; /* the flag under which an operation completes only once it has arrived */
    uint64_t connections_made;
};

struct ofi_memory {
    struct fid_mr *registration; /* NULL unless registered */
    const uint8_t *bytes;
    size_t length;
    void *descriptor;         /* for our own operations on it */
    struct ofi_target target; /* for a peer's */
};

/* Adds the queues' descriptors to the epoll set. Call ofi_provider_close() after a failure too. */
int ofi_provider_open(struct ofi_provider *provider, const struct config_ofi *config,
                      const struct sockaddr_storage *address, int epoll_fd, struct error *error);
void ofi_provider_close(struct ofi_provider *provider);

/* Under a fresh random key, unless the provider chooses keys itself. */
int ofi_memory_register(struct ofi_memory *memory, const struct ofi_provider *provider,
                        const void *bytes, size_t length, uint64_t access, struct error *error);
void ofi_memory_release(struct ofi_memory *memory);

static inline socklen_t ofi_address_length(const struct sockaddr_storage *address)
{
    return address->ss_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
}

/* One connected endpoint. All zero when closed. */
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

/* `info` is the provider's, or that of a call to be answered. May set `failure`. */
void ofi_connection_open(struct ofi_connection *connection, struct ofi_provider *provider,
                         struct fi_info *info);

/* Notes the outcome of a call to libfabric, and says whether the connection is still sound. */
bool ofi_connection_check(struct ofi_connection *connection, long result);

/* On return the provider neither reads nor writes any memory for this connection. */
void ofi_connection_close(struct ofi_connection *connection);

/* Moves it out of `place`, which is left closed. */
struct ofi_connection ofi_connection_take(struct ofi_connection *place);

const char *ofi_connection_why(const struct ofi_connection *connection);

#endif
