/* Feeding followers that have fallen off the leader's ring, from its segments. */
#include "consensus/private/rules.h"

bool feed_is_needed(const struct replica *replica, const struct follower *follower)
{
    const struct log *log = &replica->log;
    uint64_t next = follower->next.position;
    if (next >= log_stored(log).position)
        return false;
    /* A write from the ring's oldest part would be overtaken by appends, and so fail. */
    return next < replica_ring_start(replica) || log->tail.position - next > log->ring.size / 4 * 3;
}

/*
 * A buffer goes only to a follower that can take all of it at once, so none is held for long. One
 * that a trim has passed needs no room: if machines hold its full disk, only starting over makes
 * any.
 */
static bool is_hungry(const struct replica *replica, const struct follower *follower)
{
    return follower->feed == NULL && follower->posted == follower->completed &&
           feed_is_needed(replica, follower) && replica->now_ns >= follower->fetch_at_ns &&
           (follower->next.position < replica->log.first.position ||
            follower->next.position + replica->log.write_span <=
                follower->stored + follower->ring_bytes);
}

static int next_hungry(const struct replica *replica)
{
    int first = NO_MEMBER;
    FOR_MEMBERS (peer, replica->granted) {
        if (!is_hungry(replica, &replica->followers[peer]))
            continue;
        if (peer > replica->last_fed)
            return peer;
        if (first == NO_MEMBER)
            first = peer;
    }
    return first;
}

void feed_start(struct replica *replica)
{
    for (size_t i = 0; i < REPLICA_FEEDS; i++) {
        struct feed *feed = &replica->feeds[i];
        int peer = feed->state == FEED_FREE ? next_hungry(replica) : NO_MEMBER;
        if (peer == NO_MEMBER)
            continue;
        struct follower *follower = &replica->followers[peer];
        if (follower->next.position < replica->log.first.position) {
            role_drop_follower(replica, peer); /* its next grant moves it past the trim */
            continue;
        }
        feed->state = FEED_READING;
        feed->peer = replica->last_fed = peer;
        follower->feed = feed;
        replica->io.fetch(replica->io.context, i, follower->next,
                          log_stored(&replica->log).position);
    }
}

void replica_fetched(struct replica *replica, size_t feed_index, bool found, struct log_point end)
{
    struct feed *feed = &replica->feeds[feed_index];
    if (feed->peer == NO_MEMBER) {
        feed->state = FEED_FREE;
        return;
    }
    struct follower *follower = &replica->followers[feed->peer];
    feed->state = FEED_READY;
    feed->end = end;
    if (!found || end.position <= follower->next.position) {
        follower->fetch_at_ns = replica->now_ns + replica->heartbeat_ns;
        feed_release(follower);
    }
}
