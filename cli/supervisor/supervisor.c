#include "cli/supervisor/supervisor.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/supervisor/orphans.h"
#include "common/base/clock.h"

/* For what gives no notice: another's turn, the terminal, and the end of a process not our child.
 */
#define POLL_EVERY_NS (50 * MILLISECOND)
#define POLL_WHILE_STOPPING_NS (2 * MILLISECOND)

#define PROCESS_NAME "cmd-supervisor"

struct message {
    struct permit permit;
    int64_t signal_number; /* unless zero, it carries this instead */
};

enum stage {
    STAGE_IDLE,
    STAGE_RUNNING,
    STAGE_TERMINATING,
    STAGE_KILLING,
};

struct state {
    const struct supervisor_plan *plan;
    int socket;
    int children; /* a signalfd */
    timer_t fatal_timer;
    struct spared spared;
    struct permit permit;
    bool exiting; /* no more permits will come */

    enum stage stage;
    struct job job;
    uint64_t run;          /* of the job */
    uint64_t waited_run;   /* the latest for which it was another's turn */
    uint64_t finished_run; /* the latest in which it exited by itself, or could not start */
    uint64_t grace_ends_ns;
};

static void report(const struct state *state, enum supervisor_event event, int value)
{
    struct supervisor_report message = {event, value, state->run};
    (void)send(state->socket, &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void receive_messages(struct state *state)
{
    while (!state->exiting) {
        struct message message;
        ssize_t length = recv(state->socket, &message, sizeof message, MSG_DONTWAIT);
        if (length < 0 && errno == EAGAIN)
            return;
        /* The owner left reports unread. Its last permits come behind that error. */
        if (length < 0 && errno == ECONNRESET)
            continue;
        if (length != sizeof message) {
            state->exiting = true;
            state->permit.run = 0;
            state->permit.kill_ns = state->plan->tied_to != NULL ? 0 : PERMIT_NEVER;
        } else if (message.signal_number == 0) {
            state->permit = message.permit;
        } else if (state->stage != STAGE_IDLE) {
            job_signal(&state->job, (int)message.signal_number);
            job_signal(&state->job, SIGCONT);
        }
    }
}

/* SIGKILL ends even a suspended process, and the job's lifeline does the rest. */
static void set_fatal_timer(const struct state *state, uint64_t at_ns)
{
    struct itimerspec when = {.it_value = clock_timespec(at_ns == PERMIT_NEVER ? 0 : at_ns)};
    if (timer_settime(state->fatal_timer, TIMER_ABSTIME, &when, NULL) != 0)
        _exit(1);
}

static void end_turn(struct state *state)
{
    state->stage = STAGE_IDLE;
    if (state->plan->end_turn != NULL)
        state->plan->end_turn(state->plan->context);
}

static void start(struct state *state)
{
    const struct supervisor_plan *plan = state->plan;
    uint64_t run = state->run = state->permit.run;
    pid_t other = plan->take_turn != NULL ? plan->take_turn(plan->context, run) : 0;
    if (other == TURN_UNKNOWN)
        return;
    if (other != 0) {
        if (state->waited_run != run)
            report(state, SUPERVISOR_WAITING, other);
        state->waited_run = run;
        return;
    }
    set_fatal_timer(state, state->permit.fatal_ns);
    if ((plan->export == NULL || plan->export(&state->permit)) &&
        job_start(&state->job, plan->words)) {
        state->stage = STAGE_RUNNING;
        report(state, SUPERVISOR_STARTED, state->job.group);
    } else {
        state->finished_run = run;
        report(state, SUPERVISOR_CANNOT_START, errno);
        end_turn(state);
    }
}

static void reap(struct state *state)
{
    const struct terminal *terminal = state->plan->tied_to;
    struct signalfd_siginfo ignored;
    (void)!read(state->children, &ignored, sizeof ignored);
    bool gone = job_reap(&state->job);
    if (state->stage == STAGE_RUNNING && state->job.status != JOB_RUNNING)
        state->finished_run = state->run;
    if (terminal != NULL && state->stage == STAGE_RUNNING)
        terminal_serve(terminal, &state->job);
    /* The group can hold a zombie that only the death of an escaped parent will clear. */
    bool sweeps = gone || (state->stage == STAGE_KILLING && state->job.status != JOB_RUNNING);
    if ((terminal != NULL && sweeps && orphans_kill(&state->spared)) || !gone)
        return;
    if (terminal != NULL)
        terminal_take_back(terminal, state->job.group);
    job_end(&state->job);
    end_turn(state);
    report(state, state->finished_run == state->run ? SUPERVISOR_EXITED : SUPERVISOR_STOPPED,
           state->job.status);
}

static void follow_permit(struct state *state, uint64_t now_ns)
{
    uint64_t wanted = state->permit.run;
    if (now_ns >= state->permit.until_ns || wanted == state->finished_run)
        wanted = 0;
    bool is_spent = state->plan->tied_to != NULL && state->run != 0;
    if (state->stage == STAGE_IDLE && wanted != 0 && !is_spent) {
        start(state);
    } else if (state->stage == STAGE_RUNNING && wanted != state->run) {
        state->stage = STAGE_TERMINATING;
        state->grace_ends_ns = now_ns + min_u64(state->plan->grace_ns, UINT64_MAX - now_ns);
        if (now_ns < state->permit.kill_ns) {
            job_signal(&state->job, SIGTERM);
            job_signal(&state->job, SIGCONT);
        }
    }
    if (state->stage == STAGE_TERMINATING &&
        now_ns >= min_u64(state->grace_ends_ns, state->permit.kill_ns)) {
        job_signal(&state->job, SIGKILL);
        state->stage = STAGE_KILLING;
        report(state, SUPERVISOR_KILLING, 0);
    }
    bool may_live = state->stage == STAGE_RUNNING || state->stage == STAGE_TERMINATING;
    set_fatal_timer(state, may_live ? state->permit.fatal_ns : PERMIT_NEVER);
}

static uint64_t next_deadline_ns(const struct state *state)
{
    if (state->stage == STAGE_TERMINATING)
        return min_u64(state->grace_ends_ns, state->permit.kill_ns);
    return state->stage == STAGE_RUNNING ? state->permit.until_ns : PERMIT_NEVER;
}

static void await_events(const struct state *state)
{
    struct pollfd events[] = {{.fd = state->exiting ? -1 : state->socket, .events = POLLIN},
                              {.fd = state->children, .events = POLLIN}};
    uint64_t now_ns = clock_boot_ns();
    bool is_ending = state->stage > STAGE_RUNNING;
    uint64_t wait_ns = min_u64(max_u64(next_deadline_ns(state), now_ns) - now_ns,
                               is_ending ? POLL_WHILE_STOPPING_NS : POLL_EVERY_NS);
    struct timespec wait = clock_timespec(wait_ns);
    (void)ppoll(events, sizeof events / sizeof *events, &wait, NULL);
}

/*
 * It gives up the owner's process group and name, so that what is sent to those passes it by. It
 * adopts the command's orphans, since a group lasts for as long as one of its processes is not
 * reaped.
 */
static bool prepare(struct state *state)
{
    sigset_t signals;
    sigfillset(&signals);
    if (sigprocmask(SIG_SETMASK, &signals, NULL) != 0 || prctl(PR_SET_NAME, PROCESS_NAME) != 0 ||
        (state->plan->tied_to != NULL ? setpgid(0, 0) : setsid()) < 0)
        return false;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    state->children = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    struct sigevent fatal = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    return state->children >= 0 && orphans_adopt(&state->spared) &&
           timer_create(CLOCK_BOOTTIME, &fatal, &state->fatal_timer) == 0;
}

static _Noreturn void supervise(struct state *state)
{
    if (!prepare(state))
        _exit(1);
    while (!state->exiting || state->stage != STAGE_IDLE) {
        await_events(state);
        receive_messages(state);
        reap(state);
        follow_permit(state, clock_boot_ns());
    }
    if (state->permit.lease != 0 && state->plan->revoke != NULL)
        state->plan->revoke(state->plan->context, state->permit.lease);
    _exit(0);
}

/* A signal that is blocked is never ignored, so SIGHUP is left out under nohup. */
int supervisor_catch_signals(void)
{
    sigset_t set;
    struct sigaction hangup;
    sigemptyset(&set);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&set, SIGHUP);
    return sigprocmask(SIG_BLOCK, &set, NULL) == 0 ? signalfd(-1, &set, SFD_CLOEXEC) : -1;
}

bool supervisor_start(struct supervisor *supervisor, const struct supervisor_plan *plan)
{
    int ends[2];
    /* Were SIGCHLD ignored, no exit status would be kept. */
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    *supervisor = (struct supervisor){.pid = fork(), .socket = ends[0]};
    if (supervisor->pid < 0)
        return false;
    if (supervisor->pid == 0) {
        close(ends[0]);
        supervise(&(struct state){.plan = plan, .socket = ends[1]});
    }
    close(ends[1]);
    return true;
}

static void send_message(const struct supervisor *supervisor, struct message message)
{
    (void)send(supervisor->socket, &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void supervisor_permit(const struct supervisor *supervisor, struct permit permit)
{
    send_message(supervisor, (struct message){.permit = permit});
}

void supervisor_forward(const struct supervisor *supervisor, int signal_number)
{
    send_message(supervisor, (struct message){.signal_number = signal_number});
}

void supervisor_stop(const struct supervisor *supervisor)
{
    (void)shutdown(supervisor->socket, SHUT_WR);
}

struct supervisor_report supervisor_receive(const struct supervisor *supervisor)
{
    struct supervisor_report message;
    ssize_t length = recv(supervisor->socket, &message, sizeof message, MSG_DONTWAIT);
    if (length == sizeof message)
        return message;
    return (struct supervisor_report){.event = length < 0 && errno == EAGAIN ? SUPERVISOR_NO_REPORT
                                                                             : SUPERVISOR_GONE};
}

bool supervisor_reap(const struct supervisor *supervisor)
{
    int status;
    close(supervisor->socket);
    return waitpid(supervisor->pid, &status, 0) == supervisor->pid && status == 0;
}
