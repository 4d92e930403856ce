/* Tells clients which log an index belongs to, and whether it is the one that they have read. */
#ifndef BATON_DAEMON_NODE_LINEAGE_H
#define BATON_DAEMON_NODE_LINEAGE_H

#include "common/session.h"

struct node;

struct lineage lineage_of(const struct node *node);

uint64_t lineage_era_of(const struct node *node, uint64_t index);

/* The first index in the era of `index`; or zero if no recovery before it is known. */
uint64_t lineage_era_start(const struct node *node, uint64_t index);

/*
 * Whether this member's committed log is the one that a read is meant for: REPLY_OK, REPLY_OUTDATED
 * or REPLY_REPLACED. REPLY_RETRY says that the member may only be behind.
 */
enum reply_status lineage_judge(const struct node *node, const struct read_terms *terms);

#endif
