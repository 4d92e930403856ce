/* Decides what the disk thread does next, and takes in what it has done. */
#include <stdlib.h>

#include "common/base/invariant.h"
#include "member/state.h"

/* Room for 65,536 elections, topped up at half. */
#define CEILING_GAP ((uint64_t)1 << 20)

/* With nobody waiting for a sync, one is made after this many timeouts. */
#define TIMEOUTS_PER_SYNC 4

/* The table of producers is saved once in this much log, or once a ring if that is smaller. */
#define PRODUCERS_GAP (16 * MIB)

_Static_assert(MEMBER_FEED_BUFFERS == REPLICA_FEEDS, "one job for each feed");

uint64_t disk_ceiling_for(uint64_t ceiling, uint64_t promise)
{
    /* The low bits name no member, so a promise taken from the ceiling is nobody's epoch. */
    return ceiling >= promise + CEILING_GAP / 2 ? ceiling
                                                : (promise + CEILING_GAP) | EPOCH_OWNER_MASK;
}

void job_submit(struct member *node, struct disk_job *job, enum job_kind kind,
                void (*done)(struct member *node, struct disk_job *job))
{
    assert(!job->busy && node->disk.outstanding < MEMBER_MAX_JOBS);
    job->kind = kind;
    job->store = node->disk.store;
    job->done = done;
    job->busy = true;
    node->disk.outstanding++;
    node->host.submit(node->host.context, job);
}

void member_job_done(struct member *node, struct disk_job *job)
{
    job->busy = false;
    node->disk.outstanding--;
    node->disk.stuck_ns = 0;
    node->stirred = true;
    /* After a failed sync the page cache cannot be believed. Only a restart finds the truth. */
    if (job->result == STORE_FAILED)
        node_fail(node, "the disk failed", job->error.text);
    if (node->life == MEMBER_RUNNING)
        job->done(node, job);
}

struct claims disk_claims_in(const struct store_state *state)
{
    return (struct claims){state->standing, state->doubts != 0, state->cluster_id, state->runs};
}

/* The state must say that the ring matters, from before it does until after it has ceased to. */
static void review_ring(struct member *node)
{
    struct disk *disk = &node->disk;
    node->replica.can_save_ring = disk->has_reserve && disk->saved.ring_only &&
                                  disk->knows_headroom &&
                                  (!disk->state_job.busy || disk->state_job.state.ring_only);
}

void disk_take_state(struct member *node, const struct store_state *state)
{
    struct claims claims = disk_claims_in(state);
    node->disk.saved = *state;
    node->replica.ceiling = state->ceiling;
    replica_saved(&node->replica, &claims);
    review_ring(node);
    node->replica.saved_configuration = state->configuration.version;
    if (configuration_is_newer(&state->configuration, &node_membership(node)->settled) &&
        state->configuration.version != 0)
        replica_learn_members(&node->replica, &state->configuration, state->cluster_id);
}

static void state_saved(struct member *node, struct disk_job *job)
{
    static const char *const names[] = {[STANDING_BLANK] = "blank",
                                        [STANDING_RECOVERING] = "recovering",
                                        [STANDING_SOUND] = "sound",
                                        [STANDING_FORKED] = "forked"};
    if (job->result != STORE_OK) {
        node_fail(node, "cannot save this member's state", job->error.text);
        return;
    }
    if (job->state.standing != node->disk.saved.standing)
        node_note(node, "this member is now %s", names[job->state.standing]);
    disk_take_state(node, &job->state);
}

uint64_t disk_reserve_bytes(const struct member *node)
{
    return node->settings.durable ? 0 : node->replica.log.ring.size;
}

void disk_take_reserve(struct member *node, bool held)
{
    struct disk *disk = &node->disk;
    if (node->settings.durable)
        return;
    if (held && disk->reserve_at_ns != 0)
        node_note(node, "the disk has room again to save the ring at a stop");
    if (!held && (disk->has_reserve || disk->reserve_at_ns == 0))
        node_note(node, "the disk has no room to save the ring at a stop, so only what this "
                        "member has synced counts: free some space, or trim the log");
    disk->has_reserve = held;
    disk->wanted.ring_only |= held;
    disk->reserve_at_ns = node_now(node) + steer_patience_ns(node) / 2;
    review_ring(node);
}

