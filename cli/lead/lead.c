/* baton lead: watches the cluster, and tells the supervisor in which epoch to run the command. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/lead/run_lock.h"
#include "cli/members.h"
#include "cli/output.h"
#include "cli/supervisor/supervisor.h"
#include "client/watcher.h"
#include "common/config/survey.h"

#define DEFAULT_GRACE_NS (5 * SECOND)
#define RENEW_EVERY_MS 100
#define PERMIT_NS SECOND /* the command is stopped if no renewal comes for so long */

struct lead {
    const struct invocation *invocation;
    const char *name; /* the command's */
    struct reservation reservation;
    struct supervisor supervisor;
    struct baton_watcher *watcher;
    int signals;
    uint64_t epoch;                /* in which the command should run, or zero */
    struct supervisor_report exit; /* the latest of a command that ended by itself */
    bool leaving;
    int status;
};

static void leave(struct lead *lead, int status)
{
    if (!lead->leaving)
        lead->status = status;
    lead->leaving = true;
    supervisor_stop(&lead->supervisor);
}

static void renew_permit(const struct lead *lead)
{
    supervisor_permit(&lead->supervisor, (struct permit){.run = lead->epoch,
                                                         .until_ns = clock_boot_ns() + PERMIT_NS,
                                                         .kill_ns = PERMIT_NEVER,
                                                         .fatal_ns = PERMIT_NEVER});
}

static void reopen_watcher(struct lead *lead)
{
    baton_watcher_close(lead->watcher);
    enum baton_code code = baton_watcher_open(&lead->invocation->options, &lead->watcher);
    if (code == BATON_OK && baton_watcher_fd(lead->watcher) < 0)
        code = BATON_NO_RESOURCES;
    if (code == BATON_OK)
        watcher_reserve(lead->watcher, lead->reservation);
    else
        leave(lead, (int)report_failure(code, baton_watcher_message(lead->watcher)));
}

static void print_leadership(const struct lead *lead, const struct baton_leadership *state)
{
    if ((state->flags & BATON_NO_CONTACT) != 0)
        complain("%s", baton_watcher_message(lead->watcher));
    else if (state->leader == BATON_NOBODY)
        complain("no member leads");
    else
        complain("member %d leads in epoch %" PRIu64, state->leader, state->epoch);

    enum reservation_verdict verdict = watcher_verdict(lead->watcher);
    if (verdict == RESERVATION_TAKEN)
        complain("standing by, since another host runs the same command in this epoch");
    else if (verdict == RESERVATION_TOO_MANY)
        complain("standing by, since %d other commands run in this epoch", MAX_RESERVATIONS);
}

static void follow_leadership(struct lead *lead)
{
    const struct baton_leadership *state;
    enum baton_code code = BATON_OK;
    while (!lead->leaving && (code = baton_watcher_next(lead->watcher, 0, &state)) == BATON_OK) {
        lead->epoch = (state->flags & BATON_LEADS_HERE) != 0 ? state->epoch : 0;
        if (lead->exit.event == SUPERVISOR_EXITED && lead->exit.run == lead->epoch) {
            leave(lead, lead->exit.value);
            return;
        }
        renew_permit(lead);
        print_leadership(lead, state);
    }
    if (code == BATON_DENIED)
        leave(lead, (int)report_failure(code, baton_watcher_message(lead->watcher)));
}

/*
 * A command may well exit because its epoch was refused, before we have heard that it is over.
 * That must not end the standby, so a new watcher asks a majority.
 */
static void take_exit(struct lead *lead, struct supervisor_report report)
{
    complain("%s exited with status %d", lead->name, report.value);
    lead->exit = report;
    if (!lead->leaving)
        reopen_watcher(lead);
}

/* False once the supervisor is gone. */
static bool take_reports(struct lead *lead)
{
    for (;;) {
        struct supervisor_report report = supervisor_receive(&lead->supervisor);
        switch (report.event) {
        case SUPERVISOR_WAITING:
            complain("waiting for the same command to end under process %d, of another baton lead",
                     report.value);
            break;
        case SUPERVISOR_STARTED:
            complain("started %s for epoch %" PRIu64 ", as process %d", lead->name, report.run,
                     report.value);
            break;
        case SUPERVISOR_CANNOT_START:
            complain("cannot start %s: %s", lead->name, strerror(report.value));
            leave(lead, JOB_CANNOT_RUN);
            break;
        case SUPERVISOR_KILLING:
            complain("killing %s, which outlasted the grace time", lead->name);
            break;
        case SUPERVISOR_STOPPED:
            complain("stopped %s", lead->name);
            break;
        case SUPERVISOR_EXITED:
            take_exit(lead, report);
            break;
        default:
            return report.event == SUPERVISOR_NO_REPORT;
        }
    }
}

