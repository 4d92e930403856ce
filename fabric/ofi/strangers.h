/*
 * Keeps callers who never finish their request from harming a provider that runs on sockets.
 *
 * libfabric's tcp provider reads a request with a blocking call, and waits for one for ever.
 * It offers no setting for either, so its sockets are found through the event queue's epoll set.
 * With a provider that keeps none there, these do nothing.
 */
#ifndef BATON_FABRIC_OFI_STRANGERS_H
#define BATON_FABRIC_OFI_STRANGERS_H

#include <stdint.h>

#include "common/base/error.h"

/* Once the provider listens on `port`, and before it accepts anything. */
int ofi_strangers_never_block(int epoll_fd, uint16_t port, struct error *error);

/*
 * Hangs up on those who have had that long, and on the oldest beyond `most_waiting`, and counts
 * them. The provider closes their sockets.
 */
int ofi_strangers_expel(int epoll_fd, uint16_t port, uint32_t patience_ms, int most_waiting);

#endif
