/* The fast path: entries into the leader's ring, and one write per follower for each batch. */
#include "common/base/invariant.h"
#include "consensus/private/rules.h"

/* Entries leave this much of the ring free, so that a member with a full disk can still trim. */
#define INTERNAL_ROOM (4 * record_size(sizeof(uint64_t)))

/* A commit is told to followers at most this many times a heartbeat, to keep writes for entries. */
#define SLOTS_PER_HEARTBEAT 16

#define NUDGES_PER_LAP 8

static uint64_t internal_room(const struct log *log)
{
    return INTERNAL_ROOM + log->history.registries.latest_bytes;
}

/* Entries, commands and chunks are bulk. */
static bool has_room(const struct replica *replica, bool is_bulk, uint64_t size)
{
    const struct log *log = &replica->log;
    uint64_t spare = is_bulk ? internal_room(log) : 0;
    uint64_t settled = max_u64(log->commit.position, replica->epoch_start.position);
    uint64_t uncommitted = log->tail.position - settled;
    /* Running further ahead of the majority would gain nothing, and lap the slower followers. */
    return log->tail.position + size + spare <= log_window_end(log) &&
           uncommitted + size <= log->ring.size &&
           (!is_bulk ||
            (uncommitted <= log->ring.size / 4 && (log->commit.position >= replica->entries_from ||
                                                   MUTATED("entries-before-recovery-commits"))));
}

bool replica_has_room(const struct replica *replica, uint64_t entry_bytes)
{
    return has_room(replica, true, record_size(entry_bytes));
}

/* How far the log can grow before it overwrites the source of a write to that follower. */
static uint64_t overtaken_at(const struct replica *replica, const struct follower *follower)
{
    bool writes_from_ring = follower->match != follower->next.position && follower->feed == NULL;
    return writes_from_ring ? follower->match + replica->log.ring.size : UINT64_MAX;
}

uint64_t replica_clear_end(const struct replica *replica)
{
    const struct log *log = &replica->log;
    if (!replica_has_room(replica, 0))
        return 0;
    uint64_t end = min_u64(log_window_end(log) - internal_room(log),
                           log->commit.position + log->ring.size / 4);
    FOR_MEMBERS (peer, replica->granted)
        end = min_u64(end, overtaken_at(replica, &replica->followers[peer]));
    return end;
}

__attribute__((noinline)) static void drop_overtaken(struct replica *replica, int peer)
{
    NOTE(replica, "the link to member %d is a whole ring behind: giving up its grant", peer);
    role_drop_follower(replica, peer);
}

/* A write's source must not change under it, and a commit never waits for a slow minority. */
static void drop_overtaken_followers(struct replica *replica, uint64_t end)
{
    FOR_MEMBERS (peer, replica->granted) {
        if (end > overtaken_at(replica, &replica->followers[peer]))
            drop_overtaken(replica, peer);
    }
}

void replica_add(struct replica *replica, struct record *record, struct slice payload)
{
    struct log *log = &replica->log;
    record->epoch = replica_promise(replica);
    log_append(log, record, payload);
    replica->flush_at_ns = 0;
    if (replica->durable)
        log->sync_wanted = log->tail.position;
}

static bool make_room(struct replica *replica, bool is_bulk, uint64_t size)
{
    assert(replica->role == ROLE_LEADER);
    if (!has_room(replica, is_bulk, size))
        return false;
    if (!MUTATED("source-overwritten-in-flight"))
        drop_overtaken_followers(replica, replica->log.tail.position + size);
    return true;
}

HOT_LOOP bool replica_append(struct replica *replica, struct record *record, struct slice payload)
{
    if (!make_room(replica, record_has_entries(record), record_size(slice_length(payload))))
        return false;
    replica_add(replica, record, payload);
    return true;
}

bool replicate_make_room(struct replica *replica, uint64_t bytes)
{
    bool has = make_room(replica, true, bytes);
    replica->ring_was_full |= !has;
    return has;
}

