#include "member/leadership.h"

#include "common/base/mutation.h"
#include "consensus/machines.h"

/* After a stall or lost campaigns, a member lets others go first this many times as long. */
#define UNFIT_PATIENCES 5

/* One can be lost to a rival. More suggest that this member cannot hear the votes. */
#define LOST_CAMPAIGNS_UNFIT 2

bool leadership_has_failed_lately(const struct leadership *leadership)
{
    const struct context *context = leadership->context;
    struct replica_status status = replica_status(context->replica);
    uint64_t forgotten_ns =
        status.campaign_ends_ns + UNFIT_PATIENCES * context_patience_ns(context);
    return context->now_ns < leadership->unfit_until_ns ||
           (status.campaigns_lost >= LOST_CAMPAIGNS_UNFIT && context->now_ns < forgotten_ns);
}

void leadership_tick(struct leadership *leadership)
{
    const struct context *context = leadership->context;
    leadership->stalled_ns += context->settings.heartbeat_ns;
    if (!replica_is_stalled(context->replica))
        leadership->stalled_ns = 0;
}

static void follow_advice(struct leadership *leadership)
{
    const struct context *context = leadership->context;
    const struct cluster_view *view = context->view;
    leadership->election->has_failed = leadership_has_failed_lately(leadership);
    enum advice advice = election_advise(leadership->election, context->now_ns);
    if (advice == ADVICE_CAMPAIGN)
        replica_campaign(context->replica, view_highest_promise(view), false);
    else if (advice == ADVICE_STEP_DOWN)
        replica_withdraw(context->replica, is_majority(view->alive, view->voters)
                                               ? "others have moved to a higher epoch"
                                               : "a majority is silent");
}

/*
 * Too many voters may never grant: those that have promised more, those whose log is better than
 * the one that its recovery took, and blank ones, which can be waiting to hear from a member that
 * this leader has begun to add.
 */
static bool is_denied_a_majority(const struct context *context)
{
    const struct cluster_view *view = context->view;
    uint16_t willing = view->voters & ~view_standing(view, STANDING_BLANK);
    if (!MUTATED("leader-waits-for-better-log"))
        willing &= (uint16_t)~replica_status(context->replica).ahead;
    FOR_MEMBERS (peer, view_live_peers(view)) {
        if (view->beats[peer].promise > log_promise(context->log))
            willing = without_member(willing, peer);
    }
    return !is_majority(willing, view->voters) && !MUTATED("leader-waits-for-blank-majority");
}

static void look_for_relief(struct leadership *leadership)
{
    const struct context *context = leadership->context;
    const struct disk *disk = leadership->copier->disk;
    struct replica *replica = context->replica;
    uint64_t patience = context_patience_ns(context);
    bool leaving = context->stop == STOP_LEAVING;
    bool stalled = leadership->stalled_ns >= patience;
    /* A learner leads if a recovery or an election could take no other log. */
    bool is_learner = !replica_status(replica).may_lead && replica_established(replica);
    if (!leaving && !stalled && !is_learner && !disk->is_full && disk->stuck_ns < patience)
        return;
    int successor = election_successor(leadership->election, !leaving);
    if (stalled && is_denied_a_majority(context)) {
        replica_withdraw(replica, "too many members are blank, ahead, or have promised more");
    } else if (successor != NO_MEMBER && stalled) {
        /* A handover needs commits, so all that is left is to make way. */
        leadership->unfit_until_ns = context->now_ns + UNFIT_PATIENCES * patience;
        leadership->stalled_ns = 0;
        replica_withdraw(replica, "there is work, but it does not get done");
    } else if (successor != NO_MEMBER) {
        handover_try(leadership->handover, successor);
    }
}

static void apply_retention(const struct leadership *leadership)
{
    const struct context *context = leadership->context;
    uint64_t oldest_index = copier_retains_from(leadership->copier);
    struct proposal proposal;
    if (oldest_index == 0)
        return;
    replica_ask_trim(context->replica, oldest_index);
    if (replica_take_trim(context->replica, oldest_index, &proposal) &&
        context->host.note_trim != NULL)
        context->host.note_trim(context->host.context, NO_MEMBER, oldest_index);
}

void leadership_tend(struct leadership *leadership)
{
    struct replica *replica = leadership->context->replica;
    follow_advice(leadership);
    if (replica_leading_epoch(replica) != 0)
        look_for_relief(leadership);
    handover_tend(leadership->handover);
    if (replica_leading_epoch(replica) == 0 || leadership->handover->is_draining)
        return;
    apply_retention(leadership);
    if (handover_leader_stays(leadership->handover))
        replica_promote_learner(replica);
    replica_raise_level(replica);
    replica_restate_registry(replica);
}
