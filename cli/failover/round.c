#include "cli/failover/round.h"

#include <signal.h>

#include "cli/command.h"
#include "common/wire/fault.h"
#include "common/wire/member.h"

#define PROGRESS_POLL_NS MILLISECOND

/* The load takes up to a tick to notice a surge. The fault comes at a random time after that. */
#define SURGE_LEAD_NS (1200 * MICROSECOND)
#define SURGE_SPREAD_NS (500 * MICROSECOND)

/* A live member thaws by its own clock, so it is frozen long enough for the others to notice. */
#define TIMEOUTS_FROZEN 3

/* An attempt misses if the leader stays, or changes by itself. A busy host can cause either. */
#define MAX_ATTEMPTS 5

const char *const fault_names[FAULT_KINDS] = {
    [FAULT_KILL] = "kill",
    [FAULT_FREEZE] = "freeze",
    [FAULT_TRANSFER] = "transfer",
    [FAULT_ISOLATE] = "isolate",
};

enum result {
    RESULT_DONE,
    RESULT_MISSED,
    RESULT_FAILED,
};

struct attempt {
    struct round *round;
    struct cluster *cluster;
    struct load *load;
    unsigned number;
    struct leadership leadership;
    uint64_t over_ns; /* when the fault ends by itself, or zero if it lasts until it is healed */
    struct error *error;
};

static enum result give_up(const struct attempt *attempt, enum result result, const char *why)
{
    error_set(attempt->error, "%s", why);
    return result;
}

static struct baton *leader_of(const struct attempt *attempt)
{
    return attempt->cluster->members[attempt->leadership.leader];
}

static enum result hand_over(const struct attempt *attempt, int successor)
{
    if (baton_transfer(leader_of(attempt), successor, NULL) == BATON_OK)
        return RESULT_DONE;
    return give_up(attempt, RESULT_MISSED, baton_message(leader_of(attempt)));
}

/* Waits a moment. False, with the reason, if the test cannot go on. */
static bool wait_on(const struct attempt *attempt, uint64_t since_ns, const char *complaint)
{
    uint64_t settle_ns = attempt->cluster->plan->settle_ns;
    if (cluster_check(attempt->cluster, attempt->error) != 0)
        return false;
    if (load_progress(attempt->load).failed) {
        *attempt->error = attempt->load->failure;
        return false;
    }
    if (clock_now_ns() >= since_ns + settle_ns) {
        error_set(attempt->error, "%s within %.3g s", complaint, (double)settle_ns / SECOND);
        return false;
    }
    pause_for(PROGRESS_POLL_NS);
    return true;
}

/* Leaves a settled cluster, in which the victim leads and commits the load's entries. */
static enum result prepare(struct attempt *attempt)
{
    int victim = attempt->cluster->plan->victim;
    if (cluster_settle(attempt->cluster, &attempt->leadership, attempt->error) != 0)
        return RESULT_FAILED;
    if (victim != NO_MEMBER && victim != attempt->leadership.leader) {
        if (hand_over(attempt, victim) != RESULT_DONE)
            return RESULT_MISSED;
        if (cluster_settle(attempt->cluster, &attempt->leadership, attempt->error) != 0)
            return RESULT_FAILED;
        if (victim != attempt->leadership.leader)
            return give_up(attempt, RESULT_MISSED, "the victim does not stay leader");
    }
    uint64_t since_ns = clock_now_ns();
    while (load_progress(attempt->load).epoch < attempt->leadership.epoch) {
        if (!wait_on(attempt, since_ns, "the leader committed nothing"))
            return RESULT_FAILED;
    }
    return RESULT_DONE;
}

static enum result request(struct attempt *attempt, enum baton_fault fault, uint64_t duration_ns)
{
    duration_ns = min_u64(duration_ns, MAX_FAULT_NS);
    enum baton_code code = baton_inject_fault(leader_of(attempt), fault, duration_ns);
    attempt->over_ns = clock_now_ns() + duration_ns;
    /* A kill may cut off its own answer. Whether it struck shows soon enough. */
    if (code == BATON_OK || code == BATON_OUTCOME_UNKNOWN)
        return RESULT_DONE;
    return give_up(attempt, RESULT_FAILED, baton_message(leader_of(attempt)));
}

static int member_after(const struct config *config, int member)
{
    size_t place = (size_t)(config_member(config, member) - config->members);
    return config->members[(place + 1) % config->member_count].index;
}

