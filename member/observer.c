#include "member/state.h"
#include "member/statistics.h"

/* Under load a healthy follower trails now and then. It is behind once that has lasted. */
#define LEAST_LAG_PATIENCE_NS SECOND

/* Most elections are over before it would help to say why there is no leader. */
#define TIMEOUTS_BEFORE_EXPLAINING 2

static double milliseconds(uint64_t ns)
{
    return (double)ns / MILLISECOND;
}

void observer_tick(struct member *node)
{
    struct observer *observer = &node->observer;
    uint64_t gap_ns = node_now(node) - observer->ticked_ns;
    if (observer->ticked_ns == 0) {
        observer->leader_lost_ns = node_now(node);
    } else if (gap_ns > node->settings.timeout_ns) {
        node->meter.counts.pauses++;
        observer->paused_until_ns = node_now(node) + node->settings.timeout_ns;
        node_note(node,
                  "this member stood still for %.0f ms, longer than the timeout: it was stopped, "
                  "or had no processor",
                  milliseconds(gap_ns));
    }
    observer->ticked_ns = node_now(node);
}

static bool review_leader(struct member *node)
{
    struct observer *observer = &node->observer;
    uint64_t epoch = node->steering.leader_epoch;
    if (epoch == observer->leader_epoch)
        return false;
    bool had_one = observer->leader_epoch != 0;
    if (had_one)
        observer->leader_lost_ns = node_now(node);
    observer->leader_epoch = epoch;
    observer->trouble = 0;
    if (epoch == 0)
        return true;
    node->meter.counts.leader_changes += epoch != observer->latest_epoch;
    observer->latest_epoch = epoch;
    if (had_one)
        node_note(node, "the leader is member %d, in epoch %ju", epoch_owner(epoch),
                  (uintmax_t)epoch);
    else
        node_note(node, "the leader is member %d, in epoch %ju, after %.1f ms without one",
                  epoch_owner(epoch), (uintmax_t)epoch,
                  milliseconds(node_now(node) - observer->leader_lost_ns));
    return true;
}

static void explain_no_leader(struct member *node)
{
    struct observer *observer = &node->observer;
    if (node->steering.stop != STOP_NOT_ASKED ||
        node_now(node) - observer->leader_lost_ns <
            TIMEOUTS_BEFORE_EXPLAINING * node->settings.timeout_ns)
        return;
    char text[sizeof(struct status_report){0}.trouble] = "";
    status_tell_trouble(node, text, sizeof text);
    uint64_t trouble = checksum_of(text, strlen(text), 0);
    if (trouble != observer->trouble)
        node_note(node, "no leader, with %s alive: %s",
                  members_text(node->election.liveness.alive).text, text);
    observer->trouble = trouble;
}

static bool review_permissions(struct member *node)
{
    struct observer *observer = &node->observer;
    const struct replica *replica = &node->replica;
    int writer = replica->grant.writer;
    bool changed = writer != observer->writer;
    observer->writer = writer;

    FOR_MEMBERS (peer, replica->granted & ~observer->granted)
        node_note(node, "member %d lets this leader write its ring, in epoch %ju", peer,
                  (uintmax_t)replica_promise(replica));
    observer->granted = replica->granted;
    return changed;
}

static void review_progress(struct member *node)
{
    int leader = epoch_owner(node->steering.leader_epoch);
    if (leader != NO_MEMBER &&
        node->replica.log.tail.index >= node->election.liveness.beats[leader].commit_index)
        node->observer.caught_up_until_ns =
            node_now(node) + max_u64(node->settings.timeout_ns, LEAST_LAG_PATIENCE_NS);
}

void observer_review(struct member *node, bool tick)
{
    struct observer *observer = &node->observer;
    bool established = replica_established(&node->replica);
    bool stopping = node->steering.stop != STOP_NOT_ASKED;
    bool news = established != observer->established || stopping != observer->stopping;
    observer->established = established;
    observer->stopping = stopping;
    news |= review_permissions(node);
    news |= review_leader(node);
    if (!news && (!tick || node_now(node) - observer->shown_ns < STATISTICS_GAP_NS))
        return;

    if (observer->leader_epoch == 0)
        explain_no_leader(node);
    review_progress(node);
    observer->shown_ns = node_now(node);
    if (node->host.show != NULL)
        node->host.show(node->host.context, node);
}
