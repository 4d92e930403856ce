#include "member/status.h"

#include "common/base/text.h"

static enum member_role role_of(const struct member_status *status, int member)
{
    const struct cluster_view *view = status->context->view;
    const struct beat *beat = &view->beats[member];
    if (!has_member(view->alive, member))
        return MEMBER_UNREACHABLE;
    if (beat->standing == STANDING_FORKED)
        return MEMBER_FORKED;
    if (beat->standing == STANDING_BLANK)
        return MEMBER_BLANK;
    if (beat->role == ROLE_FOLLOWER &&
        !has_member(log_configuration(status->context->log)->voters, member))
        return MEMBER_LEARNER;
    if (beat->standing == STANDING_RECOVERING)
        return MEMBER_RECOVERING;
    if (beat->role == ROLE_FOLLOWER)
        return MEMBER_FOLLOWER;
    return beat->role == ROLE_LEADER ? MEMBER_LEADER : MEMBER_CANDIDATE;
}

static bool peers_back_an_unreachable_member(const struct cluster_view *view)
{
    FOR_MEMBERS (peer, view_live_peers(view)) {
        int backed = epoch_owner(view->beats[peer].backs);
        if (backed != NO_MEMBER && !has_member(view->alive, backed))
            return true;
    }
    return false;
}

/* A refused peer is called again every second, so a refusal that is older has been mended. */
#define REFUSAL_NS (3 * SECOND)

#define FORK_REMEDY                                                                              \
    "Save its entries with `baton backup --stale --node N`; then stop it, move its data folder " \
    "away, and start it again"

void status_note_refusal(struct member_status *status, int peer, bool is_fork, const char *why)
{
    status->refusal.peer = peer;
    status->refusal.until_ns = status->context->now_ns + REFUSAL_NS;
    if (is_fork)
        status->refusal.fork_until_ns = status->refusal.until_ns;
    error_set(&status->refusal.why, "%s", why);
}

struct teller {
    const struct member_status *status;
    char *text;
    size_t capacity;
};

/* Each of the functions that use this gives true if it has had something to tell. */
#define TELL(teller, ...) (text_append((teller)->text, (teller)->capacity, __VA_ARGS__), true)

static bool tell_refusal(const struct teller *teller)
{
    const struct member_status *status = teller->status;
    return status->context->now_ns < status->refusal.until_ns &&
           !has_member(status->peers->linked, status->refusal.peer) &&
           TELL(teller, "member %d and this one refuse each other: %s", status->refusal.peer,
                status->refusal.why.text);
}

static bool tell_own_fork(const struct teller *teller)
{
    struct replica_status own = replica_status(teller->status->context->replica);
    if (own.standing == STANDING_FORKED)
        return TELL(teller,
                    "this member's log has forked: the cluster went on without entries that "
                    "were committed here, so it serves nothing. " FORK_REMEDY);
    return own.disputed != 0 &&
           TELL(teller,
                "the logs of this member and of %s have forked, so neither is served. Start every "
                "member, or choose the one to give up. " FORK_REMEDY,
                members_text(own.disputed).text);
}

/* The members whose logs contradict each other, if the rest cannot elect a leader without them. */
static uint16_t find_deadlock(const struct member_status *status)
{
    const struct cluster_view *view = status->context->view;
    uint16_t disputing = without_member(view_flagged(view, BEAT_DISPUTES), view->self);
    uint16_t rest = view_standing(status->context->view, STANDING_SOUND) & ~disputing;
    return is_majority(rest, view->voters) ? 0 : disputing;
}

/* The other side refuses to link, and this one is too small to elect a leader. */
static bool is_shut_out(const struct member_status *status)
{
    const struct cluster_view *view = status->context->view;
    return status->context->now_ns < status->refusal.fork_until_ns &&
           !is_majority(view->alive, view->voters);
}

bool status_is_halted_by_fork(const struct member_status *status)
{
    return status->context->leader_epoch == 0 &&
           (!replica_may_serve(status->context->replica) || find_deadlock(status) != 0 ||
            is_shut_out(status));
}

static bool tell_peer_fork(const struct teller *teller)
{
    uint16_t forked = view_standing(teller->status->context->view, STANDING_FORKED);
    return forked != 0 &&
           TELL(teller,
                "the log of %s has forked from the cluster's, and is not served. " FORK_REMEDY,
                members_text(forked).text);
}

/* Rule 9. `who` are the members that are asked about. */
static bool tell_awaited(const struct teller *teller, uint16_t who)
{
    const struct member_status *status = teller->status;
    const struct cluster_view *view = status->context->view;
    FOR_MEMBERS (blank, who & view_standing(status->context->view, STANDING_BLANK)) {
        uint16_t awaited = view->members & ~view->beats[blank].heard;
        int first = next_member(awaited, NO_MEMBER);
        if (first == NO_MEMBER)
            continue;
        const struct seat *seat = &log_configuration(status->context->log)->seats[first];
        return TELL(teller,
                    "member %d has no data to vouch for, and must hear from every other member "
                    "first: it waits for %s (%s%s, port %u). Start what is unreachable%s",
                    blank, members_text(awaited).text,
                    awaited != member_bit(first) ? "the first at " : "", seat->address, seat->port,
                    status->context->leader_epoch != 0 ? ", or use `baton member remove`" : "");
    }
    return false;
}

