/* Rule 9: a member with no state stays blank until it has heard from everybody. */
#include "consensus/private/rules.h"

/* One read of a peer's beat at most is outstanding. */
void blank_count_read(struct replica *replica, int peer)
{
    if (replica->view->heard != replica->view->members)
        return;
    replica->heard_again |= replica->read_once_more & member_bit(peer);
    replica->read_once_more |= member_bit(peer);
}

void replica_peer_removed(struct replica *replica, int peer)
{
    replica->once_sighted_by = without_member(replica->once_sighted_by, peer);
    replica->read_once_more = replica->heard_again = 0;
}

/* A promise can only have gone to a member, so none may be unknown to this one. */
static bool knows_every_member(const struct cluster_view *view)
{
    uint32_t version = view_own_beat(view)->configuration_version;
    FOR_MEMBERS (member, view->members) {
        const struct beat *beat = &view->beats[member];
        /* No leader can cut a change that was dropped from a blank member's log. */
        uint16_t listed = beat->standing == STANDING_BLANK ? 0 : beat->listed;
        if (beat->configuration_version > version ||
            (beat->configuration_version == version && (listed & ~view->members) != 0))
            return false;
    }
    return true;
}

/* Rule 13: one that came later would name a run from before the loss, and make it blank again. */
static bool has_every_sighting(const struct replica *replica)
{
    uint16_t peers = without_member(replica->view->members, replica->self);
    return (peers & ~replica->once_sighted_by) == 0 || MUTATED("blank-skips-sightings");
}

static enum standing first_standing(const struct replica *replica)
{
    const struct cluster_view *view = replica->view;
    if (view->heard != view->members || !has_every_sighting(replica) ||
        (!knows_every_member(view) && !MUTATED("blank-ignores-unknown-members")))
        return STANDING_BLANK;
    FOR_MEMBERS (member, view->members) {
        const struct beat *beat = &view->beats[member];
        /* A ring that somebody may write can hold entries that its owner has not seen yet. */
        if (beat->tail != 0 || beat->writer != NO_MEMBER || beat->standing == STANDING_RECOVERING ||
            beat->standing == STANDING_FORKED || beat->configuration_version > 1)
            return MUTATED("blank-member-is-sound") ? STANDING_SOUND : STANDING_RECOVERING;
    }
    /*
     * One round of beats is no snapshot. A member may have taken a record after we heard it, the
     * leader then committed it on our forgotten word, and lost its own copy before we heard that.
     */
    bool twice = replica->heard_again == without_member(view->members, view->self);
    return twice && !replica->awaits_secret ? STANDING_SOUND : STANDING_BLANK;
}

void replica_secret_agreed(struct replica *replica)
{
    replica->awaits_secret = false;
}

/* One that takes part in a recovery needs to hear nobody else. */
static bool is_in_recovery(const struct replica *replica)
{
    return replica->role != ROLE_FOLLOWER ||
           (replica->grant.writer != NO_MEMBER &&
            replica->grant.epoch == view_leader_epoch(replica->view));
}

void blank_tend(struct replica *replica)
{
    if (replica->claims.standing != STANDING_BLANK || is_in_recovery(replica))
        return;
    enum standing standing = first_standing(replica);
    uint64_t promise = view_highest_promise(replica->view);
    if (standing == STANDING_BLANK || promise > replica->saved.ceiling)
        return;
    replica_withdraw(replica, "it has heard from everybody");
    replica_raise_promise(replica, promise);
    replica->has_recovery_goal = false;
    replica->claims.standing = standing;
    /* At a first start, everybody has shown the same list. That is the first version. */
    const struct configuration *settled = &replica->log.history.membership.settled;
    if (standing == STANDING_SOUND && settled->version == 0) {
        replica->claims.configuration = *settled;
        configuration_advance(&replica->claims.configuration, 0);
    }
}

/* The list that it went by may have been long gone, shown by a member that was removed. */
void blank_hear_newcomers_first(struct replica *replica, const struct configuration *configuration)
{
    const struct history *history = &replica->log.history;
    /* It has heard from every member of one list, but no leader has written to it under that. */
    bool has_only_just_left = replica->claims.standing == STANDING_RECOVERING &&
                              history->cluster_id == 0 && history->membership.settled.version != 0;
    if (!has_only_just_left || MUTATED("blank-trusts-an-old-list"))
        return;
    FOR_MEMBERS (member, configuration->members) {
        if (configuration_agrees_on(&history->membership.settled, configuration, member))
            continue;
        NOTE(replica, "this member has yet to hear from some new members");
        standing_lower(replica, STANDING_BLANK);
        return;
    }
}
