/* The port on which peers call: three above the member's own. */
#ifndef BATON_FABRIC_OFI_LISTENER_H
#define BATON_FABRIC_OFI_LISTENER_H

#include "fabric/ofi/provider.h"

struct ofi_listener {
    struct fi_info *info;
    struct fid_pep *endpoint;
    struct sockaddr_storage address;
    int events_fd;
    uint64_t sweep_due_ns;
    unsigned chances; /* that the provider has had to accept a caller, since the last sweep */
};

/* If `member` has no port, any free one will do. Call ofi_listener_close() after a failure too. */
int ofi_listener_open(struct ofi_listener *listener, const struct ofi_provider *provider,
                      const struct sockaddr_storage *member, struct error *error);
void ofi_listener_close(struct ofi_listener *listener);

void ofi_listener_refuse(const struct ofi_listener *listener, const struct fi_info *call);

/* Call it often: now and then it hangs up on callers who are too slow, or too many. */
void ofi_listener_tend(struct ofi_listener *listener, uint64_t now_ns);

/* Hangs up on all who have not finished their request, and says whether there were any. */
bool ofi_listener_hang_up(const struct ofi_listener *listener);

#endif
