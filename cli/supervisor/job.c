#include "cli/supervisor/job.h"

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

static bool is_program(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

static bool can_find(const char *name)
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

void job_check_program(const char *name)
{
    if (!can_find(name))
        exit_usage("cannot run %s: there is no such program", name);
}

bool job_export(const char *name, uint64_t number)
{
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRIu64, number);
    return setenv(name, text, 1) == 0;
}

/*
 * The parent-death signal reaches only the command itself. So the parent also keeps both ends of a
 * pipe, each set to have the kernel send the group SIGKILL when the other closes. The command
 * inherits neither, so it cannot undo that by closing its descriptors.
 */
static bool tie_to_parent(pid_t parent, const int lifeline[2])
{
    for (int end = 0; end < 2; end++) {
        if (fcntl(lifeline[end], F_SETOWN, -getpid()) != 0 ||
            fcntl(lifeline[end], F_SETSIG, SIGKILL) != 0 ||
            fcntl(lifeline[end], F_SETFL, O_ASYNC) != 0)
            return false;
    }
    return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent;
}

static _Noreturn void become_command(char *const *words, pid_t parent, const int lifeline[2])
{
    sigset_t none;
    sigemptyset(&none);
    if (setpgid(0, 0) == 0 && tie_to_parent(parent, lifeline) &&
        signal(SIGTERM, SIG_DFL) != SIG_ERR && sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        execvp(words[0], words);
    complain("cannot run %s: %s", words[0], strerror(errno));
    _exit(JOB_CANNOT_RUN);
}

void job_end(struct job *job)
{
    close(job->lifeline[0]);
    close(job->lifeline[1]);
    job->group = 0;
}

bool job_start(struct job *job, char *const *words)
{
    *job = (struct job){.status = JOB_RUNNING};
    if (pipe2(job->lifeline, O_CLOEXEC) < 0)
        return false;
    pid_t parent = getpid();
    job->group = fork();
    if (job->group == 0)
        become_command(words, parent, job->lifeline);
    if (job->group < 0) {
        int cause = errno;
        job_end(job);
        errno = cause;
        return false;
    }
    /* Here too, so that the group exists whichever of the two runs first. */
    (void)setpgid(job->group, job->group);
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
    for (pid_t child; (child = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (child != job->group)
            continue;
        if (WIFSTOPPED(status))
            job->stopped_by = WSTOPSIG(status);
        else
            job->status =
                WIFEXITED(status) ? WEXITSTATUS(status) : JOB_SIGNALLED + WTERMSIG(status);
    }
    return job->group != 0 && job->status != JOB_RUNNING && kill(-job->group, 0) != 0 &&
           errno == ESRCH;
}
