/* A role's ends: the promise, revoking a grant, dropping followers, and withdrawing. */
#include "common/base/snapshot.h"
#include "consensus/private/rules.h"

uint64_t replica_leading_epoch(const struct replica *replica)
{
    return replica->role == ROLE_LEADER ? replica_promise(replica) : 0;
}

bool replica_established(const struct replica *replica)
{
    return replica->role == ROLE_LEADER &&
           replica->log.commit.position > replica->epoch_start.position;
}

bool replica_is_catching_up(const struct replica *replica)
{
    return replica->role != ROLE_LEADER && (replica->grant.writer == NO_MEMBER ||
                                            replica->log.commit.position < replica->grant.tail);
}

bool replica_is_recovering_cluster(const struct replica *replica)
{
    return replica->role != ROLE_FOLLOWER && replica->recovery_epoch == replica_promise(replica) &&
           !replica_established(replica);
}

uint64_t replica_ring_start(const struct replica *replica)
{
    const struct log *log = &replica->log;
    if (replica->role != ROLE_LEADER)
        return log_stored(log).position;
    uint64_t lap = log->tail.position - min_u64(log->tail.position, log->ring.size);
    return max_u64(replica->ring_start, lap);
}

bool replica_raise_promise(struct replica *replica, uint64_t epoch)
{
    if (epoch > replica->saved.ceiling)
        return false;
    if (epoch > replica_promise(replica)) {
        replica->log.keep.promise = epoch;
        log_save_keep(&replica->log);
    }
    return true;
}

/* Under a grant our log is a prefix of the leader's, so its commit holds up to our tail. */
bool role_believe_commit(struct replica *replica, struct log_point told)
{
    struct log *log = &replica->log;
    struct log_point commit = log_clamp_commit(log, told);
    if (commit.position <= log->commit.position)
        return false;
    log->commit = commit;
    return true;
}

static bool believe_slot(struct replica *replica, const struct commit_slot *slot)
{
    return slot->epoch == replica->grant.epoch && slot->checksum == commit_slot_checksum(slot) &&
           role_believe_commit(replica, slot->commit);
}

bool replica_follow(struct replica *replica)
{
    if (replica->grant.writer == NO_MEMBER)
        return false;
    struct commit_slot slot = *replica->slot;
    snapshot_pin(&slot);
    bool grew = log_scan(&replica->log);
    return believe_slot(replica, &slot) || grew;
}

void role_lower_standing(struct replica *replica, enum standing standing)
{
    struct store_state *claims = &replica->claims;
    replica->has_recovery_goal = false;
    claims->standing = claims->standing < standing ? claims->standing : standing;
    replica->standing = replica->standing < standing ? replica->standing : standing;
}

/* Rule 8. The leader has counted writes that the adapter acknowledged and may never have placed. */
static void heed_write_losses(struct replica *replica)
{
    struct log *log = &replica->log;
    uint64_t losses = log->keep_area->write_losses.count;
    if (losses == replica->write_losses)
        return;
    replica->write_losses = losses;
    /* Rule 4: later writes may have landed beyond a lost one, however far from the tail. */
    if (!MUTATED("failed-adapter-leaves-leftovers"))
        log->keep.wipe_to = UINT64_MAX;
    if (replica->durable)
        log->keep.write_losses = losses;
    log_save_keep(log);
    if (replica->durable || replica->claims.standing == STANDING_FORKED ||
        MUTATED("failed-adapter-leaves-sound"))
        return;
    NOTE(replica, "the RDMA device failed, and may have lost writes that it had acknowledged: "
                  "recovering from the other members before voting again");
    role_lower_standing(replica, STANDING_RECOVERING);
}

/* Only after the revoke is the tail that the scan finds the true one. */
void role_revoke(struct replica *replica)
{
    if (replica->grant.writer == NO_MEMBER)
        return;
    replica->io.revoke(replica->io.context);
    NOTE(replica, "revoked member %d's permission to write the ring", replica->grant.writer);
    replica_follow(replica);
    replica->grant = (struct open_grant){.writer = NO_MEMBER};
    heed_write_losses(replica);
}

void feed_release(struct follower *follower)
{
    struct feed *feed = follower->feed;
    if (feed == NULL)
        return;
    follower->feed = NULL;
    feed->peer = NO_MEMBER;
    if (feed->state != FEED_READING)
        feed->state = FEED_FREE;
}

void role_drop_follower(struct replica *replica, int peer)
{
    struct follower *follower = &replica->followers[peer];
    if (follower->state != FOLLOWER_UNGRANTED)
        replica->io.abandon(replica->io.context, peer);
    feed_release(follower);
    /* Tokens go on rising, and a link that fails at once is not retried in a tight loop. */
    uint64_t token = follower->posted;
    uint64_t ask_at_ns = min_u64(follower->ask_at_ns, replica->now_ns + replica->heartbeat_ns);
    *follower = (struct follower){.posted = token, .completed = token, .ask_at_ns = ask_at_ns};
    replica->granted = without_member(replica->granted, peer);
}

/* Our ring is the source of writes in flight, and is about to be somebody else's to change. */
static void end_leadership(struct replica *replica)
{
    for (int peer = 0; peer < MAX_MEMBERS; peer++)
        role_drop_follower(replica, peer);
    replica->successor = NO_MEMBER;
}

void replica_withdraw(struct replica *replica, const char *why)
{
    if (replica->role == ROLE_LEADER)
        end_leadership(replica);
    if (replica->role != ROLE_FOLLOWER)
        NOTE(replica, "no longer %s in epoch %ju: %s",
             replica->role == ROLE_LEADER ? "leading" : "campaigning",
             (uintmax_t)replica_promise(replica), why);
    replica->campaigns_lost += replica->role == ROLE_CANDIDATE;
    replica->role = ROLE_FOLLOWER;
    role_revoke(replica);
}
