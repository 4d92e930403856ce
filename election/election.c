#include "election/election.h"

#define UNFIT_TURNS 3
#define FAILED_TURNS 2

void election_init(struct election *election, int self, uint16_t members, uint64_t heartbeat_ns,
                   uint64_t timeout_ns)
{
    *election = (struct election){.timeout_ns = timeout_ns};
    liveness_init(&election->liveness, self, members, heartbeat_ns, timeout_ns);
}

static const struct beat *own_beat(const struct liveness *view)
{
    return &view->beats[view->self];
}

uint64_t election_highest_promise(const struct election *election)
{
    uint64_t highest = 0;
    FOR_MEMBERS (member, election->liveness.members)
        highest = max_u64(highest, election->liveness.beats[member].promise);
    return highest;
}

uint64_t election_highest_rumour(const struct election *election)
{
    uint64_t highest = election_highest_promise(election);
    FOR_MEMBERS (member, election->liveness.members)
        highest = max_u64(highest, election->liveness.beats[member].seen_promise);
    return highest;
}

/* Whether the owner of our promise still stands for it, or has just not shown so yet. */
static bool promise_is_pursued(const struct liveness *view)
{
    uint64_t promise = own_beat(view)->promise;
    int owner = epoch_owner(promise);
    if (!has_member(liveness_peers(view), owner))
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
    const struct liveness *view = &election->liveness;
    const struct beat *own = own_beat(view);
    if (own->role != ROLE_FOLLOWER)
        return own->role == ROLE_LEADER ? own->promise : 0;

    uint64_t epoch = promise_is_pursued(view) ? own->promise : 0;
    FOR_MEMBERS (peer, liveness_peers(view)) {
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
    const struct liveness *view = &election->liveness;
    return has_member(liveness_peers(view), peer) && is_willing(&view->beats[peer]) &&
           is_majority(view->beats[peer].hears, view->voters);
}

/* The live members that could give `member` their vote, once they stand by nobody else. */
static uint16_t possible_voters(const struct election *election, int member)
{
    const struct liveness *view = &election->liveness;
    const struct beat *candidate = &view->beats[member];
    uint64_t epoch = epoch_above(election_highest_promise(election), member);
    uint16_t voters = 0;
    FOR_MEMBERS (index, view->alive & candidate->hears) {
        const struct beat *voter = &view->beats[index];
        if (voter->standing == STANDING_SOUND && has_member(voter->hears, member) &&
            voter->ceiling >= epoch &&
            !log_is_ahead(voter->last_epoch, voter->tail, candidate->last_epoch, candidate->tail))
            voters |= member_bit(index);
    }
    return is_willing(candidate) && has_member(voters, member) ? voters : 0;
}

/* Looking before raising an epoch is why a cut-off or returning member disturbs nobody. */
static bool can_win_now(const struct election *election)
{
    const struct liveness *view = &election->liveness;
    uint16_t voters = possible_voters(election, view->self);
    FOR_MEMBERS (voter, view->alive) {
        const struct beat *beat = &view->beats[voter];
        if (beat->backs != 0 && epoch_owner(beat->backs) != view->self)
            voters = without_member(voters, voter);
    }
    return is_quorum(voters, election_in_doubt(election), view->voters);
}

/* Fit members go by index, and then the unfit ones. */
static bool goes_before(const struct liveness *view, int member, int other)
{
    bool fit = (view->beats[member].flags & BEAT_UNFIT) == 0;
    bool other_fit = (view->beats[other].flags & BEAT_UNFIT) == 0;
    return fit != other_fit ? fit : member < other;
}

static uint64_t turns_to_wait(const struct election *election)
{
    const struct liveness *view = &election->liveness;
    /* At a first start, give everybody time to see that all logs are empty before filling one. */
    uint64_t turns =
        own_beat(view)->last_epoch == 0 && election_standing(election, STANDING_BLANK) != 0;
    /* A fit member that we cannot hear may be about to campaign. */
    if ((own_beat(view)->flags & BEAT_UNFIT) != 0)
        turns += UNFIT_TURNS;
    /* Or one that keeps failing could win every tie with an unfit member that would succeed. */
    if (election->has_failed)
        turns += FAILED_TURNS;
    FOR_MEMBERS (peer, liveness_peers(view)) {
        if (view->beats[peer].role == ROLE_CANDIDATE ||
            (goes_before(view, peer, view->self) &&
             is_majority(possible_voters(election, peer), view->voters)))
            turns++;
    }
    return turns;
}

static enum advice advise_follower(struct election *election, uint64_t now_ns)
{
    if (own_beat(&election->liveness)->backs != 0 || !can_win_now(election)) {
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
    const struct liveness *view = &election->liveness;
    uint64_t epoch = own_beat(view)->promise;
    uint16_t promised_higher = 0;
    bool contested = false;
    FOR_MEMBERS (peer, liveness_peers(view)) {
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
    if (promised_higher != 0 && (own_beat(view)->flags & BEAT_LEARNER) != 0)
        return ADVICE_STEP_DOWN; /* it leads by a recovery, and can win nobody back */
    uint16_t loyal = view->alive & ~promised_higher & ~election_standing(election, STANDING_FORKED);
    return is_majority(loyal, view->voters) ? ADVICE_STAY : ADVICE_STEP_DOWN;
}

enum advice election_advise(struct election *election, uint64_t now_ns)
{
    enum role role = own_beat(&election->liveness)->role;
    if (role == ROLE_FOLLOWER)
        return advise_follower(election, now_ns);
    election->waiting = false;
    return role == ROLE_LEADER ? advise_leader(election) : ADVICE_STAY;
}

int election_successor(const struct election *election, bool must_be_fit)
{
    const struct liveness *view = &election->liveness;
    int best = NO_MEMBER;
    FOR_MEMBERS (peer, liveness_peers(view)) {
        if (!election_may_succeed(election, peer) ||
            (must_be_fit && (view->beats[peer].flags & BEAT_UNFIT) != 0))
            continue;
        if (best == NO_MEMBER || goes_before(view, peer, best))
            best = peer;
    }
    return best;
}

uint16_t election_standing(const struct election *election, enum standing standing)
{
    uint16_t set = 0;
    FOR_MEMBERS (member, election->liveness.alive) {
        if (election->liveness.beats[member].standing == standing)
            set |= member_bit(member);
    }
    return set;
}

uint16_t election_in_doubt(const struct election *election)
{
    uint16_t set = 0;
    FOR_MEMBERS (member, election->liveness.alive) {
        if ((election->liveness.beats[member].flags & BEAT_IN_DOUBT) != 0)
            set |= member_bit(member);
    }
    return set;
}

/* Whether the live members could elect one of them, each by its own list of voters. */
static bool election_is_possible(const struct election *election)
{
    const struct beat *beats = election->liveness.beats;
    uint16_t sound = election_standing(election, STANDING_SOUND);
    FOR_MEMBERS (member, sound) {
        const struct beat *candidate = &beats[member];
        uint16_t votes = 0;
        FOR_MEMBERS (voter, sound) {
            if (!log_is_ahead(beats[voter].last_epoch, beats[voter].tail, candidate->last_epoch,
                              candidate->tail))
                votes |= member_bit(voter);
        }
        if ((candidate->flags & BEAT_LEARNER) == 0 &&
            is_quorum(votes, election_in_doubt(election), candidate->voters))
            return true;
    }
    return false;
}

/* Of equal logs, one whose member has its state goes first, and then the lowest index. */
static bool is_better_source(const struct beat *beat, const struct beat *other)
{
    if (beat->last_epoch == other->last_epoch && beat->tail == other->tail)
        return beat->standing != STANDING_BLANK && other->standing == STANDING_BLANK;
    return log_is_ahead(beat->last_epoch, beat->tail, other->last_epoch, other->tail);
}

enum recovery_advice election_advise_recovery(const struct election *election, int *source)
{
    const struct liveness *view = &election->liveness;
    uint16_t able = view->alive & ~election_standing(election, STANDING_FORKED);
    *source = next_member(able, NO_MEMBER);
    FOR_MEMBERS (member, able) {
        if (view->beats[member].backs != 0)
            return RECOVERY_NOT_NEEDED;
        if (is_better_source(&view->beats[member], &view->beats[*source]))
            *source = member;
    }
    if (election_is_possible(election))
        return RECOVERY_NOT_NEEDED;
    /* Each change of members was synced by a majority, so the best log has the list that counts. */
    return *source != NO_MEMBER && is_majority(able, view->beats[*source].voters)
               ? RECOVERY_POSSIBLE
               : RECOVERY_NO_MAJORITY;
}

uint64_t election_highest_ceiling(const struct election *election)
{
    uint64_t highest = 0;
    FOR_MEMBERS (member, election->liveness.members)
        highest = max_u64(highest, election->liveness.beats[member].ceiling);
    return highest;
}

/* Rule 9: a promise can only have gone to a member, so none may be unknown to this one. */
static bool knows_every_member(const struct liveness *view)
{
    uint32_t version = own_beat(view)->configuration_version;
    FOR_MEMBERS (member, view->members) {
        const struct beat *beat = &view->beats[member];
        /* No leader can cut a change that was dropped from a blank member's log. It counts as
         * empty. */
        uint16_t listed = beat->standing == STANDING_BLANK ? 0 : beat->listed;
        if (beat->configuration_version > version ||
            (beat->configuration_version == version && (listed & ~view->members) != 0))
            return false;
    }
    return true;
}

enum standing election_first_standing(const struct election *election)
{
    const struct liveness *view = &election->liveness;
    if (view->heard != view->members || !knows_every_member(view))
        return STANDING_BLANK;
    FOR_MEMBERS (member, view->members) {
        const struct beat *beat = &view->beats[member];
        /* A ring that somebody may write can hold entries that its owner has not seen yet. */
        if (beat->tail != 0 || beat->writer != NO_MEMBER || beat->standing == STANDING_RECOVERING ||
            beat->standing == STANDING_FORKED || beat->configuration_version > 1)
            return STANDING_RECOVERING;
    }
    /*
     * One round of beats is no snapshot. A member may have taken a record after we heard it, the
     * leader then committed it on our forgotten word, and lost its own copy before we heard that.
     */
    bool twice = view->heard_again == without_member(view->members, view->self);
    return twice ? STANDING_SOUND : STANDING_BLANK;
}
