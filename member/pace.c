#include "member/pace.h"

#define HOLD_NS MILLISECOND

/* One that does not gain in this many patiences is too slow, and is left alone for some more. */
#define TRIAL_PATIENCES 5
#define HOPELESS_PATIENCES 30

static void begin_trial(const struct context *context, struct laggard *laggard, uint64_t from_ns)
{
    laggard->trial_ends_ns = from_ns + TRIAL_PATIENCES * context_patience_ns(context);
    laggard->trial_lag = context->log->commit.position - laggard->reach;
}

static void judge_trial(struct context *context, struct laggard *laggard, int peer)
{
    if (context->now_ns < laggard->helped_from_ns) {
        begin_trial(context, laggard, laggard->helped_from_ns);
    } else if (context->now_ns >= laggard->trial_ends_ns) {
        if (context->log->commit.position - laggard->reach >= laggard->trial_lag) {
            context_note(context,
                         "member %d is too slow for this load: appends no longer wait for it",
                         peer);
            laggard->helped_from_ns =
                context->now_ns + HOPELESS_PATIENCES * context_patience_ns(context);
        }
        begin_trial(context, laggard, context->now_ns);
    }
}

/* The credit is bounded either way, so that only the recent past counts. */
static void account(const struct context *context, struct laggard *laggard, uint64_t reach,
                    uint64_t appended)
{
    int64_t most = (int64_t)context->log->ring.size;
    uint64_t taken = reach - min_u64(reach, laggard->reach);
    int64_t credit = laggard->credit + (int64_t)(taken / 2) - (int64_t)appended;
    laggard->credit = credit > most ? most : credit < -most ? -most : credit;
    laggard->reach = reach;
    if (taken > 0)
        laggard->moves_until_ns = context->now_ns + context->settings.timeout_ns;
}

/* Whether it is behind and moving. Measured from the commit, so none of the majority is. */
static bool needs_help(struct pace *pace, int peer, uint64_t appended)
{
    struct context *context = pace->context;
    struct laggard *laggard = &pace->laggards[peer];
    uint64_t reach = replica_follower_reach(context->replica, peer);
    uint64_t commit = context->log->commit.position;
    if (reach >= commit) {
        pace->behind = without_member(pace->behind, peer);
        return false;
    }
    if (has_member(pace->behind, peer)) {
        account(context, laggard, reach, appended);
        judge_trial(context, laggard, peer);
        return context->now_ns < laggard->moves_until_ns &&
               context->now_ns >= laggard->helped_from_ns;
    }
    if (commit - reach > context->log->write_span) {
        pace->behind |= member_bit(peer);
        *laggard = (struct laggard){.reach = reach};
        begin_trial(context, laggard, context->now_ns);
    }
    return false;
}

void pace_tend(struct pace *pace)
{
    const struct context *context = pace->context;
    if (context->now_ns < pace->due_ns && pace->due_ns != UINT64_MAX)
        return;
    uint64_t tail = context->log->tail.position;
    uint64_t appended = tail - min_u64(tail, pace->tail);
    uint16_t followers = replica_status(context->replica).granted & context->view->alive;
    bool helps = false;
    bool owes = false;
    pace->tail = tail;
    pace->behind &= followers;
    FOR_MEMBERS (peer, followers) {
        bool is_needy = needs_help(pace, peer, appended);
        helps |= is_needy;
        owes |= is_needy && pace->laggards[peer].credit < 0;
    }
    if (pace->is_holding) {
        pace->is_holding = false;
        pace->due_ns = context->now_ns + (context->now_ns - pace->held_since_ns);
        return;
    }
    pace->is_holding = owes;
    pace->held_since_ns = context->now_ns;
    pace->due_ns = helps ? context->now_ns + HOLD_NS : UINT64_MAX;
}
