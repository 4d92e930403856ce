/* What all links share: the provider's domain, its two queues, and registered memory. */
#ifndef BATON_FABRIC_OFI_PROVIDER_H
#define BATON_FABRIC_OFI_PROVIDER_H

#include <rdma/fi_domain.h>
#include <stdbool.h>
#include <sys/socket.h>

#include "common/config/config.h"
#include "fabric/ofi/library.h"
#include "fabric/ofi/wire.h"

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

/* Whether it is safe to sleep on that queue's descriptor. May make progress. */
bool ofi_provider_may_sleep(const struct ofi_provider *provider, struct fid *queue);

/* Under a fresh random key, unless the provider chooses keys itself. */
int ofi_memory_register(struct ofi_memory *memory, const struct ofi_provider *provider,
                        const void *bytes, size_t length, uint64_t access, struct error *error);
void ofi_memory_release(struct ofi_memory *memory);
bool ofi_memory_holds(const struct ofi_memory *memory, const void *bytes, size_t length);

int ofi_random(void *bytes, size_t length, struct error *error);

#endif
