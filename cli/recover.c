/* baton recover */
#include <inttypes.h>
#include <stdio.h>

#include "cli/members.h"
#include "cli/output.h"

#define POLL_NS (10 * MILLISECOND)

struct plan {
    int source;
    uint64_t last;   /* in the source's log */
    uint64_t commit; /* the newest entry that a reachable member knows to be committed */
    uint16_t reachable;
    uint16_t unreachable;
    uint16_t forked;
    uint64_t lasts[MAX_MEMBERS];
    uint64_t commits[MAX_MEMBERS];
};

static void survey(const struct baton_status *status, struct plan *plan)
{
    for (size_t i = 0; i < status->member_count; i++) {
        const struct baton_member *member = status->members[i];
        if (member->index < 0 || member->index >= MAX_MEMBERS)
            continue;
        if (member->role == BATON_ROLE_UNREACHABLE) {
            plan->unreachable |= member_bit(member->index);
        } else if (member->role == BATON_ROLE_FORKED) {
            plan->forked |= member_bit(member->index);
        } else {
            plan->reachable |= member_bit(member->index);
            plan->commits[member->index] = member->commit;
            plan->lasts[member->index] = member->last;
            plan->commit = max_u64(plan->commit, member->commit);
        }
    }
}

/* Any member may hold the best log, but with a leader there is nothing to recover. */
static bool is_accounted_for(const struct baton_status *status, const struct baton_member *member)
{
    return member->role != BATON_ROLE_UNREACHABLE || status->leader != BATON_NOBODY;
}

static void print_plan(const struct plan *plan, bool act)
{
    printf("%s member %d's log, up to entry %" PRIu64 ".\n\n",
           act ? "Recovering from" : "A recovery would take", plan->source, plan->last);
    FOR_MEMBERS (member, plan->reachable | plan->unreachable) {
        if (has_member(plan->unreachable, member))
            printf("  member %d is unreachable, and may hold entries that the others lack\n",
                   member);
        else
            printf("  member %d has entries up to %" PRIu64 "\n", member, plan->lasts[member]);
    }
    FOR_MEMBERS (member, plan->forked)
        printf("  member %d has forked, and takes no part\n", member);
    printf("\nAny entry after %" PRIu64 " is lost, even if it was acknowledged, and its index is "
           "used again.\n",
           plan->last);
    puts("So is any change to keys, leases or machines that this log lacks, and every lock is "
         "void.");
    if (plan->commit > plan->last)
        printf("Entries up to %" PRIu64 " are known to have been committed.\n", plan->commit);
    puts("Every other member keeps what matches this log, and sets the rest aside as old-* files "
         "in its data folder.");
    if (plan->unreachable != 0)
        printf("An unreachable member does so when it returns.%s\n",
               act ? "" : " Start it first if you can.");
}

/* Those that know of committed entries beyond the source's end. */
static uint16_t find_losers(const struct plan *plan)
{
    uint16_t losers = 0;
    FOR_MEMBERS (member, plan->reachable)
        losers |= plan->commits[member] > plan->last ? member_bit(member) : 0;
    return losers;
}

static json_t *plan_json(const struct plan *plan, bool recovered)
{
    return json_pack("{sb si sI so so}", "recovered", recovered, "source", plan->source, "last",
                     (json_int_t)plan->last, "set_aside", members_json(find_losers(plan)),
                     "unreachable", members_json(plan->unreachable));
}

/* Also sums up, in `held`, the logs of the members that are not sound yet. */
static bool is_recovered(const struct baton_status *status, uint64_t *held)
{
    bool recovered = status->leader != BATON_NOBODY;
    *held = 0;
    for (size_t i = 0; i < status->member_count; i++) {
        const struct baton_member *member = status->members[i];
        if (member->role == BATON_ROLE_RECOVERING || member->role == BATON_ROLE_BLANK) {
            recovered = false;
            *held += member->last + member->log_end;
        }
    }
    return recovered;
}

/* The source has found damage that nobody can mend, and has given the recovery up. */
static bool has_shrunk(const struct baton_status *status, const struct plan *plan)
{
    const struct baton_member *source = status_member(status, plan->source);
    if (status->leader != BATON_NOBODY || source == NULL ||
        source->role == BATON_ROLE_UNREACHABLE || source->last >= plan->last)
        return false;
    complain("not recovered: member %d's log is damaged after entry %" PRIu64 ", and no "
             "reachable member has a good copy. Start the others, or recover again to give up "
             "the rest",
             source->index, source->last);
    return true;
}

static enum exit_status conclude(const struct baton_status *status, const struct plan *plan,
                                 bool json)
{
    const struct baton_member *leader = status_member(status, status->leader);
    /* Somebody else's order came in between, or the leader was elected without one. */
    if (leader != NULL && leader->last < plan->last)
        return fail_with(EXIT_FAILED,
                         "member %d leads, but its log ends at entry %" PRIu64
                         ": look in the members' "
                         "logs for the cause, and in their old-* files for the rest",
                         leader->index, leader->last);
    if (!json)
        printf("\nRecovered: member %d leads.\n", status->leader);
    return EXIT_DONE;
}

/* Catching up can take long, so the default timeout counts only from the latest progress. */
static enum exit_status await_recovery(const struct invocation *invocation, struct baton *client,
                                       const struct plan *plan)
{
    uint64_t deadline_ns = deadline_of(invocation);
    uint64_t held = 0;
    const struct baton_status *status;
    while (baton_get_status(client, &status) == BATON_OK) {
        uint64_t held_before = held;
        if (is_recovered(status, &held))
            return conclude(status, plan, invocation->json);
        if (has_shrunk(status, plan))
            return EXIT_FAILED;
        if (!flag_given(invocation, "--timeout") && held != held_before)
            deadline_ns = deadline_of(invocation);
        if (clock_now_ns() >= deadline_ns) {
            complain("the recovery did not finish in time, and may yet: see `baton status`");
            if (status->trouble[0] != '\0')
                complain("as member %d sees it, %s", status->node, status->trouble);
            return EXIT_UNKNOWN;
        }
        pause_for(POLL_NS);
    }
    return report_failure(BATON_OUTCOME_UNKNOWN, baton_message(client));
}

static enum exit_status run_recover(const struct invocation *invocation)
{
    bool act = flag_given(invocation, "--yes");
    struct plan plan = {0};
    struct baton *client = open_client(invocation);
    /* The survey comes first: once a recovery has begun, the logs that it describes change. */
    survey(await_members(invocation, client, is_accounted_for, NO_MEMBER), &plan);
    exit_on_failure(client, (act ? baton_recover : baton_plan_recovery)(client, &plan.source));
    plan.last = plan.lasts[plan.source];
    if (!invocation->json)
        print_plan(&plan, act);
    (void)output_flush();

    enum exit_status status = act ? await_recovery(invocation, client, &plan) : EXIT_FAILED;
    if (invocation->json)
        print_json(plan_json(&plan, status == EXIT_DONE));
    if (!act)
        complain("nothing was changed: `baton recover --yes` goes ahead");
    baton_close(client);
    return status;
}

const struct command recover_command = {
    .name = "recover",
    .is_operators = true,
    .summary = "go on from the best log left, accepting a loss",
    .details = "For a cluster that waits because too many members may have lost entries. Explains\n"
               "whose log would become the cluster's and what may be lost, and fails. With --yes\n"
               "it goes ahead, and waits for a leader and for the reachable members to be sound.",
    .flags =
        (const struct flag[]){
            {"--yes", NULL, "accept the loss, and recover"},
            {0},
        },
    .run = run_recover,
};
