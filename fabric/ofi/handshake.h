/* How a link gets its connections: the hellos, who calls, and whose calls are answered. */
#ifndef BATON_FABRIC_OFI_HANDSHAKE_H
#define BATON_FABRIC_OFI_HANDSHAKE_H

#include "fabric/ofi/link.h"

/* These two come in either order. */
void ofi_handshake_begin(struct ofi_link *link);
void ofi_handshake_take_hello(struct ofi_link *link, const void *bytes, size_t length);

/* False if the call is not the peer's, or cannot be taken. The caller then refuses it. */
bool ofi_handshake_answer(struct ofi_link *link, const struct ofi_call *call, struct fi_info *info);

/* Fails a link whose first calls go unanswered for too long, and says whether it did. */
bool ofi_handshake_expire(struct ofi_link *link, uint64_t now_ns);

#endif
