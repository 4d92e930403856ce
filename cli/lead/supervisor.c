#include "cli/lead/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/output.h"
#include "common/base/clock.h"
#include "common/wire/member.h"

#define JOB_RUNNING (-1)

#define SIGNALLED 128   /* plus the signal's number */
#define LIFELINE_FD 100 /* or above: clear of the numbers that scripts redirect */

#define POLL_EVERY_MS 50
#define POLL_WHILE_STOPPING_MS 2

/* One run of the command, with all that it starts: a process group. */
struct job {
    pid_t group; /* also the command's pid; zero if there is no job */
    int lifeline;
    int status; /* the command's, as a shell has it, or JOB_RUNNING */
};

struct lease {
    uint64_t epoch; /* in which the command may run, or zero */
    uint64_t until_ns;
};

enum stage {
    STAGE_IDLE,
    STAGE_RUNNING,
    STAGE_TERMINATING,
    STAGE_KILLING,
};

struct state {
    int socket;
    char *const *words;
    uint64_t grace_ns;
    struct lease lease;
    bool exiting; /* no more leases will come */

    enum stage stage;
    struct run_lock lock;
    uint64_t waited_epoch; /* the latest in which another supervisor had the lock */
    struct job job;
    uint64_t epoch;          /* of the job */
    uint64_t finished_epoch; /* the latest in which it exited by itself, or could not start */
    uint64_t stopping_since_ns;
};

static bool set_number(const char *name, uint64_t number)
{
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRIu64, number);
    return setenv(name, text, 1) == 0;
}

/*
 * The parent-death signal reaches only the command itself. So the group also inherits the reading
 * end of a pipe, set to have the kernel send it SIGKILL when the parent's end closes.
 */
static bool tie_to_parent(pid_t parent, int lifeline)
{
    int kept = fcntl(lifeline, F_DUPFD, LIFELINE_FD);
    return kept >= 0 && fcntl(kept, F_SETOWN, -getpid()) == 0 &&
           fcntl(kept, F_SETSIG, SIGKILL) == 0 && fcntl(kept, F_SETFL, O_ASYNC) == 0 &&
           prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent;
}

static _Noreturn void become_command(char *const *words, uint64_t epoch, pid_t parent, int lifeline)
{
    sigset_t none;
    sigemptyset(&none);
    if (setpgid(0, 0) == 0 && tie_to_parent(parent, lifeline) && set_number("BATON_EPOCH", epoch) &&
        set_number("BATON_NODE", (uint64_t)epoch_owner(epoch)) &&
        signal(SIGTERM, SIG_DFL) != SIG_ERR && sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        execvp(words[0], words);
    complain("cannot run %s: %s", words[0], strerror(errno));
    _exit(JOB_CANNOT_RUN);
}

/*
 * Starts `words` with BATON_EPOCH and BATON_NODE set. If the caller dies, so does the group. On
 * failure there is no job, and errno says why.
 */
static bool job_start(struct job *job, char *const *words, uint64_t epoch)
{
    int lifeline[2];
    if (pipe2(lifeline, O_CLOEXEC) < 0)
        return false;
    pid_t parent = getpid();
    pid_t child = fork();
    if (child == 0)
        become_command(words, epoch, parent, lifeline[0]);
    int cause = errno;
    close(lifeline[0]);
    if (child < 0) {
        close(lifeline[1]);
        errno = cause;
        return false;
    }
    /* Here too, so that the group exists whichever of the two runs first. */
    (void)setpgid(child, child);
    *job = (struct job){.group = child, .lifeline = lifeline[1], .status = JOB_RUNNING};
    return true;
}

static void job_signal(const struct job *job, int number)
{
    (void)kill(-job->group, number);
    if (job->status == JOB_RUNNING && getpgid(job->group) != job->group)
        (void)kill(job->group, number);
}

/* Reaps all the caller's ended children. True once the group is gone, and then there is no job. */
static bool job_reap(struct job *job)
{
    int status;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (ended == job->group)
            job->status = WIFEXITED(status) ? WEXITSTATUS(status) : SIGNALLED + WTERMSIG(status);
    }
    if (job->group == 0 || job->status == JOB_RUNNING || kill(-job->group, 0) == 0 ||
        errno != ESRCH)
        return false;
    close(job->lifeline);
    job->group = 0;
    return true;
}

