/* Writes the reply to a session's read, which ends that read. */
#ifndef BATON_MEMBER_CLIENTS_READ_REPLY_H
#define BATON_MEMBER_CLIENTS_READ_REPLY_H

#include "member/clients/session.h"

/* A reply usually stops growing here, so that serving it does not hold up commits. */
#define REPLY_TARGET_BYTES (128 * KIB)

void reply_with_status(const struct context *context, struct member_session *session,
                       enum reply_status status, uint64_t value);

/* From checked records, at the read's own cursor. False if the read has to go on later. */
bool reply_with_entries(struct context *context, struct member_session *session,
                        struct cursor records);

/* False, with nothing done, unless the entries wanted begin in that extent and have one era. */
bool reply_with_extent(const struct context *context, struct member_session *session,
                       struct ring_extent extent);

/* Whether the read's first entry is larger than its client allows; and showing that size, or 0. */
bool reply_lacks_allowance(const struct member_session *session);
void reply_show_wants(struct member_session *session, uint64_t bytes);

#endif
