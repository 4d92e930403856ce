#include "cli/failover/scratch.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/failover/hosts.h"
#include "cli/output.h"
#include "cli/waiting.h"
#include "common/wire/member.h"

#define EXIT_POLL_NS (2 * MILLISECOND)

int scratch_prepare(struct scratch *scratch, const struct config *real, struct error *error)
{
    /* If our parent ignores this, the kernel would reap the children and lose their statuses. */
    (void)signal(SIGCHLD, SIG_DFL);
    scratch->port_claim = -1;
    if (folders_make(&scratch->folders, real, error) != 0)
        return -1;
    scratch->port_claim = hosts_write(&scratch->config, real, &scratch->folders, error);
    return scratch->port_claim < 0 ? -1 : 0;
}

int scratch_start(struct scratch *scratch, struct error *error)
{
    for (size_t i = 0; i < scratch->config.member_count; i++) {
        int member = scratch->config.members[i].index;
        struct process *process = &scratch->processes[member];
        process->member = member;
        process->tethered = true;
        if (process->pid == 0 && process_start(process, &scratch->config, error) != 0)
            return -1;
        scratch->started = true;
    }
    return 0;
}

void scratch_signal(struct scratch *scratch, int member, int number)
{
    if (number == SIGKILL)
        scratch->killed |= member_bit(member);
    if (scratch->processes[member].pid != 0)
        kill(scratch->processes[member].pid, number);
}

void scratch_bury(struct scratch *scratch, int member)
{
    struct process *process = &scratch->processes[member];
    while (process->pid != 0 && waitpid(process->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    process->pid = 0;
    scratch->killed = without_member(scratch->killed, member);
}

static bool reap(struct process *process, int *how)
{
    if (process->pid == 0 || waitpid(process->pid, how, WNOHANG) != process->pid)
        return false;
    process->pid = 0;
    return true;
}

static int blame(const struct process *process, int how, struct error *error)
{
    complain("from %s:", process->log_path);
    process_show_log(process);
    if (WIFEXITED(how))
        return error_set(error, "member %d exited with status %d", process->member,
                         WEXITSTATUS(how));
    return error_set(error, "member %d was ended by signal %d", process->member, WTERMSIG(how));
}

int scratch_check(struct scratch *scratch, struct error *error)
{
    for (int member = 0; member < MAX_MEMBERS; member++) {
        int how;
        if (!has_member(scratch->killed, member) && reap(&scratch->processes[member], &how))
            return blame(&scratch->processes[member], how, error);
    }
    return 0;
}

/* One at a time, since a leader that stops waits for a successor to take over. */
int scratch_stop(struct scratch *scratch, uint64_t patience_ns, struct error *error)
{
    for (int member = 0; member < MAX_MEMBERS; member++) {
        struct process *process = &scratch->processes[member];
        uint64_t deadline_ns = clock_now_ns() + patience_ns;
        int how = 0;
        scratch_signal(scratch, member, SIGTERM);
        while (process->pid != 0 && !reap(process, &how)) {
            if (clock_now_ns() >= deadline_ns)
                return error_set(error, "member %d did not stop when it was told to", member);
            pause_for(EXIT_POLL_NS);
        }
        if (how != 0)
            return blame(process, how, error);
    }
    return 0;
}

void scratch_remove(struct scratch *scratch, bool keep_logs)
{
    for (int member = 0; member < MAX_MEMBERS; member++)
        scratch_signal(scratch, member, SIGKILL);
    for (int member = 0; member < MAX_MEMBERS; member++)
        scratch_bury(scratch, member);
    folders_remove(&scratch->folders, keep_logs);
    if (scratch->port_claim >= 0)
        close(scratch->port_claim);
}
