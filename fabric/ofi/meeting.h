/* How a link gets its connections: hellos, calls, and whose calls are answered. */
#ifndef BATON_FABRIC_OFI_MEETING_H
#define BATON_FABRIC_OFI_MEETING_H

#include "fabric/ofi/link.h"

/* These two come in either order. */
void ofi_meeting_begin(struct ofi_link *link);
void ofi_meeting_hear(struct ofi_link *link, const void *bytes, size_t length);

void ofi_meeting_call_spare(struct ofi_link *link);

/* False if the call is not the peer's, or cannot be taken. The caller then refuses it. */
bool ofi_meeting_answer(struct ofi_link *link, const struct ofi_call *call, struct fi_info *info);

/* Fails a link whose first calls go unanswered for too long, and says whether it did. */
bool ofi_meeting_expire(struct ofi_link *link, uint64_t now_ns);

#endif
