#include "member/observer.h"

#include "member/statistics.h"

/* Under load a healthy follower trails now and then. It is behind once that has lasted. */
#define LEAST_LAG_PATIENCE_NS SECOND

/* Most elections are over before it would help to say why there is no leader. */
#define TIMEOUTS_BEFORE_EXPLAINING 2

static double milliseconds(uint64_t ns)
{
    return (double)ns / MILLISECOND;
}

void observer_tick(struct observer *observer)
{
    uint64_t gap_ns = observer->context->now_ns - observer->ticked_ns;
    if (observer->ticked_ns == 0) {
        observer->leader_lost_ns = observer->context->now_ns;
    } else if (gap_ns > observer->context->settings.timeout_ns) {
        observer->counts->pauses++;
        observer->paused_until_ns =
            observer->context->now_ns + observer->context->settings.timeout_ns;
        context_note(
            observer->context,
            "this member stood still for %.0f ms, longer than the timeout: it was stopped, "
            "or had no processor",
            milliseconds(gap_ns));
    }
    observer->ticked_ns = observer->context->now_ns;
}

static bool review_leader(struct observer *observer)
{
    uint64_t epoch = observer->context->leader_epoch;
    if (epoch == observer->leader_epoch)
        return false;
    bool had_one = observer->leader_epoch != 0;
    if (had_one)
        observer->leader_lost_ns = observer->context->now_ns;
    observer->leader_epoch = epoch;
    observer->trouble = 0;
    if (epoch == 0)
        return true;
    observer->counts->leader_changes += epoch != observer->latest_epoch;
    observer->latest_epoch = epoch;
    if (had_one)
        context_note(observer->context, "the leader is member %d, in epoch %ju", epoch_owner(epoch),
                     (uintmax_t)epoch);
    else
        context_note(observer->context,
                     "the leader is member %d, in epoch %ju, after %.1f ms without one",
                     epoch_owner(epoch), (uintmax_t)epoch,
                     milliseconds(observer->context->now_ns - observer->leader_lost_ns));
    return true;
}

static void explain_no_leader(struct observer *observer)
{
    if (observer->context->stop != STOP_NOT_ASKED ||
        observer->context->now_ns - observer->leader_lost_ns <
            TIMEOUTS_BEFORE_EXPLAINING * observer->context->settings.timeout_ns)
        return;
    char text[sizeof(struct status_report){0}.trouble] = "";
    status_tell_trouble(observer->status, text, sizeof text);
    uint64_t trouble = checksum_of(text, strlen(text), 0);
    if (trouble != observer->trouble)
        context_note(observer->context, "no leader, with %s alive: %s",
                     members_text(observer->context->view->alive).text, text);
    observer->trouble = trouble;
}

static bool review_permissions(struct observer *observer)
{
    struct replica_status status = replica_status(observer->context->replica);
    int writer = status.leader;
    bool changed = writer != observer->writer;
    observer->writer = writer;

    FOR_MEMBERS (peer, status.granted & ~observer->granted)
        context_note(observer->context, "member %d lets this leader write its ring, in epoch %ju",
                     peer, (uintmax_t)log_promise(observer->context->log));
    observer->granted = status.granted;
    return changed;
}

static uint64_t lag_patience_ns(const struct context *context)
{
    return max_u64(context->settings.timeout_ns, LEAST_LAG_PATIENCE_NS);
}

static bool keys_have_reached(const struct applier *applier, uint64_t position)
{
    const struct log *log = applier->context->log;
    return (applier->stage == APPLIER_UNUSED || log->tail.position >= position) &&
           applier_has(applier, min_u64(position, log->commit.position));
}

/* Commands take no index, and under load the store always trails. So it is timed to a goal. */
static void review_keys(struct observer *observer)
{
    const struct context *context = observer->context;
    const struct applier *applier = observer->status->applier;
    int leader = epoch_owner(context->leader_epoch);
    if (applier->stage == APPLIER_RESTORING || applier->stage == APPLIER_STRANDED)
        observer->keys_current_until_ns = 0;
    if (leader == NO_MEMBER || context->now_ns < observer->paused_until_ns)
        return;
    uint64_t end = context->view->beats[leader].tail;
    if (keys_have_reached(applier, end))
        observer->keys_goal.seen_ns = context->now_ns;
    else if (!keys_have_reached(applier, observer->keys_goal.position))
        return;
    observer->keys_current_until_ns = observer->keys_goal.seen_ns + lag_patience_ns(context);
    observer->keys_goal.position = end;
    observer->keys_goal.seen_ns = context->now_ns;
}

static void review_progress(struct observer *observer)
{
    int leader = epoch_owner(observer->context->leader_epoch);
    /* After a pause, what it last saw of the leader is as old as its own log. */
    if (leader != NO_MEMBER && observer->context->now_ns >= observer->paused_until_ns &&
        observer->context->log->tail.index >= observer->context->view->beats[leader].commit_index)
        observer->caught_up_until_ns =
            observer->context->now_ns + lag_patience_ns(observer->context);
}

bool observer_review(struct observer *observer, bool tick)
{
    bool established = replica_established(observer->context->replica);
    bool stopping = observer->context->stop != STOP_NOT_ASKED;
    bool news = established != observer->established || stopping != observer->stopping;
    observer->established = established;
    observer->stopping = stopping;
    news |= review_permissions(observer);
    news |= review_leader(observer);
    if (!news && (!tick || observer->context->now_ns - observer->shown_ns < STATISTICS_GAP_NS))
        return false;

    if (observer->leader_epoch == 0)
        explain_no_leader(observer);
    review_progress(observer);
    review_keys(observer);
    observer->shown_ns = observer->context->now_ns;
    return true;
}