static void reserve_done(struct member *node, struct disk_job *job)
{
    disk_take_reserve(node, job->result == STORE_OK);
}

/* Elections make the history grow. So the ring is saved now, while the history still fits. */
static void take_headroom(struct member *node, bool held)
{
    node->disk.knows_headroom = true;
    if (!held && node->disk.has_reserve)
        disk_take_reserve(node, false);
    review_ring(node);
}

void disk_reset(struct member *node)
{
    struct disk *disk = &node->disk;
    disk->retain_from = (struct log_point){0};
    disk->asked_until_ns = 0;
    if (disk->producers_from.position > node->replica.log.commit.position)
        disk->producers_from = node->replica.log.first;
}

static void note_fullness(struct member *node, const struct disk_job *job)
{
    bool full = job->result == STORE_FULL;
    if (full && !node->disk.full)
        node_note(node, "the disk is full (%s): free some space, or trim the log", job->error.text);
    if (!full && node->disk.full)
        node_note(node, "the disk has room again");
    node->disk.full = full;
}

static void aside_done(struct member *node, struct disk_job *job)
{
    struct log *log = &node->replica.log;
    note_fullness(node, job);
    /* A trim may have taken the point that the saved table is tied to. */
    node->disk.producers_owed |= job->aside.first.position > node->disk.producers_from.position;
    log_begin_at(log, job->aside.first);
    if (job->result == STORE_OK)
        log_disk_set_aside(log);
}

static void copy_done(struct member *node, struct disk_job *job)
{
    struct disk *disk = &node->disk;
    struct log *log = &node->replica.log;
    const struct copy_order *copy = &job->copy;
    note_fullness(node, job);
    if (job->result != STORE_OK && job->result != STORE_FULL)
        node_fail(node, "cannot write the log", job->error.text);

    if (job->result == STORE_OK && copy->syncs > 0)
        meter_sync_ended(&node->meter, disk->synced_ns);
    if (copy->history != NULL && (copy->history_saved || !copy->restart))
        take_headroom(node, copy->has_headroom);
    if (copy->history_saved)
        disk->saved_history = disk->copy_history;
    if (copy->producers_saved)
        disk->producers_from = copy->producers_at;
    disk->producers_owed |= copy->producers != NULL && !copy->producers_saved;
    bool is_void = log_copy_is_void(log);
    log->copying = false;
    if (job->result == STORE_OK && !is_void) {
        if (copy->syncs > 0)
            disk->marked = copy->syncs > 1 ? copy->end.position : log->synced;
        log_disk_advanced(log, copy->end, copy->syncs > 0);
        disk->retain_from = copy->retain_from;
        disk->sealed = copy->syncs > 1;
    } else if (copy->producers_saved && !log->keep.base_owed &&
               copy->producers_at.position > log_stored(log).position) {
        /* No cut reaches a commit, and the next copy must not drop what the table is tied to. */
        log_disk_advanced(log, copy->producers_at, true);
    }
    log_begin_at(log, copy->first);
}

static unsigned syncs_due(const struct member *node)
{
    const struct disk *disk = &node->disk;
    const struct log *log = &node->replica.log;
    uint64_t tail = log->tail.position;
    if (disk->sealing)
        return disk->sealed ? 0 : 2;
    if (log->synced < tail && (!node->replica.can_save_ring ||
                               (log->synced < log->sync_wanted && log->sync_wanted <= tail)))
        return 1;
    /* Until a new epoch is on disk, a recovery could bring back what that epoch has replaced. */
    if (log->history.count > 0 &&
        log->synced <= log->history.spans[log->history.count - 1].start.position)
        return log->synced < tail;
    /* An idle log gets one more, which moves the mark over its last batch. */
    return disk->marked < tail &&
           node_now(node) - disk->synced_ns >= TIMEOUTS_PER_SYNC * node->settings.timeout_ns;
}

