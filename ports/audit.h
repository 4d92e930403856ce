/*
 * The audit trail: logs who asks for what only an admin may do, who is denied, and the trims that a
 * leader makes. Trims can come with every append, so beyond a burst they are logged as one.
 */
#ifndef BATON_PORTS_AUDIT_H
#define BATON_PORTS_AUDIT_H

#include "common/wire/session.h"
#include "net/caller.h"

/* The trims of one source that have yet to be logged. Starts out zeroed. */
struct trim_tally {
    uint64_t paid_ns;
    uint64_t count;
    uint64_t furthest;
};

/* Other kinds of request are passed over. `payload` is untrusted. */
void audit_request(const struct caller *caller, struct trim_tally *trims,
                   const struct request *request, struct slice payload);

/* Any thread may call these two. */
void audit_denial(const struct caller *caller, const struct request *request);
uint64_t audit_denial_count(void);

void audit_revocation(const struct caller *caller, const char *why);

/* `via` is the member that was asked, or NO_MEMBER for the setting `retain`. */
void audit_trim(int via, struct trim_tally *trims, uint64_t oldest_index);

/* Each logs what has been counted, if its time has come or if this is the `last` chance. */
void audit_flush_requests(const struct caller *caller, struct trim_tally *trims, bool last);
void audit_flush_trims(int via, struct trim_tally *trims, bool last);

#endif
