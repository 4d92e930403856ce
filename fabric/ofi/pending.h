/*
 * Limits the connections that a provider has accepted, and whose request is not yet whole.
 *
 * libfabric's tcp provider reads a request with a blocking call, and waits for one for ever. It
 * has no setting for either and no call that gives its sockets, so they are told from the
 * process's other descriptors by their address. With a provider that has none, these do nothing.
 */
#ifndef BATON_FABRIC_OFI_PENDING_H
#define BATON_FABRIC_OFI_PENDING_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#include "common/base/error.h"

/* Starts zeroed. */
struct ofi_pending {
    struct sockaddr_storage address;
    bool on_sockets;
    int fd_end;            /* the provider's sockets are below this */
    unsigned chances;      /* that the provider has had to accept one, since the last sweep */
    uint64_t sweep_due_ns; /* zero while none can be pending */
};

/* Once the provider listens on `address`, and before it accepts anything. */
int ofi_pending_start(struct ofi_pending *pending, const struct sockaddr_storage *address,
                      struct error *error);

/* Right after that many calls on the event queue, each of which may have accepted a connection. */
void ofi_pending_note_calls(struct ofi_pending *pending, unsigned calls);

/* Call it often: now and then it hangs up on those that are too slow, or too many. */
void ofi_pending_tend(struct ofi_pending *pending, uint64_t now_ns);

/* Hangs up on all, and says whether there were any. The provider closes their sockets. */
bool ofi_pending_hang_up(const struct ofi_pending *pending);

#endif