struct batch {
    struct piece pieces[MAX_WRITE_PIECES];
    size_t count;
    struct log_point end;
};

/* Adds the log's bytes from `position` on, split where the follower's ring ends. */
static inline void add_bytes(struct batch *batch, const struct follower *follower,
                             uint64_t position, const uint8_t *bytes, uint64_t length)
{
    struct ring target = {NULL, follower->ring_bytes};
    while (length > 0) {
        uint64_t offset = ring_offset(&target, position);
        uint64_t part = min_u64(length, target.size - offset);
        batch->pieces[batch->count++] =
            (struct piece){bytes, GRANTED_RING_OFFSET + offset, (uint32_t)part};
        position += part;
        bytes += part;
        length -= part;
    }
}

/* Takes all that is waiting and fits, and never waits for more. */
static void add_records(const struct replica *replica, const struct follower *follower,
                        struct batch *batch)
{
    const struct log *log = &replica->log;
    uint64_t from = follower->next.position;
    if (follower->feed != NULL) {
        if (follower->feed->state == FEED_READY) {
            batch->end = follower->feed->end;
            add_bytes(batch, follower, from, follower->feed->bytes, batch->end.position - from);
        }
        return;
    }
    if (from == log->tail.position ||
        (from < log_stored(log).position && feed_is_needed(replica, follower)))
        return;
    uint64_t limit =
        min_u64(follower->stored + follower->ring_bytes, follower->match + log->write_span);
    batch->end = log_walk(log, follower->next, limit);
    struct slice source = ring_slice(&log->ring, from, batch->end.position - from);
    add_bytes(batch, follower, from, source.part[0], source.length[0]);
    if (source.length[1] > 0)
        add_bytes(batch, follower, from + source.length[0], source.part[1], source.length[1]);
}

static uint64_t slot_news_ns(const struct replica *replica, const struct follower *follower)
{
    return follower->slot_at_ns + replica->heartbeat_ns / SLOTS_PER_HEARTBEAT;
}

/* The slot is also written when nothing has changed: that is how a lost grant comes to light. */
static uint64_t slot_due_ns(const struct replica *replica, const struct follower *follower)
{
    return follower->slot_commit < replica->log.commit.position
               ? slot_news_ns(replica, follower)
               : follower->slot_at_ns + replica->timeout_ns;
}

/* A write of its own, since an adapter is quickest with a lone request, and an entry should be
 * that. */
static bool post_slot(struct replica *replica, int peer, uint64_t token)
{
    struct follower *follower = &replica->followers[peer];
    struct commit_slot slot = {0, replica_promise(replica), replica->log.commit};
    slot.checksum = commit_slot_checksum(&slot);
    struct piece piece = {&slot, 0, sizeof slot};
    follower->slot_at_ns = replica->now_ns;
    if (!replica->io.write(replica->io.context, peer, &piece, 1, token))
        return false;
    follower->slot_commit = replica->log.commit.position;
    return true;
}

/* Any write confirms a round of reads. Without records to send, the slot does. */
static void post_batch(struct replica *replica, int peer)
{
    struct follower *follower = &replica->followers[peer];
    if (follower->posted - follower->completed >= MAX_WRITES_IN_FLIGHT)
        return;
    struct batch batch;
    batch.count = 0;
    batch.end = follower->next;
    add_records(replica, follower, &batch);
    uint64_t token = follower->posted + 1;
    if (batch.count > 0
            ? !replica->io.write(replica->io.context, peer, batch.pieces, batch.count, token)
            : follower->posted_round >= replica->round || !post_slot(replica, peer, token))
        return;

    follower->posted = token;
    follower->posted_round = replica->round;
    follower->next = batch.end;
    follower->flights[token % MAX_WRITES_IN_FLIGHT] =
        (struct flight){batch.end.position, replica->round, replica->now_ns};
    if (follower->feed != NULL && follower->feed->state == FEED_READY)
        follower->feed->state = FEED_WRITING;
}

