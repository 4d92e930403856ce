/* The cluster as one member sees it. election/ keeps it, and consensus/ reads it too. */
#ifndef BATON_COMMON_WIRE_VIEW_H
#define BATON_COMMON_WIRE_VIEW_H

#include "common/wire/beat.h"

struct cluster_view {
    int self;
    uint16_t members; /* always includes self, as does `alive` */
    uint16_t voters;  /* over whom majorities are counted */
    uint16_t alive;
    uint16_t heard;                 /* has been alive at some time since this member started */
    struct beat beats[MAX_MEMBERS]; /* the latest of each member, this one's own included */
};

static inline const struct beat *view_own_beat(const struct cluster_view *view)
{
    return &view->beats[view->self];
}

static inline uint16_t view_live_peers(const struct cluster_view *view)
{
    return without_member(view->alive, view->self);
}

/* The live members with that standing, this one included. */
static inline uint16_t view_standing(const struct cluster_view *view, enum standing standing)
{
    uint16_t set = 0;
    FOR_MEMBERS (member, view->alive)
        set |= view->beats[member].standing == standing ? member_bit(member) : 0;
    return set;
}

/* The live members that show any of those flags. */
static inline uint16_t view_flagged(const struct cluster_view *view, unsigned flags)
{
    uint16_t set = 0;
    FOR_MEMBERS (member, view->alive)
        set |= (view->beats[member].flags & flags) != 0 ? member_bit(member) : 0;
    return set;
}

/* The members whose vote a peer may ask for. One that is not sound does not campaign. */
static inline uint16_t view_peers_voters(const struct cluster_view *view)
{
    uint16_t sound_peers = without_member(view_standing(view, STANDING_SOUND), view->self);
    uint16_t set = 0;
    FOR_MEMBERS (peer, sound_peers)
        set |= view->beats[peer].voters;
    return set;
}

static inline uint64_t view_highest_promise(const struct cluster_view *view)
{
    uint64_t highest = 0;
    FOR_MEMBERS (member, view->members)
        highest = max_u64(highest, view->beats[member].promise);
    return highest;
}

/* The epoch of the leader that this member stands by, or zero. */
static inline uint64_t view_leader_epoch(const struct cluster_view *view)
{
    uint64_t epoch = view_own_beat(view)->backs;
    int owner = epoch_owner(epoch);
    if (owner == NO_MEMBER)
        return 0;
    bool leads = view->beats[owner].role == ROLE_LEADER && view->beats[owner].promise == epoch;
    return leads ? epoch : 0;
}

#endif
