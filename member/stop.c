#include "member/stop.h"

void stop_begin(struct stop *stop)
{
    struct context *context = stop->context;
    if (context->stop != STOP_NOT_ASKED)
        return;
    context->stop = STOP_LEAVING;
    replica_leave(context->replica);
    stop->quiet_since_ns = context->now_ns;
    stop->leave_by_ns = context->now_ns + context_patience_ns(context);
    context_ready(context, WORK_ROLE);
}

/* Whether anybody might still be waiting for this member, or about to send it a request. */
static bool is_needed(const struct stop *stop)
{
    const struct cluster_view *view = stop->context->view;
    const struct member_sessions *sessions = stop->forwarder->sessions;
    if (stop->forwarder->busy != 0 || sessions->sets[SESSIONS_PENDING].count > 0 ||
        sessions->sets[SESSIONS_FORWARDING].count > 0)
        return true;
    if (replica_leading_epoch(stop->context->replica) != 0)
        return election_successor(stop->handover->election, false) != NO_MEMBER;
    FOR_MEMBERS (peer, view_live_peers(view)) {
        const struct beat *beat = &view->beats[peer];
        if (beat->role == ROLE_CANDIDATE || epoch_owner(beat->backs) == view->self)
            return true;
    }
    return false;
}

static void advance_leaving(struct stop *stop)
{
    struct context *context = stop->context;
    if (is_needed(stop))
        stop->quiet_since_ns = context->now_ns;
    if (context->now_ns - stop->quiet_since_ns < context->settings.heartbeat_ns &&
        context->now_ns < stop->leave_by_ns)
        return;
    replica_withdraw(context->replica, "stopping");
    handover_end(stop->handover);
    context->stop = STOP_SEALING;
}

static void advance_sealing(struct stop *stop)
{
    struct context *context = stop->context;
    const struct disk *disk = stop->copier->disk;
    bool is_idle = disk->outstanding == 0;
    if (replica_mark_clean(context->replica, stop->copier->is_sealed) && is_idle)
        context->life = MEMBER_STOPPED;
    else if (disk->is_full && stop->copier->is_last && is_idle)
        context_fail(context, "cannot stop cleanly", "the disk is full");
    else if (disk->stuck_ns >= 10 * context_patience_ns(context))
        context_fail(context, "cannot stop cleanly",
                     disk->is_full ? "the disk is full" : "the disk does not answer");
}

void stop_tend(struct stop *stop)
{
    if (stop->context->stop == STOP_LEAVING)
        advance_leaving(stop);
    else if (stop->context->stop == STOP_SEALING)
        advance_sealing(stop);
}
