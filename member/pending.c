/* Finds the outcome of the requests that this member took as leader, and answers them in order. */
#include "member/state.h"

/* How many timeouts a deposed leader waits to learn the fate of its entries from the next one. */
#define TIMEOUTS_FOR_OUTCOME 4

static bool conclude(struct reply *reply, enum reply_status status)
{
    reply->status = status;
    return true;
}

static bool out_of_time(struct member *node, struct pending *run)
{
    if (run->deadline_ns == 0)
        run->deadline_ns = node_now(node) + TIMEOUTS_FOR_OUTCOME * node->settings.timeout_ns;
    return node_now(node) >= run->deadline_ns;
}

/*
 * The epoch is over, but the committed log still tells what became of its entries: those up to
 * `*kept` are in it. True if the rest never will be, because a later epoch has committed.
 */
static bool find_fate(const struct log *log, uint64_t epoch, uint64_t *kept)
{
    const struct history *history = &log->history;
    size_t through = history_count_through(history, epoch);
    *kept = 0;
    if (through == 0 && log->first.position > 0)
        return false; /* it lies before all that this member still knows of */
    const struct span *next = through < history->count ? &history->spans[through] : NULL;
    if (through > 0 && history->spans[through - 1].epoch == epoch)
        *kept = next != NULL ? min_u64(log->commit.index, next->start.index) : log->commit.index;
    return next != NULL && log->commit.position > next->start.position;
}

static bool settle_old_append(struct member *node, struct pending *run, struct reply *reply)
{
    uint64_t kept = 0;
    bool closed = find_fate(&node->replica.log, run->epoch, &kept);
    if (run->value <= kept) {
        reply->count = (uint32_t)min_u64(run->count, kept - run->value + 1);
        /* Committed, but nobody can say any more whether a majority has synced it. */
        return conclude(reply,
                        run->flags == 0 || node->settings.durable ? REPLY_OK : REPLY_UNKNOWN);
    }
    if (closed)
        return conclude(reply, REPLY_RETRY);
    return out_of_time(node, run) && conclude(reply, REPLY_UNKNOWN);
}

static bool settle_transfer(struct member *node, struct pending *run, bool leading,
                            struct reply *reply)
{
    uint64_t epoch = node->steering.leader_epoch;
    if (leading)
        return node->steering.successor != (int)run->value && conclude(reply, REPLY_UNAVAILABLE);
    if (epoch <= run->epoch)
        return out_of_time(node, run) && conclude(reply, REPLY_UNAVAILABLE);
    reply->value = epoch;
    return conclude(reply, epoch_owner(epoch) == (int)run->value ? REPLY_OK : REPLY_UNAVAILABLE);
}

/* The chores put a committed list into effect, and only then will a status show it. */
static bool settle_change(struct member *node, const struct pending *run)
{
    node->stirred |= node->replica.log.commit.position >= node_membership(node)->end;
    return node->members.shown.version >= run->until;
}

static bool settle(struct member *node, struct pending *run, struct reply *reply)
{
    const struct replica *replica = &node->replica;
    bool leading = replica->role == ROLE_LEADER && replica_promise(replica) == run->epoch;
    switch (run->kind) {
    case REQUEST_APPEND:
        if (!leading)
            return settle_old_append(node, run, reply);
        return replica->log.commit.position >= run->until &&
               (run->flags == 0 || replica_majority_synced(replica) >= run->until);
    case REQUEST_BARRIER:
        return leading ? replica_round_confirmed(replica, run->until)
                       : conclude(reply, REPLY_RETRY);
    case REQUEST_TRIM:
        return leading ? replica->log.commit.position >= run->until
                       : conclude(reply, REPLY_UNKNOWN);
    case REQUEST_ADD_MEMBER:
    case REQUEST_REMOVE_MEMBER:
        return leading ? settle_change(node, run) : conclude(reply, REPLY_UNKNOWN);
    case REQUEST_TRANSFER:
        return settle_transfer(node, run, leading, reply);
    default:
        return true;
    }
}

/* Retries can make one run of entries from both sides of a recovery. Those are answered singly. */
static void name_era(const struct log *log, struct reply *reply)
{
    reply->lineage = lineage_of(log);
    if (reply->lineage.era == 0)
        return;
    reply->era = lineage_era_of(log, reply->value);
    if (reply->status == REPLY_OK &&
        reply->era != lineage_era_of(log, reply->value + reply->count - 1))
        reply->count = 1;
}

bool pending_settle(struct member *node, struct member_session *session)
{
    bool settled = false;
    while (session_has_pending(session) &&
           queue_has_room(&session->replies, sizeof(struct reply))) {
        struct pending *run = &session->pending[session->pending_head % SESSION_PENDING];
        struct reply reply = {
            .kind = REPLY_LEADER,
            .status = run->status,
            .count = run->count,
            .gaps = run->gaps,
            .value = run->value,
            .epoch = run->epoch,
            .tag = run->origin,
        };
        if (!settle(node, run, &reply))
            break;
        name_era(&node->replica.log, &reply);
        session_answer(session, &reply);
        settled = true;
        run->value += reply.count;
        run->count -= reply.count;
        if (run->count > 0)
            continue;
        /* The runs behind it have waited as long, so they share its deadline. */
        struct pending *next = &session->pending[++session->pending_head % SESSION_PENDING];
        if (session_has_pending(session) && next->epoch == run->epoch)
            next->deadline_ns = run->deadline_ns;
    }
    return settled;
}
