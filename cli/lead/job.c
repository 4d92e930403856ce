#include "cli/lead/job.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/output.h"
#include "common/wire/member.h"

#define SIGNALLED 128   /* plus the signal's number */
#define LIFELINE_FD 100 /* or above: clear of the numbers that scripts redirect */

static bool is_program(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

bool job_can_find(const char *name)
{
    if (strchr(name, '/') != NULL)
        return is_program(name);
    const char *folders = getenv("PATH");
    for (const char *at = folders != NULL ? folders : "/bin:/usr/bin";; at++) {
        int length = (int)strcspn(at, ":");
        char path[PATH_MAX];
        (void)snprintf(path, sizeof path, "%.*s%s%s", length, at, length > 0 ? "/" : "", name);
        if (is_program(path))
            return true;
        at += length;
        if (*at == '\0')
            return false;
    }
}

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

bool job_start(struct job *job, char *const *words, uint64_t epoch)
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

void job_signal(const struct job *job, int number)
{
    (void)kill(-job->group, number);
    if (job->status == JOB_RUNNING && getpgid(job->group) != job->group)
        (void)kill(job->group, number);
}

bool job_reap(struct job *job)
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
