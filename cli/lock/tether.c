#include "cli/lock/tether.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/output.h"
#include "client/locks/keeper.h"

#define SWEEP_PAUSE_NS (200 * MICROSECOND)

uint64_t tether_ttl(const struct invocation *invocation)
{
    uint64_t ttl_ns = flag_duration(invocation, "--ttl", KEEPER_DEFAULT_TTL_NS);
    if (ttl_ns < KV_MIN_TTL_NS || ttl_ns > KV_MAX_TTL_NS)
        exit_usage("--ttl: it is from 10ms to 100 years");
    return ttl_ns;
}

static void block_signal(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
}

void tether_open(struct tether *tether, const struct invocation *invocation,
                 struct supervisor_plan plan)
{
    job_check_program(plan.words[0]);
    /* The command gets the same hosts file, from whichever folder it works in. */
    (void)setenv("BATON_HOSTS", read_hosts_file(invocation)->path, 1);
    *tether = (struct tether){
        .name = plan.words[0], .terminal = terminal_open(), .signals = supervisor_catch_signals()};
    block_signal(SIGTTOU);
    plan.tied_to = &tether->terminal;
    if (tether->signals < 0 || !orphans_adopt(&tether->spared) ||
        !supervisor_start(&tether->supervisor, &plan))
        exit((int)fail_with(EXIT_FAILED, "cannot start a process: %s", strerror(errno)));
}

/* The supervisor's death kills the command's group, and leaves us all that it had adopted. */
static void end_supervisor(struct tether *tether)
{
    if (tether->supervisor.pid == 0)
        return;
    (void)kill(tether->supervisor.pid, SIGKILL);
    (void)waitpid(tether->supervisor.pid, NULL, 0);
    tether->supervisor.pid = 0;
    while (orphans_kill(&tether->spared))
        pause_for(SWEEP_PAUSE_NS);
    terminal_take_back(&tether->terminal, tether->group);
}

static void finish(struct tether *tether, int status)
{
    tether->state = TETHER_DONE;
    tether->status = status;
}

static void take_report(struct tether *tether, struct supervisor_report report)
{
    switch (report.event) {
    case SUPERVISOR_STARTED:
        tether->state = TETHER_RUNNING;
        tether->group = report.value;
        block_signal(SIGTSTP); /* Ctrl-Z would only cost the lease */
        break;
    case SUPERVISOR_CANNOT_START:
        complain("cannot start %s: %s", tether->name, strerror(report.value));
        finish(tether, JOB_CANNOT_RUN);
        break;
    case SUPERVISOR_EXITED:
        finish(tether, report.value);
        break;
    case SUPERVISOR_STOPPED:
        tether->state = TETHER_STOPPED;
        break;
    case SUPERVISOR_GONE:
        end_supervisor(tether);
        tether->state = TETHER_BROKEN;
        break;
    default:
        break;
    }
}

static void take_reports(struct tether *tether)
{
    while (tether->state <= TETHER_RUNNING) {
        struct supervisor_report report = supervisor_receive(&tether->supervisor);
        if (report.event == SUPERVISOR_NO_REPORT)
            return;
        take_report(tether, report);
    }
}

static void take_signal(struct tether *tether)
{
    struct signalfd_siginfo taken;
    if (read(tether->signals, &taken, sizeof taken) != sizeof taken)
        return;
    if (tether->state == TETHER_RUNNING) {
        supervisor_forward(&tether->supervisor, (int)taken.ssi_signo);
    } else if (tether->state == TETHER_WAITING) {
        end_supervisor(tether);
        finish(tether, JOB_SIGNALLED + (int)taken.ssi_signo);
    }
}

bool tether_wait(struct tether *tether, int fd, uint64_t wait_ns)
{
    struct pollfd events[] = {
        {.fd = fd, .events = POLLIN},
        {.fd = tether->signals, .events = POLLIN},
        {.fd = tether->supervisor.socket, .events = POLLIN},
    };
    struct timespec wait = clock_timespec(wait_ns);
    (void)ppoll(events, sizeof events / sizeof *events, wait_ns == BATON_FOREVER ? NULL : &wait,
                NULL);
    take_reports(tether);
    if (events[1].revents != 0)
        take_signal(tether);
    return events[0].revents != 0;
}

void tether_cut(struct tether *tether)
{
    end_supervisor(tether);
    if (tether->state <= TETHER_RUNNING)
        tether->state = TETHER_STOPPED;
}

void tether_close(struct tether *tether)
{
    end_supervisor(tether);
    close(tether->supervisor.socket);
}
