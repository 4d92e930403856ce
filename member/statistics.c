#include "member/statistics.h"

#include "consensus/lineage.h"
#include "member/parts.h"

static enum member_role own_role(const struct status_report *status)
{
    for (size_t i = 0; i < status->member_count; i++) {
        if (status->members[i].index == status->self)
            return (enum member_role)status->members[i].role;
    }
    return MEMBER_UNREACHABLE;
}

/*
 * On a detour this log stands still, and by its commit every new IDMP name would soon be too old to
 * judge. The other follower's log is known by its last epoch, and any entry in it may have a name.
 */
static void date_by_detour(const struct context *context, struct statistics *statistics)
{
    if (context->detour.via == NO_MEMBER)
        return;
    const struct beat *beat = &context->view->beats[context->detour.via];
    if (beat->commit_index <= statistics->known_commit.index || beat->last_epoch == 0)
        return;
    statistics->known_commit =
        (struct known_commit){.index = beat->commit_index, .epoch = (uint32_t)beat->last_epoch};
    statistics->opaque_index = beat->commit_index;
}

void member_statistics(const struct member *member, struct statistics *statistics)
{
    const struct context *context = &member->context;
    const struct log *log = context->log;
    struct replica_status own = replica_status(context->replica);
    status_fill(&member->status, &statistics->status);
    int leader = statistics->status.leader;
    statistics->taken_ns = context->now_ns;
    statistics->role = own_role(&statistics->status);
    statistics->leads = replica_established(context->replica);
    statistics->stopping = context->stop != STOP_NOT_ASKED;
    statistics->paused = context->now_ns < member->observer.paused_until_ns;
    statistics->following = leader != NO_MEMBER && own.leader == leader;
    statistics->caught_up = context->now_ns < member->observer.caught_up_until_ns;
    statistics->keys_current = context->now_ns < member->observer.keys_current_until_ns;
    statistics->troubled = status_is_troubled(&member->status);
    statistics->disk_full = member->disk.is_full;
    statistics->damaged = own.is_damaged;
    statistics->commit_index = log->commit.index;
    statistics->last_index = log->tail.index;
    statistics->opaque_index = log->producers.opaque_index;
    statistics->known_commit = lineage_known_commit(log);
    date_by_detour(context, statistics);
    statistics->synced_index = log->synced_index;
    statistics->commit_position = log->commit.position;
    statistics->ring_bytes = log->ring.size;
    statistics->unstored_bytes = log->tail.position - log_stored(log).position;
    statistics->sessions = member->sessions.sets[SESSIONS_ALL].count;
    statistics->counts = member->meter.counts;
    statistics->revision = kv_revision(member->keys.applier.kv);
    statistics->keys = kv_summarise(member->keys.applier.kv);
    const struct registry *registry = log_committed_registry(log);
    memcpy(&statistics->registry, registry, registry_bytes(registry));
}
