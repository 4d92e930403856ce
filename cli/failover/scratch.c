#include "cli/failover/scratch.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/failover/hosts.h"
#include "cli/output.h"
#include "common/base/clock.h"
#include "common/wire/member.h"

int scratch_prepare(struct scratch *scratch, const struct config *real, struct error *error)
{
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
        struct batond *daemon = &scratch->daemons[member];
        daemon->member = member;
        daemon->dies_with_parent = true;
        if (daemon->pid == 0 && batond_start(daemon, &scratch->config, error) != 0)
            return -1;
        scratch->started = true;
    }
    return 0;
}

void scratch_signal(struct scratch *scratch, int member, int number)
{
    if (number == SIGKILL)
        scratch->killed |= member_bit(member);
    if (scratch->daemons[member].pid != 0)
        kill(scratch->daemons[member].pid, number);
}

void scratch_reap(struct scratch *scratch, int member)
{
    (void)batond_reap(&scratch->daemons[member], 0);
    scratch->killed = without_member(scratch->killed, member);
}

static int report_exit(const struct batond *daemon, struct error *error)
{
    int how = daemon->wait_status;
    complain("from %s:", daemon->log_path);
    batond_show_log(daemon);
    if (WIFEXITED(how))
        return error_set(error, "member %d exited with status %d", daemon->member,
                         WEXITSTATUS(how));
    return error_set(error, "member %d was ended by signal %d", daemon->member, WTERMSIG(how));
}

int scratch_check(struct scratch *scratch, struct error *error)
{
    for (int member = 0; member < MAX_MEMBERS; member++) {
        struct batond *daemon = &scratch->daemons[member];
        if (!has_member(scratch->killed, member) && batond_reap(daemon, WNOHANG))
            return report_exit(daemon, error);
    }
    return 0;
}

/* One at a time, since a leader that stops waits for a successor to take over. */
int scratch_stop(struct scratch *scratch, uint64_t timeout_ns, struct error *error)
{
    for (int member = 0; member < MAX_MEMBERS; member++) {
        struct batond *daemon = &scratch->daemons[member];
        if (daemon->pid != 0 && batond_stop(daemon, clock_now_ns() + timeout_ns, error) != 0)
            return error_set(error, "member %d did not stop when it was told to", member);
        if (batond_reap(daemon, 0) && daemon->wait_status != 0)
            return report_exit(daemon, error);
    }
    return 0;
}

void scratch_remove(struct scratch *scratch, bool keep_logs)
{
    for (int member = 0; member < MAX_MEMBERS; member++)
        scratch_signal(scratch, member, SIGKILL);
    for (int member = 0; member < MAX_MEMBERS; member++)
        scratch_reap(scratch, member);
    folders_remove(&scratch->folders, keep_logs);
    if (scratch->port_claim >= 0)
        close(scratch->port_claim);
}