static void wait_for_events(struct lead *lead)
{
    struct pollfd events[] = {
        {.fd = lead->leaving ? -1 : lead->signals, .events = POLLIN},
        {.fd = lead->leaving ? -1 : baton_watcher_fd(lead->watcher), .events = POLLIN},
        {.fd = lead->supervisor.socket, .events = POLLIN},
    };
    if (poll(events, sizeof events / sizeof *events, RENEW_EVERY_MS) > 0 && events[0].revents != 0)
        leave(lead, EXIT_DONE);
}

static int run_loop(struct lead *lead)
{
    reopen_watcher(lead);
    while (take_reports(lead)) {
        follow_leadership(lead);
        renew_permit(lead);
        wait_for_events(lead);
    }
    baton_watcher_close(lead->watcher);
    if (supervisor_reap(&lead->supervisor))
        return lead->status;
    return fail_with(EXIT_FAILED, "the process that kept %s has died, and took it along",
                     lead->name);
}

static pid_t take_turn(const void *lock, uint64_t epoch)
{
    pid_t other = run_lock_take(lock, epoch_owner(epoch));
    return other == RUN_LOCK_AGAIN ? TURN_UNKNOWN : other;
}

static void end_turn(const void *lock)
{
    run_lock_release(lock);
}

static bool export_epoch(const struct permit *permit)
{
    return job_export("BATON_EPOCH", permit->run) &&
           job_export("BATON_NODE", (uint64_t)epoch_owner(permit->run));
}

static enum exit_status run_lead(const struct invocation *invocation)
{
    char *const *words = invocation->operands;
    uint64_t grace_ns = flag_duration(invocation, "--grace", DEFAULT_GRACE_NS);
    if (words[0] == NULL)
        exit_usage("an argument is missing: -- CMD... (see baton lead --help)");
    /* A standby should not find this out at the failover. */
    job_check_program(words[0]);
    const struct config *config = read_hosts_file(invocation);
    if (pinned_member(invocation) == NO_MEMBER && survey_members_here(config, NO_MEMBER) == 0)
        exit_usage("%s lists no address of this host: name a member with --node", config->path);
    /* The command gets the same hosts file, from whichever folder it works in. */
    (void)setenv("BATON_HOSTS", config->path, 1);

    struct run_lock lock = run_lock_open(RUN_LOCK_FOLDER, words);
    struct lead lead = {
        .invocation = invocation,
        .name = words[0],
        .reservation = lock.reservation,
        .signals = supervisor_catch_signals(),
    };
    struct supervisor_plan plan = {
        .words = words,
        .grace_ns = grace_ns,
        .context = &lock,
        .take_turn = take_turn,
        .end_turn = end_turn,
        .export = export_epoch,
    };
    if (lead.signals < 0 || !supervisor_start(&lead.supervisor, &plan))
        return fail_with(EXIT_FAILED, "cannot start a process: %s", strerror(errno));
    return (enum exit_status)run_loop(&lead);
}

const struct command lead_command = {
    .name = "lead",
    .operands = "-- CMD...",
    .operand_count = ANY_NUMBER,
    .runs_operands = true,
    .summary = "run a command while this host's member leads",
    .details =
        "Starts CMD, with BATON_EPOCH set, whenever this host's member (or --node) leads.\n"
        "Stops CMD's process group when that epoch ends, when the member dies or hangs, and\n"
        "when this command is stopped or killed. If CMD exits by itself while the member\n"
        "leads, this command exits with its status. A frozen host's CMD can overlap its\n"
        "successor's, so it must fence what it does with the epoch. If several hosts have\n"
        "the same CMD for one member, one runs it and the others stand by.",
    .flags =
        (const struct flag[]){
            {"--grace", "TIME", "between SIGTERM and SIGKILL (default: 5s)"},
            {0},
        },
    .run = run_lead,
};
