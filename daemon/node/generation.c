#include "daemon/node/state.h"

void generation_hear_of(struct node *node, uint64_t number)
{
    if (number <= node->generation.newest)
        return;
    node->generation.newest = number;
    node->generation.saw_it_begin = false;
    node->stirred = true;
}

/* A generation is numbered like an epoch, with its founder in the low bits. */
void generation_see(struct node *node, int peer, struct beat *beat)
{
    struct generation *generation = &node->generation;
    generation_hear_of(node, beat->generation);
    if (beat->generation == generation->newest && epoch_owner(beat->generation) == peer &&
        has_member(generation->seen, peer) && generation->last_seen[peer] < beat->generation)
        generation->saw_it_begin = true;
    /* A blank peer may have founded it long ago, and forgotten. */
    if (beat->standing != STANDING_BLANK) {
        generation->seen |= member_bit(peer);
        generation->last_seen[peer] = beat->generation;
    }

    if (beat->generation < node->replica.generation)
        *beat = (struct beat){.counter = beat->counter,
                              .generation = beat->generation,
                              .ceiling = beat->ceiling,
                              .hears = beat->hears,
                              .standing = STANDING_RECOVERING,
                              .writer = NO_MEMBER};
}

static enum reply_status judge(const struct node *node)
{
    const struct liveness *view = &node->election.liveness;
    /* Its majority is one of a stale list, and its empty log would displace the cluster's. */
    if (node->members.unlisted)
        return REPLY_REFUSED;
    FOR_MEMBERS (member, view->alive) {
        if (view->beats[member].backs != 0 ||
            view->beats[member].generation > node->replica.generation)
            return REPLY_INVALID;
    }
    if (election_is_possible(&node->election))
        return REPLY_INVALID;
    /* A minority could commit nothing, and might later overrule a majority that had gone on. */
    return is_majority(view->alive, view->voters) ? REPLY_OK : REPLY_UNAVAILABLE;
}

static void propose(struct node *node)
{
    const struct liveness *view = &node->election.liveness;
    struct store_state *wanted = &node->disk.wanted;
    if (node->generation.stage != GENERATION_SETTLED || node->steering.stop != STOP_NOT_ASKED ||
        node->generation.newest > node->replica.generation)
        return;
    replica_withdraw(&node->replica, "an operator is recovering the cluster");
    uint64_t ceiling = wanted->ceiling;
    FOR_MEMBERS (member, view->members)
        ceiling = max_u64(ceiling, view->beats[member].ceiling);
    node->generation.proposed = epoch_above(ceiling, view->self);
    node->generation.propose_until_ns = node_now(node) + steer_patience_ns(node);
    node->generation.stage = GENERATION_PROPOSING;
    wanted->ceiling = disk_ceiling_for(ceiling, node->generation.proposed);
    node->stirred = true;
}

/* A change that is in doubt stands, unless it would leave the founder unable to lead. */
static void found_roster(const struct node *node, struct roster *roster)
{
    const struct membership *membership = node_membership(node);
    int self = node->settings.self;
    *roster =
        has_member(membership->latest.members, self) ? membership->latest : membership->settled;
    roster->voters |= member_bit(self);
    roster_advance(roster, node->generation.proposed);
}

static void begin_founding(struct node *node)
{
    struct store_state *wanted = &node->disk.wanted;
    node->generation.stage = GENERATION_FOUNDING;
    wanted->generation = node->generation.proposed;
    wanted->standing = STANDING_SOUND;
    found_roster(node, &wanted->roster);
    wanted->cluster_id = node->replica.bound_cluster_id = 0;
    node->replica.has_recovery_goal = false;
    node_note(node,
              "an operator asked for recovery: this member's log, up to entry %ju, is now the "
              "cluster's",
              (uintmax_t)node->replica.log.tail.index);
}

/*
 * The number is shown as a promise, which makes the others raise their ceilings above it. Once a
 * majority has, any later recovery draws a higher one. So a founder that vanishes before anybody
 * has joined it can never come back and overrule that.
 */
