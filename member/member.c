/* One step of a member: requests in, writes out, the fabric's events, chores, and answers. */
#include "member/state.h"

#define EVENTS_PER_STEP 256

/* How often to look at things that raise no event: a follower's ring, and a full link. */
#define GLANCE_NS (200 * MICROSECOND)

void node_fail(struct member *node, const char *what, const char *why)
{
    if (node->life != MEMBER_RUNNING)
        return;
    error_set(&node->failure, "%s: %s", what, why);
    node->life = MEMBER_FAILED;
}

static void lose_peer(struct member *node, int peer)
{
    node->meter.counts.peers[peer].suspicions += has_member(node->steering.was_alive, peer);
    liveness_lose(&node->election.liveness, peer);
    node->steering.was_alive = without_member(node->steering.was_alive, peer);
    replica_peer_lost(&node->replica, peer);
    tunnel_close(node, peer);
    verify_peer_lost(node, peer);
    node->linked = without_member(node->linked, peer);
    node->stirred = true;
}

/* The crash mark, a broken link and the closed connection can each be the first sign of one. */
static bool note_clean_stop(struct member *node, int peer)
{
    const struct beat *beat = &node->election.liveness.beats[peer];
    /* With no counter, the flags are those of the peer's previous life. */
    if (!has_member(node->linked, peer) || beat->counter == 0 || (beat->flags & BEAT_LEAVING) == 0)
        return false;
    node_note(node, "member %d has stopped, as it announced: it counts as dead", peer);
    return true;
}

void member_link_lost(struct member *node, int peer)
{
    if (has_member(node->linked, peer) && !note_clean_stop(node, peer))
        node_note(node, "the connection to member %d closed: it counts as dead", peer);
    lose_peer(node, peer);
    node->fabric->ops->disconnect(node->fabric, peer);
}

void node_end_link(struct member *node, int peer)
{
    lose_peer(node, peer);
    node->host.drop_link(node->host.context, peer);
}

void node_drop_link(struct member *node, int peer, const char *why)
{
    /* A link that never comes up is tried every second, and must not flood the log. */
    uint32_t drops = ++node->drops[peer];
    if (drops == 1)
        node_note(node, "dropping the link to member %d: %s", peer, why);
    else if ((drops & (drops - 1)) == 0 || drops % 1024 == 0)
        node_note(node, "dropping the link to member %d, %u times in a row: %s", peer, drops, why);
    node_end_link(node, peer);
}

static void take_broken_link(struct member *node, int peer, const char *why)
{
    if (note_clean_stop(node, peer)) {
        node_end_link(node, peer);
        return;
    }
    node->meter.counts.peers[peer].link_failures++;
    node_drop_link(node, peer, why);
}

static void gain_peer(struct member *node, int peer)
{
    if (!has_member(node->members.shown.members, peer)) {
        node_end_link(node, peer);
        return;
    }
    if (!tunnel_open(node, peer)) {
        node_drop_link(node, peer, "out of memory");
        return;
    }
    node->linked |= member_bit(peer);
    node->drops[peer] = 0;
    node->members.told[peer] = 0;
    node->meter.counts.peers[peer].links++;
    replica_show_sighting(&node->replica, peer);
    node->fabric->ops->read_beat(node->fabric, peer);
}

void node_notice_retraction(struct member *node)
{
    if (node->retractions == node->replica.log.retractions)
        return;
    node->retractions = node->replica.log.retractions;
    reads_reset(node);
    disk_reset(node);
}

static void receive_for_log(struct member *node, int peer, uint32_t kind, const void *bytes,
                            size_t length)
{
    /* Whom this member stands by may have changed with the beat just before. */
    beats_show(node, false);
    switch (kind) {
    case MESSAGE_REPAIR_REQUEST:
        repair_receive_request(node, peer, bytes, length);
        break;
    case MESSAGE_REPAIR_REPLY:
        repair_receive_reply(node, peer, bytes, length);
        break;
    case MESSAGE_PRODUCERS_REQUEST:
    case MESSAGE_PRODUCERS_REPLY:
        producer_sync_receive(node, peer, bytes, length);
        break;
    case MESSAGE_VERIFY_REQUEST:
    case MESSAGE_VERIFY_REPLY:
        verify_receive(node, peer, bytes, length);
        break;
    case MESSAGE_RECOVER:
        recovery_receive(node, peer, bytes, length);
        break;
    case MESSAGE_CONFIGURATION:
        members_receive(node, bytes, length);
        break;
    default:
        replica_receive(&node->replica, peer, bytes, length);
        node_notice_retraction(node);
        /* At once, so that no vote is counted from one whose index has gone to another. */
        members_tend(node);
        break;
    }
}

