/* Tells clients which log an index belongs to, and whether it is the one that they have read. */
#ifndef BATON_CONSENSUS_LINEAGE_H
#define BATON_CONSENSUS_LINEAGE_H

#include "common/wire/request.h"
#include "consensus/log.h"

struct lineage lineage_of(const struct log *log);

struct known_commit lineage_known_commit(const struct log *log);

uint64_t lineage_era_of(const struct log *log, uint64_t index);

/* The first index in the era of `index`; or zero if no recovery before it is known. */
uint64_t lineage_era_start(const struct log *log, uint64_t index);

/* Whether an append's condition or date names an entry that a recovery has replaced. */
static inline bool lineage_names_lost_entry(const struct log *log, const struct request *request)
{
    return (request->flags & REQUEST_IF_ERA) != 0 &&
           request->append.if_era != (uint32_t)lineage_era_of(log, request->append.since);
}

/*
 * Whether this member's committed log is the one that a read is meant for: REPLY_OK, REPLY_OUTDATED
 * or REPLY_REPLACED. REPLY_RETRY says that the member may only be behind. `leader_epoch` is that
 * of the leader that it knows, or zero.
 */
enum reply_status lineage_judge(const struct log *log, uint64_t leader_epoch,
                                const struct read_terms *terms);

#endif
