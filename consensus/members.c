/* Rule 11 on every member: taking in lists that have committed, from the log or from a peer. */
#include "consensus/private/rules.h"

void replica_learn_members(struct replica *replica, const struct configuration *configuration,
                           uint64_t cluster_id)
{
    struct history *history = &replica->log.history;
    /* A leader knows of its own commits first, so this one is a later leader's. */
    if (replica->role != ROLE_FOLLOWER)
        replica_withdraw(replica, "the list of members has changed");
    /* A restored cluster's members count their runs anew. */
    if (configuration->generation != history->membership.settled.generation)
        memset(replica->claims.runs.peers, 0, sizeof replica->claims.runs.peers);
    membership_reset(&history->membership, configuration);
    history->changes++;
    if (replica->claims.cluster_id == 0)
        replica->claims.cluster_id = cluster_id;
}

static void note_removal(struct replica *replica)
{
    if (!replica->claims.removed)
        NOTE(replica, "this member has been removed from the cluster: stopping");
    replica->claims.removed = true;
}

const struct configuration *replica_settle_members(struct replica *replica)
{
    struct log *log = &replica->log;
    const struct configuration *settled = log_configuration(log);
    membership_settle(&log->history.membership, log->commit.position);
    if (settled->version != 0 && configuration_is_newer(settled, &replica->claims.configuration))
        replica->claims.configuration = *settled;
    if (!has_member(settled->members, replica->self))
        note_removal(replica);
    return settled;
}

static void note_unlisted(struct replica *replica, const struct configuration *configuration)
{
    int self = replica->self;
    const struct seat *own = &log_configuration(&replica->log)->seats[self];
    if (replica->is_unlisted)
        return;
    replica->is_unlisted = true;
    if (has_member(configuration->members, self))
        NOTE(replica,
             "the cluster's member %d is %s, port %u, but this is %s, port %u: correct the hosts "
             "file, or remove that member and add this one",
             self, configuration->seats[self].address, configuration->seats[self].port,
             own->address, own->port);
    else
        NOTE(replica, "the cluster has no member %d: waiting for `baton member add`", self);
}

/* A member with no past is whoever has its address. Any other knows when it was added. */
static bool keeps_own_seat(const struct replica *replica, const struct configuration *configuration)
{
    const struct configuration *own = log_configuration(&replica->log);
    int self = replica->self;
    if (replica->claims.standing != STANDING_BLANK)
        return configuration_agrees_on(own, configuration, self);
    return has_member(configuration->members, self) &&
           seat_has_same_address(&own->seats[self], &configuration->seats[self]);
}

void replica_hear_of(struct replica *replica, struct identity peer,
                     const struct configuration *configuration)
{
    /* First, or a leader would take a list that it has just committed for a later leader's. */
    const struct configuration *own = replica_settle_members(replica);
    if (replica->claims.removed ||
        identity_judge_list(replica_identity(replica), own, peer, configuration) != LIST_TAKEN)
        return;
    blank_hear_newcomers_first(replica, configuration);
    if (keeps_own_seat(replica, configuration)) {
        replica->is_unlisted = false;
        replica_learn_members(replica, configuration, peer.cluster_id);
    } else if (own->version != 0) {
        note_removal(replica);
    } else {
        note_unlisted(replica, configuration);
    }
}
