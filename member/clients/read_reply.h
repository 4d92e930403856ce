/* Writes the reply to a session's read, which ends that read. */
#ifndef BATON_MEMBER_CLIENTS_READ_REPLY_H
#define BATON_MEMBER_CLIENTS_READ_REPLY_H

#include "member/clients/session.h"

/* A reply usually stops growing here, so that serving it does not hold up commits. */
#define REPLY_TARGET_BYTES (128 * KIB)

void reply_with_status(const struct context *context, struct member_session *session,
                       enum reply_status status, uint64_t value);

/* A reply with entries, while it is being written into the session's queue. */
struct reply_draft {
    struct member_session *session;
    struct reply reply;
    uint64_t start;  /* in the queue */
    uint64_t target; /* in bytes, as are the next three */
    uint64_t limit;
    uint64_t allowance;
    uint64_t wants;
    bool is_cut_short;
};

struct reply_draft reply_begin(const struct context *context, struct member_session *session);

/* Adds the wanted entries of a record that begins with index `first`. False if not all fit. */
bool reply_add(const struct context *context, struct reply_draft *draft, uint64_t first,
               const struct record *record, struct slice payload);

/* False if it has no entries, and then the read goes on later. */
bool reply_end(const struct context *context, const struct reply_draft *draft);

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