static bool tell_why_no_leader(const struct teller *teller)
{
    const struct cluster_view *view = teller->status->context->view;
    int via = teller->status->context->detour.via;
    uint16_t disputing = find_deadlock(teller->status);
    if (disputing != 0)
        return TELL(teller,
                    "the logs of %s have forked, so none is served. Start every member, or choose "
                    "the one to give up. " FORK_REMEDY,
                    members_text(disputing).text);
    if (peers_back_an_unreachable_member(view))
        return TELL(teller, "other members follow a leader that this one cannot reach: check the "
                            "link to it") &&
               (via == NO_MEMBER || TELL(teller, ". Meanwhile it serves through member %d", via));
    uint16_t sound = view_standing(view, STANDING_SOUND);
    uint16_t in_doubt = view_flagged(view, BEAT_IN_DOUBT);
    if (is_quorum(sound, in_doubt, view->voters))
        return TELL(teller, "an election is under way");
    if (is_majority(sound, view->voters))
        return TELL(teller,
                    "the last write of %s is damaged, and may have been acknowledged. Start any "
                    "members that are unreachable, or accept the loss with `baton recover`",
                    members_text(in_doubt).text);
    if (tell_refusal(teller) || tell_peer_fork(teller) || tell_awaited(teller, view->members))
        return true;
    if (view_standing(view, STANDING_BLANK) != 0)
        return TELL(teller, "a member with no data is meeting the others");
    if (!is_majority(view->alive, view->voters))
        return TELL(teller, "this member cannot reach a majority");
    return TELL(teller,
                "too few of the reachable members are sound: the others may have lost acknowledged "
                "entries. Start any that are unreachable, or accept the loss with `baton recover`");
}

/* How many entries lie before all that the machine needs. */
static uint64_t entries_before(const struct machine *machine)
{
    return min_u64(machine_hold(machine).index, machine->from.index);
}

static bool reaches_further_back(const struct machine *machine, const struct machine *other)
{
    if (entries_before(machine) != entries_before(other))
        return entries_before(machine) < entries_before(other);
    return machine->from.position < other->from.position;
}

/* The machine that needs older records than the kept entries do, and than any other; or NULL. */
static const struct machine *find_holder(const struct log *log)
{
    const struct registry *registry = log_committed_registry(log);
    const struct machine *copies = log_carried(log);
    uint64_t oldest = log_oldest_index(log);
    const struct machine *holder = NULL;
    for (size_t i = 0; i < registry->count; i++) {
        const struct machine *machine = &registry->machines[i];
        if (strcmp(machine->name, CARRIED_NAME) != 0 &&
            (holder == NULL || reaches_further_back(machine, holder)))
            holder = machine;
    }
    if (holder == NULL)
        return NULL;
    if (copies != NULL && oldest < copies->next_index)
        return reaches_further_back(holder, copies) ? holder : NULL;
    return entries_before(holder) + 1 < oldest || holder->from.index < oldest ? holder : NULL;
}

static bool tell_how_to_make_room(const struct teller *teller)
{
    const struct machine *holder = find_holder(teller->status->context->log);
    if (holder == NULL)
        return TELL(teller, "free some space, or trim the log");
    if (machine_name_is_built_in(holder->name))
        return TELL(teller,
                    "free some space. No trim helps, since %s holds the log's start until its next "
                    "snapshot",
                    strcmp(holder->name, USERS_NAME) == 0 ? "the table of users" : "the key store");
    return TELL(teller,
                "no trim helps while the machine %s holds the log's start. Free some space and run "
                "a replica, which takes a snapshot, or give it up with `baton machine drop %s`",
                holder->name, holder->name);
}

/* A follower that has skipped ahead lacks the snapshot too, but only until it has caught up. */
static bool tell_stranded_keys(const struct teller *teller)
{
    const struct context *context = teller->status->context;
    int leader = epoch_owner(context->leader_epoch);
    if (!applier_is_stranded(teller->status->applier) ||
        context->log->tail.position < context->view->beats[leader].tail)
        return false;
    if (leader != context->view->self)
        return TELL(teller,
                    "this member's key store is stranded, with no snapshot to start from: see "
                    "`baton status --node %d`. If all is well there, stop this member, move its "
                    "data folder away, and start it again",
                    leader);
    if (registry_was_lost(log_latest_registry(context->log)))
        return TELL(teller, "a recovery has lost the key store and every machine, so they are "
                            "refused. Restore a backup, or let all start empty with `baton "
                            "machine drop " KEY_STORE_NAME "`");
    return TELL(teller, "the key store is stranded, with no snapshot to start from, so keys and "
                        "locks are refused. Restore a backup, or give up every key with `baton "
                        "machine drop " KEY_STORE_NAME "`");
}

