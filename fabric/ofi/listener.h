/*
 * The port on which peers call, three above the member's own, and a limit on the connections that
 * the provider has accepted there and whose request is not yet whole.
 *
 * libfabric's tcp provider reads a request with a blocking call, and waits for one for ever. It
 * has no setting for either and no call that gives its sockets, so they are told from the
 * process's other descriptors by their address. With a provider that has none, there is no limit.
 */
#ifndef BATON_FABRIC_OFI_LISTENER_H
#define BATON_FABRIC_OFI_LISTENER_H

#include "fabric/ofi/provider.h"

struct ofi_listener {
    struct fi_info *info;
    struct fid_pep *endpoint;
    struct sockaddr_storage address;
    int events_fd;

    bool on_sockets;
    int fd_end;            /* the provider's sockets are below this */
    unsigned chances;      /* that the provider has had to accept one, since the last sweep */
    uint64_t sweep_due_ns; /* zero while none can be pending */
};

/* If `member` has no port, any free one will do. Call ofi_listener_close() after a failure too. */
int ofi_listener_open(struct ofi_listener *listener, const struct ofi_provider *provider,
                      const struct sockaddr_storage *member, struct error *error);
void ofi_listener_close(struct ofi_listener *listener);

/* Right after that many calls on the event queue, each of which may have accepted a connection. */
void ofi_listener_note_calls(struct ofi_listener *listener, unsigned calls);

/* Call it often: now and then it hangs up on those that are too slow, or too many. */
void ofi_listener_tend(struct ofi_listener *listener, uint64_t now_ns);

/* Hangs up on all, and says whether there were any. The provider closes their sockets. */
bool ofi_listener_hang_up(const struct ofi_listener *listener);

#endif