/* Copies are batched, since waking the disk thread costs more than many commits. */
static bool copy_is_due(const struct member *node)
{
    const struct disk *disk = &node->disk;
    const struct log *log = &node->replica.log;
    uint64_t waiting = log->tail.position - log_stored(log).position;
    bool rested = node_now(node) - disk->copied_ns >= node->settings.heartbeat_ns;
    if (disk->copy_job.busy || log->history.cluster_id == 0 || disk->sealed || disk->aside_job.busy)
        return false;
    if (disk->full && (!disk->sealing || disk->copy_job.copy.uses_reserve))
        return node_now(node) - disk->copied_ns >= node->settings.timeout_ns;
    return log->keep.base_owed || log->keep.aside.label != 0 || waiting >= log->ring.size / 16 ||
           (waiting > 0 && rested) || syncs_due(node) > 0 ||
           (disk->producers_owed &&
            node_now(node) - disk->copied_ns >= node->settings.timeout_ns) ||
           (rested && log_oldest_index(log) != disk->saved_history.oldest_index) ||
           (rested && disk->trim_held && backup_hold(node) >= log_oldest_index(log));
}

void disk_ask_trim(struct member *node, uint64_t oldest_index)
{
    if (oldest_index > node->replica.log.commit.index + 1 ||
        oldest_index < disk_oldest_wanted(node))
        return;
    node->disk.asked_oldest_index = oldest_index;
    node->disk.asked_until_ns = node_now(node) + steer_patience_ns(node);
}

uint64_t disk_oldest_wanted(const struct member *node)
{
    uint64_t asked = node_now(node) < node->disk.asked_until_ns ? node->disk.asked_oldest_index : 0;
    return max_u64(asked, log_oldest_index(&node->replica.log));
}

static uint64_t trim_index(const struct member *node)
{
    const struct liveness *view = &node->election.liveness;
    const struct log *log = &node->replica.log;
    if (log->keep.base_owed)
        return log->keep.void_commit_index;
    uint64_t index = log_oldest_index(log);
    FOR_MEMBERS (member, node->disk.full ? view->alive : 0) {
        /* In another era, or on another side of a fork, its indexes name other entries. */
        if (view->beats[member].era == view->beats[view->self].era &&
            view->beats[member].standing != STANDING_FORKED &&
            node->replica.standing != STANDING_FORKED)
            index = max_u64(index, view->beats[member].oldest_index);
    }
    /* Uncommitted records that take no index may follow the last committed entry. */
    return min_u64(index, log->commit.index + (log->commit.position >= log_stored(log).position));
}

/* A full disk saves its commit too: after a reboot nothing can commit, yet a trim must work. */
static bool history_is_due(const struct disk *disk)
{
    const struct history_stamp *now = &disk->copy_history;
    const struct history_stamp *saved = &disk->saved_history;
    return now->changes != saved->changes || now->oldest_index != saved->oldest_index ||
           (now->commit != saved->commit && (disk->full || disk->sealing));
}

/* The table is of use only while the point that it is tied to is on disk: synced, and not trimmed.
 */
static void add_producers_if_due(struct member *node, struct copy_order *copy)
{
    struct disk *disk = &node->disk;
    struct log *log = &node->replica.log;
    if (copy->restart)
        disk->producers_from = copy->from;
    struct log_point from = disk->producers_from;
    /* Records that take no index may follow that point, and be trimmed with it. */
    bool trimmed = copy->trim_index > max_u64(from.index, log->first.index + 1);
    bool far = log->commit.position >= from.position + min_u64(log->ring.size, PRODUCERS_GAP);
    bool due = disk->producers_owed || (trimmed && log->commit.position > from.position) ||
               (far && copy->syncs > 0 && !disk->full);
    /* Saving a partial table would move it past the point of the one that is on its way. */
    if (!due || (log->producers.origin.partial && node->producer_sync.fetching))
        return;
    copy->producers = producers_encode(&log->producers, log->commit, &copy->producers_length);
    if (copy->producers == NULL)
        return;
    disk->producers_owed = false;
    copy->syncs += copy->syncs == 0;
    copy->producers_at = log->commit;
    copy->trim_last = trimmed;
}

