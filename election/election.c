#include "election/election.h"

#include "common/base/mutation.h"

#define UNFIT_TURNS 3
#define FAILED_TURNS 2

void election_init(struct election *election, int self, uint16_t members, uint64_t heartbeat_ns,
                   uint64_t timeout_ns)
{
    *election = (struct election){.timeout_ns = timeout_ns};
    liveness_init(&election->liveness, self, members, heartbeat_ns, timeout_ns);
}

/* Whether the owner of our promise still stands for it, or has just not shown so yet. */
static bool promise_is_pursued(const struct cluster_view *view)
{
    uint64_t promise = view_own_beat(view)->promise;
    int owner = epoch_owner(promise);
    if (!has_member(view_live_peers(view), owner))
        return false;
    const struct beat *beat = &view->beats[owner];
    /* One that has seen it and still shows less has forgotten it, with its state. */
    if (beat->promise != promise)
        return max_u64(beat->promise, beat->seen_promise) < promise &&
               beat->standing == STANDING_SOUND;
    return beat->role != ROLE_FOLLOWER;
}

uint64_t election_backs(const struct election *election)
{
    const struct cluster_view *view = &election->liveness.view;
    const struct beat *own = view_own_beat(view);
    if (own->role != ROLE_FOLLOWER)
        return own->role == ROLE_LEADER ? own->promise : 0;

    uint64_t epoch = promise_is_pursued(view) ? own->promise : 0;
    FOR_MEMBERS (peer, view_live_peers(view)) {
        if (view->beats[peer].role == ROLE_LEADER)
            epoch = max_u64(epoch, view->beats[peer].promise);
    }
    return epoch;
}

static bool is_willing(const struct beat *beat)
{
    return beat->standing == STANDING_SOUND && (beat->flags & (BEAT_LEAVING | BEAT_LEARNER)) == 0;
}

bool election_may_succeed(const struct election *election, int peer)
{
    const struct cluster_view *view = &election->liveness.view;
    return has_member(view_live_peers(view), peer) && is_willing(&view->beats[peer]) &&
           is_majority(view->beats[peer].hears, view->voters);
}

/* The live members that could give `member` their vote, once they stand by nobody else. */
static uint16_t possible_voters(const struct election *election, int member)
{
    const struct cluster_view *view = &election->liveness.view;
    const struct beat *candidate = &view->beats[member];
    uint64_t epoch = epoch_above(view_highest_promise(view), member);
    uint16_t voters = 0;
    FOR_MEMBERS (index, view->alive & candidate->hears) {
        const struct beat *voter = &view->beats[index];
        bool has_vote = voter->standing == STANDING_SOUND ||
                        (MUTATED("recovering-member-votes") && voter->standing != STANDING_BLANK);
        if (has_vote && has_member(voter->hears, member) && voter->ceiling >= epoch &&
            !log_is_ahead(voter->last_epoch, voter->tail, candidate->last_epoch, candidate->tail))
            voters |= member_bit(index);
    }
    return is_willing(candidate) && has_member(voters, member) ? voters : 0;
}

/* Looking before raising an epoch is why a cut-off or returning member disturbs nobody. */
static bool can_win_now(const struct election *election)
{
    const struct cluster_view *view = &election->liveness.view;
    uint16_t voters = possible_voters(election, view->self);
    FOR_MEMBERS (voter, view->alive) {
        const struct beat *beat = &view->beats[voter];
        if (beat->backs != 0 && epoch_owner(beat->backs) != view->self)
            voters = without_member(voters, voter);
    }
    uint16_t in_doubt = MUTATED("vote-in-doubt-counts") ? 0 : view_flagged(view, BEAT_IN_DOUBT);
    return is_quorum(voters, in_doubt, view->voters);
}

/* Fit members go by index, and then the unfit ones. */
static bool goes_before(const struct cluster_view *view, int member, int other)
{
    bool fit = (view->beats[member].flags & BEAT_UNFIT) == 0;
    bool other_fit = (view->beats[other].flags & BEAT_UNFIT) == 0;
    return fit != other_fit ? fit : member < other;
}

static uint64_t turns_to_wait(const struct election *election)
{
    const struct cluster_view *view = &election->liveness.view;
    /* At a first start, give everybody time to see that all logs are empty before filling one. */
    uint64_t turns =
        view_own_beat(view)->last_epoch == 0 && view_standing(view, STANDING_BLANK) != 0;
    /* A fit member that we cannot hear may be about to campaign. */
    if ((view_own_beat(view)->flags & BEAT_UNFIT) != 0)
        turns += UNFIT_TURNS;
    /* Or one that keeps failing could win every tie with an unfit member that would succeed. */
    if (election->has_failed)
        turns += FAILED_TURNS;
    FOR_MEMBERS (peer, view_live_peers(view)) {
        if (view->beats[peer].role == ROLE_CANDIDATE ||
            (goes_before(view, peer, view->self) &&
             is_majority(possible_voters(election, peer), view->voters)))
            turns++;
    }
    return turns;
}

static enum advice advise_follower(struct election *election, uint64_t now_ns)
{
    if (view_own_beat(&election->liveness.view)->backs != 0 || !can_win_now(election)) {
        election->waiting = false;
        return ADVICE_STAY;
    }
    if (!election->waiting)
        election->waiting_since_ns = now_ns;
    uint64_t waited_ns = now_ns - election->waiting_since_ns;
    election->waiting = waited_ns < turns_to_wait(election) * election->timeout_ns;
    return election->waiting ? ADVICE_STAY : ADVICE_CAMPAIGN;
}

static enum advice advise_leader(const struct election *election)
{
    const struct cluster_view *view = &election->liveness.view;
    uint64_t epoch = view_own_beat(view)->promise;
    uint16_t promised_higher = 0;
    bool contested = false;
    FOR_MEMBERS (peer, view_live_peers(view)) {
        const struct beat *beat = &view->beats[peer];
        if (beat->promise <= epoch || beat->standing == STANDING_FORKED)
            continue;
        if (beat->role == ROLE_LEADER)
            return ADVICE_STEP_DOWN;
        promised_higher |= member_bit(peer);
        contested |= beat->role == ROLE_CANDIDATE || beat->backs > epoch;
    }
    /* Rule 7: a member whose promise jumped can only be won back in a higher epoch. */
    if (promised_higher != 0 && !contested && can_win_now(election))
        return ADVICE_CAMPAIGN;
    if (promised_higher != 0 && (view_own_beat(view)->flags & BEAT_LEARNER) != 0)
        return ADVICE_STEP_DOWN; /* a learner can win nobody back */
    uint16_t loyal = view->alive & ~promised_higher & ~view_standing(view, STANDING_FORKED);
    return is_majority(loyal, view->voters) ? ADVICE_STAY : ADVICE_STEP_DOWN;
}

enum advice election_advise(struct election *election, uint64_t now_ns)
{
    enum role role = view_own_beat(&election->liveness.view)->role;
    if (role == ROLE_FOLLOWER)
        return advise_follower(election, now_ns);
    election->waiting = false;
    return role == ROLE_LEADER ? advise_leader(election) : ADVICE_STAY;
}

int election_successor(const struct election *election, bool must_be_fit)
{
    const struct cluster_view *view = &election->liveness.view;
    int best = NO_MEMBER;
    FOR_MEMBERS (peer, view_live_peers(view)) {
        if (!election_may_succeed(election, peer) ||
            (must_be_fit && (view->beats[peer].flags & BEAT_UNFIT) != 0))
            continue;
        if (best == NO_MEMBER || goes_before(view, peer, best))
            best = peer;
    }
    return best;
}
