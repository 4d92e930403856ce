#include "member/statistics.h"

#include "member/state.h"

static enum member_role own_role(const struct status_report *status)
{
    for (size_t i = 0; i < status->member_count; i++) {
        if (status->members[i].index == status->self)
            return (enum member_role)status->members[i].role;
    }
    return MEMBER_UNREACHABLE;
}

void member_statistics(const struct member *node, struct statistics *statistics)
{
    const struct replica *replica = &node->replica;
    const struct log *log = &replica->log;
    status_fill(node, &statistics->status);
    int leader = statistics->status.leader;
    statistics->taken_ns = node_now(node);
    statistics->role = own_role(&statistics->status);
    statistics->leads = replica_established(replica);
    statistics->stopping = node->steering.stop != STOP_NOT_ASKED;
    statistics->paused = node_now(node) < node->observer.paused_until_ns;
    statistics->following = leader != NO_MEMBER && replica->grant.writer == leader;
    statistics->caught_up = node_now(node) < node->observer.caught_up_until_ns;
    statistics->troubled = status_is_troubled(node);
    statistics->disk_full = node->disk.full;
    statistics->damaged = node->repair.damaged;
    statistics->commit_index = log->commit.index;
    statistics->last_index = log->tail.index;
    statistics->opaque_index = log->producers.opaque_index;
    statistics->known_commit = node_known_commit(node);
    statistics->synced_index = log->synced_index;
    statistics->log_bytes = log->tail.position - log->first.position;
    statistics->ring_bytes = log->ring.size;
    statistics->unstored_bytes = log->tail.position - log_stored(log).position;
    statistics->sessions = node->session_count;
    statistics->counts = node->meter.counts;
}
