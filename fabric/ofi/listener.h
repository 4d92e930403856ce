/* The port on which peers call: three above the member's own. */
#ifndef BATON_FABRIC_OFI_LISTENER_H
#define BATON_FABRIC_OFI_LISTENER_H

#include "fabric/ofi/pending.h"
#include "fabric/ofi/provider.h"

struct ofi_listener {
    struct fi_info *info;
    struct fid_pep *endpoint;
    struct sockaddr_storage address;
    int events_fd;
    struct ofi_pending pending;
};

/* If `member` has no port, any free one will do. Call ofi_listener_close() after a failure too. */
int ofi_listener_open(struct ofi_listener *listener, const struct ofi_provider *provider,
                      const struct sockaddr_storage *member, struct error *error);
void ofi_listener_close(struct ofi_listener *listener);

void ofi_listener_refuse(const struct ofi_listener *listener, const struct fi_info *call);

#endif
