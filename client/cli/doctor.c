/* baton doctor: the checks need the daemon's own fabrics, so batond makes them. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/arguments.h"
#include "client/cli/output.h"
#include "client/cli/process.h"

static enum exit_status run(const struct invocation *invocation)
{
    const struct baton_options *options = &invocation->options;
    char program[PATH_MAX];
    char index[16];
    process_daemon_path(program);
    const char *words[8] = {program, "--doctor"};
    size_t count = 2;
    if (options->hosts_file != NULL) {
        words[count++] = "-c";
        words[count++] = options->hosts_file;
    }
    if ((options->flags & BATON_OPEN_PINNED) != 0) {
        (void)snprintf(index, sizeof index, "%d", options->node);
        words[count++] = "--index";
        words[count++] = index;
    }
    if (invocation->json)
        words[count] = "--json";
    execvp(program, (char *const *)words);
    complain("cannot run %s: %s; it must be beside baton, or on the PATH", program,
             strerror(errno));
    return EXIT_FAILED;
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