static enum result inject(struct attempt *attempt)
{
    const struct cluster *cluster = attempt->cluster;
    enum fault fault = attempt->round->fault;
    int victim = attempt->leadership.leader;
    uint64_t timeout_ns = cluster->config->timeout_ns;
    if (fault == FAULT_TRANSFER)
        return hand_over(attempt, member_after(cluster->config, victim));
    if (fault == FAULT_ISOLATE)
        return request(attempt, BATON_FAULT_ISOLATE, cluster->plan->settle_ns);
    if (cluster->scratch != NULL) {
        scratch_signal(cluster->scratch, victim, fault == FAULT_KILL ? SIGKILL : SIGSTOP);
        return RESULT_DONE;
    }
    if (fault == FAULT_KILL)
        return request(attempt, BATON_FAULT_KILL, timeout_ns << attempt->number);
    return request(attempt, BATON_FAULT_FREEZE, (TIMEOUTS_FROZEN * timeout_ns) << attempt->number);
}

static enum result await_successor(const struct attempt *attempt)
{
    struct round *round = attempt->round;
    uint64_t over_ns = attempt->over_ns;
    bool ends_soon = over_ns != 0 && round->fault != FAULT_ISOLATE;
    struct load_progress progress;
    while ((progress = load_progress(attempt->load)).new_epoch == 0) {
        if (over_ns != 0 && progress.commit_ns > over_ns + attempt->cluster->config->timeout_ns)
            return give_up(attempt, RESULT_MISSED, "the leader outlasted the fault");
        if (!wait_on(attempt, ends_soon ? over_ns : round->injected_ns,
                     "no new leader committed anything"))
            return RESULT_FAILED;
    }
    if (progress.new_epoch_ns <= round->injected_ns)
        return give_up(attempt, RESULT_MISSED, "the leader changed by itself");
    round->successor = epoch_owner(progress.new_epoch);
    round->gap_ns = progress.new_epoch_ns - round->injected_ns;
    if (round->successor == round->victim)
        return give_up(attempt, RESULT_MISSED, "the leader came back and was elected again");
    return RESULT_DONE;
}

static int heal(const struct attempt *attempt, struct error *error)
{
    struct scratch *scratch = attempt->cluster->scratch;
    enum fault fault = attempt->round->fault;
    uint64_t now_ns = clock_now_ns();
    if (fault == FAULT_ISOLATE) {
        /* If this fails the isolation still ends, by the member's own clock. */
        (void)baton_inject_fault(leader_of(attempt), BATON_FAULT_ISOLATE, 0);
    } else if (scratch == NULL) {
        pause_for(attempt->over_ns > now_ns ? attempt->over_ns - now_ns : 0);
    } else if (fault == FAULT_FREEZE) {
        scratch_signal(scratch, attempt->leadership.leader, SIGCONT);
    } else if (fault == FAULT_KILL) {
        scratch_reap(scratch, attempt->leadership.leader);
        return scratch_start(scratch, error);
    }
    return 0;
}

static enum result try_once(struct attempt *attempt)
{
    enum result result = prepare(attempt);
    if (result != RESULT_DONE)
        return result;
    load_surge(attempt->load, attempt->leadership.epoch);
    pause_for(SURGE_LEAD_NS + clock_now_ns() % SURGE_SPREAD_NS);
    attempt->round->victim = attempt->leadership.leader;
    attempt->round->injected_ns = clock_now_ns();
    result = inject(attempt);
    if (result == RESULT_DONE)
        result = await_successor(attempt);

    /* The victim is to come back to a log that has moved on. */
    if (result == RESULT_DONE)
        pause_for(attempt->cluster->plan->pause_ns / 4);
    struct error unhealed;
    if (heal(attempt, &unhealed) != 0 && result != RESULT_FAILED)
        return give_up(attempt, RESULT_FAILED, unhealed.text);
    return result;
}

int round_run(struct round *round, struct cluster *cluster, struct load *load, struct error *error)
{
    for (unsigned number = 0; number < MAX_ATTEMPTS; number++) {
        struct attempt attempt = {round, cluster, load, number, .error = error};
        enum result result = try_once(&attempt);
        if (result == RESULT_FAILED)
            return -1;
        if (result == RESULT_DONE)
            return cluster_settle(cluster, &attempt.leadership, error);
    }
    return error_set(error, "%d attempts brought no failover; in the last, %s", MAX_ATTEMPTS,
                     error->text);
}
