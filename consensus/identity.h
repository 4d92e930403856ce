/* Rule 12: what a member may take from a peer, given the cluster to which each belongs. */
#ifndef BATON_CONSENSUS_IDENTITY_H
#define BATON_CONSENSUS_IDENTITY_H

#include "common/wire/configuration.h"
#include "consensus/level.h"

/* What peers compare when they meet, beside their lists of members. */
struct identity {
    uint64_t cluster_id;  /* zero until the member knows of something committed */
    uint64_t has_commits; /* its own log may have some */
    struct levels levels;
};

enum list_verdict {
    LIST_TAKEN,
    LIST_OLD,
    LIST_FOREIGN, /* the peer is another cluster's, or has no id and may be */
    LIST_PARTED,  /* it comes from a recovery or restore that never knew of ours */
};

/* What becomes of the list that a peer says is committed. */
enum list_verdict identity_judge_list(struct identity own, const struct configuration *ours,
                                      struct identity peer, const struct configuration *theirs);

#endif
