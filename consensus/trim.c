/* Trims: proposing one, and how far the disk may follow. */
#include "common/base/invariant.h"
#include "consensus/private/rules.h"

bool replica_append_trim(struct replica *replica, uint64_t oldest_index)
{
    const struct log *log = &replica->log;
    if (!replica_established(replica) || log->commit.position < log->history.proposal_end)
        return false;
    assert(oldest_index <= log->commit.index + 1);
    struct record record = {.kind = RECORD_TRIM};
    return replica_append(replica, &record, slice_of(&oldest_index, sizeof oldest_index));
}

bool replica_take_trim(struct replica *replica, uint64_t oldest_index, struct proposal *proposal)
{
    const struct log *log = &replica->log;
    if (!replica_established(replica))
        return false;
    if (oldest_index > log->commit.index + 1) {
        *proposal = replica_answer(replica, REPLY_INVALID, log->commit.index + 1);
        return true;
    }
    *proposal = replica_answer(replica, REPLY_OK, log_oldest_index(log));
    if (!replica_append_trim(replica, oldest_index))
        return false;
    proposal->awaits = AWAIT_RECORD;
    proposal->until = log->tail.position;
    return true;
}

uint64_t trim_oldest_wanted(const struct replica *replica)
{
    const struct asked_trim *asked = &replica->asked_trim;
    bool holds =
        replica->now_ns < asked->until_ns && asked->retractions == replica->log.retractions;
    return max_u64(holds ? asked->oldest_index : 0, log_oldest_index(&replica->log));
}

void replica_ask_trim(struct replica *replica, uint64_t oldest_index)
{
    const struct log *log = &replica->log;
    if (oldest_index <= log->commit.index + 1 && oldest_index >= trim_oldest_wanted(replica))
        replica->asked_trim = (struct asked_trim){
            oldest_index, replica->now_ns + patience_ns(replica->timeout_ns), log->retractions};
}

uint64_t replica_trim_index(const struct replica *replica, bool is_full)
{
    const struct cluster_view *view = replica->view;
    const struct log *log = &replica->log;
    if (log->keep.base_owed)
        return log->keep.void_commit_index;
    uint64_t index = log_oldest_index(log);
    FOR_MEMBERS (member, is_full && replica->standing != STANDING_FORKED ? view->alive : 0) {
        /* In another era, or on another side of a fork, its indexes name other entries. */
        if (view->beats[member].era == view_own_beat(view)->era &&
            view->beats[member].standing != STANDING_FORKED)
            index = max_u64(index, view->beats[member].oldest_index);
    }
    /* Uncommitted records that take no index may follow the last committed entry. */
    return min_u64(index, log->commit.index + (log->commit.position >= log_stored(log).position));
}