static void advance_proposal(struct node *node)
{
    const struct liveness *view = &node->election.liveness;
    struct generation *generation = &node->generation;
    if (judge(node) != REPLY_OK || node_now(node) >= generation->propose_until_ns) {
        node_note(node, "giving up the recovery: it is not needed, or no majority takes part");
        generation->stage = GENERATION_SETTLED;
        return;
    }
    uint16_t aware = 0;
    FOR_MEMBERS (member, view->alive) {
        if (view->beats[member].ceiling > generation->proposed)
            aware |= member_bit(member);
    }
    if (replica_raise_promise(&node->replica, generation->proposed) &&
        is_majority(aware, view->voters))
        begin_founding(node);
}

enum reply_status generation_request(struct node *node, bool act, int *best)
{
    enum reply_status status = judge(node);
    *best = election_best_log(&node->election);
    if (status != REPLY_OK || !act)
        return status;
    if (*best == node->settings.self) {
        propose(node);
        return REPLY_OK;
    }
    struct message_head message = {.kind = MESSAGE_RECOVER, .generation = node->replica.generation};
    return node_send(node, *best, &message, sizeof message) ? REPLY_OK : REPLY_UNAVAILABLE;
}

void generation_receive(struct node *node, const void *bytes, size_t length)
{
    struct message_head message;
    if (message_take(&message, sizeof message, bytes, length) &&
        message.generation == node->replica.generation && judge(node) == REPLY_OK)
        propose(node);
}

static void begin_leaving(struct node *node)
{
    struct store_state *wanted = &node->disk.wanted;
    replica_withdraw(&node->replica, "the cluster has been recovered without this member's log");
    node->replica.has_recovery_goal = false;
    if (wanted->standing == STANDING_SOUND)
        wanted->standing = STANDING_RECOVERING;
    node->generation.stage = GENERATION_SETTING_ASIDE;
}

/*
 * A blank member waits to hear from everybody, in case it has forgotten a promise. One that has its
 * state, or that was running before the generation began, has made none in it, and need not wait.
 */
static void set_aside_done(struct node *node, struct disk_job *job)
{
    struct store_state *wanted = &node->disk.wanted;
    if (job->result != STORE_OK) {
        node_fail(node, "cannot set the old log aside", job->error.text);
        return;
    }
    if (node->replica.log.tail.position > 0)
        node_note(node, "the cluster has been recovered: this member's old log is set aside in "
                        "the files named old-*, which may be deleted");
    log_abandon(&node->replica.log);
    reads_reset(node);
    node->disk.retain_from = (struct log_point){0};
    node->disk.marked = node->disk.asked_until_ns = 0;
    node->disk.full = false;
    wanted->cluster_id = node->replica.bound_cluster_id = 0;
    wanted->generation = node->generation.newest;
    wanted->roster = node_membership(node)->settled;
    roster_make_provisional(&wanted->roster, wanted->generation);
    replica_learn_members(&node->replica, &wanted->roster);
    if (node->generation.saw_it_begin)
        wanted->standing = STANDING_RECOVERING;
    node->generation.stage = GENERATION_JOINING;
}

bool generation_tend(struct node *node)
{
    struct generation *generation = &node->generation;
    struct disk *disk = &node->disk;
    bool saved = disk->outstanding == 0 && disk_state_is_saved(disk);
    switch (generation->stage) {
    case GENERATION_SETTLED:
        if (generation->newest > node->replica.generation)
            begin_leaving(node);
        break;
    case GENERATION_PROPOSING:
        advance_proposal(node);
        break;
    case GENERATION_FOUNDING:
        if (generation->newest > disk->wanted.generation ||
            (node->replica.generation == disk->wanted.generation &&
             replica_seize(&node->replica, epoch_above(generation->proposed, node->settings.self))))
            generation->stage = GENERATION_SETTLED;
        break;
    case GENERATION_SETTING_ASIDE:
        if (saved) {
            generation->aside_job.aside_label = generation->newest;
            job_submit(node, &generation->aside_job, JOB_SET_ASIDE, set_aside_done);
        }
        break;
    case GENERATION_JOINING:
        if (saved)
            generation->stage = GENERATION_SETTLED;
        break;
    }
    return generation->stage != GENERATION_SETTLED;
}
