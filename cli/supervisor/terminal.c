#include "cli/supervisor/terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

struct terminal terminal_open(void)
{
    return (struct terminal){open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC), getpgrp()};
}

void terminal_serve(const struct terminal *terminal, struct job *job)
{
    if (terminal->fd < 0 || job->stopped_by == 0 || job->stopped_by == SIGSTOP)
        return;
    if (job->stopped_by != SIGTSTP && tcgetpgrp(terminal->fd) == terminal->owner)
        (void)tcsetpgrp(terminal->fd, job->group);
    /* After Ctrl-Z too: the shell would not notice that, and nobody would have the terminal. */
    if (tcgetpgrp(terminal->fd) != job->group)
        return;
    job->stopped_by = 0;
    job_signal(job, SIGCONT);
}

void terminal_take_back(const struct terminal *terminal, pid_t group)
{
    if (terminal->fd >= 0 && tcgetpgrp(terminal->fd) == group)
        (void)tcsetpgrp(terminal->fd, terminal->owner);
}
