#include "consensus/identity.h"

#include "common/base/mutation.h"

/* Members that were removed can recover among themselves, and then count versions of their own. */
static bool follows_from(const struct configuration *theirs, const struct configuration *ours)
{
    if (theirs->generation == ours->generation)
        return theirs->era == ours->era || theirs->era_after >= ours->version ||
               MUTATED("list-from-stale-recovery");
    /* In format 1 a recovery began a generation, had no era, and went on counting versions. */
    return theirs->era == 0 && theirs->version > ours->version;
}

enum list_verdict identity_judge_list(struct identity own, const struct configuration *ours,
                                      struct identity peer, const struct configuration *theirs)
{
    if (theirs->version == 0 || !configuration_is_newer(theirs, ours))
        return LIST_OLD;
    bool is_trusted = (peer.cluster_id != 0 && MUTATED("list-from-another-cluster")) ||
                      (peer.cluster_id == 0 && MUTATED("list-from-peer-without-id"));
    if (own.cluster_id != 0 && peer.cluster_id != own.cluster_id && !is_trusted)
        return LIST_FOREIGN;
    return own.has_commits && ours->version != 0 && !follows_from(theirs, ours) ? LIST_PARTED
                                                                                : LIST_TAKEN;
}