/* Gives true for the messages that carry clients' work, which need no chores. */
static bool receive(struct member *node, int peer, const void *bytes, size_t length)
{
    struct message_head head;
    if (!message_take(&head, sizeof head, bytes, length))
        return false;
    switch (head.kind) {
    case MESSAGE_TUNNEL_REQUESTS:
        tunnel_receive_requests(node, peer, bytes, length);
        return true;
    case MESSAGE_TUNNEL_REPLIES:
        tunnel_receive_replies(node, peer, bytes, length);
        return true;
    case MESSAGE_BEAT:
        beats_receive(node, peer, bytes, length);
        return false;
    default:
        if (node->steering.stop != STOP_SEALING)
            receive_for_log(node, peer, head.kind, bytes, length);
        return false;
    }
}

static enum member_activity take_event(struct member *node, const struct fabric_event *event)
{
    int peer = event->peer;
    /* After a crash mark or a dropped link, whatever is still queued from that peer is stale. */
    if (!has_member(node->linked, peer) && event->kind != FABRIC_LINK_UP &&
        event->kind != FABRIC_LINK_DOWN)
        return MEMBER_TENDED;
    switch (event->kind) {
    case FABRIC_WRITTEN:
        replica_written(&node->replica, peer, event->token);
        node->stirred |= node->steering.successor != NO_MEMBER;
        return MEMBER_SERVING;
    case FABRIC_MESSAGE:
        if (receive(node, peer, event->data, event->length))
            return MEMBER_SERVING;
        break;
    case FABRIC_BEAT:
        beats_take(node, peer, event->data, event->length);
        break;
    case FABRIC_WRITE_FAILED:
        node_note(node, "a write to member %d failed: %s", peer, event->why);
        node->meter.counts.peers[peer].failed_writes++;
        replica_write_failed(&node->replica, peer);
        break;
    case FABRIC_CRASHED:
        /* Closing the link is slow, and can wait until its TCP session ends. */
        if (!note_clean_stop(node, peer))
            node_note(node, "member %d has left its crash mark: it counts as dead", peer);
        lose_peer(node, peer);
        break;
    case FABRIC_LINK_UP:
        gain_peer(node, peer);
        break;
    case FABRIC_LINK_DOWN:
        take_broken_link(node, peer, event->why);
        break;
    }
    node->stirred = true;
    return MEMBER_TENDED;
}

static enum member_activity busier(enum member_activity a, enum member_activity b)
{
    return a > b ? a : b;
}

static enum member_activity take_events(struct member *node)
{
    enum member_activity activity = MEMBER_IDLE;
    struct fabric_event event;
    for (int i = 0; i < EVENTS_PER_STEP && node->fabric->ops->next(node->fabric, &event); i++)
        activity = busier(activity, take_event(node, &event));
    return activity;
}

static bool is_watching_ring(const struct member *node)
{
    return node_now(node) < node->reader.watch_until_ns && node->replica.grant.writer != NO_MEMBER;
}

static bool do_chores(struct member *node)
{
    bool tick = liveness_tick(&node->election.liveness, node_now(node));
    if (!tick && !node->stirred)
        return is_watching_ring(node) && replica_follow(&node->replica);
    node->stirred = false;
    if (tick) {
        observer_tick(node);
        FOR_MEMBERS (peer, node->linked)
            node->fabric->ops->read_beat(node->fabric, peer);
    }
    replica_follow(&node->replica);
    steer(node, tick);
    observer_review(node, tick);
    return true;
}

enum member_activity member_step(struct member *node, uint64_t now_ns)
{
    if (node->life != MEMBER_RUNNING)
        return MEMBER_IDLE;
    meter_step(&node->meter, &node->replica, now_ns);
    node->replica.now_ns = now_ns;
    bool served = sessions_take(node);
    served |= tunnels_take(node);
    if (node->replica.role == ROLE_LEADER)
        replica_flush(&node->replica);

    enum member_activity activity = take_events(node);
    if (do_chores(node))
        activity = busier(activity, MEMBER_TENDED);
    served |= tunnels_pump(node);
    served |= sessions_answer(node);

    if (node->life != MEMBER_RUNNING)
        return MEMBER_TENDED;
    if (node->reader.wanted)
        reads_schedule(node);
    disk_schedule(node);
    return served ? MEMBER_SERVING : activity;
}

uint64_t member_rest(struct member *node)
{
    bool calm = sessions_rest(node);
    if (!node->fabric->ops->rest(node->fabric) || !calm || node->stirred)
        return 0;
    uint64_t due_ns =
        min_u64(node->election.liveness.next_tick_ns, replica_flush_due_ns(&node->replica));
    if (is_watching_ring(node) || node->congested)
        due_ns = min_u64(due_ns, node_now(node) + GLANCE_NS);
    return due_ns;
}

void member_wake(struct member *node)
{
    node->fabric->ops->wake(node->fabric);
    sessions_wake(node);
}

struct identity member_identity(const struct member *node)
{
    return replica_identity(&node->replica);
}

enum member_life member_life(const struct member *node)
{
    return node->life;
}

const char *member_failure(const struct member *node)
{
    return node->failure.text;
}
