#include "daemon/node/snapshot.h"
#include "daemon/node/state.h"

/* Under load a healthy follower trails now and then. It is behind once that has lasted. */
#define LEAST_LAG_PATIENCE_NS SECOND

/* Most elections are over before it would help to say why there is no leader. */
#define TIMEOUTS_BEFORE_EXPLAINING 2

static double milliseconds(uint64_t ns)
{
    return (double)ns / MILLISECOND;
}

void witness_tick(struct node *node)
{
    struct witness *witness = &node->witness;
    uint64_t gap_ns = node_now(node) - witness->ticked_ns;
    if (witness->ticked_ns == 0) {
        witness->leader_lost_ns = node_now(node);
    } else if (gap_ns > node->settings.timeout_ns) {
        node->meter.counts.pauses++;
        witness->paused_until_ns = node_now(node) + node->settings.timeout_ns;
        node_note(node,
                  "this member stood still for %.0f ms, longer than the timeout: it was stopped, "
                  "or had no processor",
                  milliseconds(gap_ns));
    }
    witness->ticked_ns = node_now(node);
}

static bool review_leader(struct node *node)
{
    struct witness *witness = &node->witness;
    uint64_t epoch = node->steering.leader_epoch;
    if (epoch == witness->leader_epoch)
        return false;
    bool had_one = witness->leader_epoch != 0;
    if (had_one)
        witness->leader_lost_ns = node_now(node);
    witness->leader_epoch = epoch;
    witness->trouble = 0;
    if (epoch == 0)
        return true;
    node->meter.counts.leader_changes += epoch != witness->latest_epoch;
    witness->latest_epoch = epoch;
    if (had_one)
        node_note(node, "the leader is member %d, in epoch %ju", epoch_owner(epoch),
                  (uintmax_t)epoch);
    else
        node_note(node, "the leader is member %d, in epoch %ju, after %.1f ms without one",
                  epoch_owner(epoch), (uintmax_t)epoch,
                  milliseconds(node_now(node) - witness->leader_lost_ns));
    return true;
}

static void explain_no_leader(struct node *node)
{
    struct witness *witness = &node->witness;
    if (node->steering.stop != STOP_NOT_ASKED ||
        node_now(node) - witness->leader_lost_ns <
            TIMEOUTS_BEFORE_EXPLAINING * node->settings.timeout_ns)
        return;
    char text[sizeof(struct status_report){0}.trouble] = "";
    status_tell_trouble(node, text, sizeof text);
    uint64_t trouble = checksum_of(text, strlen(text), 0);
    if (trouble != witness->trouble)
        node_note(node, "no leader, with %s alive: %s",
                  members_text(node->election.liveness.alive).text, text);
    witness->trouble = trouble;
}

static bool review_permissions(struct node *node)
{
    struct witness *witness = &node->witness;
    const struct replica *replica = &node->replica;
    int writer = replica->grant.writer;
    bool changed = writer != witness->writer;
    witness->writer = writer;

    FOR_MEMBERS (peer, replica->granted & ~witness->granted)
        node_note(node, "member %d lets this leader write its ring, in epoch %ju", peer,
                  (uintmax_t)replica_promise(replica));
    witness->granted = replica->granted;
    return changed;
}

static void review_progress(struct node *node)
{
    int leader = epoch_owner(node->steering.leader_epoch);
    if (leader != NO_MEMBER &&
        node->replica.log.tail.index >= node->election.liveness.beats[leader].commit_index)
        node->witness.caught_up_until_ns =
            node_now(node) + max_u64(node->settings.timeout_ns, LEAST_LAG_PATIENCE_NS);
}

void witness_review(struct node *node, bool tick)
{
    struct witness *witness = &node->witness;
    bool established = replica_established(&node->replica);
    bool stopping = node->steering.stop != STOP_NOT_ASKED;
    bool news = established != witness->established || stopping != witness->stopping;
    witness->established = established;
    witness->stopping = stopping;
    news |= review_permissions(node);
    news |= review_leader(node);
    if (!news && (!tick || node_now(node) - witness->shown_ns < SNAPSHOT_GAP_NS))
        return;

    if (witness->leader_epoch == 0)
        explain_no_leader(node);
    review_progress(node);
    witness->shown_ns = node_now(node);
    if (node->host.show != NULL)
        node->host.show(node->host.context, node);
}