static uint64_t sync_goal(const struct replica *replica, const struct follower *follower)
{
    return follower->ring_counts ? min_u64(replica->log.sync_wanted, follower->match)
                                 : follower->match;
}

static bool needs_room(const struct follower *follower)
{
    return follower->match >=
           max_u64(follower->nudged, follower->stored) + follower->ring_bytes / NUDGES_PER_LAP;
}

/*
 * Wakes a follower only when a sync or room in its ring is awaited, or a reader there awaits a
 * commit. False if that is still to do.
 */
static bool nudge_if_needed(struct replica *replica, int peer)
{
    struct follower *follower = &replica->followers[peer];
    uint64_t sync_to = sync_goal(replica, follower);
    bool for_sync = sync_to > follower->synced && follower->asked_to_sync <= follower->synced;
    bool for_reader = follower->awaited != 0 &&
                      follower->awaited <= min_u64(replica->log.commit.position, follower->match);
    if (!for_sync && !for_reader && !needs_room(follower))
        return true;
    struct nudge nudge = {message_head(MESSAGE_NUDGE, replica_promise(replica)), sync_to,
                          replica->log.commit};
    if (!replica_send(replica, peer, &nudge, sizeof nudge))
        return false;
    follower->nudged = follower->match;
    follower->asked_to_sync = sync_to;
    follower->awaited = for_reader ? 0 : follower->awaited;
    return true;
}

static void flush_followers(struct replica *replica)
{
    bool lagging = false;
    uint64_t next_ns = UINT64_MAX;
    uint64_t news_ns = UINT64_MAX;
    FOR_MEMBERS (peer, replica->granted) {
        const struct follower *follower = &replica->followers[peer];
        if (follower->next.position != replica->log.tail.position ||
            follower->posted_round < replica->round)
            post_batch(replica, peer);
        /* A slot that is posted now makes this early, which costs only one more look. */
        uint64_t due_ns = slot_due_ns(replica, follower);
        if (replica->now_ns >= due_ns)
            post_slot(replica, peer, 0);
        bool is_served = nudge_if_needed(replica, peer) && follower->posted_round == replica->round;
        next_ns = min_u64(next_ns, is_served ? due_ns : 0);
        news_ns = min_u64(news_ns, follower->awaited != 0 ? 0 : slot_news_ns(replica, follower));
        lagging |= follower->next.position < replica->log.tail.position;
    }
    replica->flush_at_ns = lagging ? 0 : next_ns;
    replica->news_at_ns = news_ns;
    if (lagging)
        feed_start(replica);
    if (replica_voters(replica) == member_bit(replica->self))
        commit_advance(replica);
}

void replica_flush(struct replica *replica)
{
    if (replica->role == ROLE_LEADER && replica->now_ns >= replica->flush_at_ns)
        flush_followers(replica);
}

uint64_t replica_flush_due_ns(const struct replica *replica)
{
    uint64_t due_ns = UINT64_MAX;
    FOR_MEMBERS (peer, replica->granted)
        due_ns = min_u64(due_ns, slot_due_ns(replica, &replica->followers[peer]));
    return due_ns;
}

void replica_written(struct replica *replica, int peer, uint64_t token)
{
    struct follower *follower = &replica->followers[peer];
    if (token <= follower->completed)
        return;
    assert(follower->state == FOLLOWER_GRANTED && token <= follower->posted);
    const struct flight *flight = &follower->flights[token % MAX_WRITES_IN_FLIGHT];
    follower->completed = token;
    follower->match = flight->end;
    follower->confirmed_round = flight->round;
    const struct feed *feed = follower->feed;
    if (feed != NULL && feed->state == FEED_WRITING && follower->match >= feed->end.position) {
        feed_release(follower);
        replica->fed++;
    }
    bool is_owed_a_nudge = sync_goal(replica, follower) > follower->synced || needs_room(follower);
    replica->flush_at_ns = is_owed_a_nudge ? 0 : min_u64(replica->flush_at_ns, replica->news_at_ns);
    if (follower->match > replica->log.commit.position && follower->ring_counts)
        commit_count(replica);
}