static void report(const struct state *state, enum supervisor_event event, int value)
{
    struct supervisor_report message = {event, value, state->epoch};
    (void)send(state->socket, &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void receive_leases(struct state *state)
{
    while (!state->exiting) {
        struct lease lease;
        ssize_t length = recv(state->socket, &lease, sizeof lease, MSG_DONTWAIT);
        if (length < 0 && errno == EAGAIN)
            return;
        state->exiting = length != sizeof lease;
        state->lease = state->exiting ? (struct lease){0} : lease;
    }
}

static void start(struct state *state, uint64_t epoch)
{
    state->epoch = epoch;
    pid_t other = run_lock_take(&state->lock, epoch_owner(epoch));
    if (other == RUN_LOCK_AGAIN)
        return;
    if (other != 0) {
        if (state->waited_epoch != epoch)
            report(state, SUPERVISOR_WAITING, other);
        state->waited_epoch = epoch;
    } else if (job_start(&state->job, state->words, epoch)) {
        state->stage = STAGE_RUNNING;
        report(state, SUPERVISOR_STARTED, state->job.group);
    } else {
        state->finished_epoch = epoch;
        report(state, SUPERVISOR_CANNOT_START, errno);
        run_lock_release(&state->lock);
    }
}

static void reap(struct state *state)
{
    bool gone = job_reap(&state->job);
    if (state->stage == STAGE_RUNNING && state->job.status != JOB_RUNNING)
        state->finished_epoch = state->epoch;
    if (!gone)
        return;
    state->stage = STAGE_IDLE;
    run_lock_release(&state->lock);
    report(state, state->finished_epoch == state->epoch ? SUPERVISOR_EXITED : SUPERVISOR_STOPPED,
           state->job.status);
}

static void follow_lease(struct state *state, uint64_t now_ns)
{
    uint64_t wanted = state->lease.epoch;
    if (now_ns >= state->lease.until_ns || wanted == state->finished_epoch)
        wanted = 0;
    if (state->stage == STAGE_IDLE && wanted != 0) {
        start(state, wanted);
    } else if (state->stage == STAGE_RUNNING && wanted != state->epoch) {
        job_signal(&state->job, SIGTERM);
        job_signal(&state->job, SIGCONT);
        state->stage = STAGE_TERMINATING;
        state->stopping_since_ns = now_ns;
    } else if (state->stage == STAGE_TERMINATING &&
               now_ns - state->stopping_since_ns >= state->grace_ns) {
        job_signal(&state->job, SIGKILL);
        state->stage = STAGE_KILLING;
        report(state, SUPERVISOR_KILLING, 0);
    }
}

/*
 * In a session of its own, so that a terminal's signals pass it by. It adopts the command's
 * orphans, since a group lasts for as long as one of its processes is not reaped.
 */
static _Noreturn void supervise(struct state *state)
{
    if (setsid() < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        _exit(1);
    while (!state->exiting || state->stage != STAGE_IDLE) {
        struct pollfd leases = {.fd = state->exiting ? -1 : state->socket, .events = POLLIN};
        (void)poll(&leases, 1,
                   state->stage > STAGE_RUNNING ? POLL_WHILE_STOPPING_MS : POLL_EVERY_MS);
        receive_leases(state);
        reap(state);
        follow_lease(state, clock_now_ns());
    }
    _exit(0);
}

bool supervisor_start(struct supervisor *supervisor, char *const *words, struct run_lock lock,
                      uint64_t grace_ns)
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
        supervise(
            &(struct state){.socket = ends[1], .words = words, .lock = lock, .grace_ns = grace_ns});
    }
    close(ends[1]);
    return true;
}

void supervisor_renew(const struct supervisor *supervisor, uint64_t epoch)
{
    struct lease lease = {epoch, clock_now_ns() + SUPERVISOR_LEASE_NS};
    (void)send(supervisor->socket, &lease, sizeof lease, MSG_DONTWAIT | MSG_NOSIGNAL);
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
