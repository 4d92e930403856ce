/* Rules 5 and 6 for clients: when the answer to a request may be given, and what it is. */
#include "consensus/lineage.h"
#include "consensus/private/rules.h"

struct proposal replica_answer(const struct replica *replica, enum reply_status status,
                               uint64_t value)
{
    return (struct proposal){
        .status = (uint16_t)status, .count = 1, .value = value, .epoch = replica_promise(replica)};
}

/* The value is noted first, and the round that confirms it is posted after. */
struct proposal replica_confirm(struct replica *replica, enum reply_status status, uint64_t value)
{
    struct proposal proposal = replica_answer(replica, status, value);
    proposal.awaits = AWAIT_ROUND;
    proposal.until = replica_begin_round(replica);
    return proposal;
}

static uint64_t answer_question(const struct log *log, const struct barrier_body *barrier)
{
    const struct membership *membership = &log->history.membership;
    switch (barrier->question) {
    case BARRIER_OLDEST:
        return log_oldest_index(log);
    case BARRIER_CONFIGURATION:
        return log->commit.position >= membership->end ? membership->latest.version
                                                       : membership->settled.version;
    case BARRIER_ERA:
        return lineage_era_start(log, barrier->index);
    default:
        return log->commit.index;
    }
}

bool replica_take_barrier(struct replica *replica, const struct barrier_body *barrier,
                          struct proposal *proposal)
{
    if (!replica_established(replica))
        return false;
    *proposal = replica_confirm(replica, REPLY_OK, answer_question(&replica->log, barrier));
    return true;
}

static bool is_reached(const struct replica *replica, const struct proposal *proposal)
{
    const struct log *log = &replica->log;
    switch (proposal->awaits) {
    case AWAIT_ROUND:
        return replica_round_confirmed(replica, proposal->until);
    case AWAIT_CONFIGURATION:
        return log_configuration(log)->version >= proposal->until;
    case AWAIT_SYNCED_ENTRY:
        return log->commit.position >= proposal->until &&
               replica_majority_synced(replica) >= proposal->until;
    default:
        return log->commit.position >= proposal->until;
    }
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

static enum fate settle_old_entries(const struct replica *replica, const struct proposal *proposal,
                                    struct reply *reply)
{
    uint64_t kept = 0;
    bool closed = find_fate(&replica->log, proposal->epoch, &kept);
    if (proposal->value > kept) {
        reply->status = REPLY_RETRY;
        return closed ? FATE_KNOWN : FATE_IN_DOUBT;
    }
    reply->count = (uint32_t)min_u64(proposal->count, kept - proposal->value + 1);
    /* Committed, but nobody can say any more whether a majority has synced it. */
    if (proposal->awaits == AWAIT_SYNCED_ENTRY && !replica->durable)
        reply->status = REPLY_UNKNOWN;
    return FATE_KNOWN;
}

enum fate replica_settle(const struct replica *replica, const struct proposal *proposal,
                         struct reply *reply)
{
    if (proposal->awaits == AWAIT_NOTHING)
        return FATE_KNOWN;
    if (replica->role == ROLE_LEADER && replica_promise(replica) == proposal->epoch)
        return is_reached(replica, proposal) ? FATE_KNOWN : FATE_OPEN;
    if (proposal->awaits == AWAIT_ENTRY || proposal->awaits == AWAIT_SYNCED_ENTRY)
        return settle_old_entries(replica, proposal, reply);
    reply->status = proposal->awaits == AWAIT_ROUND ? REPLY_RETRY : REPLY_UNKNOWN;
    return FATE_KNOWN;
}
