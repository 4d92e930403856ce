/* baton doctor: the checks need the daemon's own fabrics, so batond makes them. */
#include "cli/delegate.h"

static enum exit_status run(const struct invocation *invocation)
{
    return delegate_to_daemon(invocation, (const char *[]){"--doctor", NULL});
}

const struct command doctor_command = {
    .name = "doctor",
    .operands = "",
    .summary = "check this host and its links, and prove that a revoked write fails",
    .details = "Checks the hosts file, the secret, RDMA devices, the memlock limit, the folders,\n"
               "the disk's sync time and the ports, and that each member answers. Then it proves\n"
               "on the real device that a revoked write fails. Each warning or failure comes with\n"
               "a remedy. Run it as batond's user, with the members running or not: it changes\n"
               "nothing of theirs. With --node N it checks only that one of this host's members.\n"
               "Exit status: 0 no failure, 1 a failure was found, 2 the hosts file is unusable.",
    .run = run,
};