static void submit_copy(struct member *node)
{
    struct disk *disk = &node->disk;
    struct log *log = &node->replica.log;
    struct log_point from = log_stored(log);
    struct copy_order *copy = &disk->copy_job.copy;
    free(copy->history);
    free(copy->producers);
    *copy = (struct copy_order){
        .restart = log->keep.base_owed != 0,
        .from = from,
        .trim_index = trim_index(node),
        .records = ring_slice(&log->ring, from.position, log->tail.position - from.position),
        .end = log->tail,
        .commit = log->commit,
        .syncs = syncs_due(node),
        .retain_bytes = node->settings.retain_bytes,
        .was_full = disk->full,
        .uses_reserve = disk->sealing,
        .reserve_is_free = !disk->has_reserve && !disk->reserve_job.busy,
        .wants_headroom = !node->settings.durable,
    };
    uint64_t hold = copy->restart ? UINT64_MAX : backup_hold(node);
    disk->trim_held = hold < copy->trim_index;
    copy->trim_index = min_u64(copy->trim_index, hold);
    if (copy->restart && copy->syncs == 0)
        copy->syncs = 1;
    add_producers_if_due(node, copy);
    disk->copy_history =
        (struct history_stamp){log->history.changes, log_oldest_index(log), log->commit.position};
    if (copy->restart || history_is_due(disk)) {
        copy->history = history_encode(&log->history, log->commit, &copy->history_length);
        disk->history_length = copy->history_length;
        log_save_keep(log); /* its commit overrules the history's, so it must not be older */
    }

    disk->marked = min_u64(disk->marked, log->synced); /* a cut lowers the mark */
    log->copying = true;
    log->copying_cuts = log->cuts;
    disk->copied_ns = node_now(node);
    if (copy->syncs > 0)
        disk->synced_ns = node_now(node);
    job_submit(node, &disk->copy_job, JOB_COPY, copy_done);
}

static void submit_aside(struct member *node)
{
    const struct log *log = &node->replica.log;
    /* The segments still reach beyond the log's stored part, and no trim may touch that end. */
    uint64_t limit = log->keep.base_owed ? 0 : min_u64(log_stored(log).index, backup_hold(node));
    node->disk.copied_ns = node_now(node);
    node->disk.copy_job.copy.uses_reserve = node->disk.sealing;
    node->disk.aside_job.aside = (struct aside_order){
        .what = log->keep.aside, .trim_index = min_u64(trim_index(node), limit)};
    job_submit(node, &node->disk.aside_job, JOB_SET_ASIDE, aside_done);
}

void disk_schedule_state(struct member *node)
{
    struct disk *disk = &node->disk;
    const struct claims *claims = &node->replica.claims;
    disk->wanted.standing = claims->standing;
    disk->wanted.cluster_id = claims->cluster_id;
    disk->wanted.doubts = claims->in_doubt ? DOUBT_KEPT : 0;
    disk->wanted.runs = claims->runs;
    /* Lists with the same generation and version have the same seats. */
    if (disk->state_job.busy ||
        memcmp(&disk->wanted, &disk->saved, offsetof(struct store_state, configuration.seats)) == 0)
        return;
    disk->state_job.state = disk->wanted;
    replica_saving(&node->replica);
    job_submit(node, &disk->state_job, JOB_STATE, state_saved);
}

void disk_schedule_reserve(struct member *node)
{
    struct disk *disk = &node->disk;
    if (node->settings.durable || disk->has_reserve || disk->full || disk->reserve_job.busy ||
        node_now(node) < disk->reserve_at_ns)
        return;
    disk->reserve_job.reserve =
        (struct reserve_order){disk_reserve_bytes(node), disk->history_length};
    job_submit(node, &disk->reserve_job, JOB_RESERVE, reserve_done);
}

void disk_schedule(struct member *node)
{
    if (!copy_is_due(node))
        return;
    if (node->replica.log.keep.aside.label != 0)
        submit_aside(node);
    else
        submit_copy(node);
}

static void fetch_done(struct member *node, struct disk_job *job)
{
    size_t feed = (size_t)(job - node->disk.feed_jobs);
    /* If the follower was dropped meanwhile, the place may not be in our log any more. */
    if (job->result == STORE_DAMAGED && node->replica.feeds[feed].peer != NO_MEMBER)
        repair_damage_at(node, job->read.from);
    replica_fetched(&node->replica, feed, job->result == STORE_OK, job->read.end);
}

void disk_fetch(void *context, size_t feed, struct log_point from, uint64_t limit)
{
    struct member *node = context;
    struct disk_job *job = &node->disk.feed_jobs[feed];
    job->read = (struct read_order){
        .from = from,
        .limit = limit,
        .buffer = node->replica.feeds[feed].bytes,
        .capacity = node->replica.log.write_span,
    };
    job_submit(node, job, JOB_READ, fetch_done);
}
