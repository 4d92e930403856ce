#include "daemon/node/snapshot.h"

#include "daemon/node/state.h"

static enum member_role own_role(const struct status_report *status)
{
    for (size_t i = 0; i < status->member_count; i++) {
        if (status->members[i].index == status->self)
            return (enum member_role)status->members[i].role;
    }
    return MEMBER_UNREACHABLE;
}

void node_snapshot(const struct node *node, struct snapshot *snapshot)
{
    const struct replica *replica = &node->replica;
    const struct log *log = &replica->log;
    status_fill(node, &snapshot->status);
    int leader = snapshot->status.leader;
    snapshot->taken_ns = node_now(node);
    snapshot->role = own_role(&snapshot->status);
    snapshot->leads = replica_established(replica);
    snapshot->stopping = node->steering.stop != STOP_NOT_ASKED;
    snapshot->paused = node_now(node) < node->witness.paused_until_ns;
    snapshot->following = leader != NO_MEMBER && replica->grant.writer == leader;
    snapshot->caught_up = node_now(node) < node->witness.caught_up_until_ns;
    snapshot->troubled = status_is_troubled(node);
    snapshot->disk_full = node->disk.full;
    snapshot->damaged = node->repair.damaged;
    snapshot->commit_index = log->commit.index;
    snapshot->last_index = log->tail.index;
    snapshot->opaque_index = log->producers.opaque_index;
    snapshot->known_commit = node_known_commit(node);
    snapshot->synced_index = log->synced_index;
    snapshot->log_bytes = log->tail.position - log->first.position;
    snapshot->ring_bytes = log->ring.size;
    snapshot->unstored_bytes = log->tail.position - log_stored(log).position;
    snapshot->sessions = node->session_count;
    snapshot->counts = node->meter.counts;
}