static bool tell_damaged_keys(const struct teller *teller)
{
    const struct playback *playback = &teller->status->applier->playback;
    return playback->stays_damaged &&
           TELL(teller,
                "this member's key store cannot get past a damaged record, near entry %ju. Start "
                "any members that are down. If none has a good copy, restore a backup, or give up "
                "every key with `baton machine drop " KEY_STORE_NAME "`",
                (uintmax_t)playback_at(playback).index + 1);
}

static bool tell_own_trouble(const struct teller *teller)
{
    const struct member_status *status = teller->status;
    struct replica_status own = replica_status(status->context->replica);
    if (own.is_unlisted)
        return TELL(teller,
                    "the cluster does not list this member: add it with `baton member add`");
    if (tell_own_fork(teller))
        return true;
    if (status->context->leader_epoch == 0 && own.is_beyond_repair)
        return TELL(teller,
                    "this member's log is damaged after entry %ju, and no reachable member has a "
                    "good copy. Start the others, or give up the rest with `baton recover`",
                    (uintmax_t)view_own_beat(status->context->view)->last_index);
    if (status->context->leader_epoch == 0)
        return tell_why_no_leader(teller);
    if (status->disk->is_full)
        return TELL(teller, "this member's disk is full: ") && tell_how_to_make_room(teller);
    if (disk_seems_hung(status->disk))
        return TELL(teller, "this member's disk does not answer");
    if (tell_damaged_keys(teller))
        return true;
    if (own.is_damaged)
        return TELL(teller, "this member's log is damaged, and no peer has sent a good copy yet");
    return tell_awaited(teller, member_bit(status->context->settings.self)) ||
           tell_stranded_keys(teller);
}

bool status_is_troubled(const struct member_status *status)
{
    char text[1] = "";
    return tell_own_trouble(&(struct teller){status, text, sizeof text});
}

void status_tell_trouble(const struct member_status *status, char *text, size_t capacity)
{
    struct teller teller = {status, text, capacity};
    if (tell_own_trouble(&teller) || tell_peer_fork(&teller) || tell_refusal(&teller) ||
        tell_awaited(&teller, log_configuration(status->context->log)->members))
        return;
    if (status->context->settings.durable || replica_status(status->context->replica).has_reserve)
        return;
    text_append(text, capacity,
                "this member's disk has no room to save its ring at a stop, so it is as slow as "
                "under durability = disk: ");
    tell_how_to_make_room(&teller);
}

static void fill_holder(const struct log *log, struct status_report *report)
{
    const struct machine *holder = find_holder(log);
    if (holder == NULL)
        return;
    memcpy(report->holder, holder->name, sizeof report->holder);
    report->held_from = entries_before(holder) + 1;
}

void status_fill(const struct member_status *status, struct status_report *report)
{
    const struct cluster_view *view = status->context->view;
    const struct log *log = status->context->log;
    uint64_t epoch = status->context->leader_epoch;
    bool is_damaged = replica_status(status->context->replica).is_damaged;
    uint64_t era = view->beats[epoch != 0 ? epoch_owner(epoch) : view->self].era;
    *report = (struct status_report){
        .self = view->self,
        .leader = epoch_owner(epoch),
        .epoch = epoch != 0 ? epoch : log_last_epoch(log),
        .oldest = log_oldest_index(log),
        .level = (uint32_t)history_level(&log->history, log->commit.position),
        .configuration = *log_configuration(log),
        .log_bytes = log->tail.position - log->first.position,
    };
    fill_holder(log, report);
    text_append(report->fabric, sizeof report->fabric, "%s", status->context->fabric->name);
    text_append(report->fabric_details, sizeof report->fabric_details, "%s",
                status->context->fabric->details);
    text_append(report->durability, sizeof report->durability, "%s",
                status->context->settings.durable ? "disk" : "memory");
    status_tell_trouble(status, report->trouble, sizeof report->trouble);

    FOR_MEMBERS (member, report->configuration.members) {
        const struct beat *beat = &view->beats[member];
        report->tails[report->member_count] =
            member == view->self ? log->tail.position : beat->tail;
        struct member_report *row = &report->members[report->member_count++];
        row->index = member;
        row->role = (int32_t)role_of(status, member);
        row->writer = row->role == MEMBER_UNREACHABLE ? NO_MEMBER : beat->writer;
        row->commit = member == view->self ? log->commit.index : beat->commit_index;
        row->last = member == view->self && !is_damaged ? log->tail.index : beat->last_index;
        if (member == view->self || (row->role != MEMBER_FORKED && beat->era == era))
            report->commit = max_u64(report->commit, row->commit);
    }
}
