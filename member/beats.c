/* Showing this member's beat, and taking in its peers'. */
#include "member/state.h"

_Static_assert(sizeof(struct beat) == FABRIC_BEAT_BYTES, "the fabric carries the beat whole");

/* News is also sent at once, so that an election need not wait for the next heartbeat. */
struct beat_message {
    struct message_head head;
    struct beat beat;
};

static uint64_t beat_checksum(const struct beat *beat)
{
    return checksum_of(&beat->counter, sizeof *beat - sizeof beat->checksum, 0);
}

static uint8_t own_flags(const struct member *node)
{
    bool unfit = node->disk.full || node->disk.stuck_ns >= steer_patience_ns(node) / 2 ||
                 node->election.has_failed ||
                 !has_member(replica_voters(&node->replica), node->settings.self);
    return (uint8_t)((unfit ? BEAT_UNFIT : 0) |
                     (replica_may_lead(&node->replica) ? 0 : BEAT_LEARNER) |
                     (node->replica.claims.in_doubt ? BEAT_IN_DOUBT : 0) |
                     (node->replica.disputed != 0 ? BEAT_DISPUTES : 0) |
                     (node->steering.stop != STOP_NOT_ASKED ? BEAT_LEAVING : 0));
}

static void describe_self(struct member *node, struct beat *beat)
{
    const struct replica *replica = &node->replica;
    struct log_rank rank = log_rank(&replica->log);
    beat->level = (uint8_t)replica->highest_level;
    beat->era = history_era_at(&replica->log.history, replica->log.commit.position);
    beat->promise = replica_promise(replica);
    beat->ceiling = replica->ceiling;
    beat->seen_promise = max_u64(election_highest_promise(&node->election), node->recovery.above);
    beat->last_epoch = rank.last_epoch;
    beat->tail = rank.tail;
    beat->commit_index = replica->log.commit.index;
    /* It is what a recovery is announced to keep. */
    beat->last_index = repair_is_hopeless(node) ? node->repair.at.index : replica->log.tail.index;
    beat->oldest_index = disk_oldest_wanted(node);
    beat->configuration_version = node_membership(node)->settled.version;
    beat->listed = node_membership(node)->latest.members;
    beat->voters = replica_voters(replica);
    beat->hears = node->election.liveness.alive;
    beat->standing = (uint8_t)replica->standing;
    beat->role = (uint8_t)replica->role;
    beat->flags = own_flags(node);
    beat->writer = (int16_t)replica_writer(replica);
    beat->backs = replica->standing != STANDING_FORKED ? election_backs(&node->election) : 0;
    beat->run_count = replica->saved_run.count;
    beat->run_id = replica->saved_run.id;
    beat->sighted_by = replica_sightings_taken(replica);
    beat->heard = node->election.liveness.heard;
}

/* Under a leader the log moves all the time, and that can wait for a heartbeat. */
static bool is_news(const struct beat *beat, struct beat before)
{
    if (beat->backs != 0) {
        before.last_epoch = beat->last_epoch;
        before.tail = beat->tail;
        before.commit_index = beat->commit_index;
        before.last_index = beat->last_index;
    }
    return memcmp(beat, &before, sizeof before) != 0;
}

static void tell_peers(struct member *node, const struct beat *beat)
{
    struct beat_message message = {.head = {.kind = MESSAGE_BEAT}, .beat = *beat};
    message.beat.checksum = beat_checksum(beat);
    FOR_MEMBERS (peer, node->linked & liveness_peers(&node->election.liveness))
        node_send(node, peer, &message, sizeof message);
}

void beats_show(struct member *node, bool tick)
{
    struct beat *beat = &node->election.liveness.beats[node->settings.self];
    struct beat before = *beat;
    node->election.has_failed = steer_has_failed_lately(node);
    describe_self(node, beat);
    node->replica.alive = beat->hears;
    node->replica.forked = election_standing(&node->election, STANDING_FORKED);
    node->replica.backed = epoch_owner(beat->backs);

    bool news = is_news(beat, before);
    if (!news && !tick)
        return;
    beat->counter++;
    beat->checksum = beat_checksum(beat);
    node->fabric->ops->publish(node->fabric, beat);
    if (news)
        tell_peers(node, beat);
}

static bool observe(struct member *node, int peer, const void *bytes, size_t length)
{
    struct beat beat;
    if (!message_take(&beat, sizeof beat, bytes, length) || beat.checksum != beat_checksum(&beat))
        return false;
    if (has_member(beat.sighted_by, node->settings.self))
        runs_see_peer(&node->replica.claims.runs, &node_membership(node)->settled, peer,
                      (struct sighting){beat.run_count, beat.run_id, 0});
    liveness_observe(&node->election.liveness, peer, &beat);
    return true;
}

void beats_take(struct member *node, int peer, const void *bytes, size_t length)
{
    if (!observe(node, peer, bytes, length))
        return;
    liveness_count_read(&node->election.liveness, peer);
    /* The link may have had no room for it. */
    if (!has_member(node->election.liveness.beats[peer].sighted_by, node->settings.self))
        replica_show_sighting(&node->replica, peer);
}

void beats_receive(struct member *node, int peer, const void *bytes, size_t length)
{
    size_t skip = offsetof(struct beat_message, beat);
    observe(node, peer, (const uint8_t *)bytes + skip, length - skip);
}
